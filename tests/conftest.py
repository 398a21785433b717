"""Real PostgreSQL and Redis servers for the test run, and a separate database for each test."""

import itertools
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

import hypothesis
import pytest
import redis

from bot.cli import main
from kb.app import Application
from kb.core.limits import Limits, StorageLimits
from kb.core.settings import Settings
from kb.embedding.onnx import LocalEmbedder
from kb.embedding.onnx_model import OnnxModel
from kb.local.servers import LocalServers
from tests.fakes.aem import FakeAem
from tests.fakes.claude import FakeClaude
from tests.fakes.slack import FakeSlack
from tests.fakes.voyage import FakeVoyage
from tests.support import build_environment, clear_settings_environment, execute_as_admin

pytest_plugins = ["tests.support.ingest_fixtures"]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

clear_settings_environment()


class DatabaseFactory:
    """Creates databases from a migrated template, which is empty or contains the sample data."""

    def __init__(self, servers):
        self.servers = servers
        self.database_numbers = itertools.count()
        self.template_names = set()
        self.execute("ALTER SYSTEM SET fsync = off")
        self.execute("SELECT pg_reload_conf()")

    def execute(self, statement):
        execute_as_admin(self.servers, statement)

    def create(self, sample=False):
        template_name = "sample" if sample else "empty"
        if template_name not in self.template_names:
            settings = Settings(home=self.servers.home)
            with closing(Application.create_with_local_servers(settings, template_name)) as app:
                if sample:
                    app.sample_data.load()
            self.template_names.add(template_name)
        name = f"test_{next(self.database_numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template_name} STRATEGY file_copy")
        return name

    def drop(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session", autouse=True)
def share_local_model():
    """Load the default model once, not for each application. Its files are still verified."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalEmbedder, "model_class", staticmethod(cache(OnnxModel)))
        yield


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    servers = LocalServers(tmp_path_factory.mktemp("home"))
    servers.start()
    yield servers
    servers.stop()
    shutil.rmtree(servers.socket_directory)
    shutil.rmtree(servers.data_directory)


@pytest.fixture(scope="session")
def databases(servers):
    return DatabaseFactory(servers)


@pytest.fixture
def limits():
    """The default limits of `make_app`. Override or parametrize this fixture to change them."""
    return Limits()


@pytest.fixture
def short_database_timeouts():
    """While this fixture is active, applications detect a frozen server in about 1 s."""
    return StorageLimits(
        connect_timeout_seconds=2,
        watchdog_tick_seconds=0.05,
        probe_interval_seconds=0.1,
        probe_timeout_seconds=0.7,
        ping_timeout_seconds=1.2,
    )


@pytest.fixture
def make_app(request, servers, databases, limits):
    """A factory of applications, each on a new database.

    With `replica_of`, the application shares that one's storage, and inherits its settings and
    limits.
    """
    default_limits = limits
    apps, database_names = [], []
    with redis.Redis.from_url(servers.redis_url) as redis_client:
        redis_client.flushall()

    def create_application(sample=False, replica_of=None, limits=None, **settings):
        if replica_of:
            base_settings = replica_of.settings.model_dump(exclude_unset=True)
        else:
            database_names.append(databases.create(sample))
            base_settings = {
                "database_url": servers.get_database_url(database_names[-1]),
                "redis_url": servers.redis_url,
                "home": servers.home,
            }
        limits = limits or (replica_of.limits if replica_of else default_limits)
        if "short_database_timeouts" in request.fixturenames:
            limits = replace(limits, storage=request.getfixturevalue("short_database_timeouts"))
        apps.append(Application(Settings(**base_settings | settings), limits))
        return apps[-1]

    yield create_application
    for app in apps:
        app.close()
    for name in database_names:
        databases.drop(name)


@pytest.fixture
def app(make_app):
    return make_app()


@pytest.fixture
def sample_app(make_app):
    return make_app(sample=True)


@pytest.fixture
def agent_app(make_app, claude):
    """An application with the sample data and the fake Claude."""
    return make_app(sample=True, **claude.settings)


@pytest.fixture
def claude():
    with FakeClaude() as fake:
        yield fake
    assert not fake.rejection_reasons  # the extractive fallback would hide a rejected request


@pytest.fixture
def voyage():
    with FakeVoyage() as fake:
        yield fake


@pytest.fixture
def slack():
    with FakeSlack() as fake:
        yield fake


@pytest.fixture
def aem():
    with FakeAem() as fake:
        yield fake


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys):
    """`cli(app, "ask", "…")` runs a command in this process, with `app`'s settings and limits."""

    def run_command(app, *arguments):
        capsys.readouterr()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in build_environment(app.settings).items():
                patch.setenv(name, value)
            with pytest.raises(SystemExit) as exit_info:
                main([str(argument) for argument in arguments], limits=app.limits)
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command
