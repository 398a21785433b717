"""The locale of each user, from the `users.info` calls that authorization makes anyway."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import AbstractContextManager
from functools import partial

from cachetools import LRUCache

from kb.core.concurrency import run_in_background
from kb.core.i18n import DEFAULT_LOCALE, use_locale

# The threads that receive requests are few, so in a burst the others fall back to English.
_MAX_WAITING_THREADS = 2


class UserLocales:
    """Remembers each user's last known locale, for texts that precede authorization.

    `fetch_user` must call `record_locale`. A text for an unknown user waits up to
    `timeout_seconds` for it.
    """

    def __init__(self, fetch_user: Callable[[str], object], timeout_seconds: float) -> None:
        self._fetch_user, self._timeout_seconds = fetch_user, timeout_seconds
        self._locales: LRUCache[str, str] = LRUCache(maxsize=50_000)
        self._lock = threading.Lock()
        self._wait_semaphore = threading.Semaphore(_MAX_WAITING_THREADS)

    def use_user_locale(self, user_id: str | None) -> AbstractContextManager[None]:
        """Translate for `user_id` within the block. Slack is not called unless a text needs it."""
        return use_locale(partial(self._get_locale, user_id) if user_id else DEFAULT_LOCALE)

    def record_locale(self, user_id: str, locale: str) -> None:
        with self._lock:
            self._locales[user_id] = locale

    def record_failed_lookup(self, user_id: str) -> None:
        """Use English for an unknown user until a lookup succeeds, instead of waiting again."""
        with self._lock:
            self._locales.setdefault(user_id, DEFAULT_LOCALE)

    def _get_locale(self, user_id: str) -> str:
        if user_id not in self._locales and self._wait_semaphore.acquire(blocking=False):
            try:
                lookup = run_in_background(partial(self._fetch_user, user_id))
                if not wait([lookup], self._timeout_seconds).done:
                    self.record_failed_lookup(user_id)
            finally:
                self._wait_semaphore.release()
        with self._lock:
            return self._locales.get(user_id, DEFAULT_LOCALE)
