from dataclasses import replace
from datetime import UTC, datetime

import pytest

from kb.core.errors import NotFoundError, ServiceUnavailableError
from kb.core.limits import IndexingLimits, Limits
from kb.documents import catalog
from tests.documents.helpers import delete_guides, restore_guide, retire_guide
from tests.fakes.voyage import HttpError
from tests.search.factories import (
    index_all,
    make_document,
    make_sections,
    query_scalar,
    search_hits,
    search_titles,
)

RUNBOOK = make_document(
    "Runbook", make_sections("Flush the cache.", "Restart the queue.", "Call the zebra.")
)


@pytest.fixture
def app(make_app, voyage):
    return make_app(**voyage.settings)


def list_categories(app):
    with app.database.connect() as connection:
        return catalog.list_categories(connection)


def index_and_get_changes(app, *documents):
    return [result.change for result in index_all(app, *documents)]


def test_unchanged_document_is_not_embedded_and_keeps_the_revision(app, voyage):
    assert index_and_get_changes(app, RUNBOOK) == ["added"]
    call_count, revision = voyage.call_count, app.database.get_revision()
    touched = replace(RUNBOOK, modified_at=datetime.now(UTC), is_date_known=False)
    assert index_and_get_changes(app, touched) == ["unchanged"]
    assert (voyage.call_count, app.database.get_revision()) == (call_count, revision)


def test_only_changed_chunks_are_embedded(app, voyage):
    [added] = index_all(app, RUNBOOK)
    text_count = len(voyage.texts)
    content = make_sections("Wake the owl.") + "\n\n" + RUNBOOK.content
    [updated] = index_all(app, replace(RUNBOOK, content=content, category="Ops"))
    assert (updated.change, updated.guide_id) == ("updated", added.guide_id)
    [embedded] = voyage.texts[text_count:]
    assert embedded.startswith("Runbook > Part\nPart Wake the owl.")
    assert list_categories(app) == ["Ops"]


@pytest.mark.parametrize("mode", ["sql", "semantic", "hybrid"])
def test_removed_text_and_deleted_guides_are_not_found(app, mode):
    def is_found(word):
        return any(word in hit.text for hit in search_hits(app, word, mode=mode, floor=0))

    [added] = index_all(app, RUNBOOK)
    assert is_found("zebra")
    index_all(app, replace(RUNBOOK, content=make_sections("Flush the cache.")))
    assert (is_found("zebra"), is_found("Flush")) == (False, True)
    assert delete_guides(app, [added.guide_id]) == 1
    assert not is_found("Flush")


def test_failed_document_keeps_its_old_version_and_others_are_indexed(app):
    index_all(app, RUNBOOK)
    emptied, long_path, valid = index_all(
        app,
        replace(RUNBOOK, content="<!-- -->"),
        make_document("A", "a", path="a" * 3000),
        make_document("B", "b"),
    )
    assert (emptied.error, long_path.change, valid.change) == (
        "The document contains no text.",
        "failed",
        "added",
    )
    assert search_titles(app, "zebra", mode="sql") == ["Runbook"]


def test_embedder_outage_raises_and_changes_nothing(app, voyage):
    index_all(app, RUNBOOK)
    voyage.fault = HttpError(401)
    with pytest.raises(ServiceUnavailableError):
        index_all(app, replace(RUNBOOK, content="Something else."))
    assert search_titles(app, "zebra", mode="sql") == ["Runbook"]


def test_secrets_and_nul_bytes_reach_neither_the_model_nor_the_database(app, voyage):
    index_all(
        app,
        make_document(
            "Log\0in", "Run curl -u admin:Tr0ub4dor3x \0now \ud800", tags=("a\0",), path="p"
        ),
    )
    [hit] = search_hits(app, "login", mode="sql")
    stored = query_scalar(app, "SELECT content FROM aem_guides")
    assert "curl" in hit.text
    assert "Tr0ub4dor3x" not in " ".join([hit.text, stored, *voyage.texts])


def test_repeated_identity_yields_ordered_results_and_stores_the_last_version(app):
    other = replace(RUNBOOK, content="Another text.")
    assert index_and_get_changes(app, RUNBOOK, other, RUNBOOK, RUNBOOK) == [
        "added",
        "updated",
        "updated",
        "unchanged",
    ]
    assert search_titles(app, "zebra", mode="sql") == ["Runbook"]


def test_input_is_consumed_only_a_few_batches_ahead_of_the_results(make_app, voyage):
    app = make_app(limits=Limits(indexing=IndexingLimits(max_batch_documents=2)), **voyage.settings)
    documents = (make_document(f"Guide {number}", "Text.") for number in range(100))
    assert next(app.indexer.index_documents(documents)).path == "Guide 0.md"
    assert len(list(documents)) >= 90


def test_retired_guide_is_searchable_after_restore_or_content_change(app):
    [added] = index_all(app, RUNBOOK)
    retire_guide(app, added.guide_id)
    assert index_and_get_changes(app, RUNBOOK, replace(RUNBOOK, category="Ops")) == [
        "unchanged",
        "updated",
    ]
    assert (search_titles(app, "zebra"), list_categories(app)) == ([], [])
    restore_guide(app, added.guide_id)
    assert search_titles(app, "zebra") == ["Runbook"]
    retire_guide(app, added.guide_id)
    index_all(app, replace(RUNBOOK, content="A new zebra."))
    assert search_titles(app, "zebra") == ["Runbook"]
    for action in (retire_guide, restore_guide):
        with pytest.raises(NotFoundError):
            action(app, 999)


def test_verification_is_kept_until_the_content_changes(app):
    index_all(app, replace(RUNBOOK, verified_by="Ada", verified_at=datetime.now(UTC)))
    assert index_and_get_changes(app, RUNBOOK, replace(RUNBOOK, category="Ops")) == [
        "unchanged",
        "updated",
    ]
    assert search_hits(app, "zebra")[0].verified_by == "Ada"
    index_all(app, replace(RUNBOOK, content="A new zebra."))
    assert search_hits(app, "zebra")[0].verified_by is None


@pytest.mark.parametrize("fingerprint", ["new", None])
def test_fingerprint_is_updated_for_an_unchanged_document(app, fingerprint):
    index_all(app, replace(RUNBOOK, fingerprint="old"))
    assert index_and_get_changes(app, replace(RUNBOOK, fingerprint=fingerprint)) == ["unchanged"]
    assert query_scalar(app, "SELECT fingerprint FROM aem_guides") == fingerprint
