"""The audit log of curators' changes, and the questions that each change closed."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel
from sqlalchemy import Connection, Row, delete, func, insert, select, text, update

from kb.core.errors import ForbiddenError, NotFoundError
from kb.core.i18n import _
from kb.helpdesk.change_targets import ChangeKind, TargetState
from kb.storage.models.helpdesk import AuditLogRow, ClosedQuestion

_CLOSE_QUESTIONS = text("""
    INSERT INTO closed_questions SELECT unnest(CAST(:question_ids AS uuid[])), :change_id
    ON CONFLICT DO NOTHING
""")


class Curator(NamedTuple):
    id: str
    name: str
    form_opened_at: datetime | None = None  # None if the change does not come from a form


class AuditEntry(BaseModel):
    id: int
    kind: ChangeKind
    key: str
    summary: str
    actor_name: str
    created_at: datetime
    undone_by_name: str | None


def raise_on_edit_conflict(
    connection: Connection, curator: Curator, kind: ChangeKind, key: str
) -> None:
    """Raise `ForbiddenError` if another curator changed the target after the form was opened.

    A form contains the state at `curator.form_opened_at`, so saving it would lose that change.
    """
    if curator.form_opened_at is None:
        return
    later_actors = select(AuditLogRow.actor_name).where(
        AuditLogRow.kind == kind,
        AuditLogRow.key == key,
        AuditLogRow.created_at > curator.form_opened_at,
        AuditLogRow.actor_id != curator.id,
        AuditLogRow.undone_at.is_(None),
    )
    if actor_name := connection.scalar(later_actors.limit(1)):
        raise ForbiddenError(
            _(
                "{name} changed this while you were editing, so I did not save over it. "
                "Close this notice to copy your text, then open it again."
            ).format(name=actor_name)
        )


def record_change(
    connection: Connection,
    curator: Curator,
    kind: ChangeKind,
    key: str,
    summary: str,
    *,
    before: TargetState = None,
    after: TargetState = None,
    closed_question_ids: Sequence[UUID] = (),
) -> None:
    """Insert an audit row, and remove `closed_question_ids` from the gaps until it is undone."""
    statement = insert(AuditLogRow).values(
        kind=kind,
        key=key,
        summary=summary,
        before=before,
        after=after,
        actor_id=curator.id,
        actor_name=curator.name,
    )
    change_id = connection.execute(statement.returning(AuditLogRow.id)).scalar_one()
    connection.execute(
        _CLOSE_QUESTIONS, {"question_ids": list(closed_question_ids), "change_id": change_id}
    )


def get_undoable_change(connection: Connection, change_id: int) -> Row[Any]:
    """Return the audit row. Raises `NotFoundError`, or `ForbiddenError` if it is already undone."""
    change = connection.execute(select(AuditLogRow).where(AuditLogRow.id == change_id)).first()
    if change is None:
        raise NotFoundError(_("That change is no longer on record."))
    if change.undone_at:
        raise ForbiddenError(
            _("{name} has already undone that.").format(name=change.undone_by_name)
        )
    return change


def mark_change_undone(connection: Connection, curator: Curator, change_id: int) -> None:
    """Record who undid the change, and reopen the questions that it closed."""
    connection.execute(
        update(AuditLogRow)
        .where(AuditLogRow.id == change_id)
        .values(undone_by=curator.id, undone_by_name=curator.name, undone_at=func.now())
    )
    connection.execute(delete(ClosedQuestion).where(ClosedQuestion.change_id == change_id))


def list_recent_changes(
    connection: Connection, limit: int, before_id: int | None = None
) -> list[AuditEntry]:
    """Return one page of entries, newest first. `before_id` is the previous page's last id."""
    query = select(*(getattr(AuditLogRow, field) for field in AuditEntry.model_fields))
    if before_id is not None:
        query = query.where(AuditLogRow.id < before_id)
    rows = connection.execute(query.order_by(AuditLogRow.id.desc()).limit(limit)).mappings()
    return [AuditEntry(**row) for row in rows]
