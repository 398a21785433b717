"""Search quality with the embedding model alone: no question is rewritten."""

from pathlib import Path

from kb.app import Application
from kb.documents import catalog
from kb.evaluation.dataset import parse_labeled_queries
from kb.evaluation.metrics import compute_metrics
from kb.evaluation.retrieval import compute_rankings
from kb.search.options import Options

QUESTION_FILES = {"English": "aem-questions.jsonl", "other": "aem-questions-multilingual.jsonl"}
SEARCH_CONFIGURATIONS = {
    "hybrid": Options(),
    "floor off": Options(floor=0),
    "semantic": Options(mode="semantic"),
}


def print_metrics(app: Application, data_directory: Path) -> None:
    with app.database.connect() as connection:
        guides = catalog.list_guide_records(connection)
    print(f"{'':20}hit@5  nDCG@10  irrelevant", flush=True)
    for language, file_name in QUESTION_FILES.items():
        queries = parse_labeled_queries((data_directory / file_name).read_bytes(), guides)
        for name, options in SEARCH_CONFIGURATIONS.items():
            row = compute_metrics(compute_rankings(app.search, queries, options))
            scores = f"{row.hit_at_5:5.3f}  {row.ndcg_at_10:7.3f}  {row.irrelevant:10}"
            print(f"{f'{language}, {name}':20}{scores}", flush=True)
