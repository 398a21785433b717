"""Ranking with the real local model. These tests are read-only, so they share one database."""

import pytest
from sqlalchemy import event

from kb.app import Application
from kb.core.errors import InvalidInputError
from kb.core.settings import Settings
from kb.search.options import Options
from tests.search.factories import index_all, make_document, search_hits, search_titles

MODES = ["sql", "semantic", "hybrid"]
ADDITIONAL_DOCUMENTS = [
    make_document("Lunar notes", "The telescope logged ZXQ_4471 at dusk. Its rota is in the shed."),
    make_document(
        "Storage", "Images live under /content/dam/brandx/logos, dated by cq:lastTouched."
    ),
    make_document("Discounts", "Give 50% off with the code a_b, says C:\\temp\\it's.txt."),
    make_document("Wrapped", "Use the **blue** lever\nby the door."),
    make_document(
        "Shuffled", "The lever is blue. Blue, by the door, the lever. Blue door, blue lever."
    ),
    make_document("Seiten veröffentlichen", "So ändern Sie die Größe der Überschrift."),
    make_document("Créer un élément", "L’éditeur propose un modèle de référence."),
    make_document("公開の手順", "ページを公開するには、ツールバーのボタンを押します。"),
    make_document("Quokka", "A small animal of the islands."),
    make_document("Animals", "A small quokka of the islands."),
    make_document("Tagged", "Nothing in particular.", tags=("wombat",)),
]


@pytest.fixture(scope="module")
def app(servers, databases):
    database_name = databases.create(sample=True)
    app = Application(Settings(database_url=servers.get_database_url(database_name)))
    index_all(app, *ADDITIONAL_DOCUMENTS)
    yield app
    app.close()
    databases.drop(database_name)


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_paraphrase_finds_guide(app, mode):
    assert search_titles(app, "make a new page", mode=mode)[0] == "Create a page"


def test_keyword_search_matches_subset_of_query_words(app):
    assert (
        search_titles(app, "where is the telescope rota for my grandmother", mode="sql")[0]
        == "Lunar notes"
    )


@pytest.mark.parametrize("mode", ["sql", "hybrid"])
@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("/content/dam/brandx", "Storage"),
        ("brandx logos", "Storage"),
        ("cq:lastTouched", "Storage"),
        ("last touched", "Storage"),
        ("astTouch", "Storage"),
        ("grosse der uberschrift", "Seiten veröffentlichen"),
        ("editeur modele", "Créer un élément"),
        ("ページを公開する方法", "公開の手順"),
        ("押", "公開の手順"),
        ("quokka", "Quokka"),
        ("wombat", "Tagged"),
        ('"blue lever by the door"', "Wrapped"),
        ("“BLUE LEVER BY”", "Wrapped"),
        ('"50% off"', "Discounts"),
        ('"C:\\temp\\it\'s"', "Discounts"),
    ],
)
def test_keyword_match_ranks_expected_guide_first(app, query, title, mode):
    assert search_titles(app, query, mode=mode)[:1] == [title]


@pytest.mark.parametrize("query", ['"5_% off"', '"Give%code"', '"lever blue"', '"G.ve 50"'])
def test_phrase_with_wildcards_or_other_word_order_is_not_exact_match(app, query):
    assert not any(hit.exact for hit in search_hits(app, query, mode="sql"))


@pytest.mark.parametrize("fusion", ["weighted", "rrf"])
def test_rare_identifier_outranks_higher_semantic_score(app, fusion):
    first, second, *_ = search_hits(
        app, "how do I publish a page when I see ZXQ_4471", fusion=fusion
    )
    assert (first.title, first.exact) == ("Lunar notes", True)
    assert "ZXQ_4471" in first.matched_terms
    assert second.semantic_score > first.semantic_score


