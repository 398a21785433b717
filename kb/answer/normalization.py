"""Normalizes a question for its cache key. A doubtful difference is preserved.

Only differences on an allowlist are removed, because case, punctuation and spacing can all be the
subject of a question: `mvn -P`, "for US", "escape ;".
"""

import re

from kb.aem.url_extraction import extract_urls
from kb.answer.common_words import AEM_TERMS, GENERAL_WORDS, KNOWN_WORDS

# A paste is not retyped, and its spacing may matter.
MAX_NORMALIZED_CHARACTERS = 2000

_CODE_BLOCK = re.compile(r"```|~~~|\n[ \t]+\S")
_TOKEN = re.compile(r"""(\s*)((?:"[^"]*"|`[^`]+`|“[^”]*”|(?<!\w)['‘][^'’]*['’](?!\w)|\S)+)""")
_WORD = re.compile(r"[¿¡]?([^\W\d_]+(?:['’/][^\W\d_]+)?)[\u200b\ufeff]*(,|[.?!]*)")
_CODE_SPAN = re.compile(r"`([^`\s]+)`")
_PATH = re.compile(r"/[\w/.:-]*\w")

_ADDRESSEE = r"(?: (?:there|team|all|everyone|folks|guys|bot)\b)"
_GREETING_SEPARATOR = r"(?:\s*(?:[,!👋]|[.:](?=\s)|:wave:)|\s+[-–—](?=\s))"
_GREETING = re.compile(
    rf"(?>(?:(?:(?:hi|hello|hallo|greetings|hey|hiya|howdy|bonjour"
    rf"|good (?:morning|afternoon|evening|day)){_ADDRESSEE}?|please|pls|quick question"
    rf"|(?:can|could) (?:you|someone|anyone) (?:please )?tell me|does anyone know)"
    rf"\b{_GREETING_SEPARATOR}*\s*)+)"
    # "hi" is also a language, and "hello" a common page name.
    r"(?=(?:how|wh(?:at|o|ose|ere|en|y|ich)|can|could|should|do|does|i|we|my|our|the|any\w*"
    r"|(?:is|are) (?:there|it|this|the))\b)",
    re.IGNORECASE,
)
_AEM_TERM = rf"(?:{'|'.join(sorted(AEM_TERMS))})"
_ACKNOWLEDGEMENT = rf"(?:(?:many )?thanks|thank you|thx|please)(?: a lot| in advance|{_ADDRESSEE})?"
# Each pattern's first group is the end of the question, and the rest of the match is removed.
_SUFFIXES = [
    re.compile(pattern + r"\Z", re.IGNORECASE)
    for pattern in (
        # Punctuation attached to a word, number, path or quotation, but not to `\d` or `(ab)`.
        r"""((?<!\S)[\w/][\w/.:'’%-]*\w|\w["`”])(?:[?!。？！]+|\.|\.\.\.|…)""",
        # Detached punctuation, emoji and bare thanks can be the subject: "escape ?".
        rf"(\b(?:an?|in) {_AEM_TERM})\s+(?:[?!]+|{_ACKNOWLEDGEMENT})",
        rf"(\b(?:the|my|our) {_AEM_TERM})\s+(?:\?|please|thx)",
        rf"""([\w"`”)][?!….]*)(?:(?<=[?!…])\s*|(?<=\.)\s+|,\s+){_ACKNOWLEDGEMENT}""",
        rf"(\w)(?: [-–—] {_ACKNOWLEDGEMENT}| \(please\)[?!.]?)",
        rf"(\b{_ACKNOWLEDGEMENT}|\w[?!.])\s*(?:[🙏🙂😊]+|:(?:pray|smile|slightly_smiling_face):)",
    )
]
# A final "?" may be a quantifier or a wildcard: in `https?`, or in a question about a pattern.
_LITERAL_QUESTION_MARK = re.compile(
    r"\b(?:https|(?:reg(?:exp?|ular expression)|pattern|match|glob(?!al)|wildcard|quantifier)"
    r"\w*+.+)\?[?!]*\Z",
    re.IGNORECASE | re.DOTALL,
)
_CONTRACTIONS = {
    "i'm": "i am",
    "i've": "i have",
    "we're": "we are",
    "what's": "what is",
    "where's": "where is",
    "can't": "cannot",
    "don't": "do not",
    "doesn't": "does not",
    "isn't": "is not",
    "won't": "will not",
}
_BEFORE_PRONOUN_I = {"", "am", "can", "cannot", "could", "did", "do", "if", "should", "when"}
# "Site A" and "pattern A" are names.
_BEFORE_ARTICLE_A = {"add", "create", "delete", "edit", "move", "publish", "start", "unpublish"}
# After an unknown word these introduce a value, whose case can matter: "wcmmode set to EDIT".
_BEFORE_VALUE = {"as", "is", "to", "was"}
_CLAUSE_START = r"(?:how|wh(?:at|o|ere|en|y|ich)|but|exactly)\b"
_COMMA_BEFORE_CLAUSE = re.compile(rf"(?<=[^\W\d_]{{2}}),(?= {_CLAUSE_START})")
_SPACE_BEFORE_QUESTION_MARK = re.compile(r"(?<=[^\W\d_]{2}) (?=\? (?:How|Why|how|why)\b)")


