"""The authority, edition and date of ingested documents."""

import json
import os
from datetime import UTC, datetime

import pytest
from sqlalchemy import text

from kb.core.errors import InvalidInputError
from kb.helpdesk.guide_review import list_stale_guides
from kb.import_export.manifest import ExportedGuide
from kb.storage.migrations import migrate_schema
from tests.support.ingest import (
    execute_sql,
    get_change_counts,
    get_guides_by_path,
    make_html,
    submit_upload,
    wait_until_finished,
    write_files,
)

FILES = {
    "plain.md": "# Walrus\n\nIt has tusks.",
    "cloud.md": "---\nedition: cloud\nupdated: 2026-03-04\n---\n# Heron\n\nIt wades.",
    "both.md": "---\nversion: 6.5, cloud-service\n---\n# Stoats on AEM 6.5\n\nThey hunt.",
    "title.md": "# Otters on AEMaaCS\n\nThey swim.",
}


def get_labels(app):
    guides = get_guides_by_path(app)
    [authority] = {guide.authority for guide in guides.values()}
    return authority, [guides[path].edition for path in FILES]


def test_changed_options_relabel_unchanged_documents_without_embedding(
    ingest, cli, app, voyage, tmp_path
):
    ingest(write_files(tmp_path, FILES))
    assert get_labels(app) == ("team", [None, "cloud", None, "cloud"])
    call_count, revision = voyage.call_count, app.database.get_revision()

    outcome = ingest(tmp_path, "--authority", "Vendor", "--edition", "AEM 6.5")

    assert (outcome["relabeled"], get_change_counts(outcome)) == (4, [0, 0, 4, 0])
    assert get_labels(app) == ("vendor", ["6.5", "cloud", None, "6.5"])
    assert voyage.call_count == call_count
    assert app.database.get_revision() != revision

    assert ingest(write_files(tmp_path, {"plain.md": "# Walrus\n\nIt dives."}))["relabeled"] == 0
    assert get_labels(app) == ("vendor", ["6.5", "cloud", None, "6.5"])
    [source] = json.loads(cli(app, "list", "--json").stdout)["sources"]
    assert (source["authority"], source["edition"]) == ("vendor", "6.5")
    assert " vendor " in cli(app, "list").stdout

    assert ingest(tmp_path, "--edition", "any")["relabeled"] == 2
    assert get_labels(app) == ("vendor", [None, "cloud", None, "cloud"])


def test_invalid_label_is_rejected_and_source_is_not_saved(cli, app, tmp_path):
    for option, choices in (("--edition", "6.5, cloud or any"), ("--authority", "team or vendor")):
        result = cli(app, "ingest", tmp_path, option, "adobe")
        assert result.exit_code
        assert f"must be {choices}, not 'adobe'" in result.stderr
    assert execute_sql(app, "SELECT count(*) FROM sources") == 0


def test_scheduled_sync_keeps_labels(ingest, app, web, start_worker):
    web.pages["/walrus"] = make_html("Walrus", "It has tusks.")
    ingest(f"{web.url}/walrus", "--every", "1h", "--authority", "vendor", "--edition", "cloud")
    web.pages["/walrus"] = make_html("Walrus", "It has tusks. It dives.")
    execute_sql(app, "UPDATE sources SET last_attempt_at = now() - interval '2 hours'")

    app.ingest.submit_due_syncs()
    start_worker(app)

    assert wait_until_finished(app, app.ingest.list_recent_jobs()[0].id).report.updated == 1
    [guide] = get_guides_by_path(app).values()
    assert (guide.authority, guide.edition, guide.modified_at) == ("vendor", "cloud", None)


def test_only_declared_date_is_shown_and_old_file_is_still_stale(ingest, app, tmp_path):
    os.utime(write_files(tmp_path, FILES) / "plain.md", (1e9, 1e9))
    ingest(tmp_path)

    dates = {path: guide.modified_at for path, guide in get_guides_by_path(app).items()}
    assert dates == dict.fromkeys(FILES) | {"cloud.md": datetime(2026, 3, 4, tzinfo=UTC)}
    with app.database.connect() as connection:
        stale_guides = list_stale_guides(connection, datetime.now(UTC), stale_days=20 * 365)
    assert [guide.title for guide in stale_guides] == ["Walrus"]

    ingest(write_files(tmp_path, {"cloud.md": FILES["cloud.md"].replace("03-04", "05-06")}))
    assert get_guides_by_path(app)["cloud.md"].modified_at == datetime(2026, 5, 6, tzinfo=UTC)


