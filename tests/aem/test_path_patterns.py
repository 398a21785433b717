"""Owner paths with wildcards."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.aem.owner_paths import parse_owner_paths
from kb.aem.path_patterns import get_shape, list_matching_paths, restrict_to_root
from kb.aem.paths import list_ancestors
from kb.core.errors import InvalidInputError
from tests.aem.helpers import add_teams


@pytest.mark.parametrize(
    ("raw_path", "expected_paths"),
    [
        ("/content/a/*/*/jobs", ["/content/a/*/*/jobs"]),
        ("/content/a/{country}/<lang>/jobs.html", ["/content/a/*/*/jobs"]),
        ("/content/a/[locale]/:page/jobs", ["/content/a/*/*/jobs"]),
        ("/content/a/en-${country}/jobs", ["/content/a/en-*/jobs"]),
        ("^/content/a/[^/]+/jobs(/.*)?$", ["/content/a/*/jobs"]),
        ("/content/a/.../jobs", ["/content/a/**/jobs"]),
        ("*/jobs", ["/content/**/jobs"]),
        ("/content/a/**", ["/content/a/*"]),
        ("/content/a/.*", ["/content/a/*"]),
        ("/content/a/＊/jobs", ["/content/a/*/jobs"]),
        ("/content/a/{de, fr}/jobs", ["/content/a/de/jobs", "/content/a/fr/jobs"]),
        ("/content/a/(de|fr)", ["/content/a/de", "/content/a/fr"]),
        ("/content/a (and all subpages)", ["/content/a"]),
        ("/content/a inkl. Unterseiten", ["/content/a"]),
        ("**/content/a**", ["/content/a"]),
        ("https://www.example.com/*/jobs.html", ["/content/a/*/jobs"]),
        ("/content/dam/a/**/*.pdf", ["/content/dam/a/**/*.pdf"]),
        ("/content/dam/a/Logo (2).png", ["/content/dam/a/Logo (2).png"]),
    ],
)
def test_wildcard_spelling_is_normalized(raw_path, expected_paths):
    assert parse_owner_paths(raw_path, {"www.example.com": "/content/a"}) == expected_paths


@pytest.mark.parametrize(
    ("raw_path", "message"),
    [
        ("/content/a/* except jobs", "has a space"),
        ("/content/a/de|fr/jobs", r"space or \|"),
        ("/content" + "/{a,b}" * 9, "at most 200 alternatives"),
    ],
)
def test_path_that_would_be_misread_is_rejected(raw_path, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_owner_paths(raw_path, {})


@given(
    st.lists(st.sampled_from(["a", "ab", "*", "**", "a*", "*b", "a*a", "*b*"]), max_size=3),
    st.sampled_from(["a", "*", "*b"]),
    st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=5),
)
def test_pattern_is_listed_exactly_when_its_regular_expression_matches(parents, name, segments):
    pattern, path = "/".join(["", *parents, name]), "/".join(["", *segments])
    expression = "".join(
        "(?:/[^/]+)*" if part == "**" else "/" + part.replace("*", "[^/]*")
        for part in (*parents, name)
    )
    is_match = any(re.fullmatch(expression, ancestor) for ancestor in list_ancestors(path))
    assert (pattern in list_matching_paths(path, [get_shape(pattern)])) == is_match


def test_pattern_is_narrowed_to_root():
    assert restrict_to_root("/content/*/*/jobs", "/content/a") == "/content/a/*/jobs"
    assert restrict_to_root("/content/**/jobs", "/content/a/de") == "/content/a/de/**/jobs"
    assert restrict_to_root("/content/b/*/jobs", "/content/a") is None


def test_nearest_then_most_literal_row_wins(app):
    expected_rows = {
        "/content/a/de/de/news": "/content/a/de/de",
        "/content/a/de/de/jobs/intern": "/content/a/*/*/jobs",
        "/content/a/de/de/jobs/board": "/content/a/de/de/jobs/board",
        "/content/a/ch/fr/jobs": "/content/a/ch/*/jobs",
        "/content/a/be/fr/jobs": "/content/a/*/fr/jobs",
        "/content/a/ch/it/jobs": "/content/a/ch/it/jobs",
        "/content/b/x/jobs": "/content/**/jobs",
        "/content/b/en-gb/x": "/content/b/en-*",
        "/content/launches/2027/01/04/sale/content/a/us/en/jobs": "/content/a/*/*/jobs",
        "/content/dam/a/x/y.pdf": "/content/dam/**/*.pdf",
        "/content/a/*/*/jobs": "/content/a/*/*/jobs",
    }
    add_teams(app, dict.fromkeys(expected_rows.values(), "Web"))
    actual_rows = {path: app.owners.find_owner(path).matched_path for path in expected_rows}
    assert actual_rows == expected_rows
    assert not app.owners.find_owner("/content/b/de/jobs-fair").found
    assert app.owners.find_owner("/content/a/us/en/jobs").describe() == (
        "/content/a/us/en/jobs is owned by the Web team. "
        "The owner is that of every page that matches /content/a/*/*/jobs."
    )
