"""Handlers for the feedback buttons, and the form for the reason of a thumbs-down."""

import re
from uuid import UUID

from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.blocks import Block, build_context
from bot.slack.rendering.modals import View
from kb.answer import question_log
from kb.answer.question_log import StoredQuestion
from kb.core.i18n import N_, _

_REASON_FORM = "desk_reason"
_TITLE = N_("What was wrong?")


def register_listeners(router: HelpdeskRouter) -> None:
    def handle_rating(action: BlockAction) -> None:
        if action.value.startswith("down:"):  # open the modal first: the trigger expires in 3 s
            router.show_modal(action, _TITLE, _show_reason_form)
        else:
            _save_rating(router, action)

    # The plain buttons that replace unsupported feedback buttons have a suffix.
    router.bolt_app.action(re.compile(rf"^{action_ids.RATE_ANSWER}(:\w+)?$"))(
        router.create_listener(handle_rating)
    )
    router.register_submission(_REASON_FORM, _save_reason)


def get_authorized_question(
    router: HelpdeskRouter, user_id: str, question_id: str
) -> StoredQuestion:
    """Load a button's question. Raises `NotFoundError`, or `ForbiddenError` for `user_id`."""
    with router.application.database.connect() as connection:
        question = question_log.get_question(connection, question_id)
    router.authorizer.authorize_user(
        user_id, question.channel_id if question.audience == "channel" else None
    )
    return question


def build_disclosure_field() -> Block:
    label = _("Show my question to the curators, so they can write a guide")
    return modals.build_checkbox_input("disclose", _("Your question is private"), label)


def build_reason_form(question_id: UUID, *, offer_disclosure: bool) -> View:
    hint = _("Curators read this, without your name.")
    blocks = [
        build_context(_("Thanks, your rating is saved. A reason helps to improve the answer.")),
        modals.build_text_input(
            "reason", _("Reason"), max_length=500, multiline=True, optional=True, hint=hint
        ),
        *([build_disclosure_field()] if offer_disclosure else []),
    ]
    return modals.build_form(_REASON_FORM, _(_TITLE), _("Send"), blocks, question=str(question_id))


def _save_rating(router: HelpdeskRouter, action: BlockAction) -> StoredQuestion:
    rating, _separator, question_id = action.value.partition(":")
    question = get_authorized_question(router, action.user_id, question_id)
    router.application.feedback.rate_answer(question, action.user_id, is_helpful=rating == "up")
    return question


def _show_reason_form(router: HelpdeskRouter, action: BlockAction) -> View:
    question = _save_rating(router, action)
    can_disclose = router.application.feedback.can_disclose_question(question, action.user_id)
    return build_reason_form(question.id, offer_disclosure=can_disclose)


def _save_reason(router: HelpdeskRouter, submission: ViewSubmission) -> None:
    question = get_authorized_question(
        router, submission.user_id, submission.private_metadata["question"]
    )
    router.application.feedback.rate_answer(
        question,
        submission.user_id,
        is_helpful=False,
        reason=submission.values["reason"],
    )
    if submission.values.get("disclose"):
        router.application.feedback.disclose_question(question, submission.user_id)
