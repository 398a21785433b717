"""Semantic retrieval: the query's nearest chunks, and the similarity of keyword candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, text

from kb.embedding import ModelChangedError
from kb.search.backends.postgres.filters import build_statement, compile_filter
from kb.search.backends.postgres.index_state import NO_TEAM, Team
from kb.search.backends.postgres.postings import format_array_literal
from kb.search.candidates import POSITION_BITS, POSITION_MASK, TEAM_CANDIDATE_COUNT, Candidate
from kb.search.filters import SearchFilter
from kb.storage.models.base import EMBEDDING_DIMENSIONS
from kb.storage.vector_codec import Vectors, encode_vector

MIN_EF_SEARCH, MAX_EF_SEARCH = 140, 1000  # hnsw.ef_search
CHUNKS_PER_EF_SEARCH = 240
# A chunk can be similar to a query by chance, which is rare for a whole guide.
GUIDE_COSINE_WEIGHT = 0.7
# Caps the penalty, because one page of a long handbook may cover an unrelated topic.
MAX_GUIDE_COSINE_GAP = 0.25

_HALFVEC = f"halfvec({EMBEDDING_DIMENSIONS})"
_QUERY_VECTOR = "(SELECT embedding FROM query)"
_INDEXED_DISTANCE = f"embedding::{_HALFVEC} <#> {_QUERY_VECTOR}::{_HALFVEC}"
_EXACT_DISTANCE = f"embedding <#> {_QUERY_VECTOR}"
_CANDIDATE_COLUMNS = """
guide_id, position, left(content_hash, 16), simhash, authority = 'team', verified_at IS NOT NULL
"""
_KEYWORD_CANDIDATES = """
unnest(CAST(:guide_ids AS bigint[]), CAST(:positions AS int[])) AS candidate (guide_id, position)
"""

# The iterative scan continues past chunks that are filtered out, or deleted and not yet vacuumed.
# Statements that are sent together share a transaction, which is the scope of SET LOCAL.
# PostgreSQL evaluates `nearest` only as far as it is read.
_SELECT_CANDIDATES = f"""
SET LOCAL hnsw.ef_search = :ef_search; SET LOCAL hnsw.iterative_scan = relaxed_order;
WITH query AS MATERIALIZED (SELECT CAST(:vector AS vector) AS embedding),
nearest AS (
    SELECT guide_id, position, embedding FROM guide_chunks
    WHERE {{condition}} ORDER BY {{order}} LIMIT :max_depth
)
SELECT {_CANDIDATE_COLUMNS}, -(chunk.{_EXACT_DISTANCE}), -(aem_guides.{_EXACT_DISTANCE}),
       is_neighbor, (SELECT embedding_model = :model FROM kb_state) AS is_comparable
