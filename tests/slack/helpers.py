"""Test data and assertions that the Slack tests share."""

import io
import time
from contextlib import contextmanager

from PIL import Image

from tests.fakes.server import FakeServer

QUESTION = "How do I create a page in AEM?"
LOG = (
    b"04.01.2027 10:00:00.000 *ERROR* [main] com.day.cq.replication.Agent REPL_001 queue is full\n"
)


class RawServer(FakeServer):
    """Sends `prefix`, then `trickle_byte_count` spaces at intervals well below a socket timeout."""

    def __init__(self, prefix, trickle_byte_count):
        super().__init__()
        self._prefix, self._trickle_byte_count = prefix, trickle_byte_count

    def handle(self, exchange):
        exchange.wfile.write(self._prefix)
        for _ in range(self._trickle_byte_count):
            exchange.wfile.write(b" ")
            time.sleep(0.02)
        exchange.drop_connection()


def create_png():
    data = io.BytesIO()
    Image.new("RGB", (8, 8)).save(data, "PNG")
    return data.getvalue()


def get_statuses(harness, question):
    """Return the session statuses that the bot has set in the thread of `question`, in order."""
    return harness.slack.workspace.session_statuses[harness.channel.id, question.ts]


def assert_answered_once(harness, question):
    """Assert that `question` has exactly one complete answer, and return it."""
    (reply,) = harness.slack.list_bot_messages(harness.channel, question)
    assert not reply.is_streaming
    assert "mode_sql" in reply.action_ids
    return reply


@contextmanager
def refuse_connections(harness, databases):
    """Close the connections to the harness's database, and refuse new ones within the block."""
    name = harness.app.database.engine.url.database
    databases.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    databases.execute(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    yield
    databases.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
