"""Normalization and writing of error guides."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, text

from kb.aem.errors.codes import normalize_code_cell
from kb.aem.extra_columns import mask_extra_columns
from kb.aem.placeholders import is_placeholder
from kb.core.errors import InvalidInputError
from kb.core.masking import mask
from kb.core.text import sanitize_text

if TYPE_CHECKING:
    from kb.embedding import Embedder

KEY_FIELDS = ("error_code", "title", "applies_to", "reference")  # unique together
TEXT_FIELDS = (*KEY_FIELDS, "symptoms", "solution")
STORED_FIELDS = (*TEXT_FIELDS, "extra_columns", "origin")

ErrorGuideRow = dict[str, Any]

_INSERT = """
    INSERT INTO error_guides AS old (id, error_code, title, applies_to, reference, symptoms,
                                     solution, extra_columns, origin, embedding)
    VALUES ({id}, :error_code, :title, :applies_to, :reference, :symptoms,
            :solution, CAST(:extra_columns AS jsonb), :origin, CAST(:embedding AS vector))
    ON CONFLICT ({target}) DO UPDATE
    SET ({fields}) = ({new_values}), embedding = excluded.embedding, updated_at = now()
    WHERE (({old_values}) <> ({new_values}) OR old.embedding IS NULL)
      AND NOT old.origin = ANY(:protected_origins)
"""
_UPSERT_BY_ID, _UPSERT_BY_KEY = (
    text(
        _INSERT.format(
            id=id_value,
            target=target,
            fields=", ".join(STORED_FIELDS),
            old_values=", ".join(f"old.{name}" for name in STORED_FIELDS),
            new_values=", ".join(f"excluded.{name}" for name in STORED_FIELDS),
        )
    )
    for id_value, target in ((":id", "id"), ("DEFAULT", ", ".join(KEY_FIELDS)))
)
_DELETE = text(
    "DELETE FROM error_guides WHERE id = ANY(:ids) AND NOT origin = ANY(:protected_origins)"
)


class EmbeddedErrorGuides(NamedTuple):
    """Normalized rows with their vectors, ready for `write_error_guides`."""

    rows: list[ErrorGuideRow]
    embedder: "Embedder | None"  # None if there are no rows


def write_error_guides(
    connection: Connection,
    guides: EmbeddedErrorGuides,
    *,
    delete_ids: Iterable[int] = (),
    protected_origins: Sequence[str] = (),
) -> None:
    """Delete `delete_ids`, then upsert `guides`, in the caller's transaction.

    A row is matched by its `id` if it has one, and otherwise by `KEY_FIELDS`. Stored guides whose
    origin is in `protected_origins` are neither deleted nor modified. Raises `ModelChangedError`
    if the embedding model has changed since `guides` were embedded.
    """
    from kb.embedding import record_model

    if guides.embedder:
        record_model(connection, guides.embedder)
    parameters = {"protected_origins": list(protected_origins)}
    connection.execute(_DELETE, {**parameters, "ids": list(delete_ids)})
    for statement, has_id in ((_UPSERT_BY_ID, True), (_UPSERT_BY_KEY, False)):
        if rows := [
            row | parameters | {"extra_columns": json.dumps(row["extra_columns"])}
            for row in guides.rows
            if ("id" in row) == has_id
        ]:
            connection.execute(statement, rows)


def build_error_guide_text(error_code: str, title: str, symptoms: str) -> str:
    """Return the text to embed. It omits the solution, because users describe symptoms."""
    return f"{error_code} {title}\n{symptoms}"


def get_error_guide_key(row: Mapping[Any, Any]) -> tuple[str, ...]:
    """Return the unique key of a stored or normalized row."""
    return tuple(row[name] for name in KEY_FIELDS)


def normalize_error_guide(row: Mapping[str, Any]) -> ErrorGuideRow:
    """Return the `STORED_FIELDS` of `row`, sanitized, masked and normalized, and its `id` if any.

    Only `title` and `solution` are required. Raises `InvalidInputError` if either is blank.
    """
    guide: ErrorGuideRow = {
        name: mask(sanitize_text(row.get(name) or "").strip()).text for name in TEXT_FIELDS
    }
    for name in ("error_code", "applies_to", "reference"):
        if is_placeholder(guide[name]):
            guide[name] = ""
    guide["error_code"] = normalize_code_cell(guide["error_code"])
    guide["applies_to"] = ", ".join(filter(None, map(str.strip, guide["applies_to"].splitlines())))
    guide["reference"] = " ".join(guide["reference"].split())
    for name in ("title", "solution"):
        if not guide[name]:
            raise InvalidInputError(f"An error guide needs its {name}.")
    guide["extra_columns"] = mask_extra_columns(row.get("extra_columns") or [])
    guide["origin"] = row.get("origin") or "import"
    return guide | ({"id": row["id"]} if "id" in row else {})
