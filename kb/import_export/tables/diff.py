"""The changes that an import would make, computed without database access."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from kb.aem.extra_columns import ExtraColumn, get_secret_kind, mask_cell, mask_extra_columns
from kb.aem.field_limits import MAX_TEXT_CHARACTERS, check_field_lengths
from kb.core.errors import InvalidInputError
from kb.import_export.tables.reader import Record, Table
from kb.import_export.tables.schema import EDITED_IN_SLACK, normalize_header

Cells = dict[str, str]
Row = dict[str, Any]  # the fields, `origin` and, if the schema keeps them, `extra_columns`
RowKey = tuple[str, ...]
RowParser = Callable[[Cells], Iterable[tuple[RowKey, Cells]]]  # raises InvalidInputError

_MAX_ERRORS_SHOWN = 200
_TRUE_VALUES = {"yes", "y", "true", "x", "1"}
_FALSE_VALUES = {"", "no", "n", "false", "-", "0"}
_SPREADSHEET_ERRORS = {
    "#N/A",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "#DIV/0!",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
}
_ACCESS_HEADING = re.compile(r"visib|sichtbar|restricted|confidential|公開範囲|可见", re.IGNORECASE)


class ImportReport(BaseModel):
    """Lists identify an owner by its path, and an error guide by its code and title."""

    model_config = ConfigDict(serialize_by_alias=True)

    added: list[str] = []
    updated: list[str] = []
    deleted: list[str] = []
    unchanged: int = 0
    protected: list[str] = Field(default=[], serialization_alias="kept")  # edited in Slack
    ignored: list[str] = []  # columns and sheets that were not read
    skipped: list[str] = []  # rows that are no data, each with the reason
    warnings: list[str] = []


class SkippedRowError(Exception):
    """Raised by a `RowParser` for a row that is no data. The import reports it and continues."""


class InvalidRowsError(InvalidInputError):
    def __init__(self, errors: list[str]) -> None:
        lines = errors[:_MAX_ERRORS_SHOWN]
        if hidden_count := len(errors) - len(lines):
            lines.append(f"… and {hidden_count:,} more.")
        super().__init__("\n  ".join(["Nothing was changed. Correct these rows:", *lines]))


@dataclass
class ImportPlan:
    report: ImportReport
    rows_to_save: list[Row] = field(default_factory=list)
    keys_to_delete: list[RowKey] = field(default_factory=list)


def plan_import(
    table: Table,
    parse_row: RowParser,
    stored_rows: Mapping[RowKey, Row],
    *,
    replace: bool,
) -> ImportPlan:
    """Compare `table` with `stored_rows`, each of which has its fields and its `origin`.

    If `replace` is true, stored rows that `table` lacks are deleted, and so are the extra columns
    that it lacks. Raises `InvalidRowsError`.
    """
    warnings = [*table.warnings, *_list_column_warnings(table)]
    plan = ImportPlan(ImportReport(ignored=table.ignored, warnings=warnings))
    parsed_rows = _parse_records(table.records, parse_row, plan.report)
    if replace and not parsed_rows:
        raise InvalidInputError("The file has no rows, so --replace would delete everything.")
    for key, (cells, extra_cells) in parsed_rows.items():
        row: Row = dict(cells)
        stored_row = stored_rows.get(key)
        if table.keeps_extra_columns:
            stored_columns = stored_row["extra_columns"] if stored_row else []
            row["extra_columns"] = _merge_extra_columns(extra_cells, stored_columns, replace)
        _merge_row(plan, key, row, stored_row)
    for key, stored_row in stored_rows.items():
        # Only sync-aem deletes the rows that it created.
        if replace and key not in parsed_rows and stored_row["origin"] != "aem":
            if stored_row["origin"] == "slack":
                plan.report.protected.append(_format_key(key))
            else:
                plan.report.deleted.append(_format_key(key))
                plan.keys_to_delete.append(key)
    return plan


def _merge_row(plan: ImportPlan, key: RowKey, cells: Row, stored_row: Row | None) -> None:
    report = plan.report
    merged_row = (stored_row or {}) | cells  # a column that the file lacks keeps its values
    if merged_row == stored_row:
        report.unchanged += 1
        if stored_row["origin"] in ("import", "slack"):
            return  # any other origin is replaced, so that the row outlives the sample or a sync
    elif stored_row and stored_row["origin"] == "slack":
        report.protected.append(_format_key(key))
        return
    else:
        (report.updated if stored_row else report.added).append(_format_key(key))
    plan.rows_to_save.append(merged_row | {"origin": cells.get("origin", "import")})


def _merge_extra_columns(
    extra_cells: Cells, stored_columns: list[ExtraColumn], replace: bool
) -> list[ExtraColumn]:
    """Return the file's columns, then the stored ones that it lacks unless `replace` is true."""
    columns = mask_extra_columns(
        {"heading": heading, "value": value} for heading, value in extra_cells.items() if value
    )
    if stored_columns and not replace:
        keys = set(map(normalize_header, extra_cells))
        columns += [old for old in stored_columns if normalize_header(old["heading"]) not in keys]
    # An export has one column order for all rows, so another order alone is no change.
    is_same = len(columns) == len(stored_columns) and all(new in stored_columns for new in columns)
    return stored_columns if is_same else columns


