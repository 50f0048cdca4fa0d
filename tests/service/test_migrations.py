import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import text

from whytree.service.errors import Problem
from whytree.service.migrate import migrate, migration_transaction


def test_the_migrations_build_the_tables_that_the_code_declares(settings):
    config = Config()
    config.set_main_option("script_location", "whytree:migrations")
    with migration_transaction(settings) as conn:
        config.attributes["connection"] = conn
        command.check(config)  # raises if they differ


def test_a_database_from_a_newer_release_is_refused(settings, db):
    with db.write() as conn:
        conn.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Problem, match="Upgrade whytree"):
        migrate(settings)
