from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kb.core.text import normalize_to_single_line
from tests.parsers.samples import parse_successfully

GUIDE = """\
---
title: "Publish: the basics"
category: AEM Authoring
description: How Zoë’s team publishes.
tags: [publish, no]
keywords: Sites, publish
url: https://wiki.example.com/publish
modified_at: 2026-03-04
---
# Publishing {#publishing}

Größe matters – see [!DNL Sites].
"""


def test_front_matter_becomes_metadata_and_body_is_unchanged():
    guide = parse_successfully("a.md", GUIDE)
    assert (guide.title, guide.category) == ("Publish: the basics", "AEM Authoring")
    assert guide.description == "How Zoë’s team publishes."
    assert guide.tags == ("publish", "no", "Sites")
    assert guide.url == "https://wiki.example.com/publish"
    assert guide.modified_at == datetime(2026, 3, 4, tzinfo=UTC)
    assert guide.content == "# Publishing {#publishing}\n\nGröße matters – see [!DNL Sites]."


@pytest.mark.parametrize(
    "data",
    [
        GUIDE.encode("utf-8-sig"),
        GUIDE.encode("utf-16"),
        GUIDE.encode("cp1252"),
        GUIDE.replace("\n", "\r\n"),
        GUIDE.replace("\n", "\r"),
        GUIDE.replace("ö", "o\u0308"),
        GUIDE.replace(" ", "\xa0"),
        GUIDE.replace("matters", "mat\0ters"),
        GUIDE.replace("---\n", "--- \n"),
        GUIDE.replace('"', ""),
        GUIDE.replace("title:", "Title:"),
        "\n\n" + GUIDE,
    ],
    ids=range(12),
)
def test_result_is_independent_of_encoding_line_endings_and_spacing(data):
    assert parse_successfully("a.md", data) == parse_successfully("a.md", GUIDE)


def test_toml_front_matter_becomes_metadata():
    guide = parse_successfully(
        "a.md", '+++\ntitle = "Hugo"\ntags = ["a"]\ndate = 2026-03-04\n+++\nText'
    )
    assert (guide.title, guide.tags, guide.content) == ("Hugo", ("a",), "Text")
    assert guide.modified_at == datetime(2026, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize("prose", ["Some prose.", "Note: mind the cache.", "Version: two"])
def test_prose_between_horizontal_rules_is_not_front_matter(prose):
    assert prose in parse_successfully("a.md", f"---\n{prose}\n---\nMore.").content


@pytest.mark.parametrize(
    ("text", "expected_title"),
    [
        ("# Move a page {#move}\nText", "Move a page"),
        ("Move a page\n===\nText", "Move a page"),
        ("[Home](index.md)\n\n# Move a page\nText", "Move a page"),
        ("---\ntitle: 404\n---\nText", "404"),
        ("```\n# a comment\n```", "Moving"),
    ],
)
def test_title_comes_from_front_matter_heading_or_file_name(text, expected_title):
    assert parse_successfully("docs/Moving.md", text).title == expected_title


def test_ambiguous_date_and_non_http_url_are_ignored():
    guide = parse_successfully("a.md", "---\ndate: 01/02/2026\nurl: javascript:alert(1)\n---\nText")
    assert (guide.modified_at, guide.url) == (None, None)


@given(
    st.text(min_size=1).filter(normalize_to_single_line),
    st.lists(st.text("ab, :#", min_size=1), max_size=3),
)
def test_any_yaml_title_and_tags_round_trip(title, tags):
    fields = yaml.safe_dump({"title": title, "tags": tags})
    guide = parse_successfully("a.md", f"---\n{fields}---\nText")
    assert (guide.title, guide.content) == (normalize_to_single_line(title), "Text")
    assert set(guide.tags) == {normalize_to_single_line(tag) for tag in tags} - {""}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("Edition: Cloud", {"cloud"}),
        ("Applies To: Cloud Service", {"cloud"}),
        ("Version: 6.5", {"6.5"}),
        ("aemVersion: 6.5", {"6.5"}),
        ("title: Error: 404\napplies to: cloud", {"cloud"}),
        ("version: 6.3, 6.4, 6.5", {"6.5"}),
        ("title: A\nApplies to: AEM 6.5\nversion: 2.1", {"6.5"}),
        ("appliesTo:\n  - 6.5\n  - cloud-service", {"6.5", "cloud"}),
        ("applies-to: Experience Manager as a Cloud Service\nversion: 6.5", {"6.5", "cloud"}),
        ("edition: cloud\nversion: 6.5", {"cloud"}),
        ("edition: 2nd\napplies_to: AEMaaCS", {"cloud"}),
        ("title: Error: 404\nedition: '6.5'", {"6.5"}),
        ("version: 2.1\napplies-to: Experience Manager", set()),
        ("edition:\nversion: {major: 6.5}", set()),
    ],
)
def test_front_matter_declares_editions(fields, expected):
    assert parse_successfully("a.md", f"---\n{fields}\n---\nText.").editions == expected


@pytest.mark.parametrize(
    ("field", "environment", "solution", "expected"),
    [
        ("article-number", "- AEM 6.5\n- Experience Manager", "Open /system/console.", {"6.5"}),
        ("article-number", "AEM 6.5", "Register the namespace.", set()),
        ("article-number", "<b>AEM as a Cloud Service</b>", "Redeploy.", {"cloud"}),
        ("article-number", "Experience Manager", "Restart.", set()),
        ("article-number", "AEM 6.5", "Use oak-run. On AEMaaCS, redeploy.", set()),
        ("title", "AEM 6.5", "Open /system/console.", set()),
    ],
)
def test_environment_section_labels_only_support_article_about_one_edition(
    field, environment, solution, expected
):
    body = f"### <b>Environment</b>\n\n{environment}\n\n### Issue/Symptoms\n\n{solution}"
    assert parse_successfully("a.md", f"---\n{field}: KA-1\n---\n{body}").editions == expected


def test_toml_number_declares_edition():
    assert parse_successfully("a.md", "+++\nedition = 6.5\n+++\nText.").editions == {"6.5"}


@pytest.mark.parametrize(
    "fields",
    [
        "last-substantial-update: 2024-06-11",
        "article-created-date: 1/2/2020 1:00:00 PM\narticle-published-date: 6/11/2024 2:23:15 PM",
        "updated: recently\ndate: 2024-06-11",
    ],
)
def test_first_valid_date_field_is_used(fields):
    guide = parse_successfully("a.md", f"---\n{fields}\n---\nText.")
    assert guide.modified_at == datetime(2024, 6, 11, tzinfo=UTC)
