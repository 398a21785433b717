"""Local embedding models, which run on ONNX Runtime and need no API key."""

import os
import threading
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

import numpy as np

from kb.core.circuit_breaker import CircuitBreakerRegistry
from kb.core.concurrency import call_with_timeout
from kb.core.errors import ServiceUnavailableError
from kb.core.limits import EmbeddingLimits
from kb.embedding.base import Embedder, RelevanceThresholds
from kb.embedding.model_config import TOKENIZER_FILE, ModelConfig, compute_checksum
from kb.embedding.model_files import HubClient, InvalidModelError
from kb.embedding.onnx_model import OnnxModel
from kb.storage.models.base import EMBEDDING_DIMENSIONS
from kb.storage.vector_codec import Vectors

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS_FILE = "onnx/model_quantized.onnx"
WEIGHTS_SHA256 = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
MAX_TOKENS = 256  # the sequence length that the model's authors use; longer input is truncated
THREAD_COUNT = min(os.cpu_count() or 1, 8)


class OnnxEmbedder(Embedder):
    """Loads its model on first use, and embeds each text separately, on one core.

    A quantized model uses one scale for a whole batch, so a batched text's vector would depend on
    the other texts. One text per core is also faster than one batch across all cores.

    `model_directory` is AEM_KB_LOCAL_MODEL: a copy of the model's repository, or None.
    """

    provider = "local"
    model_class: ClassVar[type[OnnxModel]] = OnnxModel

    def __init__(
        self,
        name: str,
        model_directory: Path | None,
        breakers: CircuitBreakerRegistry,
        limits: EmbeddingLimits,
    ) -> None:
        super().__init__(name)
        self._model_directory = model_directory and model_directory.expanduser()
        self._hub = create_hub_client(breakers, limits)
        self._breaker = breakers.get("local model")
        self._limits = limits
        self._model: OnnxModel | None = None
        self._query_model: OnnxModel | None = None  # `_model`, once a query has obtained it
        self._load_lock = threading.Lock()
        self._executor = ThreadPoolExecutor(THREAD_COUNT, thread_name_prefix="embed")

    @abstractmethod
    def _read_config(self) -> ModelConfig:
        """Find or download the model's files, and verify them."""

    def _embed_documents(self, texts: list[str]) -> Vectors:
        vectors = self._executor.map(self._load_model().embed_document, texts)
        return np.stack([_resize_vector(vector) for vector in vectors])

    def _embed_query(self, text: str) -> Vectors:
        self._query_model = self._query_model or self._load_model_with_timeout()
        return _resize_vector(self._query_model.embed_query(text))

    def _load_model(self) -> OnnxModel:
        with self._load_lock:
            try:
                self._model = self._model or self.model_class(self._read_config())
            except InvalidModelError as error:
                reason = f"{self.name} is unavailable. {error}"
                # Open the circuit, so that not every search computes the files' checksums again.
                self._breaker.record_failure(reason, is_timeout=True)
                raise ServiceUnavailableError(reason) from error
            return self._model

    def _load_model_with_timeout(self) -> OnnxModel:
        """One timeout opens the circuit, so that later searches do not wait again."""
        self._breaker.raise_if_open()
        try:
            model = call_with_timeout(self._load_model, self._limits.model_load_timeout_seconds)
        except TimeoutError:
            reason = f"{self.name} is still being downloaded or loaded."
            self._breaker.record_failure(reason, is_timeout=True)
            raise ServiceUnavailableError(reason) from None
        self._breaker.record_success()
        return model

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class LocalEmbedder(OnnxEmbedder):
    """The default model, `LOCAL_MODEL`, whose revision and checksum are constants."""

    # A higher `min_cosine` removes relevant chunks along with noise, and Claude can ignore noise.
    thresholds = RelevanceThresholds(
        min_cosine=0.2,
        min_score_ratio=0.7,
        min_error_guide_cosine=0.4,
        relevant_cosine=0.5,
        on_topic_cosine=0.4,
        is_english_only=True,
    )

    def _read_config(self) -> ModelConfig:
        weights_path = self.find_model_file(WEIGHTS_FILE)
        if compute_checksum(weights_path) != WEIGHTS_SHA256:
            raise ServiceUnavailableError(
                f"{weights_path} is damaged or is not from {LOCAL_MODEL}: its SHA-256 checksum "
                "does not match. Download it again."
            )
        tokenizer_path = self.find_model_file(TOKENIZER_FILE)
        return ModelConfig(
            graph_path=weights_path, tokenizer_path=tokenizer_path, max_tokens=MAX_TOKENS
        )

    def find_model_file(self, file_name: str) -> Path:
        """Return the path of `file_name` from the model's repository, downloading it if needed."""
        if self._model_directory is None:
            return self._hub.download_file(LOCAL_MODEL, REVISION, file_name)
        path = self._model_directory / file_name
        if not path.is_file():
            raise ServiceUnavailableError(
                f"{path} is missing. AEM_KB_LOCAL_MODEL must name a copy of {LOCAL_MODEL}."
            )
        return path


def create_hub_client(breakers: CircuitBreakerRegistry, limits: EmbeddingLimits) -> HubClient:
    return HubClient(breakers.get("model hub"), limits.model_download_timeout_seconds)


def _resize_vector(vector: Vectors) -> Vectors:
    """Pad with zeros, which does not change cosine similarity, or truncate.

    `pin_model` accepts a model with longer vectors only if they may be truncated.
    """
    resized = np.zeros(EMBEDDING_DIMENSIONS, dtype=np.float32)
    resized[: len(vector)] = vector[:EMBEDDING_DIMENSIONS]
    return resized
