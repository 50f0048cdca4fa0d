"""Edits of the database are found with no receipt, and honest work never raises the alarm."""

import random
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from datetime import timedelta

import pytest
from pydantic import SecretStr
from sqlalchemy import delete, insert, update

from tests.service.audit import edits
from tests.service.audit.edits import edited, execute, rows_of
from tests.service.audit.independent_verifier import agrees_with, checkpoint_in
from tests.service.audit.test_command import audit
from tests.service.decisions.loans import APPROVED, DECLINED, REVIEWED, Desk, loan_model
from tests.support.api import bearer, body_of, eventually, refusal, serving
from tests.support.databases import ADMIN_KEY
from tests.support.processes import Server, environment
from whytree.service.auth.tables import api_keys
from whytree.service.client import AuditAlarmWarning, Client
from whytree.service.compliance import retention
from whytree.service.compliance.confirmation import Confirmation
from whytree.service.compliance.tables import retention_periods
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.columns import now
from whytree.service.log import chain
from whytree.service.log.tables import chain_head, records
from whytree.service.registry.tables import aliases
from whytree.service.signing import signer, store
from whytree.service.signing.checkpoint import Checkpoint
from whytree.service.signing.notes import BadNote, PublicKey, SigningKey, verified_text
from whytree.service.signing.tables import checkpoints

SEED = SecretStr("5e" * 32)


@contextmanager
def replicas(settings, **changes):
    """A model with two versions, on two servers that each have a data folder of their own."""
    elsewhere = {"database_url": SecretStr(settings.url.render_as_string(False)), **changes}
    first, second = (
        settings.model_copy(update=elsewhere | {"data_dir": settings.data_dir / name})
        for name in "ab"
    )
    with serving(first) as one, serving(second) as other:
        here = Desk(one)
        here.publish(loan_model(70.5))
        there = copy(here)
        there.api = other
        for desk in (here, there):
            desk.decide_all([DECLINED] * 12)
        for desk in (here, there):
            sign(desk.api)
        yield here, there


@pytest.fixture(scope="module")
def shared_pair(backend):
    with backend.database() as settings, replicas(settings) as desks:
        yield desks


@pytest.fixture
def pair(shared_pair):
    """Restored afterwards. Neither trusts the other's key, so each must acknowledge that."""
    db = shared_pair[0].api.service.db
    backup = edits.copy_of(db)
    yield shared_pair
    edits.put_back(db, backup)
    for desk in shared_pair:
        body_of(acknowledge(desk.api), 201)
    for desk in shared_pair:
        desk.decide_all([DECLINED] * 12)
        assert not alarm(desk.api)["raised"]
        assert verify_database(desk.api.service.db).ok


def sign(api):
    return body_of(api.get("/v1/audit/checkpoint"))


def verify(api):
    return api.finish(api.post("/v1/audit/verify"))["result"]


def alarm(api):
    return body_of(api.get("/v1/audit/alarm"))


def acknowledge(api, **fields):
    return api.post("/v1/audit/acknowledgements", json={"reason": "Restored", **fields})


def sweep_in_a_year(api, monkeypatch):
    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=365))
    return retention.sweep(api.service.db, api.service.signer, Confirmation())


def revive_a_key_as_admin(desk, db):
    key = body_of(desk.api.post("/v1/keys", json={"name": "left", "scopes": ["read"]}), 201)
    desk.api.delete(f"/v1/keys/{key['id']}")
    execute(db, update(api_keys).filter_by(id=key["id"]).values(revoked_at=None, scopes=["admin"]))
    return "scopes, revoked_at"


def insert_a_retention_period(desk, db):
    execute(db, insert(retention_periods).values(model=desk.name, days=1, swept_to=0))
    return "not on the log"


def move_an_alias_decide_and_move_it_back(desk, db):
    with edited(db, aliases, {"model": desk.name}, version=2):
        execute(db, update(chain_head).values(changes=1))
        assert desk.decide()["version"] == 2
    return "by the log 'live' was version 1"


def cut_the_last_20_records(desk, db):
    edits.cut(db, 20)
    execute(db, delete(checkpoints))
    return "signed"


def rewrite_a_record_and_every_later_hash(desk, db):
    rows = rows_of(db)
    rows[-10]["retry_key"] = "forged"
    edits.replace_log(db, edits.rehashed(rows), move_head=True)
    execute(db, delete(checkpoints))
    return "signed"


def change_the_time_of_the_head(desk, db):
    execute(db, update(chain_head).values(at=chain.timestamp(now() + timedelta(days=365))))
    return "time"


