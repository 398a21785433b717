"""The description of sources and of the search, and the reply to "Why these sources?"."""

from collections.abc import Iterator, Sequence

from bot.slack.rendering.blocks import build_section, format_line, format_link, group_lines
from bot.slack.rendering.messages import SlackMessage, pack_blocks
from kb.answer.types import Citation
from kb.core.editions import EDITION_NAMES, Authority
from kb.core.i18n import N_, _, format_day
from kb.helpdesk.change_targets import SLACK_ORIGIN
from kb.search.options import Mode

_AUTHORITY_LABELS: dict[Authority, str] = {
    "team": N_("team guide"),
    "vendor": N_("vendor documentation"),
}
_SEARCH_DESCRIPTIONS: dict[Mode, str] = {
    "sql": N_("Searched for the exact words"),
    "semantic": N_("Searched by meaning"),
    "hybrid": N_("Searched by words and meaning"),
}


def describe_search(mode: Mode) -> str:
    return f"{_(_SEARCH_DESCRIPTIONS[mode])} (mode: {mode})"


def format_citation(citation: Citation) -> str:
    parts = [format_link(citation.url, citation.title)]
    if (
        citation.kind == "guide"
        and not citation.url
        and not citation.source.startswith(f"{SLACK_ORIGIN}/")
    ):
        parts.append(format_line(citation.source, 150))  # in place of a link
    return " · ".join([*parts, *iter_source_labels(citation)])


def iter_source_labels(citation: Citation) -> Iterator[str]:
    """Yield the authority, and those of the edition, verification and date that are known."""
    if citation.kind == "guide":
        yield _(_AUTHORITY_LABELS[citation.authority])
    elif citation.kind == "error_guide":
        yield _("team runbook")
    if citation.edition and EDITION_NAMES[citation.edition] not in citation.title:
        yield EDITION_NAMES[citation.edition]
    if citation.verified_by and citation.verified_at:
        yield ":white_check_mark: " + _("verified by {name}, {date}").format(
            name=format_line(citation.verified_by, 80), date=format_day(citation.verified_at)
        )
    if citation.modified_at:
        yield _("updated {date}").format(date=format_day(citation.modified_at))


def render_source_explanation(
    sources: Sequence[Citation], mode: Mode, weight: float
) -> list[SlackMessage]:
    """Render the reply to the "Why these sources?" button."""
    title, semantic_percent = _("Why these sources?"), round(weight * 100)
    weights = _("weight: {weight:g} ({keyword}/{semantic} keyword/semantic)").format(
        weight=weight, keyword=100 - semantic_percent, semantic=semantic_percent
    )
    summary = (
        _(
            "Your team's relevant guides come before a vendor's, and verified guides before "
            "others. Scores rank passages against each other; they are not probabilities."
        )
        if sources
        else _("No source was used.")
    )
    reasons = (
        f"*{number}.* {format_link(source.url, source.title)}\n{_format_ranking_reason(source)}"
        for number, source in enumerate(sources, start=1)
    )
    lines = [f"*{title}*", f"{describe_search(mode)} · {weights}", summary, *reasons]
    return pack_blocks(title, map(build_section, group_lines(lines)))


def _format_ranking_reason(citation: Citation) -> str:
    if citation.score is None:
        if citation.kind == "guide":
            return _("Chosen by its title from the further search results.")
        return _("Looked up directly, from a path or an error in the question.")
    scores = [
        (_("score {value:.3f}"), citation.score),
        (_("keyword {value:.3f}"), citation.keyword_score),
        (_("semantic {value:.3f}"), citation.semantic_score),
    ]
    parts = [template.format(value=score) for template, score in scores if score is not None]
    if matched_terms := format_line(", ".join(citation.matched_terms), 200):
        parts.append(_("matched: {words}").format(words=matched_terms))
    return " · ".join(parts)
