"""Acknowledgements and notices while the database or a handler is slow or unavailable."""

import threading

import pytest

from tests.fakes.claude import Gate
from tests.slack.helpdesk.helpers import HelpdeskDriver
from tests.slack.helpers import (
    QUESTION,
    assert_answered_once,
    refuse_connections,
)
from tests.support import freeze_postgres

SHORT_TIMEOUTS = {
    "ack_timeout_seconds": 0.1,
    "delay_notice_seconds": 0.2,
    "ack_transit_seconds": 0.3,
}


@pytest.mark.usefixtures("short_database_timeouts")
@pytest.mark.parametrize("socket", [False, True], ids=["signed HTTP", "Socket Mode"])
def test_frozen_database_delays_no_acknowledgement_and_loses_no_request(
    make_harness, servers, socket
):
    harness = make_harness(sample=False, with_claude=False, socket=socket)
    harness.slack.trigger_ttl_seconds = 30
    (first_question, answer), (deleted, _) = (
        harness.ask(QUESTION),
        harness.ask("Who is Dana Whitlock?"),
    )
    private_channel = harness.slack.add_channel("web")
    harness.restart_bot(**SHORT_TIMEOUTS)

    with freeze_postgres(servers):
        first_delivery = len(harness.slack.deliveries)
        questions = [
            harness.ana.mention_bot(harness.channel, f"{QUESTION} {index}", wait=False)
            for index in range(20)
        ]
        harness.slack.resend(questions[0].deliveries[0])
        harness.ana.run_command(private_channel, QUESTION)
        harness.ana.click(answer, "mode_sql")
        harness.ana.click(answer, "feedback_buttons", "up")
        assert {
            delivery.wait().status for delivery in harness.slack.deliveries[first_delivery:]
        } == {200}
        harness.ana.post_message(
            harness.channel, "And a folder?", thread=first_question, wait=False
        )
        harness.ana.delete_message(deleted, wait=False)
        harness.slack.wait_until(
            lambda: (
                str(harness.ana.list_visible_messages(harness.channel)).count("is not responding")
                == 21
            )
        )
        harness.slack.wait_until(lambda: harness.app.database.watchdog.is_unresponsive)

    harness.slack.wait_until(lambda: "mode: sql" in answer.content)
    harness.slack.wait_until(
        lambda: (
            len(harness.list_question_rows()) == 25
            and "Whitlock" not in str(harness.list_question_rows())
        )
    )
    harness.wait_for_empty_queue()
    for question in questions:
        assert_answered_once(harness, question)
    assert (
        sum(
            "mode_sql" in message.action_ids
            for message in harness.ana.list_visible_messages(private_channel)
        )
        == 1
    )


@pytest.mark.usefixtures("short_database_timeouts")
def test_answer_in_progress_reports_a_frozen_database_before_its_lease_expires(
    make_harness, servers
):
    harness, gate = make_harness(sample=False, lease_seconds=600), Gate()
    harness.claude.enqueue_replies(gate)
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)

    with freeze_postgres(servers):
        gate.release()
        harness.slack.wait_until(
            lambda: "question is saved" in str(harness.ana.list_visible_messages(harness.channel))
        )

    harness.slack.wait_until(lambda: not harness.app.database.watchdog.is_unresponsive)
    harness.wait_for_empty_queue()
    assert_answered_once(harness, question)
    assert str(harness.ana.list_visible_messages(harness.channel)).count("question is saved") == 1


def test_users_are_notified_during_a_database_outage_and_answered_after_it(make_harness, databases):
    slack_limits = {"ack_timeout_seconds": 0.1, "delay_notice_seconds": 0.2}
    harness, gate = make_harness(slack_limits=slack_limits), Gate()
    harness.claude.enqueue_replies(gate)
    in_progress = harness.ana.mention_bot(harness.channel, QUESTION)
    gate.wait_for_requests(1)

    with refuse_connections(harness, databases):
        gate.release()
        delayed = harness.ana.mention_bot(harness.channel, "And a folder?")
        assert {delivery.status for delivery in delayed.deliveries} == {200}
        harness.slack.wait_until(
            lambda: (
                "database is not responding"
                in str(harness.ana.list_visible_messages(harness.channel))
            )
        )

    harness.slack.wait_until(lambda: harness.slack.list_bot_messages(harness.channel, delayed))
    harness.wait_for_empty_queue()
    assert_answered_once(harness, in_progress)
    assert_answered_once(harness, delayed)
    assert harness.claude.call_count == 2