@pytest.mark.parametrize(
    "edit",
    [
        revive_a_key_as_admin,
        insert_a_retention_period,
        move_an_alias_decide_and_move_it_back,
        cut_the_last_20_records,
        rewrite_a_record_and_every_later_hash,
        change_the_time_of_the_head,
    ],
)
def test_an_edit_is_found_by_each_replica_and_told_to_every_reader(pair, edit, monkeypatch):
    here, there = pair
    reader, first = here.api.key("read"), here.search()[0]
    for desk in (here, there):
        sign(desk.api)
    said = edit(here, here.api.service.db)
    for desk in (here, there):
        assert said in verify_database(desk.api.service.db).reason
    assert not verify(there.api)["ok"]
    for desk in (here, there):
        read = desk.api.get(f"/v1/decisions/{first['id']}", headers=reader)
        assert body_of(read)["alarm"]["code"] == "audit_alarm"
        assert "failed a check" in read.headers["whytree-alarm"]
        assert body_of(desk.api.get("/readyz"))["status"] == "degraded"
        assert "whytree_audit_alarm 1.0" in desk.api.get("/metrics").text
        assert desk.decide()["decision"]
    assert sweep_in_a_year(here.api, monkeypatch) == 0


@pytest.mark.parametrize("hidden", ["period", "hold"])
def test_retention_erases_only_what_the_log_confirms(api, hidden, monkeypatch):
    desk, db = Desk(api), api.service.db
    desk.decide(reference="held")
    if hidden == "hold":
        hold = body_of(api.post("/v1/holds", json={"reference": "held", "reason": "Appeal"}), 201)
        body_of(api.put(f"{desk.path}/retention", json={"days": 1}))
        sign(api)
        execute(db, delete(records).filter_by(seq=hold["audit"]["seq"]))
    else:
        insert_a_retention_period(desk, db)
    assert sweep_in_a_year(api, monkeypatch) == 0
    assert (desk.search()[0]["erased"], alarm(api)["raised"]) == (False, True)


def test_an_altered_record_is_not_shown_as_if_it_were_true(desk):
    decision = desk.decide(reference="mine")
    where = {"seq": decision["audit"]["seq"]}
    forged = rows_of(desk.api.service.db)[-1]["content"].replace(b"decline", b"approve")
    with edited(desk.api.service.db, records, where, content=forged):
        refusal(desk.api.get(f"/v1/decisions/{decision['id']}"), 409, "record_altered")
        (listed,) = desk.search()
    assert (listed["altered"], listed["decision"], listed["reference"]) == (True, None, None)


def test_after_a_restore_deciding_goes_on_and_one_step_ends_the_alarm(settings):
    with replicas(settings, signing_key=SEED) as (here, there):
        db, early = here.api.service.db, sign(here.api)
        backup = edits.copy_of(db)
        there.decide_all([APPROVED] * 3)
        lost = sign(there.api)
        assert sign(here.api)["hash"] == lost["hash"]
        edits.put_back(db, backup)

        for desk in (here, there):
            desk.decide_all([REVIEWED] * 5)
            refusal(desk.api.get("/v1/audit/checkpoint"), 409, "log_not_intact")
        assert max(row["seq"] for row in rows_of(db, checkpoints)) == early["seq"]
        seen = alarm(here.api)["failures"][0]["seq"]
        with Client(here.api.url, ADMIN_KEY) as client, pytest.warns(AuditAlarmWarning):
            client.audit_head()
        refusal(acknowledge(here.api, expected=seen - 1), 409, "alarm_changed")
        accepted = body_of(acknowledge(here.api, expected=seen), 201)

        for desk in (there, here):
            desk.decide()
            found = verify(desk.api)
            assert (found["ok"], found["acknowledgements"]) == (True, [accepted["seq"]])
            assert not alarm(desk.api)["raised"]
        (event,) = body_of(here.api.get("/v1/audit/events?kind=alarm.acknowledged"))["items"]
        assert event["details"]["lost_checkpoint"] == lost["note"]
        lines, key = here.api.get("/v1/audit/export").content.splitlines(), lost["public_key"]
        assert not agrees_with(lines, [early["note"], lost["note"]], key)
        assert agrees_with(lines, [lost["note"], accepted["note"]], key)

        edits.put_back(db, backup)  # an acknowledgement excuses no later gap
        assert alarm(there.api)["raised"]


