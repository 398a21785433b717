"""The request of a job that indexes a file uploaded through Slack or HTTP."""

import secrets
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, Field, field_validator
from sqlalchemy import Connection, func, select

from kb import parsers
from kb.connectors.base import describe_unsupported_type
from kb.connectors.urls import validate_public_url
from kb.core.editions import Authority, Edition
from kb.core.errors import InvalidInputError, QueueFullError
from kb.core.limits import JobLimits
from kb.core.text import normalize_to_single_line
from kb.documents import catalog
from kb.documents.types import Document
from kb.ingest import sources
from kb.ingest.jobs import files, queue
from kb.parsers.archive import is_archive
from kb.parsers.limits import check_file_size
from kb.storage.models.ingest import IngestJob, IngestJobFile

MAX_NAME_CHARACTERS = 255

_UPLOAD_IDS = select(IngestJob.id).where(queue.IS_UNFINISHED, IngestJob.source.is_(None))
_SELECT_USAGE = select(
    select(func.count()).select_from(_UPLOAD_IDS.subquery()).scalar_subquery(),
    select(func.coalesce(func.sum(func.octet_length(IngestJobFile.data)), 0))
    .where(IngestJobFile.job_id.in_(_UPLOAD_IDS))
    .scalar_subquery(),
)


class UploadRequest(BaseModel):
    """An upload's metadata, stored as `ingest_jobs.request`.

    The constructor raises `InvalidInputError` if `url` is not a public HTTP URL.
    """

    name: str
    # Each upload is a separate source, so that two files with one name do not replace each other.
    source: str = Field(default_factory=lambda: f"upload-{secrets.token_hex(6)}")
    origin: str
    title: str | None = None
    category: str | None = None
    tags: Sequence[str] = ()
    url: str | None = None
    authority: Authority | None = None  # None: the replaced guide's, or team
    editions: frozenset[Edition] = frozenset()  # overrides the file's front matter
    guide_id: int | None = None  # of the guide that the upload replaces

    @field_validator("name", mode="before")
    @classmethod
    def _remove_directories(cls, name: str) -> str:
        return normalize_to_single_line(name).replace("\\", "/").rpartition("/")[2]

    @field_validator("title", "category", mode="before")
    @classmethod
    def _normalize_text(cls, text: str | None) -> str | None:
        return normalize_to_single_line(text) or None

    @field_validator("tags", mode="before")
    @classmethod
    def _normalize_tags(cls, tags: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(normalize_to_single_line, tags)))

    @field_validator("url", mode="before")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        return validate_public_url(url) if url else None


def enqueue_upload_job(
    connection: Connection,
    request: UploadRequest,
    data: bytes,
    *,
    requested_by: str,
    limits: JobLimits,
) -> int:
    """Store a file for a worker, without parsing it, and return the job's id.

    Raises `InvalidInputError` for an unsupported name, type or size, `NotFoundError` if the guide
    to replace does not exist, and `QueueFullError` if the queue has reached `limits`.
    """
    from kb.documents.preprocessing import mask_text  # imports NumPy, which would slow `list`

    _validate_upload(request, len(data))
    replaced = load_replaced_guide(connection, request)
    source = replaced and sources.find_config(connection, replaced.source)
    if source and request.authority not in (None, source.authority):
        raise InvalidInputError(
            f"The replaced document has the authority of its source, {source.authority}. "
            "Change that with `aem-kb ingest SOURCE --authority`."
        )
    _check_upload_capacity(connection, len(data), limits)
    name = mask_text(request.name)
    job_id = queue.create_job(connection, name, source=None, requested_by=requested_by)
    files.store_files(connection, job_id, [(request.name, data)])
    queue.enqueue_job(connection, job_id, None, request)
    return job_id


def _validate_upload(request: UploadRequest, size_bytes: int) -> None:
    if len(request.name) > MAX_NAME_CHARACTERS:
        raise InvalidInputError(f"The file's name is longer than {MAX_NAME_CHARACTERS} characters.")
    if not parsers.is_supported_file(request.name):
        raise InvalidInputError(describe_unsupported_type(request.name))
    check_file_size(size_bytes)
    if is_archive(request.name) and request.guide_id is not None:
        raise InvalidInputError("A ZIP contains many documents, so it cannot replace one.")


def _check_upload_capacity(connection: Connection, byte_count: int, limits: JobLimits) -> None:
    """Raise `QueueFullError` unless one more upload of `byte_count` bytes fits in the queue."""
    upload_count, queued_bytes = connection.execute(_SELECT_USAGE).one()
    max_uploads, max_bytes = limits.max_queued_uploads, limits.max_queued_bytes
    if upload_count >= max_uploads or queued_bytes + byte_count > max_bytes:
        raise QueueFullError(
            f"The upload queue is full: {upload_count:,} files of {queued_bytes / 2**20:,.0f} MB "
            f"wait (limits: {max_uploads:,} files, {max_bytes // 2**20:,} MB). "
            "Try again later, and check that a worker is running."
        )


def load_replaced_guide(connection: Connection, request: UploadRequest) -> Document | None:
    """Raises `NotFoundError` if `request.guide_id` is set and does not exist."""
    if request.guide_id is None:
        return None
    return catalog.get_stored_guide(connection, request.guide_id).document
