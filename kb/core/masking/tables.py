"""Find the cells that a table's column or row header names as secrets."""

import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

from kb.core.masking import validators
from kb.core.masking.deadline import CpuDeadline, check_deadline
from kb.core.masking.decoding import TextView, decode_fully
from kb.core.masking.table_rows import DELIMITERS, Span, iterate_delimited_rows, iterate_html_rows
from kb.core.masking.validators import MARKER, Candidate, SecretSpan

MAX_HEADER_LINE_LENGTH = 8000
MAX_LABEL_LENGTH = 60
MAX_CELL_LENGTH = 20_000
SCAN_BLOCK_LENGTH = 64 * 1024

# The name of the group that matches is the kind of the secret.
_SECRET_NAMES = (
    r"(?P<password>pass(?:words?|wort|wd|phrase|code)|(?<![a-z])(?:pass(?!.)|pwd?)|kennwort"
    r"|mot de passe|contrase[ñn]a|パスワード|密码|密碼|口令)"
    r"|(?P<credentials>credentials)|(?P<token>token)"
    r"|(?P<key>secret|(?:api|access|secret|private|license)[ _-]?key)"
)
_SECRET_LABEL = re.compile(
    # Not an action or a sentence, such as "Reset password".
    r"(?!.*\b(?:reset|change|forgot|has|needs?|requires?|show|use|set|enter|the|your|a|by|with)\b)"
    # Up to three words and a prefix, then the name: "Local admin db.password".
    rf"(?:[\w./-]++ ){{0,3}}?[\w.-]*?(?:{_SECRET_NAMES})"
    # A suffix: "_prod", " (stage)".
    r"(?:[ _-]?(?:\d|dev|qa|uat|test|stag(?:e|ing)|prod(?:uction)?|author|publish|value)| ?\(.*\))?"
    r" ?[:*]?",
    re.IGNORECASE,
)
# Only a line with one of these keywords shortly before a delimiter is parsed as a table header.
# Separate patterns that start with a literal are fastest.
_LABEL_KEYWORDS = (
    *("pass", "pw", "key", "token", "secret", "credentials"),
    *("kennwort", "contrase", "パスワード", "密码", "密碼", "口令"),
)
_KEYWORD_PATTERNS = [
    re.compile(rf"{word}[^\r\n|,;\t]{{0,30}}?(?:[|,;\t\r\n]|  )") for word in _LABEL_KEYWORDS
]
_ANY_KEYWORD = re.compile("|".join(_LABEL_KEYWORDS), re.IGNORECASE)
_USER_LABEL = re.compile(
    r"user|log[io]n|account|e-?mail|benutzer|utilisateur|usuario|ユーザ|client.?id", re.IGNORECASE
)
_LABEL = re.compile(r"[^\s=;{}\"]++(?: [^\s=;{}\"]++){0,5}|")  # up to six words, or empty
_SHORT_LABEL = re.compile(r"[\w/#-]++(?: [\w-]++)?")  # one or two words
_COLUMN_LABEL = re.compile(
    r"user\w*|login|account|description|comments?|remarks?|environment|server|service|system"
    r"|hostname|purpose|expires|expiry",
    re.IGNORECASE,
)
_PROSE_WORD = re.compile(
    r"see|ask|in|the|from|same|as|by|via|for|to|of|is|not|no|on|at|or|and|an?|your|use[sd]?"
    r"|with|only|vault|sso|contact|rotated|stored",
    re.IGNORECASE,
)
# A capitalized phrase: "Last 5", "Upper, lower, digit".
_PHRASE = re.compile(r"(?:[A-Z][a-z]++|\d{1,3}+)(?>,? (?:[a-z]++|\d{1,3}+))++\.?")
_CREDENTIALS = re.compile(r"[\w.@-]++(?: ?/ ?|:)`?(?P<password>[^\s/`]++)`?")  # user / password
# The name of a secret or of a design token: `smtp-relay-2`, `AEM_S3_KEY`, `jcr:content/jcr:title`.
_RESOURCE_NAME = re.compile(
    r"-*+[a-z]{2,15}+(?:[-_./:](?:[a-z]{2,15}+|[a-z]?\d{1,4}+)){2,}|[A-Z]++(?>_[A-Z]*+\d?)++"
)
# A character that can start an escape or markup: one of %&<[\]~, a control, or non-ASCII.
_ENCODED_CHARACTER = re.compile(r"[^ -$'-;=-Z^a-}]")


