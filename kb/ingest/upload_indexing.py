"""Indexes the file of an upload job."""

from collections.abc import Iterable, Iterator
from typing import Any

from kb import parsers
from kb.connectors.base import DEFAULT_CATEGORY
from kb.core.editions import ALL_EDITIONS, Edition, get_only_edition
from kb.core.errors import InvalidInputError
from kb.documents.types import Document
from kb.documents.versions import mark_replaced
from kb.ingest import sources
from kb.ingest.jobs import files
from kb.ingest.jobs.upload import UploadRequest, load_replaced_guide
from kb.ingest.progress import ProgressTracker, get_top_directory
from kb.parsers.archive import is_archive
from kb.parsers.sandbox.pool import ParserPool
from kb.storage.database import Database


def run_upload_job(
    database: Database,
    parser_pool: ParserPool,
    job_id: int,
    payload: dict[str, Any],
    progress: ProgressTracker,
) -> None:
    request = UploadRequest(**payload)
    progress.report.total = 1
    with database.connect() as connection:
        replaced = load_replaced_guide(connection, request)
        source = replaced and sources.find_config(connection, replaced.source)
        data = files.load_file(connection, job_id, request.name)
    results = parser_pool.parse_in_sandbox(request.name, data)
    source_edition = source.edition if source else None
    progress.index(_build_documents(request, replaced, source_edition, results, progress))
    if not progress.report.searchable_count and not progress.report.failed:
        raise InvalidInputError("The archive contains no file of a supported type.")


def _build_documents(
    request: UploadRequest,
    replaced: Document | None,
    source_edition: Edition | None,
    results: Iterable[parsers.ParsedDocument | parsers.ParseFailure],
    progress: ProgressTracker,
) -> Iterator[Document]:
    title = None if is_archive(request.name) else request.title
    # The replacement of a source's document stays until its original changes.
    fingerprint = mark_replaced(replaced.fingerprint) if replaced and replaced.fingerprint else None
    for result in results:
        if isinstance(result, parsers.ParseFailure):
            progress.record_parse_failure(result)
            continue
        default_category = (
            replaced.category if replaced else get_top_directory(result.path) or DEFAULT_CATEGORY
        )
        editions = request.editions or result.editions or _get_declared_editions(replaced)
        yield Document(
            source=replaced.source if replaced else request.source,
            path=replaced.path if replaced else result.path,
            origin=replaced.origin if replaced else request.origin,
            title=title or result.title,
            content=result.content,
            category=request.category or result.category or default_category,
            description=result.description or "",
            tags=tuple(request.tags or result.tags or (replaced.tags if replaced else ())),
            url=request.url or result.url or (replaced.url if replaced else None),
            fingerprint=fingerprint,
            authority=request.authority or (replaced.authority if replaced else "team"),
            edition=get_only_edition(editions) if editions else source_edition,
            is_edition_declared=bool(editions),
            modified_at=result.modified_at,
        )


def _get_declared_editions(document: Document | None) -> frozenset[Edition]:
    if not (document and document.is_edition_declared):
        return frozenset()
    return frozenset({document.edition}) if document.edition else ALL_EDITIONS
