"""Asks questions through the answer service, and captures the requests that Claude would get."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.team.cases import Case, read_json_lines
from kb.answer.request import AnswerRequest
from kb.answer.types import Answer
from kb.app import Application
from kb.core.identity import ANONYMOUS
from kb.documents import catalog
from kb.search.passages import format_source_name
from tests.fakes.claude import FakeClaude, Request, quote_first_result
from tests.fakes.claude.request import serialize_block
from tests.fakes.claude.usage import count_tokens

_LISTED_DOCUMENTS = re.compile(r"<other_documents>.*?</other_documents>", re.DOTALL)
_LISTED_GUIDE_ID = re.compile(r"^\[id (\d+)\b", re.MULTILINE)
_NOTES = re.compile(r"<help_desk_notes>.*?</help_desk_notes>", re.DOTALL)


@dataclass(frozen=True)
class ShownItem:
    """A search result in a request."""

    source: str
    text: str  # with its title
    is_guide: bool  # false for an owner or a runbook


@dataclass(frozen=True)
class Capture:
    """The first request for an answer to `case`, and the rewrite requests before it."""

    case: Case
    answer: Answer
    request: Request
    rewrite_requests: list[Request]
    shown_items: list[ShownItem]
    listed_sources: list[str]

    @property
    def shown_guides(self) -> list[str]:
        return [item.source for item in self.shown_items if item.is_guide]

    @property
    def notes(self) -> str:
        return "\n".join(_NOTES.findall(self.request.text))

    @property
    def input_token_count(self) -> int:
        """The fake's count for the tools, system prompts and messages of all the requests."""
        requests = [*self.rewrite_requests, self.request]
        return _count_block_tokens(
            block for request in requests for block in request.list_prompt_blocks()
        )

    @property
    def message_token_count(self) -> int:
        """The part of `input_token_count` that the prompt cache cannot serve."""
        rewrite_blocks = [
            block for request in self.rewrite_requests for block in request.list_prompt_blocks()
        ]
        return _count_block_tokens([*rewrite_blocks, *self.request.blocks])


class RequestRecorder:
    """Runs a fake of Claude that replies to a rewrite request with the recorded queries."""

    def __init__(self, rewrite_files: Iterable[Path]) -> None:
        self.claude = FakeClaude(self._build_reply)
        self.unrecorded_case_ids: list[str] = []  # their rewrite was the question itself
        self._rewrites = {
            row["digest"]: row["queries"] for file in rewrite_files for row in read_json_lines(file)
        }
        self._current_case: Case

    def capture_requests(self, app: Application, cases: Iterable[Case]) -> list[Capture]:
        """`app` must have the settings `self.claude.settings`."""
        with app.database.connect() as connection:
            sources_by_id = {
                guide.id: format_source_name(guide.source, guide.path)
                for guide in catalog.list_guide_records(connection)
            }
        return [self._capture_request(app, case, sources_by_id) for case in cases]

    def _capture_request(
        self, app: Application, case: Case, sources_by_id: Mapping[int, str]
    ) -> Capture:
        self._current_case = case
        self.claude.requests.clear()
        answer = ask_question(app, case)
        request = next((request for request in self.claude.requests if request.tool_names), None)
        if request is None:
            reasons = [*answer.notes, *self.claude.rejection_reasons]
            raise RuntimeError(f"Case {case.id} caused no valid request for an answer: {reasons}")
        guide_sources = set(sources_by_id.values())
        listed_ids = _LISTED_GUIDE_ID.findall("\n".join(_LISTED_DOCUMENTS.findall(request.text)))
        return Capture(
            case,
            answer,
            request,
            rewrite_requests=self.claude.requests[: self.claude.requests.index(request)],
            shown_items=[
                ShownItem(result["source"], _join_text(result), result["source"] in guide_sources)
                for result in request.search_results
            ],
            listed_sources=[sources_by_id[int(guide_id)] for guide_id in listed_ids],
        )

    def _build_reply(self, request: Request) -> Any:
        if request.tool_names:
            return quote_first_result(request)
        case = self._current_case
        if queries := self._rewrites.get(compute_digest(case.question)):
            return "\n".join(queries)
        self.unrecorded_case_ids.append(case.id)
        return case.question


def ask_question(app: Application, case: Case) -> Answer:
    answer = app.answers.answer_question(AnswerRequest(text=case.question), ANONYMOUS)
    if answer.outcome == "failed":
        raise RuntimeError(f"Case {case.id} failed: {answer.answer}")
    return answer


def compute_digest(question: str) -> str:
    """Return the key of the recorded rewrite of `question`."""
    return hashlib.sha256(question.encode()).hexdigest()[:16]


def _join_text(search_result: dict[str, Any]) -> str:
    return "\n".join([search_result["title"], *(part["text"] for part in search_result["content"])])


def _count_block_tokens(blocks: Iterable[dict[str, Any]]) -> int:
    return sum(count_tokens(serialize_block(block)) for block in blocks)
