"""Parsing of a team's test questions, which may name their relevant guides and their answers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from kb.core.editions import Edition
from kb.core.errors import InvalidInputError
from kb.documents.catalog import GuideRecord
from kb.parsers.encoding import decode_text
from kb.search.passages import format_source_name

EXAMPLE_LINE = '{"question": "How do I publish a page?", "relevant": ["authoring/publish.md"]}'
MAX_REPORTED_ERRORS = 20


class DatasetRow(BaseModel, str_strip_whitespace=True):
    """One line of a file. `relevant` is None if it is unknown, and empty if nothing is."""

    question: str = Field(min_length=1)
    relevant: list[str] | str | None = None
    answer: str | None = None  # the reference answer
    feedback: str | None = None  # a user's complaint about an earlier answer

    @model_validator(mode="before")
    @classmethod
    def reject_misspelled_label(cls, fields: Any) -> Any:
        """Other fields are ignored, so a typo would silently remove the question's label."""
        is_unlabeled = isinstance(fields, dict) and "relevant" not in fields
        if is_unlabeled and (names := get_close_matches("relevant", fields, cutoff=0.75)):
            raise ValueError(f'"{names[0]}" is probably "relevant"')
        return fields


@dataclass(frozen=True)
class LabeledQuery:
    question: str
    relevant_ids: frozenset[int]  # empty if the knowledge base is expected to have no answer
    edition: Edition | None = None


@dataclass(frozen=True)
class AnswerCase:
    row: DatasetRow
    relevant_ids: frozenset[int]

    @property
    def is_answerable(self) -> bool | None:
        """None if the case has no label, so that the grader decides."""
        if self.relevant_ids or self.row.answer:
            return True
        return None if self.row.relevant is None else False


def parse_rows(data: bytes) -> dict[int, DatasetRow]:
    """Return the rows of JSON Lines by line number. Raises `InvalidInputError` for a bad line."""
    rows = {}
    for line_number, line in enumerate(decode_text(data).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            rows[line_number] = DatasetRow.model_validate_json(line)
        except ValidationError as error:
            detail = error.errors()[0]
            reason = f"{detail['loc'][0]}: {detail['msg']}" if detail["loc"] else detail["msg"]
            raise InvalidInputError(
                f"Line {line_number} is not a question ({reason}). Write each as {EXAMPLE_LINE}"
            ) from None
    return rows


def parse_answer_cases(data: bytes, guides: Iterable[GuideRecord]) -> list[AnswerCase]:
    """Parse JSON Lines that name each of `guides` by a suffix of its path, its URL or its title.

    Raises `InvalidInputError` for a malformed line, an unknown name or an empty file.
    """
    ids_by_name = _index_guides_by_name(guides)
    cases, errors = [], []
    for line_number, row in parse_rows(data).items():
        names = [row.relevant] if isinstance(row.relevant, str) else row.relevant or []
        errors += [
            f'Line {line_number}: no guide is named "{name}".'
            for name in names
            if name not in ids_by_name
        ]
        relevant_ids = frozenset(id_ for name in names for id_ in ids_by_name.get(name, ()))
        cases.append(AnswerCase(row, relevant_ids))
    if errors:
        raise InvalidInputError("\n".join(errors[:MAX_REPORTED_ERRORS]))
    if not cases:
        raise InvalidInputError(f"The file has no questions. Write each as {EXAMPLE_LINE}")
    return cases


def parse_labeled_queries(data: bytes, guides: Iterable[GuideRecord]) -> list[LabeledQuery]:
    """Like `parse_answer_cases`, for the questions whose relevant guides are known.

    Also raises `InvalidInputError` if no question has a relevant guide.
    """
    queries = [
        LabeledQuery(case.row.question, case.relevant_ids)
        for case in parse_answer_cases(data, guides)
        if case.relevant_ids or case.is_answerable is False
    ]
    if not any(query.relevant_ids for query in queries):
        raise InvalidInputError(
            f"No question names a guide that answers it. Write each as {EXAMPLE_LINE}"
        )
    return queries


def _index_guides_by_name(guides: Iterable[GuideRecord]) -> dict[str, set[int]]:
    ids_by_name = defaultdict(set)
    for guide in guides:
        segments = format_source_name(guide.source, guide.path).split("/")
        suffixes = ["/".join(segments[start:]) for start in range(len(segments))]
        for name in filter(None, [*suffixes, guide.url, guide.title]):
            ids_by_name[name].add(guide.id)
    return ids_by_name
