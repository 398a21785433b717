"""Translation of the Voyage SDK's errors, for its embedder and its reranker."""

from collections.abc import Iterator
from contextlib import contextmanager

from voyageai.error import Timeout, VoyageError

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.errors import ServiceUnavailableError


class InvalidResponseError(VoyageError):
    """A response without valid vectors or scores. It is handled like HTTP 502."""

    def __init__(self) -> None:
        super().__init__(http_status=502)  # type: ignore[no-untyped-call]


@contextmanager
def track_failures(breaker: CircuitBreaker, operation: str) -> Iterator[None]:
    """Record the outcome in `breaker`, and raise `ServiceUnavailableError` for the SDK's errors."""
    try:
        yield
    except (TimeoutError, Timeout) as error:
        reason = "Voyage did not answer in time."
        breaker.record_failure(reason, is_timeout=True)
        raise ServiceUnavailableError(reason) from error
    except VoyageError as error:
        reason = describe_error(error, operation)
        breaker.record_failure(reason)
        raise ServiceUnavailableError(reason) from error
    breaker.record_success()


def describe_error(error: VoyageError, operation: str) -> str:
    """Return a message that is safe to log. Voyage's own message may quote the input.

    `operation` completes the sentence "Voyage refused to …".
    """
    match status := error.http_status:
        case None:
            return "Voyage could not be reached."
        case 401 | 403:
            return "Voyage refused the key in VOYAGE_API_KEY."
        case 400 | 422:
            return f"Voyage refused to {operation}."
        case 404:
            return "Voyage was not found at VOYAGE_BASE_URL, which must end in /v1."
        case 429 if is_payment_method_missing(error):
            return (
                "The Voyage account has no payment method, which limits it to 3 requests and "
                "10,000 tokens a minute. Add one in Voyage's dashboard."
            )
        case 429:
            return "Voyage's rate limit for this key is exceeded."
        case _:
            return f"Voyage failed (HTTP {status})."


def is_payment_method_missing(error: VoyageError) -> bool:
    return "payment method" in str(error)