@pytest.mark.parametrize("mode", MODES)
def test_typos_are_corrected_and_listed_in_notes(app, mode):
    results = app.search.search("publsh a pgae", Options(mode=mode))
    assert results.hits == search_hits(app, "publish a page", mode=mode)
    assert results.notes == ('Read "publsh" as "publish".', 'Read "pgae" as "page".')


def test_off_topic_query_has_no_hits_unless_floor_is_zero(app):
    results = app.search.search("What's for lunch in the cafeteria?", Options())
    assert (results.hits, results.notes) == ((), ())
    assert len(search_hits(app, "What's for lunch in the cafeteria?", floor=0)) == 5


@pytest.mark.parametrize(
    ("options", "weight"),
    [
        ({}, 0.7),
        ({"mode": "semantic"}, 1),
        ({"mode": "semantic", "weight": 0.5}, 0.5),
        ({"mode": "sql", "weight": 0.5}, 0),
    ],
)
def test_score_is_weighted_by_effective_weight(app, options, weight):
    results = app.search.search("publish a page", Options(floor=0, **options))
    blended_scores = [
        weight * hit.semantic_score + (1 - weight) * hit.keyword_score for hit in results.hits
    ]
    assert results.weight == weight
    assert [hit.score for hit in results.hits] == pytest.approx(
        sorted(blended_scores, reverse=True)
    )
    assert [sum(hit.score_parts) for hit in results.hits] == pytest.approx(blended_scores)
    assert len({hit.guide_id for hit in results.hits}) == 5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "query",
    [
        "publish\0 \ud800",
        "publish & !(a | b):* <-> 'x",
        "publish'; DROP TABLE x; -- %(a)s {b} :c \\",
    ],
)
def test_operators_and_control_characters_are_treated_as_text(app, query, mode):
    assert any("publish" in hit.text.lower() for hit in search_hits(app, query, mode=mode, floor=0))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("query", ["what is it", "🎉🎉", "_", "???", '""', "\\"])
def test_query_without_words_adds_note(app, query, mode):
    assert "no words" in app.search.search(query, Options(mode=mode)).notes[0]


@pytest.mark.parametrize("query", ["", " \n", "\0"])
def test_empty_query_is_rejected(app, query):
    with pytest.raises(InvalidInputError, match="nothing to search for"):
        search_hits(app, query)


@pytest.mark.parametrize("repeated_text", ["publish a page ", "x", "a/b.", '"ab" ', "公開"])
def test_long_query_is_truncated_with_note(app, repeated_text):
    results = app.search.search(
        "publish a page " + repeated_text * (40_000 // len(repeated_text)), Options(floor=0)
    )
    assert results.hits
    assert "Only the first 2,000 characters" in results.notes[-1]


def test_options_in_query_override_defaults(app):
    defaults = Options(mode="sql", top=9, floor=0.3)
    query, options = app.search.parse_query("publish top:2 category:workflows", defaults)
    assert query == "publish"
    assert options == Options(mode="sql", top=2, floor=0.3, category="Workflows")


@pytest.mark.parametrize("mode", MODES)
def test_additional_documents_leave_hits_unchanged_and_cost_no_statement(app, mode):
    statements = []

    def record_statement(connection, cursor, statement, *arguments):
        statements.append(statement)

    event.listen(app.database.engine, "before_cursor_execute", record_statement)
    plain_results = app.search.search("publish a page", Options(mode=mode))
    statement_count = len(statements)
    results = app.search.search("publish a page", Options(mode=mode), additional_document_count=8)
    event.remove(app.database.engine, "before_cursor_execute", record_statement)

    assert len(statements) == 2 * statement_count > 0
    assert (results.hits, plain_results.additional_documents) == (plain_results.hits, ())
    listed_ids = {document.guide_id for document in results.additional_documents}
    assert len(listed_ids - {hit.guide_id for hit in results.hits}) == 8
    scores = [document.score for document in results.additional_documents]
    assert scores == sorted(scores, reverse=True)
