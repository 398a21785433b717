"""The sheet of error guides: codes, editions, extra columns, and the identity of a row."""

import io

import pytest
from xlsxwriter import Workbook

from kb.core.errors import InvalidInputError
from kb.helpdesk.audit_log import Curator
from kb.import_export.tables import import_error_guides
from tests.helpdesk.factories import list_changes
from tests.import_export.tables.helpers import export_sheet, select_rows

SHEET = """\
ID,Alert / Symptom,Error code,Applies to,Severity,Root cause,Fix,Admin password,Runbook link
RB-1,Gateway errors,"502
503",6.5,P1,No threads,Restart it.,hunter2,https://wiki.example.com/1
RB-2,Gateway errors,503,Cloud,P1,Pods restart,Do not restart.,,
RB-3,Old content is shown,n/a,both,P3,CDN,Wait.,,
RB-4,Blocks are empty,,Edge Delivery,,,,,https://wiki.example.com/4
"""
COLUMNS = "id, reference, error_code, title, applies_to, solution, extra_columns::text, origin"


@pytest.fixture
def app(make_app, voyage):
    return make_app(**voyage.settings)


def import_sheet(app, sheet, name="runbooks.csv", **options):
    data = sheet.encode() if isinstance(sheet, str) else sheet
    return import_error_guides(app.database, app.error_guides, name, data, **options)


def list_labels(app):
    return [guide.label for guide in app.error_guides.list_error_guides()]


def test_team_sheet_keeps_codes_editions_and_extra_columns(app):
    report = import_sheet(app, SHEET)

    assert list_labels(app) == [
        "Blocks are empty (RB-4, Edge Delivery)",
        "502 / 503: Gateway errors (RB-1, AEM 6.5)",
        "503: Gateway errors (RB-2, AEM as a Cloud Service)",
        "Old content is shown (RB-3)",
    ]
    assert 'not recognized: "Edge Delivery"' in report.warnings[-1]
    linked_guide, guide, *_ = app.error_guides.list_error_guides()
    assert linked_guide.solution == "https://wiki.example.com/4"
    assert (guide.error_codes, guide.edition) == (["502", "503"], "6.5")
    assert guide.describe_body().splitlines() == [
        "- Applies to: 6.5",
        "- Severity: P1",
        "- Root cause: No threads",
        "- Admin password: [masked password]",
        "- Runbook link: https://wiki.example.com/1",
        "",
        "Restart it.",
    ]
    assert import_sheet(app, SHEET).unchanged == 4


def test_exported_sheet_imports_without_change(app, make_app, voyage):
    import_sheet(app, SHEET)
    other_app, workbook = make_app(**voyage.settings), export_sheet(app, "errors.xlsx")

    assert import_sheet(app, workbook, "errors.xlsx").unchanged == 4
    import_sheet(other_app, workbook, "errors.xlsx")
    expected_rows = select_rows(app, COLUMNS, "error_guides")
    assert select_rows(other_app, COLUMNS, "error_guides") == expected_rows


def test_export_restores_editions_ids_and_extra_columns(app, make_app, voyage, cli, tmp_path):
    import_sheet(app, SHEET)
    other_app, columns = make_app(**voyage.settings), COLUMNS.removeprefix("id, ")
    app.exporter.write_export(tmp_path / "backup")

    assert cli(other_app, "ingest", tmp_path / "backup", "--yes").exit_code == 0

    expected_rows = select_rows(app, columns, "error_guides")
    assert select_rows(other_app, columns, "error_guides") == expected_rows


def test_edited_sheet_updates_rows_in_place(app):
    import_sheet(app, SHEET)
    expected_ids = select_rows(app, "reference, id", "error_guides")
    edited_sheet = (
        SHEET.replace('"502\n503"', '"502, 503, 504"')
        .replace("Old content is shown,n/a", "Stale content,CDN_1")
        .replace("Wait.", "Purge.")
        .replace("Edge Delivery", "AEMaaCS")
    )

    report = import_sheet(app, edited_sheet, replace=True)

    assert (report.added, report.deleted, len(report.updated)) == ([], [], 3)
    assert select_rows(app, "reference, id", "error_guides") == expected_ids
    assert app.error_guides.find_error_guides("CDN_1")[0].solution == "Purge."


