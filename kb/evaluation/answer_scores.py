"""The scores of graded answers, their totals, and their storage for the next comparison."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel
from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from kb.evaluation.dataset import AnswerCase
from kb.storage.models.evaluation import AnswerEvaluationRow

CRITERIA = ("correct", "complete", "supported", "answerable_answered", "unanswerable_refused")


class Scores(BaseModel):
    """The result of one case. A criterion that does not apply to it is None."""

    correct: bool | None = None
    complete: bool | None = None
    supported: bool | None = None
    answerable_answered: bool | None = None
    unanswerable_refused: bool | None = None
    model_calls: int
    cost: float | None  # of the answer, in US dollars; None if the model has no listed price

    @property
    def failed_criteria(self) -> list[str]:
        return [criterion for criterion in CRITERIA if getattr(self, criterion) is False]


class Summary(BaseModel):
    questions: int
    rates: dict[str, float | None]  # by criterion; None if it applies to no question
    model_calls: float  # the mean of a question
    cost: float | None  # the total of the answers


def summarize_scores(scores: Sequence[Scores]) -> Summary | None:
    """Return None if `scores` is empty."""
    if not scores:
        return None
    rates = {}
    for criterion in CRITERIA:
        values = [value for score in scores if (value := getattr(score, criterion)) is not None]
        rates[criterion] = fmean(values) if values else None
    costs = [score.cost for score in scores if score.cost is not None]
    return Summary(
        questions=len(scores),
        rates=rates,
        model_calls=fmean(score.model_calls for score in scores),
        cost=sum(costs) if len(costs) == len(scores) else None,
    )


def compute_case_digest(case: AnswerCase) -> str:
    """A case keeps its digest across runs and files until its question or a label is edited."""
    return hashlib.sha256(case.row.model_dump_json().encode()).hexdigest()


def load_scores(connection: Connection, digests: Iterable[str]) -> dict[str, Scores]:
    query = select(AnswerEvaluationRow).where(AnswerEvaluationRow.case_digest.in_(digests))
    return {row.case_digest: Scores(**row.scores) for row in connection.execute(query)}


def store_scores(connection: Connection, scores_by_digest: Mapping[str, Scores]) -> None:
    rows = [
        {"case_digest": digest, "scores": scores.model_dump()}
        for digest, scores in scores_by_digest.items()
    ]
    statement = insert(AnswerEvaluationRow)
    upsert = statement.on_conflict_do_update(
        index_elements=["case_digest"], set_={"scores": statement.excluded.scores}
    )
    if rows:
        connection.execute(upsert, rows)
