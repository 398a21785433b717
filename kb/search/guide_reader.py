"""Reads consecutive chunks of one guide: a page of it, or the first steps of a procedure."""

import re
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import Connection

from kb.core.errors import InvalidInputError, NotFoundError
from kb.parsers.markdown_syntax import BlockKind, parse_blocks
from kb.search.backends.postgres.filters import build_statement, compile_filter
from kb.search.filters import SearchFilter
from kb.search.passages import CHUNKS_AS_JSON, StoredChunk, join_chunks
from kb.search.types import Hit

CHUNKS_PER_PAGE = 10  # a chunk has up to about 1,000 characters
MAX_PRECEDING_CHUNKS = 8
MAX_PRECEDING_CHARACTERS = 3000
OMITTED_STEPS_NOTICE = "(The earlier steps of this procedure are omitted.)\n\n"

_SELECT_CHUNKS = f"""
SELECT {CHUNKS_AS_JSON} AS chunks,
       (SELECT max(position) FROM guide_chunks WHERE guide_id = :guide_id) AS last_position
FROM guide_chunks
WHERE guide_id = :guide_id AND position BETWEEN :first AND :last AND {{condition}}
"""
_STEP = re.compile(r"^ {0,3}(\d{1,3})[.)]\s", re.MULTILINE)


class GuidePage(NamedTuple):
    text: str
    page_count: int


class _Section(NamedTuple):
    """The text between two headings."""

    start: int
    steps: list[tuple[int, int]]  # the offset and the number of each top-level numbered item


def compute_page_number(position: int) -> int:
    """Return the page, counted from 1, that has the chunk at `position`."""
    return position // CHUNKS_PER_PAGE + 1


def read_guide_page(
    connection: Connection, guide_id: int, page_number: int, search_filter: SearchFilter
) -> GuidePage:
    """Raises `NotFoundError` if the guide was removed or `search_filter` excludes it.

    Raises `InvalidInputError` if the guide has fewer than `page_number` pages.
    """
    first = (page_number - 1) * CHUNKS_PER_PAGE
    chunks, last_position = _load_chunks(
        connection, guide_id, range(first, first + CHUNKS_PER_PAGE), search_filter
    )
    page_count = compute_page_number(last_position or 0)
    if last_position is not None and page_number > page_count:
        raise InvalidInputError(f"There is no page {page_number}. The last page is {page_count}.")
    if not chunks:
        raise NotFoundError(f"Document {guide_id} is no longer available.")
    return GuidePage(join_chunks(chunks)[0], page_count)


def align_to_procedure(connection: Connection, hit: Hit) -> Hit:
    """Return `hit` with a text that does not start in the middle of a numbered procedure.

    The procedure's first steps are added, or its last steps are removed if they are only context.
    If the first steps are too long, `OMITTED_STEPS_NOTICE` takes their place.
    """
    if not (_STEP.search(hit.text) or hit.text.startswith(" ")):
        return hit
    first_section, *other_sections = _split_sections(hit.text)
    numbers = [number for _, number in first_section.steps]
    # Markdown allows "1." for every step, so only "1." followed by "2." is certainly a start.
    if numbers[:2] == [1, 2] or not (numbers or hit.text.startswith(" ")):
        return hit
    if other_sections and other_sections[0].start <= hit.match[0]:
        return _replace_prefix(hit, "", other_sections[0].start)

    positions = range(max(0, hit.position - MAX_PRECEDING_CHUNKS), hit.position + 1)
    text, _ = join_chunks(_load_chunks(connection, hit.guide_id, positions, SearchFilter())[0])
    preceding_text = text[: max(0, text.rfind(hit.text[: hit.match[1]]))]
    start = _find_procedure_start(preceding_text, numbers[0] if numbers else 1)
    if start is not None and len(preceding_text) - start <= MAX_PRECEDING_CHARACTERS:
        return _replace_prefix(hit, preceding_text[start:])
    is_continuation = start is not None or (numbers and numbers[0] > 1)
    return _replace_prefix(hit, OMITTED_STEPS_NOTICE) if is_continuation else hit


def _find_procedure_start(text: str, next_number: int) -> int | None:
    """Return the offset of the line that introduces the procedure in which `text` ends."""
    section = _split_sections(text)[-1]
    start = None
    for start, number in reversed(section.steps):  # noqa: B007
        if number == 1 and next_number > 1:
            break
        next_number = number
    return None if start is None else text.rfind("\n", 0, len(text[:start].rstrip())) + 1


def _split_sections(text: str) -> list[_Section]:
    """The first section is what precedes the first heading, and may be empty."""
    sections = [_Section(0, [])]
    blocks = list(parse_blocks(text))
    offsets = accumulate((len(block.text) for block in blocks), initial=0)
    for offset, block in zip(offsets, blocks, strict=False):
        if block.kind is BlockKind.HEADING:
            sections.append(_Section(offset, []))
        elif block.is_top_level and (step := _STEP.match(block.text)):
            sections[-1].steps.append((offset, int(step[1])))
    return sections


def _replace_prefix(hit: Hit, prefix: str, removed_length: int = 0) -> Hit:
    shift = len(prefix) - removed_length
    match = (hit.match[0] + shift, hit.match[1] + shift)
    return hit.model_copy(update={"text": prefix + hit.text[removed_length:], "match": match})


def _load_chunks(
    connection: Connection, guide_id: int, positions: range, search_filter: SearchFilter
) -> tuple[list[StoredChunk], int | None]:
    """Return the chunks at `positions`, and the guide's last position if it has any chunk."""
    condition, parameters = compile_filter(search_filter)
    parameters |= {"guide_id": guide_id, "first": positions.start, "last": positions.stop - 1}
    row = connection.execute(build_statement(_SELECT_CHUNKS, condition=condition), parameters).one()
    return [StoredChunk(*fields) for fields in row.chunks or ()], row.last_position
