"""The labelled questions. All are model-written and model-labelled."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

DATA_DIRECTORY = Path(__file__).parent / "data"
DEVELOPMENT_DIRECTORY = DATA_DIRECTORY / "development"
VENDOR_SOURCE = "aem-docs"

_TABLE_ROW = re.compile(r"^\| …?(.+?) \|", re.MULTILINE)


class Requirement(BaseModel, frozen=True):
    """A request must show one of `sources`, and all of `phrases` in that source's text."""

    sources: tuple[str, ...]  # a guide's source and path, a sheet's name, or "notes"
    phrases: tuple[str, ...] = ()
    must_be_first: bool = False  # among the guides


class Case(BaseModel, frozen=True):
    id: str
    kind: str
    question: str
    required: tuple[Requirement, ...] = ()  # empty for a vague or an unanswerable question
    team_guides: tuple[str, ...] = ()
    edition: str | None = None  # set if the question determines it
    forbidden: tuple[str, ...] = ()  # phrases from the team's steps for the other edition
    answer: str = ""

    @property
    def relevant_sources(self) -> set[str]:
        return {source for requirement in self.required for source in requirement.sources}


def load_cases(file: Path) -> list[Case]:
    return [Case(**row) for row in read_json_lines(file)]


def load_acme_cases(data_directory: Path) -> list[Case]:
    """Join the labels in this package with the questions in the table of Acme's README."""
    _heading, *questions = _TABLE_ROW.findall((data_directory / "team/README.md").read_text())
    labels = read_json_lines(DATA_DIRECTORY / "acme/labels.jsonl")
    return [Case(question=question, **row) for question, row in zip(questions, labels, strict=True)]


def load_vendor_cases(file: Path) -> list[Case]:
    """Load questions in the format of `aem-kb eval`, whose paths are relative to `aem-docs`."""
    cases = []
    for row in read_json_lines(file):
        sources = tuple(f"{VENDOR_SOURCE}/{path}" for path in row["relevant"])
        required = (Requirement(sources=sources),) if sources else ()
        cases.append(
            Case(id=str(row["id"]), kind=row["kind"], question=row["question"], required=required)
        )
    return cases


def read_json_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_bytes().splitlines()]
