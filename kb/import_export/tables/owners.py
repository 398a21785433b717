"""The sheet of page owners, merged by path."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from sqlalchemy import Connection, text

from kb.aem.extra_columns import mask_cell
from kb.aem.owner_paths import parse_owner_paths, resolve_trailing_wildcard
from kb.aem.owners import OWNER_FIELDS, delete_owners, parse_emails, save_owners
from kb.aem.placeholders import is_placeholder
from kb.core.errors import InvalidInputError
from kb.core.masking import mask_line
from kb.core.settings import Settings
from kb.core.text import format_count, normalize_to_single_line
from kb.import_export.tables.diff import (
    Cells,
    ImportReport,
    Row,
    RowKey,
    SkippedRowError,
    plan_import,
)
from kb.import_export.tables.owner_schema import TABLE_SCHEMA
from kb.import_export.tables.reader import Record, read_table
from kb.import_export.tables.xlsx_writer import Rows
from kb.storage.database import Database

_SELECT_OWNERS = text("""
    SELECT page_path, owner_name, owner_email, team, extra_columns, origin FROM page_owners
    ORDER BY page_path
""")
_URL_SEPARATOR = re.compile(
    r"(?<![\s,;])(?:\s++(?:and|und|et|y|&|\||/)\s)?[\s,;、，；]*+(?<=[\s,;、，；])"
    r"(?=/content/|/conf/|https?://)"
)
_BULLET = re.compile(r"^[-*•・] +", re.MULTILINE)
_PATH_MARKER = re.compile(r"^\**[/\\]|(?:content|conf)[/\\]|\w\.[a-z]+/|://", re.IGNORECASE)
_RETIRED = (
    r"retired|deleted|removed|archived|decommissioned|deprecated|obsolete|offline|gelöscht"
    r"|archiviert|stillgelegt|eingestellt|supprimée?|archivée?|retirad[oa]|eliminad[oa]|廃止|削除済み?"
    r"|已?下线|已?停用|已删除"
)
_RETIRED_PATH = re.compile(
    # The name of an asset folder may contain spaces: /content/dam/Photos (archived).
    rf"(?:{_RETIRED})\b[^/]*|(?!.*/content/dam/)(?:.*\s)?[(\[（](?:{_RETIRED})[^/]{{0,100}}[)\]）]",
    re.IGNORECASE,
)


def import_owners(
    database: Database,
    settings: Settings,
    file_name: str,
    data: bytes,
    *,
    replace: bool = False,
    dry_run: bool = False,
    column_options: Sequence[str] = (),
) -> ImportReport:
    """Merge a sheet of owners atomically. `replace` also deletes the owners that it lacks.

    Raises `InvalidInputError` if the file or any of its rows is invalid.
    """
    table = read_table(file_name, data, TABLE_SCHEMA, column_options)
    with database.transaction() as connection:
        if not dry_run:  # blocks edits in Slack between the plan and its writes
            connection.execute(text("LOCK TABLE page_owners IN SHARE ROW EXCLUSIVE MODE"))
        stored_rows: dict[RowKey, Row] = {
            (row["page_path"],): dict(row) for row in connection.execute(_SELECT_OWNERS).mappings()
        }
        parser = _RowParser(settings.site_hosts, stored_rows, table.records)
        plan = plan_import(table, parser.parse_row, stored_rows, replace=replace)
        if not dry_run:
            delete_owners(connection, [path for (path,) in plan.keys_to_delete])
            save_owners(connection, plan.rows_to_save)
    if paths := [row["page_path"] for row in plan.rows_to_save if not _has_owner(row)]:
        plan.report.warnings.append(
            f"No owner, email or team in {format_count(len(paths), 'row')}, whose pages inherit "
            f"an owner: {', '.join(paths[:5])}{', …' if paths[5:] else '.'}"
        )
    return plan.report


def read_sheet_rows(connection: Connection) -> Rows:
    """Stream the owners, except those that sync-aem copied from AEM. Needs a transaction."""
    rows = connection.execute(_SELECT_OWNERS.execution_options(yield_per=1000)).mappings()
    return (row for row in rows if row["origin"] != "aem")


class _RowParser:
    def __init__(
        self, site_hosts: Mapping[str, str], stored_keys: Container[RowKey], records: list[Record]
    ) -> None:
        self._site_hosts, self._stored_keys, self._records = site_hosts, stored_keys, records

    def parse_row(self, cells: Cells) -> Iterator[tuple[RowKey, Cells]]:
        path_cell = cells["page_path"]
        owner = {
            name: _parse_owner_field(name, cells[name]) for name in OWNER_FIELDS if name in cells
        }
        if not path_cell and _has_owner(owner):
            raise InvalidInputError("The page path is missing.")
        is_title = not _has_owner(owner) and not _PATH_MARKER.search(path_cell)
        if is_title or is_placeholder(path_cell) or _RETIRED_PATH.fullmatch(path_cell):
            raise SkippedRowError(f'"{mask_line(path_cell, 100)}" is not a current page.')
        paths = self._parse_paths(path_cell)
        if owner.get("owner_email"):
            owner["owner_email"] = parse_emails(owner["owner_email"])
        for path in paths:
            if (path,) not in self._stored_keys:
                path = resolve_trailing_wildcard(path, lambda key: key in self._sheet_paths)
            yield (path,), {"page_path": path, **owner}

    def _parse_paths(self, cell: str) -> list[str]:
        return [
            path
            for part in _URL_SEPARATOR.split(_BULLET.sub("", cell))
            for path in (
                [part]
                if (part,) in self._stored_keys
                else parse_owner_paths(part, self._site_hosts)
            )
        ]

    @cached_property
    def _sheet_paths(self) -> set[str]:
        paths = set()
        for record in self._records:
            with suppress(InvalidInputError):  # `parse_row` reports it
                paths.update(self._parse_paths(record.cells["page_path"]))
        return paths


def _has_owner(row: Row) -> bool:
    return any(row.get(name) for name in OWNER_FIELDS)


def _parse_owner_field(name: str, cell: str) -> str:
    """Each line of a cell is one person, address or team."""
    lines = (normalize_to_single_line(line) for line in mask_cell(cell).split("\n"))
    separator = ", " if name == "owner_email" else " / "
    return mask_cell(separator.join(line for line in lines if not is_placeholder(line)))
