"""Parsing of a question or a pasted log into a search query, an excerpt and error signatures."""

from dataclasses import dataclass, field

from kb.aem.errors import codes
from kb.aem.logs.summary import ErrorGroup, LogSummary, summarize_log
from kb.aem.url_extraction import extract_urls
from kb.core.errors import InvalidInputError
from kb.core.masking import CpuDeadline, compute_cpu_deadline, mask
from kb.core.text import sanitize_text
from kb.search.keyword.tokenizer import tokenize_text

MAX_PASTE_CHARS = 20 * 2**20
MAX_QUERY_CHARS = 4000
MAX_VERBATIM_CHARS = 300
MAX_EXCERPT_CHARS = 12_000

# Words that occur in reports of any error, and so distinguish none.
ERROR_STOP_WORDS = frozenset(
    tokenize_text(
        "error exception problem issue aem get getting got see seeing seen keep help fix mean idea "
        "anyone someone know going happening wrong cause log logs look hi hello please thanks"
    )
)


@dataclass(frozen=True)
class ErrorSignature:
    """The text and the codes of one error, from a log entry or from the user's description."""

    text: str
    codes: list[str]  # the most specific first
    is_prose: bool


@dataclass(frozen=True)
class ParsedInput:
    """All text in these fields is masked."""

    user_text: str  # the input without its log lines
    query: str  # the search query for the guides
    excerpt: str  # the text that is sent to Claude
    signatures: list[ErrorSignature]  # those of the leading log errors, then that of `user_text`
    logged_urls: list[str] = field(default_factory=list)
    log_text: str = field(default="", repr=False)  # the full input, if it is a log


def parse_input(
    text: str, max_excerpt_chars: int = MAX_EXCERPT_CHARS, cpu_deadline: CpuDeadline | None = None
) -> ParsedInput:
    """Mask `text`, and summarize it if it is a log.

    Raises `InvalidInputError` if `text` exceeds `MAX_PASTE_CHARS`, or if masking passes
    `cpu_deadline`, which defaults to that of `compute_cpu_deadline`.
    """
    if len(text) > MAX_PASTE_CHARS:
        raise InvalidInputError("That is more than 20 MB of text. Send the part around the error.")
    text = mask(sanitize_text(text), cpu_deadline or compute_cpu_deadline()).text
    summary = summarize_log(text)
    if summary is None:
        user_text = _truncate_middle(text, MAX_QUERY_CHARS)
        return ParsedInput(
            user_text=user_text,
            query=user_text,
            excerpt=_truncate_middle(text, max_excerpt_chars),
            signatures=[build_prose_signature(user_text)],
        )
    # Parsing joins wrapped lines and removes ids, which can put a value next to its name.
    signatures = [
        ErrorSignature(mask(group.search_text).text, group.codes, is_prose=False)
        for group in summary.leading_groups
    ]
    user_text = mask(summary.user_text).text
    error_texts = dict.fromkeys(signature.text for signature in signatures)
    query = "\n".join([*error_texts, _remove_stop_words(user_text[:300])]).strip()
    return ParsedInput(
        user_text=user_text,
        query=query or _truncate_middle(text, 500),
        excerpt=mask(_build_excerpt(text, summary, max_excerpt_chars)).text[:max_excerpt_chars],
        signatures=[*signatures, build_prose_signature(user_text)],
        logged_urls=[url for group in summary.leading_groups for url in group.urls],
        log_text=text,
    )


def build_search_query(text: str) -> str:
    """Return the errors of a pasted log as a query, and any other `text` unchanged.

    One short line stays as it is even if it is a log line, since it may match a guide verbatim.
    """
    if len(text) <= MAX_VERBATIM_CHARS and "\n" not in text.strip():
        return text
    parsed_input = parse_input(text)
    return parsed_input.query if parsed_input.log_text else text


def _remove_stop_words(text: str) -> str:
    """Remove words such as "any idea what is wrong", which would dilute the query of a log."""
    return " ".join(word for word in text.split() if set(tokenize_text(word)) - ERROR_STOP_WORDS)


def build_prose_signature(text: str) -> ErrorSignature:
    """URLs are removed first, because /content/errors/404 and /promo/SKU-100 name no error."""
    for url in set(extract_urls(text)):
        text = text.replace(url, " ")
    return ErrorSignature(text, codes.find_error_codes(text, is_prose=True), is_prose=True)


def _build_excerpt(text: str, summary: LogSummary, max_chars: int) -> str:
    if not summary.groups:
        return f"{_truncate_middle(text, max_chars // 4)}\n\n(The log holds no error or warning.)"
    is_verbatim = summary.is_mostly_prose or len(text) <= max_chars // 4
    introduction = (
        _truncate_middle(text, max_chars * 3 // 4)
        if is_verbatim
        else _truncate_middle(summary.user_text, max_chars // 4)
    )
    parts = [introduction, "Problems in the log, the most telling first:"]
    for number, group in enumerate(summary.groups, 1):
        parts.append(_format_error_group(number, group))
        if not is_verbatim:
            parts.append(f"```\n{_truncate_middle(group.excerpt, 1600)}\n```")
    if summary.omitted_count:
        parts.append(f"Other problems are left out ({summary.omitted_count:,}).")
    return "\n\n".join(filter(None, parts))


def _format_error_group(number: int, group: ErrorGroup) -> str:
    count_suffix = f" ({group.count:,} times)" if group.count > 1 else ""
    url_suffix = "".join(f"\n   At: {url[:200]}" for url in group.urls[:1])
    return f"{number}. {group.headline}{count_suffix}{url_suffix}"


def _truncate_middle(text: str, max_chars: int) -> str:
    """Retain the start and the end of `text`, where users write their question."""
    if len(text) <= max_chars:
        return text
    ellipsis = "\n[… shortened …]\n"
    retained_chars = max(0, max_chars - len(ellipsis))
    suffix_chars = retained_chars // 3
    prefix, suffix = text[: retained_chars - suffix_chars], text[len(text) - suffix_chars :]
    return f"{prefix}{ellipsis}{suffix}"[:max_chars]
