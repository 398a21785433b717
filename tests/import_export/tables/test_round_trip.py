"""Exported sheets import without loss, and oversized cells are rejected by row."""

import io
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xlsxwriter import Workbook

from kb.core.errors import InvalidInputError
from kb.core.limits import HelpdeskLimits, Limits
from kb.import_export.tables import error_guides, import_error_guides, import_owners
from kb.import_export.tables.reader import read_table
from tests.import_export.tables.helpers import (
    build_workbook,
    export_sheet,
    list_error_guides,
    list_owners,
    select_rows,
    store_owners,
)


@pytest.fixture
def app(make_app, voyage):
    return make_app(**voyage.settings)


def test_slack_origin_survives_import_into_another_database(app, make_app, voyage):
    store_owners(app, a="slack", b="import")
    guide = {"error_code": "404", "solution": "Publish it."}
    app.error_guides.save_error_guides(
        [guide | {"title": "A", "origin": "slack"}, guide | {"title": "B"}]
    )
    other_app = make_app(**voyage.settings)

    for target in (other_app, app):
        assert not import_owners(
            target.database, target.settings, "owners.xlsx", export_sheet(app, "owners.xlsx")
        ).ignored
        import_error_guides(
            target.database, target.error_guides, "errors.xlsx", export_sheet(app, "errors.xlsx")
        )
        expected = [("/content/a", "slack"), ("/content/b", "import")]
        assert select_rows(target, "page_path, origin", "page_owners") == expected
        assert select_rows(target, "title, origin", "error_guides") == [
            ("A", "slack"),
            ("B", "import"),
        ]


def test_slack_flag_in_sheet_does_not_overwrite_slack_edit(app):
    store_owners(app, a="slack")
    report = import_owners(
        app.database, app.settings, "a.csv", b"Path,Team,Edited in Slack\n/content/a,Other,yes"
    )
    assert (report.protected, list_owners(app)) == (
        ["/content/a"],
        [("/content/a", "Old", "", "Web")],
    )
    with pytest.raises(InvalidInputError, match='Row 2: Edited in Slack is "maybe"'):
        import_owners(
            app.database, app.settings, "a.csv", b"Path,Team,Edited in Slack\n/content/b,Web,maybe"
        )


@settings(max_examples=15)
@given(st.text("ab \n=😀", min_size=1, max_size=12), st.integers(16_000, 70_000))
def test_text_longer_than_cell_continues_in_further_columns(pattern, length):
    solution = ("go" + pattern) * (length // (len(pattern) + 2)) + "."
    guide = {"error_code": "E1", "title": "Long", "symptoms": "", "solution": solution}
    guide |= {"applies_to": "", "reference": ""}
    data = build_workbook(error_guides.TABLE_SCHEMA, [guide])
    table = read_table("errors.xlsx", data, error_guides.TABLE_SCHEMA)
    assert (table.records[0].cells["solution"] == solution, table.ignored) == (True, [])


def test_rows_beyond_worksheet_limit_continue_on_next_worksheet(make_app):
    app = make_app(limits=Limits(helpdesk=HelpdeskLimits(max_worksheet_rows=2)))
    store_owners(app, **dict.fromkeys("abcde", "import"))
    other_app = make_app()
    import_owners(
        other_app.database, other_app.settings, "owners.xlsx", export_sheet(app, "owners.xlsx")
    )
    assert list_owners(other_app) == list_owners(app)


def test_format_1_sheet_imports_completely(app):
    email_list = ", ".join(f"editor{index}@example.com" for index in range(40))
    team = "".join(random.Random(0).choices(string.ascii_lowercase, k=2692))  # fills an index entry
    file = io.BytesIO()
    with Workbook(file) as workbook:
        workbook.set_custom_property("aem-kb format", 1)
        owner_sheet, error_sheet = (
            workbook.add_worksheet("Owners"),
            workbook.add_worksheet("Error guides"),
        )
        owner_sheet.write_row(0, 0, ["Page Path", "Owner Name", "Owner Email", "Team"])
        owner_sheet.write_row(1, 0, owner := ("/content/a", "Ann", email_list, team))
        error_sheet.write_row(0, 0, ["Error Code", "Title", "Symptoms", "Solution"])
        error_sheet.write_row(1, 0, guide := ("404", "Gone", "Not found", "Publish. " * 3600 + "x"))
    import_owners(app.database, app.settings, "a.xlsx", file.getvalue())
    import_error_guides(app.database, app.error_guides, "a.xlsx", file.getvalue())
    assert (list_owners(app), list_error_guides(app)) == ([owner], [guide])


def test_oversized_cell_is_rejected_with_its_row_and_limit(app):
    cell = "".join(random.Random(0).choices(string.ascii_lowercase, k=5000))  # incompressible
    sheet = (
        f"Path,Owner,Email,Team\n/content/a,,,{cell}\n/content/b,{cell},,\n"
        f"/content/c,,{cell}@example.com,\n/content/{'語' * 700},Ann,,"
    )
    with pytest.raises(InvalidInputError) as owner_error:
        import_owners(app.database, app.settings, "a.csv", sheet.encode())
    assert str(owner_error.value).split("\n  ")[1:] == [
        "Row 2: Team has 5,000 bytes. The limit is 2,692.",
        "Row 3: Owner Name has 5,000 bytes. The limit is 2,692.",
        "Row 4: Owner Email has 5,012 bytes. The limit is 2,692.",
        "Row 5: Page Path has 2,109 bytes. The limit is 1,000.",
    ]
    sheet = f"Code,Title,Solution\n{cell},A,Fix\n404,{cell},Fix\n404,B,{'x' * 1_000_001}"
    with pytest.raises(
        InvalidInputError, match=r"(?s)Row 2.*is 1,000\..*Row 3.*is 1,000\..*Row 4.*1,000,000 c"
    ):
        import_error_guides(app.database, app.error_guides, "a.csv", sheet.encode())
