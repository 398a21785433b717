"""Promotion of relevant team guides above other authorities, and of verified above unverified.

The fused score cannot tell whether a team guide is relevant: a short house rule scores far below
a vendor's long article on the same subject. `Candidate.relevance` is a separate estimate, in
which 1 means relevant.
"""

from collections.abc import Iterable, Sequence

from more_itertools import take, unique_everseen

from kb.search.candidates import Candidate, Ranking

# For the first and the second promoted guide. Each displaces a hit, so no third is promoted.
MIN_RELEVANCES = (1.0, 1.25)
COVERAGE_WEIGHT = 0.8
# The threshold of relevance is BASE + BEST_SIMILARITY_WEIGHT * the best candidate's similarity.
BASE_THRESHOLD = 0.425
BEST_SIMILARITY_WEIGHT = 0.5
MIN_COSINE_RANGE = 0.1  # a few similar candidates do not show the model's range
MIN_KEYWORD_PRODUCT = 0.25  # of keyword score and query coverage, in a keyword-only search
# Small, because verification says that a guide is correct, not that it overrides a better match.
VERIFIED_FACTOR = 1.1


def estimate_relevance(candidates: Sequence[Candidate], relevant_cosine: float | None) -> None:
    """Set each candidate's `relevance` from its chunk's cosine and its query coverage.

    A cosine counts as a fraction of the model's `relevant_cosine`, and the threshold rises with the
    best cosine: a precise question matches its answer closely, and a verbose one matches nothing
    closely. For an uncalibrated model, a cosine counts by its position in the candidates' range.
    """
    if not (cosines := [candidate.chunk_cosine for candidate in candidates]):
        return
    best_cosine = max(cosines)
    if relevant_cosine:
        min_cosine, cosine_range = 0.0, relevant_cosine
        threshold = BASE_THRESHOLD + BEST_SIMILARITY_WEIGHT * max(best_cosine, 0) / relevant_cosine
    else:
        min_cosine = min(*cosines, best_cosine - MIN_COSINE_RANGE)
        cosine_range, threshold = best_cosine - min_cosine, 1.0
    for candidate in candidates:
        similarity = (candidate.chunk_cosine - min_cosine) / cosine_range
        candidate.relevance = (similarity + COVERAGE_WEIGHT * candidate.query_coverage) / threshold


def estimate_keyword_relevance(candidates: Sequence[Candidate]) -> None:
    """Set each candidate's `relevance` in a search without cosines."""
    for candidate in candidates:
        product = candidate.keyword_score * candidate.query_coverage
        candidate.relevance = product / MIN_KEYWORD_PRODUCT


def promote_guides(ranking: Ranking) -> list[Candidate]:
    """Return the retained candidates, with relevant team guides and verified guides promoted.

    A team guide may be promoted from below the threshold. Unverified guides of a single authority
    keep their order.
    """
    ranked = ranking.retained
    for is_team in {candidate.is_team for candidate in ranked if candidate.is_verified}:
        peers = [candidate for candidate in ranked if candidate.is_team == is_team]
        if rival := next((peer for peer in peers if not peer.is_verified), None):
            verified = (
                peer for peer in peers if peer.is_verified and _get_priority(peer) > rival.relevance
            )
            ranked = _move_before(rival, verified, ranked)
    if rival := next((candidate for candidate in ranked if not candidate.is_team), None):
        relevant = (chunk for chunk in ranking.on_topic if chunk.relevance >= MIN_RELEVANCES[0])
        ranked = _move_before(rival, _sort_team_candidates(relevant), ranked)
    return ranked


def select_team_guides(candidates: Iterable[Candidate], max_guides: int) -> list[Candidate]:
    """Return the most relevant chunk of each of the team's most relevant guides."""
    return _take_guides(_sort_team_candidates(candidates), max_guides)


def _take_guides(candidates: Iterable[Candidate], max_guides: int) -> list[Candidate]:
    return take(max_guides, unique_everseen(candidates, key=lambda candidate: candidate.guide_id))


def _sort_team_candidates(candidates: Iterable[Candidate]) -> list[Candidate]:
    team_candidates = (candidate for candidate in candidates if candidate.is_team)
    return sorted(team_candidates, key=_get_priority, reverse=True)


def _get_priority(candidate: Candidate) -> float:
    is_preferred = candidate.is_verified and candidate.relevance >= MIN_RELEVANCES[0]
    return candidate.relevance * (VERIFIED_FACTOR if is_preferred else 1)


def _move_before(
    rival: Candidate, preferred: Iterable[Candidate], ranked: list[Candidate]
) -> list[Candidate]:
    """Put the first relevant guides of `preferred` before `rival`, and give them its score.

    No chunk passes a `rival` that has more of the query's exact-match terms.
    """
    rival_index = ranked.index(rival)
    leaders, followers = ranked[:rival_index], ranked[rival_index:]
    leading_guide_ids = {candidate.guide_id for candidate in leaders}
    eligible = (chunk for chunk in preferred if chunk.exact_match_ratio >= rival.exact_match_ratio)
    guides = _take_guides(eligible, len(MIN_RELEVANCES))
    promoted = [
        guide
        for guide, min_relevance in zip(guides, MIN_RELEVANCES, strict=False)
        if guide.relevance >= min_relevance and guide.guide_id not in leading_guide_ids
    ]
    if not promoted:
        return ranked
    for candidate in promoted:
        candidate.is_promoted, candidate.adjusted_score = True, rival.score
    promoted_keys = {candidate.key for candidate in promoted}
    return [*leaders, *promoted, *(chunk for chunk in followers if chunk.key not in promoted_keys)]
