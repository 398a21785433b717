"""The search parameters that are shared by /ask and /retrieve."""

from typing import Literal

from pydantic import BaseModel, Field

from bot.web.errors import prefix_errors_with_field
from bot.web.routing import ResourceId, ShortText
from kb.core.editions import Edition
from kb.documents.catalog import list_categories
from kb.search.options import (
    MAX_CONTEXT,
    MAX_TOP,
    Fusion,
    Mode,
    Options,
    find_category,
)
from kb.storage.database import Database

_DEFAULT_OPTIONS = Options()


class SearchParameters(BaseModel, extra="forbid"):
    mode: Literal[Mode, "keyword"] = Field(
        _DEFAULT_OPTIONS.mode, description="`keyword` means `sql`."
    )
    weight: float | None = Field(None, ge=0, le=1, description="The semantic share.")
    fusion: Fusion = _DEFAULT_OPTIONS.fusion
    floor: float | None = Field(
        None, ge=0, le=1, description="Semantic matches less similar than this are dropped."
    )
    top_k: int = Field(_DEFAULT_OPTIONS.top, ge=1, le=MAX_TOP)
    category: ShortText | None = None
    edition: Edition | None = Field(None, description="Leave out documents for the other edition.")
    document_ids: list[ResourceId] | None = Field(
        None, max_length=10_000, description="Search only these. An empty list matches nothing."
    )
    include_context: bool | None = Field(
        None, description="Merge each passage with its neighbours."
    )
    context_window: int | None = Field(
        None, ge=0, le=MAX_CONTEXT, description="Neighbours on each side. Default: 1."
    )

    def build_options(self, database: Database, *, context_by_default: bool) -> Options:
        """Return these fields as `Options`. Raises `InvalidInputError` for an unknown category."""
        category = None
        if self.category:
            with database.connect() as connection:
                categories = list_categories(connection)
            with prefix_errors_with_field("category"):
                category = find_category(self.category, categories)
        return Options(
            mode="sql" if self.mode == "keyword" else self.mode,
            weight=self.weight,
            fusion=self.fusion,
            floor=self.floor,
            top=self.top_k,
            category=category,
            edition=self.edition,
            document_ids=None if self.document_ids is None else tuple(self.document_ids),
            context=self._get_context_window(context_by_default),
        )

    def _get_context_window(self, context_by_default: bool) -> int:
        if self.include_context is False:
            return 0
        if self.context_window is not None:
            return self.context_window
        return _DEFAULT_OPTIONS.context if self.include_context or context_by_default else 0
