"""Construction of hits from selected chunks: adjacent text, guide metadata and a deep link."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import sqlalchemy
from sqlalchemy import Connection, Row

from kb.core.masking import mask, mask_url
from kb.core.masking.paths import mask_path
from kb.search.backends.postgres.postings import format_array_literal
from kb.search.candidates import Candidate
from kb.search.index_version import INDEX_VERSION
from kb.search.keyword.scorer import KeywordScorer
from kb.search.ranking.diversity import SelectedPassage
from kb.search.types import DocumentSummary, Hit

CHARS_PER_TOKEN = 4
# The fields of `StoredChunk` for the selected rows of guide_chunks, as a JSON array.
CHUNKS_AS_JSON = f"""json_agg(json_build_array(
    text, separator, prefix_length, suffix_length,
    (SELECT index_version < {INDEX_VERSION} FROM aem_guides WHERE id = guide_id)
) ORDER BY position)"""

_SELECT_PASSAGES = sqlalchemy.text(f"""
SELECT rank, title, source, path, url, category, verified_by, verified_at,
       authority, edition, CASE WHEN is_date_known THEN modified_at END AS modified_at,
       coalesce(modified_at, updated_at) AS updated_at, heading_path, anchor, page_label,
       index_version < {INDEX_VERSION} AS is_outdated,
       (SELECT {CHUNKS_AS_JSON} FROM guide_chunks
        WHERE guide_id = id AND position BETWEEN first_position AND last_position) AS chunks
FROM unnest(CAST(:guide_ids AS bigint[]), CAST(:positions AS int[]),
            CAST(:first_positions AS int[]), CAST(:last_positions AS int[]))
         WITH ORDINALITY AS passage (guide_id, position, first_position, last_position, rank)
     JOIN guide_chunks USING (guide_id, position) JOIN aem_guides ON id = guide_id
