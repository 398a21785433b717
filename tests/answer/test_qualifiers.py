from types import SimpleNamespace

import pytest

from kb.aem.site_names import SiteIndex
from kb.answer.qualifiers import remove_qualifiers
from tests.answer.helpers import add_guide, ask_question, list_titles


@pytest.fixture(scope="module")
def sites():
    return SimpleNamespace(find_site_paths=SiteIndex([], ["/content/acme/de"], {}).find_roots)


@pytest.mark.parametrize(
    ("query", "expected_subject"),
    [
        ("how do I publish on the German site", "how do I publish"),
        ("purge the cache on AEMaaCS not 6.5", "purge the cache"),
        ("unlock https://www.example.com/a.html", "unlock the page"),
        ("unlock /content/acme/de/a in AEM 6.5", "unlock the page"),
        ("download logs in Cloud Manager on AEMaaCS", "download logs in Cloud Manager"),
        ("what does /statfileslevel do", None),
        ("how do I create a new site", None),
        ("migrate from 6.5 to AEMaaCS", None),
        ("the German site?", None),
    ],
)
def test_only_pages_known_sites_and_single_edition_are_removed(sites, query, expected_subject):
    assert remove_qualifiers(query, sites) == expected_subject


def test_general_rule_is_first_unless_a_team_guide_matches_the_site(make_app, claude):
    app = make_app(**claude.settings, site_editions="/content/acme/de=cloud,/content/acme/jp=6.5")
    for title in ("Publish a page on the German site", "Publish a German page"):
        add_guide(app, title, f"{title} with Quick Publish.", authority="vendor")
    add_guide(app, "Going live", "Start the review workflow. Never publish a page yourself.")
    add_guide(app, "German site", "The German site has an imprint and German legal texts.")
    add_guide(app, "Japan", "To publish a page on the Japanese site, ask the Tokyo office.")
    for site, expected_title in [("German", "Going live"), ("Japanese", "Japan")]:
        ask_question(app, f"how do I publish a page on the {site} site")
        assert list_titles(claude.requests[-1])[0].endswith(expected_title)
