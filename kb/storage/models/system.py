"""Global state, and the tables through which replicas coordinate."""

import uuid
from datetime import datetime

from sqlalchemy import CheckConstraint, func, true
from sqlalchemy.orm import Mapped, mapped_column

from kb.storage.models.base import Base, TimestampColumn


class KnowledgeBaseState(Base):
    """The single row of global state."""

    __tablename__ = "kb_state"
    __table_args__ = (CheckConstraint("id", name="kb_state_one_row"),)

    id: Mapped[bool] = mapped_column(primary_key=True, server_default=true())
    # Random, since a counter would repeat after a restore or in two databases that share a Redis.
    revision: Mapped[uuid.UUID] = mapped_column(server_default=func.gen_random_uuid())
    # Changes only with page_owners and aem_pages, so an ingestion does not invalidate site names.
    site_revision: Mapped[uuid.UUID] = mapped_column(server_default=func.gen_random_uuid())
    embedding_model: Mapped[str | None]
    # The INDEX_VERSION at which the tables other than aem_guides were last masked.
    masking_version: Mapped[int] = mapped_column(server_default="0")


class PeriodicTaskSchedule(Base):
    """The next run time and the last result of a periodic task."""

    __tablename__ = "periodic_tasks"

    name: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[datetime]
    failure_count: Mapped[int] = mapped_column(server_default="0")  # consecutive failures
    error: Mapped[str | None]


class ActiveAlert(Base):
    """A failing service or source about which the admins have been notified."""

    __tablename__ = "active_alerts"

    component: Mapped[str] = mapped_column(primary_key=True)
    started_at: Mapped[TimestampColumn]


class RateLimitCounter(Base):
    """The number of model calls by one user in an hour, or by all users in a day."""

    __tablename__ = "rate_limit_counters"

    principal: Mapped[str] = mapped_column(primary_key=True)
    period_start: Mapped[datetime]
    call_count: Mapped[int]
