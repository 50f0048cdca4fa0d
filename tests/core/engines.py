"""The databases that run the SQL export, each with a table called `asked`."""

import getpass
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pymysql
import pytest

DATABASES = ["sqlite", "postgresql", "duckdb", "mysql", "sqlite-default", "postgresql-default"]


def in_turn(names, cases):
    """Parametrizes a costly test. Each database runs every third case, so two run each case."""
    dealt = [
        (database, *case) for at, database in enumerate(DATABASES) for case in cases[at % 3 :: 3]
    ]
    return pytest.mark.parametrize(("database", *names), dealt, indirect=["database"])


class Engine:
    """A connection, and the dialect to export for it. None is the default one."""

    def __init__(self, connection, dialect=None):
        self.connection, self.dialect = connection, dialect

    def fetch(self, query):
        return self.connection.execute(query).fetchall()

    def store(self, columns, rows):
        self.connection.execute("DROP TABLE IF EXISTS asked")
        self.connection.execute(f"CREATE TEMPORARY TABLE asked ({_declared(columns)})")
        self.insert(len(columns), rows)

    def insert(self, width, rows):
        mark = "?" if isinstance(self.connection, sqlite3.Connection) else "$"
        marks = ", ".join(f"{mark}{at + 1}" for at in range(width))
        self.connection.cursor().executemany(f"INSERT INTO asked VALUES ({marks})", rows)


class DuckDb(Engine):
    def insert(self, width, rows):
        """By column, since a statement for each row is slow."""
        columns = [
            [None if v is None else str(v) for v in each] for each in zip(*rows, strict=True)
        ]
        lists = ", ".join(["UNNEST(CAST(? AS VARCHAR[]))"] * width)
        self.connection.execute(f"INSERT INTO asked SELECT {lists}", columns)


class MariaDb(Engine):
    def fetch(self, query):
        with self.connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetchall()

    def store(self, columns, rows):
        """Its TIMESTAMP starts at 1970, and holds whole seconds."""
        columns = {name: own.replace("TIMESTAMP", "DATETIME(6)") for name, own in columns.items()}
        self.fetch(f"CREATE OR REPLACE TEMPORARY TABLE asked ({_declared(columns, '`')})")
        with self.connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO asked VALUES ({','.join(['%s'] * len(columns))})", rows
            )


def engine_of(database):
    return database if isinstance(database, Engine) else Engine(database)


def _declared(columns, mark='"'):
    return ", ".join(f"{mark}{n.replace(mark, mark * 2)}{mark} {own}" for n, own in columns.items())


@contextmanager
def own_mariadb():
    """A connection to a new server, which listens only on a socket in its own folder."""
    if not shutil.which("mariadbd"):
        pytest.skip("mariadbd is not on the path: install mariadb-server")
    with TemporaryDirectory() as folder:
        options = [
            f"--datadir={folder}",
            f"--tmpdir={folder}",  # a server that starts deletes the temporary tables of others
            f"--socket={folder}/socket",
            f"--user={getpass.getuser()}",
        ]
        options += ["--skip-networking", "--skip-grant-tables", "--skip-innodb"]
        options += ["--default-storage-engine=Aria", "--character-set-server=utf8mb4"]
        options.append(f"--log-error={folder}/log.err")
        with subprocess.Popen(["mariadbd", "--no-defaults", *options]) as server:
            try:
                with closing(_connected(server, folder)) as connection:
                    connection.query("CREATE DATABASE exports")
                    connection.select_db("exports")
                    yield connection
            finally:
                server.kill()


def _connected(server, folder):
    log = Path(folder, "log.err")
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        if log.exists() and "ready for connections" in log.read_text():
            return pymysql.connect(unix_socket=f"{folder}/socket")
        time.sleep(0.05)
    raise RuntimeError(log.read_text())
