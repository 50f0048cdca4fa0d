"""Retention periods, and the legal holds that block them and erasure."""

from datetime import datetime, timedelta

import pytest

from tests.service.decisions.loans import DECLINED, REFUSED, Desk, ids
from tests.support.api import body_of, refusal
from whytree.service.compliance import erasure, retention
from whytree.service.compliance.confirmation import Confirmation
from whytree.service.compliance.verification import verify_database


@pytest.fixture
def sweep(desk, monkeypatch):
    """Sweeps as if 30 days had passed since the given decision, or since a moment from now."""

    service, confirmation = desk.api.service, Confirmation()

    def run(cutoff=None):
        moment = datetime.fromisoformat(desk.get(cutoff)["created_at"]) if cutoff else None
        with monkeypatch.context() as patch:
            later = (moment or retention.now()) + timedelta(days=30)
            patch.setattr(retention, "now", lambda: later)
            return retention.sweep(service.db, service.signer, confirmation)

    monkeypatch.setattr(erasure, "RECORDS_PER_STEP", 3)
    yield run
    keep_for(desk, None)


def keep_for(desk, days):
    body_of(desk.api.put(f"{desk.path}/retention", json={"days": days}))


def hold(desk, **target):
    return body_of(desk.api.post("/v1/holds", json={**target, "reason": "Appeal"}), 201)


def unerased(desk):
    return ids(decision for decision in desk.search() if not decision["erased"])


def test_retention_is_off_until_it_is_set(desk, sweep):
    decision = desk.decide()
    assert body_of(desk.api.get(f"{desk.path}/retention")) == {"days": None}
    assert sweep() == 0
    keep_for(desk, 31)
    assert body_of(desk.api.get(f"{desk.path}/retention")) == {"days": 31}
    assert (sweep(), unerased(desk)) == (0, [decision["id"]])
    assert desk.events(kind="retention.set")[0]["details"] == {"days": 31, "previous": None}
    for days in (0, True, "30"):
        refusal(desk.api.put(f"{desk.path}/retention", json={"days": days}), 422, "invalid_request")


def test_a_sweep_erases_what_is_past_the_period_and_nothing_else(desk, sweep):
    other = Desk(desk.api)
    elsewhere = other.decide()
    old = desk.decide_all([DECLINED] * 7 + [REFUSED])
    young = desk.decide()
    desk.override(old[0])
    keep_for(desk, 30)

    assert sweep(cutoff=young) == 7 + 1 + 1
    assert (unerased(desk), unerased(other)) == ([young["id"]], [elsewhere["id"]])
    for kind in ("refusal", "override"):
        assert [event["erased"] for event in desk.events(kind=kind)] == [True]
    assert (sweep(cutoff=young), sweep()) == (0, 1)
    assert verify_database(desk.api.service.db).ok


@pytest.mark.parametrize("covers", ["reference", "decision_id", "model"])
def test_a_hold_blocks_erasure_and_retention_until_it_is_released(desk, sweep, covers):
    reference = f"person-{desk.name}"
    *_, held = same_person = desk.decide_all([DECLINED] * 5, references=[reference] * 5)
    stranger = desk.decide()
    targets = {"reference": reference, "decision_id": held["id"], "model": desk.name}
    placed = hold(desk, **{covers: targets[covers]})
    assert placed[covers] == targets[covers]
    assert placed in body_of(desk.api.get("/v1/holds"))["items"]

    for target in ({"reference": reference}, {"decision_id": held["id"]}):
        problem = refusal(desk.api.post("/v1/erasures", json=target), 409, "legal_hold")
        assert problem["hold_id"] == placed["id"]
    assert len(unerased(desk)) == 6
    keep_for(desk, 30)
    sweep()
    kept = {"reference": same_person, "decision_id": [held], "model": [*same_person, stranger]}
    assert unerased(desk) == ids(kept[covers])

    assert desk.api.delete(f"/v1/holds/{placed['id']}").status_code == 204
    refusal(desk.api.delete(f"/v1/holds/{placed['id']}"), 404, "hold_not_found")
    sweep()
    assert unerased(desk) == []
    body_of(desk.api.post("/v1/erasures", json={"reference": reference}))
    assert reference not in desk.api.get("/v1/audit/export").raise_for_status().text
    assert verify_database(desk.api.service.db).ok


def test_one_of_two_holds_still_blocks(desk):
    decision = desk.decide()
    first, _second = hold(desk, decision_id=decision["id"]), hold(desk, decision_id=decision["id"])
    desk.api.delete(f"/v1/holds/{first['id']}").raise_for_status()
    refusal(desk.api.post("/v1/erasures", json={"decision_id": decision["id"]}), 409, "legal_hold")
