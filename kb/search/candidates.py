"""A candidate is a chunk that one retriever selected and that both retrievers score."""

from dataclasses import dataclass

POSITION_BITS = 16
POSITION_MASK = (1 << POSITION_BITS) - 1
TEAM_CANDIDATE_COUNT = 10  # reserved in each retriever, beside another authority


def make_chunk_key(guide_id: int, position: int) -> int:
    """Pack a chunk's identity into one integer. Keys sort by guide, then by position."""
    return guide_id << POSITION_BITS | position


@dataclass(slots=True)
class Candidate:
    guide_id: int
    position: int
    content_hash: str = ""  # of the guide
    simhash: int = 0  # of the guide; see `ranking.diversity`
    is_team: bool = False  # the guide's authority
    is_verified: bool = False
    chunk_cosine: float = 0.0
    semantic_score: float = 0.0  # a blend of `chunk_cosine` and the guide's cosine
    keyword_score: float = 0.0  # from 0 to 1, relative to the best candidates
    query_coverage: float = 0.0  # IDF-weighted fraction of the query's terms in the chunk
    exact_match_ratio: float = 0.0  # fraction of the query's exact-match terms in the chunk
    keyword_contribution: float = 0.0
    semantic_contribution: float = 0.0
    relevance: float = 0.0  # see `ranking.authority`
    rerank_score: float | None = None
    is_promoted: bool = False
    adjusted_score: float | None = None  # replaces the fused score after reranking or promotion

    @property
    def key(self) -> int:
        return make_chunk_key(self.guide_id, self.position)

    @property
    def score(self) -> float:
        if self.adjusted_score is not None:
            return self.adjusted_score
        return self.keyword_contribution + self.semantic_contribution


@dataclass(frozen=True)
class Ranking:
    """The candidates of one search, best first."""

    on_topic: list[Candidate]
    retained: list[Candidate]  # those of them that score close enough to the best to be hits
