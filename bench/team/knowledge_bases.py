"""Indexes the benchmark's knowledge bases in one home directory, and reuses them in later runs."""

import json
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sqlalchemy import text

from bench.search.corpora import load_scifact_corpus
from bench.search.vector_cache import VectorCache
from bench.team.cases import DATA_DIRECTORY, VENDOR_SOURCE
from kb.app import Application
from kb.core.settings import Settings
from kb.import_export import tables
from kb.local.servers import LocalServers
from kb.parsers.types import PARSER_VERSION
from kb.search.index_version import INDEX_VERSION
from tests.support import clear_settings_environment, execute_as_admin

INDEXED_VERSION = f"{PARSER_VERSION} {INDEX_VERSION}"


@dataclass(frozen=True)
class Team:
    """`directory` contains `guides/` and the sheets."""

    name: str
    directory: Path
    owner_sheets: tuple[str, ...]
    runbook_sheet: str
    settings: dict[str, Any]
    column_options: dict[str, list[str]] = field(default_factory=dict)  # `--column`, by sheet


def define_tarnwick() -> Team:
    directory = DATA_DIRECTORY / "tarnwick"
    variables = json.loads((directory / "settings.json").read_text())
    settings = {name.removeprefix("AEM_KB_").lower(): value for name, value in variables.items()}
    settings["instructions_file"] = directory / "instructions.md"
    column_options = {"owners.csv": ["AEM location=page_path"]}
    return Team("tarnwick", directory, ("owners.csv",), "runbooks.csv", settings, column_options)


def define_acme(data_directory: Path) -> Team:
    """Omits `developer-guides/`, which authors must not read."""
    return Team(
        "acme",
        data_directory / "team",
        ("owners.xlsx", "owners-de.csv", "owners-ja.csv"),
        "runbooks.xlsx",
        {"site_editions": "/content/acme/jp=6.5,/content/acme=cloud"},
    )


class KnowledgeBases(ExitStack):
    """A context manager that runs PostgreSQL and Redis in `home`.

    A database is indexed on first use, and again after a change to `PARSER_VERSION` or
    `INDEX_VERSION`. New migrations are applied to it.
    """

    def __init__(self, home: Path, data_directory: Path) -> None:
        super().__init__()
        self._home = home
        self._data_directory = data_directory
        self._marker_directory = home / "indexed"
        self._servers = LocalServers(home)

    def __enter__(self) -> Self:
        clear_settings_environment()
        self._servers.start()
        self.callback(shutil.rmtree, self._servers.socket_directory)
        self.callback(self._servers.stop)
        self._marker_directory.mkdir(exist_ok=True)
        return self

    def invalidate_database(self, name: str) -> None:
        (self._marker_directory / name).unlink(missing_ok=True)

    def open_vendor(self, **settings: Any) -> closing[Application]:
        """Open `aem-docs` alone."""
        self._ensure_indexed("vendor", self._index_vendor)
        return self._open_application("vendor", **settings)

    def open_team(self, team: Team, **settings: Any) -> closing[Application]:
        """Open the guides and sheets of `team` beside `aem-docs`."""
        self._ensure_indexed("vendor", self._index_vendor)
        self._ensure_indexed(
            team.name, lambda app: index_team(app, team), "vendor", **team.settings
        )
        return self._open_application(team.name, **team.settings, **settings)

    def open_scifact(self) -> closing[Application]:
        self._ensure_indexed("scifact", self._index_scifact)
        return self._open_application("scifact")

    def _open_application(self, name: str, **settings: Any) -> closing[Application]:
        app = Application.create_with_local_servers(Settings(home=self._home, **settings), name)
        app.redis_cache.try_command(lambda client: client.flushall())  # no answer is cached
        return closing(app)

    def _ensure_indexed(
        self,
        name: str,
        index_content: Callable[[Application], None],
        template_name: str | None = None,
        **settings: Any,
    ) -> None:
        marker_file = self._marker_directory / name
        if marker_file.exists() and marker_file.read_text() == INDEXED_VERSION:
            return
        print(f"Indexing {name}…", file=sys.stderr)
        self.invalidate_database(name)
        execute_as_admin(self._servers, f"DROP DATABASE IF EXISTS {name}")
        if template_name:
            execute_as_admin(self._servers, f"CREATE DATABASE {name} TEMPLATE {template_name}")
        with self._open_application(name, **settings) as app:
            VectorCache(app)
            index_content(app)
            with app.database.connect() as connection:
                connection.execute(text("VACUUM ANALYZE"))
        marker_file.write_text(INDEXED_VERSION)

    def _index_vendor(self, app: Application) -> None:
        ingest_directory(app, self._data_directory / VENDOR_SOURCE, authority="vendor")

    def _index_scifact(self, app: Application) -> None:
        list(app.indexer.index_documents(load_scifact_corpus(self._data_directory).documents))


def index_team(app: Application, team: Team) -> None:
    ingest_directory(app, team.directory / "guides")
    for name in team.owner_sheets:
        tables.import_owners(
            app.database,
            app.settings,
            name,
            (team.directory / name).read_bytes(),
            column_options=team.column_options.get(name, ()),
        )
    name = team.runbook_sheet
    tables.import_error_guides(
        app.database,
        app.error_guides,
        name,
        (team.directory / name).read_bytes(),
        column_options=team.column_options.get(name, ()),
    )


def ingest_directory(app: Application, directory: Path, **options: Any) -> None:
    """Do what `aem-kb ingest` does. The source gets the name of `directory`."""
    source = app.ingest.resolve_source(str(directory), name=directory.name, **options)
    job_id = app.ingest.submit_sync_job(source)
    job = app.create_worker(only_source=source.name).run_until_finished(job_id, lambda _: None)
    if error := job.error or job.report.error_summary:
        raise RuntimeError(f"Ingestion of {directory} failed: {error}")
