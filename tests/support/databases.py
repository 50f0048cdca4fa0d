"""Throwaway databases. The real migrations run once, and each test gets a copy."""

import secrets
import shutil
import subprocess
from contextlib import closing, contextmanager

import psycopg
from alembic.config import Config
from sqlalchemy import make_url

from whytree.service.auth.bootstrap import ensure_admin_key
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.migrate import migrate

ADMIN_KEY = "admin-key-for-tests-0123456789abcdef"
# A server in the test process signs when it starts, stops or is asked, and not between two steps.
# Its background process is what a test waits for, so it must not give way to other tests.
DEFAULTS = {"admin_key": ADMIN_KEY, "checkpoint_seconds": 86_400, "worker_niceness": 0}
FOR_TESTS = ("WHYTREE_TEST_", "WHYTREE_REFERENCE_")


def prepare(settings):
    migrate(settings)
    with closing(Database(settings)) as db:
        ensure_admin_key(db, settings)


def alembic_config(conn):
    """For alembic's commands, inside a `migration_transaction`."""
    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", "whytree:migrations")
    return config


def on_disk(settings):
    """Every byte in the data folder.

    Another process reads them: closing a file in this one would drop the server's locks on it.
    """
    files = [path for path in settings.data_dir.rglob("*") if path.is_file()]
    assert files
    return subprocess.check_output(["cat", *files])


class Sqlite:
    name = "sqlite"

    def __init__(self, folders):
        self._folders = folders
        self._template = folders.mktemp("template")
        prepare(Settings(data_dir=self._template, admin_key=ADMIN_KEY))

    @contextmanager
    def database(self, migrated=True, **overrides):
        folder = self._folders.mktemp("data")
        if migrated:
            shutil.copytree(self._template, folder, dirs_exist_ok=True)
        yield Settings(data_dir=folder, **DEFAULTS | overrides)
        shutil.rmtree(folder)


class Postgres:
    name = "postgres"

    def __init__(self, folders, url):
        self._folders = folders
        self._url = make_url(url).set(drivername="postgresql")
        self._template = self._create("template0")
        prepare(self._settings(self._template))

    @contextmanager
    def database(self, migrated=True, **overrides):
        name = self._create(self._template if migrated else "template0")
        try:
            yield self._settings(name, **overrides)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def execute(self, statement):
        """Run a statement as the server's owner, from outside every test database."""
        with psycopg.connect(self._url.render_as_string(False), autocommit=True) as conn:
            conn.execute(statement)

    def close(self):
        self.execute(f"DROP DATABASE {self._template} WITH (FORCE)")

    def _create(self, template):
        name = f"whytree_test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def _settings(self, name, **overrides):
        url = self._url.set(database=name).render_as_string(False)
        folder = self._folders.mktemp("data")
        return Settings(data_dir=folder, database_url=url, **DEFAULTS | overrides)
