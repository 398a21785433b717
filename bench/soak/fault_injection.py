"""Injects one fault at a time under a steady load of questions."""

import os
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from sqlalchemy import text

from bench.soak.targets import check_deadline, check_target
from tests.fakes.claude import Close, Hang, HttpError, Reply
from tests.support import freeze_postgres, freeze_processes, wait_until
from tests.support.deployment import TestDeployment, measure_seconds_until
from tests.support.environment import ApplicationProcess, TestEnvironment
from tests.support.question_trace import QuestionTrace, count_outcomes

QUESTIONS_PER_SECOND = 5
MAX_RECOVERY_SECONDS = 15
MAX_FAIL_FAST_SECONDS = 2.0  # below every timeout; includes Claude's 0.5 s
FINAL_WINDOW_SECONDS = 2  # the end of an outage, when the circuit should be open
FREEZE_SECONDS = 14
DATABASE_DEADLINE_SECONDS = 10
DELAY_NOTICE_TEXT = "I will answer when it is back"

FaultInjector = Callable[[TestDeployment], AbstractContextManager[object]]


def run_postgres_trials(environment: TestEnvironment) -> None:
    with _start_deployment(environment) as deployment:
        _run_database_trial(deployment, "PostgreSQL restarts", _stop_postgres, 4, 10)
        _run_database_trial(
            deployment, "PostgreSQL is unreachable", _make_postgres_unreachable, 9, 25
        )


def run_frozen_postgres_trials(environment: TestEnvironment) -> None:
    with _start_deployment(environment) as deployment:
        _run_frozen_postgres_http_trial(deployment)
        _run_database_trial(deployment, "PostgreSQL freezes", _freeze_postgres, FREEZE_SECONDS, 30)


def _run_database_trial(
    deployment: TestDeployment,
    name: str,
    fault: FaultInjector,
    duration_seconds: float,
    deadline_seconds: float,
) -> None:
    """Questions wait in memory for the database, so users first get a notice, then the answer."""
    traces, ended_at = _run_outage_trial(
        deployment,
        name,
        fault,
        duration_seconds=duration_seconds,
        deadline_seconds=deadline_seconds,
        skip_fail_fast_check=True,
    )
    check_deadline("each acknowledged", max(trace.ack_seconds for trace in traces), 3)
    unanswered_count = sum(
        all(DELAY_NOTICE_TEXT in reply.content for reply in trace.replies) for trace in traces
    )
    check_target("no delay notice is the only reply", not unanswered_count, unanswered_count)
    # Later questions are stored before a notice is due, and then only wait for the backlog.
    notice_cutoff = ended_at - deployment.app.limits.slack.delay_notice_seconds - 1
    if earlier := [trace for trace in traces if trace.asked_at < notice_cutoff]:
        max_seconds = max(trace.first_reply_seconds for trace in earlier)
        check_deadline("each whose notice is due gets it", max_seconds, DATABASE_DEADLINE_SECONDS)


def _run_frozen_postgres_http_trial(deployment: TestDeployment) -> None:
    client_count = 40  # more than the pool's connections
    print(f"PostgreSQL freezes under {client_count} clients of /retrieve")
    [server] = deployment.replicas
    with ThreadPoolExecutor(client_count) as pool:
        list(pool.map(_measure_retrieval, [server] * client_count))  # opens the connections
        with freeze_postgres(deployment.environment.servers):
            statuses, durations = zip(
                *pool.map(_measure_retrieval, [server] * client_count), strict=True
            )
            later_status, later_seconds = _measure_retrieval(server)
    check_target("each gets 503", {*statuses, later_status} == {503}, set(statuses))
    check_deadline("each", max(durations), DATABASE_DEADLINE_SECONDS)
    check_deadline("a later one", later_seconds, 0.5)
    check_deadline(
        "healthy without a restart",
        measure_seconds_until(server.is_healthy, 60),
        MAX_RECOVERY_SECONDS,
    )


def _measure_retrieval(server: ApplicationProcess) -> tuple[int, float]:
    """Return the HTTP status and the duration of one request."""
    status, started_at = 200, time.monotonic()
    try:
        server.call_api("/retrieve", {"query": "publish a page"})
    except HTTPError as error:
        status = error.code
    return status, time.monotonic() - started_at


