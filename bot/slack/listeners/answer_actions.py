"""Listeners for an answer's controls: edition, mode, weight, sharing and "Why these sources?"."""

import re
from collections.abc import Callable
from functools import partial
from typing import cast

from slack_bolt import Ack, App

from bot.slack.answering import lookups
from bot.slack.answering.intents import classify_intent
from bot.slack.answering.preconditions import QUESTION_EDITED_MESSAGE
from bot.slack.answering.query_options import resolve_options
from bot.slack.answering.worker_pool import AnswerWorkerPool
from bot.slack.api import ephemeral
from bot.slack.api.conversations import Payload
from bot.slack.api.ephemeral import ReplyTarget
from bot.slack.context import SlackContext
from bot.slack.listeners.write_queue import WriteQueue
from bot.slack.rendering import action_ids
from bot.slack.rendering.answer_controls import MODE_LABELS
from bot.slack.rendering.messages import SlackMessage
from bot.slack.rendering.sources import render_source_explanation
from kb.answer.question_log import StoredQuestion, get_question
from kb.core.editions import EDITION_NAMES
from kb.core.errors import ApplicationError, ForbiddenError, ServiceUnavailableError
from kb.core.i18n import _
from kb.search.options import Mode, Options

_RERUN_COPIED_FIELDS = {
    "entry_point",
    "channel_id",
    "thread_ts",
    "message_ts",
    "text",
    "attachments",
}


class AnswerActionListeners:
    """Reruns and shares go through the queue, which checks access again before it replies."""

    def __init__(
        self, slack_context: SlackContext, write_queue: WriteQueue, pool: AnswerWorkerPool
    ) -> None:
        self._slack_context = slack_context
        self._write_queue, self._pool = write_queue, pool
        self._database = slack_context.application.database
        self._queue = slack_context.application.question_queue

    def register(self, app: App) -> None:
        app.action(re.compile(f"^mode_({'|'.join(MODE_LABELS)})$"))(self.handle_mode_change)
        for edition in EDITION_NAMES:
            app.action(f"edition_{edition}")(self.handle_edition_change)
        app.action("weight")(self.handle_weight_change)
        app.action("share")(self.handle_share)
        app.action("why")(self.handle_explain_sources)
        app.action(action_ids.EXPLAIN_RESULTS)(self.handle_explain_sources)

    def handle_mode_change(self, ack: Ack, body: Payload, action: Payload) -> None:
        mode = cast(Mode, action["action_id"].removeprefix("mode_"))
        self._submit_rerun(body, action["value"], lambda options: options.copy_with_mode(mode))
        ack()

    def handle_edition_change(self, ack: Ack, body: Payload, action: Payload) -> None:
        overrides = {"edition": action["action_id"].removeprefix("edition_")}
        self._submit_rerun(
            body, action["value"], lambda options: options.model_copy(update=overrides)
        )
        ack()

    def handle_weight_change(self, ack: Ack, body: Payload, action: Payload) -> None:
        question_id, weight = action["selected_option"]["value"].split()
        overrides = {"mode": "hybrid", "weight": float(weight)}
        self._submit_rerun(body, question_id, lambda options: options.model_copy(update=overrides))
        ack()

    def handle_share(self, ack: Ack, body: Payload, action: Payload) -> None:
        def share_answer() -> None:
            question = self._get_clicked_question(body, action["value"])
            if self._queue.enqueue_shared_answer(question.id, body["response_url"]):
                self._pool.notify_queued(question)

        self._write_queue.submit(
            action["value"], share_answer, body, ReplyTarget.from_block_action(body)
        )
        ack()

    def handle_explain_sources(self, ack: Ack, body: Payload, action: Payload) -> None:
        self._slack_context.background_executor.try_submit(
            partial(self._send_source_explanation, body, action), body
        )
        ack()

    def _submit_rerun(
        self, body: Payload, question_id: str, update_options: Callable[[Options], Options]
    ) -> None:
        def enqueue_rerun() -> None:
            original = self._get_clicked_question(body, question_id)
            user_id, container = body["user"]["id"], body["container"]
            replaces_original = user_id == original.user_id
            is_public = original.audience == "channel" and not container.get("is_ephemeral")
            is_channel_reply = replaces_original and is_public
            rerun = StoredQuestion(
                **original.model_dump(include=_RERUN_COPIED_FIELDS),
                key=body["trigger_id"],
                rerun_of=original.rerun_of or original.id,
                user_id=user_id,
                options=update_options(original.options or Options()),
                response_url=body["response_url"],
                replaces_original=replaces_original,
                audience="channel" if is_channel_reply else "asker",
                replies=(original.replies or [container["message_ts"]]) if is_channel_reply else [],
            )
            self._pool.enqueue_question(rerun)

        self._write_queue.submit(
            question_id, enqueue_rerun, body, ReplyTarget.from_block_action(body)
        )

    def _send_source_explanation(self, body: Payload, action: Payload) -> None:
        reply_target = ReplyTarget.from_block_action(body)
        try:
            self._slack_context.authorizer.authorize_user(
                reply_target.user_id, reply_target.channel_id
            )
            question = self._get_clicked_question(body, action["value"])
            for message in self._explain_sources(question, action["action_id"]):
                ephemeral.send_private_message(self._slack_context.client, reply_target, message)
        except ApplicationError as error:
            is_unavailable = isinstance(error, ServiceUnavailableError)
            text = (
                _("I could not do that just now. Please try again soon.")
                if is_unavailable
                else str(error)
            )
            ephemeral.notify_user(self._slack_context.client, reply_target, text)

    def _explain_sources(self, question: StoredQuestion, action_id: str) -> list[SlackMessage]:
        if action_id == action_ids.EXPLAIN_RESULTS:  # a lookup's results are not stored
            application = self._slack_context.application
            text, options = resolve_options(application.database, application.search, question)
            intent, query = classify_intent(text)
            if intent == "search":
                return lookups.build_search_explanation(application, query, options)
        elif answer := question.answer:
            return render_source_explanation(answer.sources, answer.mode, answer.weight)
        raise ForbiddenError(_(QUESTION_EDITED_MESSAGE))

    def _get_clicked_question(self, body: Payload, question_id: str) -> StoredQuestion:
        with self._database.connect() as connection:
            question = get_question(connection, question_id)
        if question.audience == "asker" and question.user_id != body["user"]["id"]:
            raise ForbiddenError(_("That answer is someone else's."))
        return question
