"""Finds the editions of AEM that a question or a title is about."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from kb.core.editions import ALL_EDITIONS, Edition, get_only_edition
from kb.core.phrases import (
    ARTICLE,
    NEGATION,
    PHRASE_END,
    PREPOSITION,
    WORD_END,
    WORD_START,
    normalize_phrase,
)

_CONTEXT_CHARS = 80
_MAX_MENTIONS = 100
_SAME_SENTENCE = r"(?:[^.?!\n]|\.\d){0,40}"
_PRODUCT = r"(?:(?:adobe )?(?:aem|experience manager|cq)(?: sites| assets| forms| guides)?[ -]?)"
_SYSTEM = (
    r"(?:[ -](?:aem|instances?|instanz|environments?|umgebung|edition|version|setup|system|author"
    r"|publish(?:er)?|dispatcher|sites?|sdk|stage|prod(?:uction)?|dev|ones?|here))"
)
_MENTION = re.compile(
    rf"(?:{WORD_START}|(?=[^\x00-\x7f]))(?P<product>{_PRODUCT})?(?:"
    r"(?P<cloud_name>aem ?aacs|aem[ -]?cs|(?(product)as (?:a )?|as a )cloud service)"
    r"|(?P<cloud_word>cloud(?:[ -]?service)?|(?:en la )?nube|クラウド(?:サービス)?"
    r"|[云雲](?:端|服务|服務)?)"
    r"|(?P<hosting>on[ -]?prem(?:ises?)?|(?-i:AMS)|managed services|オンプレ(?:ミス)?"
    r"|(?:本地|私有化)部署|本地(?=版))"
    # An earlier release, or 6.5 without its period, counts only with the product's name.
    r"|v?(?P<version>6(?:[.,]5|\.x)|(?(product)6(?:\.[0-4]|5)|(?!)))"
    r"(?:\.\d{1,2}){0,2}(?![.,:]?\d)(?P<service_pack> ?(?:lts|sp ?\d+))?"
    rf")(?:{WORD_END}|(?<=[^\x00-\x7f]))",
    re.IGNORECASE,
)


def _compile_prefix(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for the text directly before a mention."""
    return re.compile(rf"{WORD_START}(?:{pattern})[ -]?(?:{ARTICLE} ?)?\Z", re.IGNORECASE)


def _compile_suffix(pattern: str) -> re.Pattern[str]:
    """Compile a pattern to `match` against the text directly after a mention."""
    return re.compile(pattern, re.IGNORECASE)


_OTHER_PRODUCT_BEFORE = _compile_prefix(
    r"creative|experience|document|marketing|commerce|advertising|analytics|google|salesforce"
    r"|sap|oracle|jira|confluence|atlassian|private|public|tag|word|translation|target|media|an?"
    r"|クリエイティブ|阿里|腾讯|华为|私有|公有"
)
_OTHER_PRODUCT_AFTER = _compile_suffix(
    r"[ -]?(?:manager|services|storage|[ck]onfig|provider|native|based|settings|tab\b|icon"
    r"|マネージャ|設定|ストレージ|配置|存储|管理|器)"
)
# A capitalized word within a sentence, as in "from SAP on-premise" or "the Font Awesome 6.5".
_PROPER_NAME_BEFORE = re.compile(r"\w (?!AEM |Adobe )[A-Z]\w+ \Z")
_NUMBER_BEFORE = re.compile(r"(?:[$€£¥§#]|\d[.,]|[a-z][-/=])\Z", re.IGNORECASE)
_QUANTITY_AFTER = _compile_suffix(
    r"[ -]?(?:[%€$£°×\"秒分時倍万円件兆天个元]|小时|out of|(?:to|-) ?[0-57-9]"
    r"|(?:[kmgt]i?b|[kmg]o?|[kmg]bps|\w*bytes?|px|pt|r?em|mp|[cm]m"
    r"|x|inch\w*|(?:mega)?pixel\w*|ms|s|se[ckg]s?|se[ckg][ou]nd\w*|min|mins|minut\w+|h|hrs?|hours?"
    r"|stunden|heures|horas|days|tage\w?|jours|dias|weeks|months|years|percent|prozent|million\w*"
    rf"|times|stars|euros?|dollars?){WORD_END})"
)
_USAGE_BEFORE = _compile_prefix(
    rf"{PREPOSITION}|{NEGATION}|use|using|run|running|have|nutzen|haben|utilisons|usamos|tenemos"
    r"|lauft|we're|we are|it's|(?:what|how) about|(?:upgrad|updat)\w+ (?:to|from)|edition:?|\(|\["
    r"|our|unser\w{0,2}|notre|nuestro|on[ -]?prem(?:ises?)?|ams|用的?是?|不是|我们是|在|从"
)
_PHRASE_END = _compile_suffix(PHRASE_END)
_SYSTEM_AFTER = _compile_suffix(
    rf"{_SYSTEM}{WORD_END}| ?(?:[環环]境|版|で(?:す|は|の)|の場合|[的の]? ?aem)"
)
_VERSION_BEFORE = _compile_prefix("version:?")
# After these words, or a capitalized one, a number is a value, a date or another product's version.
_KEYWORD_BEFORE = re.compile(
    r"\b(?!(?:is|are|was|be|of|to|at|by|about|around|than|section|chapter|step|figure|table|page"
    rf"|size|ist|am|vom|zum|est|de|es|{ARTICLE}) )[a-z]+,? \Z"
)
# "In the cloud" describes any hosted system, including 6.5 on Managed Services.
_GENERIC_CLOUD = re.compile(
    r"(?:\b(?:the|der|die|le|la|el) cloud|nube|クラウド|[云雲](?:端|服务|服務)?)\Z", re.IGNORECASE
)

