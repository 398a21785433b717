"""Ranking of error guides against an error: by its code, then its message, then its symptoms."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from kb.aem.errors import codes
from kb.aem.errors.input_parser import ERROR_STOP_WORDS, ErrorSignature
from kb.aem.errors.selection import select_per_edition
from kb.aem.errors.terms import GuideTerms
from kb.aem.errors.types import ErrorMatch
from kb.aem.logs.formats import iterate_blocks
from kb.core.masking import mask
from kb.search.keyword.tokenizer import tokenize_query

# The weighted fraction of an error's terms that a guide must contain if no code matches.
MIN_PROSE_OVERLAP = 0.6
MIN_LOG_OVERLAP = 0.45  # class and method names dilute a logged message
MIN_RATIO_TO_BEST_OVERLAP = 0.85
TITLE_WEIGHT = 1.1
MAX_CODE_LINE_CHARS = 400

_WORD = re.compile(r"\w[\w-]*")
# A digit, an underscore, camel case or a long upper-case word.
_CODE_LIKE = re.compile(r"\d|_|[a-z][A-Z]|^[A-Z-]{6,}$")
_LOGGED_WORD = re.compile(
    r"/[^\s:,;\"]*+"  # skips a path, whose segments name no error
    r"|at [\w$.<>/@-]++\([^()\n]*+"  # skips a stack frame
    r"|(?P<word>(?i:error|code)[ :=]{1,3}\d{4,}+\b|[A-Za-z][\w-]{2,}+)"  # "code 1011", or a word
)
_NUMBER_LABEL = re.compile(r"^[A-Za-z]++[ :=]++")


class ErrorGuideIndex:
    """An in-memory index of error guides by code, by ID and by term."""

    def __init__(self, guide_terms: Sequence[GuideTerms]) -> None:
        self.guides = {terms.guide.id: terms.guide for terms in guide_terms}
        self._terms_by_id = {terms.guide.id: terms for terms in guide_terms}
        self._ids_by_code: dict[str, list[int]] = defaultdict(list)
        self._ids_by_mention: dict[str, list[int]] = defaultdict(list)
        self._ids_by_term: dict[str, set[int]] = defaultdict(set)
        for guide_id, terms in self._terms_by_id.items():
            for key in terms.lookup_keys:
                self._ids_by_code[key].append(guide_id)
            for key in terms.mentioned_keys:
                self._ids_by_mention[key].append(guide_id)
            for term in terms.lookup_terms:
                self._ids_by_term[term].add(guide_id)

    def match_by_code(
        self, signature: ErrorSignature, keys: Sequence[str] = ()
    ) -> Iterator[ErrorMatch]:
        """For each code or ID, yield the guides that have it, then those that mention it.

        Guides of one code are ordered by term overlap. `keys` overrides the signature's codes.
        """
        for key in keys or self._list_code_keys(signature):
            guide_ids = self._ids_by_code.get(key, [])
            for guide_id in self._sort_by_overlap(guide_ids, signature.text):
                yield self.guides[guide_id]
            if not (guide_ids and key.isdigit()):  # many guides mention a status in passing
                mentioning_ids = self._ids_by_mention.get(key, [])
                for guide_id in self._sort_by_overlap(mentioning_ids, signature.text):
                    yield self.build_match(guide_id, "message")

    def find_logged_codes(self, log_text: str) -> list[ErrorSignature]:
        """Return a signature for the first line with each known code, at any level of the log.

        Exception classes come last, since they are the least specific.
        """
        remaining_keys = self._ids_by_code.keys() | {
            key for key in self._ids_by_mention if _classify_code(key) != "class"
        }
        signatures = []
        for block in iterate_blocks(log_text):
            for word in dict.fromkeys(_LOGGED_WORD.findall(block)):
                key = _NUMBER_LABEL.sub("", word).lower().replace("_", "").replace("-", "")
                if key in remaining_keys and _CODE_LIKE.search(word):
                    remaining_keys.remove(key)
                    signatures.append(
                        ErrorSignature(_extract_line(block, word), [key], is_prose=False)
                    )
        return sorted(
            signatures, key=lambda signature: _classify_code(signature.codes[0]) == "class"
        )

    def match_by_keywords(self, signature: ErrorSignature) -> Iterator[ErrorMatch]:
        """Yield the guides with enough term overlap and a compatible code, best first."""
        scores = self._compute_overlap_scores(signature.text)
        threshold = MIN_PROSE_OVERLAP if signature.is_prose else MIN_LOG_OVERLAP
        ranked_guides = sorted(
            (self.guides[guide_id] for guide_id, score in scores.items() if score >= threshold),
            key=lambda guide: (-scores[guide.id], guide.id),
        )

        def select_best_guides(guides: list[ErrorMatch]) -> list[ErrorMatch]:
            return [
                guide
                for guide in guides
                if scores[guide.id] >= MIN_RATIO_TO_BEST_OVERLAP * scores[guides[0].id]
            ]

        for guide in select_per_edition(ranked_guides, lambda guide: guide, select_best_guides):
            if self.is_code_compatible(guide.id, signature):
                yield self.build_match(guide.id, "symptoms" if signature.is_prose else "message")

    def filter_guides(self, text: str) -> list[ErrorMatch]:
        """Return the guides with a code or the ID in `text`, or else those with all its terms."""
        keys = map(codes.compute_code_key, [text, f"runbook {text}", *codes.split_codes(text)])
        guide_ids = {guide_id for key in keys for guide_id in self._ids_by_code.get(key, ())}
        if not (guide_ids or codes.contains_code(text)) and (terms := _extract_query_terms(text)):
            guide_ids = set.intersection(*(self._ids_by_term.get(term, set()) for term in terms))
        return [self.guides[guide_id] for guide_id in guide_ids]

    def is_code_compatible(self, guide_id: int, signature: ErrorSignature) -> bool:
        """Return false if `signature` has only other codes of the guide's code class.

        A guide for 404 does not explain a 418, and one for REPL_001 does not explain a REPL_002.
        """
        keys = self._terms_by_id[guide_id].code_keys
        if not (keys and signature.codes):
            return True
        signature_keys = set(map(codes.compute_code_key, signature.codes))
        return bool(keys & signature_keys) or set(map(_classify_code, keys)).isdisjoint(
            map(_classify_code, signature_keys)
        )

    def build_match(self, guide_id: int, matched_by: str) -> ErrorMatch:
        return self.guides[guide_id].model_copy(update={"matched_by": matched_by})

    def _list_code_keys(self, signature: ErrorSignature) -> list[str]:
        """Return the keys of the recognized codes, preceded by those of possible custom codes."""
        recognized_keys = [codes.compute_code_key(code) for code in signature.codes]
        full_text_keys = (
            [codes.compute_code_key(signature.text)] if len(signature.text) < 100 else []
        )
        words = _WORD.findall(signature.text)
        code_like_words = [
            *(word for word in words if _CODE_LIKE.search(word)),
            *map(" ".join, re.findall(r"\b([A-Za-z]+) (\d+)\b", signature.text)),
        ]
        custom_keys = [
            key
            for key in map(codes.compute_code_key, code_like_words)
            if key not in recognized_keys
        ]
        # A bare number is a code only after the word "error" or "code".
        numbers = re.findall(r"(?i)\b(?:error|code)\W{1,3}(\d+)\b", signature.text)
        keys = [
            *full_text_keys,
            *(key for key in custom_keys if not key.isdigit()),
            *recognized_keys,
            *numbers,
        ]
        return list(dict.fromkeys(keys))

    def _sort_by_overlap(self, guide_ids: list[int], text: str) -> list[int]:
        if len(guide_ids) < 2:
            return guide_ids
        scores = self._compute_overlap_scores(text, set(guide_ids))
        return sorted(guide_ids, key=lambda guide_id: -scores[guide_id])

    def _compute_overlap_scores(
        self, text: str, guide_ids: set[int] | None = None
    ) -> dict[int, float]:
        """Return, by guide id, the IDF-weighted fraction of the terms of `text` in that guide.

        If `guide_ids` is given, only those guides are scored.
        """
        weights = {
            term: math.log(1 + len(self.guides) / (len(self._ids_by_term.get(term, ())) or 2))
            for term in sorted(_extract_query_terms(text) - ERROR_STOP_WORDS)
        }
        total_weight = sum(weights.values())
        scores: dict[int, float] = defaultdict(float)
        for term, weight in weights.items():
            term_ids = self._ids_by_term.get(term, set())
            for guide_id in term_ids if guide_ids is None else term_ids & guide_ids:
                if term in self._terms_by_id[guide_id].title_terms:
                    scores[guide_id] += TITLE_WEIGHT * weight / total_weight
                elif len(weights) > 1:  # a single term must match the title
                    scores[guide_id] += weight / total_weight
        return scores


def _extract_query_terms(text: str) -> set[str]:
    return set(chain.from_iterable(tokenize_query(text).values()))


def _extract_line(text: str, word: str) -> str:
    """Return the first line of `text` with `word`, cut to `MAX_CODE_LINE_CHARS` around it."""
    index = next(match.start() for match in _LOGGED_WORD.finditer(text) if match["word"] == word)
    margin = MAX_CODE_LINE_CHARS // 2
    before = text[max(0, index - margin) : index].rpartition("\n")[2]
    return mask(before + text[index : index + margin].partition("\n")[0]).text.strip()


def _classify_code(key: str) -> str:
    """Return the code class of `key`. Codes of one class are mutually exclusive."""
    if key.endswith(("exception", "error")):
        return "class"
    return "oak" if key.startswith("oak") else re.sub(r"\d+", "0", key)
