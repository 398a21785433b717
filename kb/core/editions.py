"""The editions of AEM, the labels that name them, and the authority of a document's source."""

import re
from typing import Literal, cast, get_args

from kb.core.errors import InvalidInputError
from kb.core.text import normalize_unicode

Edition = Literal["6.5", "cloud"]
Authority = Literal["team", "vendor"]

EDITION_NAMES: dict[Edition, str] = {"6.5": "AEM 6.5", "cloud": "AEM as a Cloud Service"}
ALL_EDITIONS = frozenset(EDITION_NAMES)

_MAX_LABEL_CHARS = 1000
_ALL_LABEL = re.compile(
    r"(?:all|any|both|either)(?: aem)?(?: editions?| versions?)?|\*|beide|alle|tous|toutes|les deux"
    r"|amb[ao]s|tod[ao]s|両方|すべて|全て|共通|全部|所有|通用"
)
_EXCLUSION = re.compile(r"\b(?:not|non|except|excluding|nicht|sauf|excepto)\b[^)]*|[^(]*以外")
_OPEN_RANGE = re.compile(
    r">[= a-z]*6|(?<![\d.])6(?:[.,][0-5x])?[ (]*"
    r"(?:\+(?! ?\w)|(?:(?:and|or|&) )?(?:later|newer|above|higher|up|onwards?)\b|以降|及?以上)"
)
_OTHER_PRODUCT = re.compile(
    r"(?:creative|experience|document|marketing|commerce|google|private) cloud|cloud manager"
)
# Any other word beside a name implies another product, as in "Photoshop 6.5" or "Sales Cloud".
_AEM_WORDS = re.compile(
    r"(?<![a-z])(?:adobe|experience manager|aem|cq|sites|assets|forms|guides|screens|version"
    r"|edition|author|publish|dispatcher|prod(?:uction)?|stage|dev|sdk|instances?|environments?"
    r"|as(?: a)?|v|only|for|on(?! ?prem)|in|and|or|to|und|oder|et|ou|y|o|nur|solo|seulement"
    r"|uniquement|en la)(?![a-z])"
)
_CLOUD_NAME = r"(?:cloud(?: ?services?)?|aem ?(?:aa)?cs|a?cs|saas|nube|クラウド|[云雲])"
_CLOUD = re.compile(rf"(?<![a-z]){_CLOUD_NAME}(?![a-z]| commons)")
_STANDALONE_CLOUD = re.compile(rf"(?<![a-z] )(?<![a-z]){_CLOUD_NAME}(?! ?[a-z])")
_SELF_HOSTED = re.compile(
    r"\bams\b|managed service|on ?prem|(?:^|aem )lts\b|オンプレ|本地(?:部署|版)"
)
# Releases before 6.5 count as 6.5, whose steps they share. Without the product's name, a lower
# number than 6.4 is more likely the document's own version.
_VERSION = re.compile(r"(?<![a-z] )(?<![\da-z.])6(?:[.,][45x]|5)(?!\d)")
_PRODUCT_VERSION = re.compile(r"(?:aem|experience manager|cq) ?v?6(?:\.[0-5])?(?![\d.])")


def parse_editions(label: str) -> frozenset[Edition]:
    """Return the editions that a front matter value, a sheet cell or an option names.

    The result is `ALL_EDITIONS` for "both" or "6.5, Cloud Service", and empty if `label` names no
    edition, as with "2.1" or "Experience Manager".
    """
    text = normalize_unicode("NFC", normalize_unicode("NFKD", label[:_MAX_LABEL_CHARS]))
    text = _OTHER_PRODUCT.sub(",", " ".join(re.sub("[-_]", " ", text).lower().split()))
    if _ALL_LABEL.fullmatch(text):
        return ALL_EDITIONS
    text = _EXCLUSION.sub("", text)
    names = _AEM_WORDS.sub(",", text)
    has_version = _PRODUCT_VERSION.search(text) or _VERSION.search(_CLOUD.sub(",", names))
    if has_version or _SELF_HOSTED.search(text):
        is_both = _CLOUD.search(text) or _OPEN_RANGE.search(text)
        return ALL_EDITIONS if is_both else frozenset({"6.5"})
    return frozenset({"cloud"} if _STANDALONE_CLOUD.search(names) else ())


def parse_edition(label: str) -> Edition | None:
    """Return the edition that `label` names, or None if it names both or neither."""
    return get_only_edition(parse_editions(label))


def parse_edition_option(raw_value: str) -> frozenset[Edition]:
    """Parse an edition that a user typed. "any", "none", "off" and "" give `ALL_EDITIONS`.

    Raises `InvalidInputError` if `raw_value` names no edition.
    """
    if raw_value.strip().lower() in ("", "none", "off"):
        return ALL_EDITIONS
    if not (editions := parse_editions(raw_value)):
        raise InvalidInputError(f"The edition must be 6.5, cloud or any, not {raw_value[:40]!r}.")
    return editions


def parse_authority(raw_value: str) -> Authority:
    """Raises `InvalidInputError` unless `raw_value` is team or vendor, in any case."""
    if (authority := raw_value.strip().lower()) not in get_args(Authority):
        raise InvalidInputError(f"The authority must be team or vendor, not {raw_value[:40]!r}.")
    return cast(Authority, authority)


def get_only_edition(editions: frozenset[Edition]) -> Edition | None:
    return next(iter(editions)) if len(editions) == 1 else None
