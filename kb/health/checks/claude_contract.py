"""Live checks that the Claude API behaves as the agent and the tests' fake assume."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

import anthropic
from anthropic.types import Message
from PIL import Image as Pillow

from kb.answer.builder import NO_ANSWER_MARKER
from kb.answer.prompt import (
    build_image_block,
    build_search_result_block,
    build_system_blocks,
    build_text_block,
)
from kb.answer.redaction import MAX_SIDE_PIXELS
from kb.answer.system_prompt import BASE_PROMPT
from kb.answer.tools import ToolRegistry
from kb.answer.types import Citation, EvidenceItem, Image
from kb.core.concurrency import call_with_timeout
from kb.health.checks.claude import describe_api_error
from kb.health.results import Check, CheckResult
from kb.llm.claude import ClaudeClient, build_assistant_turn, extract_text

LIVE = Check("Claude, live")

OWNER_TEXT = "/content/probe is owned by the Heron team."


def _build_user_message(*blocks: dict[str, Any]) -> Any:
    return {"role": "user", "content": list(blocks)}


def _build_search_result(text: str) -> dict[str, Any]:
    return build_search_result_block(EvidenceItem(Citation(title="A probe", source="doctor"), text))


def _build_tool_result(call_id: str, *blocks: dict[str, Any]) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call_id, "content": list(blocks)}


def _build_red_image_block(height: int) -> dict[str, Any]:
    Pillow.new("RGB", (200, height), "red").save(png := BytesIO(), "PNG")
    return build_image_block(Image("image/png", png.getvalue()))


_HELLO_MESSAGE = _build_user_message(build_text_block("Hello"))
_TOOL_CALL = {"type": "tool_use", "id": "toolu_1", "name": "get_page_owner", "input": {}}
_TOOL_CALL_MESSAGES = [_HELLO_MESSAGE, {"role": "assistant", "content": [_TOOL_CALL]}]
_WELL_FORMED_MESSAGES = [
    *_TOOL_CALL_MESSAGES,
    _build_user_message(
        _build_tool_result("toolu_1", _build_search_result("a")), build_text_block("b")
    ),
]
_MALFORMED_MESSAGES: dict[str, list[dict[str, Any]]] = {
    "an empty search result": [_build_user_message(_build_search_result(""))],
    "citations on some results only": [
        _build_user_message(
            _build_search_result("a"), _build_search_result("b") | {"citations": {}}
        )
    ],
    "a tool call left unanswered": [*_TOOL_CALL_MESSAGES, _HELLO_MESSAGE],
    "text before a tool result": [
        *_TOOL_CALL_MESSAGES,
        _build_user_message(build_text_block("a"), _build_tool_result("toolu_1")),
    ],
    "text beside search results in a tool result": [
        *_TOOL_CALL_MESSAGES,
        _build_user_message(
            _build_tool_result("toolu_1", _build_search_result("a"), build_text_block("b"))
        ),
    ],
}


def probe_claude(claude: ClaudeClient, tools: ToolRegistry) -> Iterator[CheckResult]:
    results = _run_probes(claude, tools)
    try:
        # No result takes more than two calls.
        while result := call_with_timeout(
            lambda: next(results, None), 2 * claude.settings.answer_seconds
        ):
            yield result
    except TimeoutError:
        yield LIVE.report_problem(
            "Anthropic did not answer in time.", "Try again in a few minutes."
        )
    except anthropic.APIError as error:
        yield LIVE.report_problem(*describe_api_error(error))


def _run_probes(claude: ClaudeClient, tools: ToolRegistry) -> Iterator[CheckResult]:
    probe = _Probe(claude, tools)
    yield from probe.check_tool_loop()
    yield from probe.check_no_answer_and_cache()
    if claude.settings.send_images is not False:
        yield probe.check_image_input()
    yield from probe.check_rejections()


class _Probe:
    """Calls the SDK directly, with the real prompt and tools but synthetic evidence."""

    def __init__(self, claude: ClaudeClient, tools: ToolRegistry) -> None:
        self._client = claude.load_sdk().with_options(timeout=claude.settings.answer_seconds)
        self._model_arguments = claude.build_model_arguments()
        self._request = self._model_arguments | {
            "system": build_system_blocks(BASE_PROMPT),
            "tools": tools.build_definitions(),
        }

    def check_tool_loop(self) -> Iterator[CheckResult]:
        question = _build_user_message(
            _build_search_result("Lunch is at noon."), build_text_block("Who owns /content/probe?")
        )
        turn, _ = self._stream_reply([question], "auto")
        calls = [block for block in turn.content if block.type == "tool_use"]
        yield LIVE.check_assumption(
            "It calls a tool for what the evidence lacks.",
            calls and turn.stop_reason == "tool_use",
            "Questions that need a second search will go unanswered. Try another AEM_KB_MODEL.",
        )
        if not calls:
            return
        results = _build_user_message(
            *(_build_tool_result(call.id, _build_search_result(OWNER_TEXT)) for call in calls)
        )
        reply, event_types = self._stream_reply(
            [question, build_assistant_turn(turn), results], "none"
        )
        yield LIVE.check_assumption(
            "It accepts its own turn replayed, and answers once tools are disabled.",
            reply.stop_reason == "end_turn" and "text" in event_types,
            "Answers that use a tool will fall back to quoting.",
        )
        yield LIVE.check_assumption(
            "It streams citations, which count search results across the whole request.",
            "citation" in event_types and _get_cited_indexes(reply) & set(range(1, len(calls) + 1)),
            "Answers will show no sources, or the wrong ones.",
        )

    def check_no_answer_and_cache(self) -> Iterator[CheckResult]:
        question = _build_user_message(
            build_text_block("The search found nothing."),
            build_text_block("When does our pool open?"),
        )
        message, _ = self._stream_reply([question], "none")
        yield LIVE.check_assumption(
            "It marks a question that the knowledge base does not cover.",
            extract_text(message).lstrip().startswith(NO_ANSWER_MARKER),
            "The report of gaps will miss questions. Try another AEM_KB_MODEL.",
        )
        yield LIVE.check_assumption(
            "It reads the prompt and the tools from its cache.",
            message.usage.cache_read_input_tokens,
            "Each call costs a little more, as with any model that caches only longer prompts.",
        )

    def check_image_input(self) -> CheckResult:
        question = _build_user_message(
            _build_red_image_block(200),
            build_text_block("Name the colour of this image in one word."),
        )
        # The system prompt is omitted, since it forbids answers that cite no search result.
        message = self._client.messages.create(messages=[question], **self._model_arguments)
        return LIVE.check_assumption(
            "It reads an image.",
            "red" in extract_text(message).lower(),
            "Screenshots will not help. Try another AEM_KB_MODEL.",
        )

    def check_rejections(self) -> Iterator[CheckResult]:
        self._send_messages(
            _WELL_FORMED_MESSAGES
        )  # control: otherwise a rejection could have any cause
        oversized_image = {
            "an image over 8,000 pixels": [
                _build_user_message(_build_red_image_block(MAX_SIDE_PIXELS + 1))
            ]
        }
        for description, messages in (_MALFORMED_MESSAGES | oversized_image).items():
            try:
                self._send_messages(messages)
            except anthropic.BadRequestError:
                yield LIVE.check_rejection(description, is_rejected=True)
            else:
                yield LIVE.check_rejection(description, is_rejected=False)

    def _send_messages(self, messages: list[Any]) -> None:
        request: dict[str, Any] = {**self._request, "messages": messages, "max_tokens": 1}
        self._client.messages.create(**request)

    def _stream_reply(self, messages: list[Any], tool_choice: str) -> tuple[Message, set[str]]:
        """Return the reply, and the types of its stream's events."""
        request: dict[str, Any] = {**self._request, "tool_choice": {"type": tool_choice}}
        with self._client.messages.stream(messages=messages, **request) as stream:
            event_types: set[str] = {event.type for event in stream}
            message = stream.get_final_message()
        if message.stop_reason is None:  # the SDK accepts a stream that ends early
            raise anthropic.APIConnectionError(request=stream.response.request)
        return message, event_types


def _get_cited_indexes(message: Message) -> set[int]:
    return {
        citation.search_result_index
        for block in message.content
        if block.type == "text"
        for citation in block.citations or ()
        if citation.type == "search_result_location"
    }
