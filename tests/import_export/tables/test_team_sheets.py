"""Sheets of owners as teams keep them: their headings, extra columns and irregular rows."""

import io

import pytest
from xlsxwriter import Workbook

from kb.aem.owners import save_owners
from kb.aem.placeholders import is_placeholder
from kb.core.errors import InvalidInputError
from kb.import_export.tables import import_owners
from kb.import_export.tables.owner_schema import TABLE_SCHEMA
from kb.import_export.tables.reader import read_table
from tests.import_export.tables.helpers import export_sheet, list_owners, select_rows

FIELDS = ("page_path", "owner_name", "owner_email", "team")


def read_sheet(text, *column_options):
    return read_table("a.csv", text.encode(), TABLE_SCHEMA, column_options)


def import_sheet(app, text, **options):
    return import_owners(app.database, app.settings, "a.csv", text.encode(), **options)


def get_extra_columns(app, path):
    return [tuple(column.values()) for column in app.owners.find_owner(path).extra_columns]


@pytest.mark.parametrize(
    "header",
    [
        "AEM Path,Business Owner,Owner's e-mail,Dept.",
        "Seitenpfad,Verantwortliche(r),E-Mail-Adresse,Abteilung",
        "Chemin de la page,Propriétaire,Courriel,Equipe",
        "Ruta,Dueño,Correo electrónico,Departamento",
        "ページパス,担当者（必須）,Ｅメール,部署",
        "页面路径,负责人,邮箱,部门",
        "Pfad / Path,Owner / Ansprechpartner,Mail,Team & Department",
        'URL or path,"担当者\nOwner",Email,Team / Squad',
        "Path,Owner,Owner / Email,Group",
        "Content path in AEM,Current Owner,Owner E-Mail Address,Owning Dept",
        "AEM Page Path,Owner Full Name,AEM Owner Email,Current Team",
    ],
)
def test_common_headings_are_recognized(header):
    [record] = read_sheet(f"Pages and owners\n{header}\n0,1,2,3").records
    assert record.cells == dict(zip(FIELDS, "0123", strict=True))


@pytest.mark.parametrize(
    ("field", "preferred_heading", "other_heading"),
    [
        ("owner_name", "Content Owner", "Business Owner"),
        ("owner_name", "Owner", "Verantwortlich"),
        ("owner_name", "Contact", "Contact Person"),
        ("owner_name", "Contact", "Technical Owner"),
        ("owner_name", "Name", "Owner (previous)"),
        ("owner_email", "Email", "Business Owner Email"),
        ("owner_email", "Mail", "Email (approver)"),
        ("team", "Department", "Abteilung"),
    ],
)
def test_two_headings_for_one_field_need_no_option(field, preferred_heading, other_heading):
    [record] = read_sheet(f"Path,{other_heading},{preferred_heading}\n/content/a,0,1").records
    assert (record.cells[field], record.extra_cells) == ("1", {other_heading: "0"})


def test_column_of_repository_paths_is_preferred_unless_option_maps_another():
    sheet = "Live URL,Page,Owner\nhttps://example.com/a.html,/content/a,Ann"
    assert read_sheet(sheet).records[0].cells["page_path"] == "/content/a"
    assert read_sheet(sheet, "Live URL=path").records[0].extra_cells == {"Page": "/content/a"}


def test_repeated_heading_after_backup_column_belongs_to_backup():
    [record] = read_sheet("Path,Backup,Email,Owner,Email\n0,1,2,3,4").records
    assert record.cells["owner_email"] == "4"
    assert record.extra_cells == {"Backup": "1", "Backup Email": "2"}


def test_ditto_mark_repeats_last_value_of_its_column():
    sheet = "Path,Owner,Notes\n/content/a,Ann,New\n/content/b,Same as above,\n/content/c,〃,ditto"
    record = read_sheet(sheet).records[-1]
    assert (record.cells["owner_name"], record.extra_cells) == ("Ann", {"Notes": "New"})


def test_remark_is_removed_from_page_path_but_not_from_asset_folder_name(app):
    folders = ["/content/dam/Books for children", "/content/dam/Photos (archived)"]
    cells = [*folders, "/content/dam/x (and children)", '"- /content/a\n- /content/b (all pages)"']
    sheet = "Path,Owner\nEMEA/APAC,\n" + "".join(f"{cell},Ann\n" for cell in cells)
    report = import_sheet(app, sheet + "* updated 01/02/2026,")
    assert report.added == [*folders, "/content/dam/x", "/content/a", "/content/b"]
    assert len(report.skipped) == 2


