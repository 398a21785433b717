"""The result of an owner lookup, and its description in plain text."""

from collections.abc import Iterator

from pydantic import BaseModel

from kb.aem.extra_columns import ExtraColumn, format_extra_columns
from kb.aem.owned_paths import format_team
from kb.aem.path_patterns import is_pattern, matches_page
from kb.aem.paths import is_repository_path
from kb.core.i18n import _


class UnassignedRow(BaseModel):
    """A row that names no owner, such as one with "TBD". Its other columns still apply."""

    path: str
    extra_columns: list[ExtraColumn]


class OwnerLookup(BaseModel):
    found: bool
    page_path: str  # the input itself, if it resolves to no single repository path
    matched_path: str | None = None  # the page itself, an ancestor, or a pattern that matches one
    owner_name: str | None = None
    owner_email: str | None = None
    team: str | None = None
    extra_columns: list[ExtraColumn] = []
    unassigned_row: UnassignedRow | None = None  # more specific than `matched_path`
    title: str | None = None
    near_matches: list[str] = []
    # For a name: the pages that share it or, if `is_partial_match`, that match a part of it.
    candidates: list["OwnerLookup"] = []
    has_more_candidates: bool = False
    is_partial_match: bool = False

    @property
    def is_resolved(self) -> bool:
        """Whether `page_path` is one page or asset."""
        return is_repository_path(self.page_path) and not is_pattern(self.page_path)

    @property
    def has_owners(self) -> bool:
        return self.found or bool(self.candidates)

    @property
    def row_path(self) -> str | None:
        """The path of the most specific row, whether or not it names an owner."""
        return self.unassigned_row.path if self.unassigned_row else self.matched_path

    def describe(self) -> str:
        """Return plain text, which may contain `*` and anything that a sheet's cells contain."""
        if self.candidates:
            return "\n".join(self._describe_candidates())
        sentences = list(self._describe_owner())
        if self.near_matches:
            paths = ", ".join(self.near_matches)
            sentences.append(_("Similar paths: {paths}.").format(paths=paths))
        lines = [" ".join(sentences), *format_extra_columns(self.extra_columns)]
        if row := self.unassigned_row:
            lines.append(_("The entry for {path} names no owner.").format(path=row.path))
            lines += format_extra_columns(row.extra_columns)
        return "\n".join(lines)

    def _describe_owner(self) -> Iterator[str]:
        page = f"{self.page_path} ({self.title})" if self.title else self.page_path
        if path := self.matched_path:
            contact = format_contact(self.owner_name, self.owner_email, self.team)
            yield _("{page} is owned by {contact}.").format(page=page, contact=contact)
            if path != self.page_path and is_pattern(path) and matches_page(path, self.page_path):
                yield _("The owner is that of every page that matches {path}.").format(path=path)
            elif path != self.page_path:
                yield _("The owner is inherited from {path}.").format(path=path)
        elif is_repository_path(self.page_path):
            yield _("No owner is recorded for {page} or any page above it.").format(page=page)
        elif "/" in self.page_path:
            yield _(
                "{page} is not a content path, and no site or vanity path is known for it."
            ).format(page=page)
        else:
            yield _('I know of no page named "{name}". Give its path or URL.').format(name=page)

    def _describe_candidates(self) -> Iterator[str]:
        heading = (
            _('I know of no page that matches "{name}" exactly. The closest:')
            if self.is_partial_match
            else _('Several pages match "{name}":')
        )
        yield heading.format(name=self.page_path)
        for candidate in self.candidates:
            yield "- " + candidate.describe().replace("\n", "\n  ")
        if self.has_more_candidates:
            yield _("There are more. Name the site, or give the page's path or URL.")


def format_contact(name: str | None, email: str | None, team: str | None) -> str:
    """Return `Dana Ruiz (dana@example.com) of the Marketing team`, omitting unknown parts."""
    owner = f"{name} ({email})" if name and email else name or email or ""
    if not team or team == name:
        return owner
    team = format_team(team)
    if name:
        return _("{owner} of {team}").format(owner=owner, team=team)
    return f"{team} ({email})" if email else team
