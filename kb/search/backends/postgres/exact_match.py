"""Substring search with ILIKE, on a trigram index."""

import re

from sqlalchemy import Connection

from kb.search.backends.postgres.filters import build_statement, compile_filter
from kb.search.candidates import make_chunk_key
from kb.search.filters import SearchFilter

MAX_MATCHES = 1000

# A document may have a line break or emphasis between two words. ILIKE accepts anything there, and
# the regular expression checks the remaining rows; `|| ''` keeps it from using the index.
_SELECT_MATCHING_CHUNKS = f"""
SELECT guide_id, position FROM guide_chunks
WHERE text {{operator}} :like_pattern AND (text || '') ~* :regex AND {{condition}}
LIMIT {MAX_MATCHES}
"""
_WORD_GAP_PATTERN = r"[\s*`>]+"


def find_exact_matches(
    connection: Connection, phrase: str, search_filter: SearchFilter
) -> set[int]:
    """Return the keys of at most `MAX_MATCHES` chunks that contain `phrase`, ignoring case."""
    words = phrase.split()
    condition, parameters = compile_filter(search_filter)
    parameters |= {
        "like_pattern": "%".join(
            ["", *(re.sub(r"[%_\\]", r"\\\g<0>", word) for word in words), ""]
        ),
        "regex": _WORD_GAP_PATTERN.join(map(re.escape, words)),
    }
    # Symbols have no trigrams, so every chunk is scanned. They have no case, and LIKE is faster.
    operator = "LIKE" if phrase.lower() == phrase.upper() else "ILIKE"
    statement = build_statement(_SELECT_MATCHING_CHUNKS, operator=operator, condition=condition)
    return {make_chunk_key(*row) for row in connection.execute(statement, parameters)}
