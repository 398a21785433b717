"""Clarifying questions, and the replies to them."""

VAGUE_QUESTION = "it's broken again"
CLARIFICATION_REPLY = "[NEEDS_CLARIFICATION] Which page is it, and what do you see?"


def test_reply_to_a_clarifying_question_needs_no_mention_even_in_a_shared_thread(make_harness):
    harness = make_harness()
    ana, ben, channel = harness.ana, harness.slack.add_user("Ben"), harness.channel
    thread = ben.post_message(channel, "The release is out.")
    harness.claude.enqueue_replies(CLARIFICATION_REPLY, "Open Sites.")

    _, clarification = harness.ask(VAGUE_QUESTION, thread=thread)
    assert "Reply in this thread" in clarification.content
    assert clarification.action_ids == []

    for user, text in [(ben, "Same for me"), (ana, "I cannot create a page"), (ana, "Lunch, Ben?")]:
        user.post_message(channel, text, thread=thread)
        harness.wait_for_empty_queue()

    _, answer = harness.slack.list_bot_messages(channel)
    assert answer.content.startswith("Open Sites.")
    assert VAGUE_QUESTION in harness.claude.requests[-1].text
    assert [row.outcome for row in harness.list_question_rows()] == [
        "needs_clarification",
        "answered",
    ]


def test_ok_is_answered_only_after_a_clarifying_question(make_harness):
    harness = make_harness()
    harness.claude.enqueue_replies("[NEEDS_CLARIFICATION] Is it the home page?", "Open Sites.")
    question, _ = harness.ask(VAGUE_QUESTION)

    for text, expected_row_count in [("ok, thanks", 1), ("ok", 2), ("ok", 2)]:
        harness.ana.post_message(harness.channel, text, thread=question)
        harness.wait_for_empty_queue()
        assert len(harness.list_question_rows()) == expected_row_count

    assert harness.slack.list_bot_messages()[-1].content.startswith("Open Sites.")


def test_clarifying_question_after_a_command_says_how_to_reply(make_harness):
    harness = make_harness()
    harness.claude.enqueue_replies(CLARIFICATION_REPLY)

    clarification = harness.run_command(VAGUE_QUESTION)

    assert "Which page is it" in clarification.content
    assert "run `/aem` again" in clarification.content
    assert clarification.action_ids == []
    harness.ana.open_home()
    assert "I asked for details" in harness.slack.wait_until(lambda: harness.ana.home).content
