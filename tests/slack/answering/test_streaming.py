"""Streaming of answers, and recovery from each failure of a stream."""

import pytest

from kb.core.limits import Limits, SlackLimits
from tests.fakes.claude import DropConnection, Gate, Reply, ToolCall
from tests.slack.helpers import (
    QUESTION,
)
from tests.support import wait_until

FULL_ANSWER = "Open the Sites console and choose Create."


@pytest.fixture
def limits():
    """Append every delta to the stream, without throttling."""
    return Limits(slack=SlackLimits(min_append_interval_seconds=0))


def start_paused_answer(harness):
    """Ask a question, and return the gate that blocks Claude after its first delta."""
    gate = Gate()
    harness.claude.enqueue_replies(Reply("Open the ", gate, "Sites console ", "and choose Create."))
    harness.ana.mention_bot(harness.channel, QUESTION)
    return gate


def wait_for_single_answer(harness):
    harness.wait_for_empty_queue()
    (reply,) = harness.slack.list_bot_messages()
    assert not reply.is_streaming
    assert "mode_sql" in reply.action_ids
    assert reply.metadata["event_payload"] == {"id": str(harness.list_question_rows()[0].id)}
    return reply.blocks[0]["text"]


def test_first_delta_is_streamed_immediately_and_its_ts_is_stored(make_harness):
    harness = make_harness()
    gate = start_paused_answer(harness)

    (stream,) = harness.slack.wait_until(harness.slack.list_bot_messages)
    assert stream.content.startswith("Ope")
    assert stream.is_streaming
    wait_until(lambda: harness.list_question_rows()[0].replies == [stream.ts])
    gate.release()

    assert wait_for_single_answer(harness) == FULL_ANSWER
    assert not harness.slack.list_calls("chat.update")


def test_task_update_shows_while_a_tool_runs(make_harness):
    harness = make_harness()
    harness.claude.enqueue_replies(ToolCall("search_knowledge_base", query="new page"), FULL_ANSWER)
    harness.ana.mention_bot(harness.channel, QUESTION)

    assert wait_for_single_answer(harness) == FULL_ANSWER
    chunks = [chunk for call in harness.slack.calls for chunk in call.args.get("chunks", ())]
    assert [chunk["status"] for chunk in chunks if "status" in chunk] == ["in_progress", "complete"]


def test_stream_specifies_the_team_of_its_recipient(make_harness, slack):
    channel = slack.add_channel("agency", is_shared=True)
    harness = make_harness(sample=False, external_channels=channel.id)
    slack.add_user("Eve", is_external=True).mention_bot(channel, QUESTION)
    harness.wait_for_empty_queue()
    assert [call.error for call in slack.list_calls("chat.startStream")] == [None]


@pytest.mark.parametrize("method", ["chat.startStream", "chat.appendStream", "chat.stopStream"])
@pytest.mark.parametrize("failure_mode", ["rejected", "rate limited", "response dropped"])
def test_one_complete_answer_is_delivered_after_any_stream_error(
    make_harness, method, failure_mode
):
    harness = make_harness()
    if failure_mode == "rejected":
        harness.slack.fail(method, "not_allowed_token_type")
    elif failure_mode == "rate limited":
        harness.slack.inject_rate_limit(method, times=None, retry_after_seconds=600)
    else:
        harness.slack.drop_response(method)
    start_paused_answer(harness).release()
    assert wait_for_single_answer(harness) == FULL_ANSWER


@pytest.mark.parametrize("updates_are_limited", [False, True])
def test_complete_answer_is_delivered_after_the_stream_expires(make_harness, updates_are_limited):
    harness = make_harness()
    gate = start_paused_answer(harness)
    harness.slack.wait_until(harness.slack.list_bot_messages)
    harness.slack.end_streams("expired")
    if updates_are_limited:
        harness.slack.inject_rate_limit("chat.update", times=None, retry_after_seconds=600)
    gate.release()
    assert wait_for_single_answer(harness) == FULL_ANSWER


def test_stream_stopped_by_a_user_receives_no_more_text(make_harness):
    harness = make_harness()
    gate = start_paused_answer(harness)
    (stream,) = harness.slack.wait_until(harness.slack.list_bot_messages)
    harness.slack.end_streams("stopped_by_user")
    gate.release()
    harness.wait_for_empty_queue()
    assert harness.slack.list_bot_messages() == [stream]
    assert "console" not in stream.content


def test_retracted_text_is_replaced_by_the_fallback_answer(make_harness):
    harness = make_harness()
    harness.claude.respond = Reply("Half a wrong thought ", DropConnection())
    harness.ana.mention_bot(harness.channel, QUESTION)
    assert "wrong thought" not in wait_for_single_answer(harness)
    assert "Quoted from the knowledge base" in harness.slack.list_bot_messages()[0].content


def test_retracted_text_is_removed_while_the_answer_is_still_pending(make_harness):
    harness, gate = make_harness(sample=False), Gate()
    harness.claude.enqueue_replies(Reply("Half a wrong thought ", DropConnection()), gate)
    harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)
    harness.slack.wait_until(lambda: "Still working" in str(harness.slack.list_bot_messages()))
    gate.release()
    harness.wait_for_empty_queue()
    (reply,) = harness.slack.list_bot_messages()
    assert "mode_sql" in reply.action_ids


def test_mention_or_url_split_across_deltas_is_sanitized(make_harness):
    harness = make_harness()
    deltas = [
        "Tell <",
        "!chan",
        "nel> or <@",
        "U0123> see ![a ",
        "b](htt",
        "ps://evil.test/x) ",
        "!",
    ]
    harness.claude.enqueue_replies(Reply(*deltas))
    harness.ana.mention_bot(harness.channel, QUESTION)

    assert "Tell" in wait_for_single_answer(harness)
    (reply,) = harness.slack.list_bot_messages()
    assert len(reply.versions) > 2
    assert not reply.mentions
    assert "evil" not in str(reply.versions)
