"""Decides, without a model, whether a search result is likely to answer the question."""

import re
from operator import attrgetter

from more_itertools import unique_everseen

from kb.aem.errors.symptoms import is_task_request_for_failure
from kb.answer.evidence import Evidence
from kb.answer.types import Citation, EvidenceItem
from kb.search.keyword.tokenizer import tokenize_text
from kb.search.types import Hit

MIN_KEYWORD_SCORE = 0.7  # a passage that is similar must also be among the best by keywords
MIN_QUERY_COVERAGE = 0.7
MIN_EXACT_MATCH_COVERAGE = 0.5
# Claude also gets error guides with a lower score, of which about half are on another problem.
MIN_ERROR_GUIDE_SCORE = 0.63
# A longer message also names people and places that no guide needs to contain.
MAX_SHORT_QUESTION_WORDS = 20

_CAPITALIZED_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]\w+")
_GREETING_WITH_NAME = re.compile(r"\b(?i:hi|hello|hey|dear|morning|thanks|cheers),? [A-Z]\w+")


def select_confident_items(evidence: Evidence) -> list[EvidenceItem]:
    """Return the best passage or error guide if it may be quoted, with the latter's other edition.

    A vendor's passage must rank first: it may be advice that a team's document overrules.
    """
    results = [item for item in evidence.items if item.hit or _is_applicable_guide(item, evidence)]
    for item in unique_everseen(results, key=attrgetter("source.kind")):
        if hit := item.hit:
            if (item is results[0] or hit.authority == "team") and _is_confident_hit(hit, evidence):
                return [item]
        elif _is_confident_guide(item.source):
            return [item, *_list_other_editions(item, results)[:1]]
    return []


def is_near_match(source: Citation, evidence: Evidence) -> bool:
    """Whether `source` is worth a link. A keyword search returns only documents that are."""
    if source.error_guide_id:  # a listed one failed the threshold of the error guides' search
        return source not in evidence.listed_documents
    if evidence.thresholds is None or source.semantic_score is None:
        return True
    return source.semantic_score >= evidence.thresholds.min_related_cosine


def _is_applicable_guide(item: EvidenceItem, evidence: Evidence) -> bool:
    guide = item.error_guide
    return guide is not None and not is_task_request_for_failure(evidence.query, guide.title)


def _is_confident_guide(source: Citation) -> bool:
    """A match by keywords alone has already passed a stricter threshold."""
    return source.semantic_score is None or (source.score or 0) >= MIN_ERROR_GUIDE_SCORE


def _list_other_editions(best: EvidenceItem, results: list[EvidenceItem]) -> list[EvidenceItem]:
    if not (edition := best.source.edition):
        return []
    return [
        item for item in results if item.error_guide and item.source.edition not in (None, edition)
    ]


def _is_confident_hit(hit: Hit, evidence: Evidence) -> bool:
    if hit.exact and hit.query_coverage >= MIN_EXACT_MATCH_COVERAGE:
        return True
    if _lacks_subject(hit, evidence):
        return False
    has_query_terms = hit.query_coverage >= MIN_QUERY_COVERAGE or _is_title_in_query(hit, evidence)
    if (thresholds := evidence.thresholds) is None:
        return has_query_terms
    if has_query_terms:
        return hit.semantic_score >= thresholds.min_related_cosine
    is_similar = hit.semantic_score >= thresholds.min_quote_cosine
    return is_similar and hit.keyword_score >= MIN_KEYWORD_SCORE


def _is_title_in_query(hit: Hit, evidence: Evidence) -> bool:
    """In a small knowledge base, any word that no guide has lowers the coverage a great deal."""
    title_terms, query_terms = set(tokenize_text(hit.title)), set(tokenize_text(evidence.query))
    return title_terms <= query_terms and len(title_terms) >= max(2, len(query_terms) / 2)


def _lacks_subject(hit: Hit, evidence: Evidence) -> bool:
    """Whether `hit` lacks a name or a rare word of a short question.

    "How do I connect AEM to Shopify?" is very similar to a guide on connecting another product.
    """
    has_site = evidence.edition_reason or evidence.paths  # a guide need not name the site
    if has_site or len(evidence.query.split()) > MAX_SHORT_QUESTION_WORDS:
        return False
    names = " ".join(_CAPITALIZED_NAME.findall(_GREETING_WITH_NAME.sub(".", evidence.query)))
    missing_terms = set(tokenize_text(names)) - set(tokenize_text(f"{hit.title}\n{hit.text}"))
    return hit.query_coverage < MIN_QUERY_COVERAGE and bool(missing_terms or hit.missing_rare_words)
