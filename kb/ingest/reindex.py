"""Switches to another embedding model while search keeps working.

The new vectors are staged beside the old ones, one batch per transaction, so an interrupted run
loses nothing. A final transaction swaps them all.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, select, text

from kb.aem.errors.storage import build_error_guide_text
from kb.core.limits import JobLimits
from kb.documents import catalog
from kb.documents.preprocessing import build_embedding_text, hash_text
from kb.embedding import Embedder, EmbedderRegistry, PinnedModel, switch_model
from kb.ingest.upgrade import DataUpgrade
from kb.search.backends.postgres.vector_index import rebuild_indexes
from kb.search.backends.postgres.writer import update_guide_embeddings
from kb.storage import vector_codec
from kb.storage.database import Database
from kb.storage.models.documents import GuideChunk, StagedVector
from kb.storage.models.error_guides import ErrorGuide
from kb.storage.watchdog import LONG_RUNNING_TIMEOUTS, use_timeouts

ProgressCallback = Callable[[int, int], None]

_FROM_UNSTAGED_CHUNKS = """
FROM guide_chunks JOIN aem_guides ON id = guide_id
WHERE NOT EXISTS (
    SELECT FROM staged_vectors AS staged
    WHERE model = :model AND staged.embedded_hash = guide_chunks.embedded_hash
)
"""
_COUNT_UNSTAGED_CHUNKS = text(f"SELECT count(*) {_FROM_UNSTAGED_CHUNKS}")
_SELECT_UNSTAGED_CHUNKS = text(f"""
SELECT guide_id, position, embedded_hash, title, heading_path, text {_FROM_UNSTAGED_CHUNKS}
AND (guide_id, position) > (:guide_id, :position) ORDER BY guide_id, position LIMIT :limit
""")
_INSERT_STAGED_VECTORS = text("""
INSERT INTO staged_vectors (model, embedded_hash, embedding)
SELECT :model, hash, embedding::vector FROM unnest(:hashes, :vectors) AS new (hash, embedding)
ORDER BY hash ON CONFLICT DO NOTHING
""")
_SWAP_CHUNK_VECTORS = text("""
UPDATE guide_chunks SET embedding = staged.embedding FROM staged_vectors AS staged
WHERE model = :model AND staged.embedded_hash = guide_chunks.embedded_hash
""")
_SWAP_ERROR_GUIDE_VECTORS = text("""
UPDATE error_guides SET embedding = staged.embedding
FROM unnest(:ids, :hashes) AS target (id, hash)
     JOIN staged_vectors AS staged ON embedded_hash = hash
WHERE model = :model AND error_guides.id = target.id
""")


@dataclass(frozen=True)
class ReindexResult:
    previous_model: str | None
    model: str
    chunks: int = 0
    error_guides: int = 0


@dataclass
class Reindexer:
    database: Database
    embedders: EmbedderRegistry
    data_upgrade: DataUpgrade
    limits: JobLimits

    def reindex_embeddings(
        self, model: str, on_progress: ProgressCallback = lambda *_: None
    ) -> ReindexResult:
        """Embed all chunks and error guides with `model`, then switch to it atomically.

        `on_progress` receives the number of embedded chunks and their total. Nothing is done if
        the knowledge base already uses `model`. An empty one records only a pinned model.
        """
        previous_model = self.embedders.get_recorded_model()
        if previous_model == model or not (previous_model or PinnedModel.parse(model)):
            return ReindexResult(previous_model, model)
        embedder = self.embedders.get_embedder(model)
        if embedder.provider == "local":  # fail now, even if there is no text to embed
            embedder.embed_documents([model])
        # The new model must not receive a secret that an older version stored.
        self.data_upgrade.mask_outdated_text()
        with self.database.connect() as connection:
            self._stage_chunks(connection, embedder, on_progress)
            _stage_error_guides(connection, embedder)
        with use_timeouts(LONG_RUNNING_TIMEOUTS), self.database.transaction() as connection:
            switch_model(connection, embedder)
            guide_ids = catalog.lock_all_guides(connection)
            # Writers are now blocked, so this stages the last of their changes.
            self._stage_chunks(connection, embedder, lambda *_: None)
            hashes = _stage_error_guides(connection, embedder)
            chunk_count = connection.execute(_SWAP_CHUNK_VECTORS, {"model": model}).rowcount
            update_guide_embeddings(connection, guide_ids)
            if hashes:
                parameters = {"model": model, "ids": [*hashes], "hashes": [*hashes.values()]}
                connection.execute(_SWAP_ERROR_GUIDE_VECTORS, parameters)
            connection.execute(delete(StagedVector))
        rebuild_indexes(self.database)  # the HNSW graph still links the old vectors
        return ReindexResult(previous_model, model, chunk_count, len(hashes))

    def _stage_chunks(
        self, connection: Connection, embedder: Embedder, on_progress: ProgressCallback
    ) -> None:
        batch_size = self.limits.reindex_batch_size
        parameters = {"model": embedder.name, "limit": batch_size, "guide_id": 0, "position": 0}
        total = connection.execute(select(func.count()).select_from(GuideChunk)).scalar_one()
        staged_count = total - connection.execute(_COUNT_UNSTAGED_CHUNKS, parameters).scalar_one()
        while rows := connection.execute(_SELECT_UNSTAGED_CHUNKS, parameters).all():
            texts = {
                bytes(row.embedded_hash): build_embedding_text(
                    row.title, row.heading_path, row.text
                )
                for row in rows
            }
            _stage_vectors(connection, embedder, texts)
            parameters |= {"guide_id": rows[-1].guide_id, "position": rows[-1].position}
            staged_count += len(rows)
            on_progress(min(staged_count, total), total)


def _stage_error_guides(connection: Connection, embedder: Embedder) -> dict[int, bytes]:
    """Stage the missing vectors. Return the hash of each error guide's text, by its id."""
    rows = connection.execute(
        select(ErrorGuide.id, ErrorGuide.error_code, ErrorGuide.title, ErrorGuide.symptoms)
    )
    texts = {guide_id: build_error_guide_text(*parts) for guide_id, *parts in rows}
    missing = {hash_text(guide_text): guide_text for guide_text in texts.values()}
    staged = select(StagedVector.embedded_hash).where(
        StagedVector.model == embedder.name, StagedVector.embedded_hash.in_(missing)
    )
    for key in connection.scalars(staged).all():
        del missing[key]
    if missing:
        _stage_vectors(connection, embedder, missing)
    return {guide_id: hash_text(guide_text) for guide_id, guide_text in texts.items()}


def _stage_vectors(
    connection: Connection, embedder: Embedder, texts_by_hash: Mapping[bytes, str]
) -> None:
    vectors = [
        vector_codec.encode_vector(vector)
        for vector in embedder.embed_documents([*texts_by_hash.values()])
    ]
    connection.execute(
        _INSERT_STAGED_VECTORS,
        {"model": embedder.name, "hashes": [*texts_by_hash], "vectors": vectors},
    )
