"""Lookup of error guides by code, message, symptoms or log.

The embedding modules are imported on first use. They load NumPy and the ORM models, which would
delay `aem-kb error` although a lookup by code needs neither.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection

from kb.aem.errors.codes import remove_non_status_numbers
from kb.aem.errors.input_parser import (
    ErrorSignature,
    ParsedInput,
    build_prose_signature,
    parse_input,
)
from kb.aem.errors.matching import ErrorGuideIndex
from kb.aem.errors.selection import limit_matches
from kb.aem.errors.snapshot import ErrorGuideSnapshot, refresh_snapshot
from kb.aem.errors.storage import (
    EmbeddedErrorGuides,
    build_error_guide_text,
    normalize_error_guide,
    write_error_guides,
)
from kb.aem.errors.types import ErrorGuideHit, ErrorMatch
from kb.core.editions import Edition
from kb.core.errors import InvalidInputError, NotFoundError, ServiceUnavailableError
from kb.search.query import Query
from kb.storage.database import Database

if TYPE_CHECKING:
    from kb.aem.errors.ranking import Similarities
    from kb.embedding import Embedder

MAX_MATCHES = 5  # for each edition
MAX_LEADING_MATCHES = 3


class ErrorGuideMatches(NamedTuple):
    guides: list[ErrorMatch]
    is_degraded: bool = False  # the embedder was unavailable
    log_lines: tuple[str, ...] = ()  # the lines, outside the leading errors, that matched a guide


class ErrorGuideService:
    """Finds and saves error guides. They are in memory, and follow the database's revision.

    No lookup returns a guide for another edition than its `edition`. If that is None, it returns
    the guides of both.
    """

    def __init__(
        self, database: Database, get_embedder: "Callable[[Connection | None], Embedder]"
    ) -> None:
        """`get_embedder` has the contract of `EmbedderRegistry.get_current_embedder`."""
        self._database = database
        self._get_embedder = get_embedder
        self._revision, self._snapshot = "", ErrorGuideSnapshot("", {})
        self._refresh_lock = threading.Lock()

    def get_error_guide(self, guide_id: int, *, edition: Edition | None = None) -> ErrorMatch:
        """Raises `NotFoundError` if there is no such guide for `edition`."""
        if guide := self._get_snapshot().get_index(edition).guides.get(guide_id):
            return guide
        raise NotFoundError(f"There is no error guide with the id {guide_id}.")

    def list_error_guides(self, search_text: str = "") -> list[ErrorMatch]:
        """Return the guides with the code or ID `search_text`, or else with all of its words.

        They are ordered by title, for a curator to choose from. A blank text lists every guide.
        """
        index = self._get_snapshot().get_index(None)
        guides = index.filter_guides(search_text) if search_text.strip() else index.guides.values()
        return sorted(guides, key=lambda guide: (guide.title.casefold(), guide.label))

    def find_error_guides(
        self, code_or_log: str, *, edition: Edition | None = None, semantic: bool = True
    ) -> list[ErrorMatch]:
        """Return the guides for a code, an ID, a message, symptoms or a log, best match first.

        If `semantic` is false, the embedder is not called. Raises `InvalidInputError` if
        `code_or_log` is blank or too long.
        """
        if not code_or_log.strip():
            raise InvalidInputError("Give an error code, its message, or an excerpt of the log.")
        return self.match_error_guides(
            parse_input(code_or_log), by_symptoms=True, semantic=semantic, edition=edition
        ).guides

    def match_error_guides(
        self,
        parsed_input: ParsedInput,
        *,
        by_symptoms: bool,
        semantic: bool,
        edition: Edition | None = None,
    ) -> ErrorGuideMatches:
        """Match by code; failing that, if `by_symptoms`, by keywords and then by embedding."""
        snapshot = self._get_snapshot()
        index = snapshot.get_index(edition)
        if not index.guides:
            return ErrorGuideMatches([])
        signatures = parsed_input.signatures
        matches = [match for signature in signatures for match in index.match_by_code(signature)]
        logged_matches = _match_logged_codes(index, parsed_input.log_text, matches)
        if not matches and by_symptoms:
            signatures = [
                replace(signature, text=remove_non_status_numbers(signature.text, signature.codes))
                for signature in signatures
            ]
            matches = [
                match for signature in signatures for match in index.match_by_keywords(signature)
            ]
            if not (matches or logged_matches) and semantic and signatures[0].text.strip():
                return self._match_semantically(snapshot, signatures[0], edition)
        return _merge_matches(matches, logged_matches)

    def search_error_guides(
        self, query: str, *, edition: Edition | None = None, semantic: bool = True
    ) -> list[ErrorGuideHit]:
        """Return the guides that are relevant to any question, then the near matches.

        The embedding of `query` is the one that `SearchService.search` computes and caches. If
        `semantic` is false or the embedder is unavailable, only keywords are used.
        """
        snapshot = self._get_snapshot()
        if not (snapshot.guides and query.strip()):
            return []
        from kb.aem.errors.search import search_snapshot

        query_text, similarities = Query.parse(query).text, None
        if semantic:
            with suppress(ServiceUnavailableError):
                similarities = self._compute_similarities(snapshot, query_text)
        return search_snapshot(snapshot, build_prose_signature(query_text), edition, similarities)

    def embed_error_guides(
        self, rows: Iterable[Mapping[str, Any]], connection: Connection | None = None
    ) -> EmbeddedErrorGuides:
        """Normalize `rows` with `normalize_error_guide` and embed them. Nothing is written.

        A caller that holds a lock passes its `connection`, on which the model's name is then read.
        A second connection could wait for a pool that other waiters for the lock have exhausted.
        """
        from kb.storage.vector_codec import encode_vector

        guides = [normalize_error_guide(row) for row in rows]
        if not guides:
            return EmbeddedErrorGuides([], None)
        embedder = self._get_embedder(connection)
        texts = [
            build_error_guide_text(guide["error_code"], guide["title"], guide["symptoms"])
            for guide in guides
        ]
        for guide, vector in zip(guides, embedder.embed_documents(texts), strict=True):
            guide["embedding"] = encode_vector(vector)
        return EmbeddedErrorGuides(guides, embedder)

    def save_error_guides(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        delete_ids: Iterable[int] = (),
        protected_origins: Sequence[str] = (),
    ) -> None:
        """Embed `rows`, then apply `write_error_guides` in one transaction."""
        guides = self.embed_error_guides(rows)
        with self._database.transaction() as connection:
            write_error_guides(
                connection, guides, delete_ids=delete_ids, protected_origins=protected_origins
            )

    def _get_snapshot(self) -> ErrorGuideSnapshot:
        revision = self._database.get_revision()
        with self._refresh_lock:
            if revision != self._revision:
                with self._database.connect() as connection:
                    self._snapshot = refresh_snapshot(connection, self._snapshot)
                self._revision = revision
            return self._snapshot

    def _compute_similarities(
        self, snapshot: ErrorGuideSnapshot, text: str
    ) -> "Similarities | None":
        """Raises `ServiceUnavailableError` if the embedder is unavailable."""
        from kb.aem.errors.ranking import compute_similarities

        vectors = snapshot.get_vectors(self._database, self._get_embedder)
        return compute_similarities(vectors.matrix, vectors.embedder, text)

    def _match_semantically(
        self, snapshot: ErrorGuideSnapshot, signature: ErrorSignature, edition: Edition | None
    ) -> ErrorGuideMatches:
        from kb.aem.errors.search import find_similar_guides

        try:
            similarities = self._compute_similarities(snapshot, signature.text)
        except ServiceUnavailableError:
            return ErrorGuideMatches([], is_degraded=True)
        return ErrorGuideMatches(find_similar_guides(snapshot, signature, edition, similarities))


def _match_logged_codes(
    index: ErrorGuideIndex, log_text: str, existing_matches: list[ErrorMatch]
) -> list[tuple[ErrorMatch, str]]:
    """Return the best guide and the line for each logged code, except for `existing_matches`."""
    matched_ids = {match.id for match in existing_matches}
    matches = []
    for signature in index.find_logged_codes(log_text):
        for match in limit_matches(list(index.match_by_code(signature, keys=signature.codes)), 1):
            if match.id not in matched_ids:
                matched_ids.add(match.id)
                matches.append((match, signature.text))
    return matches


def _merge_matches(
    leading_matches: list[ErrorMatch], logged_matches: list[tuple[ErrorMatch, str]]
) -> ErrorGuideMatches:
    """Rank the matches of the leading errors together with those of other log lines."""
    ranked = leading_matches
    if logged_matches:
        # A code outranks shared keywords, and the leading errors never fill every position.
        by_code = [match for match in ranked if match.matched_by == "code"]
        ranked = [
            *limit_matches(by_code, MAX_LEADING_MATCHES),
            *(match for match, _ in logged_matches),
            *ranked,
        ]
    guides = limit_matches(ranked, MAX_MATCHES)
    log_lines = dict.fromkeys(line for match, line in logged_matches if match in guides)
    return ErrorGuideMatches(guides, log_lines=tuple(log_lines))
