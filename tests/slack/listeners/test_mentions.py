"""Questions that arrive as mentions."""

import pytest

from tests.fakes.claude import CitedText, Reply
from tests.slack.helpers import (
    QUESTION,
)
from tests.support import wait_until


@pytest.mark.parametrize("socket", [False, True], ids=["signed HTTP", "Socket Mode"])
def test_mention_is_answered_once_in_its_thread_despite_resent_events(make_harness, socket):
    harness = make_harness(socket=socket)
    harness.claude.enqueue_replies(
        Reply(CitedText("1. Open **Sites**.\n2. Choose **Create**.", result_index=0))
    )

    question, reply = harness.ask(QUESTION)
    for delivery in question.deliveries:
        assert harness.slack.resend(delivery).status == 200
    harness.wait_for_empty_queue()

    assert len(question.deliveries) == 2  # as app_mention and as message
    assert harness.slack.list_bot_messages() == [reply]
    (row,) = harness.list_question_rows()
    assert reply.blocks[0]["type"] == "markdown"
    assert reply.blocks[0]["text"].startswith("1. Open **Sites**.\n2. Choose **Create**.")
    assert row.answer["sources"][0]["title"] in reply.content
    assert "Searched by words and meaning (mode: hybrid)" in reply.content
    assert "cache" not in reply.content
    assert {"mode_sql", "mode_semantic"} <= set(reply.action_ids)
    assert "mode_hybrid" not in reply.action_ids
    assert reply.metadata["event_payload"] == {"id": str(row.id)}
    assert (row.text, row.outcome, row.private, row.model_calls) == (QUESTION, "answered", False, 1)


def test_options_in_a_mention_are_applied_or_reported(make_harness):
    harness = make_harness()
    _, blended_reply = harness.ask(f"MODE:semantic {QUESTION} weight:50%")
    _, keyword_reply = harness.ask(f"mode:sql weight:0.5 {QUESTION}")
    _, error_reply = harness.ask(f"mode:magic {QUESTION}")

    assert "(mode: semantic) · weight: 0.5 " in harness.explain_sources(blended_reply).content
    assert "weight was ignored" in keyword_reply.content
    assert "Use mode:sql, mode:semantic or mode:hybrid" in error_reply.content
    assert harness.claude.call_count == 2


def test_mention_without_text_shows_help(make_harness):
    harness = make_harness(sample=False)
    _, reply = harness.ask("")
    assert "/aem how do I publish a page?" in reply.content
    assert harness.claude.call_count == 0


def test_messages_from_bots_and_from_the_bot_itself_are_ignored(make_harness):
    harness = make_harness()
    other_bot = harness.slack.add_user("Deploy bot", is_bot=True)
    other_bot.mention_bot(harness.channel, QUESTION)
    other_bot.send_dm(QUESTION)
    harness.claude.enqueue_replies(f"Ask <@{harness.slack.bot_user_id}> again.")
    harness.ana.send_dm(QUESTION)
    harness.wait_for_empty_queue()
    wait_until(
        lambda: all(delivery.completed_event.is_set() for delivery in harness.slack.deliveries)
    )

    assert [row.user_id for row in harness.list_question_rows()] == [harness.ana.id]
    assert len(harness.slack.list_bot_messages()) == 1


def test_user_who_posts_through_an_app_is_answered_and_counts_as_a_participant(make_harness):
    harness = make_harness(sample=False, with_claude=False)
    harness.ana.app_bot_id = "B0RELAY"
    question, _ = harness.ask(QUESTION)

    harness.slack.add_user("Ben", app_bot_id="B0RELAY").post_message(
        harness.channel, "I can help", thread=question
    )
    harness.ana.post_message(harness.channel, "How would you do it?", thread=question)
    harness.wait_for_empty_queue()
    assert len(harness.slack.list_bot_messages()) == 1


def test_mention_in_a_group_message_is_answered(make_harness):
    harness = make_harness(sample=False, with_claude=False)
    group = harness.slack.add_channel("mpdm", kind="mpim")
    mention, edited = (
        harness.ana.mention_bot(group, QUESTION),
        harness.ana.post_message(group, "Any idea?"),
    )
    harness.ana.edit_message(edited, f"<@{harness.slack.bot_user_id}> Any idea?")
    harness.wait_for_empty_queue()
    assert [
        len(harness.ana.list_visible_messages(group, message)) for message in (mention, edited)
    ] == [
        1,
        1,
    ]


def test_link_markup_is_decoded_before_masking(make_harness):
    harness = make_harness(sample=False)
    # Slack abbreviates a long link's label, which can separate a secret from its name.
    link = "<https://aem.example.com/crx?password=" + "Tr0ub4dor3x|aem.example.com/…Tr0ub4dor3x>"
    harness.ask(f"Why does {link} fail?")
    assert "Tr0ub4dor3x" not in str(harness.list_question_rows()) + harness.claude.requests[0].text
