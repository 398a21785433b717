"""Selection of the stored rows that apply to a page."""

import re
import unicodedata
from collections.abc import Sequence

from sqlalchemy import Connection, RowMapping, text

from kb.aem.path_patterns import is_pattern, list_matching_paths

_LAUNCHES = "/content/launches/"
_LAUNCH_COPY = re.compile(rf"{_LAUNCHES}\d{{4}}/\d\d/\d\d/[^/]+(?P<source_path>/content/.+)")
# Loose index scan on page_owners_by_shape. SELECT DISTINCT would read every pattern.
_SELECT_SHAPES = text("""
    WITH RECURSIVE shapes(shape) AS (
        SELECT ''::text
        UNION ALL
        SELECT (SELECT get_path_shape(page_path) FROM page_owners
                WHERE strpos(page_path, '*') > 0 AND get_path_shape(page_path) > shapes.shape
                ORDER BY get_path_shape(page_path) LIMIT 1)
        FROM shapes WHERE shape IS NOT NULL
    )
    SELECT shape FROM shapes WHERE shape <> ''
""")
_SELECT_ROWS_AND_TITLES = text("""
    SELECT page_path, owner_name, owner_email, team, extra_columns, NULL AS title
    FROM page_owners WHERE page_path = ANY(:row_paths)
    UNION ALL
    SELECT page_path, NULL, NULL, NULL, NULL, title FROM aem_pages WHERE page_path = ANY(:paths)
""")


def query_matching_rows(
    connection: Connection, paths: Sequence[str]
) -> list[tuple[str | None, list[RowMapping]]]:
    """Return each path's title in AEM, and the rows that apply to it, the most specific first."""
    shapes = list(connection.scalars(_SELECT_SHAPES))
    row_paths = [_list_inheritance_paths(path, shapes) for path in paths]
    parameters = {"paths": list(paths), "row_paths": list(set[str]().union(*row_paths))}
    results = connection.execute(_SELECT_ROWS_AND_TITLES, parameters).mappings().all()
    titles = {row["page_path"]: row["title"] for row in results if row["title"] is not None}
    rows = {row["page_path"]: row for row in results if row["title"] is None}
    return [
        (titles.get(path), [rows[key] for key in keys if key in rows])
        for path, keys in zip(paths, row_paths, strict=True)
    ]


def _list_inheritance_paths(path: str, shapes: Sequence[str]) -> list[str]:
    """Return the paths and patterns from which `path` can get an owner, the most specific first."""
    # A pattern counts characters, and an import stores it in NFC.
    paths = list_matching_paths(unicodedata.normalize("NFC", path), shapes)
    if launch_copy := _LAUNCH_COPY.fullmatch(path):
        paths = [key for key in paths if f"{key}/".startswith(_LAUNCHES)]
        paths += _list_inheritance_paths(launch_copy["source_path"], shapes)
    # macOS decomposes accented characters in file names, so both Unicode forms are looked up.
    spellings = (
        spelling
        for key in paths
        for spelling in (key, key if is_pattern(key) else unicodedata.normalize("NFD", key))
    )
    return list(dict.fromkeys(spellings))
