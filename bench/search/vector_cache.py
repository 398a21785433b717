"""A disk cache for the local model's vectors, because embedding the corpora takes minutes."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kb.app import Application
from kb.documents.preprocessing import hash_text
from kb.embedding import LOCAL_MODEL, PinnedModel
from kb.embedding.onnx import MAX_TOKENS, WEIGHTS_SHA256
from kb.storage.models.base import EMBEDDING_DIMENSIONS
from kb.storage.vector_codec import Vectors

CACHE_FILE = Path(f"~/.cache/aem-kb/vectors-{WEIGHTS_SHA256[:8]}-{MAX_TOKENS}.sqlite").expanduser()


class VectorCache:
    """Replaces `embed_documents` of the embedder of `model` in `app` with a cached version."""

    def __init__(self, app: Application, model: str = LOCAL_MODEL) -> None:
        cache_file = CACHE_FILE
        if pinned_model := PinnedModel.parse(model):
            cache_file = CACHE_FILE.with_stem(f"vectors-{pinned_model.digest}")
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(cache_file, timeout=60, check_same_thread=False)
        self._connection.execute(
            "CREATE TABLE IF NOT EXISTS vectors (hash BLOB PRIMARY KEY, vector BLOB)"
        )
        embedder = app.embedders.get_embedder(model)
        self._embed_uncached = embedder.embed_documents
        embedder.embed_documents = self.embed_documents  # type: ignore[method-assign]

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        uncached_texts = [text for text in texts if self._get_cached_vector(text) is None]
        new_rows = zip(
            map(hash_text, uncached_texts),
            map(bytes, self._embed_uncached(uncached_texts)),
            strict=True,
        )
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new_rows)
        data = b"".join(self._get_cached_vector(text) or b"" for text in texts)
        return np.frombuffer(data, np.float32).reshape(-1, EMBEDDING_DIMENSIONS)

    def _get_cached_vector(self, text: str) -> bytes | None:
        rows = self._connection.execute(
            "SELECT vector FROM vectors WHERE hash = ?", [hash_text(text)]
        )
        return next((vector for (vector,) in rows), None)
