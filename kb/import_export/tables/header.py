"""Assignment of a sheet's columns to fields, by their headings and the `--column` options."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise

from kb.core.errors import InvalidInputError
from kb.core.masking import mask_line
from kb.core.text import normalize_to_single_line
from kb.import_export.tables.schema import (
    CONTINUATION_HEADING,
    EDITED_IN_SLACK,
    MAX_HEADING_CHARACTERS,
    TableSchema,
    normalize_header,
)

IGNORE, EXTRA = "ignore", "extra"  # the targets of `--column` that are no field
MAX_EXTRA_COLUMNS = 200

# Text that does not change a heading's meaning: "Owner (required)", "Path in AEM", "Current Owner".
_REMARK = re.compile(
    r"[(（].*[)）]|\[.*\]|【.*】|\b(?:(?:in|im|en|dans) )?aem(?![a-z])|\b(?:current|full)\b",
    re.DOTALL | re.IGNORECASE,
)
_PART_SEPARATOR = re.compile(r"[/／|&+,・、\n]|\s(?:and|or|und|oder|et|ou|y|o)\s", re.IGNORECASE)
_MAX_PARTS = 4

# A lower rank is preferred: the tier, then 0 for the heading as it is, 1 without its remark and 2
# for a part of it.
Rank = tuple[int, int]
_OPTION_RANK: Rank = (-1, 0)


@dataclass
class Header:
    """The column indexes of each value. All but the first are continuation columns."""

    field_indexes: dict[str, list[int]] = field(default_factory=dict)
    extra_indexes: dict[str, list[int]] = field(default_factory=dict)  # by heading
    ignored_headings: list[str] = field(default_factory=list)


class HeaderMatcher:
    """Recognizes the header of `schema`. `column_options` have the form `Heading=field`."""

    def __init__(self, schema: TableSchema, column_options: Iterable[str] = ()) -> None:
        self.schema = schema
        self._option_by_heading: dict[str, tuple[str, str]] = {}
        for option in column_options:
            heading, target = self._parse_option(option)
            key = _get_option_key(heading)
            if self._option_by_heading.setdefault(key, (heading, target))[1] != target:
                raise InvalidInputError(f'--column names "{heading}" twice, with different fields.')

    def is_header(self, row: Sequence[str]) -> bool:
        return not self._list_missing_groups(row)

    def count_known_headings(self, row: Sequence[str]) -> int:
        return sum(bool(self._rank_fields(cell)) for cell in row)

    def parse_header(self, row: Sequence[str], sample_rows: Sequence[Sequence[str]]) -> Header:
        """Assign every column of `row`. Raises `InvalidInputError` if that is ambiguous."""
        row = self._qualify_repeated_headings(row)
        index_by_field = self._assign_fields(row, sample_rows)
        field_by_index = {index: name for name, index in index_by_field.items()}
        header = Header({name: [index] for index, name in field_by_index.items()})
        headings = {column.field: column.heading for column in self.schema.columns}
        # The index list that a column with this normalized heading continues, and its heading.
        continued = {
            _get_continuation_key(headings[name], 1): (headings[name], indexes)
            for name, indexes in header.field_indexes.items()
        }
        for index, cell in enumerate(row):
            if not cell or index in field_by_index:
                continue
            if normalize_header(cell) in continued:
                heading, indexes = continued.pop(normalize_header(cell))
                indexes.append(index)
            elif self._get_target(cell) == IGNORE or not self.schema.keeps_extra_columns:
                header.ignored_headings.append(_format_heading(cell))
                continue
            else:
                heading = self._make_unique(_format_heading(cell), header.extra_indexes)
                indexes = header.extra_indexes[heading] = [index]
            continued[_get_continuation_key(heading, len(indexes))] = heading, indexes
        if len(header.extra_indexes) > MAX_EXTRA_COLUMNS:
            raise InvalidInputError(
                f"The sheet has {len(header.extra_indexes):,} extra columns. "
                f"The limit is {MAX_EXTRA_COLUMNS}."
            )
        return header

    def check_options_are_used(self, headings: Sequence[str]) -> None:
        """Raise `InvalidInputError` if an option names none of `headings`."""
        keys = set(map(_get_option_key, headings))
        for key, (heading, _) in self._option_by_heading.items():
            if key not in keys:
                raise InvalidInputError(
                    f'--column names "{heading}", but the headings are {_list_headings(headings)}.'
                )

    def describe_missing_columns(self, row: Sequence[str]) -> str:
        """Explain why `row`, the likeliest header, is none, and how to map a column."""
        groups = self._list_missing_groups(row)
        missing = " and none for ".join(map(self.schema.describe_fields, groups))
        return (
            f"The file has no column for {missing}. Its headings are {_list_headings(row)}. "
            f'Rename a column, or map it with --column "HEADING={groups[0][0]}". '
            f"{self._describe_targets()}"
        )

    def _qualify_repeated_headings(self, row: Sequence[str]) -> list[str]:
        """Read the second Email of "Owner, Email, Backup, Email" as "Backup Email"."""
        counts = Counter(row)
        return [
            f"{previous} {cell}"
            if counts[cell] > 1 and self._rank_fields(cell) and self.schema.is_excluded(previous)
            else cell
            for previous, cell in pairwise(["", *row])
        ]

    def _assign_fields(
        self, row: Sequence[str], sample_rows: Sequence[Sequence[str]]
    ) -> dict[str, int]:
        ranks_by_index = dict(enumerate(map(self._rank_fields, row)))
        # A heading such as "Owner / Email" fills only a field that has no column of its own.
        taken = {name for ranks in ranks_by_index.values() if len(ranks) == 1 for name in ranks}
        candidates: dict[str, list[tuple[Rank, int]]] = {}
        for index, ranks in ranks_by_index.items():
            names = [name for name in ranks if len(ranks) == 1 or name not in taken]
            if len(names) > 1:
                heading = _format_heading(row[index])
                raise InvalidInputError(
                    f'The column "{heading}" could be {self.schema.describe_fields(names)}. '
                    f'Choose with --column "{heading}={names[0]}".'
                )
            for name in names:
                candidates.setdefault(name, []).append((ranks[name], index))
        for column in self.schema.columns:
            if column.value_pattern and (ranked := candidates.get(column.field)):
                candidates[column.field] = [
                    (rank, index)
                    for rank, index in ranked
                    if rank == _OPTION_RANK or _is_matched(column.value_pattern, sample_rows, index)
                ] or ranked
        return {name: self._choose_column(row, name, ranked) for name, ranked in candidates.items()}

    def _choose_column(self, row: Sequence[str], name: str, ranked: list[tuple[Rank, int]]) -> int:
        best_rank = min(ranked)[0]
        index, *tied_indexes = (index for rank, index in ranked if rank == best_rank)
        if not tied_indexes:
            return index
        first, second = _format_heading(row[index]), _format_heading(row[tied_indexes[0]])
        if _get_option_key(first) == _get_option_key(second):
            raise InvalidInputError(f'Two columns are headed "{first}". Rename or remove one.')
        if best_rank == _OPTION_RANK:
            raise InvalidInputError(f'--column maps both "{first}" and "{second}" to {name}.')
        raise InvalidInputError(
            f'Both "{first}" and "{second}" could be the column '
            f'{self.schema.describe_fields([name])}. Choose with --column "{first}={name}".'
        )

    def _rank_fields(self, cell: str) -> dict[str, Rank]:
        """Return the fields that a column headed `cell` could fill."""
        if not cell or len(cell) > MAX_HEADING_CHARACTERS:
            return {}
        if target := self._get_target(cell):
            return {} if target in (IGNORE, EXTRA) else {target: _OPTION_RANK}
        if tiers := self.schema.find_tiers(cell):
            return {name: (tier, 0) for name, tier in tiers.items()}
        if self.schema.is_excluded(cell):
            return {}
        heading = _REMARK.sub("", cell)
        if tiers := self.schema.find_tiers(heading):
            return {name: (tier, 1) for name, tier in tiers.items()}
        return self._rank_parts(heading)

    def _rank_parts(self, heading: str) -> dict[str, Rank]:
        parts = [part.strip() for part in _PART_SEPARATOR.split(heading)]
        if len(parts) > _MAX_PARTS or not all(parts):  # a path or a URL has an empty part
            return {}
        ranks: dict[str, Rank] = {}
        for part in parts:
            tiers = self.schema.find_tiers(part)
            if not tiers and " " in part:  # in "Reviewer name / email", it qualifies both parts
                return {}
            for name, tier in tiers.items():
                ranks[name] = min((tier, 2), ranks.get(name, (tier, 2)))
        return ranks

    def _list_missing_groups(self, row: Sequence[str]) -> list[Sequence[str]]:
        """A header needs a column for each group: the title "Pages and owners" is no header."""
        fields_by_column = [ranks.keys() for cell in row if (ranks := self._rank_fields(cell))]
        groups = self.schema.required_field_groups
        missing_groups = [
            group for group in groups if all(names.isdisjoint(group) for names in fields_by_column)
        ]
        return missing_groups or list(groups[len(set(map(tuple, fields_by_column))) :])

    def _make_unique(self, heading: str, used_headings: Container[str]) -> str:
        """Number a repeated heading, or that of a field, so that an export imports again."""
        field_keys = {normalize_header(column.heading) for column in self.schema.columns}
        candidates = (f"{heading} {number}" if number > 1 else heading for number in count(1))
        return next(
            name
            for name in candidates
            if name not in used_headings and normalize_header(name) not in field_keys
        )

    def _get_target(self, cell: str) -> str | None:
        option = self._option_by_heading and self._option_by_heading.get(_get_option_key(cell))
        return option[1] if option else None

    def _parse_option(self, option: str) -> tuple[str, str]:
        heading, _, target = (part.strip() for part in option.rpartition("="))
        if not heading:
            raise InvalidInputError(f'--column "{option}" must have the form "Heading=field".')
        key = normalize_header(target)
        if key in (IGNORE, EXTRA, ""):
            return heading, key or IGNORE
        fields = [
            column.field for column in self.schema.columns if key == normalize_header(column.field)
        ] or list(self.schema.find_tiers(target))
        if len(fields) != 1:
            raise InvalidInputError(
                f'--column "{option}" names no field. {self._describe_targets()}'
            )
        return heading, fields[0]

    def _describe_targets(self) -> str:
        names = [column.field for column in self.schema.columns if column is not EDITED_IN_SLACK]
        return (
            f'The fields are {", ".join(names)}. "{EXTRA}" keeps a column under its own heading, '
            f'and "{IGNORE}" skips it.'
        )


def _is_matched(pattern: re.Pattern[str], rows: Sequence[Sequence[str]], index: int) -> bool:
    """Return whether most of `rows` have a match of `pattern` in the column `index`."""
    match_count = sum(bool(pattern.search(row[index])) for row in rows if index < len(row))
    return match_count > sum(map(any, rows)) / 2


def _get_option_key(heading: str) -> str:
    return normalize_header(heading) or heading  # a heading such as "#" has no letters


def _get_continuation_key(heading: str, number: int) -> str:
    return normalize_header(CONTINUATION_HEADING.format(heading, number))


def _format_heading(cell: str) -> str:
    return mask_line(normalize_to_single_line(cell), MAX_HEADING_CHARACTERS)


def _list_headings(row: Iterable[str]) -> str:
    headings = list(dict.fromkeys(filter(None, row)))
    return ", ".join(f'"{_format_heading(cell)[:60]}"' for cell in headings[:40])
