"""The results that `aem-kb eval --answers` compares its next run with."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from kb.storage.models.base import Base


class AnswerEvaluationRow(Base):
    """The latest scores of one case. It holds no text, so an erasure need not reach it."""

    __tablename__ = "answer_evaluations"

    case_digest: Mapped[str] = mapped_column(primary_key=True)
    scores: Mapped[dict[str, Any]]
