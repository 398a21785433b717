"""The database writes of listeners, which must not delay the acknowledgement.

A write normally commits before Slack is acknowledged. If the database is slow or unavailable, it is
retried from memory, which a crash loses. So Slack is then acknowledged only if a user can be
notified of the delay. Every write must be idempotent, since Slack resends the other events and a
write that timed out may still commit.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from bot.slack.api import ephemeral
from bot.slack.api.client import SlackClient
from bot.slack.api.executor import AckTimer, BoundedExecutor, QueueFullError
from kb.core.errors import ApplicationError, ServiceUnavailableError
from kb.core.i18n import N_, _
from kb.core.limits import SlackLimits

log = logging.getLogger(__name__)


RETRY_TIMEOUT_MINUTES = 10
_RETRY_INTERVAL_SECONDS = 0.5
_SHARD_COUNT = 8
_MAX_WRITES, _MAX_BYTES = 4000, 32 * 2**20
_DELAYED_MESSAGE = N_(
    "My database is not responding. I will answer when it is back. "
    "If no answer comes within {minutes} minutes, please ask again."
)
_FAILED_MESSAGE = N_("I could not take your question just now. Please ask again in a minute.")


class WriteNotCommittedError(Exception):
    """Fails the listener, so that Slack resends its event."""


class WriteQueue:
    """Runs writes on background threads, in order for each key, and retries them in an outage."""

    def __init__(self, client: SlackClient, limits: SlackLimits) -> None:
        self._client, self._delay_notice_seconds = client, limits.delay_notice_seconds
        self._shards = [
            BoundedExecutor(
                "slack-write",
                max_workers=1,
                max_tasks=_MAX_WRITES // _SHARD_COUNT,
                max_bytes=_MAX_BYTES // _SHARD_COUNT,
            )
            for _ in range(_SHARD_COUNT)
        ]
        self._notice_executor = BoundedExecutor(
            "slack-notice", max_workers=8, max_tasks=2 * _MAX_WRITES
        )
        self._ack_timer = AckTimer(limits.ack_timeout_seconds, max_overdue=1)
        self._delayed_keys: set[tuple[str, str]] = set()
        self._closing_event = threading.Event()

    def submit(
        self,
        key: str,
        write: Callable[[], object],
        payload: object,
        reply_target: ephemeral.ReplyTarget | None = None,
    ) -> None:
        """Run `write` after earlier writes with the same `key`.

        `payload` is the request data that `write` retains, which counts against the memory limit.
        `reply_target` is notified of a delay or failure. Without one, this raises
        `WriteNotCommittedError` unless the write commits before the ack timeout.
        """
        received_at = time.monotonic()
        shard = self._shards[hash(key) % _SHARD_COUNT]
        try:
            future = shard.submit(
                partial(self._run_write, write, received_at, reply_target), payload
            )
        except QueueFullError as error:
            if reply_target is None:
                raise WriteNotCommittedError from error
            self._notify(reply_target, _(_FAILED_MESSAGE))
            return
        is_done = self._ack_timer.wait_for_task(future)
        if reply_target is None and not (is_done and future.result()):
            raise WriteNotCommittedError
        if reply_target and not is_done:
            self._notice_executor.try_submit(
                partial(self._report_delay, key, future, received_at, reply_target)
            )

    def close(self, timeout_seconds: float) -> None:
        """Stop retrying, and notify the users whose writes did not commit."""
        self._closing_event.set()
        deadline = time.monotonic() + timeout_seconds
        for executor in (*self._shards, self._notice_executor):
            executor.wait_until_idle(deadline - time.monotonic())

    def _run_write(
        self,
        write: Callable[[], object],
        received_at: float,
        reply_target: ephemeral.ReplyTarget | None,
    ) -> bool:
        """Return False if `write` was dropped, and True if it committed or was rejected."""
        deadline = received_at + RETRY_TIMEOUT_MINUTES * 60
        while True:
            try:
                write()
                return True
            except ServiceUnavailableError:
                if time.monotonic() < deadline and not self._closing_event.wait(
                    _RETRY_INTERVAL_SECONDS
                ):
                    continue
                log.error("a request from Slack was dropped: the database is unavailable")
            except ApplicationError as error:
                self._notify(reply_target, str(error))
                return True
            except Exception:
                log.exception("a request from Slack could not be stored")
            self._notify(reply_target, _(_FAILED_MESSAGE))
            return False

    def _report_delay(
        self,
        key: str,
        future: Future[bool],
        received_at: float,
        reply_target: ephemeral.ReplyTarget,
    ) -> None:
        remaining_seconds = received_at + self._delay_notice_seconds - time.monotonic()
        if wait([future], max(remaining_seconds, 0)).done:
            return
        request = (key, reply_target.user_id)
        if request not in self._delayed_keys:  # Slack may resend an event
            self._delayed_keys.add(request)
            future.add_done_callback(lambda _future: self._delayed_keys.discard(request))
            notice = _(_DELAYED_MESSAGE).format(minutes=RETRY_TIMEOUT_MINUTES)
            ephemeral.notify_user(self._client, reply_target, notice)

    def _notify(self, reply_target: ephemeral.ReplyTarget | None, text: str) -> None:
        if reply_target:
            self._notice_executor.try_submit(
                partial(ephemeral.notify_user, self._client, reply_target, text)
            )
