"""Documents, their ingestion jobs, and their sources."""

from typing import Annotated

from fastapi import File, Query, Response, UploadFile
from pydantic import BaseModel, Field

from bot.web.admission import MEGABYTE, QueueLimits
from bot.web.errors import describe_error_responses, prefix_errors_with_field
from bot.web.routing import (
    MAX_ID,
    ApplicationDependency,
    ResourceId,
    ShortText,
    create_guarded_router,
)
from bot.web.thread_pools import ThreadPoolsDependency
from kb.connectors.urls import validate_public_url
from kb.core.editions import parse_authority, parse_edition_option
from kb.documents import catalog
from kb.ingest.jobs.status import Job
from kb.ingest.jobs.upload import UploadRequest
from kb.ingest.service import IngestService
from kb.ingest.sources import SourceStatus
from kb.parsers import MAX_FILE_BYTES

read_router = create_guarded_router("read")
full_access_router = create_guarded_router("full")
UPLOAD_LIMITS = QueueLimits(
    max_body_bytes=MAX_FILE_BYTES + MEGABYTE // 2,  # with metadata
    max_requests=100,
    max_queued_bytes=1024 * MEGABYTE,
    is_multipart=True,
)
upload_router = create_guarded_router("full", UPLOAD_LIMITS)

PageSize = Annotated[int, Field(ge=1, le=500)]


class Listing(BaseModel, extra="forbid"):
    limit: PageSize = 50
    offset: int = Field(0, ge=0, le=MAX_ID)
    text: ShortText = Field("", description="Part of a title or path.")
    category: ShortText = ""
    source: ShortText = ""


class Upload(BaseModel, extra="forbid"):
    file: UploadFile
    title: ShortText = ""
    category: ShortText = ""
    tags: list[ShortText] = Field([], max_length=100, description="Repeat it, or use commas.")
    url: str = Field("", max_length=2000, description="Where sources link. It is never fetched.")
    authority: ShortText = Field("", description="team (the default) or vendor.")
    edition: ShortText = Field("", description="6.5, cloud or any. It overrides front matter.")
    document_id: ResourceId | None = Field(None, description="The document that this one replaces.")


class Accepted(BaseModel):
    job_id: int


@read_router.get("/documents")
def list_documents(
    application: ApplicationDependency, listing: Annotated[Listing, Query()]
) -> catalog.GuidePage:
    """One page of the documents, by title."""
    with application.database.connect() as connection:
        return catalog.list_guides(connection, **listing.model_dump())


@read_router.get("/documents/{id}", responses=describe_error_responses(404))
def read_document(application: ApplicationDependency, id: ResourceId) -> catalog.FullGuide:
    """A document with its text, as Markdown."""
    with application.database.connect() as connection:
        return catalog.get_guide(connection, id)


@read_router.get("/categories")
def list_categories(application: ApplicationDependency) -> list[str]:
    with application.database.connect() as connection:
        return catalog.list_categories(connection)


@upload_router.post(
    "/documents",
    status_code=202,
    form_limits={"max_files": 1},
    responses=describe_error_responses(404),
)
async def upload_document(
    application: ApplicationDependency,
    thread_pools: ThreadPoolsDependency,
    upload: Annotated[Upload, File()],
    response: Response,
) -> Accepted:
    """Store a file and respond before it is parsed. Its job reports when it is searchable."""
    job_id = await thread_pools.upload.run(_submit_upload, application.ingest, upload)
    response.headers["Location"] = f"/jobs/{job_id}"
    return Accepted(job_id=job_id)


def _submit_upload(ingest: IngestService, upload: Upload) -> int:
    with prefix_errors_with_field("url"):
        url = validate_public_url(upload.url) if upload.url else None
    with prefix_errors_with_field("authority"):
        authority = parse_authority(upload.authority) if upload.authority else None
    with prefix_errors_with_field("edition"):
        editions = parse_edition_option(upload.edition) if upload.edition else frozenset()
    with prefix_errors_with_field("file"):
        request = UploadRequest(
            name=upload.file.filename or "",
            origin="upload",
            title=upload.title,
            category=upload.category,
            tags=tuple(",".join(upload.tags).split(",")),
            url=url,
            authority=authority,
            editions=editions,
            guide_id=upload.document_id,
        )
        return ingest.submit_upload_job(request, upload.file.file.read(), requested_by="api")


@full_access_router.delete(
    "/documents/{id}", status_code=204, responses=describe_error_responses(404)
)
def delete_document(application: ApplicationDependency, id: ResourceId) -> None:
    """Remove a document. One from a synced source stays removed until its content changes."""
    with application.database.transaction() as connection:
        catalog.remove_guide(connection, id)


@full_access_router.get("/jobs")
def list_jobs(application: ApplicationDependency, limit: PageSize = 20) -> list[Job]:
    """The latest jobs, the newest first."""
    return application.ingest.list_recent_jobs(limit)


@full_access_router.get("/jobs/{id}", responses=describe_error_responses(404))
def read_job(application: ApplicationDependency, id: ResourceId) -> Job:
    return application.ingest.get_job(id)


@full_access_router.get("/sources")
def list_sources(application: ApplicationDependency) -> list[SourceStatus]:
    """The sources, each with the result of its last sync."""
    return application.ingest.list_sources()
