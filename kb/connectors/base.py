"""The `Connector` protocol, and the types that connectors exchange with the sync."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from kb import parsers
from kb.core.concurrency import run_in_background
from kb.core.editions import Authority, Edition
from kb.core.errors import InvalidInputError
from kb.core.limits import Limits
from kb.core.masking import mask_url
from kb.core.settings import Settings
from kb.documents.versions import compute_fingerprint
from kb.parsers.archive import is_archive
from kb.parsers.limits import check_file_size
from kb.parsers.types import PARSER_VERSION

DEFAULT_CATEGORY = "General"
# Prefixes an AEM guide's fingerprint. A guide without it may be a draft that version 0.1.0 stored.
PUBLISHED_PREFIX = "published:"
LISTING_TIMEOUT_MESSAGE = "Listing the source exceeded the time limit of {:,g} s."
NOT_FOUND_MESSAGE = "It is listed, but the download was not found."
# For a model whose attribute has another name than its released JSON field.
ALIASED_FIELDS = ConfigDict(validate_by_name=True, serialize_by_alias=True)

_ENCODED_MARKER = "%5Bmasked"
_FETCH_CONCURRENCY = 4
_LARGE_FILE_BYTES = 5_000_000  # only one file above this size is in memory at a time

T = TypeVar("T")


class ItemError(BaseModel):
    path: str
    reason: str


class SourceConfig(BaseModel):
    """A source and its options. The attributes are columns of the `sources` table."""

    model_config = ALIASED_FIELDS

    name: str
    kind: str  # a key of `registry.CONNECTOR_TYPES`
    location: str
    category: str | None = None
    base_url: str | None = None
    # Not part of the fingerprint: `apply_source_labels` changes them without parsing a file.
    authority: Authority = "team"
    edition: Edition | None = None
    sync_interval: timedelta | None = Field(
        default=None, validation_alias="every", serialization_alias="every"
    )
    # Deletions that the last sync did not apply, for lack of confirmation.
    pending_deletion_count: int = Field(
        default=0, validation_alias="unconfirmed", serialization_alias="unconfirmed"
    )

    @field_validator("name", "location", "base_url")
    @classmethod
    def _mask_credentials(cls, value: str | None) -> str | None:
        return value and mask_location(value)

    def compute_fingerprint(self, version: str) -> str:
        """Combine an entry's `version` with everything else that determines its documents."""
        metadata = (version, self.location, self.category, self.base_url)
        prefix = PUBLISHED_PREFIX if self.kind == "aem" else ""
        return prefix + compute_fingerprint(*metadata, parser_version=PARSER_VERSION)


class CredentialedSource(SourceConfig):
    """A web source whose URL was given with credentials, which must not leave this process."""

    credential_url: SecretStr = Field(exclude=True)


class SourceEntry(BaseModel):
    """The metadata of a file or page, as known before it is downloaded."""

    path: str  # identifies the entry within its source
    version: str | None = None  # changes with the entry; None if only the content shows a change
    size: int = 0
    category: str = DEFAULT_CATEGORY
    title: str | None = None
    tags: tuple[str, ...] = ()
    url: str | None = None
    modified_at: datetime | None = None

    def get_file_path(self, suffix: str) -> str:
        """Return the stored path. That of an archive ends in .zip, even if its URL does not."""
        return self.path + suffix if is_archive(suffix) else self.path


