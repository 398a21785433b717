"""Runs every check of `aem-kb doctor` except those of Slack, in dependency order."""

from collections.abc import Iterator
from dataclasses import dataclass

from kb.answer.cache import AnswerCache
from kb.answer.service import AnswerService
from kb.answer.tools import ToolRegistry
from kb.core.limits import HealthLimits
from kb.core.settings import Settings
from kb.embedding import EmbedderRegistry
from kb.health.checks.aem import check_aem
from kb.health.checks.claude import check_claude
from kb.health.checks.claude_contract import probe_claude
from kb.health.checks.embeddings import check_embeddings
from kb.health.checks.end_to_end import check_end_to_end
from kb.health.checks.ocr import check_ocr
from kb.health.checks.reranker import check_reranker
from kb.health.checks.storage import check_database, check_redis
from kb.health.results import CheckResult
from kb.llm.claude import ClaudeClient
from kb.search.service import SearchService
from kb.storage.database import Database
from kb.storage.redis_cache import RedisCache


@dataclass(frozen=True, kw_only=True)
class HealthChecker:
    settings: Settings
    limits: HealthLimits
    database: Database
    redis_cache: RedisCache
    embedders: EmbedderRegistry
    search: SearchService
    claude: ClaudeClient | None
    answers: AnswerService
    answer_cache: AnswerCache
    tools: ToolRegistry

    def run_checks(self, *, is_live: bool) -> Iterator[CheckResult]:
        """Yield each result as it becomes known. `is_live` adds checks that make paid calls."""
        has_database = yield from check_database(self.database, self.limits.min_pgvector_version)
        yield from check_redis(self.redis_cache)
        yield from check_ocr(self.settings)
        yield from check_aem(self.settings)
        yield from check_embeddings(
            self.embedders, self.settings, has_database=has_database, is_live=is_live
        )
        if self.search.reranker:
            yield from check_reranker(self.search.reranker)
        can_call_claude = yield from check_claude(self.claude, self.limits.claude_timeout_seconds)
        if is_live and has_database:
            if self.claude and can_call_claude:
                yield from probe_claude(self.claude, self.tools)
            yield from check_end_to_end(self.database, self.answers, self.answer_cache)