def test_an_older_copy_is_found_after_a_restart_and_a_forged_step_does_not_excuse_it(settings):
    with serving(settings) as api:
        desk, db = Desk(api), api.service.db
        backup = edits.copy_of(db)
        desk.decide()
    edits.put_back(db, backup)
    stranger = settings.model_copy(update={"signing_key": SEED})
    stranger = signer.Signer(db, stranger.model_copy(update={"data_dir": settings.data_dir / "x"}))
    stranger.acknowledge(signer.Acknowledgement(reason="Nothing to see"), "admin")
    db.close()
    with serving(settings) as api:
        assert body_of(api.get("/readyz"))["status"] == "degraded"
    env = environment(settings)
    assert audit(env, "verify").exit_code == audit(env, "alarm").exit_code == 1
    assert audit(env, "acknowledge", "--reason", "Restored").exit_code == 0
    assert "accepted a gap" in audit(env, "verify").output


def test_records_that_were_cut_before_they_were_signed_are_missed_by_their_server(api):
    desk = Desk(api)
    sign(api)
    desk.decide_all([APPROVED] * 3)
    edits.cut(api.service.db, 2)
    desk.decide_all([DECLINED] * 3)
    assert "once took" in verify(api)["reason"]


def lose_signed_records(api):
    desk, db = Desk(api), api.service.db
    backup = edits.copy_of(db)
    desk.decide()
    sign(api)
    edits.put_back(db, backup)


def test_a_verification_that_spans_an_acknowledgement_judges_the_log_as_accepted(api):
    lose_signed_records(api)
    accepted = []

    def acknowledge_once(_share):
        if not accepted:
            accepted.append(body_of(acknowledge(api), 201)["seq"])

    found = verify_database(api.service.db, progress=acknowledge_once)
    assert (found.ok, found.acknowledgements) == (True, accepted)


def test_a_verification_that_waited_through_an_acknowledgement_raises_no_alarm(api):
    lose_signed_records(api)
    queued = api.post("/v1/audit/verify")
    body_of(acknowledge(api), 201)
    assert not api.finish(queued)["result"]["ok"]
    assert not alarm(api)["raised"]


def test_a_rotated_key_takes_over_and_the_earlier_one_counts_until_it_is_distrusted(sqlite):
    with sqlite.database() as settings, serving(settings) as api:
        desk, env, folder = Desk(api), environment(settings), settings.data_dir
        old, kept = sign(api), folder / "kept.txt"
        kept.write_text(old["note"] + "\n", "utf-8-sig", newline="\r\n")  # as an editor may save it
        assert audit(env, "key").output.strip() == old["public_key"]
        new = audit(env, "key", "--rotate").output.strip()
        desk.decide()
        note = sign(api)["note"]
        assert checkpoint_in(note, new)["continues"] == f"{old['seq']}:{old['hash']}"
        assert checkpoint_in(note, old["public_key"]) is None
        assert audit(env, "verify", "--checkpoint", kept).exit_code == 0
        by_new = audit(env, "verify", "--public-key", new).output
        assert f"signed up to record {old['seq'] + 1}," in by_new
        by_old = audit(env, "verify", "--public-key", old["public_key"]).output
        assert f"signed up to record {old['seq']}," in by_old

        audit(env, "key", "--rotate", "--distrust-earlier")
        assert "not signed by a trusted key" in audit(env, "verify", "--checkpoint", kept).output
        assert verify(api)["signed"]
        assert not alarm(api)["raised"]
        assert stat.S_IMODE((folder / "signing.key").stat().st_mode) == 0o600
        secret = (folder / "signing.key").read_text().strip()
        assert secret not in repr(edits.copy_of(api.service.db))


def test_an_export_is_held_to_the_checkpoint_beside_it(sqlite_api, tmp_path):
    Desk(sqlite_api).decide()
    file, key = tmp_path / "log.jsonl", sign(sqlite_api)["public_key"]
    audit({"WHYTREE_URL": sqlite_api.url, "WHYTREE_KEY": ADMIN_KEY}, "export", "-o", file)
    lines, note = (
        file.read_bytes().splitlines(True),
        (tmp_path / "log.jsonl.checkpoint").read_text(),
    )
    stranger = str(SigningKey(bytes(32)).public)
    for kept, given, holds in (
        (lines, key, True),
        (lines[:-1], key, False),
        (lines, stranger, False),
    ):
        file.write_bytes(b"".join(kept))
        assert audit({}, "verify", "--file", file, "--public-key", given).exit_code == (not holds)
        assert agrees_with(kept, [note], given) == holds
    (tmp_path / "log.jsonl.checkpoint").unlink()
    unsigned = audit({}, "verify", "--file", file, "--public-key", key)
    assert (unsigned.exit_code, "No checkpoint" in unsigned.output) == (1, True)


