"""Runs each measure, and prints its figures."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TextIO

from bench.search.corpora import load_scifact_corpus
from bench.team import checks
from bench.team.capture import Capture, RequestRecorder, ask_question
from bench.team.cases import (
    DEVELOPMENT_DIRECTORY,
    Case,
    load_acme_cases,
    load_cases,
    load_vendor_cases,
)
from bench.team.knowledge_bases import KnowledgeBases, Team, define_acme, define_tarnwick
from kb.app import Application
from kb.documents import catalog
from kb.evaluation.dataset import parse_labeled_queries
from kb.evaluation.metrics import compute_metrics
from kb.evaluation.retrieval import compute_rankings
from kb.search.options import Options

# The mean for the answerable English questions at commit 622db64, before documents were listed.
BASELINE_INPUT_TOKENS = 3442
BASELINE_MESSAGE_TOKENS = 2556


@dataclass(frozen=True)
class QuestionSet:
    name: str
    cases: list[Case]
    is_held_out: bool = False  # its failures are not listed


@dataclass(frozen=True)
class Benchmark:
    data_directory: Path
    held_out_directory: Path | None
    knowledge_bases: KnowledgeBases
    recorder: RequestRecorder
    dump_file: TextIO | None

    def measure_team_requests(self) -> None:
        """Whether the first request has the answer, the team's guide first, and one edition."""
        check_vendor_steps = partial(checks.check_vendor_steps_edition, self.data_directory)
        for team, question_set in self._list_team_sets():
            print(f"\nFirst request: {question_set.name}")
            with self.knowledge_bases.open_team(team, **self.recorder.claude.settings) as app:
                captures = self._capture_requests(app, question_set)
            report = partial(_report_captures, question_set)
            answerable = [capture for capture in captures if capture.case.required]
            with_guide = [capture for capture in captures if capture.case.team_guides]
            with_edition = [capture for capture in captures if capture.case.edition]
            vendor_only = [capture for capture in captures if capture.case.kind == "vendor"]
            report("suffices", answerable, checks.check_sufficiency)
            report("a relevant team guide is first", with_guide, checks.check_team_guide_is_first)
            report("one is shown or listed", with_guide, checks.check_shown_or_listed)
            report("no irrelevant one is first", vendor_only, checks.check_vendor_article_is_first)
            report("the known edition is resolved", with_edition, checks.check_resolved_edition)
            report("no team steps for the other", with_edition, checks.check_team_steps_edition)
            report("no Adobe article for the other", with_edition, check_vendor_steps)
            _print_token_counts(answerable)

    def measure_vendor_requests(self) -> None:
        """Whether the first request shows or lists a relevant article, and its size."""
        with self.knowledge_bases.open_vendor(**self.recorder.claude.settings) as app:
            for name in ("aem-questions.jsonl", "aem-questions-multilingual.jsonl"):
                print(f"\nFirst request: {name}")
                cases = load_vendor_cases(self.data_directory / name)
                question_set = QuestionSet(name, [case for case in cases if case.required])
                captures = self._capture_requests(app, question_set)
                _report_captures(question_set, "shown", captures, checks.check_shown, is_brief=True)
                _report_captures(
                    question_set, "shown or listed", captures, checks.check_shown_or_listed
                )
                _print_token_counts(captures, has_baseline=name == "aem-questions.jsonl")

    def measure_extractive_answers(self) -> None:
        """Refusals and quotations without an Anthropic key."""
        english_cases = load_vendor_cases(self.data_directory / "aem-questions.jsonl")
        vendor_sets = [
            QuestionSet("aem-questions.jsonl", english_cases),
            *self._load_halves("aem-docs alone", "unanswerable.jsonl"),
        ]
        with self.knowledge_bases.open_vendor() as app:
            for question_set in vendor_sets:
                _report_extractive_answers(app, question_set)
        for team, question_set in self._list_team_sets():
            with self.knowledge_bases.open_team(team) as app:
                _report_extractive_answers(app, question_set)

    def measure_vendor_ranking(self) -> None:
        """Search on `aem-questions.jsonl`, alone and beside each team's guides."""
        print("\nSearch: aem-questions.jsonl")
        questions = (self.data_directory / "aem-questions.jsonl").read_bytes()
        with self.knowledge_bases.open_vendor() as app:
            _print_ranking_metrics("aem-docs alone", app, questions)
        for team in (define_tarnwick(), define_acme(self.data_directory)):
            with self.knowledge_bases.open_team(team) as app:
                _print_ranking_metrics(f"beside {team.name}", app, questions)

    def measure_scifact_ranking(self) -> None:
        print("\nSearch: SciFact")
        questions = load_scifact_corpus(self.data_directory).questions
        with self.knowledge_bases.open_scifact() as app:
            _print_ranking_metrics("test queries", app, questions)

    def _list_team_sets(self) -> list[tuple[Team, QuestionSet]]:
        acme_set = QuestionSet("Acme", load_acme_cases(self.data_directory))
        return [
            *(
                (define_tarnwick(), half)
                for half in self._load_halves("Tarnwick", "questions.jsonl")
            ),
            (define_acme(self.data_directory), acme_set),
        ]

    def _load_halves(self, name: str, file_name: str) -> list[QuestionSet]:
        halves = [
            QuestionSet(f"{name}, development", load_cases(DEVELOPMENT_DIRECTORY / file_name))
        ]
        if self.held_out_directory:
            cases = load_cases(self.held_out_directory / file_name)
            halves.append(QuestionSet(f"{name}, held out", cases, is_held_out=True))
        return halves

    def _capture_requests(self, app: Application, question_set: QuestionSet) -> list[Capture]:
        captures = self.recorder.capture_requests(app, question_set.cases)
        for capture in captures if self.dump_file else ():
            row = {
                "set": question_set.name,
                **capture.case.model_dump(),
                "rewrite_requests": capture.rewrite_requests,
                "request": capture.request,
            }
            print(json.dumps(row, ensure_ascii=False), file=self.dump_file)
        return captures


