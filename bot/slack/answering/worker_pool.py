"""The worker threads that answer questions, and the manager thread that owns their leases."""

import logging
import math
import threading
import time
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from bot.slack.answering.attachment_loader import AttachmentLoader
from bot.slack.answering.attachments import QuestionAttachments
from bot.slack.answering.handler import DATABASE_DELAY_NOTICE, QuestionHandler
from bot.slack.answering.preconditions import can_show_status_before_authorization, is_unsolicited
from bot.slack.answering.status_indicator import StatusIndicator
from bot.slack.api import ephemeral
from bot.slack.context import SlackContext
from kb.answer.question_log import StoredQuestion
from kb.answer.question_queue import Lease
from kb.core.errors import ForbiddenError, ServiceUnavailableError
from kb.core.i18n import N_, _
from kb.core.logging import bind_question_id
from kb.storage.watchdog import INTERACTIVE_TIMEOUTS, use_timeouts

log = logging.getLogger(__name__)

# Polling finds postponed questions and those of other processes. A local one wakes the manager.
_POLL_INTERVAL_SECONDS = 1.0
_MAX_THREADS_DURING_BURST = 4
_QUEUE_FULL_MESSAGE = N_(
    "I have more questions waiting than I can take. Please ask again in a few minutes."
)


class _BurstDetector:
    """Detects a burst of questions, during which answering would delay acknowledgements."""

    IDLE_TIMEOUT_SECONDS = 0.1
    _MAX_DURATION_SECONDS = 3.0  # Slack's ack deadline; anything longer is sustained load

    def __init__(self) -> None:
        self._started_at = self._last_arrival_at = 0.0
        self._arrival_count = 0

    def record_arrival(self) -> None:
        now = time.monotonic()
        if now > self._compute_idle_deadline():
            self._started_at, self._arrival_count = now, 0
        self._last_arrival_at = now
        self._arrival_count += 1

    def is_active(self) -> bool:
        end = min(self._compute_idle_deadline(), self._started_at + self._MAX_DURATION_SECONDS)
        return self._arrival_count > _MAX_THREADS_DURING_BURST and time.monotonic() < end

    def _compute_idle_deadline(self) -> float:
        """The larger the burst, the likelier a gap is a stall in this process, not its end."""
        return self._last_arrival_at + self.IDLE_TIMEOUT_SECONDS * min(
            1 + self._arrival_count // 8, 5
        )


