"""Masking stored rows again after an upgrade, other than guides and jobs."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

from sqlalchemy import Connection, RowMapping, Table, delete, select, text, tuple_, update

from kb.aem.errors.storage import KEY_FIELDS, TEXT_FIELDS
from kb.core.masking import mask, mask_url
from kb.storage.database import Database
from kb.storage.models.aem import AemPage, PageOwner
from kb.storage.models.base import Base
from kb.storage.models.error_guides import ErrorGuide
from kb.storage.models.helpdesk import AuditLogRow, GapClusterMember, Rating
from kb.storage.models.ingest import SourceRow
from kb.storage.models.questions import LoggedQuestion

_TEXT_COLUMNS: dict[type[Base], Sequence[str]] = {
    ErrorGuide: (*TEXT_FIELDS, "extra_columns"),
    AuditLogRow: ("summary", "before", "after"),
    Rating: ("reason",),
    LoggedQuestion: ("text", "attachments", "answer"),
    SourceRow: ("error",),
    PageOwner: ("owner_name", "owner_email", "team", "extra_columns"),
    AemPage: ("title",),
}
_OPAQUE_KEYS = ("cache_key", "id", "url_private_download")  # random by design, but not secret


def remask_tables(database: Database, batch_size: int) -> None:
    """Rewrite each row that contains a secret, in a transaction of its own. Idempotent."""
    for model, column_names in _TEXT_COLUMNS.items():
        table = Base.metadata.tables[model.__tablename__]
        for row in _scan_table(database, table, column_names, batch_size):
            if _mask_columns(row, column_names):
                with database.transaction() as connection:
                    _remask_row(connection, table, row, column_names)


def _scan_table(
    database: Database, table: Table, column_names: Sequence[str], batch_size: int
) -> Iterator[RowMapping]:
    key = list(table.primary_key)
    query = select(*key, *(table.c[name] for name in column_names)).order_by(*key).limit(batch_size)
    page = query
    while True:
        with database.connect() as connection:
            rows = connection.execute(page).mappings().all()
        yield from rows
        if len(rows) < batch_size:
            return
        page = query.where(tuple_(*key) > tuple(rows[-1][column] for column in key))


def _remask_row(
    connection: Connection, table: Table, scanned_row: RowMapping, column_names: Sequence[str]
) -> None:
    key_conditions = [column == scanned_row[column] for column in table.primary_key]
    if table is LoggedQuestion.__table__:
        # Its gap vector was computed from the secret. The lock waits for a clustering run.
        connection.execute(text("LOCK TABLE gap_cluster_members IN EXCLUSIVE MODE"))
        connection.execute(
            delete(GapClusterMember).where(GapClusterMember.question_id == scanned_row["id"])
        )
    # Read again under a lock: it may have been edited or erased since the scan.
    row = (
        connection.execute(select(table).where(*key_conditions).with_for_update(key_share=True))
        .mappings()
        .first()
    )
    if row is None or not (values := _mask_columns(row, column_names)):
        return
    if table is ErrorGuide.__table__:
        values["title"] = _find_unique_title(connection, dict(row) | values)
        _rename_in_audit_log(connection, row, values["title"])
    connection.execute(update(table).where(*key_conditions).values(values))


def _find_unique_title(connection: Connection, guide: Mapping[str, Any]) -> str:
    """Titles that differed only in a secret get a number, so that both guides stay."""
    other_key_fields = {name: guide[name] for name in KEY_FIELDS if name != "title"}
    query = select(ErrorGuide.title).filter_by(**other_key_fields)
    other_titles = set(connection.scalars(query.where(ErrorGuide.id != guide["id"])))
    return _make_unique(guide["title"], other_titles)


def _rename_in_audit_log(connection: Connection, guide: RowMapping, title: str) -> None:
    """Undo compares a guide with its recorded state, so a numbered title is recorded too."""
    is_target = (AuditLogRow.kind == "error") & (AuditLogRow.key == str(guide["id"]))
    for state in (AuditLogRow.before, AuditLogRow.after):
        connection.execute(
            update(AuditLogRow)
            .where(is_target, state["title"].astext == guide["title"])
            .values({state: state.concat({"title": title})})
        )


def _make_unique(name: str, used_names: Container[str]) -> str:
    numbered_names = (f"{name} ({number})" for number in count(2))
    return next(
        candidate for candidate in chain([name], numbered_names) if candidate not in used_names
    )


def _mask_columns(row: RowMapping, column_names: Sequence[str]) -> dict[str, Any]:
    """Return the masked value of each column that masking changes."""
    return {
        name: masked for name in column_names if (masked := _mask_value(row[name])) != row[name]
    }


def _mask_value(value: Any, key: str = "") -> Any:
    if isinstance(value, str) and key not in _OPAQUE_KEYS:
        return mask_url(value) if key == "url" else mask(value).text
    if isinstance(value, list):
        return [_mask_value(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: _mask_value(item, name) for name, item in value.items()}
