"""A call to the Messages API, with accessors for replies and tests."""

import hashlib
import json

from tests.fakes.claude.models import MODELS


class Request(dict):
    """The JSON body."""

    @property
    def model(self):
        return MODELS[self["model"]]

    @property
    def system(self):
        return "\n".join(block["text"] for block in get_blocks(self.get("system", [])))

    @property
    def blocks(self):
        """Every block of every message in order, those inside tool results included."""
        blocks = []
        for message in self["messages"]:
            for block in get_blocks(message["content"]):
                blocks.append(block)
                if block["type"] == "tool_result":
                    blocks += get_blocks(block.get("content", []))
        return blocks

    @property
    def text(self):
        """The text of the messages, without that of search results."""
        return "\n".join(block["text"] for block in self.blocks if block["type"] == "text")

    @property
    def question(self):
        """The text of the last <question> element, or an empty string."""
        _, tag, remainder = self.text.rpartition("<question>\n")
        return remainder.partition("\n</question>")[0] if tag else ""

    @property
    def is_rewrite(self):
        """Whether the product asks for search queries, which it does without tools."""
        return bool(self.question) and not self.tool_names

    @property
    def search_results(self):
        """In the order that citations count them."""
        return [block for block in self.blocks if block["type"] == "search_result"]

    @property
    def tool_results(self):
        return [block for block in self.blocks if block["type"] == "tool_result"]

    @property
    def tool_names(self):
        return [tool["name"] for tool in self.get("tools", [])]

    @property
    def can_call_tools(self):
        return bool(self.tool_names) and self.get("tool_choice", {}).get("type") != "none"

    @property
    def is_thinking_enabled(self):
        if "thinking" in self:
            return self["thinking"]["type"] != "disabled"
        return self.model.has_default_thinking

    def list_prompt_blocks(self, turn_count=None):
        """Return the blocks of the tools, the system prompt and `turn_count` messages."""
        content = [get_blocks(message["content"]) for message in self["messages"][:turn_count]]
        prefix = [*self.get("tools", []), *get_blocks(self.get("system", []))]
        return prefix + [block for blocks in content for block in blocks]

    def compute_signature(self, thinking, turn_count=None):
        """Sign a thinking block that follows the first `turn_count` messages."""
        prefix = self.list_prompt_blocks(turn_count) if self.model.signs_thinking_prefix else []
        return hashlib.sha256(
            "".join([thinking, *map(serialize_block, prefix)]).encode()
        ).hexdigest()


def get_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def serialize_block(block):
    """Omits `cache_control`, because moving a cache breakpoint does not change a prompt."""
    return json.dumps(
        {name: value for name, value in block.items() if name != "cache_control"}, sort_keys=True
    )
