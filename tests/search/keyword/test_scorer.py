import numpy as np
import pytest

from kb.search.candidates import Candidate, make_chunk_key
from kb.search.keyword.scorer import KeywordScorer
from kb.search.keyword.term_counts import ENTRY_DTYPE, GUIDE_COUNT_KEY, GUIDE_POSITION
from kb.search.query import Query


def make_entries(*rows):
    """Each of `rows` is a guide's id, a position and a term count."""
    return np.array([(position, guide, count, 1) for guide, position, count in rows], ENTRY_DTYPE)


@pytest.mark.parametrize(
    ("guide_count", "position", "expected"),
    [(1000, 0, ("kafka",)), (1000, 1, ("kafka", "quokka")), (499, 1, ())],
)
def test_rare_and_unknown_words_are_missing_unless_in_chunk(guide_count, position, expected):
    frequencies = {GUIDE_COUNT_KEY: guide_count, "quokka": 1, "page": 2}
    entries = {"quokka": make_entries((7, GUIDE_POSITION, 1), (7, 0, 1))}
    scorer = KeywordScorer(Query.parse("kafka quokka page"), frequencies, entries, {})
    assert scorer.list_missing_rare_words(Candidate(7, position)) == expected


def test_best_chunk_of_each_guide_is_listed_and_first_chunk_represents_a_tag_match():
    rows = [(1, GUIDE_POSITION, 1), (2, GUIDE_POSITION, 4), (2, 0, 1), (2, 3, 3)]
    frequencies = {GUIDE_COUNT_KEY: 1, "page": 1}
    scorer = KeywordScorer(Query.parse("page"), frequencies, {"page": make_entries(*rows)}, {})
    assert scorer.select_guide_candidates({1, 2}, 5) == [make_chunk_key(2, 3), make_chunk_key(1, 0)]
    assert scorer.select_guide_candidates({1}, 1) == [make_chunk_key(1, 0)]
