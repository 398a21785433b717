import threading

import pytest

from kb.answer import agent
from kb.answer.rewrite import MAX_QUERIES, parse_queries
from kb.answer.types import Message
from kb.core.cancellation import AnswerCancelledError
from kb.core.limits import AnswerLimits, Limits
from tests.answer.helpers import PASSWORD, add_guide, ask_question, list_titles, serialize_messages
from tests.fakes.claude import Hang, HttpError, Reply, ToolCall

GERMAN_QUESTION = "Wie stelle ich eine ältere Fassung wieder her?"
GERMAN_TEXT = "Die Fassungen einer Seite stehen in der Zeitleiste und lassen sich dort vergleichen."


def test_foreign_question_is_searched_as_rewritten_and_as_typed(agent_app, claude):
    add_guide(agent_app, "Ältere Fassung", GERMAN_TEXT)
    claude.enqueue_replies("restore an earlier version of a page")
    answer = ask_question(agent_app, f"{GERMAN_QUESTION} password={PASSWORD}")
    rewrite, request = claude.requests
    assert (rewrite.tool_names, rewrite.is_thinking_enabled) == ([], False)
    assert "mainly in English. Some of the team's guides are in German." in rewrite.text
    assert PASSWORD not in rewrite.text
    assert "version" in list_titles(request)[0].lower()
    assert GERMAN_TEXT in serialize_messages(request)
    assert request.question.startswith(GERMAN_QUESTION)
    assert answer.model_calls == 2
    assert answer.usage.output_tokens == claude.usage["output_tokens"]


def test_each_part_of_a_question_gets_evidence(agent_app, claude):
    claude.enqueue_replies("unlock a locked page\nupload assets\nwho owns /content/site/en/home")
    ask_question(agent_app, "how do I free a page, and where do pictures go? who has the homepage?")
    titles = list_titles(claude.requests[1])
    first_guide, second_guide, *_ = (title for title in titles if title.startswith("[id "))
    assert "[team] Owner of /content/site/en/home" in titles
    assert "Unlock" in first_guide
    assert "Upload" in second_guide


def test_rewrite_of_follow_up_sees_the_thread(agent_app, claude):
    thread = (Message("the asker", "Die Replikation hängt"),)
    ask_question(agent_app, "Und wer kann das beheben?", thread=thread)
    assert claude.requests[0].is_rewrite
    assert "Die Replikation hängt" in claude.requests[0].text


@pytest.mark.parametrize(
    "reply", [Hang(), HttpError(529), Reply("I will not", stop_reason="refusal"), "```\n```"]
)
def test_failed_rewrite_falls_back_to_the_original_and_is_not_cached(make_app, claude, reply):
    limits = Limits(answer=AnswerLimits(rewrite_timeout_seconds=0.2))
    app = make_app(limits=limits, **claude.settings)
    claude.enqueue_replies(reply, "So geht es.")
    answer = ask_question(app, GERMAN_QUESTION)
    assert (answer.outcome, answer.model_calls, answer.cache_key) == ("answered", 2, None)


def test_rewrite_counts_toward_rate_limit_but_never_takes_the_last_call(make_app, claude):
    app = make_app(calls_per_person=3, **claude.settings)
    answers = [ask_question(app, f"{GERMAN_QUESTION} {index}", user_id="U1") for index in range(3)]
    assert [answer.model_calls for answer in answers] == [2, 1, 0]
    assert [request.is_rewrite for request in claude.requests] == [True, False, False]


def test_rewrite_counts_toward_the_model_calls_of_an_answer(make_app, claude):
    claude.respond = Reply("version", ToolCall("search_knowledge_base", query="version"))
    ask_question(make_app(**claude.settings), GERMAN_QUESTION)
    assert claude.call_count == agent.MAX_MODEL_CALLS


def test_cancellation_during_rewrite_prevents_the_answer_call(make_app, claude):
    cancel_event = threading.Event()
    claude.enqueue_replies(lambda _: cancel_event.set() or Hang())
    with pytest.raises(AnswerCancelledError):
        ask_question(make_app(**claude.settings), GERMAN_QUESTION, cancel_event=cancel_event)
    assert claude.call_count == 1


def test_main_language_follows_the_content(make_app, claude):
    app = make_app(model="claude-sonnet-5-6", **claude.settings)
    add_guide(app, "Fassungen", GERMAN_TEXT)
    assert ask_question(app, GERMAN_QUESTION).model_calls == 1
    assert ask_question(app, "How do I restore a version?").model_calls == 2
    assert "mainly in German" in claude.requests[1].text
    add_guide(app, "Versions", "Open the timeline and choose a version. " * 9, authority="vendor")
    assert ask_question(app, GERMAN_QUESTION).model_calls == 2


def test_formatting_and_duplicates_are_removed_from_queries():
    reply = (
        'Queries:\n```text\n1. "unlock page"\n- Unlock page\n\n6.5 `flush` agent\n[NO_ANSWER]\n```'
    )
    assert parse_queries(reply) == ("unlock page", "6.5 `flush` agent")
    assert len(parse_queries("\n".join(map(str, range(50))))) == MAX_QUERIES
