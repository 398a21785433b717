import json

import pytest

from kb.aem.owners import delete_owners, save_owners
from kb.core.errors import InvalidInputError
from tests.aem.helpers import add_sample_owners, add_teams


@pytest.fixture
def app(make_app):
    app = make_app(site_hosts="www.example.com=/content/site")
    add_sample_owners(app)
    return app


def test_page_inherits_owner_of_nearest_ancestor(app):
    lookup = app.owners.find_owner("https://www.example.com/en/home/news/today.html")
    assert lookup.describe() == (
        "/content/site/en/home/news/today is owned by Dana Ruiz (dana@example.com) of the "
        "Marketing team. The owner is inherited from /content/site/en/home."
    )
    assert "inherited" not in app.owners.find_owner("/content/site/en/home").describe()
    assert app.owners.find_owner("/content/site/en/homepage").team == "Web Team"
    assert app.owners.find_owner("/en/home.html").matched_path == "/content/site/en/home"


@pytest.mark.parametrize(
    ("path_or_name", "expected_match"),
    [
        ("/content/site/en-gb", "/content/site/en"),
        ("/content/stie/en/home", "/content/site/en/home"),
        ("/content/site/EN/Home", "/content/site/en/home"),
        ("/content/site/de", "/content/site/de/start"),
        ("/content/site/fr/pricing", "/content/site/en/pricing"),
    ],
)
def test_unknown_path_returns_near_matches_and_no_owner(app, path_or_name, expected_match):
    lookup = app.owners.find_owner(path_or_name)
    assert (lookup.found, lookup.team, lookup.matched_path) == (False, None, None)
    assert lookup.near_matches[0] == expected_match


def test_typo_below_owned_page_returns_near_match(app):
    lookup = app.owners.find_owner("/content/site/en/pricng")
    assert lookup.matched_path == "/content/site/en"
    assert lookup.near_matches == ["/content/site/en/pricing"]


def test_launch_copy_inherits_owner_of_source_unless_launch_has_one(app):
    launch_path = "/content/launches/2027/01/04/sale"
    copy_path = f"{launch_path}/content/site/en/home"
    lookup = app.owners.find_owner(f"/editor.html{copy_path}.html")
    assert (lookup.page_path, lookup.matched_path) == (copy_path, "/content/site/en/home")
    add_teams(app, {launch_path: "Sales"})
    assert app.owners.find_owner(copy_path).team == "Sales"


def test_composed_and_decomposed_accents_match(app):
    add_teams(app, {"/content/dam/\xfcber": "Brand", "/content/dam/cafe\u0301": "Food"})
    assert app.owners.find_owner("/content/dam/u\u0308ber/a.jpg").team == "Brand"
    assert app.owners.find_owner("/content/dam/caf\xe9/a.jpg").team == "Food"


@pytest.mark.parametrize(
    ("question", "path", "team"),
    [
        ("who owns /content/dam/Press Kit/a.png?", "/content/dam/Press Kit/a.png", "Press"),
        ("is /content/dam/Press Kit ours?", "/content/dam/Press Kit", "Press"),
        ("is /content/dam/logos missing a.png?", "/content/dam/logos", "Brand"),
    ],
)
def test_unquoted_asset_path_includes_spaces_when_owner_is_nearer(app, question, path, team):
    add_teams(app, {"/content/dam": "Brand", "/content/dam/Press Kit": "Press"})
    assert [
        (owner.page_path, owner.team)
        for owner in app.question_analyzer.analyze_question(question).owners
    ] == [(path, team)]


def test_input_without_page_finds_no_owner_and_blank_input_is_rejected(app):
    for path_or_name in [
        "/content/zzz/%",
        "https://other.example/x",
        "\ud800 '; --\0",
        "x" * 100_000,
    ]:
        assert not app.owners.find_owner(path_or_name).found
    assert "hunter2" not in app.owners.find_owner("https://me:hunter2@other.example/x").describe()
    with pytest.raises(InvalidInputError, match="Name a page"):
        app.owners.find_owner(" ")


def test_url_with_password_resolves_to_owner(app):
    url = "https://me:hunter2@www.example.com/en/home.html"
    assert app.owners.find_owner(url).team == "Marketing"
    assert [
        owner.team for owner in app.question_analyzer.analyze_question(f"who owns <{url}>?").owners
    ] == ["Marketing"]


def test_each_page_in_question_gets_one_lookup(app):
    question = (
        "Who owns <https://www.example.com/de/start.html|this>, /content/site/en/home, "
        "`/editor.html/content/site/en/home.html` and /content/other?"
    )
    analysis = app.question_analyzer.analyze_question(question)
    assert [(owner.page_path, owner.team) for owner in analysis.owners] == [
        ("/content/site/de/start", "Marketing"),
        ("/content/site/en/home", "Marketing"),
        ("/content/other", None),
    ]
    assert analysis.is_owner_question
    assert analysis.query == analysis.excerpt == question
    assert (
        app.question_analyzer.analyze_question("How do I open /system/console/bundles?").owners
        == []
    )


def test_revision_changes_only_when_owners_change(app):
    revision = app.database.get_revision()
    with app.database.transaction() as connection:
        assert (
            save_owners(connection, [{"page_path": "/content/site/de/start", "team": "Marketing"}])
            == 0
        )
    assert app.database.get_revision() == revision
    with app.database.transaction() as connection:
        assert delete_owners(connection, ["/content/site/en/home"]) == 1
    assert app.database.get_revision() != revision
    assert app.owners.find_owner("/content/site/en/home").team == "Web Team"


def test_owner_command_prints_text_or_json(app, cli):
    assert "Marketing team" in cli(app, "owner", "/content/site/en/home").stdout
    output = json.loads(cli(app, "owner", "/content/site/en/home/a.html", "--json").stdout)
    expected = {
        "found": True,
        "page_path": "/content/site/en/home/a",
        "matched_path": "/content/site/en/home",
        "owner_name": "Dana Ruiz",
        "owner_email": "dana@example.com",
        "team": "Marketing",
    }
    assert expected.items() <= output.items()
