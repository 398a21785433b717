"""Analysis of a question or a pasted log: its search query, page owners and error guides."""

from dataclasses import dataclass

from more_itertools import unique_everseen

from kb.aem.errors.guides import ErrorGuideService
from kb.aem.errors.input_parser import MAX_EXCERPT_CHARS, ParsedInput, parse_input
from kb.aem.errors.types import ErrorMatch
from kb.aem.owned_paths import OwnedPaths, is_owned_paths_question
from kb.aem.owner_lookup import OwnerLookup
from kb.aem.owner_phrases import has_ownership_words
from kb.aem.owners import OwnerDirectory
from kb.aem.page_references import PageReference, parse_page_references
from kb.aem.paths import is_repository_path
from kb.aem.sites import SiteResolver
from kb.aem.url_extraction import extract_urls, is_only_urls, list_candidate_urls
from kb.core.editions import Edition

MAX_PAGES = 20
MAX_LOGGED_PAGES = 3


@dataclass(frozen=True)
class QuestionAnalysis:
    query: str  # the search query for the guides
    excerpt: str  # the text that is sent to Claude
    owners: list[OwnerLookup]
    owned_paths: list[OwnedPaths]
    error_guides: list[ErrorMatch]
    paths: list[str]  # the repository paths of the pages that the text mentions
    is_owner_question: bool  # false if the text only mentions a page
    is_degraded: bool  # the embedder was unavailable, so an error guide may be missing
    edition: Edition | None
    edition_reason: str | None  # None unless `edition` was inferred from the text
    is_bare_url: bool  # the text is only URLs or paths


class QuestionAnalyzer:
    """Runs the owner and error guide lookups that a question requires."""

    def __init__(
        self,
        owners: OwnerDirectory,
        error_guides: ErrorGuideService,
        sites: SiteResolver,
    ) -> None:
        self._owners = owners
        self._error_guides = error_guides
        self._sites = sites

    def analyze_question(
        self, text: str, *, semantic: bool = True, edition: Edition | None = None
    ) -> QuestionAnalysis:
        """Analyze `text`. If `semantic` is false, the embedder is not called.

        If `edition` is None, it is inferred from the words, URLs and sites in `text`.
        The result's `query` and `excerpt` equal `text`, unless it is a log, is very long or
        contains secrets. Raises `InvalidInputError` if `parse_input` rejects `text`.
        """
        parsed_input = parse_input(text)
        user_text = parsed_input.user_text
        is_bare_url = not parsed_input.log_text and is_only_urls(user_text)
        is_owner_question = is_bare_url or has_ownership_words(user_text)
        owners = self._find_owners(parsed_input, is_owner_question)
        needs_owned_paths = not owners and is_owned_paths_question(user_text)
        owned_paths = self._owners.find_owned_paths(user_text) if needs_owned_paths else []
        if is_owner_question and not owners:
            references = parse_page_references(user_text, is_question=True)
            lookups = (self._find_named_owner(item, bool(owned_paths)) for item in references)
            owners = list(unique_everseen(filter(None, lookups), key=lambda item: item.page_path))
            is_owner_question = not owners or references[0].asks_for_contact
        page_paths = [owner.page_path for owner in owners if owner.is_resolved]
        edition_reason = None
        if not edition and (resolution := self._sites.resolve_edition(user_text, page_paths)):
            edition, edition_reason = resolution.edition, resolution.reason
        is_log = not parsed_input.signatures[0].is_prose  # the search finds guides for a question
        matches = self._error_guides.match_error_guides(
            parsed_input, by_symptoms=is_log, semantic=semantic, edition=edition
        )
        return QuestionAnalysis(
            query=parsed_input.query,
            excerpt=_append_log_lines(parsed_input.excerpt, matches.log_lines),
            owners=owners,
            owned_paths=owned_paths,
            error_guides=matches.guides,
            paths=[owner.page_path for owner in owners if is_repository_path(owner.page_path)],
            is_owner_question=is_owner_question,
            is_degraded=matches.is_degraded,
            edition=edition,
            edition_reason=edition_reason,
            is_bare_url=is_bare_url,
        )

    def _find_named_owner(
        self, reference: PageReference, has_owned_paths: bool
    ) -> OwnerLookup | None:
        """Look up a page by its title and site. Only a request for its owner reports a failure."""
        if has_owned_paths and not reference.has_page_noun:
            return None
        lookup = self._owners.find_owner_by_name(reference)
        is_known = lookup.has_owners or lookup.is_resolved
        if is_known and not lookup.is_partial_match:
            return lookup
        is_requested = reference.asks_for_role if is_known else reference.asks_for_owner
        is_reported = is_requested and reference.asks_for_contact and reference.has_page_noun
        return lookup if is_reported and not has_owned_paths else None

    def _find_owners(self, parsed_input: ParsedInput, is_owner_question: bool) -> list[OwnerLookup]:
        """Return one lookup for each page. An unresolved URL counts only in an owner question."""
        user_urls = list(dict.fromkeys(extract_urls(parsed_input.user_text)))[:MAX_PAGES]
        logged_urls = list(dict.fromkeys(parsed_input.logged_urls))[: 2 * MAX_LOGGED_PAGES]
        lookups: dict[str, OwnerLookup] = {}
        for url in [*user_urls, *logged_urls]:
            lookup = self._owners.find_most_specific_owner(
                list_candidate_urls(url, parsed_input.user_text)
            )
            if is_repository_path(lookup.page_path) or (is_owner_question and url in user_urls):
                lookups.setdefault(lookup.page_path, lookup)
        return list(lookups.values())[: len(user_urls) + MAX_LOGGED_PAGES]


def build_excerpt(text: str, max_chars: int) -> str:
    """Return at most `max_chars` characters: a log's summary, or other text's start and end."""
    return parse_input(text, max_chars).excerpt


def _append_log_lines(summary: str, log_lines: tuple[str, ...]) -> str:
    """Add the lines that matched an error guide, so that Claude sees why the guide applies."""
    missing_lines = "\n".join(line for line in log_lines if line not in summary)
    if not missing_lines:
        return summary
    section = f"\n\nOther lines with a known error code:\n```\n{missing_lines}\n```"
    return summary[: MAX_EXCERPT_CHARS - len(section)] + section
