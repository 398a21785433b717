"""Further searches for the team's guides.

A team writes briefly and in its own words, so its rule on a subject often ranks below the vendor's
articles, and is too weak a match to be promoted. An answer that misses the rule can contradict it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kb.answer.normalization import remove_urls
from kb.answer.types import EvidenceItem
from kb.search.options import Options
from kb.search.service import SearchService
from kb.search.types import Hit

MAX_TEAM_PASSAGES = 5
# After the first few, only a short passage is worth its tokens.
MAX_LONG_PASSAGES = 3
MAX_SHORT_PASSAGE_CHARACTERS = 1000
# The sum of a passage's cosine and query coverage, as a multiple of the embedder's `min_cosine`.
MIN_RELEVANCE_FACTOR = 1.5
MIN_KEYWORD_ONLY_COVERAGE = 0.3


@dataclass(frozen=True)
class TeamGuideFinder:
    search: SearchService

    def prepend_general_rule(self, hits: list[Hit], subject: str, options: Options) -> list[Hit]:
        """Put the team's guide on `subject` first, if it is more relevant than the first of `hits`.

        A rule for all sites lacks the site's name, so it is a weak match for the whole query.
        """
        if hits and (hits[0].rerank_score is not None or hits[0].exact):
            return hits
        min_relevance = max([1, *(hit.relevance for hit in hits[:1] if hit.authority == "team")])
        rule = next(iter(self.search.search(subject, options, rerank=False).hits), None)
        if not rule or rule.authority != "team" or rule.relevance < min_relevance:
            return hits
        return [rule, *(hit for hit in hits if hit.guide_id != rule.guide_id)]

    def search_passages(
        self,
        query: str,
        options: Options,
        guide_ids: Collection[int],
        shown_items: Sequence[EvidenceItem],
    ) -> list[Hit]:
        """Return the best passages of `guide_ids` that may be relevant and are not shown yet."""
        if options.document_ids is not None or not guide_ids:
            return []
        update = {"document_ids": tuple(guide_ids), "top": min(options.top, MAX_TEAM_PASSAGES)}
        team_options = options.model_copy(update=update | {"floor": options.floor or 0})
        # A page's URL has the team's name and the site's words, which match many of its guides.
        words = remove_urls(query).strip() or query
        team_results = self.search.search(words, team_options, rerank=False)
        thresholds = team_results.thresholds
        min_relevance = (
            MIN_RELEVANCE_FACTOR * thresholds.min_cosine
            if thresholds
            else MIN_KEYWORD_ONLY_COVERAGE
        )
        return [
            hit
            for rank, hit in enumerate(team_results.hits)
            if hit.semantic_score + hit.query_coverage >= min_relevance
            and (rank < MAX_LONG_PASSAGES or len(hit.text) <= MAX_SHORT_PASSAGE_CHARACTERS)
            and not any(_contains_match(item, hit) for item in shown_items)
        ]


def _contains_match(item: EvidenceItem, hit: Hit) -> bool:
    return item.source.guide_id == hit.guide_id and hit.text[slice(*hit.match)] in item.excerpt
