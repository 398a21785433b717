"""Questions that arrive through the /aem command and the message shortcut."""

import pytest

from tests.slack.helpers import (
    QUESTION,
)


@pytest.mark.parametrize("socket", [False, True], ids=["signed HTTP", "Socket Mode"])
def test_command_is_answered_privately_where_the_bot_is_not_a_member(make_harness, socket):
    harness = make_harness(socket=socket)
    private_channel = harness.slack.add_channel("secret", kind="group", has_bot=False)

    delivery = harness.ana.run_command(private_channel, f"mode:semantic weight:0,5 {QUESTION}")
    harness.slack.resend(delivery)
    harness.wait_for_empty_queue()

    acknowledgement, reply = sorted(
        harness.slack.list_bot_messages(), key=lambda message: len(message.content)
    )
    assert acknowledgement.ephemeral_user_id == reply.ephemeral_user_id == harness.ana.id
    assert QUESTION in reply.content
    assert "mode: semantic" in reply.content
    assert "Share in channel" in reply.buttons
    assert not reply.is_unfurl_enabled
    assert [(row.private, row.response_url) for row in harness.list_question_rows()] == [
        (True, None)
    ]
    assert "weight: 0.5 " in harness.explain_sources(reply).content


def test_help_and_lookups_make_no_model_call(make_harness):
    harness = make_harness()
    assert "Quick look-ups" in harness.run_command("").content
    assert "`edition:cloud`" in harness.run_command("help").content
    editor_url = "https://author.example.com/editor.html/content/site/en/home.html"
    assert "Marketing" in harness.run_command(f"owner {editor_url}").content
    assert "REPL_001" in harness.run_command("error repl_001").content
    assert "No error guide covers" in harness.run_command("error XYZZY_9").content
    reply = harness.run_command("search mode:sql workflow top:2")
    results = reply.content
    assert "*2. " in results
    assert "*3. " not in results
    assert "mode: sql" in results
    assert not any(markdown in results for markdown in ("**", "](", "# ", "score", "weight"))
    explanation = harness.explain_sources(reply).content
    assert (explanation.count("score "), "matched: workflow" in explanation) == (2, True)

    assert harness.claude.call_count == 0
    assert {row.outcome for row in harness.list_question_rows()} == {None}


def test_shortcut_answers_privately_about_an_app_message(make_harness):
    harness = make_harness()
    monitor = harness.slack.add_user("Monitor", is_bot=True)
    alert = {"title": "Publish failed", "fields": [{"title": "Code", "value": "REPL_001"}]}
    message = monitor.post_message(harness.channel, "", attachments=[alert])

    harness.ana.run_shortcut(message, "ask_about_message")
    harness.wait_for_empty_queue()

    (reply,) = harness.slack.list_bot_messages()
    assert reply.ephemeral_user_id == harness.ana.id
    assert "Publish failed\nCode\nREPL_001" in harness.claude.requests[0].text
    harness.ana.click(reply, "Share in channel")
    harness.wait_for_empty_queue()
    assert [
        message.ephemeral_user_id
        for message in harness.slack.list_bot_messages(harness.channel, message)
    ] == [None]


@pytest.mark.parametrize("escaped", [True, False])
def test_html_tag_in_a_command_is_stored_verbatim(make_harness, escaped):
    harness = make_harness(sample=False, with_claude=False)
    harness.ana.run_command(harness.channel, "Why is <sly> shown & not run?", is_escaped=escaped)
    harness.wait_for_empty_queue()
    assert harness.list_question_rows()[0].text == "Why is <sly> shown & not run?"
