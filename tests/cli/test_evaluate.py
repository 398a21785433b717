import json

import pytest

from kb.core.errors import InvalidInputError
from kb.evaluation.dataset import parse_labeled_queries
from tests.fakes.claude import CitedText, HttpError, Reply
from tests.helpdesk.factories import insert_question
from tests.search.factories import index_all, make_document

PASSING_GRADE = {
    "reason": "All is right.",
    "is_answerable": True,
    "is_refusal": False,
    "is_correct": True,
    "is_complete": True,
    "is_supported": True,
}
TYRE_CASE = {"question": "How do I change the tyres?", "relevant": ["cars.md"]}
SOUP_CASE = {"question": "How do I simmer the leeks?", "answer": "Simmer them."}
TAX_CASE = {"question": "What is the tax law?", "relevant": []}


@pytest.fixture
def app(make_app):
    app = make_app()
    index_all(
        app,
        make_document("Cars", "Change the tyres of an automobile.", path="garage/cars.md"),
        make_document("Soup", "Simmer the leeks, and add the cream.", category="Kitchen"),
    )
    return app


@pytest.fixture
def grades():
    """The fields in which the grade of a question differs from a passing one, by a word of it."""
    return {}


@pytest.fixture
def claude_app(app, make_app, claude, grades):
    def respond(request):
        if request.tool_names:
            return Reply(CitedText("Do it.") if request.search_results else "[NO_ANSWER] No.")
        question = json.loads(request.text)["question"]
        changes = next((fields for word, fields in grades.items() if word in question), {})
        return json.dumps(PASSING_GRADE | changes) if isinstance(changes, dict) else changes

    claude.respond = respond
    return make_app(replica_of=app, **claude.settings)


def write_cases(directory, *cases):
    (file := directory / "questions.jsonl").write_text(
        "\r\n".join([*map(json.dumps, cases), ""]), "utf-8-sig"
    )
    return file


def write_questions(directory, *questions):
    return write_cases(
        directory, *({"question": text, "relevant": names} for text, names in questions)
    )


def list_grading_requests(claude):
    return [request for request in claude.requests if not request.tool_names]


def test_eval_scores_each_mode_and_keeps_good_settings(app, cli, tmp_path):
    file = write_questions(
        tmp_path, ("vehicle wheels", ["garage/cars.md"]), ("leeks", "Soup"), ("tax law", [])
    )
    evaluation = json.loads(cli(app, "eval", file, "--json").stdout)
    hit_rates = {mode: metrics["hit_at_5"] for mode, metrics in evaluation["modes"].items()}
    assert hit_rates == {"sql": 0.5, "semantic": 1, "hybrid": 1, "rrf": 1}
    assert (evaluation["answerable"], evaluation["recommended"]) == (2, {})
    assert evaluation["floors"]["0.0"]["irrelevant"] > evaluation["floors"]["0.3"]["irrelevant"]
    assert evaluation["rerank"] is None


