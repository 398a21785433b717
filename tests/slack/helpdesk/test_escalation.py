from kb.import_export.tables import import_owners

PAGE_QUESTION = "Why is the hero on /content/site/en/home blurry?"
GENERAL_QUESTION = "How do I order a new laptop?"


def list_escalations(helpdesk):
    return [
        message
        for message in helpdesk.slack.list_bot_messages()
        if "needs a person's help" in message.content
    ]


def test_private_question_is_sent_only_after_user_confirms_preview(make_helpdesk):
    helpdesk = make_helpdesk()
    ana, maya = helpdesk.ana, helpdesk.maya
    preview = helpdesk.open_modal(ana, helpdesk.run_command(PAGE_QUESTION), "Ask a person")
    assert f"<@{maya.id}>" in preview.content
    assert PAGE_QUESTION in preview.content
    assert not list_escalations(helpdesk)

    ana.submit_modal(note="It was fine yesterday")
    [message] = maya.list_visible_messages(
        helpdesk.slack.workspace.find_group_dm({ana.id, maya.id})
    )
    assert list_escalations(helpdesk) == [message]
    assert PAGE_QUESTION in message.content
    assert "It was fine yesterday" in message.content
    assert helpdesk.app.reports.build_report().gaps == []  # it went to Maya, not to the curators


def test_escalation_with_disclosure_adds_gap(make_helpdesk):
    helpdesk = make_helpdesk()
    helpdesk.open_modal(helpdesk.ana, helpdesk.ask_in_dm(PAGE_QUESTION), "Ask a person")
    helpdesk.ana.submit_modal(disclose=["yes"])
    assert [gap.text for gap in helpdesk.app.reports.build_report().gaps] == [PAGE_QUESTION]


def test_only_author_can_escalate_question_from_private_channel(make_helpdesk):
    helpdesk = make_helpdesk()
    private_channel = helpdesk.slack.add_channel(
        "secret", kind="group", members=[helpdesk.ana, helpdesk.cleo]
    )
    helpdesk.ana.mention_bot(private_channel, PAGE_QUESTION)
    helpdesk.harness.wait_for_empty_queue()
    modal = helpdesk.open_modal(
        helpdesk.cleo, helpdesk.cleo.list_visible_messages(private_channel)[0], "Ask a person"
    )
    assert "only the person who asked" in modal.content


def test_question_is_escalated_once_across_users_and_reruns(make_helpdesk, slack):
    help_channel = slack.add_channel("helpers")
    helpdesk = make_helpdesk(help_channel=help_channel.id, help_group="S0AEM")
    question, reply = helpdesk.ask_unanswerable_question(GENERAL_QUESTION)
    users = [helpdesk.ana, helpdesk.maya, helpdesk.cleo]
    for user in users:
        helpdesk.open_modal(user, reply, "Ask a person")
    for submission in [user.submit_modal(wait=False) for user in users]:
        submission.wait()
    [message] = list_escalations(helpdesk)
    assert message.channel == help_channel.id
    assert "!subteam^S0AEM" in message.mentions
    assert "found no answer" in message.content
    assert any(question.ts.replace(".", "") in link for link in message.links)

    helpdesk.ana.click(reply, "mode_sql")
    helpdesk.harness.wait_for_empty_queue()
    assert (
        "already been passed on" in helpdesk.open_modal(helpdesk.ana, reply, "Ask a person").content
    )


def test_retry_after_lost_response_posts_no_duplicate(make_helpdesk, slack):
    helpdesk = make_helpdesk(help_channel=slack.add_channel("helpers").id)
    helpdesk.open_modal(helpdesk.ana, helpdesk.run_command(GENERAL_QUESTION), "Ask a person")
    slack.drop_response("chat.postMessage")
    helpdesk.ana.submit_modal()
    assert "Sent" not in helpdesk.ana.modal.content
    helpdesk.ana.close_modal()
    helpdesk.ana.submit_modal()
    assert "Sent" in helpdesk.ana.modal.content
    assert len(list_escalations(helpdesk)) == 1


def test_deactivated_or_guest_owner_is_skipped(make_helpdesk):
    helpdesk = make_helpdesk(help_group="S0AEM")
    question, reply = helpdesk.ask(PAGE_QUESTION)
    helpdesk.maya.is_guest = True
    assert "<!subteam^S0AEM>" in helpdesk.open_modal(helpdesk.ana, reply, "Ask a person").content
    helpdesk.maya.is_guest, helpdesk.maya.is_deactivated = False, True
    helpdesk.ana.submit_modal()
    assert helpdesk.ana.list_visible_messages(helpdesk.channel, question)[-1].mentions == {
        "!subteam^S0AEM",
        f"@{helpdesk.ana.id}",
    }


def test_changed_recipient_is_previewed_again_before_sending(make_helpdesk, slack):
    help_channel = slack.add_channel("helpers")
    helpdesk = make_helpdesk(help_channel=help_channel.id)
    helpdesk.open_modal(helpdesk.ana, helpdesk.run_command(PAGE_QUESTION), "Ask a person")
    helpdesk.maya.is_deactivated = True
    helpdesk.ana.submit_modal()
    assert f"<#{help_channel.id}>" in helpdesk.ana.modal.content
    assert not list_escalations(helpdesk)


