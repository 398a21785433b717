"""Questions, evidence items, answers and the events of a streamed answer."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from kb.aem.errors.types import ErrorMatch
from kb.core.editions import Authority, Edition
from kb.core.limits import AnswerLimits
from kb.llm.usage import Usage
from kb.search.options import Mode, Options
from kb.search.types import Hit

Outcome = Literal["answered", "no_answer", "needs_clarification", "quoted", "failed"]

_URL = re.compile(r"https?://(?:[^\s<>\"'`()\[\]|]|\([^\s<>\"'`()]*\))+")


ASSISTANT_AUTHOR = "assistant"


@dataclass(frozen=True)
class Message:
    """A message that precedes the question in its thread."""

    author: str  # a role; `ASSISTANT_AUTHOR` for the bot
    text: str


@dataclass(frozen=True)
class Attachment:
    name: str
    text: str


@dataclass(frozen=True)
class Image:
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: bytes


@dataclass(frozen=True)
class ThreadState:
    """What the question log says about the earlier answers in a thread."""

    edition: Edition | None = None  # that of the latest answer
    has_clarification: bool = False  # the bot has asked a clarifying question
    original_question: str | None = None  # set if the latest answer asked this user to clarify
    # For each answer, newest first: the edition that it was for, and those of its sources.
    answer_editions: tuple[frozenset[Edition], ...] = ()


@dataclass(frozen=True)
class Question:
    """A question and its context. `AnswerService` masks and truncates the texts."""

    text: str
    options: Options = field(default_factory=Options)
    thread: tuple[Message, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    images: tuple[Image, ...] = ()
    thread_state: ThreadState | None = None

    @property
    def original_text(self) -> str | None:
        """The question that got a clarifying question, if `text` is the reply to that."""
        return self.thread_state.original_question if self.thread_state else None

    @property
    def can_clarify(self) -> bool:
        """A thread gets at most one clarifying question."""
        return not (self.thread_state and self.thread_state.has_clarification)


class Citation(BaseModel, frozen=True):
    kind: Literal["guide", "owner", "error_guide", "page_status"] = "guide"
    title: str
    source: str
    url: str | None = None
    guide_id: int | None = None
    error_guide_id: int | None = None
    updated_at: datetime | None = None
    modified_at: datetime | None = None  # set only if the document or its source states a date
    authority: Authority = "team"
    edition: Edition | None = None
    verified_by: str | None = None
    verified_at: datetime | None = None
    score: float | None = None
    keyword_score: float | None = None
    semantic_score: float | None = None
    matched_terms: tuple[str, ...] = ()
    match_page: Annotated[int, Field(exclude=True)] = 1  # where `read_document` finds the match

    @property
    def document_id(self) -> str | None:
        """The id by which Claude reads a guide ("12") or an error guide ("R3")."""
        if self.error_guide_id is not None:
            return f"R{self.error_guide_id}"
        return None if self.guide_id is None else str(self.guide_id)

    @property
    def document_key(self) -> tuple[str | None, str, str]:
        """The key that all passages of one document share."""
        return self.document_id, self.source, self.title


@dataclass(frozen=True)
class EvidenceItem:
    """A passage, owner, error guide or page status that an answer can cite."""

    source: Citation
    text: str
    hit: Hit | None = None  # set for a passage
    error_guide: ErrorMatch | None = None
    extent: str = ""  # a label for Claude, such as "complete" or "page 2 of 3"
    is_exact_match: bool = False  # found by a path, name or code, not by similarity
    max_characters: int = AnswerLimits.max_item_characters

    @property
    def excerpt(self) -> str:
        """The text that Claude receives: at most `max_characters`, around the match."""
        centered_start = (self.hit.match[0] if self.hit else 0) - self.max_characters // 2
        start = max(0, min(centered_start, len(self.text) - self.max_characters))
        return self.text[start : start + self.max_characters]

    @property
    def links(self) -> set[str]:
        """The URLs that the team wrote. A lookup has none, because it echoes the user's path."""
        if self.source.kind not in ("guide", "error_guide"):
            return set()
        urls = {url.rstrip(".,;:!?*") for url in _URL.findall(self.text)}
        return urls | ({self.source.url} if self.source.url else set())


class Answer(BaseModel, frozen=True):
    """The last event. Its text replaces whatever was streamed."""

    answer: str  # Markdown, in which [1] cites the first source
    outcome: Outcome
    sources: tuple[Citation, ...] = ()
    mode: Mode
    weight: float
    edition: Edition | None = None  # if set, the other edition's material was excluded
    edition_reason: str | None = None  # None if the option `edition` set it
    cached: bool = False
    model_calls: int = 0
    notes: tuple[str, ...] = ()  # shown with the answer, such as the reason for a fallback
    links: tuple[str, ...] = ()  # the URLs in `answer` that the evidence has; only these are linked
    masked: tuple[str, ...] = ()  # the kinds of secret that were masked in the question
    paths: tuple[str, ...] = ()  # the pages that the question is about
    evidence_ids: tuple[str, ...] = ()  # `Citation.document_id` of each document shown or listed
    usage: Usage = Usage()
    seconds: float = 0.0
    cache_key: str | None = None

    def serialize_public_fields(self) -> dict[str, Any]:
        """Return the JSON object that the HTTP API and `--json` output."""
        return self.model_dump(mode="json", exclude={"cache_key", "paths", "evidence_ids"})


@dataclass(frozen=True)
class StatusEvent:
    """Describes the work in progress while there is no text to show."""

    text: str


@dataclass(frozen=True)
class TextDeltaEvent:
    """The next part of the answer's text. `links` are all the URLs in the evidence so far."""

    text: str
    links: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ResetEvent:
    """Retracts the text streamed so far."""


ProgressEvent = StatusEvent | TextDeltaEvent | ResetEvent
AnswerEvent = ProgressEvent | Answer
