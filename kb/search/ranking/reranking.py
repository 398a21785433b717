"""Selection of the chunks that a reranker scores, and their order by its scores."""

from collections.abc import Mapping

from more_itertools import unique_everseen

from kb.search.candidates import Candidate, Ranking
from kb.search.ranking.authority import select_team_guides
from kb.search.ranking.threshold import compute_min_score_ratio

# A relevant guide is nearly always among the first 30. Each further chunk costs tokens and time.
GUIDE_COUNT = 30
TEAM_GUIDE_COUNT = 5
CHUNK_COUNT = 15
# Fractions of the best score. Neither is calibrated.
MIN_SCORE_RATIO = 0.5  # for a hit, in a search for five
RELEVANT_RATIO = 0.7  # for promotion


def select_chunks(ranking: Ranking, max_hits: int) -> list[Candidate]:
    """Return the best chunks, and the best chunk of each of the best guides and team guides."""
    guides = list(unique_everseen(ranking.on_topic, key=lambda candidate: candidate.guide_id))
    team_guides = select_team_guides(ranking.on_topic, TEAM_GUIDE_COUNT)
    chunks = [*ranking.on_topic[:CHUNK_COUNT], *guides[: max(GUIDE_COUNT, max_hits)], *team_guides]
    return list(unique_everseen(chunks, key=lambda candidate: candidate.key))


def apply_scores(
    ranking: Ranking, score_by_key: Mapping[int, float], max_hits: int, *, should_retain_all: bool
) -> Ranking:
    """Order the candidates in `score_by_key` by it. The others follow, and are not retained."""
    reranked = [candidate for candidate in ranking.on_topic if candidate.key in score_by_key]
    others = [candidate for candidate in ranking.on_topic if candidate.key not in score_by_key]
    has_exact_match = any(candidate.exact_match_ratio for candidate in reranked)
    for candidate in reranked:
        score = candidate.rerank_score = score_by_key[candidate.key]
        # As in fusion, exact matches take the upper half of the scale.
        candidate.adjusted_score = (
            (score + candidate.exact_match_ratio) / 2 if has_exact_match else score
        )
    reranked.sort(key=lambda candidate: -candidate.score)
    best_score = max(score_by_key.values(), default=0)
    for candidate in ranking.on_topic:
        candidate.relevance = (candidate.rerank_score or 0) / (RELEVANT_RATIO * best_score or 1)
    min_ratio = 0 if should_retain_all else compute_min_score_ratio(MIN_SCORE_RATIO, max_hits)
    min_score = min_ratio * best_score
    retained = [
        candidate
        for candidate in reranked
        if score_by_key[candidate.key] >= min_score or candidate.exact_match_ratio
    ]
    return Ranking(reranked + others, retained)
