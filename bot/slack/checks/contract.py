"""Checks of the assumptions that the bot and the tests' fake make about the real Slack.

The probe posts one thread of test messages, with no knowledge base content, and deletes it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from bot.slack.api.client import SlackClient, SlackUnavailableError, get_error_code
from bot.slack.rendering.answer_controls import build_helpdesk_blocks
from kb.core.settings import Settings
from kb.health.results import Check, CheckResult

LIVE_CHECK = Check("Slack, live")

PROBE_TEXT = "A test by aem-kb doctor. It will be gone in a moment."
PROBE_METADATA = {"event_type": "aem_kb_doctor", "event_payload": {"probe": "1"}}
PROBE_TASK_CHUNK = {"type": "task_update", "id": "probe", "title": "Testing", "status": "complete"}
NULL_QUESTION_ID = UUID(int=0)
MAX_MARKDOWN_LENGTH = 12_000


def probe_slack(
    client: SlackClient, settings: Settings, channel: str | None
) -> Iterator[CheckResult]:
    if channel is None:
        yield LIVE_CHECK.report_off(
            "Posting and streaming were not checked.",
            "Pass --channel with the id of a channel that the bot is in.",
        )
        return
    probe = _SlackProbe(client, channel)
    try:
        yield from probe.run(next(iter(settings.curators), None))
    except SlackApiError as error:
        yield LIVE_CHECK.report_problem(
            f"Slack rejected a test call in {channel} ({get_error_code(error)}).",
            "Check the channel's id, invite the bot to it, and fix any problem above.",
        )
    finally:
        probe.delete_messages()


class _SlackProbe:
    def __init__(self, client: SlackClient, channel: str) -> None:
        self._client, self._channel = client, channel
        self._posted_timestamps: list[str] = []  # the first is the thread's parent

    def run(self, curator_id: str | None) -> Iterator[CheckResult]:
        identity = self._client.auth_test()
        channel = self._client.conversations_info(channel=self._channel)["channel"]
        user_id = curator_id or channel.get("creator") or identity["user_id"]
        user = self._client.users_info(user=user_id)["user"]
        yield LIVE_CHECK.check_assumption(
            "It identifies guests and externally shared channels.",
            "is_restricted" in user and "team_id" in user and "is_ext_shared" in channel,
            "The bot may be unable to deny access to guests and external users.",
        )
        self._record_message(self._client.chat_postMessage(channel=self._channel, text=PROBE_TEXT))
        yield self._check_status()
        yield from self._check_posting()
        yield from self._check_streaming(user_id, user.get("team_id") or identity["team_id"])

    def _check_status(self) -> CheckResult:
        def set_and_reset_status() -> None:
            for status in ("processing", "active"):
                self._client.agents_sessions_setStatus(
                    channel_id=self._channel, thread_ts=self._posted_timestamps[0], status=status
                )

        error_code = _get_call_error_code(set_and_reset_status)
        return LIVE_CHECK.check_assumption(
            "It shows the bot's status in a thread.",
            not error_code,
            f"Slack returned {error_code}, so the bot will use a reaction instead.",
        )

    def _check_posting(self) -> Iterator[CheckResult]:
        error_code = _get_call_error_code(lambda: self._post_reply(MAX_MARKDOWN_LENGTH))
        yield LIVE_CHECK.check_assumption(
            f"It accepts {MAX_MARKDOWN_LENGTH:,} characters of Markdown with an answer's buttons.",
            not error_code,
            f"Slack returned {error_code}, so answers may fail to post.",
        )
        yield self._check_metadata("posted")
        too_long_error_code = _get_call_error_code(
            lambda: self._post_reply(MAX_MARKDOWN_LENGTH + 1)
        )
        yield LIVE_CHECK.check_rejection("longer Markdown", bool(too_long_error_code))

    def _check_streaming(self, user_id: str, team_id: str) -> Iterator[CheckResult]:
        client, chunks = self._client, [{"type": "markdown_text", "text": PROBE_TEXT}]
        error_code = _get_call_error_code(
            lambda: self._record_message(
                client.chat_startStream(
                    channel=self._channel,
                    thread_ts=self._posted_timestamps[0],
                    chunks=chunks,
                    recipient_user_id=user_id,
                    recipient_team_id=team_id,
                )
            )
        )
        yield LIVE_CHECK.check_assumption(
            "It streams into a thread.",
            not error_code,
            f"Slack returned {error_code}, so answers will arrive whole. Some plans lack streams.",
        )
        if error_code:
            return
        stream: dict[str, Any] = {"channel": self._channel, "ts": self._posted_timestamps[-1]}
        client.chat_appendStream(**stream, chunks=[PROBE_TASK_CHUNK, *chunks])
        update_error_code = _get_call_error_code(
            lambda: client.chat_update(**stream, text=PROBE_TEXT)
        )
        yield LIVE_CHECK.check_rejection(
            "an edit of an open stream", update_error_code == "streaming_state_conflict"
        )
        client.chat_stopStream(
            **stream, blocks=build_helpdesk_blocks(NULL_QUESTION_ID), metadata=PROBE_METADATA
        )
        yield self._check_metadata("streamed")
        append_error_code = _get_call_error_code(
            lambda: client.chat_appendStream(**stream, chunks=chunks)
        )
        yield LIVE_CHECK.check_rejection(
            "text for a stopped stream", append_error_code == "message_not_in_streaming_state"
        )
        yield LIVE_CHECK.check_assumption(
            "A stopped stream accepts buttons, and can be replaced.",
            not _get_call_error_code(
                lambda: client.chat_update(
                    **stream, text=PROBE_TEXT, blocks=_build_answer_blocks(100)
                )
            ),
            "The mode buttons will not work on streamed answers.",
        )

    def _post_reply(self, character_count: int) -> None:
        self._record_message(
            self._client.chat_postMessage(
                channel=self._channel,
                thread_ts=self._posted_timestamps[0],
                text=PROBE_TEXT,
                blocks=_build_answer_blocks(character_count),
                metadata=PROBE_METADATA,
            )
        )

    def _check_metadata(self, kind: str) -> CheckResult:
        thread = self._client.conversations_replies(
            channel=self._channel, ts=self._posted_timestamps[0], include_all_metadata=True
        )
        metadata_by_ts = {message["ts"]: message.get("metadata") for message in thread["messages"]}
        return LIVE_CHECK.check_assumption(
            f"A {kind} message's metadata can be read back.",
            metadata_by_ts.get(self._posted_timestamps[-1]) == PROBE_METADATA,
            "After a crash, a question may be answered twice.",
        )

    def _record_message(self, response: SlackResponse) -> None:
        self._posted_timestamps.append(response["ts"])

    def delete_messages(self) -> None:
        for ts in reversed(self._posted_timestamps):
            with suppress(SlackApiError, SlackUnavailableError):
                self._client.chat_delete(channel=self._channel, ts=ts)


def _build_answer_blocks(character_count: int) -> list[dict[str, Any]]:
    text = (f"{PROBE_TEXT} " * character_count)[:character_count]
    return [{"type": "markdown", "text": text}, *build_helpdesk_blocks(NULL_QUESTION_ID)]


def _get_call_error_code(call: Callable[[], object]) -> str | None:
    """Run `call`, and return Slack's error code, or None if it succeeds."""
    try:
        call()
    except SlackApiError as error:
        return get_error_code(error)
    return None