def test_preferred_heading_wins_and_others_are_kept_under_unique_headings():
    [record] = read_sheet(
        "Owner (backup),Page,URL,Business Owner,Reviewer name / email,Notes,Notes\n0,1,2,3,4,5,6"
    ).records
    assert record.cells == {"page_path": "2", "owner_name": "3"}
    assert list(record.extra_cells) == [
        *("Owner (backup)", "Page", "Reviewer name / email", "Notes", "Notes 2")
    ]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        (
            "Path,Site Owner,Product Owner",
            [],
            'Both "Site Owner" and "Product Owner" .* --column "Site Owner=owner_name"',
        ),
        ("Path,Name / Email,Notes", [], 'could be "Owner Name" or "Owner Email"'),
        (
            "Title row\nPath;Steward;Notes",
            [],
            'for "Owner Name" or .* are "Path", "Steward", "Notes". .* "HEADING=owner_name"',
        ),
        ("Path,Owner,Notes", ["Note=ignore"], 'names "Note", but the headings are "Path"'),
        ("Path,Owner,Notes", ["Notes=colour"], "names no field. The fields are page_path"),
        ("Path,Owner,Notes", ["Notes"], 'must have the form "Heading=field"'),
        ("Path,A,B", ["A=team", "B=team"], 'maps both "A" and "B" to team'),
    ],
)
def test_ambiguous_or_missing_heading_is_rejected_with_remediation(header, options, message):
    with pytest.raises(InvalidInputError, match=message):
        read_sheet(header, *options)


def test_column_option_maps_keeps_and_ignores_columns(app, cli, tmp_path):
    sheet = tmp_path / "a.csv"
    sheet.write_text("Where,Steward,Team,Salary,\n/content/a,Ann,Blue,1,stray")
    options = ("where=path", "Steward=Owner Name", "Team=extra", "Salary=ignore")
    result = cli(app, "import", "owners", sheet, *(f"--column={option}" for option in options))
    assert 'Not read: column "Salary", column 5 (it has no heading)' in result.stdout
    assert list_owners(app) == [("/content/a", "Ann", "", "")]
    assert get_extra_columns(app, "/content/a") == [("Team 2", "Blue")]


def test_worksheets_with_own_headings_and_two_row_header_are_combined():
    file = io.BytesIO()
    with Workbook(file) as workbook:
        for name, rows in {
            "Read me": [["Ask Ann before editing"]],
            "DE": [["Stand: Mai"], [], ["Pfad", "Zuständig"], ["/content/de", "Jo"]],
            "US": [
                ["Path", "Owner", "", "Backup", ""],
                ["", "Name", "Email", "Name", "Email"],
                ["/content/us", "Al", "al@example.com", "Bo", "bo@example.com"],
            ],
        }.items():
            worksheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                worksheet.write_row(index, 0, row)
    table = read_table("a.xlsx", file.getvalue(), TABLE_SCHEMA)
    assert [(record.location, *record.cells.values()) for record in table.records] == [
        ('Sheet "DE", row 4', "/content/de", "Jo"),
        ('Sheet "US", row 3', "/content/us", "Al", "al@example.com"),
    ]
    assert table.records[1].extra_cells == {"Backup Name": "Bo", "Backup Email": "bo@example.com"}
    assert table.ignored == ['sheet "Read me"']


def test_placeholder_is_distinguished_from_value():
    placeholders = ["", "—", "??", "TBD", "(tbc)", "n/a (retired)", "TBD - ask HR", "k. A.", "未定"]
    values = ["Na Li", "NA", "Nil", "TBD (ann@example.com)", "(Ann)", "- Ann", "0"]
    assert list(filter(is_placeholder, placeholders + values)) == placeholders


