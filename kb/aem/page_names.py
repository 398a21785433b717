"""The keys under which a page is found by name, and the query for them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache

from sqlalchemy import Connection, text

from kb.aem.extra_columns import ExtraColumn
from kb.aem.page_resolution import MAX_NEAR_MATCHES
from kb.aem.path_patterns import is_pattern, restrict_to_root
from kb.aem.paths import is_within, list_ancestors
from kb.aem.placeholders import is_placeholder
from kb.core.text import normalize_unicode

MAX_PAGES_PER_NAME = 50

_MIN_SIMILARITY = 0.8
_IGNORED_CHARACTER = re.compile("[^0-9A-Za-z\u00c0-\u02ff\u0370-\u1fff\u3040-\uffff]")
_NAME_HEADING = re.compile(
    r"(?:(?:web|micro|sub)?(?:sites?|seiten?|sections?)|pages?|title|name|area|label|brand|market"
    r"|content|bereich|titel|rubrik|abschnitt|bezeichnung|rubrique|titre|nom|sitio|seccion|pagina"
    r"|titulo|nombre|del?|du|la|or|and|und|サイト|セクション|ページ|タイトル|名称?|网站|站点|栏目"
    r"|页面|标题|版块)+"
)
_NAME_SEPARATOR = re.compile(r"[/>›|,;&:、\n]| [-–] | (?:and|und|et|y) ")
_NAME_SUFFIX = re.compile(r"\s*[(（].*|[ -]?(?:pages?|section|seite|ページ|页面)$", re.IGNORECASE)
# Paths are usually English, whatever the language of the question.
_COMMON_NAMES = (
    "home, homepage, start, startseite, accueil, inicio, ホーム, トップ, 首页, 主页",
    "careers, jobs, karriere, stellen, carrières, emplois, empleo, carreras, 採用, 採用情報, 招聘",
    "pricing, prices, preise, preis, tarifs, prix, precios, 料金, 価格, 价格, 定价",
    "products, produkte, produkt, produits, productos, 製品, 製品情報, 产品",
    "news, nachrichten, neuigkeiten, aktuelles, actualités, noticias, ニュース, お知らせ, 新闻",
    "press, newsroom, presse, prensa, プレス, プレスリリース, 新闻中心",
    "about, about us, über uns, ueber uns, à propos, acerca de, 会社概要, 会社情報, 关于我们",
    "contact, contact us, kontakt, contacto, お問い合わせ, 联系我们",
    "investors, investor relations, investoren, investisseurs, inversores, 投資家情報, 投资者关系",
    "support, assistance, soporte, サポート, 支持",
    "legal, rechtliches, mentions légales, aviso legal, 法的情報, 法律声明",
    "privacy, privacy policy, datenschutz, confidentialité, privacidad, プライバシー, 隐私政策",
    "events, veranstaltungen, événements, eventos, イベント, 活动",
    "partners, partner, partenaires, socios, パートナー, 合作伙伴",
    "stores, filialen, magasins, tiendas, 店舗, 门店",
    "campaigns, kampagnen, campagnes, campañas, キャンペーン",
    "blog, ブログ, 博客",
    "footer, fußzeile, pied de page, pie de página, フッター, 页脚",
)

_SEGMENT_KEY = "get_name_key(get_last_segment(page_path))"
_PATH_PREFIX = """((page_path COLLATE "C") || '/')"""
_IS_WITHIN_ROOT = f"({_PATH_PREFIX} >= root || '/' AND {_PATH_PREFIX} < root || '0')"
_INDEXED_KEYS = (
    ("page_owners", _SEGMENT_KEY),
    ("aem_pages", _SEGMENT_KEY),
    ("aem_pages", "get_name_key(title)"),
)
_SELECT_ADJACENT_NAMES = text(
    " UNION ".join(
        f"(SELECT {name_key}, page_path FROM {table} WHERE {name_key} {operator} :key"
        f" ORDER BY {name_key} {order} LIMIT 4)"
        for table, name_key in _INDEXED_KEYS
        for operator, order in ((">", "ASC"), ("<", "DESC"))
    )
)
# Each branch reads at most :max_count rows of an index for each key and root.
_SELECT_BY_SEGMENT_OR_TITLE = " UNION ALL ".join(
    f"""(SELECT page_path, false AS is_label FROM {table}
         WHERE {name_key} = key AND {_IS_WITHIN_ROOT}
         ORDER BY {_PATH_PREFIX} LIMIT :max_count)"""
    for table, name_key in _INDEXED_KEYS
)
# OFFSET 0 keeps the LIMIT from making the planner prefer a sequential scan to the GIN index.
_SELECT_BY_NAME = text(f"""
    SELECT key, named.*
    FROM unnest(CAST(:keys AS text[])) AS key, unnest(CAST(:roots AS text[])) AS root, LATERAL (
        {_SELECT_BY_SEGMENT_OR_TITLE}
        UNION ALL (SELECT page_path, false FROM page_owners
                   WHERE strpos(page_path, '*') > 0 AND {_SEGMENT_KEY} = key LIMIT :max_count)
        UNION ALL (SELECT page_path, true FROM (
                       SELECT page_path FROM page_owners
                       WHERE name_keys IS NOT NULL AND name_keys @> ARRAY[key] OFFSET 0
                   ) AS labelled
                   WHERE {_IS_WITHIN_ROOT} OR strpos(page_path, '*') > 0 LIMIT :max_count)
    ) AS named
