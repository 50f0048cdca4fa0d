"""What the first release stored must open whole in every later one.

The files beside this test were written by release 0.1.0. Never make them again: if a change breaks
this test, it needs a migration or a new format number.
"""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import DateTime, MetaData, delete, insert, select

from tests.support.api import bearer, body_of, serving
from tests.support.databases import alembic_config, prepare
from whytree import load
from whytree.service.infra.columns import Timestamp
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.migrate import migration_transaction

FOLDER = Path(__file__).parent / "0.1.0"
REVISION = "0005"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def assert_same(found, stored):
    """Later releases may add fields, and another processor may round an exponential otherwise."""
    if isinstance(stored, dict):
        for name in stored:
            assert_same(found[name], stored[name])
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_same(*pair)
    else:
        assert found == (pytest.approx(stored, rel=1e-12) if type(stored) is float else stored)


@pytest.mark.parametrize("kind", ANSWERS["files"])
def test_a_model_file_opens_and_answers_the_same(kind):
    estimator = load(FOLDER / f"{kind}.json")
    assert_same(
        [estimator.decide(row).to_dict() for row in ANSWERS["rows"]], ANSWERS["files"][kind]
    )


def unpack(folder):
    (folder / "whytree.db").write_bytes(gzip.decompress((FOLDER / "whytree.db.gz").read_bytes()))


def copy_to_postgres(source, settings):
    """The first release's tables, as its migrations made them, with the rows of its SQLite file."""
    tables = MetaData()
    with migration_transaction(settings) as conn, source.read() as stored:
        command.upgrade(alembic_config(conn), REVISION)
        tables.reflect(conn)
        for table in tables.sorted_tables:
            for column in table.columns:
                if isinstance(column.type, DateTime):
                    column.type = Timestamp()  # SQLite holds UTC without saying so
            conn.execute(delete(table))  # the migrations wrote a first head, and their revision
            for row in stored.execute(select(table)).mappings():
                conn.execute(insert(table), dict(row))


@pytest.fixture(scope="module")
def api(backend):
    with backend.database(migrated=False) as settings:
        unpack(settings.data_dir)
        if backend.name == "postgres":
            with closing(Database(Settings(data_dir=settings.data_dir))) as source:
                copy_to_postgres(source, settings)
        prepare(settings)
        with serving(settings) as client:
            assert client.service.db.is_sqlite == (backend.name == "sqlite")
            yield client


def test_the_database_gives_what_it_gave(api):
    for path, stored in ANSWERS["routes"].items():
        assert_same(body_of(api.get(path)), stored)


def test_its_decisions_replay_and_its_chain_verifies_and_goes_on(api):
    for decision in ANSWERS["replayable"]:
        assert body_of(api.post(f"/v1/decisions/{decision}/replay", json={}))["matches"]
    key = bearer(ANSWERS["key"])
    added = body_of(
        api.post("/v1/models/cart/predict", json={"row": ANSWERS["rows"][0]}, headers=key)
    )
    receipts = [ANSWERS["head"], added["audit"]]
    result = api.finish(api.post("/v1/audit/verify", json={"receipts": receipts}))["result"]
    assert result["ok"]
    assert result["checked"] > ANSWERS["head"]["seq"]
