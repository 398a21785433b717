"""Owners by a page's title and its site's name."""

import json

import pytest
from sqlalchemy import insert, text

from kb.aem.page_names import MAX_PAGES_PER_NAME, get_name_key
from kb.import_export.tables import import_owners
from kb.storage.models.aem import AemPage
from tests.aem.helpers import add_teams

SHEET = """Site / Section,Path,Owner,Approver
US site,/content/nord/us/en,Una,
German site,/content/nord/de/de,Gerd,
,/content/nord/fr/fr,Fanny,
,/content/nord/jp/ja,Jun,
Careers & Recruiting (all locales),/content/nord/*/*/careers,Cara,
,/content/nord/fr/fr/careers,Colette,
,/content/nord/us/en/pricing,Pia,Finance
,/content/nord/de/de/pricing,Paul,
Trust center,/content/nord/us/en/security,Sam,
Outlet,/content/bargains,Otto,
,/content/bargains/contact,Cole,
,/content/nord/us/en/contact,Cody,
,/content/experience-fragments/nord/de/de/site/footer,Fred,
"""
TITLES = {
    "/content/nord/de/de/careers": "Karriere",
    "/content/nord/de/de/company": "Über uns",
    "/content/nord/jp/ja/tour": "工場見学",
    "/content/nord/us/en/tou": "Terms of Use",
    "/content/nord/us/en/blog": "Blog",
    "/content/nord/us/en/team": "Who we are",
    "/content/nord/jp/ja/home": "ようこそ",
}
OWNER_BY_QUESTION = {
    "who owns the careers page on the german site": ("/content/nord/de/de/careers", "Cara"),
    "Who owns the careers page in Japan?": ("/content/nord/jp/ja/careers", "Cara"),
    "who is responsible for the French careers page": ("/content/nord/fr/fr/careers", "Colette"),
    "who can approve changes to the US pricing page?": ("/content/nord/us/en/pricing", "Pia"),
    "The terms of use page has a typo, who do I tell?": ("/content/nord/us/en/tou", "Una"),
    "which team owns the trust center": ("/content/nord/us/en/security", "Sam"),
    "who is the trust center owner?": ("/content/nord/us/en/security", "Sam"),
    'who looks after "Terms of use" on the live site': ("/content/nord/us/en/tou", "Una"),
    "who has to sign off edits to the trust center": ("/content/nord/us/en/security", "Sam"),
    "Wer muss Änderungen am Trust Center freigeben?": ("/content/nord/us/en/security", "Sam"),
    "who owns recruiting": ("/content/nord/*/*/careers", "Cara"),
    "who owns the contact page of the outlet site": ("/content/bargains/contact", "Cole"),
    "who approves pages on the de site": ("/content/nord/de/de", "Gerd"),
    "who runs the homepage of the French site?": ("/content/nord/fr/fr", "Fanny"),
    "who owns the Japanese home page": ("/content/nord/jp/ja/home", "Jun"),
    "Who owns the Who we are page in AEM?": ("/content/nord/us/en/team", "Una"),
    "how do I find the owner of the trust center?": ("/content/nord/us/en/security", "Sam"),
    "who owns the French site?": ("/content/nord/fr/fr", "Fanny"),
    "who owns the footer on the DE site": (
        "/content/experience-fragments/nord/de/de/site/footer",
        "Fred",
    ),
    "Wem gehört die Preisseite auf der deutschen Website?": ("/content/nord/de/de/pricing", "Paul"),
    "Wer ist für die Seite Über uns zuständig?": ("/content/nord/de/de/company", "Gerd"),
    "Wer ist für die deutsche Seite verantwortlich?": ("/content/nord/de/de", "Gerd"),
    "Qui gère la page carrières du site français ?": ("/content/nord/fr/fr/careers", "Colette"),
    "¿Quién es el responsable de la página de precios del sitio alemán?": (
        "/content/nord/de/de/pricing",
        "Paul",
    ),
    "日本サイトの採用ページの担当者は誰ですか": ("/content/nord/jp/ja/careers", "Cara"),
    "工場見学の担当者は？": ("/content/nord/jp/ja/tour", "Jun"),
    "日本网站的招聘页面由谁负责？": ("/content/nord/jp/ja/careers", "Cara"),
    "德国网站的价格页面的负责人是谁": ("/content/nord/de/de/pricing", "Paul"),
}


@pytest.fixture
def app(make_app):
    app = make_app(site_editions="/content/nord/jp=6.5,/content/nord=cloud")
    import_owners(app.database, app.settings, "owners.csv", SHEET.encode())
    with app.database.transaction() as connection:
        rows = [{"page_path": path, "title": title} for path, title in TITLES.items()]
        connection.execute(insert(AemPage), rows)
    return app


def list_owners(app, question):
    return app.question_analyzer.analyze_question(question, semantic=False).owners


def test_page_named_in_any_supported_language_resolves_to_its_owner(app):
    actual = {
        question: [(owner.page_path, owner.owner_name) for owner in list_owners(app, question)]
        for question in OWNER_BY_QUESTION
    }
    assert actual == {question: [owner] for question, owner in OWNER_BY_QUESTION.items()}


