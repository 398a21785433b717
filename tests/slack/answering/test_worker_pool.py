"""No acknowledged question is lost or answered twice."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from sqlalchemy import func, update

from kb.storage.models.questions import LoggedQuestion
from tests.fakes.claude import Gate, Reply
from tests.slack.helpers import (
    QUESTION,
    assert_answered_once,
)
from tests.support import build_environment, wait_until

FULL_ANSWER = "Open the Sites console."
BOT_PROCESS_CODE = """
import threading
from bot.slack.app import SlackBot
from kb.app import Application
from kb.core.limits import SlackLimits
from kb.core.settings import load_settings
# A blocked call must not time out while a loaded machine reaches the other steps.
SlackBot(Application(load_settings()), SlackLimits(api_timeout_seconds=600)).start()
threading.Event().wait()
"""


def expire_leases(harness):
    with harness.app.database.transaction() as connection:
        queued_update = update(LoggedQuestion).where(LoggedQuestion.available_at.is_not(None))
        connection.execute(queued_update.values(available_at=func.now()))


def test_each_question_is_answered_once_after_a_sigkill_at_any_step(make_harness):
    """Each question blocks at a different Slack call, before or after it takes effect."""
    harness = make_harness()
    harness.claude.respond = Reply("Open the ", "Sites console.")
    harness.ask(QUESTION)  # now cached, so later answers to it are posted without streaming
    harness.bot.stop(1)  # it still stores questions, but answers none
    methods = [
        "agents.sessions.setStatus",
        "chat.startStream",
        "chat.stopStream",
        "chat.postMessage",
    ]
    steps = {}
    for method in methods:
        for phase in ("before", "after"):
            text = QUESTION if method == "chat.postMessage" else f"{QUESTION} {phase} {method}"
            steps[harness.ana.mention_bot(harness.channel, text)] = phase, method
    blocked_questions, killed_event = set(), threading.Event()

    def block_call(phase, call):
        message = harness.channel.messages.get(call.args.get("ts"))
        thread_ts = message.thread_ts if message else call.args.get("thread_ts")
        for question, step in steps.items():
            if (question.ts, step) == (
                thread_ts,
                (phase, call.method),
            ) and not killed_event.is_set():
                blocked_questions.add(question)
                killed_event.wait()
                call.method = "auth.test"  # a call that was blocked beforehand never takes effect

    harness.slack.before_call = lambda call: block_call("before", call)
    harness.slack.after_call = lambda call: block_call("after", call)
    environment = os.environ | build_environment(harness.app.settings)
    with subprocess.Popen([sys.executable, "-c", BOT_PROCESS_CODE], env=environment) as bot_process:
        try:
            wait_until(lambda: len(blocked_questions) == len(steps), timeout_seconds=120)
        finally:
            bot_process.send_signal(signal.SIGKILL)
    killed_event.set()
    expire_leases(harness)
    harness.start_bot()
    harness.wait_for_empty_queue()

    for question in steps:
        assert assert_answered_once(harness, question).blocks[0]["text"] == FULL_ANSWER
        assert (
            harness.slack.workspace.session_statuses[harness.channel.id, question.ts][-1]
            == "active"
        )
    assert [row.reclaim_count for row in harness.list_question_rows()[1:]] == [1] * len(steps)


def test_stop_waits_for_an_answer_in_progress(make_harness):
    harness, gate = make_harness(), Gate()
    harness.claude.enqueue_replies(gate)
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)
    threading.Timer(0.1, gate.release).start()
    harness.bot.stop(30)
    assert_answered_once(harness, question)
    assert not harness.bot.is_healthy()


def test_stop_releases_unfinished_questions_and_the_old_replica_posts_no_more(make_harness):
    harness, gate = make_harness(lease_seconds=600), Gate()
    harness.claude.enqueue_replies(Reply("Stale ", gate, "words."), FULL_ANSWER)
    # A question in a thread is not cacheable, so the two attempts do not share a model call.
    parent = harness.ana.post_message(harness.channel, "Hello")
    question = harness.ana.mention_bot(harness.channel, QUESTION, thread=parent)
    wait_until(lambda: harness.list_question_rows()[0].replies)

    harness.bot.stop(0)
    harness.start_bot()
    harness.wait_for_empty_queue()
    gate.release()

    wait_until(lambda: not any("_answer" in thread.name for thread in threading.enumerate()))
    assert assert_answered_once(harness, question).blocks[0]["text"] == FULL_ANSWER


def test_lease_is_renewed_during_a_slow_answer(make_harness):
    harness, gate = make_harness(lease_seconds=2), Gate()
    harness.start_bot()
    harness.claude.enqueue_replies(gate)
    harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)
    first_deadline = harness.list_question_rows()[0].available_at
    wait_until(
        lambda: (harness.list_question_rows()[0].available_at - first_deadline).total_seconds() > 2
    )
    gate.release()
    harness.wait_for_empty_queue()
    assert (harness.list_question_rows()[0].reclaim_count, harness.claude.call_count) == (0, 1)


@pytest.mark.parametrize("socket", [False, True], ids=["signed HTTP", "Socket Mode"])
def test_burst_is_acknowledged_while_all_threads_are_busy_and_answered_once(make_harness, socket):
    harness, gate = make_harness(socket=socket, answer_threads=4, queue_limit=40), Gate()
    harness.start_bot()
    harness.claude.respond = gate
    questions = [harness.ana.mention_bot(harness.channel, QUESTION, wait=False) for _ in range(40)]
    assert {
        delivery.wait().status for question in questions for delivery in question.deliveries
    } == {200}

    harness.ana.mention_bot(harness.channel, "One too many?")
    harness.slack.wait_until(
        lambda: "more questions waiting" in str(harness.ana.list_visible_messages(harness.channel))
    )
    gate.release()
    harness.wait_for_empty_queue()

    for question in questions:
        assert_answered_once(harness, question)
