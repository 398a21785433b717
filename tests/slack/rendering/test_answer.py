"""Rendering of answers."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.slack.rendering.answer import render_answer
from bot.slack.rendering.sources import render_source_explanation
from kb.answer.question_log import StoredQuestion
from kb.answer.types import Answer, Citation
from kb.core.i18n import list_locales, use_locale
from tests.fakes.slack.limits import check_message, iter_controls
from tests.fakes.slack.surfaces import Message
from tests.slack.rendering.strategies import adversarial_markdown


def build_repeated_text_strategy(max_length):
    unit = st.one_of(
        adversarial_markdown,
        st.text(max_size=8),
        st.sampled_from(["# h\n", "---\n", "```\nx\n```\n"]),
    )
    return st.builds(
        lambda text, length: (text * length)[:length], unit, st.sampled_from([0, 9, max_length])
    )


source_strategy = st.builds(
    Citation,
    title=build_repeated_text_strategy(4000),
    source=st.just("a.md"),
    url=st.none() | build_repeated_text_strategy(900).map("https://a.test/{}".format),
    verified_by=build_repeated_text_strategy(500),
    verified_at=st.just(datetime(2026, 1, 1, tzinfo=UTC)),
    score=st.none() | st.floats(0, 1),
    matched_terms=st.tuples(build_repeated_text_strategy(4000)),
)


@settings(max_examples=25)
@given(
    build_repeated_text_strategy(13_000),
    build_repeated_text_strategy(40_000),
    source_strategy,
    st.sampled_from([0, 1, 50]),
    build_repeated_text_strategy(5000),
    st.sampled_from(list_locales()),
)
def test_every_message_is_within_the_limits_of_slack(
    text, question_text, source, count, note, locale
):
    question = StoredQuestion(entry_point="command", text=question_text)
    parts = {"sources": (source,) * count, "notes": (note,) * min(count, 12)}
    parts |= {"edition": "cloud", "edition_reason": note}
    answer = Answer(answer=text, outcome="answered", mode="hybrid", weight=0.7, **parts)
    with use_locale(locale):
        messages = render_answer(question, answer)
        messages += render_source_explanation(answer.sources, answer.mode, answer.weight)
    for message in messages:
        check_message(message.text, message.blocks)


def render_as_message(*sources, outcome="answered", **answer_fields):
    question = StoredQuestion(entry_point="mention", audience="channel", thread_ts="1.0", text="?")
    answer = Answer(
        answer="Text.", outcome=outcome, mode="hybrid", weight=0.7, sources=sources, **answer_fields
    )
    (rendered,) = render_answer(question, answer)
    message = Message("C1", "2.0", "U0BOT")
    message.add_version(rendered.text, rendered.blocks)
    return message


def test_sources_show_their_labels_and_only_a_known_date():
    stored_at, stated_at = datetime(2027, 1, 8, tzinfo=UTC), datetime(2026, 3, 4, tzinfo=UTC)
    guide = {"source": "a.md", "url": "https://a.test/", "updated_at": stored_at}
    runbook_title = "502 / 503: Gateway errors (AEM 6.5)"

    content = render_as_message(
        Citation(title="Rule", verified_by="Cleo", verified_at=stated_at, **guide),
        Citation(title="Doc", authority="vendor", edition="cloud", modified_at=stated_at, **guide),
        Citation(kind="error_guide", title=runbook_title, source="runbook", edition="6.5"),
        Citation(kind="owner", title="Owner of /content/*/*/a", source="/content/*/*/a"),
    ).content

    assert [line for line in content.splitlines() if line.startswith("[")] == [
        "[1] <https://a.test/|Rule> · team guide · :white_check_mark: verified by Cleo, 4 Mar 2026",
        "[2] <https://a.test/|Doc> · vendor documentation · AEM as a Cloud Service"
        " · updated 4 Mar 2026",
        f"[3] {runbook_title} · team runbook",
        "[4] Owner of `/content/*/*/a`",
    ]


@pytest.mark.parametrize(
    ("answer_edition", "source_edition", "expected_action_ids"),
    [
        (None, None, []),
        (None, "6.5", ["edition_6.5", "edition_cloud"]),
        ("6.5", None, ["edition_cloud"]),
        ("cloud", "cloud", ["edition_6.5"]),
    ],
)
def test_other_editions_are_offered_only_if_an_edition_affects_the_answer(
    answer_edition, source_edition, expected_action_ids
):
    source = Citation(title="Guide", source="a.md", edition=source_edition)
    action_ids = render_as_message(source, edition=answer_edition).action_ids
    assert [name for name in action_ids if name.startswith("edition_")] == expected_action_ids


def test_edition_reason_cannot_mention_anyone():
    message = render_as_message(edition="6.5", edition_reason="<!channel> runs AEM 6.5.")
    assert "For AEM 6.5 · &lt;!channel&gt; runs AEM 6.5." in message.content
    assert not message.mentions


def test_no_answer_links_its_near_matches_and_highlights_ask_a_person():
    near_match = Citation(title="Guide", source="a.md", url="https://a.test/guide")
    message = render_as_message(near_match, outcome="no_answer")
    assert message.links == {near_match.url}
    assert [
        element["text"]["text"]
        for _, element in iter_controls(message.blocks)
        if element.get("style") == "primary"
    ] == ["Ask a person"]