def _report_extractive_answers(app: Application, question_set: QuestionSet) -> None:
    print(f"\nWithout a key: {question_set.name}")
    answers = {case: ask_question(app, case) for case in question_set.cases}
    for kind in dict.fromkeys(case.kind for case in answers if not case.required):
        reasons = {
            case: checks.check_refusal(answers[case]) for case in answers if case.kind == kind
        }
        _print_results(question_set, f"refused: {kind}", reasons)
    answerable_cases = [case for case in answers if case.required]
    reasons = {
        case: "" if answers[case].outcome == "quoted" else answers[case].outcome
        for case in answerable_cases
    }
    _print_results(question_set, "answerable questions quoted", reasons, is_brief=True)
    reasons = {
        case: checks.check_leading_source(case, answers[case])
        for case in answerable_cases
        if answers[case].outcome == "quoted"
    }
    _print_results(question_set, "of those, a relevant source leads", reasons)


def _report_captures(
    question_set: QuestionSet,
    title: str,
    captures: Sequence[Capture],
    check_capture: Callable[[Capture], str],
    *,
    is_brief: bool = False,
) -> None:
    reasons = {capture.case: check_capture(capture) for capture in captures}
    _print_results(question_set, title, reasons, is_brief=is_brief)


def _print_results(
    question_set: QuestionSet, title: str, reasons: Mapping[Case, str], *, is_brief: bool = False
) -> None:
    """Print the pass rate, then each failure unless `is_brief` is true or the set is held out."""
    if not reasons:
        return
    pass_count = sum(not reason for reason in reasons.values())
    print(f"  {title:36}{pass_count / len(reasons):5.0%}  {pass_count}/{len(reasons)}", flush=True)
    for case, reason in reasons.items():
        if reason and not (is_brief or question_set.is_held_out):
            print(f"      {case.id} {case.kind}: {case.question[:90]!r}: {reason}")


def _print_token_counts(captures: Sequence[Capture], *, has_baseline: bool = False) -> None:
    rewrite_count = sum(bool(capture.rewrite_requests) for capture in captures)
    print(f"  {'rewritten':36}{rewrite_count:5}")
    input_mean = fmean(capture.input_token_count for capture in captures)
    message_mean = fmean(capture.message_token_count for capture in captures)
    for title, mean, baseline in (
        ("mean input tokens", input_mean, BASELINE_INPUT_TOKENS),
        ("of those, uncached", message_mean, BASELINE_MESSAGE_TOKENS),
    ):
        change = f"  {mean / baseline - 1:+.0%} on {baseline:,}" if has_baseline else ""
        print(f"  {title:36}{mean:5,.0f}{change}")


def _print_ranking_metrics(title: str, app: Application, questions: bytes) -> None:
    with app.database.connect() as connection:
        queries = parse_labeled_queries(questions, catalog.list_guide_records(connection))
    metrics = compute_metrics(compute_rankings(app.search, queries, Options()))
    print(f"  {title:36}hit@5 {metrics.hit_at_5:.3f}  nDCG@10 {metrics.ndcg_at_10:.3f}", flush=True)
