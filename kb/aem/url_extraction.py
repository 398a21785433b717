"""Extraction of URLs and paths from a message, without surrounding markup and punctuation."""

import re
from collections.abc import Iterator

MAX_URL_CHARS = 4000

_HOST = r"(?:localhost|[a-z\d-]{1,63}+(?>\.[a-z\d-]{1,63}+){1,8}+)(?::\d{2,5})?"
_HIRAGANA = r"\u3041-\u309f"
# Japanese puts no space after a URL: punctuation, or a particle after an ASCII name, ends it.
_URL_REMAINDER = (
    rf"""(?>[^\s<>"`|“”\u200b、。「」！（），？{_HIRAGANA}]++|(?<![a-z\d])[{_HIRAGANA}])++"""
)
_URL_OR_PATH = re.compile(
    rf"""
      <(?P<link>https?://[^\s<>|]++)(?:\|[^<>\n]*+)?>   # a Slack link, with an optional label
    | [`"“](?P<quoted>/content/dam/[^`"“”\n]++)[`"”]    # a quoted asset path, which may have spaces
    | (?<![a-z\d_/.%@-])(?P<bare>
          (?: https?:// | https?%3A | {_HOST}/          # a URL: plain, encoded or without a scheme
            | /(?=\w) | %(?:25)?2F | content/           # a path: absolute, encoded or relative
          ){_URL_REMAINDER}
      )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A dash or CJK text directly after a page name. Only asset names may contain these characters.
_TRAILING_PROSE = re.compile(r"(?<=[A-Za-z])[–—\u30a0-\ud7a3][^/.]{0,200}$")
_MASKED_USERINFO = re.compile(r"://[^\s/\[]{0,100}+\[masked \w+\]@")
# A link that Proofpoint's mail filter has rewritten.
_URL_DEFENSE = re.compile(r"https://urldefense\.(?:com|us)/v3/__(?P<target>.+?)__;.*")
_PUNCTUATION = ".,;:!?*_~'’»…"
_BRACKETS = {")": "(", "]": "[", "}": "{"}


def extract_urls(text: str) -> Iterator[str]:
    """Yield every URL and absolute path in `text`, in order."""
    text = text.replace("](", " ").replace(" _/", " /").removeprefix("_")  # Markdown
    text = text.replace("\\/", "/")  # JSON
    text = text.replace("jcr_root/", " /")  # a file of a content package
    text = _MASKED_USERINFO.sub("://", text)
    for match in _URL_OR_PATH.finditer(text):
        url = match["link"] or match["quoted"] or _strip_punctuation(match["bare"])
        if len(url) <= MAX_URL_CHARS:
            url = _URL_DEFENSE.sub(r"\g<target>", url.replace("&amp;", "&"))
            yield from re.split(r"[,;](?=/content/|https?://)", url)


def is_only_urls(text: str) -> bool:
    """Return whether `text` has a URL or a path, and otherwise only punctuation and markup."""
    remainder, url_count = _URL_OR_PATH.subn(_get_trailing_prose, text.strip("_"))
    return url_count > 0 and not re.search(r"[^\W_]", remainder)


def _get_trailing_prose(match: re.Match[str]) -> str:
    url = match["bare"] or ""
    return url[len(_strip_punctuation(url)) :]


def list_candidate_urls(url: str, text: str) -> list[str]:
    """Return `url` and, since asset names may have spaces, `url` with its next 1 to 5 words."""
    if "/content/dam/" not in url:
        return [url]
    continuations = re.findall(rf"{re.escape(url)}((?: [^\s/]\S{{0,200}}){{1,5}})", text)
    words = continuations[0].split() if continuations else []
    extended_urls = (" ".join([url, *words[: count + 1]]) for count in range(len(words)))
    return [url, *map(_strip_punctuation, extended_urls)]


def _strip_punctuation(url: str) -> str:
    if "/dam/" not in url:
        url = _TRAILING_PROSE.sub("", url)
    url = url.removesuffix("&gt;").rstrip(_PUNCTUATION).removesuffix("'s")
    for closing_bracket, opening_bracket in _BRACKETS.items():
        if url.count(closing_bracket) > url.count(opening_bracket):
            url = url[: url.rindex(closing_bracket)]
    return url.rstrip(_PUNCTUATION)
