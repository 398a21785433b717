"""The page, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import text

from bot.web.auth import build_sign_in_url
from tests.fakes.claude import CitedText, Gate, Reply
from tests.web.helpers import FULL_TOKEN, READ_TOKEN

pytestmark = pytest.mark.tools

MARKUP = "<script>document.title='run'</script>"
IMAGE = "<img src=x onerror=\"document.title='run'\">"


def sign_in(page, api, token=FULL_TOKEN):
    page.goto(build_sign_in_url(api.url, token))
    expect(page.get_by_label("Question")).to_be_focused()


def submit_question(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")


def open_explanation(page):
    page.get_by_text("Why these sources?").click()
    return page.locator(".explanation")


def open_view(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def upload_file(page, name, data):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    page.get_by_label("Upload files").set_input_files(file)


def test_answer_streams_with_sources_and_repeat_is_cached(page, claude, start_server):
    api, gate = start_server(**claude.settings), Gate()
    claude.enqueue_replies(
        Reply("1. Open the **Sites** console now.\n", gate, CitedText("2. Create.", result_index=0))
    )
    sign_in(page, api)
    answer = page.locator(".answer")

    submit_question(page, "How do I create a page in AEM?")

    expect(answer.locator("li strong")).to_have_text("Sites")
    gate.release()
    expect(answer.locator(".prose .citation")).to_have_text("1")
    expect(answer.get_by_label("Sources")).to_contain_text("Team guide")
    assert not re.search(r"cache|%|Score", page.locator("main").inner_text())
    page.keyboard.press("Enter")
    expect(answer.get_by_text("From the cache", exact=True)).to_be_visible()
    assert len(claude.requests) == 1

    answer.get_by_label("Sources").get_by_role("link", name="Create a page").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Create a page")
    page.go_back()
    expect(answer).to_contain_text("Open the Sites console")


def test_slider_reranks_passages_without_model_call(page, claude, start_server):
    api, question = start_server(**claude.settings), "old content still on the website"
    sign_in(page, api)
    submit_question(page, question)
    explanation = open_explanation(page)
    expect(explanation).to_contain_text("1 model call")
    titles = {
        key: [hit["title"] for hit in api.retrieve(question, weight=weight)["results"]]
        for key, weight in {"Home": 0, "End": 1}.items()
    }
    assert titles["Home"] != titles["End"]

    for key, unweighted_retriever in {"End": "keyword", "Home": "semantic"}.items():
        page.get_by_label("Semantic weight").press(key)
        expect(page.locator(".passage h3")).to_have_text(titles[key])
        expect(page.locator(f".scores .{unweighted_retriever}").first).to_contain_text("0.000")

    expect(page.locator(".passage mark", has_text="content").first).to_be_visible()
    assert len(claude.requests) == 1
    page.get_by_role("button", name="Answer again").click()
    expect(explanation).to_contain_text("Both · 0% semantic")
    page.get_by_role("radio", name="Meaning").check()
    expect(page.get_by_label("Semantic weight")).to_have_value("1")


def test_reply_to_a_clarifying_question_is_answered_and_edition_can_be_changed(
    page, claude, start_server
):
    claude.enqueue_replies("[NEEDS_CLARIFICATION] What do you see?")
    sign_in(page, start_server(**claude.settings))
    answer = page.locator(".answer")
    submit_question(page, "edition:6.5 it's broken again")
    expect(page.get_by_label("Your reply")).to_be_focused()
    expect(page.get_by_text("Why these sources?")).to_be_hidden()

    page.keyboard.type("I cannot create a page")
    page.keyboard.press("Enter")

    expect(answer.get_by_text("For AEM 6.5", exact=True)).to_be_visible()
    assert "broken again\nI cannot create a page" in claude.requests[-1].text
    answer.get_by_role("button", name="Answer for AEM as a Cloud Service").click()
    expect(answer.get_by_text("For AEM as a Cloud Service", exact=True)).to_be_visible()


def test_dropped_file_is_searchable_and_failed_upload_shows_cause(page, start_server):
    sign_in(page, start_server(sample=False, worker=True))
    open_view(page, "Knowledge")
    expect(page.get_by_text("No documents yet")).to_be_visible()

    data_transfer = page.evaluate_handle("""() => {
        const files = new DataTransfer();
        files.items.add(new File(["# Release freeze\\n\\nNo quokka ships."], "freeze.md"));
        return files;
    }""")
    page.dispatch_event(".drop", "drop", {"dataTransfer": data_transfer})
    expect(page.get_by_label("Documents")).to_contain_text("Release freeze")
    upload_file(page, "broken.docx", b"not a Word file")
    expect(page.locator("li", has_text="broken.docx")).to_contain_text("corrupt")
    upload_file(page, "tool.exe", b"MZ")
    expect(page.locator("li", has_text="tool.exe")).to_contain_text("Unsupported")

    open_view(page, "Ask")
    submit_question(page, "quokka")
    open_explanation(page)
    expect(page.locator(".passage mark")).to_have_text("quokka")
    page.locator(".passage").get_by_role("link").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No documents yet")).to_be_visible()
    page.goto(f"{page.url}/1")
    expect(page.get_by_text("This document is gone")).to_be_visible()


def test_markup_in_documents_questions_and_answers_is_rendered_as_text(page, claude, start_server):
    api = start_server(sample=False, worker=True, **claude.settings)
    body = f"quokka `{MARKUP}`\n\n[a](javascript:alert(1)) ![b](https://other.example/b.png)"
    labels = {"title": MARKUP, "category": MARKUP, "tags": MARKUP}
    (guide_id,) = api.wait_for_job(api.upload("<b>.md", body.encode(), **labels))["guide_ids"]
    with api.app.database.transaction() as connection:  # bypasses the parsers' cleanup
        connection.execute(
            text("UPDATE aem_guides SET content = content || :m"), {"m": f"\n\n{IMAGE}{MARKUP}"}
        )
    claude.enqueue_replies(
        Reply(CitedText(f"{IMAGE}{MARKUP} [c](https://other.example/c)", result_index=0)),
        "[NO_ANSWER] No",
    )
    sign_in(page, api)

    def assert_markup_is_text(*selectors):
        for selector in selectors:
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("main :is(img, script, b, a[href*=':'])").count() == 0
        assert page.title() != "run"

    submit_question(page, "quokka")
    open_explanation(page)
    expect(page.locator(".answer code")).to_have_text("https://other.example/c")
    assert_markup_is_text(".answer .prose", ".sources", ".passage h3", ".passage .prose")
    open_view(page, "Knowledge")
    assert_markup_is_text(".item a", "select")
    page.goto(f"{api.url}/#/knowledge/{guide_id}")
    assert_markup_is_text("h1", ".badge", ".prose > :last-child")
    api.ask(IMAGE + MARKUP)
    open_view(page, "Insights")
    assert_markup_is_text("li h3")


def test_insights_show_daily_charts_and_hide_private_questions(page, claude, start_server):
    api = start_server(**claude.settings)
    sign_in(page, api)
    open_view(page, "Insights")
    expect(page.get_by_text("No questions in this period")).to_be_visible()
    claude.enqueue_replies("[NO_ANSWER] No.", "[NO_ANSWER] No.")
    api.ask("What is my salary?")
    with api.app.database.transaction() as connection:
        connection.execute(text("UPDATE questions SET private = true"))
    for question in ("Where is the canteen?", "How do I publish?", "How do I publish?"):
        api.ask(question)

    page.get_by_role("radio", name="7 days").check()

    expect(page.locator(".total-value").first).to_have_text("4")
    assert page.locator(".total-value").all_inner_texts()[1:4] == ["50%", "0%", "25%"]
    expect(page.locator("li h3")).to_have_text(["Where is the canteen?"])
    assert "salary" not in page.content()
    page.get_by_label("Questions by day").press("ArrowLeft")
    expect(page.locator(".chart").first.locator(".day").nth(5)).to_contain_class("selected")


def test_read_token_signs_in_with_limited_views_and_signs_out(page, api):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"{api.url}/#/knowledge/1")

    for token in ("wrong", "“wrong”"):
        page.get_by_label("Access token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token is not valid.")
    page.get_by_label("Access token").fill(READ_TOKEN)
    page.keyboard.press("Enter")

    expect(page.locator("article h1")).to_have_text(api.get_json("/documents/1")["title"])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Ask", "Knowledge"])
    assert page.get_by_role("button", name="Delete").count() == 0
    sign_in(page, api, "a link with a wrong token signs no one out")
    assert page.url == f"{api.url}/#/ask"
    assert page.context.cookies() == []
    assert not [url for url in requested_urls if READ_TOKEN in url]
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Access token")).to_be_visible()


def test_failed_question_shows_error_and_can_be_retried(page, api):
    sign_in(page, api)
    submit_question(page, "mode:fast publish")
    expect(page.locator(".answer [role=alert]")).to_contain_text("mode:fast is not valid")

    page.context.set_offline(True)
    submit_question(page, "publish with curl -u admin:Tr0ub4dor77")
    expect(page.locator(".answer [role=alert]")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.locator(".answer").get_by_role("button", name="Try again").click()

    expect(page.locator(".answer")).to_contain_text("Masked before anything was sent")


def test_every_view_fits_phone_width(page, api):
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, api)
    submit_question(page, "publish /content/" + "long" * 60)
    expect(page.get_by_label("Sources")).to_be_visible()
    open_explanation(page)
    views = {
        "ask": ".passage",
        "knowledge": ".item a",
        "knowledge/1": ".prose",
        "insights": ".plot",
    }

    for view, selector in views.items():
        page.goto(f"{api.url}/#/{view}")
        expect(page.locator(selector).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, view


def test_long_pasted_log_shows_passages_about_its_error(page, api):
    info_line = "06.01.2027 10:10:57.123 *INFO* [main] com.day.cq.dam.Upload Rendition saved\n"
    error_line = "06.01.2027 10:10:58.000 *ERROR* [main] com.day.cq.Agent Replication is blocked\n"
    sign_in(page, api)

    submit_question(page, info_line * 1000 + error_line)
    open_explanation(page)

    expect(page.locator(".passage h3").first).to_contain_text("replication", ignore_case=True)
