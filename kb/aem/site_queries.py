"""Reads the paths and titles from which sites are derived. Their number is small at any scale."""

import posixpath
import re

from sqlalchemy import Connection, text

from kb.aem.site_names import MAX_SITE_DEPTH

MAX_SHEET_NAMES = 1000

_PARAMETERS = {
    "depth": MAX_SITE_DEPTH,
    # A brand, any child of it, and up to two locale codes.
    "root": "^/content/[^/]+(?:/[^/]+)?(?:/[a-zA-Z]{2}(?:[-_][a-zA-Z]{2})?){0,2}/",
    "limit": MAX_SHEET_NAMES,
}
_SELECT_ROOTS = text("""
    SELECT rtrim(substring(path || '/' FROM :root), '/') AS path, '' AS title, is_sample
    FROM (
        SELECT DISTINCT (string_to_array(page_path, '/'))[1 : :depth + 1] AS segments,
               origin = 'sample' AS is_sample
        FROM page_owners WHERE page_path LIKE '/content/%'
    ) AS prefixes, array_to_string(segments, '/') AS path
    UNION
    SELECT page_path, title, false FROM aem_pages
    WHERE page_path NOT LIKE repeat('/%', :depth + 1) AND page_path || '/' ~ (:root || '$')
    ORDER BY path, title, is_sample
""")
# A column such as "Site", "Site name" or "Site / Section", but not "Site status".
_SELECT_SHEET_NAMES = text("""
    SELECT cell ->> 'value' AS name, min(page_path COLLATE "C") AS first_path,
           max(page_path COLLATE "C") AS last_path
    FROM page_owners, jsonb_array_elements(extra_columns) AS cell
    WHERE name_keys IS NOT NULL AND cell ->> 'heading' ~*
        '^((web ?)?site|webseite|sitio( web)?|market|markt|サイト)( ?name|名)? ?([/(].*)?$'
    GROUP BY name ORDER BY min(length(page_path)), name LIMIT :limit
""")


def get_site_revision(connection: Connection) -> str:
    """Return a random token that triggers replace whenever an owner or a page changes."""
    return str(connection.scalar(text("SELECT site_revision FROM kb_state")))


def load_site_titles(connection: Connection) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the team's pairs of a path and a title, which may be empty, and the sample's paths."""
    rows = [row for row in connection.execute(_SELECT_ROOTS, _PARAMETERS) if row.path]
    titles = [(row.path, row.title) for row in rows if not row.is_sample]
    for name, *paths in connection.execute(_SELECT_SHEET_NAMES, _PARAMETERS):
        # A name that several rows share belongs to their common ancestor.
        titles.append((re.sub(r"/[^/]*\*.*", "", posixpath.commonpath(paths)), name))
    return titles, [row.path for row in rows if row.is_sample]
