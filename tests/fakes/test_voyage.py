import numpy as np
import pytest
import voyageai

from tests.fakes.voyage import FakeVoyage


@pytest.fixture(scope="module")
def client():
    with FakeVoyage() as voyage:
        settings = voyage.settings
        yield voyageai.Client(settings["voyage_api_key"], base_url=settings["voyage_base_url"])


def test_texts_with_common_words_have_similar_vectors(client):
    texts = ["publish a page", "Publish the page now", "reset my password"]
    query, related, unrelated = np.array(client.embed(texts, "voyage-4-lite").embeddings)
    assert query.shape == (1024,)
    assert query @ related > 0.5 > 0.2 > query @ unrelated


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"texts": ["a"] * 1001}, "batch size"),
        ({"texts": ["a", ""]}, "empty"),
        ({"texts": ["a" * 90_000] * 5, "model": "voyage-4-large"}, "at most 120000"),
        ({"texts": ["a" * 100_000], "truncation": False}, "too many tokens"),
        ({"model": "voyage-9"}, "not supported"),
        ({"input_type": "passage"}, "input_type"),
        ({"output_dimension": 384}, "output_dimension"),
    ],
)
def test_request_that_voyage_rejects_is_rejected(client, overrides, reason):
    with pytest.raises(voyageai.error.InvalidRequestError, match=reason):
        client.embed(**{"texts": ["a"], "model": "voyage-4-lite", **overrides})


def test_rerank_returns_top_documents_in_descending_order(client):
    documents = ["reset my password", "Publish a page now", "a page"]
    results = client.rerank("publish a page", documents, "rerank-3", top_k=2).results
    assert [(result.index, result.relevance_score) for result in results] == [(1, 1), (2, 2 / 3)]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"documents": []}, "1 to 1000"),
        ({"documents": ["a"] * 1001}, "1 to 1000"),
        ({"documents": ["a", ""]}, "empty"),
        ({"query": ""}, "non-empty"),
        ({"query": "a" * 25_000, "truncation": False}, "too many tokens"),
        ({"query": "a" * 24_000, "documents": ["a"] * 75}, "at most 600000"),
        ({"model": "voyage-4"}, "not supported"),
        ({"top_k": 0}, "top_k"),
    ],
)
def test_rerank_request_that_voyage_rejects_is_rejected(client, overrides, reason):
    with pytest.raises(voyageai.error.InvalidRequestError, match=reason):
        client.rerank(**{"query": "a", "documents": ["a"], "model": "rerank-3", **overrides})
