"""Builds an answer's text incrementally: removes the outcome markers, and numbers citations."""

import re
from collections.abc import Iterable

from kb.answer.types import Citation
from kb.core.text import sanitize_text
from kb.parsers.markdown_syntax import BlockKind, parse_blocks

NO_ANSWER_MARKER = "[NO_ANSWER]"
CLARIFICATION_MARKER = "[NEEDS_CLARIFICATION]"

_OUTCOME_MARKERS = (NO_ANSWER_MARKER, CLARIFICATION_MARKER)
_FENCE = re.compile(r"^[ \t>]*(?:(?:[-*+]|\d{1,9}[.)]) +)?(`{3,}(?!.*`)|~{3,})(.*)", re.MULTILINE)
_BACKTICKS = re.compile(r"`+")
# Renderers treat "[1]" as a citation only after whitespace and outside code.
_CITATION_MARKER = re.compile(r"(?<!\S)\[\d{1,3}\]")
_INCOMPLETE_NUMBER = re.compile(r"\d{0,3}")


class AnswerBuilder:
    """Each method returns the text that it appended to `text`, which is append-only."""

    def __init__(self) -> None:
        self.text = ""
        self.sources: list[Citation] = []
        self.is_no_answer = False
        self.is_clarification = False
        self._buffer = ""  # trailing whitespace, and a possible prefix of a marker
        self._pending_citations: list[int] = []  # deferred until the code or table row ends

    def write(self, delta: str) -> str:
        pending_text = self._buffer + sanitize_text(delta)
        if not self.text:
            self.is_no_answer |= pending_text.lstrip().startswith(NO_ANSWER_MARKER)
            self.is_clarification |= pending_text.lstrip().startswith(CLARIFICATION_MARKER)
        for marker in _OUTCOME_MARKERS:
            pending_text = pending_text.replace(marker, "")
        if not self.text:
            pending_text = pending_text.lstrip()
        before, bracket, after = pending_text.rpartition("[")
        is_marker_prefix = _INCOMPLETE_NUMBER.fullmatch(after) or any(
            marker.startswith(bracket + after) for marker in _OUTCOME_MARKERS
        )
        stable_prefix = (before if bracket and is_marker_prefix else pending_text).rstrip()
        self._buffer = pending_text[len(stable_prefix) :]
        return self._append_escaped(stable_prefix)

    def write_verbatim(self, markdown: str) -> str:
        """Append complete `markdown` whose literals are already protected."""
        text, self._buffer = self._buffer + markdown, ""
        return self._append(text.rstrip() if self.text else text.strip())

    def cite(self, sources: Iterable[Citation]) -> str:
        """Cite `sources` for the text written since the previous citation."""
        for source in sources:
            if (number := self._get_citation_number(source)) not in self._pending_citations:
                self._pending_citations.append(number)
        return "" if self._is_in_code() else self._append(self._flush_citations(" "))

    def finish(self) -> str:
        remainder, self._buffer = self._buffer.rstrip(), ""
        appended = self._append(remainder)
        if fence := _find_open_fence(self.text):
            appended += self._append(f"\n{fence}")
        return appended + self._append(self._flush_citations("\n\n"))

    def _get_citation_number(self, source: Citation) -> int:
        """Passages of one document share its number."""
        for number, cited_source in enumerate(self.sources, 1):
            if cited_source.document_key == source.document_key:
                return number
        self.sources.append(source)
        return len(self.sources)

    def _flush_citations(self, separator: str) -> str:
        if not (self._pending_citations and self.text):
            return ""
        markers = " ".join(f"[{number}]" for number in self._pending_citations)
        self._pending_citations = []
        return separator + markers

    def _is_in_code(self) -> bool:
        """Whether a citation here would be inside code, or break a closing fence or a table row."""
        line = self.text.rpartition("\n")[2]
        return bool(_is_end_in_code(self.text) or _FENCE.match(line) or line.endswith("|"))

    def _append_escaped(self, text: str) -> str:
        """Append `text`, escaping each literal "[1]" that would be rendered as a citation."""
        start = position = len(self.text)
        full_text = self.text + text
        for marker in _CITATION_MARKER.finditer(full_text, start):
            self.text += full_text[position : marker.start()]
            position = marker.start()
            if not _is_end_in_code(self.text):
                self.text += "\\"
        self.text += full_text[position:]
        return self.text[start:]

    def _append(self, text: str) -> str:
        self.text += text
        return text


def _find_open_fence(text: str) -> str:
    """Return the fence of the code block open at the end of `text`, or an empty string."""
    open_fence = ""
    for fence, info in _FENCE.findall(text):
        if not open_fence:
            open_fence = fence
        elif fence.startswith(open_fence) and not info.strip():
            open_fence = ""
    return open_fence


def _is_end_in_code(text: str) -> bool:
    open_backticks = ""
    for backticks in _BACKTICKS.findall(text, text.rfind("\n") + 1):
        open_backticks = "" if backticks == open_backticks else open_backticks or backticks
    return bool(open_backticks or _find_open_fence(text)) or _is_end_in_indented_code(text)


def _is_end_in_indented_code(text: str) -> bool:
    """Only the block structure tells indented code from the continuation of a list item."""
    if "    " not in text.rpartition("\n")[2].replace("\t", "    "):
        return False
    *_, last_block = parse_blocks(text + "x")  # the last line may still be blank
    return last_block.kind is BlockKind.INDENTED_CODE