class ChangeBatch(BaseModel):
    """One page of a source's changes, or of its full listing.

    A batch names a path at most once, and overrides what earlier batches said about that path.
    """

    model_config = ALIASED_FIELDS

    entries: list[SourceEntry] = []
    """Entries that exist and may have changed."""
    deleted: list[str] = []
    """Paths that were deleted. They are removed last, subject to the mass-deletion guard."""
    restricted: list[str] = []
    """Paths that not everyone may read. They are removed immediately."""
    failed: list[ItemError] = []
    """Entries that exist but cannot be read. Their stored versions stay, and the sync fails."""
    retained: list[ItemError] = []
    """Entries that are deliberately not fetched. Their stored versions stay."""
    skipped: list[ItemError] = []
    """Items that are not documents, such as files of an unsupported type."""
    cursor: str | None = None
    """The argument of `list_changes` that continues after this batch."""
    is_complete: bool = False
    """Whether this call has now named every entry, so that any other stored path was deleted."""
    error: str | None = Field(
        default=None, validation_alias="incomplete", serialization_alias="incomplete"
    )
    """Why part of the source could not be listed. It overrides `is_complete` and `cursor`."""
    is_retryable: bool = Field(
        default=False, validation_alias="worth_retrying", serialization_alias="worth_retrying"
    )
    """Whether `error` is transient."""
    is_identity_ambiguous: bool = False
    """True for a single page behind a token: another token may identify another document."""

    def check_file(self, path: str, size_bytes: int) -> bool:
        """Return whether a file can be parsed. If not, add it to `skipped` or `failed`."""
        if not parsers.is_supported_file(path):
            self.skipped.append(ItemError(path=path, reason=describe_unsupported_type(path)))
            return False
        try:
            check_file_size(size_bytes)
        except InvalidInputError as error:
            self.failed.append(ItemError(path=path, reason=str(error)))
            return False
        return True


@dataclass(frozen=True)
class Download:
    data: bytes
    suffix: str = ""  # selects the parser if the entry's path has no supported extension


@dataclass(frozen=True)
class ConnectorContext:
    """The second argument of every connector's constructor. The first is the location."""

    settings: Settings
    limits: Limits
    stored_fingerprints: Mapping[str, str | None]  # of the source's guides, by path


class ChangeFeed(Protocol):
    """What the sync requires of a connector."""

    def list_changes(self, cursor: str | None) -> Iterator[ChangeBatch]:
        """Yield the changes since `cursor`, or a full listing if it is None or has expired.

        A connector without a change feed always yields a full listing, with no cursor. The sync
        may store any batch's cursor and resume from it, and a resumed listing is not complete.
        So a full listing that has to detect deletions sets `cursor` only on its last batch.

        Raises `ApplicationError` if nothing can be listed: `ServiceUnavailableError` if the cause
        is transient. A partial listing sets `ChangeBatch.error` instead.
        """

    def fetch_content(self, entry: SourceEntry) -> Download:
        """Download an entry of the latest batch. Several threads call this concurrently.

        Raises `NotFoundError` only if the entry is certainly deleted, `ServiceUnavailableError`
        for a transient error, and another `ApplicationError` for a permanent one.
        """

    def close(self) -> None:
        """Release the connections. Idempotent."""


class Connector(ChangeFeed, Protocol):
    """A kind of source. The constructor takes the location and a `ConnectorContext`."""

    @classmethod
    def parse_location(cls, location: str, settings: Settings) -> str | None:
        """Return the canonical form of `location`, or None if it is another connector's.

        The result has no credentials. Raises `InvalidInputError` if `location` is malformed.
        """


def fetch_concurrently(
    entries: Iterable[SourceEntry], fetch: Callable[[SourceEntry], T]
) -> Iterator[tuple[SourceEntry, Future[T]]]:
    """Call `fetch` for a few entries concurrently, and yield the futures in order."""
    pending: deque[tuple[SourceEntry, Future[T]]] = deque()
    for entry in entries:
        max_pending = 0 if entry.size > _LARGE_FILE_BYTES else _FETCH_CONCURRENCY - 1
        while len(pending) > max_pending:
            yield pending.popleft()
        pending.append((entry, run_in_background(partial(fetch, entry))))
    while pending:
        yield pending.popleft()


def mask_location(location: str) -> str:
    """Remove the credentials from a URL. A path or a name is returned unchanged."""
    if not location.lower().startswith(("http://", "https://")):
        return location
    url = mask_url(location)
    if url.count(_ENCODED_MARKER) > location.count(_ENCODED_MARKER):
        # A secret path segment, as in a sharing link, may be all that identifies the document.
        path = location.split("/", 3)[-1].partition("?")[0]
        return f"{url.partition('#')[0]}#{compute_digest(path.encode())[:6]}"
    return url


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def describe_unsupported_type(name: str) -> str:
    """Return the parsers' error message for a file `name` whose type is not supported."""
    failure = next(parsers.parse_documents(name, b""))
    assert isinstance(failure, parsers.ParseFailure)
    return failure.reason
