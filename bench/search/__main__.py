"""Runs aem-kb and the baselines on the same documents, questions, model and PostgreSQL."""

import argparse
import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from sqlalchemy import select, text

from bench.search import corpora, scale
from bench.search.vector_cache import VectorCache
from bench.statistics import format_percentiles, measure_seconds
from kb.app import Application
from kb.documents import catalog
from kb.documents.preprocessing import build_embedding_text
from kb.evaluation.dataset import LabeledQuery, parse_labeled_queries
from kb.evaluation.metrics import Ranking, RetrievalMetrics, compute_metrics
from kb.evaluation.retrieval import compute_rankings
from kb.search.options import Options
from kb.storage.models.documents import Guide, GuideChunk
from tests.support.environment import TestEnvironment

PACKAGE_DIRECTORY = Path(__file__).parent
BASELINE_PYTHON = PACKAGE_DIRECTORY.parents[1] / ".venv-bench/bin/python"
ROUND_COUNT = 10
LISTED_DOCUMENT_COUNT = 25

SEARCH_CONFIGURATIONS = {
    "aem-kb": Options(),
    "aem-kb, floor off": Options(floor=0),
    "aem-kb, fusion:rrf": Options(fusion="rrf"),
    "aem-kb, mode:semantic": Options(mode="semantic"),
    "aem-kb, mode:sql": Options(mode="sql"),
}


@dataclass(frozen=True)
class BenchmarkResult:
    metrics: RetrievalMetrics
    latencies_seconds: list[float]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.search", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="contains aem-docs, aem-questions.jsonl and scifact"
    )
    parser.add_argument(
        "--plot", type=Path, default=PACKAGE_DIRECTORY.parents[1] / "docs/search.png"
    )
    parser.add_argument("--no-scale", action="store_true", help="skip the tenfold corpus")
    arguments = parser.parse_args()
    if not BASELINE_PYTHON.exists():
        parser.error("the baselines are not installed: run `make bench-search`")
    aem_corpus = corpora.load_aem_corpus(arguments.data)
    with TestEnvironment() as environment:
        app, questions, results = compare_with_baselines(environment, aem_corpus, ROUND_COUNT)
        plot_results(results, arguments.plot)
        scifact_corpus = corpora.load_scifact_corpus(arguments.data)
        compare_with_baselines(environment, scifact_corpus, round_count=0)
        if not arguments.no_scale:
            measure_scaling(environment, aem_corpus, app, questions)


def compare_with_baselines(
    environment: TestEnvironment, corpus: corpora.Corpus, round_count: int
) -> tuple[Application, list[str], dict[str, BenchmarkResult]]:
    """Index `corpus`, print each system's metrics, and time each question `round_count` times."""
    app = environment.create_application()
    cache = VectorCache(app)
    list(app.indexer.index_documents(corpus.documents))
    vacuum_database(app)
    with app.database.connect() as connection:
        queries = parse_labeled_queries(corpus.questions, catalog.list_guide_records(connection))
    questions = [query.question for query in queries]
    with start_baselines(environment, app, cache, questions) as process:
        metrics = read_baseline_metrics(process, queries)
        timers = {name: partial(measure_baseline, process, name) for name in metrics}
        for name, options in SEARCH_CONFIGURATIONS.items():
            # This also caches the query vectors, so the latencies exclude embedding.
            metrics[name] = compute_metrics(compute_rankings(app.search, queries, options))
            timers[name] = partial(measure_searches, app, questions, options)
        latencies = run_interleaved(timers, round_count)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    results = {name: BenchmarkResult(metrics[name], latencies[name]) for name in metrics}
    print(f"\n{corpus.name}: {len(corpus.documents):,} documents, {len(questions)} questions")
    print(f"{'':24}hit@5  nDCG@10  irrelevant")
    for name, row in metrics.items():
        quality = f"{row.hit_at_5:5.3f}  {row.ndcg_at_10:7.3f}  {row.irrelevant:10}"
        percentiles = format_percentiles(latencies[name]) if round_count else ""
        print(f"{name:24}{quality}  {percentiles}", flush=True)
    ratio = measure_shown_or_listed(app, queries)
    print(f"Relevant document shown, or among the next {LISTED_DOCUMENT_COUNT}: {ratio:.3f}")
    return app, questions, results


def measure_shown_or_listed(app: Application, queries: Sequence[LabeledQuery]) -> float:
    """Return the fraction of answerable `queries` with a relevant hit or additional document."""

    def has_relevant_document(query: LabeledQuery) -> bool:
        results = app.search.search(
            query.question, Options(), additional_document_count=LISTED_DOCUMENT_COUNT
        )
        documents = [*results.hits, *results.additional_documents]
        return any(document.guide_id in query.relevant_ids for document in documents)

    return fmean(has_relevant_document(query) for query in queries if query.relevant_ids)


