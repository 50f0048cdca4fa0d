"""The migrations, on both databases."""

import pytest
from alembic import command
from sqlalchemy import insert, text

from tests.support.databases import alembic_config
from whytree.service.log.tables import records
from whytree.service.migrate import migrate, migration_transaction
from whytree.service.schemas.problem import Problem


def test_the_migrations_build_the_tables_that_the_code_declares(settings):
    with migration_transaction(settings) as conn:
        command.check(alembic_config(conn))  # raises if they differ


def test_postgres_drops_its_samples_of_erasable_text_and_takes_no_more(postgres):
    sampled = text("SELECT attname FROM pg_stats WHERE tablename = 'audit_log'")
    file = text("SELECT pg_relation_filenode('audit_log')")
    with postgres.database(migrated=False) as settings, migration_transaction(settings) as conn:
        command.upgrade(alembic_config(conn), "0005")
        record = {"seq": 1, "content": b"Private"}
        record |= dict.fromkeys(("at", "hash", "kind", "actor", "details", "salt"), "x")
        conn.execute(insert(records), record)
        conn.execute(text("ANALYZE audit_log"))
        before, first_file = set(conn.scalars(sampled)), conn.scalar(file)

        command.upgrade(alembic_config(conn), "head")
        assert before - set(conn.scalars(sampled)) == {"content", "salt"}
        conn.execute(text("ANALYZE audit_log"))
        assert before - set(conn.scalars(sampled)) == {"content", "salt"}
        assert conn.scalar(file) == first_file


def test_a_database_from_a_newer_release_is_refused(settings, db):
    with db.write() as conn:
        conn.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Problem, match="Upgrade whytree"):
        migrate(settings)
