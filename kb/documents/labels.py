"""The authority and the edition of guides.

A guide has its source's authority. Its edition is the first of these that exists: the one that it
declares (none, if it declares both), its source's, and the only one that its title names.
"""

from more_itertools import map_reduce
from sqlalchemy import Connection, select, update

from kb.core.edition_mentions import find_title_edition
from kb.core.editions import Authority, Edition
from kb.documents import catalog
from kb.storage.models.documents import Guide


def apply_source_labels(
    connection: Connection, source: str, authority: Authority, edition: Edition | None
) -> int:
    """Relabel the guides of `source` without indexing them again, and return how many changed."""
    has_other_edition = ~Guide.is_edition_declared & Guide.edition.is_distinct_from(edition)
    query = select(Guide.id, Guide.title, Guide.authority, Guide.edition, Guide.is_edition_declared)
    query = query.where(Guide.source == source, (Guide.authority != authority) | has_other_edition)
    new_editions = {}
    for guide in connection.execute(query):
        new_edition = (
            guide.edition
            if guide.is_edition_declared
            else edition or find_title_edition(guide.title)
        )
        if (authority, new_edition) != (guide.authority, guide.edition):
            new_editions[guide.id] = new_edition
    if new_editions:
        connection.execute(catalog.select_guides_for_update(new_editions))
    for new_edition, guide_ids in map_reduce(new_editions, new_editions.get).items():
        statement = update(Guide).where(Guide.id.in_(guide_ids))
        connection.execute(statement.values(authority=authority, edition=new_edition))
    return len(new_editions)
