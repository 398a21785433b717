"""Parsing of the path of an owner, as people write it in a sheet or a form."""

import re
from collections.abc import Callable, Mapping

from kb.aem.field_limits import check_field_lengths
from kb.aem.path_patterns import MAX_FLOATING_WILDCARDS, count_floating_wildcards
from kb.aem.paths import parse_location
from kb.core.errors import InvalidInputError
from kb.core.i18n import _
from kb.core.masking import mask_line

MAX_ALTERNATIVES = 200

# URL parsing treats `*` as punctuation, so this word stands for it meanwhile.
_WILDCARD_WORD = "AemKbWildcard"
_SUBPAGES_REMARK = re.compile(
    r"""
    (?: \s++[(\[]? | \s*+[(（] )
    (?: (?:and|&|\+|incl\.?|including|plus|with|und|inkl\.?|mit|et|avec|y|con)\s*+ )?
    (?: (?:all|its|everything|allen?|ses|les|sus)\s )?
    (?: sub-?\s?pages | child(?:ren|\ pages) | descendants | (?:pages\s)?below | all\ pages
      | unterseiten | darunter | sous-pages | subpáginas
      | (?:配下|以下)(?:すべて|を?含む)? | [及含]子页面 )
    [)\]）]? $
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ALTERNATIVES = re.compile(r"\{([^{}/]*[,|][^{}/]*)\}|[(\[]([^()\[\]/]*\|[^()\[\]/]*)[)\]]")
_WILDCARD_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^(\*\*?)(/content/.*[^/*])\1$", r"\2"),  # bold in Markdown
        ("＊", "*"),
        (r"^\^|\$$|\(/\.\*\)\??\$?$", ""),  # anchors and subpages in a regular expression
        (r"\[\^/\][*+]", "*"),
        (r"(?<=/)(?:\.[*+]|\(\.[*+]\)|\.\.\.|…)(?=/|$)", "**"),
        (r"\$?\{\{?[\w -]+\}\}?|<[\w -]+>|(?<=/)(?:\[[\w -]+\]|:\w+)(?=/|$)", "*"),  # {locale}
        (r"^(?:/?\*\*?|\.\.\.|…)/(?!content/)", "/content/**/"),  # */careers
    )
]


def parse_owner_paths(raw_path: str, site_hosts: Mapping[str, str]) -> list[str]:
    """Return the repository paths or patterns that `raw_path` stands for: several for `{de,fr}`.

    A trailing `/*` is retained for `resolve_trailing_wildcard`. Raises `InvalidInputError` unless
    `raw_path` is one path, URL or pattern.
    """
    if len(raw_path) > 4000:
        check_field_lengths({"page_path": raw_path})
    text = raw_path.strip().replace("\\", "/")
    # The name of an asset folder may contain spaces: /content/dam/Books for children.
    if "/content/dam/" not in text or text.endswith((")", "]", "）")):
        text = _SUBPAGES_REMARK.sub("", text)
    # Parentheses and commas in a URL's query are no alternatives.
    alternatives = [text] if "?" in text.rstrip("?$") else _expand_alternatives(text)
    return list(dict.fromkeys(_parse_path(path, raw_path, site_hosts) for path in alternatives))


def resolve_trailing_wildcard(path: str, is_separate_row: Callable[[str], bool]) -> str:
    """Return the key of the row for `path`.

    `/products/*` means the section, including its first page, and so is stored as `/products`. It
    stays a pattern, for the pages below only, if `is_separate_row("/products")` is true.
    """
    section = path.removesuffix("/*")
    return path if section == path or section.endswith("*") or is_separate_row(section) else section


def _expand_alternatives(text: str) -> list[str]:
    paths = [text]
    while _ALTERNATIVES.search(paths[0]):
        paths = [
            path[: match.start()] + choice.strip() + path[match.end() :]
            for path in paths
            if (match := _ALTERNATIVES.search(path))
            for choice in re.split("[,|]", match[1] or match[2])
        ]
        if len(paths) > MAX_ALTERNATIVES:
            raise InvalidInputError(
                _("A path may stand for at most {count} alternatives. Use * instead.").format(
                    count=MAX_ALTERNATIVES
                )
            )
    return paths


def _parse_path(text: str, raw_path: str, site_hosts: Mapping[str, str]) -> str:
    for spelling, replacement in _WILDCARD_SPELLINGS:
        text = spelling.sub(replacement, text)
    path = parse_location(text.replace("*", _WILDCARD_WORD), site_hosts).path
    if not path:
        check_field_lengths({"page_path": raw_path})
        message = _(
            '"{path}" is not a page. Give a path below /content or an AEM URL; '
            "a public URL needs its host in AEM_KB_SITE_HOSTS."
        )
    # Extraction drops the text after a space or |, which would assign the owner to another page.
    elif len(text.split()) > len(path.split()) or re.search(r"^[^<?#]*\|", text):
        message = _('"{path}" has a space or | in it. Give only the path.')
    elif count_floating_wildcards(path := _normalize_wildcards(path)) > MAX_FLOATING_WILDCARDS:
        message = _('"{path}" has too many wildcards. Use ** at most twice.')
    else:
        return path
    raise InvalidInputError(message.format(path=mask_line(raw_path, 200)))


def _normalize_wildcards(path: str) -> str:
    if _WILDCARD_WORD not in path:
        return path
    segments = path.replace(_WILDCARD_WORD, "*").split("/")
    path = "/".join(part if part == "**" else re.sub(r"\*+", "*", part) for part in segments)
    # Ownership is inherited, so `**` at the end adds nothing to `*`.
    return re.sub(r"/\*\*(?:/\*)?$", "/*", re.sub(r"(?:/\*\*)+(?=/|$)", "/**", path))
