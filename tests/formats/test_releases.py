"""What a release stored must open whole in every later one.

The files in each folder beside this test were written by that release. Never make them again: if a
change breaks this test, it needs a migration or a new format number.
"""

import gzip
import json
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import DateTime, MetaData, delete, insert, select

from tests.core.truth import assert_reasons_are_true
from tests.service.audit.edits import edited, rehashed, replace_log, rows_of
from tests.support.api import bearer, body_of, serving
from tests.support.databases import alembic_config, prepare
from whytree import Policy, load
from whytree.core.data.features import Feature
from whytree.core.model import artifact
from whytree.service.auth.tables import api_keys
from whytree.service.compliance import evidence
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.columns import Timestamp
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.migrate import migration_transaction

HERE = Path(__file__).parent
REVISIONS = {"0.1.0": "0005", "0.2.0": "0006"}
ANSWERS = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(HERE.glob("*/answers.json"))
}
each_file = pytest.mark.parametrize(
    ("folder", "kind"), [(name, kind) for name in ANSWERS for kind in ANSWERS[name]["files"]]
)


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


@each_file
def test_a_model_file_opens_and_answers_the_same(folder, kind):
    estimator, stored = load(HERE / folder / f"{kind}.json"), ANSWERS[folder]
    for row, then in zip(stored["rows"], stored["files"][kind], strict=True):
        now = estimator.decide(row).to_dict()
        assert_same(now, {name: then[name] for name in then if name != "reasons"})  # these improve
        assert_reasons_are_true(estimator.model_, row, now)


@each_file
def test_a_model_is_written_again_with_its_hash_and_its_bytes(folder, kind):
    saved = (HERE / folder / f"{kind}.json").read_bytes()
    model = artifact.loads(saved)
    assert artifact.model_hash(model) == json.loads(saved)["hash"]
    assert artifact.dumps(model) == saved


def test_a_new_runtime_field_changes_no_hash_and_is_never_dropped():
    @dataclass(frozen=True)
    class LaterFeature(Feature):
        unit: str | None = None

    class LaterPolicy(Policy):
        quotas: tuple[str, ...] = ()

    model = load(HERE / "0.2.0" / "cart.json").model_

    def later(unit=None, quotas=()):
        features = tuple(LaterFeature(*astuple(each), unit) for each in model.schema.features)
        policy = LaterPolicy(**dict(model.policy), quotas=quotas)
        return replace(model, schema=replace(model.schema, features=features), policy=policy)

    assert artifact.dumps(later()) == artifact.dumps(model)
    for uses_it in (later(unit="kg"), later(quotas=("minor",))):
        with pytest.raises(TypeError, match="No format"):
            artifact.dumps(uses_it)


def copy_to_postgres(source, settings, revision):
    """A release's tables, as its migrations made them, with the rows of its SQLite file."""
    tables = MetaData()
    with migration_transaction(settings) as conn, source.read() as stored:
        command.upgrade(alembic_config(conn), revision)
        tables.reflect(conn)
        for table in tables.sorted_tables:
            for column in table.columns:
                if isinstance(column.type, DateTime):
                    column.type = Timestamp()  # SQLite holds UTC without saying so
            conn.execute(delete(table))  # the migrations wrote a first head, and their revision
            for row in stored.execute(select(table)).mappings():
                conn.execute(insert(table), dict(row))


@pytest.fixture(scope="module", params=REVISIONS)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def api(backend, release):
    with backend.database(migrated=False) as settings:
        packed = (HERE / release / "whytree.db.gz").read_bytes()
        (settings.data_dir / "whytree.db").write_bytes(gzip.decompress(packed))
        if backend.name == "postgres":
            with closing(Database(Settings(data_dir=settings.data_dir))) as source:
                copy_to_postgres(source, settings, REVISIONS[release])
        prepare(settings)
        with serving(settings) as client:
            assert client.service.db.is_sqlite == (backend.name == "sqlite")
            yield client


def test_the_database_gives_what_it_gave(api, release):
    for path, stored in ANSWERS[release]["routes"].items():
        assert_same(body_of(api.get(path)), stored)


def test_its_decisions_replay_and_its_chain_verifies_and_goes_on(api, release):
    stored = ANSWERS[release]
    for decision in stored["replayable"]:
        assert body_of(api.post(f"/v1/decisions/{decision}/replay", json={}))["matches"]
    key = bearer(stored["key"])
    added = body_of(
        api.post("/v1/models/cart/predict", json={"row": stored["rows"][0]}, headers=key)
    )
    receipts = [stored["head"], added["audit"]]
    result = api.finish(api.post("/v1/audit/verify", json={"receipts": receipts}))["result"]
    assert result["ok"]
    assert result["checked"] > stored["head"]["seq"]


def test_its_log_and_tables_are_covered_from_the_first_checkpoint(api, release):
    db, stored = api.service.db, rows_of(api.service.db)
    assert verify_database(db).signed.seq >= ANSWERS[release]["head"]["seq"]
    with edited(db, api_keys, {"id": rows_of(db, api_keys)[0]["id"]}, digest="0" * 64):
        assert "row_digest" in verify_database(db).reason
    replace_log(db, rehashed([stored[0] | {"actor": "another"}, *stored[1:]]), move_head=True)
    found = verify_database(db)
    replace_log(db, stored, move_head=True)
    assert "not the one that was signed" in found.reason


def test_its_decisions_have_evidence_that_replays(api, release):
    for decision in ANSWERS[release]["replayable"]:
        file = api.get(f"/v1/decisions/{decision}/evidence").content
        assert evidence.check(file, api.service.signer.trust.trusted_keys()).reason is None


def test_its_versions_have_dossiers_that_say_what_was_not_kept(api):
    for model in body_of(api.get("/v1/models"))["items"]:
        dossier = api.get(f"/v1/models/{model['name']}/versions/live/dossier")
        assert "has no figures on decisions" in dossier.text


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_a_job_that_was_queued_still_runs(api, release):
    api.run_jobs()
    job = body_of(api.get(f"/v1/jobs/{ANSWERS[release]['queued_job']}"))
    assert (job["status"], job["result"]["version"]) == ("succeeded", 2)


def test_its_trees_can_be_edited_without_a_change_elsewhere(api):
    path = "/v1/models/cart/versions"
    before = body_of(api.get(f"{path}/1/tree"))
    last = max(node["node"] for node in before["nodes"] if node["children"])
    edits = [{"node": last, "action": "collapse"}]
    job = api.finish(api.post(f"{path}/1/edits", json={"edits": edits}))
    after = body_of(api.get(f"{path}/{job['version']}/tree"))
    assert after["leaves"] == before["leaves"] - 1
    for old, new in zip(before["nodes"][:-2], after["nodes"], strict=True):
        assert (old["condition"], old["counts"]) == (new["condition"], new["counts"])
        assert old["probabilities"] == pytest.approx(new["probabilities"])
