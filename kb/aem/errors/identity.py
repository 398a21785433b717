"""Pairing of the rows of an edited sheet with the stored error guides that they update.

A file may also be another team's sheet, or a copy for the other edition. A wrong pair overwrites a
guide, whereas a missed one only adds a guide, so an ambiguous row is not paired.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from kb.aem.errors.codes import compute_code_key, split_codes
from kb.aem.errors.storage import KEY_FIELDS
from kb.aem.placeholders import is_placeholder
from kb.core.editions import ALL_EDITIONS, parse_editions

MIN_TYPO_SIMILARITY = 0.88  # "queu" and "queue", but not "publish" and "unpublish"
MAX_GROUP_SIZE = 50  # a value that more guides share identifies none of them

_Row = Mapping[str, Any]


class _Guide:
    """The comparable form of a row."""

    def __init__(self, row: _Row) -> None:
        self.row = row
        self.key = _get_key(row)
        self.title = " ".join(row["title"].casefold().split())
        self.symptoms = " ".join(row.get("symptoms", "").split())
        self.solution = " ".join(row["solution"].split())
        cell = row.get("error_code", "")  # version 0.1.0 stored placeholders
        self.codes = set(map(compute_code_key, split_codes("" if is_placeholder(cell) else cell)))
        reference = compute_code_key(row.get("reference", ""))
        # A plain number changes when a row is inserted above it.
        self.reference = "" if reference.isdigit() else reference
        label = row.get("applies_to", "")
        editions = parse_editions(label)
        # Empty for both editions. An unknown label stands for itself.
        self.edition: Hashable = "" if editions == ALL_EDITIONS else editions or label.casefold()
        self.is_curated = row.get("origin") == "slack"


_Predicate = Callable[[_Guide, _Guide], bool]


def pair_with_stored_guides(rows: Sequence[_Row], stored_rows: Sequence[_Row]) -> dict[int, _Row]:
    """Return, by index in `rows`, the stored row that each normalized row updates."""
    unpaired = {index: _Guide(row) for index, row in enumerate(rows)}
    unpaired_stored = dict.fromkeys(map(_Guide, stored_rows))
    stored_keys = {stored.key for stored in unpaired_stored}
    are_references_stable = _are_references_stable(list(unpaired.values()), list(unpaired_stored))
    pairs: dict[int, _Row] = {}

    def apply_rule(attribute: str, *predicates: _Predicate) -> None:
        """Pair each row with the only guide that has its `attribute` and satisfies `predicates`."""
        groups = defaultdict(list)
        for stored in unpaired_stored:
            groups[getattr(stored, attribute)].append(stored)
        for index, guide in list(unpaired.items()):
            group = groups.get(getattr(guide, attribute) or None, [])
            candidates = [
                stored
                for stored in (group if len(group) <= MAX_GROUP_SIZE else ())
                if all(predicate(guide, stored) for predicate in predicates)
                and _can_update(guide, stored, stored_keys)
            ]
            if len(candidates) == 1:
                group.remove(candidates[0])
                pairs[index] = candidates[0].row
                del unpaired[index], unpaired_stored[candidates[0]]

    apply_rule("key")
    apply_rule("title", _require_equal("solution", "codes", "edition"))  # the ID has changed
    # An edition may have several guides of one title, so the closest are paired first.
    for names in (["solution"], ["edition", "codes"], ["edition"], []):
        apply_rule("title", _require_equal(*names), _is_edit_with_same_title)

    # A title on both sides means that its row has moved to another ID, and was not renamed.
    moved_titles = {guide.title for guide in unpaired.values()}
    moved_titles &= {stored.title for stored in unpaired_stored}

    def is_renamed(guide: _Guide, stored: _Guide) -> bool:
        has_same_symptoms = bool(guide.symptoms) and guide.symptoms == stored.symptoms
        return (
            (are_references_stable or has_same_symptoms or stored.is_curated)
            and moved_titles.isdisjoint((guide.title, stored.title))
            and _is_same_edition(guide, stored)
        )

    apply_rule("reference", is_renamed)
    apply_rule("symptoms", _require_equal("codes"), _is_compatible, _has_title_from_symptoms)
    apply_rule("solution", _require_equal("codes"), _is_compatible, _is_title_corrected)
    return pairs


def _get_key(row: _Row) -> tuple[str, ...]:
    return tuple(row.get(name, "") for name in KEY_FIELDS)


def _are_references_stable(guides: list[_Guide], stored_guides: list[_Guide]) -> bool:
    """Return whether the stored IDs are unique, and most rows still match their ID's guide."""
    stored_by_reference: dict[str, _Guide] = {}
    for stored in stored_guides:
        is_first = stored_by_reference.setdefault(stored.reference, stored).title == stored.title
        if stored.reference and not is_first:
            return False
    agreements = [
        guide.title == previous.title or guide.solution == previous.solution
        for guide in guides
        if guide.reference and (previous := stored_by_reference.get(guide.reference))
    ]
    return sum(agreements) >= max(2, len(agreements) / 2)


