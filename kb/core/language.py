"""Identification of a text's language, with the character statistics of chardet."""

from kb.core.text import sanitize_text

ENGLISH = "en"
MAX_SAMPLE_CHARACTERS = 2000


def detect_language(text: str) -> str | None:
    """Return the ISO 639 code of the language of `text`. For a few words it is only a guess."""
    import chardet

    data = sanitize_text(text[:MAX_SAMPLE_CHARACTERS]).encode()
    return chardet.detect(data)["language"]


def get_language_name(code: str) -> str:
    """Return the English name of the language `code`."""
    from babel import Locale

    return str(Locale(ENGLISH).languages.get(code, code))
