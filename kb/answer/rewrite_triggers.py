"""Decides, without a model call, whether a question is rewritten before it is searched."""

import re

from kb.aem.logs.summary import summarize_log
from kb.answer.language_detection import is_foreign, remove_quotations
from kb.answer.normalization import remove_urls
from kb.search.keyword.tokenizer import tokenize_text

MAX_INSPECTED_CHARACTERS = 2000
MIN_TERMS_AFTER_BACK_REFERENCE = 4

_INTERROGATIVES = (
    r"(?:how|what|where|when|why|which|who|whom|whose)(?:['’]?s)?"
    r"|(?:can|could|should|do|does|did|is|are|will|must|may) "
    r"(?:i|we|you|there|the|my|our|a|an|anyone|someone)"
    r"|w(?:ie|as|o|ann|arum|er|en|em|elche[mnrs]?)|(?:kann|darf|muss) (?:ich|man)|gibt es"
    r"|comment|où|quand|pourquoi|qui|quel(?:le)?s?|combien|est-ce"
    r"|¿?(?:cómo|qué|dónde|cuándo|quién|cuál|cuánto|por qué)"
)
_CONJUNCTIONS = r"and|also|plus|as well as|und|außerdem|et|aussi|y|además"
# After a comma, "which" and "who" usually start a relative clause.
_QUESTION_START = re.compile(
    rf"(?:^|^(?:on|for|in) [^,]++, ++|[,:] ++(?!which|who))(?P<word>{_INTERROGATIVES})\b", re.I
)
_PART_BOUNDARY = re.compile(
    rf"""
      (?<=[?？]) | \n | (?<=[.!;])\s | (?<=[。！]) | (?<!\S)\(?[1-9a-d]\)
    | (?:\b(?:{_CONJUNCTIONS})\b|[&+]) [\s,]++ (?=(?-x:{_INTERROGATIVES})\b)
    | (?:また|それと|それから|あと)、
    """,
    re.I | re.VERBOSE,
)
# A sentence that opens with one of these is a part, even if it is no question.
_NEW_TOPIC = re.compile(
    r"\W*+(?:and )?(?:also|separately|secondly|unrelated|another question)\b", re.I
)
_LEADING_CONNECTIVES = re.compile(
    rf"^(?>[\W\d]++|(?:{_CONJUNCTIONS}|oh|so|btw|first|second|then|hi|hey|hello)\b)*+", re.I
)
# A part with one of these continues the previous topic: "What is MSM, and how do I set it up?"
_BACK_REFERENCE = re.compile(
    r"\b(?:it|its|this|that|they|them|those|these|one|so|instead|otherwise|or not|das|cela|eso)\b",
    re.I,
)
# Terms of a closing question that has no topic of its own, such as "Any idea what went wrong?"
_GENERIC_TERMS = frozenset(
    tokenize_text(
        "advice best cause check correct expected explain fix go happen happening help idea know "
        "known look mean missing next normal now option problem issue error right see seen solve "
        "start step suggestion use think thought wrong work workaround went quick question"
    )
)


def needs_rewrite(text: str, language: str) -> bool:
    """Whether `text` has several parts or is not in `language`, and is not a log."""
    prose = remove_urls(text[:MAX_INSPECTED_CHARACTERS])
    is_candidate = is_foreign(prose, language) or len(list_parts(prose)) > 1
    return is_candidate and summarize_log(text) is None


def list_parts(text: str) -> list[str]:
    """Return the questions in `text` that each have a topic of their own, without background."""
    parts: list[str] = []
    previous_terms = set(_GENERIC_TERMS)
    for clause in _PART_BOUNDARY.split(remove_quotations(text[:MAX_INSPECTED_CHARACTERS])):
        is_new_topic = parts and _NEW_TOPIC.match(clause)
        clause = _LEADING_CONNECTIVES.sub("", clause).rstrip()
        start = _QUESTION_START.search(clause)
        if not (start or is_new_topic or clause.endswith(("?", "？", "か。"))):
            continue
        part = clause[start.start("word") :] if start else clause
        new_terms = set(tokenize_text(part)) - previous_terms
        is_continuation = parts and _BACK_REFERENCE.search(part)
        if len(new_terms) >= (MIN_TERMS_AFTER_BACK_REFERENCE if is_continuation else 1):
            parts.append(part)
            previous_terms |= new_terms
    return parts