def test_user_selects_recipient_when_none_is_configured(make_helpdesk):
    helpdesk = make_helpdesk()
    ana = helpdesk.ana
    helpdesk.open_modal(ana, helpdesk.run_command(GENERAL_QUESTION), "Ask a person")
    ana.submit_modal(person=helpdesk.slack.add_user("Gus", is_guest=True).id)
    assert "full member" in ana.modal.errors["person"]
    ana.submit_modal(person=helpdesk.cleo.id)
    assert f"@{helpdesk.cleo.id}" in list_escalations(helpdesk)[0].mentions


def test_failed_lookup_of_selected_recipient_is_not_reported_as_ineligible(make_helpdesk, slack):
    helpdesk = make_helpdesk()
    ana, recipient = helpdesk.ana, slack.add_user("Ben")
    helpdesk.open_modal(ana, helpdesk.run_command(GENERAL_QUESTION), "Ask a person")

    def fail_next_lookup(call):
        if (call.method, call.args.get("user")) == ("users.info", ana.id):
            slack.inject_rate_limit("users.info", retry_after_seconds=60)

    slack.after_call = fail_next_lookup
    ana.submit_modal(person=recipient.id)
    assert "could not check with Slack" in ana.modal.content
    assert not list_escalations(helpdesk)


def test_nothing_is_sent_to_shared_or_inaccessible_help_channel(make_helpdesk, slack):
    help_channel = slack.add_channel("helpers", is_shared=True)
    helpdesk = make_helpdesk(help_channel=help_channel.id)
    helpdesk.open_modal(helpdesk.ana, helpdesk.run_command(GENERAL_QUESTION), "Ask a person")
    helpdesk.ana.submit_modal()
    assert "another organisation" in helpdesk.ana.modal.content
    helpdesk.ana.close_modal()
    help_channel.is_shared, help_channel.has_bot = False, False
    helpdesk.ana.submit_modal()
    assert "Invite me" in helpdesk.ana.modal.content
    assert not list_escalations(helpdesk)
    assert helpdesk.app.reports.build_report().totals.escalated == 0


def test_question_and_note_trigger_no_mentions(make_helpdesk, slack):
    helpdesk = make_helpdesk(help_channel=slack.add_channel("helpers").id)
    helpdesk.open_modal(
        helpdesk.ana, helpdesk.run_command(f"<!channel> @here {GENERAL_QUESTION}"), "Ask a person"
    )
    helpdesk.ana.submit_modal(note="<!everyone> password=Xk29fhw0QpLm")
    [message] = list_escalations(helpdesk)
    assert message.mentions == {f"@{helpdesk.ana.id}"}
    assert "Xk29fhw0QpLm" not in message.content


def test_private_question_reaches_help_group_members_in_group_dm(make_helpdesk, slack):
    helpdesk = make_helpdesk(help_group="S0AEM")
    ana, deactivated_user = helpdesk.ana, slack.add_user("Gone", is_deactivated=True)
    helpers = [slack.add_user(f"Helper {number}") for number in range(9)]
    slack.workspace.user_groups["S0AEM"] = [ana, deactivated_user, *helpers]

    preview = helpdesk.open_modal(ana, helpdesk.run_command(GENERAL_QUESTION), "Ask a person")
    assert [
        user for user in (deactivated_user, *helpers) if f"<@{user.id}>" in preview.content
    ] == helpers[:7]
    ana.submit_modal()

    group_dm = slack.workspace.find_group_dm({user.id for user in (ana, *helpers[:7])})
    assert list_escalations(helpdesk) == helpers[0].list_visible_messages(group_dm) != []


def test_backup_joins_absent_owner_and_replaces_unreachable_one(make_helpdesk, slack):
    helpdesk = make_helpdesk()
    app, maya, cleo = helpdesk.app, helpdesk.maya, helpdesk.cleo
    ben = slack.add_user("Ben", email="ben@example.com")
    sheet = """Path,Owner,Email,Backup,Notes,Contact
        /content/*/*/away,Cleo Curator,cleo@example.com,Maya Okafor,On leave until May
        /content/shop/en/vacant,TBD,,Ben <ben@example.com>,
        /content/shop/en/shared,Cleo / Ben,cleo@example.com;ben@example.com,Maya Okafor,Holiday sale
        /content/shop/en/reach,Ben,,,,ben@example.com"""
    import_owners(app.database, app.settings, "owners.csv", sheet.encode())
    for page, expected_users in {
        "away": [cleo, maya],
        "vacant": [ben],
        "shared": [cleo, ben],
        "reach": [ben],
    }.items():
        reply = helpdesk.run_command(f"Why is /content/shop/en/{page} blurry?")
        preview = helpdesk.open_modal(helpdesk.ana, reply, "Ask a person")
        mentions = ", ".join(f"<@{user.id}>" for user in expected_users)
        assert f"tell {mentions} this" in preview.content
        helpdesk.ana.submit_modal()
        helpdesk.ana.close_modal()
        assert any(f"{mentions}: " in message.content for message in list_escalations(helpdesk))
