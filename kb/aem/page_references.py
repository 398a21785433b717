"""Extraction of the page that a question names in words, without any I/O.

The text is split into runs of content words. A run beside a word such as "page", or else the first
run of an owner question, is the core of the name. Names contain function words too ("Terms of
use"), so every span around the core is a reading, and the stored names decide among them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby

from kb.aem.owner_phrases import Token, is_contact_request, is_who_question, iter_tokens
from kb.core.phrases import normalize_phrase

# "The live site" and "in AEM" name a tier, not one of the sites.
TIER_NAMES = frozenset(
    {"live", "public", "production", "prod", "author", "publish", "company", "aem"}
)

_MAX_TEXT_CHARACTERS = 1000
_MAX_NAME_TOKENS = 8
_MAX_CORES = 3
_CONJUNCTIONS = frozenset({"and", "und", "et", "y"})
_SCOPE_PREPOSITIONS = frozenset({"for", "fur", "en", "au"})
_OBJECT_PREPOSITIONS = frozenset({"to", "with", "for", "bei", "fur"})
_QUOTED = re.compile(r"[\"“„«「『]([^\"“”«»「」『』\n]{2,100})[\"”“»」』]")


@dataclass(frozen=True)
class NameReading:
    name: str
    qualifiers: list[str]  # the words that narrow `name`: "German" in "the German careers page"
    context: str  # the text without `name`, which may name a site


@dataclass(frozen=True)
class PageReference:
    text: str
    name: str  # the page and its site as the user wrote them, for a message
    cores: list[list[str]]  # the words of each run that may name the page
    readings: list[NameReading]  # the likeliest first
    site_name: str  # the run beside a word such as "site"
    has_page_noun: bool
    asks_for_owner: bool
    asks_for_role: bool  # an owner, an approver or a contact, unlike "Who can unlock the page?"
    asks_for_contact: bool  # false if the owner is only background to another question

    @property
    def core_name(self) -> str:
        return " ".join(self.cores[0]) if self.cores else self.name


def parse_page_references(text: str, *, is_question: bool) -> list[PageReference]:
    """Return the pages or the site that `text` names: two for "the A page and the B page".

    If `is_question` is true, `text` may be about anything, and must mention a person's role or ask
    for a person. Otherwise it is the argument of an owner lookup.
    """
    text = normalize_phrase(text[:_MAX_TEXT_CHARACTERS])
    tokens = list(iter_tokens(text))
    kinds = {token.kind for token in tokens}
    asks_for_owner = not is_question or "ownership" in kinds
    if not (asks_for_owner or is_who_question(text)):
        return []
    runs = list(_iter_runs(tokens))
    site_runs = _find_runs_beside_noun(tokens, runs, "site")[:1]
    runs = [run for run in runs if run not in site_runs]
    cores = _find_runs_beside_noun(tokens, runs, "page")
    has_page_noun = bool(cores)
    asks_for_role = asks_for_owner or "role" in kinds
    if asks_for_role:
        cores = cores or _find_subject(tokens, runs)
    else:
        cores = [run for run in cores if _is_definite(tokens, run)]
    quoted_runs = list(_iter_quoted_runs(text, tokens))
    cores = list(dict.fromkeys([*quoted_runs, *cores]))[:_MAX_CORES]
    if not (cores or (site_runs and asks_for_role)):
        return []
    is_only_name = not (
        is_question or has_page_noun or quoted_runs or kinds & {"ownership", "role"}
    )

    def list_qualifying_runs(core: range) -> list[range]:
        if is_only_name:  # every word counts: "pricing of hotels" is not the Pricing page
            return [run for run in runs if run != core]
        return [run for run in runs if _is_qualifier(tokens, core, run, has_page_noun)]

    def build_reference(cores: list[range]) -> PageReference:
        named_runs = [*cores, *site_runs]
        start, stop = min(run.start for run in named_runs), max(run.stop for run in named_runs)
        stop += len(named_runs) > 1 and stop < len(tokens) and tokens[stop].kind in ("page", "site")
        return PageReference(
            text=text,
            name=_get_text(text, tokens, range(start, stop))[:200],
            cores=[[tokens[index].text for index in core] for core in cores],
            readings=[
                reading
                for core in cores or site_runs
                for reading in _list_readings(text, tokens, core, list_qualifying_runs(core))
            ],
            site_name=_get_text(text, tokens, site_runs[0]) if site_runs and cores else "",
            has_page_noun=has_page_noun,
            asks_for_owner=asks_for_owner,
            asks_for_role=asks_for_role,
            asks_for_contact=not is_question or is_contact_request(text),
        )

    is_list = has_page_noun and any(_is_after_conjunction(tokens, core) for core in cores[1:])
    return [build_reference([core]) for core in cores] if is_list else [build_reference(cores)]


def _is_after_conjunction(tokens: list[Token], run: range) -> bool:
    preceding = tokens[max(0, run.start - 3) : run.start]
    words = [token.text.lower() for token in preceding if token.kind not in ("definite", "page")]
    return bool(words) and words[-1] in _CONJUNCTIONS


def _is_qualifier(tokens: list[Token], core: range, run: range, has_page_noun: bool) -> bool:
    """Return whether `run` narrows `core`: "the offers page in Brazil", "access to AEM"."""
    between = [
        token.text.lower() for token in tokens[core.stop : run.start] if token.kind != "page"
    ]
    if len(between) != 1:
        return False
    if between[0] in _OBJECT_PREPOSITIONS and not has_page_noun:
        return True
    word = tokens[run.start].text
    # "For Brazil" names a site, but "for publishing" does not.
    is_location = between[0] == "in" or (between[0] in _SCOPE_PREPOSITIONS and word[0].isupper())
    return is_location and word.lower() not in TIER_NAMES


def _iter_runs(tokens: list[Token]) -> Iterator[range]:
    for kind, group in groupby(range(len(tokens)), lambda index: tokens[index].kind):
        if kind == "content":
            indexes = list(group)
            yield range(indexes[0], indexes[-1] + 1)


def _iter_quoted_runs(text: str, tokens: list[Token]) -> Iterator[range]:
    for quote in _QUOTED.finditer(text):
        indexes = [
            index for index, token in enumerate(tokens) if quote.start() < token.start < quote.end()
        ]
        if indexes:
            yield range(indexes[0], indexes[-1] + 1)


def _find_runs_beside_noun(tokens: list[Token], runs: list[range], noun_kind: str) -> list[range]:
    """Return the runs before the noun ("careers page"), then those after it ("page carrières")."""
    leading_runs, trailing_runs = [], []
    for run in runs:
        following = [token for token in tokens[run.stop : run.stop + 2] if token.text not in "の的"]
        preceding = [
            token
            for token in tokens[max(0, run.start - 3) : run.start]
            if token.kind not in ("link", "definite")
        ]
        is_linked = run.start > 0 and tokens[run.start - 1].kind != "definite"
        if following and following[0].kind == noun_kind:
            leading_runs.append(run)
        elif (
            preceding
            and preceding[-1].kind == noun_kind
            and preceding[-1].text.isascii()
            and (is_linked or tokens[run.start - 2].kind == "link")
        ):
            trailing_runs.append(run)
    return leading_runs + trailing_runs


def _find_subject(tokens: list[Token], runs: list[range]) -> list[range]:
    """Return the runs after the verb ("who owns X"), or the last before it ("Xの担当")."""
    verbs = (index for index, token in enumerate(tokens) if token.kind in ("ownership", "role"))
    verb_index = next(verbs, 0)
    runs = [
        run
        for run in runs
        if all(
            token.kind != "stop"
            for token in tokens[min(run.start, verb_index) : max(run.start, verb_index)]
        )
    ]
    later_runs = [run for run in runs if run.start >= verb_index][:2]
    # The second run is the page in "changes to the report", but not in "the workflow for careers".
    if later_runs[1:] and _is_definite(tokens, later_runs[0]):
        is_object = tokens[later_runs[0].stop].text.lower() in ("to", "a")
        later_runs = later_runs[: 1 + is_object]
    elif later_runs[1:] and tokens[later_runs[0].stop].kind == "definite":
        later_runs = later_runs[:1]  # a verb, as in "the owner left the company"
    earlier_runs = [run for run in runs if run.start < verb_index][-1:]
    is_verb_last = bool(earlier_runs) and not tokens[verb_index].text.isascii()
    return earlier_runs if is_verb_last else later_runs or earlier_runs


def _is_definite(tokens: list[Token], run: range) -> bool:
    """Tell "the blog page" from "a blog page". Japanese and Chinese have no articles."""
    preceding = reversed(tokens[max(0, run.start - _MAX_NAME_TOKENS // 2) : run.start])
    kinds = (token.kind for token in preceding if token.kind in ("definite", "indefinite", "stop"))
    return next(kinds, None) == "definite" or not tokens[run.start].text.isascii()


def _list_readings(
    text: str, tokens: list[Token], core: range, qualifying_runs: list[range]
) -> list[NameReading]:
    """Return the spans that overlap `core`, the longest first and then the rightmost."""
    core = core[-_MAX_NAME_TOKENS:]
    indexes = sorted(chain(core, *qualifying_runs))[: 2 * _MAX_NAME_TOKENS]
    spans = [
        range(start, stop)
        for start in range(max(0, core.start - _MAX_NAME_TOKENS // 2), core.stop)
        for stop in range(
            max(start, core.start) + 1, min(start + _MAX_NAME_TOKENS, len(tokens)) + 1
        )
        if "stop" not in (tokens[start].kind, tokens[stop - 1].kind)
    ]
    return [
        NameReading(
            name=_get_text(text, tokens, span),
            qualifiers=[tokens[index].text for index in indexes if index not in span],
            context=text[: tokens[span.start].start] + text[tokens[span[-1]].end :],
        )
        for span in sorted(spans, key=lambda span: (-len(span), -span.start))
    ]


def _get_text(text: str, tokens: list[Token], span: range) -> str:
    return text[tokens[span.start].start : tokens[span[-1]].end]