def test_sync_after_upgrade_fills_in_metadata_without_embedding(ingest, app, voyage, tmp_path):
    ingest(write_files(tmp_path, FILES))
    execute_sql(
        app,
        "UPDATE aem_guides SET edition = NULL, is_edition_declared = false, is_date_known = false,"
        " fingerprint = split_part(fingerprint, '/', 1), verified_at = now()",
    )
    call_count = voyage.call_count

    ingest(tmp_path, "--edition", "6.5")

    assert get_labels(app) == ("team", ["6.5", "cloud", None, "6.5"])
    guide = get_guides_by_path(app)["cloud.md"]
    assert guide.is_date_known
    assert guide.verified_at
    assert voyage.call_count == call_count


def test_replacing_upload_inherits_labels_unless_it_has_its_own(
    ingest, app, start_worker, tmp_path
):
    ingest(write_files(tmp_path, FILES), "--authority", "vendor", "--edition", "6.5")
    guides = get_guides_by_path(app)
    job_ids = [
        submit_upload(app, guide_id=guides["plain.md"].id),
        submit_upload(app, guide_id=guides["cloud.md"].id),
        submit_upload(app, guide_id=guides["both.md"].id, editions={"cloud"}),
    ]
    start_worker(app)

    assert [wait_until_finished(app, job_id).error for job_id in job_ids] == [None] * 3
    assert get_labels(app) == ("vendor", ["6.5", "cloud", "cloud", "6.5"])
    with pytest.raises(InvalidInputError, match="authority of its source, vendor"):
        submit_upload(app, guide_id=guides["plain.md"].id, authority="team")


def test_export_restores_labels_and_dates(ingest, cli, app, tmp_path):
    directory = write_files(tmp_path / "docs", FILES)
    ingest(directory, "--authority", "vendor", "--edition", "6.5")
    expected = {
        path: guide.model_dump(exclude={"id"}) for path, guide in get_guides_by_path(app).items()
    }
    cli(app, "export", tmp_path / "export")
    app.ingest.remove_source(str(directory))

    result = cli(app, "ingest", tmp_path / "export", "--authority", "team")
    assert "do not apply to an export" in result.stderr
    assert not get_guides_by_path(app)
    ingest(tmp_path / "export")

    assert {
        path: guide.model_dump(exclude={"id"}) for path, guide in get_guides_by_path(app).items()
    } == expected
    ingest(directory, "--edition", "off")
    assert get_labels(app) == ("vendor", [None, "cloud", None, "cloud"])


LEGACY_DATES = [
    ("folder", "2026-03-04T00:00:00Z", True),
    ("folder", "2026-03-04T09:41:07.25Z", False),
    ("folder", "1980-01-01T00:00:00Z", False),
    ("bucket", "2026-03-04T09:41:07Z", False),
    ("confluence", "2026-03-04T09:41:07Z", True),
    ("upload", None, False),
]


def test_migration_marks_dates_that_are_not_file_timestamps_as_known(app):
    insert = text("""
        INSERT INTO aem_guides (title, category, content, content_hash, source, path, origin,
                                modified_at)
        VALUES ('', '', '', '', '', gen_random_uuid(), :origin, :date)
    """)
    with app.database.transaction() as connection:
        connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
        migrate_schema(connection, "0008")
        for origin, date, _ in LEGACY_DATES:
            connection.execute(insert, {"origin": origin, "date": date})
    with app.database.transaction() as connection:
        migrate_schema(connection)
        flags = connection.scalars(text("SELECT is_date_known FROM aem_guides ORDER BY id")).all()
    assert flags == [expected for *_, expected in LEGACY_DATES]


@pytest.mark.parametrize(("origin", "date", "expected"), LEGACY_DATES)
def test_guide_of_format_1_is_team_and_its_file_timestamp_is_not_known(origin, date, expected):
    row = dict.fromkeys(["source", "path", "title", "category", "description"], "")
    row |= dict.fromkeys(["url", "fingerprint", "verified_by", "verified_at", "retired_at"])

    guide = ExportedGuide(file="guides/a.md", origin=origin, modified_at=date, tags=(), **row)

    assert (guide.authority, guide.edition, guide.is_date_known) == ("team", None, expected)
