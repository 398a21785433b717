"""Expansion of the top hits to their whole guide, if it is short.

A question often matches a runbook's symptoms, while the solution is several chunks later.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, text

from kb.search.passages import CHUNKS_AS_JSON, StoredChunk, join_chunks
from kb.search.types import Hit

MAX_EXPANDED_HITS = 2
MAX_PARENT_CHARACTERS = 4000
MAX_PARENT_CHUNKS = 12

_SELECT_PARENT_CHUNKS = text(f"""
SELECT guide_id, {CHUNKS_AS_JSON} AS chunks FROM guide_chunks
WHERE guide_id = ANY(CAST(:guide_ids AS bigint[])) AND position <= {MAX_PARENT_CHUNKS}
GROUP BY guide_id
HAVING count(*) <= {MAX_PARENT_CHUNKS} AND sum(length(text)) <= {MAX_PARENT_CHARACTERS}
""")


class ParentDocumentHit(Hit, frozen=True):
    """A hit whose `text` is its whole guide."""


def expand_hits(connection: Connection, hits: Sequence[Hit]) -> list[Hit]:
    """Return `hits`, with a `ParentDocumentHit` for each whose guide is top-ranked and short."""
    guide_ids = [hit.guide_id for hit in hits[:MAX_EXPANDED_HITS]]
    rows = connection.execute(_SELECT_PARENT_CHUNKS, {"guide_ids": guide_ids})
    chunks = {row.guide_id: [StoredChunk(*fields) for fields in row.chunks] for row in rows}
    return [_expand_hit(chunks.get(hit.guide_id, []), hit) for hit in hits]


def _expand_hit(chunks: Sequence[StoredChunk], hit: Hit) -> Hit:
    """Return `hit` unchanged if none of `chunks` is its match: the guide is long or was edited."""
    full_text, ranges = join_chunks(chunks)
    matched_text = hit.text[slice(*hit.match)]
    for chunk, chunk_range in zip(chunks, ranges, strict=True):
        if matched_text in chunk.text and full_text[slice(*chunk_range)] in matched_text:
            return ParentDocumentHit(**dict(hit) | {"text": full_text, "match": chunk_range})
    return hit
