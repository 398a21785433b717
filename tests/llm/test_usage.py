import pytest
from prometheus_client import REGISTRY

from kb.core.identity import ANONYMOUS
from kb.llm.usage import Usage, compute_cost
from tests.answer.helpers import CREATE_PAGE_QUESTION, ask_question, stream_answer
from tests.fakes.claude import (
    Close,
    DropConnection,
    Reply,
    StreamError,
)
from tests.fakes.claude.models import MODELS, Model


def get_input_token_metric():
    return REGISTRY.get_sample_value("aem_kb_tokens_total", {"kind": "input"}) or 0


@pytest.mark.parametrize("interruption", [DropConnection(), Close(), StreamError()])
def test_tokens_of_interrupted_call_are_counted(agent_app, claude, interruption):
    claude.enqueue_replies(Reply("Half an", interruption))
    answer = ask_question(agent_app, CREATE_PAGE_QUESTION)
    assert (answer.model_calls, answer.usage.input_tokens) == (2, claude.usage["input_tokens"])


def test_metrics_count_completions_and_abandoned_answers(agent_app, claude):
    before = get_input_token_metric()
    agent_app.claude.complete_prompt(
        "Be brief.", "Write a guide.", agent_app.claude.create_context(ANONYMOUS)
    )
    events = stream_answer(agent_app, CREATE_PAGE_QUESTION)
    next(events)
    events.close()
    assert get_input_token_metric() - before == claude.usage["input_tokens"] > 0


def test_price_comes_from_price_list():
    usage = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=10_000)
    assert compute_cost("claude-opus-4-5", usage) == pytest.approx(0.005 + 0.0025 + 0.005)


def test_unlisted_model_has_unknown_cost(make_app, claude, monkeypatch):
    monkeypatch.setitem(MODELS, "claude-unlisted-1", Model())
    answer = ask_question(
        make_app(model="claude-unlisted-1", **claude.settings), CREATE_PAGE_QUESTION
    )
    assert (answer.model_calls, answer.serialize_public_fields()["usage"]["cost"]) == (1, None)
