"""The backup and restore of docs/operations.md."""

import shutil
import stat
import subprocess

import psycopg
import pytest

from tests.support.api import body_of, serving
from tests.support.databases import ADMIN_KEY, prepare
from tests.support.load import Load, assert_on_record
from tests.support.postgres import program
from tests.support.processes import Server, run_command
from tests.support.tables import APPLICANT, loans
from whytree.service.infra.settings import Settings


def restore(file, target):
    if target.database_url is None:
        shutil.copy(file, target.url.database)
    else:
        url = target.database_url.get_secret_value()
        subprocess.run([program("pg_restore"), "--no-owner", f"--dbname={url}", file], check=True)


def test_a_backup_taken_under_load_restores_and_verifies(
    backend, settings, publish_loans, tmp_path
):
    file = tmp_path / "backup"
    publish_loans(settings)
    with backend.database(migrated=False) as restored:
        with Server(settings, "--no-worker") as server, Load(server) as load:
            dataset_id = server.api.upload(loans())
            load.wait_for_more()
            before = list(load.answers)
            taken = run_command(settings, "backup", file)
            load.wait_for_more()
        assert set(load.statuses) == {200}
        assert taken.returncode == 0, taken
        assert (list(tmp_path.iterdir()), stat.S_IMODE(file.stat().st_mode)) == ([file], 0o600)

        restore(file, restored)
        receipt = taken.stdout.split()[-1]
        assert int(receipt.split(":")[0]) >= before[-1]["audit"]["seq"]
        verified = run_command(restored, "audit", "verify", "--receipt", receipt)
        assert verified.returncode == 0, verified
        prepare(restored)
        with serving(restored) as api:
            assert_on_record(api, before)
            answer = body_of(api.post("/v1/models/loans/predict", json={"row": APPLICANT}))
            assert answer["path"] == before[0]["path"]
            assert api.train("loans", dataset_id=dataset_id, target="outcome")["version"] == 3


@pytest.mark.parametrize("schema", ["public", "ours"])
def test_an_installation_is_backed_up_without_its_neighbour(postgres, tmp_path, schema):
    file = tmp_path / "backup"
    with postgres.database() as neighbour, postgres.database(migrated=False) as restored:
        shared, empty = (each.database_url.get_secret_value() for each in (neighbour, restored))
        with psycopg.connect(shared) as conn:
            conn.execute("CREATE SCHEMA ours")
        option = "?options=-csearch_path%3Dours"
        prepare(Settings(data_dir=tmp_path, database_url=shared + option, admin_key=ADMIN_KEY))
        url = f"{shared}?options=-csearch_path%3D{schema}"
        assert run_command(neighbour, "backup", file, database_url=url).returncode == 0
        restore(file, restored)
        with psycopg.connect(empty) as conn:
            query = "SELECT schemaname FROM pg_tables WHERE tablename = %s"
            assert conn.execute(query, ["audit_log"]).fetchall() == [(schema,)]


def test_a_backup_replaces_no_file(sqlite):
    with sqlite.database() as settings:
        refused = run_command(settings, "backup", settings.url.database)
    assert (refused.returncode, "exists already" in refused.stderr) == (2, True)


# It reports the mode of its output, its arguments and its password.
FAILING_PG_DUMP = """#!/bin/sh
printf half
echo "mode $(/usr/bin/stat -L -c %a /proc/$$/fd/1), given $*, and then $PGPASSWORD" >&2
exit 1
"""


def test_without_a_working_pg_dump_there_is_a_reason_and_no_file(postgres, tmp_path, monkeypatch):
    fake, file = tmp_path / "pg_dump", tmp_path / "backup"
    with postgres.database() as settings, monkeypatch.context() as patch:
        password = settings.url.password or "unusual-password"
        url = settings.url.set(password=password).render_as_string(False)
        patch.setenv("PATH", str(tmp_path))
        assert "postgresql-client" in run_command(settings, "backup", file).stderr
        fake.write_text(FAILING_PG_DUMP)
        fake.chmod(0o700)
        failed = run_command(settings, "backup", file, database_url=url)
    given, from_environment = " ".join(failed.stderr.split()).split(", and then ")
    assert (failed.returncode, from_environment, list(tmp_path.iterdir())) == (4, password, [fake])
    assert "mode 600" in given
    assert "password=" not in given
