"""Keyword scoring for one query: BM25 combined with exact matches. It performs no I/O."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set

import numpy as np

from kb.search.candidates import POSITION_BITS, POSITION_MASK, Candidate
from kb.search.keyword.bm25 import Bm25Scores, FloatArray, compute_idf, get_chunk_keys
from kb.search.keyword.term_counts import (
    CHUNK_COUNT_KEY,
    GUIDE_COUNT_KEY,
    GUIDE_POSITION,
    SUBJECT_PREFIX,
    PostingEntries,
)
from kb.search.keyword.tokenizer import WORD
from kb.search.query import MAX_EXACT_MATCH_TERMS, Query

MAX_GUIDE_RANK = 300  # for `select_guide_candidates`
MAX_RARE_DOCUMENT_FREQUENCY = 3
RARE_WORD_RATIO = 0.002  # of the guides. With fewer than 500, even an unknown word is not rare
# A keyword-only search has no guide embedding, so a term in the title or summary counts extra.
SUBJECT_WEIGHT = 0.4


class KeywordScorer:
    """Selects and scores chunks for `query`, whose spelling is already corrected.

    `document_frequencies` covers the query's indexed terms and the corpus statistics. `entries`
    may omit frequent terms; see `unread_terms`. `substring_matches` maps each quoted phrase, and
    each result of `list_unindexed_texts`, to the keys of the chunks that contain it.
    """

    def __init__(
        self,
        query: Query,
        document_frequencies: Mapping[str, int],
        entries: Mapping[str, PostingEntries],
        substring_matches: Mapping[str, set[int]],
    ) -> None:
        self.query = query
        self.indexed_chunk_count = document_frequencies.get(CHUNK_COUNT_KEY, 0)
        self._document_frequencies = document_frequencies
        self._term_weights, self._total_weight = _compute_term_weights(query, document_frequencies)
        self._entries: dict[str, PostingEntries] = {}
        self._partial_scores: list[Bm25Scores] = []
        self.add_postings(entries)
        exact_matches = {**self._match_rare_identifiers(), **substring_matches}
        self._exact_matches = {text: keys for text, keys in exact_matches.items() if keys}

    @property
    def unread_terms(self) -> set[str]:
        """The query's indexed terms whose postings have not been added."""
        return self._term_weights.keys() - self._entries.keys()

    def add_postings(self, entries: Mapping[str, PostingEntries]) -> None:
        self._entries.update(entries)
        self._partial_scores.append(
            Bm25Scores(entries, self._term_weights, self._document_frequencies)
        )

    def select_candidates(self, max_documents: int, max_chunks_per_document: int) -> list[int]:
        """Return the keys of the best chunks by the constructor's postings, exact matches first."""
        scores = self._partial_scores[0]
        top_keys = scores.select_top_chunks(max_documents, max_chunks_per_document)
        if not self._exact_matches:
            return top_keys
        match_counts = Counter(key for keys in self._exact_matches.values() for key in keys)
        match_scores = scores.get_scores(np.fromiter(match_counts, np.int64)).tolist()
        score_by_key = dict(zip(match_counts, match_scores, strict=True))
        exact_keys = sorted(
            match_counts, key=lambda key: (-match_counts[key], -score_by_key[key], key)
        )
        return list(dict.fromkeys(exact_keys[: 2 * max_documents] + top_keys))

    def select_guide_candidates(self, guide_ids: Set[int], max_documents: int) -> list[int]:
        """Return the key of the best chunk of each of the best guides among `guide_ids`."""
        keys = self._partial_scores[0].list_best_chunks(MAX_GUIDE_RANK) if guide_ids else []
        return [key for key in keys if key >> POSITION_BITS in guide_ids][:max_documents]

    def score_candidates(self, candidates: Sequence[Candidate], *, is_keyword_only: bool) -> None:
        """Set `keyword_score`, `query_coverage` and `exact_match_ratio` of each candidate."""
        keys = np.array([candidate.key for candidate in candidates], np.int64)
        scores = np.sum([part.get_scores(keys) for part in self._partial_scores], axis=0)
        weights = np.sum([part.get_matched_weights(keys) for part in self._partial_scores], axis=0)
        scores = _normalize_scores(scores)
        if not is_keyword_only:
            # BM25 rewards repeating a few terms, which shows the topic. The cosine does that too,
            # so beside it, having all the terms counts as much.
            scores = (scores + _normalize_scores(weights)) / 2
        coverages = (weights / self._total_weight).tolist()
        for candidate, score, coverage in zip(candidates, scores.tolist(), coverages, strict=True):
            candidate.keyword_score, candidate.query_coverage = score, coverage
            if self._exact_matches:
                match_count = len(self._list_exact_matches(candidate))
                candidate.exact_match_ratio = match_count / len(self._exact_matches)
                candidate.keyword_score = (score + candidate.exact_match_ratio) / 2

    def list_matched_terms(self, candidate: Candidate) -> tuple[str, ...]:
        """Return the exact-match terms in the chunk, and the query words in its guide."""
        guide_terms = {
            term
            for term, entries in self._entries.items()
            if candidate.guide_id in entries["guide"]
        }
        words = [
            word
            for word, terms in self.query.terms_by_word.items()
            if not guide_terms.isdisjoint(terms)
        ]
        return tuple(dict.fromkeys(self._list_exact_matches(candidate) + words))

    def list_missing_rare_words(self, candidate: Candidate) -> tuple[str, ...]:
        """Return the query's rare or unknown words that the chunk and its title lack."""
        max_frequency = RARE_WORD_RATIO * self._document_frequencies.get(GUIDE_COUNT_KEY, 0) - 1
        return tuple(
            word
            for word, (term, *_) in self.query.terms_by_word.items()
            if self._document_frequencies.get(term, 0) <= max_frequency
            and not (term in self._entries and candidate.key in get_chunk_keys(self._entries[term]))
        )

    def _list_exact_matches(self, candidate: Candidate) -> list[str]:
        return [text for text, keys in self._exact_matches.items() if candidate.key in keys]

    def _match_rare_identifiers(self) -> dict[str, set[int]]:
        """Map each identifier of the query that few guides contain to the keys of its chunks."""
        matches = {}
        for identifier in self.query.identifiers:
            term = self.query.terms_by_word[identifier][0]
            if (
                term in self._entries
                and self._document_frequencies[term] <= MAX_RARE_DOCUMENT_FREQUENCY
            ):
                keys = get_chunk_keys(self._entries[term]).tolist()
                matches[identifier] = {key for key in keys if key & POSITION_MASK != GUIDE_POSITION}
        return matches