ORDER BY rank
""")


class StoredChunk(NamedTuple):
    """See `kb.documents.chunking.Chunk`."""

    text: str
    separator: str
    prefix_length: int
    suffix_length: int
    is_outdated: bool = False  # the upgrade task has not masked it with the current rules yet


def join_chunks(chunks: Sequence[StoredChunk]) -> tuple[str, list[tuple[int, int]]]:
    """Return consecutive `chunks` as one text, and the start and end offset of each in it.

    A block that was split across them is restored, without repeated fences or table headers.
    """
    chunks = [_mask_outdated_chunk(chunk) for chunk in chunks]
    text, ranges = "", []
    for index, chunk in enumerate(chunks):
        start = chunk.prefix_length if index else 0
        end = len(chunk.text) - (chunk.suffix_length if index < len(chunks) - 1 else 0)
        text += chunk.separator if index else ""
        ranges.append((len(text), len(text) + end - start))
        text += chunk.text[start:end]
    is_code_truncated = chunks and chunks[-1].suffix_length
    return f"{text}\n\n…" if is_code_truncated else text, ranges


def _mask_outdated_chunk(chunk: StoredChunk) -> StoredChunk:
    if not chunk.is_outdated or (text := mask(chunk.text).text) == chunk.text:
        return chunk
    return StoredChunk(text, chunk.separator, 0, 0)


def _mask_identity(row: Row[Any]) -> dict[str, Any]:
    return {
        "title": mask(row.title).text,
        "source": format_source_name(mask(row.source).text, mask_path(row.path)),
        # The anchor is a heading in lower case, in which masking may not detect a secret.
        "url": row.url and mask_url(row.url.partition("#")[0]),
    }


def _mask_hit_metadata(hit: Hit, row: Row[Any]) -> Hit:
    masked_fields = _mask_identity(row) | {
        "category": mask(hit.category).text,
        "heading_path": tuple(mask(heading).text for heading in hit.heading_path),
    }
    return hit.model_copy(update=masked_fields)


def fetch_results(
    connection: Connection,
    passages: Sequence[SelectedPassage],
    additional_candidates: Sequence[Candidate],
    scorer: KeywordScorer,
    context_chunk_count: int,
    max_context_tokens: int,
) -> tuple[tuple[Hit, ...], tuple[DocumentSummary, ...]]:
    """Load a hit for each of `passages`, and a summary for each of `additional_candidates`.

    A hit has up to `context_chunk_count` chunks before and after its passage, and
    `max_context_tokens` is divided equally among the hits. A guide that was deleted after its
    selection is omitted.
    """
    candidates = [*(passage.candidate for passage in passages), *additional_candidates]
    first_positions = [max(0, min(passage.positions) - context_chunk_count) for passage in passages]
    last_positions = [max(passage.positions) + context_chunk_count for passage in passages]
    rows = _select_passages(connection, candidates, first_positions, last_positions)
    hit_rows = [row for row in rows if row.rank <= len(passages)]
    hits = []
    for row in hit_rows:
        candidate = candidates[row.rank - 1]
        text, match_range = _expand_context(
            [StoredChunk(*fields) for fields in row.chunks],
            match_index=candidate.position - first_positions[row.rank - 1],
            max_chars=max_context_tokens * CHARS_PER_TOKEN // len(hit_rows),
        )
        hit = _build_hit(row, candidate, text, match_range, scorer)
        hits.append(_mask_hit_metadata(hit, row) if row.is_outdated else hit)
    summaries = (_build_summary(row, candidates[row.rank - 1]) for row in rows[len(hit_rows) :])
    return tuple(hits), tuple(summaries)


def fetch_chunk_texts(connection: Connection, candidates: Sequence[Candidate]) -> dict[int, str]:
    """Return the masked title, headings and text of each of `candidates`, by its key."""
    positions = [candidate.position for candidate in candidates]
    texts = {}
    for row in _select_passages(connection, candidates, positions, positions):
        headings = [
            mask(text).text if row.is_outdated else text for text in [row.title, *row.heading_path]
        ]
        chunk_text, _ = join_chunks([StoredChunk(*row.chunks[0])])
        texts[candidates[row.rank - 1].key] = (
            f"{' > '.join(dict.fromkeys(headings))}\n\n{chunk_text}"
        )
    return texts


def _select_passages(
    connection: Connection,
    candidates: Sequence[Candidate],
    first_positions: Sequence[int],
    last_positions: Sequence[int],
) -> Sequence[Row[Any]]:
    """Candidates beyond the end of the two lists of positions get no chunks."""
    arrays = {
        "guide_ids": [candidate.guide_id for candidate in candidates],
        "positions": [candidate.position for candidate in candidates],
        "first_positions": first_positions,
        "last_positions": last_positions,
    }
    parameters = {name: format_array_literal(values) for name, values in arrays.items()}
    return connection.execute(_SELECT_PASSAGES, parameters).all()


def _expand_context(
    chunks: Sequence[StoredChunk], match_index: int, max_chars: int
) -> tuple[str, tuple[int, int]]:
    """Join the chunk at `match_index` with the nearest chunks that fit in `max_chars`.

    Returns the text, and the start and end offset of the matching chunk in it.
    """
    indexes = sorted(range(len(chunks)), key=lambda index: (abs(index - match_index), -index))
    totals = accumulate(len(chunks[index].text) for index in indexes)
    included = [
        match_index,
        *(index for index, total in zip(indexes, totals, strict=True) if total <= max_chars),
    ]
    text, ranges = join_chunks(chunks[min(included) : max(included) + 1])
    return text, ranges[match_index - min(included)]


def _build_hit(
    row: Row[Any],
    candidate: Candidate,
    text: str,
    match_range: tuple[int, int],
    scorer: KeywordScorer,
) -> Hit:
    return Hit(
        guide_id=candidate.guide_id,
        title=row.title,
        source=format_source_name(row.source, row.path),
        url=row.url and _build_deep_link(row.url, row.anchor, row.page_label),
        category=row.category,
        heading_path=row.heading_path,
        position=candidate.position,
        page_label=row.page_label,
        text=text,
        match=match_range,
        score=candidate.score,
        score_parts=(candidate.keyword_contribution, candidate.semantic_contribution),
        keyword_score=candidate.keyword_score,
        semantic_score=candidate.semantic_score,
        query_coverage=candidate.query_coverage,
        exact=candidate.exact_match_ratio > 0,
        matched_terms=scorer.list_matched_terms(candidate),
        missing_rare_words=scorer.list_missing_rare_words(candidate),
        relevance=candidate.relevance,
        updated_at=row.updated_at,
        verified_by=row.verified_by,
        verified_at=row.verified_at,
        modified_at=row.modified_at,
        authority=row.authority,
        edition=row.edition,
        rerank_score=candidate.rerank_score,
        is_promoted=candidate.is_promoted,
    )


def _build_summary(row: Row[Any], candidate: Candidate) -> DocumentSummary:
    fields = {
        "title": row.title,
        "source": format_source_name(row.source, row.path),
        "url": row.url,
    }
    return DocumentSummary(
        guide_id=candidate.guide_id,
        **_mask_identity(row) if row.is_outdated else fields,
        authority=row.authority,
        edition=row.edition,
        modified_at=row.modified_at,
        verified_by=row.verified_by,
        verified_at=row.verified_at,
        position=candidate.position,
        score=candidate.score,
        keyword_score=candidate.keyword_score,
        semantic_score=candidate.semantic_score,
        query_coverage=candidate.query_coverage,
        relevance=candidate.relevance,
    )


def format_source_name(source: str, path: str) -> str:
    """Return a document's display name: its `source` followed by its `path` in that source."""
    if "://" in path:
        return path
    if not path or source == path or source.endswith(f"/{path}"):
        return source
    return f"{source.rstrip('/')}/{path.lstrip('/')}"


def _build_deep_link(url: str, anchor: str | None, page_label: str | None) -> str:
    if "#" in url:
        return url
    if page_label and page_label.startswith("page "):
        return f"{url}#{page_label.replace(' ', '=')}"  # the fragment syntax of PDF viewers
    return f"{url}#{anchor}" if anchor else url