def test_irregular_rows_are_imported_or_reported(app):
    report = import_sheet(
        app,
        """Section,Path,Owner,Email,Notes
        Europe,,,,
        ,GERMANY,,,
        ,/content/a,"Ann Lee\nBo Kim",ann@example.com/bo@example.com,
        ,/content/a/ir,TBD,tbd,owner left
        ,n/a (retired),Cy,,delete?
        ,/content/old (archived),Cy,,
        ,/content/b and /content/c,Bo Kim,,first
        ,/content/c,Bo Kim,,second""",
    )
    assert [line.partition(":")[0] for line in report.skipped] == [
        *("Row 2", "Row 3", "Row 6", "Row 7")
    ]
    assert report.warnings == [
        "No owner, email or team in 1 row, whose pages inherit an owner: /content/a/ir."
    ]
    assert app.owners.find_owner("/content/a/ir").describe() == (
        "/content/a/ir is owned by Ann Lee / Bo Kim (ann@example.com, bo@example.com). "
        "The owner is inherited from /content/a.\n"
        "The entry for /content/a/ir names no owner.\nNotes: owner left"
    )
    assert get_extra_columns(app, "/content/c") == [("Notes", "first; second")]
    for name, expected_total in (("Bo Kim", 3), ("Ann Lee", 1), ("bo@example.com", 1)):
        [owned_paths] = app.owners.find_owned_paths(f"what does {name} own?")
        assert owned_paths.total == expected_total
    with pytest.raises(InvalidInputError, match="would delete everything"):
        import_sheet(app, "Path,Owner\nn/a,Ann", replace=True)


def test_trailing_wildcard_includes_section_unless_section_has_own_row(app):
    sheet = "Path,Owner\n/content/a/*,Ann\n/content/b/*,Bo\n/content/b,Cy"
    import_sheet(app, sheet)
    paths = ["/content/a", "/content/a/x", "/content/b", "/content/b/x/y"]
    owner_names = [app.owners.find_owner(path).owner_name for path in paths]
    assert owner_names == ["Ann", "Ann", "Cy", "Bo"]
    assert import_sheet(app, sheet).unchanged == 3


def test_secrets_in_extra_columns_are_masked(app):
    report = import_sheet(
        app,
        "Path,Owner,Password for staging,密码,API key,Password protected,Key message,Notes,"
        "Visible To\n/content/a,Ann,sunshine,correct horse,abc,yes,Buy,password=Tr0ub4dor33,HR",
    )
    assert [value for _, value in get_extra_columns(app, "/content/a")] == [
        *("[masked password]", "[masked password]", "[masked key]", "yes", "Buy"),
        *("password=[masked password]", "HR"),
    ]
    assert "does not restrict who sees a row" in report.warnings[-1]


def test_extra_columns_merge_by_heading_and_survive_other_writers(app):
    import_sheet(app, "Path,Owner,Backup,Notes,SLA\n/content/a,Ann,Bo,Old,1 day")
    report = import_sheet(app, "Path,Owner,notes,SLA\n/content/a,Ann,New,")
    expected_columns = [("notes", "New"), ("Backup", "Bo")]
    assert report.updated == ["/content/a"]
    with app.database.transaction() as connection:
        save_owners(connection, [{"page_path": "/content/a", "owner_name": "Cy"}])
    assert get_extra_columns(app, "/content/a") == expected_columns
    import_sheet(app, "Path,Owner,Deputy\n/content/a,Cy,Bo", replace=True)
    assert get_extra_columns(app, "/content/a") == [("Deputy", "Bo")]


def test_extra_columns_and_patterns_survive_export(app, make_app):
    import_sheet(
        app,
        "Path,Owner,Section,URL,Owner (backup),Notes,Password\n"
        f"/content/*/jobs,Ann,,,,{'word ' * 8000}.,\n"
        "/content/a,Ann,Start,,=1+1,007,hunter2\n/content/a/*,TBD,Rest,https://example.com,Bo,x,",
    )
    workbook, other_app = export_sheet(app, "owners.xlsx"), make_app()
    assert import_owners(app.database, app.settings, "a.xlsx", workbook).unchanged == 3
    import_owners(other_app.database, other_app.settings, "a.xlsx", workbook)
    columns = "page_path, owner_name, extra_columns::text, name_keys::text"
    assert select_rows(other_app, columns, "page_owners") == select_rows(
        app, columns, "page_owners"
    )


def test_extra_columns_survive_restore_and_aem_sync(make_app, aem, cli, tmp_path):
    app, other_app = make_app(), make_app(**aem.settings, aem_owner_property="owner")
    path = "/content/site/en/probe"
    aem.pages[path] = {"jcr:title": "Quarterly figures", "owner": "From AEM"}
    import_sheet(app, f"Path,Owner,Section,Backup\n{path},Ann,Results,Bo")
    app.exporter.write_export(tmp_path / "backup")
    assert cli(other_app, "ingest", tmp_path / "backup", "--yes").exit_code == 0
    other_app.aem_sync.run()
    for name in ("results", "quarterly figures"):
        assert get_extra_columns(other_app, name) == [("Section", "Results"), ("Backup", "Bo")]
