"""Edits, deletions and the stop button."""

import pytest

from tests.fakes.claude import Gate, Reply
from tests.fakes.server import Hang
from tests.slack.helpers import (
    QUESTION,
    get_statuses,
)
from tests.support import wait_until


def test_deleted_question_is_erased(make_harness):
    harness = make_harness()
    question, _ = harness.ask(QUESTION)
    harness.ana.delete_message(question)
    assert [(row.text, row.answer) for row in harness.list_question_rows()] == [(None, None)]


def test_deleted_question_cancels_its_answer_in_progress(make_harness):
    harness, gate = make_harness(), Gate()
    harness.claude.enqueue_replies(Reply("Open the ", gate, "console."))
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    wait_until(lambda: harness.list_question_rows()[0].replies)

    harness.ana.delete_message(question)
    gate.release()

    harness.slack.wait_until(lambda: not harness.slack.list_bot_messages())
    assert [(row.text, row.answer) for row in harness.list_question_rows()] == [(None, None)]


@pytest.mark.parametrize("method", ["chat.startStream", "chat.postMessage"])
def test_reply_is_deleted_if_its_question_is_deleted_while_it_is_posted(make_harness, method):
    harness = make_harness(sample=False, with_claude=method == "chat.startStream")

    def delete_question(call):
        if call.method == method:
            harness.ana.delete_message(harness.channel.messages[call.args["thread_ts"]])

    harness.slack.after_call = delete_question
    harness.ana.mention_bot(harness.channel, QUESTION)
    harness.slack.wait_until(
        lambda: harness.slack.list_calls(method) and not harness.slack.list_bot_messages()
    )


def test_edit_that_adds_the_mention_is_answered_once(make_harness, slack):
    channel = slack.add_channel("auto")
    harness = make_harness(sample=False, with_claude=False, auto_channels=channel.id)
    message = harness.ana.post_message(channel, QUESTION)
    harness.wait_for_empty_queue()
    assert not harness.slack.list_bot_messages()

    harness.ana.edit_message(message, f"<@{slack.bot_user_id}> {QUESTION}")
    harness.wait_for_empty_queue()
    for delivery in list(slack.deliveries):
        slack.resend(delivery)
    harness.wait_for_empty_queue()
    (reply,) = harness.slack.list_bot_messages()
    assert (len(reply.versions), "mode_sql" in reply.action_ids) == (1, True)


@pytest.mark.parametrize("is_in_progress", [False, True])
def test_edit_replaces_the_stored_text(make_harness, is_in_progress):
    harness, gate = make_harness(sample=False), Gate()
    harness.claude.enqueue_replies(gate)
    question = harness.ana.mention_bot(harness.channel, "Why can Dana Whitlock not publish?")
    gate.wait_for_requests(1)
    if not is_in_progress:
        gate.release()
        harness.wait_for_empty_queue()

    harness.ana.edit_message(
        question,
        f"<@{harness.slack.bot_user_id}> Why can an author not publish? password=Tr0ub4dor3x",
    )
    harness.wait_for_empty_queue()

    (row,) = harness.list_question_rows()
    assert row.text.startswith("Why can an author not publish?")
    assert not any(text in str(row) for text in ("Whitlock", "Tr0ub4dor3x"))
    assert (
        len(
            [
                message
                for message in harness.slack.list_bot_messages()
                if not message.ephemeral_user_id
            ]
        )
        == 1
    )


def test_resent_edit_does_not_restore_older_text(make_harness):
    harness = make_harness(sample=False, with_claude=False)
    question, _ = harness.ask(QUESTION)
    older_edit = harness.ana.edit_message(
        question, f"<@{harness.slack.bot_user_id}> Who is Dana Whitlock?"
    )
    harness.ana.edit_message(question, f"<@{harness.slack.bot_user_id}> Who is the owner?")
    harness.slack.resend(older_edit)
    assert [row.text for row in harness.list_question_rows()] == ["Who is the owner?"]


@pytest.mark.parametrize("is_in_thread", [False, True])
def test_question_that_arrives_after_its_edit_or_deletion_reflects_the_change(
    make_harness, is_in_thread
):
    harness = make_harness(sample=False, with_claude=False, slack_limits={"late_event_seconds": 0})
    thread = harness.ana.post_message(harness.channel, "Hello") if is_in_thread else None
    harness.slack.set_http_targets()  # the bot is unreachable
    edited, deleted = (
        harness.ana.mention_bot(harness.channel, "Who is Dana?", thread=thread) for _ in range(2)
    )
    harness.slack.set_http_targets(harness.bot.dispatch)
    harness.ana.edit_message(edited, f"<@{harness.slack.bot_user_id}> Who is the owner?")
    harness.ana.delete_message(deleted)

    for delivery in edited.deliveries + deleted.deliveries:
        assert harness.slack.resend(delivery).status == 200
    harness.wait_for_empty_queue()

    assert [row.text for row in harness.list_question_rows()] == ["Who is the owner?"]
    assert len(harness.slack.list_bot_messages()) == 1


@pytest.mark.parametrize("is_other_replica", [False, True])
def test_stop_button_cancels_the_answer_and_resets_the_status(make_harness, is_other_replica):
    harness = make_harness(sample=False, lease_seconds=4 if is_other_replica else 600)
    harness.claude.enqueue_replies(Reply("Open the ", Hang()))
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    (stream,) = harness.slack.wait_until(harness.slack.list_bot_messages)
    wait_until(lambda: get_statuses(harness, question) == ["processing"])
    if is_other_replica:
        harness.start_bot()

    harness.ana.stop_session(harness.channel, question)

    wait_until(lambda: not harness.bot._pool._leases, timeout_seconds=10)
    wait_until(lambda: get_statuses(harness, question)[-1] == "active")
    assert (harness.slack.list_bot_messages(), harness.claude.call_count) == ([stream], 1)
    assert [(row.available_at, row.answer) for row in harness.list_question_rows()] == [
        (None, None)
    ]


def test_stop_button_of_another_user_does_not_cancel_a_question(make_harness):
    harness, gate = make_harness(sample=False), Gate()
    harness.claude.enqueue_replies(gate)
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)
    harness.slack.add_user("Ben").stop_session(harness.channel, question)
    gate.release()
    harness.wait_for_empty_queue()
    assert "mode_sql" in harness.ana.list_visible_messages(harness.channel, question)[0].action_ids
