"""Restore of an export, by merging. Rows that were written in Slack are not overwritten."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.resources.abc import Traversable
from itertools import chain, tee

from more_itertools import chunked, consume
from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from kb.aem.errors.guides import ErrorGuideService
from kb.aem.errors.storage import KEY_FIELDS, get_error_guide_key, normalize_error_guide
from kb.aem.extra_columns import mask_cell, mask_extra_columns
from kb.aem.owners import OWNER_FIELDS, save_owners
from kb.connectors.base import ItemError, mask_location
from kb.connectors.export_detection import MANIFEST_NAME
from kb.connectors.registry import CONNECTOR_TYPES
from kb.core.errors import InvalidInputError
from kb.core.limits import HelpdeskLimits
from kb.core.text import sanitize_text
from kb.documents import catalog
from kb.documents.decisions import save_decisions
from kb.documents.indexer import Indexer
from kb.documents.labels import apply_source_labels
from kb.documents.stored_text import mask_stored_document
from kb.documents.types import Document, Identity
from kb.import_export.manifest import READ_ERRORS, ExportedGuide, Manifest
from kb.ingest.report import IngestReport
from kb.ingest.source_upgrade import mask_web_path
from kb.ingest.sources import find_config, mark_credentials_required
from kb.parsers.sandbox.pool import ParserPool
from kb.search.index_version import INDEX_VERSION
from kb.storage.database import Database
from kb.storage.models.aem import PageOwner
from kb.storage.models.error_guides import ErrorGuide
from kb.storage.models.ingest import SourceRow

ERROR_GUIDE_BATCH_SIZE = 200

TextReader = Callable[[str], str]  # returns the text of a file in the export


@dataclass(frozen=True)
class Restorer:
    database: Database
    indexer: Indexer
    error_guides: ErrorGuideService
    parser_pool: ParserPool
    limits: HelpdeskLimits

    def restore_export(
        self, export: Traversable, manifest: Manifest, on_progress: Callable[[int, int], None]
    ) -> IngestReport:
        """Merge `export` into the knowledge base, calling `on_progress(done, total)` per guide.

        Raises `InvalidInputError`, before any write, if the export is damaged.
        """
        read_text = partial(_read_guide_text, export, self.limits.max_restored_guide_bytes)
        _validate_export(manifest, read_text)
        with self.database.transaction() as connection:
            slack_guides = catalog.list_guide_records(connection, origin="slack")
            protected_keys = {(guide.source, guide.path) for guide in slack_guides}
            save_decisions(
                connection,
                (row for row in manifest.decisions if (row.source, row.path) not in protected_keys),
            )
        skipped = _describe_skipped_rows(
            row.title for row in manifest.guides if (row.source, row.path) in protected_keys
        )
        total = len(manifest.guides) - len(skipped)
        report = IngestReport(total=total, skipped=skipped)

        def restore_guides(*, is_retired: bool) -> None:
            guides, guides_to_index = tee(
                row
                for row in _mask_identities(manifest.guides, read_text)
                if bool(row.retired_at) == is_retired
                and (row.source, row.path) not in protected_keys
            )
            documents = (self._build_document(row, read_text(row.file)) for row in guides_to_index)
            for guide, result in zip(guides, self.indexer.index_documents(documents), strict=True):
                if result.error or result.guide_id is None:
                    report.failed.append(ItemError(path=guide.file, reason=str(result.error)))
                else:
                    report.increment_count(result.change)
                report.done += 1
                on_progress(report.done, total)

        # Format 1 records removals as retired guides. They are restored before the sources that
        # could sync them back, and before any call to the embedder, which may fail.
        restore_guides(is_retired=True)
        with self.database.transaction() as connection:
            for source in manifest.sources:
                values = source.model_dump(by_alias=False)
                connection.execute(insert(SourceRow).values(values).on_conflict_do_nothing())
                if source.requires_credentials:  # also if the source exists: it gets the guides
                    mark_credentials_required(connection, source.name)
        self._restore_error_guides(manifest, report)
        self._restore_owners(manifest, report)
        restore_guides(is_retired=False)
        self._apply_source_labels(manifest)
        return report

    def _apply_source_labels(self, manifest: Manifest) -> None:
        """A source that existed before the restore keeps its options, and its guides get them."""
        for row in manifest.sources:
            with self.database.transaction() as connection:
                if source := find_config(connection, row.name):
                    apply_source_labels(connection, source.name, source.authority, source.edition)

    def _restore_error_guides(self, manifest: Manifest, report: IngestReport) -> None:
        key_columns = (getattr(ErrorGuide, name) for name in KEY_FIELDS)
        with self.database.connect() as connection:
            protected_keys = set(connection.execute(select(*key_columns).filter_by(origin="slack")))
        for batch in chunked(manifest.error_guides, ERROR_GUIDE_BATCH_SIZE):
            rows = [normalize_error_guide(row.model_dump()) for row in batch]
            report.skipped += _describe_skipped_rows(
                row["title"] for row in rows if get_error_guide_key(row) in protected_keys
            )
            self.error_guides.save_error_guides(rows, protected_origins=["slack"])

    def _restore_owners(self, manifest: Manifest, report: IngestReport) -> None:
        query = select(PageOwner.page_path).filter_by(origin="slack")
        with self.database.connect() as connection:
            protected_paths = set(connection.scalars(query))
        for batch in chunked(manifest.owners, self.limits.restore_owner_batch_size):
            report.skipped += _describe_skipped_rows(
                row.page_path for row in batch if row.page_path in protected_paths
            )
            rows = [
                {"page_path": sanitize_text(row.page_path), "origin": sanitize_text(row.origin)}
                | {name: mask_cell(getattr(row, name)) for name in OWNER_FIELDS}
                | {"extra_columns": mask_extra_columns(row.extra_columns)}
                for row in batch
            ]
            with self.database.transaction() as connection:
                save_owners(connection, rows, protected_origins=["slack"])

    def _build_document(self, guide: ExportedGuide, content: str) -> Document:
        document = Document(content=content, **guide.model_dump(exclude={"file", "index_version"}))
        if guide.index_version < INDEX_VERSION:
            with suppress(InvalidInputError):  # the indexer then reports this guide's failure
                return self.parser_pool.run_in_sandbox(
                    mask_stored_document, document, guide.index_version
                )
        return document


def _validate_export(manifest: Manifest, read_text: TextReader) -> None:
    """Read every row and file once, so that a damaged export changes nothing."""
    for index, source in enumerate(manifest.sources):
        if source.kind not in CONNECTOR_TYPES:
            raise InvalidInputError(
                f"{MANIFEST_NAME} is damaged at sources.{index}.kind: {source.kind[:40]!r} is not "
                f"one of {', '.join(CONNECTOR_TYPES)}."
            )
    consume(chain(manifest.decisions, manifest.owners))
    for error_guide in manifest.error_guides:
        normalize_error_guide(error_guide.model_dump())
    consume(read_text(guide.file) for guide in manifest.guides)


def _describe_skipped_rows(names: Iterable[str]) -> list[ItemError]:
    reason = "It was written in Slack, so the restore does not overwrite it."
    return [ItemError(path=name, reason=reason) for name in names]


def _mask_identities(
    guides: Iterable[ExportedGuide], read_text: TextReader
) -> Iterator[ExportedGuide]:
    """Remove the URL tokens of format 1. Guides with different texts keep distinct identities."""
    file_by_identity: dict[Identity, str] = {}
    for index, guide in enumerate(guides):
        source = mask_location(guide.source)
        path = mask_web_path(guide.path) if guide.origin == "web" else guide.path
        first_file = file_by_identity.setdefault((source, path), guide.file)
        if first_file != guide.file and read_text(first_file) != read_text(guide.file):
            source, path = f"{source} (earlier URL)", f"~{index}/{path}"
        yield guide.model_copy(update={"source": source, "path": path})


def _read_guide_text(export: Traversable, max_bytes: int, file_name: str) -> str:
    with suppress(*READ_ERRORS, UnicodeError), export.joinpath(file_name).open("rb") as file:
        if len(data := file.read(max_bytes + 1)) <= max_bytes:
            return data.decode("utf-8-sig")
    raise InvalidInputError(
        f"The export is damaged: {file_name} is missing, unreadable or larger than "
        f"{max_bytes:,} bytes."
    )