def test_ambiguous_or_partly_matching_name_lists_candidates_and_picks_none(app):
    for question, expected_names, is_partial in [
        ("who can approve the pricing page", ["Paul", "Pia"], False),
        ("who owns the careers page", ["Cara", "Colette"], False),
        ("who owns the partner pricing page", ["Paul", "Pia"], True),
        ("who owns the blog page on the Narnia site", ["Una"], True),
        ("who owns the blog page on the German site", ["Gerd"], True),
        ("who owns the blog page in brazil", ["Una"], True),
        ("who owns the home page", ["Otto", "Gerd", "Fanny", "Jun", "Una"], False),
        ("who owns the German zebra page", ["Gerd"], True),
    ]:
        [lookup] = list_owners(app, question)
        assert (lookup.found, lookup.is_partial_match) == (False, is_partial), question
        assert [candidate.owner_name for candidate in lookup.candidates] == expected_names
    assert app.owners.find_owner("pricing").describe() == (
        'Several pages match "pricing":\n'
        "- /content/nord/de/de/pricing is owned by Paul.\n"
        "- /content/nord/us/en/pricing is owned by Pia.\n"
        "  Approver: Finance"
    )


def test_question_that_asks_for_no_page_owner_has_no_lookup(app):
    for question in [
        "How do I add a contact form to the pricing page?",
        "Who can publish a page?",
        "who can delete a blog page",
        "Who can unlock the locked page?",
        "who do I contact about access?",
        "who owns the workflow for pricing",
        "who manages security for AEM?",
        "The owner left the company, who do I ask?",
        "how do I transfer ownership of a locked page",
        "Someone who edited the pricing page cannot publish it",
        "who is responsible for the dispatcher on the German site",
        "ページがロックされていて編集できません",
    ]:
        assert list_owners(app, question) == [], question


def test_owner_is_only_background_if_question_has_another_topic(app):
    for question in ["Who locked the blog page?", "I'm the blog page owner, how do I move it?"]:
        analysis = app.question_analyzer.analyze_question(question, semantic=False)
        assert (analysis.paths, analysis.is_owner_question) == (["/content/nord/us/en/blog"], False)


def test_each_of_several_named_pages_has_its_own_lookup(app):
    owners = list_owners(app, "who owns the blog page and the security page?")
    assert [owner.owner_name for owner in owners] == ["Una", "Sam"]


def test_every_word_of_lookup_argument_counts(app):
    assert app.owners.find_owner("pricing germany").owner_name == "Paul"
    assert app.owners.find_owner("pricing of hotels").is_partial_match


def test_unknown_name_is_reported_with_similar_paths(app):
    [lookup] = list_owners(app, "who owns the securty page?")
    assert (lookup.has_owners, lookup.near_matches) == (False, ["/content/nord/us/en/security"])
    assert 'no page named "securty"' in lookup.describe()


def test_common_name_is_truncated_until_site_is_named(app):
    paths = [f"/content/nord/us/en/p{index}/specs" for index in range(MAX_PAGES_PER_NAME + 5)]
    add_teams(app, dict.fromkeys(paths, "Docs") | {"/content/nord/jp/ja/specs": "Tokyo"})
    assert app.owners.find_owner("specs").has_more_candidates
    assert app.owners.find_owner("specs on the Japanese site").team == "Tokyo"


def test_owner_command_accepts_title_and_site(app, cli):
    result = cli(app, "owner", "pricing", "page,", "US", "site", "--json")
    assert json.loads(result.stdout)["extra_columns"] == [
        {"heading": "Approver", "value": "Finance"}
    ]


def test_analysis_infers_edition_unless_it_is_explicit(app):
    analyze_question = app.question_analyzer.analyze_question
    app.error_guides.save_error_guides(
        {"error_code": "503", "title": label, "solution": "Wait.", "applies_to": label}
        for label in ("6.5", "Cloud")
    )
    question = "HTTP 503 on the Japan site"
    for edition, expected_title in ((None, "6.5"), ("cloud", "Cloud")):
        analysis = analyze_question(question, semantic=False, edition=edition)
        assert [guide.title for guide in analysis.error_guides] == [expected_title]
        assert (analysis.edition_reason is None) == bool(edition)
    assert analyze_question("who owns recruiting", semantic=False).edition is None


def test_only_text_without_words_is_bare_url(app):
    for question, is_bare in {
        "<https://author.example.com/editor.html/content/nord/us/en.html|Home>": True,
        "`/content/nord/us/en`?": True,
        "/content/nord/us/en is down": False,
        "/content/nord/jp/jaが表示されない": False,
        "?": False,
    }.items():
        analysis = app.question_analyzer.analyze_question(question, semantic=False)
        assert (analysis.is_bare_url, analysis.is_owner_question) == (is_bare, is_bare), question


def test_name_key_is_same_in_python_and_sql(app):
    names = ["About-Us!", "Über uns", "Ｆｕｌｌ　width", "ガイド・一覧", "Straße — 2", "x" * 300]
    query = text("SELECT get_name_key(name) FROM unnest(CAST(:names AS text[])) AS name")
    with app.database.connect() as connection:
        assert connection.scalars(query, {"names": names}).all() == list(map(get_name_key, names))
