"""The fictional sample in fixtures/. It never replaces, hides or deletes a team's own rows."""

import csv
from dataclasses import dataclass
from pathlib import Path

import yaml
from sqlalchemy import delete, select

from kb.aem.errors.guides import ErrorGuideService
from kb.aem.owners import save_owners
from kb.aem.paths import list_ancestors
from kb.core.editions import get_only_edition
from kb.core.errors import ApplicationError
from kb.core.resources import FIXTURES_DIRECTORY
from kb.documents import catalog
from kb.documents.indexer import Indexer
from kb.documents.types import Document
from kb.parsers import ParseFailure, parse_documents
from kb.storage.database import Database
from kb.storage.models.aem import PageOwner
from kb.storage.models.documents import Guide
from kb.storage.models.error_guides import ErrorGuide

ORIGIN = "sample"
_USER_ORIGINS = ("import", "slack", "aem")  # protects rows that are written during a load


@dataclass(frozen=True)
class SampleCounts:
    guides: int
    owners: int
    error_guides: int


@dataclass(frozen=True)
class SampleData:
    database: Database
    indexer: Indexer
    error_guides: ErrorGuideService
    fixtures_directory: Path = FIXTURES_DIRECTORY

    def load(self) -> SampleCounts:
        """Insert or update the sample, and count its rows. Only changed rows are embedded."""
        return SampleCounts(self._load_guides(), self._load_owners(), self._load_error_guides())

    def remove(self) -> SampleCounts:
        """Delete the sample, and count the deleted rows. Rows that a user has edited remain."""
        with self.database.transaction() as connection:
            guide_count, owner_count, error_guide_count = (
                connection.execute(delete(table).where(table.origin == ORIGIN)).rowcount
                for table in (Guide, PageOwner, ErrorGuide)
            )
        return SampleCounts(guide_count, owner_count, error_guide_count)

    def _load_guides(self) -> int:
        directory = self.fixtures_directory / "guides"
        with self.database.connect() as connection:
            stored_guides = catalog.list_guide_records(connection, source=ORIGIN)
        user_paths = {guide.path for guide in stored_guides if guide.origin != ORIGIN}
        all_documents = (_parse_guide(directory, file) for file in sorted(directory.rglob("*.md")))
        documents = [document for document in all_documents if document.path not in user_paths]
        for result in self.indexer.index_documents(documents):
            if result.error:
                raise ApplicationError(
                    f"The sample's {result.path} could not be indexed: {result.error}"
                )
        retained_paths = user_paths | {document.path for document in documents}
        with self.database.transaction() as connection:
            catalog.delete_guides(
                connection,
                [guide.id for guide in stored_guides if guide.path not in retained_paths],
            )
        return len(documents)

    def _load_owners(self) -> int:
        with (self.fixtures_directory / "owners.csv").open(encoding="utf-8", newline="") as file:
            rows = [row | {"origin": ORIGIN} for row in csv.DictReader(file)]
        ancestors = {row["page_path"]: set(list_ancestors(row["page_path"])) for row in rows}
        is_sample = PageOwner.origin == ORIGIN
        is_ancestor = PageOwner.page_path.in_(set().union(*ancestors.values()))
        with self.database.transaction() as connection:
            user_paths = set(
                connection.scalars(select(PageOwner.page_path).where(is_ancestor, ~is_sample))
            )
            # Below a real owner's page, a fictional owner would be nearer, and so override it.
            rows = [row for row in rows if not ancestors[row["page_path"]] & user_paths]
            is_obsolete = PageOwner.page_path.not_in([row["page_path"] for row in rows])
            connection.execute(delete(PageOwner).where(is_sample, is_obsolete))
            save_owners(connection, rows, protected_origins=_USER_ORIGINS)
        return len(rows)

    def _load_error_guides(self) -> int:
        entries = yaml.safe_load((self.fixtures_directory / "errors.yaml").read_bytes())
        rows = [entry | {"origin": ORIGIN} for entry in entries]
        query = select(ErrorGuide.id, *(getattr(ErrorGuide, name) for name in rows[0]))
        with self.database.connect() as connection:
            stored_rows = {
                row.pop("id"): row for row in map(dict, connection.execute(query).mappings())
            }
        user_keys = {
            (row["error_code"], row["title"])
            for row in stored_rows.values()
            if row["origin"] != ORIGIN
        }
        rows = [row for row in rows if (row["error_code"], row["title"]) not in user_keys]
        obsolete_ids = [
            row_id
            for row_id, row in stored_rows.items()
            if row["origin"] == ORIGIN and row not in rows
        ]
        new_rows = [row for row in rows if row not in stored_rows.values()]
        self.error_guides.save_error_guides(
            new_rows, delete_ids=obsolete_ids, protected_origins=_USER_ORIGINS
        )
        return len(rows)


def _parse_guide(directory: Path, file: Path) -> Document:
    [guide] = parse_documents(file.relative_to(directory).as_posix(), file.read_bytes())
    if isinstance(guide, ParseFailure):
        raise ApplicationError(f"The sample's {guide.path} is damaged: {guide.reason}")
    return Document(
        source=ORIGIN,
        origin=ORIGIN,
        path=guide.path,
        title=guide.title,
        content=guide.content,
        category=guide.category or "",
        description=guide.description or "",
        tags=guide.tags,
        edition=get_only_edition(guide.editions),
        is_edition_declared=bool(guide.editions),
        modified_at=guide.modified_at,
    )
