"""Selection of the error guides that are relevant to a question, and of the near matches."""

from operator import attrgetter

from kb.aem.errors.input_parser import ErrorSignature
from kb.aem.errors.ranking import Candidate, Similarities
from kb.aem.errors.selection import limit_matches, select_per_edition
from kb.aem.errors.snapshot import ErrorGuideSnapshot
from kb.aem.errors.types import ErrorGuideHit, ErrorMatch
from kb.core.editions import Edition

# The counts are for each edition.
MAX_RELEVANT_COUNT = 3
MAX_NEAR_COUNT = 3
MIN_RATIO_TO_BEST_SCORE = 0.8

_get_guide = attrgetter("guide")


def search_snapshot(
    snapshot: ErrorGuideSnapshot,
    signature: ErrorSignature,
    edition: Edition | None,
    similarities: Similarities | None,
) -> list[ErrorGuideHit]:
    """Return the matches by code or ID, then other relevant guides, then near matches."""
    index = snapshot.get_index(edition)
    scores = snapshot.get_ranker().score_guides(signature.text, similarities)
    code_matches = limit_matches(list(index.match_by_code(signature)), MAX_RELEVANT_COUNT)
    hits = [
        _build_hit(scores.get_candidate(match), is_relevant=True)._replace(guide=match, score=1.0)
        for match in code_matches
    ]
    matched_ids = {match.id for match in code_matches}
    candidates = [
        candidate
        for candidate in scores.list_best_candidates(edition)
        if index.is_code_compatible(candidate.guide.id, signature)
    ]
    relevant = select_per_edition(candidates, _get_guide, _select_relevant_candidates)
    relevant_ids = matched_ids | {candidate.guide.id for candidate in relevant}
    near = select_per_edition(
        [candidate for candidate in candidates if candidate.guide.id not in relevant_ids],
        _get_guide,
        lambda items: items[:MAX_NEAR_COUNT],
    )
    return [
        *hits,
        *(
            _build_hit(item, is_relevant=True)
            for item in relevant
            if item.guide.id not in matched_ids
        ),
        *(_build_hit(item, is_relevant=False) for item in near),
    ]


def find_similar_guides(
    snapshot: ErrorGuideSnapshot,
    signature: ErrorSignature,
    edition: Edition | None,
    similarities: Similarities | None,
) -> list[ErrorMatch]:
    """Return the guides for a text that is known to be an error, and that matched no keywords."""
    index = snapshot.get_index(edition)
    scores = (
        snapshot.get_ranker().score_guides(signature.text, similarities, is_error=True)
        if signature.is_prose or similarities is None
        else snapshot.get_ranker().score_logged_error(similarities)
    )
    candidates = select_per_edition(
        scores.list_best_candidates(edition), _get_guide, _select_relevant_candidates
    )
    matches = [
        index.build_match(candidate.guide.id, "symptoms")
        for candidate in candidates
        if index.is_code_compatible(candidate.guide.id, signature)
    ]
    return limit_matches(matches, MAX_RELEVANT_COUNT)


def _select_relevant_candidates(candidates: list[Candidate]) -> list[Candidate]:
    return [
        candidate
        for candidate in candidates[:MAX_RELEVANT_COUNT]
        if candidate.is_above_threshold
        and candidate.score >= MIN_RATIO_TO_BEST_SCORE * candidates[0].score
    ]


def _build_hit(candidate: Candidate, *, is_relevant: bool) -> ErrorGuideHit:
    score = max(candidate.score, 0)
    return ErrorGuideHit(
        candidate.guide.model_copy(update={"matched_by": "symptoms"}),
        score / (1 + score),
        candidate.keyword_score,
        candidate.semantic_score,
        is_relevant,
    )
