"""All error guides in memory, with indexes that are built on first use."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, text

from kb.aem.errors.matching import ErrorGuideIndex
from kb.aem.errors.terms import GuideTerms
from kb.aem.errors.types import ErrorMatch
from kb.core.editions import Edition
from kb.storage.database import Database

if TYPE_CHECKING:
    from kb.aem.errors.ranking import ErrorGuideRanker
    from kb.embedding import Embedder
    from kb.storage.vector_codec import Vectors

# Every write gives a row a new `xmin`, so this detects a change without reading the text.
_SELECT_FINGERPRINT = text("""
    SELECT coalesce(md5(string_agg(id || ':' || xmin, ',' ORDER BY id)), '') FROM error_guides
""")
_SELECT_GUIDES = text("""
    SELECT id || ':' || xmin AS version,
           id, error_code, title, symptoms, solution, applies_to, reference, extra_columns
    FROM error_guides ORDER BY id
""")
_SELECT_VECTORS = text(
    "SELECT id, vector_send(embedding) AS data FROM error_guides WHERE embedding IS NOT NULL"
)


class GuideVectors(NamedTuple):
    embedder: "Embedder"
    matrix: "Vectors"  # one row for each guide; zeros if it has no vector


class ErrorGuideSnapshot:
    """Thread-safe. Concurrent callers wait for one build of an index instead of repeating it."""

    def __init__(self, fingerprint: str, terms_by_version: dict[str, GuideTerms]) -> None:
        self.fingerprint = fingerprint
        self.terms_by_version = terms_by_version
        self.guides = [terms.guide for terms in terms_by_version.values()]
        self._editions = {guide.edition for guide in self.guides} - {None}
        self._indexes: dict[Edition | None, ErrorGuideIndex] = {}
        self._ranker: ErrorGuideRanker | None = None
        self._vectors: GuideVectors | None = None
        self._index_lock, self._vector_lock = threading.Lock(), threading.Lock()

    def get_index(self, edition: Edition | None) -> ErrorGuideIndex:
        """Return an index without the other edition's guides, so that no lookup can return one."""
        if self._editions <= {edition}:
            edition = None  # no guide is excluded
        with self._index_lock:
            if edition not in self._indexes:
                guide_terms = self.terms_by_version.values()
                self._indexes[edition] = ErrorGuideIndex(
                    [terms for terms in guide_terms if terms.guide.is_for_edition(edition)]
                )
            return self._indexes[edition]

    def get_ranker(self) -> "ErrorGuideRanker":
        from kb.aem.errors.ranking import ErrorGuideRanker

        with self._index_lock:
            self._ranker = self._ranker or ErrorGuideRanker(list(self.terms_by_version.values()))
            return self._ranker

    def get_vectors(
        self, database: Database, get_embedder: "Callable[[Connection], Embedder]"
    ) -> GuideVectors:
        with self._vector_lock:
            if self._vectors is None:
                with database.connect() as connection:
                    embedder = get_embedder(connection)
                    self._vectors = GuideVectors(embedder, self._load_matrix(connection))
            return self._vectors

    def _load_matrix(self, connection: Connection) -> "Vectors":
        import numpy as np

        from kb.storage.models.base import EMBEDDING_DIMENSIONS
        from kb.storage.vector_codec import decode_vector

        data_by_id = {row.id: row.data for row in connection.execute(_SELECT_VECTORS)}
        matrix = np.zeros((len(self.guides), EMBEDDING_DIMENSIONS), np.float32)
        for index, guide in enumerate(self.guides):
            if data := data_by_id.get(guide.id):
                matrix[index] = decode_vector(data)
        return matrix


def refresh_snapshot(connection: Connection, snapshot: ErrorGuideSnapshot) -> ErrorGuideSnapshot:
    """Return `snapshot` if no error guide has changed, and else a new one that reuses its terms."""
    fingerprint = connection.execute(_SELECT_FINGERPRINT).scalar_one()
    if fingerprint == snapshot.fingerprint:
        return snapshot
    old_terms = snapshot.terms_by_version
    terms_by_version = {
        row["version"]: old_terms.get(row["version"]) or GuideTerms(ErrorMatch.from_row(row))
        for row in connection.execute(_SELECT_GUIDES).mappings()
    }
    return ErrorGuideSnapshot(fingerprint, terms_by_version)
