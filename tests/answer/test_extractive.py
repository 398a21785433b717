import pytest

from tests.answer.helpers import CREATE_PAGE_QUESTION, add_guide, ask_question


def test_how_to_question_quotes_guide_verbatim(app):
    steps = "1. Open **Sites**.\n2. Choose **Create**, then **Page**."
    add_guide(app, "Create a page", steps)
    answer = ask_question(app, CREATE_PAGE_QUESTION)
    assert (answer.outcome, answer.answer) == (
        "quoted",
        f"Closest match: **Create a page** [1]\n\n{steps}",
    )
    assert answer.notes == ("Quoted from the knowledge base: no Anthropic key is set.",)


def test_bracketed_number_in_quoted_code_is_unchanged(app):
    steps = "1. To create a page, run:\n\n       ids = [1]\n\n2. Check `ids\n   == [1]` again."
    add_guide(app, "Create a page", steps)
    answer = ask_question(app, CREATE_PAGE_QUESTION).answer
    assert answer.count(" [1]") == 3
    assert "\\" not in answer


def test_owner_question_quotes_only_owner(sample_app):
    answer = ask_question(sample_app, "Who owns /content/site/en/home?")
    assert "Marketing" in answer.answer
    assert [source.kind for source in answer.sources] == ["owner"]


def test_owner_question_for_unknown_page_is_no_answer(sample_app):
    answer = ask_question(sample_app, "Who owns /content/elsewhere/page?")
    assert (answer.outcome, answer.sources) == ("no_answer", ())


def test_how_to_question_with_path_cites_guide_first(sample_app):
    answer = ask_question(sample_app, "How do I publish /content/site/en/home?")
    assert answer.sources[0].kind == "guide"


def test_error_code_quotes_its_error_guide(sample_app):
    answer = ask_question(sample_app, "I'm getting a 404 error")
    assert {source.source for source in answer.sources} == {"error guide 404"}


def test_question_without_evidence_is_no_answer(sample_app):
    assert ask_question(sample_app, "mode:sql zxqv wibblefrotz").outcome == "no_answer"


def test_short_guide_is_quoted_in_full_unless_context_is_zero(app):
    other_sections = "".join(
        f"## Note {number}\n\n{f'Aside number {number}. ' * 40}\n\n" for number in range(3)
    )
    content = f"# Stuck\n\nThe zebra hangs.\n\n{other_sections}## Cure\n\nRestart the bundle."
    add_guide(app, "Stuck", content)
    answer = ask_question(app, "mode:sql zebra hangs").answer
    assert answer.startswith("Closest match: **Stuck** [1]\n\nThe zebra hangs.")
    assert answer.endswith("Restart the bundle.")
    assert "Restart" not in ask_question(app, "mode:sql context:0 zebra hangs").answer


def test_other_matching_guides_are_listed_but_not_quoted(app):
    add_guide(app, "Zebra care", "Feed the zebra hay.")
    add_guide(app, "Stables", "Horses, donkeys, mules and one zebra live here.")
    answer = ask_question(app, "mode:sql zebra")
    assert answer.answer.endswith("Feed the zebra hay.\n\n**See also**\n\n- Stables [2]")


def test_long_guide_is_quoted_by_matching_section(app):
    rules = {
        number: f"## Rule {number}\n\n{f'Text of rule {number}. ' * 50}".strip()
        for number in range(9)
    }
    rules[4] += "\n\n```\n# zebra\n```"
    add_guide(app, "Rules", "\n\n".join(rules.values()))
    assert (
        ask_question(app, "mode:sql zebra").answer == f"Closest match: **Rules** [1]\n\n{rules[4]}"
    )


@pytest.mark.parametrize(
    "question",
    ["How do I connect AEM to Shopify?", "mode:sql connect AEM to the payroll and billing system"],
)
def test_similar_guide_that_lacks_subject_is_listed_and_recorded_as_gap(app, question):
    add_guide(app, "Connect AEM to Analytics", "Connect AEM to the shop's analytics in Tools.")
    answer = ask_question(app, question, entry_point="terminal")
    assert answer.outcome == "no_answer"
    assert answer.answer.startswith(
        "I found nothing that clearly covers this.\n\n"
        "**Near matches**\n\n- Connect AEM to Analytics [1]\n\n"
    )
    assert app.reports.build_report().totals.unanswered == 1


def test_off_topic_question_lists_no_near_matches(sample_app):
    answer = ask_question(sample_app, "What is the capital of France?")
    assert (answer.outcome, answer.sources) == ("no_answer", ())


def test_loosely_similar_error_guide_is_not_listed(sample_app):
    answer = ask_question(sample_app, CREATE_PAGE_QUESTION)
    assert {source.kind for source in answer.sources} == {"guide"}


def test_bare_url_leads_with_owner(sample_app):
    answer = ask_question(sample_app, "https://aem.example/editor.html/content/site/en/home.html")
    assert [source.kind for source in answer.sources] == ["owner"]


def test_quoted_guide_names_its_edition(sample_app):
    answer = ask_question(sample_app, "edition:cloud the distribution queue is blocked")
    assert "(AEM as a Cloud Service)" in answer.answer.splitlines()[0]


def test_error_guides_of_both_editions_are_quoted_when_edition_is_unknown(app, cli, tmp_path):
    (sheet := tmp_path / "runbooks.csv").write_text(
        "Title,Applies to,Solution\n"
        "Live site is slow,6.5,Restart the publisher.\n"
        "Live site is slow,Cloud,Never restart.\n"
    )
    assert cli(app, "import", "errors", sheet, "--yes").exit_code == 0
    answer = ask_question(app, "the live site is slow")
    assert {source.edition for source in answer.sources} == {"6.5", "cloud"}


def test_error_guide_is_quoted_only_for_its_own_problem(app):
    add_guide(app, "Getting access", "Request an author account in the service portal.")
    add_guide(app, "Disruption banners", "To announce a strike, publish a banner on every page.")
    app.error_guides.save_error_guides(
        {"title": title, "solution": "Call us."}
        for title in ("Live site unavailable", "Page is locked", "Swedish site is down")
    )
    for question, expected_title in {
        "the account portal and the whole live site are unavailable": "Live site unavailable",
        "How do I lock a page?": None,
        "the Danish site shows the wrong logo": None,
    }.items():
        answer = ask_question(app, question)
        quoted_title = answer.sources[0].title if answer.outcome == "quoted" else None
        assert quoted_title == expected_title, question


def test_name_in_greeting_is_not_subject_of_question(app):
    add_guide(app, "Image guidelines", "Hero images are 2400 by 1000 pixels.")
    assert ask_question(app, "Hi Ingrid, what size should a hero image be?").outcome == "quoted"
