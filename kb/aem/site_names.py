"""Derives sites and their names from content paths, and finds those names in a text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from more_itertools import map_reduce, split_when

from kb.aem import locale_names
from kb.aem.locale_names import SiteLocale, get_likely_locale, parse_locale_segment
from kb.aem.paths import is_within, list_ancestors
from kb.core.phrases import (
    ARTICLE,
    NEGATION,
    PHRASE_END,
    PREPOSITION,
    WORD_END,
    WORD_START,
    normalize_phrase,
)

MAX_SITE_DEPTH = 5  # as in /content/brand/region/country/language

# The children of /content that AEM itself creates.
_SYSTEM_ROOTS = frozenset(
    {"dam", "experience-fragments", "cq:tags", "launches", "campaigns", "projects", "forms"}
    | {"screens", "catalogs", "communities", "usergenerated", "versionhistory"}
)
_MASTER_SEGMENT = re.compile("master|blueprint", re.IGNORECASE)
# "shop" of shop.example.com, but not "example" of example.co.jp.
_SUBDOMAIN = re.compile(r"[^.]{3,}(?=\.[^.]{4,}\.)")
_CONTEXT_CHARS = 40
# As a path segment or a subdomain, these name a site only before a word such as "site".
_GENERIC_NAMES = frozenset(
    {"site", "sites", "website", "web", "content", "support", "help", "test", "app", "assets"}
)
_TIER_SUBDOMAIN = re.compile(r"author|publish|preview|dispatcher|stag(?:e|ing)|prod|www")
# Country and language codes that are also common in upper case, as in "IT portal".
_AMBIGUOUS_CODES = frozenset({"IT", "NO", "IN", "ID", "HR", "PR", "QA", "AI", "IS", "MY", "AT"})

SITE_WORD = (
    r"(?:(?:web ?|micro)?(?:sites?|seiten?)|sitios?|market|markt|portal|(?:web)?auftritt"
    r"|(?:ウェブ|web)?サイト|网站|網站|站点?|官网)"
)
_PAGE_WORD = r"(?:(?:home ?)?pages?|paginas?|author|publish(?:er)?|instance|ページ)"
_SITE_WORD_AFTER = re.compile(rf"(?:'s)?[ -]?版?[の的]?{SITE_WORD}{WORD_END}", re.IGNORECASE)
# Allows one more word, as in "the German careers page".
_PAGE_WORD_AFTER = re.compile(
    rf"(?!{PHRASE_END})(?:'s)?(?: [a-z]+)?[ -]?(?:{SITE_WORD}|{_PAGE_WORD}){WORD_END}"
    rf"|[ -]?版?の?(?:{SITE_WORD}|{_PAGE_WORD}){WORD_END}",
    re.IGNORECASE,
)
_SITE_WORD_BEFORE = re.compile(
    rf"{WORD_START}(?:sit(?:e|io)s?|website|pagina)(?: web| internet)? \Z", re.IGNORECASE
)
_ARTICLE_BEFORE = re.compile(rf"{WORD_START}(?:{ARTICLE}|{PREPOSITION}) ?\Z", re.IGNORECASE)
_LOCATIVE_BEFORE = re.compile(
    rf"{WORD_START}(?:on|for|about the|auf|sur)(?: the)? \Z", re.IGNORECASE
)
_TRANSLATION_BEFORE = re.compile(rf"{WORD_START}(?:into|ins) \Z", re.IGNORECASE)
_NEGATION_BEFORE = re.compile(
    rf"{WORD_START}{NEGATION} (?:{ARTICLE} )?(?:{SITE_WORD} )?\Z", re.IGNORECASE
)
_CONJUNCTION = re.compile(
    rf"(?:,? (?:and|or|und|oder|et|ou|y|o|vs\.?|&)|,)(?: {ARTICLE})? | ?[/と和、] ?", re.IGNORECASE
)
# Where a user or a company is located does not say which site the question is about.
_LOCATION_BEFORE = re.compile(
    r"\b(?:i'm|i am|we're|we are|based|located|colleagues?|agency|office|team) (?:in|from) \Z",
    re.IGNORECASE,
)
_PHRASE_END = re.compile(PHRASE_END, re.IGNORECASE)
_PARTICLE_AFTER = re.compile("[のでにはをが]")
_COUNTRY_COMPOUND_AFTER = re.compile(r" (?:standard )?time\b|[語语円人]|時間|时间", re.IGNORECASE)
_TRAILING_SITE_WORD = re.compile(
    rf" (?:{SITE_WORD}|{_PAGE_WORD})$|の?サイト$|的?网站$", re.IGNORECASE
)

# In increasing order of the context that a name needs to refer to a site.
_NameKind = Literal["host", "country", "name", "adjective", "code", "title"]


@dataclass(frozen=True)
class _Site:
    root: str
    locale: SiteLocale
    is_master: bool = False  # a language master, from which the live sites are rolled out


class SiteIndex:
    """The sites that a set of content paths implies, by their names."""

    def __init__(
        self,
        titles: Sequence[tuple[str, str]],
        configured_roots: Iterable[str],
        site_hosts: Mapping[str, str],
    ) -> None:
        """`titles` are pairs of a content path and its title, which may be empty."""
        self._roots_by_name: dict[str, dict[_NameKind, set[str]]] = defaultdict(dict)
        roots = {root.rstrip("/") for root in (*configured_roots, *site_hosts.values())}
        roots = set(filter(is_site_path, roots))
        paths = roots | {path for path, _ in titles}
        sites = {site for path in paths for site in _iterate_sites(path)}
        self._roots = roots | {site.root for site in sites}
        parent_roots = {parent for root in self._roots for parent in list_ancestors(root)[1:]}
        # The innermost roots, without language masters.
        self.live_roots = (
            self._roots - parent_roots - {site.root for site in sites if site.is_master}
        )
        locales = {site: get_likely_locale(site.locale) for site in sites if any(site.locale)}
        for country, group in map_reduce(locales, lambda site: locales[site].country).items():
            self._add_country_names(country or "", group)
        for language, group in map_reduce(locales, lambda site: locales[site].language).items():
            self._add_language_names(language or "", group)
        for root in self._roots - {site.root for site in locales}:
            self._add_segment_name(root.rpartition("/")[2], root)
        self._add_hosts(site_hosts)
        self._add_titles(titles)
        names = sorted(self._roots_by_name, key=len, reverse=True)
        alternatives = "|".join(re.escape(name).replace(r"\ ", "[ _-]") for name in names)
        self._pattern = re.compile(
            rf"(?:{WORD_START}|(?=[^\x00-\x7f]))(?P<name>{alternatives or '(?!)'})"
            rf"(?P<inflection>e[nrsm]?|as?|s|nes?)?{WORD_END}",
            re.IGNORECASE,
        )

    def find_roots(self, text: str) -> list[str]:
        """Return the sorted roots of the sites that `text` names."""
        explicit_roots: list[set[str]] = []
        country_roots: list[set[str]] = []
        for match, before, after in self._iterate_names(normalize_phrase(text)):
            if _NEGATION_BEFORE.search(before) or _LOCATION_BEFORE.search(before):
                continue
            for kind, roots in self._roots_by_name.get(_build_key(match["name"]), {}).items():
                if _is_site_reference(kind, match, before, after):
                    explicit_roots.append(roots)
                    break
                if kind == "country" and _is_country_reference(match, after):
                    country_roots.append(roots)
        # In "visitors in Japan see it on the US site", the country is not the site.
        has_locale_site = any(root.count("/") > 2 for roots in explicit_roots for root in roots)
        return _intersect_roots(explicit_roots + ([] if has_locale_site else country_roots))

    def _iterate_names(self, text: str) -> Iterator[tuple[re.Match[str], str, str]]:
        """Yield each name with the text before and after it.

        The names in "the German and Japanese sites" share the text around their list.
        """
        for matches in split_when(
            self._pattern.finditer(text),
            lambda left, right: not _CONJUNCTION.fullmatch(text, left.end(), right.start()),
        ):
            start, end = matches[0].start(), matches[-1].end()
            before = text[max(start - _CONTEXT_CHARS, 0) : start]
            yield from ((match, before, text[end : end + _CONTEXT_CHARS]) for match in matches)

    def _add_segment_name(self, segment: str, root: str) -> None:
        self._add_name(segment, "title" if segment.lower() in _GENERIC_NAMES else "name", [root])

    def _add_name(self, name: str, kind: _NameKind, roots: Iterable[str]) -> None:
        if (key := _build_key(name)) and (roots := set(roots)):
            self._roots_by_name[key].setdefault(kind, set()).update(roots)

    def _add_country_names(self, country: str, sites: list[_Site]) -> None:
        roots = _select_roots(sites, [site for site in sites if site.locale.country])
        for name in locale_names.list_country_names(country):
            self._add_name(name, "country", roots)
        for name in locale_names.list_country_adjectives(country):
            self._add_name(name, "adjective", roots)
        for code in locale_names.list_country_codes(country):
            self._add_name(code, "code", roots)

    def _add_language_names(self, language: str, sites: list[_Site]) -> None:
        # "The German site" is Germany's, if there is one, and not Austria's.
        home_sites = [site for site in sites if site.locale.country == language.upper()]
        roots = _select_roots(sites, home_sites)
        if "code" not in self._roots_by_name.get(language, {}):
            self._add_name(language, "code", roots)
        for name in locale_names.list_language_names(language):
            self._add_name(name, "adjective", roots)
            for site in sites:
                for adjective in locale_names.list_country_adjectives(site.locale.country or ""):
                    self._add_name(f"{adjective} {name}", "adjective", [site.root])

    def _add_hosts(self, site_hosts: Mapping[str, str]) -> None:
        for url, root in site_hosts.items():
            host = url.split("://")[-1].partition("/")[0].removeprefix("www.")
            self._add_name(host, "host", [root.rstrip("/")])
            subdomain = _SUBDOMAIN.match(host)
            if not subdomain or _TIER_SUBDOMAIN.match(host):
                continue
            if _build_key(subdomain[0]) not in self._roots_by_name:
                self._add_segment_name(subdomain[0], root.rstrip("/"))

    def _add_titles(self, titles: Iterable[tuple[str, str]]) -> None:
        derived_names = set(self._roots_by_name)
        for path, title in titles:
            name = _TRAILING_SITE_WORD.sub("", title := normalize_phrase(title))
            is_site = path in self._roots or _SITE_WORD_AFTER.match(title, len(name))
            if is_site and is_site_path(path) and _build_key(name) not in derived_names:
                is_distinctive = " " in name or not name.isascii()  # unlike "Home"
                self._add_name(name, "name" if is_distinctive else "title", [path])


def is_site_path(path: str) -> bool:
    """Return whether `path` is a site or one of its pages, and not an asset, a tag or the like."""
    return path.startswith("/content/") and path.split("/")[2] not in _SYSTEM_ROOTS


def _iterate_sites(path: str) -> Iterator[_Site]:
    """Yield the brand's root above `path`, and the country and language roots below that."""
    if not is_site_path(path):
        return
    parent = SiteLocale()
    for depth, root in enumerate(list_ancestors(path)[::-1][1:MAX_SITE_DEPTH], start=2):
        segment = root.rpartition("/")[2]
        if "*" in segment:
            return
        locale = parse_locale_segment(segment)
        is_master = bool(_MASTER_SEGMENT.search(root.split("/", 3)[-1])) and depth > 2
        if any(parent):
            # Only a code continues a locale: /en/france is a page about France.
            if locale and len(segment) <= len("en-us"):
                if parent.country and locale.language:
                    yield _Site(root, SiteLocale(parent.country, locale.language), is_master)
                elif not (parent.country or locale.language):
                    yield _Site(root, SiteLocale(locale.country, parent.language), is_master)
            return
        if locale or depth == 2:
            yield _Site(root, parent := locale or parent, is_master)