def test_eval_recommends_lower_floor_when_answers_are_missed(app, make_app, cli, tmp_path):
    strict_app = make_app(replica_of=app, floor=0.9)
    stdout = cli(
        strict_app, "eval", write_questions(tmp_path, ("vehicle wheels", ["cars.md"]))
    ).stdout
    assert "Missed: vehicle wheels" in stdout
    assert "Recommended: AEM_KB_FLOOR=0." in stdout


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"relevant": ["vans.md"]}, 'Line 1: no guide is named "vans.md"'),
        ({"question": " "}, r"Line 1 is not a question \(question:"),
        ({"relevant": []}, "No question names a guide"),
        ({"relevent": "Soup"}, '"relevent" is probably "relevant"'),
    ],
)
def test_invalid_case_is_rejected_with_reason(case, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_labeled_queries(json.dumps({"question": "tyres"} | case).encode(), [])


def test_eval_applies_edition_option_of_question(app, cli, tmp_path):
    index_all(app, make_document("Vans", "Repair the van.", edition="6.5"))
    file = write_questions(
        tmp_path, ("edition:6.5 repair van", "Vans"), ("edition:cloud repair the van", "Vans")
    )
    assert json.loads(cli(app, "eval", file, "--json").stdout)["missed"] == ["repair the van"]


def test_eval_compares_reranker_and_calls_it_only_for_that(app, make_app, voyage, cli, tmp_path):
    voyage.rerank = lambda query, documents: [float("leeks" in text) for text in documents]
    file = write_cases(tmp_path, {"question": "change tyres, simmer leeks", "relevant": "Cars"})
    voyage_app = make_app(replica_of=app, floor=0, **voyage.settings)
    evaluation = json.loads(cli(voyage_app, "eval", file, "--rerank", "rerank-3", "--json").stdout)
    assert evaluation["rerank"]["metrics"]["ndcg_at_10"] == pytest.approx(0.63, abs=0.01)
    assert len(voyage.rerank_requests) == 2
    assert "rerank-3 is not clearly better" in (
        cli(voyage_app, "eval", file, "--rerank", "rerank-3").stdout
    )


def test_answers_are_scored_by_each_criterion_that_applies(claude_app, grades, cli, tmp_path):
    grades["leeks"] = {"is_complete": False, "reason": "The cream is missing."}
    file = write_cases(tmp_path, TYRE_CASE, SOUP_CASE, TAX_CASE)
    evaluation = json.loads(cli(claude_app, "eval", file, "--answers", "--json").stdout)
    assert evaluation["summary"]["rates"] == {
        "correct": 1,
        "complete": 0.5,
        "supported": 1,
        "answerable_answered": 1,
        "unanswerable_refused": 1,
    }
    assert evaluation["summary"]["cost"] > 0
    assert evaluation["grading_cost"] > 0
    assert evaluation["comparison"] is None
    assert claude_app.reports.build_report().totals.questions == 0


def test_grader_gets_cited_evidence_and_labels_with_secrets_masked(
    claude_app, claude, cli, tmp_path
):
    file = write_cases(tmp_path, TYRE_CASE | {"answer": "Use password=" + "Tr0ub4dor-x9Kq"})
    cli(claude_app, "eval", file, "--answers", "--grader", "claude-sonnet-5-5")
    [request] = list_grading_requests(claude)
    material = json.loads(request.text)
    assert [source["citation"] for source in material["sources"]] == [1]
    assert material["relevant_guides"] == ["Cars\nChange the tyres of an automobile."]
    assert "Tr0ub4dor" not in material["reference_answer"]
    assert [request["model"] for request in claude.requests] == [
        claude_app.settings.model,
        "claude-sonnet-5-5",
    ]


def test_refusal_of_answerable_question_is_incorrect(claude_app, grades, cli, tmp_path):
    grades["tyres"] = {"is_refusal": True, "is_answerable": False}
    stdout = cli(claude_app, "eval", write_cases(tmp_path, TYRE_CASE), "--answers").stdout
    assert "Failed (correct, complete, answerable_answered): How do I change" in stdout


def test_second_run_answers_again_and_shows_differences(claude_app, claude, grades, cli, tmp_path):
    grades["leeks"] = {"is_correct": False}
    cli(claude_app, "eval", write_cases(tmp_path, TYRE_CASE, SOUP_CASE), "--answers")
    grades.clear()
    grades["tyres"] = {"is_supported": False, "reason": "No source says so."}
    file = write_cases(tmp_path, TYRE_CASE, SOUP_CASE, TAX_CASE)
    lines = cli(claude_app, "eval", file, "--answers").stdout.splitlines()
    assert claude.call_count == 10
    assert lines[:3] == [
        "Regressed (supported): How do I change the tyres?",
        "  No source says so.",
        "Fixed: How do I simmer the leeks?",
    ]
    assert ["Correct", "100%", "100%", "50%"] in [line.split() for line in lines]


@pytest.mark.parametrize("reply", ["Not JSON.", HttpError(400, "The request is invalid.")])
def test_failed_grading_scores_other_questions_and_exits_with_1(
    claude_app, grades, cli, tmp_path, reply
):
    grades["leeks"] = reply
    file = write_cases(tmp_path, TYRE_CASE, SOUP_CASE)
    result = cli(claude_app, "eval", file, "--answers", "--json")
    assert (result.exit_code, json.loads(result.stdout)["summary"]["questions"]) == (1, 1)
    assert "1 question could not be scored" in result.stderr


def test_quoted_fallback_is_not_scored(claude_app, claude, cli, tmp_path):
    claude.enqueue_replies(HttpError(400, "The request is invalid."))
    result = cli(claude_app, "eval", write_cases(tmp_path, TYRE_CASE), "--answers")
    assert result.exit_code == 1
    assert not list_grading_requests(claude)


def test_answers_without_key_names_setting(app, cli, tmp_path):
    result = cli(app, "eval", write_cases(tmp_path, TYRE_CASE), "--answers")
    assert (result.exit_code, "ANTHROPIC_API_KEY" in result.stderr) == (1, True)


def test_export_appends_only_new_disclosed_unhelpful_questions(app, cli, tmp_path):
    def rate_question(text, is_helpful=False, reason="", **fields):
        question = insert_question(app, text, "answered", **fields)
        app.feedback.rate_answer(question, "U1ANA", is_helpful=is_helpful, reason=reason)
        return question

    rate_question("Größe?", reason="Outdated", options={"edition": "cloud"})
    rate_question(TYRE_CASE["question"])
    rate_question("Helpful?", is_helpful=True)
    rate_question("Private?", private=True)
    rate_question("Expired?", days_ago=91)
    app.feedback.disclose_question(rate_question("Disclosed?", private=True), "U1ANA")
    file = write_cases(tmp_path, TYRE_CASE)
    file.chmod(0o600)
    assert "Added 2 questions" in cli(app, "eval", file, "--export-unhelpful").stdout
    assert file.stat().st_mode & 0o777 == 0o600
    assert "Added 0 questions" in cli(app, "eval", file, "--export-unhelpful").stdout
    assert list(map(json.loads, file.read_bytes().splitlines())) == [
        TYRE_CASE,
        {"question": "edition:cloud Größe?", "feedback": "Outdated"},
        {"question": "Disclosed?"},
    ]


def test_export_does_not_overwrite_other_file(app, cli, tmp_path):
    (file := tmp_path / "notes.txt").write_text("My notes")
    assert cli(app, "eval", file, "--export-unhelpful").exit_code == 1
    assert file.read_text() == "My notes"
