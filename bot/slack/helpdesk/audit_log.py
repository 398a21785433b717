"""Handlers to undo a change, page through the audit log, and dismiss a gap."""

from uuid import UUID

from bot.slack.helpdesk import home_view
from bot.slack.helpdesk.home import run_as_curator
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.modals import View
from kb.core.i18n import N_, _
from kb.helpdesk import audit_log


def register_listeners(router: HelpdeskRouter) -> None:
    def handle_dismiss_gap(action: BlockAction) -> None:
        with run_as_curator(router, action) as curator:
            router.application.curation.dismiss_gap(curator, UUID(action.value))

    router.bolt_app.action(action_ids.DISMISS_GAP)(router.create_listener(handle_dismiss_gap))
    router.register_action(action_ids.UNDO, N_("Undo"), _undo_change)
    router.register_action(action_ids.OLDER_CHANGES, N_("Older changes"), _show_older_changes)


def _undo_change(router: HelpdeskRouter, action: BlockAction) -> View:
    with run_as_curator(router, action) as curator:
        summary = router.application.curation.undo_change(curator, int(action.value))
    return modals.build_notice_modal(_("Undo"), _("Undone: {summary}.").format(summary=summary))


def _show_older_changes(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    with router.application.database.connect() as connection:
        entries = audit_log.list_recent_changes(
            connection, home_view.AUDIT_PAGE_SIZE, before_id=int(action.value)
        )
    return modals.build_modal(_("Older changes"), home_view.build_audit_blocks(entries))
