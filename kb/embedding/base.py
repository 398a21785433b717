"""The interface of an embedding model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np

from kb.storage.models.base import EMBEDDING_DIMENSIONS
from kb.storage.vector_codec import Vectors

Provider = Literal["local", "voyage"]

QUERY_CACHE_SIZE = 2048
MAX_QUERY_CHARACTERS = 4000


@dataclass(frozen=True, kw_only=True)
class RelevanceThresholds:
    """Lower bounds for a relevant result. Each model has its own range of cosine similarities.

    The defaults are for an uncalibrated model, whose chunks are compared only with the best one.
    """

    min_cosine: float = 0.0
    """A chunk with a lower similarity to the query is considered off-topic."""

    min_score_ratio: float = 0.5
    """Minimum fraction of the best candidate's blended score, in a search for five hits."""

    min_error_guide_cosine: float = 0.5
    """Minimum similarity between an error message and an error guide."""

    min_quote_cosine: float = 0.5
    """Without Claude, a passage with a lower similarity is quoted only for the query's terms."""

    min_related_cosine: float = 0.35
    """Without Claude, a guide with a lower similarity is not listed as a near match."""

    relevant_cosine: float | None = None
    """A typical similarity of a relevant chunk, which is the unit of `Candidate.relevance`.

    If it is None, the best candidate's similarity is used. See `kb.search.ranking.authority`.
    """

    full_keyword_coverage: float = 0.0
    """If no chunk has this fraction of the query's terms, keyword scores shrink in proportion.

    A multilingual model needs it: few words of a foreign question occur in the guides.
    """

    on_topic_cosine: float | None = None
    """A channel's message with this similarity to a guide is not small talk.

    If it is None, the model is not used to classify messages.
    """

    is_english_only: bool = False
    """Whether similarities are meaningless for text in other languages."""


class Embedder(ABC):
    """Converts text to unit vectors of length `EMBEDDING_DIMENSIONS`. Thread-safe.

    No model is loaded and no service is contacted before the first call. Both embedding methods
    raise `ServiceUnavailableError` if the model cannot be loaded or reached.
    """

    provider: ClassVar[Provider]
    thresholds = RelevanceThresholds()

    def __init__(self, name: str) -> None:
        self.name = name
        self._embed_query_cached = lru_cache(QUERY_CACHE_SIZE)(self._embed_query_normalized)

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        """Return a matrix with one row per text. Duplicate texts are embedded once."""
        if not texts:
            return np.empty((0, EMBEDDING_DIMENSIONS), dtype=np.float32)
        row_by_text = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        vectors = self._embed_documents([_sanitize_input(text) for text in row_by_text])
        return normalize_vectors(vectors)[[row_by_text[text] for text in texts]]

    def embed_query(self, text: str) -> Vectors:
        """Return one vector. It is cached for later callers, and therefore read-only."""
        return self._embed_query_cached(text[:MAX_QUERY_CHARACTERS])

    def _embed_query_normalized(self, text: str) -> Vectors:
        vector = normalize_vectors(self._embed_query(_sanitize_input(text)))
        vector.setflags(write=False)
        return vector

    @abstractmethod
    def _embed_documents(self, texts: list[str]) -> Vectors: ...

    @abstractmethod
    def _embed_query(self, text: str) -> Vectors: ...

    @abstractmethod
    def close(self) -> None: ...


def _sanitize_input(text: str) -> str:
    """Replace what models reject: unpaired surrogates and the empty string."""
    return text.encode(errors="replace").decode() or " "


def normalize_vectors(vectors: Vectors) -> Vectors:
    norms: Vectors = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / norms
