"""Users' feedback on an answer: ratings, disclosure to the curators, and escalation."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from sqlalchemy import delete, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from kb.answer.cache import AnswerCache, queue_invalidations
from kb.answer.question_log import StoredQuestion, get_question
from kb.core.errors import ForbiddenError, ServiceUnavailableError
from kb.core.i18n import _
from kb.core.limits import HelpdeskLimits
from kb.core.masking import mask
from kb.core.text import sanitize_text
from kb.storage.database import Database
from kb.storage.models.helpdesk import Disclosure, Escalation, Rating
from kb.storage.models.questions import LoggedQuestion


@dataclass(frozen=True)
class FeedbackService:
    database: Database
    answer_cache: AnswerCache
    limits: HelpdeskLimits

    def rate_answer(
        self, question: StoredQuestion, user_id: str, *, is_helpful: bool, reason: str = ""
    ) -> None:
        """Add or replace the user's rating. A negative one invalidates the cached answer."""
        values = {
            "helpful": is_helpful,
            "reason": mask(sanitize_text(reason)).text.strip() or None,
            "rated_at": func.now(),
        }
        upsert = (
            insert(Rating)
            .values(question_id=question.id, user_id=user_id, **values)
            .on_conflict_do_update(
                index_elements=["question_id", "user_id"],
                set_=values,
                # Repeating a rating without a reason must not delete the stored reason.
                where=(Rating.helpful != is_helpful) | literal(bool(values["reason"])),
            )
        )
        cache_key = question.answer.cache_key if question.answer and not is_helpful else None
        select_text = select(LoggedQuestion.text).where(LoggedQuestion.id == question.id)
        with self.database.transaction() as connection:
            if connection.scalar(select_text.with_for_update(read=True)) is None:
                return  # the question was erased after it was read
            queue_invalidations(connection, [cache_key])
            connection.execute(upsert)
        if cache_key:
            self.answer_cache.flush_invalidations()

    def can_disclose_question(self, question: StoredQuestion, user_id: str) -> bool:
        """Return whether `question` is private and `user_id` asked its original."""
        return question.private and self._get_original_question(question).user_id == user_id

    def disclose_question(self, question: StoredQuestion, user_id: str) -> None:
        """Let curators read a private question. Raises `ForbiddenError` if it is another user's."""
        if not self.can_disclose_question(question, user_id):
            raise ForbiddenError(
                _("Only the person who asked can show this question to the curators.")
            )
        question_ids = {question.id, _get_original_id(question)}
        rows = [{"question_id": question_id} for question_id in question_ids]
        with self.database.transaction() as connection:
            connection.execute(insert(Disclosure).values(rows).on_conflict_do_nothing())

    def get_question_to_escalate(
        self, clicked_question: StoredQuestion, user_id: str
    ) -> StoredQuestion:
        """Return `clicked_question`, or its original if only the rerun is private.

        Raises `ForbiddenError` if it is another user's private question, or already escalated.
        """
        original = self._get_original_question(clicked_question)
        is_private_rerun = clicked_question.private and not original.private
        question = original if is_private_rerun else clicked_question
        if question.private and original.user_id != user_id:
            raise ForbiddenError(
                _("This question is private, so only the person who asked can pass it on.")
            )
        self._raise_if_escalated(original.id)
        return question

    @contextmanager
    def claim_escalation(self, question: StoredQuestion) -> Iterator[None]:
        """Hold the exclusive right to send `question`, with no transaction open in the block.

        The question counts as sent once the block completes. If the block raises, the claim is
        released; if the process dies, it expires after `limits.escalation_claim_seconds`. Raises
        `ForbiddenError` if the question is already sent or claimed.
        """
        question_id = _get_original_id(question)
        timeout = timedelta(seconds=self.limits.escalation_claim_seconds)
        values = {"claim_expires_at": func.now() + timeout}
        claim = (
            insert(Escalation)
            .values(question_id=question_id, **values)
            .on_conflict_do_update(
                index_elements=["question_id"],
                set_=values,
                where=Escalation.claim_expires_at <= func.now(),
            )
        )
        with self.database.transaction() as connection:
            expires_at = connection.scalar(claim.returning(Escalation.claim_expires_at))
        if expires_at is None:
            self._raise_if_escalated(question_id)
            raise ForbiddenError(_("This question is already being passed on."))
        try:
            yield
        except Exception:
            # `expires_at` identifies this claim, so a later sender's claim is not released.
            with suppress(ServiceUnavailableError), self.database.transaction() as connection:
                connection.execute(
                    delete(Escalation).filter_by(
                        question_id=question_id, claim_expires_at=expires_at
                    )
                )
            raise
        with self.database.transaction() as connection:
            connection.execute(
                update(Escalation)
                .filter_by(question_id=question_id)
                .values(claim_expires_at=None, sent_at=func.now())
            )

    def _raise_if_escalated(self, question_id: UUID) -> None:
        query = select(Escalation).filter_by(question_id=question_id, claim_expires_at=None)
        with self.database.connect() as connection:
            if connection.scalar(select(query.exists())):
                raise ForbiddenError(_("This question has already been passed on."))

    def _get_original_question(self, question: StoredQuestion) -> StoredQuestion:
        if question.rerun_of is None:
            return question
        with self.database.connect() as connection:
            return get_question(connection, question.rerun_of)


def _get_original_id(question: StoredQuestion) -> UUID:
    return question.rerun_of or question.id
