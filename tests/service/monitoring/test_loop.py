"""From a shift in the population to a better model, by retraining on recorded outcomes."""

import polars as pl
import pytest
from sklearn import metrics
from sqlalchemy import func, select

from tests.service.monitoring.world import Lender, people
from tests.support.api import body_of
from tests.support.databases import on_disk
from whytree.service.datasets.tables import datasets

SMALL = {"max_depth": 2, "pruning": "none"}


def test_a_shift_is_named_and_retraining_on_outcomes_recovers(shared_api):
    lender = Lender(shared_api)
    lender.live_through(people(500, seed=1))
    calm = lender.monitor()
    assert calm["shifted"] == []
    assert {drift["status"] for drift in (*calm["drift"], calm["leaf_drift"])} == {"stable"}

    first, *_ = lender.live_through(people(600, seed=2, debt_shift=50))
    since = body_of(shared_api.get(f"/v1/decisions/{first['id']}"))["created_at"]
    shifted = lender.monitor(since=since)
    assert (shifted["decisions"], shifted["shifted"]) == (600, ["debt"])
    assert shifted["leaf_drift"]["status"] == "shifted"
    assert lender.monitor(until=since)["drift"] == calm["drift"]

    result = lender.retrain(include_outcomes=True, promote="if_better")
    assert (result["outcome_rows"], result["promotion"]["code"]) == (1100, "better")
    lender.live_through(people(500, seed=3, debt_shift=50))
    after = lender.monitor()
    assert (after["version"], after["decisions"]) == (2, 500)
    before, during, since = (r["outcomes"]["metrics"]["accuracy"] for r in (calm, shifted, after))
    assert during < before - 0.25
    assert since > before - 0.05


def test_recorded_rows_join_once_each_and_never_after_erasure(shared_api):
    lender = Lender(shared_api, params=SMALL)
    table = people(40, seed=4)
    references = [f"{lender.name}-{row}" for row in range(40)]
    decisions = lender.live_through(table, references=references)
    lender.live_through(table[:5], references=references[:5])  # the same cases, sent again
    lender.decide(people(7, seed=5))  # no outcome
    lender.tell(decisions[10:20], ["bad"] * 10)
    lender.erase(decisions[-1])
    with shared_api.service.db.read() as conn:
        stored = conn.scalar(select(func.count()).select_from(datasets))

    assert lender.retrain(include_outcomes=True, promote="always")["outcome_rows"] == 39
    labels = table["class"].to_list()
    labels[10:20] = ["bad"] * 10
    known = table.with_columns(pl.Series("class", labels))[:-1]
    with shared_api.service.db.read() as conn:
        assert conn.scalar(select(func.count()).select_from(datasets)) == stored
    by_hand = shared_api.upload(pl.concat([people(1000, seed=0), known]))
    same = lender.retrain(dataset_id=by_hand, include_outcomes=False)
    assert same["hash"] == lender.get("/versions/2")["hash"]

    lender.erase(decisions[-2])
    again = lender.retrain(promote="if_better")  # the recipe keeps include_outcomes
    assert again["outcome_rows"] == 38
    assert "Only 0 rows are new" in again["promotion"]["message"]


def test_recorded_rows_are_read_as_the_datasets_columns(sqlite_api):
    days = [f"2026-01-{day % 28 + 1:02}" for day in range(60)]
    columns = {
        "n": range(60),
        "day": days,
        "flag": [True, False] * 30,
        "town": ["Oslo", "Bergen"] * 30,
    }
    table = pl.DataFrame(columns | {"w": [2, 4] * 30, "y": [n / 2 for n in range(60)]})
    lender = Lender(sqlite_api, table, "y", weight="w", params=SMALL)
    sent = {"n": "7.5", "day": "2026-02-01T10:00:00", "flag": "true", "town": " OSLO "}
    lender.tell(lender.decide([sent]), ["12.25"])
    meant = {"n": 7.5, "day": "2026-02-01", "flag": True, "town": "Oslo", "w": 3, "y": 12.25}
    assert lender.retrain(include_outcomes=True)["hash"] == lender.retrain(rows=[meant])["hash"]

    wider = sqlite_api.upload(table.with_columns(extra=pl.col("n") % 3))
    result = lender.retrain(include_outcomes=True, dataset_id=wider)
    assert result["outcome_rows"] == 0
    assert "outcomes_left_out" in [notice["code"] for notice in result["notices"]]
    assert lender.retrain(include_outcomes=True, target="n")["outcome_rows"] == 0


