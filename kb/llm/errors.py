"""Failures of calls to Claude. Their messages are shown to users, so they name no server.

A message stays in English until it is shown, because the circuit breaker shares it among users.
"""

from kb.core.errors import ServiceUnavailableError
from kb.core.i18n import N_

SPEND_LIMIT_REASON = N_("the Anthropic account has reached its spend limit or has no credit")
TIMEOUT_REASON = N_("Claude did not answer in time")


class ClaudeError(ServiceUnavailableError):
    """Claude gave no usable reply. `retry_after_seconds` is None if a retry would not help."""

    def __init__(self, reason: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds
