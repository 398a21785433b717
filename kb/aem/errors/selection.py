"""Limits on ranked error guides, applied per edition so that neither crowds out the other."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

from more_itertools import unique_everseen

from kb.aem.errors.types import ErrorMatch
from kb.core.editions import EDITION_NAMES

Item = TypeVar("Item")


def select_per_edition(
    ranked_items: Sequence[Item],
    get_guide: Callable[[Item], ErrorMatch],
    select_items: Callable[[list[Item]], list[Item]],
) -> list[Item]:
    """Return, in order, the items that `select_items` retains for a reader of either edition."""
    editions = {get_guide(item).edition for item in ranked_items}
    if not editions >= EDITION_NAMES.keys():
        return select_items(list(ranked_items))
    selected_ids = {
        get_guide(item).id
        for edition in EDITION_NAMES
        for item in select_items(
            [item for item in ranked_items if get_guide(item).is_for_edition(edition)]
        )
    }
    return [item for item in ranked_items if get_guide(item).id in selected_ids]


def limit_matches(matches: Sequence[ErrorMatch], max_count: int) -> list[ErrorMatch]:
    """Return at most `max_count` distinct guides for each edition.

    The best guides of the two editions are adjacent, so that a caller that shows only the first
    few guides shows both.
    """
    distinct_matches = list(unique_everseen(matches, key=attrgetter("id")))
    selected = select_per_edition(
        distinct_matches, lambda match: match, lambda items: items[:max_count]
    )
    best_matches = list(
        unique_everseen((match for match in selected if match.edition), key=attrgetter("edition"))
    )
    if len(best_matches) == 2:
        first_match, second_match = best_matches
        selected.remove(second_match)
        selected.insert(selected.index(first_match) + 1, second_match)
    return selected
