"""Forms to find a guide, and to edit, verify or retire it."""

from collections.abc import Sequence

from bot.slack.helpdesk.home import run_as_curator
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.blocks import (
    build_button,
    build_context,
    build_section,
    format_line,
    format_link,
    truncate_text,
)
from bot.slack.rendering.modals import View
from bot.slack.rendering.sources import iter_source_labels
from kb.answer.types import Citation
from kb.core.i18n import N_, _
from kb.documents import catalog
from kb.documents.catalog import FullGuide, GuideSummary
from kb.helpdesk.change_targets import SLACK_ORIGIN
from kb.search.options import Options
from kb.search.types import Hit

_TITLE = N_("Review a guide")
_SEARCH_FORM, _VERIFY_ACTION, _RETIRE_ACTION = (
    "desk_guide_search",
    "desk_verify_guide",
    "desk_retire_guide",
)
_MAX_RESULTS = 10


def register_listeners(router: HelpdeskRouter) -> None:
    router.register_action(action_ids.FIND_GUIDE, _TITLE, _show_search_form)
    router.register_submission(_SEARCH_FORM, _search_guides)
    router.register_action(action_ids.REVIEW_GUIDE, _TITLE, _show_review_view)
    router.register_action(_VERIFY_ACTION, _TITLE, _verify_guide)
    router.register_action(_RETIRE_ACTION, _TITLE, _retire_guide)


def build_search_form(results: Sequence[tuple[int, Hit | GuideSummary]] | None = None) -> View:
    blocks = [modals.build_text_input("words", _("Words from its title or text"))]
    for guide_id, guide in results or ():
        details = format_line(f"{guide.category} · {guide.source}", 200)
        button = build_button(_("Review"), action_ids.REVIEW_GUIDE, str(guide_id))
        blocks.append(modals.build_row(f"{format_link(guide.url, guide.title)}\n{details}", button))
    if results is not None and not results:
        blocks.append(build_context(_("No guide matches.")))
    return modals.build_form(_SEARCH_FORM, _(_TITLE), _("Search"), blocks)


def build_review_view(guide: FullGuide) -> View:
    details = [
        format_line(guide.category, 100) or _("No category"),
        format_line(_("From {source}").format(source=guide.source), 300),
        *iter_source_labels(Citation(**guide.model_dump(include=set(Citation.model_fields)))),
    ]
    buttons = [
        *(
            [build_button(_("Edit"), action_ids.EDIT_GUIDE, str(guide.id))]
            if guide.source == SLACK_ORIGIN
            else []
        ),
        build_button(_("Still right"), _VERIFY_ACTION, str(guide.id)),
        build_button(_("Retire"), _RETIRE_ACTION, str(guide.id), style="danger"),
    ]
    blocks = [
        build_section(f"*{format_link(guide.url, guide.title)}*"),
        build_context(*details),
        modals.build_plain_section(truncate_text(guide.content, 1500)),
        {"type": "actions", "elements": buttons},
    ]
    return modals.build_modal(_(_TITLE), blocks)


def _show_search_form(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    return build_search_form()


def _search_guides(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    router.authorize_curator(submission.user_id)
    query = submission.get_required_value("words")
    with router.application.database.connect() as connection:
        title_matches = catalog.list_guides(connection, text=query, limit=_MAX_RESULTS).guides
    results: dict[int, Hit | GuideSummary] = {guide.id: guide for guide in title_matches}
    for hit in router.application.search.search(query, Options(top=_MAX_RESULTS, context=0)).hits:
        results.setdefault(hit.guide_id, hit)
    return build_search_form(list(results.items())[:_MAX_RESULTS])


def _show_review_view(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    with router.application.database.connect() as connection:
        return build_review_view(catalog.get_guide(connection, int(action.value)))


def _verify_guide(router: HelpdeskRouter, action: BlockAction) -> View:
    with run_as_curator(router, action) as curator:
        return modals.build_success_modal(
            _(_TITLE), router.application.curation.verify_guide(curator, int(action.value))
        )


def _retire_guide(router: HelpdeskRouter, action: BlockAction) -> View:
    with run_as_curator(router, action) as curator:
        summary = router.application.curation.retire_guide(curator, int(action.value))
    return modals.build_success_modal(
        _(_TITLE), _("{summary}. It stays out until its content changes").format(summary=summary)
    )
