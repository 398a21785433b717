"""Collects the evidence that precedes the first model call: lookups, the edition and searches."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from more_itertools import interleave_longest, unique_everseen

from kb.aem.question_analysis import QuestionAnalysis, QuestionAnalyzer
from kb.aem.sites import SiteResolver
from kb.answer.editions import list_general_queries, remove_other_edition_answers, resolve_edition
from kb.answer.evidence import (
    MAX_FIRST_TURN_CHARACTERS,
    Evidence,
    build_error_guide_item,
    build_owned_paths_item,
    build_owner_item,
)
from kb.answer.prompt import build_question_prompt
from kb.answer.qualifiers import remove_qualifiers
from kb.answer.retriever import MAX_LISTED_DOCUMENTS, Retrieval, Retriever
from kb.answer.types import EvidenceItem, Question
from kb.core.settings import Settings

# With several queries, each gets at least this many passages, unless `top` is lower.
MIN_PASSAGES_PER_QUERY = 3
MAX_EXTRA_LISTED_DOCUMENTS = 5

_CONTEXT_REFERENCE = re.compile(
    r"\b(?:this|that|it|these|those|them|above|here|same)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class EvidenceCollector:
    retriever: Retriever
    analyzer: QuestionAnalyzer
    sites: SiteResolver
    settings: Settings

    def collect_evidence(
        self, question: Question, *, include_prompt: bool, rewritten_queries: Sequence[str] = ()
    ) -> Evidence:
        """Look up the paths and errors in `question` and its context, and search for them.

        `include_prompt` fills `prompt_text`, which only an answer by Claude needs.
        `rewritten_queries` are searched too, and their results come first.
        """
        weight = question.options.get_semantic_weight(self.settings.weight)
        analyze_text = partial(self.analyzer.analyze_question, semantic=weight > 0)
        analysis = analyze_text(question.text, edition=question.options.edition)
        resolved = resolve_edition(question, analysis, self.sites)
        edition, edition_reason = resolved or (analysis.edition, analysis.edition_reason)
        question = remove_other_edition_answers(question, edition)
        analyses = [analysis]
        if context := _build_context_text(question):
            context_analysis = analyze_text(f"{question.text}\n{context}", edition=edition)
            analyses.insert(0 if _depends_on_context(question) else 1, context_analysis)
            # An attachment may give the edition. A thread's text includes the bot's own messages.
            if not (resolved or edition or question.thread):
                edition, edition_reason = context_analysis.edition, context_analysis.edition_reason
        rewrites = [analyze_text(query, edition=edition) for query in rewritten_queries]
        general_queries = list_general_queries(question, rewrites, self.sites) if edition else []

        evidence = Evidence(
            question.options.model_copy(update={"edition": edition}),
            weight,
            query=analysis.query,
            edition_reason=edition_reason,
            has_general_part=bool(general_queries),
            prompt_text=build_question_prompt(question, analysis.excerpt) if include_prompt else "",
            is_owner_question=analysis.is_owner_question,
            is_bare_url=analysis.is_bare_url and bool(analysis.paths) and not context,
            failed_lookups=_list_failed_lookups(analyses),
        )
        for text_analysis in [*analyses, *rewrites]:
            _add_lookups(evidence, text_analysis)
        if not evidence.is_bare_url:
            passage_counts = _allocate_passages(analyses, rewrites, question.options.top)
            retrievals = self._search_queries(evidence, passage_counts, general_queries)
            if rewrites:
                retrievals = _sort_retrievals(retrievals, len(rewrites))
            _add_retrievals(evidence, retrievals)
        return evidence

    def _search_queries(
        self, evidence: Evidence, passage_counts: Mapping[str, int], general_queries: Sequence[str]
    ) -> list[Retrieval]:
        return [
            self.retriever.search_documents(
                evidence,
                query,
                max_passages=passage_count,
                # A spelling correction is worth a note only if the user's words alone are searched.
                is_user_query=len(passage_counts) == 1,
                is_general_part=query in general_queries,
                subject=remove_qualifiers(query, self.sites),
            )
            for query, passage_count in passage_counts.items()
        ]


def _add_retrievals(evidence: Evidence, retrievals: Sequence[Retrieval]) -> None:
    """Add the results of all queries by turns, so that no query uses up the budget."""
    items = list(interleave_longest(*(retrieval.items for retrieval in retrievals)))
    evidence.add_items(items, MAX_FIRST_TURN_CHARACTERS)
    # The items that did not fit are listed first.
    documents = [
        *(item.source for item in items),
        *interleave_longest(*(retrieval.documents for retrieval in retrievals)),
    ]
    # The extra lines keep error guides from displacing the end of a search's own list.
    evidence.list_documents(documents, MAX_LISTED_DOCUMENTS + MAX_EXTRA_LISTED_DOCUMENTS)


def _sort_retrievals(retrievals: Sequence[Retrieval], rewrite_count: int) -> list[Retrieval]:
    """Put those first that start with a relevant team guide, and among them the rewrites'.

    The original may match a guide only because both are in the same language.
    """

    def get_sort_key(index: int) -> tuple[bool, bool, float]:
        hit = next((item.hit for item in retrievals[index].items if item.hit), None)
        relevance = hit.relevance if hit and hit.authority == "team" else 0
        is_relevant = relevance >= 1
        return not is_relevant, index >= rewrite_count, -relevance if is_relevant else 0

    return [retrievals[index] for index in sorted(range(len(retrievals)), key=get_sort_key)]


def _allocate_passages(
    analyses: Sequence[QuestionAnalysis], rewrites: Sequence[QuestionAnalysis], top: int
) -> dict[str, int]:
    """Return each query's number of passages. The rewrites, or else the first, share `top`."""
    main_analyses = rewrites or analyses[:1]
    main_count = max(MIN_PASSAGES_PER_QUERY, math.ceil(top / len(main_analyses)))
    passage_counts = {analysis.query: main_count for analysis in main_analyses}
    for analysis in analyses:
        passage_counts.setdefault(analysis.query, MIN_PASSAGES_PER_QUERY)
    return {query: count for query, count in passage_counts.items() if query.strip()}


