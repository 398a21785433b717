"""SIGKILL at each step of an answer, with the default lease.

Imports would dominate each trial, so the target processes are forked from a server that has
preloaded them. The process that recovers their questions is an ordinary `aem-kb serve`.
"""

import importlib.util
import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from bench.soak.targets import check_deadline, check_target
from kb.answer.request import AnswerRequest
from kb.core.identity import ANONYMOUS
from tests.fakes.claude import Reply, ToolCall
from tests.fakes.voyage import compute_word_vectors
from tests.support import build_environment, find_free_port, wait_until
from tests.support.deployment import TestDeployment, build_reply
from tests.support.environment import TestEnvironment

ROUND_COUNT = 5
LATE_DELIVERY_SECONDS = 5
DELIVERY_RECORD_SECONDS = 0.25  # from the delivery of a reply until its sender records it
# The modules that `serve` imports lazily and that are slow to import.
_PRELOADED_MODULES = [
    "anthropic",
    "bot.cli",
    "bot.server",
    "bot.slack.app",
    "bot.web.app",
    "kb.answer.agent",
    "kb.answer.service",
    "kb.embedding.voyage",
    "kb.ingest.aem_sync",
    "kb.ingest.jobs.runner",
    "kb.ingest.jobs.worker",
]


@dataclass(frozen=True)
class KillPoint:
    """A call at which to kill the process: `before` or `after` it takes effect.

    With `late`, the call takes effect `LATE_DELIVERY_SECONDS` after the kill.
    """

    call: str
    timing: Literal["before", "after", "late"]
    answer_kind: Literal["streamed", "cached", "searched", "long", "private"] = "streamed"


KILL_POINTS = [
    KillPoint("acknowledgement", "after"),
    KillPoint("users.info", "before"),
    KillPoint("voyage", "before"),
    KillPoint("claude", "before"),
    KillPoint("chat.startStream", "before"),
    KillPoint("chat.startStream", "after"),
    KillPoint("chat.startStream", "late"),
    KillPoint("chat.startStream", "after", "searched"),
    KillPoint("chat.appendStream", "after"),
    KillPoint("chat.stopStream", "before"),
    KillPoint("chat.stopStream", "after"),
    KillPoint("status cleared", "after"),
    KillPoint("chat.postMessage", "before", "cached"),
    KillPoint("chat.postMessage", "after", "cached"),
    KillPoint("chat.postMessage", "late", "cached"),
    KillPoint("chat.postMessage", "before", "long"),
    KillPoint("chat.postMessage", "after", "long"),
    KillPoint("acknowledgement", "after", "private"),
    KillPoint("response_url", "before", "private"),
    KillPoint("response_url", "after", "private"),
]


class TargetProcess:
    """An `aem-kb serve` that is killed when its only question reaches `kill_point`."""

    def __init__(self, deployment: TestDeployment, kill_point: KillPoint) -> None:
        self.deployment, self.kill_point = deployment, kill_point
        self.trace = deployment.create_trace()
        self.killed_at: float | None = None
        self._kill_lock = threading.Lock()
        port = find_free_port()
        self.url = f"http://127.0.0.1:{port}"
        variables = build_environment(deployment.app.settings) | {"PORT": str(port)}
        log_path = deployment.environment.directory / "targets.log"
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run_server, args=(variables, str(log_path)), daemon=True
        )
        self._process.start()
        wait_until(lambda: _is_listening(port))

    def ask_and_kill(self) -> None:
        deployment, kill_point = self.deployment, self.kill_point
        if kill_point.answer_kind == "cached":
            deployment.app.answers.answer_question(AnswerRequest(self.trace.text), ANONYMOUS)
        deployment.route_slack_to(self)
        with self._install_hooks():
            send_question = (
                self.trace.send_command
                if kill_point.answer_kind == "private"
                else self.trace.send_mention
            )
            send_question().deliveries[0].wait()
            self._kill_if_matching("acknowledgement", "after")
            wait_until(lambda: self.killed_at)
        wait_until(lambda: not deployment.slack.sockets.connections)

    @contextmanager
    def _install_hooks(self) -> Iterator[None]:
        slack, claude, voyage = (
            self.deployment.slack,
            self.deployment.claude,
            self.deployment.voyage,
        )
        slack.before_call = lambda call: self._handle_slack_call(call, "before", "late")
        slack.after_call = lambda call: self._handle_slack_call(call, "after")
        claude.respond, voyage.embed = self._handle_claude_request, self._handle_voyage_request
        try:
            yield
        finally:
            slack.before_call = slack.after_call = lambda call: None
            claude.respond, voyage.embed = build_reply, None

    def _handle_slack_call(self, call: Any, *timings: str) -> None:
        """Ignore calls for the questions of earlier targets, which this process may reclaim."""
        args, trace = call.args, self.trace
        url = self.deployment.slack.workspace.response_urls.get(args.get("url"))
        identifiers = (
            args.get("user"),
            args.get("channel"),
            args.get("channel_id"),
            url and url.user_id,
        )
        name = "status cleared" if args.get("status") == "active" else call.method
        if {trace.user.id, trace.channel.id} & set(identifiers) and self._kill_if_matching(
            name, *timings
        ):
            if self.kill_point.timing == "before":
                raise ConnectionError
            time.sleep(LATE_DELIVERY_SECONDS * (self.kill_point.timing == "late"))

    def _handle_claude_request(self, request: Any) -> Reply:
        if self.trace.text in request.text:
            self._kill_if_matching("claude", "before")
            if self.kill_point.answer_kind == "searched":
                return Reply(ToolCall("search_knowledge_base", query="publish"))
            if self.kill_point.answer_kind == "long":
                return Reply(*build_reply(request).steps, "\n\nThen check the page again." * 500)
            if self.kill_point.call == "chat.appendStream":
                return Reply(*build_reply(request).steps, "\n\nThen check the page again." * 50)
        return build_reply(request)

    def _handle_voyage_request(self, texts: list[str]) -> Any:
        if self.trace.text in texts:
            self._kill_if_matching("voyage", "before")
        return compute_word_vectors(texts)

    def _kill_if_matching(self, call: str, *timings: str) -> bool:
        should_kill = call == self.kill_point.call and self.kill_point.timing in timings
        if should_kill := should_kill and self._kill_lock.acquire(blocking=False):
            self._process.kill()
            self._process.join()
            self.killed_at = time.monotonic()
        return should_kill


