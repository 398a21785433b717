"""Translation of the buttons and notices that users read, through gettext.

The locale belongs to the current request. It is English unless an entry point sets another.
"""

import gettext
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_LOCALE = "en"
_CATALOG_DIRECTORY = Path(__file__).with_name("locales")

_locale: ContextVar[str | Callable[[], str]] = ContextVar("locale", default=DEFAULT_LOCALE)


def _(message: str) -> str:
    return _load_translations(get_locale()).gettext(message)


def ngettext(singular: str, plural: str, count: int) -> str:
    return _load_translations(get_locale()).ngettext(singular, plural, count)


def N_(message: str) -> str:
    """Mark a constant for the catalogs. Pass it to `_` where it is used."""
    return message


@cache
def list_locales() -> tuple[str, ...]:
    catalog_locales = (path.name for path in _CATALOG_DIRECTORY.iterdir() if path.is_dir())
    return (DEFAULT_LOCALE, *sorted(catalog_locales))


def get_catalog_path(locale: str) -> Path:
    return _CATALOG_DIRECTORY / locale / "LC_MESSAGES" / "messages.po"


def match_locale(language_tag: str | None) -> str:
    """Return the supported locale for a tag such as "es-LA", or else `DEFAULT_LOCALE`."""
    language = (language_tag or "").replace("_", "-").partition("-")[0].lower()
    return language if language in list_locales() else DEFAULT_LOCALE


def get_locale() -> str:
    locale = _locale.get()
    return locale() if callable(locale) else locale


@contextmanager
def use_locale(locale: str | Callable[[], str]) -> Iterator[None]:
    """Translate into `locale` within the block. A function is called whenever it is needed."""
    token = _locale.set(locale)
    try:
        yield
    finally:
        _locale.reset(token)


def bind_locale(function: Callable[P, T]) -> Callable[P, T]:
    """Return `function` with the current locale, for a call on another thread."""
    return use_locale(_locale.get())(function)


def format_day(day: date) -> str:
    """Format `day` as "4 Jan 2027" or "04.01.2027"."""
    if (locale := get_locale()) == DEFAULT_LOCALE:
        return f"{day.day} {day:%b %Y}"
    from babel.dates import format_date

    return format_date(day, locale=locale)


@cache
def _load_translations(locale: str) -> gettext.NullTranslations:
    """Compile the `.po` file in memory, so that there is no build step and no stale `.mo` file."""
    if locale == DEFAULT_LOCALE:
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    compiled_catalog = io.BytesIO()
    with get_catalog_path(locale).open("rb") as file:
        mofile.write_mo(compiled_catalog, pofile.read_po(file))
    compiled_catalog.seek(0)
    return gettext.GNUTranslations(compiled_catalog)
