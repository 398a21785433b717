"""Document sources and ingestion jobs."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, false, text
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import Mapped, mapped_column

from kb.storage.models.base import Base, IdColumn, TimestampColumn


class SourceRow(Base):
    """A location that `ingest` has synchronized. `Guide.source` refers to its `name`."""

    __tablename__ = "sources"

    name: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    location: Mapped[str]
    category: Mapped[str | None]
    base_url: Mapped[str | None]
    authority: Mapped[str] = mapped_column(server_default="team")
    edition: Mapped[str | None]
    sync_interval: Mapped[timedelta | None]
    pending_deletion_count: Mapped[int] = mapped_column(server_default="0")
    last_attempt_at: Mapped[TimestampColumn]
    synced_at: Mapped[datetime | None]
    error: Mapped[str | None]
    failing_since: Mapped[datetime | None]
    cursor: Mapped[str | None]  # the position in the connector's change feed after the last sync
    # Whether the source was ever read with a token or password in its URL.
    requires_credentials: Mapped[bool] = mapped_column(server_default=false())


class IngestJob(Base):
    """An ingestion request and its result. Each attempt is one job in procrastinate."""

    __tablename__ = "ingest_jobs"
    __table_args__ = (
        Index("ingest_jobs_unfinished", "source", postgresql_where=text("finished_at IS NULL")),
    )

    id: Mapped[IdColumn]
    name: Mapped[str]
    source: Mapped[str | None]  # None for an upload
    requested_by: Mapped[str]
    request: Mapped[dict[str, Any] | None]
    status: Mapped[str] = mapped_column(server_default="queued")
    error: Mapped[str | None]
    report: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    guide_ids: Mapped[list[int]] = mapped_column(ARRAY(BigInteger), server_default="{}")
    attempts: Mapped[int] = mapped_column(server_default="0")
    queue_job_id: Mapped[int | None] = mapped_column(BigInteger)  # procrastinate's, per attempt
    created_at: Mapped[TimestampColumn]
    heartbeat_at: Mapped[TimestampColumn]
    finished_at: Mapped[datetime | None]


class IngestJobFile(Base):
    """One part of an uploaded file, stored for a worker that may run on another machine."""

    __tablename__ = "ingest_job_files"

    job_id: Mapped[int] = mapped_column(
        BigInteger, ForeignKey(IngestJob.id, ondelete="CASCADE"), primary_key=True
    )
    path: Mapped[str] = mapped_column(primary_key=True)
    part: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]
