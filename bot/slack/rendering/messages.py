"""Outgoing messages, and packing of blocks into messages within Slack's limits."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from bot.slack.rendering.blocks import Block, build_section, escape_mrkdwn, format_line
from bot.slack.rendering.markdown import extract_text_without_urls, paginate_markdown
from kb.core.i18n import _

_MAX_MESSAGE_LENGTH = 12_000
_MAX_BLOCKS_PER_MESSAGE = 12  # of 50; Slack may expand one page of Markdown to 37 blocks


@dataclass(frozen=True)
class SlackMessage:
    text: str  # for notifications and screen readers
    blocks: list[Block]

    @property
    def content(self) -> dict[str, Any]:
        return {"text": self.text, "blocks": self.blocks}

    @property
    def content_without_previews(self) -> dict[str, Any]:
        return self.content | {"unfurl_links": False, "unfurl_media": False}


def build_markdown_blocks(text: str, allowed_urls: tuple[str, ...] = ()) -> list[Block]:
    return [{"type": "markdown", "text": page} for page in paginate_markdown(text, allowed_urls)]


def build_notice(text: str) -> SlackMessage:
    return SlackMessage(_format_fallback_text(text), [build_section(escape_mrkdwn(text))])


def pack_blocks(summary: str, blocks: Iterable[Block]) -> list[SlackMessage]:
    """Pack `blocks`, in order, into as few messages as possible.

    `summary` is the Markdown from which the first message's notification text is derived.
    """
    messages: list[list[Block]] = [[]]
    for block in blocks:
        if messages[-1] and not _are_within_message_limits([*messages[-1], block]):
            messages.append([])
        messages[-1].append(block)
    first_blocks, *continuations = messages
    return [
        SlackMessage(_format_fallback_text(summary), first_blocks),
        *(SlackMessage(_("(continued)"), continuation) for continuation in continuations),
    ]


def _are_within_message_limits(blocks: list[Block]) -> bool:
    return (
        len(blocks) <= _MAX_BLOCKS_PER_MESSAGE
        and sum(block["type"] == "markdown" for block in blocks) <= 1
        and len(json.dumps(blocks, ensure_ascii=False)) <= _MAX_MESSAGE_LENGTH
    )


def _format_fallback_text(text: str) -> str:
    return _summarize_markdown(text) or _("Answer")


@lru_cache(maxsize=256)
def _summarize_markdown(text: str) -> str:
    return format_line(extract_text_without_urls(text[:400]), 200)
