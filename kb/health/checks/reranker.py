"""Checks the reranker, whose failures only add a note to a search."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kb.core.errors import ServiceUnavailableError
from kb.health.checks.embeddings import PROBE_QUERY
from kb.health.results import Check, CheckResult

if TYPE_CHECKING:
    from kb.embedding.reranker import VoyageReranker

RERANKER = Check("Reranker")

IRRELEVANT_TEXT = "Invoice 17 is overdue."
RELEVANT_TEXT = "To publish a page, select the page and click Quick Publish."


def check_reranker(reranker: "VoyageReranker") -> Iterator[CheckResult]:
    try:
        irrelevant_score, relevant_score = reranker.score_texts(
            PROBE_QUERY, [IRRELEVANT_TEXT, RELEVANT_TEXT]
        )
    except ServiceUnavailableError as error:
        yield RERANKER.report_problem(
            f"{error} Search results are not reranked, and answers are not cached.",
            "Check VOYAGE_API_KEY, AEM_KB_RERANK_MODEL and the account's limits at voyageai.com.",
        )
        return
    if relevant_score > irrelevant_score:
        yield RERANKER.report_ok(f"{reranker.model} works.")
    else:
        yield RERANKER.report_warning(
            f"{reranker.model} did not score a relevant text above an irrelevant one.",
            "Compare search with and without it by running aem-kb eval.",
        )
