"""The `sources` table: each source's options, cursor and last outcome."""

import re
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import Connection, case, delete, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from kb.connectors.base import ALIASED_FIELDS, SourceConfig
from kb.core.editions import Authority, Edition
from kb.core.errors import ForbiddenError, InvalidInputError
from kb.documents import catalog, decisions
from kb.ingest.report import IngestReport
from kb.storage.models.ingest import IngestJob, SourceRow

MIN_SYNC_INTERVAL = timedelta(minutes=5)

_RESERVED_NAMES = ("aem", "sample", "slack", "uploads")
_INTERVAL = re.compile(r"(\d{1,4}(?:\.\d+)?) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)")
_INTERVAL_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_INTERVAL_ALIASES = {
    "hour": "1h",
    "hourly": "1h",
    "day": "1d",
    "daily": "1d",
    "week": "1w",
    "weekly": "1w",
}


class SourceStatus(BaseModel):
    model_config = ALIASED_FIELDS

    name: str
    kind: str
    location: str | None
    guides: int
    authority: Authority
    edition: Edition | None
    sync_interval: timedelta | None = Field(validation_alias="every", serialization_alias="every")
    synced_at: datetime | None
    error: str | None
    failing_since: datetime | None


def parse_interval(raw_interval: str) -> timedelta | None:
    """Parse the value of `--every`; "off" gives None. Raises `InvalidInputError`."""
    text = raw_interval.strip().lower()
    if text in ("off", "never"):
        return None
    if not (match := _INTERVAL.fullmatch(_INTERVAL_ALIASES.get(text, text))):
        raise InvalidInputError(
            f"--every takes a time such as 30m, 6h or 1d, or off, not {raw_interval!r}."
        )
    interval = timedelta(**{_INTERVAL_UNITS[match[2][0]]: float(match[1])})
    if interval < MIN_SYNC_INTERVAL:
        raise InvalidInputError(f"--every must be at least {MIN_SYNC_INTERVAL.seconds // 60}m.")
    return interval


def list_sources(connection: Connection) -> list[SourceStatus]:
    """List the sources in the table, and those that exist only on guides, such as uploads."""
    statistics = catalog.select_source_statistics()
    query = select(
        func.coalesce(SourceRow.name, statistics.c.source).label("name"),
        func.coalesce(SourceRow.kind, statistics.c.origin).label("kind"),
        func.coalesce(statistics.c.guide_count, 0).label("guides"),
        func.coalesce(SourceRow.synced_at, statistics.c.updated_at).label("synced_at"),
        func.coalesce(SourceRow.authority, statistics.c.authority).label("authority"),
        case((SourceRow.name.is_(None), statistics.c.edition), else_=SourceRow.edition).label(
            "edition"
        ),
        SourceRow.location,
        SourceRow.sync_interval,
        SourceRow.error,
        SourceRow.failing_since,
    ).join_from(SourceRow, statistics, statistics.c.source == SourceRow.name, full=True)
    # Omit a source that was never read, such as a mistyped URL.
    query = query.where(
        statistics.c.guide_count.is_not(None)
        | SourceRow.synced_at.is_not(None)
        | SourceRow.sync_interval.is_not(None)
    )
    rows = connection.execute(query.order_by("kind", "name"))
    return [SourceStatus(**row._mapping) for row in rows]


def find_config(connection: Connection, name: str) -> SourceConfig | None:
    row = connection.execute(select(SourceRow).filter_by(name=name)).first()
    return SourceConfig(**row._mapping) if row else None


def check_name_available(connection: Connection, name: str) -> None:
    """Raise `InvalidInputError` if guides use `name`: the new source's sync would remove them."""
    if name in _RESERVED_NAMES or catalog.has_guides(connection, name):
        raise InvalidInputError(f"The name {name} is taken. Choose another with --name.")


def lock_due_sources(connection: Connection) -> list[SourceConfig]:
    """Lock and return the sources whose interval has elapsed and that have no unfinished job."""
    is_due = SourceRow.last_attempt_at + SourceRow.sync_interval <= func.now()
    has_job = exists().where(IngestJob.source == SourceRow.name, IngestJob.finished_at.is_(None))
    query = select(SourceRow).where(is_due, ~has_job).with_for_update(skip_locked=True)
    return [SourceConfig(**row._mapping) for row in connection.execute(query)]


def lock_source(connection: Connection, name: str) -> None:
    """Block the submission of jobs for the source until the transaction ends."""
    connection.execute(select(SourceRow.name).filter_by(name=name).with_for_update())


def save_source(connection: Connection, source: SourceConfig) -> None:
    values = {**source.model_dump(by_alias=False), "last_attempt_at": func.now()}
    connection.execute(
        insert(SourceRow).values(values).on_conflict_do_update(index_elements=["name"], set_=values)
    )


def delete_source(connection: Connection, name: str) -> int:
    """Delete the source, its guides and their curation decisions. Return the guide count."""
    guides = catalog.list_guide_records(connection, source=name)
    guide_count = catalog.delete_guides(connection, [guide.id for guide in guides])
    decisions.delete_decisions(connection, name)
    connection.execute(delete(SourceRow).filter_by(name=name))
    return guide_count


def mark_credentials_required(connection: Connection, name: str) -> None:
    connection.execute(update(SourceRow).filter_by(name=name).values(requires_credentials=True))


def raise_if_credentials_required(connection: Connection, name: str) -> None:
    """Raise `ForbiddenError` if the source was ever read through a URL with credentials.

    Without them a site may respond normally with only its public pages, which a sync cannot
    distinguish from edits and deletions.
    """
    if connection.scalar(select(SourceRow.requires_credentials).filter_by(name=name)):
        raise ForbiddenError(
            f"{name} was synchronized with credentials in its URL, and this run has none, so "
            "nothing was changed. Pass the full URL again, or put it in AEM_KB_SOURCE_URLS "
            "wherever a worker runs. If the site is now public, remove the source and ingest it "
            "again."
        )


def load_cursor(connection: Connection, source: SourceConfig) -> str | None:
    """Return the stored cursor, or None if the source needs a full listing.

    A new location, option or parser version invalidates the cursor, since it affects entries that
    a change feed would not list.
    """
    stored_value = connection.scalar(select(SourceRow.cursor).filter_by(name=source.name))
    fingerprint, _, cursor = (stored_value or "").partition(" ")
    return cursor if fingerprint == source.compute_fingerprint("cursor") else None


def save_cursor(connection: Connection, source: SourceConfig, cursor: str) -> None:
    stored_value = f"{source.compute_fingerprint('cursor')} {cursor}"
    connection.execute(update(SourceRow).filter_by(name=source.name).values(cursor=stored_value))


def record_outcome(
    connection: Connection, name: str, error: str | None, report: IngestReport
) -> None:
    """Record a finished sync. `error` is why its job failed; `report` may have other errors."""
    error_summary = error or report.error_summary
    failing_since = func.coalesce(SourceRow.failing_since, func.now()) if error_summary else None
    statement = update(SourceRow).values(error=error_summary, failing_since=failing_since)
    if not error:
        statement = statement.values(synced_at=func.now())
        if not report.suspect:  # a suspect run does not count the missing documents
            statement = statement.values(pending_deletion_count=report.pending_deletion_count)
    connection.execute(statement.where(SourceRow.name == name))
