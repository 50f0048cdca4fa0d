"""A challenger, tried on the decisions that are on record."""

import numpy as np
import pytest
from sklearn import metrics
from sqlalchemy import select

from tests.service.monitoring.world import Lender, people
from tests.support.api import body_of, refusal
from whytree.service.monitoring.tables import challenge_changes


@pytest.mark.parametrize("since", [2027, 1.5, True, [], {}, "soon"])
def test_a_time_that_is_no_date_is_refused(sqlite_api, since):
    response = sqlite_api.post("/v1/models/any/challenges", json={"since": since})
    assert refusal(response, 422, "invalid_request")["errors"][0]["field"] == "since"


def test_a_challenge_agrees_with_replaying_each_decision(shared_api):
    lender = Lender(shared_api, params={"max_depth": 1, "pruning": "none"})
    refusal(shared_api.post(f"{lender.path}/challenges"), 404, "alias_not_found")
    lender.live_through(people(150, seed=6, debt_shift=50))
    lender.retrain(include_outcomes=True, params={"max_depth": 3})
    body_of(shared_api.put(f"{lender.path}/aliases/challenger", json={"version": 2}))
    table = people(100, seed=7, debt_shift=50)
    decisions = lender.live_through(table)
    since = body_of(shared_api.get(f"/v1/decisions/{decisions[0]['id']}"))["created_at"]

    everything = lender.challenge(limit=0)["result"]
    assert (everything["rows"], everything["outcomes"]["learned_from"]) == (250, 150)
    job = lender.challenge(since=since)
    assert job["result"]["outcomes"] == everything["outcomes"] | {"learned_from": 0}
    assert lender.monitor(version=2)["decisions"] == 0

    again = lender.decide(table, version=2)
    changed = [
        a["id"] for a, b in zip(decisions, again, strict=True) if a["decision"] != b["decision"]
    ]
    listing = f"/challenges/{job['id']}/changes"
    assert [item["id"] for item in lender.get(listing)["items"]] == changed
    assert job["result"]["changed"] == len(changed) > 10
    test, truth = job["result"]["outcomes"], table["class"].to_numpy()
    was, would = (np.array([d["prediction"] for d in ds]) == truth for ds in (decisions, again))
    assert test["only_challenger_right"] == (would & ~was).sum()
    assert test["only_recorded_right"] == (was & ~would).sum()
    risks = [decision["probabilities"]["bad"] for decision in again]
    assert test["challenger"]["auc"] == pytest.approx(metrics.roc_auc_score(truth == "bad", risks))
    assert test["verdict"] == "challenger_better"

    some = lender.challenge(since=since, version=1, limit=3)["result"]
    rest = lender.challenge(since=since, version=1, list_after=some["next"])
    remaining = lender.get(f"/challenges/{rest['id']}/changes")["items"]
    assert [item["id"] for item in remaining] == changed[3:]

    gone = next(decision for decision in decisions if decision["id"] == changed[0])
    lender.erase(gone)
    assert [item["id"] for item in lender.get(listing)["items"]] == changed[1:]
    with shared_api.service.db.read() as conn:
        assert not conn.execute(select(challenge_changes).filter_by(seq=gone["audit"]["seq"])).all()


def test_a_challenger_counts_the_rows_that_it_would_refuse(sqlite_api):
    lender = Lender(sqlite_api, params={"max_depth": 2, "pruning": "none"})
    lender.retrain(monitor=["age"])
    rows = people(5, seed=8).drop("class")
    lender.decide(rows.to_dicts() + rows.drop("sex").to_dicts()[:2])
    result = lender.challenge(challenger=2)["result"]
    assert (result["rows"], result["refused"]) == (5, 2)
    assert (result["outcomes"]["verdict"], result["outcomes"]["gain"]) == ("not_enough_data", None)
