import socket

import pytest
from sqlalchemy import text

from kb.app import Application
from kb.core.errors import ServiceUnavailableError
from kb.core.limits import Limits, StorageLimits
from kb.core.settings import Settings


def test_call_fails_immediately_after_connect_timeout():
    limits = Limits(storage=StorageLimits(connect_timeout_seconds=2))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"postgresql://postgres@127.0.0.1:{listener.getsockname()[1]}/aem_kb"
        app = Application(Settings(database_url=url), limits)
        with pytest.raises(ServiceUnavailableError, match="timeout expired"):
            app.database.get_revision()
        with pytest.raises(ServiceUnavailableError, match="does not answer"):
            app.database.get_revision()


def test_connection_lost_during_statement_raises_and_next_call_succeeds(app):
    with pytest.raises(ServiceUnavailableError), app.database.transaction() as connection:
        connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
    assert app.database.get_revision()


def test_pinned_revision_is_constant_only_within_the_block(app):
    with app.database.pin_revision():
        revision = app.database.get_revision()
        with app.database.transaction() as connection:
            connection.execute(text("UPDATE kb_state SET revision = DEFAULT"))
        assert app.database.get_revision() == revision
    assert app.database.get_revision() != revision
