"""A fake of Voyage's embeddings and rerank APIs."""

import base64
import re
import zlib
from collections import deque
from functools import lru_cache

import numpy as np

from tests.fakes.server import (
    DropConnection,
    FakeServer,
    Gate,
    Hang,
    HttpError,
    RequestRejectedError,
    require_valid,
)

__all__ = ["DropConnection", "FakeVoyage", "Gate", "Hang", "HttpError", "compute_word_vectors"]

API_KEY = "pa-fake-key"
MAX_TOKENS_PER_CALL = {"voyage-4-lite": 1_000_000, "voyage-4": 320_000, "voyage-4-large": 120_000}
MAX_TOKENS_PER_TEXT = 32_000
MAX_TEXTS_PER_CALL = 1000
ALLOWED_VALUES = {
    "input_type": (None, "query", "document"),
    "truncation": (None, True, False),
    "output_dimension": (None, 256, 512, 1024, 2048),
    "output_dtype": (None, "float"),
    "encoding_format": (None, "base64"),
}
RERANK_MODELS = ("rerank-3", "rerank-3-lite", "rerank-2.5", "rerank-2.5-lite")
MAX_RERANK_QUERY_TOKENS = 8000
MAX_RERANK_TOKENS_PER_CALL = 600_000
RERANK_FLAGS = ("truncation", "return_documents")


