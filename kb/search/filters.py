"""The restriction of a search to a subset of the guides."""

from dataclasses import dataclass

from kb.core.editions import Edition


@dataclass(frozen=True)
class SearchFilter:
    """A guide must satisfy every field that is not None. Empty `document_ids` match no guide.

    A *selection* is the user's choice of a few guides, which are searched exhaustively. An
    *exclusion* hides some guides, and the rest are searched as if they were the knowledge base.
    """

    category: str | None = None
    document_ids: tuple[int, ...] | None = None
    edition: Edition | None = None  # excludes the guides that are labelled with another edition

    @property
    def has_selection(self) -> bool:
        return self.category is not None or self.document_ids is not None

    @property
    def has_exclusion(self) -> bool:
        return self.edition is not None
