"""Brings the database up to this release's schema. Any number of processes may call it at once."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import Connection, MetaData, func, select

from whytree.service.db import Database
from whytree.service.errors import Problem
from whytree.service.jobs.engine import migrate_engine
from whytree.service.settings import Settings
from whytree.service.tables import metadata

MIGRATION_LOCK = 0x77687974  # an advisory lock on PostgreSQL: "whyt"


def all_tables() -> MetaData:
    """The metadata, once every feature has added its tables."""
    for file in Path(__file__).parent.glob("*/tables.py"):
        importlib.import_module(f"whytree.service.{file.parent.name}.tables")
    return metadata


def migrate(settings: Settings) -> None:
    config = Config()
    config.set_main_option("script_location", "whytree:migrations")
    with _alone(settings) as db:
        with _transaction(db) as conn:
            _refuse_newer_schema(conn, config)
            config.attributes["connection"] = conn
            command.upgrade(config, "head")
        migrate_engine(db)


@contextmanager
def migration_transaction(settings: Settings) -> Iterator[Connection]:
    """The transaction that revisions run in, while no other process migrates."""
    with _alone(settings) as db, _transaction(db) as conn:
        yield conn


@contextmanager
def _alone(settings: Settings) -> Iterator[Database]:
    db = Database(settings)
    try:
        if db.is_sqlite:
            with FileLock(f"{db.url.database}-migration"):
                Path(db.url.database or "").touch(mode=0o600)  # a new file is its owner's alone
                yield db
        else:
            # Outside a transaction, which would hold up an index that is built concurrently.
            with db.writer.connect().execution_options(isolation_level="AUTOCOMMIT") as conn:
                while not conn.scalar(select(func.pg_try_advisory_lock(MIGRATION_LOCK))):
                    conn.execute(select(func.pg_sleep(0.1)))
                yield db
    finally:
        db.close()  # which also releases the advisory lock


@contextmanager
def _transaction(db: Database) -> Iterator[Connection]:
    with db.writer.connect() as conn:
        if db.is_sqlite:
            # Altering a table rebuilds it, and dropping the old one would cascade to its children.
            conn.connection.cursor().execute("PRAGMA foreign_keys = OFF")
        with conn.begin():
            before = MigrationContext.configure(conn).get_current_revision()
            yield conn
            changed = MigrationContext.configure(conn).get_current_revision() != before
            if db.is_sqlite and changed and conn.exec_driver_sql("PRAGMA foreign_key_check").all():
                raise RuntimeError("The migration broke a foreign key and was rolled back.")


def _refuse_newer_schema(conn: Connection, config: Config) -> None:
    current = MigrationContext.configure(conn).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if current is not None and current not in known:
        detail = f"A newer whytree wrote this database (schema {current}). Upgrade whytree."
        raise Problem(503, "newer_schema", detail)
