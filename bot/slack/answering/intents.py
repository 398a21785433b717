"""Classification of a message's text by pattern. These functions do no I/O."""

import re
from typing import Literal

from kb.answer.acknowledgements import has_question_mark, is_greeting_or_acknowledgement

Intent = Literal["help", "owner", "error", "search", "question"]

MIN_QUESTION_CHARACTERS = 8

_HELP = re.compile(r"(?:help|hi|hello|hey|owner|error|search)?[\s.!?]*", re.I)
# A path or URL, or a few words that may name a page.
_OWNER = re.compile(r"owner\s+((?=\S*/)\S+|[^\s/,?][^\n/,?]{0,79})", re.I)
# A code has a digit or an underscore, or is the name of a class. "error handling" is a topic.
_ERROR = re.compile(r"error\s+`?(?=\S*(?:[\d_]|\B(?:exception|error)\b))(\S+?)[`.]?", re.I)
_SEARCH = re.compile(r"search\s+(?:for\s+)?([^?\n]+)", re.I)
# "search is broken on my site" reports a problem with search.
_PROBLEM_REPORT = re.compile(
    r"\b(?:is|are|was|were|does|did|has|cannot|\w+n['’]t|why|my|our|since|anymore"
    r"|returns|shows|finds|gives|fails|failed|stopped|keeps|broke|broken)\b"
    r"|^not\b|\b(?:not|no longer) (?:work\w*|\w+ing)\b",
    re.I,
)


def classify_intent(text: str) -> tuple[Intent, str]:
    """Return the intent of `text`, which must have no options, and the intent's argument."""
    if _HELP.fullmatch(text):
        return "help", ""
    if owner := _OWNER.fullmatch(text):
        return "owner", owner[1]
    if len(text) < 300 and (error := _ERROR.fullmatch(text)):
        return "error", error[1]
    if (search := _SEARCH.fullmatch(text)) and not _PROBLEM_REPORT.search(search[1]):
        return "search", search[1]
    return "question", text


def can_be_question(text: str) -> bool:
    """Return whether a message that does not address the bot is worth storing for triage."""
    return not is_greeting_or_acknowledgement(text) and (
        len(text) >= MIN_QUESTION_CHARACTERS or not text.isascii() or has_question_mark(text)
    )
