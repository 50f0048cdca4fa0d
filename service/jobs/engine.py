"""How we configure DBOS, the job engine. It keeps its tables in our database.

DBOS hands each job's id to exactly one worker, and to another if that one dies. What users see of
a job is in our own `jobs` table, so that it changes in the same commit as the job's effects.
It opens no connection of its own: ours have the deadlines and the safeguards.
"""

import logging
from typing import Any

from dbos import DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from dbos._migration import ensure_dbos_schema, run_dbos_migrations, should_migrate
from dbos._sys_db import SystemDatabase
from sqlalchemy import Connection, event, func, select

from whytree.service.infra.database import Database
from whytree.service.schemas.jobs import JobKind

APPLICATION = "whytree"
APPLICATION_VERSION = "1"  # constant, so that an upgraded worker takes up the jobs that wait
WORKFLOW = "run_job"
# A worker runs one job from each queue at a time, so a long training holds up no check.
QUEUES: dict[JobKind, str] = {
    "train": "training",
    "compare": "checks",
    "challenge": "checks",
    "verify": "checks",
}


def engine_schema(conn: Connection) -> str:
    """Each installation's own schema, but for `public`, where other programs' tables may be."""
    ours = None if conn.dialect.name == "sqlite" else conn.scalar(select(func.current_schema()))
    return "dbos" if ours in (None, "public") else str(ours)


def migrate_engine(db: Database) -> None:
    """`DBOS.migrate` takes only a URL, and a lock that a pooler would leak. The caller has ours."""
    logging.getLogger("dbos").setLevel(logging.WARNING)
    if db.is_sqlite:
        _migrate_sqlite(db)
        return
    with db.read() as conn:
        schema = engine_schema(conn)
    if should_migrate(db.writer, schema, use_listen_notify=True):
        ensure_dbos_schema(db.writer, schema)
        run_dbos_migrations(db.writer, schema, use_listen_notify=True)


def _migrate_sqlite(db: Database) -> None:
    engine = db.writer.execution_options()  # a copy, so that the listener hears only DBOS

    @event.listens_for(engine, "before_cursor_execute", retval=True)
    def begin_once(_conn: Any, cursor: Any, statement: str, values: Any, *_: Any) -> Any:
        is_repeat = statement == "BEGIN IMMEDIATE" and cursor.connection.in_transaction
        return "SELECT 1" if is_repeat else statement, values

    SystemDatabase.create(
        system_database_url="sqlite://",
        engine_kwargs={},
        engine=engine,
        schema=None,
        serializer=DBOSPortableJSONSerializer(),
        executor_id=None,
    ).run_migrations()


def worker_config(db: Database, worker_id: str) -> DBOSConfig:
    with db.read() as conn:
        schema = engine_schema(conn)
    return DBOSConfig(
        name=APPLICATION,
        application_version=APPLICATION_VERSION,
        executor_id=worker_id,
        system_database_engine=db.writer,
        dbos_system_schema=schema,
        use_listen_notify=False,  # our jobs send no messages, and a pooler would not pass them on
        serializer=DBOSPortableJSONSerializer(),
        run_migrations=False,
        enable_otlp=False,
        scheduler_polling_interval_sec=3600,  # we keep no schedules there
        log_level="WARNING",
    )


class Dispatcher:
    """The side of the engine that hands out work. It runs none."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._client: DBOSClient | None = None

    def enqueue(self, conn: Connection, kind: JobKind, job_id: str) -> None:
        self._client = self._client or DBOSClient(
            system_database_engine=self._db.writer,
            dbos_system_schema=engine_schema(conn),
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )
        options = EnqueueOptions(
            workflow_name=WORKFLOW,
            queue_name=QUEUES[kind],
            workflow_id=job_id,
            app_version=APPLICATION_VERSION,
        )
        self._client.enqueue_in_transaction(conn, options, job_id)
