"""The backup and restore of docs/operations.md."""

import sqlite3
import subprocess
from contextlib import closing

from tests.support.api import body_of, serving
from tests.support.databases import prepare
from tests.support.load import Load, assert_on_record
from tests.support.postgres import program
from tests.support.processes import Server, run_command
from tests.support.tables import APPLICANT, loans


def copy_sqlite(source, target):
    with closing(sqlite3.connect(source.url.database)) as conn:
        conn.execute("VACUUM INTO ?", [target.url.database])


def copy_postgres(source, target):
    dump = target.data_dir / "whytree.dump"
    old, new = (settings.database_url.get_secret_value() for settings in (source, target))
    subprocess.run([program("pg_dump"), "--format=custom", f"--file={dump}", old], check=True)
    subprocess.run([program("pg_restore"), "--no-owner", f"--dbname={new}", dump], check=True)


def test_a_backup_taken_under_load_restores_and_verifies(backend, settings, publish_loans):
    publish_loans(settings)
    with backend.database(migrated=False) as restored:
        with Server(settings, "--no-worker") as server, Load(server) as load:
            dataset_id = server.api.upload(loans())
            load.wait_for_more()
            before = list(load.answers)
            {"sqlite": copy_sqlite, "postgres": copy_postgres}[backend.name](settings, restored)
            load.wait_for_more()
        assert set(load.statuses) == {200}

        receipt = "{seq}:{hash}".format(**before[-1]["audit"])
        verified = run_command(restored, "audit", "verify", "--receipt", receipt)
        assert verified.returncode == 0, verified
        prepare(restored)
        with serving(restored) as api:
            assert_on_record(api, before)
            answer = body_of(api.post("/v1/models/loans/predict", json={"row": APPLICANT}))
            assert answer["path"] == before[0]["path"]
            assert api.train("loans", dataset_id=dataset_id, target="outcome")["version"] == 3
