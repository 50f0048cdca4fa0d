"""Schemas, poolers, encodings and a server's defaults: each works, or is refused in one line."""

import secrets
from contextlib import closing, contextmanager

import psycopg
import pytest
from pydantic import SecretStr, ValidationError
from sqlalchemy import make_url

from tests.service.decisions.loans import Desk
from tests.support.api import body_of, serving
from tests.support.databases import prepare
from tests.support.postgres import pgbouncer
from tests.support.processes import Process
from whytree.service.cli.errors import explain
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.migrate import migrate, migration_transaction

ODD_DEFAULTS = {
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kathmandu",
    "client_encoding": "LATIN1",
    "bytea_output": "escape",
    "extra_float_digits": "-10",
    "standard_conforming_strings": "off",
    "default_transaction_isolation": "serializable",
    "synchronous_commit": "off",
}


def url_of(settings):
    return settings.database_url.get_secret_value()


def at(settings, url):
    return settings.model_copy(update={"database_url": SecretStr(url)})


def with_options(settings, **options):
    url = make_url(url_of(settings)).update_query_dict(options)
    return at(settings, url.render_as_string(hide_password=False))


def in_schema(settings, path):
    return with_options(settings, options=f"-csearch_path={path}")


def execute(settings, statement):
    with psycopg.connect(url_of(settings), autocommit=True, client_encoding="UTF8") as conn:
        cursor = conn.execute(statement)
        return cursor.fetchall() if cursor.description else None


def verifying(api):
    return body_of(api.post("/v1/audit/verify"), 202)["id"]


def status(api, job_id, wait=0):
    return body_of(api.get(f"/v1/jobs/{job_id}", params={"wait": wait}))["status"]


def refusal_at_start(settings):
    with pytest.raises(Exception) as failure:  # noqa: PT011
        migrate(settings)
    (line,) = explain(failure.value).splitlines()
    return line


@contextmanager
def encoded(postgres, encoding):
    with postgres.database(migrated=False) as settings:
        name = settings.url.database
        postgres.execute(f"DROP DATABASE {name}")
        postgres.execute(
            f"CREATE DATABASE {name} TEMPLATE template0 LOCALE 'C' ENCODING {encoding}"
        )
        yield settings


def test_installations_in_two_schemas_stay_apart(postgres):
    with postgres.database() as public:
        execute(public, "CREATE SCHEMA second")
        second = in_schema(public, "second")
        with migration_transaction(public):  # its lock is not the other's
            prepare(second)
        with serving(public) as one, serving(second) as other:
            theirs, ours = verifying(one), verifying(other)
            with Process(second, "worker"):
                assert status(other, ours, wait=60) == "succeeded"
            assert status(one, theirs) == "queued"


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_servers_defaults_and_a_pooler_change_nothing(postgres, is_pooled):
    with encoded(postgres, "SQL_ASCII") as direct, pgbouncer(url_of(direct)) as pooler:
        for name, value in ODD_DEFAULTS.items():
            postgres.execute(f"ALTER DATABASE {direct.url.database} SET {name} = '{value}'")
        settings = at(direct, pooler) if is_pooled else direct
        prepare(settings)
        here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        assert (
            execute(direct, f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND {here}") == []
        )

        with serving(settings) as api:
            desk = Desk(api)
            given = [desk.decide(reference=f"Łódź \\{number}") for number in range(8)]
            for number, decision in enumerate(given):
                assert desk.search(reference=f"Łódź \\{number}")[0]["id"] == decision["id"]
            expires = "2099-02-01T03:04:05Z"
            key = {"name": "dated", "scopes": ["read"], "expires_at": expires}
            key_id = body_of(api.post("/v1/keys", json=key), 201)["id"]
            assert body_of(api.get(f"/v1/keys/{key_id}"))["expires_at"] == expires
            body_of(api.post(f"{desk.path}/suspend", json={"reason": "Łódź"}))
            assert body_of(api.get(desk.path))["suspension_reason"] == "Łódź"
            if is_pooled:
                with Process(settings, "worker"):
                    assert status(api, verifying(api), wait=60) == "succeeded"

        with closing(Database(settings)) as db, db.write() as conn:
            query = "SELECT current_setting('synchronous_commit'), 1 / 3::float8"
            assert tuple(conn.exec_driver_sql(query).one()) == ("on", 1 / 3)
        assert execute(at(direct, pooler), "SHOW lock_timeout") == [("0",)]


def test_an_encoding_that_cannot_hold_every_name_is_refused(postgres):
    with encoded(postgres, "LATIN1") as settings:
        assert "encoding is LATIN1" in refusal_at_start(settings)


def test_a_wrong_schema_or_option_is_refused(postgres):
    with postgres.database() as settings:
        execute(settings, "CREATE SCHEMA empty")
        assert "No schema" in refusal_at_start(in_schema(settings, "absent"))
        assert "tables in 'public'" in refusal_at_start(in_schema(settings, "empty,public"))
        assert "colour" in refusal_at_start(with_options(settings, colour="red"))
        assert "port" in refusal_at_start(with_options(settings, port="x"))
    with pytest.raises(ValidationError, match="HOST:PORT"):
        Settings(database_url="postgresql://db:five/whytree")


def test_a_user_needs_only_a_schema_of_its_own(postgres):
    role = f"whytree_test_{secrets.token_hex(6)}"
    postgres.execute(f"CREATE ROLE {role}")
    try:
        with postgres.database(migrated=False) as settings:
            execute(settings, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
            limited = with_options(settings, options=f"-crole={role}")
            assert "needs CREATE" in refusal_at_start(limited)
            execute(settings, f"CREATE SCHEMA AUTHORIZATION {role}")
            prepare(limited)
            with serving(limited) as api:
                assert status(api, verifying(api)) == "queued"
    finally:
        postgres.execute(f"DROP ROLE {role}")
