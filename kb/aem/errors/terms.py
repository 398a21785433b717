"""The terms and keys of one error guide. They are computed once, and reused until it changes."""

import re
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus

from kb.aem.errors import codes
from kb.aem.errors.symptoms import extract_index_terms, weigh_query_terms
from kb.aem.errors.types import MAX_INDEXED_CHARACTERS, ErrorMatch
from kb.search.keyword.tokenizer import tokenize_text

DETAIL_TERM_WEIGHT = 0.6  # of a term in the solution or an extra column

_LEADING_STATUS = re.compile(r"^[45]\d\d(?=:? )")


@dataclass
class GuideTerms:
    guide: ErrorMatch

    # For `ErrorGuideIndex`

    @cached_property
    def code_keys(self) -> set[str]:
        """The key of each code, of `502` in `502 Bad Gateway`, and of each status in `5xx`."""
        keys = set()
        for code in self.guide.error_codes:
            if re.fullmatch(r"(?i)[45](?:xx|\dx)", code):
                prefix = code.lower().rstrip("x")
                keys |= {str(status) for status in HTTPStatus if str(status).startswith(prefix)}
            inner_codes = [
                *_LEADING_STATUS.findall(code),
                *codes.find_error_codes(code, is_prose=False),
            ]
            keys |= set(map(codes.compute_code_key, [code, *inner_codes]))
        return keys - {""}

    @cached_property
    def lookup_keys(self) -> set[str]:
        """`code_keys`, and the keys of the unsplit cell and of the ID. The ID 5 is "runbook 5"."""
        reference = self.guide.reference.lstrip("#")
        reference = f"runbook {reference}" if reference.isdigit() else reference
        keys = set(map(codes.compute_code_key, [self.guide.error_code, reference]))
        return self.code_keys | keys - {""}

    @cached_property
    def mentioned_keys(self) -> set[str]:
        text = f"{self.guide.title}\n{self.guide.symptoms}"
        return set(map(codes.compute_code_key, codes.find_error_codes(text, is_prose=False)))

    @cached_property
    def title_terms(self) -> set[str]:
        return set(tokenize_text(self.guide.title))

    @cached_property
    def lookup_terms(self) -> set[str]:
        guide = self.guide
        return set(
            tokenize_text(f"{guide.error_code} {guide.title}\n{guide.symptoms}\n{guide.extra_text}")
        )

    # For `ErrorGuideRanker`. Synonyms of a symptom are one term.

    @cached_property
    def title_weights(self) -> dict[str, float]:
        return weigh_query_terms(self.guide.title)

    @cached_property
    def field_weights(self) -> dict[str, float]:
        guide = self.guide
        details = f"{guide.solution[:MAX_INDEXED_CHARACTERS]}\n{guide.extra_text}"
        symptoms = f"{guide.error_code}\n{guide.title}\n{guide.symptoms[:MAX_INDEXED_CHARACTERS]}"
        weights = dict.fromkeys(extract_index_terms(details), DETAIL_TERM_WEIGHT)
        return weights | dict.fromkeys([*self.title_weights, *extract_index_terms(symptoms)], 1)
