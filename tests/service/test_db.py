"""Locks, timeouts and durability of the database connections."""

from contextlib import closing, suppress

import pytest
from sqlalchemy import text

from tests.service.decisions.loans import Desk
from tests.support.api import eventually, refusal, serving
from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES, as_problem
from whytree.service.log import audit_log
from whytree.service.log.kinds import EventKind
from whytree.service.migrate import migration_transaction


def test_a_writer_does_not_wait_for_its_turn_for_ever(sqlite):
    with sqlite.database() as settings:
        impatient = settings.model_copy(update={"database_timeout_seconds": 0.01})
        with closing(Database(impatient)) as db:

            def write():
                with suppress(*DATABASE_FAILURES), db.write() as conn:
                    return conn.exec_driver_sql("SELECT 1").scalar()

            with db.turn, pytest.raises(DATABASE_FAILURES, match="locked"), db.write():
                pass
            eventually(write)


def test_a_decision_does_not_wait_for_its_turn_for_ever(sqlite):
    with sqlite.database() as settings:
        impatient = settings.model_copy(update={"database_timeout_seconds": 0.2})
        with serving(impatient) as api:
            desk = Desk(api)
            with api.service.db.turn:
                refusal(desk.post(), 503, "not_recorded")


def test_a_query_may_outlast_the_timeout_while_the_server_works_on_it(postgres):
    slow = text("SELECT 1 FROM pg_sleep(1.4)")
    with postgres.database() as settings:
        impatient = settings.model_copy(update={"database_timeout_seconds": 1})
        with closing(Database(impatient)) as db, db.read() as conn:
            assert conn.scalar(slow) == 1
        with migration_transaction(impatient) as conn:
            assert conn.scalar(slow) == 1


def test_a_frozen_process_loses_the_lock_of_the_log(postgres):
    with postgres.database(database_timeout_seconds=2) as settings:
        frozen = Database(settings)
        other = Database(settings.model_copy(update={"database_timeout_seconds": 60}))

        def freeze_while_the_other_writes():
            with audit_log.change(frozen), audit_log.change(other) as second:
                audit_log.append_event(second, EventKind.RETENTION_SET, "other", {})

        with pytest.raises(Exception, match=r"timeout|closed") as failure:
            freeze_while_the_other_writes()
        assert as_problem(failure.value).status == 503
        with frozen.read() as conn:
            assert audit_log.head(conn).seq == 2
        frozen.close()
        other.close()


def test_commits_are_durable_whatever_the_servers_default(postgres):
    with postgres.database() as settings:
        postgres.execute(f"ALTER DATABASE {settings.url.database} SET synchronous_commit = off")
        db = Database(settings)
        with db.write() as conn:
            assert conn.scalar(text("SHOW synchronous_commit")) == "on"
        db.close()
