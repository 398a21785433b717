"""The entry point for ingestion: submitting jobs, and inspecting or removing sources."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from kb.connectors.base import ConnectorContext, CredentialedSource, SourceConfig, mask_location
from kb.connectors.registry import CONNECTOR_TYPES, create_connector, parse_location
from kb.connectors.urls import (
    find_configured_url,
    get_credential_url,
    parse_web_location,
    validate_public_url,
)
from kb.core.editions import get_only_edition, parse_authority, parse_edition_option
from kb.core.errors import InvalidInputError, NotFoundError
from kb.core.limits import Limits
from kb.core.settings import Settings
from kb.core.text import normalize_to_single_line
from kb.ingest import sources
from kb.ingest.jobs import queue, status
from kb.ingest.jobs.source_sync import (
    REQUESTED_BY_SCHEDULE,
    REQUESTED_BY_TERMINAL,
    SyncRequest,
    enqueue_sync_job,
    prefetch_files,
    spool_files,
)
from kb.ingest.jobs.upload import UploadRequest, enqueue_upload_job
from kb.ingest.source_snapshot import SourceSnapshot
from kb.ingest.source_upgrade import mask_sources_if_outdated
from kb.storage.database import Database
from kb.storage.periodic_tasks import PeriodicTask


@dataclass
class IngestService:
    settings: Settings
    database: Database
    limits: Limits

    def resolve_source(
        self,
        raw_location: str,
        *,
        name: str | None = None,
        category: str | None = None,
        base_url: str | None = None,
        every: str | None = None,
        authority: str | None = None,
        edition: str | None = None,
    ) -> SourceConfig:
        """Return the source that a location, or the name of a stored source, refers to.

        The keyword arguments are the options of `aem-kb ingest`. One that is None keeps its
        stored value. Raises `InvalidInputError` if the location or an option is invalid.
        """
        source = self._identify_source(raw_location, name)
        if category is not None:
            source.category = normalize_to_single_line(category) or None
        if base_url is not None:
            source.base_url = validate_public_url(base_url).rstrip("/") if base_url else None
        if every is not None:
            source.sync_interval = sources.parse_interval(every)
        if authority is not None:
            source.authority = parse_authority(authority)
        if edition is not None:
            source.edition = get_only_edition(parse_edition_option(edition))
        connector_type = CONNECTOR_TYPES[source.kind]
        if source.sync_interval and connector_type.is_local:
            raise InvalidInputError(
                "--every is for remote sources, since a worker cannot read this machine's files."
            )
        if source.base_url and not connector_type.has_file_paths:
            raise InvalidInputError(
                "--base-url is for directories and buckets. Pages have their own URLs."
            )
        is_web_url = source.kind == "web" and parse_web_location(raw_location) == source.location
        if not (is_web_url and (credential_url := get_credential_url(raw_location))):
            return source
        if (
            every
            and source.sync_interval
            and not find_configured_url(source.location, self.settings)
        ):
            raise InvalidInputError(
                "The URL has credentials, which are not stored, so a worker cannot refresh it. To "
                "use --every, put the full URL in AEM_KB_SOURCE_URLS, here and wherever a worker "
                "runs."
            )
        return CredentialedSource(**dict(source), credential_url=SecretStr(credential_url))

    def submit_sync_job(
        self,
        source: SourceConfig,
        *,
        requested_by: str = REQUESTED_BY_TERMINAL,
        confirmed_removals: int = 0,
        confirmed_overwrites: int = 0,
    ) -> int:
        """Save `source`, queue a job that synchronizes it, and return the job's id.

        The counts are the deletions and the suspect overwrites that the user has confirmed.
        """
        request = SyncRequest(
            source=source,
            confirmed_removals=confirmed_removals,
            confirmed_overwrites=confirmed_overwrites,
        )
        changed_files: Iterable[tuple[str, bytes]] = ()
        with ExitStack() as stack:
            if isinstance(source, CredentialedSource):  # download before the transaction begins
                changed_files = stack.enter_context(spool_files(self._prefetch_files(request)))
            elif CONNECTOR_TYPES[source.kind].is_local:
                changed_files = self._prefetch_files(request)
            with self.database.transaction() as connection:
                return enqueue_sync_job(connection, request, requested_by, changed_files)

    def submit_due_syncs(self) -> None:
        """Queue a job for each source whose interval has elapsed and that has no unfinished job."""
        with self.database.transaction() as connection:
            mask_sources_if_outdated(connection)
        with self.database.transaction() as connection:
            for source in sources.lock_due_sources(connection):
                enqueue_sync_job(connection, SyncRequest(source=source), REQUESTED_BY_SCHEDULE)

    def submit_upload_job(self, request: UploadRequest, data: bytes, *, requested_by: str) -> int:
        """Run `enqueue_upload_job` in a transaction of its own."""
        with self.database.transaction() as connection:
            return enqueue_upload_job(
                connection, request, data, requested_by=requested_by, limits=self.limits.jobs
            )

    def get_job(self, job_id: int) -> status.Job:
        """Raises `NotFoundError` if there is no such job."""
        with self.database.connect() as connection:
            return status.get_job(connection, job_id)

    def list_recent_jobs(self, limit: int = 20) -> list[status.Job]:
        with self.database.connect() as connection:
            return status.list_recent_jobs(connection, limit)

    def list_sources(self) -> list[sources.SourceStatus]:
        with self.database.connect() as connection:
            return sources.list_sources(connection)

    def find_source(self, name_or_location: str) -> sources.SourceStatus:
        """Find a source by its name, or by any spelling of its location.

        Raises `NotFoundError` unless exactly one source matches.
        """
        candidates = self.list_sources()
        matches = [source for source in candidates if source.name == name_or_location]
        if not matches:
            _, location = parse_location(name_or_location, self.settings)
            matches = [source for source in candidates if source.name == location] or [
                source for source in candidates if source.location == location
            ]
        if len(matches) != 1:
            raise NotFoundError(
                f"No unique source is named {name_or_location}. `aem-kb list` shows their names."
            )
        return matches[0]

    def remove_source(self, name: str) -> int:
        """Delete a source with its schedule, queued jobs and guides, and return the guide count.

        Raises `ForbiddenError` while one of its jobs is running.
        """
        with self.database.transaction() as connection:
            queue.recover_jobs(connection)  # the job of a dead worker must not block the removal
        with self.database.transaction() as connection:
            sources.lock_source(connection, name)
            queue.cancel_source_jobs(connection, name)
            return sources.delete_source(connection, name)

    def create_periodic_tasks(self) -> list[PeriodicTask]:
        from kb.search.backends.postgres.vector_index import maintain_indexes  # imports NumPy

        maintain = partial(maintain_indexes, self.database)
        return [
            PeriodicTask("refresh sources", timedelta(minutes=1), self.submit_due_syncs),
            PeriodicTask("forget old jobs", timedelta(days=1), self._delete_expired_jobs),
            PeriodicTask("maintain indexes", timedelta(minutes=10), maintain),
        ]

    def _identify_source(self, raw_location: str, name: str | None) -> SourceConfig:
        """Return the stored source, at its new location if it moved, or a new source."""
        kind, location = parse_location(raw_location, self.settings)
        with self.database.transaction() as connection:
            mask_sources_if_outdated(connection)
        with self.database.connect() as connection:
            if not name and (named := sources.find_config(connection, mask_location(raw_location))):
                name, kind, location = named.name, named.kind, named.location
            else:
                name = mask_location(normalize_to_single_line(name)) or location
            if kind == "folder" and not Path(location).exists():
                raise InvalidInputError(f"There is no file or directory {location}.")
            if source := sources.find_config(connection, name):
                return source.model_copy(update={"kind": kind, "location": location})
            sources.check_name_available(connection, name)
        return SourceConfig(name=name, kind=kind, location=location)

    def _prefetch_files(self, request: SyncRequest) -> Iterator[tuple[str, bytes]]:
        with self.database.connect() as connection:
            snapshot = SourceSnapshot(connection, request.source)
        context = ConnectorContext(self.settings, self.limits, snapshot.fingerprints)
        with closing(create_connector(request.source, context)) as connector:
            yield from prefetch_files(connector, snapshot, request)

    def _delete_expired_jobs(self) -> None:
        with self.database.transaction() as connection:
            queue.delete_expired_jobs(connection)
