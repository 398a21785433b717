"""Extractive answers, which need no model: the owner, error guide or best passage, verbatim."""

import re
from collections.abc import Iterable
from itertools import accumulate, pairwise

from more_itertools import unique_everseen

from kb.answer.builder import AnswerBuilder
from kb.answer.confidence import is_near_match, select_confident_items
from kb.answer.evidence import Evidence
from kb.answer.literals import get_heading_level, protect_inline_literals, protect_literals
from kb.answer.types import Citation, EvidenceItem
from kb.core.editions import EDITION_NAMES
from kb.core.i18n import _
from kb.parsers.markdown_syntax import parse_blocks
from kb.search.parent_documents import MAX_PARENT_CHARACTERS, ParentDocumentHit
from kb.search.types import Hit

MAX_ERROR_GUIDES = 2
MAX_RELATED_DOCUMENTS = 3

_TITLE = re.compile(r"# .*\n\n+")


def compose_extractive_answer(evidence: Evidence) -> AnswerBuilder:
    """Quote what is likely to answer the question. Otherwise say so, and list the near matches."""
    owners = [item for item in evidence.items if item.source.kind == "owner"]
    failed_lookups = evidence.failed_lookups if evidence.is_owner_question else []
    exact_matches = [item for item in evidence.items if item.error_guide and item.is_exact_match]
    exact_matches = exact_matches[:MAX_ERROR_GUIDES]
    related_documents: list[Citation] = []
    if evidence.is_owner_question and (owners or failed_lookups):
        quoted_items = owners + exact_matches
    elif exact_matches:
        quoted_items = exact_matches + owners
    else:
        confident_items = select_confident_items(evidence)
        quoted_items = confident_items and confident_items + owners
        related_documents = _list_related_documents(evidence, confident_items)

    builder = AnswerBuilder()
    for item in quoted_items:
        _write_quotation(builder, item)
    for failed_lookup in failed_lookups:
        builder.write_verbatim("\n\n" + protect_literals(failed_lookup))
    if related_documents:
        heading = _("See also") if quoted_items else _("Near matches")
        if not quoted_items:
            builder.write_verbatim(_("I found nothing that clearly covers this."))
        builder.write_verbatim(f"\n\n**{heading}**")
    for index, source in enumerate(related_documents):
        separator = "\n" if index else "\n\n"
        builder.write_verbatim(f"{separator}- {_format_title(source)}")
        builder.cite([source])
    builder.finish()
    builder.is_no_answer = not quoted_items
    return builder


def _list_related_documents(
    evidence: Evidence, quoted_items: Iterable[EvidenceItem]
) -> list[Citation]:
    quoted_titles = {_format_title(item.source) for item in quoted_items}
    sources = unique_everseen(evidence.documents.values(), key=_format_title)
    return [
        source
        for source in sources
        if _format_title(source) not in quoted_titles and is_near_match(source, evidence)
    ][:MAX_RELATED_DOCUMENTS]


def _write_quotation(builder: AnswerBuilder, item: EvidenceItem) -> None:
    if item.hit:
        introduction = _("Closest match: **{title}**").format(title=_format_title(item.source))
        builder.write_verbatim("\n\n" + introduction)
        builder.cite([item.source])
        builder.write_verbatim("\n\n" + _extract_passage(item.hit))
    else:
        builder.write_verbatim("\n\n" + protect_literals(item.text))
        builder.cite([item.source])


def _format_title(source: Citation) -> str:
    """An error guide's title already names its edition."""
    edition = source.edition if source.kind == "guide" else None
    suffix = f" ({EDITION_NAMES[edition]})" if edition else ""
    return protect_inline_literals(source.title + suffix)


def _extract_passage(hit: Hit) -> str:
    """Return a short guide in full, or else as much of the matching section as fits."""
    text, (start, end) = hit.text, hit.match
    blocks = list(parse_blocks(text))
    offsets = list(accumulate((len(block.text) for block in blocks), initial=0))
    levels = dict(zip(offsets, map(get_heading_level, blocks), strict=False))
    headings = [offset for offset, level in levels.items() if level]
    preceding_headings = [offset for offset in headings if offset <= start]
    start, limit = 0, len(text)
    if preceding_headings and not isinstance(hit, ParentDocumentHit):
        start = preceding_headings[-1]
        next_sections = (
            offset for offset in headings if offset >= end and levels[offset] <= levels[start]
        )
        limit = next(next_sections, limit)
    if title := _TITLE.match(text, start):  # the introduction already shows it
        start = title.end()
    block_ends = [
        offset
        for offset, next_block in zip(offsets[1:], [*blocks[1:], None], strict=True)
        if end <= offset <= limit and (next_block is None or next_block.is_top_level)
    ]
    stop = max(
        (offset for offset in block_ends if offset - start <= MAX_PARENT_CHARACTERS), default=end
    )
    is_complete = not text[stop:limit].strip()
    for block_start, block_end in reversed(list(pairwise(offsets))):
        if block_end == stop and levels[block_start] and block_start > start:
            stop = block_start  # a heading without its section
    passage = protect_literals(text[start:stop]).lstrip("\n").rstrip()
    return passage if is_complete else f"{passage}\n\n…"
