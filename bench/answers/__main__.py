import argparse
from pathlib import Path

from bench.answers import concurrency, daily_workload, latency
from bench.answers.environment import BenchmarkEnvironment
from kb.core import logging
from tests.support.environment import TestEnvironment

BENCHMARKS = {
    "calls": latency.measure_model_calls,
    "first-word": latency.measure_time_to_first_word,
    "own-time": latency.measure_overhead,
    "crowd": concurrency.measure_identical_questions,
    "day": daily_workload.measure_daily_workload,
    "commands": latency.measure_commands,
    "memory": concurrency.measure_memory,
}

parser = argparse.ArgumentParser(prog="python -m bench.answers")
parser.add_argument("data", type=Path, help="the directory with aem-docs and aem-questions.jsonl")
parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
arguments = parser.parse_args()

logging.configure_logging("WARNING")
print("Simulated: Claude, Voyage and Slack are fakes on this machine.")
with TestEnvironment() as test_environment:
    environment = BenchmarkEnvironment(test_environment, arguments.data)
    for name in arguments.only:
        BENCHMARKS[name](environment)
