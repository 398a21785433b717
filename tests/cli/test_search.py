import json
from datetime import UTC, datetime

import pytest

from tests.search.factories import index_all, make_document, set_columns


@pytest.fixture
def app(make_app):
    app = make_app()
    index_all(
        app,
        make_document("Cars", "Change the tyres of an automobile. \x1b[31m", path="garage/cars.md"),
        make_document("Soup", "Simmer the leeks, and add the cream.", category="Kitchen"),
    )
    return app


def test_search_prints_scores_and_matched_terms(app, cli):
    stdout = cli(app, "search", "changing tyres").stdout
    assert "1. Cars" in stdout
    assert "keyword 1.00  semantic 0." in stdout
    assert "matched: changing, tyres" in stdout
    assert "\x1b" not in stdout


def test_rrf_score_is_not_printed_as_percentage(app, cli):
    stdout = cli(app, "search", "tyres fusion:rrf").stdout
    assert f"score {1 / 61:.4f}" in stdout
    assert "%" not in stdout


def test_search_with_options_prints_json(app, cli):
    output = json.loads(
        cli(app, "search", "--json", "category:kitchen cream tyres mode:sql").stdout
    )
    [hit] = output["results"]
    assert (hit["title"], hit["source"], hit["score"]) == ("Soup", "/docs/Soup.md", 1)
    assert {"text", "place", "keyword_score", "semantic_score"} <= hit.keys()


def test_search_prints_labels_and_only_known_dates(app, cli):
    modified_at = datetime(2026, 3, 4, 12, tzinfo=UTC)
    set_columns(app, ["Cars"], authority="vendor", edition="6.5", modified_at=modified_at)
    assert "   vendor, AEM 6.5\n" in cli(app, "search", "tyres").stdout
    set_columns(app, ["Cars"], is_date_known=True)
    assert "vendor, AEM 6.5, updated 2026-03-04" in cli(app, "search", "edition:6.5 tyres").stdout
    stdout = cli(app, "search", "tyres edition:cloud").stdout
    assert "Cars" not in stdout
    assert "edition:cloud" in stdout
