import json
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime

import pytest
from sqlalchemy import text

from kb.aem.owners import save_owners
from kb.connectors.export_detection import MANIFEST_NAME
from kb.core.limits import HelpdeskLimits, Limits
from kb.documents import catalog
from kb.documents.types import Document
from kb.import_export import export
from kb.import_export.manifest import read_manifest
from tests.fakes.voyage import HttpError
from tests.support import build_environment
from tests.support.ingest import (
    execute_sql,
    get_guides_by_path,
    is_searchable,
    make_html,
    make_markdown_files,
    write_files,
)

TABLE_QUERIES = [
    "SELECT source, path, origin, title, category, description, tags, url, content, modified_at,"
    " verified_by, verified_at, created_at, updated_at FROM aem_guides WHERE retired_at IS NULL",
    "SELECT source, path, content_hash, retired_at, verified_by, verified_at FROM guide_decisions",
    "SELECT page_path, owner_name, owner_email, team, origin FROM page_owners",
    "SELECT error_code, title, symptoms, solution, origin FROM error_guides",
    "SELECT name, kind, location, category, base_url, sync_interval FROM sources",
]


@pytest.fixture
def app(ingest_app):
    return ingest_app


def dump_tables(app):
    with app.database.connect() as connection:
        return [connection.execute(text(f"{query} ORDER BY 1, 2")).all() for query in TABLE_QUERIES]


def write_in_slack(app, content):
    guide = Document(
        source="slack",
        path="C1/17.3",
        origin="slack",
        title="../Über: 100% 日本語",
        content=f"---\ntitle: no front matter\n---\n{content}\r\n",
        category="Ops",
        tags=("a, b",),
        verified_by="Dana",
        verified_at="2026-01-02T03:04:05Z",
    )
    list(app.indexer.index_documents([guide]))
    with app.database.transaction() as connection:
        save_owners(
            connection, [{"page_path": "/content/a", "team": f"={content}", "origin": "slack"}]
        )
    row = {"error_code": "0404", "title": "Gone", "solution": content, "origin": "slack"}
    app.error_guides.save_error_guides([row])


@pytest.fixture
def populated_app(ingest, app, web, tmp_path):
    ingest(
        write_files(tmp_path / "docs", make_markdown_files("walrus", "heron")),
        "--base-url",
        "https://example.com",
    )
    web.pages["/a"] = make_html("Page")
    ingest(f"{web.url}/a", "--every", "1d")
    guide_id = get_guides_by_path(app)["heron.md"].id
    with app.database.transaction() as connection:
        catalog.remove_guide(connection, guide_id)
    write_in_slack(app, "ocelot")
    return app


@pytest.mark.parametrize("name", ["backup.zip", "backup"])
def test_restore_reproduces_all_exported_rows(
    cli, ingest, populated_app, make_app, voyage, tmp_path, name
):
    result = cli(populated_app, "export", tmp_path / name)
    assert "3 guides, 1 owner and 1 error guide" in result.stdout
    empty_app = make_app(**voyage.settings)

    assert ingest(tmp_path / name, on=empty_app)["added"] == 3

    assert dump_tables(empty_app) == dump_tables(populated_app)
    assert (is_searchable(empty_app, "ocelot"), is_searchable(empty_app, "heron")) == (True, False)
    assert ingest(tmp_path / "docs", on=empty_app)["updated"] == 0
    assert (is_searchable(empty_app, "walrus"), is_searchable(empty_app, "heron")) == (True, False)


def test_export_directory_is_restored_after_user_zips_it(
    cli, ingest, populated_app, make_app, voyage, tmp_path
):
    cli(populated_app, "export", tmp_path / "backup")
    empty_app = make_app(**voyage.settings)

    ingest(shutil.make_archive(tmp_path / "backup", "zip", tmp_path, "backup"), on=empty_app)

    assert dump_tables(empty_app) == dump_tables(populated_app)


def test_export_inside_ingested_directory_is_skipped(cli, ingest, populated_app, tmp_path):
    cli(populated_app, "export", tmp_path / "docs/backup.zip")
    cli(populated_app, "export", tmp_path / "docs/old/backup")

    report = ingest(tmp_path / "docs")

    assert [item["path"] for item in report["skipped"]] == ["backup.zip", "old/backup"]
    assert not is_searchable(populated_app, "heron")


