"""The report as blocks, for curators' App Home and for the digest."""

from bot.slack.rendering import action_ids
from bot.slack.rendering.blocks import (
    Block,
    build_button,
    build_context,
    build_mrkdwn_text,
    build_section,
    format_line,
    format_link,
)
from bot.slack.rendering.modals import build_row, format_date
from kb.core.i18n import _, ngettext
from kb.helpdesk.gaps import Gap
from kb.helpdesk.guide_review import BadlyRatedGuide, StaleGuide
from kb.helpdesk.usage_report import UsageReport, format_totals

MAX_GAPS, MAX_GUIDES = 10, 5


def build_statistics_block(report: UsageReport) -> Block:
    fields = [
        build_mrkdwn_text(f"*{name}*\n{value}")
        for name, value in format_totals(report.totals).items()
    ]
    return {"type": "section", "fields": fields}


def format_gap(gap: Gap) -> str:
    details = [
        ngettext("Asked {count:,} time", "Asked {count:,} times", gap.count).format(
            count=gap.count
        ),
        _("last {date}").format(date=format_date(gap.last_asked)),
    ]
    if gap.unhelpful_count:
        details.append(_("{count:,} rated down").format(count=gap.unhelpful_count))
    return f"> {format_line(gap.text, 300)}\n{' · '.join(details)}"


def build_gap_blocks(gaps: list[Gap]) -> list[Block]:
    blocks = [build_section(_("*Gaps*: unanswered and badly rated questions, most asked first"))]
    for gap in gaps[:MAX_GAPS]:
        alternatives = "".join(
            "\n" + _("Also as “{text}”").format(text=format_line(text, 100))
            for text in gap.alternative_texts
        )
        write_button = build_button(_("Write the guide"), action_ids.WRITE_GUIDE, str(gap.id))
        dismiss_button = build_button(_("Dismiss"), action_ids.DISMISS_GAP, str(gap.id))
        blocks += [
            build_section(format_gap(gap) + alternatives),
            {"type": "actions", "elements": [write_button, dismiss_button]},
        ]
    return (
        blocks if gaps else [*blocks, build_context(_("None. Private questions are only counted."))]
    )


def build_guide_review_blocks(report: UsageReport) -> list[Block]:
    badly_rated = [
        _build_review_row(guide, _format_ratings(guide)) for guide in report.badly_rated_guides
    ]
    stale = [_build_review_row(guide, _format_staleness(guide)) for guide in report.stale_guides]
    return [
        *(
            [build_section(_("*Badly rated guides*")), *badly_rated[:MAX_GUIDES]]
            if badly_rated
            else []
        ),
        *(
            [build_section(_("*Stale guides*, most cited first")), *stale[:MAX_GUIDES]]
            if stale
            else []
        ),
    ]


def _build_review_row(guide: BadlyRatedGuide | StaleGuide, details: str) -> Block:
    button = build_button(_("Review"), action_ids.REVIEW_GUIDE, str(guide.id))
    return build_row(f"{format_link(guide.url, guide.title)}\n{details}", button)


def _format_ratings(guide: BadlyRatedGuide) -> str:
    reasons = "".join(f"\n> {format_line(reason, 300)}" for reason in guide.reasons)
    return _("{down:,} down, {up:,} up").format(down=guide.unhelpful, up=guide.helpful) + reasons


def _format_staleness(guide: StaleGuide) -> str:
    return ngettext(
        "Not changed or verified since {date} · cited {count:,} time lately",
        "Not changed or verified since {date} · cited {count:,} times lately",
        guide.cited,
    ).format(date=format_date(guide.checked_at), count=guide.cited)
