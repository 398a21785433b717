"""Measures search and message triage in several languages, with the default and Granite models."""

import argparse
import json
from pathlib import Path

from bench.multilingual import retrieval, triage
from bench.search import corpora
from bench.search.vector_cache import VectorCache
from kb.app import Application
from kb.embedding.base import normalize_vectors
from kb.embedding.model_config import read_model_config
from kb.embedding.model_files import DirectoryFiles
from kb.embedding.onnx_model import OnnxModel
from tests.support.environment import TestEnvironment


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.multilingual", description=__doc__)
    parser.add_argument("data", type=Path, help="contains aem-docs and both files of questions")
    parser.add_argument(
        "--model", default="multilingual", help="as for `aem-kb reindex`; see export_onnx.py"
    )
    arguments = parser.parse_args()
    if (Path(arguments.model) / "reference.json").is_file():
        print_export_fidelity(Path(arguments.model))
    with TestEnvironment() as environment:
        app = environment.create_application()
        model = app.embedders.resolve_model(arguments.model)
        VectorCache(app)
        list(app.indexer.index_documents(corpora.load_aem_corpus(arguments.data).documents))
        print_measurements(app, arguments.data)
        VectorCache(app, model)
        app.reindexer.reindex_embeddings(model)
        print_measurements(app, arguments.data)


def print_export_fidelity(directory: Path) -> None:
    """Compare the product's vectors, before centering, with those of sentence-transformers."""
    model = OnnxModel(read_model_config(DirectoryFiles(directory)))
    reference = json.loads((directory / "reference.json").read_text())
    cosines = (
        normalize_vectors(model.embed_document(text)) @ reference[text] for text in reference
    )
    print(f"Lowest cosine with the vectors of sentence-transformers: {min(cosines):.6f}")


def print_measurements(app: Application, data_directory: Path) -> None:
    print(f"\n{app.embedders.get_recorded_model()}")
    retrieval.print_metrics(app, data_directory)
    for split in ("development", "held-out"):
        triage.print_metrics(app, split)


if __name__ == "__main__":
    main()
