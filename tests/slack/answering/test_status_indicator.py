"""The status or reaction that shows while a question is in progress."""

import pytest

from tests.fakes.claude import Gate
from tests.slack.helpers import (
    QUESTION,
    get_statuses,
)
from tests.support import wait_until


def test_status_shows_until_a_slow_answer_completes(make_harness):
    harness, gate = make_harness(), Gate()
    harness.claude.enqueue_replies(gate)

    question = harness.ana.mention_bot(harness.channel, QUESTION)

    assert [row.text for row in harness.list_question_rows()] == [QUESTION]
    statuses = harness.slack.workspace.session_statuses[harness.channel.id, question.ts]
    wait_until(lambda: statuses == ["processing"])
    gate.release()
    harness.wait_for_empty_queue()
    assert statuses == ["processing", "active"]


def test_reaction_replaces_the_status_without_agent_features(make_harness):
    harness, gate = make_harness(), Gate()
    harness.slack.fail("agents.sessions.setStatus", "feature_disabled", times=None)
    harness.claude.enqueue_replies(gate)

    question = harness.ana.mention_bot(harness.channel, QUESTION)

    wait_until(lambda: question.reactions == {"eyes"})
    gate.release()
    harness.wait_for_empty_queue()
    assert not question.reactions


def test_queued_question_shows_a_status_until_it_is_answered_or_denied(make_harness):
    harness, gate = make_harness(answer_threads=1), Gate()
    harness.claude.enqueue_replies(gate)
    harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)
    shared_channel = harness.slack.add_channel("agency", is_shared=True)
    denied_question = harness.ana.mention_bot(shared_channel, QUESTION)
    waiting = [
        user.mention_bot(harness.channel, "How do I publish?")
        for user in (harness.ana, harness.slack.add_user("Gus", is_guest=True))
    ]

    statuses = [
        harness.slack.workspace.session_statuses[harness.channel.id, question.ts]
        for question in waiting
    ]
    wait_until(lambda: statuses == [["processing"], ["processing"]])
    gate.release()
    harness.wait_for_empty_queue()

    assert [history[-1] for history in statuses] == ["active", "active"]
    assert not harness.slack.workspace.session_statuses[shared_channel.id, denied_question.ts]


@pytest.mark.parametrize("error", ["ratelimited", "unknown_error"])
def test_failed_status_reset_is_retried(make_harness, error):
    harness, gate = make_harness(sample=False), Gate()
    harness.claude.enqueue_replies(gate)
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    wait_until(lambda: get_statuses(harness, question) == ["processing"])
    harness.slack.fail(
        "agents.sessions.setStatus", error, status=429 if error == "ratelimited" else 200
    )
    gate.release()
    wait_until(lambda: get_statuses(harness, question)[-1] == "active")
