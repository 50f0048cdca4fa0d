"""`whytree audit`, and verification as a job."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from tests.service.audit.edits import copy_of, put_back
from tests.service.audit.independent_verifier import is_intact
from tests.service.decisions.loans import Desk
from tests.support.api import eventually
from tests.support.databases import ADMIN_KEY
from tests.support.processes import environment
from whytree.service.cli import app
from whytree.service.log.tables import records
from whytree.service.schemas.problem import Problem
from whytree.service.signing.notes import SigningKey


def audit(env, *arguments):
    with mock.patch.dict(os.environ, env):
        return CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False)


def as_option(receipt):
    return f"--receipt={receipt['seq']}:{receipt['hash']}"


def test_the_database_is_verified_and_tampering_gives_status_1(api):
    env, receipt = environment(api.service.settings), Desk(api).decide()["audit"]
    intact = audit(env, "verify", as_option(receipt))
    assert (intact.exit_code, receipt["hash"] in intact.output) == (0, True)
    assert audit(env, "verify", as_option(receipt | {"hash": "0" * 64})).exit_code == 1
    assert audit(env, "verify", "--receipt=12:9f2c").exit_code == 2

    with api.service.db.write() as conn:
        conn.execute(update(records).filter_by(seq=receipt["seq"]).values(decision="approve"))
    broken = audit(env, "verify")
    assert (broken.exit_code, f"at seq {receipt['seq']}" in broken.output) == (1, True)
    job = api.finish(api.post("/v1/audit/verify", headers=api.key("audit")))
    assert job["status"] == "succeeded"
    assert (job["result"]["ok"], job["result"]["first_bad_seq"]) == (False, receipt["seq"])


def test_an_export_is_the_same_by_either_way_and_verifies_offline(desk, tmp_path):
    receipt, file = desk.decide()["audit"], tmp_path / "log.jsonl"
    remote = {"WHYTREE_URL": str(desk.api.base_url), "WHYTREE_KEY": ADMIN_KEY}

    assert audit(remote, "export", "-o", file).exit_code == 0
    assert audit(environment(desk.api.service.settings), "export").stdout_bytes == file.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert is_intact(file.read_bytes().splitlines(), [receipt])
    assert audit({}, "verify", "--file", file, as_option(receipt)).exit_code == 0

    file.write_bytes(edited := file.read_bytes().replace(b"decline", b"approve"))
    assert audit({}, "verify", "--file", file).exit_code == 1
    with pytest.raises(Problem, match="not known"):
        audit(remote | {"WHYTREE_KEY": "wrong"}, "export", "-o", file)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["log.jsonl", "log.jsonl.checkpoint"]
    assert file.read_bytes() == edited


def verify_remotely(api, *arguments):
    env = environment(api.service.settings) | {"WHYTREE_URL": api.url, "WHYTREE_KEY": ADMIN_KEY}
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(audit, env, "verify", *arguments)
        eventually(lambda: api.run_jobs() or command.done())
    return command.result()


def test_a_slip_of_the_caller_fails_without_the_alarm_and_a_lost_receipt_raises_it(api):
    env, receipt = environment(api.service.settings), Desk(api).decide()["audit"]
    signer, stranger = api.service.signer, SigningKey(bytes(32)).public
    signer.sign()
    mistyped = receipt | {"hash": f"{int(receipt['hash'], 16) ^ 0x110:064x}"}
    for slip in (mistyped, receipt | {"seq": 1}, receipt | {"seq": 10**6}):
        found = audit(env, "verify", as_option(slip))
        assert found.exit_code == 1
        assert f"mistyped: the log has {receipt['seq']}:{receipt['hash']}" in found.output
    assert "mistyped" in verify_remotely(api, as_option(mistyped)).output
    # The data folder's own key has signed the log, which must not pass for the caller's.
    assert audit(env, "verify", "--public-key", stranger).exit_code == 1
    assert audit(env, "verify", "--public-key", signer.trust.signing_key().public).exit_code == 0
    assert not signer.alarm_state().raised

    lost = verify_remotely(api, as_option(mistyped), as_option({"seq": 10**6, "hash": "5" * 64}))
    assert (lost.exit_code, "once reached" in lost.output) == (1, True)
    assert signer.alarm_state().raised


def test_a_checkpoint_that_an_acknowledgement_superseded_is_named_by_every_way(api, tmp_path):
    desk, db, env = Desk(api), api.service.db, environment(api.service.settings)
    kept, file, backup = tmp_path / "kept.txt", tmp_path / "log.jsonl", copy_of(db)
    desk.decide()
    kept.write_text((lost := api.service.signer.sign()).note)
    put_back(db, backup)
    assert audit(env, "acknowledge", "--reason", "Restored").exit_code == 0
    audit(env, "export", "-o", file)
    given = "--checkpoint", kept, "--public-key", api.service.signer.trust.signing_key().public
    for found in (
        audit(env, "verify", *given),
        audit({}, "verify", "--file", file, *given),
        verify_remotely(api, *given),
        verify_remotely(api, *given[:2]),
    ):
        assert (found.exit_code, f"add --receipt {lost.head}" in found.output) == (0, True)


def test_a_database_without_a_log_is_not_called_intact(backend):
    with backend.database(migrated=False) as settings:
        with pytest.raises(Problem, match="no audit log"):
            audit(environment(settings), "verify")
        assert list(settings.data_dir.iterdir()) == []