def test_no_byte_of_an_erased_row_outlives_retraining(sqlite_api):
    lender = Lender(sqlite_api, params=SMALL)
    row = {"debt": 5, "income": 100, "home": "own"}
    secret = [row | {"home": "Secret Lane 1"}, row | {"sex": "Secret", "note": "Secret"}]
    decisions = lender.decide(secret + [row | {"home": "boat"}] * 5)
    lender.tell(decisions, ["bad"] * 7)
    assert lender.retrain(include_outcomes=True)["outcome_rows"] == 6
    lender.challenge(challenger=2)
    assert b"Secret" in on_disk(sqlite_api.service.settings)
    for decision in decisions[:2]:
        lender.erase(decision)
    assert b"Secret" not in on_disk(sqlite_api.service.settings)


def test_a_version_keeps_an_erased_rows_range_until_it_is_replaced(sqlite_api):
    lender = Lender(sqlite_api, params=SMALL)
    (decision,) = lender.decide([{"debt": 98765.4321, "income": 100, "home": "own"}])
    lender.tell([decision], ["bad"])
    lender.retrain(include_outcomes=True)
    lender.erase(decision)
    lender.retrain(include_outcomes=True, promote="always")

    assert "98765.4321" in sqlite_api.get(f"{lender.path}/versions/2/file").text
    assert (
        "98765.4321" not in sqlite_api.get(f"{lender.path}/versions/3/file").raise_for_status().text
    )
    assert sqlite_api.delete(f"{lender.path}/versions/2").status_code == 204


@pytest.mark.parametrize("algorithm", ["forest", "boosting"])
def test_an_ensemble_is_trained_served_recorded_replayed_verified_and_monitored(
    sqlite_api, algorithm
):
    lender = Lender(sqlite_api, params={"algorithm": algorithm, "n_estimators": 10})
    table = people(200, seed=9)
    decisions = lender.live_through(table)
    first, path = decisions[0], f"/v1/decisions/{decisions[0]['id']}"
    assert (first["path"], first["leaf"]) == ([], None)
    assert body_of(sqlite_api.get(path))["contributions"] == first["contributions"]
    assert body_of(sqlite_api.post(f"{path}/replay"))["matches"]
    request = {"row": table.drop("class").row(0, named=True), "tree_paths": True}
    explained = body_of(sqlite_api.post(f"{lender.path}/explain", json=request))
    assert (explained["counterfactuals"], len(explained["tree_paths"])) == (None, 10)
    assert body_of(sqlite_api.get(f"{path}/explain", params={"tree_paths": True})) == explained
    search = {"model": lender.name}
    assert body_of(sqlite_api.get("/v1/decisions", params=search | {"leaf": 0}))["items"] == []
    export = pl.read_csv(
        sqlite_api.get("/v1/decisions/export", params=search | {"format": "csv"}).content
    )
    assert export["outcome"].to_list() == table["class"].to_list()
    assert sqlite_api.finish(sqlite_api.post("/v1/audit/verify"))["result"]["ok"]

    report = lender.monitor()
    assert (report["leaves"], report["leaf_drift"], report["shifted"]) == ([], None, [])
    risks = [decision["probabilities"]["bad"] for decision in decisions]
    auc = metrics.roc_auc_score(table["class"] == "bad", risks)
    assert report["outcomes"]["metrics"]["auc"] == pytest.approx(auc, abs=2e-3)
    assert lender.challenge(challenger=1)["result"]["changed"] == 0
    tree = lender.retrain(params={"algorithm": "cart"}, include_outcomes=True, promote="if_better")
    assert tree["promotion"]["judgement"]["rows"] == 200


def test_a_job_can_price_readability(sqlite_api):
    lender = Lender(sqlite_api, people(150, seed=10), compare_ensembles=True)
    priced = lender.get("/versions/1")["metrics"]["price_of_readability"]
    assert [entry["algorithm"] for entry in priced] == ["cart", "scorecard", "forest", "boosting"]


def test_a_case_decided_twice_joins_with_the_outcome_that_came_last(sqlite_api):
    lender = Lender(sqlite_api, pl.DataFrame({"n": range(40), "y": range(40)}), "y", params=SMALL)
    first, second = lender.decide([{"n": 3}] * 2, references=["a", "a"])
    lender.tell([first, second, first], [10, 10, 500])
    meant = lender.retrain(rows=[{"n": 3, "y": 500}])
    assert lender.retrain(include_outcomes=True)["hash"] == meant["hash"]


def test_no_rare_new_category_joins_be_it_a_number_or_rare_only_in_the_end(sqlite_api):
    table = pl.DataFrame({"town": ["Oslo"] * 40, "branch": [1, 2] * 20, "y": ["p", "q"] * 20})
    lender = Lender(sqlite_api, table, "y", params=SMALL | {"categorical_features": ["branch"]})
    sent = [("Oslo", 1), *[("Oslo", 3)] * 5, ("Hell", 4711), *[("Hell", 1)] * 4]
    lender.tell(lender.decide([{"town": t, "branch": b} for t, b in sent]), ["p"] * len(sent))
    assert lender.retrain(include_outcomes=True)["outcome_rows"] == 6
