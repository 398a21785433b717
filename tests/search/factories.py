"""Documents and helper functions for tests that index and search."""

from sqlalchemy import update

from kb.documents.types import Document
from kb.search.options import Options
from kb.storage.models.documents import Guide

FILLER_TEXT = "The committee met on a rainy afternoon and agreed to meet again before long. " * 5


def make_document(title, content, **fields):
    defaults = {"source": "/docs", "path": f"{title}.md", "origin": "folder", "category": "General"}
    return Document(title=title, content=content, **defaults | fields)


def make_sections(*texts):
    """Return Markdown that is split into one chunk per text."""
    return "\n\n".join(f"## Part\n\n{text}\n\n{FILLER_TEXT}" for text in texts)


def index_all(app, *documents):
    return list(app.indexer.index_documents(documents))


def search_hits(app, query, **options):
    return app.search.search(query, Options(**options)).hits


def search_titles(app, query, **options):
    return [hit.title for hit in search_hits(app, query, **options)]


def query_scalar(app, statement):
    with app.database.transaction() as connection:
        return connection.exec_driver_sql(statement).scalar()


def set_columns(app, titles, **values):
    with app.database.transaction() as connection:
        connection.execute(update(Guide).where(Guide.title.in_(titles)).values(**values))