def test_a_note_is_refused_if_any_character_changes_and_others_may_sign_it_too():
    key, other = SigningKey(bytes(32)), SigningKey(bytes(31) + b"1")
    note = key.sign("one\n\ntwo\n")
    cosigned = note + other.sign("one\n\ntwo\n").rpartition("\n\n")[2]
    assert verified_text(cosigned, [PublicKey.parse(str(key.public))]) == "one\n\ntwo\n"
    for at in range(len(note) - 3):  # base64's last digit has bits that mean nothing
        with pytest.raises(BadNote):
            verified_text(note[:at] + chr(ord(note[at]) ^ 1) + note[at + 1 :], [key.public])
    with pytest.raises(BadNote, match="not a checkpoint"):
        Checkpoint.verified(note, [key.public])


@pytest.mark.parametrize(("kind", "signing_key"), [("sqlite", None), ("postgres", SEED)])
def test_honest_work_on_two_replicas_raises_no_alarm(kind, signing_key, request, monkeypatch):
    monkeypatch.setattr(store, "BLOCK", 16)
    monkeypatch.setattr(signer, "LONGEST_STEP", 10)
    monkeypatch.setattr(signer, "LINKS_PER_READ", 4)

    def work(desk, seed):
        api, seeded = desk.api, random.Random(seed)
        for turn in range(4):
            key = body_of(api.post("/v1/keys", json={"name": "app", "scopes": ["predict"]}), 201)
            references = [f"{seed}-{turn}-{at}" for at in range(4)]
            made = desk.decide_all([REVIEWED] * 4, bearer(key["key"]), references=references)
            api.delete(f"/v1/keys/{key['id']}")
            desk.override(made[0])
            api.post("/v1/erasures", json={"reference": references[1]})
            desk.promote(live := seeded.choice([1, 2]))
            api.put(f"{desk.path}/rollout", json={"version": 3 - live, "share": 0.5})  # or a 409
            if turn == 2:
                sweep_in_a_year(api, monkeypatch)

    with (
        request.getfixturevalue(kind).database() as settings,
        replicas(settings, signing_key=signing_key, checkpoint_seconds=0.02) as desks,
        ThreadPoolExecutor(2) as pool,
    ):
        api = desks[0].api
        body_of(api.put(f"{desks[0].path}/retention", json={"days": 30}))
        working = [pool.submit(work, desk, seed) for seed, desk in enumerate(desks)]
        while not all(each.done() for each in working):
            assert verify_database(api.service.db).reason is None
        for each, desk in zip(working, desks, strict=True):
            each.result()
            assert alarm(desk.api) == {"raised": False, "failures": [], "unsigned_because": None}
            found = verify_database(desk.api.service.db)
            assert found.signed == found.head is not None
        assert desks[0].search()[0]["erased"]
        assert desks[0].events(kind="rollout.set")


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_a_folder_that_cannot_be_written_raises_no_alarm(settings, caplog):
    (settings.data_dir / "file").touch()  # nobody can make a folder under it, not even root
    settings = settings.model_copy(update={"data_dir": settings.data_dir / "file" / "x"})
    for signing_key in (None, SEED):
        with serving(settings.model_copy(update={"signing_key": signing_key})) as api:
            Desk(api).decide()
            assert sign(api)["seq"] == api.audit_head()["seq"]
            assert verify(api)["ok"]
    assert "Set WHYTREE_SIGNING_KEY" in caplog.text


def test_a_real_server_signs_unasked_and_a_kill_raises_no_alarm(sqlite):
    with sqlite.database() as settings:
        with serving(settings) as api:
            desk = Desk(api)
        with Server(settings, "--no-worker", checkpoint_seconds=0.01) as server:
            desk.api, kept = server.api, settings.data_dir / "checkpoints" / "whytree.db.txt"
            first = desk.decide()["audit"]
            eventually(lambda: first["hash"] in kept.read_text())
            receipts = [desk.decide()["audit"] for _ in range(20)]
        assert '"checkpoint":"whytree checkpoint' in server.output.replace('": "', '":"')
        with serving(settings) as api:
            assert not alarm(api)["raised"]
            assert verify(api)["signed"]["seq"] >= receipts[-1]["seq"]
