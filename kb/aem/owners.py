"""Page owners. A page without an owner of its own inherits that of its nearest ancestor."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from more_itertools import chunked
from pydantic_core import to_json
from sqlalchemy import Connection, RowMapping, text

from kb.aem.owned_paths import OwnedPaths, query_owned_paths
from kb.aem.owner_lookup import OwnerLookup, UnassignedRow
from kb.aem.owner_matching import query_matching_rows
from kb.aem.page_finder import NamedPages, PageFinder
from kb.aem.page_names import MAX_PAGES_PER_NAME, find_near_names, list_name_keys
from kb.aem.page_references import PageReference, parse_page_references
from kb.aem.page_resolution import find_near_matches, resolve_page_path
from kb.aem.path_patterns import is_pattern, matches_page
from kb.aem.paths import PageLocation, parse_location, parse_url_location
from kb.aem.sites import SiteResolver
from kb.core.errors import InvalidInputError
from kb.core.i18n import _
from kb.core.masking import mask_line
from kb.storage.database import Database

OWNER_FIELDS = ("owner_name", "owner_email", "team")
MAX_CANDIDATES = 8

_SAVE_BATCH_SIZE = 10_000
_PAGE_NAME = re.compile(r"[\w /-]{2,100}")
_EMAIL_DELIMITERS = r"\s<>()\[\],;:\"/|、，；（）／"
_EMAIL = re.compile(
    rf"(?<![^{_EMAIL_DELIMITERS}])"  # at the start, or after a delimiter
    rf"[^{_EMAIL_DELIMITERS}@]++"  # local part
    r"@[\w-]++(?>\.[\w-]++)*+"  # domain
)
_SELECT_EMAILS_BY_NAMES = text("""
    SELECT min(owner_email) FROM page_owners
    WHERE lower(owner_name) = ANY(array_append(split_people(lower(:names)), lower(:names)))
      AND owner_name <> '' AND owner_email <> ''
    GROUP BY lower(owner_name) HAVING count(DISTINCT lower(owner_email)) = 1 ORDER BY 1
""")
_UPSERT_OWNERS = text("""
    INSERT INTO page_owners AS old
        (page_path, owner_name, owner_email, team, origin, extra_columns, name_keys)
    SELECT * FROM json_to_recordset(:rows) AS new(
        page_path text, owner_name text, owner_email text, team text, origin text,
        extra_columns jsonb, name_keys text[]
    )
    ON CONFLICT (page_path) DO UPDATE
    SET owner_name = excluded.owner_name, owner_email = excluded.owner_email,
        team = excluded.team, origin = excluded.origin, updated_at = now(),
        extra_columns = CASE WHEN :has_extras THEN excluded.extra_columns
                             ELSE old.extra_columns END,
        name_keys = CASE WHEN :has_extras THEN excluded.name_keys ELSE old.name_keys END
    WHERE ((old.owner_name, old.owner_email, old.team, old.origin)
           <> (excluded.owner_name, excluded.owner_email, excluded.team, excluded.origin)
           OR (:has_extras AND old.extra_columns <> excluded.extra_columns))
      AND NOT old.origin = ANY(CAST(:protected_origins AS text[]))
