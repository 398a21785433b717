"""The escalation message, and its delivery."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from slack_sdk.errors import SlackApiError

from bot.slack.answering.attachments import QuestionAttachments
from bot.slack.api import conversations
from bot.slack.api.authorization import Authorizer
from bot.slack.api.client import SlackClient, SlackUnavailableError, get_error_code
from bot.slack.api.conversations import Payload
from bot.slack.helpdesk.escalation.recipients import Recipient, get_public_thread_ts
from bot.slack.rendering import modals
from bot.slack.rendering.blocks import Block, build_context, build_section, format_link
from bot.slack.rendering.messages import SlackMessage
from kb.answer.question_log import StoredQuestion
from kb.core.errors import ForbiddenError
from kb.core.i18n import DEFAULT_LOCALE, N_, _, use_locale

_OUTCOME_DESCRIPTIONS = {
    "answered": N_("I gave an answer, but it was not enough."),
    "quoted": N_("I quoted the knowledge base, but that was not enough."),
    "no_answer": N_("I searched the knowledge base and found no answer."),
    "needs_clarification": N_("I asked for more details, and gave no answer."),
    "failed": N_("I could not answer because of an error."),
}
_NEXT_STEP_HINT = N_(
    "Once a thread solves it, a curator can choose *Save as a guide* in the message menu."
)


@dataclass(frozen=True)
class EscalationRequest:
    question: StoredQuestion
    user_id: str
    note: str

    @property
    def metadata(self) -> Payload:
        original_id = self.question.rerun_of or self.question.id
        return {"event_type": "aem_kb_escalation", "event_payload": {"question": str(original_id)}}

    def build_message(
        self, recipient: Recipient | None, thread_url: str | None = None
    ) -> SlackMessage:
        introduction = _("{user} needs a person's help with this question.").format(
            user=f"<@{self.user_id}>"
        )
        if recipient:
            introduction = f"{recipient.mention}: {introduction}"
        introduction += " " + format_link(thread_url, _("Please reply in the thread."))
        note = (
            [modals.build_plain_section(_("Note: {note}").format(note=self.note))]
            if self.note
            else []
        )
        blocks = [
            build_section(introduction),
            *build_question_blocks(self.question),
            *note,
            build_context(_(_NEXT_STEP_HINT)),
        ]
        return SlackMessage(_("Someone needs help with an AEM question"), blocks)


def build_question_blocks(question: StoredQuestion) -> list[Block]:
    answer = question.answer
    outcome = (
        _(_OUTCOME_DESCRIPTIONS[answer.outcome])
        if answer
        else _("The question was edited after I answered it.")
    )
    sources = [
        format_link(source.url, source.title) for source in (answer.sources[:5] if answer else ())
    ]
    question_text = "\n".join(
        [question.text or "", *QuestionAttachments.from_question(question).forwarded]
    )
    return [
        modals.build_plain_section(question_text.strip() or _("(A question about a file.)")),
        build_context(outcome, *sources),
    ]


@dataclass(frozen=True)
class EscalationSender:
    client: SlackClient
    authorizer: Authorizer
    request: EscalationRequest

    def send(self, recipient: Recipient, help_group: str | None) -> None:
        """Post the request to `recipient`. A post in the help channel mentions `help_group`.

        A retry posts no duplicate. Raises `ForbiddenError` if the bot may not post in the channel.
        """
        request, question = self.request, self.request.question
        channel_id, thread_ts = question.channel_id or "", get_public_thread_ts(question)
        thread_url = thread_ts and conversations.get_permalink(self.client, channel_id, thread_ts)
        if recipient.kind == "channel":
            group = Recipient("group", help_group) if help_group else None
            self._post_once(recipient.id, None, self._build_message(recipient, group, thread_url))
            if thread_ts:
                section = build_section(
                    _("I have asked for help in {recipient}.").format(recipient=recipient.mention)
                )
                notice = SlackMessage(_("I have asked for help"), [section])
                self._try_post_notice(channel_id, thread_ts, notice)
        elif thread_ts:
            self._post_once(channel_id, thread_ts, self._build_message(recipient, recipient))
            if recipient.kind == "person":  # a mention does not notify a user outside the channel
                for user_id in recipient.member_ids or [recipient.id]:
                    notice = self._build_message(Recipient("person", user_id), None, thread_url)
                    self._try_post_notice(user_id, None, notice)
        else:
            user_ids = [request.user_id, *(recipient.member_ids or [recipient.id])]
            group_dm_id = self.client.conversations_open(users=user_ids)["channel"]["id"]
            self._post_once(group_dm_id, None, self._build_message(recipient, recipient))

    def _build_message(
        self, reader: Recipient, mentioned: Recipient | None, thread_url: str | None = None
    ) -> SlackMessage:
        """Write in the language of `reader`, not of the sender."""
        is_user = reader.kind == "person"
        user = self.authorizer.get_user(reader.id, use_cache=True) if is_user else None
        with use_locale(user.locale if user else DEFAULT_LOCALE):
            return self.request.build_message(mentioned, thread_url)

    def _post_once(self, channel_id: str, thread_ts: str | None, message: SlackMessage) -> None:
        """An attempt that appeared to fail may have been delivered, so look for its metadata."""
        self.authorizer.authorize_channel(channel_id)
        try:
            history = self._fetch_recent_messages(channel_id, thread_ts)
            if not any(posted.get("metadata") == self.request.metadata for posted in history):
                self._post_message(channel_id, thread_ts, message)
        except SlackApiError as error:
            if get_error_code(error) in ("not_in_channel", "is_archived"):
                raise ForbiddenError(
                    _("Nothing was sent: I am not in that channel. Invite me first.")
                ) from error
            raise

    def _fetch_recent_messages(self, channel_id: str, thread_ts: str | None) -> Iterable[Payload]:
        if thread_ts:
            return conversations.iter_thread_messages(self.client, channel_id, thread_ts)
        history = self.client.conversations_history(channel=channel_id, include_all_metadata=True)
        return list(history["messages"])

    def _try_post_notice(
        self, channel_id: str, thread_ts: str | None, message: SlackMessage
    ) -> None:
        """Ignore errors, since the request itself has been delivered."""
        with suppress(SlackApiError, SlackUnavailableError, ForbiddenError):
            if thread_ts:
                self.authorizer.authorize_channel(channel_id)
            self._post_message(channel_id, thread_ts, message)

    def _post_message(self, channel_id: str, thread_ts: str | None, message: SlackMessage) -> None:
        self.client.chat_postMessage(
            channel=channel_id,
            thread_ts=thread_ts,
            metadata=self.request.metadata,
            **message.content_without_previews,
        )