def test_restore_keeps_rows_edited_in_slack_after_export(cli, ingest, populated_app, tmp_path):
    cli(populated_app, "export", tmp_path / "backup.zip")
    write_in_slack(populated_app, "stoat")
    before = dump_tables(populated_app)

    assert len(ingest(tmp_path / "backup.zip")["skipped"]) == 3
    assert dump_tables(populated_app) == before


def test_export_refuses_to_overwrite_existing_path(cli, app, tmp_path):
    write_files(tmp_path, {"a.zip": "mine", "directory/a": "mine"})
    assert "exists already" in cli(app, "export", tmp_path / "a.zip").stderr
    assert "exists already" in cli(app, "export", tmp_path / "directory").stderr
    assert "cannot be written" in cli(app, "export", tmp_path / "a.zip/below").stderr
    assert (tmp_path / "a.zip").read_text() == "mine"


def test_damaged_or_newer_export_changes_nothing(cli, populated_app, make_app, voyage, tmp_path):
    backup, empty_app = tmp_path / "backup", make_app(**voyage.settings)
    cli(populated_app, "export", backup)
    manifest = json.loads((backup / MANIFEST_NAME).read_text())
    unknown_source = manifest["sources"][0] | {"kind": "ftp"}

    def dump_manifest_with_file(file):
        return json.dumps(manifest | {"guides": [manifest["guides"][0] | {"file": file}]})

    for damaged, message in [
        (json.dumps(manifest | {"version": 3}), "format version 1 to 2"),
        (dump_manifest_with_file("../docs/walrus.md"), "damaged at guides.0.file"),
        (dump_manifest_with_file("guides/missing.md"), "missing.md is missing"),
        (json.dumps(manifest | {"owners": [{"page_path": 1}]}), "damaged at owners.0.page_path"),
        (json.dumps(manifest | {"owners": None}), "damaged at owners"),
        (json.dumps(manifest | {"sources": [unknown_source]}), "damaged at sources.0.kind"),
        ("[" * 100_000, "nests over 20 levels"),
        ("{", "not JSON"),
    ]:
        (backup / MANIFEST_NAME).write_text(damaged)
        assert message in cli(empty_app, "ingest", backup).stderr
    assert execute_sql(empty_app, "SELECT count(*) FROM page_owners") == 0


def test_export_omits_text_of_removed_synced_guide(populated_app, tmp_path):
    populated_app.exporter.write_export(tmp_path / "backup")
    contents = b"".join(file.read_bytes() for file in (tmp_path / "backup").rglob("*.*"))
    assert (b"about the walrus" in contents, b"about the heron" in contents) == (True, False)


@pytest.mark.parametrize("origin", ["slack", "upload"])
def test_retired_guide_without_synced_source_is_restored_with_its_text(
    ingest, app, make_app, voyage, tmp_path, origin
):
    identity = {"source": origin, "path": "a.md", "origin": origin}
    document = Document(title="Stoat", content="The only stoat.", category="Ops", **identity)
    [result] = app.indexer.index_documents([document])
    with app.database.transaction() as connection:
        catalog.retire_guide(connection, result.guide_id)
    app.exporter.write_export(tmp_path / "backup")
    restored_app = make_app(**voyage.settings)

    ingest(tmp_path / "backup", on=restored_app)

    assert list((tmp_path / "backup/guides").iterdir()) == []
    assert execute_sql(restored_app, "SELECT content FROM aem_guides") == document.content
    assert (dump_tables(restored_app), get_guides_by_path(restored_app)) == (dump_tables(app), {})


def test_export_masks_secrets_stored_by_older_version(cli, populated_app, voyage, tmp_path):
    secret = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
    execute_sql(
        populated_app, f"UPDATE aem_guides SET content = content || ' {secret}', index_version = 0"
    )
    execute_sql(populated_app, f"UPDATE error_guides SET solution = '{secret}'")
    execute_sql(populated_app, "UPDATE kb_state SET masking_version = 0")
    voyage.fault = HttpError(401)

    assert cli(populated_app, "export", tmp_path / "backup").exit_code == 0

    contents = b"".join(file.read_bytes() for file in (tmp_path / "backup").rglob("*.*"))
    assert (b"about the walrus" in contents, secret.encode() in contents) == (True, False)