""")


def get_name_key(name: str) -> str:
    """Map "About Us" and `about-us` to one key, as the SQL function `get_name_key` does."""
    return _IGNORED_CHARACTER.sub("", normalize_unicode("NFKD", name)).lower()[:200]


def list_name_keys(extra_columns: Iterable[ExtraColumn]) -> list[str]:
    """Return the keys of the names in a row's columns such as "Site / Section" and "Title"."""
    names = (column["value"] for column in extra_columns if is_name_heading(column["heading"]))
    return sorted({key for name in names for key in _iter_label_keys(name[:500])} - {""})


@lru_cache(maxsize=1000)
def is_name_heading(heading: str) -> bool:
    key = normalize_unicode("NFC", get_name_key(re.sub(r"[(（].*", "", heading)))
    return len(key) < 40 and bool(_NAME_HEADING.fullmatch(key))


def list_similar_keys(key: str) -> list[str]:
    """Return the singular or plural of `key`, and its translations if it is a common name."""
    inflections = [key.removesuffix("s") if key.endswith("s") else f"{key}s"] if key[3:] else []
    translations = (_index_common_names().get(form, ()) for form in (key, *inflections))
    return [*inflections, *(name for names in translations for name in names)]


def query_named_pages(
    connection: Connection, keys: Iterable[str], roots: Sequence[str] = ()
) -> dict[str, list[str]]:
    """Return the paths and patterns that have each key as title, last segment or label.

    With `roots`, only those within them, and each pattern is narrowed to them. A list of more than
    `MAX_PAGES_PER_NAME` paths may be incomplete.
    """
    parameters = {
        "keys": list(set(keys) - {""}),
        "roots": list(roots) or [""],
        "max_count": MAX_PAGES_PER_NAME + 1,
    }
    rows = connection.execute(_SELECT_BY_NAME, parameters).all()
    labels = {(key, path) for key, path, is_label in rows if is_label}
    paths_by_key: dict[str, set[str]] = defaultdict(set)
    for key, path, is_label in rows:
        # A Site column repeats its value in every row of the site, whose top row it names.
        is_nested = is_label and any((key, parent) in labels for parent in list_ancestors(path)[1:])
        if not is_nested and not is_within(path, "/content/launches"):
            paths_by_key[key].update(_restrict_to_roots(path, roots) if roots else [path])
    return {key: sorted(paths) for key, paths in paths_by_key.items() if paths}


def find_near_names(connection: Connection, name: str) -> list[str]:
    """Return the paths whose title or last segment starts with `name`, or is spelled like it."""
    key = get_name_key(name)
    paths = {
        path
        for other_key, path in connection.execute(_SELECT_ADJACENT_NAMES, {"key": key})
        if (key[1:] and other_key.startswith(key))
        or SequenceMatcher(None, key, other_key).ratio() >= _MIN_SIMILARITY
    }
    return sorted(paths)[:MAX_NEAR_MATCHES]


def _restrict_to_roots(path: str, roots: Sequence[str]) -> Iterable[str]:
    if not is_pattern(path):
        return [path]
    return filter(None, (restrict_to_root(path, root) for root in roots))


def _iter_label_keys(label: str) -> Iterator[str]:
    """Index "Careers & Jobs (all locales)" as a whole, and as "Careers" and "Jobs"."""
    if not is_placeholder(label):
        short_label = _NAME_SUFFIX.sub("", label)
        yield from map(get_name_key, [label, short_label, *_NAME_SEPARATOR.split(short_label)])


@cache
def _index_common_names() -> dict[str, list[str]]:
    groups = [list(map(get_name_key, names.split(","))) for names in _COMMON_NAMES]
    return {key: keys for keys in groups for key in keys}
