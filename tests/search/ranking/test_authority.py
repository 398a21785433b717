from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.search.candidates import Candidate, Ranking
from kb.search.ranking import authority
from kb.search.ranking.diversity import select_additional_documents, select_passages
from tests.search.ranking.strategies import ratios

TEAM, VERIFIED = {"is_team": True}, {"is_verified": True}


def make_candidates(*field_sets):
    """Return one relevant candidate for each of `field_sets`, with ids from 0, best first."""
    return [
        Candidate(
            index,
            0,
            content_hash=str(index),
            semantic_contribution=1 - index / 100,
            **{"relevance": 1.5} | fields,
        )
        for index, fields in enumerate(field_sets)
    ]


def promote_ids(candidates, retained_count=None):
    ranked = authority.promote_guides(Ranking(candidates, candidates[:retained_count]))
    return [candidate.guide_id for candidate in ranked]


@pytest.mark.parametrize(
    ("field_sets", "expected_ids"),
    [
        pytest.param([{}, {}, TEAM], [2, 0, 1], id="team"),
        pytest.param([{}, TEAM | {"relevance": 0.99}], [0, 1], id="irrelevant team"),
        pytest.param([{}, TEAM | VERIFIED | {"relevance": 0.99}], [0, 1], id="irrelevant verified"),
        pytest.param([{}, TEAM, TEAM, TEAM], [1, 2, 0, 3], id="at most two"),
        pytest.param([{}, TEAM | {"relevance": 1.1}, TEAM], [2, 0, 1], id="weak second"),
        pytest.param([TEAM, {}, TEAM], [0, 2, 1], id="behind a leading team guide"),
        pytest.param([{"exact_match_ratio": 1}, TEAM], [0, 1], id="exact match of a vendor"),
        pytest.param([TEAM, TEAM | VERIFIED], [1, 0], id="verified"),
        pytest.param([TEAM, TEAM | VERIFIED | {"relevance": 1.2}], [0, 1], id="weaker verified"),
        pytest.param([{}, VERIFIED, TEAM, TEAM | VERIFIED], [3, 2, 1, 0], id="all four"),
    ],
)
def test_promotion_depends_on_relevance_authority_and_verification(field_sets, expected_ids):
    assert promote_ids(make_candidates(*field_sets)) == expected_ids


def test_only_relevant_team_guide_is_promoted_from_below_threshold():
    candidates = make_candidates({}, TEAM | {"relevance": 0.5}, VERIFIED, TEAM)
    assert promote_ids(candidates, retained_count=1) == [3, 0]


@settings(max_examples=40)
@given(st.lists(ratios, max_size=8), st.booleans(), st.booleans())
def test_uniform_guides_keep_order_and_scores(relevances, is_team, is_verified):
    fields = {"is_team": is_team, "is_verified": is_verified}
    candidates = make_candidates(*(fields | {"relevance": 2 * value} for value in relevances))
    assert promote_ids(candidates) == list(range(len(candidates)))
    assert all(candidate.adjusted_score is None for candidate in candidates)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), ratios), max_size=8))
def test_promotion_keeps_every_candidate_and_descending_scores(rows):
    candidates = make_candidates(
        *(
            {"is_team": is_team, "is_verified": is_verified, "relevance": 2 * value}
            for is_team, is_verified, value in rows
        )
    )
    ranked = authority.promote_guides(Ranking(candidates, candidates))
    scores = [candidate.score for candidate in ranked]
    assert sorted(ranked, key=lambda candidate: candidate.guide_id) == candidates
    assert scores == sorted(scores, reverse=True)
    assert all(candidate.relevance >= 1 for candidate in ranked if candidate.is_promoted)


def test_uncalibrated_relevance_is_independent_of_the_range_of_cosines():
    candidates = [
        Candidate(index, 0, chunk_cosine=cosine, query_coverage=0.5)
        for index, cosine in enumerate([0.6, 0.45, 0.2, 0])
    ]
    compressed = [
        replace(candidate, chunk_cosine=0.7 + candidate.chunk_cosine / 3)
        for candidate in candidates
    ]
    for group in (candidates, compressed):
        authority.estimate_relevance(group, None)
        assert [candidate.relevance >= 1 for candidate in group] == [True, True, False, False]


@pytest.mark.parametrize(("best_cosine", "is_relevant"), [(0.45, True), (0.85, False)])
def test_calibrated_threshold_rises_with_best_cosine(best_cosine, is_relevant):
    team = Candidate(1, 0, chunk_cosine=0.4, query_coverage=0.3)
    authority.estimate_relevance([Candidate(0, 0, chunk_cosine=best_cosine), team], 0.5)
    assert (team.relevance >= 1) == is_relevant


def test_list_of_additional_documents_reserves_entries_for_team_and_omits_duplicates():
    candidates = make_candidates(*[{}] * 10, TEAM | {"relevance": 0.2}, TEAM | {"relevance": 0.6})
    candidates[1].content_hash = candidates[0].content_hash
    candidates[3].content_hash = candidates[2].content_hash
    passages = select_passages(candidates, 1, 1, should_include_duplicates=False)
    documents = select_additional_documents(candidates, passages, 5)
    assert [document.guide_id for document in documents] == [2, 4, 5, 6, 11]