def _can_update(guide: _Guide, stored: _Guide, stored_keys: set[tuple[str, ...]]) -> bool:
    """A column that the file lacks keeps its stored value, which may not suit `guide`."""
    merged_key = _get_key({**stored.row, **guide.row})
    is_key_free = merged_key == stored.key or merged_key not in stored_keys
    return is_key_free and (stored.row["origin"] != "sample" or guide.codes == stored.codes)


def _require_equal(*names: str) -> _Predicate:
    return lambda guide, stored: all(
        getattr(guide, name) == getattr(stored, name) for name in names
    )


def _has_same_reference(guide: _Guide, stored: _Guide) -> bool:
    return bool(guide.reference) and guide.reference == stored.reference


def _has_other_reference(guide: _Guide, stored: _Guide) -> bool:
    return bool(guide.reference and stored.reference) and guide.reference != stored.reference


def _is_same_edition(guide: _Guide, stored: _Guide) -> bool:
    """An edition may be filled in, cleared or spelled correctly, but not with other steps."""
    if guide.edition == stored.edition:
        return True
    if "applies_to" not in guide.row and _has_same_reference(guide, stored):
        return True
    is_conflict = guide.edition and stored.edition and type(guide.edition) is type(stored.edition)
    return not is_conflict and (guide.solution == stored.solution or stored.is_curated)


def _is_edit_with_same_title(guide: _Guide, stored: _Guide) -> bool:
    has_other_codes = guide.codes and stored.codes and guide.codes.isdisjoint(stored.codes)
    return _is_same_edition(guide, stored) and (
        _has_same_reference(guide, stored)
        or not (has_other_codes or _has_other_reference(guide, stored))
    )


def _is_compatible(guide: _Guide, stored: _Guide) -> bool:
    return _is_same_edition(guide, stored) and not _has_other_reference(guide, stored)


def _has_title_from_symptoms(_guide: _Guide, stored: _Guide) -> bool:
    title = stored.row["title"]
    return title == stored.symptoms or (title.endswith("…") and title[:-1] in stored.symptoms)


def _is_title_corrected(guide: _Guide, stored: _Guide) -> bool:
    """Return whether the stored title is the code, which is a default, or differs only by typos."""
    words, stored_words = (re.findall(r"\w+", title) for title in (guide.title, stored.title))
    return stored.row["title"] == stored.row["error_code"] or (
        len(words) == len(stored_words) and all(map(_is_same_word, words, stored_words))
    )


def _is_same_word(word: str, other_word: str) -> bool:
    """A digit or an ideograph distinguishes two words, as in publish1 and publish2."""
    return word == other_word or (
        bool(re.fullmatch("[a-zà-ÿ]+", word + other_word))
        and SequenceMatcher(None, word, other_word).ratio() >= MIN_TYPO_SIMILARITY
    )
