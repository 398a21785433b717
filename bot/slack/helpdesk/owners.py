"""Forms to edit a page's owner."""

from bot.slack.helpdesk.home import run_as_curator
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.blocks import build_context
from bot.slack.rendering.modals import View
from kb.aem.owner_lookup import OwnerLookup
from kb.aem.owner_paths import parse_owner_paths, resolve_trailing_wildcard
from kb.aem.owners import parse_emails
from kb.core.errors import InvalidInputError
from kb.core.i18n import N_, _

_TITLE = N_("Edit an owner")
_PAGE_FORM, _OWNER_FORM = "desk_owner_page", "desk_owner"


def register_listeners(router: HelpdeskRouter) -> None:
    router.register_action(action_ids.EDIT_OWNER, _TITLE, _show_page_form)
    router.register_submission(_PAGE_FORM, _show_owner_form)
    router.register_submission(_OWNER_FORM, _save_owner)


def build_owner_form(lookup: OwnerLookup) -> View:
    direct_owner = lookup.model_dump() if lookup.matched_path == lookup.page_path else {}
    labels = {"owner_name": _("Name"), "owner_email": _("Email"), "team": _("Team")}
    blocks = [
        modals.build_plain_section(lookup.describe()),
        *(
            modals.build_text_input(name, label, direct_owner.get(name) or "", optional=True)
            for name, label in labels.items()
        ),
        build_context(
            _("The pages below it inherit this owner. Leave all three empty to remove it.")
        ),
    ]
    return modals.build_form(_OWNER_FORM, _(_TITLE), _("Save"), blocks, path=lookup.page_path)


def _show_page_form(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    page_input = modals.build_text_input("page", _("The page's path or address"), max_length=1000)
    return modals.build_form(_PAGE_FORM, _(_TITLE), _("Next"), [page_input])


def _show_owner_form(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    router.authorize_curator(submission.user_id)
    with modals.attach_errors_to_field("page"):
        owners, settings = router.application.owners, router.application.settings
        raw_path = submission.get_required_value("page")
        path, *other_paths = parse_owner_paths(raw_path, settings.site_hosts)
        if other_paths:
            raise InvalidInputError(_("Give one path. It may contain *."))
        has_row = owners.get_owner(path).row_path == path
        path = resolve_trailing_wildcard(path, lambda section: has_row)
        return build_owner_form(owners.get_owner(path))


def _save_owner(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    name, email, team = (
        submission.values[key].strip() for key in ("owner_name", "owner_email", "team")
    )
    with run_as_curator(router, submission) as curator:
        with modals.attach_errors_to_field("owner_email"):
            email = email and parse_emails(email)
        summary = router.application.curation.set_owner(
            curator, submission.private_metadata["path"], name, email, team
        )
    return modals.build_success_modal(_(_TITLE), summary)