class AnswerWorkerPool:
    """Claims queued questions, and runs a `QuestionHandler` for each on its own thread."""

    def __init__(self, slack_context: SlackContext) -> None:
        application = slack_context.application
        self._slack_context, self._locales = slack_context, slack_context.authorizer.locales
        self._settings, self._queue = application.settings, application.question_queue
        can_read_images = application.claude is not None and self._settings.send_images is not False
        self._attachment_loader = AttachmentLoader(
            slack_context.client,
            application.parser_pool,
            slack_context.limits,
            can_read_images=can_read_images,
        )
        self._leases: set[Lease] = set()
        # Questions that this process queued, which are not yet claimed and show no status.
        self._unclaimed_questions: dict[UUID, StoredQuestion] = {}
        self._wakeup_event = threading.Event()
        self._burst_detector = _BurstDetector()
        self._renewed_at = time.monotonic()
        self._stop_deadline: float | None = None
        self._manager_thread = threading.Thread(
            target=self._run_manager_loop, name="answer-pool", daemon=True
        )

    def start(self) -> None:
        self._manager_thread.start()

    def enqueue_question(self, question: StoredQuestion) -> bool:
        """Store `question` and wake the manager thread. Return False for a duplicate.

        Raises `ForbiddenError` if the queue is full.
        """
        # Time spent waiting for the database does not count against the answer's own retries.
        question = question.model_copy(update={"queued_at": datetime.now(UTC)})
        result = self._queue.enqueue_question(question)
        if result == "queued":
            self.notify_queued(question)
        elif result == "full":
            log.warning("the queue is full", extra={"question": question.id})
            raise ForbiddenError(_(_QUEUE_FULL_MESSAGE))
        return result == "queued"

    def notify_queued(self, question: StoredQuestion) -> None:
        """Wake the manager thread to claim `question`, which is already stored."""
        # The status and notices need no content, so a long queue keeps none in memory.
        is_ext_shared = QuestionAttachments.from_question(question).event_is_ext_shared
        attachments = QuestionAttachments(event_is_ext_shared=is_ext_shared).model_dump()
        self._unclaimed_questions[question.id] = question.model_copy(
            update={"text": "", "attachments": attachments, "answer": None}
        )
        self._burst_detector.record_arrival()
        self._wakeup_event.set()

    def verify_leases(self) -> None:
        """Renew the leases now, to cancel the answer to a stopped, edited or erased question."""
        self._renewed_at = -math.inf
        self._wakeup_event.set()

    def is_running(self) -> bool:
        return self._manager_thread.is_alive()

    def stop(self, timeout_seconds: float) -> None:
        """Stop claiming, wait up to `timeout_seconds` for answers, and release the other leases."""
        self._stop_deadline = time.monotonic() + timeout_seconds
        self._wakeup_event.set()
        if self.is_running():
            self._manager_thread.join(timeout_seconds + _POLL_INTERVAL_SECONDS)

    def _run_manager_loop(self) -> None:
        renewal_seconds = self._settings.lease_seconds / 4
        while self._stop_deadline is None or (
            self._leases and time.monotonic() < self._stop_deadline
        ):
            self._wakeup_event.clear()
            is_in_burst = self._burst_detector.is_active()
            try:
                if time.monotonic() > self._renewed_at + renewal_seconds:
                    self._renew_leases()
                if self._stop_deadline is None:
                    self._claim_questions(is_in_burst)
            except ServiceUnavailableError:
                # Renew first, or the next claim could take this process's own expired leases.
                self._renewed_at = -math.inf
                self._report_delays()
            except Exception:
                log.exception("questions could not be claimed or their leases renewed")
            poll_seconds = (
                _BurstDetector.IDLE_TIMEOUT_SECONDS
                if is_in_burst or self._stop_deadline
                else _POLL_INTERVAL_SECONDS
            )
            self._wakeup_event.wait(min(poll_seconds, renewal_seconds))
        self._release_leases()

    def _renew_leases(self) -> None:
        self._renewed_at = time.monotonic()
        if leases := self._leases.copy():
            self._queue.renew_leases(leases)

    def _report_delays(self) -> None:
        """Notify the users whose questions were stored just before the database failed."""
        for question in list(self._unclaimed_questions.values()):
            if question.wait_seconds > self._slack_context.limits.delay_notice_seconds:
                del self._unclaimed_questions[question.id]
                if not is_unsolicited(question):
                    self._slack_context.background_executor.try_submit(
                        partial(self._send_delay_notice, question)
                    )

    def _send_delay_notice(self, question: StoredQuestion) -> None:
        reply_target = ephemeral.ReplyTarget.from_question(question)
        with self._locales.use_user_locale(question.user_id):
            ephemeral.notify_user(
                self._slack_context.client, reply_target, _(DATABASE_DELAY_NOTICE)
            )

    def _claim_questions(self, is_in_burst: bool) -> None:
        unclaimed_ids = [] if is_in_burst else list(self._unclaimed_questions)
        max_threads = self._settings.answer_threads
        if is_in_burst:
            max_threads = min(max_threads, _MAX_THREADS_DURING_BURST)
        if (idle_thread_count := max_threads - len(self._leases)) > 0:
            for lease in self._queue.claim_questions(idle_thread_count):
                self._leases.add(lease)
                self._unclaimed_questions.pop(lease.question.id, None)
                idle_thread_count -= 1
                # Not an executor, whose threads would block process exit until Claude has answered.
                threading.Thread(target=self._answer_question, args=[lease], daemon=True).start()
        for question_id in unclaimed_ids:
            question = self._unclaimed_questions.pop(question_id, None)
            if question and idle_thread_count <= 0:
                self._slack_context.background_executor.try_submit(
                    partial(self._show_waiting_status, question)
                )

    def _show_waiting_status(self, question: StoredQuestion) -> None:
        if can_show_status_before_authorization(question) and self._queue.is_waiting(question.id):
            client, retry_executor = self._slack_context.client, self._slack_context.retry_executor
            status_indicator = StatusIndicator(client, retry_executor, question)
            status_indicator.show()
            if not self._queue.is_waiting(question.id):  # its handler may have finished already
                status_indicator.clear()

    @use_timeouts(INTERACTIVE_TIMEOUTS)
    def _answer_question(self, lease: Lease) -> None:
        with (
            bind_question_id(lease.question.id),
            self._locales.use_user_locale(lease.question.user_id),
        ):
            try:
                QuestionHandler(self._slack_context, self._attachment_loader, lease).run()
            except Exception:
                log.exception("an attempt failed; the question is retried when its lease expires")
            finally:
                self._leases.remove(lease)
                self._wakeup_event.set()

    def _release_leases(self) -> None:
        if leases := self._leases.copy():
            try:
                self._queue.release_leases(leases)
            except ServiceUnavailableError:
                log.warning("leases could not be released; they will expire")
