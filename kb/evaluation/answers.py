"""Evaluation of whole answers: each question goes through the agent, and Claude grades it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pydantic import BaseModel

from kb.answer.request import AnswerRequest
from kb.answer.service import AnswerService
from kb.answer.types import Answer
from kb.core.errors import ApplicationError, ServiceUnavailableError
from kb.core.identity import ANONYMOUS
from kb.documents import catalog
from kb.evaluation.answer_scores import (
    Scores,
    Summary,
    compute_case_digest,
    load_scores,
    store_scores,
    summarize_scores,
)
from kb.evaluation.dataset import AnswerCase
from kb.evaluation.grading import Grade, grade_answer
from kb.llm.claude import ClaudeClient
from kb.llm.usage import Usage
from kb.storage.database import Database

CONCURRENT_CASE_COUNT = 4
MAX_RELEVANT_GUIDES = 4
MAX_RELEVANT_GUIDE_CHARACTERS = 15_000


class CaseResult(BaseModel):
    question: str
    answer: str = ""
    scores: Scores | None = None  # None if `reason` is an error
    previous_scores: Scores | None = None
    reason: str


class Comparison(BaseModel):
    """Both runs, over the questions that both scored."""

    previous: Summary
    current: Summary


class AnswerEvaluation(BaseModel):
    """The field names are those of `aem-kb eval --answers --json`."""

    summary: Summary | None  # None if no case was scored
    comparison: Comparison | None
    grading_cost: float | None
    cases: list[CaseResult]


@dataclass(frozen=True)
class AnswerEvaluator:
    database: Database
    answers: AnswerService
    grader: ClaudeClient
    instructions: str

    def evaluate_answers(
        self,
        cases: Sequence[AnswerCase],
        on_progress: Callable[[int, int], None] = lambda *_: None,
    ) -> AnswerEvaluation:
        """Answer and grade `cases`, and store their scores for the next run to compare with.

        A case that an outage or a limit prevents has no scores. `on_progress` receives the
        completed and the total case count.
        """
        cases_by_digest = {compute_case_digest(case): case for case in cases}
        self.grader.load_sdk()  # the import must not count against a deadline
        results: dict[str, CaseResult] = {}
        grading_usage = Usage()
        with ThreadPoolExecutor(CONCURRENT_CASE_COUNT, "evaluate") as executor:
            outputs = executor.map(self._evaluate_case, cases_by_digest.values())
            for digest, (result, usage) in zip(cases_by_digest, outputs, strict=True):
                results[digest] = result
                grading_usage.add(usage)
                on_progress(len(results), len(cases_by_digest))

        scores = {digest: result.scores for digest, result in results.items() if result.scores}
        with self.database.transaction() as connection:
            previous_scores = load_scores(connection, scores)
            store_scores(connection, scores)
        for digest, previous in previous_scores.items():
            results[digest].previous_scores = previous
        before = summarize_scores(list(previous_scores.values()))
        after = summarize_scores([scores[digest] for digest in previous_scores])
        return AnswerEvaluation(
            summary=summarize_scores(list(scores.values())),
            comparison=Comparison(previous=before, current=after) if before and after else None,
            grading_cost=grading_usage.cost,
            cases=list(results.values()),
        )

    def _evaluate_case(self, case: AnswerCase) -> tuple[CaseResult, Usage]:
        """Return the result, and the usage of its grading."""
        question, usage = case.row.question, Usage()
        try:
            answer, evidence = self.answers.answer_without_cache(AnswerRequest(question), ANONYMOUS)
            if not evidence.has_agent_answer:
                raise ServiceUnavailableError(" ".join(answer.notes) or answer.answer)
            with self.database.connect() as connection:
                relevant_guides = catalog.load_content_prefixes(
                    connection,
                    sorted(case.relevant_ids)[:MAX_RELEVANT_GUIDES],
                    MAX_RELEVANT_GUIDE_CHARACTERS,
                )
            grade = grade_answer(
                self.grader, case, relevant_guides, answer, evidence, self.instructions, usage
            )
        except ApplicationError as error:
            return CaseResult(question=question, reason=str(error)), usage
        scores = _compute_scores(case, answer, grade)
        result = CaseResult(
            question=question, answer=answer.answer, scores=scores, reason=grade.reason
        )
        return result, usage


def _compute_scores(case: AnswerCase, answer: Answer, grade: Grade) -> Scores:
    """The team's label outranks the grader. Refusing an answerable question is not correct."""
    is_answerable = grade.is_answerable if case.is_answerable is None else case.is_answerable
    is_refusal = answer.outcome != "answered" or grade.is_refusal
    return Scores(
        correct=(grade.is_correct and not is_refusal) if is_answerable else None,
        complete=(grade.is_complete and not is_refusal) if is_answerable else None,
        supported=None if is_refusal else grade.is_supported,
        answerable_answered=not is_refusal if is_answerable else None,
        unanswerable_refused=None if is_answerable else is_refusal,
        model_calls=answer.model_calls,
        cost=answer.usage.cost,
    )
