"""Bounds the memory of large questions, whose masking and analysis make several copies of them."""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from kb.core.cancellation import POLL_INTERVAL_SECONDS, raise_if_cancelled
from kb.core.errors import ForbiddenError
from kb.core.i18n import N_, _

T = TypeVar("T")

MIN_LARGE_QUESTION_CHARACTERS = 200_000

_QUEUE_FULL_MESSAGE = N_(
    "Too many large questions are in progress. Send the part around the error, or try again."
)


class LargeQuestionQueue:
    """Prepares one large question at a time.

    The work holds the GIL, so more threads would be no faster. A single thread also reuses one
    malloc arena, where each request thread would retain its own peak.
    """

    def __init__(self, max_queued_characters: int) -> None:
        self._max_queued_characters = max_queued_characters
        self._executor = ThreadPoolExecutor(1, "large-question")
        self._queued_characters = 0
        self._lock = threading.Lock()

    def run_task(
        self,
        task: Callable[[], T],
        character_count: int,
        deadline: float,
        cancel_event: threading.Event | None,
    ) -> T:
        """Run `task` on the queue's thread, and return its result.

        Raises `ForbiddenError` if `character_count` does not fit in the queue, or if `task` has not
        started by `deadline`, a value of `time.monotonic()`.
        """
        with self._lock:
            if self._queued_characters + character_count > self._max_queued_characters:
                raise ForbiddenError(_(_QUEUE_FULL_MESSAGE))
            self._queued_characters += character_count
        future = self._executor.submit(contextvars.copy_context().run, task)
        future.add_done_callback(lambda _future: self._release_characters(character_count))
        try:
            while not wait([future], POLL_INTERVAL_SECONDS).done:
                raise_if_cancelled(cancel_event)
                if time.monotonic() > deadline and future.cancel():
                    raise ForbiddenError(_(_QUEUE_FULL_MESSAGE))
        finally:
            future.cancel()
        return future.result()

    def _release_characters(self, character_count: int) -> None:
        with self._lock:
            self._queued_characters -= character_count

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
