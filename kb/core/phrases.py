"""Regular expression fragments for finding names in a text in one of the `LANGUAGES`.

They match the output of `normalize_phrase`, with `re.IGNORECASE`.
"""

import re

from kb.core.text import normalize_unicode

LANGUAGES = ("en", "de", "fr", "es", "ja", "zh")

# `\b` does not separate a Latin word from the Japanese text around it.
WORD_START = r"(?<![a-z\d])"
WORD_END = r"(?![a-z\d])"
ARTICLE = r"(?:the|our|my|your|der|die|das|dem|den|unser\w{0,2}|le|la|l'|notre|nos|el|nuestr[oa]s?)"
PREPOSITION = r"(?:on|in|for|with|under|auf|im|fur|mit|unter|bei|sur|dans|pour|avec|en|para|con)"
NEGATION = (
    r"(?:not|non|no|instead of|rather than|other than|except|nicht|kein\w{0,2}|statt|anstatt"
    r"|pas|au lieu de|en vez de|en lugar de)"
)
# Matches after a name that ends its noun phrase: "on cloud it fails", but not "on cloud storage".
PHRASE_END = (
    r"(?= ?(?:$|[^a-z\d /-]|[/-] )| (?:and|or|but|so|if|when|as|because|since|after|i|we|you|it"
    r"|is|isn|are|was|has|do|does|doesn|can|how|what|where|why|which|who|the|a|an|my|our|to|from"
    r"|in|on|for|with|without|via|using|not|no|now|only|too|here|still|again|today|please|instead"
    r"|und|oder|aber|wie|ist|nicht|kein|keine|der|die|das|den|dem|ein|eine|einen|et|ou|mais|est"
    rf"|ne|le|la|les|pas|comment|y|o|pero|el|es|como){WORD_END})"
)

_MAX_TEXT_CHARS = 4000
_URL_OR_PATH = re.compile(r"https?://[!-~]+|(?<![A-Za-z\d. ])/[!-~]+|(?<= )/\w[!-~]*")
_ACCENT = re.compile("[\u0300-\u036f]")
_MARKUP = re.compile(r"[*`~]|(?<!\w)_|_(?!\w)")


def normalize_phrase(text: str) -> str:
    """Return the start of `text` without URLs, paths, accents, emphasis and full-width forms.

    Case and line breaks are preserved.
    """
    text = _ACCENT.sub("", normalize_unicode("NFKD", text[:_MAX_TEXT_CHARS]))
    text = _MARKUP.sub("", _URL_OR_PATH.sub("…", normalize_unicode("NFC", text)))
    return re.sub(r"[^\S\n]+", " ", re.sub("[‐-―]", "-", text.replace("’", "'"))).strip()
