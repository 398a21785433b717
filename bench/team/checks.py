"""Compares a request or an extractive answer with its labels.

Each `check_` function returns why the case fails, or an empty string if it passes.
"""

import re
from functools import cache
from pathlib import Path

from bench.team.capture import Capture
from bench.team.cases import VENDOR_SOURCE, Case, Requirement
from kb.answer.types import Answer

# Independent of the product's parser, so that a label which the product misses counts as a failure.
_EDITION_LABEL = re.compile(
    r"^(?:version|applies-to):.*|^\W*(?:<b>)?Environments?\W*(?:</b>)?\s*$(?s:.{0,400}?)(?=Issue)",
    re.MULTILINE,
)
_EDITION_PATTERNS = {
    "6.5": re.compile(r"\b6\.[0-5x]\b|Managed Services|on.?prem", re.IGNORECASE),
    "cloud": re.compile(r"cloud.service|AEMaaCS", re.IGNORECASE),
}
_MARKUP = re.compile(r"[\\*`]")


def check_sufficiency(capture: Capture) -> str:
    return "; ".join(
        filter(None, (_check_requirement(capture, item) for item in capture.case.required))
    )


def check_team_guide_is_first(capture: Capture) -> str:
    """Owners and runbooks may precede the guide."""
    first_guide = next(iter(capture.shown_guides), "no guide")
    return "" if first_guide in capture.case.team_guides else f"{first_guide} is first"


def check_vendor_article_is_first(capture: Capture) -> str:
    """For a question that no team guide answers."""
    first_guide = next(iter(capture.shown_guides), "no guide")
    return "" if first_guide.startswith(f"{VENDOR_SOURCE}/") else f"{first_guide} is first"


def check_shown(capture: Capture) -> str:
    is_shown = capture.case.relevant_sources.intersection(capture.shown_guides)
    return "" if is_shown else "not shown"


def check_shown_or_listed(capture: Capture) -> str:
    is_listed = capture.case.relevant_sources.intersection(capture.listed_sources)
    return "" if is_listed or not check_shown(capture) else "neither shown nor listed"


def check_resolved_edition(capture: Capture) -> str:
    edition = capture.answer.serialize_public_fields().get("edition")
    return "" if edition == capture.case.edition else f"resolved {edition}"


def check_team_steps_edition(capture: Capture) -> str:
    shown_text = "\n".join(item.text for item in capture.shown_items)
    return ", ".join(
        f"shows {phrase!r}"
        for phrase in capture.case.forbidden
        if _contains_phrases(shown_text, (phrase,))
    )


def check_vendor_steps_edition(data_directory: Path, capture: Capture) -> str:
    return ", ".join(
        f"shows {source}"
        for source in dict.fromkeys(capture.shown_guides)
        if source.startswith(f"{VENDOR_SOURCE}/")
        and (editions := _read_editions(data_directory / source))
        and capture.case.edition not in editions
    )


def check_refusal(answer: Answer) -> str:
    if answer.outcome != "quoted":
        return ""
    return f"quotes {answer.sources[0].source}" if answer.sources else "counts as quoted"


def check_leading_source(case: Case, answer: Answer) -> str:
    """A leading owner or runbook is relevant if the answer has the phrases of a labelled row."""
    if not answer.sources:
        return "has no source"
    source = answer.sources[0]
    if source.kind == "guide":
        is_relevant = source.source in case.relevant_sources
    else:
        sheet_prefix = "owners" if source.kind == "owner" else "runbooks"
        is_relevant = any(
            requirement.sources[0].startswith(sheet_prefix)
            and _contains_phrases(answer.answer, requirement.phrases)
            for requirement in case.required
        )
    return "" if is_relevant else f"leads with {source.source}"


def _check_requirement(capture: Capture, requirement: Requirement) -> str:
    name = requirement.sources[0]
    is_sheet = name.startswith(("owners", "runbooks"))
    texts = [
        item.text
        for item in capture.shown_items
        if item.source in requirement.sources or (is_sheet and not item.is_guide)
    ]
    if "notes" in requirement.sources:
        texts.append(capture.notes)
    if not texts:
        is_listed = set(requirement.sources).intersection(capture.listed_sources)
        return f"{name} is only listed" if is_listed else f"lacks {name}"
    if not _contains_phrases("\n".join(texts), requirement.phrases):
        return f"lacks {list(requirement.phrases)} of {name}"
    if requirement.must_be_first and capture.shown_guides[0] not in requirement.sources:
        return f"{name} is behind {capture.shown_guides[0]}"
    return ""


def _contains_phrases(text: str, phrases: tuple[str, ...]) -> bool:
    normalized_text = _normalize_text(text)
    return all(_normalize_text(phrase) in normalized_text for phrase in phrases)


def _normalize_text(text: str) -> str:
    return " ".join(_MARKUP.sub("", text).casefold().split())


@cache
def _read_editions(article_file: Path) -> set[str]:
    """Return the editions that the article's front matter or Environment section names."""
    labels = "\n".join(_EDITION_LABEL.findall(article_file.read_text(errors="replace")))
    return {edition for edition, pattern in _EDITION_PATTERNS.items() if pattern.search(labels)}
