"""Builders of modals within Slack's limits, and parsing of submitted forms."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from bot.slack.rendering.blocks import (
    MAX_SECTION_LENGTH,
    Block,
    build_context,
    build_plain_text,
    build_section,
    truncate_text,
)
from kb.core.errors import InvalidInputError
from kb.core.i18n import _

View = dict[str, Any]

MAX_INPUT_LENGTH = 3000
_INPUT_ACTION_ID = "value"  # the action id of every input
_MIN_REMAINING_CAPACITY = 1000
_MAX_PARTS = 40
# Split points in order of preference. The keys are part of the block ids.
_SEPARATORS = {"paragraph": "\n\n", "line": "\n", "word": " ", "letter": ""}


class FieldError(InvalidInputError):
    """A validation error that Slack shows under the input whose block id is `field`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def attach_errors_to_field(field: str) -> Iterator[None]:
    """Convert an `InvalidInputError` raised in the block to a `FieldError` for `field`."""
    try:
        yield
    except InvalidInputError as error:
        raise FieldError(field, str(error)) from error


def build_modal(title: str, blocks: list[Block]) -> View:
    return {
        "type": "modal",
        "title": build_plain_text(title, 24),
        "close": build_plain_text(_("Close")),
        "blocks": blocks,
    }


def build_form(
    callback_id: str, title: str, submit_label: str, blocks: list[Block], **private_metadata: Any
) -> View:
    """Build a modal whose submission returns `private_metadata` and the time it was opened."""
    return build_modal(title, blocks) | {
        "callback_id": callback_id,
        "submit": build_plain_text(submit_label, 24),
        "close": build_plain_text(_("Cancel")),
        "private_metadata": json.dumps(
            private_metadata | {"opened": time.time()}, ensure_ascii=False
        ),
    }


def build_notice_modal(title: str, text: str) -> View:
    return build_modal(title, [build_plain_section(text)])


def build_success_modal(title: str, summary: str) -> View:
    return build_modal(
        title,
        [build_plain_section(f"{summary}."), build_context(_("You can undo this in my Home tab."))],
    )


def build_header(text: str) -> Block:
    return {"type": "header", "text": build_plain_text(text, 150)}


def build_row(text: str, accessory: Block) -> Block:
    return build_section(text) | {"accessory": accessory}


def build_plain_section(text: str) -> Block:
    """Build a section that shows untrusted `text` verbatim, including line breaks."""
    return {"type": "section", "text": build_plain_text(text.strip() or "…", MAX_SECTION_LENGTH)}


def format_date(timestamp: datetime) -> str:
    """Format a date that Slack shows in the reader's time zone."""
    return f"<!date^{timestamp.timestamp():.0f}^{{date_short_pretty}}|{timestamp:%Y-%m-%d}>"


def build_option(label: str, value: str) -> Block:
    return {"text": build_plain_text(label), "value": value}


def build_input(
    name: str, label: str, element: Block, *, optional: bool = False, hint: str = ""
) -> Block:
    block = {
        "type": "input",
        "block_id": name,
        "label": build_plain_text(label),
        "optional": optional,
        "element": element | {"action_id": _INPUT_ACTION_ID},
    }
    return block | ({"hint": build_plain_text(hint, 2000)} if hint else {})


def build_text_input(
    name: str,
    label: str,
    text: str = "",
    *,
    max_length: int = 200,
    multiline: bool = False,
    **input_options: Any,
) -> Block:
    """Build a text input. `max_length` is raised if the initial `text` is longer."""
    max_length = min(max(max_length, len(text)), MAX_INPUT_LENGTH)
    element = {"type": "plain_text_input", "multiline": multiline, "max_length": max_length}
    return build_input(
        name,
        label,
        element | ({"initial_value": truncate_text(text, max_length)} if text else {}),
        **input_options,
    )


def build_category_input(category: str, existing_categories: Sequence[str]) -> Block:
    hint = (
        truncate_text(
            _("In use: {categories}").format(categories=", ".join(existing_categories)), 300
        )
        if existing_categories
        else ""
    )
    return build_text_input(
        "category", _("Category"), category, max_length=100, optional=True, hint=hint
    )


def build_checkbox_input(name: str, label: str, option_label: str) -> Block:
    element = {"type": "checkboxes", "options": [build_option(option_label, "yes")]}
    return build_input(name, label, element, optional=True)


def build_long_text_inputs(
    name: str, label: str, text: str, *, optional: bool = False
) -> list[Block]:
    """Spread `text` over as many inputs of `MAX_INPUT_LENGTH` characters as it needs.

    Raises `InvalidInputError` if it needs more inputs than a form may have.
    """
    first_part, *continuations = parts = _split_long_text(text)
    if len(parts) > _MAX_PARTS:
        raise InvalidInputError(_("This text is too long to edit in Slack."))
    if len(parts[-1].text) > MAX_INPUT_LENGTH - _MIN_REMAINING_CAPACITY:
        continuations.append(_TextPart("paragraph", ""))
    build_part_input = partial(build_text_input, max_length=MAX_INPUT_LENGTH, multiline=True)
    continuation_inputs = (
        build_part_input(
            f"{name}_{number}_{part.separator_name}",
            _("{label}, continued").format(label=label),
            part.text,
            optional=True,
        )
        for number, part in enumerate(continuations, start=1)
    )
    return [build_part_input(name, label, first_part.text, optional=optional), *continuation_inputs]


def join_long_text(values: dict[str, Any], name: str) -> str:
    """Join the submitted `values` of `build_long_text_inputs` with their original separators."""
    continuations = (
        separator + text
        for number in range(1, _MAX_PARTS + 1)
        for separator_name, separator in _SEPARATORS.items()
        if (text := values.get(f"{name}_{number}_{separator_name}"))
    )
    return "".join([values[name] or "", *continuations])


class _TextPart(NamedTuple):
    separator_name: str  # the key in `_SEPARATORS` of the separator that precedes the part
    text: str


def _split_long_text(text: str) -> list[_TextPart]:
    parts: list[_TextPart] = []
    previous_separator_name = ""
    while len(text) > MAX_INPUT_LENGTH and len(parts) < _MAX_PARTS:
        split_points = (
            (text.rfind(separator, 1, MAX_INPUT_LENGTH), separator_name)
            for separator_name, separator in _SEPARATORS.items()
        )
        end, separator_name = next(
            (end, separator_name) for end, separator_name in split_points if end > 0
        )
        parts.append(_TextPart(previous_separator_name, text[:end]))
        text = text[end + len(_SEPARATORS[separator_name]) :]
        previous_separator_name = separator_name
    return [*parts, _TextPart(previous_separator_name, text)]


def parse_view_state(view: View) -> dict[str, Any]:
    """Return each input's text, user, options or files by block id; "" if it is empty."""
    value_keys = ("value", "selected_user", "selected_options", "files")
    return {
        name: next(filter(None, map(inputs[_INPUT_ACTION_ID].get, value_keys)), "")
        for name, inputs in view["state"]["values"].items()
        if _INPUT_ACTION_ID in inputs
    }