def run_interleaved(
    timers: Mapping[str, Callable[[], list[float]]], round_count: int
) -> dict[str, list[float]]:
    """Run `timers` round-robin, so that drift in the machine's speed affects all equally."""
    latencies: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(round_count):
        for name, timer in timers.items():
            latencies[name] += timer()
    return latencies


def start_baselines(
    environment: TestEnvironment, app: Application, cache: VectorCache, questions: Sequence[str]
) -> subprocess.Popen[str]:
    """Export the texts and vectors of `app`, and start `baselines.py` on them."""
    with app.database.connect() as connection:
        guides = connection.execute(select(Guide.id, Guide.title + "\n" + Guide.content)).all()
        statement = select(Guide.id, Guide.title, GuideChunk.heading_path, GuideChunk.text)
        chunks = connection.execute(statement.join(GuideChunk)).all()
    texts = {
        "documents": [tuple(guide) for guide in guides],
        "chunks": [(guide_id, build_embedding_text(*chunk)) for guide_id, *chunk in chunks],
        "questions": list(enumerate(questions)),
    }
    directory = environment.directory
    for name in ("documents", "chunks"):
        np.save(directory / name, cache.embed_documents([content for _, content in texts[name]]))
    np.save(directory / "questions", scale.embed_questions(app, questions))
    (directory / "texts.json").write_text(json.dumps(texts))
    database_name = environment.create_application().database.engine.url.database
    url = environment.servers.get_database_url(str(database_name))
    command = [BASELINE_PYTHON, "-P", PACKAGE_DIRECTORY / "baselines.py", directory, url]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def read_baseline_metrics(
    baseline_process: subprocess.Popen[str], queries: Sequence[LabeledQuery]
) -> dict[str, RetrievalMetrics]:
    metrics = {}
    for name, rankings in json.loads(baseline_process.stdout.readline()).items():
        pairs = zip(queries, rankings, strict=True)
        metrics[name] = compute_metrics(
            [
                Ranking(query.relevant_ids, guide_ids[:5], guide_ids[:10])
                for query, guide_ids in pairs
            ]
        )
    return metrics


def measure_baseline(baseline_process: subprocess.Popen[str], name: str) -> list[float]:
    print(name, file=baseline_process.stdin, flush=True)
    return json.loads(baseline_process.stdout.readline())


def measure_scaling(
    environment: TestEnvironment,
    corpus: corpora.Corpus,
    small_app: Application,
    questions: list[str],
) -> None:
    large_app = environment.create_application()
    scale.index_copies(large_app, corpus.documents)
    vacuum_database(large_app)
    print()
    apps = {"Original corpus": small_app, f"{scale.COPY_COUNT} times the chunks": large_app}
    recalls = {name: scale.measure_recall_at_10(app, questions) for name, app in apps.items()}
    timers = {
        name: partial(measure_searches, app, questions, Options()) for name, app in apps.items()
    }
    run_interleaved(timers, 1)  # warms the caches
    for name, latencies in run_interleaved(timers, ROUND_COUNT).items():
        print(f"{name:24}{format_percentiles(latencies)}, HNSW recall@10 {recalls[name]:.3f}")
    measure_mixed_scaling(large_app, questions)


def measure_mixed_scaling(app: Application, questions: Sequence[str]) -> None:
    """Time the large corpus with each size of team, and with half of it in the other edition."""
    for team_fraction in (0.0002, 0.02, 0.9):
        guide_count = scale.assign_labels(app, team_fraction)
        vacuum_database(app)
        timers = {
            name: partial(measure_searches, app, questions, options)
            for name, options in {"": Options(), ", edition": Options(edition="cloud")}.items()
        }
        run_interleaved(timers, 1)
        for name, latencies in run_interleaved(timers, ROUND_COUNT).items():
            print(f"{f'{guide_count:,} team guides{name}':32}{format_percentiles(latencies)}")


def measure_searches(app: Application, questions: Sequence[str], options: Options) -> list[float]:
    return [measure_seconds(app.search.search, question, options) for question in questions]


def vacuum_database(app: Application) -> None:
    """Do what autovacuum does within a minute of an ingestion. The baselines do the same."""
    with app.database.connect() as connection:
        connection.execute(text("VACUUM ANALYZE"))


def plot_results(results: dict[str, BenchmarkResult], output_file: Path) -> None:
    points = {
        name: [*np.percentile(result.latencies_seconds, [50, 95]) * 1000, result.metrics.ndcg_at_10]
        for name, result in results.items()
        if not name.startswith("aem-kb, ")
    }
    command = [BASELINE_PYTHON, "-P", PACKAGE_DIRECTORY / "plot.py", output_file]
    subprocess.run(command, input=json.dumps(points), text=True, check=True)


if __name__ == "__main__":
    main()