def test_restore_preserves_upload_date_and_long_error_guide(
    cli, ingest, app, make_app, voyage, tmp_path
):
    upload = {"source": "upload-1", "path": "a.md", "origin": "upload", "category": "Ops"}
    list(app.indexer.index_documents([Document(title="Old", content="Still true.", **upload)]))
    with app.database.transaction() as connection:
        connection.execute(text("UPDATE aem_guides SET updated_at = '2021-03-04T00:00Z'"))
    solution = "Restart the node. " * 2000 + "Done."
    app.error_guides.save_error_guides(
        [{"error_code": "503", "title": "Down", "solution": solution}]
    )
    assert cli(app, "export", tmp_path / "backup").exit_code == 0
    restored_app, imported_app = make_app(**voyage.settings), make_app(**voyage.settings)

    ingest(tmp_path / "backup", on=restored_app)
    cli(imported_app, "import", "errors", tmp_path / "backup/errors.xlsx")

    assert get_guides_by_path(restored_app)["a.md"].updated_at == datetime(2021, 3, 4, tzinfo=UTC)
    for target in (restored_app, imported_app):
        assert execute_sql(target, "SELECT solution FROM error_guides") == solution


def write_format_1_export(directory):
    """Write one active and one removed guide, as format 1 stored them."""
    guides = [
        {"file": f"guides/{name}.md", "source": "wiki", "path": f"{name}.md", "origin": "folder"}
        | {"title": name, "category": "Ops", "description": "", "tags": ["a"], "url": None}
        | {"fingerprint": "0a", "modified_at": "2024-01-02T03:04:05Z", "retired_at": retired_at}
        | {"verified_by": "Dana", "verified_at": "2025-01-02T03:04:05Z"}
        for name, retired_at in [("walrus", None), ("heron", "2025-06-07T00:00:00Z")]
    ]
    source = {"name": "wiki", "kind": "folder", "location": "/srv/wiki", "category": None}
    owner = {"page_path": "/content/a", "owner_name": "Zoë", "owner_email": "", "team": "Web"}
    manifest = {
        "version": 1,
        "sources": [source | {"base_url": None, "every": "P1D", "unconfirmed": 0}],
        "guides": guides,
        "owners": [owner | {"origin": "slack"}],
        "error_guides": [],
    }
    write_files(directory / "guides", make_markdown_files("walrus", "heron"))
    return write_files(directory, {MANIFEST_NAME: "\ufeff" + json.dumps(manifest, indent=2)})


def test_format_1_export_is_restored_completely(ingest, app, tmp_path):
    assert ingest(write_format_1_export(tmp_path / "backup"))["added"] == 2

    [(path, guide)] = get_guides_by_path(app).items()
    assert (path, guide.content, guide.tags) == (
        "walrus.md",
        make_markdown_files("walrus")[path],
        ["a"],
    )
    assert (guide.verified_by, guide.authority, guide.is_date_known) == ("Dana", "team", False)
    assert execute_sql(app, "SELECT min(modified_at) FROM aem_guides").year == 2024
    assert execute_sql(app, "SELECT max(retired_at) FROM aem_guides") == datetime(
        2025, 6, 7, tzinfo=UTC
    )
    assert execute_sql(app, "SELECT owner_name || ' ' || origin FROM page_owners") == "Zoë slack"
    assert execute_sql(app, "SELECT sync_interval FROM sources").days == 1


def test_format_1_text_is_upgraded_on_restore(ingest, app, tmp_path):
    backup = write_format_1_export(tmp_path / "backup")
    manifest = (backup / MANIFEST_NAME).read_text().replace('"walrus.md"', '"walrus.txt"')
    write_files(
        backup, {MANIFEST_NAME: manifest, "guides/walrus.md": "Run:\n\n    ls my\\_site/\\*\n"}
    )
    ingest(backup)
    assert "ls my_site/*" in get_guides_by_path(app)["walrus.txt"].content


