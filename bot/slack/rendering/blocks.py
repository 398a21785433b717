"""Decoding of Slack's `mrkdwn`, and builders of blocks that escape untrusted text."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from more_itertools import constrained_batches

from kb.core.i18n import _

Block = dict[str, Any]

MAX_SECTION_LENGTH = 3000
_MAX_URL_LENGTH = 1000
_WILDCARD_PATH = re.compile(r"(?<!\S)/[^\s`*]*+\*[^\s`]*+(?!\S)")
_MARKUP = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>")


def escape_mrkdwn(text: str) -> str:
    """Escape `text` so that it contains no mention or link in `mrkdwn`."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape_mrkdwn(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def decode_markup(text: str) -> str:
    """Return the text that the user typed, without Slack's markup for links and mentions."""
    return unescape_mrkdwn(_MARKUP.sub(_decode_markup_match, text)).strip()


def _decode_markup_match(markup: re.Match[str]) -> str:
    target, label = markup[1], markup[2]
    if target[0] in "@!":
        return "@" + (label or target[1:]).lstrip("@")
    if target[0] == "#":
        return "#" + (label or target[1:])
    if not label:
        return target.removeprefix("mailto:")
    # Slack links text that resembles a URL: "error.log" arrives as <http://error.log|error.log>.
    if target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    # A label that abbreviates its URL would repeat a secret in a form that masking cannot detect.
    if re.search(r"[/@=]", label) and all(part in target for part in label.split("…")):
        return target
    return f"{label} ({target})"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1].rstrip() + "…"


def format_line(text: str, max_length: int) -> str:
    """Format untrusted `text` as one escaped line of at most `max_length` characters."""
    escaped = escape_mrkdwn(" ".join(text.split()))
    if len(escaped) <= max_length:
        return escaped
    return re.sub(r"&\w*$", "", escaped[: max_length - 1]).rstrip() + "…"


def format_link(url: str | None, label: str, max_length: int = 120) -> str:
    """Format `label` as a link to `url`, or as text if `url` is not a usable HTTP(S) URL."""
    text = format_line(label, max_length) or _("Untitled")
    text = _WILDCARD_PATH.sub(r"`\g<0>`", text)  # Slack would read "/*/*/" as a bold slash
    encoded_url = escape_mrkdwn(quote(url or "", safe="%/:?#[]@!$&'()*+,;=~"))
    if not encoded_url.startswith(("https://", "http://")) or len(encoded_url) > _MAX_URL_LENGTH:
        return text
    return f"<{encoded_url}|{text}>"


def group_lines(lines: Iterable[str]) -> Iterator[str]:
    """Join `lines` into texts that each fit in one block."""
    batches = constrained_batches(
        lines, MAX_SECTION_LENGTH, get_len=lambda line: len(line) + len("\n"), strict=False
    )
    return map("\n".join, batches)


def build_plain_text(text: str, max_length: int = 75) -> Block:
    return {"type": "plain_text", "text": truncate_text(text, max_length)}


def build_mrkdwn_text(text: str) -> Block:
    # Without `verbatim`, Slack turns a bare @here into a mention and a bare URL into a link.
    return {"type": "mrkdwn", "text": truncate_text(text, MAX_SECTION_LENGTH), "verbatim": True}


def build_section(text: str) -> Block:
    return {"type": "section", "text": build_mrkdwn_text(text)}


def build_context(*texts: str) -> Block:
    return {"type": "context", "elements": [build_mrkdwn_text(text) for text in texts]}


def build_button(label: str, action_id: str, value: str, **extra_fields: Any) -> Block:
    return {
        "type": "button",
        "text": build_plain_text(label),
        "action_id": action_id,
        "value": value,
        **extra_fields,
    }
