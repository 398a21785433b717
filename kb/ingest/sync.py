"""One synchronization of a source: index what changed, and remove what was deleted."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from urllib.parse import quote, urlsplit

from kb.connectors.base import (
    NOT_FOUND_MESSAGE,
    ChangeBatch,
    ChangeFeed,
    ItemError,
    SourceEntry,
    compute_digest,
    fetch_concurrently,
)
from kb.connectors.registry import CONNECTOR_TYPES
from kb.core.editions import get_only_edition
from kb.core.errors import ApplicationError, NotFoundError, ServiceUnavailableError
from kb.core.masking.paths import mask_path
from kb.documents import catalog
from kb.documents.labels import apply_source_labels
from kb.documents.types import Document
from kb.documents.versions import mark_incomplete
from kb.ingest import sources
from kb.ingest.deletion_guard import requires_confirmation
from kb.ingest.overwrites import OverwriteGuard
from kb.ingest.progress import ProgressTracker, get_file_path, get_top_directory
from kb.ingest.source_snapshot import SourceSnapshot
from kb.parsers import ParsedDocument, ParseFailure
from kb.parsers.sandbox.pool import ParserPool
from kb.storage.database import Database


class SourceSync:
    """Applies a connector's batches to the knowledge base, and writes `progress.report`.

    Entries are indexed batch by batch. Suspicious overwrites and deletions are applied after the
    last batch, because their guards evaluate the whole run.
    """

    def __init__(
        self,
        database: Database,
        parser_pool: ParserPool,
        snapshot: SourceSnapshot,
        connector: ChangeFeed,
        progress: ProgressTracker,
    ) -> None:
        self.transient_error: str | None = None  # set if a retry may succeed
        self._database, self._parser_pool, self._snapshot = database, parser_pool, snapshot
        self._connector, self._progress = connector, progress
        self._source, self._report = snapshot.source, progress.report
        connector_type = CONNECTOR_TYPES[self._source.kind]
        self._has_url_paths = connector_type.has_url_paths
        # A copy, a checkout or an upload resets the timestamp of a file or an object.
        self._are_entry_dates_known = not connector_type.has_file_paths
        self._initial_guide_ids = set(snapshot.guide_ids.values())
        self._guard = OverwriteGuard(database, snapshot)
        self._parser_semaphore = threading.Semaphore(progress.concurrency)
        self._listed_paths: set[str] = set()  # of existing entries, as the connector names them
        self._seen_paths: set[str] = set()  # of documents that still exist, masked
        self._missing_paths: set[str] = set()  # of stored documents that no longer exist, masked
        self._archive_fingerprints: dict[str, str] = {}
        self._is_full_listing = self._has_retained_entries = self._is_identity_ambiguous = False

    def run(self, confirmed_removals: int = 0, confirmed_overwrites: int = 0) -> None:
        """Synchronize the source from its stored cursor, and close the connector.

        The arguments are the numbers of deletions and of suspect overwrites that the user has
        confirmed. Raises `ApplicationError` if the source cannot be listed.
        """
        with closing(self._connector), closing(self._guard):
            source = self._source
            with self._database.transaction() as connection:
                cursor = sources.load_cursor(connection, source)
                self._report.relabeled = apply_source_labels(
                    connection, source.name, source.authority, source.edition
                )
            for batch in self._connector.list_changes(cursor):
                self._apply_batch(batch)
                cursor = batch.cursor or cursor
                if not self._has_deferred_work():
                    self._save_cursor(batch.cursor)
            self._index_deferred(confirmed_overwrites)
        self._remove_missing(confirmed_removals)
        self._mark_complete_archives()
        self._save_cursor(cursor)

    def _apply_batch(self, batch: ChangeBatch) -> None:
        paths = [entry.path for entry in batch.entries] + [item.path for item in batch.retained]
        self._discard_superseded([*paths, *batch.deleted, *batch.restricted])
        self._listed_paths.update(paths)
        self._record_batch(batch)
        # First, and regardless of the guards: everyone can read these while they are stored.
        restricted_paths = set(chain.from_iterable(map(self._list_stored_paths, batch.restricted)))
        # The child of an AEM page named *.zip is an entry of its own, not an archive's member.
        self._remove_paths(restricted_paths.difference(paths))
        changed_entries = [
            entry for entry in batch.entries if not self._skip_if_unchanged(entry, entry.version)
        ]
        if changed_entries:
            self._progress.index(self._iter_documents(changed_entries))
        # A changed entry loses documents if its download is not found, or an archive has shrunk.
        for path in [*batch.deleted, *(entry.path for entry in changed_entries)]:
            self._missing_paths.update(self._list_stored_paths(path))
        self._missing_paths -= self._seen_paths

    def _discard_superseded(self, paths: list[str]) -> None:
        """Discard this run's state for each of `paths` that an earlier batch listed."""
        if not (repeated_paths := self._listed_paths.intersection(paths)):
            return
        with self._database.connect() as connection:
            self._snapshot.reload(connection)
        for path in repeated_paths:
            self._seen_paths.difference_update(self._list_stored_paths(path))
            self._archive_fingerprints.pop(path, None)
        self._guard.discard_deferred(repeated_paths)

    def _record_batch(self, batch: ChangeBatch) -> None:
        report = self._report
        report.total = (report.total or 0) + len(batch.entries) + len(batch.failed)
        report.skipped += batch.skipped + batch.retained
        report.restricted += len(batch.restricted)
        self._is_full_listing |= batch.is_complete
        self._has_retained_entries |= bool(batch.retained)
        self._is_identity_ambiguous |= batch.is_identity_ambiguous
        for problem in batch.retained:
            self._seen_paths.update(self._list_stored_paths(problem.path))
        for problem in batch.failed:
            self._progress.record_failure(problem.path, problem.reason)
        if batch.error:
            report.incomplete = f"{batch.error} Nothing missing was removed."
        if batch.error and batch.is_retryable:
            self.transient_error = batch.error

    def _has_deferred_work(self) -> bool:
        """Return whether the batches so far left work that is done after the last one."""
        return bool(
            self._is_full_listing
            or self._missing_paths
            or self._archive_fingerprints
            or self._guard.has_deferred_documents
        )

    def _save_cursor(self, cursor: str | None) -> None:
        """After any error the stored cursor stays, so that the next sync lists the change again."""
        if cursor and not self._report.error_summary:
            with self._database.connect() as connection:
                sources.save_cursor(connection, self._source, cursor)

    def _list_stored_paths(self, path: str) -> list[str]:
        """Return the stored paths of an entry. A URL can serve an archive without a .zip suffix."""
        paths = self._snapshot.list_document_paths(path)
        if self._has_url_paths and f"{path}.zip" not in self._listed_paths:
            paths += self._snapshot.list_document_paths(f"{path}.zip")
        return paths

    def _skip_if_unchanged(self, entry: SourceEntry, version: str | None, suffix: str = "") -> bool:
        file_path = entry.get_file_path(suffix)
        if not self._snapshot.is_current(file_path, version):
            return False
        paths = self._snapshot.list_document_paths(file_path)
        self._seen_paths.update(paths)
        self._progress.record_change(entry.path, "unchanged", len(paths))
        return True

    def _iter_documents(self, entries: list[SourceEntry]) -> Iterator[Document]:
        for _, future in fetch_concurrently(entries, self._fetch_documents):
            yield from future.result()

    def _fetch_documents(self, entry: SourceEntry) -> Iterable[Document]:
        try:
            download = self._connector.fetch_content(entry)
        except NotFoundError:
            self._report.skipped.append(ItemError(path=entry.path, reason=NOT_FOUND_MESSAGE))
            self._progress.mark_finished(entry.path)
            return []
        except ApplicationError as error:
            if isinstance(error, ServiceUnavailableError):
                self.transient_error = str(error)
            self._progress.record_failure(entry.path, str(error))
            return []
        version = entry.version or compute_digest(download.data)
        if self._skip_if_unchanged(entry, version, download.suffix):
            return []
        file_name = entry.path + download.suffix
        results = self._parser_pool.parse_in_sandbox(file_name, download.data)
        with self._parser_semaphore:
            first_result = next(results)  # an archive's other members are parsed on demand
        if first_result.path == file_name:
            first_result = replace(first_result, path=entry.path)
        elif download.suffix:
            self._rename_legacy_member(entry, first_result.path.removeprefix(file_name))
        fingerprint = self._source.compute_fingerprint(version)
        if first_result.path != entry.path:
            self._archive_fingerprints[file_name] = fingerprint
        return self._build_documents(entry, chain([first_result], results), fingerprint)

    def _rename_legacy_member(self, entry: SourceEntry, member_path: str) -> None:
        """Version 0.1.0 stored such an archive's first member without .zip in its path."""
        old_path, new_path = entry.path + member_path, f"{entry.path}.zip{member_path}"
        guide_ids = self._snapshot.guide_ids
        is_legacy_member = old_path in guide_ids and old_path not in self._listed_paths
        if is_legacy_member and new_path not in guide_ids:
            with self._database.transaction() as connection:
                catalog.set_path(connection, guide_ids[old_path], new_path)
            guide_ids[new_path] = guide_ids.pop(old_path)

    def _build_documents(
        self,
        entry: SourceEntry,
        results: Iterable[ParsedDocument | ParseFailure],
        fingerprint: str,
    ) -> Iterator[Document]:
        source = self._source
        file_url = _join_url(source.base_url, entry.path) if source.base_url else None
        for result in results:
            if isinstance(result, ParseFailure):
                self._progress.record_parse_failure(result)
                continue
            self._seen_paths.add(mask_path(result.path))
            is_member = result.path != entry.path
            directory = None if self._has_url_paths else get_top_directory(result.path)
            document = Document(
                source=source.name,
                path=result.path,
                origin=source.kind,
                title=entry.title or result.title,
                content=result.content,
                category=result.category or source.category or directory or entry.category,
                description=result.description or "",
                tags=entry.tags or result.tags,
                url=entry.url or result.url or file_url,
                fingerprint=mark_incomplete(fingerprint) if is_member else fingerprint,
                authority=source.authority,
                edition=get_only_edition(result.editions) if result.editions else source.edition,
                is_edition_declared=bool(result.editions),
                modified_at=result.modified_at or entry.modified_at,
                is_date_known=bool(result.modified_at) or self._are_entry_dates_known,
            )
            # A page at the former URL of an archive replaces the archive's members.
            replaced_path = next(iter(self._list_stored_paths(result.path)), None)
            if not self._guard.defer_if_suspicious(document, replaced_path):
                yield document

    def _index_deferred(self, confirmed_overwrites: int) -> None:
        if not self._guard.has_deferred_documents:
            return
        suspects = self._guard.find_suspects(is_identity_ambiguous=self._is_identity_ambiguous)
        # A prompt confirms the exact count. --yes, as in a cron job, confirms any count unseen.
        if self._guard.is_site_down() and len(suspects) != confirmed_overwrites:
            self._report.suspect = suspects
            self._report.incomplete = (
                "The run is suspect: over half of the pages now read like an error, maintenance "
                "or login page. Their stored versions were kept, and nothing missing was removed. "
                "--yes does not override this."
            )
        elif len(suspects) > confirmed_overwrites:
            self._report.suspect = suspects
        suspect_paths = {problem.path for problem in self._report.suspect}
        for path in suspect_paths:
            self._progress.mark_finished(path)
        self._progress.index(self._guard.load_deferred(suspect_paths))

    def _remove_missing(self, confirmed_removals: int) -> None:
        report, guide_ids = self._report, self._snapshot.guide_ids
        if report.incomplete or report.suspect:
            return
        is_empty = not (self._seen_paths or report.failed or report.restricted)
        for problem in report.failed:  # an entry that failed keeps its stored version
            self._seen_paths.update(self._list_stored_paths(problem.path))
        unseen_paths = guide_ids.keys() - self._seen_paths
        missing_paths = (
            unseen_paths if self._is_full_listing else unseen_paths & self._missing_paths
        )
        report.unchanged += len(unseen_paths - missing_paths)  # a change feed omits these
        # A listing without one readable document is no evidence that the others were deleted.
        is_readable = report.searchable_count or report.restricted or self._has_retained_entries
        if self._is_full_listing and not is_readable and (missing_paths or is_empty):
            qualifier = " that could be read" if report.failed else ""
            report.incomplete = (
                f"The source contains no documents{qualifier}, so nothing was removed."
            )
            return
        remaining_ids = {guide_ids[path] for path in guide_ids.keys() - missing_paths}
        if requires_confirmation(
            len(missing_paths),
            len(remaining_ids & self._initial_guide_ids),
            confirmed_count=confirmed_removals,
            pending_count=self._source.pending_deletion_count,
        ):
            report.pending_deletion_count = len(missing_paths)
        else:
            self._remove_paths(missing_paths)

    def _remove_paths(self, paths: Iterable[str]) -> None:
        if guide_ids := self._snapshot.remove_paths(paths):
            with self._database.transaction() as connection:
                catalog.delete_guides(connection, guide_ids)
            self._report.removed += len(guide_ids)

    def _mark_complete_archives(self) -> None:
        """Run this last: a partly indexed archive must not count as unchanged in the next sync."""
        report = self._report
        if report.incomplete or report.pending_deletion_count or report.suspect:
            return
        failed_files = {get_file_path(problem.path) for problem in report.failed}
        for path, fingerprint in self._archive_fingerprints.items():
            if get_file_path(path) not in failed_files:
                with self._database.transaction() as connection:
                    catalog.set_member_fingerprints(
                        connection, self._source.name, path, fingerprint
                    )


def _join_url(base_url: str, path: str) -> str:
    parts = urlsplit(base_url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{quote(path)}").geturl()
