"""How often each kind of question would be rewritten, against an English knowledge base."""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

from bench.aem.log_samples import extract_excerpts
from bench.search import corpora
from kb.answer.rewrite_triggers import needs_rewrite
from kb.core.language import ENGLISH


def measure_rewrite_triggers(data_directory: Path) -> None:
    """Only the last row should be near 100%. This needs neither a database nor a model call."""
    rng = random.Random(0)
    corpus = corpora.load_aem_corpus(data_directory)
    titles = [document.title for document in corpus.documents]
    texts: dict[str, list[str]] = defaultdict(list)
    for row in map(json.loads, corpus.questions.splitlines()):
        texts[f"English, {row['kind']}"].append(row["question"])
    texts["Titles"] = titles
    texts["Titles with one typo"] = [_add_typos(title, 1, rng) for title in titles]
    texts["Titles with a typo in each word"] = [_add_typos(title, 99, rng) for title in titles]
    texts["Paths"] = [f"/content/{document.path}" for document in corpus.documents]
    texts["Logs"] = [excerpt for _, excerpt in extract_excerpts(data_directory / "aem-docs")]
    multilingual_rows = (data_directory / "aem-questions-multilingual.jsonl").read_bytes()
    texts["Other languages"] = [
        json.loads(row)["question"] for row in multilingual_rows.splitlines()
    ]
    print("Questions that are rewritten:")
    for kind, questions in texts.items():
        count = sum(needs_rewrite(question, ENGLISH) for question in questions)
        print(f"  {kind}: {count} of {len(questions)} ({count / len(questions):.1%})")


def _add_typos(text: str, max_typos: int, rng: random.Random) -> str:
    """Delete or transpose a letter in up to `max_typos` words of four or more letters."""
    words = text.lower().split()
    indexes = [index for index, word in enumerate(words) if len(word) >= 4]
    for index in rng.sample(indexes, min(max_typos, len(indexes))):
        word = words[index]
        offset = rng.randrange(1, len(word) - 1)
        replacement = rng.choice([word[offset + 1], word[offset + 1] + word[offset]])
        words[index] = word[:offset] + replacement + word[offset + 2 :]
    return " ".join(words)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m bench.answers.rewrite_triggers", description=__doc__
    )
    parser.add_argument("data", type=Path, help="contains aem-docs and both aem-questions files")
    measure_rewrite_triggers(parser.parse_args().data)
