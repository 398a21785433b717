"""Reverse owner lookup: the paths that a team or a person owns."""

import re

from pydantic import BaseModel
from sqlalchemy import Connection, text

from kb.core.i18n import _

MAX_LISTED_PATHS = 25
MAX_LISTED_OWNERS = 5

_OWNED_PATHS_QUESTION = re.compile(
    r"""
    # "What does Legal own?", but not "my own page" or "how do I manage pages?"
      \b(?:what|which|list|show|how\ many|does|do)\b.{0,80}
      (?<!\bmy)(?<!\bour)(?<!your)(?<!their)(?<!\bits)(?<!\bwho)(?<!\bI)(?<!\bwe)(?<!\bto)
      \ (?:owns?|owner\ of|responsible|in\ charge|maintains?|manages?|looks?\ after)\b
    # "pages owned by Legal"
    | \b(?:owned|maintained|managed|looked\ after)\ by\b | \bbelong(?:s|ing)?\ to\b
    # "Dana's pages"
    | ['’]s?\ (?:pages|sections|paths|assets)\b
    # German and French
    | \b(?:was|welche\w?|wofür)\b.{0,80}\b(?:gehör|zuständig|verantwort) | \bappartien
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A word of a name, a team or an email address, without trailing punctuation.
_NAME_PART = re.compile(r"[\w&@](?:[\w&@.'’/-]*\w)?")
_SELECT_OWNED_PATHS = text("""
    SELECT name, is_team, count(*) AS total,
           (array_agg(page_path ORDER BY page_path COLLATE "C"))[1 : :max_paths] AS paths
    FROM (
        SELECT team AS name, true AS is_team, page_path FROM page_owners
        WHERE lower(team) = ANY(:teams)
        UNION ALL
        SELECT coalesce(nullif(owner_name, ''), owner_email), false, page_path FROM page_owners
        WHERE lower(owner_name) = ANY(:names) OR lower(owner_email) = ANY(:names)
           OR (strpos(owner_email, ',') > 0
               AND string_to_array(lower(owner_email), ', ') && CAST(:names AS text[]))
        UNION ALL
        SELECT person, false, page_path FROM page_owners, unnest(split_people(owner_name)) AS person
        WHERE cardinality(split_people(owner_name)) > 1 AND lower(person) = ANY(:names)
          AND split_people(lower(owner_name)) && CAST(:names AS text[])
    ) AS owned GROUP BY name, is_team ORDER BY total DESC, name
""")
_SELECT_FULL_NAMES = text("""
    SELECT DISTINCT lower(owner_name) FROM page_owners
    WHERE split_part(lower(owner_name), ' ', 1) = ANY(:names) LIMIT 3
""")


class OwnedPaths(BaseModel):
    name: str
    is_team: bool
    total: int
    paths: list[str]  # at most `MAX_LISTED_PATHS` of `total`

    def describe(self) -> str:
        owner = format_team(self.name) if self.is_team else self.name
        lines = [f"- {path}" for path in self.paths]
        if self.total > len(self.paths):
            lines.append(
                "- " + _("and {count} more").format(count=f"{self.total - len(self.paths):,}")
            )
        heading = _(
            "{owner} owns these paths, and the pages below them that have no other owner:"
        ).format(owner=owner[0].upper() + owner[1:] if self.is_team else owner)
        return "\n".join([heading, *lines])


def format_team(name: str) -> str:
    """Return `the Marketing team` for `Marketing`, and `the Web Team` for `Web Team`."""
    template = _("the {team}") if re.search(r"(?i)\bteam\b", name) else _("the {team} team")
    return template.format(team=name)


def is_owned_paths_question(question: str) -> bool:
    return bool(_OWNED_PATHS_QUESTION.search(question))


def query_owned_paths(connection: Connection, question: str) -> list[OwnedPaths]:
    """Match each phrase of up to five words in `question` to a team, a name or an email address.

    If nothing matches, single words are matched to first names.
    """
    words = [re.sub(r"['’]s$", "", word) for word in _NAME_PART.findall(question.lower())[:60]]
    phrases = [
        " ".join(words[start : start + length])
        for start in range(len(words))
        for length in range(1, 6)
    ]
    owners = _select_owned_paths(connection, phrases) or _select_owned_paths(
        connection, list(connection.scalars(_SELECT_FULL_NAMES, {"names": words}))
    )
    names = [owner.name for owner in owners]
    # A question about Product Marketing is not also about Marketing.
    return [owner for owner in owners if not _is_part_of_longer_name(owner.name, names)][
        :MAX_LISTED_OWNERS
    ]


def _is_part_of_longer_name(name: str, all_names: list[str]) -> bool:
    name = name.lower()
    return any(
        name != candidate and f" {name} " in f" {candidate} "
        for candidate in map(str.lower, all_names)
    )


def _select_owned_paths(connection: Connection, names: list[str]) -> list[OwnedPaths]:
    teams = [form for name in names for form in (name, f"{name} team", f"team {name}")]
    parameters = {"names": names, "teams": teams, "max_paths": MAX_LISTED_PATHS}
    rows = connection.execute(_SELECT_OWNED_PATHS, parameters).mappings()
    return [OwnedPaths(**row) for row in rows]
