"""The question log: the `questions` table, with each question and its answer."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from uuid import UUID, uuid4

from more_itertools import unique_everseen
from pydantic import BaseModel, Field
from sqlalchemy import Connection, exists, func, insert, select

from kb.answer.types import Answer, Outcome, Question, ThreadState
from kb.core.editions import ALL_EDITIONS
from kb.core.errors import NotFoundError
from kb.core.i18n import _
from kb.core.masking import mask
from kb.core.text import sanitize_text
from kb.search.options import Options
from kb.storage.models.questions import LoggedQuestion

EntryPoint = Literal[
    "mention", "dm", "follow_up", "auto", "command", "shortcut", "http", "terminal"
]

# Slack's limit for a message. Of a longer text from HTTP or the terminal, the prefix is logged.
_MAX_TEXT_CHARACTERS = 40_000
_MAX_ORIGINAL_QUESTION_CHARACTERS = 2000
# The column values of an erased question. Clearing the lease cancels an answer in progress.
ERASED_COLUMNS: dict[str, Any] = {
    "erased_at": func.now(),
    **dict.fromkeys(["text", "attachments", "answer", "cache_key"]),
    **dict.fromkeys(["response_url", "available_at", "lease_token"]),
}


def _get_current_time() -> datetime:
    return datetime.now(UTC)


class StoredQuestion(BaseModel, frozen=True):
    """A row of the log, without its reporting columns. `LoggedQuestion` documents the fields."""

    id: UUID = Field(default_factory=uuid4)
    key: str | None = None
    rerun_of: UUID | None = None
    entry_point: EntryPoint
    user_id: str | None = None
    channel_id: str | None = None
    thread_ts: str | None = None
    message_ts: str | None = None
    private: bool = True
    text: str | None
    attachments: dict[str, Any] | None = None
    options: Options | None = None
    queued_at: datetime = Field(default_factory=_get_current_time)
    lease_token: UUID | None = Field(None, exclude=True)
    reclaim_count: int = 0
    audience: Literal["asker", "channel"] = "asker"
    response_url: str | None = None
    replaces_original: bool = False
    replies: list[str] = []
    pending_delivery: Literal["post", "stream"] | None = None
    shared_at: datetime | None = None
    answer: Answer | None = None

    @property
    def short_id(self) -> str:
        """A prefix of `id` that is long enough to search the application logs."""
        return self.id.hex[:8]

    @property
    def is_in_thread(self) -> bool:
        """Whether the question is a reply in a thread, rather than its first message."""
        return bool(self.message_ts) and self.thread_ts not in (None, self.message_ts)

    @property
    def wait_seconds(self) -> float:
        return (_get_current_time() - self.queued_at).total_seconds()


class RecentQuestion(BaseModel):
    text: str
    outcome: Outcome
    created_at: datetime
    channel_id: str | None
    message_ts: str | None


def build_answer_columns(text: str, options: Options, answer: Answer) -> dict[str, Any]:
    storable_answer = answer.model_copy(update={"answer": sanitize_text(answer.answer)})
    return {
        "text": text,
        "options": options.model_dump(mode="json"),
        "answer": storable_answer.model_dump(mode="json"),
        "outcome": answer.outcome,
        "cached": answer.cached,
        "model_calls": answer.model_calls,
        "cost": answer.usage.cost,
        "answered_at": _get_current_time(),
    }


def log_question(
    connection: Connection, question: Question, answer: Answer, entry_point: EntryPoint
) -> None:
    """Insert a question that was answered without being queued. Its text is masked here."""
    # Masking precedes the final truncation, which could otherwise split a secret.
    masked_text = mask(sanitize_text(question.text[: 2 * _MAX_TEXT_CHARACTERS])).text
    row = build_answer_columns(masked_text[:_MAX_TEXT_CHARACTERS], question.options, answer)
    row |= {"id": uuid4(), "entry_point": entry_point, "private": False}
    row["created_at"] = row["answered_at"] - timedelta(seconds=answer.seconds)
    connection.execute(insert(LoggedQuestion), row)


def get_question(connection: Connection, question_id: UUID | str) -> StoredQuestion:
    """Raises `NotFoundError` if `question_id` is malformed or unknown, or was erased."""
    not_found = NotFoundError(_("That answer has expired. Please ask the question again."))
    try:
        parsed_id = UUID(str(question_id))
    except ValueError:
        raise not_found from None
    row = connection.execute(select(LoggedQuestion).where(LoggedQuestion.id == parsed_id)).first()
    if row is None or row.text is None:
        raise not_found
    return StoredQuestion.model_validate(row._asdict())


def list_recent_questions(
    connection: Connection, user_id: str, since: datetime, limit: int = 5
) -> list[RecentQuestion]:
    """Return the user's questions that have an outcome, newest first, without reruns."""
    statement = (
        select(
            func.left(LoggedQuestion.text, 300).label("text"),
            LoggedQuestion.outcome,
            LoggedQuestion.created_at,
            LoggedQuestion.channel_id,
            LoggedQuestion.message_ts,
        )
        .where(
            LoggedQuestion.user_id == user_id,
            LoggedQuestion.created_at >= since,
            LoggedQuestion.rerun_of.is_(None),
            LoggedQuestion.text != "",
            LoggedQuestion.outcome.is_not(None),
        )
        .order_by(LoggedQuestion.created_at.desc())
        .limit(limit)
    )
    return [RecentQuestion(**row) for row in connection.execute(statement).mappings()]


