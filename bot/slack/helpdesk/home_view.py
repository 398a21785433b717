"""The blocks of App Home."""

from bot.slack.helpdesk import report_view
from bot.slack.rendering import action_ids
from bot.slack.rendering.blocks import (
    Block,
    build_button,
    build_context,
    build_plain_text,
    build_section,
    format_line,
    format_link,
)
from bot.slack.rendering.help import build_help_blocks
from bot.slack.rendering.modals import View, build_header, build_option, build_row, format_date
from kb.answer.question_log import RecentQuestion
from kb.core.i18n import N_, _
from kb.helpdesk.audit_log import AuditEntry
from kb.helpdesk.usage_report import UsageReport
from kb.search.options import Mode

MODE_LABELS: dict[Mode, str] = {
    "hybrid": N_("Words and meaning (best for most questions)"),
    "semantic": N_("Meaning only (for your own words)"),
    "sql": N_("Exact words only (for codes and names)"),
}
AUDIT_PAGE_SIZE = 10
_OUTCOME_LABELS = {
    "answered": N_("Answered"),
    "quoted": N_("Quoted"),
    "no_answer": N_("No answer"),
    "needs_clarification": N_("I asked for details"),
    "failed": N_("Failed"),
}
_CURATOR_ACTIONS = {
    N_("Write a guide"): action_ids.WRITE_GUIDE,
    N_("Upload files"): action_ids.UPLOAD,
    N_("Edit or retire a guide"): action_ids.FIND_GUIDE,
    N_("Edit an owner"): action_ids.EDIT_OWNER,
    N_("Edit error guides"): action_ids.FIND_ERROR,
}


def build_home_view(blocks: list[Block]) -> View:
    return {"type": "home", "blocks": blocks}


def build_user_blocks(mode: Mode, recent_questions: list[RecentQuestion]) -> list[Block]:
    menu = {
        "type": "static_select",
        "action_id": action_ids.SET_MODE,
        "options": [build_option(_(label), value) for value, label in MODE_LABELS.items()],
        "initial_option": build_option(_(MODE_LABELS[mode]), mode),
    }
    return [
        build_header(_("How to ask")),
        *build_help_blocks(),
        build_row(_("*How I search for you*\nUsed whenever you type no `mode:`."), menu),
        build_header(_("Your recent questions")),
        *(
            map(_build_question_block, recent_questions)
            if recent_questions
            else [build_context(_("None yet."))]
        ),
    ]


def build_curator_blocks(report: UsageReport, audit_entries: list[AuditEntry]) -> list[Block]:
    buttons = [
        build_button(_(label), action, action_ids.NO_VALUE)
        for label, action in _CURATOR_ACTIONS.items()
    ]
    return [
        {"type": "divider"},
        build_header(_("For curators")),
        {"type": "actions", "elements": buttons},
        build_header(_("The last {count} days").format(count=report.days)),
        report_view.build_statistics_block(report),
        *report_view.build_gap_blocks(report.gaps),
        *report_view.build_guide_review_blocks(report),
        build_header(_("Recent changes")),
        *build_audit_blocks(audit_entries),
    ]


def build_audit_blocks(audit_entries: list[AuditEntry]) -> list[Block]:
    blocks = list(map(_build_audit_entry_block, audit_entries)) or [build_context(_("None."))]
    if len(audit_entries) == AUDIT_PAGE_SIZE:
        button = build_button(
            _("Older changes"), action_ids.OLDER_CHANGES, str(audit_entries[-1].id)
        )
        blocks.append({"type": "actions", "elements": [button]})
    return blocks


def _build_question_block(question: RecentQuestion) -> Block:
    url = None
    if question.message_ts:
        message_id = question.message_ts.replace(".", "")
        url = f"https://slack.com/archives/{question.channel_id}/p{message_id}"
    return build_section(
        f"{format_link(url, question.text, 200)}\n"
        f"{_(_OUTCOME_LABELS[question.outcome])} · {format_date(question.created_at)}"
    )


def _build_audit_entry_block(entry: AuditEntry) -> Block:
    text = (
        f"{format_line(entry.summary, 300)}\n"
        f"{format_line(entry.actor_name, 80)} · {format_date(entry.created_at)}"
    )
    if entry.undone_by_name:
        status = _("undone by {name}").format(name=format_line(entry.undone_by_name, 80))
        return build_section(f"{text} · {status}")
    confirm = {
        "title": build_plain_text(_("Undo this change?")),
        "text": build_plain_text(entry.summary, 300),
        "confirm": build_plain_text(_("Undo")),
        "deny": build_plain_text(_("Keep it")),
    }
    return build_row(text, build_button(_("Undo"), action_ids.UNDO, str(entry.id), confirm=confirm))
