"""The sheet of error guides, which teams call runbooks."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace as replace_fields
from functools import cache

from sqlalchemy import Connection, text

from kb.aem.errors.codes import contains_code
from kb.aem.errors.guides import ErrorGuideService
from kb.aem.errors.identity import pair_with_stored_guides
from kb.aem.errors.storage import STORED_FIELDS, normalize_error_guide
from kb.aem.placeholders import is_placeholder
from kb.core.editions import parse_edition, parse_editions
from kb.core.errors import InvalidInputError
from kb.core.masking import mask, mask_line
from kb.core.text import normalize_to_single_line
from kb.import_export.tables.diff import (
    Cells,
    ImportReport,
    Row,
    RowKey,
    SkippedRowError,
    plan_import,
)
from kb.import_export.tables.error_guide_schema import AMBIGUOUS_EDITION_HEADINGS, TABLE_SCHEMA
from kb.import_export.tables.reader import Record, Table, read_table
from kb.import_export.tables.schema import EDITED_IN_SLACK, normalize_header
from kb.import_export.tables.xlsx_writer import Rows
from kb.storage.database import Database

__all__ = ["TABLE_SCHEMA", "import_error_guides", "read_sheet_rows"]

MAX_DEFAULT_TITLE_CHARACTERS = 100
MAX_EDITION_LABEL_CHARACTERS = 40
_MAX_VALUES_SHOWN = 10

_SELECT_ERROR_GUIDES = text(f"""
    SELECT id, {", ".join(STORED_FIELDS)} FROM error_guides
    ORDER BY reference, error_code, title, applies_to
""")
_URL = re.compile(r"https?://\S+")


def import_error_guides(
    database: Database,
    error_guides: ErrorGuideService,
    file_name: str,
    data: bytes,
    *,
    replace: bool = False,
    dry_run: bool = False,
    column_options: Sequence[str] = (),
) -> ImportReport:
    """Merge a sheet of error guides atomically. `replace` also deletes the guides that it lacks.

    `column_options` have the form `Heading=field`. Raises `InvalidInputError` if the file or any
    of its rows is invalid.
    """
    table = read_table(file_name, data, TABLE_SCHEMA, column_options)
    _detect_edition_column(table, column_options)
    table.records = [_use_link_as_solution(record) for record in table.records]
    parse_cells = cache(lambda items: _parse_cells(dict(items)))  # each row is parsed twice

    def parse_row(cells: Cells) -> Iterator[tuple[RowKey, Cells]]:
        guide = parse_cells(tuple(cells.items()))
        yield _get_row_key(guide), guide

    rows: dict[RowKey, Cells] = {}
    for record in table.records:
        cells = {name: cell for name, cell in record.cells.items() if name != EDITED_IN_SLACK.field}
        with suppress(InvalidInputError, SkippedRowError):  # `plan_import` reports these
            rows.update(parse_row(cells))
    with database.connect() as connection:
        stored_guides = list(map(dict, connection.execute(_SELECT_ERROR_GUIDES).mappings()))
    stored_rows = _index_stored_rows(rows, stored_guides)
    plan = plan_import(table, parse_row, stored_rows, replace=replace)
    plan.report.warnings += _list_edition_warnings(rows)
    if not replace:
        plan.report.warnings += _list_duplicate_warnings(rows, stored_rows)
    if not dry_run and (plan.rows_to_save or plan.keys_to_delete):
        ids = [stored_rows[key]["id"] for key in plan.keys_to_delete]
        # `protected_origins` also covers guides that are edited in Slack during embedding.
        error_guides.save_error_guides(
            plan.rows_to_save, delete_ids=ids, protected_origins=["slack"]
        )
    return plan.report


def read_sheet_rows(connection: Connection) -> Rows:
    """Stream the error guides. `connection` must be in a transaction."""
    return connection.execute(_SELECT_ERROR_GUIDES.execution_options(yield_per=100)).mappings()


def _get_row_key(row: Mapping[str, str]) -> RowKey:
    """Return the unique key, in the order in which a report shows it."""
    return tuple(row.get(name, "") for name in ("reference", "error_code", "title", "applies_to"))


def _index_stored_rows(rows: Mapping[RowKey, Cells], stored_rows: list[Row]) -> dict[RowKey, Row]:
    """Give each stored row the key of the file's row that updates it, or else its own."""
    keys = list(rows)
    pairs = pair_with_stored_guides(list(rows.values()), stored_rows)
    key_by_id = {stored_row["id"]: keys[index] for index, stored_row in pairs.items()}
    return {key_by_id.get(row["id"]) or _get_row_key(row): row for row in stored_rows}


