"""The composition root: constructs each service and passes it its dependencies.

Services are imported and constructed on first use, so that a command loads only what it needs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Generic, Self, TypeVar, cast

from pydantic import SecretStr
from sqlalchemy import Connection

from kb.core.circuit_breaker import CircuitBreakerRegistry
from kb.core.errors import InvalidInputError
from kb.core.limits import Limits
from kb.core.settings import Settings
from kb.storage.database import Database
from kb.storage.migrations import is_migrated, migrate_schema
from kb.storage.redis_cache import RedisCache

if TYPE_CHECKING:
    from kb.aem.diagnostics.page_status import PageStatusService
    from kb.aem.errors.guides import ErrorGuideService
    from kb.aem.owners import OwnerDirectory
    from kb.aem.question_analysis import QuestionAnalyzer
    from kb.aem.sites import SiteResolver
    from kb.answer.agent import Agent
    from kb.answer.cache import AnswerCache
    from kb.answer.question_queue import QuestionQueue
    from kb.answer.retriever import Retriever
    from kb.answer.service import AnswerService
    from kb.answer.tools import ToolRegistry
    from kb.answer.triage import MessageTriage
    from kb.documents.indexer import Indexer
    from kb.embedding import Embedder, EmbedderRegistry
    from kb.embedding.reranker import VoyageReranker
    from kb.evaluation.answers import AnswerEvaluator
    from kb.health.runner import HealthChecker
    from kb.helpdesk.curation import CurationService
    from kb.helpdesk.feedback import FeedbackService
    from kb.helpdesk.gaps import GapService
    from kb.helpdesk.retention import RetentionService
    from kb.helpdesk.usage_report import ReportService
    from kb.import_export.export import Exporter
    from kb.import_export.restore import Restorer
    from kb.import_export.sample import SampleData
    from kb.ingest.aem_sync import AemSync
    from kb.ingest.jobs.worker import Worker
    from kb.ingest.reindex import Reindexer
    from kb.ingest.service import IngestService
    from kb.ingest.upgrade import DataUpgrade
    from kb.llm.claude import ClaudeClient
    from kb.parsers.sandbox.pool import ParserPool
    from kb.search.service import SearchService

T = TypeVar("T")


class _LazyService(Generic[T]):
    """A `functools.cached_property` that calls its function once, even under concurrent access.

    Each service has its own lock, so a slow import delays only the threads that need that service.
    The dependencies between services are acyclic, so the locks cannot deadlock.
    """

    def __init__(self, create_service: Callable[[Application], T]) -> None:
        self._create_service = create_service
        self._lock = threading.Lock()

    def __get__(self, app: Application, _owner: type | None = None) -> T:
        name = self._create_service.__name__
        with self._lock:
            if name not in vars(app):
                # The instance attribute shadows this descriptor, so later reads take no lock.
                setattr(app, name, self._create_service(app))
        return cast(T, vars(app)[name])


class Application:
    """The services of one knowledge base. Only entry points use this class; it is thread-safe.

    Construction opens no connection. Raises `InvalidInputError` without `settings.database_url`.
    """

    def __init__(self, settings: Settings, limits: Limits | None = None) -> None:
        if settings.database_url is None:
            raise InvalidInputError(
                "DATABASE_URL is not set, and --no-local rules out a database on this machine."
            )
        self.settings = settings
        self.limits = limits or Limits()
        self.breakers = CircuitBreakerRegistry(self.limits.http.circuit_reset_seconds)
        self.database = Database(
            settings.database_url.get_secret_value(),
            self.breakers.get("database"),
            self.limits.storage,
        )
        self.redis_cache = RedisCache(
            settings.redis_url.get_secret_value() if settings.redis_url else None,
            self.breakers.get("redis"),
            self.breakers.get("redis memory"),
        )
        self._exit_stack = ExitStack()

    @classmethod
    def create_with_local_servers(
        cls, settings: Settings, database_name: str = "aem_kb", limits: Limits | None = None
    ) -> Self:
        """Start PostgreSQL and Redis in `settings.home`, and create and migrate `database_name`."""
        from kb.local.servers import LocalServers

        servers = LocalServers(settings.home)
        servers.start(database_name)
        urls = {
            "database_url": SecretStr(servers.get_database_url(database_name)),
            "redis_url": settings.redis_url or SecretStr(servers.redis_url),
        }
        app = cls(settings.model_copy(update=urls), limits)
        with app.database.transaction() as connection:
            if not is_migrated(connection):
                migrate_schema(connection)
        return app

    def close(self) -> None:
        """Close the services in reverse order of construction, then the connection pools."""
        self._exit_stack.close()
        self.redis_cache.close()
        self.database.close()

    # Documents and search

    @_LazyService
    def embedders(self) -> EmbedderRegistry:
        from kb.embedding import EmbedderRegistry

        embedders = EmbedderRegistry(
            self.database, self.settings, self.breakers, self.limits.embedding
        )
        return self._exit_stack.enter_context(closing(embedders))

    def _get_current_embedder(self, connection: Connection | None = None) -> Embedder:
        """For services that seldom embed: NumPy is imported only when they call this."""
        return self.embedders.get_current_embedder(connection)

    @_LazyService
    def parser_pool(self) -> ParserPool:
        from kb.parsers.sandbox.pool import ParserPool

        parser_pool = ParserPool(self.redis_cache, self.settings, self.limits.parser)
        return self._exit_stack.enter_context(closing(parser_pool))

    @_LazyService
    def indexer(self) -> Indexer:
        from kb.documents.indexer import Indexer

        return Indexer(self.database, self.embedders, self.parser_pool, self.limits.indexing)

    @_LazyService
    def search(self) -> SearchService:
        from kb.documents.catalog import list_categories
        from kb.search.service import SearchService

        service = SearchService(
            self.database,
            self.embedders,
            self.settings,
            self.limits.search,
            list_categories,
            self._create_reranker() if self.settings.rerank_model else None,
        )
        return self._exit_stack.enter_context(closing(service))

    def _create_reranker(self) -> VoyageReranker:
        from kb.embedding.reranker import VoyageReranker

        reranker = VoyageReranker(
            self.settings,
            self.breakers.get("voyage rerank"),
            self.limits.embedding.rerank_timeout_seconds,
        )
        return self._exit_stack.enter_context(closing(reranker))

    # AEM

    @_LazyService
    def sites(self) -> SiteResolver:
        from kb.aem.sites import SiteResolver

        return SiteResolver(self.database, self.settings)

    @_LazyService
    def owners(self) -> OwnerDirectory:
        from kb.aem.owners import OwnerDirectory

        return OwnerDirectory(self.database, self.settings.site_hosts, self.sites)

    @_LazyService
    def error_guides(self) -> ErrorGuideService:
        from kb.aem.errors.guides import ErrorGuideService

        return ErrorGuideService(self.database, self._get_current_embedder)

    @_LazyService
    def question_analyzer(self) -> QuestionAnalyzer:
        from kb.aem.question_analysis import QuestionAnalyzer

        return QuestionAnalyzer(self.owners, self.error_guides, self.sites)

    @_LazyService
    def page_status(self) -> PageStatusService | None:
        """None if no AEM instance is configured."""
        from kb.aem.diagnostics.page_status import create_page_status_service

        service = create_page_status_service(self.settings, self.owners, self.breakers, self.limits)
        return service and self._exit_stack.enter_context(closing(service))

    # Answering

    @_LazyService
    def claude(self) -> ClaudeClient | None:
        """None if Claude is not configured."""
        from kb.llm.claude import create_claude_client

        client = create_claude_client(
            self.settings, self.database, self.breakers.get("claude"), self.limits.claude
        )
        return client and self._exit_stack.enter_context(closing(client))

    @_LazyService
    def answer_cache(self) -> AnswerCache:
        from kb.answer.cache import AnswerCache

        return AnswerCache(
            self.database, self.redis_cache, self.settings, lambda: self.instructions
        )

    @_LazyService
    def triage(self) -> MessageTriage:
        from kb.answer.triage import MessageTriage

        return MessageTriage(self.search, self.embedders, self.claude)

    @_LazyService
    def question_queue(self) -> QuestionQueue:
        from kb.answer.question_queue import QuestionQueue

        return QuestionQueue(self.database, self.settings)

    @_LazyService
    def instructions(self) -> str:
        """The sites' editions and the masked text of AEM_KB_INSTRUCTIONS_FILE."""
        from kb.answer.system_prompt import load_team_context

        return load_team_context(self.settings, self.limits.answer.max_instructions_characters)

    @_LazyService
    def retriever(self) -> Retriever:
        from kb.answer.retriever import Retriever

        return Retriever(
            self.database, self.search, self.error_guides, self.settings, self.limits.answer
        )

    @_LazyService
    def tools(self) -> ToolRegistry:
        from kb.answer.tools import ToolRegistry

        return ToolRegistry(
            self.search, self.retriever, self.owners, self.error_guides, self.page_status
        )

    @_LazyService
    def answers(self) -> AnswerService:
        from kb.answer.collector import EvidenceCollector
        from kb.answer.service import AnswerService
        from kb.answer.single_flight import SingleFlight
        from kb.answer.system_prompt import build_system_prompt

        system_prompt = build_system_prompt(self.instructions)  # validates the file in any case
        service = AnswerService(
            settings=self.settings,
            limits=self.limits.answer,
            database=self.database,
            search=self.search,
            cache=self.answer_cache,
            single_flight=SingleFlight(self.redis_cache, self.answer_cache, self.limits.answer),
            evidence_collector=EvidenceCollector(
                self.retriever, self.question_analyzer, self.sites, self.settings
            ),
            agent=self._create_agent(self.claude, system_prompt) if self.claude else None,
        )
        return self._exit_stack.enter_context(closing(service))

    def _create_agent(self, claude: ClaudeClient, system_prompt: str) -> Agent:
        from kb.answer.agent import Agent
        from kb.answer.content_languages import ContentLanguageDetector
        from kb.answer.images import ImageRedactor
        from kb.answer.rewrite import QueryRewriter

        limits = self.limits.answer
        image_redactor = ImageRedactor(self.parser_pool, self.settings, limits)
        language_detector = ContentLanguageDetector(self.database)
        rewriter = QueryRewriter(claude, language_detector, limits.rewrite_timeout_seconds)
        return Agent(claude, self.tools, image_redactor, rewriter, system_prompt)

    def create_answer_evaluator(self, grader_model: str | None) -> AnswerEvaluator:
        """Raises `InvalidInputError` if Claude is not configured."""
        from kb.evaluation.answers import AnswerEvaluator

        if not self.claude:
            raise InvalidInputError("Evaluating answers requires Claude. Set ANTHROPIC_API_KEY.")
        settings = self.settings.model_copy(update={"model": grader_model or self.settings.model})
        breaker = self.breakers.get("claude grader")
        grader = replace(self.claude, settings=settings, breaker=breaker)
        self._exit_stack.callback(grader.close)
        return AnswerEvaluator(self.database, self.answers, grader, self.instructions)

    # Ingestion

    @_LazyService
    def ingest(self) -> IngestService:
        from kb.ingest.service import IngestService

        return IngestService(self.settings, self.database, self.limits)

    @_LazyService
    def data_upgrade(self) -> DataUpgrade:
        from kb.ingest.upgrade import DataUpgrade

        return DataUpgrade(
            self.database, self.parser_pool, self.embedders, self.limits.jobs, self.limits.indexing
        )

    @_LazyService
    def reindexer(self) -> Reindexer:
        from kb.ingest.reindex import Reindexer

        return Reindexer(self.database, self.embedders, self.data_upgrade, self.limits.jobs)

    @_LazyService
    def aem_sync(self) -> AemSync:
        from kb.ingest.aem_sync import AemSync

        return AemSync(self.settings, self.database, self.indexer, self.parser_pool, self.limits)

    def create_worker(self, *, only_source: str | None = None) -> Worker:
        """Create a job worker, which the caller starts and stops.

        With `only_source`, the worker runs only the jobs of the source with that name.
        """
        from kb.ingest.jobs.runner import JobRunner
        from kb.ingest.jobs.worker import Worker

        runner = JobRunner(
            self.settings, self.database, self.indexer, self.parser_pool, self.limits
        )
        return Worker(self.database, runner, self.limits.jobs, only_source=only_source)

    # Help desk

    @_LazyService
    def gaps(self) -> GapService:
        from kb.helpdesk.gaps import GapService

        return GapService(self.settings, self.database, self._get_current_embedder)

    @_LazyService
    def feedback(self) -> FeedbackService:
        from kb.helpdesk.feedback import FeedbackService

        return FeedbackService(self.database, self.answer_cache, self.limits.helpdesk)

    @_LazyService
    def retention(self) -> RetentionService:
        from kb.helpdesk.retention import RetentionService

        return RetentionService(self.settings, self.database, self.answer_cache)

    @_LazyService
    def reports(self) -> ReportService:
        from kb.helpdesk.usage_report import ReportService

        return ReportService(self.settings, self.database, self.gaps)

    @_LazyService
    def curation(self) -> CurationService:
        from kb.helpdesk.curation import CurationService

        return CurationService(
            self.database, self.indexer, self.error_guides, self.gaps, self.limits.jobs
        )

    # Import, export and health

    @_LazyService
    def sample_data(self) -> SampleData:
        from kb.import_export.sample import SampleData

        return SampleData(self.database, self.indexer, self.error_guides)

    @_LazyService
    def exporter(self) -> Exporter:
        from kb.import_export.export import Exporter

        return Exporter(self.database, self.data_upgrade, self.limits.helpdesk)

    @_LazyService
    def restorer(self) -> Restorer:
        from kb.import_export.restore import Restorer

        return Restorer(
            self.database,
            self.indexer,
            self.error_guides,
            self.parser_pool,
            self.limits.helpdesk,
        )

    @_LazyService
    def health(self) -> HealthChecker:
        from kb.health.runner import HealthChecker

        return HealthChecker(
            settings=self.settings,
            limits=self.limits.health,
            database=self.database,
            redis_cache=self.redis_cache,
            embedders=self.embedders,
            search=self.search,
            claude=self.claude,
            answers=self.answers,
            answer_cache=self.answer_cache,
            tools=self.tools,
        )
