"""The options of a question, such as `mode:semantic weight:0.5`, and their parser."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field

from kb.core.editions import Edition, parse_edition
from kb.core.errors import InvalidInputError
from kb.core.i18n import N_, _

Mode = Literal["sql", "semantic", "hybrid"]
Fusion = Literal["weighted", "rrf"]
CategoryLoader = Callable[[], Sequence[str]]

DEFAULT_TOP = 5
MAX_TOP = 50
MAX_CONTEXT = 5


class Options(BaseModel, frozen=True):
    mode: Mode = "hybrid"
    weight: float | None = Field(None, ge=0, le=1)  # as given; see `get_semantic_weight`
    fusion: Fusion = "weighted"
    category: str | None = None
    edition: Edition | None = None
    top: int = Field(DEFAULT_TOP, ge=1, le=MAX_TOP)
    context: int = Field(1, ge=0, le=MAX_CONTEXT)
    floor: float | None = Field(None, ge=0, le=1)
    document_ids: tuple[int, ...] | None = None  # None matches all documents; empty, none

    def get_semantic_weight(self, default_weight: float) -> float:
        """Return the effective weight. `default_weight` applies to hybrid mode without a weight."""
        if self.mode == "sql":
            return 0.0
        if self.weight is not None:
            return self.weight
        return 1.0 if self.mode == "semantic" else default_weight

    def copy_with_mode(self, mode: Mode) -> "Options":
        """Return a copy in `mode`, without the weight, which was chosen for the previous mode."""
        return self.model_copy(update={"mode": mode, "weight": None})


DEFAULT_OPTIONS = Options()

_OPTION_PATTERN = (
    r"(?P<name>(?ai:mode|weight|fusion|category|edition|top|context)):"
    r"""(?:["“„«](?P<double_quoted>[^"“”»\n]{1,200})["“”»]|['‘](?P<single_quoted>[^'’\n]{1,200})['’]"""
    r"|(?P<unquoted>\S+))[,;.?!]{0,3}"
)
_LEADING_OPTION = re.compile(rf"\s*{_OPTION_PATTERN}(?:\s+|\Z)")
_TRAILING_OPTION = re.compile(rf"(?<!\S){_OPTION_PATTERN}\Z")
_MAX_OPTION_CHARS = 220


def parse_options(
    text: str, load_categories: CategoryLoader, default_mode: Mode = "hybrid"
) -> tuple[str, Options]:
    """Return the question in `text`, and the options that precede or follow it.

    If an option is repeated, the last value applies. An invalid leading option raises
    `InvalidInputError`; an invalid trailing one is part of the question. `load_categories` is
    called at most once, and only for the option `category`.
    """
    text, load_categories = text.strip(), cache(load_categories)
    leading: dict[str, Any] = {}
    start = 0
    while match := _LEADING_OPTION.match(text, start):
        leading |= _parse_option(match, load_categories)
        start = match.end()

    trailing: dict[str, Any] = {}
    end = len(text)
    while match := _TRAILING_OPTION.search(text, max(start, end - _MAX_OPTION_CHARS), end):
        try:
            trailing = _parse_option(match, load_categories) | trailing
        except InvalidInputError:
            break
        end = match.start()
        while end > start and text[end - 1].isspace():
            end -= 1

    values = leading | trailing
    if "weight" in values and default_mode == "sql":
        default_mode = "hybrid"  # only an explicit mode:sql overrides an explicit weight
    return text[start:end], Options(**{"mode": default_mode} | values)


def find_category(name: str, categories: Sequence[str]) -> str:
    """Return the category that equals `name`, or the only one with a word that starts with it.

    Case is ignored. Raises `InvalidInputError` if no category matches, or several do.
    """
    normalized_name = " ".join(name.split()).casefold()
    matches = (
        [category for category in categories if category == name]
        or [category for category in categories if category.casefold() == normalized_name]
        or [
            category
            for category in categories
            if normalized_name
            and re.search(rf"\b{re.escape(normalized_name)}", category.casefold())
        ]
    )
    if len(matches) == 1:
        return matches[0]
    if matches:
        message = _('"{name}" fits several categories. Choose from: {choices}.')
    else:
        message = _('"{name}" is not a category. Choose from: {choices}.')
    choices = ", ".join(f'"{category}"' for category in matches or categories) or _("none yet")
    raise InvalidInputError(message.format(name=name[:50], choices=choices))


def _parse_option(match: re.Match[str], load_categories: CategoryLoader) -> dict[str, Any]:
    name = match["name"].lower()
    value = (
        match["double_quoted"] or match["single_quoted"] or match["unquoted"].rstrip(",;.?!") or "?"
    )
    if name == "category":
        return {name: find_category(value, load_categories())}
    parse_value, usage = _VALUE_PARSERS[name]
    if (parsed_value := parse_value(value.lower())) is None:
        message = _("{option} is not valid.").format(option=f"{name}:{value[:50]}")
        usage = _(usage).format(max_top=MAX_TOP, max_context=MAX_CONTEXT)
        raise InvalidInputError(f"{message} {usage}")
    return {name: parsed_value}


def _parse_weight(value: str) -> float | None:
    match = re.fullmatch(r"([0-9]{1,3}|[0-9]{0,3}[.,][0-9]{1,20})(%?)", value)
    if not match:
        return None
    weight = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return weight if weight <= 1 else None


def _make_integer_parser(min_value: int, max_value: int) -> Callable[[str], int | None]:
    return {str(number): number for number in range(min_value, max_value + 1)}.get


_MODES = {"sql": "sql", "keyword": "sql", "semantic": "semantic", "hybrid": "hybrid"}
_VALUE_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "mode": (_MODES.get, N_("Use mode:sql, mode:semantic or mode:hybrid.")),
    "weight": (
        _parse_weight,
        N_("Use a semantic weight from 0 to 1, such as weight:0.5 or weight:50%."),
    ),
    "fusion": (
        {"weighted": "weighted", "rrf": "rrf"}.get,
        N_("Use fusion:weighted or fusion:rrf."),
    ),
    "edition": (parse_edition, N_("Use edition:6.5 or edition:cloud.")),
    "top": (_make_integer_parser(1, MAX_TOP), N_("Use top:1 to top:{max_top}.")),
    "context": (
        _make_integer_parser(0, MAX_CONTEXT),
        N_("Use context:0 to context:{max_context}."),
    ),
}
