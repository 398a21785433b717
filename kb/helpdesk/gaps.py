"""Gaps: clusters of questions that had no answer, were rated down or were escalated.

A private question belongs to a gap only if the user who asked it disclosed it.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import TextClause, select, text

from kb.core.errors import NotFoundError, ServiceUnavailableError
from kb.core.i18n import _
from kb.core.settings import Settings
from kb.storage.database import Database
from kb.storage.models.questions import LoggedQuestion
from kb.storage.periodic_tasks import PeriodicTask

if TYPE_CHECKING:
    from kb.embedding import Embedder

log = logging.getLogger(__name__)

MAX_GAPS = 20
# The number of distinct texts that a request embeds. Until the periodic task has clustered the
# remainder, those are grouped by equal text only.
INLINE_CLUSTERING_BATCH_SIZE = 30
BACKGROUND_CLUSTERING_BATCH_SIZE = 2000

_OPEN_QUESTIONS_CTE = """
    WITH signals AS (
        SELECT id, true AS is_unanswered, false AS is_unhelpful FROM questions
        WHERE outcome = 'no_answer' AND created_at >= :since
        UNION ALL SELECT question_id, false, true FROM ratings WHERE NOT helpful
        UNION ALL SELECT question_id, false, false FROM escalations WHERE claim_expires_at IS NULL
    ), answered AS (
        SELECT lower(left(text, 300)) AS text_key, max(created_at) AS last_answered_at
        FROM questions WHERE outcome = 'answered' AND created_at >= :since GROUP BY 1
    ), open_questions AS (
        SELECT id, coalesce(rerun_of, id) AS original_id, created_at, is_unanswered, is_unhelpful,
               representative_id, left(text, 300) AS question_text,
               coalesce(representative_id::text, lower(left(text, 300))) AS gap_key
        FROM (
            SELECT id, bool_or(is_unanswered) AS is_unanswered,
                   bool_or(is_unhelpful) AS is_unhelpful
            FROM signals GROUP BY id
        ) AS question_signals
        JOIN questions USING (id)
        LEFT JOIN gap_cluster_members ON question_id = id
        LEFT JOIN answered ON text_key = lower(left(text, 300))
        WHERE text <> '' AND created_at >= :since
          AND (NOT private OR :include_disclosed AND id IN (SELECT question_id FROM disclosures))
          AND NOT EXISTS (SELECT FROM closed_questions WHERE question_id = id)
          AND (is_unanswered AND last_answered_at > created_at) IS NOT TRUE
    )
"""
_SELECT_GAPS = text(f"""{_OPEN_QUESTIONS_CTE}
    SELECT (array_agg(id ORDER BY created_at DESC))[1] AS id,
           mode() WITHIN GROUP (ORDER BY question_text) AS text,
           (array_agg(DISTINCT question_text))[1:4] AS distinct_texts,
           count(DISTINCT original_id) AS count,
           count(*) FILTER (WHERE is_unanswered) AS unanswered,
           count(*) FILTER (WHERE is_unhelpful) AS unhelpful_count,
           max(created_at) AS last_asked,
           bool_or(bool_or(representative_id IS NULL)) OVER () AS needs_clustering
    FROM open_questions GROUP BY gap_key ORDER BY count DESC, last_asked DESC LIMIT {MAX_GAPS}
""")
_SELECT_UNCLUSTERED = text(f"""{_OPEN_QUESTIONS_CTE}
    SELECT min(question_text), array_agg(id ORDER BY created_at)
    FROM open_questions WHERE representative_id IS NULL
    GROUP BY gap_key ORDER BY count(*) DESC, max(created_at) DESC LIMIT :batch_size
""")
_SELECT_MEMBERS = text(f"""{_OPEN_QUESTIONS_CTE}
    SELECT id, question_text FROM open_questions
    WHERE gap_key IN (SELECT gap_key FROM open_questions WHERE id = ANY(:question_ids))
    ORDER BY created_at DESC
