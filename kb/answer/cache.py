"""The answer cache in Redis. An entry lasts an hour, or until the knowledge base changes.

Invalidation must survive a Redis outage, so each key waits in PostgreSQL until Redis deletes it.
"""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import SecretStr, ValidationError
from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from kb.answer.normalization import normalize_question
from kb.answer.types import Answer, Question
from kb.core.errors import ServiceUnavailableError
from kb.core.i18n import get_locale
from kb.core.settings import Settings
from kb.llm.rate_limits import match_lease
from kb.llm.usage import Usage
from kb.storage.database import Database
from kb.storage.models.questions import CacheInvalidation, LoggedQuestion
from kb.storage.redis_cache import KEY_PREFIX, RedisCache

CACHE_TTL = timedelta(hours=1)
TTL_SECONDS = int(CACHE_TTL.total_seconds())

# Every other setting is part of the key, so a new setting is safe by default.
_IRRELEVANT_SETTING_PREFIXES = (
    *("database_url", "redis_url", "home", "http_port", "log_level", "api_token", "read_token"),
    *(
        "slack_",
        "external_channels",
        "auto_channels",
        "curators",
        "help_group",
        "digest_",
        "admin_",
    ),
    *("calls_per_", "answer_threads", "queue_limit", "lease_seconds", "retention_days"),
    *("confluence_", "cloud_role", "file_seconds"),
    "weight",  # the key has the effective weight instead
    "instructions_file",  # the key has its content instead
)


@dataclass(frozen=True)
class AnswerCache:
    database: Database
    redis_cache: RedisCache
    settings: Settings
    get_team_context: Callable[[], str]  # lazy, so that invalidation needs no instructions file

    def compute_key(self, question: Question) -> str | None:
        """Hash every input of the answer, or return None if `question` has a thread or files."""
        if question.thread or question.thread_state or question.attachments or question.images:
            return None
        parts = [
            normalize_question(question.text),
            question.options.model_dump(exclude={"weight"}),
            question.options.get_semantic_weight(self.settings.weight),
            _select_relevant_settings(self.settings),
            self.get_team_context(),
            get_locale(),
            compute_code_digest(),
            self.database.get_revision(),
        ]
        encoded = json.dumps(parts, sort_keys=True, default=str).encode()
        return "answer:" + hashlib.sha256(encoded).hexdigest()

    def get_answer(self, key: str) -> Answer | None:
        value = self.redis_cache.get(key)
        try:
            return mark_cached(Answer.model_validate_json(value)) if value else None
        except ValidationError:
            return None  # written by another version, during a deployment

    def store_answer(self, key: str, answer: Answer, lease_token: UUID | None = None) -> None:
        """Cache `answer`, unless the question that had `lease_token` was erased or edited."""
        value = answer.model_dump_json()
        if lease_token is None:
            self.redis_cache.set(key, value, TTL_SECONDS)
            return
        # An erasure waits for this row lock, and then finds the key to delete.
        record_key = update(LoggedQuestion).where(match_lease(lease_token)).values(cache_key=key)
        with suppress(ServiceUnavailableError), self.database.transaction() as connection:
            if connection.execute(record_key).rowcount:
                self.redis_cache.set(key, value, TTL_SECONDS)

    def invalidate_answer(self, answer: Answer) -> None:
        """Delete `answer` if Redis is available. `queue_invalidations` is the reliable form."""
        if answer.cache_key:
            self.redis_cache.delete(answer.cache_key)

    def flush_invalidations(self) -> int:
        """Delete the queued keys from Redis. Return how many remain because it is unavailable."""
        with self.database.transaction() as connection:
            # Locked, so that a key which is queued again meanwhile is not dequeued with this batch.
            select_keys = select(CacheInvalidation.key).order_by(CacheInvalidation.key.collate("C"))
            keys = connection.scalars(select_keys.with_for_update()).all()
            if not keys:
                return 0
            dequeue = delete(CacheInvalidation).where(CacheInvalidation.key.in_(keys))
            deleted_count = self.redis_cache.try_command(
                lambda client: client.delete(*(KEY_PREFIX + key for key in keys))
            )
            if deleted_count is not None:
                connection.execute(dequeue)
                return 0
            is_expired = CacheInvalidation.created_at < func.now() - CACHE_TTL
            remaining_count = len(keys) - connection.execute(dequeue.where(is_expired)).rowcount
        # Without REDIS_URL this process has no cache. A process that has one flushes the queue.
        return remaining_count if self.settings.redis_url else 0


def queue_invalidations(connection: Connection, keys: Iterable[str | None]) -> None:
    """Queue `keys` for `AnswerCache.flush_invalidations`, in the caller's transaction."""
    if rows := [{"key": key} for key in sorted(set(filter(None, keys)))]:
        upsert = insert(CacheInvalidation).on_conflict_do_update(
            index_elements=["key"], set_={"created_at": func.now()}
        )
        connection.execute(upsert, rows)


def mark_cached(answer: Answer) -> Answer:
    return answer.model_copy(update={"cached": True, "model_calls": 0, "usage": Usage()})


def _select_relevant_settings(settings: Settings) -> dict[str, Any]:
    """A secret contributes only its presence."""
    return {
        name: isinstance(value, SecretStr) or value
        for name, value in settings
        if not name.startswith(_IRRELEVANT_SETTING_PREFIXES)
    }


@functools.cache
def compute_code_digest(package_directory: Path = Path(__file__).parents[1]) -> str:
    """Hash the source code, so that no answer is reused after a change of prompt or ranking."""
    digest = hashlib.sha256()
    for module in sorted(package_directory.rglob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()
