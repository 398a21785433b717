"""Classification of the Anthropic SDK's exceptions, for users and for the circuit breaker."""

import json
import logging
import re

import anthropic
import httpx2

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.i18n import DEFAULT_LOCALE, N_, _, use_locale
from kb.llm.errors import SPEND_LIMIT_REASON, TIMEOUT_REASON, ClaudeError

log = logging.getLogger(__name__)

# A limit that the account sets is HTTP 400, and differs from a bad request only in its message.
_SPEND_LIMIT = re.compile(
    r"enforced_spend_limit_reached|reached your [\w ]{0,30}API usage limits"
    r"|credit balance is too low"
)


def is_spend_limit(error: anthropic.APIStatusError) -> bool:
    return error.status_code == 402 or bool(_SPEND_LIMIT.search(json.dumps(error.body)))


def record_failure(
    breaker: CircuitBreaker,
    error: BaseException | None,
    *,
    started_at: float,
    is_near_deadline: bool,
    has_started: bool,
    retry_delay_seconds: float,
) -> ClaudeError:
    """Record the SDK's `error` in `breaker`, and return the error to raise in its place.

    A timeout is not recorded if the call was made near its deadline, as by a request that waited
    for single-flight. Otherwise it opens the circuit immediately, unless the reply `has_started`:
    long thinking is not an outage.
    """
    if isinstance(error, TimeoutError | anthropic.APITimeoutError | httpx2.TimeoutException):
        if not is_near_deadline:
            breaker.record_failure(
                N_("Claude is not answering in time"),
                is_timeout=not has_started,
                started_at=started_at,
            )
        return ClaudeError(TIMEOUT_REASON)
    if isinstance(error, anthropic.APIStatusError):
        log.warning(
            "Claude rejected a call", extra={"status": error.status_code, "type": error.type}
        )
        if is_spend_limit(error):
            breaker.record_failure(SPEND_LIMIT_REASON, is_timeout=True)
            return ClaudeError(SPEND_LIMIT_REASON)
        if error.status_code not in (400, 413):  # these concern a single request
            with use_locale(DEFAULT_LOCALE):  # the breaker shows its reason to every user
                breaker.record_failure(str(_convert_status_error(error, retry_delay_seconds)))
        return _convert_status_error(error, retry_delay_seconds)
    # Besides its own errors, the SDK raises built-in ones on a stream that is empty or malformed.
    log.warning("a call to Claude was interrupted", extra={"cause": type(error).__name__})
    breaker.record_failure("Claude is out of reach")
    return ClaudeError(N_("Claude is out of reach"), retry_delay_seconds)


def _convert_status_error(
    error: anthropic.APIStatusError, retry_delay_seconds: float
) -> ClaudeError:
    status = error.status_code
    if status in (401, 403):
        return ClaudeError(N_("Anthropic does not accept the bot's key"))
    if status == 404:
        return ClaudeError(N_("Anthropic does not know the configured model"))
    if 400 <= status < 500 and status not in (408, 409, 429):
        return ClaudeError(_("Claude refused the request (HTTP {status})").format(status=status))
    # An error event within a stream also arrives here, with status 200.
    retry_after = error.response.headers.get("retry-after", "")
    return ClaudeError(
        N_("Claude is overloaded"),
        int(retry_after) if retry_after.isdecimal() else retry_delay_seconds,
    )
