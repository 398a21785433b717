"""Tokenization for the keyword index.

A word yields its stem. A compound such as `cq:lastModified` or `/content/dam/site` yields the whole
compound, each pair of adjacent parts, each part, and each camel-case part. Chinese, Japanese,
Korean and Thai yield character n-grams; see `unspaced_scripts`.
"""

import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import Stemmer

from kb.core.text import normalize_unicode
from kb.search.keyword import unspaced_scripts
from kb.search.keyword.stopwords import STOP_WORDS
from kb.search.keyword.unspaced_scripts import KATAKANA_RUN, PHRASE_RUN, RUN, UNSPACED_SCRIPTS

MAX_TERM_CHARS = 80

LETTERS = rf"[^\W_{UNSPACED_SCRIPTS}]+"
# The lookahead lets the pattern skip punctuation and spaces quickly.
WORD = re.compile(rf"(?=[^\0-/:-@])(?:{LETTERS}(?:[./:_$@-]{{1,2}}{LETTERS})*|{RUN.pattern})")
SEPARATOR = re.compile(r"(?<!\d)\.|\.(?!\d)|[/:_$@-]")  # 6.5 is one part
CAMEL_CASE_BOUNDARY = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})(?=\d)"
)
ACCENT = re.compile("[\u0300-\u036f\u00ad\u200b]")  # and invisible breaks inside a word

# Chunks contain only absolute links, so `handlers[name](event)` is text.
LINK = re.compile(r"\[([^\[\]\n]*)\]\(\w++:[^()\n]*\)(?:\{[^{}\n]*\})?")
# Two patterns, since one that starts with a literal is much faster than an alternation.
LINE_MARKERS = re.compile(r"\n[ \t>]*+(?:#{1,6} )?")
DASHES = re.compile("---+")

_stemmers = threading.local()  # a stemmer has state, so each thread needs its own


def strip_markdown(markdown: str) -> str:
    """Return the visible text of `markdown`, without link targets and formatting characters."""
    text = DASHES.sub(" ", LINE_MARKERS.sub(" ", "\n" + LINK.sub(r"\1", markdown)))
    for delimiter in "*`|\\":
        text = text.replace(delimiter, " ")
    return " ".join(text.split())


def normalize_for_search(text: str) -> str:
    """Remove accents, and replace ligatures and full-width forms with plain letters."""
    if text.isascii():
        return text
    return normalize_unicode("NFC", ACCENT.sub("", normalize_unicode("NFKD", text)))


def tokenize_text(text: str) -> list[str]:
    """Return the terms of `text` in order, including repetitions."""
    return [
        term for word in WORD.findall(normalize_for_search(text)) for term in tokenize_word(word)
    ]


def tokenize_query(text: str) -> dict[str, tuple[str, ...]]:
    """Map each word of `text` to its terms, omitting words without any, such as stop words."""
    text = normalize_for_search(text)
    is_japanese = unspaced_scripts.has_kana(text)
    terms_by_word: dict[str, tuple[str, ...]] = {}
    for word in WORD.findall(text):
        if PHRASE_RUN.match(word):
            bigrams = unspaced_scripts.split_query_run(word, is_japanese=is_japanese)
            terms_by_word |= {bigram: (bigram,) for bigram in bigrams}
        elif word not in STOP_WORDS and (terms := tokenize_word(word)):
            terms_by_word[word] = terms
    return terms_by_word


@lru_cache(maxsize=50_000)
def tokenize_word(word: str) -> tuple[str, ...]:
    """Return the terms of a normalized `word`; that of the whole word comes first."""
    if RUN.match(word):
        return unspaced_scripts.tokenize_run(word)
    parts = [part for part in SEPARATOR.split(word) if part]
    pairs = [first + second for first, second in pairwise(parts)]
    subwords = [subword for part in parts for subword in CAMEL_CASE_BOUNDARY.split(part)]
    forms = (form.casefold() for form in ["".join(parts), *pairs, *parts, *subwords])
    words = [form for form in forms if form not in STOP_WORDS and len(form) <= MAX_TERM_CHARS]
    return tuple(dict.fromkeys(stem_words(words)))


def stem_words(words: list[str]) -> list[str]:
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", maxCacheSize=0)
    stems: list[str] = _stemmers.english.stemWords(words)
    return stems


def find_match_spans(text: str, words: Iterable[str]) -> list[tuple[int, int]]:
    """Return the offsets of the parts of `text` that match the query `words`, in order."""
    terms_by_word = tokenize_query(" ".join(words))
    terms = {term for word_terms in terms_by_word.values() for term in word_terms}
    katakana_stems = [terms_by_word[word][0] for word in terms_by_word if KATAKANA_RUN.match(word)]
    spans: list[tuple[int, int]] = []
    for match in WORD.finditer(text):
        if PHRASE_RUN.match(match[0]):
            spans += _find_ngram_spans(match, filter(PHRASE_RUN.match, terms))
        elif KATAKANA_RUN.match(match[0]):
            # A common fragment is not enough: キャッシュ is not in ダッシュボード.
            stem = tokenize_text(match[0])[0]
            if any(stem in query_stem or query_stem in stem for query_stem in katakana_stems):
                spans.append(match.span())
        elif not terms.isdisjoint(tokenize_text(match[0])):
            spans.append(match.span())
    return spans


def _find_ngram_spans(run: re.Match[str], ngrams: Iterable[str]) -> list[tuple[int, int]]:
    """Return the offsets of `ngrams` in `run`. Overlapping and adjacent ones are merged."""
    is_matched = bytearray(len(run[0]))
    for ngram in ngrams:
        for match in re.finditer(re.escape(ngram), run[0]):
            is_matched[match.start() : match.end()] = b"\1" * len(ngram)
    return [
        (run.start() + match.start(), run.start() + match.end())
        for match in re.finditer(b"\1+", is_matched)
    ]
