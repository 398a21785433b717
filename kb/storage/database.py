"""The PostgreSQL connection pool, with call deadlines and error translation."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import psycopg2
from sqlalchemy import Connection, Dialect, create_engine, event, exc, make_url, text

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.errors import ApplicationError, InvalidInputError, ServiceUnavailableError
from kb.core.limits import StorageLimits
from kb.storage.drivers import WatchedConnection
from kb.storage.watchdog import UNRESPONSIVE_MESSAGE, CallTimeouts, Watchdog, use_timeouts

# The keepalives detect a dead peer in seconds. The system's defaults take 15 minutes.
_CONNECTION_OPTIONS = {
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 2,
    "tcp_user_timeout": 15_000,
    "client_encoding": "utf8",
    "application_name": "aem-kb",
}

# SQLSTATE prefixes: connection, resources, shutdown, I/O, session timeout, read-only replica.
_OUTAGE_SQLSTATES = ("08", "53", "57P", "58", "25P03", "25P04", "25006")
# Deadlock or serialization failure, lock timeout, object in use, cancelled statement.
_CONFLICT_SQLSTATES = ("40", "55P03", "55006", "57014")
# A size limit, a value too long for its type, characters that text cannot store.
_INVALID_VALUE_SQLSTATES = ("54", "22001", "22021", "22P05")

_pinned_revision_loader: ContextVar[Callable[["Database"], str] | None] = ContextVar(
    "pinned_revision_loader", default=None
)


class Database:
    """A thread-safe connection pool that connects on first use.

    Within `connect` and `transaction`, an outage or a conflict raises `ServiceUnavailableError`,
    and a value that PostgreSQL cannot store raises `InvalidInputError`. Outages are recorded in
    `circuit_breaker` for alerts; its state never blocks a call.
    """

    def __init__(self, url: str, circuit_breaker: CircuitBreaker, limits: StorageLimits) -> None:
        self._circuit_breaker = circuit_breaker
        self._limits = limits
        self.watchdog = Watchdog(self._probe_server, limits)
        self._connection_factory: Any = partial(WatchedConnection, watchdog=self.watchdog)
        self.connection_options: dict[str, Any] = _CONNECTION_OPTIONS | {
            "connect_timeout": limits.connect_timeout_seconds
        }
        self.engine = create_engine(
            # SQLAlchemy maps postgresql:// to another driver, and rejects Heroku's postgres://.
            make_url(url).set(drivername="postgresql+psycopg2"),
            connect_args=self.connection_options,
            pool_size=10,
            max_overflow=5,
            pool_timeout=10,
            pool_pre_ping=True,  # Neon closes idle connections
            pool_use_lifo=True,
            hide_parameters=True,  # errors are logged, and parameters contain questions
            use_native_hstore=False,
        )
        event.listen(self.engine, "do_connect", self._open_connection)
        event.listen(self.engine, "engine_disposed", lambda _: self.watchdog.reset())
        with_ping_timeout = use_timeouts(CallTimeouts(limits.ping_timeout_seconds))
        self.engine.dialect.do_ping = with_ping_timeout(self.engine.dialect.do_ping)  # type: ignore[method-assign]
        self._autocommit_engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    def connect(self) -> AbstractContextManager[Connection]:
        """Check out an autocommit connection, on which each statement takes one round trip."""
        return self._manage_connection(self._autocommit_engine.connect)

    def transaction(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that commits unless the block raises."""
        return self._manage_connection(self.engine.begin)

    def get_revision(self) -> str:
        """Return a random token that triggers replace whenever the content changes."""
        return (_pinned_revision_loader.get() or Database._load_revision)(self)

    @contextmanager
    def pin_revision(self) -> Iterator[None]:
        """Within the block, `get_revision` queries once. The block must not write content."""
        token = _pinned_revision_loader.set(cache(Database._load_revision))
        try:
            yield
        finally:
            _pinned_revision_loader.reset(token)

    def _load_revision(self) -> str:
        with self.connect() as connection:
            return str(connection.scalar(text("SELECT revision FROM kb_state")))

    def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""
        self.engine.dispose()

    @contextmanager
    def _manage_connection(
        self, connect: Callable[[], AbstractContextManager[Connection]]
    ) -> Iterator[Connection]:
        is_committing = False
        try:
            self.watchdog.raise_if_unresponsive()
            with connect() as connection:
                yield connection
                is_committing = True
        except ServiceUnavailableError as error:
            if str(error) == UNRESPONSIVE_MESSAGE:
                self._circuit_breaker.record_failure(UNRESPONSIVE_MESSAGE)
            raise
        except exc.SQLAlchemyError as error:
            if _is_outage(error):
                raise self._record_outage(error, is_committing) from error
            if translated_error := _translate_statement_error(error):
                raise translated_error from error
            raise
        self._circuit_breaker.record_success()

    def _record_outage(
        self, error: exc.SQLAlchemyError, is_committing: bool
    ) -> ServiceUnavailableError:
        """Record `error` in the circuit breaker, and return the error to raise in its place."""
        message = f"The database is not available: {_describe_cause(error)}"
        if self.watchdog.is_unresponsive and getattr(error, "statement", None):
            message = UNRESPONSIVE_MESSAGE  # the watchdog aborted the statement
        self._circuit_breaker.record_failure(message)
        if is_committing:
            message = (
                "The database is not available: it did not confirm the commit. "
                "The change may have been saved."
            )
        return ServiceUnavailableError(message)

    def _open_connection(
        self, dialect: Dialect, _record: object, arguments: Any, options: Any
    ) -> Any:
        """Open a connection for the pool, on which the watchdog gives every call a deadline."""
        self.watchdog.raise_if_connect_timed_out()
        started_at = time.monotonic()
        try:
            return dialect.connect(
                *arguments, connection_factory=self._connection_factory, **options
            )
        except psycopg2.OperationalError:
            if time.monotonic() - started_at > self._limits.connect_timeout_seconds / 2:
                self.watchdog.record_connect_timeout()
            raise

    def _probe_server(self) -> bool:
        """Return whether the server responds on a new connection outside the pool."""
        _, url_options = self.engine.dialect.create_connect_args(self.engine.url)
        options = {**url_options, **self.connection_options}
        started_at = time.monotonic()
        try:
            with closing(
                psycopg2.connect(connection_factory=self._connection_factory, **options)
            ) as connection:
                connection.autocommit = True
                connection.cursor().execute("SELECT 1")  # a pooler accepts logins by itself
        except psycopg2.Error:
            # A prompt rejection, such as "too many connections", is a response.
            return time.monotonic() - started_at < self._limits.probe_timeout_seconds / 2
        return True


def _is_outage(error: exc.SQLAlchemyError) -> bool:
    """Return whether `error` means that the server cannot serve any request."""
    if getattr(error, "connection_invalidated", False):
        return True  # psycopg2 reports some lost connections as a plain DatabaseError
    if sqlstate := _get_sqlstate(error):
        return sqlstate.startswith(_OUTAGE_SQLSTATES)
    return isinstance(error, (exc.OperationalError, exc.InterfaceError, exc.TimeoutError))


def _translate_statement_error(error: exc.SQLAlchemyError) -> ApplicationError | None:
    """Return the error to show to a user, or None if `error` indicates a bug."""
    sqlstate, cause = _get_sqlstate(error), _describe_cause(error)
    if sqlstate.startswith(_CONFLICT_SQLSTATES):
        return ServiceUnavailableError(f"The database aborted the operation: {cause}. Try again.")
    if sqlstate.startswith(_INVALID_VALUE_SQLSTATES):
        return InvalidInputError(f"The database cannot store or process a value: {cause}")
    return None


def _describe_cause(error: exc.SQLAlchemyError) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def _get_sqlstate(error: exc.SQLAlchemyError) -> str:
    return getattr(getattr(error, "orig", None), "pgcode", None) or ""
