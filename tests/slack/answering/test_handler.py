"""The outcome of a question: a cached or quoted answer, a retry, or a failure notice."""

import pytest
from sqlalchemy import update

from kb.core.errors import ServiceUnavailableError
from kb.storage.models.questions import LoggedQuestion
from tests.fakes.claude import HttpError, Reply
from tests.slack.helpers import (
    QUESTION,
    assert_answered_once,
)
from tests.support import wait_until


def test_repeated_question_is_posted_from_the_cache_without_streaming(make_harness):
    harness = make_harness()
    harness.ask(QUESTION)
    _, reply = harness.ask("hi, how do i create a page in AEM")

    assert "reused from the cache" in reply.content
    assert harness.claude.call_count == 1
    assert len(reply.versions) == 1
    assert not reply.is_unfurl_enabled


def test_citation_without_a_url_shows_its_path(make_harness):
    harness = make_harness()
    _, reply = harness.ask(QUESTION)
    source = harness.list_question_rows()[0].answer["sources"][0]
    assert source["url"] is None
    assert f"{source['title']} · {source['source']}" in reply.content


def test_answer_is_quoted_and_labelled_when_claude_is_unavailable(make_harness):
    harness = make_harness()
    harness.claude.respond = HttpError(529)
    _, reply = harness.ask(QUESTION)
    assert "Quoted from the knowledge base" in reply.content


def test_model_output_cannot_mention_users_or_link_to_unknown_urls(make_harness):
    harness = make_harness()
    harness.claude.enqueue_replies(
        "<!channel> <@U0123> @here ![x](https://evil.test/a.png) [here](https://evil.test/?q=1) "
        "or https://evil.test/bare"
    )
    _, reply = harness.ask(QUESTION)

    assert not reply.mentions
    assert not any("evil" in link for link in reply.links)
    assert "`https://evil.test/bare`" in reply.content
    assert "evil" not in reply.text


@pytest.mark.parametrize("method", ["users.info", "chat.postMessage"])
def test_rate_limited_call_is_retried_without_another_model_call(make_harness, method):
    harness = make_harness()
    harness.slack.fail("chat.startStream", "not_allowed_token_type")
    harness.slack.inject_rate_limit(method, retry_after_seconds=1)
    harness.ask(QUESTION)
    limited_call, retried_call = harness.slack.list_calls(method)
    assert retried_call.started_at - limited_call.started_at >= 1
    assert harness.claude.call_count == 1


def test_question_is_retried_after_a_transient_database_error(make_harness, monkeypatch):
    def fail_once():
        monkeypatch.undo()
        raise ServiceUnavailableError("The database is not available.")

    harness = make_harness()
    monkeypatch.setattr(harness.app.database, "get_revision", fail_once)
    question, _ = harness.ask(f"{QUESTION} My password=Tr0ub4dor3x")

    assert_answered_once(harness, question)
    assert (
        len(
            wait_until(
                lambda: [
                    message
                    for message in harness.ana.list_visible_messages(harness.channel)
                    if message.ephemeral_user_id
                ]
            )
        )
        == 1
    )


def test_internal_error_posts_a_generic_notice_with_a_reference(make_harness, monkeypatch, caplog):
    def raise_internal_error(request, principal):
        raise KeyError("internal detail")

    harness = make_harness(sample=False)
    monkeypatch.setattr(harness.app.answers, "stream_answer", raise_internal_error)

    _, reply = harness.ask(QUESTION)

    (row,) = harness.list_question_rows()
    assert f"Reference: {str(row.id)[:8]}" in reply.content
    assert "internal detail" not in reply.content
    assert row.outcome == "failed"
    assert "a question failed" in caplog.text


def test_failure_notice_replaces_a_stopped_stream(make_harness, monkeypatch):
    def fail_rendering(*_):
        raise RuntimeError("a bug")

    monkeypatch.setattr("bot.slack.answering.handler.render_answer", fail_rendering)
    harness = make_harness(sample=False)
    harness.claude.enqueue_replies(Reply("Half an ", "answer."))
    _, reply = harness.ask(QUESTION)
    assert "Reference:" in reply.content


def test_failure_notice_is_private_when_slack_rejects_the_answer(make_harness):
    harness = make_harness(with_claude=False)
    harness.slack.fail("chat.postMessage", "restricted_action_thread_locked", times=None)

    harness.ana.mention_bot(harness.channel, QUESTION)
    harness.wait_for_empty_queue()

    (notice,) = harness.ana.list_visible_messages(harness.channel)
    assert notice.ephemeral_user_id == harness.ana.id
    assert "Reference:" in notice.content


def test_question_fails_after_too_many_reclaims(make_harness):
    harness = make_harness(sample=False)
    harness.bot.stop(1)
    harness.ana.mention_bot(harness.channel, QUESTION)
    with harness.app.database.transaction() as connection:
        connection.execute(update(LoggedQuestion).values(reclaim_count=11))
    harness.start_bot()
    harness.wait_for_empty_queue()
    assert "Reference:" in harness.ana.list_visible_messages(harness.channel)[0].content
