"""The buttons of an answer: reruns, sharing and "Why these sources?"."""

import re

import pytest
from sqlalchemy import delete

from kb.storage.models.questions import LoggedQuestion
from tests.slack.helpdesk.helpers import HelpdeskDriver
from tests.slack.helpers import (
    QUESTION,
)


def test_rerun_by_the_questioning_user_replaces_the_answer_and_resets_only_the_weight(make_harness):
    harness = make_harness()
    _, reply = harness.ask(f"weight:0.2 top:3 {QUESTION}")

    harness.slack.resend(harness.ana.click(reply, "mode_semantic"))
    harness.wait_for_empty_queue()

    assert harness.slack.list_bot_messages() == [reply]
    assert "Searched by meaning (mode: semantic)" in reply.content
    assert {"mode_sql", "mode_hybrid"} <= set(reply.action_ids)
    first, rerun = harness.list_question_rows()
    assert (rerun.rerun_of, rerun.options["top"], rerun.options["weight"]) == (first.id, 3, None)

    harness.ana.click(reply, "weight", "Words and meaning equally")
    harness.wait_for_empty_queue()
    assert "mode: hybrid" in reply.content
    assert "weight: 0.5 " in harness.explain_sources(reply).content
    assert harness.list_question_rows()[-1].rerun_of == first.id


def test_rerun_by_another_user_is_sent_privately(make_harness):
    harness = make_harness()
    question, reply = harness.ask(QUESTION)
    ben = harness.slack.add_user("Ben")

    ben.click(reply, "mode_sql")
    harness.wait_for_empty_queue()

    assert "mode: hybrid" in reply.content
    public_reply, private_reply = ben.list_visible_messages(harness.channel, question)
    assert (public_reply, private_reply.ephemeral_user_id) == (reply, ben.id)
    assert "mode: sql" in private_reply.content


def test_rerun_of_a_private_answer_replaces_it_privately(make_harness):
    harness = make_harness()
    reply = harness.run_command(QUESTION)
    harness.ana.click(reply, "mode_sql")
    harness.wait_for_empty_queue()
    assert "mode: sql" in reply.content
    assert all(message.ephemeral_user_id for message in harness.slack.list_bot_messages())


def test_shorter_rerun_deletes_the_surplus_messages(make_harness):
    harness = make_harness()
    harness.claude.enqueue_replies(
        "\n\n".join(f"## Part {index}\nText." for index in range(40)), "Short."
    )
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    harness.wait_for_empty_queue()
    parts = harness.ana.list_visible_messages(harness.channel, question)
    assert len(parts) > 1

    harness.ana.click(parts[-1], "mode_sql")
    harness.wait_for_empty_queue()

    assert harness.ana.list_visible_messages(harness.channel, question) == parts[:1]
    assert parts[0].content.startswith("Short.")


def test_sources_button_shows_the_scores_privately(make_harness):
    harness = make_harness()
    _, reply = harness.ask(QUESTION)

    explanation = harness.explain_sources(reply)

    source = harness.list_question_rows()[0].answer["sources"][0]
    assert f"keyword {source['keyword_score']:.3f}" in explanation.content
    assert f"semantic {source['semantic_score']:.3f}" in explanation.content
    assert "weight: 0.7 (30/70 keyword/semantic)" in explanation.content
    assert "%" not in explanation.content
    assert not re.search(r"weight|score|0\.\d", reply.content)


def test_sources_button_reports_that_an_edit_deleted_the_answer(make_harness):
    harness = make_harness(with_claude=False)
    question, answer = harness.ask(QUESTION)
    harness.ana.edit_message(question, f"<@{harness.slack.bot_user_id}> Who is the owner?")
    harness.ana.click(answer, "Why these sources?")
    harness.slack.wait_until(
        lambda: "was edited" in harness.ana.list_visible_messages(harness.channel)[-1].content
    )


