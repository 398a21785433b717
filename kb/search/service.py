"""Hybrid search, as used by every entry point."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from kb.core.errors import ServiceUnavailableError
from kb.core.i18n import _
from kb.core.limits import SearchLimits
from kb.core.settings import Settings
from kb.embedding import EmbedderRegistry, ModelChangedError
from kb.embedding.base import RelevanceThresholds
from kb.search import parent_documents, passages
from kb.search.backends.postgres import keyword, vector
from kb.search.backends.postgres.index_state import IndexStateReader, Team
from kb.search.backends.postgres.vector import QueryVector
from kb.search.candidates import TEAM_CANDIDATE_COUNT, Candidate, Ranking
from kb.search.filters import SearchFilter
from kb.search.keyword.scorer import KeywordScorer
from kb.search.options import DEFAULT_OPTIONS, DEFAULT_TOP, Options, parse_options
from kb.search.query import MAX_QUERY_CHARS, Query
from kb.search.ranking import authority, diversity, fusion, reranking, threshold
from kb.search.types import Hit, SearchResults
from kb.storage.database import Database

if TYPE_CHECKING:
    from kb.embedding.reranker import VoyageReranker

# More candidates than these cost time and do not improve the ranking.
SEMANTIC_CANDIDATE_CHUNK_COUNT = 60
KEYWORD_CANDIDATE_GUIDE_COUNT = 50
EMBEDDING_THREAD_COUNT = 16
# If a larger fraction of its words is misspelled, the query is embedded again after correction.
MAX_MISSPELLED_RATIO = 0.2


@dataclass(frozen=True)
class _PreparedSearch:
    """The inputs of both retrievers. A keyword-only search has no `query_vector`."""

    query: Query  # as typed; `scorer.query` has its corrections
    options: Options
    search_filter: SearchFilter
    team: Team
    scorer: KeywordScorer
    weight: float  # the effective semantic weight
    query_vector: QueryVector | None = None
    thresholds: RelevanceThresholds | None = None
    outage_note: str | None = None  # set if the embedder or the reranker was unavailable


class SearchService:
    """Searches the guides by keyword and by embedding. Thread-safe.

    `load_categories` is the catalog's `list_categories`, which is in a higher layer.
    """

    def __init__(
        self,
        database: Database,
        embedders: EmbedderRegistry,
        settings: Settings,
        limits: SearchLimits,
        load_categories: Callable[[Connection], list[str]],
        reranker: "VoyageReranker | None" = None,
    ) -> None:
        self.reranker = reranker
        self._database = database
        self._embedders = embedders
        self._settings = settings
        self._limits = limits
        self._load_categories = load_categories
        self._index_state = IndexStateReader(limits.max_team_scan_chunks)
        self._executor = ThreadPoolExecutor(EMBEDDING_THREAD_COUNT, "embed-query")

    def parse_query(self, text: str, defaults: Options = DEFAULT_OPTIONS) -> tuple[str, Options]:
        """Split `text` into a query and its options, which override `defaults`.

        Raises `InvalidInputError` for an invalid leading option.
        """
        query, options = parse_options(text, self.list_categories, defaults.mode)
        return query, defaults.model_copy(update=options.model_dump(exclude_unset=True))

    def list_categories(self) -> list[str]:
        """Return the valid values of `Options.category`."""
        with self._database.connect() as connection:
            return self._load_categories(connection)

    def search(
        self,
        query: str,
        options: Options,
        *,
        additional_document_count: int = 0,
        rerank: bool = True,
    ) -> SearchResults:
        """Return the passages that best match `query`, best first.

        The results also list up to `additional_document_count` of the next best documents. If
        `rerank` is false, a configured reranker is not used. Without its embedder the search uses
        keywords only, and without its reranker the fused order; both are marked `degraded`.
        Raises `InvalidInputError` for an empty query, and `ServiceUnavailableError` if the
        database is unavailable.
        """
        reranker = self.reranker if rerank else None
        arguments = (Query.parse(query), options, additional_document_count, reranker)
        try:
            return self._run_search(*arguments)
        except ModelChangedError:  # `aem-kb reindex` committed during the search
            return self._run_search(*arguments)

    def expand_to_parent_documents(self, hits: Sequence[Hit]) -> list[Hit]:
        """Replace the text of the top `hits` with their whole guide, where that is short."""
        if not hits:
            return []
        with self._database.connect() as connection:
            return parent_documents.expand_hits(connection, hits)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _run_search(
        self,
        query: Query,
        options: Options,
        additional_document_count: int,
        reranker: "VoyageReranker | None",
    ) -> SearchResults:
        """Run each stage: candidates, threshold, fusion, rerank, authority, diversity, passages."""
        search = self._prepare_search(query, options)
        with self._database.connect() as connection:
            ranking = self._rank_candidates(search, self._retrieve_candidates(connection, search))
            if not (reranker and search.weight and ranking.on_topic):
                return self._fetch_results(connection, search, ranking, additional_document_count)
            chunks = reranking.select_chunks(ranking, options.top)
            text_by_key = passages.fetch_chunk_texts(connection, chunks)
        try:  # with no connection open, so that a slow reranker cannot exhaust the pool
            ranking = self._rerank_candidates(reranker, search, ranking, text_by_key)
        except ServiceUnavailableError as error:
            note = _("The results are not reranked. {reason}").format(reason=error)
            search = replace(search, outage_note=note)
        with self._database.connect() as connection:
            return self._fetch_results(connection, search, ranking, additional_document_count)

    def _prepare_search(self, query: Query, options: Options) -> _PreparedSearch:
        """Read the postings of `query` while another thread embeds it."""
        weight = options.get_semantic_weight(self._settings.weight)
        search_filter = SearchFilter(options.category, options.document_ids, options.edition)
        load_scorer = partial(
            keyword.load_scorer, query=query, search_filter=search_filter, limits=self._limits
        )
        with self._database.connect() as connection:
            state = self._index_state.read_state(connection)
            model = state.model if weight else None
            embedding = self._start_embedding(model, query) if model else None
            scorer = load_scorer(connection, is_keyword_only=not weight)
        build_search = partial(_PreparedSearch, query, options, search_filter, state.team)
        if not (model and embedding):
            return build_search(scorer, weight)
        if len(scorer.query.corrections) > MAX_MISSPELLED_RATIO * len(query.terms_by_word):
            embedding = self._start_embedding(model, scorer.query)
        try:
            query_vector = embedding.result()  # with no connection open
        except ServiceUnavailableError as error:
            with self._database.connect() as connection:
                scorer = load_scorer(connection, is_keyword_only=True)  # reads more postings
            note = _("Searched by keywords only. {reason}").format(reason=error)
            return build_search(scorer, 0.0, outage_note=note)
        thresholds = self._embedders.get_embedder(model).thresholds
        return build_search(scorer, weight, query_vector, thresholds)

    def _start_embedding(self, model: str, query: Query) -> Future[QueryVector]:
        return self._executor.submit(
            lambda: QueryVector(model, self._embedders.get_embedder(model).embed_query(query.text))
        )

    def _retrieve_candidates(
        self, connection: Connection, search: _PreparedSearch
    ) -> list[Candidate]:
        """Return the union of both retrievers' candidates, each scored by both."""
        scorer, max_hits = search.scorer, search.options.top
        best_keys = scorer.select_candidates(
            max(KEYWORD_CANDIDATE_GUIDE_COUNT, 2 * max_hits), max_chunks_per_document=2 * max_hits
        )
        team_keys = scorer.select_guide_candidates(search.team.guide_ids, TEAM_CANDIDATE_COUNT)
        chunk_keys = list(dict.fromkeys(best_keys + team_keys))
        if search.query_vector:
            candidates = vector.retrieve_hybrid_candidates(
                connection,
                chunk_keys,
                search.query_vector,
                search.search_filter,
                neighbor_count=max(SEMANTIC_CANDIDATE_CHUNK_COUNT, 5 * max_hits),
                indexed_chunk_count=scorer.indexed_chunk_count,
                max_exact_scan_chunks=self._limits.max_exact_scan_chunks,
                team=search.team,
            )
        else:
            candidates = vector.load_keyword_candidates(connection, chunk_keys)
        keyword.score_candidates(
            connection, scorer, candidates, is_keyword_only=not search.query_vector
        )
        return candidates

    def _rank_candidates(self, search: _PreparedSearch, candidates: Sequence[Candidate]) -> Ranking:
        """Apply the embedder's thresholds, if any, and fuse the scores."""
        options, weight, thresholds = search.options, search.weight, search.thresholds
        fuse_scores = partial(
            fusion.fuse_scores,
            fusion=options.fusion,
            semantic_weight=weight,
            rrf_k=self._settings.rrf_k,
        )
        if not thresholds:
            authority.estimate_keyword_relevance(candidates)
            ranked_candidates = fuse_scores(candidates)
            return Ranking(ranked_candidates, ranked_candidates)
        fusion.discount_keyword_scores(candidates, thresholds.full_keyword_coverage)
        authority.estimate_relevance(candidates, thresholds.relevant_cosine)
        thresholds = threshold.override_min_cosine(thresholds, self._get_floor(options))
        on_topic = fuse_scores(threshold.select_on_topic(candidates, thresholds.min_cosine, weight))
        retained = threshold.apply_thresholds(on_topic, thresholds, weight, options.top)
        # Reciprocal ranks count only the retained candidates.
        return Ranking(on_topic, fuse_scores(retained) if options.fusion == "rrf" else retained)

    def _rerank_candidates(
        self,
        reranker: "VoyageReranker",
        search: _PreparedSearch,
        ranking: Ranking,
        text_by_key: Mapping[int, str],
    ) -> Ranking:
        scores = reranker.score_texts(search.scorer.query.text, list(text_by_key.values()))
        return reranking.apply_scores(
            ranking,
            dict(zip(text_by_key, scores, strict=True)),
            search.options.top,
            should_retain_all=self._get_floor(search.options) == 0,
        )

    def _fetch_results(
        self,
        connection: Connection,
        search: _PreparedSearch,
        ranking: Ranking,
        additional_document_count: int,
    ) -> SearchResults:
        """Promote guides by authority, select diverse passages, and load their text."""
        options, has_selection = search.options, search.search_filter.has_selection
        selection = diversity.select_passages(
            authority.promote_guides(ranking),
            options.top,
            options.context,
            should_include_duplicates=has_selection or options.top > DEFAULT_TOP,
        )
        additional_candidates = diversity.select_additional_documents(
            ranking.on_topic, selection, additional_document_count
        )
        hits, additional_documents = passages.fetch_results(
            connection,
            selection,
            additional_candidates,
            search.scorer,
            options.context,
            self._limits.max_context_tokens,
        )
        return SearchResults(
            hits=hits,
            additional_documents=additional_documents,
            weight=search.weight,
            thresholds=search.thresholds,
            team_guide_ids=search.team.guide_ids,
            notes=_build_notes(search.query, search.scorer.query, search.outage_note),
            degraded=search.outage_note is not None,
        )

    def _get_floor(self, options: Options) -> float | None:
        return self._settings.floor if options.floor is None else options.floor


def _build_notes(query: Query, corrected_query: Query, outage_note: str | None) -> tuple[str, ...]:
    notes = [
        _('Read "{misspelling}" as "{correction}".').format(
            misspelling=misspelling, correction=correction
        )
        for misspelling, correction in corrected_query.corrections.items()
    ]
    if query.is_truncated:
        notes.append(
            _("Only the first {count} characters were searched for.").format(
                count=f"{MAX_QUERY_CHARS:,}"
            )
        )
    if not query.terms_by_word and not query.phrases:
        notes.append(_("The query has no words to go by. Name what you are looking for."))
    if outage_note:
        notes.append(outage_note)
    return tuple(notes)
