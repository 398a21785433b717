"""Terms for scripts whose word boundaries are not marked: Chinese, Japanese, Korean and Thai.

Character n-grams need no dictionary, and match a word wherever it occurs. Each function takes a
run: consecutive characters of one script. Hiragana has no runs, because it writes the particles and
inflections of Japanese, which are stop words.
"""

import re
from itertools import pairwise

from kb.search.keyword.stopwords import CHINESE_PARTICLES, JAPANESE_CHARACTERS, UNSPACED_STOP_WORDS

HAN = "\u3005\u3006\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KATAKANA = "\u30a1-\u30fa\u31f0-\u31ff\uff66-\uff6f\uff71-\uff9d"
KATAKANA_MARKS = "\u30fc-\u30fe\u3099\u309a\uff70\uff9e\uff9f"  # for length, iteration and voicing
HIRAGANA = "\u3041-\u309f"
HANGUL = "\uac00-\ud7af"
THAI = "\u0e01-\u0e3a\u0e40-\u0e4e"
THAI_MARKS = "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e"

UNSPACED_SCRIPTS = HAN + KATAKANA + KATAKANA_MARKS + HIRAGANA + HANGUL + THAI
RUN = re.compile(f"[{HAN}]+|[{KATAKANA}][{KATAKANA}{KATAKANA_MARKS}]*|[{HANGUL}]+|[{THAI}]+")
# Runs of these scripts span several words. A run of katakana or Hangul is one word or compound.
PHRASE_RUN = re.compile(f"[{HAN}]+|[{THAI}]+")
KATAKANA_RUN = re.compile(f"[{KATAKANA}]")

MAX_KATAKANA_CHARS = 40
MIN_KATAKANA_COMPOUND_CHARS = 5
FRAGMENT_PREFIX = "~"  # distinguishes a part of a katakana word from a whole word

_HAN_RUN = re.compile(f"[{HAN}]")
_KANA = re.compile(f"[{HIRAGANA}{KATAKANA}]")
_GRAPHEME = re.compile(f".[{THAI_MARKS}]*")
_STOP_WORD = re.compile("|".join(sorted(UNSPACED_STOP_WORDS, key=len, reverse=True)))
_CHINESE_PARTICLE = re.compile(f"[{CHINESE_PARTICLES}]")


def tokenize_run(run: str) -> tuple[str, ...]:
    """Return the terms under which a normalized `run` is indexed."""
    if KATAKANA_RUN.match(run):
        return _tokenize_katakana(run)
    if len(run) > 1 and _HAN_RUN.match(run):
        return (*_list_bigrams(run), *run)  # a single Han character can be a word
    return tuple(_list_bigrams(run))


def split_query_run(run: str, *, is_japanese: bool) -> list[str]:
    """Return the bigrams of a `PHRASE_RUN`, without stop words. Each counts as one query word."""
    segments = _STOP_WORD.split(run)
    if is_japanese:  # in which Chinese particles are parts of words, such as 完了
        segments = [segment for segment in segments if segment not in JAPANESE_CHARACTERS]
    elif len(run) > 2:
        segments = [part for segment in segments for part in _CHINESE_PARTICLE.split(segment)]
    return [bigram for segment in segments if segment for bigram in _list_bigrams(segment)]


def has_kana(text: str) -> bool:
    return bool(_KANA.search(text))


def stem_katakana(word: str) -> str:
    """Remove the final length mark, which is optional: サーバー and サーバ are one word."""
    return word.removesuffix("ー") if len(word) > 3 else word


def _tokenize_katakana(run: str) -> tuple[str, ...]:
    """Return the whole word, then the fragments by which a compound matches its components.

    The script is phonetic, so its bigrams occur in many unrelated words. Fragments are trigrams,
    and the bigrams at both ends of a compound, which may be words such as ログ.
    """
    word = stem_katakana(run)
    fragments = [word[start : start + 3] for start in range(len(word) - 2)] or [word]
    if len(word) >= MIN_KATAKANA_COMPOUND_CHARS:
        fragments += [word[:2], word[-2:]]
    terms = [word[:MAX_KATAKANA_CHARS], *(FRAGMENT_PREFIX + fragment for fragment in fragments)]
    return tuple(dict.fromkeys(terms))


def _list_bigrams(run: str) -> list[str]:
    graphemes = [grapheme[:3] for grapheme in _GRAPHEME.findall(run)]
    return [first + second for first, second in pairwise(graphemes)] or graphemes
