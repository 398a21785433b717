"""`SearchService` with a reranker."""

import pytest

from kb.core.limits import EmbeddingLimits, Limits
from kb.search.options import Options
from tests.answer.helpers import ask_question
from tests.fakes.trickle import trickle_response
from tests.fakes.voyage import HttpError
from tests.search.factories import (
    index_all,
    make_document,
    query_scalar,
    search_titles,
    set_columns,
)

QUERY = "flush the cache"
FUSED_ORDER = ["Alpha", "Beta", "Gamma"]


def score_by_title(**scores):
    return lambda query, documents: [scores.get(text.split()[0], 0) for text in documents]


@pytest.fixture
def app(make_app, voyage):
    app = make_app(
        **voyage.settings,
        rerank_model="rerank-3-lite",
        limits=Limits(embedding=EmbeddingLimits(rerank_timeout_seconds=30)),
    )
    index_all(
        app,
        make_document("Alpha", "Flush the cache."),
        make_document("Beta", "Flush the cache after each release."),
        make_document("Gamma", "Flush the cache when a page shows old text, or CODE_123."),
    )
    yield app
    assert not voyage.rejection_reasons


def test_reranker_orders_hits_and_low_scores_are_only_listed(app, voyage, cli):
    voyage.rerank = score_by_title(Gamma=0.9, Alpha=0.6, Beta=0.1)
    results = app.search.search(QUERY, Options(), additional_document_count=5)
    assert [(hit.title, hit.score, hit.rerank_score) for hit in results.hits] == [
        ("Gamma", 0.9, 0.9),
        ("Alpha", 0.6, 0.6),
    ]
    assert [document.title for document in results.additional_documents] == ["Beta"]
    assert (results.degraded, results.notes, len(voyage.rerank_requests)) == (False, (), 1)
    assert search_titles(app, QUERY, floor=0) == ["Gamma", "Alpha", "Beta"]
    assert "rerank 0.90" in cli(app, "search", QUERY).stdout


def test_exact_match_and_relevant_team_guide_precede_higher_rerank_score(app, voyage):
    set_columns(app, ["Alpha", "Gamma"], authority="vendor")
    voyage.rerank = score_by_title(Alpha=0.9, Beta=0.85, Gamma=0.6)
    assert search_titles(app, QUERY) == ["Beta", "Alpha", "Gamma"]
    assert search_titles(app, f"{QUERY} CODE_123")[0] == "Gamma"
    voyage.rerank = score_by_title(Alpha=0.9, Beta=0.5, Gamma=0.6)
    assert search_titles(app, QUERY) == ["Alpha", "Gamma", "Beta"]


def test_reranker_is_not_called_if_disabled_or_in_sql_mode_or_without_candidates(app, voyage):
    hits = app.search.search(QUERY, Options(), rerank=False).hits
    assert [(hit.title, hit.rerank_score) for hit in hits] == [(t, None) for t in FUSED_ORDER]
    assert search_titles(app, QUERY, mode="sql")
    assert not search_titles(app, QUERY, document_ids=())
    assert not voyage.rerank_requests


def test_reranker_gets_masked_texts_of_the_requested_edition_only(app, voyage):
    secret = "password=Tr0ub4dor3x"
    set_columns(app, ["Beta"], edition="6.5")
    set_columns(app, ["Alpha"], index_version=0, title=f"Alpha {secret}")
    query_scalar(
        app,
        f"UPDATE guide_chunks SET text = text || ' {secret}' FROM aem_guides "
        "WHERE id = guide_id AND index_version = 0 RETURNING id",
    )
    search_titles(app, f"{QUERY} {secret}", edition="cloud")
    [request] = voyage.rerank_requests
    assert sorted(text.split()[0] for text in request["documents"]) == ["Alpha", "Gamma"]
    assert "Tr0ub4dor3x" not in str(request)


def test_failures_give_fused_order_and_open_only_the_reranker_circuit(app, voyage):
    assert search_titles(app, QUERY)  # caches the query's vector
    voyage.enqueue_faults(HttpError(429), HttpError(400), HttpError(500))
    for cause in ("rate limit", "AEM_KB_RERANK_MODEL", "HTTP 500", "HTTP 500"):
        results = app.search.search(QUERY, Options())
        assert [hit.title for hit in results.hits] == FUSED_ORDER
        assert (results.degraded, results.weight) == (True, 0.7)
        assert "not reranked" in results.notes[0]
        assert cause in results.notes[0]
    assert len(voyage.rerank_requests) == 4
    assert app.search.search("another question about the cache", Options()).weight == 0.7


def test_invalid_scores_give_fused_order(app, voyage):
    for scores in ([0.5], [0.1, 0.2, 7], [0.1, 0.2, float("nan")]):
        voyage.rerank = lambda query, documents, scores=scores: scores
        results = app.search.search(QUERY, Options())
        assert ([hit.title for hit in results.hits], results.degraded) == (FUSED_ORDER, True)


def test_trickled_response_costs_one_timeout(app, make_app, voyage):
    limits = Limits(embedding=EmbeddingLimits(rerank_timeout_seconds=0.2))
    replica = make_app(replica_of=app, limits=limits)
    replica.search.search(QUERY, Options(), rerank=False)  # caches the query's vector
    voyage.handle = trickle_response
    assert "in time" in replica.search.search(QUERY, Options()).notes[0]
    assert replica.breakers.get("voyage rerank").opened_at


def test_answer_without_reranking_is_not_cached(app, make_app, voyage, claude):
    replica = make_app(replica_of=app, **claude.settings)
    replica.search.search(QUERY, Options())
    voyage.enqueue_faults(HttpError(503))
    assert [ask_question(replica, QUERY).cached for _ in range(3)] == [False, False, True]
