import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.core.errors import InvalidInputError
from kb.search.options import Options, parse_options

CATEGORIES = ["AEM Authoring", "Access Management", "Asset Management", "Workflows"]


def parse_text(text, **defaults):
    return parse_options(text, lambda: CATEGORIES, **defaults)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("how do I publish", {}),
        ("mode:semantic weight:0.5 how do I publish", {"mode": "semantic", "weight": 0.5}),
        ("how do I publish MODE:Keyword", {"mode": "sql"}),
        ("Weight:0,5 how do I publish top:3", {"weight": 0.5, "top": 3}),
        ("weight:50% how do I publish", {"weight": 0.5}),
        ("mode:sql, how do I publish", {"mode": "sql"}),
        ("mode:sql\N{NO-BREAK SPACE}how do I publish", {"mode": "sql"}),
        ("mode:sql\N{IDEOGRAPHIC SPACE}how do I publish\u202ftop:3", {"mode": "sql", "top": 3}),
        ('how do I publish category:"Workflows"?', {"category": "Workflows"}),
        ("how do I publish\nfusion:rrf  context:0", {"fusion": "rrf", "context": 0}),
        ("mode:sql how do I publish mode:semantic", {"mode": "semantic"}),
        ('category:"access management" how do I publish', {"category": "Access Management"}),
        ("how do I publish category:“AEM Authoring”", {"category": "AEM Authoring"}),
        ("edition:6.5 how do I publish", {"edition": "6.5"}),
        ("how do I publish edition:6.5?", {"edition": "6.5"}),
        ("Edition:AEMaaCS how do I publish", {"edition": "cloud"}),
        ('how do I publish edition:"Cloud Service"', {"edition": "cloud"}),
        ("category:authoring how do I publish", {"category": "AEM Authoring"}),
    ],
)
def test_leading_and_trailing_options_are_parsed(text, options):
    assert parse_text(text) == ("how do I publish", Options(**options))


@pytest.mark.parametrize(
    "text",
    [
        "run mode: publish",
        "mode: publish is set",
        "font-weight:700 is lost",
        "why is it font-weight:0.5",
        "context: /content/x",
        "is mode:sql a good choice",
        "my CSS says weight:700",
        "start with mode:author",
        "the banner says edition:summer",
        "the clientlib has category:cq.authoring.dialog",
    ],
)
def test_text_that_resembles_an_option_stays_in_question(text):
    assert parse_text(text) == (text, Options())


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("mode:fuzzy", "mode:sql, mode:semantic or mode:hybrid"),
        ("edition:7", "edition:6.5 or edition:cloud"),
        ("weight:1.5", "from 0 to 1"),
        ("weight:nan", "from 0 to 1"),
        ("weight:-0.1", "from 0 to 1"),
        ("top:0", "top:1 to top:50"),
        ('category:" "', "is not a category"),
        ("category:recipes", '"Workflows"'),
        ("category:management", 'several categories. Choose from: "Access Management", "Asset'),
    ],
)
def test_invalid_leading_option_raises_error_with_valid_values(option, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_text(f"{option} how do I publish")


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        ("q", 0.7),
        ("mode:semantic q", 1),
        ("mode:semantic weight:0.5 q", 0.5),
        ("weight:0 q", 0),
        ("mode:sql weight:0.5 q", 0),
    ],
)
def test_explicit_weight_applies_in_every_mode_except_sql(text, weight):
    assert parse_text(text)[1].get_semantic_weight(0.7) == weight


def test_explicit_weight_overrides_default_sql_mode():
    assert parse_text("weight:0.4 q", default_mode="sql")[1].get_semantic_weight(0.7) == 0.4


def test_copy_with_mode_resets_only_weight():
    assert Options(weight=0.2, top=9).copy_with_mode("semantic") == Options(mode="semantic", top=9)


FRAGMENTS = ["mode:", "weight:", "category:", "top:", "sql", "0,5", '"', "%", " ", "\n", "q"]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text("abc:'“1٣", max_size=3)).map("".join))
def test_any_text_yields_substring_or_raises_error(text):
    try:
        question, _ = parse_text(text)
    except InvalidInputError:
        assert text.lstrip().startswith(("mode:", "weight:", "category:", "top:"))
    else:
        assert question in text
