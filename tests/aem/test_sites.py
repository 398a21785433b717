import random
from unittest.mock import Mock

import pytest
from sqlalchemy import delete, insert

from kb.aem import sites
from kb.aem.owners import save_owners
from kb.aem.site_names import SiteIndex
from kb.aem.sites import SiteResolver
from kb.storage.models.aem import AemPage, PageOwner
from kb.storage.models.documents import Guide

DE, JP, US = "/content/zeta/de", "/content/zeta/jp", "/content/zeta/us"
TITLES = [
    *((f"/content/zeta/{path}", "") for path in ("de/de/news", "jp/ja", "us/en/france", "at/de")),
    *((f"/content/zeta/{path}", "") for path in ("ch/de", "ch/fr", "*/*/jobs", "en-gb", "spain")),
    ("/content/zeta/language-masters/de", "German"),
    ("/content/zeta/language-masters/ko", ""),
    ("/content/dam/zeta/fr", ""),
    ("/content/intranet/news", "News"),
    ("/content/b2b", "Dealer Hub"),
    ("/content/brand2", "Home"),
    ("/content/support/faq", ""),
    ("/content/zeta/it/it", ""),
    ("/content/zeta/us/en/partners", "Reseller portal"),
]


@pytest.fixture(scope="module")
def index():
    hosts = {"www.zeta.example.jp": JP, "author.zeta.example": US}
    return SiteIndex(TITLES, ["/", "/content/zeta/outlet"], hosts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("who owns the careers page on the german site", [DE]),
        ("the German careers page", [DE]),
        ("auf der deutschen Seite", [DE]),
        ("sur le site allemand", [DE]),
        ("el sitio web alemán", [DE]),
        ("ドイツ語版サイトが遅い", [DE]),
        ("max size for the DE site", [DE]),
        ("is the de site down", [DE]),
        ("德国的网站", [DE]),
        ("Japan", [JP]),
        ("the *Japanese* website", [JP]),
        ("日本のサイトで503", [JP]),
        ("ＪＰサイト", [JP]),
        ("503 on JP, what now?", [JP]),
        ("le site du Japon", [JP]),
        ("www.zeta.example.jp is down", [JP]),
        ("Zeta site for Japan", [JP]),
        ("visitors in Japan see it on the US site", [US]),
        ("the US site, not the Japan site", [US]),
        ("copy from the American site to the Japan site", [JP, US]),
        ("Österreich", ["/content/zeta/at"]),
        ("the Swiss French site", ["/content/zeta/ch/fr"]),
        ("the French site", ["/content/zeta/ch/fr"]),
        ("the UK site", ["/content/zeta/en-gb"]),
        ("España", ["/content/zeta/spain"]),
        ("the Korean site", ["/content/zeta/language-masters/ko"]),
        ("the intranet is slow", ["/content/intranet"]),
        ("on the outlet site", ["/content/zeta/outlet"]),
        ("publish on the dealer hub", ["/content/b2b"]),
        ("the reseller portal", ["/content/zeta/us/en/partners"]),
        ("the German and Japanese sites differ", [DE, JP]),
        ("les sites allemand et japonais", [DE, JP]),
        ("日本站的页面404", [JP]),
        ("米国サイトで404", [US]),
        ("same for the US?", [US]),
        ("the IT site", ["/content/zeta/it"]),
        ("the support site", ["/content/support"]),
        ("IT portal login fails", []),
        ("I asked the support and they said no", []),
        ("the author is slow", []),
        ("my colleague from Japan says publish fails", []),
        ("How do I translate a page into German", []),
        ("How do I show the site in German?", []),
        ("Wie übersetze ich eine Seite ins Deutsche?", []),
        ("ページを日本語に翻訳するには", []),
        ("is On Time in Japan time?", []),
        ("give us site access", []),
        ("le site de presse", []),
        ("the home page of the news", []),
        ("a campaign about France", []),
        ("the intranet component", []),
        ("see /content/dam/japan/a.png", []),
    ],
)
def test_site_names_resolve_to_content_roots(index, text, expected):
    assert index.find_roots(text) == expected


def test_random_text_yields_only_known_roots(index):
    generator = random.Random(1)
    words = [
        "the",
        "not",
        "site",
        "Japan",
        "de",
        "DE",
        "german",
        "intranet",
        "日本",
        *"語のİſß\0(/*-\n",
    ]
    for _ in range(500):
        text = generator.choice(["", " "]).join(generator.choices(words, k=6))
        assert set(index.find_roots(text)) <= {DE, JP, "/content/intranet"}


def create_resolver(app, site_editions, **settings):
    settings["site_editions"] = site_editions
    return SiteResolver(app.database, app.settings.model_copy(update=settings))


