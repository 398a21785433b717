"""Scoring of every error guide against a question, by keywords and by embedding.

A score is in units of the relevance threshold, so that it means the same for every model.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kb.aem.errors.symptoms import QuestionKind, classify_question, weigh_query_terms
from kb.aem.errors.terms import GuideTerms
from kb.aem.errors.types import ErrorMatch
from kb.core.editions import EDITION_NAMES, Edition
from kb.embedding.base import Embedder, RelevanceThresholds
from kb.search.keyword.unspaced_scripts import RUN
from kb.storage.vector_codec import Vectors

KEYWORD_WEIGHT = 1.5
KEYWORD_ONLY_WEIGHT = 2.2
# "How do I upload an image?" is as similar to "Image is blurry after upload" as most reports of
# that failure are, so a request for instructions must nearly repeat the title.
MIN_SCORES: dict[QuestionKind, float] = {"report": 1.0, "ambiguous": 1.7, "request": 3.2}
SUFFICIENT_KEYWORD_SCORE = 0.85
MIN_NEAR_SCORE = 0.2
MAX_CANDIDATE_COUNT = 10  # for each edition


class _Postings(NamedTuple):
    indexes: NDArray[np.intp]  # of the guides that contain the term
    field_weights: Vectors
    title_fractions: Vectors  # the term's fraction of the IDF of each guide's title
    idf: float


class Similarities(NamedTuple):
    cosines: Vectors  # between a text and each guide
    thresholds: RelevanceThresholds  # of the model that computed them

    def compute_scores(self) -> Vectors:
        """Return 0 for an off-topic guide, and 1 for one at `min_error_guide_cosine`."""
        min_cosine = self.thresholds.min_cosine
        return (self.cosines - min_cosine) / (self.thresholds.min_error_guide_cosine - min_cosine)


def compute_similarities(matrix: Vectors, embedder: Embedder, text: str) -> Similarities | None:
    """Return None if `embedder` cannot read `text`. Raises `ServiceUnavailableError`."""
    # To an English model, any two Japanese or Chinese texts are similar.
    if embedder.thresholds.is_english_only and len(RUN.findall(text)) > text.count(" "):
        return None
    # `matrix @ vector` would wait for BLAS threads, which is slower on a busy machine.
    return Similarities(np.vecdot(matrix, embedder.embed_query(text)), embedder.thresholds)


class Candidate(NamedTuple):
    guide: ErrorMatch
    score: float
    keyword_score: float
    semantic_score: float | None
    is_above_threshold: bool


class GuideScores(NamedTuple):
    """The scores of one text. Each array has an element for each of the ranker's guides."""

    ranker: "ErrorGuideRanker"
    scores: Vectors
    keyword_scores: Vectors
    similarities: Similarities | None
    is_above_threshold: NDArray[np.bool_]

    def get_candidate(self, guide: ErrorMatch) -> Candidate:
        index = self.ranker.index_by_id[guide.id]
        return Candidate(
            guide,
            float(self.scores[index]),
            float(self.keyword_scores[index]),
            float(self.similarities.cosines[index]) if self.similarities else None,
            bool(self.is_above_threshold[index]),
        )

    def list_best_candidates(self, edition: Edition | None) -> list[Candidate]:
        """Return the best guides of each edition that `edition` permits, best first."""
        best_indexes: list[int] = []
        for guide_edition, indexes in self.ranker.indexes_by_edition.items():
            if edition is None or guide_edition in (None, edition):
                indexes = indexes[self.scores[indexes] >= MIN_NEAR_SCORE]
                order = np.argsort(-self.scores[indexes], kind="stable")
                best_indexes += indexes[order[:MAX_CANDIDATE_COUNT]].tolist()
        best_indexes.sort(key=lambda index: (-self.scores[index], index))
        return [self.get_candidate(self.ranker.guides[index]) for index in best_indexes]


class ErrorGuideRanker:
    """Scores all guides with array operations."""

    def __init__(self, guide_terms: Sequence[GuideTerms]) -> None:
        self.guides = guides = [terms.guide for terms in guide_terms]
        self.index_by_id = {guide.id: index for index, guide in enumerate(guides)}
        self.indexes_by_edition = {
            edition: np.flatnonzero([guide.edition == edition for guide in guides])
            for edition in (None, *EDITION_NAMES)
        }
        self._max_idf = self._compute_idf(1)
        self._postings = self._build_postings(guide_terms)

    def score_guides(
        self, text: str, similarities: Similarities | None, *, is_error: bool = False
    ) -> GuideScores:
        """Score a question. `is_error` says that it reports a failure, whatever its wording."""
        keyword_scores = self._compute_keyword_scores(text)
        scores = KEYWORD_ONLY_WEIGHT * keyword_scores
        if similarities:
            scores = np.maximum(
                scores, similarities.compute_scores() + KEYWORD_WEIGHT * keyword_scores
            )
        min_score = MIN_SCORES["report" if is_error else classify_question(text)]
        is_above_threshold = (scores >= min_score) | (keyword_scores >= SUFFICIENT_KEYWORD_SCORE)
        return GuideScores(self, scores, keyword_scores, similarities, is_above_threshold)

    def score_logged_error(self, similarities: Similarities) -> GuideScores:
        """Score by embedding alone, since any log shares words such as "request" with a guide."""
        scores = similarities.compute_scores()
        return GuideScores(self, scores, np.zeros_like(scores), similarities, scores >= 1)

    def _compute_keyword_scores(self, query: str) -> Vectors:
        """Blend how much of the query each guide contains with how much of its title the query has.

        The second measure finds a short title in a long, chatty question.
        """
        query_coverage, title_coverage, match_counts = np.zeros((3, len(self.guides)), np.float32)
        total_idf = 0.0
        for term, weight in weigh_query_terms(query).items():
            postings = self._postings.get(term)
            total_idf += weight * (postings.idf if postings else self._max_idf)
            if postings:
                query_coverage[postings.indexes] += weight * postings.idf * postings.field_weights
                title_coverage[postings.indexes] += postings.title_fractions
                match_counts[postings.indexes] += weight
        query_coverage /= total_idf or 1
        blended = (query_coverage + title_coverage + np.maximum(query_coverage, title_coverage)) / 3
        # One shared word is a coincidence more often than not.
        scores: Vectors = blended * np.minimum(match_counts, 2) / 2
        return scores

    def _build_postings(self, guide_terms: Sequence[GuideTerms]) -> dict[str, _Postings]:
        weights_by_term: dict[str, dict[int, float]] = defaultdict(dict)
        for index, terms in enumerate(guide_terms):
            for term, weight in terms.field_weights.items():
                weights_by_term[term][index] = weight
        idfs = {term: self._compute_idf(len(weights)) for term, weights in weights_by_term.items()}
        fractions_by_term: dict[str, dict[int, float]] = defaultdict(dict)
        for index, terms in enumerate(guide_terms):
            title_idf = sum(idfs[term] * weight for term, weight in terms.title_weights.items())
            for term, weight in terms.title_weights.items():
                fractions_by_term[term][index] = idfs[term] * weight / title_idf
        postings = {}
        for term, weights in weights_by_term.items():
            fractions = fractions_by_term[term]
            postings[term] = _Postings(
                np.array(list(weights)),
                np.array(list(weights.values()), np.float32),
                np.array([fractions.get(index, 0) for index in weights], np.float32),
                idfs[term],
            )
        return postings

    def _compute_idf(self, document_frequency: int) -> float:
        return math.log(1 + len(self.guides) / document_frequency)
