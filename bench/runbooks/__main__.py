import argparse
from pathlib import Path

from bench.runbooks import latency, quality
from tests.support.environment import TestEnvironment

parser = argparse.ArgumentParser(prog="python -m bench.runbooks")
parser.add_argument("data", type=Path, help="the directory with aem-questions.jsonl")
parser.add_argument("--only", choices=("quality", "latency"))
parser.add_argument("--verbose", action="store_true", help="list each miss and false positive")
arguments = parser.parse_args()

with TestEnvironment() as environment:
    if arguments.only in (None, "quality"):
        quality.run_benchmark(environment, arguments.data, is_verbose=arguments.verbose)
    if arguments.only in (None, "latency"):
        latency.run_benchmark(environment)