def test_sheet_of_other_edition_is_added_with_warning(app):
    import_sheet(app, "Title,Edition,Fix\nQueue is blocked,6.5,Retry")
    report = import_sheet(app, "Title,Edition,Fix\nQueue is blocked,Cloud,Retry")
    assert len(list_labels(app)) == 2
    assert "--replace" in report.warnings[0]


def test_sheet_that_reuses_id_is_added_with_warning(app):
    import_sheet(app, "ID,Title,Fix\nRB-1,Page is locked,Unlock it")
    report = import_sheet(app, "ID,Title,Fix\nRB-1,Page is slow,Split it")
    assert list_labels(app) == ["Page is locked (RB-1)", "Page is slow (RB-1)"]
    assert '"Page is slow"' in report.warnings[0]


def test_curator_edit_and_undo_keep_id_and_extra_columns(app):
    import_sheet(app, SHEET)
    original_rows = select_rows(app, COLUMNS, "error_guides")
    [guide], curator = app.error_guides.list_error_guides("RB-1"), Curator("U1", "Dana")

    app.curation.save_error_guide(
        curator, "", title="Gateway is down", symptoms="", solution="Call us.", guide_id=guide.id
    )

    [edited_guide] = app.error_guides.list_error_guides("RB-1")
    assert (edited_guide.label, edited_guide.extra_columns) == (
        "Gateway is down (RB-1)",
        guide.extra_columns,
    )
    report = import_sheet(app, SHEET)
    assert (report.added, len(report.protected)) == ([], 1)
    app.curation.remove_error_guide(curator, guide.id)
    for change in list_changes(app, 2):
        app.curation.undo_change(curator, change.id)
    assert select_rows(app, COLUMNS, "error_guides") == original_rows


def test_ambiguous_heading_is_edition_only_if_its_values_name_editions(app):
    def import_guide(heading, value, **options):
        report = import_sheet(
            app, f"Title,{heading},Fix\nA,{value},Fix it", replace=True, **options
        )
        [guide] = app.error_guides.list_error_guides()
        app.error_guides.save_error_guides([], delete_ids=[guide.id])
        return guide.edition, len(guide.extra_columns), len(report.warnings)

    assert import_guide("Platform", "AEMaaCS") == ("cloud", 0, 0)
    assert import_guide("Environment", "Production") == (None, 1, 0)
    assert import_guide("Version", "1.2") == (None, 1, 0)
    assert import_guide("Platform", "AEMaaCS", column_options=["Platform=extra"]) == (None, 1, 0)
    assert import_guide("Estate", "6.5") == (None, 1, 1)
    assert import_guide("Estate", "6.5", column_options=["Estate=edition"]) == ("6.5", 0, 0)


def test_japanese_sheet_skips_section_titles_and_derives_titles(app):
    file = io.BytesIO()
    with Workbook(file) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["エラーコード", "症状", "対処方法", "対象バージョン"])
        worksheet.merge_range(1, 0, 1, 3, "公開の問題")
        worksheet.write_row(2, 0, ["なし", "古い内容" * 40, "待つ", "クラウド"])
        worksheet.write_row(3, 0, ["502、503", "落ちた", "再起動", 6.5])

    report = import_sheet(app, file.getvalue(), "a.xlsx")

    assert report.skipped == ['Row 2: "公開の問題" has no solution and no other field.']
    assert list_labels(app) == [
        f"{('古い内容' * 40)[:99]}… (AEM as a Cloud Service)",
        "502、503: 落ちた (AEM 6.5)",
    ]


def test_invalid_rows_are_rejected_and_nothing_changes(app):
    sheet = "Code,Title,Fix\n404,Good,Publish\n,,Wait\n500,No fix,\n404,Good,Other"
    with pytest.raises(InvalidInputError) as error:
        import_sheet(app, sheet)
    assert str(error.value).split("\n  ")[1:] == [
        "Row 3: An error guide needs its title.",
        "Row 4: An error guide needs its solution.",
        "Row 5: 404: Good has other values in another row (Row 2).",
    ]
    with pytest.raises(InvalidInputError, match=r'Row 2: .* --column "HEADING=title"'):
        import_sheet(app, "Trouble,Code,Fix\nOld content,n/a,Wait")
    assert list_labels(app) == []
