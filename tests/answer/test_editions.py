import json

import pytest

from kb.answer.editions import remove_other_edition_answers
from kb.answer.types import Attachment, Message, Question, ThreadState
from tests.answer.helpers import add_error_guide, add_guide, ask_question, serialize_messages
from tests.fakes.claude import Reply, ToolCall

SITE_EDITIONS = "/content/site/jp=6.5,/content/site/de=cloud"
MARKERS = {"6.5": "ONPREM", "cloud": "HOSTED"}


@pytest.fixture
def edition_app(make_app, claude):
    """Has a guide and an error guide for each edition, whose title and text have its marker."""
    app = make_app(site_editions=SITE_EDITIONS, redis_url=None, **claude.settings)
    for edition, marker in MARKERS.items():
        add_guide(app, f"Flush {marker}", f"To flush the cache, use {marker}.", edition=edition)
        add_error_guide(
            app, f"Outage {marker}", f"Run {marker}.", error_code="503", applies_to=edition
        )
    return app


def list_sent_editions(request):
    return [edition for edition, marker in MARKERS.items() if marker in serialize_messages(request)]


def build_thread(*texts):
    """The asker and the bot take turns."""
    return tuple(
        Message("assistant" if index % 2 else "the asker", text) for index, text in enumerate(texts)
    )


def test_edition_follows_option_then_question_then_thread(edition_app, claude):
    japan_thread = build_thread("The Japan site is slow", "On Cloud Service it would differ.")
    log = Attachment("request.log", "GET /content/site/jp/news.html failed")
    for text, request_fields, expected_edition in [
        ("", {}, None),
        ("on AEMaaCS", {}, "cloud"),
        ("on the Japan site", {}, "6.5"),
        ("for /content/site/de/home", {}, "cloud"),
        ("on the Japan site edition:cloud", {}, "cloud"),
        ("on 6.5 compared with Cloud Service", {}, None),
        ("for /content/site/de/home and /content/site/jp/home", {}, None),
        ("", {"attachments": (log,)}, "6.5"),
        ("", {"thread": japan_thread}, "6.5"),
        ("on the German site", {"thread": japan_thread}, "cloud"),
        ("on 6.5 compared with Cloud Service", {"thread": japan_thread}, None),
        ("", {"thread": japan_thread, "thread_state": ThreadState("cloud")}, "cloud"),
        ("", {"thread": (*japan_thread, Message("a colleague", "I mean AEMaaCS"))}, "cloud"),
        ("and in the cloud", {"thread": japan_thread}, None),
        ("on the other sites", {"thread": japan_thread}, None),
    ]:
        answer = ask_question(edition_app, f"flush the cache after a 503 {text}", **request_fields)
        request = claude.requests[-1]
        assert answer.edition == expected_edition, (text, request_fields)
        assert list_sent_editions(request) == ([expected_edition] if answer.edition else [*MARKERS])
        assert ("Edition: AEM" in request.text) == bool(expected_edition)


def test_request_and_answer_contain_edition_and_reason(edition_app, claude, cli):
    reason = "The site at /content/site/jp runs AEM 6.5."
    assert reason in cli(edition_app, "ask", "flush the cache of the Japan site").stdout
    assert f"Edition: AEM 6.5. {reason}" in claude.requests[0].text


def test_no_tool_returns_the_other_edition(edition_app, claude):
    other_id = add_guide(edition_app, "Zebra HOSTED", "A zebra, HOSTED.", edition="cloud")
    claude.enqueue_replies(
        Reply(
            ToolCall("search_knowledge_base", query="flush zebra on Cloud Service 503"),
            ToolCall("get_error_guide", error_code="503"),
            *(ToolCall("read_document", id=id_) for id_ in (other_id, "R1", "R2")),
        )
    )
    ask_question(edition_app, "edition:6.5 good practice")
    assert len(claude.requests[1].tool_results) == 5
    assert list_sent_editions(claude.requests[1]) == ["6.5"]


@pytest.mark.parametrize(
    ("question", "is_vendor_guide_expected"),
    [
        ("who edits the German site and how do I flush the cache?", True),
        ("On the German site, who edits pages and how do I flush the cache?", False),
        ("who edits pages on AEMaaCS and how do I flush the cache?", False),
    ],
)
def test_part_that_is_not_about_the_site_gets_vendor_guides_of_both_editions(
    edition_app, claude, question, is_vendor_guide_expected
):
    add_guide(
        edition_app, "Flush agents", "Agents flush the cache.", edition="6.5", authority="vendor"
    )
    claude.enqueue_replies("editors of the German site\nflush the cache")
    ask_question(edition_app, question)
    request = claude.requests[1]
    assert ("Flush agents" in json.dumps(request.search_results)) == is_vendor_guide_expected
    assert list_sent_editions(request) == ["cloud"]


def test_team_with_one_edition_gets_no_other_for_any_part(make_app, claude):
    app = make_app(site_editions="/content/site/de=cloud", **claude.settings)
    add_guide(app, "Flush agents", "Agents flush the cache.", edition="6.5", authority="vendor")
    claude.enqueue_replies("editors of the German site\nflush the cache")
    ask_question(app, "who edits the German site and how do I flush the cache?")
    assert "Flush agents" not in serialize_messages(claude.requests[1])


@pytest.mark.parametrize(
    ("answer_editions", "edition", "expected_answers"),
    [
        ([{"6.5"}, {"6.5"}], "6.5", ["A1", "A2"]),
        ([{"6.5"}, {"6.5"}], "cloud", []),
        ([{"cloud"}, {"6.5"}], "cloud", ["A2"]),
        ([set(), {"6.5", "cloud"}], "cloud", ["A2"]),
        ([{"cloud"}, {"6.5"}], None, ["A1", "A2"]),
    ],
)
def test_earlier_answers_for_another_edition_are_removed_from_the_thread(
    answer_editions, edition, expected_answers
):
    thread_state = ThreadState(answer_editions=tuple(map(frozenset, answer_editions)))
    question = Question(
        "Q3", thread=build_thread("Q1", "A1", "Q2", "A2"), thread_state=thread_state
    )
    texts = [message.text for message in remove_other_edition_answers(question, edition).thread]
    assert sorted(texts) == [*expected_answers, "Q1", "Q2"]
