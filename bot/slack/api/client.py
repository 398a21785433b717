"""The Web API client. It never sleeps for a rate limit and never retries a call."""

import json
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from bot.slack.api.transport import build_opener
from bot.slack.rendering.mrkdwn import downgrade_blocks
from kb.core.errors import ServiceUnavailableError
from kb.core.i18n import _
from kb.core.limits import SlackLimits

_TRANSIENT_ERROR_CODES = {"fatal_error", "internal_error", "request_timeout", "service_unavailable"}


class SlackUnavailableError(ServiceUnavailableError):
    """The call failed transiently, and may or may not have taken effect."""

    def __init__(self, retry_after_seconds: float = 2.0) -> None:
        super().__init__()
        self.retry_after_seconds = retry_after_seconds

    def __str__(self) -> str:
        # Not in the constructor: translating can call Slack, which has just failed.
        return _("Slack is busy or out of reach. Try again in a minute.")


class SlackRateLimitError(SlackUnavailableError):
    """The call was rate limited and had no effect."""


def get_error_code(error: SlackApiError) -> str:
    return str(error.response.get("error"))


@contextmanager
def ignore_slack_errors(*error_codes: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        if get_error_code(error) not in error_codes:
            raise


class SlackClient(WebClient):
    """Raises `SlackUnavailableError` for a transient error and `SlackApiError` for a rejection."""

    def __init__(
        self, token: str, base_url: str, timeout_seconds: int = SlackLimits.api_timeout_seconds
    ) -> None:
        context = ssl.create_default_context()  # shared, so that certificates are loaded once
        super().__init__(
            token,
            base_url=base_url,
            timeout=timeout_seconds,
            ssl=context,
            retry_handlers=[],  # the default retries a lost connection, which can post twice
        )
        self.opener = build_opener(context, self.proxy, timeout_seconds)
        self._rate_limited_until: dict[str, float] = {}

    def respond(self, response_url: str, body: dict[str, Any]) -> bool:
        """Reply to a command or action. Return False if the URL has expired or rejects `body`."""
        status = self._post_response(response_url, body)
        # Slack's webhooks are known to reject newer block types, and to do so with a 500.
        blocks = body.get("blocks", [])
        if status in (400, 500) and (basic_blocks := list(downgrade_blocks(blocks))) != blocks:
            status = self._post_response(response_url, body | {"blocks": basic_blocks})
        return status == 200

    def _post_response(self, response_url: str, body: dict[str, Any]) -> int:
        headers = {"Content-Type": "application/json;charset=utf-8"}
        request = Request(response_url, json.dumps(body).encode(), headers)
        try:
            with self.opener.open(request, timeout=self.timeout) as response:
                return int(response.status)
        except HTTPError as error:
            error.close()
            if error.code == 429:
                raise SlackRateLimitError(_parse_retry_after(dict(error.headers))) from error
            if error.code > 500:
                raise SlackUnavailableError from error
            return error.code
        except (OSError, HTTPException) as error:
            raise SlackUnavailableError from error

    def _perform_urllib_http_request_internal(self, url: str, req: Request) -> dict[str, Any]:
        """The SDK has no public hook for its transport, whose timeout applies to each read."""
        with self.opener.open(req, timeout=self.timeout) as response:
            body = response.read().decode(response.headers.get_content_charset() or "utf-8")
            return {"status": response.status, "headers": response.headers, "body": body}

    def api_call(self, api_method: str, **request: Any) -> SlackResponse:
        # Posting is limited per channel, other calls per method.
        rate_limit_key = (
            request["json"]["channel"] if api_method == "chat.postMessage" else api_method
        )
        retry_after_seconds = self._rate_limited_until.get(rate_limit_key, 0) - time.monotonic()
        if retry_after_seconds > 0:
            raise SlackRateLimitError(retry_after_seconds)
        try:
            return super().api_call(api_method, **request)
        except SlackApiError as error:
            response = error.response
            if response.status_code == 429:
                retry_after_seconds = _parse_retry_after(response.headers)
                self._rate_limited_until[rate_limit_key] = time.monotonic() + retry_after_seconds
                raise SlackRateLimitError(retry_after_seconds) from error
            if response.status_code >= 500 or get_error_code(error) in _TRANSIENT_ERROR_CODES:
                raise SlackUnavailableError from error
            raise
        except (OSError, HTTPException) as error:
            raise SlackUnavailableError from error


def _parse_retry_after(headers: dict[str, Any]) -> float:
    return float(headers.get("Retry-After") or headers.get("retry-after") or 1)
