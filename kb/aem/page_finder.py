"""Resolution of a page that is named in words, such as "the careers page on the German site"."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kb.aem.page_names import MAX_PAGES_PER_NAME, get_name_key, list_similar_keys, query_named_pages
from kb.aem.page_references import TIER_NAMES, NameReading, PageReference
from kb.aem.path_patterns import is_pattern
from kb.aem.sites import SiteResolver
from kb.storage.database import Database


@dataclass(frozen=True)
class NamedPages:
    paths: list[str] = field(default_factory=list)
    is_certain: bool = True  # false if `paths` match only a part of what was asked for
    has_site: bool = False


@dataclass(frozen=True)
class PageFinder:
    database: Database
    sites: SiteResolver

    def find_pages(self, reference: PageReference) -> NamedPages:
        """Return the pages that `reference` names. For an unknown page, its site's roots."""
        if self._is_home_page(reference) and (pages := self._find_home_pages(reference)).paths:
            return pages
        keys = [get_name_key(reading.name) for reading in reference.readings]
        paths_by_key = self._query_pages(keys)
        for reading, key in zip(reference.readings, keys, strict=True):
            if key in paths_by_key or any(map(paths_by_key.get, list_similar_keys(key))):
                # Every page of a site may be labelled with its name, or with its language.
                if not reading.qualifiers and self._is_only_site(reference):
                    break
                if reading.qualifiers and self._are_site_words(reading.name.split()):
                    continue
                return self._find_by_reading(reference, reading, paths_by_key)
        is_only_site = self._is_only_site(reference)
        has_subject = is_only_site or reference.has_page_noun
        roots = self._find_roots(reference.text) if has_subject else []
        if is_only_site and not roots:
            roots = self._find_roots(f"the {reference.core_name} site")
        return NamedPages(roots, is_certain=is_only_site, has_site=True)

    def _is_home_page(self, reference: PageReference) -> bool:
        if len(reference.cores) != 1:
            return False
        *words, name = reference.cores[0]
        return "homepage" in list_similar_keys(get_name_key(name)) and self._are_site_words(words)

    def _find_home_pages(self, reference: PageReference) -> NamedPages:
        """A site's home page is the child of its root that has such a name, or else the root."""
        *words, _ = reference.cores[0]
        roots = self._find_roots(f"the {' '.join(words)} site" if words else reference.text)
        roots = roots or self._find_roots_by_label(get_name_key(reference.site_name))
        is_certain = bool(roots) or get_name_key(reference.site_name) in {"", *TIER_NAMES}
        roots = (roots or self.sites.list_live_roots("/content"))[: MAX_PAGES_PER_NAME + 1]
        named_paths = sorted(set[str]().union(*self._query_pages(["home"], roots).values()))
        paths = [
            next((path for path in named_paths if path.rpartition("/")[0] == root), root)
            for root in roots
            if root != "/content"  # no site is known
        ]
        return NamedPages(paths, is_certain, has_site=True)

    def _find_by_reading(
        self, reference: PageReference, reading: NameReading, paths_by_key: dict[str, list[str]]
    ) -> NamedPages:
        key = get_name_key(reading.name)
        roots = self._find_roots(reading.context)
        qualifiers = reading.qualifiers
        if site_words := self._select_site_words(qualifiers):
            roots = roots or self._find_roots(f"the {' '.join(site_words)} site")
            qualifiers = [word for word in qualifiers if word not in site_words]
        site_key = get_name_key(reference.site_name)
        if not roots and site_key not in key and site_key not in TIER_NAMES:
            roots = self._find_roots_by_label(site_key)
            qualifiers = qualifiers if roots else [*qualifiers, reference.site_name]
        if roots:
            # A site's header and footer are experience fragments, in a tree that mirrors it.
            mirrors = [
                root.replace("/content", "/content/experience-fragments", 1) for root in roots
            ]
            paths_by_key = self._query_pages([key], [*roots, *mirrors])
            if not paths_by_key:
                return NamedPages(roots, is_certain=False, has_site=True)
        similar_paths = (paths_by_key.get(similar, ()) for similar in list_similar_keys(key))
        paths = sorted(set(paths_by_key.get(key, ())).union(*similar_paths))
        qualified_paths = [path for path in paths if _has_words(path, qualifiers)]
        return NamedPages(qualified_paths or paths, bool(qualified_paths), has_site=bool(roots))

    def _query_pages(self, keys: list[str], roots: Sequence[str] = ()) -> dict[str, list[str]]:
        similar_keys = [similar for key in keys for similar in list_similar_keys(key)]
        with self.database.connect() as connection:
            return query_named_pages(connection, [*keys, *similar_keys], roots)

    def _find_roots(self, text: str) -> list[str]:
        roots = self.sites.find_site_paths(text)
        return [live_root for root in roots for live_root in self.sites.list_live_roots(root)]

    def _find_roots_by_label(self, site_key: str) -> list[str]:
        paths_by_key = self._query_pages([site_key, f"{site_key}site"])
        return [path for paths in paths_by_key.values() for path in paths if not is_pattern(path)]

    def _is_only_site(self, reference: PageReference) -> bool:
        """Return whether `reference` names a site, and no page of it: "die deutsche Seite"."""
        if not reference.cores:
            return bool(self.sites.find_site_paths(reference.text))
        return all(map(self._are_site_words, reference.cores))

    def _are_site_words(self, words: list[str]) -> bool:
        return self._select_site_words(words) == words

    def _select_site_words(self, words: list[str]) -> list[str]:
        site_words = [word for word in words if self.sites.find_site_paths(f"the {word} site")]
        is_one_name = not site_words and words[1:] and self.sites.find_site_paths(" ".join(words))
        return words if is_one_name else site_words


def _has_words(path: str, words: list[str]) -> bool:
    """Return whether each of `words` is a segment of `path`, or a part of one."""
    keys = set(map(get_name_key, [*path.split("/"), *path.replace("-", "/").split("/")]))
    return all(
        not keys.isdisjoint([key, *list_similar_keys(key)]) for key in map(get_name_key, words)
    )
