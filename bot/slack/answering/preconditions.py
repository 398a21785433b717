"""Checks that decide whether a stored question gets a reply."""

from dataclasses import dataclass
from functools import partial

from slack_sdk.errors import SlackApiError

from bot.slack.answering.attachments import QuestionAttachments
from bot.slack.api import conversations
from bot.slack.api.authorization import AuthorizationUnavailableError, Authorizer, SlackUser
from bot.slack.api.client import SlackClient, SlackUnavailableError
from bot.slack.api.executor import BoundedExecutor
from kb.answer.question_log import StoredQuestion, is_reply_to_clarification
from kb.answer.question_queue import Lease
from kb.answer.triage import MessageTriage, UnsolicitedMessage
from kb.core.errors import ForbiddenError
from kb.core.i18n import N_, _
from kb.core.identity import Principal
from kb.storage.database import Database

# How long a question is postponed while Slack cannot return its user, channel or thread.
SLACK_LOOKUP_TIMEOUT_SECONDS = 180
QUESTION_EDITED_MESSAGE = N_(
    "The question was edited, so that answer is no longer stored. Please ask again."
)
_POSTING_RESTRICTED_MESSAGE = N_(
    "Posting is restricted in this channel, so I cannot share the answer for you."
)


class NotAddressedError(Exception):
    """The message was not addressed to the bot, so it is discarded without a reply."""


@dataclass(frozen=True)
class Authorization:
    user: SlackUser
    is_private: bool


def is_unsolicited(question: StoredQuestion) -> bool:
    """Return whether the user neither addressed the bot nor clicked one of its buttons."""
    return question.entry_point in ("auto", "follow_up") and not question.rerun_of


def is_addressed_to_bot(database: Database, question: StoredQuestion) -> bool:
    """Return whether the question is solicited, or replies to the bot's clarifying question."""
    if not is_unsolicited(question):
        return True
    if question.entry_point != "follow_up":
        return False
    with database.connect() as connection:
        return is_reply_to_clarification(connection, question)


def can_show_status_before_authorization(question: StoredQuestion) -> bool:
    """Return whether a status may be shown while the question waits for a worker thread."""
    attachments = QuestionAttachments.from_question(question)
    return not is_unsolicited(question) and not attachments.event_is_ext_shared


def authorize_question(
    authorizer: Authorizer, executor: BoundedExecutor, question: StoredQuestion
) -> Authorization:
    """Authorize the user and, concurrently on `executor`, the channel of a public reply.

    Raises `ForbiddenError` if either is denied, and `NotAddressedError` if a bot asked.
    """
    user_id, channel_id = question.user_id or "", question.channel_id or ""
    attachments = QuestionAttachments.from_question(question)
    use_cache = not (question.rerun_of or question.shared_at)  # every click is checked afresh
    if question.shared_at and not question.answer:  # a new answer would be posted unreviewed
        raise ForbiddenError(_(QUESTION_EDITED_MESSAGE))
    if attachments.has_bot_id and authorizer.get_user(user_id, use_cache=True).is_bot:
        raise NotAddressedError
    if question.audience == "asker" or question.entry_point == "dm":
        return Authorization(
            authorizer.authorize_user(user_id, use_cache=use_cache), is_private=True
        )
    channel_future = executor.submit(
        partial(
            authorizer.authorize_channel,
            channel_id,
            use_cache=use_cache,
            event_is_ext_shared=attachments.event_is_ext_shared if use_cache else None,
        )
    )
    user = authorizer.authorize_user(user_id, channel_id, use_cache=use_cache)
    channel = channel_future.result()
    # Neither `response_url` nor the bot's own token applies the user's posting permissions.
    is_share = question.entry_point in ("command", "shortcut")
    if is_share and not channel.can_user_post(user, is_in_thread=bool(question.thread_ts)):
        raise ForbiddenError(_(_POSTING_RESTRICTED_MESSAGE))
    return Authorization(user, channel.is_private)


def read_thread_history(
    client: SlackClient, authorizer: Authorizer, question: StoredQuestion, *, is_addressed: bool
) -> list[conversations.ThreadMessage] | None:
    """Return the thread's messages before the question, or None if the thread is unreadable.

    Unless `is_addressed`, raises `NotAddressedError` if the thread is unreadable or includes other
    users. Raises `SlackUnavailableError` while the question can still be postponed.
    """
    if not question.thread_ts or question.thread_ts == question.message_ts:
        return []
    thread = None
    try:
        thread = conversations.read_thread(
            client, question.channel_id or "", question.thread_ts, before_ts=question.message_ts
        )
    except SlackUnavailableError:
        if question.wait_seconds < SLACK_LOOKUP_TIMEOUT_SECONDS:
            raise
    except SlackApiError:
        pass  # for example, a shortcut in a channel that the bot is not in
    if not is_addressed and (
        thread is None
        or any(
            message.user_id != question.user_id and _is_from_user(authorizer, message)
            for message in thread
        )
    ):
        raise NotAddressedError
    return thread


def check_message_needs_answer(triage: MessageTriage, lease: Lease, principal: Principal) -> None:
    """Raise `NotAddressedError` for an unsolicited message that is small talk or thanks."""
    question = lease.question
    attachments = QuestionAttachments.from_question(question)
    message = UnsolicitedMessage(
        question.text or "",
        is_follow_up=question.entry_point == "follow_up",
        has_attachments=bool(attachments.files or attachments.forwarded),
    )
    if not triage.needs_answer(message, principal, lease.token):
        raise NotAddressedError


def _is_from_user(authorizer: Authorizer, message: conversations.ThreadMessage) -> bool:
    """A user who posts through another app carries that app's `bot_id`."""
    if not message.bot_id:
        return True
    if message.user_id is None or message.user_id == authorizer.bot_user_id:
        return False
    try:
        return not authorizer.get_user(message.user_id, use_cache=True).is_bot
    except AuthorizationUnavailableError:
        return False