def run_kill_trials(environment: TestEnvironment) -> None:
    """Each round has its own deployment, so that its leases expire during the next round."""
    print(
        f"{ROUND_COUNT * len(KILL_POINTS)} kills, "
        f"{ROUND_COUNT} at each of {len(KILL_POINTS)} steps of an answer"
    )
    for name in _PRELOADED_MODULES:  # the fork server would ignore a missing one
        assert importlib.util.find_spec(name), f"_PRELOADED_MODULES names a missing module: {name}"
    multiprocessing.set_forkserver_preload([__name__, *_PRELOADED_MODULES])
    targets: list[TargetProcess] = []
    with ExitStack() as stack:
        for round_index in range(ROUND_COUNT):
            deployment = stack.enter_context(
                TestDeployment(environment, over_http=round_index % 2 == 1)
            )
            for kill_point in KILL_POINTS:
                deployment.claude.tokens_per_second = (
                    300 if kill_point.call == "chat.appendStream" else None
                )
                targets.append(TargetProcess(deployment, kill_point))
                targets[-1].ask_and_kill()
            deployment.route_slack_to()
            deployment.start_replica()
        for target in targets:
            target.deployment.wait_for_empty_queue(
                [target.trace], (target.killed_at or 0) + 90 - time.monotonic()
            )
        _check_outcomes(targets)


def _check_outcomes(targets: list[TargetProcess]) -> None:
    kill_timestamps = [target.killed_at or 0 for target in targets]
    duplicates = [target for target in targets if _is_allowed_duplicate(target, kill_timestamps)]
    others = [target for target in targets if target not in duplicates]
    failures = [
        (target.kill_point, target.trace.outcome)
        for target in others
        if target.trace.outcome != "answer"
    ]
    summary = f"{len(others)} once, and {len(duplicates)} private replies repeated"
    check_target(
        "none lost, none duplicated except a private reply delivered just before the kill",
        not failures,
        failures or summary,
    )
    recovery_seconds = [target.trace.replied_at - (target.killed_at or 0) for target in targets]
    check_deadline("after its kill, each answered", max(recovery_seconds), 60)


def _is_allowed_duplicate(target: TargetProcess, kill_timestamps: list[float]) -> bool:
    """A private reply cannot be read back. Its sender may be a later target that reclaimed it."""
    if target.kill_point.answer_kind != "private" or target.trace.outcome != "DUPLICATE":
        return False
    *earlier, _ = sorted(message.versions[-1].created_at for message in target.trace.replies)
    return bool(earlier) and all(
        any(
            abs(killed_at - delivered_at) < DELIVERY_RECORD_SECONDS for killed_at in kill_timestamps
        )
        for delivered_at in earlier
    )


def _run_server(variables: dict[str, str], log_path: str) -> None:
    from bot.cli import main

    os.environ.update(variables)
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    main(["serve"])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
