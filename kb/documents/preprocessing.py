"""Prepares a document for storage: masks it, splits it into chunks and counts its terms.

Documents are untrusted, so `sanitize_document` and `prepare_document` run in the parser pool.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kb.core.edition_mentions import find_title_edition
from kb.core.errors import InvalidInputError
from kb.core.masking import mask, mask_line, mask_url
from kb.core.masking.paths import MAX_IDENTITY_BYTES, mask_path
from kb.core.text import replace_unstorable_characters
from kb.documents.chunking import Chunk, split_into_chunks
from kb.documents.types import Document
from kb.parsers.limits import check_text_length
from kb.search.keyword.term_counts import MAX_CHUNKS, count_terms, encode_postings
from kb.search.keyword.tokenizer import strip_markdown
from kb.search.ranking.diversity import compute_simhash

MAX_TITLE_CHARS = 300
MAX_DESCRIPTION_CHARS = 2000
MAX_CATEGORY_CHARS = 200


@dataclass(frozen=True)
class PreparedDocument:
    document: Document
    chunks: list[Chunk]
    embedding_texts: list[str]  # the embedding model's input for each chunk
    postings: str  # from `encode_postings`
    simhash: int


def sanitize_document(document: Document) -> Document:
    """Mask the secrets in every field, and remove characters that PostgreSQL rejects.

    A document without an edition gets its title's. Raises `FileTooLargeError` if the content
    exceeds the text limit.
    """
    check_text_length(document.content)
    title, edition = _sanitize_line(document.title, MAX_TITLE_CHARS), document.edition
    if not (edition or document.is_edition_declared):
        edition = find_title_edition(title)
    return replace(
        document,
        source=replace_unstorable_characters(document.source),
        path=mask_path(document.path),
        title=title,
        edition=edition,
        is_date_known=document.is_date_known and document.modified_at is not None,
        content=mask_text(document.content),
        category=_sanitize_line(document.category, MAX_CATEGORY_CHARS),
        description=_sanitize_line(document.description, MAX_DESCRIPTION_CHARS),
        tags=tuple(_sanitize_line(tag, MAX_DESCRIPTION_CHARS) for tag in document.tags),
        url=document.url and mask_url(replace_unstorable_characters(document.url, "")),
        verified_by=document.verified_by
        and replace_unstorable_characters(document.verified_by, ""),
    )


def mask_text(text: str) -> str:
    return mask(replace_unstorable_characters(text, "")).text


def _sanitize_line(text: str, max_length: int) -> str:
    return mask_line(replace_unstorable_characters(text, ""), max_length)


def prepare_document(document: Document) -> PreparedDocument:
    """Chunk a result of `sanitize_document`, and compute its postings and embedding texts.

    Raises `InvalidInputError` if it has no text, too many chunks or too long a path.
    """
    if len((document.source + document.path).encode()) > MAX_IDENTITY_BYTES:
        raise InvalidInputError(
            f"The source and path are longer than {MAX_IDENTITY_BYTES:,} bytes. Shorten the path."
        )
    chunks = split_into_chunks(document.content) or split_into_chunks(document.description)
    if not chunks:
        raise InvalidInputError("The document contains no text.")
    if len(chunks) > MAX_CHUNKS:
        raise InvalidInputError(
            f"The document has more than {MAX_CHUNKS:,} passages. Split it into smaller files."
        )
    return count_chunk_terms(document, chunks)


def count_chunk_terms(document: Document, chunks: list[Chunk]) -> PreparedDocument:
    """Build the postings, simhash and embedding texts of `document` from its `chunks`."""
    title = document.title
    plain_chunks = [
        (_format_heading_path(title, chunk.headings), strip_markdown(chunk.text))
        for chunk in chunks
    ]
    counts = count_terms(title, " ".join([document.description, *document.tags]), plain_chunks)
    embedding_texts = [_prepend_headings(title, *pair) for pair in plain_chunks]
    return PreparedDocument(
        document,
        chunks,
        embedding_texts,
        encode_postings(counts),
        compute_simhash(counts.guide_counts),
    )


def build_embedding_text(title: str, headings: Sequence[str], text: str) -> str:
    """Return the embedding model's input for a stored chunk."""
    return _prepend_headings(title, _format_heading_path(title, headings), strip_markdown(text))


def _format_heading_path(title: str, headings: Sequence[str]) -> str:
    plain_headings = map(strip_markdown, headings)
    return " > ".join(text for text in plain_headings if text.casefold() != title.casefold())


def _prepend_headings(title: str, heading_path: str, plain_text: str) -> str:
    """A chunk rarely names its subject, so the title and headings are embedded with it."""
    return f"{title} > {heading_path}\n{plain_text}" if heading_path else f"{title}\n{plain_text}"


def hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
