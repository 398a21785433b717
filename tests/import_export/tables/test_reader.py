"""Parsing of the sheet variants that users and programs produce."""

import csv
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.core.errors import InvalidInputError
from kb.import_export.tables import error_guides, owners
from kb.import_export.tables.reader import read_table
from kb.parsers.tables import format_cell_value
from tests.import_export.tables.helpers import build_workbook
from tests.parsers.samples import load_sample_file

EXPECTED_CELLS = {
    "page_path": "/content/a",
    "owner_name": "Müller, Zoë",
    "owner_email": "z@example.com",
}
ROW = '/content/a,"Müller, Zoë",z@example.com'
CSV_TEXT = f"page_path,owner_name,owner_email\n{ROW}\n"
CAMEL_CASE_ENTRY = {"pagePath": "/content/a", "Owner": "Müller, Zoë", "E-Mail": "z@example.com"}
OWNER_ENTRY = {"name": "Müller, Zoë", "email": "z@example.com"}


def read_cells(name, data, schema=owners.TABLE_SCHEMA):
    data = data.encode() if isinstance(data, str) else data
    return [record.cells for record in read_table(name, data, schema).records]


@pytest.mark.parametrize(
    "data",
    [
        *(CSV_TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CSV_TEXT.replace("\n", "\r"),
        CSV_TEXT + CSV_TEXT.partition("\n")[0],
        f"```csv\n{CSV_TEXT}```",
        f"Owners; all of them\n\n,,\n{CSV_TEXT}\n,,\n",
        f" Page Path* , Owner (required) , Owner (E-Mail)\n{ROW},,",
        f"Title,URL,Path,Owner's name,E-Mail\nHome,https://example.com,{ROW}",
        "E-Mail;Owner;Page Path\r\nz@example.com;Müller, Zoë;/content/a\r\n",
        "sep=;\nPath;Owner;Email\n/content/a;Müller, Zoë;z@example.com",
        "\tPath\tOwner\tEmail\n\t/content/a\t Müller,\xa0Zoë\tz@example.com",
        "Path | Owner | Email\n/content/a | Müller, Zoë | z@example.com",
    ],
    ids=range(13),
)
def test_csv_variant_yields_expected_cells(data):
    assert read_cells("owners.csv", data) == [EXPECTED_CELLS]


@pytest.mark.parametrize(
    "value",
    [
        [CAMEL_CASE_ENTRY],
        CAMEL_CASE_ENTRY,
        {"count": 1, "tags": ["x"], "owners": [EXPECTED_CELLS]},
        {"data": {"items": [EXPECTED_CELLS]}},
        {"/content/a": OWNER_ENTRY},
        [{"path": "/content/a", "owner": OWNER_ENTRY}],
        [list(EXPECTED_CELLS), list(EXPECTED_CELLS.values())],
    ],
)
def test_json_variant_yields_expected_cells(value):
    assert read_cells("owners.json", json.dumps(value)) == [EXPECTED_CELLS]


def test_json_lines_with_different_key_spellings_share_columns():
    lines = f'{json.dumps(EXPECTED_CELLS)}\n{{"PagePath": "/content/b", "ownerName": null}}\n'
    second_cells = {"page_path": "/content/b", "owner_name": "", "owner_email": ""}
    assert read_cells("owners.jsonl", lines) == [EXPECTED_CELLS, second_cells]


@pytest.mark.parametrize("name", ["team.xlsx", "team.xls", "team.ods"])
def test_only_worksheet_with_matching_header_is_read(name):
    table = read_table(name, load_sample_file(name), error_guides.TABLE_SCHEMA)
    assert [(record.location, record.cells["error_code"]) for record in table.records] == [
        ('Sheet "Errors", row 3', "404"),
        ('Sheet "Errors", row 4', "500"),
    ]
    assert table.ignored == ['sheet "Owners"']


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "Wo;Wer\n/content/a;Ann", 'no column for "Page Path" .* are "Wo", "Wer"'),
        ("a.csv", "Path,Owner,Owner\n/content/a,Ann,Bo", 'Two columns are headed "Owner"'),
        ("a.csv", 'Path,Owner\n/content/a,"Ann\n/content/b,Bo', "Row 2 has a quotation mark"),
        ("a.json", '[\n{"path": "/content/a"},]', "not valid JSON at line 2"),
        ("a.json", '[{"path": "/content/a", "path": "/content/b"}]', '"path" twice'),
        ("a.json", '[{"where": "/content/a"}]', 'headings are "where"'),
        ("a.json", json.dumps([EXPECTED_CELLS, 1]), "Entry 2 is not an object"),
        ("a.csv", " \n", "is empty"),
        ("a.pdf", "x", "Use CSV, TSV, XLSX or JSON"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(name, data, message):
    with pytest.raises(InvalidInputError, match=message):
        read_cells(name, data)


CELL = st.text() | st.sampled_from(["=1+1", "007", "1e3", "'x", "_x0041_", "TRUE", "a\r\nb"])
GUIDES = st.lists(
    st.fixed_dictionaries(
        {
            column.field: CELL.map(format_cell_value).filter(bool)
            for column in error_guides.TABLE_SCHEMA.columns
        }
        | {"edited_in_slack": st.just("")}
    ),
    max_size=3,
)


@given(GUIDES, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_any_csv_writer_output_round_trips(guides, delimiter, quoting):
    file = io.StringIO()
    fields = [column.field for column in error_guides.TABLE_SCHEMA.columns]
    writer = csv.DictWriter(file, fields, delimiter=delimiter, quoting=quoting)
    writer.writerow({column.field: column.heading for column in error_guides.TABLE_SCHEMA.columns})
    writer.writerows(guides)
    assert read_cells("a.csv", file.getvalue(), error_guides.TABLE_SCHEMA) == guides


@settings(max_examples=50)
@given(GUIDES)
def test_exported_cells_stay_text_and_round_trip(guides):
    data = build_workbook(error_guides.TABLE_SCHEMA, guides)
    assert read_cells("a.xlsx", data, error_guides.TABLE_SCHEMA) == guides
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        assert b"<f>" not in package.read("xl/worksheets/sheet1.xml")
        assert b"aem-kb format" in package.read("docProps/custom.xml")
