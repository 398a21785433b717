"""The indexing pipeline: mask, detect changes, chunk, embed and write."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sqlalchemy import Connection, Row, update

from kb.core.errors import InvalidInputError
from kb.core.limits import IndexingLimits
from kb.core.text import replace_unstorable_characters
from kb.documents import catalog, writer
from kb.documents.preprocessing import (
    PreparedDocument,
    hash_text,
    prepare_document,
    sanitize_document,
)
from kb.documents.stored_text import has_same_words, mask_stored_document
from kb.documents.types import Document, Identity
from kb.documents.versions import (
    copy_parser_version,
    is_legacy_fingerprint,
    is_parser_changed,
    is_reparsed,
    mark_replaced,
)
from kb.embedding import Embedder, EmbedderRegistry, record_model
from kb.parsers.sandbox.pool import ParserPool
from kb.search.backends.postgres.writer import load_vectors
from kb.search.index_version import INDEX_VERSION
from kb.storage.database import Database
from kb.storage.models.documents import Guide
from kb.storage.vector_codec import Vectors

MAX_BATCH_CHARS = 300_000
DEFAULT_WRITER_COUNT = 2  # batches that are written while the next one is embedded

_COMPARED_FIELDS = (
    *("title", "category", "description", "url", "origin"),
    *("authority", "edition", "is_edition_declared", "is_date_known"),
)
_STORED_COLUMNS = (
    *("id", "content_hash", "fingerprint", "tags", "index_version", "has_stale_vectors"),
    *("verified_at", "retired_at", "updated_at", "modified_at", *_COMPARED_FIELDS),
)

_GuideRow = Row[*tuple[Any, ...]]  # source, path and the _STORED_COLUMNS
_ConnectionFactory = Callable[[], AbstractContextManager[Connection]]


@dataclass(frozen=True)
class IndexResult:
    path: str
    guide_id: int | None  # for a failed document, the previous version, which is retained
    change: Literal["added", "updated", "unchanged", "failed"]
    error: str | None = None


@dataclass
class _Batch:
    results: list[IndexResult] = field(default_factory=list)
    # The documents to write, by their index in `results`.
    prepared_documents: dict[int, PreparedDocument] = field(default_factory=dict)
    # Corrections by guide id, which are written before the documents.
    fingerprints: dict[int, str | None] = field(default_factory=dict)
    # By the id of each guide that is stored under a path with an unmasked secret.
    new_identities: dict[int, Identity] = field(default_factory=dict)
    embedder: Embedder | None = None  # None if every document to write is retired
    vectors: dict[bytes, Vectors] = field(default_factory=dict)


class Indexer:
    """Makes documents searchable.

    Masking and chunking run in the parser pool, under its time and memory limits. Every method
    raises `ServiceUnavailableError` if the embedding model or the database is unavailable.
    """

    def __init__(
        self,
        database: Database,
        embedders: EmbedderRegistry,
        parser_pool: ParserPool,
        limits: IndexingLimits,
    ) -> None:
        self._database = database
        self._embedders = embedders
        self._parser_pool = parser_pool
        self._limits = limits

    def index_documents(
        self, documents: Iterable[Document], *, writer_count: int = DEFAULT_WRITER_COUNT
    ) -> Iterator[IndexResult]:
        """Yield one result for each document, in order, after its batch is committed.

        Up to `writer_count` batches are written concurrently, each in its own transaction.
        """
        pending_writes: deque[tuple[set[Identity], Future[list[IndexResult]]]] = deque()
        with ThreadPoolExecutor(writer_count, "index") as executor:
            for documents_by_identity in self._iterate_batches(documents):
                identities = set(documents_by_identity)
                while any(identities & pending for pending, _ in pending_writes):
                    yield from pending_writes.popleft()[1].result()
                batch = self._prepare_batch(
                    self._database.connect, list(documents_by_identity.values())
                )
                future = executor.submit(_write_batch, self._database.transaction, batch)
                pending_writes.append((identities, future))
                while pending_writes and (
                    len(pending_writes) > writer_count or pending_writes[0][1].done()
                ):
                    yield from pending_writes.popleft()[1].result()
            while pending_writes:
                yield from pending_writes.popleft()[1].result()

    def index_document(self, connection: Connection, document: Document) -> IndexResult:
        """Index one document in the caller's transaction."""
        batch = self._prepare_batch(lambda: nullcontext(connection), [document])
        return _write_batch(lambda: nullcontext(connection), batch)[0]

    def restore_guide(self, connection: Connection, guide_id: int) -> None:
        """Make a retired guide searchable again, in the caller's transaction.

        Raises `NotFoundError` if the guide does not exist, and `InvalidInputError` if its text
        cannot be indexed.
        """
        _, index_version, stored = catalog.get_stored_guide(connection, guide_id)
        if stored.retired_at is None:
            return
        document = self._parser_pool.run_in_sandbox(
            mask_stored_document, replace(stored, retired_at=None), index_version
        )
        prepared_documents = [self._parser_pool.run_in_sandbox(prepare_document, document)]
        embedder = self._embedders.get_current_embedder(connection)
        vectors = embed_chunks(embedder, prepared_documents, {})
        record_model(connection, embedder)
        # No row matches if the guide was concurrently restored, deleted or given a new text.
        # An upgrade does not count as a new text: it keeps `updated_at`.
        statement = update(Guide).where(
            Guide.id == guide_id,
            Guide.retired_at.is_not(None),
            Guide.updated_at == stored.updated_at,
        )
        if connection.execute(statement.values(retired_at=None)).rowcount:
            writer.rename_guide(connection, guide_id, *document.identity)
            writer.write_documents(connection, prepared_documents, vectors)

    def _iterate_batches(self, documents: Iterable[Document]) -> Iterator[dict[Identity, Document]]:
        """Split `documents` by count and size. A repeated identity also starts a new batch."""
        batch: dict[Identity, Document] = {}
        character_count = 0
        for document in documents:
            identity = _sanitize_identity(document)
            if identity in batch:
                yield batch
                batch, character_count = {}, 0
            batch[identity] = document
            character_count += len(document.content)
            if character_count >= MAX_BATCH_CHARS or len(batch) >= self._limits.max_batch_documents:
                yield batch
                batch, character_count = {}, 0
        if batch:
            yield batch

    def _prepare_batch(self, connect: _ConnectionFactory, documents: Sequence[Document]) -> _Batch:
        """Do all the work that precedes writing. `connect` is called separately for each read."""
        batch = _Batch()
        changed_documents = self._detect_changes(connect, documents, batch)
        outcomes = self._parser_pool.map_in_sandbox(
            prepare_document, [(document,) for document in changed_documents.values()]
        )
        for index, outcome in zip(changed_documents, outcomes, strict=True):
            if isinstance(outcome, InvalidInputError):
                batch.results[index] = replace(
                    batch.results[index], change="failed", error=str(outcome)
                )
            else:
                batch.prepared_documents[index] = outcome
        self._add_vectors(connect, batch)
        return batch

    def _detect_changes(
        self, connect: _ConnectionFactory, documents: Sequence[Document], batch: _Batch
    ) -> dict[int, Document]:
        """Mask `documents`, compare them with the stored guides and add the results to `batch`.

        Returns the masked documents that must be written, by their index in `documents`.
        """
        outcomes = self._parser_pool.map_in_sandbox(
            sanitize_document, [(document,) for document in documents]
        )
        identities = {outcome.identity for outcome in outcomes if isinstance(outcome, Document)}
        identities.update(map(_sanitize_identity, documents))
        with connect() as connection:
            stored_guides = catalog.load_guide_columns(connection, identities, _STORED_COLUMNS)
        changed_documents: dict[int, Document] = {}
        for index, (original, document) in enumerate(zip(documents, outcomes, strict=True)):
            stored = stored_guides.get(_sanitize_identity(original))
            if isinstance(document, InvalidInputError):
                guide_id = stored.id if stored else None
                batch.results.append(IndexResult(original.path, guide_id, "failed", str(document)))
                continue
            stored = stored_guides.get(document.identity, stored)
            if stored is None:
                batch.results.append(IndexResult(original.path, None, "added"))
                changed_documents[index] = document
                continue
            result = IndexResult(original.path, stored.id, "updated")
            fingerprint = self._resolve_fingerprint(connect, stored, document)
            if _is_replaced(fingerprint, document):
                result = replace(result, change="unchanged")
            elif _is_unchanged(stored, document):
                result, fingerprint = replace(result, change="unchanged"), document.fingerprint
            elif is_reparsed(fingerprint, document.fingerprint):
                updated_at = document.updated_at or stored.updated_at
                changed_documents[index] = replace(document, updated_at=updated_at)
            else:
                changed_documents[index] = document
            if stored.fingerprint != fingerprint:
                batch.fingerprints[stored.id] = fingerprint
            if stored.path != document.path:
                batch.new_identities[stored.id] = document.identity
            batch.results.append(result)
        return changed_documents

    def _resolve_fingerprint(
        self, connect: _ConnectionFactory, stored: _GuideRow, document: Document
    ) -> str | None:
        """Return the fingerprint that `stored` should have, if a newer parser made `document`.

        Two parser versions produce different text from the same file, so where the fingerprints
        are ambiguous, the words are compared.
        """
        old_fingerprint: str | None = stored.fingerprint
        new_fingerprint = document.fingerprint
        if not (
            old_fingerprint
            and new_fingerprint
            and is_parser_changed(old_fingerprint, new_fingerprint)
        ):
            return old_fingerprint
        if is_reparsed(old_fingerprint, new_fingerprint):
            # In version 0.1.0, an upload that replaced a guide kept its fingerprint, not its date.
            has_same_date = stored.modified_at and stored.modified_at == document.modified_at
            may_be_upload = is_legacy_fingerprint(old_fingerprint) and not has_same_date
            if may_be_upload and not self._has_stored_words(connect, stored, document):
                return mark_replaced(new_fingerprint)
        elif (stored.retired_at or stored.verified_at) and self._has_stored_words(
            connect, stored, document
        ):
            # Only the version in the source's listing changed, so curators' decisions still apply.
            return copy_parser_version(old_fingerprint, new_fingerprint)
        return old_fingerprint

    def _has_stored_words(
        self, connect: _ConnectionFactory, stored: _GuideRow, document: Document
    ) -> bool:
        if stored.content_hash == hash_text(document.content).hex():
            return True
        with connect() as connection:
            guide = catalog.find_stored_guide(connection, stored.id)
        if guide is None:  # deleted concurrently, so there is no text to protect
            return True
        calls = [(guide.document, guide.index_version, document.content)]
        return self._parser_pool.map_in_sandbox(has_same_words, calls) == [True]

    def _add_vectors(self, connect: _ConnectionFactory, batch: _Batch) -> None:
        active_documents = {
            index: prepared
            for index, prepared in batch.prepared_documents.items()
            if not prepared.document.retired_at
        }
        if not active_documents:
            return
        guide_ids = filter(None, (batch.results[index].guide_id for index in active_documents))
        with connect() as connection:
            batch.embedder = self._embedders.get_current_embedder(connection)
            stored_vectors = load_vectors(connection, list(guide_ids))
        batch.vectors = embed_chunks(batch.embedder, active_documents.values(), stored_vectors)


