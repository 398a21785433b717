"""Who may ask, and where an answer may be posted."""

import pytest

from tests.slack.helpers import (
    QUESTION,
)


def list_public_messages(harness):
    return [
        message for message in harness.slack.list_bot_messages() if not message.ephemeral_user_id
    ]


@pytest.mark.parametrize(
    ("user_flag", "reason"), [("is_guest", "guests"), ("is_external", "organisation")]
)
def test_guests_and_external_users_are_denied_privately(make_harness, user_flag, reason):
    harness = make_harness()
    outsider = harness.slack.add_user("Gil", **{user_flag: True})

    outsider.mention_bot(harness.channel, QUESTION)
    outsider.run_command(harness.channel, "owner /content/site/en/home")
    outsider.send_dm(QUESTION)
    harness.wait_for_empty_queue()

    assert [reason in message.content for message in harness.slack.list_bot_messages()] == [
        True
    ] * 3
    assert not list_public_messages(harness)
    assert harness.claude.call_count == 0
    assert "processing" not in str(harness.slack.workspace.session_statuses)


def test_shared_channel_gets_only_private_replies(make_harness):
    harness = make_harness()
    shared_channel = harness.slack.add_channel("agency", is_shared=True)

    harness.ana.mention_bot(shared_channel, QUESTION)
    harness.wait_for_empty_queue()
    assert (
        "shared with another organisation"
        in harness.ana.list_visible_messages(shared_channel)[-1].content
    )
    reply = harness.run_command(QUESTION, shared_channel)
    harness.ana.click(reply, "Share in channel")
    harness.wait_for_empty_queue()
    assert (
        "shared with another organisation"
        in harness.ana.list_visible_messages(shared_channel)[-1].content
    )
    assert not list_public_messages(harness)
    assert all(row.private for row in harness.list_question_rows())

    shared_channel.is_shared = False
    harness.ana.click(reply, "Share in channel")
    harness.wait_for_empty_queue()
    assert len(list_public_messages(harness)) == 1


def test_configured_external_channel_answers_external_users_publicly(make_harness, slack):
    shared_channel = slack.add_channel("agency", is_shared=True)
    harness = make_harness(external_channels=shared_channel.id)
    outsider = slack.add_user("Eve", is_external=True)

    outsider.mention_bot(shared_channel, QUESTION)
    outsider.run_command(shared_channel, QUESTION)
    outsider.mention_bot(harness.channel, QUESTION)
    harness.wait_for_empty_queue()

    assert [message.channel for message in list_public_messages(harness)] == [shared_channel.id]
    assert [row.outcome for row in harness.list_question_rows()] == ["answered", None, None]


@pytest.mark.parametrize("method", ["users.info", "conversations.info"])
def test_question_is_denied_when_the_authorization_lookup_fails(make_harness, method):
    harness = make_harness(sample=False)
    harness.slack.fail(method, times=None)
    harness.ana.mention_bot(harness.channel, QUESTION)
    harness.wait_for_empty_queue()
    assert "could not check" in harness.ana.list_visible_messages(harness.channel)[0].content
    assert not list_public_messages(harness)


def test_event_flag_authorizes_the_channel_when_its_lookup_is_rate_limited(make_harness):
    harness = make_harness()
    harness.slack.inject_rate_limit("conversations.info", times=None, retry_after_seconds=600)
    shared_channel = harness.slack.add_channel("agency", is_shared=True)
    harness.ana.mention_bot(shared_channel, QUESTION)
    harness.ask(QUESTION)
    assert [
        message.ephemeral_user_id for message in harness.slack.list_bot_messages(shared_channel)
    ] == [harness.ana.id]


def test_share_is_denied_in_a_private_channel_without_the_bot(make_harness):
    harness = make_harness()
    private_channel = harness.slack.add_channel("secret", kind="group", has_bot=False)
    harness.ana.click(harness.run_command(QUESTION, private_channel), "Share in channel")
    harness.wait_for_empty_queue()
    assert "Invite me" in harness.ana.list_visible_messages(private_channel)[-1].content
    assert not list_public_messages(harness)


def test_every_click_is_authorized_without_the_cache(make_harness):
    harness = make_harness()
    _, reply = harness.ask(QUESTION)
    version_count = len(reply.versions)

    harness.channel.is_shared = True
    harness.ana.click(reply, "mode_sql")
    harness.wait_for_empty_queue()
    harness.channel.is_shared, harness.ana.is_guest = False, True
    harness.ana.click(reply, "mode_sql")
    harness.ana.click(reply, "Why these sources?")

    harness.slack.wait_until(lambda: len(harness.ana.list_visible_messages(harness.channel)) == 4)
    refusals = [
        message.content for message in harness.ana.list_visible_messages(harness.channel)[1:]
    ]
    assert ["guests" in refusal for refusal in refusals] == [False, True, True]
    assert len(reply.versions) == version_count


def test_questions_in_private_conversations_are_marked_private(make_harness):
    harness = make_harness(with_claude=False)
    for kind in ("group", "mpim"):
        harness.ana.mention_bot(harness.slack.add_channel(kind, kind=kind), QUESTION)
    harness.ana.send_dm(QUESTION)
    harness.wait_for_empty_queue()
    assert [(row.outcome, row.private) for row in harness.list_question_rows()] == [
        ("quoted", True)
    ] * 3


def test_rate_limited_channel_lookup_does_not_repeat_user_lookup(make_harness):
    harness = make_harness()
    harness.slack.inject_rate_limit("conversations.info", retry_after_seconds=30)
    harness.slack.set_delay("users.info", 0.2)

    harness.ana.mention_bot(harness.channel, QUESTION)
    harness.wait_for_empty_queue()

    assert harness.claude.call_count == 1
    assert [call.method for call in harness.slack.calls].count("users.info") == 1
