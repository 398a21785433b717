"""The vocabulary of problem reports, which distinguishes them from requests for instructions."""

import re
from typing import Literal

from kb.aem.errors.input_parser import ERROR_STOP_WORDS
from kb.core.masking import MARKER
from kb.search.keyword.tokenizer import tokenize_query, tokenize_text
from kb.search.keyword.unspaced_scripts import KATAKANA_RUN, RUN

MAX_TOPIC_WORDS = 3  # "replication agents" names a topic, and reports nothing

# Each line is one symptom. A runbook's title and a user's report rarely use the same word for it.
_SYMPTOM_SYNONYMS = """
    old stale outdated previous obsolete
    visible show shown see seen display appear
    missing gone disappear vanish invisible lost
    stuck blocked pending hang waiting stalled
    slow sluggish lag freeze frozen
    fail failure broken break broke crash
    denied forbidden refused rejected unauthorized
    blank empty
    blurry fuzzy pixelated
    wrong incorrect
    deleted removed erased
    login signin logon
    image picture photo
"""
_CANONICAL_TERMS = {
    term: tokenize_text(line)[0]
    for line in _SYMPTOM_SYNONYMS.strip().splitlines()
    for term in tokenize_text(line)
}
_IGNORED_TERMS = (ERROR_STOP_WORDS | {"no", "not"}) - _CANONICAL_TERMS.keys()

_FAILURE_WORDS = re.compile(
    r"n['’]t\b|\b(?:no|not|never|nothing|cannot|cant|wont|doesnt|isnt|unable|why|still|errors?"
    r"|fail\w*|broke\w*|stuck|block(?:ed|s)|hang\w*|denied|forbidden|missing|gone|disappear\w*"
    r"|blank|empty|slow\w*|crash\w*|time[sd]? ?outs?|stale|outdated|wrong|problems?|issues?|keeps"
    r"|locked|gr[ae]yed|invalid|unavailable|pending|refus\w+|reject\w+|fix"
    r"|any ideas?"
    r"|nicht|kein\w*|fehler\w*|warum|pas|erreur|pourquoi|toujours|sigue|todavía)\b"
    r"|ない|ません|エラー|失敗|まま|无法|不能|不了|怎么办|失败|错误|报错",
    re.IGNORECASE,
)
_INSTRUCTION_REQUEST = re.compile(
    r"\b(?:how (?:to|do|does|can|should|would|many|much)|(?:can|could|should|may) (?:i|we)"
    r"|where (?:do|can|is|are)|what(?:['’]?s| is| are| do| does)|(?:is|are) there|which|who"
    r"|(?:i|we)(?: want| need| would like|['’]d like)"
    r"|steps (?:to|for)|best (?:way|practices?)"
    r"|wie|wo|was ist|comment (?:\w+(?:er|ir|re)|puis|faire)|cómo|dónde)\b"
    r"|^\s*(?:can|could|does|do|is|are|will|should)\b"  # a yes-or-no question
    r"|^\s*(?:please )?(?:explain|describe|list|(?:tell|show|give) me)\b"
    r"|^\s*(?:please )?(?:add|change|configure|copy|create|delete|edit|enable|make|move|publish"
    r"|remove|rename|restore|schedule|set up|translate|update|upload) (?:an?|the|my|our)\b"
    r"|方法|手順|どうやって|とは|いくつ|如何|怎么(?!办)|怎样",
    re.IGNORECASE,
)
# These follow a report, and ask for no particular procedure.
_HELP_REQUEST = re.compile(
    r"\b(?:what (?:do|should|can) (?:i|we) do"
    r"|how (?:to|(?:do|can) (?:i|we)) (?:fix|solve) (?:it|this)"
    r"|(?:can|could) (?:you|someone|anyone) (?:please )?(?:help|look|check)"
    r"|what(?:['’]?s| is) (?:wrong|going on|happening)|is (?:this|that) (?:normal|expected))\b",
    re.IGNORECASE,
)
_LINKING_VERB = re.compile(r"\b(?:is|are|was|were|be)\b", re.IGNORECASE)
_CONDITION = re.compile(r"\w (?:when|if|in case|runbook)\b", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[.!?,;:](?!\S)|[\n。、，？！]")

QuestionKind = Literal["report", "ambiguous", "request"]


def extract_index_terms(text: str) -> set[str]:
    """Return the terms that `text` contains, with one term for all synonyms of a symptom."""
    return {_CANONICAL_TERMS.get(term, term) for term in tokenize_text(MARKER.sub(" ", text))}


def weigh_query_terms(text: str) -> dict[str, float]:
    """Return the terms of a question or a title. A katakana word's fragments share a weight."""
    return {
        _CANONICAL_TERMS.get(term, term): 1 / len(terms) if KATAKANA_RUN.match(word) else 1
        for word, terms in tokenize_query(MARKER.sub(" ", text)).items()
        for term in terms
        if term not in _IGNORED_TERMS
    }


def is_task_request_for_failure(question: str, title: str) -> bool:
    """Return whether `question` asks about a normal task, whereas `title` describes a failure.

    "How do I upload a PDF?" nearly repeats "PDF upload is rejected", which does not answer it.
    """
    return (
        bool(_FAILURE_WORDS.search(title) or _LINKING_VERB.search(title))
        and classify_question(question) == "request"
        and not _CONDITION.search(question)
    )


def classify_question(text: str) -> QuestionKind:
    """Return whether `text` reports something, asks for instructions, or may do either.

    A report needs no failure word: "my manager sees last week's text".
    """
    clauses = _CLAUSE_END.split(_HELP_REQUEST.sub(".", text))
    requests = [clause for clause in clauses if _INSTRUCTION_REQUEST.search(clause)]
    if any(_FAILURE_WORDS.search(clause) for clause in clauses if clause not in requests):
        return "report"
    if requests:
        return "ambiguous" if any(map(_FAILURE_WORDS.search, requests)) else "request"
    word_count = len(tokenize_query(text) if RUN.search(text) else text.split())
    return "ambiguous" if word_count <= MAX_TOPIC_WORDS else "report"
