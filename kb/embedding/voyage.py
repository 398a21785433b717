"""Voyage's hosted models. Document batches are retried with backoff; queries fail fast."""

import logging
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import tenacity
from more_itertools import constrained_batches
from voyageai.client import Client
from voyageai.error import Timeout, VoyageError

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.concurrency import call_with_timeout
from kb.core.errors import ServiceUnavailableError
from kb.core.limits import EmbeddingLimits
from kb.embedding.base import Embedder
from kb.embedding.voyage_errors import (
    InvalidResponseError,
    describe_error,
    is_payment_method_missing,
    track_failures,
)
from kb.storage.models.base import EMBEDDING_DIMENSIONS
from kb.storage.vector_codec import Vectors

log = logging.getLogger(__name__)

MAX_BATCH_TEXTS = 128
MAX_BATCH_TOKENS = 120_000  # the lowest limit of any model
MIN_BATCH_TOKENS = 10_000  # the limit per minute of an account with no payment method
MAX_TEXT_TOKENS = 32_000  # Voyage truncates a text to this length before it counts the tokens
BATCH_CONCURRENCY = 4
QUERY_CONCURRENCY = 16
MAX_ATTEMPTS = 4
MAX_RATE_LIMITED_ATTEMPTS = 10  # the backoff then exceeds a per-minute rate limit window
ATTEMPTS_BEFORE_SPLIT = 2
MAX_BACKOFF_SECONDS = 60.0


