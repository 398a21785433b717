import json
import re

from kb.answer import evidence
from kb.answer.retriever import MAX_LISTED_DOCUMENTS
from kb.documents import catalog
from kb.search.options import Options
from tests.answer.helpers import (
    CREATE_PAGE_QUESTION,
    add_error_guide,
    add_guide,
    ask_question,
    list_titles,
    serialize_messages,
)
from tests.fakes.claude import CitedText, Reply, ToolCall

STALE_PAGE_SYMPTOMS = "Visitors see the previous wording after a page was published"


def list_ids(text):
    return re.findall(r"\[id (R?\d+)", text)


def cite_last_result(request):
    return Reply(CitedText("Read.", result_index=len(request.search_results) - 1))


def build_long_text(paragraph_count):
    return "\n\n".join(f"zebra p{index}x " + "filler " * 120 for index in range(paragraph_count))


def test_listed_document_can_be_read_and_cited(agent_app, claude):
    claude.enqueue_replies(
        lambda request: ToolCall("read_document", id=list_ids(request.text)[-1]), cite_last_result
    )
    answer = ask_question(agent_app, CREATE_PAGE_QUESTION)
    first, second = claude.requests
    listed_ids, shown_ids = list_ids(first.text), list_ids(" ".join(list_titles(first)))
    assert 10 < len(set(listed_ids)) == len(listed_ids) <= MAX_LISTED_DOCUMENTS + 5
    assert not set(listed_ids) & set(shown_ids)
    assert "page 1 of 1]" in list_titles(second)[-1]
    assert [source.document_id for source in answer.sources] == listed_ids[-1:]
    assert set(answer.evidence_ids) == {*listed_ids, *shown_ids}


def test_citation_after_a_listing_in_a_tool_result_names_the_right_source(agent_app, claude):
    def cite_listing_and_owner(request):
        count = len(request.search_results)
        assert list_titles(request)[-2] == "Other documents"
        return Reply(CitedText("A.", result_index=count - 2), *cite_last_result(request).steps)

    claude.enqueue_replies(
        Reply(
            ToolCall("search_knowledge_base", query="publish a page"),
            ToolCall("get_page_owner", page_path="/content/site/en/home"),
        ),
        cite_listing_and_owner,
    )
    answer = ask_question(agent_app, "mode:sql CRXDE")
    assert [source.kind for source in answer.sources] == ["owner"]


def test_long_guide_is_read_by_pages_within_the_evidence_budget(make_app, claude, voyage):
    app = make_app(**claude.settings, **voyage.settings)
    guide_id = add_guide(app, "Long", build_long_text(95))
    claude.enqueue_replies(
        *(
            Reply(*(ToolCall("read_document", id=int(guide_id), page=page) for page in pages))
            for pages in ([1, 2, 11, 0], range(3, 9))
        )
    )
    ask_question(app, "mode:sql top:1 p42x")
    assert "match on page 5]" in list_titles(claude.requests[0])[0]
    first, second, missing, invalid, *_, last = claude.requests[-1].tool_results
    assert "page 1 of 10]" in first["content"][0]["title"]
    assert re.findall(r"p(\d+)x", json.dumps([first["content"], second["content"]])) == [
        str(index) for index in range(20)
    ]
    assert "The last page is 10" in missing["content"]
    assert invalid["is_error"]
    assert "no room" in last["content"]
    texts = [result["content"][0]["text"] for result in claude.requests[-1].search_results]
    assert sum(map(len, texts)) <= evidence.MAX_TOTAL_CHARACTERS


def test_document_outside_the_options_is_neither_listed_nor_read(make_app, claude):
    app = make_app(**claude.settings)
    selected_id = add_guide(app, "Zebra food", "A zebra eats hay.", category="Food")
    other_id = add_guide(app, "Zebra EXCLUDED", "A zebra is EXCLUDED.")
    add_error_guide(app, "Zebra is EXCLUDED", "Let it in.")
    for options in (Options(category="Food"), Options(document_ids=(int(selected_id),))):
        claude.enqueue_replies(
            Reply(
                ToolCall("search_knowledge_base", query="zebra excluded"),
                *(ToolCall("read_document", id=id_) for id_ in (other_id, "R1", "9" * 30)),
            )
        )
        ask_question(app, "zebra", options=options)
        assert "eats hay" in serialize_messages(claude.requests[-1])
        assert "EXCLUDED" not in serialize_messages(claude.requests[-1])


def test_guide_removed_after_the_search_is_reported_as_unavailable(make_app, claude):
    app = make_app(**claude.settings)
    guide_id = add_guide(app, "Zebra", "A zebra eats hay.")

    def remove_and_read(_request):
        with app.database.transaction() as connection:
            catalog.retire_guide(connection, int(guide_id))
        return ToolCall("read_document", id=guide_id)

    claude.enqueue_replies(remove_and_read)
    ask_question(app, "zebra")
    assert "no longer available" in claude.requests[1].tool_results[0]["content"]


def test_first_evidence_and_search_tool_find_an_error_guide_by_symptoms(make_app, claude):
    app = make_app(**claude.settings)
    add_error_guide(app, "Stale page", "Purge the CDN.", symptoms=STALE_PAGE_SYMPTOMS)
    answer = ask_question(app, "visitors see the previous wording")
    assert [source.error_guide_id for source in answer.sources] == [1]
    assert list_titles(claude.requests[0]) == ["[id R1, team runbook] Stale page"]
    claude.enqueue_replies(ToolCall("search_knowledge_base", query=STALE_PAGE_SYMPTOMS))
    ask_question(app, "zebra")
    assert "Purge the CDN." in json.dumps(claude.requests[-1].tool_results)


def test_long_error_guide_is_read_by_pages(make_app, claude):
    app = make_app(**claude.settings)
    add_error_guide(app, "Outage", build_long_text(18), error_code="503")
    claude.enqueue_replies(ToolCall("read_document", id="r1", page=2), cite_last_result)
    answer = ask_question(app, "we get a 503")
    assert "p17x" not in serialize_messages(claude.requests[0])
    assert "p17x" in serialize_messages(claude.requests[1])
    assert answer.sources[0].kind == "error_guide"


def test_weak_team_match_is_shown_beside_vendor_hits_but_an_unrelated_guide_is_not(
    make_app, claude
):
    app = make_app(**claude.settings)
    for index, tool in enumerate(["Maven", "Docker", "Homebrew", "Vagrant", "Gradle", "Eclipse"]):
        title = f"Set up a local development environment with {tool}"
        add_guide(app, title, f"{title}. Step {index}: install {tool}.", authority="vendor")
    add_guide(app, "First day", "Run `make sandbox` to start your own instance on your laptop.")
    add_guide(app, "Canteen", "Soup is served at noon.")
    ask_question(app, "top:3 how do I set up a local development environment")
    titles = list_titles(claude.requests[0])
    assert ["vendor" in title for title in titles] == [True, True, False, True]
    assert titles[2].endswith("First day")