_NEGATION_BEFORE = _compile_prefix(
    rf"{NEGATION}(?: (?:for|fur|pour|para|using|running))?|不是|而非|[不没]用"
    r"|(?:don't|dont|do not|no longer|never) (?:use|run|have)"
    # Elsewhere, "not on 6.5" says where something fails.
    r"|(?:we are|we're|i am|i'm|wir sind|nous (?:ne )?sommes|estamos)"
    rf"(?: {PREPOSITION} {_SAME_SENTENCE})? \(?{NEGATION}(?: longer| mehr)? {PREPOSITION}"
    r"|we aren't on|no estamos en"
)
_NEGATION_AFTER = _compile_suffix(r" ?版?(?:では?な[くい]|ではありません|じゃな[くい]|以外)")
_COMPARISON_BEFORE = _compile_prefix(
    r"(?:migr|mov|switch|transition|port|convert|coming|came|went|wechs|umst|umzug|pass(?:er|age)"
    rf"|pasar)\w*\b{_SAME_SENTENCE}\b(?:from|off|to|onto|von|zu|nach|auf|de|depuis|vers|a|desde)"
    rf"|(?:like|unlike|than|as|back|used to\b{_SAME_SENTENCE}|equivalent\b{_SAME_SENTENCE}|fruher"
    rf"|anders als|wie fruher|comme) {PREPOSITION}|unlike|vs\.?|versus|compared (?:to|with)"
    r"|[迁遷]移[到至]"
    # The edition of a document or of a former system says nothing about the user's.
    rf"|(?:found|worked)\b{_SAME_SENTENCE}\b{PREPOSITION}"
    r"|(?:guides?|docs?|articles?|tutorials?|steps|instructions|answer|this|that|these|those)"
    r"(?: is| are| was| were|'s)(?: only| written)? for"
)
_COMPLETED_MIGRATION_BEFORE = _compile_prefix(
    r"(?:we(?:'ve| have| just| recently)* (?:migrated|moved|switched)"
    r"|(?:since|after) (?:our |the )?(?:migration|migrating|move|moving|switch|switching)) to"
)
_COMPARISON_AFTER = _compile_suffix(
    r"\+| (?:and|or) (?:later|newer|above|higher|up)\b| (?:vs|versus|migration|equivalent)\b"
    r"|,? (?:we|i|you) (?:used to|could|had)\b|-(?:only|specific)\b"
    r"| ?版?(?:以降|(?:から|へ|に)の?移行|との?(?:違い|比べ))|版?本?(?:[迁遷]移|[及或]?以上|相比)"
)


class _Evidence(IntEnum):
    """What shows that a word such as "6.5" or "cloud" names an edition."""

    NONE = 0  # "cloud backup", which counts only beside a more certain mention
    WEAK = 1  # enough for a question, as in "dispatcher flush 6.5", but not for a title
    STRONG = 2  # "AEM 6.5", "on cloud"


