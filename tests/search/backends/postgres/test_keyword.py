"""Compares keyword scores with a reference BM25 that is computed from the stored text."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kb.core.limits import SearchLimits
from kb.documents import catalog
from kb.search.backends.postgres import keyword
from kb.search.candidates import Candidate
from kb.search.filters import SearchFilter
from kb.search.keyword.tokenizer import tokenize_text
from kb.search.query import Query
from tests.search.factories import index_all, make_document, query_scalar, search_hits

WORDS = ["asset", "cache", "flush", "page", "queue", "rollout"]
QUERY = " ".join(WORDS[:4])


@pytest.fixture
def app(make_app, voyage):
    return make_app(**voyage.settings)


def make_slides(*texts):
    return "\n".join(f"<!-- slide {number} -->\n{text}" for number, text in enumerate(texts))


def compute_reference_scores(connection):
    rows = connection.exec_driver_sql(
        "SELECT id, position, title, text FROM aem_guides JOIN guide_chunks ON id = guide_id"
    ).all()
    chunks = {
        (guide_id, position): Counter(tokenize_text(title) * 2 + tokenize_text(text))
        for guide_id, position, title, text in rows
    }
    guides = {row.id: Counter(tokenize_text(row.title) * 3) for row in rows}
    for row in rows:
        guides[row.id].update(tokenize_text(row.text))

    def compute_bm25(term_counts, corpus):
        mean_length = fmean(counts.total() for counts in corpus.values())
        length_norm = 1.2 * (0.25 + 0.75 * term_counts.total() / mean_length)
        score = 0
        for term in tokenize_text(QUERY):
            document_frequency = sum(term in counts for counts in guides.values())
            idf = math.log(
                1 + (len(guides) - document_frequency + 0.5) / (document_frequency + 0.5)
            )
            score += idf * term_counts[term] * 2.2 / (term_counts[term] + length_norm)
        return score

    scores = {
        key: compute_bm25(counts, chunks) + compute_bm25(guides[key[0]], guides)
        for key, counts in chunks.items()
    }
    return {key: score / (max(scores.values()) or 1) for key, score in scores.items()}


def assert_scores_match_reference(app, max_posting_rows=SearchLimits.max_posting_rows):
    limits = SearchLimits(max_posting_rows=max_posting_rows)
    with app.database.connect() as connection:
        expected = compute_reference_scores(connection)
        candidates = [Candidate(*key) for key in expected]
        scorer = keyword.load_scorer(
            connection, Query.parse(QUERY), SearchFilter(), limits, is_keyword_only=False
        )
        keyword.score_candidates(connection, scorer, candidates, is_keyword_only=True)
    actual = {
        (candidate.guide_id, candidate.position): candidate.keyword_score
        for candidate in candidates
    }
    assert actual == pytest.approx(expected)


def delete_guide(connection, guide_id):
    catalog.delete_guides(connection, [guide_id])


def delete_row_directly(connection, guide_id):
    connection.exec_driver_sql(f"DELETE FROM aem_guides WHERE id = {guide_id}")


texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join)
edits = st.tuples(
    st.sampled_from(["save", "save", "save", "delete", "delete directly", "retire", "restore"]),
    st.sampled_from("abcd"),
    texts,
    st.lists(texts, min_size=1, max_size=3),
)


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(edits, min_size=4, max_size=8), st.sampled_from([1, SearchLimits.max_posting_rows]))
def test_scores_match_reference_after_any_edits(app, history, max_posting_rows):
    operations = {
        "delete": delete_guide,
        "delete directly": delete_row_directly,
        "retire": catalog.retire_guide,
        "restore": app.indexer.restore_guide,
    }
    for action, path, title, slide_texts in history:
        guide_id = query_scalar(app, f"SELECT id FROM aem_guides WHERE path = '{path}'")
        if action == "save" or guide_id is None:
            index_all(app, make_document(title, make_slides(*slide_texts), path=path))
        else:
            with app.database.transaction() as connection:
                operations[action](connection, guide_id)
        assert_scores_match_reference(app, max_posting_rows)


def test_index_is_consistent_after_concurrent_writes_and_empty_after_deletion(app):
    def write_guides(writer_index):
        for iteration in range(4):
            content = make_slides(" ".join(WORDS[(writer_index + iteration) % 6 :]), "page")
            shared_paths = ["shared-a", "shared-b"][:: 1 if writer_index % 2 else -1]
            paths = [f"{writer_index}-{iteration}", *shared_paths]
            unshared, *_ = index_all(
                app, *(make_document("Page", content, path=path) for path in paths)
            )
            if iteration % 2:
                with app.database.transaction() as connection:
                    delete_guide(connection, unshared.guide_id)

    with ThreadPoolExecutor(5) as executor:
        list(executor.map(write_guides, range(5)))
    assert query_scalar(app, "SELECT count(*) FROM aem_guides") == 12
    assert_scores_match_reference(app)
    query_scalar(app, "DELETE FROM aem_guides RETURNING id")
    assert query_scalar(app, "SELECT count(*) FROM postings") == 0
    assert query_scalar(app, "SELECT count(*) FROM term_statistics") == 0


def test_postings_that_span_several_rows_are_scored(app):
    deck = make_document("Deck", make_slides(*["page rollout"] * 400, "page page"))
    index_all(app, deck, make_document("Other", "cache"))
    assert_scores_match_reference(app)
    assert search_hits(app, "page", mode="sql")[0].page_label == "slide 400"


def test_hybrid_keyword_score_is_mean_of_relative_bm25_and_relative_coverage(app):
    index_all(app, make_document("One", "cache cache"), make_document("Two", "cache flush page"))
    query = "cache flush rollout"
    bm25_scores = {hit.title: hit.keyword_score for hit in search_hits(app, query, mode="sql")}
    hits = search_hits(app, query, floor=0)
    max_coverage = max(hit.query_coverage for hit in hits)
    assert 0 < max_coverage < 1
    assert {hit.title: hit.keyword_score for hit in hits} == pytest.approx(
        {
            hit.title: (bm25_scores[hit.title] + hit.query_coverage / max_coverage) / 2
            for hit in hits
        },
    )
