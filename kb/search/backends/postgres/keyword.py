"""Keyword retrieval: reads from PostgreSQL what `KeywordScorer` needs for one query."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection

from kb.core.limits import SearchLimits
from kb.search.backends.postgres import postings
from kb.search.backends.postgres.exact_match import find_exact_matches
from kb.search.candidates import Candidate
from kb.search.filters import SearchFilter
from kb.search.keyword.scorer import KeywordScorer, list_unindexed_texts
from kb.search.keyword.spelling import correct_spelling
from kb.search.keyword.term_counts import SUBJECT_PREFIX, PostingEntries
from kb.search.query import Query

# Above `SearchLimits.max_posting_rows`: no semantic retriever finds what the rare terms miss.
MAX_POSTING_ROWS_KEYWORD_ONLY = 25_000
UNLIMITED_POSTING_ROWS = 2**31


def load_scorer(
    connection: Connection,
    query: Query,
    search_filter: SearchFilter,
    limits: SearchLimits,
    *,
    is_keyword_only: bool,
) -> KeywordScorer:
    """Correct the spelling of `query`, and read its postings and exact matches.

    If `is_keyword_only` is true, more postings are read, including those of subject terms.
    """
    max_rows = MAX_POSTING_ROWS_KEYWORD_ONLY if is_keyword_only else limits.max_posting_rows
    if search_filter.has_selection:  # the rare terms may match nothing inside the selection
        max_rows = UNLIMITED_POSTING_ROWS

    def read_postings(terms: set[str]) -> tuple[dict[str, int], dict[str, PostingEntries]]:
        subject_terms = {SUBJECT_PREFIX + term for term in terms if is_keyword_only}
        frequencies, entries = postings.read_postings(
            connection, terms | subject_terms, search_filter, max_rows
        )
        unread_terms = (terms & frequencies.keys()) - entries.keys()
        if unread_terms and not any(map(len, entries.values())):
            # The rarest terms occur only in excluded guides, so the next rarest replace them.
            entries |= read_postings(unread_terms)[1]
        return frequencies, entries

    phrases = query.phrases  # matched as typed, without corrections
    document_frequencies, entries = read_postings(query.terms)
    get_frequencies = partial(postings.get_document_frequencies, connection)
    if corrections := correct_spelling(query, document_frequencies, get_frequencies):
        query = query.apply_corrections(corrections)
        document_frequencies, entries = read_postings(query.terms)
    substring_matches = {
        text: find_exact_matches(connection, text, search_filter)
        for text in dict.fromkeys(phrases + list_unindexed_texts(query, document_frequencies))
    }
    return KeywordScorer(query, document_frequencies, entries, substring_matches)


def score_candidates(
    connection: Connection,
    scorer: KeywordScorer,
    candidates: Sequence[Candidate],
    *,
    is_keyword_only: bool,
) -> None:
    """Set the keyword scores of `candidates`, first reading the postings that `scorer` lacks."""
    if candidates and (terms := scorer.unread_terms):
        guide_ids = {candidate.guide_id for candidate in candidates}
        scorer.add_postings(postings.read_guide_postings(connection, terms, guide_ids))
    scorer.score_candidates(candidates, is_keyword_only=is_keyword_only)
