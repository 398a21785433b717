"""Measures what Claude is sent, and what is quoted without it, for a team's mixed knowledge."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench.team.capture import RequestRecorder
from bench.team.cases import DATA_DIRECTORY, DEVELOPMENT_DIRECTORY
from bench.team.knowledge_bases import KnowledgeBases
from bench.team.measures import Benchmark

HELD_OUT_DIRECTORY = DATA_DIRECTORY / "held_out"

MEASURES = {
    "team": Benchmark.measure_team_requests,
    "listed": Benchmark.measure_vendor_requests,
    "extractive": Benchmark.measure_extractive_answers,
    "ranking": Benchmark.measure_vendor_ranking,
    "scifact": Benchmark.measure_scifact_ranking,
}
DATABASE_NAMES = {"teams": ("tarnwick", "acme"), "all": ("vendor", "tarnwick", "acme", "scifact")}


def main() -> None:
    arguments = parse_arguments()
    rewrite_files = [DEVELOPMENT_DIRECTORY / "rewrites.jsonl"]
    if arguments.held_out:
        rewrite_files.append(arguments.held_out / "rewrites.jsonl")
    with ExitStack() as stack:
        home = arguments.home or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="aem-kb-bench-"))
        )
        knowledge_bases = stack.enter_context(KnowledgeBases(home, arguments.data))
        for name in DATABASE_NAMES.get(arguments.reindex, ()):
            knowledge_bases.invalidate_database(name)
        recorder = RequestRecorder(rewrite_files)
        stack.enter_context(recorder.claude)
        dump_file = arguments.dump and stack.enter_context(arguments.dump.open("w"))
        benchmark = Benchmark(
            arguments.data, arguments.held_out, knowledge_bases, recorder, dump_file
        )
        for name in arguments.only:
            MEASURES[name](benchmark)
    if case_ids := recorder.unrecorded_case_ids:
        print(f"\nNo recorded rewrite, so the question itself was used: {', '.join(case_ids)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.team", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="contains aem-docs, both aem-questions files, team and scifact"
    )
    parser.add_argument(
        "--only", nargs="+", choices=MEASURES, default=list(MEASURES), help="the measures to run"
    )
    parser.add_argument(
        "--home", type=Path, help="keep the indexed databases in this directory, and reuse them"
    )
    parser.add_argument(
        "--reindex", choices=DATABASE_NAMES, help="index these databases of --home again"
    )
    parser.add_argument(
        "--held-out",
        type=Path,
        default=HELD_OUT_DIRECTORY if HELD_OUT_DIRECTORY.exists() else None,
        help="contains the held-out questions.jsonl, unanswerable.jsonl and rewrites.jsonl",
    )
    parser.add_argument(
        "--dump",
        type=Path,
        help="write each case and its captured requests to this JSON Lines file",
    )
    return parser.parse_args()


if __name__ == "__main__":
    main()
