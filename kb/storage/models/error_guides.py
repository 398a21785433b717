"""Error guides, which teams call runbooks."""

from pgvector.sqlalchemy import Vector
from sqlalchemy import UniqueConstraint
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import Mapped, mapped_column

from kb.storage.models.base import EMBEDDING_DIMENSIONS, Base, IdColumn, TimestampColumn


class ErrorGuide(Base):
    """One cause of an error and its solution. An error code may have several."""

    __tablename__ = "error_guides"
    __table_args__ = (
        UniqueConstraint("error_code", "title", "applies_to", "reference", name="error_guides_key"),
    )

    id: Mapped[IdColumn]
    error_code: Mapped[str]  # empty, one code or several; see `split_codes`
    title: Mapped[str]
    symptoms: Mapped[str] = mapped_column(server_default="")
    solution: Mapped[str]
    embedding: Mapped[list[float] | None] = mapped_column(Vector(EMBEDDING_DIMENSIONS))
    origin: Mapped[str] = mapped_column(server_default="import")  # or sample, slack
    updated_at: Mapped[TimestampColumn]
    applies_to: Mapped[str] = mapped_column(server_default="")  # the edition, as the team wrote it
    reference: Mapped[str] = mapped_column(server_default="")  # the team's ID, such as RB-05
    extra_columns: Mapped[list[dict[str, str]]] = mapped_column(JSONB, server_default="[]")
