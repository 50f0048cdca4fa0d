"""No checkpoint of SQLite's write-ahead log can race a commit that resets it."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.processes import environment
from whytree.service.infra.database import Database
from whytree.service.infra.sqlite_checkpoints import CHECKPOINT_FRAMES

FULL_WAL = CHECKPOINT_FRAMES * 8192
ROW = 100_000
INSERT = f"INSERT INTO filler VALUES (randomblob({ROW}))"


@pytest.fixture
def settings(sqlite):
    with sqlite.database() as made:
        with closing(Database(made)) as db, db.write() as conn:
            conn.exec_driver_sql("CREATE TABLE filler (data)")
        yield made


@pytest.fixture
def other(settings):
    """Another program's connection, which waits for no lock."""
    with closing(sqlite3.connect(settings.url.database, timeout=0, isolation_level=None)) as conn:
        conn.execute("PRAGMA wal_autocheckpoint = 0")
        conn.execute("SELECT count(*) FROM filler").fetchall()
        yield conn


def wal_size(db):
    return Path(f"{db.url.database}-wal").stat().st_size


def insert(db, count):
    for _ in range(count):
        with db.write() as conn:
            conn.exec_driver_sql(INSERT)


def can_write(conn):
    try:
        conn.execute(INSERT)
    except sqlite3.OperationalError:
        return False
    return True


@pytest.fixture
def at_checkpoints(monkeypatch):
    """Give it a function, to be called just before any new connection runs a checkpoint."""
    connect = sqlite3.connect

    def install(mode, function):
        def traced(*args, **options):
            conn = connect(*args, **options)
            conn.set_trace_callback(lambda sql: f"wal_checkpoint({mode}" in sql and function())
            return conn

        monkeypatch.setattr(sqlite3, "connect", traced)
        monkeypatch.setattr(sqlite3.dbapi2, "connect", traced)

    return install


def test_nobody_can_commit_as_a_checkpoint_begins(db, other, at_checkpoints):
    attempts = []
    at_checkpoints("", lambda: attempts.append(can_write(other)))
    insert(db, 50)
    with closing(db.writer.raw_connection()) as raw:  # as decisions are appended
        for _ in range(50):
            for statement in ("BEGIN IMMEDIATE", INSERT, "COMMIT"):
                raw.driver_connection.execute(statement)
        assert raw.driver_connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    assert attempts == [False] * 5
    assert wal_size(db) < FULL_WAL + 2 * ROW


def test_a_truncation_that_loses_the_lock_to_a_reset_copies_nothing(db, other, at_checkpoints):
    copied = []

    def reset_and_try_to_copy():
        other.execute(INSERT)
        copied.append(other.execute("PRAGMA wal_checkpoint").fetchone()[2])
        other.execute("BEGIN IMMEDIATE")

    at_checkpoints("TRUNCATE", reset_and_try_to_copy)
    insert(db, 3)
    with closing(db.writer.raw_connection()) as raw:
        assert not raw.driver_connection.truncate_wal()
    assert copied == [0]


def test_a_slow_reader_delays_only_the_checkpoint(db, other):
    other.execute("BEGIN").execute("SELECT count(*) FROM filler").fetchall()
    insert(db, 40)
    other.rollback()
    grown = wal_size(db)
    insert(db, 40)
    assert FULL_WAL < grown <= wal_size(db) < grown + 2 * ROW
    assert db.purge_files()
    assert wal_size(db) == 0


WRITER = f"""
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
db = Database(Settings())
print(flush=True), input()
for _ in range(200):
    with db.write() as conn:
        conn.exec_driver_sql({INSERT!r})
"""


def test_the_wal_stays_short_while_several_processes_write(settings, db, other):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command, env = [sys.executable, "-c", WRITER], environment(settings)
    writers = [subprocess.Popen(command, env=env, **pipes) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert other.execute("SELECT count(*) FROM filler").fetchone() == (600,)
    assert other.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert wal_size(db) < 5 * FULL_WAL < 600 * ROW / 5