def test_format_1_url_token_is_not_restored(ingest, app, tmp_path):
    backup = write_format_1_export(tmp_path / "backup")
    manifest = json.loads((backup / MANIFEST_NAME).read_text("utf-8-sig"))
    path = "a?access_token=" + "Zq81xKp2" * 3
    url = f"https://example.com/{path}"
    manifest["sources"][0] |= {"name": url, "location": url, "kind": "web"}
    manifest["guides"][0] |= {"source": url, "url": url, "path": path, "origin": "web"}
    ingest(write_files(backup, {MANIFEST_NAME: json.dumps(manifest)}))
    assert "Zq81xKp2" not in str(dump_tables(app))
    assert get_guides_by_path(app)["a"].source == execute_sql(app, "SELECT name FROM sources")


def test_guides_whose_urls_differ_only_in_token_are_restored_once_per_text(ingest, app, tmp_path):
    backup = write_format_1_export(tmp_path / "backup")
    manifest = json.loads((backup / MANIFEST_NAME).read_text("utf-8-sig"))
    template = manifest["guides"][0] | {"origin": "web"}
    manifest["guides"] = []
    for index, name in enumerate(["walrus", "walrus", "heron"]):
        path = f"get?access_token={'Zq81xKp2' * 3}{index}"
        identity = {"source": f"https://example.com/{path}", "path": path}
        manifest["guides"].append(template | identity | {"file": f"guides/{name}.md"})
    write_files(backup, {MANIFEST_NAME: json.dumps(manifest)})

    for _ in range(2):
        ingest(backup)
        contents = [guide.content for guide in get_guides_by_path(app).values()]
        assert sorted(contents) == sorted(make_markdown_files("walrus", "heron").values())
    assert "Zq81xKp2" not in str(dump_tables(app))


def test_removed_guide_stays_removed_when_embedder_fails(cli, app, voyage, tmp_path):
    backup = write_format_1_export(tmp_path / "backup")
    voyage.fault = HttpError(401)
    assert cli(app, "ingest", backup).exit_code == 1
    assert (
        execute_sql(app, "SELECT path FROM aem_guides WHERE retired_at IS NOT NULL") == "heron.md"
    )
    assert get_guides_by_path(app) == {}


def test_owners_are_exported_and_restored_in_bounded_memory(app, make_app, tmp_path):
    # `max_restored_guide_bytes` must not apply to the manifest, which is far larger.
    limits = Limits(
        helpdesk=HelpdeskLimits(max_restored_guide_bytes=1000, restore_owner_batch_size=100)
    )
    app.exporter.write_export(tmp_path / "empty")  # so that imports are not measured
    owners = ({"page_path": f"/content/{'p' * 900}/{n}", "team": "Web"} for n in range(5000))
    with app.database.transaction() as connection:
        save_owners(connection, owners)
    restored_app, backup = make_app(limits=limits), tmp_path / "backup"

    tracemalloc.start()
    try:
        app.exporter.write_export(backup)
        restored_app.restorer.restore_export(backup, read_manifest(backup), print)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert dump_tables(restored_app) == dump_tables(app)
    assert peak_bytes < (backup / MANIFEST_NAME).stat().st_size


KILL_DURING_EXPORT = """
import os, shutil, signal, sys
from bot.cli import main
shutil.make_archive = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(["export", sys.argv[1]])
"""


def test_export_deletes_temporary_directory_of_killed_export(app, tmp_path):
    command = [sys.executable, "-c", KILL_DURING_EXPORT, tmp_path / "backup.zip"]
    process = subprocess.run(command, env=os.environ | build_environment(app.settings), check=False)
    assert process.returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob(".export-*/export/guides"))) == 1
    write_files(tmp_path, {".export-no_lock_/export/a.md": "old", ".export-my_notes/a.md": "mine"})

    with export._create_temporary_directory(tmp_path) as active_directory:
        app.exporter.write_export(tmp_path / "backup.zip")
        remaining_names = {entry.name for entry in tmp_path.iterdir()}

    assert remaining_names == {"backup.zip", ".export-my_notes", active_directory.parent.name}


def test_manifest_keeps_released_field_names_of_sources(populated_app, tmp_path):
    populated_app.exporter.write_export(tmp_path / "backup")
    sources = json.loads((tmp_path / "backup" / MANIFEST_NAME).read_text())["sources"]
    released_fields = ["name", "kind", "location", "category", "base_url", "every", "unconfirmed"]
    expected_fields = {*released_fields, "requires_credentials", "authority", "edition"}
    assert [set(source) for source in sources] == [expected_fields] * 2