def _normalize_scores(scores: FloatArray) -> FloatArray:
    return scores / (float(scores.max(initial=0)) or 1)


def list_unindexed_texts(query: Query, document_frequencies: Mapping[str, int]) -> list[str]:
    """Return the parts of `query` that only a substring search can find.

    These are identifiers that are not in the index, and a query that may be a fragment of a word.
    """
    texts = [
        identifier
        for identifier in query.identifiers
        if query.terms_by_word[identifier][0] not in document_frequencies
    ]
    if query.terms.isdisjoint(document_frequencies) and _can_be_word_fragment(query):
        texts.append(query.text.strip("?!. ") or query.text)
    return texts[:MAX_EXACT_MATCH_TERMS]


def _can_be_word_fragment(query: Query) -> bool:
    """Accept one word or only symbols, but no stop word, which would match every chunk."""
    return " " not in query.text and bool(query.terms_by_word or not WORD.search(query.text))


def _compute_term_weights(
    query: Query, document_frequencies: Mapping[str, int]
) -> tuple[dict[str, float], float]:
    """Return the weight of each indexed term, and the total including words not in the index."""
    guide_count = document_frequencies.get(GUIDE_COUNT_KEY, 0)
    weights = {
        term: weight * compute_idf(document_frequencies[term], guide_count)
        for term, weight in query.compute_term_weights(document_frequencies).items()
    }
    unknown_count = sum(
        terms[0] not in document_frequencies for terms in query.terms_by_word.values()
    )
    total_weight = sum(weights.values()) + unknown_count * compute_idf(1, max(1, guide_count))
    subject_weights = {
        SUBJECT_PREFIX + term: SUBJECT_WEIGHT * weight
        for term, weight in weights.items()
        if SUBJECT_PREFIX + term in document_frequencies
    }
    return weights | subject_weights, total_weight or 1
