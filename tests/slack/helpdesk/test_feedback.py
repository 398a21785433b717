from tests.slack.helpdesk.helpers import LOADING_TEXT

QUESTION = "How do I publish a page?"


def rate_answer(user, reply, rating):
    user.click(reply, "feedback_buttons", rating)
    if rating == "down":
        user.slack.wait_until(lambda: user.modal.content != LOADING_TEXT)


def test_thumbs_down_invalidates_cached_answer_and_stores_reason(make_helpdesk):
    helpdesk = make_helpdesk()
    _, reply = helpdesk.ask(QUESTION)
    rate_answer(helpdesk.maya, reply, "up")
    helpdesk.ask(QUESTION)
    assert len(helpdesk.claude.requests) == 1

    rate_answer(helpdesk.maya, reply, "down")
    helpdesk.maya.submit_modal(reason="The menu has moved")
    rate_answer(helpdesk.maya, reply, "down")
    helpdesk.ask(QUESTION)
    assert len(helpdesk.claude.requests) == 2

    report = helpdesk.app.reports.build_report()
    assert (report.totals.helpful, report.totals.unhelpful) == (0, 1)
    assert [(gap.text, gap.unhelpful_count) for gap in report.gaps] == [(QUESTION, 1)]
    assert "The menu has moved" in helpdesk.load_home(helpdesk.cleo).content


def test_badly_rated_guide_is_delisted_after_verification(make_helpdesk):
    helpdesk = make_helpdesk()
    rate_answer(helpdesk.ana, helpdesk.ask(QUESTION)[1], "down")
    [guide] = helpdesk.app.reports.build_report().badly_rated_guides
    helpdesk.open_modal(
        helpdesk.cleo, helpdesk.open_modal_from_home("Review", near=guide.title), "Still right"
    )
    assert helpdesk.app.reports.build_report().badly_rated_guides == []
    assert "verified by Cleo Curator" in helpdesk.ask(QUESTION)[1].content

    helpdesk.undo_change("Verified the guide")
    assert "verified by Cleo" not in helpdesk.ask(QUESTION)[1].content


def test_private_question_reaches_curators_only_after_disclosure(make_helpdesk):
    helpdesk = make_helpdesk()
    reply = helpdesk.run_command(QUESTION)
    rate_answer(helpdesk.ana, reply, "down")
    helpdesk.ana.submit_modal(reason="Wrong")
    assert QUESTION not in helpdesk.load_home(helpdesk.cleo).content
    rate_answer(helpdesk.ana, reply, "down")
    helpdesk.ana.submit_modal(disclose=["yes"])
    assert QUESTION in helpdesk.load_home(helpdesk.cleo).content


def test_rating_is_rejected_for_guest_and_for_deleted_question(make_helpdesk):
    helpdesk = make_helpdesk()
    question, reply = helpdesk.ask(QUESTION)
    guest = helpdesk.slack.add_user("Gus", is_guest=True)
    rate_answer(guest, reply, "down")
    assert "not guests" in guest.modal.content
    assert helpdesk.app.reports.build_report().totals.unhelpful == 0

    helpdesk.ana.delete_message(question)
    rate_answer(helpdesk.maya, reply, "up")
    assert "expired" in helpdesk.maya.list_visible_messages(helpdesk.channel)[-1].content