def test_event_with_no_user_to_notify_is_acknowledged_only_once_stored(make_harness, databases):
    harness = make_harness(sample=False, with_claude=False)
    (first_question, _), (deleted, _) = harness.ask(QUESTION), harness.ask("Who is Dana Whitlock?")
    edited, _ = harness.ask("Who is Omar Haddad?")

    harness.restart_bot(**SHORT_TIMEOUTS)
    with refuse_connections(harness, databases):
        deliveries = [
            *harness.ana.post_message(
                harness.channel, "And a folder?", thread=first_question
            ).deliveries,
            harness.ana.delete_message(deleted),
            harness.ana.edit_message(edited, f"<@{harness.slack.bot_user_id}> Who is the owner?"),
        ]
        assert [delivery.status for delivery in deliveries] == [500] * 3
        harness.bot.stop(10)

    harness.start_bot()
    harness.slack.wait_until(
        lambda: {harness.slack.resend(delivery).status for delivery in deliveries} == {200}
    )
    harness.wait_for_empty_queue()
    assert [row.text for row in harness.list_question_rows()] == [
        QUESTION,
        None,
        "Who is the owner?",
        "And a folder?",
    ]
    assert len(harness.slack.list_bot_messages(harness.channel, first_question)) == 2


def test_follow_up_is_stored_after_the_delayed_question_that_opens_its_thread(
    make_harness, databases
):
    harness = make_harness(sample=False, with_claude=False, slack_limits=SHORT_TIMEOUTS)
    with refuse_connections(harness, databases):
        questions = [harness.ana.mention_bot(harness.channel, QUESTION) for _ in range(8)]
        for question in reversed(questions):
            harness.ana.post_message(harness.channel, "And a folder?", thread=question)
    harness.slack.wait_until(
        lambda: (
            sum(not message.ephemeral_user_id for message in harness.slack.list_bot_messages())
            == 16
        )
    )


def test_user_is_notified_if_the_process_stops_before_the_question_is_stored(
    make_harness, databases
):
    harness = make_harness(sample=False, slack_limits=SHORT_TIMEOUTS)
    with refuse_connections(harness, databases):
        harness.ana.mention_bot(harness.channel, QUESTION)
        harness.bot.stop(10)
    assert "could not take your question" in str(harness.ana.list_visible_messages(harness.channel))


def test_slow_form_is_acknowledged_first_and_keeps_its_input_after_an_error(make_harness):
    helpdesk = HelpdeskDriver(make_harness(sample=False))
    slack, cleo, path = helpdesk.slack, helpdesk.cleo, "/content/site/en/home"
    slack.trigger_ttl_seconds = 30
    helpdesk.open_modal_from_home("Edit an owner")
    cleo.submit_modal(page=path)
    helpdesk.harness.restart_bot(**SHORT_TIMEOUTS)
    can_proceed = threading.Event()
    slack.before_call = lambda call: call.method == "users.info" and can_proceed.wait(40)

    cleo.submit_modal(owner_name="Ben Roe", owner_email="not an address")
    assert "Working on it" in cleo.modal.content
    cleo.submit_modal()
    assert "Working on it" in cleo.modal.errors["owner_name"]
    can_proceed.set()
    slack.wait_until(lambda: "not an email" in cleo.modal.content)
    assert cleo.modal.values["owner_name"] == "Ben Roe"

    can_proceed.clear()
    cleo.submit_modal(owner_email="ben@example.com")
    can_proceed.set()
    slack.wait_until(lambda: "You can undo this" in cleo.modal.content)
    assert helpdesk.app.owners.find_owner(path).owner_email == "ben@example.com"
