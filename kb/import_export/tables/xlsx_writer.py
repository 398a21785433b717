"""Export of rows as XLSX. In a CSV, a spreadsheet would convert text to formulas and numbers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

from more_itertools import ichunked

from kb.core.errors import ApplicationError
from kb.import_export.tables.schema import CONTINUATION_HEADING, EDITED_IN_SLACK, TableSchema

FORMAT_VERSION = 2
MAX_CELL_CHARACTERS = 32_767  # Excel's limit, in UTF-16 code units

_TEXT_FORMAT = {"num_format": "@", "text_wrap": True, "valign": "top"}
# Readers strip each cell, so a part ends between two non-space characters where it can.
_CELL_PART = re.compile(r".{0,16000}\Z|.{0,15999}\S(?=\S)|.{16000}", re.DOTALL)

Rows = Iterable[Mapping[Any, Any]]


def write_workbook(
    output_path: Path, schema: TableSchema, read_rows: Callable[[], Rows], max_worksheet_rows: int
) -> None:
    """Write a workbook in constant memory, with temporary files beside `output_path`.

    `read_rows` is called twice: to find the extra and continuation columns, then to write the
    cells. Raises `OSError` if the file cannot be written.
    """
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    part_counts = _count_parts(schema, read_rows())
    headings = [
        CONTINUATION_HEADING.format(heading, index) if index else heading
        for heading, part_count in part_counts.items()
        for index in range(part_count)
    ]
    first_indexes = dict(
        zip(part_counts, accumulate(part_counts.values(), initial=0), strict=False)
    )
    options = {"constant_memory": True, "tmpdir": output_path.parent, "use_zip64": True}
    try:
        with Workbook(output_path, options) as workbook:
            workbook.set_custom_property("aem-kb format", FORMAT_VERSION)
            text_format = workbook.add_format(_TEXT_FORMAT)
            batches = ichunked(read_rows(), max_worksheet_rows)
            # The first worksheet is written even if there are no rows.
            for number, rows in enumerate(chain([next(batches, ())], batches), start=1):
                name = f"{schema.name} {number}" if number > 1 else schema.name
                worksheet = workbook.add_worksheet(name)
                worksheet.set_column(0, len(headings) - 1, 45, text_format)  # for new cells too
                worksheet.freeze_panes(1, 0)
                worksheet.write_row(0, 0, headings, workbook.add_format({"bold": True}))
                for row_index, row in enumerate(rows, start=1):
                    for column_index, cell in _list_cells(schema, row, first_indexes):
                        if worksheet.write_string(row_index, column_index, cell, text_format):
                            raise ApplicationError(
                                f"{name}, row {row_index + 1} exceeds Excel's limits."
                            )
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps


def _count_parts(schema: TableSchema, rows: Rows) -> dict[str, int]:
    """Return the number of columns that each heading needs, in the order of the worksheet."""
    part_counts = {column.heading: 1 for column in schema.columns}
    predecessors: dict[str, set[str]] = {}
    for row in rows:
        for heading, parts in _split_row(schema, row):
            part_counts[heading] = max(part_counts.get(heading, 1), len(parts))
        extra_headings = [column["heading"] for column in row.get("extra_columns", ())]
        for previous, heading in pairwise(["", *extra_headings]):
            predecessors.setdefault(heading, set()).add(previous)
    headings = [*(column.heading for column in schema.columns), *_sort_headings(predecessors)]
    return {heading: part_counts[heading] for heading in headings}


def _sort_headings(predecessors: dict[str, set[str]]) -> Iterator[str]:
    """Sort topologically. Rows from different sheets may disagree, so a cycle is broken."""
    remaining = dict(predecessors)
    while remaining:
        heading = min(remaining, key=lambda name: bool(remaining[name] & remaining.keys()))
        del remaining[heading]
        yield heading


def _list_cells(
    schema: TableSchema, row: Mapping[Any, Any], first_indexes: Mapping[str, int]
) -> Iterator[tuple[int, str]]:
    """Yield the column index and text of each non-empty cell of `row`."""
    for heading, parts in _split_row(schema, row):
        yield from enumerate(parts, first_indexes[heading])


def _split_row(schema: TableSchema, row: Mapping[Any, Any]) -> Iterator[tuple[str, list[str]]]:
    for column in schema.columns:
        if column is EDITED_IN_SLACK:
            yield column.heading, ["yes"] if row.get("origin") == "slack" else []
        else:
            yield column.heading, _split_cell(row[column.field])
    for extra_column in row.get("extra_columns", ()):
        yield extra_column["heading"], _split_cell(extra_column["value"])


def _split_cell(value: str) -> list[str]:
    if len(value.encode("utf-16-le")) // 2 <= MAX_CELL_CHARACTERS:
        return [value] if value else []
    return [part for part in _CELL_PART.findall(value) if part]
