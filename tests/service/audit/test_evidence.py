"""One file proves and replays one decision offline, and tells of nobody else."""

import json

import pytest
from sqlalchemy import delete, insert

from tests.service.audit.edits import edited, execute, rehashed, rows_of
from tests.service.audit.independent_verifier import evidence_holds
from tests.service.audit.test_command import audit
from tests.service.decisions.loans import APPROVED, DECLINED, Desk
from tests.support.api import body_of, refusal
from tests.support.databases import ADMIN_KEY
from whytree.service.compliance import evidence
from whytree.service.log import audit_log, chain, lookup
from whytree.service.log.tables import records
from whytree.service.signing import store
from whytree.service.signing.notes import SigningKey

STRANGER = {"debt": 12345.5, "home": "own"}


@pytest.fixture(scope="module")
def case(shared_api):
    """A decision in the middle of a batch, with an override and an outcome among other people's."""
    desk = Desk(shared_api)
    other, mine, _ = desk.decide_all([STRANGER, DECLINED, STRANGER], references=["Bo", "Zoë", "Bo"])
    for decision, reason in ((mine, "Payslips seen"), (other, "Bo rang")):
        body_of(desk.override(decision, reason, to="review"), 201)
        outcome = shared_api.post(f"/v1/decisions/{decision['id']}/outcome", json={"value": "good"})
        assert outcome.is_success
    return desk, mine


def fetch(desk, decision):
    return desk.api.get(f"/v1/decisions/{decision['id']}/evidence")


def key_of(desk):
    return desk.api.service.signer.trust.signing_key().public


def test_it_verifies_and_replays_with_nothing_but_the_public_key(case, tmp_path, monkeypatch):
    (desk, mine), file = case, tmp_path / "evidence.json"
    monkeypatch.chdir(tmp_path)
    audit(
        {"WHYTREE_URL": desk.api.url, "WHYTREE_KEY": ADMIN_KEY}, "evidence", mine["id"], "-o", file
    )

    checked = audit({}, "verify", "--evidence", file, "--public-key", key_of(desk), "--json")
    found = json.loads(checked.stdout)
    assert (checked.exit_code, found["reference"], found["decision"]) == (0, "Zoë", "decline")
    assert [each["reason"] for each in found["overrides"]] == ["Payslips seen"]
    assert [each["value"] for each in found["outcomes"]] == ["good"]
    assert evidence_holds(file.read_bytes(), str(key_of(desk)))

    stranger = SigningKey(bytes(32)).public
    assert audit({}, "verify", "--evidence", file, "--public-key", stranger).exit_code == 1
    assert audit({}, "verify", "--evidence", file).exit_code == 2  # it trusts no key of the file's
    assert not evidence_holds(file.read_bytes(), str(stranger))


def test_it_holds_nothing_of_anyone_else_and_does_not_grow_with_the_log(case):
    desk, mine = case
    before = fetch(desk, mine).text
    desk.decide_all([STRANGER] * 1000)
    after = fetch(desk, mine).text
    assert abs(len(after) - len(before)) < 20
    theirs = [row for row in rows_of(desk.api.service.db) if row["salt"]]
    theirs = [row for row in theirs if mine["audit"]["seq"] not in (row["seq"], row["subject"])]
    secrets = ['"Bo', "12345.5", *(row[name] for row in theirs for name in ("salt", "commitment"))]
    assert [each for each in secrets if each in after] == []


def test_any_change_to_it_is_refused(case):
    desk, mine = case
    whole, key = body_of(fetch(desk, mine)), key_of(desk)
    lines = whole["records"]
    forgeries = [whole | {name: whole[name] * 2} for name in whole.keys() - {"records"}]
    forgeries += [whole | {name: f" {whole[name]}"} for name in whole.keys() - {"records"}]
    for at, line in enumerate(lines):
        forgeries.append(whole | {"records": lines[:at] + lines[at + 1 :]})
        for name, value in line.items():
            other = 1 if value is None else value + (1 if isinstance(value, int) else " ")
            changed = [*lines[:at], line | {name: other}, *lines[at + 1 :]]
            forgeries.append(whole | {"records": changed})
    for file in map(json.dumps, forgeries):
        assert not evidence.check(file.encode(), [key]).ok
        assert not evidence_holds(file, str(key))
    for junk in (b"", b"[]", b"\xff", json.dumps(whole | {"records": []}).encode()):
        assert not evidence.check(junk, [key]).ok


def test_an_answer_that_the_model_does_not_give_is_refuted(case):
    """As when a record is appended by hand: its hashes agree, and so it gets signed."""
    desk, db = case[0], case[0].api.service.db
    desk.decide(DECLINED)
    last = rows_of(db)[-1]
    content = last["content"].replace(b'"debt":60', b'"debt":10', 1)
    header = chain.Header(*(last[name] for name in chain.HEADER_COLUMNS))
    searched = chain.search_columns_of(json.loads(content))
    with audit_log.change(db) as conn:
        seq = audit_log.append(conn, [(header, chain.personal_part(content, searched))]).seq
        forged = {"id": lookup.id_of(lookup.at_seq(conn, seq))}
    assert (
        "decides the row otherwise"
        in evidence.check(fetch(desk, forged).content, [key_of(desk)]).reason
    )


@pytest.mark.parametrize("stretch", [1, 2, 2000])
def test_none_is_given_if_an_override_beyond_the_next_checkpoint_is_hidden(
    case, monkeypatch, stretch
):
    monkeypatch.setattr(evidence, "LINKS_PER_READ", stretch)
    monkeypatch.setattr(store, "BLOCK", 1)
    desk, db, signer = case[0], case[0].api.service.db, case[0].api.service.signer
    decision = desk.decide()
    signer.sign()
    desk.decide()
    next_signed = signer.sign().head.seq
    desk.override(decision)
    override = rows_of(db)[-1]
    desk.decide()
    head, where = signer.sign().head.seq, {"seq": override["seq"]}
    for hiding in ({"subject": None}, {"kind": "other"}, {"salt": None, "content": None}):
        with edited(db, records, where, **hiding):
            refusal(fetch(desk, decision), 409, "log_not_intact")
    execute(db, delete(records).filter_by(**where))
    refusal(fetch(desk, decision), 409, "log_not_intact")
    execute(db, insert(records).values(override))
    assert body_of(fetch(desk, decision))["complete_to"] == head

    monkeypatch.setattr(evidence, "SEARCHED_LINKS", 1)
    found = evidence.check(fetch(desk, decision).content, [key_of(desk)])
    assert (found.complete_to, len(found.overrides)) == (next_signed, 1)


def test_none_is_given_for_a_record_that_was_rehashed_or_erased(desk):
    decision, db = desk.decide(APPROVED, reference="leaves"), desk.api.service.db
    desk.override(decision)
    desk.decide()
    assert fetch(desk, decision).is_success
    rows = rows_of(db)
    rows[-2]["actor"] = "another"
    forged = {name: rehashed(rows)[-2][name] for name in ("actor", "hash")}
    with edited(db, records, {"seq": rows[-2]["seq"]}, **forged):
        refusal(fetch(desk, decision), 409, "log_not_intact")
    body_of(desk.api.post("/v1/erasures", json={"reference": "leaves"}))
    refusal(fetch(desk, decision), 410, "erased")