""")
_DELETE_OWNERS = text("DELETE FROM page_owners WHERE page_path = ANY(:paths)")


class OwnerDirectory:
    """Looks up the owner of a page, and the pages of an owner.

    `site_hosts` maps each public host, with an optional path prefix, to its content root.
    """

    def __init__(
        self, database: Database, site_hosts: Mapping[str, str], sites: SiteResolver
    ) -> None:
        self._database = database
        self._site_hosts = site_hosts
        self._page_finder = PageFinder(database, sites)

    def find_owner(self, path_or_url: str) -> OwnerLookup:
        """Look up a path, a URL or a page's name and site, which may be surrounded by other text.

        Raises `InvalidInputError` if `path_or_url` is blank.
        """
        masked_input = mask_line(path_or_url, 10_000)
        if not masked_input:
            raise InvalidInputError(
                _("Name a page by its title, path or URL, such as /content/site/en/home.")
            )
        location = parse_location(masked_input, self._site_hosts)
        if location.path or location.public_path or "://" in masked_input:
            return self._find_owner_by_location(location, masked_input)
        # `en/home` is a relative path, but "Site / Section" may be a name.
        is_relative_path = bool(re.search(r"\S/\S", masked_input))
        references = parse_page_references(masked_input, is_question=False)
        if references and not is_relative_path:
            lookups = list(map(self.find_owner_by_name, references))
            if lookups[1:]:
                return OwnerLookup(found=False, page_path=masked_input[:300], candidates=lookups)
            [lookup] = lookups
            if lookup.has_owners or lookup.is_resolved or lookup.near_matches:
                return lookup
        if _PAGE_NAME.fullmatch(masked_input):  # it may be a vanity path
            location = PageLocation(None, "/" + masked_input.strip("/").replace(" ", "-"))
        return self._find_owner_by_location(location, masked_input)

    def find_owner_by_name(self, reference: PageReference) -> OwnerLookup:
        """Return the owner of the one page that `reference` names, or else the candidates."""
        pages = self._page_finder.find_pages(reference)
        name = reference.name
        with self._database.connect() as connection:
            if not pages.paths:
                near_matches = find_near_names(connection, reference.core_name)
                return OwnerLookup(found=False, page_path=name, near_matches=near_matches)
            lookups = _query_owners(connection, pages.paths[:MAX_PAGES_PER_NAME])
        lookups = _remove_redundant_lookups(lookups, pages)
        is_truncated = len(pages.paths) > MAX_PAGES_PER_NAME
        if len(lookups) == 1 and pages.is_certain and not is_truncated:
            return lookups[0]
        return OwnerLookup(
            found=False,
            page_path=name,
            candidates=lookups[:MAX_CANDIDATES],
            has_more_candidates=is_truncated or len(lookups) > MAX_CANDIDATES,
            is_partial_match=not pages.is_certain,
        )

    def get_owner(self, path: str) -> OwnerLookup:
        """Look up a repository path or a pattern as it is, without parsing it."""
        return self._find_owner_by_location(PageLocation(path), path)

    def find_most_specific_owner(self, masked_urls: Iterable[str]) -> OwnerLookup:
        """Return the lookup with the longest matched path; on a tie, that of the first URL."""
        lookups = (
            self._find_owner_by_location(parse_url_location(url, self._site_hosts), url)
            for url in masked_urls
        )
        return max(lookups, key=lambda lookup: len(lookup.matched_path or ""))

    def find_owned_paths(self, question: str) -> list[OwnedPaths]:
        """Return the paths of each team or person that `question` names."""
        with self._database.connect() as connection:
            return query_owned_paths(connection, question)

    def find_emails(self, cell: str) -> list[str]:
        """Return the addresses in `cell`, or else those that other rows give the people it names.

        A name whose rows have different addresses is left out.
        """
        if emails := extract_emails(cell):
            return emails
        with self._database.connect() as connection:
            cells = connection.scalars(_SELECT_EMAILS_BY_NAMES, {"names": cell[:500]})
            return extract_emails(" ".join(cells))

    def _find_owner_by_location(self, location: PageLocation, masked_input: str) -> OwnerLookup:
        with self._database.connect() as connection:
            if (path := resolve_page_path(connection, location, self._site_hosts)) is not None:
                return _query_owner(connection, path)
            lookup = OwnerLookup(found=False, page_path=masked_input[:300])
            if location.public_path:
                lookup.near_matches = find_near_matches(
                    connection, location.public_path, min_similarity=0.6
                )
            return lookup


def _query_owner(connection: Connection, path: str) -> OwnerLookup:
    [lookup] = _query_owners(connection, [path])
    if lookup.title is None and not (lookup.row_path and matches_page(lookup.row_path, path)):
        # A mistyped path inherits an owner too. With an owner, suggest only close spellings.
        min_similarity = 0.75 if lookup.found else 0.5
        lookup.near_matches = find_near_matches(connection, path, min_similarity=min_similarity)
    return lookup


def _query_owners(connection: Connection, paths: Sequence[str]) -> list[OwnerLookup]:
    matches = query_matching_rows(connection, paths)
    return [_build_lookup(path, *match) for path, match in zip(paths, matches, strict=True)]


def _build_lookup(path: str, title: str | None, rows: list[RowMapping]) -> OwnerLookup:
    owner_row = next((row for row in rows if any(row[name] for name in OWNER_FIELDS)), None)
    fields: dict[str, Any] = {}
    if owner_row:
        fields = {name: owner_row[name] for name in (*OWNER_FIELDS, "extra_columns")}
        fields["matched_path"] = owner_row["page_path"]
    if rows and rows[0] is not owner_row:
        fields["unassigned_row"] = UnassignedRow(
            path=rows[0]["page_path"], extra_columns=rows[0]["extra_columns"]
        )
    return OwnerLookup(found=owner_row is not None, page_path=path, title=title, **fields)


def _remove_redundant_lookups(lookups: list[OwnerLookup], pages: NamedPages) -> list[OwnerLookup]:
    """A pattern stands for all the pages that it owns. Within one site, the pages stand for it."""
    patterns = {lookup.page_path for lookup in lookups if is_pattern(lookup.page_path)}
    if pages.has_site:
        paths = [lookup.page_path for lookup in lookups if lookup.is_resolved]
        patterns = {key for key in patterns if any(matches_page(key, path) for path in paths)}
        return [lookup for lookup in lookups if lookup.page_path not in patterns]
    return [
        lookup
        for lookup in lookups
        if lookup.page_path in patterns or lookup.matched_path not in patterns
    ]


def extract_emails(raw_value: str) -> list[str]:
    return list(dict.fromkeys(_EMAIL.findall(raw_value)))


def parse_emails(raw_value: str) -> str:
    """Return the email addresses in `raw_value`, separated by commas.

    Accepts `Ann Lee <ann@example.com>` and `mailto:` links. Raises `InvalidInputError` if there
    is no address.
    """
    if not (emails := extract_emails(raw_value)):
        raise InvalidInputError(
            _('"{value}" is not an email address.').format(value=mask_line(raw_value, 200))
        )
    return ", ".join(emails)


def save_owners(
    connection: Connection,
    rows: Iterable[Mapping[str, Any]],
    *,
    protected_origins: Iterable[str] = (),
) -> int:
    """Upsert owners by `page_path`, and return the number of rows that changed.

    A row may also have `owner_name`, `owner_email`, `team`, `origin` and `extra_columns`. If no row
    has `extra_columns`, the stored ones are retained. Stored rows whose origin is in
    `protected_origins` are not modified.
    """
    rows_by_path = {row["page_path"]: row for row in rows}
    parameters = {
        "has_extras": any("extra_columns" in row for row in rows_by_path.values()),
        "protected_origins": list(protected_origins),
    }
    changed_count = 0
    # Concurrent writers lock rows in the same order, which prevents deadlocks.
    for paths in chunked(sorted(rows_by_path), _SAVE_BATCH_SIZE):
        batch = to_json([_complete_row(rows_by_path[path]) for path in paths]).decode()
        changed_count += connection.execute(_UPSERT_OWNERS, parameters | {"rows": batch}).rowcount
    return changed_count


def _complete_row(row: Mapping[str, Any]) -> dict[str, Any]:
    extra_columns = row.get("extra_columns") or []
    return {name: row.get(name) or "" for name in ("page_path", *OWNER_FIELDS)} | {
        "origin": row.get("origin") or "import",
        "extra_columns": extra_columns,
        "name_keys": list_name_keys(extra_columns) or None,
    }


def delete_owners(connection: Connection, paths: Iterable[str]) -> int:
    """Delete the owners of `paths`, and return the number of deleted rows."""
    return connection.execute(_DELETE_OWNERS, {"paths": list(paths)}).rowcount
