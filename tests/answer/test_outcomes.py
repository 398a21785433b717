import pytest

from kb.answer.builder import CLARIFICATION_MARKER, NO_ANSWER_MARKER
from kb.answer.request import AnswerRequest
from kb.core.identity import ANONYMOUS
from tests.answer.helpers import (
    CREATE_PAGE_QUESTION,
    ask_question,
    collect_events,
    get_streamed_text,
    list_titles,
)
from tests.slack.harness import SlackHarness

CLARIFICATION = f"{CLARIFICATION_MARKER} Which page or tool is it about?"


@pytest.fixture
def harness(make_app, claude, slack):
    app = make_app(sample=True, **claude.settings | slack.settings)
    harness = SlackHarness(app, slack, claude)
    yield harness
    harness.stop()


def test_clarifying_question_has_its_own_outcome_and_no_marker(make_app, claude):
    claude.delta_characters = 3
    claude.enqueue_replies(CLARIFICATION)
    *progress, answer = collect_events(make_app(**claude.settings), "it's broken again")
    assert answer.outcome == "needs_clarification"
    assert get_streamed_text(progress) == answer.answer == "Which page or tool is it about?"


def test_reply_to_clarification_is_answered_with_the_original_and_never_clarified(harness, claude):
    claude.enqueue_replies(CLARIFICATION, "Answered.", CLARIFICATION)
    question, _ = harness.ask("how do I get rid of the lock")
    reply = "on the careers page of our public website in English"
    harness.ana.post_message(harness.channel, reply, thread=question)
    harness.wait_for_empty_queue()
    harness.ask("hm, still no luck", thread=question)

    first, second, third = claude.requests
    assert "Do not ask another" not in first.text
    assert "<original_question>\nhow do I get rid of the lock" in second.text
    assert "lock" in " ".join(list_titles(second)[:3]).lower()
    assert "Do not ask another" in third.text
    assert "<original_question>" not in third.text
    rows = harness.list_question_rows()
    assert [row.outcome for row in rows] == ["needs_clarification", "answered", "no_answer"]
    assert "Which page" not in rows[2].answer["answer"]


def test_thread_state_is_per_user_and_omits_answers_for_another_edition(harness, claude):
    claude.enqueue_replies("Use ONPREM.", CLARIFICATION, "Answered.", "Use HOSTED.")
    question, _ = harness.ask("how do I flush the cache on AEM 6.5")
    harness.ask("it's broken again", thread=question)
    harness.slack.add_user("Ben").mention_bot(harness.channel, "cropping images", thread=question)
    harness.wait_for_empty_queue()
    harness.ask("and on AEMaaCS?", thread=question)

    *_, other_user_request, cloud_request = claude.requests
    assert "<original_question>" not in other_user_request.text
    assert "ONPREM" in other_user_request.text
    assert "ONPREM" not in cloud_request.text
    assert "flush the cache" in cloud_request.text


def test_no_answer_ends_with_the_owner_and_the_help_channel(make_app, claude):
    app = make_app(sample=True, help_channel="C0HELP", **claude.settings)
    claude.enqueue_replies(f"{NO_ANSWER_MARKER} That is not covered.")
    *progress, answer = collect_events(app, "When is /content/site/en/home redesigned?")
    assert get_streamed_text(progress) == answer.answer
    assert answer.answer.startswith(
        "That is not covered.\n\nAsk the owner of /content/site/en/home"
    )
    assert "Marketing" in answer.answer
    [channel_url] = answer.links
    assert channel_url.endswith("channel=C0HELP")


def test_no_answer_without_claude_owner_or_channel_has_a_next_step(app):
    assert ask_question(app, "zebra").answer.endswith("ask your AEM team.")


def test_bare_url_gets_only_its_owner(agent_app, claude):
    ask_question(agent_app, "https://author.example.com/editor.html/content/site/en/home.html")
    [title] = list_titles(claude.requests[0])
    assert "Owner of /content/site/en" in title
    assert "Lead with its owner" in claude.requests[0].text
    assert "<other_documents>" not in claude.requests[0].text


def test_answer_without_cache_returns_evidence_and_neither_reads_nor_writes_cache(agent_app):
    def answer_without_cache():
        request = AnswerRequest(CREATE_PAGE_QUESTION)
        return agent_app.answers.answer_without_cache(request, ANONYMOUS)

    answer, evidence = answer_without_cache()
    assert evidence.has_agent_answer
    assert answer.sources[0] == evidence.items[0].source
    assert not ask_question(agent_app, CREATE_PAGE_QUESTION).cached
    assert answer_without_cache()[0].model_calls == 1