def test_click_on_an_expired_answer_reports_the_expiry(make_harness):
    harness = make_harness()
    _, reply = harness.ask(QUESTION)
    with harness.app.database.transaction() as connection:
        connection.execute(delete(LoggedQuestion))

    harness.ana.click(reply, "mode_sql")
    harness.ana.click(reply, "Why these sources?")

    harness.slack.wait_until(
        lambda: (
            sum(
                "has expired" in message.content
                for message in harness.ana.list_visible_messages(harness.channel)
            )
            == 2
        )
    )


@pytest.mark.parametrize("has_bot", [True, False])
def test_repeated_share_clicks_post_the_private_answer_once(make_harness, has_bot):
    harness = make_harness()
    channel = harness.slack.add_channel("web", has_bot=has_bot)
    private_answer = harness.run_command(QUESTION, channel)
    harness.claude.respond = "Something else entirely."

    for click in [
        harness.ana.click(private_answer, "Share in channel", wait=False) for _ in range(3)
    ]:
        click.wait()
    harness.wait_for_empty_queue()

    (shared_answer,) = harness.slack.add_user("Ben").list_visible_messages(channel)
    answer = [block["text"] for block in private_answer.blocks if block["type"] == "markdown"]
    assert [
        block["text"] for block in shared_answer.blocks if block["type"] == "markdown"
    ] == answer
    assert f"Ana asked:* {QUESTION}" in shared_answer.content
    assert "Share in channel" not in shared_answer.buttons
    assert not shared_answer.is_unfurl_enabled
    assert private_answer not in harness.ana.list_visible_messages(channel)
    assert [row.private for row in harness.list_question_rows()] == [False]

    harness.ana.click(shared_answer, "mode_sql")
    harness.wait_for_empty_queue()
    assert "mode: sql" in shared_answer.content


def test_sharing_respects_the_posting_restrictions_of_the_channel(make_harness):
    harness = make_harness(sample=False, with_claude=False)
    properties = {"posting_restricted_to": {"type": ["admin"]}}
    channel = harness.slack.add_channel("announcements", has_bot=False, properties=properties)
    reader, answer = harness.slack.add_user("Ben"), harness.run_command(QUESTION, channel)

    harness.ana.click(answer, "Share in channel")
    harness.wait_for_empty_queue()
    assert not reader.list_visible_messages(channel)
    assert "Posting is restricted" in harness.ana.list_visible_messages(channel)[-1].content

    properties["posting_restricted_to"]["user"] = [harness.ana.id]
    harness.ana.click(answer, "Share in channel")
    harness.wait_for_empty_queue()
    assert len(reader.list_visible_messages(channel)) == 1


def test_answer_to_an_edited_message_is_not_shared_or_reported_as_a_failure(make_harness):
    helpdesk = HelpdeskDriver(make_harness(sample=False))
    harness, ben = helpdesk.harness, helpdesk.slack.add_user("Ben")
    harness.slack.trigger_ttl_seconds = 30
    message = ben.post_message(harness.channel, QUESTION)
    harness.ana.run_shortcut(message, "ask_about_message")
    harness.wait_for_empty_queue()
    (answer,) = harness.ana.list_visible_messages(harness.channel)
    ben.edit_message(message, "Who may approve a page?")

    harness.ana.click(answer, "Share in channel")
    harness.wait_for_empty_queue()

    assert (ben.list_visible_messages(harness.channel), harness.claude.call_count) == ([], 1)
    assert "was edited" in harness.ana.list_visible_messages(harness.channel)[-1].content
    assert "was edited" in helpdesk.open_modal(harness.ana, answer, "Ask a person").content


def test_edition_button_overrides_the_edition_that_the_question_names(make_harness):
    harness = make_harness()
    _, reply = harness.ask("How do I create a page on AEM 6.5?")
    assert "For AEM 6.5 · " in reply.content

    harness.ana.click(reply, "Answer for Cloud Service")
    harness.wait_for_empty_queue()

    assert harness.slack.list_bot_messages() == [reply]
    assert "For AEM as a Cloud Service\n" in reply.content
    assert "Answer for AEM 6.5" in reply.buttons
    assert harness.list_question_rows()[-1].options["edition"] == "cloud"
