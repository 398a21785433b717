"""The Claude client: rate limits, deadlines, usage accounting and a circuit breaker.

The Anthropic SDK takes a second to import, so it is loaded by the first call. A cached answer
never needs it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import UUID

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.errors import ServiceUnavailableError
from kb.core.i18n import N_
from kb.core.identity import Principal
from kb.core.limits import ClaudeLimits
from kb.core.settings import Settings
from kb.core.text import sanitize_text
from kb.llm import rate_limits
from kb.llm.errors import ClaudeError
from kb.llm.usage import Usage, compute_cost, record_model_call
from kb.storage.database import Database

if TYPE_CHECKING:
    from anthropic import Anthropic
    from anthropic.types import Message

    from kb.llm.reply_stream import ReplyStream

MAX_TOKENS = 4096  # includes thinking
CONNECT_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class CallContext:
    """What the model calls for one request have in common."""

    principal: Principal
    deadline: float  # a value of time.monotonic()
    cancel_event: threading.Event | None = None
    lease_token: UUID | None = None  # of a queued question; erasing or editing it revokes the token
    usage: Usage = field(default_factory=Usage)  # the total of the calls so far


@dataclass
class ClaudeClient:
    """Thread-safe. Construct it with `create_claude_client`."""

    api_key: str = field(repr=False)
    settings: Settings
    database: Database
    breaker: CircuitBreaker
    limits: ClaudeLimits
    _sdk: "Anthropic | None" = field(default=None, init=False)
    _sdk_lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def load_sdk(self) -> "Anthropic":
        """Return the SDK's client. Calls through it bypass the rate limits and the breaker."""
        from anthropic import Anthropic

        with self._sdk_lock:
            # The SDK's own retries would obey any Retry-After, however long the user must wait.
            self._sdk = self._sdk or Anthropic(
                api_key=self.api_key, base_url=self.settings.anthropic_base_url, max_retries=0
            )
            return self._sdk

    def close(self) -> None:
        if self._sdk:
            self._sdk.close()

    def build_model_arguments(self, *, is_fast: bool = False) -> dict[str, Any]:
        """If `is_fast` is true, the model thinks as little as it can."""
        model = self.settings.model
        arguments: dict[str, Any] = {"model": model, "max_tokens": MAX_TOKENS}
        if not model.startswith("claude-haiku-4"):  # has no effort parameter
            arguments["output_config"] = {"effort": "low" if is_fast else self.settings.effort}
        if is_fast and model.startswith("claude-haiku"):  # larger models reject this
            arguments["thinking"] = {"type": "disabled"}
        return arguments

    def create_context(self, principal: Principal) -> CallContext:
        """Return a context for calls outside an answer, with the deadline of one answer."""
        self.load_sdk()  # the import must not count against the deadline
        return CallContext(principal, time.monotonic() + self.settings.answer_seconds)

    def check_rate_limits(self, context: CallContext, reserved_call_count: int = 0) -> None:
        """Count one call against the limits. Call this before each `stream_reply`.

        Raises `ForbiddenError` unless the limits allow this call and `reserved_call_count` more,
        and `ServiceUnavailableError` if the circuit is open or the database is unavailable.
        """
        self.breaker.raise_if_open()
        try:
            with self.database.transaction() as connection:
                rate_limits.consume_quota(
                    connection,
                    self.settings,
                    context.principal.user_id,
                    context.lease_token,
                    reserved_call_count,
                )
        except ServiceUnavailableError as error:
            # The original message names the database server, and users read this one.
            raise ClaudeError(N_("the database is out of reach")) from error

    @contextmanager
    def stream_reply(self, context: CallContext, **request: Any) -> Iterator["ReplyStream"]:
        """Stream the reply to `request`, which holds arguments of the Messages API.

        Raises `ClaudeError` unless the reply is complete when the block ends. The tokens that
        Claude reported are added to `context.usage` in either case.
        """
        import httpx2

        from kb.llm import sdk_errors
        from kb.llm.reply_stream import ReplyStream, StreamError

        start_timeout = min(self.limits.start_timeout_seconds, self.settings.answer_seconds)
        remaining_seconds = max(0.1, context.deadline - time.monotonic())
        request = self.build_model_arguments() | request
        request["timeout"] = httpx2.Timeout(
            remaining_seconds, connect=min(remaining_seconds, CONNECT_TIMEOUT_SECONDS)
        )
        started_at = time.time()
        manager = self.load_sdk().messages.stream(**request)
        start_deadline = min(context.deadline, time.monotonic() + start_timeout)
        stream = ReplyStream(manager, start_deadline, context.deadline, context.cancel_event)
        try:
            yield stream
            stream.get_final_message()
        except StreamError as error:
            raise sdk_errors.record_failure(
                self.breaker,
                error.__cause__,
                started_at=started_at,
                is_near_deadline=remaining_seconds <= start_timeout / 2,
                has_started=stream.message is not None,
                retry_delay_seconds=self.limits.retry_delay_seconds,
            ) from error.__cause__
        finally:
            stream.close()
            usage = _compute_usage(self.settings.model, stream.message)
            context.usage.add(usage)
            record_model_call(usage)
        self.breaker.record_success()

    def complete_prompt(
        self,
        system: str,
        prompt: str,
        context: CallContext,
        *,
        schema: dict[str, Any] | None = None,
    ) -> str:
        """Return the full reply to one prompt, with no tools. With `schema`, the reply is JSON.

        Raises `ServiceUnavailableError` if there is no complete reply, and `ForbiddenError` if
        the principal of `context` has reached a rate limit.
        """
        self.check_rate_limits(context)
        arguments = self.build_model_arguments()
        if schema:
            output_format = {"type": "json_schema", "schema": schema}
            arguments.setdefault("output_config", {})["format"] = output_format
        return self.fetch_reply_text(context, system, prompt, **arguments)

    def fetch_reply_text(
        self, context: CallContext, system: str, prompt: str, **arguments: Any
    ) -> str:
        """Like `complete_prompt`, for a caller that has called `check_rate_limits`."""
        messages = [{"role": "user", "content": prompt}]
        with self.stream_reply(context, system=system, messages=messages, **arguments) as stream:
            message = stream.get_final_message()
        if message.stop_reason != "end_turn":
            raise ClaudeError(N_("Claude did not finish its reply"))
        return extract_text(message)


def create_claude_client(
    settings: Settings, database: Database, breaker: CircuitBreaker, limits: ClaudeLimits
) -> ClaudeClient | None:
    """Return a client, or None if Claude is not configured."""
    if not (api_key := settings.anthropic_api_key):
        return None
    return ClaudeClient(api_key.get_secret_value(), settings, database, breaker, limits)


def build_assistant_turn(message: "Message") -> dict[str, Any]:
    """Convert a reply for the next request. The API may return blank text, but rejects it."""
    blocks = [
        block.model_copy(update={"text": sanitize_text(block.text)})
        if block.type == "text"
        else block
        for block in message.content
    ]
    content = [block for block in blocks if block.type != "text" or block.text.strip()]
    return {"role": message.role, "content": content}


def extract_text(message: "Message") -> str:
    return sanitize_text("".join(block.text for block in message.content if block.type == "text"))


def _compute_usage(model: str, message: "Message | None") -> Usage:
    reported = message.usage if message else None
    if reported is None:
        return Usage()
    usage = Usage(
        input_tokens=reported.input_tokens,
        output_tokens=reported.output_tokens,
        cache_read_tokens=reported.cache_read_input_tokens or 0,
        cache_write_tokens=reported.cache_creation_input_tokens or 0,
    )
    return usage.model_copy(update={"cost": compute_cost(model, usage)})
