"""Brings the database up to this release's schema. Any number of processes may call it at once."""

import importlib
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock, Timeout
from sqlalchemy import Connection, MetaData, text

from whytree.service.compliance import state
from whytree.service.infra.columns import metadata
from whytree.service.infra.database import Database
from whytree.service.infra.postgres import LONG_WORK
from whytree.service.infra.settings import Settings
from whytree.service.log import audit_log
from whytree.service.schemas.problem import Problem

FIRST_WITH_DIGESTS = "0011"  # from this revision on, events vouch for whole rows
MIGRATION_LOCK = 0x77687974  # "whyt". With the schema's name, an advisory lock on PostgreSQL

_SURROUNDINGS = text("""
SELECT current_setting('server_encoding'), current_schema(), (
    SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = to_regclass('audit_head')
)
""")


def all_tables() -> MetaData:
    """The metadata, once every feature has added its tables."""
    for file in Path(__file__).parent.glob("*/tables.py"):
        importlib.import_module(f"whytree.service.{file.parent.name}.tables")
    return metadata


def migrate(settings: Settings) -> None:
    config = Config()
    config.set_main_option("script_location", "whytree:migrations")
    with migration_transaction(settings) as conn:
        _refuse_newer_schema(conn, config)
        config.attributes["connection"] = conn
        before = MigrationContext.configure(conn).get_current_revision()
        command.upgrade(config, "head")
        if before is not None and before < FIRST_WITH_DIGESTS:
            state.adopt(audit_log.lock(conn))


@contextmanager
def migration_transaction(settings: Settings) -> Iterator[Connection]:
    """The transaction that revisions run in, while no other process migrates."""
    with _alone(settings) as db, _transaction(db) as conn:
        yield conn


@contextmanager
def _alone(settings: Settings) -> Iterator[Database]:
    seconds = LONG_WORK * settings.database_timeout_seconds
    db = Database(settings, migrating=True)
    lock = _file_lock if db.is_sqlite else _advisory_lock
    with closing(db), lock(db, seconds):
        yield db


@contextmanager
def _file_lock(db: Database, seconds: float) -> Iterator[None]:
    try:
        held = FileLock(f"{db.url.database}-migration").acquire(timeout=seconds)
    except Timeout:
        raise _still_migrating(seconds) from None
    with held:
        Path(db.url.database or "").touch(mode=0o600)  # a new file is its owner's alone
        yield


@contextmanager
def _advisory_lock(db: Database, seconds: float) -> Iterator[None]:
    """It belongs to a transaction. A session's lock would stay behind in a pooler's session."""
    with db.writer.connect() as conn:
        keys = f"{MIGRATION_LOCK}, {zlib.crc32(_usable_schema(conn).encode()) >> 1}"
        # Without parameters it keeps no snapshot, for which a concurrent index build would wait.
        take = (
            f"SELECT pg_try_advisory_xact_lock({keys}), "
            "set_config('idle_in_transaction_session_timeout', '0', true)"
        )
        driver = conn.connection.driver_connection
        assert driver is not None
        driver.prepare_threshold = None
        deadline = time.monotonic() + seconds
        while not conn.exec_driver_sql(take).scalar():
            conn.rollback()
            if time.monotonic() > deadline:
                raise _still_migrating(seconds)
            time.sleep(0.1)
        yield


def _still_migrating(seconds: float) -> Problem:
    detail = f"Another process has been migrating the database for {seconds} s. Wait, or stop it."
    return Problem(503, "still_migrating", detail)


def _usable_schema(conn: Connection) -> str:
    encoding, schema, installed_in = conn.execute(_SURROUNDINGS).one()
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores whatever bytes it is given
        detail = (
            f"The database's encoding is {encoding}, which cannot hold every name. Create one with "
            "ENCODING 'UTF8', and move any data there with pg_dump and pg_restore."
        )
    elif schema is None:
        detail = (
            "No schema on the search_path exists and is open to this user. Create or grant one."
        )
    elif installed_in not in (None, schema):
        detail = (
            f"The search_path begins with the schema {schema!r}, but also reaches whytree's tables "
            f"in {installed_in!r}. Set it to the one schema that this installation is to use."
        )
    else:
        return str(schema)
    raise Problem(503, "unusable_database", detail)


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