""")


class Gap(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    id: UUID  # the id of its latest question
    text: str  # the most frequent question text
    alternative_texts: list[str] = Field(serialization_alias="also_asked_as")
    count: int
    unanswered: int
    unhelpful_count: int = Field(serialization_alias="badly_rated")
    last_asked: datetime


@dataclass(frozen=True)
class GapService:
    settings: Settings
    database: Database
    get_embedder: Callable[[], "Embedder"]

    def list_gaps(self, since: datetime, *, include_disclosed: bool) -> list[Gap]:
        """Return the largest gaps first. Set `include_disclosed` only if curators read them."""
        rows = self._query_open_questions(_SELECT_GAPS, since, include_disclosed)
        if rows and rows[0].needs_clustering and self.cluster_new_questions():
            rows = self._query_open_questions(_SELECT_GAPS, since, include_disclosed)
        return [
            Gap(
                alternative_texts=[text for text in row.distinct_texts if text != row.text][:3],
                **row._asdict(),
            )
            for row in rows
        ]

    def list_gap_members(self, question_ids: Sequence[UUID]) -> dict[UUID, str]:
        """Return the open questions of the gaps that contain `question_ids`, newest first."""
        return dict(self._query_open_questions(_SELECT_MEMBERS, question_ids=list(question_ids)))

    def get_open_gap(self, gap_id: UUID) -> dict[UUID, str]:
        """Return the text of each question in a gap. Raises `NotFoundError` if it is closed."""
        if members := self.list_gap_members([gap_id]):
            return members
        raise NotFoundError(_("That gap is closed by now."))

    def list_open_questions_for_thread(self, channel_id: str, thread_ts: str) -> list[UUID]:
        """Return the ids of the questions that a guide saved from this thread would close."""
        self.cluster_new_questions()
        query = select(LoggedQuestion.id).filter_by(channel_id=channel_id, thread_ts=thread_ts)
        with self.database.connect() as connection:
            question_ids = connection.scalars(query).all()
        return list(self.list_gap_members(question_ids))

    def cluster_new_questions(self, batch_size: int = INLINE_CLUSTERING_BATCH_SIZE) -> bool:
        """Cluster the `batch_size` most frequent unclustered texts.

        Returns False if there are none, or if the embedding model is unavailable.
        """
        texts_with_ids = self._query_open_questions(_SELECT_UNCLUSTERED, batch_size=batch_size)
        if not texts_with_ids:
            return False

        from kb.helpdesk.gap_clustering import assign_clusters

        try:
            embedder = self.get_embedder()
            vectors = [
                embedder.embed_query(question_text) for question_text, _ids in texts_with_ids
            ]
            with self.database.transaction() as connection:
                assign_clusters(connection, texts_with_ids, vectors, embedder.name)
        except ServiceUnavailableError:
            log.warning("gaps are grouped by equal text while the embedding model is unavailable")
            return False
        return True

    def create_periodic_tasks(self) -> list[PeriodicTask]:
        return [
            PeriodicTask(
                "group gaps",
                timedelta(minutes=10),
                lambda: self.cluster_new_questions(BACKGROUND_CLUSTERING_BATCH_SIZE),
            )
        ]

    def _query_open_questions(
        self,
        query: TextClause,
        since: datetime | None = None,
        include_disclosed: bool = True,
        **parameters: object,
    ) -> Sequence[Any]:
        # Expired text must stay hidden even if no server runs to erase it.
        cutoff = self.settings.get_retention_cutoff()
        parameters |= {
            "since": max(since or cutoff, cutoff),
            "include_disclosed": include_disclosed,
        }
        with self.database.transaction() as connection:
            # These tables grow in bursts. Until the next ANALYZE the planner assumes that they are
            # empty, and scans them once for each question, which takes about 30 s.
            connection.execute(text("SET LOCAL enable_nestloop = off; SET LOCAL jit = off"))
            return connection.execute(query, parameters).all()
