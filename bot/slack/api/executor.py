"""An executor with a bounded queue, and waiting for its tasks within Slack's three seconds."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from kb.core.errors import ServiceUnavailableError
from kb.core.i18n import _, bind_locale
from kb.storage.watchdog import INTERACTIVE_TIMEOUTS, use_timeouts

log = logging.getLogger(__name__)

T = TypeVar("T")


class QueueFullError(ServiceUnavailableError):
    def __str__(self) -> str:
        """Translated on use: the locale may need a call to Slack, and `submit` holds a lock."""
        return _("I have too many requests in progress. Please try again in a minute.")


class BoundedExecutor:
    """Runs tasks in order of submission. Its threads are daemons, and exit when idle.

    `max_tasks` and `max_bytes` cover both queued and running tasks. A task runs in the locale of
    the thread that submitted it.
    """

    def __init__(
        self, name: str, *, max_workers: int, max_tasks: int, max_bytes: int = 16 * 2**20
    ) -> None:
        self._name = name
        self._max_workers, self._max_tasks, self._max_bytes = max_workers, max_tasks, max_bytes
        self._queue: deque[tuple[Future[Any], Callable[[], Any], int]] = deque()
        self._worker_count = self._task_count = self._byte_count = 0
        self._condition = threading.Condition()

    def submit(self, task: Callable[[], T], payload: object = "") -> Future[T]:
        """Queue `task`, or raise `QueueFullError`. `payload` is the request data it retains."""
        future: Future[T] = Future()
        size = len(str(payload).encode(errors="replace"))
        with self._condition:
            if self._task_count >= self._max_tasks or self._byte_count + size > self._max_bytes:
                log.warning("an executor is full", extra={"executor": self._name})
                raise QueueFullError
            self._queue.append((future, bind_locale(task), size))
            self._task_count += 1
            self._byte_count += size
            if self._worker_count >= self._max_workers:
                return future
            self._worker_count += 1
        threading.Thread(target=self._run_tasks, name=self._name, daemon=True).start()
        return future

    def try_submit(self, task: Callable[[], object], payload: object = "") -> None:
        """Queue a task with no result. Log its error, and drop it if the queue is full."""
        try:
            self.submit(task, payload).add_done_callback(self._log_error)
        except QueueFullError:
            return

    def wait_until_idle(self, timeout_seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._task_count, timeout_seconds)

    @use_timeouts(INTERACTIVE_TIMEOUTS)
    def _run_tasks(self) -> None:
        while True:
            with self._condition:
                if not self._queue:
                    self._worker_count -= 1
                    return
                future, task, size = self._queue.popleft()
            try:
                future.set_result(task())
            except BaseException as error:
                future.set_exception(error)
            with self._condition:
                self._task_count -= 1
                self._byte_count -= size
                self._condition.notify_all()

    def _log_error(self, future: Future[Any]) -> None:
        if error := future.exception():
            log.error("a background task failed", exc_info=error, extra={"executor": self._name})


class AckTimer:
    """Lets a listener wait up to `timeout_seconds` for its task before it acknowledges.

    While `max_overdue` tasks are overdue, no listener waits: the threads that receive requests are
    few, and later requests would spend their three seconds queued behind the waiting ones.
    """

    def __init__(self, timeout_seconds: float, *, max_overdue: int) -> None:
        self._timeout_seconds = timeout_seconds
        self._max_overdue = max_overdue
        self._overdue: set[Future[Any]] = set()

    def wait_for_task(self, future: Future[Any]) -> bool:
        """Return whether the task has finished."""
        timeout = self._timeout_seconds if len(self._overdue) < self._max_overdue else 0
        if wait([future], timeout).done:
            return True
        if timeout:
            self._overdue.add(future)
            future.add_done_callback(self._overdue.discard)
        return False