def has_user_started_thread(
    connection: Connection, user_id: str, channel_id: str, thread_ts: str
) -> bool:
    """Whether the thread's root is this user's mention, or their message that was auto-answered."""
    is_root_question = exists().where(
        LoggedQuestion.channel_id == channel_id,
        LoggedQuestion.message_ts == thread_ts,
        LoggedQuestion.user_id == user_id,
        (LoggedQuestion.entry_point == "mention")
        | ((LoggedQuestion.entry_point == "auto") & (LoggedQuestion.outcome == "answered")),
    )
    return bool(connection.scalar(select(is_root_question)))


def list_thread_replies(connection: Connection, channel_id: str, thread_ts: str) -> Collection[str]:
    """Return the `ts` of each message in the thread that is recorded as a reply to a question."""
    statement = select(func.unnest(LoggedQuestion.replies)).where(
        LoggedQuestion.channel_id == channel_id, LoggedQuestion.thread_ts == thread_ts
    )
    return set(connection.scalars(statement))


def is_reply_to_clarification(connection: Connection, question: StoredQuestion) -> bool:
    """Whether the bot's last public reply to this user in the thread was a clarifying question."""
    rows = _list_earlier_answers(connection, question)
    outcomes = (row.outcome for row in rows if row.user_id == question.user_id)
    return next(outcomes, None) == "needs_clarification"


def load_thread_state(connection: Connection, question: StoredQuestion) -> ThreadState | None:
    """Return None if the bot has given no public answer in the thread before `question`."""
    answered_rows = (row for row in _list_earlier_answers(connection, question) if row.outcome)
    # A rerun replaces the earlier answer to the same message.
    if not (rows := list(unique_everseen(answered_rows, key=lambda row: row.message_ts))):
        return None
    is_reply = (rows[0].outcome, rows[0].user_id) == ("needs_clarification", question.user_id)
    return ThreadState(
        edition=rows[0].edition,
        has_clarification=any(row.outcome == "needs_clarification" for row in rows),
        original_question=rows[0].text if is_reply else None,
        answer_editions=tuple(
            ALL_EDITIONS & {row.edition, *(source.get("edition") for source in row.sources or ())}
            for row in rows
        ),
    )


def _list_earlier_answers(connection: Connection, question: StoredQuestion) -> Sequence[Any]:
    """Return the earlier questions in the thread that got a public reply, newest first."""
    if not question.is_in_thread:
        return []
    statement = (
        select(
            LoggedQuestion.user_id,
            LoggedQuestion.message_ts,
            LoggedQuestion.outcome,
            LoggedQuestion.answer["sources"].label("sources"),
            LoggedQuestion.answer["edition"].astext.label("edition"),
            func.left(LoggedQuestion.text, _MAX_ORIGINAL_QUESTION_CHARACTERS).label("text"),
        )
        .where(
            LoggedQuestion.channel_id == question.channel_id,
            LoggedQuestion.message_ts >= question.thread_ts,  # bounds the index scan
            LoggedQuestion.message_ts < question.message_ts,
            LoggedQuestion.thread_ts == question.thread_ts,
            LoggedQuestion.audience == "channel",
            LoggedQuestion.replies != [],
        )
        .order_by(LoggedQuestion.message_ts.desc(), LoggedQuestion.created_at.desc())
    )
    return connection.execute(statement).all()
