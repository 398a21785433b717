"""The language of a question or a guide, by its function words and its letters.

Character statistics come last, because they misidentify terse English, tables and code.
"""

import re
from collections.abc import Sequence

from kb.answer.common_words import AEM_TERMS
from kb.core.language import ENGLISH, detect_language
from kb.search.keyword import stopwords
from kb.search.keyword.tokenizer import normalize_for_search
from kb.search.keyword.unspaced_scripts import UNSPACED_SCRIPTS

MIN_FUNCTION_WORD_RATIO = 0.2
DECISIVE_WORD_COUNT = 2  # of function words, in a text of any length
MIN_DETECTABLE_WORDS = 5  # with fewer, character statistics take typos for another language
MIN_NON_ENGLISH_WORD_RATIO = 0.1

# Function words identify a language despite typos and jargon, unless another language has them.
_AMBIGUOUS_WORDS = frozenset(
    "a also am an as au d de do du en es im in m me on ou qu s so t tu was will".split()  # noqa: SIM905
)
_FUNCTION_WORDS = {
    language: frozenset(words.split()) - _AMBIGUOUS_WORDS
    for language, words in {
        ENGLISH: stopwords.ENGLISH,
        "de": f"{stopwords.GERMAN} kein keine nicht",
        "fr": f"{stopwords.FRENCH} ne pas",
        "es": f"{stopwords.SPANISH} al del los",
        "it": "alla che chi cosa della delle di dove gli nella perche posso quando sono una",
        "nl": "een het hoe ik kan mijn niet voor waar waarom wat wordt zijn",
        "pt": "como nao onde posso quem uma",
    }.items()
}
_QUOTED_TEXT = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`|\"[^\"\n]*\"|“[^“”\n]*”|「[^「」\n]*」", re.S
)
_UNSPACED_RUN = re.compile(rf"[{UNSPACED_SCRIPTS}]+")
# A digit, an inner capital or inner punctuation, as in an error code, a class or an emoji's name.
_IDENTIFIER = re.compile(r"\d|[a-z][A-Z]|\w[._:/@=]\w|^[@#:]\w")
_LATIN_LETTER = re.compile("[A-Za-z]")
_ELISION = re.compile(r"(?:[cdjln]|qu)'\w{3}")
_WORD = re.compile(r"[^\W\d_]+(?:'\w+)?")


def is_foreign(question: str, language: str) -> bool:
    """Whether the user's own words in `question` are in another language than `language`."""
    words = _list_own_words(question)
    counts = _count_function_words(words)
    best_count = max(counts.values())
    if best_count and best_count >= min(DECISIVE_WORD_COUNT, MIN_FUNCTION_WORD_RATIO * len(words)):
        if language in counts:
            return counts[language] < best_count
    elif language == ENGLISH:
        # A capitalized word may be a name, such as Müller, unless it starts the question.
        first_words = [word.lower() for word in words[:1] if not counts[ENGLISH]]
        return any(map(_is_non_english, [*first_words, *words]))
    elif counts.get(language) or not (
        len(words) >= MIN_DETECTABLE_WORDS or any(map(_UNSPACED_RUN.match, words))
    ):
        return False
    return detect_language(" ".join(words)) not in (language, None)


def detect_guide_language(text: str) -> str:
    """Return the ISO 639 code of the language of `text`. Code and tables count as English."""
    words = _list_own_words(text)
    if sum(map(_is_non_english, words)) > MIN_NON_ENGLISH_WORD_RATIO * len(words):
        return detect_language(" ".join(words)) or ENGLISH
    counts = _count_function_words(words)
    language = max(counts, key=counts.__getitem__)
    return language if counts[language] >= DECISIVE_WORD_COUNT else ENGLISH


def remove_quotations(text: str) -> str:
    """Return `text` with a space in place of each quotation, code span and code block."""
    return _QUOTED_TEXT.sub(" ", text)


def _count_function_words(words: Sequence[str]) -> dict[str, int]:
    """Among words in lower case, one in upper case is an abbreviation, such as MIT or LA."""
    has_lower_case = not all(map(str.isupper, words))
    folded_words = [
        normalize_for_search(word).lower().partition("'")[0]
        for word in words
        if not (has_lower_case and len(word) > 1 and word.isupper())
    ]
    return {
        language: sum(word in function_words for word in folded_words)
        for language, function_words in _FUNCTION_WORDS.items()
    }


def _is_non_english(word: str) -> bool:
    """A capitalized `word` counts only if it has no Latin letter, because it may be a name."""
    if word[0].islower():
        return not word.isascii() or bool(_ELISION.match(word))
    return not _LATIN_LETTER.search(normalize_for_search(word))


def _list_own_words(text: str) -> list[str]:
    """Omit quotations, code, identifiers, and AEM's terms, which every language borrows."""
    tokens = _UNSPACED_RUN.sub(r" \g<0> ", remove_quotations(text)).replace("’", "'").split()
    words = (
        word for token in tokens if not _IDENTIFIER.search(token) for word in _WORD.findall(token)
    )
    return [word for word in words if word.lower() not in AEM_TERMS]
