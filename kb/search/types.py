"""The results of a search. The field names of a hit are part of the JSON API."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from kb.core.editions import Authority, Edition

if TYPE_CHECKING:
    from kb.embedding.base import RelevanceThresholds


class Hit(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    guide_id: int
    title: str
    source: str  # for a file, ends with its path relative to the ingested directory
    url: str | None  # of the original, with a page number or an anchor where possible
    category: str
    heading_path: tuple[str, ...]
    position: Annotated[int, Field(exclude=True)] = 0  # of the matching chunk in its guide
    page_label: Annotated[str | None, Field(alias="place")] = None  # "page 3" or "slide 3"
    text: str  # the matching chunk with its adjacent chunks
    match: tuple[int, int]  # start and end offset of the matching chunk in `text`
    score: float  # orders the hits of one search; not an absolute measure of relevance
    score_parts: tuple[float, float] = (0, 0)  # keyword and semantic part of the fused score
    keyword_score: float  # from 0 to 1, relative to the best candidates
    semantic_score: float  # cosine similarity
    query_coverage: float = 0.0  # IDF-weighted fraction of the query's terms in the chunk
    exact: bool = False  # the chunk contains a quoted phrase or a rare identifier of the query
    matched_terms: tuple[str, ...]  # query words; `find_match_spans` locates them in `text`
    # Query words that are rare in the knowledge base, and that the chunk and its title lack.
    missing_rare_words: Annotated[tuple[str, ...], Field(exclude=True)] = ()
    # 1 or more if relevant. Unlike `score`, it is comparable between searches of one kind.
    relevance: Annotated[float, Field(exclude=True)] = 0.0
    updated_at: datetime  # modification time of the original if known, else the ingestion time
    verified_by: str | None
    verified_at: datetime | None
    modified_at: datetime | None = None  # set only if the document or its source states a date
    authority: Authority = "team"
    edition: Edition | None = None
    rerank_score: float | None = None  # from 0 to 1, if a reranker ordered the hits
    is_promoted: bool = False  # authority or verification raised `score` to that of a better match


class DocumentSummary(BaseModel, frozen=True):
    """A document that ranks below the hits, without a passage."""

    guide_id: int
    title: str
    source: str
    url: str | None
    authority: Authority
    edition: Edition | None
    modified_at: datetime | None = None
    verified_by: str | None = None
    verified_at: datetime | None = None
    position: int = 0  # these six are as in `Hit`, for the document's best chunk
    score: float = 0.0
    keyword_score: float = 0.0
    semantic_score: float = 0.0
    query_coverage: float = 0.0
    relevance: float = 0.0


@dataclass(frozen=True, kw_only=True)
class SearchResults:
    hits: tuple[Hit, ...]
    additional_documents: tuple[DocumentSummary, ...] = ()  # best first
    weight: float  # the effective semantic weight
    thresholds: "RelevanceThresholds | None" = None  # the embedder's; None without one
    team_guide_ids: frozenset[int] = frozenset()  # all of them, if another authority has guides
    notes: tuple[str, ...] = ()  # messages for the user about this search
    degraded: bool = False  # the embedder or the reranker was unavailable; `notes` says which
