"""The command `eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.context import JsonFlag, open_application
from bot.cli.output import print_json, print_table, print_text, stdout_console
from bot.cli.prompts import show_progress
from kb.core.errors import InvalidInputError, ServiceUnavailableError
from kb.core.text import format_count, normalize_to_single_line, strip_control_characters

if TYPE_CHECKING:
    from kb.app import Application
    from kb.documents.catalog import GuideRecord
    from kb.evaluation.answer_scores import Summary
    from kb.evaluation.answers import AnswerEvaluation
    from kb.evaluation.metrics import RetrievalMetrics

commands = typer.Typer()

_CRITERION_LABELS = {
    "correct": "Correct",
    "complete": "Complete",
    "supported": "Supported by its citations",
    "answerable_answered": "Answerable, and answered",
    "unanswerable_refused": "Unanswerable, and refused",
}


@commands.command("eval")
def evaluate_questions(
    file: Annotated[
        Path,
        typer.Argument(dir_okay=False, help="JSON Lines, each with `question` and `relevant`."),
    ],
    answers: Annotated[
        bool, typer.Option("--answers", help="Have Claude answer each question, and grade it.")
    ] = False,
    grader: Annotated[
        str | None, typer.Option(help="The model that grades answers. Default: AEM_KB_MODEL.")
    ] = None,
    rerank: Annotated[
        str | None,
        typer.Option(help="A Voyage rerank model to compare. Default: AEM_KB_RERANK_MODEL."),
    ] = None,
    export_unhelpful: Annotated[
        bool,
        typer.Option(
            "--export-unhelpful", help="Append the questions that got a thumbs-down to the file."
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate search or answers on your questions."""
    if grader and not answers:
        raise typer.BadParameter("--grader requires --answers.")
    if export_unhelpful and (answers or rerank):
        raise typer.BadParameter("--export-unhelpful evaluates nothing. Run it by itself.")
    if not (export_unhelpful or file.exists()):
        raise typer.BadParameter(f"File '{file}' does not exist.")
    app = open_application(rerank_model=rerank) if rerank else open_application()
    if export_unhelpful:
        _export_unhelpful_cases(app, file, as_json)
    elif answers:
        _evaluate_answers(app, file, grader, as_json)
    else:
        _evaluate_search(app, file, as_json)


def _list_guides(app: "Application") -> list["GuideRecord"]:
    from kb.documents import catalog

    with app.database.connect() as connection:
        return catalog.list_guide_records(connection)


def _evaluate_search(app: "Application", file: Path, as_json: bool) -> None:
    from kb.evaluation.dataset import parse_labeled_queries
    from kb.evaluation.retrieval import evaluate_retrieval

    queries = parse_labeled_queries(file.read_bytes(), _list_guides(app))
    with show_progress("Searching") as update_progress:
        evaluation = evaluate_retrieval(
            app.search, app.embedders.get_current_embedder(), app.settings, queries, update_progress
        )
    if as_json:
        print_json(evaluation)
        return
    print_text(f"{evaluation.questions} questions, {evaluation.answerable} of them answerable\n")
    _print_metrics("Mode", evaluation.modes)
    _print_metrics("Weight", evaluation.weights)
    _print_metrics("Floor", evaluation.floors)
    if rerank := evaluation.rerank:
        _print_metrics("Rerank", {"off": evaluation.modes["hybrid"], rerank.model: rerank.metrics})
        verdict = "is clearly better" if rerank.is_better else "is not clearly better"
        print_text(f"{rerank.model} {verdict}, and adds {rerank.added_seconds:.2f} s a search.")
    for question in evaluation.missed:
        stdout_console.print(
            strip_control_characters(f"Missed: {question}"), no_wrap=True, overflow="ellipsis"
        )
    changes = " ".join(f"{name}={value:g}" for name, value in evaluation.recommended.items())
    print_text(
        f"Recommended: {changes}" if changes else "Keep the settings: none is clearly better.",
        "bold",
    )


def _print_metrics(parameter_name: str, metrics_by_value: Mapping[Any, "RetrievalMetrics"]) -> None:
    rows = (
        (value, f"{metrics.hit_at_5:.2f}", f"{metrics.ndcg_at_10:.2f}", metrics.irrelevant)
        for value, metrics in metrics_by_value.items()
    )
    print_table((parameter_name, "hit@5", "nDCG@10", "Irrelevant passages"), rows)
    stdout_console.print()


def _evaluate_answers(app: "Application", file: Path, grader: str | None, as_json: bool) -> None:
    from kb.evaluation.dataset import parse_answer_cases

    evaluator = app.create_answer_evaluator(grader)
    cases = parse_answer_cases(file.read_bytes(), _list_guides(app))
    with show_progress("Answering and grading") as update_progress:
        evaluation = evaluator.evaluate_answers(cases, update_progress)
    if as_json:
        print_json(evaluation)
    else:
        _print_answer_evaluation(evaluation)
    if unscored := [case for case in evaluation.cases if case.scores is None]:
        raise ServiceUnavailableError(
            f"{format_count(len(unscored), 'question')} could not be scored: {unscored[0].reason}"
        )


def _print_answer_evaluation(evaluation: "AnswerEvaluation") -> None:
    for case in evaluation.cases:
        failed = case.scores.failed_criteria if case.scores else ["not scored"]
        previously_failed = case.previous_scores.failed_criteria if case.previous_scores else None
        question = normalize_to_single_line(case.question)
        if failed:
            label = "Regressed" if case.scores and previously_failed == [] else "Failed"
            print_text(f"{label} ({', '.join(failed)}): {question}", "bold")
            print_text(f"  {normalize_to_single_line(case.reason)}")
        elif previously_failed:
            print_text(f"Fixed: {question}", "bold")
    if evaluation.summary is None:
        return
    columns = {"This run": evaluation.summary}
    if comparison := evaluation.comparison:
        if comparison.current.questions < evaluation.summary.questions:
            columns["Without new questions"] = comparison.current
        columns["Last run"] = comparison.previous
    values = [_format_summary(summary) for summary in columns.values()]
    rows = [[label, *(column[label] for column in values)] for label in values[0]]
    print_text("")
    print_table(["", *columns], rows)
    print_text(f"\nGrading cost {_format_cost(evaluation.grading_cost)}.")


def _format_summary(summary: "Summary") -> dict[str, str]:
    return {
        "Questions": str(summary.questions),
        **{
            _CRITERION_LABELS[criterion]: "-" if rate is None else f"{rate:.0%}"
            for criterion, rate in summary.rates.items()
        },
        "Model calls a question": f"{summary.model_calls:.2f}",
        "Cost of the answers": _format_cost(summary.cost),
    }


def _format_cost(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}"


def _export_unhelpful_cases(app: "Application", file: Path, as_json: bool) -> None:
    from kb.evaluation.unhelpful_cases import append_unhelpful_cases

    try:
        added_count = append_unhelpful_cases(app.database, app.settings, file)
    except OSError as error:
        raise InvalidInputError(f"{file} cannot be written: {error.strerror}.") from None
    if as_json:
        print_json({"added": added_count})
    else:
        print_text(f"Added {format_count(added_count, 'question')} to {file}.")
