"""`aem-kb import`, against the database."""

import json

import pytest

from kb.import_export.tables import import_error_guides, import_owners
from tests.import_export.tables.helpers import (
    export_sheet,
    list_error_guides,
    list_owners,
    select_rows,
    store_owners,
)
from tests.parsers.samples import load_sample_file


@pytest.fixture
def run_import(app, cli, tmp_path):
    def run_import(kind, data, *flags, name="sheet.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return cli(app, "import", kind, tmp_path / name, *flags)

    return run_import


def test_libreoffice_workbook_is_imported(app, run_import):
    result = run_import("owners", load_sample_file("team.xlsx"), name="team.xlsx")
    assert "Database:" in result.stderr
    assert result.stdout.splitlines() == [
        'Not read: sheet "Errors"',
        "3 added, 0 updated, 0 deleted, 0 unchanged.",
    ]
    assert list_owners(app) == [
        ("/content/site/en/home", "Zoë Müller", "zoe@example.com", "Marketing"),
        ("/content/site/en/news", "José Núñez", "jose@example.com", "Marketing"),
        ("/content/site/en/terms", "Lee, Ann", "ann@example.com", "Legal"),
    ]


def test_hand_typed_cells_are_normalized(make_app):
    app = make_app(site_hosts={"www.example.com": "/content/site"})
    sheet = """Path;Email;Team
        https://www.example.com/en/a.html;Ann Lee <ann@example.com>;Web
        content/site/b/;mailto:bo@example.com;-
        /content/site/c/*, /content/site/d;n/a;Web
        /content/dam/site/Logo 2.png;;Brand"""
    import_owners(app.database, app.settings, "a.csv", sheet.encode())
    assert list_owners(app) == [
        ("/content/dam/site/Logo 2.png", "", "", "Brand"),
        ("/content/site/b", "", "bo@example.com", ""),
        ("/content/site/c", "", "", "Web"),
        ("/content/site/d", "", "", "Web"),
        ("/content/site/en/a", "", "ann@example.com", "Web"),
    ]


def test_merge_keeps_rows_and_columns_missing_from_file(app, run_import):
    store_owners(app, a="import", b="import")
    run_import("owners", "Path,Owner\n/content/a,New\n/content/c,New\n/content/c,New")
    assert list_owners(app) == [
        ("/content/a", "New", "", "Web"),
        ("/content/b", "Old", "", "Web"),
        ("/content/c", "New", "", ""),
    ]


def test_replace_keeps_slack_and_synced_owners(app, run_import):
    store_owners(app, a="slack", b="slack", c="import", d="aem", e="sample")
    result = run_import(
        "owners", "Path,Owner\n/content/a,New\n/content/e,Old", "--replace", "--json"
    )
    report = json.loads(result.stdout)
    assert (report["kept"], report["deleted"]) == (["/content/a", "/content/b"], ["/content/c"])
    assert select_rows(app, "page_path, owner_name, origin", "page_owners") == [
        ("/content/a", "Old", "slack"),
        ("/content/b", "Old", "slack"),
        ("/content/d", "Old", "aem"),
        ("/content/e", "Old", "import"),
    ]


def test_replace_with_no_rows_deletes_nothing(app, run_import):
    store_owners(app, a="import")
    assert "would delete everything" in run_import("owners", "Path,Owner\n", "--replace").stderr
    assert len(list_owners(app)) == 1


def test_dry_run_lists_changes_without_applying_them(app, run_import):
    store_owners(app, a="import", b="import", c="slack")
    before = list_owners(app), app.database.get_revision()
    result = run_import(
        "owners", "Path,Owner\n/content/a,New\n/content/d,New", "--replace", "--dry-run"
    )
    assert result.stdout.splitlines()[:4] == [
        "Add: /content/d",
        "Update: /content/a",
        "Delete: /content/b",
        "Kept as edited in Slack: /content/c",
    ]
    run_import("errors", "Code,Fix\n404,Publish", "--dry-run")
    assert (list_owners(app), app.database.get_revision()) == before


def test_invalid_rows_are_all_reported_and_nothing_changes(app, run_import):
    cause_by_row = {
        ",Ann,": "path is missing",
        "https://unknown.example.com/en,Ann,": "AEM_KB_SITE_HOSTS",
        "/content/my page,Ann,": "has a space",
        "/content/**/a/**/b/**/c,Ann,": "too many wildcards",
        "/content/c,Lee, Ann": "not an email address",
        "/content/d,Lee,Ann,ann@example.com": "past the last heading",
        "/content/e,#N/A,": "formula failed",
        "/content/a.html,Bo,": "other values in another row (Row 4)",
    }
    result = run_import(
        "owners", "Owners\n\nPath,Owner,Email\n/content/a,Ann,\n" + "\n".join(cause_by_row)
    )
    errors = result.stderr.splitlines()[-len(cause_by_row) :]
    for number, (error, cause) in enumerate(
        zip(errors, cause_by_row.values(), strict=True), start=5
    ):
        assert error.startswith(f"  Row {number}: ")
        assert cause in error
    assert (result.exit_code, list_owners(app)) == (1, [])


def test_error_guides_merge_by_code_and_title(app, run_import):
    run_import(
        "errors", "Code,Title,Symptoms,Fix\n404.0,Unpublished,Gone,Publish\nHTTP 404,Filter,,Allow"
    )
    result = run_import("errors", "Code,Title,Fix\n404,Unpublished,Activate\n500,Crash,Restart")
    assert "1 added, 1 updated, 0 deleted" in result.stdout
    assert list_error_guides(app) == [
        ("404", "Filter", "", "Allow"),
        ("404", "Unpublished", "Gone", "Activate"),
        ("500", "Crash", "", "Restart"),
    ]
    assert [guide.title for guide in app.error_guides.find_error_guides("500")] == ["Crash"]


def test_replace_keeps_error_guides_edited_in_slack(app, run_import):
    slack_guide = {"error_code": "404", "title": "Mine", "solution": "Ask me", "origin": "slack"}
    app.error_guides.save_error_guides(
        [slack_guide, slack_guide | {"title": "Stale", "origin": "import"}]
    )
    result = run_import("errors", "Code,Title,Fix\n404,Mine,Other", "--replace")
    assert "Kept as edited in Slack: 404: Mine" in result.stdout
    assert list_error_guides(app) == [("404", "Mine", "", "Ask me")]


def test_second_import_changes_nothing_when_secret_was_masked(app):
    sheet = b"Code,Symptoms,Fix\n401,Denied,curl -u deploy:Tr0ub4dor33 http://localhost:4502"
    import_error_guides(app.database, app.error_guides, "a.csv", sheet)
    revision = app.database.get_revision()
    assert import_error_guides(app.database, app.error_guides, "a.csv", sheet).unchanged == 1
    assert app.database.get_revision() == revision
    [(_, title, _, solution)] = list_error_guides(app)
    assert title == "Denied"
    assert "Tr0ub4dor33" not in solution


def test_exported_sheets_import_unchanged(sample_app, app):
    import_owners(
        sample_app.database,
        sample_app.settings,
        "a.csv",
        b"Path,Owner,Team\n/content/x,=SUM(A1),+007",
    )
    import_error_guides(
        sample_app.database,
        sample_app.error_guides,
        "a.csv",
        b'Code,Title,Fix\n0012,@all,"-1\n\n  =cmd"',
    )
    import_owners(
        app.database, app.settings, "owners.xlsx", export_sheet(sample_app, "owners.xlsx")
    )
    import_error_guides(
        app.database, app.error_guides, "errors.xlsx", export_sheet(sample_app, "errors.xlsx")
    )
    assert ("0012", "@all", "", "-1\n\n  =cmd") in list_error_guides(app)
    assert (list_owners(app), list_error_guides(app)) == (
        list_owners(sample_app),
        list_error_guides(sample_app),
    )


@pytest.mark.parametrize("encoding", ["cp1254", "utf-8", "utf-16"])
def test_guessed_encoding_produces_warning_with_sample_words(app, encoding):
    sheet = "Path,Owner\n/content/a,Barış Aydın\n/content/b,İpek Yılmaz\n".encode(encoding)
    warnings = import_owners(app.database, app.settings, "a.csv", sheet).warnings
    assert [row[1] for row in list_owners(app)] == ["Barış Aydın", "İpek Yılmaz"]
    assert len(warnings) == (encoding == "cp1254")
    assert all("(windows-1254): Barış, Aydın, İpek, Yılmaz." in warning for warning in warnings)


def test_command_prints_encoding_warning(cli, app, tmp_path):
    sheet = tmp_path / "owners.csv"
    sheet.write_bytes("Path,Owner\n/content/a,José Müller\n".encode("cp1252"))
    output = cli(app, "import", "owners", sheet).stdout
    assert "encoding was guessed" in output
    assert "José, Müller." in output
