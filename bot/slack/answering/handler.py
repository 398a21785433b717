"""One attempt to answer a claimed question: authorize, generate the reply, deliver it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

from slack_sdk.errors import SlackApiError

from bot.slack.answering import lookups, preconditions
from bot.slack.answering.attachment_loader import AttachmentLoader
from bot.slack.answering.attachments import QuestionAttachments, build_conversation
from bot.slack.answering.delivery import ChannelReply
from bot.slack.answering.intents import classify_intent
from bot.slack.answering.preconditions import NotAddressedError, is_unsolicited
from bot.slack.answering.query_options import is_written_for_bot, resolve_options
from bot.slack.answering.status_indicator import StatusIndicator
from bot.slack.answering.streaming import AnswerStream, StreamStoppedError
from bot.slack.api import ephemeral
from bot.slack.api.authorization import AuthorizationUnavailableError, SlackUser
from bot.slack.api.client import SlackUnavailableError, get_error_code
from bot.slack.api.conversations import ThreadMessage
from bot.slack.context import SlackContext
from bot.slack.rendering.answer import render_answer
from bot.slack.rendering.help import HELP_SUMMARY, build_help_blocks
from bot.slack.rendering.messages import SlackMessage, build_notice, pack_blocks
from kb.answer.question_log import StoredQuestion, get_question
from kb.answer.question_queue import Lease, LeaseLostError
from kb.answer.request import AnswerRequest
from kb.answer.types import Answer, Attachment
from kb.core.cancellation import AnswerCancelledError
from kb.core.errors import ForbiddenError, InvalidInputError, NotFoundError, ServiceUnavailableError
from kb.core.i18n import N_, _, use_locale
from kb.core.identity import Principal
from kb.search.options import Options

log = logging.getLogger(__name__)

DATABASE_DELAY_NOTICE = N_(
    "My database is out of reach. Your question is saved, and I will answer when it is back."
)
_OUTAGE_TIMEOUT_SECONDS = 60
_SLACK_OUTAGE_TIMEOUT_SECONDS = 30 * 60  # the lifetime of a response_url
_MAX_RECLAIM_COUNT = 10  # above this, the question itself may be crashing its process
_FAILURE_TEMPLATE = N_(
    "Sorry, something went wrong on my side, and I could not answer. Reference: {reference}"
)
_THREAD_UNREADABLE_NOTE = N_("I could not read the thread, so I answered this message alone.")
_SECRET_WARNING_TEMPLATE = N_(
    "That held what looks like a secret ({kinds}). I masked it before storing or sending anything, "
    "but it is still in Slack: replace it if it is real."
)


class QuestionHandler:
    """Answers the question of one `lease`, resuming from the progress of earlier attempts."""

    def __init__(
        self, slack_context: SlackContext, attachment_loader: AttachmentLoader, lease: Lease
    ) -> None:
        client, question = slack_context.client, lease.question
        self._client, self._authorizer = client, slack_context.authorizer
        self._application = slack_context.application
        self._executor = slack_context.background_executor
        self._attachment_loader = attachment_loader
        self._lease = lease
        self._reply_target = ephemeral.ReplyTarget.from_question(question)
        self._reply = ChannelReply(
            client, self._application.database, self._authorizer.bot_id, lease
        )
        self._stream = AnswerStream(self._reply, slack_context.limits.min_append_interval_seconds)
        self._status_indicator = StatusIndicator(client, slack_context.retry_executor, question)
        self._is_auto_reply = question.entry_point == "auto" and is_unsolicited(question)
        self._is_authorized = self._has_reported_delay = False
        lease.on_delay = self._report_delay

    @property
    def _question(self) -> StoredQuestion:
        return self._lease.question

    @cached_property
    def _attachments(self) -> QuestionAttachments:
        return QuestionAttachments.from_question(self._question)

    def run(self) -> None:
        """Finish, postpone or discard the question, unless the lease or the database is lost."""
        try:
            self._respond_with_error_handling()
        except (LeaseLostError, AnswerCancelledError):
            self._clean_up_after_lost_lease()
        except ServiceUnavailableError:
            log.warning("the database is unavailable; the question is retried after its lease")
            self._report_delay()

    def _respond_with_error_handling(self) -> None:
        try:
            self._respond()
        except NotAddressedError:
            self._clear_waiting_status()
            self._lease.discard()
        except StreamStoppedError:
            self._finish()
        except ServiceUnavailableError as error:
            self._postpone_or_fail(error)
        except (LeaseLostError, AnswerCancelledError):
            raise
        except Exception as error:
            self._fail_question(error)

    def _respond(self) -> None:
        try:
            authorization = preconditions.authorize_question(
                self._authorizer, self._executor, self._question
            )
        except ForbiddenError as error:
            return self._reject_question(error)
        self._is_authorized = True
        user = authorization.user
        self._stream.recipient_team_id = user.team_id

        with use_locale(user.locale):  # constant from here, since it is part of the cache key
            if self._question.answer:  # from an earlier attempt, or a private answer that is shared
                messages = self._render_stored_answer(user)
            else:
                messages = self._generate_reply(user)
            if messages:
                self._deliver(messages)
        return self._finish(is_private=authorization.is_private)

    def _generate_reply(self, user: SlackUser) -> list[SlackMessage]:
        """Return help, a lookup's result, a new answer or an input error."""
        application, question = self._application, self._question
        if question.reclaim_count > _MAX_RECLAIM_COUNT:
            raise RuntimeError(
                f"The question's lease expired {question.reclaim_count} times; "
                "it may be crashing its process."
            )
        principal = Principal(user.id)
        is_addressed = preconditions.is_addressed_to_bot(application.database, question)
        if is_addressed:  # otherwise the thread and the triage decide whether the bot replies
            self._status_indicator.show_in_background()
        thread = preconditions.read_thread_history(
            self._client, self._authorizer, question, is_addressed=is_addressed
        )
        if not is_addressed:
            preconditions.check_message_needs_answer(application.triage, self._lease, principal)
        self._status_indicator.show_in_background()
        try:
            text, options = resolve_options(application.database, application.search, question)
            if not (messages := self._build_lookup_reply(text, options)):
                self._generate_and_store_answer(text, options, thread, principal)
                messages = self._render_stored_answer(user)
        except InvalidInputError as error:
            messages = [] if self._is_auto_reply else [build_notice(str(error))]
        if (secret_kinds := self._attachments.secret_kinds) and not question.rerun_of:
            warning = _(_SECRET_WARNING_TEMPLATE).format(kinds=", ".join(secret_kinds))
            self._executor.try_submit(partial(self._notify_user, warning))
        return messages

    def _render_stored_answer(self, user: SlackUser) -> list[SlackMessage]:
        """Render the lease's answer. An automatic reply has no messages unless Claude answered."""
        question, answer = self._question, self._question.answer
        if answer is None or (self._is_auto_reply and answer.outcome != "answered"):
            return []
        return render_answer(
            question, answer, shared_by=user.name if question.audience == "channel" else None
        )

    def _build_lookup_reply(self, text: str, options: Options) -> list[SlackMessage]:
        """Return help or a lookup's result, or no messages if `text` needs an answer."""
        application, question = self._application, self._question
        has_attachments = self._attachments.files or self._attachments.forwarded
        if is_written_for_bot(question) and not has_attachments:
            match classify_intent(text):
                case "help", str():
                    return pack_blocks(_(HELP_SUMMARY), build_help_blocks())
                case "owner", page:
                    return lookups.build_owner_reply(application.owners, page)
                case "error", code:
                    return lookups.build_error_guide_reply(application.error_guides, code, options)
                case "search", query:
                    return lookups.build_search_reply(application, question.id, query, options)
        return []

    def _generate_and_store_answer(
        self,
        text: str,
        options: Options,
        thread: Sequence[ThreadMessage] | None,
        principal: Principal,
    ) -> None:
        """Stream an answer, which the service stores with the lease for later attempts to reuse."""
        attachments, bot_user_id = self._attachments, self._authorizer.bot_user_id
        thread_files = [file for message in reversed(thread or ()) for file in message.files]
        forwarded = [Attachment("forwarded message", content) for content in attachments.forwarded]
        is_streamed = self._question.audience == "channel" and not self._is_auto_reply
        with self._attachment_loader.load_files([*attachments.files, *thread_files]) as loaded:
            notes = (*loaded.notes, *([_(_THREAD_UNREADABLE_NOTE)] if thread is None else []))
            if not (text or forwarded or loaded.attachments or loaded.images):
                raise InvalidInputError(
                    " ".join(notes) or _("I found nothing to read in that message.")
                )
            request = AnswerRequest(
                text,
                options,
                thread=build_conversation(thread or (), principal.user_id, bot_user_id),
                attachments=(*forwarded, *loaded.attachments),
                images=tuple(loaded.images),
                parse_options=False,
                notes=notes,
                lease=self._lease,
                cancel_event=self._lease.lost_event,
            )
            for event in self._application.answers.stream_answer(request, principal):
                if isinstance(event, Answer):
                    answer = event
                elif is_streamed:
                    self._stream.handle_event(event)
        if answer.outcome == "failed":  # an outage, so the question is postponed
            raise ServiceUnavailableError(answer.answer)
        if loaded.attachments or loaded.images:  # only the service has masked these
            attachments.add_secret_kinds(answer.masked)

    def _deliver(self, messages: list[SlackMessage]) -> None:
        question = self._question
        if question.audience == "asker":
            for index, message in enumerate(messages):
                replace_original = question.replaces_original and index == 0
                ephemeral.send_private_message(
                    self._client, self._reply_target, message, replace_original=replace_original
                )
            return
        self._stream.finish(messages)
        if question.shared_at and question.response_url:
            with suppress(SlackUnavailableError):
                self._client.respond(question.response_url, {"delete_original": True})

    def _finish(self, *, is_private: bool | None = None) -> None:
        self._status_indicator.clear()
        self._lease.finish(is_private=is_private)
        fields = {
            "via": self._question.entry_point,
            "seconds": round(self._question.wait_seconds, 3),
        }
        log.info("a question is done", extra=fields)

    def _reject_question(self, error: ForbiddenError) -> None:
        """Report the denial privately, or postpone the question if the check was rate limited."""
        question = self._question
        if isinstance(error, AuthorizationUnavailableError):
            can_wait = question.wait_seconds < preconditions.SLACK_LOOKUP_TIMEOUT_SECONDS
            if error.retry_after_seconds is not None and can_wait:
                return self._lease.postpone(error.retry_after_seconds)
            is_silent = self._is_auto_reply
        else:
            is_silent = is_unsolicited(question)
        if is_silent:
            return self._lease.discard()
        log.info("a question was refused", extra={"reason": str(error)})
        ephemeral.send_private_message(self._client, self._reply_target, build_notice(str(error)))
        self._clear_waiting_status()
        return self._lease.reject()

    def _postpone_or_fail(self, error: ServiceUnavailableError) -> None:
        delay_seconds, timeout_seconds = 1.0, _OUTAGE_TIMEOUT_SECONDS
        if isinstance(error, SlackUnavailableError):
            delay_seconds = error.retry_after_seconds
            timeout_seconds = _SLACK_OUTAGE_TIMEOUT_SECONDS
        if self._question.wait_seconds < timeout_seconds:
            self._lease.postpone(delay_seconds)
        else:
            self._fail_question(error)

    def _fail_question(self, error: Exception) -> None:
        """Replace any partial answer with a failure notice, or else send the notice privately."""
        error_code = get_error_code(error) if isinstance(error, SlackApiError) else None
        log.error("a question failed", exc_info=error, extra={"slack_error": error_code})
        self._lease.record_failure()
        notice = _(_FAILURE_TEMPLATE).format(reference=self._question.short_id)
        if not self._is_auto_reply and not self._try_post_publicly(notice):
            self._notify_user(notice)
        self._finish()

    def _try_post_publicly(self, notice: str) -> bool:
        is_public = self._is_authorized and self._question.audience == "channel"
        if is_public and not self._question.replaces_original:  # a failed rerun keeps the original
            with suppress(SlackApiError, SlackUnavailableError):
                self._reply.deliver([build_notice(notice)])
                return True
        return False

    def _clean_up_after_lost_lease(self) -> None:
        """Delete the reply to an erased question, and close the stream of a cancelled one."""
        try:
            with self._application.database.connect() as connection:
                get_question(connection, self._question.id)
        except NotFoundError:
            self._status_indicator.clear()
            self._reply.delete_messages()
        else:
            if not self._application.question_queue.is_queued(self._question.id):
                self._status_indicator.clear()
                self._reply.close_streams()

    def _clear_waiting_status(self) -> None:
        """Clear the status that the pool may have shown while the question waited for a thread."""
        if preconditions.can_show_status_before_authorization(self._question):
            self._status_indicator.clear()

    def _report_delay(self) -> None:
        if not self._is_auto_reply and not self._has_reported_delay:
            self._has_reported_delay = True
            self._notify_user(_(DATABASE_DELAY_NOTICE))

    def _notify_user(self, text: str) -> None:
        ephemeral.notify_user(self._client, self._reply_target, text)
