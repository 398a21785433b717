"""The version of the code that masks, chunks and tokenizes stored documents."""

from kb.core.masking import MASKING_VERSION

CHUNKING_VERSION = 2  # increment it when the output of chunking or tokenization changes
# When this increases, kb.ingest.upgrade re-indexes every document from its stored text.
INDEX_VERSION = MASKING_VERSION + CHUNKING_VERSION