def _select_roots(sites: list[_Site], preferred_sites: list[_Site]) -> set[str]:
    """Return the outermost roots of the best candidates. A language master is the last resort."""
    roots = (
        {site.root for site in preferred_sites if not site.is_master}
        or {site.root for site in sites if not site.is_master}
        or {site.root for site in sites}
    )
    return {root for root in roots if roots.isdisjoint(list_ancestors(root)[1:])}


def _intersect_roots(roots_by_mention: list[set[str]]) -> list[str]:
    """Combine names that narrow each other, as in "Acme's Japan site". Keep the others."""
    result: set[str] = set()
    for roots in roots_by_mention:
        nested_roots = {
            max(left, right, key=len)
            for left in result
            for right in roots
            if left != right and (is_within(left, right) or is_within(right, left))
        }
        result = nested_roots or result | roots
    return sorted(result)


def _build_key(name: str) -> str:
    return " ".join(re.sub("[_-]", " ", normalize_phrase(name).lower()).split())


def _is_site_reference(kind: _NameKind, match: re.Match[str], before: str, after: str) -> bool:
    if match["inflection"] and kind != "adjective":
        return False
    is_whole_text = not (before or after)
    has_article = bool(_ARTICLE_BEFORE.search(before))
    if kind == "code":
        # "us", "it" and "de" are also words.
        if not match[0].isupper() or (match[0] in _AMBIGUOUS_CODES and not is_whole_text):
            return has_article and bool(_SITE_WORD_AFTER.match(after))
        if is_whole_text or (_LOCATIVE_BEFORE.search(before) and _PHRASE_END.match(after)):
            return True
    if kind == "host" or _SITE_WORD_AFTER.match(after) or _SITE_WORD_BEFORE.search(before):
        return True
    if kind == "name":
        is_noun = has_article and _PHRASE_END.match(after)
        return bool(is_whole_text or is_noun or _PARTICLE_AFTER.match(after))
    return kind != "title" and bool(
        _PAGE_WORD_AFTER.match(after) and not _TRANSLATION_BEFORE.search(before)
    )


def _is_country_reference(match: re.Match[str], after: str) -> bool:
    return not (match["inflection"] or _COUNTRY_COMPOUND_AFTER.match(after))
