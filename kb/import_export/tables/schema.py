"""The columns of a sheet, and the headings that identify them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kb.core.text import normalize_unicode

CONTINUATION_HEADING = "{} continued {}"  # for text that exceeds one cell
MAX_HEADING_CHARACTERS = 200


@dataclass(frozen=True)
class Column:
    """`aliases` lists the other accepted headings in tiers, the preferred tier first.

    Semicolons separate the tiers, and commas the headings of one tier. A sheet with two headings
    of one tier is ambiguous, unless it also has a heading of a preferred tier. A column whose
    values mostly match `value_pattern` is preferred to the others, whatever their tiers.
    """

    field: str
    heading: str
    aliases: str
    value_pattern: re.Pattern[str] | None = None

    @cached_property
    def tier_by_heading(self) -> dict[str, int]:
        """The tier of each normalized heading. `heading` is tier 0."""
        tiers = [self.heading, *self.aliases.split(";")]
        return {
            normalize_header(heading): tier
            for tier, headings in reversed(list(enumerate(tiers)))
            for heading in headings.split(",")
            if heading.strip()
        }


EDITED_IN_SLACK = Column("edited_in_slack", "Edited in Slack", "slack edit")


@dataclass(frozen=True)
class TableSchema:
    name: str
    columns: Sequence[Column]
    required_field_groups: Sequence[Sequence[str]]  # a header has at least one field of each group
    keeps_extra_columns: bool = False
    # Headings that contain a field's heading but mean something else: "Owner (backup)".
    excluded_headings: re.Pattern[str] | None = None

    def find_tiers(self, heading: str) -> dict[str, int]:
        """Return the tier of `heading` for each field that accepts it as it is."""
        key = normalize_header(heading)
        return {
            column.field: column.tier_by_heading[key]
            for column in self.columns
            if key in column.tier_by_heading
        }

    def is_excluded(self, heading: str) -> bool:
        return bool(self.excluded_headings and self.excluded_headings.search(heading))

    def describe_fields(self, fields: Sequence[str]) -> str:
        return " or ".join(
            f'"{column.heading}"' for column in self.columns if column.field in fields
        )

    def describe_required_columns(self) -> str:
        return " and ".join(map(self.describe_fields, self.required_field_groups))


def normalize_header(heading: str) -> str:
    """Map variants such as "Owner's E-Mail*", "owner_email" and "ownerEmail" to one key.

    Accents and the width of characters are ignored too.
    """
    return re.sub(r"['’]s\b|[\W_]", "", normalize_unicode("NFKD", heading).casefold())