class _Cell(NamedTuple):
    text: str  # decoded, without padding and quotes
    offset: int
    view: TextView
    view_start: int

    def build_secret_span(self, kind: str) -> SecretSpan:
        start, end = self.view.get_source_span(self.view_start, self.view_start + len(self.text))
        kind = "password" if kind == "credentials" else kind
        return SecretSpan(self.offset + start, self.offset + end, kind)


class _TableScanner:
    """Scans the rows of one table in order. `secret_columns` maps column indexes to kinds."""

    def __init__(self, text: str, *, is_first_row: bool, is_explicit: bool) -> None:
        """`is_explicit` is false where the delimiter also occurs in prose and code."""
        self._text = text
        self._is_first_row = is_first_row
        self._is_explicit = is_explicit
        self._column_count = 0
        self._has_user_column = False
        self.secret_columns: dict[int, str] = {}

    def scan_row(self, spans: list[Span]) -> Iterator[SecretSpan]:
        """Yield the secrets in a row, or record its secret columns if it is a header."""
        is_first_row, self._is_first_row = self._is_first_row, False
        if not (positions := [position for span in spans for position in span if span[1]]):
            return
        row_start, row_end = positions[0], positions[-1]
        if self.secret_columns and not _ANY_KEYWORD.search(self._text, row_start, row_end):
            yield from self._scan_columns(spans)
            return
        cells = [_read_cell(self._text, span) for span in spans]
        kinds = {
            index: kind for index, cell in enumerate(cells) if (kind := get_label_kind(cell.text))
        }
        other_cells = [cell.text for index, cell in enumerate(cells) if index not in kinds]
        has_user_column = any(len(text) < 200 and _USER_LABEL.search(text) for text in other_cells)
        if not has_user_column:  # "Pass" alone is a test result
            kinds = {
                index: kind for index, kind in kinds.items() if cells[index].text.lower() != "pass"
            }
        is_table = self._is_explicit or (
            has_user_column and all(map(_SHORT_LABEL.fullmatch, other_cells))
        )
        if kinds and is_table and self._is_header(cells, kinds, is_first_row, has_user_column):
            self.secret_columns, self._column_count = kinds, len(cells)
            self._has_user_column = has_user_column
        elif self.secret_columns:
            yield from self._scan_columns(spans)
        elif kinds and self._is_explicit:
            index, kind = next(iter(kinds.items()))
            for cell in cells[index + 1 :]:
                if _is_secret_after_label(cell.text, kind, is_only_value=len(cells) == 2):
                    yield cell.build_secret_span(kind)

    def _is_header(
        self, cells: list[_Cell], kinds: dict[int, str], is_first_row: bool, has_user_column: bool
    ) -> bool:
        index = min(kinds)
        next_text = cells[index + 1].text if index + 1 < len(cells) else ""
        is_value_next = not _COLUMN_LABEL.fullmatch(next_text) and (
            MARKER.search(next_text)
            or not _LABEL.fullmatch(next_text)
            or _is_secret_after_label(next_text, kinds[index], is_only_value=len(cells) == 2)
        )
        if is_value_next:
            return index > 0 and has_user_column and is_first_row
        if self.secret_columns:  # a second header, as opposed to a user whose password is "secret"
            return has_user_column and kinds.keys().isdisjoint(self.secret_columns)
        return is_first_row or (has_user_column and (min(kinds) > 0 or len(cells) > 2))

    def _scan_columns(self, spans: list[Span]) -> Iterator[SecretSpan]:
        if not self._is_explicit and len(spans) != self._column_count:
            return
        for index, kind in self.secret_columns.items():
            if index >= len(spans):
                return
            cell = _read_cell(self._text, spans[index])
            is_phrase = not self._has_user_column and _PHRASE.fullmatch(cell.text)
            if not is_phrase and _is_secret_in_column(cell.text, kind):
                yield cell.build_secret_span(kind)


def find_table_secrets(text: str, cpu_deadline: CpuDeadline | None) -> Iterator[SecretSpan]:
    """Yield the secret cells of all tables in `text`, ordered by position."""
    return heapq.merge(
        _scan_delimited_tables(text, cpu_deadline), _scan_html_tables(text, cpu_deadline)
    )