def _list_column_warnings(table: Table) -> Iterator[str]:
    for heading in dict.fromkeys(name for record in table.records for name in record.extra_cells):
        if get_secret_kind(heading):
            yield f'The column "{heading}" appears to contain secrets, so its values are masked.'
        elif _ACCESS_HEADING.search(heading):
            yield f'The column "{heading}" is kept as text. It does not restrict who sees a row.'


def _parse_records(
    records: list[Record], parse_row: RowParser, report: ImportReport
) -> dict[RowKey, tuple[Cells, Cells]]:
    """Return the fields and the extra cells of each key, and add skipped rows to `report`."""
    parsed_rows: dict[RowKey, tuple[Cells, Cells]] = {}
    location_by_key: dict[RowKey, str] = {}
    errors = []
    for record in records:
        try:
            _validate_record(record)
            fields = dict(record.cells)
            origin = _parse_slack_flag(fields.pop(EDITED_IN_SLACK.field, ""))
            if not any(fields.values()):
                raise SkippedRowError(_describe_extra_cells(record))
            for key, parsed_cells in parse_row(fields):
                check_field_lengths(parsed_cells)
                cells = parsed_cells | origin
                first_location = location_by_key.setdefault(key, record.location)
                first_cells, extra_cells = parsed_rows.setdefault(key, (cells, {}))
                if first_cells != cells:
                    raise InvalidInputError(
                        f"{_format_key(key)} has other values in another row ({first_location})."
                    )
                _add_extra_cells(extra_cells, record.extra_cells)
        except SkippedRowError as reason:
            report.skipped.append(f"{record.location}: {mask_cell(str(reason))}")
        except InvalidInputError as error:
            errors.append(f"{record.location}: {error}")
    if errors:
        raise InvalidRowsError(errors)
    return parsed_rows


def _add_extra_cells(extra_cells: Cells, new_cells: Cells) -> None:
    """Rows with the same key and fields are one row, which keeps the values of each."""
    for heading, cell in new_cells.items():
        values = [extra_cells.get(heading, ""), "" if cell in _SPREADSHEET_ERRORS else cell]
        extra_cells[heading] = "; ".join(dict.fromkeys(filter(None, values)))


def _describe_extra_cells(record: Record) -> str:
    headings = ", ".join(f'"{heading}"' for heading, cell in record.extra_cells.items() if cell)
    return f"It has a value only under {headings or EDITED_IN_SLACK.heading}."


def _parse_slack_flag(cell: str) -> Cells:
    """Return the `origin` that `cell` sets, if any. An empty cell does not clear a stored one."""
    if cell.lower() in _TRUE_VALUES:
        return {"origin": "slack"}
    if cell.lower() in _FALSE_VALUES:
        return {}
    raise InvalidInputError(
        f'{EDITED_IN_SLACK.heading} is "{cell[:60]}". Write yes, or leave it empty.'
    )


def _validate_record(record: Record) -> None:
    if record.overflow_cell:
        raise InvalidInputError(
            f'"{record.overflow_cell[:60]}" is past the last heading. '
            "Put quotation marks around a cell that contains the delimiter."
        )
    for cell in record.cells.values():
        if cell in _SPREADSHEET_ERRORS:
            raise InvalidInputError(f"A formula failed with {cell}.")
    for cell in (*record.cells.values(), *record.extra_cells.values()):
        if len(cell) > MAX_TEXT_CHARACTERS:
            raise InvalidInputError(f"A cell is longer than {MAX_TEXT_CHARACTERS:,} characters.")


def _format_key(key: RowKey) -> str:
    return ": ".join(filter(None, key))
