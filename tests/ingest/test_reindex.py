import pytest

from kb.aem.errors.storage import build_error_guide_text
from kb.core.errors import ServiceUnavailableError
from kb.embedding import LOCAL_MODEL
from kb.storage import vector_codec
from tests.fakes.voyage import HttpError
from tests.search.factories import (
    index_all,
    make_document,
    make_sections,
    query_scalar,
    search_hits,
    search_titles,
)
from tests.support.ingest import (
    override_job_limits,
)

VOYAGE_MODEL = "voyage-4-lite"
GUIDES = [
    make_document("Cars", make_sections("Change the tyres of an automobile.", "Check the oil.")),
    make_document("Soup", make_sections("Simmer the leeks.", "Add the cream.")),
]
ERROR_GUIDE = {
    "error_code": "E1",
    "title": "Stuck",
    "symptoms": "Nothing moves",
    "solution": "Push",
}


@pytest.fixture
def app(make_app, voyage):
    """Indexed with the local model, and then configured with a Voyage key."""
    local_app = make_app(limits=override_job_limits(reindex_batch_size=1))
    index_all(local_app, *GUIDES)
    local_app.error_guides.save_error_guides([ERROR_GUIDE])
    return make_app(replica_of=local_app, **voyage.settings)


def test_new_api_key_without_reindex_keeps_recorded_model(app, voyage):
    assert search_titles(app, "vehicle wheels", mode="semantic")[0] == "Cars"
    assert voyage.call_count == 0


def test_reindexed_vectors_equal_those_of_new_knowledge_base(app, make_app, voyage, cli):
    revision = app.database.get_revision()
    assert "Moved 4 chunks and 1 error guides" in cli(app, "reindex").stdout
    new_app = make_app(**voyage.settings)
    index_all(new_app, *GUIDES)
    reindexed_hits, expected_hits = (
        search_hits(instance, "simmer the leeks", mode="semantic") for instance in (app, new_app)
    )
    assert [hit.score for hit in reindexed_hits] == pytest.approx(
        [hit.score for hit in expected_hits]
    )
    assert reindexed_hits[0].title == "Soup"
    [expected] = app.embedders.get_embedder(VOYAGE_MODEL).embed_documents(
        [build_error_guide_text(*[*ERROR_GUIDE.values()][:3])]
    )
    stored = query_scalar(app, "SELECT vector_send(embedding) FROM error_guides")
    assert vector_codec.decode_vector(stored) == pytest.approx(expected)
    assert app.database.get_revision() != revision
    assert query_scalar(app, "SELECT count(*) FROM staged_vectors") == 0
    assert "already uses" in cli(app, "reindex").stdout


def test_interrupted_reindex_keeps_search_working_and_resumes(app, voyage):
    def fail_halfway(chunk_count, total):
        voyage.fault = HttpError(401) if (chunk_count, total) == (2, 4) else None

    with pytest.raises(ServiceUnavailableError):
        app.reindexer.reindex_embeddings(VOYAGE_MODEL, fail_halfway)
    assert app.embedders.get_recorded_model() == LOCAL_MODEL
    assert search_titles(app, "vehicle wheels", mode="semantic")[0] == "Cars"
    voyage.fault, text_count = None, len(voyage.texts)
    app.reindexer.reindex_embeddings(VOYAGE_MODEL)
    assert len(voyage.texts) - text_count == 3  # two chunks and the error guide


def test_guide_edited_during_reindex_gets_new_vectors(app):
    def edit_after_last_batch(chunk_count, total):
        if chunk_count == total:
            index_all(app, make_document("Cars", "Polish the bonnet."))

    app.reindexer.reindex_embeddings(VOYAGE_MODEL, edit_after_last_batch)
    assert search_hits(app, "cars polish the bonnet", mode="semantic")[0].semantic_score > 0.9


def test_search_restarts_when_model_changes_during_it(app, monkeypatch):
    local_embedder = app.embedders.get_embedder(LOCAL_MODEL)
    embed_query = local_embedder.embed_query
    monkeypatch.setattr(
        local_embedder,
        "embed_query",
        lambda text: app.reindexer.reindex_embeddings(VOYAGE_MODEL) and embed_query(text),
    )
    restarted_hits = search_hits(app, "simmer the leeks", mode="semantic")
    assert restarted_hits == search_hits(app, "simmer the leeks", mode="semantic")
    assert restarted_hits[0].title == "Soup"
