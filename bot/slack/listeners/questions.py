"""The listeners for questions. Each submits a write and returns, since Slack is waiting."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from slack_bolt import Ack, App
from slack_sdk.errors import SlackApiError

from bot.slack.answering.attachments import QuestionAttachments
from bot.slack.answering.intents import can_be_question, classify_intent
from bot.slack.answering.preconditions import is_unsolicited
from bot.slack.answering.worker_pool import AnswerWorkerPool
from bot.slack.api import conversations, ephemeral
from bot.slack.api.client import SlackUnavailableError
from bot.slack.api.conversations import Payload
from bot.slack.context import SlackContext
from bot.slack.listeners.question_changes import QuestionChangeHandler
from bot.slack.listeners.write_queue import WriteQueue
from bot.slack.rendering.blocks import decode_markup, unescape_mrkdwn
from bot.slack.rendering.help import build_suggested_prompts
from kb.answer.acknowledgements import is_acknowledgement, is_agreement
from kb.answer.question_log import (
    EntryPoint,
    StoredQuestion,
    has_user_started_thread,
    is_reply_to_clarification,
)
from kb.core.errors import ForbiddenError
from kb.core.i18n import _

_USER_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")


class QuestionListeners:
    """Turns mentions, messages, commands and shortcuts into stored questions."""

    def __init__(
        self, slack_context: SlackContext, write_queue: WriteQueue, pool: AnswerWorkerPool
    ) -> None:
        self._slack_context, self._application = slack_context, slack_context.application
        self._write_queue, self._pool = write_queue, pool
        self._change_handler = QuestionChangeHandler(slack_context, pool)
        self._mention_pattern = re.compile(
            rf"<@{slack_context.authorizer.bot_user_id}(?:\|[^>]*)?>[,:]?"
        )

    def register(self, app: App) -> None:
        app.event("app_mention")(self.handle_mention)
        app.event("message")(self.handle_message)
        app.event("agent_session_stopped")(self.handle_session_stopped)
        app.command("/aem")(self.handle_command)
        app.message_shortcut("ask_about_message")(self.handle_shortcut)
        chat_tab_matchers = [lambda event: event.get("tab") == "messages"]
        app.event("app_home_opened", chat_tab_matchers)(self.handle_chat_opened)

    def handle_mention(self, event: Payload, body: Payload) -> None:
        if _is_user_message(event):
            self._submit_message("mention", event, body)

    def handle_message(self, event: Payload, body: Payload) -> None:
        if deleted_ts := _get_deleted_ts(event):
            channel_id = event["channel"]
            thread_ts = (event.get("previous_message") or {}).get("thread_ts", deleted_ts)
            event_ts = _get_event_ts(event)
            erase = partial(
                self._change_handler.erase_question, channel_id, deleted_ts, thread_ts, event_ts
            )
            self._write_queue.submit(f"{channel_id}:{thread_ts}", erase, deleted_ts)
        elif event.get("subtype") == "message_changed":
            self._handle_edit(event, body)
        elif _is_user_message(event) and (entry_point := self._classify_entry_point(event)):
            self._submit_message(entry_point, event, body)

    def handle_session_stopped(self, event: Payload) -> None:
        stop = partial(self._change_handler.stop_answers, event)
        self._write_queue.submit(f"{event['channel']}:{event['thread_ts']}", stop, event)

    def handle_command(self, ack: Ack, command: Payload) -> None:
        attachments = QuestionAttachments()
        # A command's text has no markup (`should_escape` is off), so `<div>` is literal text.
        text = attachments.mask_text(unescape_mrkdwn(command.get("text") or "").strip())
        question = StoredQuestion(
            key=command["trigger_id"],
            entry_point="command",
            user_id=command["user_id"],
            channel_id=command["channel_id"],
            response_url=command["response_url"],
            text=text,
            attachments=attachments.model_dump(),
        )
        # Before queueing, so that the handler reuses any lookup of the user that this causes.
        acknowledgement = _("Looking into it…") if classify_intent(text)[0] == "question" else ""
        is_queued = threading.Event()

        def enqueue_command() -> None:
            if self._pool.enqueue_question(question):
                is_queued.set()

        self._submit_write(question, enqueue_command)
        ack(acknowledgement if is_queued.is_set() else "")

    def handle_shortcut(self, ack: Ack, shortcut: Payload) -> None:
        question = self._build_question(
            shortcut["message"],
            QuestionAttachments(),
            key=shortcut["trigger_id"],
            entry_point="shortcut",
            user_id=shortcut["user"]["id"],
            channel_id=shortcut["channel"]["id"],
            response_url=shortcut["response_url"],
        )
        self._submit_write(question, partial(self._pool.enqueue_question, question))
        ack()

    def handle_chat_opened(self, event: Payload) -> None:
        def set_suggested_prompts() -> None:
            # Some Slack plans have no agent features.
            with suppress(SlackApiError, SlackUnavailableError):
                self._slack_context.client.assistant_threads_setSuggestedPrompts(
                    channel_id=event["channel"], prompts=build_suggested_prompts()
                )

        self._slack_context.background_executor.try_submit(set_suggested_prompts, event)

    def _submit_write(self, question: StoredQuestion, write: Callable[[], object]) -> None:
        reply_target = (
            None if is_unsolicited(question) else ephemeral.ReplyTarget.from_question(question)
        )
        payload = (question.text, question.attachments)
        # A follow-up, edit, deletion or stop must not overtake the question that it refers to.
        key = f"{question.channel_id}:{question.thread_ts or question.key}"
        self._write_queue.submit(key, write, payload, reply_target)

    def _classify_entry_point(self, message: Payload) -> EntryPoint | None:
        """A `follow_up` is only a candidate, which `_enqueue_follow_up` checks in the database."""
        text, channel_id = message.get("text") or "", message["channel"]
        thread_ts: str = message.get("thread_ts") or message["ts"]
        if message.get("channel_type") == "im":
            return "dm"
        if message.get("channel_type") == "mpim" and self._mention_pattern.search(text):
            return "mention"  # a group message may send no `app_mention`
        if "<@" in text:
            return None  # a mention of the bot also arrives as `app_mention`
        if thread_ts == message["ts"]:
            is_auto = channel_id in self._application.settings.auto_channels
            return "auto" if is_auto and (can_be_question(text) or not text) else None
        return None if _is_bare_acknowledgement(message) and not is_agreement(text) else "follow_up"

    def _submit_message(self, entry_point: EntryPoint, message: Payload, envelope: Payload) -> None:
        question = self._parse_message(entry_point, message, envelope)
        channel_id, ts, thread_ts = message["channel"], message["ts"], question.thread_ts or ""
        version_ts = message.get("edited", {}).get("ts", ts)
        enqueue: Callable[[StoredQuestion], object] = self._pool.enqueue_question
        if entry_point == "follow_up":
            enqueue = partial(
                self._enqueue_follow_up, requires_clarification=_is_bare_acknowledgement(message)
            )
        elif entry_point == "mention" and message.get("edited"):
            enqueue = self._enqueue_edited_mention

        def enqueue_current_version() -> None:
            if not self._change_handler.is_outdated(channel_id, ts, version_ts):
                enqueue(question)
            elif current_message := conversations.fetch_message(
                self._slack_context.client, channel_id, thread_ts, ts
            ):
                enqueue(self._parse_message(entry_point, current_message, envelope))

        self._submit_write(question, enqueue_current_version)

    def _enqueue_follow_up(self, question: StoredQuestion, *, requires_clarification: bool) -> None:
        """If `requires_clarification`, only a reply to a clarifying question is queued."""
        thread = question.user_id or "", question.channel_id or "", question.thread_ts or ""
        with self._application.database.connect() as connection:
            if not (
                (not requires_clarification and has_user_started_thread(connection, *thread))
                or is_reply_to_clarification(connection, question)
            ):
                return
        try:
            self._pool.enqueue_question(question)
        except ForbiddenError as error:
            reply_target = ephemeral.ReplyTarget.from_question(question)
            self._slack_context.background_executor.try_submit(
                partial(ephemeral.notify_user, self._slack_context.client, reply_target, str(error))
            )

    def _enqueue_edited_mention(self, question: StoredQuestion) -> None:
        if not self._pool.enqueue_question(question):
            self._change_handler.replace_text(question)
            if requeued := self._application.question_queue.requeue_as_mention(question):
                self._pool.verify_leases()
                self._pool.notify_queued(requeued)

    def _handle_edit(self, event: Payload, envelope: Payload) -> None:
        previous_message = event.get("previous_message") or {}
        event_ts = _get_event_ts(event)
        message = event["message"] | {"channel": event["channel"], "edited": {"ts": event_ts}}
        is_own_message = message.get("user") == self._slack_context.authorizer.bot_user_id
        if is_own_message or not _has_changed_content(previous_message, message):
            return
        had_mention = not previous_message or self._mention_pattern.search(
            previous_message.get("text") or ""
        )
        adds_mention = not had_mention and self._mention_pattern.search(message.get("text") or "")
        if adds_mention and event.get("channel_type") == "mpim" and _is_user_message(message):
            self._submit_message("mention", message, envelope)
        question = self._parse_message("auto", message, envelope)
        self._submit_write(question, partial(self._change_handler.apply_edit, question, event_ts))

    def _parse_message(
        self, entry_point: EntryPoint, message: Payload, envelope: Payload
    ) -> StoredQuestion:
        attachments = QuestionAttachments(
            event_is_ext_shared=envelope.get("is_ext_shared_channel"),
            has_bot_id=bool(message.get("bot_id")),
        )
        return self._build_question(
            message,
            attachments,
            key=f"{message['channel']}:{message['ts']}",
            entry_point=entry_point,
            user_id=message.get("user"),
            channel_id=message["channel"],
            audience="channel",
        )

    def _build_question(
        self, message: Payload, attachments: QuestionAttachments, **fields: Any
    ) -> StoredQuestion:
        raw_text = message.get("text") or ""
        if self._mention_pattern.search(raw_text):
            text = decode_markup(self._mention_pattern.sub("", raw_text))
        else:
            text = conversations.extract_message_text(message)
        attachments.add_message(message)
        return StoredQuestion(
            text=attachments.mask_text(text),
            attachments=attachments.model_dump(),
            message_ts=message["ts"],
            thread_ts=message.get("thread_ts", message["ts"]),
            **fields,
        )


def _is_user_message(event: Payload) -> bool:
    """Ignore `bot_id`, which a user who posts through an app also has. Authorization checks it."""
    has_user = event.get("user") not in (None, "USLACKBOT")
    return has_user and event.get("subtype") in _USER_MESSAGE_SUBTYPES


def _is_bare_acknowledgement(message: Payload) -> bool:
    has_attachments = message.get("files") or message.get("attachments")
    return not has_attachments and is_acknowledgement(message.get("text") or "")


def _get_event_ts(event: Payload) -> str:
    return str(event.get("event_ts") or f"{time.time():.6f}")


def _has_changed_content(previous_message: Payload, message: Payload) -> bool:
    """Slack also reports a new link preview or reply count as a change."""
    attachments = message.get("attachments") or ()
    return (
        previous_message.get("text") != message.get("text")
        or previous_message.get("files") != message.get("files")
        or any(
            attachment not in attachments
            for attachment in previous_message.get("attachments") or ()
        )
    )


def _get_deleted_ts(event: Payload) -> str | None:
    """Return the ts of a deleted message. One that has replies is changed into a tombstone."""
    message = event.get("message") or {}
    return message["ts"] if message.get("subtype") == "tombstone" else event.get("deleted_ts")
