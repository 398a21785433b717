"""The vocabulary of questions about page owners, and a tokenizer that classifies their words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kb.core.phrases import WORD_END, WORD_START, normalize_phrase

# These patterns match text without accents, in English, German, French, Spanish, Japanese, Chinese.
_OWNERSHIP = (
    r"owns|whose|owners?|owned|ownership|responsible|in charge|maintains|manages|looks after"
    r"|(?<=who )(?:runs|handles|takes care)|belongs?(?! in| under)|kummert sich um"
    r"|gehoren|gehort|zustandig\w*|verantwort\w+|betreut|ansprechpartner\w*|besitzer\w*"
    r"|eigentumer\w*|proprietaires?|responsables?|appartien\w+|gere|possede|s'occupe"
    r"|propietari[oa]s?|duen[oa]s?|pertenecen?|gestiona|(?<=quien )lleva|encarga\w*|a cargo"
)
_OWNERSHIP_CJK = r"担当者?|責任者|オーナー|所有者|管理者|管理して|负责人?|負責人?|属于|(?<=谁)管理?"
_ROLE = (
    r"approves?|approvers?|signs? off|backup|deputy|(?:contact|ask|talk to) (?:for|about|regarding)"
    r"|wende ich mich|freigeben|genehmig\w+|vertret\w+|vertritt|approuv\w+|valider?|aprobar|aprueba"
)
_ROLE_CJK = r"承認者?|审批人?|批准"
_PAGE_NOUN = r"pages?|sections?|area|folder|seiten?|bereich|rubrik|rubrique|paginas?|seccion"
_PAGE_NOUN_CJK = r"ページ|セクション|页面|頁面|网页|栏目|页"
_SITE_NOUN = r"(?:web ?|micro)?sites?|web ?seite|sitio(?: web)?|site web"
_SITE_NOUN_CJK = r"(?:ウェブ)?サイト|网站|網站|站点|官网"
_DEFINITE = r"the|our|their|der|die|das|dem|den|unser\w{0,2}|l[ae]s?|l'|notre|el|los|nuestr[oa]s?"
_INDEFINITE = r"an?|any|my|eine[nmr]?|ein|une?|una"
_LINK = r"des?|du|del|d'|called|named|titled|namens"
_FUNCTION = (
    r"who(?:m|se|'s|s)?|which|what(?:'?s)?|is|are|was|do|does|can|could|should|else|i|we|you|me|to"
    r"|this|that|it|of|for|on|in|at|from|with|by|and|or|please|now|today|currently|'s"
    r"|(?<=which )team|we[rmn]|wegen|ist|sind|kann|darf|ich|diese[nmrs]?|fur|auf|im|von"
    r"|must|has|have|needs|muss|soll|am|bei|doit|debe"
    r"|vom|zu[mr]?|und|bitte|qui|est|peut|cette|ce|pour|sur|dans|au|et|quel(?:le)?|quien(?:es)?"
    r"|es|esta|puede|se|para|en|y"
)
_FUNCTION_CJK = r"[はをがにでも誰谁是由归]|って|です|だれ|どなた|教えて|ください|请问|可以|能"
_KNOWN_CJK = (
    f"{_OWNERSHIP_CJK}|{_ROLE_CJK}|{_PAGE_NOUN_CJK}|{_SITE_NOUN_CJK}|{_FUNCTION_CJK}|[の的]"
)
# Common page titles that consist of function words.
_FUNCTION_TITLE = r"who we are|what we do|qui sommes.nous|quienes somos"
_TOKEN = re.compile(
    "|".join(
        rf"(?P<{kind}>(?:{latin})(?:{WORD_END}|(?<='))|{cjk})"
        for kind, latin, cjk in (
            ("title", _FUNCTION_TITLE, "(?!)"),
            ("ownership", _OWNERSHIP, _OWNERSHIP_CJK),
            ("role", _ROLE, _ROLE_CJK),
            ("site", _SITE_NOUN, _SITE_NOUN_CJK),
            ("page", _PAGE_NOUN, _PAGE_NOUN_CJK),
            ("definite", _DEFINITE, "(?!)"),
            ("indefinite", _INDEFINITE, "(?!)"),
            ("link", _LINK, "[の的]"),
            ("function", _FUNCTION, _FUNCTION_CJK),
        )
    )
    # A German compound, "Karriereseite", is a content word and a page noun.
    + rf"|(?P<content>home(?=page)|[a-z]{{3,}}?(?=(?:seiten?|bereich){WORD_END})|[a-z\d][a-zß\d]*"
    rf"|(?:(?!{_KNOWN_CJK})[^\W_a-z\d])+)"
    r"|(?P<stop>[.,;:!?…。、\n])",
    re.IGNORECASE,
)
_SITE_CODE = re.compile(r"(?:the )?[a-z]{2} site", re.IGNORECASE)
_WHO_QUESTION = re.compile(
    r"(?:^|[.,;:!?¿\n]|\b(?:know|knows|me|idea|out|and|but|so|hi|hey|an?|de|jemand))\W{0,3}"
    rf"{WORD_START}(?:who(?:m|se|s)?|which team|we[rmn]|qui|quien(?:es)?){WORD_END}"
    r"|\bapprovers?\b|誰|だれ|どなた|谁|承認者|审批人",
    re.IGNORECASE,
)
_OWNERSHIP_WORDS = re.compile(
    r"\b(?:who(?:m|se|s)?|own(?:s|ers?|ed|ership)|responsible|contact|in charge|which team"
    r"|approvers?|we[mr]|an wen|zustandig\w*|verantwortlich\w*|ansprechpartner\w*|qui|responsables?"
    r"|proprietaires?|quien(?:es)?|propietari[oa]s?|duen[oa]s?)\b"
    r"|誰|だれ|どなた|担当|責任者|オーナー|所有者|承認者|谁|负责|負責|审批人",
    re.IGNORECASE,
)
# The text mentions an owner, but asks for instructions or about the past.
_OTHER_REQUEST = re.compile(
    r"\b(?:how|why|wie|warum|comment|pourquoi|como|por que)\b|\bwhat (?:does|do|happens)\b"
    r"|方法|手順|どうやって|どうすれば|なぜ|如何|怎么|为什么",
    re.IGNORECASE,
)
_OWNER_SEARCH = re.compile(
    r"\b(?:find|reach|contact|look up|finde|erreiche|trouver|contacter|contactar)"
    r" (?:out )?(?:ich )?(?:the|den|die|le|la|al)\b",
    re.IGNORECASE,
)
_PAST_ACTION = re.compile(
    r"\b(?:who (?:has |last |just )*(?!need\b)[a-z]+ed|wer hat|qui a)\b", re.IGNORECASE
)


class Token(NamedTuple):
    kind: str  # the name of its group in `_TOKEN`
    text: str
    start: int
    end: int


def has_ownership_words(text: str) -> bool:
    return bool(_OWNERSHIP_WORDS.search(normalize_phrase(text)))


def is_who_question(normalized_text: str) -> bool:
    return bool(_WHO_QUESTION.search(normalized_text))


def is_contact_request(normalized_text: str) -> bool:
    """Return false for "Who locked the page?" and "I own the page, how do I move it?"."""
    if is_who_question(normalized_text):
        return is_who_question(_PAST_ACTION.sub("", normalized_text))
    return bool(_OWNER_SEARCH.search(normalized_text)) or not _OTHER_REQUEST.search(normalized_text)


def iter_tokens(text: str) -> Iterator[Token]:
    is_upper_case = text.isupper()
    for match in _TOKEN.finditer(text):
        # The country codes in "the DE site" and "the it site" are spelled like function words.
        is_code = re.fullmatch("[A-Za-z]{2}", match[0]) and (
            (match[0].isupper() and not is_upper_case)
            or _SITE_CODE.fullmatch(text[max(0, match.start() - 4) : match.end() + 5])
        )
        kind = "content" if is_code or match["title"] else str(match.lastgroup)
        yield Token(kind, match[0], *match.span())
