"""How connections to PostgreSQL are set up, and how long they wait for it."""

import os
from contextlib import suppress
from time import monotonic
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Connection, Engine, create_engine, event

from whytree.service.infra.settings import Settings

Result = TypeVar("Result")

LONG_WORK = 30  # timeouts that a query may take while the server is at work on it
SHORTEST_TIMEOUT = 2  # seconds: libpq's least for making a connection

# Whatever the server's defaults, values arrive whole and warnings reach us.
_SETTINGS = {
    "DateStyle": "'ISO, MDY'",
    "extra_float_digits": "'3'",
    "client_min_messages": "'warning'",
}
# A frozen process must not keep the log's lock from the others, nor may they wait for ever.
# And a commit that we report has reached the server's disk.
_WRITER_SETTINGS = {
    "default_transaction_isolation": "'read committed'",
    "idle_in_transaction_session_timeout": "'{seconds}s'",
    "lock_timeout": "'{seconds}s'",
    "synchronous_commit": "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')",
}
_IS_AT_WORK = """
SELECT 1 FROM pg_stat_activity WHERE pid = %s AND state = 'active'
AND coalesce(wait_event_type, '') NOT IN ('Client', 'Lock')
AND coalesce(wait_event, '') <> 'SyncRep'
"""


class NoAnswer(psycopg.OperationalError):
    """The server was silent for too long, so the connection was closed."""


class TimedConnection(psycopg.Connection[Any]):
    """Hangs up on a silent server.

    It never cancels instead: a commit whose wait for a standby is cancelled reports success.
    """

    timeout: float = SHORTEST_TIMEOUT
    extensions: float = 0
    """How many more timeouts a statement gets, if the server says that it is working on it."""
    transaction_settings = ""
    """Behind a pooler, the statement that each transaction must begin with."""
    server_pid: int | None = None

    @classmethod
    def open(cls, parameters: dict[str, Any]) -> Self:
        connection = cls.connect(**parameters)
        connection.timeout = parameters["connect_timeout"]
        connection._parameters = parameters
        connection.add_notice_handler(connection._note_warning)
        return connection

    _parameters: dict[str, Any]
    _is_unconfirmed = False

    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        try:
            result = super().wait(self._in_time(gen), *args, **kwargs)
            if self._is_unconfirmed:
                raise NoAnswer("no synchronous standby confirmed the commit")
        except NoAnswer:
            self.pgconn.finish()
            raise
        return result

    def _in_time(self, gen: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes this several times a second, and says whether the socket is ready."""
        heard_at, extended = monotonic(), 0
        try:
            wanted = next(gen)
            while True:
                if ready := (yield wanted):
                    heard_at = monotonic()
                elif monotonic() - heard_at > self.timeout:
                    if extended >= self.extensions or not self._is_at_work():
                        raise NoAnswer(f"the server did not answer in {self.timeout} seconds")
                    heard_at, extended = monotonic(), extended + 1
                wanted = gen.send(ready)
        except StopIteration as done:
            result: Result = done.value
            return result

    def _is_at_work(self) -> bool:
        quick = self._parameters | {"connect_timeout": SHORTEST_TIMEOUT, "autocommit": True}
        with suppress(psycopg.Error), TimedConnection.open(quick) as other:
            return other.execute(_IS_AT_WORK, [self.server_pid]).fetchone() is not None
        return False

    def _note_warning(self, warning: psycopg.errors.Diagnostic) -> None:
        """Somebody else cancelled a wait for a standby. The warning's text may be translated."""
        self._is_unconfirmed |= warning.source_file == "syncrep.c"


def make_engine(
    settings: Settings, writes: bool, extensions: float | None = None, **pool: Any
) -> Engine:
    """A query may take long by default. A write may not, because others wait for its locks."""
    seconds = settings.database_timeout_seconds
    engine = create_engine(
        settings.url,
        max_overflow=settings.database_connections,
        pool_pre_ping=True,
        isolation_level="READ COMMITTED" if writes else "REPEATABLE READ",
        execution_options={"postgresql_readonly": not writes},
        connect_args={
            "connect_timeout": seconds,
            "tcp_user_timeout": seconds * 1000,
            "keepalives_idle": seconds,
            "application_name": "whytree",
            "client_encoding": "UTF8",
        },
        **pool,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, _args: Any, given: dict[str, Any]) -> TimedConnection:
        parameters = dict(given)
        if "," in given.get("host", "") and "PGTARGETSESSIONATTRS" not in os.environ:
            parameters.setdefault("target_session_attrs", "read-write")  # pass over the standbys
        connection = TimedConnection.open(parameters)
        default = 0 if writes else LONG_WORK
        connection.extensions = default if extensions is None else extensions
        _configure(connection, _SETTINGS | _WRITER_SETTINGS if writes else _SETTINGS)
        return connection

    @event.listens_for(engine, "begin")
    def begin(conn: Connection) -> None:
        driver = conn.connection.driver_connection
        assert isinstance(driver, TimedConnection)
        if driver.transaction_settings and not driver.autocommit:
            driver.server_pid = conn.exec_driver_sql(driver.transaction_settings).scalar()

    return engine


def _configure(connection: TimedConnection, settings: dict[str, str]) -> None:
    """A pooler may lend each transaction another session, so nothing is then left in one."""
    ((connection.server_pid,),) = connection.execute("SELECT pg_backend_pid()").fetchall()
    is_pooled = connection.server_pid != connection.info.backend_pid  # a pooler makes one up
    calls = [f"set_config('{name}', {value}, {is_pooled})" for name, value in settings.items()]
    statement = f"SELECT pg_backend_pid(), {', '.join(calls)}".format(seconds=connection.timeout)
    if is_pooled:
        connection.transaction_settings = statement
        connection.prepare_threshold = None
    else:
        connection.execute(statement)
    connection.commit()
