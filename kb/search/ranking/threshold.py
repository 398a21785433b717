"""Removal of irrelevant candidates, which a nearest-neighbor search always returns."""

from collections.abc import Sequence
from dataclasses import replace

from kb.embedding.base import RelevanceThresholds
from kb.search.candidates import Candidate
from kb.search.options import DEFAULT_TOP

# A candidate with this fraction of one retriever's best score needs no score from the other.
MIN_TOP_SCORE_RATIO = 0.95
MIN_QUERY_COVERAGE = 0.4  # a chunk with this coverage is on-topic regardless of its cosine


def override_min_cosine(
    thresholds: RelevanceThresholds, min_cosine: float | None
) -> RelevanceThresholds:
    """Apply the user's `min_cosine`, if any. Zero also disables the relative threshold."""
    if min_cosine is None:
        return thresholds
    min_score_ratio = thresholds.min_score_ratio if min_cosine else 0.0
    return replace(thresholds, min_cosine=min_cosine, min_score_ratio=min_score_ratio)


def select_on_topic(
    candidates: Sequence[Candidate], min_cosine: float, semantic_weight: float
) -> list[Candidate]:
    """Return the candidates with `min_cosine`, much of the query's terms, or an exact match.

    If `semantic_weight` is 1, query coverage and exact matches are ignored.
    """
    return [
        candidate
        for candidate in candidates
        if candidate.semantic_score >= min_cosine
        or (semantic_weight < 1 and (_has_coverage(candidate) or candidate.exact_match_ratio))
    ]


def apply_thresholds(
    candidates: Sequence[Candidate],
    thresholds: RelevanceThresholds,
    semantic_weight: float,
    max_hits: int,
) -> list[Candidate]:
    """Return the candidates that are on-topic and score close to the best, and exact matches."""

    def is_keyword_match(candidate: Candidate) -> bool:
        return candidate.exact_match_ratio > 0 or (
            candidate.keyword_score >= MIN_TOP_SCORE_RATIO and _has_coverage(candidate)
        )

    on_topic = select_on_topic(candidates, thresholds.min_cosine, semantic_weight)
    blended_scores = [
        semantic_weight * candidate.semantic_score + (1 - semantic_weight) * candidate.keyword_score
        for candidate in on_topic
    ]
    min_score_ratio = compute_min_score_ratio(thresholds.min_score_ratio, max_hits)
    min_blended_score = max(blended_scores, default=0) * min_score_ratio
    best_cosine = max((candidate.semantic_score for candidate in on_topic), default=0)
    return [
        candidate
        for candidate, blended_score in zip(on_topic, blended_scores, strict=True)
        if blended_score >= min_blended_score
        or candidate.semantic_score >= MIN_TOP_SCORE_RATIO * best_cosine
        or (semantic_weight < 1 and is_keyword_match(candidate))
    ]


def compute_min_score_ratio(default_ratio: float, max_hits: int) -> float:
    """A request for more than `DEFAULT_TOP` hits accepts lower scores."""
    return float(default_ratio ** max(1, max_hits / DEFAULT_TOP))


def _has_coverage(candidate: Candidate) -> bool:
    return candidate.query_coverage >= MIN_QUERY_COVERAGE
