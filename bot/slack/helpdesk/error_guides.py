"""Forms to add, edit and remove error guides."""

import json
from collections.abc import Sequence
from typing import Any

from bot.slack.helpdesk.home import run_as_curator
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.blocks import build_button, build_context, format_link
from bot.slack.rendering.modals import FieldError, View
from kb.aem.errors.codes import contains_code
from kb.aem.errors.types import ErrorMatch
from kb.aem.extra_columns import format_extra_columns
from kb.core.editions import parse_editions
from kb.core.errors import NotFoundError
from kb.core.i18n import N_, _

_TITLE = N_("Edit error guides")
_SEARCH_FORM, _GUIDE_FORM, _EDIT_ACTION = "desk_error_code", "desk_error_guide", "desk_edit_error"
_MAX_LISTED_GUIDES = 90
_MAX_SEARCH_LENGTH = 150  # the text must fit a button's value, even with JSON escapes


def register_listeners(router: HelpdeskRouter) -> None:
    router.register_action(action_ids.FIND_ERROR, _TITLE, _show_search_form)
    router.register_submission(_SEARCH_FORM, _find_error_guides)
    router.register_action(_EDIT_ACTION, _TITLE, _show_guide_form)
    router.register_submission(_GUIDE_FORM, _save_error_guide)


def build_list_view(search_text: str, guides: Sequence[ErrorMatch]) -> View:
    def build_edit_button(label: str, guide_id: int | None) -> dict[str, Any]:
        value = json.dumps([search_text[:_MAX_SEARCH_LENGTH], guide_id], ensure_ascii=False)
        return build_button(label, _EDIT_ACTION, value)

    blocks = [
        modals.build_row(
            format_link(None, guide.label, 300), build_edit_button(_("Edit"), guide.id)
        )
        for guide in guides[:_MAX_LISTED_GUIDES]
    ]
    if len(guides) > _MAX_LISTED_GUIDES:
        note = _("Only the first {count} are listed. Search for a code, an ID or more words.")
        blocks.append(build_context(note.format(count=_MAX_LISTED_GUIDES)))
    add_label = _("Add a cause") if contains_code(search_text) else _("Add a guide")
    blocks.append({"type": "actions", "elements": [build_edit_button(add_label, None)]})
    return modals.build_modal(_(_TITLE), blocks)


def build_guide_form(guide: ErrorMatch, *, is_new: bool = False) -> View:
    blocks = [
        modals.build_text_input("title", _("Title"), guide.title),
        modals.build_text_input(
            "error_code",
            _("Error codes"),
            guide.error_code,
            optional=True,
            hint=_("One or several, such as REPL_001 or 502, 503, 504"),
        ),
        modals.build_text_input(
            "edition",
            _("Edition"),
            guide.applies_to,
            optional=True,
            hint=_("6.5 or Cloud Service. Leave it empty if the guide applies to both."),
        ),
        *modals.build_long_text_inputs("symptoms", _("Symptoms"), guide.symptoms, optional=True),
        *modals.build_long_text_inputs("solution", _("Solution"), guide.solution),
    ]
    sheet_lines = [f"ID: {guide.reference}"] if guide.reference else []
    if sheet_lines := sheet_lines + format_extra_columns(guide.extra_columns):
        blocks += [
            modals.build_plain_section("\n".join(sheet_lines)),
            build_context(_("These columns are from the imported sheet, and stay as they are.")),
        ]
    if not is_new:
        blocks.append(
            modals.build_checkbox_input("remove", _("No longer needed?"), _("Remove this guide"))
        )
    guide_id = None if is_new else guide.id
    return modals.build_form(_GUIDE_FORM, _(_TITLE), _("Save"), blocks, guide_id=guide_id)


def _build_new_guide_form(search_text: str) -> View:
    """Start the form with `search_text` as its code or, if it is no code, as its title."""
    is_code = contains_code(search_text) and len(search_text.split()) <= 5
    code, title = (search_text, "") if is_code else ("", search_text)
    draft = ErrorMatch(id=0, error_code=code, title=title, symptoms="", solution="")
    return build_guide_form(draft, is_new=True)


def _get_error_guide(router: HelpdeskRouter, guide_id: int) -> ErrorMatch:
    try:
        return router.application.error_guides.get_error_guide(guide_id)
    except NotFoundError:
        raise NotFoundError(_("That error guide has been removed meanwhile.")) from None


def _show_search_form(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    search_input = modals.build_text_input(
        "code",
        _("Error code, ID or words of the title"),
        max_length=_MAX_SEARCH_LENGTH,
        optional=True,
        hint=_("Such as 404, RB-05 or blocked queue. Leave it empty to list every guide."),
    )
    return modals.build_form(_SEARCH_FORM, _(_TITLE), _("Next"), [search_input])


def _find_error_guides(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    router.authorize_curator(submission.user_id)
    search_text = submission.values["code"].strip()
    guides = router.application.error_guides.list_error_guides(search_text)
    return build_list_view(search_text, guides) if guides else _build_new_guide_form(search_text)


def _show_guide_form(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    search_text, guide_id = json.loads(action.value)
    if guide_id is None:
        return _build_new_guide_form(search_text)
    return build_guide_form(_get_error_guide(router, guide_id))


def _save_error_guide(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    guide_id, values = submission.private_metadata["guide_id"], submission.values
    curation = router.application.curation
    with run_as_curator(router, submission) as curator:
        guide = _get_error_guide(router, guide_id) if guide_id else None
        if guide and values["remove"]:
            summary = curation.remove_error_guide(curator, guide.id)
        else:
            summary = curation.save_error_guide(
                curator,
                values["error_code"],
                title=submission.get_required_value("title"),
                symptoms=modals.join_long_text(values, "symptoms"),
                solution=modals.join_long_text(values, "solution"),
                applies_to=_validate_edition(values["edition"].strip(), guide),
                guide_id=guide_id,
            )
    return modals.build_success_modal(_(_TITLE), summary)


def _validate_edition(label: str, guide: ErrorMatch | None) -> str:
    """An unknown label from a sheet may stay, but a new one is probably a typo."""
    if label and not parse_editions(label) and label != (guide and guide.applies_to):
        raise FieldError("edition", _("Write 6.5 or Cloud Service, or leave it empty for both."))
    return label
