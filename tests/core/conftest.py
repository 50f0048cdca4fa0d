"""`database` runs a test on each database that the SQL export is run on."""

import os
import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files

import duckdb
import psycopg
import pytest
from jpmml_evaluator.py4j import Py4JBackend
from py4j.java_gateway import JavaGateway

from tests.core.engines import DATABASES, DuckDb, Engine, MariaDb, own_mariadb


@pytest.fixture
def on_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Engine(connection, "sqlite")


@pytest.fixture
def on_postgresql():
    if not (url := os.environ.get("WHYTREE_TEST_POSTGRES_URL")):
        pytest.skip("WHYTREE_TEST_POSTGRES_URL is not set")
    connection = psycopg.connect(url, cursor_factory=psycopg.RawCursor, options="-c jit=off")
    with closing(connection):
        yield Engine(connection, "postgresql")


@pytest.fixture(scope="module")
def on_duckdb():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        yield DuckDb(connection, "duckdb")


@pytest.fixture(scope="session")
def on_mysql():
    with own_mariadb() as connection:
        yield MariaDb(connection, "mysql")


@pytest.fixture(params=DATABASES)
def database(request):
    name, _, is_default = request.param.partition("-")
    engine = request.getfixturevalue(f"on_{name}")
    return Engine(engine.connection) if is_default else engine


@pytest.fixture(scope="session")
def java():
    """In a process of its own, so that no JVM stays in one that later forks."""
    if not shutil.which("java"):
        pytest.skip("java is not on the path")
    classpath = os.pathsep.join(map(str, files("jpmml_evaluator").rglob("*.jar")))
    frugal = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    gateway = JavaGateway.launch_gateway(classpath=classpath, javaopts=frugal, die_on_exit=True)
    yield Py4JBackend(gateway)
    gateway.shutdown()
    gateway.java_process.stdin.close()
    gateway.java_process.wait()