def embed_chunks(
    embedder: Embedder,
    prepared_documents: Iterable[PreparedDocument],
    existing_vectors: dict[bytes, Vectors],
) -> dict[bytes, Vectors]:
    """Return `existing_vectors` plus the vector of each other chunk, keyed by its text's hash."""
    missing_texts = {
        text_hash: text
        for prepared in prepared_documents
        for text in prepared.embedding_texts
        if (text_hash := hash_text(text)) not in existing_vectors
    }
    vectors = embedder.embed_documents(list(missing_texts.values()))
    return existing_vectors | dict(zip(missing_texts, vectors, strict=True))


def _sanitize_identity(document: Document) -> Identity:
    source, path = map(replace_unstorable_characters, document.identity)
    return source, path


def _is_replaced(stored_fingerprint: str | None, document: Document) -> bool:
    """Return whether `document` is the unchanged original of a guide that an upload replaced."""
    return (
        document.fingerprint is not None
        and stored_fingerprint != document.fingerprint
        and stored_fingerprint == mark_replaced(document.fingerprint)
    )


def _is_unchanged(stored: _GuideRow, document: Document) -> bool:
    return (
        stored.index_version >= INDEX_VERSION
        and not stored.has_stale_vectors
        and not is_reparsed(stored.fingerprint, document.fingerprint)
        and (stored.retired_at is not None or document.retired_at is None)
        and stored.path == document.path
        and all(getattr(stored, name) == getattr(document, name) for name in _COMPARED_FIELDS)
        and tuple(stored.tags) == document.tags
        # A file's timestamp changes with every checkout.
        and (stored.modified_at == document.modified_at or not document.is_date_known)
        # A sync, whose documents have no `verified_at`, keeps a curator's verification.
        and document.verified_at in (None, stored.verified_at)
        and stored.content_hash == hash_text(document.content).hex()
    )


def _write_batch(begin_transaction: _ConnectionFactory, batch: _Batch) -> list[IndexResult]:
    if batch.fingerprints:
        with begin_transaction() as connection:
            writer.set_fingerprints(connection, batch.fingerprints)
    if not batch.prepared_documents:
        return batch.results
    with begin_transaction() as connection:
        if batch.embedder:
            record_model(connection, batch.embedder)
        for guide_id, identity in batch.new_identities.items():
            writer.rename_guide(connection, guide_id, *identity)
        guide_ids = writer.write_documents(
            connection, list(batch.prepared_documents.values()), batch.vectors
        )
    for index, guide_id in zip(batch.prepared_documents, guide_ids, strict=True):
        batch.results[index] = replace(batch.results[index], guide_id=guide_id)
    return batch.results
