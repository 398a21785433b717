"""Maximum field lengths of owners and error guides, shared by imports and curators' forms."""

from collections.abc import Mapping

from kb.aem.paths import MAX_PATH_BYTES
from kb.core.errors import InvalidInputError

MAX_TEXT_CHARACTERS = 1_000_000
MAX_INDEXED_BYTES = 2692  # PostgreSQL's limit on an index entry, less its headers
MAX_ERROR_KEY_BYTES = 1000

_MAX_BYTES_BY_FIELDS = {
    ("page_path",): MAX_PATH_BYTES,
    ("owner_name",): MAX_INDEXED_BYTES,
    ("owner_email",): MAX_INDEXED_BYTES,
    ("team",): MAX_INDEXED_BYTES,
    ("error_code", "title"): MAX_ERROR_KEY_BYTES,
    ("applies_to",): MAX_ERROR_KEY_BYTES,
    ("reference",): 500,
}


def check_field_lengths(fields: Mapping[str, str]) -> None:
    """Raise `InvalidInputError`, naming the field and its limit, if a field is too long."""
    for name in ("symptoms", "solution"):
        if (length := len(fields.get(name, ""))) > MAX_TEXT_CHARACTERS:
            raise InvalidInputError(
                f"{name.title()} has {length:,} characters. The limit is {MAX_TEXT_CHARACTERS:,}."
            )
    for names, max_bytes in _MAX_BYTES_BY_FIELDS.items():
        if (byte_count := sum(len(fields.get(name, "").encode()) for name in names)) > max_bytes:
            heading = " plus ".join(name.replace("_", " ").title() for name in names)
            raise InvalidInputError(
                f"{heading} has {byte_count:,} bytes. The limit is {max_bytes:,}."
            )
