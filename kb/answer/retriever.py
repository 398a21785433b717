"""One search over guides and error guides, and the reading of a document that it found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from more_itertools import partition, sliced

from kb.aem.errors.guides import ErrorGuideService
from kb.answer.evidence import Evidence, build_error_guide_item
from kb.answer.team_guides import TeamGuideFinder
from kb.answer.types import Citation, EvidenceItem
from kb.core.errors import InvalidInputError
from kb.core.limits import AnswerLimits
from kb.core.settings import Settings
from kb.search import guide_reader
from kb.search.filters import SearchFilter
from kb.search.options import Options
from kb.search.parent_documents import ParentDocumentHit
from kb.search.service import SearchService
from kb.search.types import DocumentSummary, Hit
from kb.storage.database import Database

MAX_LISTED_DOCUMENTS = 25
LEADING_PASSAGES = 2
ERROR_GUIDE_PAGE_CHARACTERS = 10_000


class Retrieval(NamedTuple):
    """Both tiers of one search, best first."""

    items: list[EvidenceItem]
    documents: Sequence[Citation] = ()


@dataclass
class Retriever:
    """Every read obeys `evidence.options`."""

    database: Database
    search: SearchService
    error_guides: ErrorGuideService
    settings: Settings
    limits: AnswerLimits

    def __post_init__(self) -> None:
        self._team_guides = TeamGuideFinder(self.search)

    def search_documents(
        self,
        evidence: Evidence,
        query: str,
        category: str | None = None,
        *,
        max_passages: int | None = None,
        is_user_query: bool = False,
        is_general_part: bool = False,
        subject: str | None = None,
    ) -> Retrieval:
        """Search with `evidence.options`, whose category overrides `category`.

        Hits after the first `max_passages` are only listed. Notes about an outage are always
        added to `evidence`; notes on how the query was interpreted only if `is_user_query` is
        true. For `is_general_part`, the vendor's guides of both editions are searched. `subject` is
        `query` without its page, site and edition, if it has any.
        """
        options = evidence.options.model_copy(
            update={"category": evidence.options.category or category}
        )
        results = self.search.search(
            query,
            options.model_copy(update={"edition": None}) if is_general_part else options,
            additional_document_count=MAX_LISTED_DOCUMENTS,
        )
        evidence.weight, evidence.thresholds = results.weight, results.thresholds
        evidence.is_cacheable &= not results.degraded
        for note in results.notes if is_user_query or results.degraded else ():
            evidence.add_note(note, is_degraded=False)
        error_guides = self._search_error_guides(evidence, query)

        hits = [hit for hit in results.hits if evidence.is_edition_allowed(hit)]
        if subject and results.team_guide_ids and not results.degraded:
            hits = self._team_guides.prepend_general_rule(hits, subject, options)
        shown_hits = hits[: min(max_passages or options.top, options.top)]
        other_documents: list[Hit | DocumentSummary] = [
            *hits[len(shown_hits) :],
            *results.additional_documents,
        ]
        passages = self._build_passage_items(shown_hits, options)
        has_vendor_match = any(hit.authority != "team" for hit in shown_hits) or any(
            document.authority != "team" for document in other_documents
        )
        if evidence.is_for_claude and has_vendor_match and not results.degraded:
            team_hits = self._team_guides.search_passages(
                query, options, results.team_guide_ids, shown_items=passages
            )
            # Not last, where the evidence budget could exclude them.
            passages[LEADING_PASSAGES:LEADING_PASSAGES] = self._build_passage_items(
                team_hits, options
            )
        # An error guide is the team's, so only a team guide that ranks first precedes it.
        team_count = sum(item.source.authority == "team" for item in passages[:1])
        return Retrieval(
            [*passages[:team_count], *error_guides.items, *passages[team_count:]],
            [*error_guides.documents, *map(self._build_citation, other_documents)],
        )

    def read_document(self, evidence: Evidence, source: Citation, page_number: int) -> EvidenceItem:
        """Return a page of the guide or error guide `source`.

        Raises `NotFoundError` if it was removed or no longer satisfies the options, and
        `InvalidInputError` if it has no such page.
        """
        if source.guide_id is None:
            text, page_count = self._read_error_guide_page(evidence.options, source, page_number)
        else:
            # `source` has the other edition only if it was found for a general part.
            search_filter = replace(
                _build_filter(evidence.options), edition=source.edition or evidence.options.edition
            )
            with self.database.connect() as connection:
                text, page_count = guide_reader.read_guide_page(
                    connection, source.guide_id, page_number, search_filter
                )
        extent = f"page {page_number} of {page_count}"
        return EvidenceItem(source, text, extent=extent, max_characters=len(text))

    def _read_error_guide_page(
        self, options: Options, source: Citation, page_number: int
    ) -> tuple[str, int]:
        assert source.error_guide_id
        guide = self.error_guides.get_error_guide(source.error_guide_id, edition=options.edition)
        pages = list(sliced(guide.describe(), ERROR_GUIDE_PAGE_CHARACTERS))
        if page_number > len(pages):
            raise InvalidInputError(
                f"There is no page {page_number}. The last page is {len(pages)}."
            )
        return pages[page_number - 1], len(pages)

    def _search_error_guides(self, evidence: Evidence, query: str) -> Retrieval:
        if _build_filter(evidence.options).has_selection:  # the user chose among the guides
            return Retrieval([])
        hits = self.error_guides.search_error_guides(
            query, edition=evidence.options.edition, semantic=evidence.weight > 0
        )
        near_items, relevant_items = (
            [
                build_error_guide_item(
                    hit.guide,
                    score=hit.score,
                    keyword_score=hit.keyword_score,
                    semantic_score=hit.semantic_score,
                )
                for hit in group
            ]
            for group in partition(lambda hit: hit.is_relevant, hits)
        )
        return Retrieval(relevant_items, [item.source for item in near_items])

    def _build_passage_items(self, hits: list[Hit], options: Options) -> list[EvidenceItem]:
        if hits and options.context:
            hits = self.search.expand_to_parent_documents(hits)
            with self.database.connect() as connection:
                hits = [
                    hit
                    if isinstance(hit, ParentDocumentHit)
                    else guide_reader.align_to_procedure(connection, hit)
                    for hit in hits
                ]
        return [self._build_passage_item(hit) for hit in hits]

    def _build_passage_item(self, hit: Hit) -> EvidenceItem:
        item = EvidenceItem(
            self._build_citation(hit), hit.text, hit, max_characters=self.limits.max_item_characters
        )
        is_complete = isinstance(hit, ParentDocumentHit) and item.excerpt == item.text
        return replace(item, extent="complete") if is_complete else item

    def _build_citation(self, document: Hit | DocumentSummary) -> Citation:
        url = document.url
        if not url and (public_url := self.settings.public_url):
            url = f"{public_url.rstrip('/')}/#/knowledge/{document.guide_id}"
        return Citation(
            **document.model_dump(include=set(Citation.model_fields)) | {"url": url},
            match_page=guide_reader.compute_page_number(document.position),
        )


def _build_filter(options: Options) -> SearchFilter:
    return SearchFilter(options.category, options.document_ids, options.edition)
