"""Voyage's rerankers, which score each text against the query. A search waits, so none retries."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from voyageai.client import Client

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.settings import Settings
from kb.embedding.voyage import QUERY_CONCURRENCY
from kb.embedding.voyage_errors import InvalidResponseError, track_failures


class VoyageReranker:
    """Calls the model in `settings.rerank_model`. Thread-safe."""

    def __init__(self, settings: Settings, breaker: CircuitBreaker, timeout_seconds: float) -> None:
        assert settings.rerank_model
        assert settings.voyage_api_key
        self.model = settings.rerank_model
        self._breaker = breaker
        self._timeout_seconds = timeout_seconds
        self._client = Client(
            settings.voyage_api_key.get_secret_value(),
            timeout=timeout_seconds,
            base_url=settings.voyage_base_url and settings.voyage_base_url.rstrip("/"),
        )
        # The SDK keeps one connection per thread, so long-lived threads avoid TLS handshakes.
        self._executor = ThreadPoolExecutor(QUERY_CONCURRENCY, "voyage-rerank")

    def score_texts(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return a relevance from 0 to 1 for each of `texts`, which must be masked and not empty.

        Raises `ServiceUnavailableError` on any failure, and immediately while the circuit is open.
        """
        if not texts:
            return []
        self._breaker.raise_if_open()
        future = self._executor.submit(self._request_scores, query, list(texts))
        try:
            with track_failures(self._breaker, f"rerank with {self.model} (AEM_KB_RERANK_MODEL)"):
                # The SDK's timeout applies to each read, and excludes DNS and reconnections.
                return future.result(self._timeout_seconds)
        finally:
            future.cancel()

    def _request_scores(self, query: str, texts: list[str]) -> list[float]:
        try:
            results = self._client.rerank(query, texts, self.model).results
            score_by_index = {result.index: float(result.relevance_score) for result in results}
            scores = [score_by_index[index] for index in range(len(texts))]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InvalidResponseError from error  # the SDK validates no response
        if not all(0 <= score <= 1 for score in scores):
            raise InvalidResponseError
        return scores

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
