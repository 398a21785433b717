"""Queries and single-statement changes on the guides table.

A guide is active unless it is retired. A retired guide keeps its row and text, but has no chunks
or postings. Functions that write must be called in a transaction.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from datetime import datetime
from typing import Any, NamedTuple

from more_itertools import map_reduce
from pydantic import BaseModel
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Connection,
    Row,
    Select,
    Subquery,
    any_,
    case,
    delete,
    exists,
    func,
    literal,
    select,
    tuple_,
    update,
)
from sqlalchemy.orm import aliased

from kb.core.editions import Authority, Edition
from kb.core.errors import NotFoundError
from kb.core.masking.paths import mask_path
from kb.documents.types import Document, Identity
from kb.documents.versions import mark_replaced
from kb.search.index_version import INDEX_VERSION
from kb.storage.models.documents import Guide
from kb.storage.models.ingest import SourceRow


class GuideSummary(BaseModel):
    id: int
    title: str
    category: str
    tags: list[str]
    origin: str
    source: str
    path: str
    url: str | None
    authority: Authority
    edition: Edition | None
    updated_at: datetime  # when its text was stored, which is not the document's date
    modified_at: datetime | None  # None unless the date is known
    is_date_known: bool
    verified_by: str | None
    verified_at: datetime | None


class FullGuide(GuideSummary):
    description: str
    content: str


class GuidePage(BaseModel):
    total: int
    guides: list[GuideSummary]


class GuideRecord(NamedTuple):
    """The columns that identify a guide and its version. They are cheap to list in bulk."""

    id: int
    source: str
    path: str
    origin: str
    title: str
    url: str | None
    fingerprint: str | None
    index_version: int


class StoredGuide(NamedTuple):
    """A guide as a `Document`. Its text was masked by the rules of `index_version`."""

    id: int
    index_version: int
    document: Document


class GuideNotFoundError(NotFoundError):
    def __init__(self, guide_id: int) -> None:
        super().__init__(f"There is no guide {guide_id}.")


_IS_ACTIVE = Guide.retired_at.is_(None)
# A sync can read such a guide's original again. Any other guide is the only copy of its text.
_IS_SYNCED = (Guide.origin == "aem") | exists().where(SourceRow.name == Guide.source)
HAS_OUTDATED_TEXT = Guide.index_version < INDEX_VERSION
# The redundant negation lets both branches use the index on (has_stale_vectors, index_version).
IS_OUTDATED = Guide.has_stale_vectors | (~Guide.has_stale_vectors & HAS_OUTDATED_TEXT)

# Loose index scan on aem_guides.category. SELECT DISTINCT would scan every row on each question.
_SELECT_CATEGORIES = """
WITH RECURSIVE categories (name) AS (
    SELECT min(category) FROM aem_guides WHERE retired_at IS NULL
    UNION ALL
    SELECT (SELECT min(category) FROM aem_guides WHERE retired_at IS NULL AND category > name)
    FROM categories WHERE name IS NOT NULL
)
SELECT name FROM categories WHERE name IS NOT NULL
"""


def _select_columns(names: Iterable[str]) -> Select[*tuple[Any, ...]]:
    return select(*(getattr(Guide, name) for name in names))


def _select_summary(model_class: type[GuideSummary]) -> Select[*tuple[Any, ...]]:
    known_date = case((Guide.is_date_known, Guide.modified_at)).label("modified_at")
    names = [name for name in model_class.model_fields if name != known_date.name]
    return _select_columns(names).add_columns(known_date)


_DOCUMENT_FIELDS = [field.name for field in fields(Document)]
SELECT_STORED_GUIDES = _select_columns(["id", "index_version", *_DOCUMENT_FIELDS])


def convert_to_stored_guide(row: Row[*tuple[Any, ...]]) -> StoredGuide:
    """Convert a row of `SELECT_STORED_GUIDES`, which may have additional columns."""
    document = Document(**{name: getattr(row, name) for name in _DOCUMENT_FIELDS})
    return StoredGuide(row.id, row.index_version, replace(document, tags=tuple(row.tags)))


def list_guides(
    connection: Connection,
    *,
    limit: int | None = 50,
    offset: int = 0,
    text: str | None = None,
    category: str | None = None,
    source: str | None = None,
) -> GuidePage:
    """Return a page of active guides by title. `text` matches a substring of the title or path."""
    query = _select_summary(GuideSummary).where(_IS_ACTIVE)
    if text:
        query = query.where(
            Guide.title.icontains(text, autoescape=True)
            | Guide.path.icontains(text, autoescape=True)
        )
    if category:
        query = query.where(Guide.category == category)
    if source:
        query = query.where(Guide.source == source)
    total = connection.execute(select(func.count()).select_from(query.subquery())).scalar_one()
    rows = connection.execute(
        query.order_by(func.lower(Guide.title), Guide.id).limit(limit).offset(offset)
    )
    return GuidePage(total=total, guides=[GuideSummary(**row._mapping) for row in rows])


def get_guide(connection: Connection, guide_id: int) -> FullGuide:
    """Return an active guide. Raises `NotFoundError` if it does not exist or is retired."""
    query = _select_summary(FullGuide).where(Guide.id == guide_id, _IS_ACTIVE)
    if not (row := connection.execute(query).first()):
        raise GuideNotFoundError(guide_id)
    return FullGuide(**row._mapping)


def list_categories(connection: Connection) -> list[str]:
    """Return the sorted categories of the active guides."""
    return sorted(connection.exec_driver_sql(_SELECT_CATEGORIES).scalars())


def find_first_title(connection: Connection) -> str | None:
    """Return the title of the active guide with the lowest id."""
    return connection.scalar(select(Guide.title).where(_IS_ACTIVE).order_by(Guide.id).limit(1))


def find_duplicates(connection: Connection, guide_ids: Sequence[int]) -> dict[str, list[str]]:
    """Map each other source to the paths of those `guide_ids` whose content it also contains."""
    duplicate = aliased(Guide)
    rows = connection.execute(
        select(duplicate.source, Guide.path)
        .join_from(Guide, duplicate, duplicate.content_hash == Guide.content_hash)
        .where(Guide.id == any_(literal(list(guide_ids), ARRAY(BigInteger))))
        .where(duplicate.source != Guide.source, duplicate.retired_at.is_(None))
        .distinct()
        .order_by(duplicate.source, Guide.path)
    )
    return map_reduce(rows, lambda row: row.source, lambda row: row.path)


def select_source_statistics() -> Subquery:
    """Return a subquery with one row for each source that has active guides.

    Its `edition` is null unless all of them have the same.
    """
    has_one_edition = func.every(Guide.edition.is_not(None)) & (
        func.min(Guide.edition) == func.max(Guide.edition)
    )
    return (
        select(
            Guide.source,
            func.min(Guide.origin).label("origin"),
            func.min(Guide.authority).label("authority"),
            case((has_one_edition, func.min(Guide.edition))).label("edition"),
            func.count().label("guide_count"),
            func.max(Guide.updated_at).label("updated_at"),
        )
        .where(_IS_ACTIVE)
        .group_by(Guide.source)
        .subquery()
    )


def list_guide_records(
    connection: Connection,
    *,
    source: str | None = None,
    origin: str | None = None,
    path: str | None = None,
) -> list[GuideRecord]:
    """Return the active and retired guides that match every filter that is not None."""
    filters = [(Guide.source, source), (Guide.origin, origin), (Guide.path, path)]
    conditions = [column == value for column, value in filters if value is not None]
    rows = connection.execute(_select_columns(GuideRecord._fields).where(*conditions))
    return [GuideRecord(*row) for row in rows]


def load_guide_columns(
    connection: Connection, identities: Collection[Identity], column_names: Iterable[str]
) -> dict[Identity, Row[*tuple[Any, ...]]]:
    """Return `source`, `path` and `column_names` of each active or retired guide that exists."""
    query = _select_columns(["source", "path", *column_names])
    rows = connection.execute(query.where(tuple_(Guide.source, Guide.path).in_(identities)))
    return {(row.source, row.path): row for row in rows}


def find_stored_guide(connection: Connection, guide_id: int) -> StoredGuide | None:
    row = connection.execute(SELECT_STORED_GUIDES.filter_by(id=guide_id)).first()
    return convert_to_stored_guide(row) if row else None


def find_stored_guide_by_path(connection: Connection, source: str, path: str) -> StoredGuide | None:
    row = connection.execute(SELECT_STORED_GUIDES.filter_by(source=source, path=path)).first()
    return convert_to_stored_guide(row) if row else None


def get_stored_guide(connection: Connection, guide_id: int) -> StoredGuide:
    """Return an active or retired guide. Raises `NotFoundError` if it does not exist."""
    if not (guide := find_stored_guide(connection, guide_id)):
        raise GuideNotFoundError(guide_id)
    return guide


def iterate_exportable_guides(connection: Connection) -> Iterator[StoredGuide]:
    """Stream the active guides, and the retired ones that no sync can read again.

    `connection` must be in a transaction, which the server-side cursor requires.
    """
    query = SELECT_STORED_GUIDES.where(_IS_ACTIVE | ~_IS_SYNCED).order_by(Guide.source, Guide.path)
    return map(convert_to_stored_guide, connection.execute(query.execution_options(yield_per=50)))


def load_content_prefixes(
    connection: Connection, guide_ids: Sequence[int], max_length: int
) -> list[tuple[str, str]]:
    """Return the title and the first `max_length` characters of each guide, in no fixed order."""
    query = select(Guide.title, func.left(Guide.content, max_length)).where(Guide.id.in_(guide_ids))
    return [(title, prefix) for title, prefix in connection.execute(query)]


def has_guides(connection: Connection, source: str, *, content_hash: str | None = None) -> bool:
    """Return whether `source` has an active or retired guide, optionally with `content_hash`."""
    condition = exists().where(Guide.source == source)
    if content_hash is not None:
        condition = condition.where(Guide.content_hash == content_hash)
    return bool(connection.scalar(select(condition)))


def count_outdated_guides(connection: Connection) -> int:
    """Count the guides whose text or vectors an upgrade has yet to replace."""
    query = select(func.count()).select_from(Guide).where(IS_OUTDATED)
    return connection.execute(query).scalar_one()


def select_guides_for_update(guide_ids: Iterable[int]) -> Select[int]:
    """Return a query that locks the guides in the order that all writers use, to avoid deadlock."""
    order = Guide.source.collate("C"), Guide.path.collate("C")
    return select(Guide.id).where(Guide.id.in_(list(guide_ids))).order_by(*order).with_for_update()


def lock_all_guides(connection: Connection) -> list[int]:
    """Lock every guide until the transaction ends, and return their ids."""
    return list(connection.scalars(select_guides_for_update(connection.scalars(select(Guide.id)))))


def remove_guide(connection: Connection, guide_id: int) -> str:
    """Delete a guide and return its title.

    A guide that the next sync would add again is retired instead, until its content changes.
    Raises `NotFoundError` if the guide does not exist, or is such a guide and already retired.
    """
    query = select(Guide.title, _IS_SYNCED.label("is_synced")).where(_IS_ACTIVE | ~_IS_SYNCED)
    if not (guide := connection.execute(query.where(Guide.id == guide_id)).first()):
        raise GuideNotFoundError(guide_id)
    if guide.is_synced:
        retire_guide(connection, guide_id)
    else:
        delete_guides(connection, [guide_id])
    return str(guide.title)


def delete_guides(connection: Connection, guide_ids: Iterable[int]) -> int:
    """Delete the guides with their chunks and postings, and return how many existed."""
    statement = delete(Guide).where(Guide.id.in_(select_guides_for_update(guide_ids)))
    return connection.execute(statement).rowcount


def retire_guide(connection: Connection, guide_id: int) -> None:
    """Exclude a guide from search until it is restored or its content changes.

    Raises `NotFoundError` if the guide does not exist.
    """
    if not retire_guides(connection, [guide_id]):
        raise GuideNotFoundError(guide_id)


def retire_guides(
    connection: Connection, guide_ids: Sequence[int], retired_at: datetime | None = None
) -> int:
    """Retire the guides and return how many exist. An earlier retirement keeps its timestamp."""
    # Imported here because it loads NumPy, and every command imports this module at start-up.
    from kb.search.backends.postgres.writer import unindex_guides

    statement = update(Guide).where(Guide.id.in_(guide_ids))
    timestamp = func.coalesce(Guide.retired_at, retired_at or func.now())
    values = {"retired_at": timestamp, "embedding": None, "has_stale_vectors": False}
    guide_count = connection.execute(statement.values(values)).rowcount
    unindex_guides(connection, guide_ids)
    return guide_count


def set_verification(
    connection: Connection, guide_id: int, verified_by: str | None, verified_at: datetime | None
) -> None:
    """Set or clear a guide's verification. Raises `NotFoundError` if the guide does not exist."""
    values = {"verified_by": verified_by, "verified_at": verified_at}
    if not connection.execute(update(Guide).filter_by(id=guide_id).values(values)).rowcount:
        raise GuideNotFoundError(guide_id)


def set_path(connection: Connection, guide_id: int, path: str) -> None:
    connection.execute(update(Guide).filter_by(id=guide_id).values(path=path))


def set_member_fingerprints(
    connection: Connection, source: str, archive_path: str, fingerprint: str
) -> None:
    """Set `fingerprint` on the members of an archive, except those that an upload replaced."""
    connection.execute(
        update(Guide)
        .where(Guide.source == source)
        .where(Guide.path.startswith(f"{mask_path(archive_path)}/", autoescape=True))
        .where(Guide.fingerprint.is_distinct_from(mark_replaced(fingerprint)))
        .values(fingerprint=fingerprint)
    )
