"""Parsing of a CSV, workbook or JSON file into records of named cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import PurePath

from kb.core.errors import InvalidInputError
from kb.import_export.tables.header import Header, HeaderMatcher
from kb.import_export.tables.json_reader import read_json_rows
from kb.import_export.tables.schema import TableSchema
from kb.parsers import limits
from kb.parsers.encoding import decode_and_detect_encoding
from kb.parsers.errors import EmptyFileError, UnsupportedFileTypeError, translate_parser_errors
from kb.parsers.office.package import is_package
from kb.parsers.tables import (
    DELIMITERS,
    Worksheet,
    iter_csv_rows,
    iter_worksheets,
    strip_code_fence,
)

_SUPPORTED_SUFFIXES = (
    "",
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
)
_MAX_HEADER_SEARCH_ROWS = 100
_SAMPLE_ROW_COUNT = 100
_DITTO_MARKS = frozenset({'"', "”", "〃", "ditto", "same as above", "dito", "s.o.", "idem", "同上"})
_WORD = re.compile(r'[^\s,;|"/]+')
_MAX_WORDS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Record:
    location: str  # for error messages, such as "Row 7"
    cells: dict[str, str]  # only the fields that the file has a column for
    overflow_cell: str = ""  # a cell past the last column, which indicates an unquoted delimiter
    extra_cells: dict[str, str] = field(default_factory=dict)  # by heading, not yet masked


@dataclass
class Table:
    keeps_extra_columns: bool = False
    records: list[Record] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # columns and sheets that were not read
    warnings: list[str] = field(default_factory=list)


def read_table(
    file_name: str, data: bytes, schema: TableSchema, column_options: Iterable[str] = ()
) -> Table:
    """Parse a file into the records of `schema`. Raises `InvalidInputError` with the cause.

    `column_options` are the values of `--column`, such as "Who=owner_name".
    """
    matcher = HeaderMatcher(schema, column_options)
    suffix = PurePath(file_name).suffix.lower()
    if suffix not in _SUPPORTED_SUFFIXES:
        raise UnsupportedFileTypeError(suffix, "Use CSV, TSV, XLSX or JSON.")
    limits.check_file_size(len(data))
    with translate_parser_errors():
        if is_package(data):
            return _build_table(list(iter_worksheets(data)), matcher)
        text, guessed_encoding = decode_and_detect_encoding(data)
        text = strip_code_fence(text)
        if not text.strip():
            raise EmptyFileError
        if suffix.startswith(".json") or (not suffix and text.lstrip()[0] in "[{"):
            table = _parse_json_table(text, matcher)
        else:
            table = _build_table([_parse_csv(text, matcher)], matcher)
    if guessed_encoding:
        table.warnings.append(_format_encoding_warning(guessed_encoding, text))
    return table


def _format_encoding_warning(code_page: str, text: str) -> str:
    """List non-ASCII words for the user to check, since detection is unreliable on short text."""
    words = dict.fromkeys(word[0][:40] for word in _WORD.finditer(text) if not word[0].isascii())
    return (
        f"The file's encoding was guessed ({code_page}): "
        f"{', '.join(islice(words, _MAX_WORDS_SHOWN))}. "
        "If a letter is wrong, save the file as UTF-8 and import it again."
    )


def _parse_csv(text: str, matcher: HeaderMatcher) -> Worksheet:
    """Parse with the delimiter under which the header has the most known headings."""

    def score_delimiter(delimiter: str) -> tuple[bool, int, int]:
        rows = list(islice(iter_csv_rows(text[:100_000], delimiter), _MAX_HEADER_SEARCH_ROWS))
        index = _find_header_index(rows, matcher)
        row = _find_likeliest_header(rows, matcher) if index is None else rows[index]
        return index is not None, matcher.count_known_headings(row), len(row)

    (has_header, *_), delimiter = max(
        ((score_delimiter(delimiter), delimiter) for delimiter in DELIMITERS),
        key=lambda scored: scored[0],
    )
    rows = iter_csv_rows(text if has_header else text[:100_000], delimiter, strict=has_header)
    return Worksheet("", list(rows))


def _parse_json_table(text: str, matcher: HeaderMatcher) -> Table:
    rows = read_json_rows(text, matcher)
    if not rows:
        return Table()
    if not matcher.is_header(rows[0]):
        raise InvalidInputError(matcher.describe_missing_columns(rows[0]))
    return _build_table([Worksheet("", rows)], matcher, row_label="Entry", first_row_number=0)


def _find_header_index(rows: list[list[str]], matcher: HeaderMatcher) -> int | None:
    indexes = range(min(len(rows), _MAX_HEADER_SEARCH_ROWS))
    return next((index for index in indexes if matcher.is_header(rows[index])), None)


def _find_likeliest_header(rows: list[list[str]], matcher: HeaderMatcher) -> list[str]:
    """Return the first row that fills over half as many cells as the fullest: it is no title."""
    rows = rows[:_MAX_HEADER_SEARCH_ROWS]
    cell_counts = [sum(map(bool, row)) for row in rows]
    full_rows = (
        row
        for row, cell_count in zip(rows, cell_counts, strict=True)
        if cell_count > max(cell_counts) / 2 or matcher.count_known_headings(row) > 1
    )
    return next(full_rows, [])


def _join_header_rows(upper: list[str], lower: list[str], matcher: HeaderMatcher) -> list[str]:
    """Join "Owner", merged above "Name" and "Email", to "Owner Name" and "Owner Email".

    Returns no headings if `lower` is not the second row of a header.
    """
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    subheadings = [cell for heading, cell in pairs if cell and not heading]
    first_heading, first_cell = next(pair for pair in pairs if pair[0])
    if not matcher.count_known_headings(subheadings) or (
        first_cell not in ("", first_heading) and not matcher.count_known_headings([first_cell])
    ):
        return []
    headings, group = [], ""
    for heading, cell in pairs:
        group = heading or group
        headings.append(f"{group} {cell}".strip() if cell not in ("", heading) else heading)
    if matcher.is_header(headings):
        return headings
    return lower if matcher.is_header(lower) else []


def _build_table(
    worksheets: list[Worksheet],
    matcher: HeaderMatcher,
    row_label: str = "Row",
    first_row_number: int = 1,
) -> Table:
    """Combine the records of every worksheet that has the header."""
    worksheets = [worksheet for worksheet in worksheets if any(map(any, worksheet.rows))]
    if not worksheets:
        raise EmptyFileError
    table = Table(matcher.schema.keeps_extra_columns)
    header_rows, unmatched_rows = [], []
    for worksheet in worksheets:
        rows = worksheet.rows
        if (index := _find_header_index(rows, matcher)) is None:
            unmatched_rows.append(_find_likeliest_header(rows, matcher))
            table.ignored.append(f'sheet "{worksheet.name}"')
            continue
        headings = rows[index]
        if rows[index + 1 :] and (joined := _join_header_rows(headings, rows[index + 1], matcher)):
            headings, index = joined, index + 1
        header_rows.append(headings)
        sheet_label = f'Sheet "{worksheet.name}"' if len(worksheets) > 1 else ""
        body = rows[index + 1 :]
        try:
            header = matcher.parse_header(headings, body[:_SAMPLE_ROW_COUNT])
        except InvalidInputError as error:
            raise InvalidInputError(f"{sheet_label}: {error}".removeprefix(": ")) from None
        table.ignored += [f'column "{heading}"' for heading in header.ignored_headings]
        table.ignored += _describe_columns_without_heading(headings, body)
        label = f"{sheet_label}, row" if sheet_label else row_label
        table.records += _build_records(headings, body, header, label, index + 1 + first_row_number)
    matcher.check_options_are_used([cell for row in header_rows + unmatched_rows for cell in row])
    if not header_rows:
        likeliest_header = max(unmatched_rows, key=matcher.count_known_headings)
        raise InvalidInputError(matcher.describe_missing_columns(likeliest_header))
    return table


def _describe_columns_without_heading(headings: list[str], rows: list[list[str]]) -> list[str]:
    return [
        f"column {index + 1} (it has no heading)"
        for index, heading in enumerate(headings)
        if not heading and any(row[index] for row in rows if index < len(row))
    ]


def _build_records(
    headings: list[str],
    rows: list[list[str]],
    header: Header,
    row_label: str,
    first_row_number: int,
) -> Iterator[Record]:
    heading_cells = _extract_cells(headings, header.field_indexes)
    for number, row in enumerate(_replace_ditto_marks(rows), first_row_number):
        cells = _extract_cells(row, header.field_indexes)
        extra_cells = _extract_cells(row, header.extra_indexes)
        is_empty = not (any(cells.values()) or any(extra_cells.values()))
        if not is_empty and cells != heading_cells:  # concatenated files repeat the header
            overflow = next(filter(None, row[len(headings) :]), "")
            yield Record(f"{row_label} {number}", cells, overflow, extra_cells)


def _replace_ditto_marks(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Replace a cell such as "same as above" with the last value in its column."""
    last_values: dict[int, str] = {}
    for row in rows:
        for index, cell in enumerate(row):
            if cell.lower() in _DITTO_MARKS:
                row[index] = last_values.get(index, cell)
            elif cell:
                last_values[index] = cell
        yield row


def _extract_cells(row: Sequence[str], column_indexes: dict[str, list[int]]) -> dict[str, str]:
    return {
        name: "".join(row[index] for index in indexes if index < len(row))
        for name, indexes in column_indexes.items()
    }
