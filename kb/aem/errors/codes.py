"""Detection and normalization of error codes: product codes, exceptions and HTTP statuses."""

import re
from collections.abc import Iterator
from http import HTTPStatus

_EXCEPTION = re.compile(
    r"(?<![\w$])(?>[a-z]\w{0,40}+\.){0,12}+"  # package
    r"(?:\w{1,80}+\$)?"  # outer class
    r"(?P<name>[A-Z]\w*+)(?:(?<=\wException)|(?<=[a-z]Error))"
)
_PRODUCT_CODE = re.compile(
    r"(?<![\w/.-])(?!HTTP|SHA|AES|UTF|ISO|RFC)"  # not part of a path, and not a standard
    r"(?:Oak[A-Z][A-Za-z]+\d{4}"  # OakAccess0000
    r"|(?:[A-Z]{2,12}+[_-]?){1,3}\d{3,6}(?:-\d{3})?)\b"  # REPL_001, ALC-PDG-001-011, AH01071
)

_STATUS_CANDIDATE = re.compile(
    r"""
    (?: (?<![A-Za-z\d/.,\#$€£@+:_-])  # not within a word, a path, a number or a price,
      | (?<=(?i:http)) | (?<=":)      # except after a label or a JSON key
      | (?<=(?i:error)[:-]) | (?<=(?i:status):) | (?<=(?i:code):) )
    [45]\d\d
    (?= (?:'?s|'?ing|'?d|ed)?                 # "404s", "404ing"
        (?![A-Za-z\d/%_]|[.:,-]\d|\.[a-z]) )  # not the start of a longer token or a file name
    """,
    re.VERBOSE,
)
# Context that identifies a number as a status: "HTTP 404", "returns a 404", "404 error".
_STATUS_BEFORE = re.compile(
    r"(?:\b(?:https?(?:/[\d.]+)?|status(?: ?code)?|(?:response|error) ?code|response|error|err"
    r"|fehler|erreur|sendError|(?:return|throw|give|giving|respond|fail)\w*(?: with)?(?: an?)?)"
    r"|<-)[\s\"':=(\[`*-]{0,4}$",
    re.IGNORECASE,
)
_STATUS_AFTER = re.compile(
    r"'?s?[\s:(`*\"'-]{0,3}(?:errors?|status|response|fehler|erreur|page\b|エラー)", re.IGNORECASE
)
# Context that identifies a number as something else: "line 404", "retries=404", "404 ms".
_NUMBER_BEFORE = re.compile(
    r"\b(?:line|row|column|port|pid|id|bundle|build|ticket|issue|version|room|step|size|limit"
    r"|weight|width|height|than|over|top|first|last)[\s:=(\[]{1,3}$"
    r'|\w(?:": ?|=)$',  # the value of some other field
    re.IGNORECASE,
)
_NUMBER_AFTER = re.compile(
    r" ?(?:ms|px|[kmg]i?b|x|more|milli\w+|sec\w*|min\w*|bytes|char\w*|"
    r"(?:\w+ )?(?:pages|assets|nodes|items|files|images|users|results|rows|lines|times|entries))\b",
    re.IGNORECASE,
)
# "a 500" and "getting 500" are statuses, although a round number is usually a quantity.
_ARTICLE_OR_VERB = re.compile(
    r"\b(?:an?|get(?:ting|s)?|got|see(?:ing)?|shows?|einen?|une?) [`*\"']?$", re.I
)
_REASON_PHRASES = {str(status.value): status.phrase.lower() for status in HTTPStatus}

_CODE_SEPARATOR = " / "
# These also occur within one code, as in `I/O error`, so they only separate recognizable codes.
_AMBIGUOUS_SEPARATORS = (
    re.compile(r"[,;|&、，；・／]| (?:or|and|oder|und|ou|et|o|y) "),
    re.compile("/"),
    re.compile(" "),
)
_CUSTOM_CODE = re.compile(r"[1-9](?:\d{2,}|(?i:xx))|[A-Za-z][A-Za-z.-]*+[\d_][\w.-]*+")