def _list_failed_lookups(analyses: Sequence[QuestionAnalysis]) -> list[str]:
    lookups = (owner for analysis in analyses for owner in analysis.owners if not owner.has_owners)
    return list(unique_everseen(lookup.describe() for lookup in lookups))


def _add_lookups(evidence: Evidence, analysis: QuestionAnalysis) -> None:
    evidence.is_cacheable &= not analysis.is_degraded
    evidence.paths += [path for path in analysis.paths if path not in evidence.paths]
    evidence.owners += [
        owner for owner in analysis.owners if owner.has_owners and owner not in evidence.owners
    ]
    evidence.add_items(_build_lookup_items(analysis), MAX_FIRST_TURN_CHARACTERS)


def _build_lookup_items(analysis: QuestionAnalysis) -> Iterator[EvidenceItem]:
    yield from (build_owner_item(owner) for owner in analysis.owners if owner.has_owners)
    yield from map(build_owned_paths_item, analysis.owned_paths)
    yield from map(build_error_guide_item, analysis.error_guides)


def _build_context_text(question: Question) -> str:
    """Join the attachments, the first message of the thread, and its last three messages.

    For the reply to a clarifying question, the original question replaces the thread.
    """
    messages = [*question.thread[:1], *question.thread[1:][-3:]]
    texts = [message.text for message in messages]
    if question.original_text:
        texts = [question.original_text]
    return "\n".join([*(file.text for file in question.attachments), *texts])


def _depends_on_context(question: Question) -> bool:
    """Tell "What should we do about this?" from a question on a new topic."""
    return bool(
        question.attachments
        or question.original_text
        or len(question.text.split()) <= 5
        or _CONTEXT_REFERENCE.search(question.text)
    )
