"""Removes the page, the site and the edition from a query, which leaves its subject."""

import re

from kb.aem.site_names import SITE_WORD
from kb.aem.sites import SiteResolver
from kb.aem.url_extraction import extract_urls
from kb.core.edition_mentions import remove_edition_mentions
from kb.core.phrases import ARTICLE, NEGATION, PREPOSITION, WORD_END, WORD_START
from kb.search.query import MAX_QUERY_CHARS

_PLACEHOLDER = "…"  # also that of `remove_edition_mentions`
_POSSIBLE_SITE = re.compile(
    rf"{WORD_START}(?:{ARTICLE} )?[a-z]+ {SITE_WORD}{WORD_END}", re.IGNORECASE
)
_REMOVED_PHRASE = re.compile(
    rf"(?:{WORD_START}(?:{PREPOSITION}|{NEGATION}) ){{0,2}}{_PLACEHOLDER}", re.IGNORECASE
)


def remove_qualifiers(query: str, sites: SiteResolver) -> str | None:
    """Return the subject of `query`, or None if `query` has no qualifier or nothing else."""
    subject = query = query[:MAX_QUERY_CHARS]
    # Another absolute path, such as /statfileslevel, may be the subject itself.
    urls = {url for url in extract_urls(query) if url.startswith("/content/") or url[0] != "/"}
    for url in sorted(urls, key=len, reverse=True):
        subject = subject.replace(url, "the page")
    subject = _POSSIBLE_SITE.sub(
        lambda match: _PLACEHOLDER if sites.find_site_paths(match[0]) else match[0],
        remove_edition_mentions(subject),
    )
    if subject == query:
        return None
    subject = " ".join(_REMOVED_PHRASE.sub(" ", subject).split())
    return subject if any(map(str.isalpha, subject)) else None
