"""Export of the knowledge base to a readable directory or ZIP that `ingest` can restore.

aem-kb-export.json     the format version, sources, owners, error guides, each guide's metadata,
                       and curators' removals and verifications
guides/*.md            the text of each active guide
retired/*.md           the text of each retired guide that has no synced source
owners.xlsx            an editable sheet for `import owners`
errors.xlsx            an editable sheet for `import errors`
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import Connection, select, text

from kb.core.errors import InvalidInputError
from kb.core.limits import HelpdeskLimits
from kb.documents import catalog
from kb.documents.decisions import list_decisions
from kb.import_export.manifest import (
    ExportedErrorGuide,
    ExportedGuide,
    ExportedOwner,
    ExportedSource,
    Manifest,
    RowModel,
    write_manifest,
)
from kb.import_export.tables import error_guides, owner_schema, owners
from kb.import_export.tables.xlsx_writer import write_workbook
from kb.ingest.upgrade import DataUpgrade
from kb.storage.database import Database
from kb.storage.models.aem import PageOwner
from kb.storage.models.error_guides import ErrorGuide
from kb.storage.models.ingest import SourceRow

_TEMPORARY_PREFIX = ".export-"
_CONTENT_NAME, _LOCK_NAME = "export", "lock"
_TEMPORARY_ENTRIES = {_CONTENT_NAME, f"{_CONTENT_NAME}.zip", _LOCK_NAME}


@dataclass(frozen=True)
class Exporter:
    database: Database
    data_upgrade: DataUpgrade
    limits: HelpdeskLimits

    def write_export(self, output_path: Path) -> Manifest:
        """Atomically write a ZIP if `output_path` ends in .zip, and otherwise a directory.

        The result has the row counts. Raises `InvalidInputError` if `output_path` cannot be
        written, or exists and is not an empty directory.
        """
        output_path = output_path.resolve()
        is_zip = output_path.suffix.lower() == ".zip"
        _remove_abandoned_directories(output_path.parent)
        if output_path.exists() and (
            is_zip or not output_path.is_dir() or any(output_path.iterdir())
        ):
            raise InvalidInputError(
                f"{output_path} exists already. Name a new directory or .zip file."
            )
        self.data_upgrade.mask_outdated_text()  # text from an older version may contain secrets
        try:
            output_path.parent.mkdir(parents=True, exist_ok=True)
            with _create_temporary_directory(output_path.parent) as directory:
                row_counts = self._write_contents(directory)
                temporary_path = (
                    shutil.make_archive(str(directory), "zip", directory) if is_zip else directory
                )
                Path(temporary_path).replace(output_path)
        except OSError as error:
            raise InvalidInputError(
                f"{output_path} cannot be written: {error.strerror}."
            ) from error
        return Manifest(output_path, row_counts)

    def _write_contents(self, output_directory: Path) -> dict[str, int]:
        (output_directory / "guides").mkdir()
        with self.database.transaction() as connection:
            connection.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"))
            row_counts = write_manifest(
                output_directory,
                {  # the largest section is last, so that reading any other stops before it
                    "sources": _read_rows(connection, SourceRow, ExportedSource),
                    "decisions": list_decisions(connection),
                    "error_guides": _read_rows(connection, ErrorGuide, ExportedErrorGuide),
                    "guides": _write_guides(connection, output_directory),
                    "owners": _read_rows(connection, PageOwner, ExportedOwner),
                },
            )
            for file_name, schema, read_rows in (
                ("owners.xlsx", owner_schema.TABLE_SCHEMA, owners.read_sheet_rows),
                ("errors.xlsx", error_guides.TABLE_SCHEMA, error_guides.read_sheet_rows),
            ):
                write_workbook(
                    output_directory / file_name,
                    schema,
                    partial(read_rows, connection),
                    self.limits.max_worksheet_rows,
                )
        return row_counts


@contextmanager
def _create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a directory that is marked as in use by a lock, which a killed process releases."""
    with (
        tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=parent) as directory,
        FileLock(Path(directory, _LOCK_NAME)),
    ):
        (content_directory := Path(directory, _CONTENT_NAME)).mkdir()
        yield content_directory


def _remove_abandoned_directories(parent: Path) -> None:
    """Delete the directories of killed exports, but not of running ones, and no user's files."""
    for directory in parent.glob(_TEMPORARY_PREFIX + "?" * 8):
        with suppress(OSError):  # includes the lock's TimeoutError
            names = {entry.name for entry in directory.iterdir()}
            if _CONTENT_NAME in names and names <= _TEMPORARY_ENTRIES:
                with FileLock(directory / _LOCK_NAME, blocking=False):
                    shutil.rmtree(directory)


def _read_rows(
    connection: Connection, table: Any, model_class: type[RowModel]
) -> Iterator[RowModel]:
    columns = [getattr(table, field) for field in model_class.model_fields]
    query = select(*columns).order_by(*columns[:2]).execution_options(yield_per=500)
    for row in connection.execute(query):
        yield model_class(**row._mapping)


def _write_guides(connection: Connection, output_directory: Path) -> Iterator[ExportedGuide]:
    """Write each guide's text to a file, and yield its row for the manifest."""
    for number, guide in enumerate(catalog.iterate_exportable_guides(connection), start=1):
        document = guide.document
        stem = "-".join([f"{number:05}", *re.findall("[a-z0-9]+", document.title.lower())])[:80]
        directory_name = "retired" if document.retired_at else "guides"
        file_name = f"{directory_name}/{stem}.md"
        (output_directory / directory_name).mkdir(exist_ok=True)
        (output_directory / file_name).write_bytes(document.content.encode())
        yield ExportedGuide(file=file_name, index_version=guide.index_version, **vars(document))