FROM (
    (SELECT *, true AS is_neighbor FROM nearest LIMIT :neighbor_count)
    UNION ALL
    SELECT guide_id, position, embedding, false
    FROM {_KEYWORD_CANDIDATES} JOIN guide_chunks USING (guide_id, position)
    {{team_neighbors}}
) AS chunk JOIN aem_guides ON id = guide_id
"""

_EXACT_TEAM_NEIGHBORS = f"""
UNION ALL (
    SELECT guide_id, position, embedding, false FROM guide_chunks
    WHERE guide_id = ANY(CAST(:team_guide_ids AS bigint[])) AND {{condition}}
    ORDER BY {_EXACT_DISTANCE} LIMIT {TEAM_CANDIDATE_COUNT}
)
"""
# Unlike a join, the subquery keeps the order of `nearest`, and stops reading it at the LIMIT.
_INDEXED_TEAM_NEIGHBORS = f"""
UNION ALL (
    SELECT *, false FROM nearest
    WHERE (SELECT authority FROM aem_guides WHERE id = guide_id) = 'team'
    LIMIT {TEAM_CANDIDATE_COUNT}
)
"""

_SELECT_KEYWORD_CANDIDATES = text(
    f"SELECT {_CANDIDATE_COLUMNS} FROM {_KEYWORD_CANDIDATES} JOIN aem_guides ON id = guide_id"
)

_CAN_SCAN_EXACTLY = """
SELECT count(*) <= :max_chunks
FROM (SELECT FROM guide_chunks WHERE {condition} LIMIT :max_chunks + 1) AS chunk
"""


@dataclass(frozen=True)
class QueryVector:
    model: str
    vector: Vectors


def retrieve_hybrid_candidates(
    connection: Connection,
    chunk_keys: Sequence[int],
    query: QueryVector,
    search_filter: SearchFilter,
    *,
    neighbor_count: int,
    indexed_chunk_count: int,
    max_exact_scan_chunks: int,
    team: Team = NO_TEAM,
) -> list[Candidate]:
    """Return the `neighbor_count` nearest chunks and those of `chunk_keys`, with semantic scores.

    The result also has the nearest chunks of `team`.
    `indexed_chunk_count` determines `ef_search`. A selection of at most `max_exact_scan_chunks`
    bypasses the HNSW index. Raises `ModelChangedError` if the stored vectors are not from
    `query.model`.
    """
    condition, parameters = compile_filter(search_filter)
    ef_search = max(_compute_ef_search(indexed_chunk_count), neighbor_count)
    team_neighbors, max_depth = "", neighbor_count
    if team.can_scan_exactly:
        team_neighbors = _EXACT_TEAM_NEIGHBORS.format(condition=condition)
        parameters["team_guide_ids"] = format_array_literal(team.guide_ids)
    elif team.guide_ids:  # the index scan finds MIN_EF_SEARCH neighbors in any case
        team_neighbors, max_depth = _INDEXED_TEAM_NEIGHBORS, max(neighbor_count, MIN_EF_SEARCH)
    parameters |= _build_key_parameters(chunk_keys) | {
        "vector": encode_vector(query.vector),
        "model": query.model,
        "neighbor_count": neighbor_count,
        "max_depth": max_depth,
        "ef_search": ef_search,
        "max_chunks": max_exact_scan_chunks,
    }

    def select_candidates(order: str) -> Sequence[Row[*tuple[Any, ...]]]:
        statement = build_statement(
            _SELECT_CANDIDATES, condition=condition, order=order, team_neighbors=team_neighbors
        )
        return connection.execute(statement, parameters).all()

    if search_filter.has_selection and connection.scalar(
        build_statement(_CAN_SCAN_EXACTLY, condition=condition), parameters
    ):
        rows = select_candidates(_EXACT_DISTANCE)
    else:
        rows = select_candidates(_INDEXED_DISTANCE)
        # The iterative scan stops early if the query is far from every chunk in the filter.
        may_stop_early = search_filter.has_selection or (
            search_filter.has_exclusion and indexed_chunk_count > ef_search
        )
        if may_stop_early and sum(row.is_neighbor for row in rows) < neighbor_count:
            rows = select_candidates(_EXACT_DISTANCE)
    if rows and not rows[0].is_comparable:
        raise ModelChangedError(f"The embedding model changed from {query.model} during a search.")
    unique_rows = {row[:2]: row for row in map(tuple, rows)}  # slicing a `Row` is slow
    candidates = []
    for *fields, guide_cosine, _, _ in unique_rows.values():
        candidate = Candidate(*fields)
        candidate.semantic_score = _blend_cosines(candidate.chunk_cosine, guide_cosine)
        candidates.append(candidate)
    return candidates


def load_keyword_candidates(connection: Connection, chunk_keys: Sequence[int]) -> list[Candidate]:
    """Return the chunks of `chunk_keys`, without semantic scores."""
    parameters = _build_key_parameters(chunk_keys)
    return [Candidate(*row) for row in connection.execute(_SELECT_KEYWORD_CANDIDATES, parameters)]


def _compute_ef_search(chunk_count: int) -> int:
    """A larger graph needs a larger candidate list for the same recall."""
    return min(max(chunk_count // CHUNKS_PER_EF_SEARCH, MIN_EF_SEARCH), MAX_EF_SEARCH)


def _blend_cosines(chunk_cosine: float, guide_cosine: float) -> float:
    gap = min(chunk_cosine - guide_cosine, MAX_GUIDE_COSINE_GAP)
    return max(0.0, chunk_cosine - GUIDE_COSINE_WEIGHT * gap)


def _build_key_parameters(chunk_keys: Sequence[int]) -> dict[str, str]:
    return {
        "guide_ids": format_array_literal([key >> POSITION_BITS for key in chunk_keys]),
        "positions": format_array_literal([key & POSITION_MASK for key in chunk_keys]),
    }