def compute_word_vectors(texts, dimensions=512):
    """Return deterministic unit vectors, which are similar if the texts have words in common."""
    vectors = np.zeros((len(texts), dimensions), dtype=np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in sorted(set(re.findall(r"\w+", text.lower()))) or [text]:
            vector += _compute_word_vector(word, dimensions)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@lru_cache(maxsize=20_000)
def _compute_word_vector(word, dimensions):
    generator = np.random.default_rng(zlib.crc32(word.encode()))
    return generator.standard_normal(dimensions, dtype=np.float32)


def count_tokens(text):
    return -(-len(text.encode()) // 3)


def compute_word_overlaps(query, documents):
    """Return the fraction of the words of `query` that each of `documents` contains."""
    query_words, *document_words = (
        set(re.findall(r"\w+", text.lower())) for text in [query, *documents]
    )
    return [len(query_words & words) / max(1, len(query_words)) for words in document_words]


class FakeVoyage(FakeServer):
    """Embeds with `embed(texts)`, by default `compute_word_vectors`, after `delay_seconds`.

    It reranks with `rerank(query, documents)`, by default `compute_word_overlaps`.

    `enqueue_faults` applies one fault to each of the next calls; `fault` applies to every call
    while it is set. A fault is an `HttpError`, `DropConnection`, `Hang` or `Gate`.
    """

    def __init__(self, embed=None, *, delay_seconds=0.0, record=True):
        super().__init__()
        self.embed = embed
        self.rerank = compute_word_overlaps
        self.delay_seconds = delay_seconds
        self.fault = None
        self.max_texts_per_call = MAX_TEXTS_PER_CALL
        self.tokens_per_minute = None  # a call with more tokens always gets HTTP 429
        self.has_payment_method = True  # without one, `tokens_per_minute` is 10,000
        self.call_count = 0
        self.token_count = 0
        self.requests = []  # the JSON bodies of valid embedding calls, if `record` is true
        self.rerank_requests = []  # the same for rerank calls
        self.rejection_reasons = []  # why each invalid call was rejected
        self.settings = {"voyage_api_key": API_KEY, "voyage_base_url": f"{self.url}/v1"}
        self._should_record = record
        self._fault_queue = deque()

    def enqueue_faults(self, *faults):
        self._fault_queue.extend(faults)

    @property
    def texts(self):
        return [text for request in self.requests for text in request["input"]]

    def handle(self, exchange):
        is_rerank = exchange.route == "/v1/rerank"
        try:
            if is_rerank:
                request = _validate_rerank_request(exchange)
            else:
                request = _validate_embedding_request(exchange, self.max_texts_per_call)
        except RequestRejectedError as rejection:
            self.rejection_reasons.append(str(rejection))
            return exchange.send_json({"detail": str(rejection)}, rejection.status)
        token_count = (
            _count_rerank_tokens(request) if is_rerank else _count_billed_tokens(request["input"])
        )
        with self.lock:
            self.call_count += 1
            if self._should_record:
                (self.rerank_requests if is_rerank else self.requests).append(request)
            fault = self._fault_queue.popleft() if self._fault_queue else self.fault
        match fault or self._check_rate_limit(token_count):
            case HttpError() as fault:
                return exchange.send_json({"detail": fault.message}, fault.status, fault.headers)
            case DropConnection():
                return exchange.drop_connection()
            case Gate():
                self.wait_at_gate(fault)
        self.pause(self.delay_seconds)
        data = self._build_rerank_data(request) if is_rerank else self._build_embeddings(request)
        with self.lock:
            self.token_count += token_count
        usage = {"total_tokens": token_count}
        return exchange.send_json(
            {"object": "list", "data": data, "model": request["model"], "usage": usage}
        )

    def _check_rate_limit(self, token_count):
        limit, message = self.tokens_per_minute, "The rate limit is exceeded."
        if not self.has_payment_method:
            limit, message = 10_000, "You have not yet added your payment method: 3 RPM, 10K TPM."
        if limit and token_count > limit:
            return HttpError(429, message)
        return None

    def _build_embeddings(self, request):
        texts, dimensions = request["input"], request.get("output_dimension") or 1024
        vectors = self.embed(texts) if self.embed else compute_word_vectors(texts, dimensions)
        encode = _encode_base64 if request.get("encoding_format") else np.ndarray.tolist
        return [
            {"object": "embedding", "embedding": encode(vector), "index": index}
            for index, vector in enumerate(np.asarray(vectors, dtype="<f4"))
        ]

    def _build_rerank_data(self, request):
        documents = request["documents"]
        results = [
            {"index": index, "relevance_score": score}
            | ({"document": documents[index]} if request.get("return_documents") else {})
            for index, score in enumerate(self.rerank(request["query"], documents))
        ]
        return sorted(results, key=lambda result: -result["relevance_score"])[
            : request.get("top_k")
        ]


def _encode_base64(vector):
    return base64.b64encode(vector.tobytes()).decode()


def _count_billed_tokens(texts):
    return sum(min(count_tokens(text), MAX_TOKENS_PER_TEXT) for text in texts)


def _count_rerank_tokens(request):
    """The query counts once for each document."""
    query_token_count = min(count_tokens(request["query"]), MAX_RERANK_QUERY_TOKENS)
    return sum(
        min(query_token_count + count_tokens(document), MAX_TOKENS_PER_TEXT)
        for document in request["documents"]
    )


def _parse_request(exchange, route, models):
    require_valid((exchange.command, exchange.route) == ("POST", route), "Not Found", 404)
    require_valid(
        exchange.headers["Authorization"] == f"Bearer {API_KEY}", "The API key is invalid.", 401
    )
    request = exchange.parse_json()
    model = request.get("model")
    require_valid(model in models, f"Model {model} is not supported.")
    require_valid(
        exchange.headers["X-Voyage-Model"] == model, "X-Voyage-Model must match the model."
    )
    return request


def _validate_rerank_request(exchange):
    request = _parse_request(exchange, "/v1/rerank", RERANK_MODELS)
    for name in request.keys() - {"query", "documents", "model", "top_k"}:
        require_valid(name in RERANK_FLAGS, f"Argument '{name}' is not supported.")
        require_valid(isinstance(request[name], bool), f"'{name}' must be a boolean.")
    query, documents, top_k = map(request.get, ["query", "documents", "top_k"])
    require_valid(isinstance(query, str) and query, "'query' must be a non-empty string.")
    require_valid(
        isinstance(documents, list) and 0 < len(documents) <= MAX_TEXTS_PER_CALL,
        f"'documents' must be a list of 1 to {MAX_TEXTS_PER_CALL} strings.",
    )
    require_valid(
        all(isinstance(text, str) and text for text in documents), "'documents' has an empty text."
    )
    require_valid(
        top_k is None or (isinstance(top_k, int) and top_k >= 1), "'top_k' must be at least 1."
    )
    if request.get("truncation") is False:
        require_valid(
            count_tokens(query) <= MAX_RERANK_QUERY_TOKENS, "The query has too many tokens."
        )
        require_valid(
            count_tokens(query) + max(map(count_tokens, documents)) <= MAX_TOKENS_PER_TEXT,
            "A pair of query and document has too many tokens.",
        )
    require_valid(
        _count_rerank_tokens(request) <= MAX_RERANK_TOKENS_PER_CALL,
        f"A call may have at most {MAX_RERANK_TOKENS_PER_CALL} tokens.",
    )
    return request


def _validate_embedding_request(exchange, max_texts):
    request = _parse_request(exchange, "/v1/embeddings", MAX_TOKENS_PER_CALL)
    for name in request.keys() - {"input", "model"}:
        require_valid(name in ALLOWED_VALUES, f"Argument '{name}' is not supported.")
        require_valid(
            request[name] in ALLOWED_VALUES[name],
            f"'{name}' must be one of {ALLOWED_VALUES[name]}.",
        )

    if isinstance(request.get("input"), str):
        request["input"] = [request["input"]]
    texts = request.get("input")
    require_valid(
        isinstance(texts, list) and texts, "'input' must be a string or a list of strings."
    )
    require_valid(
        all(isinstance(text, str) and text for text in texts), "'input' has an empty text."
    )
    require_valid(len(texts) <= max_texts, f"The batch size limit is {max_texts}.")
    if request.get("truncation") is False:
        require_valid(
            max(map(count_tokens, texts)) <= MAX_TOKENS_PER_TEXT, "A text has too many tokens."
        )
    limit = MAX_TOKENS_PER_CALL[request["model"]]
    require_valid(_count_billed_tokens(texts) <= limit, f"A batch may have at most {limit} tokens.")
    return request
