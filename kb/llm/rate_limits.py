"""The hourly limit of model calls per user and the daily total, shared by all replicas."""

from datetime import timedelta
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, delete, func, select, text

from kb.core.errors import ForbiddenError
from kb.core.i18n import _
from kb.core.settings import Settings
from kb.storage.database import Database
from kb.storage.models.questions import LoggedQuestion
from kb.storage.models.system import RateLimitCounter
from kb.storage.periodic_tasks import PeriodicTask

GLOBAL_PRINCIPAL = "*"

_INCREMENT_COUNTER = text("""
    INSERT INTO rate_limit_counters AS counter (principal, period_start, call_count)
    VALUES (:principal, date_trunc(:period, now(), 'UTC'), 1)
    ON CONFLICT (principal) DO UPDATE SET
        call_count = CASE WHEN counter.period_start = excluded.period_start
                          THEN counter.call_count + 1 ELSE 1 END,
        period_start = excluded.period_start
    RETURNING call_count
""")


def match_lease(lease_token: UUID) -> ColumnElement[bool]:
    """Match a question's row until it is erased, edited or reclaimed."""
    # The condition on available_at selects the partial index of queued questions.
    return LoggedQuestion.available_at.is_not(None) & (LoggedQuestion.lease_token == lease_token)


def consume_quota(
    connection: Connection,
    settings: Settings,
    user_id: str | None,
    lease_token: UUID | None = None,
    reserved_call_count: int = 0,
) -> None:
    """Count one model call. Needs a transaction of its own, whose rollback undoes the count.

    Raises `ForbiddenError` if a limit does not allow this call and `reserved_call_count` more, or
    if `lease_token` has been revoked.
    """
    hourly_limit, daily_limit = settings.calls_per_person, settings.calls_per_day
    # Every call locks the daily row, so the commit must not wait for the disk.
    connection.execute(text("SET LOCAL synchronous_commit = off"))
    if lease_token:
        # The row lock makes an erasure wait, so that it also deletes this count.
        question_id = select(LoggedQuestion.id).where(match_lease(lease_token))
        if not connection.scalar(question_id.with_for_update(read=True)):
            raise ForbiddenError("the question was erased, edited or taken over")
    if (
        user_id
        and _increment_counter(connection, user_id, "hour") + reserved_call_count > hourly_limit
    ):
        raise ForbiddenError(
            _("you have reached the limit of {limit} calls to Claude an hour").format(
                limit=hourly_limit
            )
        )
    if _increment_counter(connection, GLOBAL_PRINCIPAL, "day") + reserved_call_count > daily_limit:
        raise ForbiddenError(
            _("today's budget of {limit} calls to Claude is used up").format(limit=daily_limit)
        )


def _increment_counter(connection: Connection, principal: str, period: str) -> int:
    parameters = {"principal": principal, "period": period}
    return int(connection.execute(_INCREMENT_COUNTER, parameters).scalar_one())


def list_periodic_tasks(database: Database) -> list[PeriodicTask]:
    def delete_expired_counters() -> None:
        is_expired = RateLimitCounter.period_start < func.now() - timedelta(days=1)
        with database.transaction() as connection:
            connection.execute(delete(RateLimitCounter).where(is_expired))

    # The name is the task's key in `periodic_tasks`, which replicas share.
    return [PeriodicTask("forget call counts", timedelta(days=1), delete_expired_counters)]