def _scan_html_tables(text: str, cpu_deadline: CpuDeadline | None) -> Iterator[SecretSpan]:
    scanner = _TableScanner(text, is_first_row=True, is_explicit=True)
    for spans in iterate_html_rows(text):
        check_deadline(cpu_deadline)
        if spans is None:
            scanner = _TableScanner(text, is_first_row=True, is_explicit=True)
        else:
            yield from scanner.scan_row(spans)


def _scan_delimited_tables(text: str, cpu_deadline: CpuDeadline | None) -> Iterator[SecretSpan]:
    position = 0
    for keyword_position in _find_keyword_positions(text):
        if keyword_position < position:
            continue
        line_start = max(position, text.rfind("\n", position, keyword_position) + 1)
        position = text.find("\n", keyword_position) + 1 or len(text)
        if position - line_start > MAX_HEADER_LINE_LENGTH:
            continue
        line = text[line_start:position]
        previous_line = text[max(0, line_start - 500) : line_start][:-1].rpartition("\n")[2]
        for delimiter in (delimiter for delimiter in DELIMITERS if delimiter in line.strip()):
            is_explicit = delimiter in "|\t" or not (delimiter == "  " or f"{delimiter} " in line)
            is_first_row = previous_line.count(delimiter) < line.count(delimiter)
            scanner = _TableScanner(text, is_first_row=is_first_row, is_explicit=is_explicit)
            for spans, row_end in iterate_delimited_rows(text, line_start, delimiter):
                check_deadline(cpu_deadline)
                yield from scanner.scan_row(spans)
                if not scanner.secret_columns:
                    break
                position = max(position, row_end)
            if scanner.secret_columns:
                break


def _find_keyword_positions(text: str) -> Iterator[int]:
    """Yield, in order, the positions at which a cell may name a secret."""
    for offset in range(0, len(text), SCAN_BLOCK_LENGTH):
        block = validators.normalize_case(text[offset : offset + SCAN_BLOCK_LENGTH + 50]) + "\n"
        yield from sorted(
            offset + match.start()
            for pattern in _KEYWORD_PATTERNS
            for match in pattern.finditer(block)
        )


def _read_cell(text: str, span: Span) -> _Cell:
    source = text[span[0] : span[1]] if span[1] - span[0] <= MAX_CELL_LENGTH else ""
    view = decode_fully(source) if _ENCODED_CHARACTER.search(source) else TextView(source)
    content = view.text.strip()
    while len(content) > 2 and content[0] == content[-1] and content[0] in "`*\"'":
        content = content[1:-1].strip()
    return _Cell(content, span[0], view, view.text.find(content))


def get_label_kind(text: str) -> str | None:
    """Return the kind of secret that the column heading `text` names, if it names one."""
    match = len(text) <= MAX_LABEL_LENGTH and _SECRET_LABEL.fullmatch(text)
    return match.lastgroup if match else None


def _is_secret_in_column(text: str, kind: str) -> bool:
    candidate = Candidate(text, "", "")
    if len(text) < 3 or MARKER.search(text) or validators.is_placeholder(text):
        return False
    if kind == "credentials":
        pair = _CREDENTIALS.fullmatch(text)
        return pair is not None and validators.is_strong_password(
            Candidate(pair["password"], "", "")
        )
    if kind != "password":
        return validators.is_machine_generated(candidate, 8) and not _RESOURCE_NAME.fullmatch(text)
    words = text.split()
    if len(words) > 1 and any(map(_PROSE_WORD.fullmatch, words)):
        return validators.is_strong_password(Candidate(words[0], "", ""))
    return not validators.is_description(candidate) and not _PROSE_WORD.fullmatch(text)


def _is_secret_after_label(text: str, kind: str, *, is_only_value: bool) -> bool:
    """The other cells of a row often describe the field, so a value must be one unusual word."""
    if len(text.split()) != 1 or not _is_secret_in_column(text, kind):
        return False
    is_lower_case_word = is_only_value and len(text) >= 6 and text.isalpha() and text.islower()
    return is_lower_case_word or validators.has_digit_or_symbol(Candidate(text, "", ""))
