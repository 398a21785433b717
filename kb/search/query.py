"""Parsing of a search query. Quotes mark a phrase; no other character is an operator."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from kb.core.errors import InvalidInputError
from kb.core.i18n import _
from kb.core.masking import MARKER, mask_line
from kb.search.keyword.tokenizer import WORD, normalize_for_search, tokenize_query

MAX_QUERY_CHARS = 2000
MAX_EXACT_MATCH_TERMS = 4
COMPOUND_PART_WEIGHT = 0.5  # relative to the weight of the whole compound

CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff]")
QUOTED_PHRASE = re.compile(r'["“„«`]([^"“”„«»`]{2,200})["“”»`]')
# Distinguishes an identifier from an ordinary word, and from a name such as WordPress.
IDENTIFIER = re.compile(
    r"(?=.{6})(?=.*[^\W\d_]{2})"
    r"(?:.*[_:/.$@]|.*[^\W\d_]-?\d\d|[a-z]+[A-Z]|(?=.{12}).*[a-z][A-Z])"
)


@dataclass(frozen=True)
class Query:
    text: str
    terms_by_word: dict[str, tuple[str, ...]]  # omits words without terms, such as stop words
    is_truncated: bool = False
    corrections: Mapping[str, str] = field(default_factory=dict)  # already applied to `text`

    @classmethod
    def parse(cls, raw_input: str) -> Self:
        """Mask, truncate and tokenize `raw_input`. Raises `InvalidInputError` if it is blank."""
        # Masked first, because a control character may be part of a color code around a secret.
        text = mask_line(raw_input.strip(), 2 * MAX_QUERY_CHARS)
        if CONTROL_CHARACTER.search(raw_input):
            text = mask_line(CONTROL_CHARACTER.sub(" ", text), 2 * MAX_QUERY_CHARS)
        if not text:
            raise InvalidInputError(_("There is nothing to search for. Type a few words."))
        return cls(
            text[:MAX_QUERY_CHARS],
            _tokenize_words(text[:MAX_QUERY_CHARS]),
            len(text) > MAX_QUERY_CHARS,
        )

    def apply_corrections(self, corrections: Mapping[str, str]) -> Self:
        """Return a copy in which each misspelled word, a key of `corrections`, is replaced."""
        text = WORD.sub(
            lambda match: corrections.get(normalize_for_search(match[0]), match[0]), self.text
        )
        return replace(
            self, text=text, terms_by_word=_tokenize_words(text), corrections=corrections
        )

    @property
    def terms(self) -> set[str]:
        return {term for terms in self.terms_by_word.values() for term in terms}

    @property
    def phrases(self) -> list[str]:
        phrases = (phrase.strip() for phrase in QUOTED_PHRASE.findall(self.text))
        return list(dict.fromkeys(filter(None, phrases)))[:MAX_EXACT_MATCH_TERMS]

    @property
    def identifiers(self) -> list[str]:
        return [word for word in self.terms_by_word if IDENTIFIER.match(word)]

    def compute_term_weights(self, vocabulary: Container[str]) -> dict[str, float]:
        """Return the weight of each term that is in `vocabulary`.

        The parts of a compound have a higher weight if the compound itself is not in `vocabulary`.
        """
        weights: dict[str, float] = {}
        for full_term, *parts in self.terms_by_word.values():
            part_weight = (
                min(COMPOUND_PART_WEIGHT, 1 / len(parts))
                if parts and full_term in vocabulary
                else COMPOUND_PART_WEIGHT
            )
            weights |= {part: max(part_weight, weights.get(part, 0)) for part in parts}
            weights[full_term] = 1
        return {term: weight for term, weight in weights.items() if term in vocabulary}


def _tokenize_words(text: str) -> dict[str, tuple[str, ...]]:
    return tokenize_query(MARKER.sub(" ", text))  # masking markers are not searched for
