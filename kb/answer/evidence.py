"""The evidence for a question: collected before the first model call, and extended by tools."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kb.aem.errors.types import ErrorMatch
from kb.aem.owned_paths import OwnedPaths
from kb.aem.owner_lookup import OwnerLookup
from kb.answer.types import Citation, EvidenceItem
from kb.core.i18n import _
from kb.search.options import Options
from kb.search.types import Hit

if TYPE_CHECKING:
    from kb.embedding.base import RelevanceThresholds

# At about four characters a token: 6,000 tokens in the first turn, and 15,000 with tool results.
MAX_FIRST_TURN_CHARACTERS = 24_000
MAX_TOTAL_CHARACTERS = 60_000
MAX_LISTED_TITLE_CHARACTERS = 100


@dataclass
class Evidence:
    """Both tiers are in the order in which Claude receives them."""

    options: Options  # `edition` is the one in effect, whether it was typed or resolved
    weight: float  # the semantic weight that took effect
    query: str = ""  # the user's question, as it was searched
    edition_reason: str | None = None  # None if the edition is unknown, or was typed
    has_general_part: bool = False  # a site gave the edition, and one part is not about that site
    prompt_text: str = ""  # the question, its thread and its attachments, formatted for Claude
    is_owner_question: bool = False
    is_bare_url: bool = False  # the question is only the URLs or paths of pages
    items: list[EvidenceItem] = field(default_factory=list)
    listed_documents: list[Citation] = field(default_factory=list)  # Claude gets only their titles
    # By `search_result_index`: the source of each item, and None for a tool's listing.
    result_sources: list[Citation | None] = field(default_factory=list)
    links: frozenset[str] = frozenset()
    paths: list[str] = field(default_factory=list)
    owners: list[OwnerLookup] = field(default_factory=list)  # of the pages in the question
    failed_lookups: list[str] = field(default_factory=list)  # a sentence for each unowned path
    notes: list[str] = field(default_factory=list)
    thresholds: "RelevanceThresholds | None" = None  # None unless the embedder was used
    has_agent_answer: bool = False  # Claude wrote the answer
    is_cacheable: bool = True  # false after an outage, a limit or a live lookup

    @property
    def is_for_claude(self) -> bool:
        return bool(self.prompt_text)

    @property
    def documents(self) -> dict[str, Citation]:
        """Every guide and error guide of either tier, by `Citation.document_id`."""
        sources = [*(item.source for item in self.items), *self.listed_documents]
        documents: dict[str, Citation] = {}
        for source in sources:
            if source.document_id:
                documents.setdefault(source.document_id, source)
        return documents

    def add_items(
        self, candidates: Iterable[EvidenceItem], max_characters: int = MAX_TOTAL_CHARACTERS
    ) -> list[EvidenceItem]:
        """Add and return the new `candidates` that keep the total within `max_characters`."""
        previous_count = len(self.items)
        remaining_capacity = max_characters - self._count_characters()
        for item in candidates:
            if (
                item.excerpt.strip()
                and len(item.excerpt) <= remaining_capacity
                and self.is_edition_allowed(item.source)
                and not self.contains_item(item)
            ):
                self.items.append(item)
                self.result_sources.append(item.source)
                self.links |= item.links
                remaining_capacity -= len(item.excerpt)
        return self.items[previous_count:]

    def list_documents(self, candidates: Iterable[Citation], max_count: int) -> list[Citation]:
        """Add to the second tier, and return, up to `max_count` `candidates` that are new."""
        remaining_capacity = MAX_TOTAL_CHARACTERS - self._count_characters()
        max_count = min(max_count, remaining_capacity // MAX_LISTED_TITLE_CHARACTERS)
        known_ids = {None, *self.documents}
        added_documents: list[Citation] = []
        for source in candidates:
            is_new = source.document_id not in known_ids
            if is_new and len(added_documents) < max_count and self.is_edition_allowed(source):
                known_ids.add(source.document_id)
                added_documents.append(source)
        self.listed_documents += added_documents
        return added_documents

    def contains_item(self, candidate: EvidenceItem) -> bool:
        return any(
            item.source.document_key == candidate.source.document_key
            and candidate.excerpt in item.excerpt
            for item in self.items
        )

    def add_note(self, text: str, *, is_degraded: bool = True) -> None:
        """Add a note for the user. A degraded answer is not cached."""
        self.is_cacheable &= not is_degraded
        if text not in self.notes:
            self.notes.append(text)

    def is_edition_allowed(self, source: Citation | Hit) -> bool:
        """The last check of every item: a lookup may precede the choice of the edition."""
        if self.has_general_part and source.authority == "vendor":
            return True
        return self.options.edition is None or source.edition in (None, self.options.edition)

    def _count_characters(self) -> int:
        titles = (source.title[:MAX_LISTED_TITLE_CHARACTERS] for source in self.listed_documents)
        return sum(map(len, titles)) + sum(len(item.excerpt) for item in self.items)


def build_owner_item(owner: OwnerLookup) -> EvidenceItem:
    path = owner.matched_path or owner.page_path
    source = Citation(kind="owner", title=_("Owner of {path}").format(path=path), source=path)
    return EvidenceItem(source, owner.describe(), is_exact_match=True)


def build_owned_paths_item(owned_paths: OwnedPaths) -> EvidenceItem:
    title = _("Pages owned by {name}").format(name=owned_paths.name)
    source = Citation(kind="owner", title=title, source="page owners")
    return EvidenceItem(source, owned_paths.describe(), is_exact_match=True)


def build_error_guide_item(guide: ErrorMatch, **scores: float | None) -> EvidenceItem:
    """`scores` are the fields of `Citation` with that name, for a guide that a search found."""
    source = Citation(
        kind="error_guide",
        title=guide.label,
        source=f"error guide {guide.error_code or guide.reference or guide.title}",
        error_guide_id=guide.id,
        edition=guide.edition,
    ).model_copy(update=scores)
    is_exact_match = guide.matched_by != "symptoms"
    return EvidenceItem(source, guide.describe(), error_guide=guide, is_exact_match=is_exact_match)
