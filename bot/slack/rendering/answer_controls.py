"""The buttons and the menu below an answer."""

from uuid import UUID

from bot.slack.rendering import action_ids
from bot.slack.rendering.blocks import Block, build_button, build_plain_text
from kb.answer.question_log import StoredQuestion
from kb.answer.types import Answer
from kb.core.editions import EDITION_NAMES, Edition
from kb.core.i18n import N_, _
from kb.search.options import Mode

MODE_LABELS: dict[Mode, str] = {
    "sql": N_("Search exact words"),
    "semantic": N_("Search by meaning"),
    "hybrid": N_("Search both ways"),
}
_LABELS_BY_SEMANTIC_WEIGHT = {
    0.9: N_("Almost only the meaning"),
    0.7: N_("Mostly the meaning"),
    0.5: N_("Words and meaning equally"),
    0.3: N_("Mostly the exact words"),
    0.1: N_("Almost only the exact words"),
}
# Slack shows about 30 characters of a button's label.
_SHORT_EDITION_NAMES = EDITION_NAMES | {"cloud": "Cloud Service"}


def build_control_blocks(question: StoredQuestion, answer: Answer) -> list[Block]:
    question_id = str(question.id)
    elements = [
        *(
            build_button(
                _("Answer for {edition}").format(edition=_SHORT_EDITION_NAMES[edition]),
                f"edition_{edition}",
                question_id,
            )
            for edition in _list_alternative_editions(answer)
        ),
        *(
            build_button(_(label), f"mode_{mode}", question_id)
            for mode, label in MODE_LABELS.items()
            if mode != answer.mode
        ),
        _build_weight_menu(question_id),
        build_button(_("Why these sources?"), "why", question_id),
    ]
    if question.audience == "asker":
        elements.append(build_button(_("Share in channel"), "share", question_id, style="primary"))
    return [
        {"type": "actions", "elements": elements},
        *build_helpdesk_blocks(question.id, is_next_step=answer.outcome == "no_answer"),
    ]


def build_helpdesk_blocks(question_id: UUID, *, is_next_step: bool = False) -> list[Block]:
    """Build the escalation and feedback buttons. `is_next_step` highlights the escalation."""
    style = {"style": "primary"} if is_next_step else {}
    escalate_button = build_button(
        _("Ask a person"), action_ids.ESCALATE, str(question_id), **style
    )
    feedback_buttons = {
        "type": "feedback_buttons",
        "action_id": action_ids.RATE_ANSWER,
        "positive_button": {"text": build_plain_text(_("Helpful")), "value": f"up:{question_id}"},
        "negative_button": {
            "text": build_plain_text(_("Not helpful")),
            "value": f"down:{question_id}",
        },
    }
    return [
        {"type": "actions", "elements": [escalate_button]},
        {"type": "context_actions", "elements": [feedback_buttons]},
    ]


def _list_alternative_editions(answer: Answer) -> list[Edition]:
    """Return the editions other than the assumed one, or none if no edition affects `answer`."""
    if answer.edition is None and not any(source.edition for source in answer.sources):
        return []
    return [edition for edition in EDITION_NAMES if edition != answer.edition]


def _build_weight_menu(question_id: str) -> Block:
    return {
        "type": "static_select",
        "action_id": "weight",
        "placeholder": build_plain_text(_("Adjust the search")),
        "options": [
            {"text": build_plain_text(_(label)), "value": f"{question_id} {weight}"}
            for weight, label in _LABELS_BY_SEMANTIC_WEIGHT.items()
        ],
    }
