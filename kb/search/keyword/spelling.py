"""Spelling correction against the vocabulary of the knowledge base."""

import re
from collections.abc import Callable, Container, Mapping
from string import ascii_lowercase

from kb.search.keyword.tokenizer import stem_words
from kb.search.keyword.unspaced_scripts import RUN
from kb.search.query import Query

MAX_QUERY_WORDS = 12  # a longer query has enough valid words, and its unknown ones are often names
MAX_TYPOS = 4
CORRECTABLE_WORD = re.compile(r"[A-Za-z][a-z]{3,19}")


def correct_spelling(
    query: Query,
    vocabulary: Container[str],
    get_document_frequencies: Callable[[set[str]], Mapping[str, int]],
) -> dict[str, str]:
    """Map each word that is not in `vocabulary` to the most frequent word at edit distance 1.

    `get_document_frequencies` is called at most once, and must omit terms that are not indexed.
    """
    # Many n-grams of a correct Chinese or Japanese text are unknown, so they are not counted.
    words = [word for word in query.terms_by_word if not RUN.match(word)]
    unknown_words = [word for word in words if query.terms_by_word[word][0] not in vocabulary]
    # Only a word with accents differs from the typed text. If it is unknown, the query is in
    # another language than the guides: "página" is not a typo for "paging", nor "bien" for "bin".
    if any(word.islower() and word not in query.text for word in unknown_words):
        return {}
    misspellings = [word for word in unknown_words if CORRECTABLE_WORD.fullmatch(word)]
    word_count = len(words)
    if not misspellings or len(misspellings) > MAX_TYPOS or word_count > MAX_QUERY_WORDS:
        return {}
    edits = {word: _generate_edit_candidates(word.lower()) for word in misspellings}
    frequencies = get_document_frequencies(set().union(*edits.values()))
    corrections = {
        word: edits_by_stem[max(indexed_stems, key=frequencies.__getitem__)]
        for word, edits_by_stem in edits.items()
        if (indexed_stems := [stem for stem in edits_by_stem if stem in frequencies])
    }
    # If a third of the words remains unknown, the query is off-topic: "lunch" is not "launch".
    is_off_topic = 3 * (len(unknown_words) - len(corrections)) >= word_count
    return {} if is_off_topic else corrections


def _generate_edit_candidates(word: str) -> dict[str, str]:
    """Return the words at edit distance 1, by stem.

    The first letter is rarely mistyped, so it is only ever transposed.
    """
    splits = [(word[:index], word[index:]) for index in range(1, len(word) + 1)]
    transpositions = [head + tail[1::-1] + tail[2:] for head, tail in [("", word), *splits]]
    deletions = [head + tail[1:] for head, tail in splits]
    insertions = [head + letter + tail for head, tail in splits for letter in ascii_lowercase]
    replacements = [head + letter + tail[1:] for head, tail in splits for letter in ascii_lowercase]
    edits = replacements + insertions + deletions + transpositions  # per stem, the last one wins
    return dict(zip(stem_words(edits), edits, strict=True))
