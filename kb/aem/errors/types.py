"""An error guide as lookups return it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from kb.aem.errors.codes import split_codes
from kb.aem.extra_columns import ExtraColumn, format_extra_columns
from kb.core.editions import EDITION_NAMES, Edition, get_only_edition, parse_editions
from kb.core.i18n import _

MAX_INDEXED_CHARACTERS = 2000  # of the solution, and of the extra columns

_URL = re.compile(r"https?://\S+")
_parse_editions = lru_cache(maxsize=256)(parse_editions)  # a sheet has few distinct labels


class ErrorMatch(BaseModel):
    id: int
    error_code: str = Field(description="The codes as the team wrote them. May be empty.")
    error_codes: list[str] = []
    title: str
    symptoms: str
    solution: str
    reference: str = Field(default="", description="The team's ID, such as RB-05.")
    applies_to: str = Field(default="", description="The edition as the team wrote it.")
    edition: Edition | None = Field(default=None, description="Null for both, or if unknown.")
    extra_columns: list[ExtraColumn] = []
    matched_by: Literal["code", "message", "symptoms"] = "code"

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        return cls(
            **row,
            error_codes=split_codes(row["error_code"]),
            edition=get_only_edition(_parse_editions(row["applies_to"])),
        )

    @property
    def label(self) -> str:
        return format_label(self.error_code, self.title, self.applies_to, self.reference)

    @property
    def extra_text(self) -> str:
        """The searchable text of the extra columns. Headings and links are alike in every row."""
        values = "\n".join(column["value"] for column in self.extra_columns)
        return _URL.sub(" ", values[:MAX_INDEXED_CHARACTERS])

    def is_for_edition(self, edition: Edition | None) -> bool:
        return edition is None or self.edition in (None, edition)

    def describe(self) -> str:
        return f"**{self.label}**\n\n{self.describe_body()}"

    def describe_body(self) -> str:
        """Return everything but the label, as text that reads the same raw and as Markdown."""
        symptoms = self.symptoms and _("Symptoms: {symptoms}").format(symptoms=self.symptoms)
        details = format_extra_columns(self.extra_columns)
        if self.applies_to:
            details.insert(0, _("Applies to: {edition}").format(edition=self.applies_to))
        items = "\n".join(f"- {detail}" for detail in details)
        # The list is first, so that truncating a long solution does not remove it.
        return "\n\n".join(filter(None, [symptoms, items, self.solution]))


def format_label(error_code: str, title: str, applies_to: str, reference: str) -> str:
    """Return a guide's name, such as "502 / 503: Gateway errors (RB-05, AEM 6.5)"."""
    editions = _parse_editions(applies_to)
    qualifiers = [reference] if reference else []
    if edition := get_only_edition(editions):
        qualifiers.append(EDITION_NAMES[edition])
    elif applies_to and not editions:  # an unknown edition
        qualifiers.append(applies_to)
    name = title if error_code in ("", title) else f"{error_code}: {title}"
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


class ErrorGuideHit(NamedTuple):
    guide: ErrorMatch
    score: float  # from 0 to 1; 1 for a match by code or ID
    keyword_score: float  # from 0 to 1
    semantic_score: float | None  # the cosine similarity; None in a search by keywords
    is_relevant: bool  # false for a near match, which is worth listing but not showing
