"""Evaluation of search on labelled queries, and tuning of the weight and the threshold."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from statistics import fmean, stdev
from typing import get_args

from kb.core.errors import ServiceUnavailableError
from kb.core.settings import Settings
from kb.embedding import Embedder
from kb.evaluation.dataset import LabeledQuery
from kb.evaluation.metrics import Ranking, RetrievalMetrics, compute_metrics
from kb.search.options import Mode, Options
from kb.search.service import SearchService

CANDIDATE_WEIGHTS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
CANDIDATE_FLOORS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
MIN_HIT_RATE_GAIN = 0.02
MIN_IRRELEVANT_REDUCTION_RATIO = 0.1


@dataclass(frozen=True)
class RerankEvaluation:
    """Hybrid search with the reranker `model`, compared with the same search without it."""

    model: str
    metrics: RetrievalMetrics
    added_seconds: float  # the mean of a search
    is_better: bool


@dataclass(frozen=True)
class Evaluation:
    """The field names are those of `aem-kb eval --json`."""

    questions: int
    answerable: int
    modes: dict[str, RetrievalMetrics]
    weights: dict[float, RetrievalMetrics]
    floors: dict[float, RetrievalMetrics]  # at the recommended weight
    rerank: RerankEvaluation | None  # all other figures are without the reranker
    missed: list[str]  # by hybrid search with the current settings
    recommended: dict[str, float]  # only the settings that should change


def compute_rankings(
    search: SearchService,
    queries: Sequence[LabeledQuery],
    options: Options,
    *,
    rerank: bool = False,
) -> list[Ranking]:
    """Run each of `queries`. Raises `ServiceUnavailableError` if a search is degraded."""

    def search_guide_ids(query: LabeledQuery, max_hits: int) -> list[int]:
        query_options = options.model_copy(
            update={"top": max_hits, "edition": query.edition or options.edition}
        )
        results = search.search(query.question, query_options, rerank=rerank)
        if results.degraded:
            raise ServiceUnavailableError(f"The scores would be misleading. {results.notes[-1]}")
        return [hit.guide_id for hit in results.hits]

    return [
        Ranking(query.relevant_ids, search_guide_ids(query, 5), search_guide_ids(query, 10))
        for query in queries
    ]


def evaluate_retrieval(
    search: SearchService,
    embedder: Embedder,
    settings: Settings,
    queries: Sequence[LabeledQuery],
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> Evaluation:
    """Score each mode, weight and floor, and recommend those that clearly beat `settings`.

    `embedder` is the current one. `on_progress` receives the completed and the total run count.
    """
    queries = [_parse_edition_option(search, query) for query in queries]
    current_floor = embedder.thresholds.min_cosine if settings.floor is None else settings.floor
    modes = {mode: Options(mode=mode) for mode in get_args(Mode)} | {"rrf": Options(fusion="rrf")}
    weights = sorted({*CANDIDATE_WEIGHTS, settings.weight})
    floors = sorted({*CANDIDATE_FLOORS, current_floor})
    run_count = len(modes) + len(weights) + len(floors) + 1
    run_indexes = count()

    def run_queries(options: Options) -> list[Ranking]:
        on_progress(next(run_indexes), run_count)
        return compute_rankings(search, queries, options)

    rankings_by_mode = {mode: run_queries(options) for mode, options in modes.items()}
    rankings_by_weight = {weight: run_queries(Options(weight=weight)) for weight in weights}
    best_weight = _select_best_weight(rankings_by_weight, settings.weight)
    metrics_by_floor = {
        floor: compute_metrics(run_queries(Options(weight=best_weight, floor=floor)))
        for floor in floors
    }
    current_metrics = compute_metrics(run_queries(Options(weight=best_weight)))
    recommended = {} if best_weight == settings.weight else {"AEM_KB_WEIGHT": best_weight}
    if (best_floor := _select_best_floor(metrics_by_floor, current_metrics)) is not None:
        recommended["AEM_KB_FLOOR"] = best_floor
    return Evaluation(
        questions=len(queries),
        answerable=sum(bool(query.relevant_ids) for query in queries),
        modes={mode: compute_metrics(rankings_by_mode[mode]) for mode in modes},
        weights={weight: compute_metrics(rankings_by_weight[weight]) for weight in weights},
        floors=metrics_by_floor,
        rerank=_evaluate_rerank(search, queries, settings.rerank_model)
        if settings.rerank_model
        else None,
        missed=[
            query.question
            for query, ranking in zip(queries, rankings_by_mode["hybrid"], strict=True)
            if query.relevant_ids and not ranking.is_hit
        ],
        recommended=recommended,
    )


def _parse_edition_option(search: SearchService, query: LabeledQuery) -> LabeledQuery:
    """Remove the question's options. Only its edition applies; the evaluation sets the others."""
    question, options = search.parse_query(query.question)
    return replace(query, question=question, edition=options.edition)


def _evaluate_rerank(
    search: SearchService, queries: Sequence[LabeledQuery], model: str
) -> RerankEvaluation:
    started_at = time.perf_counter()
    fused = compute_rankings(search, queries, Options())
    fused_at = time.perf_counter()
    reranked = compute_rankings(search, queries, Options(), rerank=True)
    added_seconds = (time.perf_counter() - fused_at) - (fused_at - started_at)
    return RerankEvaluation(
        model=model,
        metrics=compute_metrics(reranked),
        added_seconds=added_seconds / (2 * len(queries)),  # for five hits, and for ten
        is_better=_is_significantly_better(reranked, fused),
    )


def _select_best_weight(
    rankings_by_weight: dict[float, list[Ranking]], current_weight: float
) -> float:
    best_weight = max(
        rankings_by_weight,
        key=lambda weight: compute_metrics(rankings_by_weight[weight]).ndcg_at_10,
    )
    best, current = rankings_by_weight[best_weight], rankings_by_weight[current_weight]
    return best_weight if _is_significantly_better(best, current) else current_weight


def _is_significantly_better(rankings: Sequence[Ranking], baseline: Sequence[Ranking]) -> bool:
    """The gain must be two standard errors of nDCG; less is likely sampling noise."""
    pairs = zip(rankings, baseline, strict=True)
    gains = [ranking.ndcg - base.ndcg for ranking, base in pairs if ranking.relevant_ids]
    return len(gains) > 1 and fmean(gains) > 2 * stdev(gains) / math.sqrt(len(gains))


def _select_best_floor(
    metrics_by_floor: dict[float, RetrievalMetrics], current_metrics: RetrievalMetrics
) -> float | None:
    """Return a floor that raises hit@5, or keeps it and returns fewer irrelevant passages."""
    max_irrelevant = (1 - MIN_IRRELEVANT_REDUCTION_RATIO) * current_metrics.irrelevant
    better_floors = [
        floor
        for floor, metrics in metrics_by_floor.items()
        if metrics.hit_at_5 > current_metrics.hit_at_5 + MIN_HIT_RATE_GAIN
        or (metrics.hit_at_5 >= current_metrics.hit_at_5 and metrics.irrelevant < max_irrelevant)
    ]
    # Ties go to the lowest floor, because future questions may be less similar to their answers.
    # Zero is the last choice, because it also disables the threshold relative to the best hit.
    return min(
        better_floors,
        key=lambda floor: (-metrics_by_floor[floor].hit_at_5, floor == 0, floor),
        default=None,
    )
