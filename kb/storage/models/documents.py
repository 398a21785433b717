"""Guides, their chunks, and the keyword index over both."""

from datetime import datetime

from pgvector.sqlalchemy import Vector
from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Identity,
    Index,
    PrimaryKeyConstraint,
    SmallInteger,
    Text,
    UniqueConstraint,
    false,
    literal_column,
)
from sqlalchemy.orm import Mapped, mapped_column

from kb.storage.models.base import EMBEDDING_DIMENSIONS, Base, IdColumn, TimestampColumn

TERM_TYPE = Text(collation="C")  # compared as bytes, which is several times faster


class Guide(Base):
    """One document, identified by `source` and `path`."""

    __tablename__ = "aem_guides"
    __table_args__ = (
        UniqueConstraint("source", "path"),
        Index("aem_guides_index_version", "has_stale_vectors", "index_version"),
        Index("aem_guides_authority", "authority", "id"),
        Index("aem_guides_edition", "edition", "id"),
    )

    id: Mapped[IdColumn]
    title: Mapped[str]
    category: Mapped[str] = mapped_column(index=True)
    content: Mapped[str]
    description: Mapped[str] = mapped_column(server_default="")
    tags: Mapped[list[str]] = mapped_column(server_default="{}")
    # Derived from the embeddings of its chunks.
    embedding: Mapped[list[float] | None] = mapped_column(Vector(EMBEDDING_DIMENSIONS))
    origin: Mapped[str]
    source: Mapped[str]
    path: Mapped[str]
    url: Mapped[str | None]
    content_hash: Mapped[str] = mapped_column(index=True)
    simhash: Mapped[int] = mapped_column(BigInteger, server_default="0")  # for near-duplicates
    fingerprint: Mapped[str | None]
    created_at: Mapped[TimestampColumn]
    updated_at: Mapped[TimestampColumn]
    authority: Mapped[str] = mapped_column(server_default="team")
    edition: Mapped[str | None]  # None if it applies to all editions, or is not labelled
    # True if the document states its edition, or both. A change of its source's then skips it.
    is_edition_declared: Mapped[bool] = mapped_column(server_default=false())
    modified_at: Mapped[datetime | None]
    # False if `modified_at` is only a file's timestamp, which a copy or a checkout resets.
    is_date_known: Mapped[bool] = mapped_column(server_default=false())
    verified_by: Mapped[str | None]
    verified_at: Mapped[datetime | None]
    retired_at: Mapped[datetime | None]
    index_version: Mapped[int] = mapped_column(server_default="0")  # see kb.documents.versions
    # Its text was upgraded while the embedder was unavailable.
    has_stale_vectors: Mapped[bool] = mapped_column(server_default=false())


class GuideDecision(Base):
    """A curator's removal or verification of one version of a guide's text. Triggers write it."""

    __tablename__ = "guide_decisions"

    source: Mapped[str] = mapped_column(primary_key=True)
    path: Mapped[str] = mapped_column(primary_key=True)
    content_hash: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str | None]
    guide_id: Mapped[int | None] = mapped_column(BigInteger)  # no foreign key: it outlives the row
    retired_at: Mapped[datetime | None]
    verified_by: Mapped[str | None]
    verified_at: Mapped[datetime | None]
    recorded_at: Mapped[TimestampColumn]


class GuideChunk(Base):
    __tablename__ = "guide_chunks"
    __table_args__ = (
        Index(
            "guide_chunks_embedding_hnsw",
            literal_column(f"(embedding::halfvec({EMBEDDING_DIMENSIONS}))").label("half"),
            postgresql_using="hnsw",
            postgresql_ops={"half": "halfvec_ip_ops"},
            postgresql_with={"ef_construction": 128},
        ),
        Index(
            "guide_chunks_trigrams",
            "text",
            postgresql_using="gin",
            postgresql_ops={"text": "gin_trgm_ops"},
        ),
    )

    guide_id: Mapped[int] = mapped_column(
        BigInteger, ForeignKey(Guide.id, ondelete="CASCADE"), primary_key=True
    )
    position: Mapped[int] = mapped_column(primary_key=True)
    heading_path: Mapped[list[str]]
    anchor: Mapped[str | None]
    page_label: Mapped[str | None]  # "page 3" or "slide 3"
    text: Mapped[str]
    # How the chunk joins its neighbours: see kb.documents.chunking.Chunk.
    separator: Mapped[str] = mapped_column(server_default="\n\n")
    prefix_length: Mapped[int] = mapped_column(SmallInteger, server_default="0")
    suffix_length: Mapped[int] = mapped_column(SmallInteger, server_default="0")
    embedded_hash: Mapped[bytes]  # of the embedding model's input
    embedding: Mapped[list[float]] = mapped_column(Vector(EMBEDDING_DIMENSIONS))


class Posting(Base):
    """The occurrences of a term in a guide. The search back end encodes `entries`."""

    __tablename__ = "postings"
    __table_args__ = (
        PrimaryKeyConstraint("term", "guide_id", "part", postgresql_include=["entries"]),
    )

    term: Mapped[str] = mapped_column(TERM_TYPE)
    # A trigger deletes a guide's postings: a foreign key would be checked for each of them.
    guide_id: Mapped[int] = mapped_column(BigInteger, index=True)
    part: Mapped[int] = mapped_column(SmallInteger)
    document_frequency_delta: Mapped[int]  # this row's contribution to `TermStatistic`
    entries: Mapped[bytes]


class TermStatistic(Base):
    """The rows of a term sum to its document frequency. Triggers on `postings` maintain them."""

    __tablename__ = "term_statistics"

    term: Mapped[str] = mapped_column(TERM_TYPE, primary_key=True)
    id: Mapped[int] = mapped_column(BigInteger, Identity(cache=1000), primary_key=True)
    document_frequency: Mapped[int] = mapped_column(BigInteger)


class StagedVector(Base):
    """An embedding by the target model of a `reindex` in progress."""

    __tablename__ = "staged_vectors"

    model: Mapped[str] = mapped_column(primary_key=True)
    embedded_hash: Mapped[bytes] = mapped_column(primary_key=True)
    embedding: Mapped[list[float]] = mapped_column(Vector(EMBEDDING_DIMENSIONS))
