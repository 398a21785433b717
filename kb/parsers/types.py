"""The results of parsing a file."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath

from kb.core.editions import Edition

# Increment when a parser's output changes: the next sync parses and indexes every file again.
PARSER_VERSION = 4


@dataclass(frozen=True)
class ParsedDocument:
    """A file's content as Markdown, with the metadata that the file declares."""

    path: str
    title: str
    content: str
    category: str | None = None
    description: str | None = None
    tags: tuple[str, ...] = ()
    url: str | None = None
    modified_at: datetime | None = None
    editions: frozenset[Edition] = frozenset()


@dataclass(frozen=True)
class ParseFailure:
    path: str
    reason: str
    is_permanent: bool = False  # a retry would fail in the same way


def derive_title_from_path(path: str) -> str:
    return PurePosixPath(path).stem
