"""The tool-use loop: Claude reads the evidence, requests more if necessary, and answers."""

import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kb.answer import prompt
from kb.answer.builder import AnswerBuilder
from kb.answer.content_languages import ContentLanguages
from kb.answer.evidence import Evidence
from kb.answer.images import ImageRedactor
from kb.answer.rewrite import QueryRewriter, Rewrite
from kb.answer.tools import ToolRegistry
from kb.answer.types import (
    Citation,
    ProgressEvent,
    Question,
    ResetEvent,
    StatusEvent,
    TextDeltaEvent,
)
from kb.core.cancellation import raise_if_cancelled
from kb.core.i18n import N_, _
from kb.llm.claude import CallContext, ClaudeClient, build_assistant_turn
from kb.llm.errors import TIMEOUT_REASON, ClaudeError

if TYPE_CHECKING:
    from anthropic.types import Message, TextBlock

MAX_MODEL_CALLS = 4  # includes a rewrite
MAX_RETRIES = 1
MAX_RETRY_WAIT_SECONDS = 2.0


@dataclass(frozen=True)
class Agent:
    claude: ClaudeClient
    tools: ToolRegistry
    image_redactor: ImageRedactor
    rewriter: QueryRewriter
    system_prompt: str

    def start_run(
        self, question: Question, evidence: Evidence, context: CallContext, rewrite: Rewrite
    ) -> "AgentRun":
        """Build the first turn: both tiers of evidence, notes, screenshots, then the question."""
        languages = rewrite.languages
        # Claude needs the languages only to search in them.
        language_note = "" if languages == ContentLanguages() else languages.describe()
        texts = [
            prompt.format_listing(evidence.listed_documents) if evidence.listed_documents else "",
            prompt.format_notes(evidence, question, language_note),
        ]
        images = self.image_redactor.redact_images(question.images, evidence, context)
        content = [
            *map(prompt.build_search_result_block, evidence.items),
            *map(prompt.build_text_block, filter(None, texts)),
            *map(prompt.build_image_block, images),
            prompt.build_text_block(evidence.prompt_text),
        ]
        return AgentRun(
            self,
            self.tools.build_definitions(),
            evidence,
            context,
            messages=[{"role": "user", "content": content}],
            can_clarify=question.can_clarify,
            model_call_count=rewrite.model_call_count,
        )


@dataclass
class AgentRun:
    """The conversation for one question. It is append-only: the API rejects an edited one."""

    agent: Agent
    tool_definitions: list[dict[str, Any]]
    evidence: Evidence
    context: CallContext
    messages: list[Any]
    can_clarify: bool
    builder: AnswerBuilder = field(default_factory=AnswerBuilder)
    model_call_count: int = 0
    retry_count: int = 0

    def stream_events(self) -> Iterator[ProgressEvent]:
        """Write Claude's answer to `builder`.

        Raises an `ApplicationError`, whose message is for the user, if Claude gives no answer.
        """
        while self.model_call_count < MAX_MODEL_CALLS:
            try:
                message = yield from self._call_model()
            except ClaudeError as error:
                yield from self.retract_text()
                self._wait_for_retry(error)
                continue
            match message.stop_reason:
                case "tool_use" if any(block.type == "tool_use" for block in message.content):
                    yield from self.retract_text()
                    yield from self._run_tool_calls(message)
                case "pause_turn":  # a request may not end with an assistant turn
                    self._append_turns(message, "Go on.")
                case "schema_enforcement_failed":
                    yield from self.retract_text()
                case "refusal":
                    raise ClaudeError(N_("Claude declined to answer"))
                case _:
                    yield from self._finish_answer(message)
                    return
        raise ClaudeError(N_("Claude did not come to an answer"))

    def retract_text(self) -> Iterator[ResetEvent]:
        if self.builder.text:
            yield ResetEvent()
        self.builder = AnswerBuilder()

    def _raise_if_interrupted(self) -> None:
        raise_if_cancelled(self.context.cancel_event)
        if time.monotonic() > self.context.deadline:
            raise ClaudeError(TIMEOUT_REASON)

    def _call_model(self) -> Generator[TextDeltaEvent, None, "Message"]:
        self._raise_if_interrupted()
        self.agent.claude.check_rate_limits(self.context)
        self.model_call_count += 1
        is_last_call = self.model_call_count == MAX_MODEL_CALLS
        self.evidence.is_cacheable &= not is_last_call
        with self.agent.claude.stream_reply(
            self.context,
            system=prompt.build_system_blocks(self.agent.system_prompt),
            tools=self.tool_definitions,
            tool_choice={"type": "none" if is_last_call else "auto"},
            messages=self.messages,
        ) as stream:
            for event in stream:
                if event.type == "text":
                    yield from self._emit_text(self.builder.write(event.text))
                elif event.type == "content_block_stop" and event.content_block.type == "text":
                    yield from self._emit_text(
                        self.builder.cite(self._get_cited_sources(event.content_block))
                    )
            return stream.get_final_message()

    def _get_cited_sources(self, block: "TextBlock") -> list[Citation]:
        sources = self.evidence.result_sources
        return [
            source
            for citation in block.citations or ()
            if citation.type == "search_result_location"
            and citation.search_result_index in range(len(sources))
            and (source := sources[citation.search_result_index])
        ]

    def _run_tool_calls(self, message: "Message") -> Iterator[StatusEvent]:
        calls = [block for block in message.content if block.type == "tool_use"]
        yield StatusEvent(self.agent.tools.get_status_text(calls[0].name))
        results = []
        for call_index, call in enumerate(calls):
            self._raise_if_interrupted()
            result = self.agent.tools.run_tool(call_index, call.name, call.input, self.evidence)
            results.append({"type": "tool_result", "tool_use_id": call.id} | result)
        self._append_turns(message, results)

    def _append_turns(self, message: "Message", user_content: object) -> None:
        self.messages += [build_assistant_turn(message), {"role": "user", "content": user_content}]

    def _finish_answer(self, message: "Message") -> Iterator[TextDeltaEvent]:
        yield from self._emit_text(self.builder.finish())
        if self._is_repeated_clarification:
            self.builder = AnswerBuilder()
            self.builder.is_no_answer = True
        if not (self.builder.text or self.builder.is_no_answer):
            raise ClaudeError(N_("Claude's reply was empty"))
        if message.stop_reason not in ("end_turn", "stop_sequence"):
            self.evidence.add_note(_("This answer was cut short. Ask for the part that you need."))

    def _wait_for_retry(self, error: ClaudeError) -> None:
        """Sleep until the next attempt, or raise `error` if there will be none."""
        delay = error.retry_after_seconds
        self.retry_count += 1
        max_delay = min(MAX_RETRY_WAIT_SECONDS, self.context.deadline - time.monotonic())
        if delay is None or delay > max_delay or self.retry_count > MAX_RETRIES:
            raise error
        time.sleep(delay)

    @property
    def _is_repeated_clarification(self) -> bool:
        return self.builder.is_clarification and not self.can_clarify

    def _emit_text(self, text: str) -> Iterator[TextDeltaEvent]:
        if text and not self._is_repeated_clarification:
            yield TextDeltaEvent(text, self.evidence.links)
