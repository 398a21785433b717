"""Messages and views, with the text, links and mentions that a Slack client would render."""

import html
import re
import time
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from tests.fakes.slack.limits import iter_controls, iter_texts

MENTION = re.compile(r"<(@[UW]\w+|!(?:here|channel|everyone|subteam\^\w+))(?:\|[^>]*)?>")
BARE_MENTION = re.compile(r"(?<![\w<])@(here|channel|everyone)\b")
MRKDWN_LINK = re.compile(r"<((?:https?|mailto):[^|>]+)(?:\|[^>]*)?>")
BARE_LINK = re.compile(r"https?://[^\s<>|`]+")
MARKDOWN_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")
MARKDOWN_PARSER.disable(["entity", "escape"])  # escaped markup must not count as a mention


def _iter_inline_tokens(text):
    """Slack recognizes a fence only at column 0, and renders any other as prose."""
    lines = re.split(r"\r\n?|\n", text)
    for token in MARKDOWN_PARSER.parse(text):
        if token.type == "fence" and not lines[token.map[0]].startswith(token.markup):
            yield from MARKDOWN_PARSER.parseInline(token.content)[0].children
        yield from token.children or ()


def _find_mentions(text_type, text, verbatim):
    if text_type == "markdown":
        text_outside_code = [
            token.content for token in _iter_inline_tokens(text) if token.type == "text"
        ]
        return MENTION.findall("\n".join(text_outside_code))
    if text_type == "mrkdwn":
        return MENTION.findall(text) + [
            f"!{name}" for name in BARE_MENTION.findall(text) if not verbatim
        ]
    return []


def _iter_links(text_type, text, verbatim):
    if text_type == "markdown":
        for token in _iter_inline_tokens(text):
            if token.type == "text":
                yield from BARE_LINK.findall(token.content)
            elif token.type in ("link_open", "image"):
                yield token.attrs.get("href") or token.attrs.get("src")
    elif text_type == "mrkdwn":
        yield from map(html.unescape, MRKDWN_LINK.findall(text))
        if not verbatim:
            yield from BARE_LINK.findall(re.sub(r"<[^>]*>|`[^`]*`", "", text))


class Surface:
    """The base class of messages and views. A subclass provides `blocks`."""

    @property
    def content(self):
        """The unrendered text of all blocks, joined by newlines."""
        return "\n".join(text for _, text, _ in iter_texts(self.blocks))

    @property
    def buttons(self):
        """The labels of all buttons."""
        controls = iter_controls(self.blocks)
        return [element["text"]["text"] for _, element in controls if element["type"] == "button"]

    @property
    def action_ids(self):
        return [element.get("action_id") for _, element in iter_controls(self.blocks)]

    @property
    def links(self):
        """The URLs that Slack renders as links."""
        return {link for text in iter_texts(self.blocks) for link in _iter_links(*text)}


@dataclass(frozen=True)
class MessageVersion:
    created_at: float  # time.monotonic()
    text: str
    blocks: list


@dataclass(eq=False, repr=False)
class Message(Surface):
    channel: str
    ts: str
    user: str
    thread_ts: str | None = None
    ephemeral_user_id: str | None = None  # the recipient's user id, if the message is ephemeral
    bot_id: str | None = None
    subtype: str | None = None
    metadata: dict | None = None
    files: list = field(default_factory=list)
    attachments: list = field(default_factory=list)
    reactions: set = field(default_factory=set)
    is_unfurl_enabled: bool = True
    stream_state: str | None = None  # open, stopped, expired or stopped_by_user
    versions: list = field(default_factory=list)
    deliveries: list = field(default_factory=list)  # the events sent when it was posted

    def add_version(self, text, blocks=()):
        self.versions.append(MessageVersion(time.monotonic(), text, list(blocks)))

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def blocks(self):
        return self.versions[-1].blocks

    @property
    def content(self):
        return super().content or self.text

    @property
    def is_streaming(self):
        return self.stream_state == "open"

    @property
    def mentions(self):
        """The mentions that notify, in any version: '@U…', '!here', '!channel', '!subteam^S…'."""
        return {
            mention
            for version in self.versions
            for text in [("mrkdwn", version.text, True), *iter_texts(version.blocks)]
            for mention in _find_mentions(*text)
        }

    def __repr__(self):
        location = f"{self.channel}/{self.thread_ts or '-'}/{self.ts}"
        audience = f" for {self.ephemeral_user_id}" if self.ephemeral_user_id else ""
        return f"<Message {location} by {self.user}{audience}: {self.content[:300]!r}>"


@dataclass(eq=False, repr=False)
class View(Surface):
    id: str
    user_id: str
    body: dict
    hash: str
    errors: dict = field(default_factory=dict)  # by block id, from the last submission
    values: dict = field(default_factory=dict)  # input values by block id

    @property
    def blocks(self):
        return self.body["blocks"]

    @property
    def title(self):
        return self.body["title"]["text"]

    @property
    def inputs(self):
        return [block for block in self.blocks if block["type"] == "input"]

    def update_body(self, body, new_hash):
        """Replace the body. As in Slack, an input with an unchanged block id keeps its value."""
        self.values = {
            block["block_id"]: self.values.get(
                block["block_id"], _get_initial_value(block["element"])
            )
            for block in body["blocks"]
            if block["type"] == "input"
        }
        self.body, self.hash = body, new_hash

    def __repr__(self):
        return f"<View {self.id} {self.body.get('callback_id')}: {self.content[:600]!r}>"


def _get_initial_value(element):
    if "initial_option" in element:
        return element["initial_option"]["value"]
    if "initial_options" in element:
        return [option["value"] for option in element["initial_options"]]
    return element.get("initial_value") or element.get("initial_user")
