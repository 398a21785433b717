from types import SimpleNamespace

import pytest

from kb.search.ranking.fusion import discount_keyword_scores


@pytest.mark.parametrize(
    ("full_coverage", "expected_scores"), [(0.5, [0.2, 0.1]), (0.1, [1, 0.5]), (0, [1, 0.5])]
)
def test_keyword_scores_shrink_only_below_full_coverage(full_coverage, expected_scores):
    candidates = [
        SimpleNamespace(keyword_score=1.0, query_coverage=0.1),
        SimpleNamespace(keyword_score=0.5, query_coverage=0.05),
    ]
    discount_keyword_scores(candidates, full_coverage)
    assert [candidate.keyword_score for candidate in candidates] == pytest.approx(expected_scores)
