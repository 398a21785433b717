"""From a request to its answer: options, masking, the cache, evidence, Claude and the log."""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace

from kb.answer import metrics, question_log
from kb.answer.agent import Agent
from kb.answer.builder import AnswerBuilder
from kb.answer.cache import AnswerCache
from kb.answer.collector import EvidenceCollector
from kb.answer.evidence import Evidence
from kb.answer.extractive import compose_extractive_answer
from kb.answer.large_questions import MIN_LARGE_QUESTION_CHARACTERS, LargeQuestionQueue
from kb.answer.next_step import build_channel_url, describe_next_step
from kb.answer.preparation import PreparedQuestion, count_characters, mask_question
from kb.answer.request import AnswerRequest
from kb.answer.rewrite import Rewrite
from kb.answer.single_flight import SingleFlight
from kb.answer.types import (
    Answer,
    AnswerEvent,
    Outcome,
    ProgressEvent,
    Question,
    ResetEvent,
    TextDeltaEvent,
)
from kb.core.cancellation import AnswerCancelledError, raise_if_cancelled
from kb.core.errors import ApplicationError, ForbiddenError, ServiceUnavailableError
from kb.core.i18n import N_, _
from kb.core.identity import Principal
from kb.core.limits import AnswerLimits
from kb.core.settings import Settings
from kb.llm.claude import CallContext
from kb.search.options import Options
from kb.search.service import SearchService
from kb.storage.database import Database

log = logging.getLogger(__name__)

UNAVAILABLE_MESSAGE = N_(
    "I cannot reach the knowledge base just now. Please try again in a minute."
)
NOT_COVERED_MESSAGE = N_("I found nothing about that in the knowledge base.")


