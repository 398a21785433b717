"""The replies that a test can script."""

import json
import uuid
from dataclasses import dataclass

from tests.fakes.claude.usage import CHARACTERS_PER_TOKEN, count_tokens
from tests.fakes.server import HttpError


class Reply:
    """Steps, played in order: text, `CitedText`, `Thinking`, `ToolCall`, and interruptions.

    An interruption is a `Gate`, `Hang`, `DropConnection`, `Close` or `StreamError`. The stop
    reason defaults to the one that the steps imply.
    """

    def __init__(self, *steps, stop_reason=None):
        self.steps = steps
        self.stop_reason = stop_reason

    def resolve(self, request):
        """Return the steps that `request` allows, as API blocks, and the stop reason."""
        steps, remaining_tokens = [], request["max_tokens"]
        for step in self.steps:
            step = _convert_to_block(step, request)
            if isinstance(step, dict):
                if count_output_tokens(step) > remaining_tokens:
                    return steps + _truncate_block(step, remaining_tokens), "max_tokens"
                remaining_tokens -= count_output_tokens(step)
            if step is not None:
                steps.append(step)
        has_tool_call = any(isinstance(step, dict) and step["type"] == "tool_use" for step in steps)
        return steps, self.stop_reason or ("tool_use" if has_tool_call else "end_turn")


@dataclass
class CitedText:
    """Text that cites one block of a search result. Results count from 0 across the request."""

    text: str
    result_index: int = 0
    block_index: int = 0

    def build_block(self, request):
        result = request.search_results[self.result_index]
        if not result.get("citations", {}).get("enabled"):
            return {"type": "text", "text": self.text}
        citation = {
            "type": "search_result_location",
            "source": result["source"],
            "title": result["title"],
            "cited_text": result["content"][self.block_index]["text"],
            "search_result_index": self.result_index,
            "start_block_index": self.block_index,
            "end_block_index": self.block_index + 1,
        }
        return {"type": "text", "text": self.text, "citations": [citation]}


@dataclass
class Thinking:
    """Omitted if the request disables thinking."""

    text: str = ""

    def build_block(self, request):
        if not request.is_thinking_enabled:
            return None
        signature = request.compute_signature(self.text)
        return {"type": "thinking", "thinking": self.text, "signature": signature}


class ToolCall:
    """Omitted if the request allows no tools. `arguments` are not validated."""

    def __init__(self, name, /, **arguments):
        self.name = name
        self.arguments = arguments

    def build_block(self, request):
        if not request.can_call_tools:
            return None
        call_id = f"toolu_{uuid.uuid4().hex}"
        return {"type": "tool_use", "id": call_id, "name": self.name, "input": self.arguments}


class Close:
    """Ends the stream cleanly, but before any stop reason."""


@dataclass
class StreamError:
    """An `error` event, sent after the status 200."""

    type: str = "overloaded_error"


class SpendLimitError(HttpError):
    """Status 400 for a limit that the account set, and 429 for the cap of its usage tier."""

    def __init__(self, status):
        limits = "specified API usage limits" if status == 400 else "monthly threshold"
        super().__init__(status, f"You have reached your {limits}. Access resumes next month.")
        self.details = {"error_code": "enforced_spend_limit_reached"} if status == 429 else None


def quote_first_result(request):
    """Build the default reply. That to a rewrite is the question itself."""
    if request.is_rewrite:
        return Reply(request.question)
    if not request.search_results:
        return Reply(Thinking(), "[NO_ANSWER] The knowledge base does not cover this.")
    return Reply(Thinking(), CitedText(request.search_results[0]["content"][0]["text"]))


def get_generated_text(block):
    """Return the characters that count as output tokens."""
    return json.dumps(block["input"]) if block["type"] == "tool_use" else block[block["type"]]


def count_output_tokens(block):
    return count_tokens(get_generated_text(block))


def _convert_to_block(step, request):
    if isinstance(step, str):
        return {"type": "text", "text": step}
    return step.build_block(request) if isinstance(step, CitedText | Thinking | ToolCall) else step


def _truncate_block(block, max_tokens):
    if block["type"] != "text" or not max_tokens:
        return []
    return [{**block, "text": block["text"][: max_tokens * CHARACTERS_PER_TOKEN]}]
