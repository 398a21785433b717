"""The inverted index: the tables `postings` and `term_statistics`.

`kb.search.keyword.term_counts` defines the format of the entries. Triggers on `postings` maintain
`term_statistics`, where a term may have several rows, whose sum is its document frequency.
"""

from collections.abc import Collection, Mapping

import numpy as np
from sqlalchemy import Connection, text

from kb.search.backends.postgres.filters import build_statement, compile_filter
from kb.search.filters import SearchFilter
from kb.search.keyword.term_counts import (
    CORPUS_STATISTIC_KEYS,
    ENTRY_DTYPE,
    SUBJECT_PREFIX,
    PostingEntries,
    bind_guide_id,
)

_INSERT_POSTINGS = text("""
INSERT INTO postings (term, guide_id, part, document_frequency_delta, entries)
SELECT split_part(line, ' ', 1), split_part(line, ' ', 2)::bigint, split_part(line, ' ', 3)::int,
       split_part(line, ' ', 4)::int, decode(split_part(line, ' ', 5), 'hex')
FROM string_to_table(:lines, ',') AS line
""")

_MERGE_STATISTICS = text("""
WITH merged AS (
    DELETE FROM term_statistics WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM term_statistics
        WHERE term IN (SELECT term FROM term_statistics WHERE document_frequency < 0)
        FOR UPDATE SKIP LOCKED
    ))
    RETURNING term, document_frequency
)
INSERT INTO term_statistics (term, document_frequency)
SELECT term, sum(document_frequency) FROM merged GROUP BY term HAVING sum(document_frequency) <> 0
""")

_SELECT_DOCUMENT_FREQUENCIES = """
SELECT term, sum(document_frequency)::bigint AS document_frequency FROM term_statistics
WHERE term = ANY(CAST(:terms AS text[])) GROUP BY term HAVING sum(document_frequency) > 0
"""

_SELECT_RAREST_POSTINGS = f"""
SELECT term, document_frequency, CASE
    WHEN term LIKE '#%' THEN NULL
    WHEN sum(document_frequency) OVER rarest_first <= :max_rows
      OR count(*) FILTER (WHERE term NOT LIKE '{SUBJECT_PREFIX}%') OVER rarest_first <= 2
    THEN coalesce((
        SELECT string_agg(entries, '') FROM postings
        WHERE postings.term = frequencies.term AND {{condition}}
    ), '')
END
FROM ({_SELECT_DOCUMENT_FREQUENCIES}) AS frequencies
WINDOW rarest_first AS (ORDER BY term LIKE '#%', document_frequency, term)
"""

_SELECT_GUIDE_POSTINGS = text("""
SELECT term, string_agg(entries, '') FROM postings
WHERE term = ANY(CAST(:terms AS text[])) AND guide_id = ANY(CAST(:guide_ids AS bigint[]))
GROUP BY term
""")


def insert_postings(connection: Connection, postings_by_guide_id: Mapping[int, str]) -> None:
    """`postings_by_guide_id` maps each guide's id to the result of `encode_postings`."""
    lines: list[str] = []
    for guide_id, encoded_postings in postings_by_guide_id.items():
        lines += bind_guide_id(encoded_postings, guide_id)
    # One string, because the driver and the server are both far slower with arrays of this size.
    connection.execute(_INSERT_POSTINGS, {"lines": ",".join(sorted(lines))})


def merge_term_statistics(connection: Connection) -> None:
    """Merge the rows that concurrent deletions left, so that a deleted term has no row."""
    connection.execute(_MERGE_STATISTICS)


def get_document_frequencies(connection: Connection, terms: Collection[str]) -> dict[str, int]:
    """Return the number of guides that contain each of `terms`, omitting terms that none does."""
    parameters = {"terms": format_array_literal(terms)}
    return dict(connection.execute(text(_SELECT_DOCUMENT_FREQUENCIES), parameters).all())


def read_postings(
    connection: Connection, terms: Collection[str], search_filter: SearchFilter, max_rows: int
) -> tuple[dict[str, int], dict[str, PostingEntries]]:
    """Return the document frequencies with the corpus statistics, and the rarest terms' entries.

    Entries are read for the two rarest of `terms`, and for further ones up to `max_rows` in total.
    """
    condition, parameters = compile_filter(search_filter)
    parameters |= {
        "terms": format_array_literal([*terms, *CORPUS_STATISTIC_KEYS]),
        "max_rows": max_rows,
    }
    statement = build_statement(_SELECT_RAREST_POSTINGS, condition=condition)
    rows = connection.execute(statement, parameters).all()
    entries = {term: np.frombuffer(data, ENTRY_DTYPE) for term, _, data in rows if data is not None}
    return {term: document_frequency for term, document_frequency, _ in rows}, entries


def read_guide_postings(
    connection: Connection, terms: Collection[str], guide_ids: Collection[int]
) -> dict[str, PostingEntries]:
    """Return the entries of `terms` in the guides with `guide_ids`."""
    rows = connection.execute(
        _SELECT_GUIDE_POSTINGS,
        {"terms": format_array_literal(terms), "guide_ids": format_array_literal(guide_ids)},
    )
    return {term: np.frombuffer(data, ENTRY_DTYPE) for term, data in rows}


def format_array_literal(values: Collection[int | str]) -> str:
    """Format integers or terms. Nothing is escaped: neither can contain a quote or a backslash."""
    return '{"' + '","'.join(map(str, values)) + '"}' if values else "{}"
