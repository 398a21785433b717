import pytest

from kb.core.limits import Limits, SearchLimits
from kb.search.backends.postgres import keyword
from kb.search.filters import SearchFilter
from kb.search.options import Options
from kb.search.query import Query
from tests.search.factories import (
    index_all,
    make_document,
    search_titles,
    set_columns,
)


@pytest.fixture
def app(make_app, voyage):
    return make_app(**voyage.settings)


def test_filters_apply_to_keywords_and_exact_matches(app):
    first, _ = index_all(
        app,
        make_document("A", "See CODE_123 now."),
        make_document("B", "See CODE_123.", category="Ops"),
    )
    for query in ("see", "CODE_123", '"see code"'):
        assert search_titles(app, query, mode="sql", category="Ops") == ["B"]
        assert search_titles(app, query, mode="sql", document_ids=(first.guide_id, 2**70)) == ["A"]
        assert search_titles(app, query, category="Ops", document_ids=(first.guide_id,)) == []


def test_edition_excludes_only_guides_of_the_other_edition(app):
    titles = ["Classic", "Cloud", "Unlabelled"]
    index_all(app, *(make_document(title, f"See CODE_123 {title}.") for title in titles))
    set_columns(app, ["Classic"], edition="6.5")
    set_columns(app, ["Cloud"], edition="cloud")
    for query in ("see", "CODE_123", '"see code"'):
        for mode in ("sql", "hybrid", "semantic"):
            options = Options(mode=mode, edition="cloud", top=1, floor=0)
            results = app.search.search(query, options, additional_document_count=5)
            documents = [*results.hits, *results.additional_documents]
            assert {(document.title, document.edition) for document in documents} == {
                ("Cloud", "cloud"),
                ("Unlabelled", None),
            }
    assert len(search_titles(app, "see", mode="sql")) == 3


@pytest.mark.parametrize("limits", [Limits(search=SearchLimits(max_posting_rows=1))])
def test_exclusion_keeps_postings_budget_and_skips_terms_of_excluded_guides(app):
    index_all(
        app,
        make_document("Old", "Felix quickstart queue page."),
        make_document("New", "Pipeline queue page."),
        make_document("Any", "Some page."),
    )
    set_columns(app, ["Old"], edition="6.5")

    def load_scorer(query, **conditions):
        with app.database.connect() as connection:
            return keyword.load_scorer(
                connection,
                Query.parse(query),
                SearchFilter(**conditions),
                app.limits.search,
                is_keyword_only=False,
            )

    assert load_scorer("pipeline queue page", edition="cloud").unread_terms == {"page"}
    assert not load_scorer("pipeline queue page", category="General").unread_terms
    assert len(load_scorer("felix quickstart queue", edition="cloud").select_candidates(5, 1)) == 1
