"""Page owners, and the inventory of AEM pages."""

from typing import Any

from sqlalchemy import Index, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import Mapped, mapped_column

from kb.storage.models.base import Base, IdColumn, TimestampColumn

# Migration 0010 defines the functions that these indexes call.
_SEGMENT_KEY = "get_name_key(get_last_segment(page_path))"
_IS_PATTERN = text("strpos(page_path, '*') > 0")


def _create_name_index(name: str, key: str) -> Index:
    """The path is second, so that a name within one site is a range."""
    return Index(name, text(key), text("""((page_path COLLATE "C") || '/')"""))


def _create_array_index(name: str, array: str, condition: str) -> Index:
    return Index(
        name,
        text(array),
        postgresql_using="gin",
        postgresql_with={"fastupdate": "off"},
        postgresql_where=text(condition),
    )


def _create_path_indexes(table_name: str) -> tuple[Index, Index]:
    """Index paths by prefix and by suffix. A single typo leaves one of the two intact."""
    return (
        Index(f"{table_name}_path_prefix", text('lower(page_path COLLATE "C")')),
        Index(f"{table_name}_path_suffix", text('reverse(lower(page_path COLLATE "C"))')),
    )


class PageOwner(Base):
    __tablename__ = "page_owners"
    __table_args__ = (
        *_create_path_indexes("page_owners"),
        Index("page_owners_by_team", text("lower(team)")),
        Index("page_owners_by_name", text("lower(owner_name)")),
        Index("page_owners_by_first_name", text("split_part(lower(owner_name), ' ', 1)")),
        Index("page_owners_by_email", text("lower(owner_email)")),
        Index(
            "page_owners_by_shape", text("get_path_shape(page_path)"), postgresql_where=_IS_PATTERN
        ),
        Index("page_owners_by_pattern_segment", text(_SEGMENT_KEY), postgresql_where=_IS_PATTERN),
        _create_name_index("page_owners_by_segment", _SEGMENT_KEY),
        _create_array_index("page_owners_by_name_key", "name_keys", "name_keys IS NOT NULL"),
        _create_array_index(
            "page_owners_by_shared_name",
            "split_people(lower(owner_name))",
            "cardinality(split_people(owner_name)) > 1",
        ),
        _create_array_index(
            "page_owners_by_shared_email",
            "string_to_array(lower(owner_email), ', ')",
            "strpos(owner_email, ',') > 0",
        ),
    )

    id: Mapped[IdColumn]
    page_path: Mapped[str] = mapped_column(unique=True)  # a path, or a pattern with `*`
    owner_name: Mapped[str] = mapped_column(server_default="")
    owner_email: Mapped[str] = mapped_column(server_default="")
    team: Mapped[str] = mapped_column(server_default="")
    extra_columns: Mapped[list[Any]] = mapped_column(JSONB, server_default="[]")  # of ExtraColumn
    name_keys: Mapped[list[str] | None]  # derived from `extra_columns` by `save_owners`
    origin: Mapped[str] = mapped_column(server_default="import")  # or sample, slack, aem
    updated_at: Mapped[TimestampColumn]


class AemPage(Base):
    """A page that existed in AEM at the last sync."""

    __tablename__ = "aem_pages"
    __table_args__ = (
        *_create_path_indexes("aem_pages"),
        _create_name_index("aem_pages_by_segment", _SEGMENT_KEY),
        _create_name_index("aem_pages_by_title", "get_name_key(title)"),
        Index(
            "aem_pages_by_vanity_path",
            "vanity_paths",
            postgresql_using="gin",
            postgresql_with={"fastupdate": "off"},
        ),
    )

    page_path: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    vanity_paths: Mapped[list[str] | None]
