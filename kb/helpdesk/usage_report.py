"""The usage report. It counts private questions, and does not show their text."""

import datetime as dt
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel
from sqlalchemy import text

from kb.core.errors import InvalidInputError
from kb.core.i18n import _
from kb.core.settings import Settings
from kb.helpdesk.gaps import Gap, GapService
from kb.helpdesk.guide_review import (
    BadlyRatedGuide,
    StaleGuide,
    list_badly_rated_guides,
    list_stale_guides,
)
from kb.storage.database import Database

MAX_DAYS = 3660

# A rerun in another mode counts towards the cost, but not as a question.
_SELECT_DAILY_COUNTS = text("""
    SELECT CAST(created_at AT TIME ZONE 'UTC' AS date) AS date,
           count(*) FILTER (WHERE is_original) AS questions,
           count(*) FILTER (WHERE is_original AND outcome = 'answered') AS answered,
           count(*) FILTER (WHERE is_original AND outcome = 'quoted') AS quoted,
           count(*) FILTER (WHERE is_original AND outcome = 'needs_clarification')
               AS needs_clarification,
           count(*) FILTER (WHERE is_original AND outcome = 'no_answer') AS unanswered,
           count(*) FILTER (WHERE is_original AND outcome = 'failed') AS failed,
           count(*) FILTER (WHERE is_original AND cached) AS cached,
           count(*) FILTER (WHERE is_original AND private) AS private,
           sum(model_calls) AS model_calls, coalesce(sum(cost), 0) AS cost,
           count(*) - count(cost) AS unpriced_count
    FROM questions, LATERAL (SELECT rerun_of IS NULL AS is_original) AS flags
    WHERE created_at >= :since AND outcome IS NOT NULL GROUP BY 1
""")
_SELECT_TOTALS = text("""
    SELECT (SELECT percentile_cont(ARRAY[0.5, 0.95])
                   WITHIN GROUP (ORDER BY date_part('epoch', answered_at - created_at))
            FROM questions WHERE created_at >= :since AND outcome IS NOT NULL) AS percentiles,
           (SELECT count(*) FROM escalations
            WHERE sent_at >= :since AND claim_expires_at IS NULL) AS escalated,
           count(*) FILTER (WHERE helpful) AS helpful,
           count(*) FILTER (WHERE NOT helpful) AS unhelpful
    FROM ratings WHERE rated_at >= :since
""")


class Counts(BaseModel):
    questions: int = 0
    answered: int = 0  # by Claude
    quoted: int = 0
    needs_clarification: int = 0
    unanswered: int = 0
    failed: int = 0
    cached: int = 0
    private: int = 0
    model_calls: int = 0
    cost: float | None = 0.0  # US dollars, at list prices; None if a model has no listed price
    answer_rate: float | None = None  # None if there were no questions
    quote_rate: float | None = None
    cache_rate: float | None = None

    @classmethod
    def create_with_rates(cls, **fields: Any) -> Self:
        if fields.pop("unpriced_count", 0):
            fields["cost"] = None
        if question_count := fields.get("questions"):
            fields["answer_rate"] = fields["answered"] / question_count
            fields["quote_rate"] = fields["quoted"] / question_count
            fields["cache_rate"] = fields["cached"] / question_count
        return cls(**fields)


class Day(Counts):
    date: dt.date  # in UTC


class Totals(Counts):
    median_seconds: float | None = None
    p95_seconds: float | None = None
    helpful: int = 0
    unhelpful: int = 0
    escalated: int = 0


class UsageReport(BaseModel):
    days: int
    totals: Totals
    by_day: list[Day]  # includes days without questions; oldest first
    gaps: list[Gap]
    badly_rated_guides: list[BadlyRatedGuide]
    stale_guides: list[StaleGuide]


@dataclass(frozen=True)
class ReportService:
    settings: Settings
    database: Database
    gaps: GapService

    def build_report(self, days: int = 30, *, for_curators: bool = True) -> UsageReport:
        """Report on the last `days` days (UTC), including today.

        Disclosed questions and the reasons for ratings are included only if `for_curators` is
        true. Raises `InvalidInputError` if `days` is out of range.
        """
        if not 1 <= days <= MAX_DAYS:
            raise InvalidInputError(f"days is {days}, but a report covers 1 to {MAX_DAYS} days.")
        today = dt.datetime.now(dt.UTC).date()
        dates = [today - dt.timedelta(days=days_ago) for days_ago in reversed(range(days))]
        since = dt.datetime.combine(dates[0], dt.time.min, dt.UTC)
        retained_since = max(since, self.settings.get_retention_cutoff())
        with self.database.connect() as connection:
            rows = connection.execute(_SELECT_DAILY_COUNTS, {"since": since}).mappings()
            counts_by_date = {row.pop("date"): row for row in map(dict, rows)}
            totals = connection.execute(_SELECT_TOTALS, {"since": since}).one()._asdict()
            badly_rated_guides = list_badly_rated_guides(connection, retained_since)
            stale_guides = list_stale_guides(connection, since, self.settings.stale_days)

        sums: Counter[str] = Counter()
        for counts in counts_by_date.values():
            sums.update(counts)
        totals["median_seconds"], totals["p95_seconds"] = totals.pop("percentiles") or (None, None)
        if not for_curators:
            badly_rated_guides = [
                guide.model_copy(update={"reasons": []}) for guide in badly_rated_guides
            ]
        return UsageReport(
            days=days,
            totals=Totals.create_with_rates(**sums, **totals),
            by_day=[
                Day.create_with_rates(date=date, **counts_by_date.get(date, {})) for date in dates
            ],
            gaps=self.gaps.list_gaps(since, include_disclosed=for_curators),
            badly_rated_guides=badly_rated_guides,
            stale_guides=stale_guides,
        )


def format_totals(totals: Totals) -> dict[str, str]:
    """Return each statistic as text, keyed by its label, for the terminal and for Slack."""
    if totals.answer_rate is None or totals.cache_rate is None:
        return {_("Questions"): _("none")}
    cost = _("cost unknown") if totals.cost is None else f"${totals.cost:,.2f}"
    templates = {
        _("Questions"): _("{questions:,} ({private:,} private)"),
        _("Answered"): _(
            "{answer_rate:.0%} ({unanswered:,} had no answer, "
            "{needs_clarification:,} needed clarification, {failed:,} failed)"
        ),
        _("Quoted"): _("{quote_rate:.0%} ({quoted:,} without Claude)"),
        _("From the cache"): "{cache_rate:.0%}",
        _("Time to answer"): _("{median_seconds:.1f} s typical, {p95_seconds:.1f} s at p95"),
        _("Feedback"): _("{helpful:,} up, {unhelpful:,} down, {escalated:,} sent to a person"),
        "Claude": _("{model_calls:,} calls, {cost}"),
    }
    values = {name: value or 0 for name, value in totals} | {"cost": cost}
    return {label: template.format(**values) for label, template in templates.items()}