def normalize_code(text: str) -> str:
    """Return the stored form: `404` for `HTTP 404` or `404.0`, and a class without its package."""
    code = " ".join(text.split()).strip("`*'\".:")
    if status := re.fullmatch(
        r"(?i:(?:http|error|err|status|code)[ _:-]*)*(\d{3})(?:[.,]0+)?", code
    ):
        return status[1]
    if exception := _EXCEPTION.fullmatch(code):
        return exception["name"]
    if oak := re.fullmatch(r"(?i)oak([a-z]+)(\d{4})", code):
        return code if code.startswith("Oak") else f"Oak{oak[1].capitalize()}{oak[2]}"
    return code.upper() if re.fullmatch(r"[a-z]+[_-]\d+", code) else code


def normalize_code_cell(cell: str) -> str:
    """Return the stored form of a cell of codes: one line, which `split_codes` can split."""
    return _CODE_SEPARATOR.join(filter(None, map(normalize_code, cell.splitlines())))


def split_codes(cell: str) -> list[str]:
    """Return the normalized codes in a result of `normalize_code_cell`, in order."""
    parts = cell.split(_CODE_SEPARATOR)
    for separator in _AMBIGUOUS_SEPARATORS:
        parts = [code for part in parts for code in _split_at_separator(part, separator)]
    return list(dict.fromkeys(filter(None, map(normalize_code, parts))))


def _split_at_separator(text: str, separator: re.Pattern[str]) -> list[str]:
    parts = list(filter(None, map(normalize_code, separator.split(text))))
    return parts if len(parts) > 1 and all(map(contains_code, parts)) else [text]


def contains_code(text: str) -> bool:
    """Return whether `text` has the form of a code, or includes a recognized one."""
    return bool(_CUSTOM_CODE.fullmatch(text) or find_error_codes(text, is_prose=True))


def compute_code_key(code: str) -> str:
    """Return the key that all spellings share, such as `REPL_001`, `repl-001` and `Repl 001`."""
    return re.sub(r"[\W_]", "", normalize_code(code)).lower()


def find_exceptions(text: str) -> list[re.Match[str]]:
    """Return each Java exception in `text`. The group `name` is its class without the package."""
    return list(_EXCEPTION.finditer(text)) if "Exception" in text or "Error" in text else []


def find_product_codes(text: str) -> list[str]:
    return _PRODUCT_CODE.findall(text)


def find_error_codes(text: str, *, is_prose: bool) -> list[str]:
    """Return the product codes, exception classes and statuses in `text`, most specific first."""
    classes = [exception["name"] for exception in reversed(find_exceptions(text))]
    return list(
        dict.fromkeys(
            [*find_product_codes(text), *classes, *find_http_statuses(text, is_prose=is_prose)]
        )
    )


def remove_non_status_numbers(text: str, error_codes: list[str]) -> str:
    """Remove the status-like numbers that are not in `error_codes`, as in `Foo.java:404`."""
    return re.sub(r"\b[45]\d\d+\b", lambda match: match[0] if match[0] in error_codes else "", text)


def find_http_statuses(text: str, *, is_prose: bool) -> Iterator[str]:
    """Yield the HTTP error statuses in `text`, excluding line numbers, ports, times and quantities.

    In a log, the context must identify a number as a status. If `is_prose`, a number is a status
    unless the context identifies it otherwise, except 400 and 500, which are often quantities.
    """
    if is_prose:
        text = re.sub(r"(?<=\b[45]\d\d)[/,](?=[45]\d\d\b)", " or ", text)
    for match in _STATUS_CANDIDATE.finditer(text):
        status = match[0]
        before = text[max(0, match.start() - 30) : match.start()]
        after = text[match.end() : match.end() + 40]
        if status not in _REASON_PHRASES or _NUMBER_AFTER.match(after):
            continue
        if (
            _STATUS_BEFORE.search(before)
            or _STATUS_AFTER.match(after)
            or after.lower().lstrip(" :-(\"'").startswith(_REASON_PHRASES[status])
        ):
            yield status
        elif is_prose and not _NUMBER_BEFORE.search(before):
            is_round = status.endswith("00")
            if (
                not is_round
                or _ARTICLE_OR_VERB.search(before)
                or after[:1].isalpha()
                or len(text) < 6
            ):
                yield status