def run_redis_trials(environment: TestEnvironment) -> None:
    with _start_deployment(environment) as deployment:
        _run_outage_trial(
            deployment, "Redis stops", _stop_redis, duration_seconds=3, deadline_seconds=5
        )
        _run_outage_trial(
            deployment, "Redis is full", _fill_redis, duration_seconds=3, deadline_seconds=5
        )
        _run_outage_trial(
            deployment, "Redis freezes", _freeze_redis, duration_seconds=4, deadline_seconds=5
        )


def run_claude_trials(environment: TestEnvironment) -> None:
    with _start_deployment(environment) as deployment:
        for description, response, duration_seconds, deadline_seconds in (
            ("answers 429", HttpError(429, retry_after=30), 3, 5),
            ("answers 529", HttpError(529), 3, 5),
            ("ends its stream early", Reply("Open the console and ", Close()), 4, 5),
            ("hangs", Reply(Hang()), 18, 20),
        ):
            fault = partial(_override_fake_attribute, "claude", "respond", response)
            _run_outage_trial(
                deployment,
                f"Claude {description}",
                fault,
                duration_seconds=duration_seconds,
                deadline_seconds=deadline_seconds,
            )


def run_voyage_trials(environment: TestEnvironment) -> None:
    with _start_deployment(environment) as deployment:
        for description, response, duration_seconds in (
            ("answers 503", HttpError(503), 3),
            ("hangs", Hang(), 5),
        ):
            fault = partial(_override_fake_attribute, "voyage", "fault", response)
            _run_outage_trial(
                deployment,
                f"Voyage {description}",
                fault,
                duration_seconds=duration_seconds,
                deadline_seconds=5,
            )


def run_slack_trials(environment: TestEnvironment) -> None:
    """No reply can be delivered during these faults, so the fail-fast check is skipped."""
    with _start_deployment(environment) as deployment:
        _run_outage_trial(
            deployment,
            "Slack answers 429",
            _rate_limit_slack,
            duration_seconds=4,
            deadline_seconds=15,
            skip_fail_fast_check=True,
        )
        _run_outage_trial(
            deployment,
            "Slack drops the socket",
            _drop_slack_socket,
            duration_seconds=2,
            deadline_seconds=10,
            skip_fail_fast_check=True,
        )


@contextmanager
def _start_deployment(environment: TestEnvironment) -> Iterator[TestDeployment]:
    with TestDeployment(environment) as deployment:
        deployment.claude.first_token_seconds = 0.5
        deployment.start_replica()
        yield deployment


def _run_outage_trial(
    deployment: TestDeployment,
    name: str,
    fault: FaultInjector,
    *,
    duration_seconds: float,
    deadline_seconds: float,
    skip_fail_fast_check: bool = False,
) -> tuple[list[QuestionTrace], float]:
    print(f"{name}, for {duration_seconds} s, at {QUESTIONS_PER_SECOND} questions a second")
    with _generate_load(deployment) as traces:
        time.sleep(1)
        with fault(deployment):
            time.sleep(duration_seconds)
            ended_at = time.monotonic()
        recovery_seconds = measure_seconds_until(
            lambda: _has_recovered(deployment), 4 * MAX_RECOVERY_SECONDS
        )
    traces = _resend_unacknowledged_events(traces)
    deployment.wait_for_empty_queue(traces, deadline_seconds + 30)

    outcomes = count_outcomes(traces)
    check_target(
        "everyone has one reply",
        outcomes.keys() <= {"answer", "degraded answer", "error message"},
        outcomes,
    )
    check_deadline("each", max(trace.reply_seconds for trace in traces), deadline_seconds)
    if not skip_fail_fast_check:
        final_durations = [
            trace.reply_seconds
            for trace in traces
            if ended_at - FINAL_WINDOW_SECONDS < trace.asked_at < ended_at
        ]
        check_deadline(
            "late in the outage, half", statistics.median(final_durations), MAX_FAIL_FAST_SECONDS
        )
    check_deadline("recovered without a restart", recovery_seconds, MAX_RECOVERY_SECONDS)
    return traces, ended_at


