"""The "Ask a person" form, which previews the recipient and the message before sending."""

from bot.slack.api.authorization import Authorizer
from bot.slack.helpdesk.escalation.message import (
    EscalationRequest,
    EscalationSender,
    build_question_blocks,
)
from bot.slack.helpdesk.escalation.recipients import (
    Recipient,
    RecipientFinder,
    can_receive_escalation,
    get_public_thread_ts,
)
from bot.slack.helpdesk.feedback import build_disclosure_field, get_authorized_question
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.blocks import build_section, format_line
from bot.slack.rendering.modals import FieldError, View
from kb.answer.question_log import StoredQuestion
from kb.core.i18n import N_, _
from kb.core.masking import mask
from kb.core.text import sanitize_text

_TITLE, _FORM = N_("Ask a person"), "desk_escalation"


def register_listeners(router: HelpdeskRouter) -> None:
    router.register_action(action_ids.ESCALATE, _TITLE, _show_preview_form)
    router.register_submission(_FORM, _submit_escalation)


def build_preview_form(
    question: StoredQuestion, recipient: Recipient | None, help_group: str | None
) -> View:
    if recipient is None:
        recipient_blocks = [
            build_section(
                _("I know of no owner or help channel for this question. Choose someone.")
            ),
            modals.build_input("person", _("Who should be asked?"), {"type": "users_select"}),
        ]
    else:
        recipient_blocks = [build_section(_describe_recipient(question, recipient, help_group))]
    blocks = [
        *recipient_blocks,
        {"type": "divider"},
        *build_question_blocks(question),
        modals.build_text_input(
            "note", _("Add a note"), max_length=1000, multiline=True, optional=True
        ),
        *([build_disclosure_field()] if question.private else []),
    ]
    private_metadata = {"question": str(question.id), "recipient": recipient and recipient.mention}
    return modals.build_form(_FORM, _(_TITLE), _("Send"), blocks, **private_metadata)


def _describe_recipient(
    question: StoredQuestion, recipient: Recipient, help_group: str | None
) -> str:
    sentences = []
    if recipient.owned_path:
        sentences.append(
            _("The owner of {path} may be unavailable, so I include the backup.")
            if recipient.has_backup
            else _("This goes to the owner of {path}.")
        )
    if recipient.kind == "channel" and help_group:
        sentences.append(
            _("I will post this, with your name, for everyone in {recipient}, and notify {group}:")
        )
    elif recipient.kind == "channel":
        sentences.append(_("I will post this, with your name, for everyone in {recipient}:"))
    elif get_public_thread_ts(question):
        sentences.append(_("I will tell {recipient} this, in the thread:"))
    else:
        sentences.append(_("I will tell {recipient} this, in a group message with you:"))
    return " ".join(sentences).format(
        recipient=recipient.mention,
        path=format_line(recipient.owned_path or "", 300),
        group=Recipient("group", help_group or "").mention,
    )


def _show_preview_form(router: HelpdeskRouter, action: BlockAction) -> View:
    clicked_question = get_authorized_question(router, action.user_id, action.value)
    question = router.application.feedback.get_question_to_escalate(
        clicked_question, action.user_id
    )
    recipient = _find_recipient(router, question, action.user_id)
    return build_preview_form(question, recipient, router.application.settings.help_group)


def _submit_escalation(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    feedback, help_group = router.application.feedback, router.application.settings.help_group
    clicked_question = get_authorized_question(
        router, submission.user_id, submission.private_metadata["question"]
    )
    question = feedback.get_question_to_escalate(clicked_question, submission.user_id)
    recipient = _find_recipient(router, question, submission.user_id)
    if (recipient and recipient.mention) != submission.private_metadata["recipient"]:
        # The recipient changed after the preview, so the user has to confirm again.
        return build_preview_form(question, recipient, help_group)
    recipient = recipient or _get_selected_recipient(router.authorizer, submission)
    note = mask(sanitize_text(submission.values["note"])).text.strip()
    request = EscalationRequest(question, submission.user_id, note)
    with feedback.claim_escalation(question):
        EscalationSender(router.client, router.authorizer, request).send(recipient, help_group)
    if submission.values.get("disclose"):
        feedback.disclose_question(question, submission.user_id)
    confirmation = _("Sent to {recipient}.").format(recipient=recipient.mention)
    return modals.build_modal(_(_TITLE), [build_section(confirmation)])


def _find_recipient(
    router: HelpdeskRouter, question: StoredQuestion, user_id: str
) -> Recipient | None:
    finder = RecipientFinder(
        router.application.settings, router.application.owners, router.client, router.authorizer
    )
    return finder.find_recipient(question, user_id)


def _get_selected_recipient(authorizer: Authorizer, submission: ViewSubmission) -> Recipient:
    user_id = submission.values["person"]
    if user_id in (submission.user_id, authorizer.bot_user_id):
        raise FieldError("person", _("Choose someone else."))
    if not can_receive_escalation(authorizer, user_id):
        raise FieldError("person", _("Choose an active, full member of this workspace."))
    return Recipient("person", user_id)
