import io
import json

from bot.cli.output import stdout_console
from kb.core.errors import ServiceUnavailableError
from tests.answer.helpers import CREATE_PAGE_QUESTION, add_guide


def test_ask_prints_answer_with_sources_and_footer(sample_app, cli):
    result = cli(sample_app, "ask", "mode:semantic", "weight:0.5", CREATE_PAGE_QUESTION)
    assert result.exit_code == 0
    assert "Sources\n[1] " in result.stdout
    assert "mode semantic · weight 0.5 · not cached" in result.stdout


def test_ask_retains_angle_brackets_in_terminal(app, cli, monkeypatch):
    monkeypatch.setattr(stdout_console, "_force_terminal", True)
    add_guide(app, "Zebra", "Join the zebra group site-<section>-authors.")
    assert "site-<section>-authors" in cli(app, "ask", "zebra group").stdout


def test_ask_parses_options_of_piped_utf16_question(sample_app, cli, monkeypatch):
    piped_bytes = io.BytesIO(f"mode:sql {CREATE_PAGE_QUESTION}\r\n".encode("utf-16"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped_bytes))
    answer = json.loads(cli(sample_app, "ask", "--json", "-").stdout)
    assert (answer["mode"], answer["sources"][0]["title"]) == ("sql", "Create a page")


def test_ask_exits_with_1_when_answer_fails(app, cli, monkeypatch):
    def raise_outage(*_, **__):
        raise ServiceUnavailableError("The database is not available.")

    monkeypatch.setattr("kb.answer.collector.EvidenceCollector.collect_evidence", raise_outage)
    result = cli(app, "ask", "--json", CREATE_PAGE_QUESTION)
    assert (result.exit_code, json.loads(result.stdout)["outcome"]) == (1, "failed")


def test_ask_json_has_public_fields(sample_app, cli):
    answer = json.loads(cli(sample_app, "ask", "--json", CREATE_PAGE_QUESTION).stdout)
    assert {"answer", "outcome", "sources", "mode", "weight", "cached", "model_calls"} <= {*answer}
    assert {"title", "source", "url"} <= {*answer["sources"][0]}


def test_ask_with_invalid_option_lists_valid_values(app, cli):
    result = cli(app, "ask", "--json", "mode:fuzzy anything")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "mode:sql, mode:semantic or mode:hybrid" in result.stderr