@contextmanager
def _generate_load(deployment: TestDeployment) -> Iterator[list[QuestionTrace]]:
    """Send unique questions from new users; every fifth one uses /aem."""
    traces: list[QuestionTrace] = []
    stop_event = threading.Event()

    def send_questions() -> None:
        while not stop_event.wait(1 / QUESTIONS_PER_SECOND):
            traces.append(
                deployment.create_trace().send_mention()
                if len(traces) % 5
                else deployment.create_trace().send_command()
            )

    thread = threading.Thread(target=send_questions)
    thread.start()
    try:
        yield traces
    finally:
        stop_event.set()
        thread.join()


def _resend_unacknowledged_events(traces: list[QuestionTrace]) -> list[QuestionTrace]:
    """Slack retries an unacknowledged mention. For a command, it shows the user an error."""
    for trace in traces:
        delivery = trace.deliveries[0].wait()
        if not trace.is_acknowledged and delivery.envelope_type == "events_api":
            trace.deliveries.append(trace.slack.resend(delivery))
    return [trace for trace in traces if trace.is_acknowledged or len(trace.deliveries) > 1]


def _has_recovered(deployment: TestDeployment) -> bool:
    """Return whether the server is healthy, gives a full answer in Slack, and caches it."""
    [server] = deployment.replicas
    if (
        not server.is_healthy()
        or (trace := deployment.create_trace().send_mention().wait_for_reply(5)).outcome != "answer"
    ):
        return False
    return bool(server.call_api("/ask", {"question": trace.text})["cached"])


@contextmanager
def _override_fake_attribute(
    service: str, name: str, value: Any, deployment: TestDeployment
) -> Iterator[None]:
    fake = getattr(deployment, service)
    previous_value = getattr(fake, name)
    setattr(fake, name, value)
    yield
    setattr(fake, name, previous_value)


@contextmanager
def _stop_postgres(deployment: TestDeployment) -> Iterator[None]:
    pid_file = deployment.environment.servers.data_directory / "postmaster.pid"
    os.kill(_read_pid(pid_file), signal.SIGINT)  # a fast shutdown
    wait_until(lambda: not pid_file.exists())
    yield
    deployment.environment.servers.start()


@contextmanager
def _make_postgres_unreachable(deployment: TestDeployment) -> Iterator[None]:
    """Open connections are lost, and new ones get no reply."""
    other_backends = (
        "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    with (
        deployment.app.database.connect() as connection,
        _freeze_process(deployment.environment.servers.data_directory / "postmaster.pid"),
    ):
        connection.execute(text(f"SELECT pg_terminate_backend(pid) FROM {other_backends}"))
        yield


def _freeze_postgres(deployment: TestDeployment) -> AbstractContextManager[None]:
    return freeze_postgres(deployment.environment.servers)


@contextmanager
def _stop_redis(deployment: TestDeployment) -> Iterator[None]:
    deployment.app.redis_cache.client.shutdown(nosave=True)
    yield
    deployment.environment.servers.start()


@contextmanager
def _fill_redis(deployment: TestDeployment) -> Iterator[None]:
    """As on Upstash, which by default evicts nothing."""
    client = deployment.app.redis_cache.client
    previous_config = client.config_get("maxmemory", "maxmemory-policy")
    client.config_set("maxmemory-policy", "noeviction", "maxmemory", "1")
    yield
    for name, value in previous_config.items():
        client.config_set(name, value)


def _freeze_redis(deployment: TestDeployment) -> AbstractContextManager[None]:
    return _freeze_process(deployment.environment.servers.socket_directory / "redis.pid")


@contextmanager
def _rate_limit_slack(deployment: TestDeployment) -> Iterator[None]:
    deployment.slack.inject_rate_limit("*", times=None, retry_after_seconds=2)
    yield
    deployment.slack.clear_faults()


@contextmanager
def _drop_slack_socket(deployment: TestDeployment) -> Iterator[None]:
    deployment.slack.fail("apps.connections.open", times=None, status=503)
    deployment.slack.sockets.drop_connections()
    yield
    deployment.slack.clear_faults()


def _freeze_process(pid_file: Path) -> AbstractContextManager[None]:
    return freeze_processes(_read_pid(pid_file))


def _read_pid(pid_file: Path) -> int:
    return int(pid_file.read_text().split()[0])