def resolve(resolver, text, paths=()):
    resolution = resolver.resolve_edition(text, paths)
    return resolution and resolution.edition


def add_owner(app, path, **fields):
    row = {"page_path": path, "owner_name": "Ann", "owner_email": "", "team": ""}
    with app.database.transaction() as connection:
        save_owners(connection, [row | {"origin": "import"} | fields])


def test_edition_comes_from_words_then_hosts_then_paths_and_site_names(app):
    add_owner(app, f"{DE}/de")
    resolver = create_resolver(
        app, {JP: "6.5", "/content/zeta": "cloud"}, site_hosts={"zeta.example.jp": JP}
    )
    expected = {
        "503s on the japan site": "6.5",
        "503s on the German site": "cloud",
        f"{JP}/ja/news is blank": "6.5",
        f"the Zeta site: {JP}/ja/news": "6.5",
        f"{JP}x/ja/news is blank": "cloud",
        "https://zeta.example.jp/ja/news.html": "6.5",
        "/content/dam/a.png on the Japan site": "6.5",
        "https://author-p1-e2.adobeaemcloud.com/ui is slow": "cloud",
        "the Japan site's test on AEMaaCS": "cloud",
        "moving the Japan site from 6.5 to cloud": None,
        "the Japan site and the German site": None,
        f"copy {DE}/de/a to the Japan site": None,
        "/content/other/en on the Japan site": None,
        "the Zeta site is down": None,
        "how do I publish?": None,
    }
    assert {text: resolve(resolver, text) for text in expected} == expected
    assert resolver.find_editions("the Japan site and the German site") == {"6.5", "cloud"}
    assert not resolver.find_editions("and then?")
    assert resolver.list_live_roots(DE) == [f"{DE}/de"]
    resolution = resolver.resolve_edition("is /sale live?", [f"{JP}/ja/sale"])
    assert resolution.reason == f"The site at {JP} runs AEM 6.5."


def test_only_edition_applies_unless_a_site_has_no_entry(app):
    assert resolve(create_resolver(app, {}), "how do I publish?") is None
    add_owner(app, "/content/site/en", origin="sample")
    resolver = create_resolver(app, {JP: "6.5"})
    assert resolver.resolve_edition("how do I publish?").reason == "The team runs AEM 6.5."

    add_owner(app, f"{US}/en")
    assert resolve(resolver, "how do I publish?") is None

    resolver = create_resolver(app, {"/": "cloud"})
    assert resolve(resolver, "how do I publish?") == "cloud"
    assert resolve(resolver, "/content/dam/a.png on the US site") == "cloud"
    assert resolve(resolver, "how did it work on AEM 6.5?") == "6.5"


def test_site_title_is_recognized_after_aem_sync_stores_it(app):
    resolver = create_resolver(app, {})
    assert resolver.find_site_paths("on the Dealer Hub") == []

    with app.database.transaction() as connection:
        connection.execute(insert(AemPage).values(page_path="/content/b2b", title="Dealer Hub"))

    assert resolver.find_site_paths("on the Dealer Hub") == ["/content/b2b"]


def test_sites_are_scanned_again_after_owner_change_but_not_after_guide_change(app, monkeypatch):
    load_site_titles = Mock(wraps=sites.load_site_titles)
    monkeypatch.setattr(sites, "load_site_titles", load_site_titles)
    add_owner(app, f"{DE}/de")
    resolver = create_resolver(app, {})
    assert resolver.find_site_paths("the German site") == [DE]
    revision = app.database.get_revision()

    with app.database.transaction() as connection:
        fields = dict.fromkeys(["title", "category", "content", "content_hash", "source"], "")
        connection.execute(insert(Guide).values(path="a.md", origin="folder", **fields))

    assert app.database.get_revision() != revision
    assert resolver.find_site_paths("the German site") == [DE]
    assert load_site_titles.call_count == 1

    with app.database.transaction() as connection:
        connection.execute(delete(Guide))
        connection.execute(delete(PageOwner))

    assert resolver.find_site_paths("the German site") == []


def test_name_in_site_column_of_owners_sheet_resolves_to_common_ancestor(app):
    for path, heading, value in (
        ("/content/b2b/en/prices", "Site / Section", "Dealer Hub"),
        ("/content/b2b/en/orders/*", "Site / Section", "Dealer Hub"),
        ("/content/zeta/emea/nl/nl/shop", "Site status", "Legacy site"),
    ):
        add_owner(app, path, extra_columns=[{"heading": heading, "value": value}])
    resolver = create_resolver(app, {})

    assert resolver.find_site_paths("on the Dealer Hub") == ["/content/b2b/en"]
    assert resolver.find_site_paths("the Dutch site") == ["/content/zeta/emea/nl"]
    assert resolver.find_site_paths("the legacy site") == []