class _Mention(NamedTuple):
    edition: Edition
    evidence: _Evidence
    is_negated: bool
    is_compared: bool  # to an edition that the text need not name, as in "moving to AEMaaCS"


def find_mentioned_editions(text: str) -> frozenset[Edition]:
    """Return the editions that `text` is about: both for a comparison, and none if it names none.

    A negated edition stands for the other one.
    """
    return _find_editions(text, _Evidence.WEAK)


def find_title_edition(title: str) -> Edition | None:
    """Return the only edition that `title` names. In "6.5 Approvals", the number is a section's."""
    return get_only_edition(_find_editions(title, _Evidence.STRONG))


def remove_edition_mentions(text: str) -> str:
    """Return `text` with "…" in place of each edition's name, unless it is about none or both."""
    if len(find_mentioned_editions(text)) != 1:
        return text
    return _MENTION.sub(
        lambda match: match[0] if _has_other_meaning(match, *_get_context(match)) else "…", text
    )


def _find_editions(text: str, min_evidence: _Evidence) -> frozenset[Edition]:
    mentions = list(_iterate_mentions(normalize_phrase(text)))
    if not any(mention.evidence >= min_evidence for mention in mentions):
        return frozenset()
    if any(mention.is_compared for mention in mentions):
        return ALL_EDITIONS
    return frozenset().union(
        *(
            ALL_EDITIONS - {mention.edition} if mention.is_negated else {mention.edition}
            for mention in mentions
        )
    )


def _iterate_mentions(text: str) -> Iterator[_Mention]:
    for match in islice(_MENTION.finditer(text), _MAX_MENTIONS):
        before, after = _get_context(match)
        if _has_other_meaning(match, before, after):
            continue
        is_migration = bool(_COMPARISON_BEFORE.search(before))
        yield _Mention(
            edition="cloud" if match["cloud_name"] or match["cloud_word"] else "6.5",
            evidence=_get_evidence(match, before, after),
            is_negated=bool(_NEGATION_BEFORE.search(before) or _NEGATION_AFTER.match(after)),
            is_compared=bool(_COMPARISON_AFTER.match(after))
            or (is_migration and not _COMPLETED_MIGRATION_BEFORE.search(before)),
        )


def _get_context(match: re.Match[str]) -> tuple[str, str]:
    """Return the text before and after `match`."""
    text, (start, end) = match.string, match.span()
    return text[max(start - _CONTEXT_CHARS, 0) : start], text[end : end + _CONTEXT_CHARS]


def _has_other_meaning(match: re.Match[str], before: str, after: str) -> bool:
    if match["cloud_word"]:
        is_other_product = not match["product"] and _OTHER_PRODUCT_BEFORE.search(before)
        return bool(is_other_product or _OTHER_PRODUCT_AFTER.match(after))
    if match["version"] and not match["product"]:
        return bool(_NUMBER_BEFORE.search(before) or _QUANTITY_AFTER.match(after))
    return False


def _get_evidence(match: re.Match[str], before: str, after: str) -> _Evidence:
    if match["product"] or match["cloud_name"] or match["service_pack"]:
        return _Evidence.STRONG
    is_used = bool(_USAGE_BEFORE.search(before))
    if _PROPER_NAME_BEFORE.search(before) and not is_used:
        return _Evidence.NONE
    if match["version"]:
        return _get_version_evidence(match["version"], before, after, is_used)
    if _SYSTEM_AFTER.match(after):
        return _Evidence.STRONG
    if not _PHRASE_END.match(after) or _GENERIC_CLOUD.search(before + match[0]):
        return _Evidence.NONE
    if is_used or _COMPLETED_MIGRATION_BEFORE.search(before) or _VERSION_BEFORE.search(before):
        return _Evidence.STRONG
    return _Evidence.WEAK if match["hosting"] or not before else _Evidence.NONE


def _get_version_evidence(version: str, before: str, after: str, is_used: bool) -> _Evidence:
    if "," in version:  # a decimal comma is usually a quantity
        return _Evidence.NONE
    if is_used or _COMPARISON_BEFORE.search(before) or (before and _SYSTEM_AFTER.match(after)):
        return _Evidence.STRONG
    is_last_keyword = not after.strip("?.! ") and _KEYWORD_BEFORE.search(before)
    is_subject = not before or is_last_keyword or _VERSION_BEFORE.search(before)
    return _Evidence.WEAK if is_subject else _Evidence.NONE
