"""Conversion of the common JSON representations of a table to a header and rows."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kb.core.errors import InvalidInputError
from kb.core.limits import ParserLimits
from kb.core.text import normalize_to_single_line
from kb.import_export.tables.header import HeaderMatcher
from kb.import_export.tables.schema import normalize_header
from kb.parsers import limits
from kb.parsers.tables import format_cell_value

_NON_WHITESPACE = re.compile(r"\S")


def read_json_rows(text: str, matcher: HeaderMatcher) -> list[list[str]]:
    """Return the header, then the rows. Raises `InvalidInputError` if `text` is no such table."""
    values = list(_decode_values(text))
    entries = _extract_entries(values[0], matcher) if len(values) == 1 else values
    if entries and all(isinstance(entry, list) for entry in entries):
        return [[_format_cell(cell) for cell in entry] for entry in entries]
    headings: dict[str, str] = {}
    rows = []
    for number, entry in enumerate(entries, start=1):
        if not isinstance(entry, dict):
            raise InvalidInputError(
                f"Entry {number} is not an object with "
                f"{matcher.schema.describe_required_columns()}."
            )
        cells = dict(_flatten_entry(entry))
        headings |= {normalize_header(key): normalize_to_single_line(key) for key in cells}
        rows.append({normalize_header(key): cell for key, cell in cells.items()})
    limits.check_count(len(rows) * len(headings), ParserLimits.max_cells, "cells")
    body = [[row.get(key, "") for key in headings] for row in rows]
    return [list(headings.values()), *body] if body else []


def _decode_values(text: str) -> Iterator[Any]:
    """Yield one value, or a sequence of values as in JSON Lines."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_build_object)
    position = 0
    while start := _NON_WHITESPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InvalidInputError(
                f"The file is not valid JSON at line {error.lineno}, column {error.colno}: "
                f"{error.msg}. JSON allows no comments, and no comma before ] or }}."
            ) from None
        yield value


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for key, value in pairs:
        if entry.setdefault(key, value) != value:
            raise InvalidInputError(
                f'One object has "{key}" twice, with different values. Remove one.'
            )
    return entry


def _extract_entries(value: Any, matcher: HeaderMatcher) -> list[Any]:
    """Return the entries of a list, of a nested list, or of an object keyed by path or code."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or matcher.is_header([key for key, _ in _flatten_entry(value)]):
        return [value]
    if tables := [child for child in value.values() if _is_table(child, matcher)]:
        return [entry for child in tables for entry in _extract_entries(child, matcher)]
    if all(isinstance(child, dict) for child in value.values()):
        return [{matcher.schema.columns[0].heading: key, **child} for key, child in value.items()]
    return next((child for child in value.values() if isinstance(child, list)), [value])


def _is_table(value: Any, matcher: HeaderMatcher) -> bool:
    first_entry = next(iter(_extract_entries(value, matcher)), None)
    return isinstance(first_entry, dict) and matcher.is_header(
        [key for key, _ in _flatten_entry(first_entry)]
    )


def _flatten_entry(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Flatten nested objects: {"owner": {"name": …}} becomes the column "owner name"."""
    for key, value in entry.items():
        if isinstance(value, dict):
            yield from ((f"{key} {child_key}", cell) for child_key, cell in _flatten_entry(value))
        else:
            yield key, _format_cell(value)


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_format_cell, value))
    return "" if value is None else format_cell_value(value)
