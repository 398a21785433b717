import json
import re
import shutil
from dataclasses import replace

import pytest
from sqlalchemy import text

from kb.aem.owners import save_owners
from kb.core.resources import FIXTURES_DIRECTORY
from kb.documents.types import Document
from kb.import_export import sample

FULL_COUNTS = sample.SampleCounts(guides=33, owners=20, error_guides=13)


@pytest.fixture
def voyage_app(make_app, voyage):
    return make_app(**voyage.settings)


def query_column(app, query):
    with app.database.connect() as connection:
        return connection.scalars(text(query)).all()


def test_sample_contains_data_for_demo_questions(sample_app):
    assert set(query_column(sample_app, "SELECT category FROM aem_guides")) == {
        "AEM Authoring",
        "Access Management",
        "Workflows",
        "Troubleshooting",
    }
    assert sample_app.owners.find_owner("/content/site/en/home").team == "Marketing"
    for code in ("404", "403", "500", "REPL_001"):
        assert sample_app.error_guides.find_error_guides(code)[0].error_code == code


def test_sample_uses_only_example_domains():
    contents = "".join(file.read_text("utf-8") for file in FIXTURES_DIRECTORY.rglob("*.*"))
    hosts = re.findall(r"(?:\w@|https?://)([\w.-]+\w)", contents)
    assert hosts
    assert [host for host in hosts if not f".{host}".endswith(".example.com")] == []


def test_second_load_embeds_and_changes_nothing(voyage_app, voyage):
    assert voyage_app.sample_data.load() == FULL_COUNTS
    before = voyage.call_count, voyage_app.database.get_revision()
    assert voyage_app.sample_data.load() == FULL_COUNTS
    assert (voyage.call_count, voyage_app.database.get_revision()) == before


def test_newer_sample_replaces_older(voyage_app, tmp_path):
    voyage_app.sample_data.load()
    newer_directory = shutil.copytree(FIXTURES_DIRECTORY, tmp_path / "fixtures")
    (newer_directory / "guides/workflows/launches.md").unlink()
    (newer_directory / "owners.csv").write_text("page_path,team\n/content/new,Newcomers\n")
    (newer_directory / "errors.yaml").write_text(
        "- {error_code: '404', title: Page not found, symptoms: Gone, solution: Publish it}"
    )
    replace(voyage_app.sample_data, fixtures_directory=newer_directory).load()
    assert query_column(voyage_app, "SELECT solution FROM error_guides") == ["Publish it"]
    assert voyage_app.sample_data.remove() == sample.SampleCounts(FULL_COUNTS.guides - 1, 1, 1)


def test_user_rows_survive_load_and_removal(voyage_app):
    app, path = voyage_app, "authoring/create-a-page.md"
    user_fields = {"title": "Ours", "content": "Our way.", "category": "Ours"}
    list(
        app.indexer.index_documents(
            [Document(source="sample", path=path, origin="slack", **user_fields)]
        )
    )
    app.error_guides.save_error_guides(
        [{"error_code": "404", "title": "Page not found", "solution": "Ours"}]
    )
    with app.database.transaction() as connection:
        save_owners(connection, [{"page_path": "/content/site/en", "team": "Ours"}])

    loaded_counts = app.sample_data.load()
    assert app.owners.find_owner("/content/site/en/home").team == "Ours"
    assert app.owners.find_owner("/content/site/en-gb").team == "UK Web"
    assert app.sample_data.remove() == loaded_counts
    assert query_column(app, "SELECT title FROM aem_guides") == ["Ours"]
    assert query_column(app, "SELECT team FROM page_owners") == ["Ours"]
    assert query_column(app, "SELECT solution FROM error_guides") == ["Ours"]


def test_load_sample_command_loads_and_removes_all_rows(voyage_app, cli):
    load_result = cli(voyage_app, "load-sample")
    assert (load_result.exit_code, voyage_app.embedders.get_recorded_model()) == (
        0,
        "voyage-4-lite",
    )
    assert "fictional sample: 33 guides" in load_result.stdout

    removal_result = cli(voyage_app, "load-sample", "--remove", "--json")
    assert sample.SampleCounts(**json.loads(removal_result.stdout)) == FULL_COUNTS
    assert query_column(voyage_app, "SELECT text FROM guide_chunks") == []
    assert voyage_app.embedders.get_recorded_model() is None
