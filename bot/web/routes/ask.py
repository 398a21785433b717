"""POST /ask: an answer, as JSON or as server-sent events."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from functools import partial

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import to_json

from bot.web.admission import MEGABYTE, ClientDisconnectedError, QueueLimits, current_request
from bot.web.errors import INTERNAL_ERROR_MESSAGE, prefix_errors_with_field
from bot.web.routing import ApplicationDependency, create_guarded_router
from bot.web.schemas import SearchParameters
from bot.web.thread_pools import ThreadPoolsDependency
from kb.answer.request import AnswerRequest
from kb.answer.types import Answer, ProgressEvent, ResetEvent, StatusEvent, TextDeltaEvent
from kb.app import Application
from kb.core.cancellation import AnswerCancelledError
from kb.core.errors import ApplicationError
from kb.core.identity import ANONYMOUS

log = logging.getLogger(__name__)

ASK_LIMITS = QueueLimits(
    max_body_bytes=12 * MEGABYTE,  # a pasted log of 10 MB, escaped
    max_queued_bytes=128 * MEGABYTE,
    max_loaded_bytes=16 * MEGABYTE,
    max_json_values=50_000,
)
router = create_guarded_router("read", ASK_LIMITS)

_EVENT_STREAM_MEDIA_TYPE = "text/event-stream"
_UNBUFFERED_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Ask(SearchParameters):
    question: str = Field(min_length=1, examples=["How do I publish a page?"])
    stream: bool = Field(False, description="Reply with server-sent events.")


class PublicAnswer(Answer, frozen=True):
    """`answer` is Markdown, in which [1] points to the first of the sources."""

    paths: SkipJsonSchema[tuple[str, ...]] = ()
    evidence_ids: SkipJsonSchema[tuple[str, ...]] = ()
    cache_key: SkipJsonSchema[str | None] = None


@router.post(
    "/ask",
    response_model=PublicAnswer,
    responses={200: {"content": {_EVENT_STREAM_MEDIA_TYPE: {}}}},
)
async def ask(
    application: ApplicationDependency,
    thread_pools: ThreadPoolsDependency,
    body: Ask,
    request: Request,
) -> Response:
    """Answer a question from the knowledge base, with sources.

    A stream has the events `status`, `text` and `reset`, and ends with `answer` or `error`.
    """
    queued_request = current_request.get()
    run_answer = partial(
        thread_pools.ask.run, _answer_question, application, body, queued_request.cancel_event
    )
    if not (body.stream or request.headers.get("accept", "").startswith(_EVENT_STREAM_MEDIA_TYPE)):
        answer = await run_answer()
        return JSONResponse(answer.serialize_public_fields())

    loop = asyncio.get_running_loop()
    events: asyncio.Queue[ProgressEvent | None] = asyncio.Queue()

    def enqueue_event(event: ProgressEvent) -> None:
        loop.call_soon_threadsafe(events.put_nowait, event)

    def close_event_queue(task: asyncio.Task[Answer]) -> None:
        if not task.cancelled():
            task.exception()  # after a disconnect nothing else retrieves it
        events.put_nowait(None)

    answer_task = loop.create_task(run_answer(enqueue_event))
    answer_task.add_done_callback(close_event_queue)
    queued_request.keep_open_until(answer_task)
    first_event = await events.get()
    if first_event is None:
        answer_task.result()  # raises invalid input before the status line is sent
    messages = _stream_sse_messages(first_event, events, answer_task)
    return EventSourceResponse(messages, headers=_UNBUFFERED_HEADERS)


def _answer_question(
    application: Application,
    body: Ask,
    cancel_event: threading.Event,
    on_event: Callable[[ProgressEvent], None] | None = None,
) -> Answer:
    options = body.build_options(application.database, context_by_default=True)
    request = AnswerRequest(body.question, options, entry_point="http", cancel_event=cancel_event)
    try:
        with prefix_errors_with_field("question"):
            return application.answers.answer_question(request, ANONYMOUS, on_event)
    except AnswerCancelledError:
        raise ClientDisconnectedError from None


async def _stream_sse_messages(
    event: ProgressEvent | None,
    events: asyncio.Queue[ProgressEvent | None],
    answer_task: asyncio.Future[Answer],
) -> AsyncIterator[bytes]:
    while event is not None:
        match event:
            case StatusEvent():
                yield _format_sse_message("status", {"text": event.text})
            case TextDeltaEvent():
                yield _format_sse_message("text", {"text": event.text})
            case ResetEvent():
                yield _format_sse_message("reset", {})
        event = await events.get()
    try:
        yield _format_sse_message("answer", answer_task.result().serialize_public_fields())
    except ClientDisconnectedError:
        return
    except ApplicationError as error:
        yield _format_sse_message("error", {"detail": str(error)})
    except Exception:
        log.exception("answering failed")
        yield _format_sse_message("error", {"detail": INTERNAL_ERROR_MESSAGE})


def _format_sse_message(event_name: str, data: object) -> bytes:
    return format_sse_event(event=event_name, data_str=to_json(data).decode())
