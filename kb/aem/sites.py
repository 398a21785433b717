"""The sites that a question names, and the edition of AEM that it is about."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kb.aem.paths import is_within, parse_url_location
from kb.aem.site_names import SiteIndex, is_site_path
from kb.aem.site_queries import get_site_revision, load_site_titles
from kb.aem.url_extraction import extract_urls
from kb.core.edition_mentions import find_mentioned_editions
from kb.core.editions import ALL_EDITIONS, EDITION_NAMES, Edition, get_only_edition
from kb.core.i18n import _
from kb.core.settings import Settings
from kb.storage.database import Database

MAX_SCANNED_CHARS = 20_000

# The domains of the environments that Adobe hosts.
_EDITIONS_BY_DOMAIN: dict[str, Edition] = {".adobeaemcloud.com": "cloud", ".adobecqms.net": "6.5"}


@dataclass(frozen=True)
class EditionResolution:
    edition: Edition
    reason: str  # a sentence, such as "The site at /content/acme/jp runs AEM 6.5."


class _Inference(NamedTuple):
    editions: frozenset[Edition]
    reason_template: str = ""
    path: str | None = None  # the entry of `site_editions` that applies


class SiteResolver:
    """Thread-safe. Its index of site names is in memory, and follows the owners and pages."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._cache: tuple[str, list[tuple[str, str]], SiteIndex] | None = None
        self._lock = threading.Lock()

    def find_site_paths(self, text: str) -> list[str]:
        """Return the sorted content roots of the sites that `text` names in words.

        A root is the outermost that fits: /content/acme/de, and not /content/acme/de/de.
        """
        return self._get_index().find_roots(text)

    def list_live_roots(self, root: str) -> list[str]:
        """Return the innermost site roots within `root`: its languages, or else `root` itself."""
        live_roots = self._get_index().live_roots
        return sorted(path for path in live_roots if is_within(path, root)) or [root]

    def resolve_edition(self, text: str, paths: Sequence[str] = ()) -> EditionResolution | None:
        """Return the edition that `text` is about, or None if it is unknown or ambiguous.

        `paths` are the repository paths of its URLs, if the caller has resolved them. If `text`
        implies no edition, the result is that of the team's sites.
        """
        editions, reason, path = self._infer_editions(text, paths)
        if not editions and (entries := self._settings.site_editions):
            editions = frozenset(entries.values())
            if len(editions) == 1:
                editions = editions.union(*map(self._get_editions, self._get_index().live_roots))
            reason = _("The team runs {edition}.")
        if not (edition := get_only_edition(editions)):
            return None
        return EditionResolution(edition, reason.format(edition=EDITION_NAMES[edition], path=path))

    def find_editions(self, text: str, paths: Sequence[str] = ()) -> frozenset[Edition]:
        """Return the editions that `text` itself implies: both if it is ambiguous, or none."""
        return self._infer_editions(text, paths).editions

    def _infer_editions(self, text: str, paths: Sequence[str]) -> _Inference:
        """The first of these that implies anything decides: the words, the hosts, the sites."""
        if editions := find_mentioned_editions(text):
            return _Inference(editions, _("The question is about {edition}."))
        urls = list(extract_urls(text[:MAX_SCANNED_CHARS]))
        if editions := frozenset(filter(None, map(_find_host_edition, urls))):
            return _Inference(editions, _("The URL in the question belongs to {edition}."))
        if not (entries := self._settings.site_editions):
            return _Inference(frozenset())
        locations = (parse_url_location(url, self._settings.site_hosts) for url in urls)
        paths = paths or [location.path for location in locations if location.path]
        roots = [
            root
            for root in self.find_site_paths(text)
            if not any(is_within(path, root) for path in paths)
        ]
        subjects = [
            # An asset without an entry implies nothing, unlike a page of an unlisted site.
            *(path for path in paths if is_site_path(path) or self._find_entry(path)),
            *roots,
            *(entry for entry in entries for root in roots if is_within(entry, root)),
        ]
        entry = self._find_entry(subjects[0]) if subjects else None
        reason = (
            _("The site runs {edition}.")
            if entry == "/"
            else _("The site at {path} runs {edition}.")
        )
        return _Inference(editions.union(*map(self._get_editions, subjects)), reason, entry)

    def _get_editions(self, path: str) -> frozenset[Edition]:
        """Return the edition of `path`, or both if it has no entry in `site_editions`."""
        entry = self._find_entry(path)
        return frozenset({self._settings.site_editions[entry]}) if entry else ALL_EDITIONS

    def _find_entry(self, path: str) -> str | None:
        """Return the longest key of `site_editions` that is `path` or one of its ancestors."""
        entries = (root for root in self._settings.site_editions if is_within(path, root))
        return max(entries, key=len, default=None)

    def _get_index(self) -> SiteIndex:
        with self._database.connect() as connection:
            revision = get_site_revision(connection)
        with self._lock:  # concurrent questions share one scan
            if not self._cache or self._cache[0] != revision:
                self._cache = revision, *self._load_index()
            return self._cache[2]

    def _load_index(self) -> tuple[list[tuple[str, str]], SiteIndex]:
        cache, settings = self._cache, self._settings
        with self._database.connect() as connection:
            titles, sample_paths = load_site_titles(connection)
        # The sample's fictional sites count only until the team has its own.
        titles = titles or [
            (path, "")
            for path in sample_paths
            if self._find_entry(path) or not settings.site_editions
        ]
        if cache and cache[1] == titles:
            return titles, cache[2]
        roots = [*settings.site_editions, *settings.aem_roots]
        return titles, SiteIndex(titles, roots, settings.site_hosts)


def _find_host_edition(url: str) -> Edition | None:
    host = url.lower().split("://")[-1].partition("/")[0].partition(":")[0]
    return next(
        (edition for name, edition in _EDITIONS_BY_DOMAIN.items() if host.endswith(name)), None
    )
