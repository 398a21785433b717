"""The search options that apply to a stored question."""

import re

from kb.answer.question_log import StoredQuestion
from kb.helpdesk.preferences import get_default_mode
from kb.search.options import Options
from kb.search.service import SearchService
from kb.storage.database import Database

_SEARCH_BEFORE_OPTION = re.compile(r"search\s+(?=\w+:\S)", re.I)


def is_written_for_bot(question: StoredQuestion) -> bool:
    """Return False for a message written for people, which contains no options or lookups."""
    return question.entry_point not in ("shortcut", "auto")


def resolve_options(
    database: Database, search: SearchService, question: StoredQuestion
) -> tuple[str, Options]:
    """Return the question's text without its options, and the options.

    A rerun keeps its stored options. Otherwise typed options override the user's default mode.
    Raises `InvalidInputError` for an invalid option.
    """
    # Options are parsed here, and not again by `AnswerService`, because a lookup such as
    # `top:3 search workflows` is recognized only without them and never reaches that service.
    text = question.text or ""
    if question.options:
        return text, question.options
    with database.connect() as connection:
        defaults = Options(mode=get_default_mode(connection, question.user_id or ""))
    if not is_written_for_bot(question):
        return text, defaults
    start = match.end() if (match := _SEARCH_BEFORE_OPTION.match(text)) else 0
    query, options = search.parse_query(text[start:], defaults)
    return text[:start] + query, options
