"""App Home and the weekly digest: who sees which questions."""

from bot.slack.helpdesk.digest import create_periodic_tasks
from kb.storage.periodic_tasks import run_task_if_due
from tests.slack.helpdesk.helpers import NO_ANSWER_REPLY

PUBLIC_QUESTION = "How do I order a new laptop?"


def test_home_shows_help_and_only_own_questions(make_helpdesk):
    helpdesk = make_helpdesk()
    helpdesk.ask_unanswerable_question(PUBLIC_QUESTION)
    helpdesk.run_command("Who approves my holiday?")
    ana_home, maya_home = helpdesk.load_home(helpdesk.ana), helpdesk.load_home(helpdesk.maya)
    assert PUBLIC_QUESTION in ana_home.content
    assert "Who approves my holiday?" in ana_home.content
    assert "How to ask" in maya_home.content
    assert PUBLIC_QUESTION not in maya_home.content
    assert not maya_home.buttons
    assert "not guests" in helpdesk.load_home(helpdesk.slack.add_user("Gus", is_guest=True)).content


def test_default_mode_is_stored_and_applied(make_helpdesk):
    helpdesk = make_helpdesk()
    helpdesk.ana.click(helpdesk.load_home(helpdesk.ana), "static_select", "semantic")
    assert "mode: semantic" in helpdesk.run_command("How do I publish a page?").content
    assert "mode: sql" in helpdesk.run_command("mode:sql How do I publish a page?").content
    [menu] = [
        block["accessory"]
        for block in helpdesk.load_home(helpdesk.ana).blocks
        if "accessory" in block
    ]
    assert menu["initial_option"]["value"] == "semantic"


def test_private_questions_are_only_counted_until_shared(make_helpdesk):
    helpdesk = make_helpdesk()
    helpdesk.claude.respond = NO_ANSWER_REPLY
    helpdesk.ask_in_dm("Is my salary visible in a direct message?")
    helpdesk.ana.mention_bot(
        helpdesk.slack.add_channel("secret", kind="group"), "Is my salary private?"
    )
    reply = helpdesk.run_command("Is my salary in a command?")
    assert "salary" not in helpdesk.load_home(helpdesk.cleo).content
    assert "salary" not in helpdesk.app.reports.build_report().model_dump_json()
    assert helpdesk.app.reports.build_report().totals.unanswered == 3

    helpdesk.ana.click(reply, "Share in channel")
    helpdesk.harness.wait_for_empty_queue()
    assert [gap.text for gap in helpdesk.app.reports.build_report().gaps] == [
        "Is my salary in a command?"
    ]


def test_saving_guide_closes_gap_and_undo_reopens_it(make_helpdesk):
    helpdesk = make_helpdesk()
    helpdesk.ask_unanswerable_question(PUBLIC_QUESTION)
    helpdesk.ask_unanswerable_question("How can I order a laptop?")
    assert "Asked 2 times" in helpdesk.load_home(helpdesk.cleo).content
    assert "laptop" in helpdesk.open_modal_from_home("Write the guide").values["title"]
    helpdesk.cleo.submit_modal(title="Ordering a laptop", content="Ask the hardware desk.")
    assert "Write the guide" not in helpdesk.load_home(helpdesk.cleo).buttons

    helpdesk.undo_change("Ordering a laptop")
    assert "Ordering a laptop" not in helpdesk.run_command("search laptop").content
    helpdesk.cleo.click(helpdesk.load_home(helpdesk.cleo), "Dismiss")
    assert helpdesk.app.reports.build_report().gaps == []
    helpdesk.ask_unanswerable_question(PUBLIC_QUESTION)
    assert [gap.count for gap in helpdesk.app.reports.build_report().gaps] == [1]


def test_digest_is_sent_once_per_week_without_curator_only_content(make_helpdesk, slack):
    channel = slack.add_channel("news")
    helpdesk = make_helpdesk(digest_channel=channel.id)
    helpdesk.ask_unanswerable_question(f"&lt;!channel&gt; {PUBLIC_QUESTION}")
    helpdesk.ana.click(
        helpdesk.run_command("How do I publish my salary page?"), "feedback_buttons", "down"
    )
    helpdesk.wait_for_modal(helpdesk.ana)
    helpdesk.ana.submit_modal(reason="My salary is wrong", disclose=["yes"])

    [task] = create_periodic_tasks(
        helpdesk.app.settings, helpdesk.app.reports, helpdesk.harness.bot.client
    )
    run_task_if_due(helpdesk.app.database, task)
    run_task_if_due(helpdesk.app.database, task)
    [digest] = slack.list_bot_messages(channel)
    assert PUBLIC_QUESTION in digest.content
    assert "salary" not in digest.content
    assert not digest.mentions
