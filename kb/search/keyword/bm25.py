"""BM25 over posting entries. A chunk's score is the sum of its own and its guide's."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kb.search.candidates import POSITION_BITS, POSITION_MASK
from kb.search.keyword.term_counts import (
    CHUNK_COUNT_KEY,
    ENTRY_DTYPE,
    GUIDE_COUNT_KEY,
    GUIDE_POSITION,
    TOTAL_CHUNK_LENGTH_KEY,
    TOTAL_GUIDE_LENGTH_KEY,
    PostingEntries,
)

K1 = 1.2
B = 0.75

ChunkKeyArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]


class _GuideIndexes(NamedTuple):
    """For each guide, best first, indexes into the sorted keys."""

    starts: NDArray[np.intp]
    ends: NDArray[np.intp]  # of the guide's own key
    best_indexes: NDArray[np.intp]  # of its best chunk, or its own key if no chunk matches


def compute_idf(document_frequency: int, document_count: int) -> float:
    return math.log(1 + (document_count - document_frequency + 0.5) / (document_frequency + 0.5))


def get_chunk_keys(entries: PostingEntries) -> ChunkKeyArray:
    """Apply `make_chunk_key` to every entry."""
    keys: ChunkKeyArray = entries["guide"].astype(np.int64) << POSITION_BITS | entries["position"]
    return keys


class Bm25Scores:
    """The BM25 score of every chunk and guide, summed over the terms of `entries`.

    `term_weights` includes the IDF. `corpus_statistics` has the `CORPUS_STATISTIC_KEYS`.
    """

    def __init__(
        self,
        entries: Mapping[str, PostingEntries],
        term_weights: Mapping[str, float],
        corpus_statistics: Mapping[str, int],
    ) -> None:
        all_entries = np.frombuffer(
            b"".join(map(np.ndarray.tobytes, entries.values())), ENTRY_DTYPE
        )
        weights = np.repeat([term_weights[term] for term in entries], [*map(len, entries.values())])
        scores = weights * _compute_saturation(all_entries, corpus_statistics)
        keys = get_chunk_keys(all_entries)
        order = keys.argsort(kind="stable")  # fast, because each term's keys are nearly sorted
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        self._keys = keys[order[starts]]
        self._score_sums = np.add.reduceat(scores[order], starts)
        self._weight_sums = np.add.reduceat(weights[order], starts)

    def get_scores(self, chunk_keys: ChunkKeyArray) -> FloatArray:
        guide_scores = self._get_values(self._score_sums, chunk_keys | GUIDE_POSITION)
        return self._get_values(self._score_sums, chunk_keys) + guide_scores

    def get_matched_weights(self, chunk_keys: ChunkKeyArray) -> FloatArray:
        """Return the total weight of the distinct terms that each chunk contains."""
        chunk_weights = self._get_values(self._weight_sums, chunk_keys)
        guide_weights = self._get_values(self._weight_sums, chunk_keys | GUIDE_POSITION)
        # As in `select_top_chunks`, a first chunk with no match of its own represents its guide.
        represents_guide = (chunk_keys & POSITION_MASK == 0) & (chunk_weights == 0)
        return np.where(represents_guide, guide_weights, chunk_weights)

    def _get_values(self, values: FloatArray, keys: ChunkKeyArray) -> FloatArray:
        if not len(values):
            return np.zeros(len(keys))
        indexes = np.minimum(self._keys.searchsorted(keys), len(values) - 1)
        return np.where(self._keys[indexes] == keys, values[indexes], 0.0)

    def select_top_chunks(self, max_documents: int, max_chunks_per_document: int) -> list[int]:
        """Return the keys of the best chunks of the `max_documents` best guides.

        Each guide contributes `max_chunks_per_document` divided by its rank, and at least one.
        """
        starts, ends, _ = self._ranked_guides
        multi_chunk_count = min(max_documents, max_chunks_per_document // 2)
        key_ranges = zip(starts[:multi_chunk_count], ends[:multi_chunk_count], strict=True)
        chunk_keys: list[int] = []
        for rank, (start, end) in enumerate(key_ranges, start=1):
            order = (-self._score_sums[start:end]).argsort(kind="stable")
            top_keys = self._keys[start:end][order[: max_chunks_per_document // rank]]
            # A guide that matches only in its description or tags contributes its first chunk.
            chunk_keys += top_keys.tolist() or [int(self._keys[end]) - GUIDE_POSITION]
        return chunk_keys + self.list_best_chunks(max_documents)[multi_chunk_count:]

    def list_best_chunks(self, max_documents: int) -> list[int]:
        """Return the key of the best chunk of each of the `max_documents` best guides."""
        keys = self._keys[self._ranked_guides.best_indexes[:max_documents]]
        is_guide_key = keys & POSITION_MASK == GUIDE_POSITION
        chunk_keys: list[int] = np.where(is_guide_key, keys - GUIDE_POSITION, keys).tolist()
        return chunk_keys

    @cached_property
    def _ranked_guides(self) -> _GuideIndexes:
        is_guide_key = self._keys & POSITION_MASK == GUIDE_POSITION
        ends = np.flatnonzero(is_guide_key)  # a guide's key sorts after those of its chunks
        key_counts = np.diff(ends, prepend=-1)
        starts = ends - key_counts + 1
        chunk_scores = np.where(is_guide_key, 0, self._score_sums)
        best_scores = np.maximum.reduceat(chunk_scores, starts)
        best_indexes = np.flatnonzero(chunk_scores == np.repeat(best_scores, key_counts))
        order = np.argsort(-(best_scores + self._score_sums[ends]), kind="stable")
        starts = starts[order]
        return _GuideIndexes(starts, ends[order], best_indexes[best_indexes.searchsorted(starts)])


def _compute_saturation(entries: PostingEntries, statistics: Mapping[str, int]) -> FloatArray:
    """Return the term frequency factor of BM25 for each entry."""
    mean_length = np.where(
        entries["position"] == GUIDE_POSITION,
        statistics.get(TOTAL_GUIDE_LENGTH_KEY, 1) / statistics.get(GUIDE_COUNT_KEY, 1),
        statistics.get(TOTAL_CHUNK_LENGTH_KEY, 1) / statistics.get(CHUNK_COUNT_KEY, 1),
    )
    count = entries["count"].astype(float)
    saturation: FloatArray = count / (count + K1 * (1 - B + B * entries["length"] / mean_length))
    return saturation * (K1 + 1)
