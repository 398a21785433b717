"""Fusion of keyword and semantic scores, by weighted sum or by reciprocal rank (RRF)."""

from collections.abc import Sequence

from kb.search.candidates import Candidate
from kb.search.options import Fusion


def fuse_scores(
    candidates: Sequence[Candidate], fusion: Fusion, semantic_weight: float, rrf_k: int
) -> list[Candidate]:
    """Set each candidate's contributions, and return those with a positive score, best first."""
    keyword_scores = [candidate.keyword_score for candidate in candidates]
    semantic_scores = [candidate.semantic_score for candidate in candidates]
    max_score = 1.0
    if fusion == "rrf":
        keyword_scores = _compute_reciprocal_ranks(candidates, keyword_scores, rrf_k)
        semantic_scores = _compute_reciprocal_ranks(candidates, semantic_scores, rrf_k)
        max_score = 1 / (rrf_k + 1)
    for candidate, keyword_score, semantic_score in zip(
        candidates, keyword_scores, semantic_scores, strict=True
    ):
        candidate.keyword_contribution = (1 - semantic_weight) * keyword_score
        candidate.semantic_contribution = semantic_weight * semantic_score
    if semantic_weight < 1 and any(candidate.exact_match_ratio for candidate in candidates):
        # Exact matches take the upper half of the scale, so that no cosine outranks them.
        for candidate in candidates:
            candidate.keyword_contribution = (
                candidate.keyword_contribution + candidate.exact_match_ratio * max_score
            ) / 2
            candidate.semantic_contribution /= 2
    return sorted(
        (candidate for candidate in candidates if candidate.score > 0),
        key=lambda candidate: (-candidate.score, candidate.guide_id, candidate.position),
    )


def discount_keyword_scores(candidates: Sequence[Candidate], full_coverage: float) -> None:
    """Scale keyword scores down if no candidate has `full_coverage` of the query's terms.

    They are relative to the best one, which may match only an incidental word of the query.
    """
    if not full_coverage:
        return
    best_coverage = max((candidate.query_coverage for candidate in candidates), default=0.0)
    if 0 < best_coverage < full_coverage:
        for candidate in candidates:
            candidate.keyword_score *= best_coverage / full_coverage


def _compute_reciprocal_ranks(
    candidates: Sequence[Candidate], scores: list[float], rrf_k: int
) -> list[float]:
    """Ranks count guides rather than chunks, so that one long guide does not demote the rest."""
    preceding_guide_ids: set[int] = set()
    rank_by_score: dict[float, int] = {}  # equal scores have the same rank
    guide_ids = [candidate.guide_id for candidate in candidates]
    for score, guide_id in sorted(zip(scores, guide_ids, strict=True), reverse=True):
        rank_by_score.setdefault(score, len(preceding_guide_ids) + 1)
        preceding_guide_ids.add(guide_id)
    return [1 / (rrf_k + rank_by_score[score]) if score > 0 else 0.0 for score in scores]