@dataclass(kw_only=True)
class AnswerService:
    """Answers questions for every entry point. Thread-safe."""

    settings: Settings
    limits: AnswerLimits
    database: Database
    search: SearchService
    cache: AnswerCache
    single_flight: SingleFlight
    evidence_collector: EvidenceCollector
    agent: Agent | None  # None if Claude is not configured

    def __post_init__(self) -> None:
        self._large_questions = LargeQuestionQueue(self.limits.max_queued_characters)

    def close(self) -> None:
        self._large_questions.close()
        self.single_flight.close()

    def answer_question(
        self,
        request: AnswerRequest,
        principal: Principal,
        on_event: Callable[[ProgressEvent], object] | None = None,
    ) -> Answer:
        """Run `stream_answer` to its end, and pass each event before the answer to `on_event`."""
        for event in self.stream_answer(request, principal):
            if isinstance(event, Answer):
                answer = event
            elif on_event:
                on_event(event)
        return answer

    def stream_answer(
        self, request: AnswerRequest, principal: Principal
    ) -> Generator[AnswerEvent, None, None]:
        """Yield progress events, then the `Answer`. An outage gives the outcome "failed".

        All waiting shares one deadline, `settings.answer_seconds`, after which the answer is
        extractive. Cancelling the request, or closing the generator, closes the connection to
        Claude.

        Raises:
            InvalidInputError: The question is empty, is too large, or has an invalid option.
            AnswerCancelledError: `request.cancel_event` was set.
            LeaseLostError: `request.lease` was revoked, so the answer was not logged.
            ServiceUnavailableError: The database was unavailable while a typed category was
                resolved, or while the answer was logged through `request.lease`.
        """
        raise_if_cancelled(request.cancel_event)
        request = self._parse_options(request)
        started_at = time.monotonic()
        deadline = started_at + self.settings.answer_seconds
        context = CallContext(principal, deadline, request.cancel_event, request.lease_token)
        masked_kinds: tuple[str, ...] = ()
        try:
            prepared = self._prepare_question(self._add_thread_state(request), deadline)
            masked_kinds = prepared.masked_kinds
            # Parsing copied the text. Retain enough for the log, but not all of a large question.
            request = replace(request, text=request.text[:MIN_LARGE_QUESTION_CHARACTERS])
            answer = yield from self._get_or_generate_answer(prepared, context)
        except (ServiceUnavailableError, ForbiddenError) as error:
            log.error("could not answer", extra={"reason": str(error)})
            yield ResetEvent()
            answer = self._build_failed_answer(error, request.options)
        answer = answer.model_copy(
            update={
                "notes": (*answer.notes, *_list_option_notes(request.options), *request.notes),
                "masked": masked_kinds,
                "seconds": time.monotonic() - started_at,
            }
        )
        metrics.record_answer(answer)
        self._log_question(request, answer)
        yield answer

    def answer_without_cache(
        self, request: AnswerRequest, principal: Principal
    ) -> tuple[Answer, Evidence]:
        """Return a new answer and its final evidence. It is neither cached nor logged.

        Raises `InvalidInputError` as `stream_answer` does, and `ServiceUnavailableError` if the
        database is unavailable.
        """
        started_at = time.monotonic()
        context = CallContext(principal, started_at + self.settings.answer_seconds)
        prepared = self._prepare_question(self._parse_options(request), context.deadline)
        generator = self._generate_answer(replace(prepared, cache_key=None), context)
        while True:
            try:
                next(generator)
            except StopIteration as stop:
                answer, evidence = stop.value
                seconds = time.monotonic() - started_at
                return answer.model_copy(update={"seconds": seconds}), evidence

    def _add_thread_state(self, request: AnswerRequest) -> AnswerRequest:
        if not (request.lease and request.lease.question.is_in_thread):
            return request
        with self.database.connect() as connection:
            thread_state = question_log.load_thread_state(connection, request.lease.question)
        return replace(request, thread_state=thread_state)

    def _parse_options(self, request: AnswerRequest) -> AnswerRequest:
        if not request.parse_options:
            return request
        text, options = self.search.parse_query(request.text, request.options)
        return replace(request, text=text, options=options)

    def _prepare_question(self, request: AnswerRequest, deadline: float) -> PreparedQuestion:
        character_count = count_characters(request)
        if character_count < MIN_LARGE_QUESTION_CHARACTERS:
            return self._mask_question(request)
        return self._large_questions.run_task(
            lambda: self._prepare_large_question(request),
            character_count,
            deadline,
            request.cancel_event,
        )

    def _prepare_large_question(self, question: Question) -> PreparedQuestion:
        """Do all the work that needs the full text, so that no masked copy outlives this call."""
        prepared = self._mask_question(question)
        return replace(
            prepared,
            evidence=self._collect_evidence(prepared.question),
            question=replace(prepared.question, text="", thread=(), attachments=()),
        )

    def _mask_question(self, question: Question) -> PreparedQuestion:
        if self.settings.send_images is False:
            question = replace(question, images=())
        question, masked_kinds = mask_question(question, self.limits.masking_timeout_seconds)
        # The key contains the content revision, so it is computed before any evidence is read.
        return PreparedQuestion(question, masked_kinds, self.cache.compute_key(question))

    def _collect_evidence(self, question: Question, queries: Sequence[str] = ()) -> Evidence:
        with self.database.pin_revision():  # each in-memory index would query it for each lookup
            return self.evidence_collector.collect_evidence(
                question, include_prompt=self.agent is not None, rewritten_queries=queries
            )

    def _get_or_generate_answer(
        self, prepared: PreparedQuestion, context: CallContext
    ) -> Generator[ProgressEvent, None, Answer]:
        if (key := prepared.cache_key) is None:
            return (yield from self._generate_answer(prepared, context))[0]
        if cached_answer := self.cache.get_answer(key):
            return cached_answer
        with self.single_flight.join(key, context.deadline, context.cancel_event) as call:
            if call.answer:
                return call.answer
            answer, _evidence = yield from self._generate_answer(prepared, context)
            if answer.cache_key:
                self.cache.store_answer(key, answer, context.lease_token)
                call.answer = answer
            return answer

    def _generate_answer(
        self, prepared: PreparedQuestion, context: CallContext
    ) -> Generator[ProgressEvent, None, tuple[Answer, Evidence]]:
        """Stream Claude's answer, or fall back to an extractive one."""
        question = prepared.question
        if self.agent is None:
            evidence = prepared.evidence or self._collect_evidence(question)
            builder = _compose_fallback(evidence, _("no Anthropic key is set"))
            return self._assemble_answer(evidence, builder, prepared.cache_key), evidence

        rewrite = (
            Rewrite()
            if prepared.evidence
            else self.agent.rewriter.rewrite_question(question, context)
        )
        evidence = prepared.evidence or self._collect_evidence(question, rewrite.queries)
        evidence.is_cacheable &= not rewrite.has_failed
        run = self.agent.start_run(question, evidence, context, rewrite)
        failure_reason = None
        try:
            yield from run.stream_events()
        except ApplicationError as error:
            failure_reason = _(str(error))
        except AnswerCancelledError:
            raise
        except Exception:
            log.exception("internal error while answering with Claude")
            failure_reason = _("an internal error occurred, and has been logged")
        if failure_reason is None:
            evidence.has_agent_answer = True
            answer = self._assemble_answer(evidence, run.builder, prepared.cache_key)
            if remainder := answer.answer.removeprefix(run.builder.text):  # the next step
                yield TextDeltaEvent(remainder, evidence.links)
        else:
            yield from run.retract_text()
            builder = _compose_fallback(evidence, failure_reason)
            answer = self._assemble_answer(evidence, builder, cache_key=None)
        update = {"model_calls": run.model_call_count, "usage": context.usage}
        return answer.model_copy(update=update), evidence

    def _assemble_answer(
        self, evidence: Evidence, builder: AnswerBuilder, cache_key: str | None
    ) -> Answer:
        text = builder.text or _(NOT_COVERED_MESSAGE)
        outcome: Outcome = "answered" if evidence.has_agent_answer else "quoted"
        if builder.is_clarification:
            outcome = "needs_clarification"
        elif builder.is_no_answer:
            outcome = "no_answer"
            channel_url = build_channel_url(self.settings.help_channel)
            evidence.links |= {channel_url} if channel_url else set()
            text += f"\n\n{describe_next_step(evidence, channel_url)}"
        return Answer(
            answer=text,
            outcome=outcome,
            sources=tuple(builder.sources),
            mode=evidence.options.mode,
            weight=evidence.weight,
            edition=evidence.options.edition,
            edition_reason=evidence.edition_reason,
            notes=tuple(evidence.notes),
            links=tuple(sorted(link for link in evidence.links if link in text)),
            paths=tuple(evidence.paths),
            evidence_ids=tuple(evidence.documents),
            cache_key=cache_key if evidence.is_cacheable else None,
        )

    def _build_failed_answer(self, error: ApplicationError, options: Options) -> Answer:
        return Answer(
            answer=str(error) if isinstance(error, ForbiddenError) else _(UNAVAILABLE_MESSAGE),
            outcome="failed",
            mode=options.mode,
            weight=options.get_semantic_weight(self.settings.weight),
        )

    def _log_question(self, request: AnswerRequest, answer: Answer) -> None:
        if request.lease and answer.outcome != "failed":  # the queue retries a failed question
            request.lease.record_answer(request.text, request.options, answer)
        elif request.entry_point:
            try:
                with self.database.connect() as connection:
                    question_log.log_question(connection, request, answer, request.entry_point)
            except ServiceUnavailableError:  # the user still gets the answer
                log.warning("a question could not be logged")


def _list_option_notes(options: Options) -> list[str]:
    if options.mode == "sql" and options.weight is not None:
        return [_("The weight was ignored: mode:sql searches by keywords only.")]
    return []


def _compose_fallback(evidence: Evidence, reason: str) -> AnswerBuilder:
    builder = compose_extractive_answer(evidence)
    template = (
        _("Searched without Claude: {reason}.")
        if builder.is_no_answer
        else _("Quoted from the knowledge base: {reason}.")
    )
    evidence.notes.insert(0, template.format(reason=reason.rstrip(".")))
    return builder
