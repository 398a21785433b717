"""Translation of a `SearchFilter` to SQL."""

from functools import cache
from typing import Any

from sqlalchemy import TextClause, text

from kb.core.text import sanitize_text
from kb.search.filters import SearchFilter

MAX_BIGINT = 2**63 - 1


@cache
def build_statement(template: str, **fragments: str) -> TextClause:
    """Fill `template` with `fragments` of SQL. They contain no values, so few variants exist."""
    return text(template.format(**fragments))


def compile_filter(search_filter: SearchFilter) -> tuple[str, dict[str, Any]]:
    """Return a condition on the column `guide_id`, and the parameters that it binds."""
    conditions = []
    parameters: dict[str, Any] = {}
    if search_filter.category is not None:
        conditions.append("guide_id IN (SELECT id FROM aem_guides WHERE category = :category)")
        parameters["category"] = sanitize_text(search_filter.category)
    if (document_ids := search_filter.document_ids) is not None:
        conditions.append("guide_id = ANY(CAST(:document_ids AS bigint[]))")
        parameters["document_ids"] = [id_ for id_ in document_ids if 0 < id_ <= MAX_BIGINT]
    if search_filter.edition is not None:
        # PostgreSQL hashes these ids once and filters the scan. A join could change the plan.
        conditions.append("guide_id NOT IN (SELECT id FROM aem_guides WHERE edition <> :edition)")
        parameters["edition"] = search_filter.edition
    return " AND ".join(conditions) or "true", parameters
