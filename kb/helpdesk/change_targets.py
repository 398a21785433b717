"""The targets of curators' changes, each read and written as one JSON state.

Undo writes back the state that was read before the change. The states are stored in
`audit_log.before` and `audit_log.after`, so their keys must not change.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, delete, func, select

from kb.aem.errors.guides import ErrorGuideService
from kb.aem.errors.storage import KEY_FIELDS, STORED_FIELDS, write_error_guides
from kb.aem.errors.types import format_label
from kb.aem.owners import OWNER_FIELDS, delete_owners, save_owners
from kb.core.errors import ForbiddenError, InvalidInputError, NotFoundError
from kb.core.i18n import _
from kb.documents import catalog
from kb.documents.indexer import Indexer
from kb.documents.types import Document
from kb.ingest.jobs.status import get_job
from kb.storage.models.aem import PageOwner
from kb.storage.models.error_guides import ErrorGuide

ChangeKind = Literal["owner", "error", "guide", "retirement", "verification", "upload", "dismissal"]
TargetState = dict[str, Any] | None  # None if the target does not exist

SLACK_ORIGIN = "slack"  # the origin of every row that curators write, and their guides' source

_VERIFICATION_FIELDS = ("verified_by", "verified_at")
_GUIDE_FIELDS = ("title", "category", "content", "url", "modified_at", *_VERIFICATION_FIELDS)
_DOCUMENT_ADAPTER = TypeAdapter(Document)


class ChangeTarget(NamedTuple):
    """Access to one kind of target. The `str` argument is the audit row's `key`."""

    read: Callable[[Connection, str], TargetState]
    write: Callable[[Connection, str, TargetState], None]


def create_change_targets(
    indexer: Indexer, error_guides: ErrorGuideService
) -> dict[ChangeKind, ChangeTarget]:
    return {
        "owner": ChangeTarget(_read_owner, _write_owner),
        "error": ChangeTarget(_read_error_guide, partial(_write_error_guide, error_guides)),
        "guide": ChangeTarget(read_guide, partial(_write_guide, indexer)),
        "retirement": ChangeTarget(_read_retirement, partial(_write_retirement, indexer)),
        "verification": ChangeTarget(_read_verification, _write_verification),
        "upload": ChangeTarget(_skip_state, _undo_upload),
        "dismissal": ChangeTarget(_skip_state, _skip_state),
    }


def _read_owner(connection: Connection, path: str) -> TargetState:
    columns = (getattr(PageOwner, name) for name in (*OWNER_FIELDS, "origin", "extra_columns"))
    row = connection.execute(select(*columns).where(PageOwner.page_path == path)).first()
    if row is None:
        return None
    owner = row._asdict()
    if not owner["extra_columns"]:
        del owner["extra_columns"]  # undo compares this with states that predate the column
    return owner


def _write_owner(connection: Connection, path: str, owner: TargetState) -> None:
    if owner:
        save_owners(connection, [{"extra_columns": [], **owner, "page_path": path}])
    else:
        delete_owners(connection, [path])


def allocate_error_guide_id(connection: Connection) -> int:
    """Return an unused id. A change needs its target's key before the target exists."""
    sequence = func.pg_get_serial_sequence(ErrorGuide.__tablename__, "id")
    return int(connection.execute(select(func.nextval(sequence))).scalar_one())


def _read_error_guide(connection: Connection, guide_id: str) -> TargetState:
    query = select(*(getattr(ErrorGuide, name) for name in STORED_FIELDS))
    row = connection.execute(query.where(ErrorGuide.id == int(guide_id))).first()
    return row._asdict() if row else None


def _write_error_guide(
    error_guides: ErrorGuideService, connection: Connection, guide_id: str, guide: TargetState
) -> None:
    if guide is None:
        connection.execute(delete(ErrorGuide).where(ErrorGuide.id == int(guide_id)))
        return
    key = {name: guide[name] for name in KEY_FIELDS}
    if connection.scalar(select(ErrorGuide.id).filter_by(**key)) not in (None, int(guide_id)):
        message = _("The knowledge base already has a guide “{label}”. Edit that one instead.")
        raise InvalidInputError(message.format(label=format_label(**key)))
    rows = [guide | {"id": int(guide_id)}]
    write_error_guides(connection, error_guides.embed_error_guides(rows, connection))


def read_guide(connection: Connection, path: str) -> TargetState:
    """Return the state of the guide that was written in Slack under `path`, retired or not."""
    if (guide := catalog.find_stored_guide_by_path(connection, SLACK_ORIGIN, path)) is None:
        return None
    is_retired = guide.document.retired_at is not None
    return _serialize_fields(guide.document, _GUIDE_FIELDS) | {"retired": is_retired}


def _write_guide(indexer: Indexer, connection: Connection, path: str, guide: TargetState) -> None:
    if guide is None:
        _delete_guides(connection, SLACK_ORIGIN, path)
        return
    document = _DOCUMENT_ADAPTER.validate_python(
        guide | {"source": SLACK_ORIGIN, "origin": SLACK_ORIGIN, "path": path}
    )
    result = indexer.index_document(connection, document)
    if result.error or result.guide_id is None:
        raise InvalidInputError(result.error)
    guide_id, retirement = str(result.guide_id), {"retired": guide["retired"]}
    if _read_retirement(connection, guide_id) != retirement:
        _write_retirement(indexer, connection, guide_id, retirement)


def _read_retirement(connection: Connection, guide_id: str) -> TargetState:
    guide = catalog.find_stored_guide(connection, int(guide_id))
    return {"retired": guide.document.retired_at is not None} if guide else None


def _write_retirement(
    indexer: Indexer, connection: Connection, guide_id: str, retirement: TargetState
) -> None:
    if retirement and retirement["retired"]:
        catalog.retire_guide(connection, int(guide_id))
    else:
        indexer.restore_guide(connection, int(guide_id))


def _read_verification(connection: Connection, guide_id: str) -> TargetState:
    guide = catalog.find_stored_guide(connection, int(guide_id))
    return _serialize_fields(guide.document, _VERIFICATION_FIELDS) if guide else None


def _write_verification(connection: Connection, guide_id: str, verification: TargetState) -> None:
    catalog.set_verification(connection, int(guide_id), **verification or {})


def _undo_upload(connection: Connection, job_id_and_source: str, _state: TargetState) -> None:
    job_id, source = job_id_and_source.split()
    with suppress(NotFoundError):  # old jobs are deleted
        if get_job(connection, int(job_id)).finished_at is None:
            raise ForbiddenError("That file is still being read. Undo it once it is in.")
    _delete_guides(connection, source)


def _delete_guides(connection: Connection, source: str, path: str | None = None) -> None:
    records = catalog.list_guide_records(connection, source=source, path=path)
    catalog.delete_guides(connection, [record.id for record in records])


def _serialize_fields(document: Document, field_names: tuple[str, ...]) -> dict[str, Any]:
    return {name: to_jsonable_python(getattr(document, name)) for name in field_names}


def _skip_state(*_arguments: object) -> None:
    """Do nothing: an upload or a dismissal replaces no earlier state."""