def _parse_cells(cells: Cells) -> Cells:
    values = list(filter(None, cells.values()))
    # A merged cell is repeated in each of its columns.
    is_single_value = len(set(values)) == 1 and not (len(values) == 1 and cells["solution"])
    if is_single_value and not contains_code(cells.get("error_code", "")):
        raise SkippedRowError(f'"{mask_line(values[0], 60)}" has no solution and no other field.')
    title = normalize_to_single_line(cells.get("title")) or _build_default_title(cells)
    if not title and "title" not in cells:
        raise InvalidInputError(
            "An error guide needs its title, and the file has no such column. "
            'Map one with --column "HEADING=title".'
        )
    guide = normalize_error_guide(cells | {"title": title})
    return {name: guide[name] for name in ("title", *cells)}


def _build_default_title(cells: Cells) -> str:
    """Without a title, the symptoms distinguish the causes of one error."""
    symptoms = normalize_to_single_line(mask(cells.get("symptoms", "")).text)
    title = textwrap.shorten(symptoms, MAX_DEFAULT_TITLE_CHARACTERS, placeholder="…")
    if title == "…":  # a script without spaces
        return f"{symptoms[: MAX_DEFAULT_TITLE_CHARACTERS - 1]}…"
    code = cells.get("error_code", "")
    return title or ("" if is_placeholder(code) else normalize_to_single_line(code))


def _use_link_as_solution(record: Record) -> Record:
    """A row may only link to a runbook that is written elsewhere."""
    links = filter(_URL.fullmatch, record.extra_cells.values())
    if not record.cells["solution"] and any(record.cells.values()) and (link := next(links, None)):
        return replace_fields(record, cells=record.cells | {"solution": link})
    return record


def _detect_edition_column(table: Table, column_options: Sequence[str]) -> None:
    """Read a column such as Platform as the edition if most of its values name one."""
    records = [record for record in table.records if "applies_to" not in record.cells]
    mapped_headings = {normalize_header(option.rpartition("=")[0]) for option in column_options}
    for heading in dict.fromkeys(name for record in records for name in record.extra_cells):
        labels = [label for record in records if (label := record.extra_cells.get(heading))]
        edition_labels = [
            label
            for label in labels
            if len(label) <= MAX_EDITION_LABEL_CHARACTERS and parse_editions(label)
        ]
        if (
            normalize_header(heading) in mapped_headings
            or 2 * len(edition_labels) <= len(labels)
            or not any(map(parse_edition, edition_labels))
        ):
            continue
        if normalize_header(heading) in AMBIGUOUS_EDITION_HEADINGS:
            for record in records:
                if heading in record.extra_cells:
                    record.cells["applies_to"] = record.extra_cells.pop(heading)
            return
        table.warnings.append(
            f'The column "{heading}" appears to name editions, but is kept as text. '
            f'To filter by it, add --column "{heading}=edition".'
        )


def _list_edition_warnings(rows: Mapping[RowKey, Cells]) -> Iterator[str]:
    labels = dict.fromkeys(row.get("applies_to") for row in rows.values())
    if unknown_labels := [label for label in labels if label and not parse_editions(label)]:
        yield (
            f"These editions are not recognized: {_format_values(unknown_labels)}. Their guides "
            "are shown for both editions, with that label. Write 6.5, Cloud Service or both."
        )


def _list_duplicate_warnings(
    rows: Mapping[RowKey, Cells], stored_rows: Mapping[RowKey, Row]
) -> Iterator[str]:
    """Name the added rows that may be edits of a stored guide which the file lacks."""

    def list_values(row: Row) -> set[tuple[str, str]]:
        names = ("title", "reference", "solution")
        return {(name, row[name].casefold()) for name in names if row.get(name)}

    omitted_values = {
        value for key, row in stored_rows.items() if key not in rows for value in list_values(row)
    }
    if titles := [
        row["title"]
        for key, row in rows.items()
        if key not in stored_rows and omitted_values & list_values(row)
    ]:
        yield (
            "These are added beside stored guides with the same title, ID or solution: "
            f"{_format_values(titles)}. --replace deletes the guides that the file lacks."
        )


def _format_values(values: Sequence[str]) -> str:
    shown_values = ", ".join(f'"{value[:60]}"' for value in values[:_MAX_VALUES_SHOWN])
    return f"{shown_values}, …" if len(values) > _MAX_VALUES_SHOWN else shown_values
