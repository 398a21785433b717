"""How often the expected error guide is shown or listed, and an unexpected one shown."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kb.app import Application
from kb.core.editions import Edition
from kb.core.resources import FIXTURES_DIRECTORY
from kb.import_export.tables import import_error_guides
from tests.support.environment import TestEnvironment

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_bytes())
TEAM_DIRECTORY = Path(__file__).parents[1] / "team/data"


class Case(NamedTuple):
    question: str
    expected_names: Sequence[str] = ()  # titles or IDs; empty if no error guide is relevant
    edition: Edition | None = None


def run_benchmark(
    environment: TestEnvironment, data_directory: Path, *, is_verbose: bool = False
) -> None:
    vendor_cases = [
        Case(row["question"]) for row in _read_lines(data_directory / "aem-questions.jsonl")
    ]
    app = environment.create_application()
    app.error_guides.save_error_guides(build_runbook_rows())
    for name, key in (("tuning", "questions"), ("validation", "validation_questions")):
        cases = _list_cases(CASES["runbooks"], key, CASES.get(f"ordinary_{key}", []))
        _print_results(app, f"cases.yaml, {name}", cases, is_verbose)
    _print_results(app, "cases.yaml, aem-questions", vendor_cases, is_verbose)
    app.error_guides.save_error_guides(CASES["foreign_runbooks"])
    cases = _list_cases(CASES["foreign_runbooks"], "questions", CASES["ordinary_foreign_questions"])
    _print_results(app, "cases.yaml, ja, zh and de", cases, is_verbose)

    sheet = TEAM_DIRECTORY / "tarnwick/runbooks.csv"
    import_error_guides(
        app.database, app.error_guides, sheet.name, sheet.read_bytes(), replace=True
    )
    rows = _read_lines(TEAM_DIRECTORY / "development/questions.jsonl")
    _print_results(app, "Tarnwick, development", list(map(_parse_team_case, rows)), is_verbose)
    _print_results(app, "Tarnwick, aem-questions", vendor_cases, is_verbose)


def build_runbook_rows() -> list[dict[str, Any]]:
    """Return the runbooks of cases.yaml and those of the sample."""
    rows = [
        runbook | {"extra_columns": [{"heading": "Root cause", "value": runbook["cause"]}]}
        if "cause" in runbook
        else runbook
        for runbook in CASES["runbooks"]
    ]
    return [*rows, *yaml.safe_load((FIXTURES_DIRECTORY / "errors.yaml").read_bytes())]


def _list_cases(
    runbooks: list[dict[str, Any]], key: str, ordinary_questions: list[str]
) -> list[Case]:
    cases = [
        Case(text, [runbook["title"]]) for runbook in runbooks for text in runbook.get(key, ())
    ]
    return [*cases, *map(Case, ordinary_questions)]


def _read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _parse_team_case(row: dict[str, Any]) -> Case:
    sources = [source for requirement in row["required"] for source in requirement["sources"]]
    references = [source.partition("#")[2] for source in sources if source.startswith("runbooks")]
    return Case(row["question"], references, row["edition"])


def _print_results(app: Application, name: str, cases: list[Case], is_verbose: bool) -> None:
    expected_count = sum(bool(case.expected_names) for case in cases)
    for mode, semantic in (("hybrid", True), ("keywords", False)):
        shown_count = listed_count = false_positive_count = 0
        for case in cases:
            hits = app.error_guides.search_error_guides(
                case.question, edition=case.edition, semantic=semantic
            )
            expected_hits = [
                hit
                for hit in hits
                if hit.guide.title in case.expected_names
                or hit.guide.reference in case.expected_names
            ]
            is_shown = any(hit.is_relevant for hit in expected_hits)
            is_false_positive = not case.expected_names and any(hit.is_relevant for hit in hits)
            shown_count += is_shown
            listed_count += bool(expected_hits)
            false_positive_count += is_false_positive
            if is_verbose and (is_false_positive or (case.expected_names and not is_shown)):
                kind = "false positive" if is_false_positive else "miss"
                details = [
                    f"{hit.guide.title} ({hit.score:.2f}, keywords {hit.keyword_score:.2f})"
                    for hit in (expected_hits or hits)[:1]
                ]
                print(f"    {kind}: {case.question[:110]!r} {details}")
        print(
            f"{name:26} {mode:9} shown {shown_count}/{expected_count}  "
            f"shown or listed {listed_count}/{expected_count}  "
            f"false positives {false_positive_count}/{len(cases) - expected_count}"
        )