def normalize_question(question: str) -> str:
    if len(question) > MAX_NORMALIZED_CHARACTERS or _CODE_BLOCK.search(question.strip()):
        return question
    text = question.strip()
    if greeting := _GREETING.match(text):
        text = text[greeting.end() :]
    text = _collapse_whitespace(text)
    while (stripped := _remove_suffix(text)) != text:
        text = stripped
    return _lowercase_known_words(_SPACE_BEFORE_QUESTION_MARK.sub("", text))


def _collapse_whitespace(text: str) -> str:
    """Collapse whitespace between two words. Beside code, a line break or a tab is syntax."""
    parts: list[str] = []
    for space, token in _TOKEN.findall(text):
        is_between_words = parts and _WORD.fullmatch(parts[-1]) and _WORD.fullmatch(token)
        parts += [" " if is_between_words else space, token]
    return "".join(parts)


def _remove_suffix(text: str) -> str:
    if _LITERAL_QUESTION_MARK.search(text):
        return text
    for pattern in _SUFFIXES:
        if match := pattern.search(text):
            return text[: match.end(1)]
    return text


def _lowercase_known_words(text: str) -> str:
    """Lowercase known words that follow a known word or start a sentence.

    After any other token a word may be a name or an argument: "named Page", `-P Publish`.
    """
    is_upper_case = text.isupper()
    parts: list[str] = []
    previous_word: str | None = ""  # "" at the start of a sentence, None after an unknown token
    has_unknown_token = False
    is_in_asset_path = False  # an asset's name may contain spaces
    for space, token in _TOKEN.findall(text):
        match = None if is_in_asset_path else _WORD.fullmatch(token)
        word = _lowercase_known_word(match[1], previous_word, is_upper_case) if match else None
        if match and word:
            token = word + match[2]
        elif (span := _CODE_SPAN.fullmatch(token)) and _is_plain_in_code_span(span[1]):
            token, word = span[1], span[1] if span[1] in AEM_TERMS else None
        parts += [space, token]
        has_unknown_token |= word is None
        if has_unknown_token and word in _BEFORE_VALUE:
            word = None
        previous_word = "" if match and match[2] else word
        is_in_asset_path |= "/dam/" in token
    return _COMMA_BEFORE_CLAUSE.sub("", "".join(parts))


def _is_plain_in_code_span(content: str) -> bool:
    return content in AEM_TERMS or bool(_PATH.fullmatch(content))


def _lowercase_known_word(word: str, previous_word: str | None, is_upper_case: bool) -> str | None:
    """Return a known `word` in lower case, or None if it must stay as typed."""
    lower = word.lower().replace("’", "'")
    if lower in _CONTRACTIONS:
        return _CONTRACTIONS[lower]
    if lower not in KNOWN_WORDS:
        return None
    if word == lower:
        return lower
    if previous_word is None:
        return None
    if len(word) == 1:
        is_pronoun = word == "I" and previous_word in _BEFORE_PRONOUN_I
        is_article = word == "A" and previous_word in _BEFORE_ARTICLE_A
        return lower if is_pronoun or is_article else None
    if word == lower.capitalize():
        return lower
    is_foldable = lower in AEM_TERMS or (is_upper_case and lower in GENERAL_WORDS)
    return lower if word.isupper() and is_foldable else None


def remove_urls(text: str) -> str:
    """Return `text` with a space in place of each URL and absolute path."""
    for url in sorted(set(extract_urls(text)), key=len, reverse=True):
        text = text.replace(url, " ")
    return text
