"""The countries and languages of path segments, and their names, from Babel's CLDR data."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from babel import Locale
from babel.core import get_global, parse_locale

from kb.core.phrases import LANGUAGES, normalize_phrase

_LOCALE_SEGMENT = re.compile(r"([a-z]{2})(?:[-_]([a-z]{2}))?")
_COUNTRY_ALIASES = {"UK": "GB", "USA": "US"}  # in common use, and absent from Babel's data
_SHORT_COUNTRY_NAMES = {"US": ("米国",), "GB": ("Britain",)}


class SiteLocale(NamedTuple):
    country: str | None = None  # ISO 3166
    language: str | None = None  # ISO 639


def parse_locale_segment(segment: str) -> SiteLocale | None:
    """Parse `jp`, `ja`, `en-us`, `ch_de` or `japan`. A code such as `de` has both meanings."""
    if not (match := _LOCALE_SEGMENT.fullmatch(segment.lower())):
        return _index_locales_by_name().get(re.sub("[-_]", " ", segment.lower()))
    first, second = match.groups()
    orders = [(second, first), (first, second)] if second else [(first, first)]
    locales = [
        SiteLocale(_parse_country(country), _parse_language(language))
        for country, language in orders
    ]
    if second:
        # Of `ch-fr` and `fr-ch`, the reading in which the country speaks the language.
        locales = sorted(filter(all, locales), key=_is_spoken, reverse=True)
    elif all(locales[0]) and not _is_spoken(locales[0]) and not _is_major_language(first):
        locales = [SiteLocale(country=locales[0].country)]  # `ch` is Switzerland, not Chamorro
    return next(filter(any, locales), None)


def get_likely_locale(locale: SiteLocale) -> SiteLocale:
    """Fill in the main language of a country, or the main country of a language."""
    tag = get_global("likely_subtags").get(locale.language or f"und_{locale.country}", "en")
    language, country, *_ = parse_locale(tag)
    return SiteLocale(locale.country or country, locale.language or language)


@cache
def list_country_names(country: str) -> frozenset[str]:
    """Return the country's name in each supported language."""
    names = [locale.territories.get(country) for locale in _list_locales()]
    return _normalize_names([*names, *_SHORT_COUNTRY_NAMES.get(country, ())])


def list_country_codes(country: str) -> list[str]:
    return [country, *(alias for alias, code in _COUNTRY_ALIASES.items() if code == country)]


@cache
def list_country_adjectives(country: str) -> frozenset[str]:
    """Return "swiss" for CH. CLDR has these only within names such as "Swiss French"."""
    names = Locale("en").languages
    return _normalize_names(
        name.split()[0]
        for code, name in names.items()
        if code.endswith(f"_{country}") and " " in name and "(" not in name
    )


@cache
def list_language_names(language: str) -> frozenset[str]:
    """Return the language's name in each supported language."""
    return _normalize_names(locale.languages.get(language) for locale in _list_locales())


def _parse_country(code: str) -> str | None:
    code = _COUNTRY_ALIASES.get(code.upper(), code.upper())
    return code if code in Locale("en").territories else None


def _parse_language(code: str) -> str | None:
    return code if code in Locale("en").languages else None


def _is_spoken(locale: SiteLocale) -> bool:
    languages = get_global("territory_languages").get(locale.country or "", {})
    return bool(languages.get(locale.language, {}).get("official_status"))


def _is_major_language(code: str) -> bool:
    """Return whether it is the main language of its main country, as `sv` and `ar` are."""
    country = get_likely_locale(SiteLocale(language=code)).country
    return get_likely_locale(SiteLocale(country=country)).language == code


@cache
def _index_locales_by_name() -> dict[str, SiteLocale]:
    languages = [code for code in map(str, Locale("en").languages) if len(code) == 2]
    countries = [code for code in map(str, Locale("en").territories) if len(code) == 2]
    return {
        name: SiteLocale(language=code) for code in languages for name in list_language_names(code)
    } | {name: SiteLocale(country=code) for code in countries for name in list_country_names(code)}


@cache
def _list_locales() -> list[Locale]:
    return [Locale(language) for language in LANGUAGES]


def _normalize_names(names: Iterable[str | None]) -> frozenset[str]:
    return frozenset(normalize_phrase(name).lower() for name in names if name)
