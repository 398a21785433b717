"""A knowledge base with ten times the chunks, and the recall of its vector index."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from sqlalchemy import text

from bench.search.vector_cache import VectorCache
from kb.app import Application
from kb.documents.types import Document
from kb.embedding import LOCAL_MODEL
from kb.search.backends.postgres.vector import QueryVector, retrieve_hybrid_candidates
from kb.search.filters import SearchFilter
from kb.search.query import Query
from kb.storage.vector_codec import Vectors, decode_vector

COPY_COUNT = 10
MODEL_DIMENSIONS = 384
NOISE_NORM = 0.35  # gives a cosine of 0.94 between a copy and its original
SLOW_INDEXES = ("guide_chunks_embedding_hnsw", "guide_chunks_trigrams")


class NoisyVectorCache(VectorCache):
    """Adds noise to each vector, because the index stores equal vectors only once."""

    random = np.random.default_rng(0)

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        vectors = super().embed_documents(texts).copy()
        sigma = NOISE_NORM / MODEL_DIMENSIONS**0.5
        vectors[:, :MODEL_DIMENSIONS] += self.random.normal(
            0, sigma, (len(texts), MODEL_DIMENSIONS)
        )
        unit_vectors: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return unit_vectors


def index_copies(app: Application, documents: Sequence[Document]) -> None:
    """Index `COPY_COUNT` copies. Building `SLOW_INDEXES` afterwards saves minutes."""
    NoisyVectorCache(app)
    select_definition = text("SELECT indexdef FROM pg_indexes WHERE indexname = :name")
    with app.database.transaction() as connection:
        definitions = [
            connection.execute(select_definition, {"name": name}).scalar_one()
            for name in SLOW_INDEXES
        ]
        connection.execute(text(f"DROP INDEX {', '.join(SLOW_INDEXES)}"))
    for copy_index in range(COPY_COUNT):
        copies = (replace(document, source=f"copy-{copy_index}") for document in documents)
        list(app.indexer.index_documents(copies))
    with app.database.transaction() as connection:
        connection.execute(text("SET LOCAL maintenance_work_mem = '1GB'"))
        for definition in definitions:
            connection.exec_driver_sql(definition)


def assign_labels(app: Application, team_fraction: float) -> int:
    """Label about half the guides 6.5 and `team_fraction` team. Return the team's guide count."""
    statement = text("""
        UPDATE aem_guides SET
            authority = CASE WHEN abs(hashint8(id)) % 10000 < :team_fraction * 10000
                             THEN 'team' ELSE 'vendor' END,
            edition = CASE WHEN id % 2 = 0 THEN '6.5' END
        RETURNING authority
    """)
    with app.database.transaction() as connection:
        return list(connection.scalars(statement, {"team_fraction": team_fraction})).count("team")


def embed_questions(app: Application, questions: Sequence[str]) -> list[Vectors]:
    """Return the vectors that searches for `questions` use."""
    embedder = app.embedders.get_current_embedder()
    return [embedder.embed_query(Query.parse(question).text) for question in questions]


def measure_recall_at_10(app: Application, questions: Sequence[str]) -> float:
    """Return the mean fraction of a question's ten nearest chunks that the HNSW scan returns."""
    query_vectors = embed_questions(app, questions)
    with app.database.connect() as connection:
        statement = text("SELECT guide_id, position, vector_send(embedding) FROM guide_chunks")
        rows = connection.execute(statement).all()
        matrix = np.stack([decode_vector(row[2]) for row in rows])
        recalls = []
        for vector in query_vectors:
            expected = {tuple(rows[index][:2]) for index in np.argsort(-(matrix @ vector))[:10]}
            candidates = retrieve_hybrid_candidates(
                connection,
                [],
                QueryVector(LOCAL_MODEL, vector),
                SearchFilter(),
                neighbor_count=20,  # above ten, so that ties between equal vectors do not matter
                indexed_chunk_count=len(rows),
                max_exact_scan_chunks=0,
            )
            actual = {(candidate.guide_id, candidate.position) for candidate in candidates}
            recalls.append(len(expected & actual) / 10)
    return fmean(recalls)
