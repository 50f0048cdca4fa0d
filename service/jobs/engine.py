"""How we configure DBOS, the job engine. It keeps its tables in our database.

DBOS hands each job's id to exactly one worker, and to another if that one dies. What users see of
a job is in our own `jobs` table, so that it changes in the same commit as the job's effects.
"""

import logging

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Connection

from whytree.service.db import Database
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


def migrate_engine(db: Database) -> None:
    logging.getLogger("dbos").setLevel(logging.WARNING)
    DBOS.migrate(_url(db))


def worker_config(db: Database, worker_id: str) -> DBOSConfig:
    return DBOSConfig(
        name=APPLICATION,
        application_version=APPLICATION_VERSION,
        executor_id=worker_id,
        system_database_url=_url(db),
        sys_db_pool_size=4,
        serializer=DBOSPortableJSONSerializer(),
        run_migrations=False,
        enable_otlp=False,
        scheduler_polling_interval_sec=3600,  # we keep no schedules there
        log_level="WARNING",
    )


class Dispatcher:
    """The side of the engine that hands out work. It runs none."""

    def __init__(self, db: Database) -> None:
        self._client = DBOSClient(
            system_database_engine=db.writer,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def enqueue(self, conn: Connection, kind: JobKind, job_id: str) -> None:
        options = EnqueueOptions(
            workflow_name=WORKFLOW,
            queue_name=QUEUES[kind],
            workflow_id=job_id,
            app_version=APPLICATION_VERSION,
        )
        self._client.enqueue_in_transaction(conn, options, job_id)


def _url(db: Database) -> str:
    return db.url.render_as_string(hide_password=False)
