"""What a search must know first: the vectors' model, and which guides are the team's."""

from dataclasses import dataclass

from sqlalchemy import Connection, text

_SELECT_REVISION = text(
    "SELECT revision::text, embedding_model FROM kb_state WHERE EXISTS (SELECT FROM guide_chunks)"
)
_SELECT_TEAM = text("""
WITH team AS (SELECT id FROM aem_guides WHERE authority = 'team' AND retired_at IS NULL)
SELECT ARRAY(TABLE team), (
    SELECT count(*) <= :max_chunks FROM (
        SELECT FROM guide_chunks WHERE guide_id = ANY(ARRAY(TABLE team LIMIT :max_chunks + 1))
        LIMIT :max_chunks + 1
    ) AS chunk
)
WHERE (SELECT min(authority) <> max(authority) FROM aem_guides)
""")


@dataclass(frozen=True)
class Team:
    """The team's guides, for which each retriever reserves candidates beside another authority."""

    guide_ids: frozenset[int] = frozenset()  # empty if all guides have the same authority
    can_scan_exactly: bool = False


NO_TEAM = Team()


@dataclass(frozen=True)
class IndexState:
    model: str | None = None  # of the chunks' vectors; None if there are no chunks
    team: Team = NO_TEAM


class IndexStateReader:
    """Thread-safe. The team's guides are loaded once for each revision."""

    def __init__(self, max_team_scan_chunks: int) -> None:
        self._max_team_scan_chunks = max_team_scan_chunks
        self._revision_and_team = "", NO_TEAM  # replaced atomically

    def read_state(self, connection: Connection) -> IndexState:
        if not (row := connection.execute(_SELECT_REVISION).first()):
            return IndexState()
        revision, model = row
        cached_revision, team = self._revision_and_team
        if revision != cached_revision:
            team = self._load_team(connection)
            self._revision_and_team = revision, team
        return IndexState(model, team)

    def _load_team(self, connection: Connection) -> Team:
        row = connection.execute(_SELECT_TEAM, {"max_chunks": self._max_team_scan_chunks}).first()
        return Team(frozenset(row[0]), can_scan_exactly=row[1]) if row and row[0] else NO_TEAM
