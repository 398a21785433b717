"""Guides that need review: those cited by badly rated answers, and stale ones."""

from datetime import UTC, datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import Connection, text

MAX_GUIDES = 10
MAX_RECENT_ANSWERS = 2000  # the sample in which stale guides' citations are counted

_CHECKED_AT = "greatest(guide.verified_at, coalesce(guide.modified_at, guide.updated_at))"
_CITED_GUIDE_IDS = "CAST(jsonb_path_query(answer, '$.sources[*].guide_id ? (@ != null)') AS bigint)"
# A rating counts against a guide only until the guide is changed or verified.
_SELECT_BADLY_RATED = text(f"""
    SELECT guide.id, title, url,
           count(*) FILTER (WHERE NOT helpful) AS unhelpful,
           count(*) FILTER (WHERE helpful) AS helpful,
           coalesce((array_agg(reason ORDER BY rated_at DESC)
                     FILTER (WHERE reason IS NOT NULL))[1:3], '{{}}') AS reasons
    FROM (
        SELECT DISTINCT ratings.*, created_at AS asked_at, {_CITED_GUIDE_IDS} AS guide_id
        FROM ratings JOIN questions ON id = question_id WHERE created_at >= :since
    ) AS rating
    JOIN aem_guides AS guide ON guide.id = guide_id
    WHERE retired_at IS NULL AND asked_at > {_CHECKED_AT}
    GROUP BY guide.id HAVING count(*) FILTER (WHERE NOT helpful) > count(*) FILTER (WHERE helpful)
    ORDER BY unhelpful DESC, guide.id LIMIT {MAX_GUIDES}
""")
_SELECT_STALE = text(f"""
    WITH recent AS (
        SELECT answer FROM questions WHERE created_at >= :since
        ORDER BY created_at DESC LIMIT {MAX_RECENT_ANSWERS}
    ), citations AS (
        SELECT id, count(*) AS citation_count
        FROM (SELECT {_CITED_GUIDE_IDS} AS id FROM recent) AS cited GROUP BY id
    )
    SELECT id, title, url, {_CHECKED_AT} AS checked_at, coalesce(citation_count, 0) AS cited
    FROM aem_guides AS guide LEFT JOIN citations USING (id)
    WHERE retired_at IS NULL AND authority = 'team' AND {_CHECKED_AT} < :stale_before
    ORDER BY cited DESC, checked_at, id LIMIT {MAX_GUIDES}
""")


class BadlyRatedGuide(BaseModel):
    id: int
    title: str
    url: str | None
    unhelpful: int
    helpful: int
    reasons: list[str]


class StaleGuide(BaseModel):
    id: int
    title: str
    url: str | None
    checked_at: datetime  # when it was last changed or verified
    cited: int  # the number of citations in recent answers


def list_badly_rated_guides(connection: Connection, since: datetime) -> list[BadlyRatedGuide]:
    """Return the guides with more negative than positive ratings, the most negative first."""
    rows = connection.execute(_SELECT_BADLY_RATED, {"since": since}).mappings()
    return [BadlyRatedGuide(**row) for row in rows]


def list_stale_guides(connection: Connection, since: datetime, stale_days: int) -> list[StaleGuide]:
    """Return the guides unchanged and unverified for `stale_days`, the most cited first."""
    parameters = {"since": since, "stale_before": datetime.now(UTC) - timedelta(days=stale_days)}
    return [StaleGuide(**row) for row in connection.execute(_SELECT_STALE, parameters).mappings()]
