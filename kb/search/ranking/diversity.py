"""Selection of passages such that neither one guide nor its duplicates fill the results."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from more_itertools import map_reduce, take, unique_everseen

from kb.search.candidates import Candidate
from kb.search.ranking.authority import select_team_guides

SIMHASH_BITS = 64
MAX_NEAR_DUPLICATE_BITS = 8  # the Hamming distance between the SimHashes of near-duplicate guides
MAX_NEAR_DUPLICATES = 2
# For selection, a passage's score is multiplied by this once per better passage of its guide.
REPEAT_DISCOUNT = 0.75
TEAM_DOCUMENT_RATIO = 0.2


def compute_simhash(term_counts: Mapping[str, int]) -> int:
    """Return a signed SimHash. The more terms two guides have in common, the fewer bits differ."""
    hashes = np.frombuffer(b"".join(map(_hash_term, term_counts)), np.uint8)
    signs = np.unpackbits(hashes).reshape(-1, SIMHASH_BITS) * 2.0 - 1
    weighted_sums = np.sqrt(np.fromiter(term_counts.values(), float)) @ signs
    return int.from_bytes(np.packbits(weighted_sums > 0).tobytes(), signed=True)


@lru_cache(maxsize=50_000)
def _hash_term(term: str) -> bytes:
    return hashlib.blake2b(term.encode(), digest_size=SIMHASH_BITS // 8).digest()


@dataclass(frozen=True)
class SelectedPassage:
    candidate: Candidate
    positions: list[int]  # of the candidate, and of another matching chunk whose context overlaps


def select_passages(
    ranked_candidates: Sequence[Candidate],
    max_passages: int,
    context_chunk_count: int,
    *,
    should_include_duplicates: bool,
) -> list[SelectedPassage]:
    """Return at most `max_passages` passages, best first.

    Identical guides appear once, and near-duplicates at most `MAX_NEAR_DUPLICATES` times. If
    `should_include_duplicates` is true, further near-duplicates fill any remaining capacity.
    """
    candidates_by_guide = map_reduce(ranked_candidates, lambda candidate: candidate.guide_id)
    selected: list[Candidate] = []  # the best chunk of each selected guide
    excess_duplicates: list[Candidate] = []
    for best in unique_everseen(
        (candidates[0] for candidates in candidates_by_guide.values()),
        key=_get_content_key,
    ):
        if len(selected) < max_passages:
            group = excess_duplicates if _exceeds_duplicate_limit(best, selected) else selected
            group.append(best)
    discounted_passages = [
        (passage.candidate.score * REPEAT_DISCOUNT**index, passage)
        for best in selected
        for index, passage in enumerate(
            _group_into_passages(candidates_by_guide[best.guide_id], context_chunk_count)
        )
    ]
    discounted_passages.sort(key=lambda pair: -pair[0])
    passages = [passage for _, passage in discounted_passages]
    if should_include_duplicates:
        passages += [SelectedPassage(best, [best.position]) for best in excess_duplicates]
    return sorted(passages[:max_passages], key=lambda passage: -passage.candidate.score)


def select_additional_documents(
    ranked_candidates: Sequence[Candidate], passages: Sequence[SelectedPassage], max_documents: int
) -> list[Candidate]:
    """Return the best chunk of each of the next guides that `passages` do not represent.

    The team's most relevant guides get `TEAM_DOCUMENT_RATIO` of the list, whatever their rank.
    """
    if not max_documents:
        return []
    shown_keys = {_get_content_key(passage.candidate) for passage in passages}
    remaining = [
        candidate
        for candidate in ranked_candidates
        if _get_content_key(candidate) not in shown_keys
    ]
    team_guides = select_team_guides(remaining, int(TEAM_DOCUMENT_RATIO * max_documents))
    guides = take(max_documents, unique_everseen([*team_guides, *remaining], key=_get_content_key))
    keys = {guide.key for guide in guides}
    return [candidate for candidate in remaining if candidate.key in keys]


def _get_content_key(candidate: Candidate) -> tuple[str, int]:
    """Identical guides have the same key."""
    return candidate.content_hash, candidate.simhash


def _exceeds_duplicate_limit(candidate: Candidate, selected: Sequence[Candidate]) -> bool:
    distances = (
        ((candidate.simhash ^ selected_candidate.simhash) % (1 << SIMHASH_BITS)).bit_count()
        for selected_candidate in selected
    )
    return sum(distance <= MAX_NEAR_DUPLICATE_BITS for distance in distances) >= MAX_NEAR_DUPLICATES


def _group_into_passages(
    chunks: Sequence[Candidate], context_chunk_count: int
) -> list[SelectedPassage]:
    """Group one guide's `chunks` into disjoint passages of at most two matching chunks each."""
    passages: list[SelectedPassage] = []
    for chunk in chunks:
        overlapping = [
            passage
            for passage in passages
            if any(
                abs(chunk.position - position) <= 2 * context_chunk_count
                for position in passage.positions
            )
        ]
        if not overlapping:
            passages.append(SelectedPassage(chunk, [chunk.position]))
        elif len(overlapping) == 1 and len(overlapping[0].positions) == 1:
            overlapping[0].positions.append(chunk.position)
    return passages
