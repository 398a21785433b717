"""The connector for a file or directory on this machine."""

import os
import stat
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from kb import parsers
from kb.connectors.base import (
    DEFAULT_CATEGORY,
    ChangeBatch,
    Connector,
    ConnectorContext,
    Download,
    ItemError,
    SourceEntry,
)
from kb.connectors.export_detection import find_export
from kb.connectors.urls import get_scheme
from kb.core.errors import InvalidInputError
from kb.core.settings import Settings
from kb.parsers.archive import is_archive

_READ_ERROR_MESSAGE = "The file cannot be opened: {.strerror}."


class FilesystemConnector(Connector):
    def __init__(self, location: str, context: ConnectorContext) -> None:
        self._root = Path(location)
        self._files_by_path: dict[str, Path] = {}

    @classmethod
    def parse_location(cls, location: str, settings: Settings) -> str | None:
        return None if get_scheme(location) else os.path.realpath(location)

    def list_changes(self, cursor: str | None) -> Iterator[ChangeBatch]:
        root, batch = self._root, ChangeBatch(is_complete=True)
        if not root.exists():
            raise InvalidInputError(f"There is no file or directory {root}.")
        files = self._walk_directory(root, "", batch) if root.is_dir() else [(root.name, root)]
        self._files_by_path = dict(files)
        category = (root.is_dir() and root.name) or DEFAULT_CATEGORY
        for path, file in self._files_by_path.items():
            try:
                metadata = file.stat()
                if stat.S_ISREG(metadata.st_mode) and batch.check_file(path, metadata.st_size):
                    # No `version`: timestamps change with every checkout, and are wrong after
                    # a restore, so the sync compares the digest of the content that it fetches.
                    entry = SourceEntry(
                        path=path,
                        size=metadata.st_size,
                        category=category,
                        modified_at=datetime.fromtimestamp(metadata.st_mtime, UTC),
                    )
                    batch.entries.append(entry)
            except OSError as error:
                batch.failed.append(ItemError(path=path, reason=_READ_ERROR_MESSAGE.format(error)))
        yield batch

    def fetch_content(self, entry: SourceEntry) -> Download:
        try:
            return Download(self._files_by_path[entry.path].read_bytes())
        except OSError as error:
            raise InvalidInputError(_READ_ERROR_MESSAGE.format(error)) from error

    def close(self) -> None:
        """No file stays open between calls."""

    def _walk_directory(
        self, directory: Path, prefix: str, batch: ChangeBatch
    ) -> Iterator[tuple[str, Path]]:
        try:
            children = sorted(os.scandir(directory), key=lambda child: child.name)
        except OSError as error:
            batch.error = (
                f"The directory {prefix or self._root} cannot be opened: {error.strerror}."
            )
            return
        for child in children:
            # A name need not be valid UTF-8 on disk, but it must be in the database.
            name = os.fsencode(child.name).decode(errors="backslashreplace")
            file = directory / child.name
            if parsers.is_ignored_path(name):
                continue
            if child.is_symlink() and not self._is_link_to_contained_file(file):
                reason = "The link leads to no file inside the directory."
                batch.skipped.append(ItemError(path=prefix + name, reason=reason))
            elif (child.is_dir() or is_archive(name)) and find_export(file):
                reason = "It is an export. To import it, name it by itself."
                batch.skipped.append(ItemError(path=prefix + name, reason=reason))
            elif child.is_dir():
                yield from self._walk_directory(file, f"{prefix}{name}/", batch)
            else:
                yield prefix + name, file

    def _is_link_to_contained_file(self, link: Path) -> bool:
        """A link to a contained directory is not followed: its files are listed anyway."""
        target = Path(os.path.realpath(link))
        return (
            target.is_relative_to(self._root)
            and not parsers.is_ignored_path(target.relative_to(self._root).as_posix())
            and target.is_file()
        )
