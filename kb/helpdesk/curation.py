"""The changes that curators make to the knowledge base, and their undo."""

import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import func, select

from kb.aem.errors.guides import ErrorGuideService
from kb.aem.errors.storage import normalize_error_guide
from kb.aem.field_limits import check_field_lengths
from kb.core.errors import ForbiddenError, NotFoundError
from kb.core.i18n import _
from kb.core.limits import JobLimits
from kb.core.masking import mask_line
from kb.core.text import format_count
from kb.documents import catalog
from kb.documents.indexer import Indexer
from kb.helpdesk import audit_log
from kb.helpdesk.audit_log import Curator
from kb.helpdesk.change_targets import (
    SLACK_ORIGIN,
    ChangeKind,
    TargetState,
    allocate_error_guide_id,
    create_change_targets,
)
from kb.helpdesk.gaps import GapService
from kb.ingest.jobs.upload import UploadRequest, enqueue_upload_job
from kb.storage.database import Database

# Serializes changes, so that the state read before a change is the state that it replaces.
_CURATION_LOCK = select(func.pg_advisory_xact_lock(func.hashtext("aem-kb curators")))


class CurationService:
    """Commits each change in one transaction with its audit row.

    Methods return the audit row's summary unless they say otherwise. They raise `ForbiddenError`
    if another curator changed the same target after `curator.form_opened_at`.
    """

    def __init__(
        self,
        database: Database,
        indexer: Indexer,
        error_guides: ErrorGuideService,
        gaps: GapService,
        job_limits: JobLimits,
    ) -> None:
        self._database, self._gaps, self._job_limits = database, gaps, job_limits
        self._targets = create_change_targets(indexer, error_guides)

    def save_guide(
        self,
        curator: Curator,
        path: str,
        *,
        title: str,
        category: str,
        content: str,
        url: str | None = None,
        closed_question_ids: Sequence[UUID] = (),
    ) -> str:
        """Add or replace a guide, verified by `curator`. It is searchable when this returns."""
        now = datetime.now(UTC).isoformat()
        guide = {
            "title": _mask_single_line(title),
            "category": _mask_single_line(category),
            "content": content,
            "modified_at": now,
            "verified_by": curator.name,
            "verified_at": now,
        }

        def edit_state(old_state: TargetState) -> TargetState:
            return guide | {"url": url or (old_state or {}).get("url"), "retired": False}

        summary = f"Saved the guide “{guide['title']}”"
        return self._apply_change(curator, "guide", path, summary, edit_state, closed_question_ids)

    def retire_guide(self, curator: Curator, guide_id: int) -> str:
        summary = f"Retired the guide “{self._get_guide_title(guide_id)}”"
        return self._apply_change(
            curator, "retirement", str(guide_id), summary, lambda _: {"retired": True}
        )

    def verify_guide(self, curator: Curator, guide_id: int) -> str:
        summary = f"Verified the guide “{self._get_guide_title(guide_id)}”"
        state = {"verified_by": curator.name, "verified_at": datetime.now(UTC).isoformat()}
        return self._apply_change(curator, "verification", str(guide_id), summary, lambda _: state)

    def set_owner(self, curator: Curator, path: str, name: str, email: str, team: str) -> str:
        """Set the owner of `path`, or remove it if `name`, `email` and `team` are all empty."""
        owner = {
            "owner_name": _mask_single_line(name),
            "owner_email": _mask_single_line(email),
            "team": _mask_single_line(team),
        }
        check_field_lengths(owner | {"page_path": path})
        label = next(filter(None, owner.values()), None)
        summary = f"Made {label} the owner of {path}" if label else f"Removed the owner of {path}"

        def edit_state(old_owner: TargetState) -> TargetState:
            """Retain the extra columns, which the form does not edit."""
            return (old_owner or {}) | owner | {"origin": SLACK_ORIGIN} if label else None

        return self._apply_change(curator, "owner", path, summary, edit_state)

    def save_error_guide(
        self,
        curator: Curator,
        code: str,
        *,
        title: str,
        symptoms: str,
        solution: str,
        applies_to: str = "",
        guide_id: int | None = None,
    ) -> str:
        """Add a guide, or edit `guide_id`, which retains its ID and its extra columns.

        `code` may be empty or list several codes. Raises `InvalidInputError` if a field is too
        long or another guide has the same key, and `NotFoundError` if `guide_id` does not exist.
        """
        fields = {"error_code": code, "title": _mask_single_line(title), "applies_to": applies_to}
        fields |= {"symptoms": symptoms, "solution": solution, "origin": SLACK_ORIGIN}
        check_field_lengths(fields)
        if is_new := guide_id is None:
            with self._database.connect() as connection:
                guide_id = allocate_error_guide_id(connection)

        def edit_state(guide: TargetState) -> TargetState:
            return normalize_error_guide(fields if is_new else _require_error_guide(guide) | fields)

        summary = _describe_error_guide("Saved", normalize_error_guide(fields))
        return self._apply_change(curator, "error", str(guide_id), summary, edit_state)

    def remove_error_guide(self, curator: Curator, guide_id: int) -> str:
        """Raises `NotFoundError` if `guide_id` does not exist."""
        with self._database.connect() as connection:
            guide = _require_error_guide(self._targets["error"].read(connection, str(guide_id)))
        summary = _describe_error_guide("Removed", guide)
        return self._apply_change(curator, "error", str(guide_id), summary, lambda _guide: None)

    def upload_file(self, curator: Curator, file_name: str, data: bytes, category: str) -> int:
        """Queue a file for ingestion, and return the job's id."""
        request = UploadRequest(name=file_name, origin="upload", category=category)
        summary = f"Uploaded {_mask_single_line(file_name)}"
        with self._database.transaction() as connection:
            job_id = enqueue_upload_job(
                connection, request, data, requested_by=curator.name, limits=self._job_limits
            )
            key = f"{job_id} {request.source}"
            audit_log.record_change(connection, curator, "upload", key, summary)
        return job_id

    def dismiss_gap(self, curator: Curator, gap_id: UUID) -> str:
        """Close the gap's current questions. A later question opens it again."""
        question_ids = list(self._gaps.get_open_gap(gap_id))
        # The audit row outlives the retention period, so it must not quote the questions.
        summary = f"Dismissed a gap of {format_count(len(question_ids), 'question')}"
        with self._database.transaction() as connection:
            audit_log.record_change(
                connection,
                curator,
                "dismissal",
                str(gap_id),
                summary,
                closed_question_ids=question_ids,
            )
        return summary

    def undo_change(self, curator: Curator, change_id: int) -> str:
        """Restore the state before a change.

        Raises `ForbiddenError` if it is already undone, or its target has changed again since.
        """
        with self._database.transaction() as connection:
            connection.execute(_CURATION_LOCK)
            change = audit_log.get_undoable_change(connection, change_id)
            target = self._targets[change.kind]
            if target.read(connection, change.key) != change.after:
                raise ForbiddenError(
                    _("This has changed again since. Undo the later change first, or edit it.")
                )
            target.write(connection, change.key, change.before)
            audit_log.mark_change_undone(connection, curator, change_id)
        return str(change.summary)

    def _apply_change(
        self,
        curator: Curator,
        kind: ChangeKind,
        key: str,
        summary: str,
        edit_state: Callable[[TargetState], TargetState],
        closed_question_ids: Sequence[UUID] = (),
    ) -> str:
        """Write and record `edit_state(current state)`, unless it equals the current state."""
        target = self._targets[kind]
        with self._database.transaction() as connection:
            connection.execute(_CURATION_LOCK)
            audit_log.raise_on_edit_conflict(connection, curator, kind, key)
            old_state = target.read(connection, key)
            if (new_state := edit_state(old_state)) != old_state:
                target.write(connection, key, new_state)
                audit_log.record_change(
                    connection,
                    curator,
                    kind,
                    key,
                    summary,
                    before=old_state,
                    after=target.read(connection, key),  # as stored, with its secrets masked
                    closed_question_ids=closed_question_ids,
                )
        return summary

    def _get_guide_title(self, guide_id: int) -> str:
        with self._database.connect() as connection:
            return catalog.get_guide(connection, guide_id).title


def _require_error_guide(guide: TargetState) -> dict[str, Any]:
    if guide is None:
        raise NotFoundError(_("That error guide has been removed meanwhile."))
    return guide


def _describe_error_guide(verb: str, guide: dict[str, Any]) -> str:
    edition = guide["applies_to"] and f"({guide['applies_to']})"
    parts = [verb, "the error guide", guide["error_code"], f"“{guide['title']}”", edition]
    return " ".join(filter(None, parts))


def _mask_single_line(text: str) -> str:
    return mask_line(text, sys.maxsize)
