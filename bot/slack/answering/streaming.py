"""Streaming of an answer to Slack. After any error, `ChannelReply` delivers it instead."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from slack_sdk.errors import SlackApiError

from bot.slack.answering.delivery import ChannelReply
from bot.slack.api.client import SlackRateLimitError, SlackUnavailableError, get_error_code
from bot.slack.rendering.blocks import truncate_text
from bot.slack.rendering.markdown import (
    MAX_PAGE_LENGTH,
    extract_text_without_urls,
    get_stable_prefix,
    is_within_message_limits,
    sanitize_markdown,
)
from bot.slack.rendering.messages import SlackMessage, build_notice
from kb.answer.types import ProgressEvent, StatusEvent, TextDeltaEvent
from kb.core.i18n import _

log = logging.getLogger(__name__)

StreamChunk = dict[str, Any]


class StreamStoppedError(Exception):
    """A user pressed Slack's stop button on the stream."""


class AnswerStream:
    """A streamed message whose text is always a sanitized prefix of the answer.

    A mention or URL that spans two deltas is therefore sanitized like one in a single delta.
    """

    def __init__(self, reply: ChannelReply, min_append_interval_seconds: float) -> None:
        self._reply, self._min_append_interval_seconds = reply, min_append_interval_seconds
        self.recipient_team_id: str | None = None  # set once the user is authorized
        self._is_usable = not reply.question.replies and not reply.question.pending_delivery
        self._message_ts: str | None = None
        self._received_text = ""
        self._sent_text = ""
        self._next_append_at = 0.0
        self._task_count = 0
        self._running_tasks: list[StreamChunk] = []

    def handle_event(self, event: ProgressEvent) -> None:
        """Show `event` in the stream. Raises `StreamStoppedError` if a user has stopped it."""
        if not self._is_usable:
            return
        if isinstance(event, TextDeltaEvent):
            self._received_text += event.text
            if time.monotonic() >= self._next_append_at:
                self._show_text(event.links)
        elif isinstance(event, StatusEvent):
            self._show_status(event.text)
        else:
            self._retract_text()

    def finish(self, messages: list[SlackMessage]) -> None:
        """Complete the stream with the first of `messages` if possible, and deliver the rest."""
        first_block, *trailing_blocks = messages[0].blocks
        text = first_block["text"] if first_block["type"] == "markdown" else None
        delivered_count = 0
        if self._message_ts and self._is_usable and text and text.startswith(self._sent_text):
            with self._disable_on_error():
                self._reply.client.chat_stopStream(
                    channel=self._reply.channel_id,
                    ts=self._message_ts,
                    chunks=self._build_chunks(text) or None,
                    blocks=trailing_blocks or None,
                    metadata=self._reply.metadata,
                )
                self._reply.lease.end_delivery()
                delivered_count = 1
        self._reply.deliver(messages, start_index=delivered_count)

    def _show_text(self, allowed_urls: frozenset[str]) -> None:
        prefix = self._received_text[:MAX_PAGE_LENGTH]
        # The first delta is sent immediately, even though its last word may be incomplete.
        text = sanitize_markdown(
            get_stable_prefix(prefix if self._sent_text else f"{prefix} "), allowed_urls
        )
        if (
            len(text) > len(self._sent_text)
            and text.startswith(self._sent_text)
            and is_within_message_limits(text)
        ):
            self._next_append_at = time.monotonic() + self._min_append_interval_seconds
            if self._send_chunks(self._build_chunks(text)):
                self._sent_text, self._running_tasks = text, []

    def _show_status(self, status: str) -> None:
        self._task_count += 1
        title = truncate_text(extract_text_without_urls(status).replace("<", "‹"), 200) or _(
            "Working"
        )
        task = {"type": "task_update", "id": f"task-{self._task_count}", "title": title}
        if self._send_chunks(
            [*self._build_chunks(self._sent_text), task | {"status": "in_progress"}]
        ):
            self._running_tasks = [task]

    def _retract_text(self) -> None:
        self._received_text = ""
        if self._sent_text:
            self._is_usable = False
            with self._disable_on_error():
                self._reply.deliver([build_notice(_("Still working on it…"))])

    def _build_chunks(self, text: str) -> list[StreamChunk]:
        completed_tasks = [task | {"status": "complete"} for task in self._running_tasks]
        new_text = text[len(self._sent_text) :]
        return (
            [*completed_tasks, {"type": "markdown_text", "text": new_text}]
            if new_text
            else completed_tasks
        )

    def _send_chunks(self, chunks: list[StreamChunk]) -> bool:
        """Return whether `chunks` were sent. If not, the next call includes their text."""
        with self._disable_on_error():
            if self._message_ts is None:
                self._start_stream(chunks)
                return True
            with suppress(SlackRateLimitError):
                self._reply.client.chat_appendStream(
                    channel=self._reply.channel_id, ts=self._message_ts, chunks=chunks
                )
                return True
        return False

    def _start_stream(self, chunks: list[StreamChunk]) -> None:
        lease = self._reply.lease
        lease.begin_delivery("stream")
        try:
            self._message_ts = self._reply.client.chat_startStream(
                channel=self._reply.channel_id,
                thread_ts=lease.question.thread_ts or "",
                recipient_user_id=lease.question.user_id,
                recipient_team_id=self.recipient_team_id,
                chunks=chunks,
            )["ts"]
        except (SlackRateLimitError, SlackApiError):
            lease.end_delivery()
            raise
        lease.add_reply(self._message_ts)

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except (SlackApiError, SlackUnavailableError) as error:
            cause = (
                get_error_code(error) if isinstance(error, SlackApiError) else type(error).__name__
            )
            if cause == "stopped_by_user":
                raise StreamStoppedError from error
            log.info("streaming was abandoned", extra={"cause": cause})
            self._is_usable = False
