import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kb.core.cancellation import AnswerCancelledError
from kb.core.circuit_breaker import FAILURE_THRESHOLD
from kb.core.identity import ANONYMOUS
from kb.core.limits import ClaudeLimits, Limits
from kb.health.alerts import Alert
from kb.llm.claude import CallContext
from kb.llm.errors import SPEND_LIMIT_REASON, ClaudeError
from tests.answer.helpers import CREATE_PAGE_QUESTION, ask_question, stream_answer
from tests.fakes.claude import (
    Gate,
    Hang,
    HttpError,
    Reply,
    SpendLimitError,
    Thinking,
    ToolCall,
)
from tests.health.helpers import create_alert_monitor
from tests.support import wait_until


def complete_prompt(app, prompt):
    return app.claude.complete_prompt("Be brief.", prompt, app.claude.create_context(ANONYMOUS))


def test_timeouts_near_deadline_do_not_open_circuit(agent_app, claude):
    claude.respond = Hang()
    messages = [{"role": "user", "content": "Hello"}]
    for _ in range(FAILURE_THRESHOLD):
        context = CallContext(ANONYMOUS, time.monotonic() + 0.5)
        reply = agent_app.claude.stream_reply(context, messages=messages)
        with pytest.raises(ClaudeError, match="in time"), reply:
            pass
    agent_app.breakers.get("claude").raise_if_open()


def test_timeout_of_call_older_than_last_success_does_not_open_circuit(make_app, claude):
    app = make_app(answer_seconds=3, **claude.settings)
    claude.enqueue_replies(gate := Gate())
    with ThreadPoolExecutor() as pool:
        earlier_call = pool.submit(complete_prompt, app, "One")
        gate.wait_for_requests(1)
        complete_prompt(app, "Two")
    assert "in time" in str(earlier_call.exception())
    app.breakers.get("claude").raise_if_open()


def count_reader_threads():
    return sum(thread.name == "claude" for thread in threading.enumerate())


@pytest.mark.parametrize("has_started", [False, True])
def test_cancellation_interrupts_silent_stream(agent_app, claude, has_started):
    gate, cancel_event = Gate(), threading.Event()
    claude.enqueue_replies(Reply("Half an", gate) if has_started else gate)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            ask_question, agent_app, CREATE_PAGE_QUESTION, cancel_event=cancel_event
        )
        gate.wait_for_requests(1)
        cancel_event.set()
        assert isinstance(future.exception(timeout=10), AnswerCancelledError)
    answer = ask_question(agent_app, CREATE_PAGE_QUESTION)
    assert (answer.outcome, answer.cached) == ("answered", False)


def test_closing_generator_closes_connection_to_claude(agent_app, claude):
    wait_until(lambda: count_reader_threads() == 0)
    claude.enqueue_replies(Reply("Half an", Hang()))
    events = stream_answer(agent_app, CREATE_PAGE_QUESTION)
    next(events)
    assert count_reader_threads() == 1
    events.close()
    wait_until(lambda: count_reader_threads() == 0, timeout_seconds=10)


def test_thinking_may_be_silent_beyond_start_timeout(agent_app, make_app, claude):
    ask_question(agent_app, "How do I start a workflow?")  # the first call imports parts of the SDK
    app = make_app(
        replica_of=agent_app, limits=Limits(claude=ClaudeLimits(start_timeout_seconds=0.7))
    )
    app.claude.load_sdk()
    claude.enqueue_replies(Reply(Thinking(), gate := Gate(), "Done."))
    with ThreadPoolExecutor() as pool:
        future = pool.submit(ask_question, app, CREATE_PAGE_QUESTION)
        gate.wait_for_requests(1)
        time.sleep(1)
        gate.release()
    assert future.result().answer == "Done."


def test_thinking_past_deadline_does_not_open_circuit(make_app, claude):
    app = make_app(answer_seconds=1.5, **claude.settings)
    complete_prompt(app, "One")
    claude.enqueue_replies(Reply(Thinking(), Hang()))
    with pytest.raises(ClaudeError, match="in time"):
        complete_prompt(app, "Two")
    assert app.breakers.get("claude").opened_at is None


@pytest.mark.parametrize("error", [SpendLimitError(400), SpendLimitError(429), HttpError(402)])
def test_spend_limit_alerts_admin_and_is_not_retried(agent_app, claude, error):
    claude.respond = error
    answer = ask_question(agent_app, CREATE_PAGE_QUESTION)
    assert (answer.outcome, claude.call_count) == ("quoted", 1)
    assert "spend limit" in answer.notes[0]
    sent_alerts = []
    create_alert_monitor(agent_app, sent_alerts.append).check_components()
    assert sent_alerts == [Alert("claude", SPEND_LIMIT_REASON)]


@pytest.mark.parametrize("character", ["\ud83d", "\0"])
@pytest.mark.parametrize("location", ["answer", "before tool call", "tool input", "draft"])
def test_unencodable_character_from_model_gives_answer(agent_app, claude, character, location):
    text = f"Open {character} Sites."
    first_replies = {
        "before tool call": Reply(text, ToolCall("search_knowledge_base", query="workflow")),
        "tool input": ToolCall("search_knowledge_base", query=text),
    }
    claude.enqueue_replies(first_replies.get(location, text), text)
    if location == "draft":
        result = complete_prompt(agent_app, "Write a guide.")
    else:
        answer = ask_question(agent_app, CREATE_PAGE_QUESTION)
        assert answer.outcome == "answered"
        result = json.loads(answer.model_dump_json())["answer"]
    assert result.endswith("Sites.")
    assert character not in result


def test_unencodable_thinking_gives_quoted_answer(agent_app, claude):
    thinking = {"type": "thinking", "thinking": "Open \ud83d Sites.", "signature": "signed"}
    claude.enqueue_replies(Reply(thinking, ToolCall("search_knowledge_base", query="workflow")))
    assert ask_question(agent_app, CREATE_PAGE_QUESTION).outcome == "quoted"
    agent_app.breakers.get("claude").raise_if_open()