class VoyageEmbedder(Embedder):
    provider = "voyage"

    def __init__(
        self,
        name: str,
        *,
        api_key: str,
        base_url: str | None,
        breaker: CircuitBreaker,
        limits: EmbeddingLimits,
    ) -> None:
        super().__init__(name)
        self._breaker = breaker
        self._limits = limits
        self._operation = f"embed with {name} at {EMBEDDING_DIMENSIONS} dimensions"
        base_url = base_url and base_url.rstrip("/")
        self._clients = {
            "document": Client(api_key, timeout=limits.batch_timeout_seconds, base_url=base_url),
            "query": Client(api_key, timeout=limits.query_timeout_seconds, base_url=base_url),
        }
        self._batch_executor = ThreadPoolExecutor(BATCH_CONCURRENCY, "voyage-batch")
        # The SDK keeps one connection per thread, so long-lived threads avoid TLS handshakes.
        self._query_executor = ThreadPoolExecutor(QUERY_CONCURRENCY, "voyage-query")
        self._rate_limit_lock = threading.RLock()
        self._closed = threading.Event()

    def _embed_documents(self, texts: list[str]) -> Vectors:
        batches = _split_into_batches(texts, MAX_BATCH_TOKENS)
        with track_failures(self._breaker, self._operation):
            return np.concatenate(list(self._batch_executor.map(self._embed_batch, batches)))

    def _embed_batch(self, texts: list[str]) -> Vectors:
        """Split `texts` on repeated 429s: a batch above the token rate limit can never pass."""
        can_split = len(texts) > 1 and sum(map(_estimate_tokens, texts)) > MIN_BATCH_TOKENS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=lambda attempt: _are_retries_exhausted(attempt, can_split=can_split),
            wait=self._compute_backoff,
            sleep=self._wait_for_retry,
            reraise=True,
        )
        try:
            return retrying(self._embed_with_timeout, texts)
        except VoyageError as error:
            if not (can_split and error.http_status == 429):
                raise
            log.warning(
                "splitting a batch", extra={"reason": describe_error(error, self._operation)}
            )
            midpoint = len(texts) // 2
            batches = (
                _split_into_batches(texts, MIN_BATCH_TOKENS)
                if is_payment_method_missing(error)
                else [texts[:midpoint], texts[midpoint:]]
            )
        with self._rate_limit_lock:  # concurrent batches would exhaust each other's attempts
            return np.concatenate([self._embed_batch(batch) for batch in batches])

    def _compute_backoff(self, attempt: tenacity.RetryCallState) -> float:
        retry_after = _get_attempt_error(attempt).headers.get("Retry-After", "")
        if retry_after.isdecimal():
            return min(float(retry_after), MAX_BACKOFF_SECONDS)
        initial_seconds = self._limits.initial_backoff_seconds
        backoff = tenacity.wait_exponential(initial_seconds, max=MAX_BACKOFF_SECONDS)
        return (backoff + tenacity.wait_random(0, initial_seconds))(attempt)

    def _wait_for_retry(self, backoff_seconds: float) -> None:
        """Python joins the executor's threads at exit, so `close` must interrupt this wait."""
        if self._closed.wait(backoff_seconds):
            raise ServiceUnavailableError("Embedding was stopped for a shutdown.")

    def _embed_with_timeout(self, texts: list[str]) -> Vectors:
        try:
            return call_with_timeout(
                lambda: self._request_embeddings(texts, "document"),
                self._limits.batch_timeout_seconds,
            )
        except TimeoutError as error:
            raise Timeout from error  # the SDK's type, which is retried

    def _embed_query(self, text: str) -> Vectors:
        self._breaker.raise_if_open()
        timeout_seconds = self._limits.query_timeout_seconds
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(2) | tenacity.stop_after_delay(timeout_seconds / 2),
            reraise=True,
        )
        future = self._query_executor.submit(retrying, self._request_embeddings, [text], "query")
        try:
            with track_failures(self._breaker, self._operation):
                # The SDK's timeout applies to each read, and excludes DNS and reconnections.
                vector: Vectors = future.result(timeout_seconds)[0]
        finally:
            future.cancel()
        return vector

    def _request_embeddings(
        self, texts: list[str], input_type: Literal["document", "query"]
    ) -> Vectors:
        try:
            response = self._clients[input_type].embed(
                texts, self.name, input_type, output_dimension=EMBEDDING_DIMENSIONS
            )
            vectors = np.array(response.embeddings, dtype=np.float32)
        except (AttributeError, TypeError, ValueError) as error:  # the SDK validates no response
            raise InvalidResponseError from error
        can_normalize = np.isfinite(vectors).all() and vectors.any(axis=-1).all()
        if vectors.shape != (len(texts), EMBEDDING_DIMENSIONS) or not can_normalize:
            raise InvalidResponseError
        return vectors

    def close(self) -> None:
        self._closed.set()
        for executor in (self._batch_executor, self._query_executor):
            executor.shutdown(wait=False, cancel_futures=True)


def _split_into_batches(texts: list[str], max_tokens: int) -> Iterable[list[str]]:
    """A text above `max_tokens` gets a batch of its own."""
    batches = constrained_batches(
        texts, max_tokens, MAX_BATCH_TEXTS, get_len=_estimate_tokens, strict=False
    )
    return map(list, batches)


def _estimate_tokens(text: str) -> int:
    """Return an upper bound, the byte count. An exact count needs a downloaded tokenizer."""
    return min(len(text.encode()), MAX_TEXT_TOKENS)


def _is_transient(error: BaseException) -> bool:
    """Unlike the SDK's own retry policy, this includes HTTP 500 and dropped connections."""
    return isinstance(error, VoyageError) and (
        error.http_status in (None, 408, 429) or error.http_status >= 500
    )


def _get_attempt_error(attempt: tenacity.RetryCallState) -> VoyageError:
    error = attempt.outcome and attempt.outcome.exception()
    assert isinstance(error, VoyageError)
    return error


def _are_retries_exhausted(attempt: tenacity.RetryCallState, *, can_split: bool) -> bool:
    if _get_attempt_error(attempt).http_status != 429:
        return attempt.attempt_number >= MAX_ATTEMPTS
    max_attempts = ATTEMPTS_BEFORE_SPLIT if can_split else MAX_RATE_LIMITED_ATTEMPTS
    return attempt.attempt_number >= max_attempts
