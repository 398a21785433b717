import json

import pytest

from kb.llm.usage import Usage
from tests.helpdesk.factories import insert_question


def test_totals_and_days_count_questions_but_not_reruns(app):
    usage_fields = {"model_calls": 1, "usage": Usage(cost=0.25)}
    first = insert_question(app, "a", "answered", answer_fields=usage_fields, latency_seconds=2)
    insert_question(
        app, "a", "answered", answer_fields=usage_fields, latency_seconds=2, rerun_of=first.id
    )
    insert_question(app, "a", "answered", answer_fields={"cached": True}, latency_seconds=2)
    insert_question(app, "b", "failed", days_ago=2, latency_seconds=10, private=True)
    insert_question(app, "c", "quoted", days_ago=2, latency_seconds=2)
    insert_question(app, "too old", "answered", days_ago=3)

    report = app.reports.build_report(3)
    assert [(day.questions, day.answer_rate) for day in report.by_day] == [
        (2, 0),
        (0, None),
        (2, 1),
    ]
    totals = report.totals
    assert (totals.questions, totals.answer_rate, totals.cache_rate) == (4, 0.5, 0.25)
    assert (totals.answered, totals.quoted, totals.quote_rate) == (2, 1, 0.25)
    assert (totals.model_calls, totals.cost, totals.private) == (2, 0.5, 1)
    assert (totals.median_seconds, totals.p95_seconds) == (2, pytest.approx(8.4))


def test_clarifying_question_is_counted_apart_and_is_no_gap(app, cli):
    insert_question(app, "it's broken again", "needs_clarification")
    report = app.reports.build_report(1)
    assert (report.totals.needs_clarification, report.totals.unanswered, report.gaps) == (1, 0, [])
    assert "1 needed clarification" in cli(app, "report").stdout


def test_report_command_prints_text_or_json(app, cli):
    assert "none" in cli(app, "report").stdout
    insert_question(app, "[red]Redirects?\x1b[2J")
    output = cli(app, "report").stdout
    assert "[red]Redirects?" in output
    assert "\x1b" not in output
    assert len(json.loads(cli(app, "report", "--days", 7, "--json").stdout)["by_day"]) == 7
    result = cli(app, "report", "--days", 0)
    assert result.exit_code == 1
    assert "1 to 3660 days" in result.stderr


def test_cost_is_unknown_when_period_has_unpriced_answer(app, cli):
    insert_question(app, "How do I publish?", "answered", cost=0.5, days_ago=1)
    insert_question(app, "How do I unpublish?", "answered", cost=None)
    assert [day.cost for day in app.reports.build_report(2).by_day] == [0.5, None]
    assert "cost unknown" in cli(app, "report").stdout
