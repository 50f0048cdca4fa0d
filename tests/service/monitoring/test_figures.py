"""The figures of a monitoring report, against scikit-learn and against counting by hand."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn import calibration, metrics

from tests.service.decisions.loans import APPROVED, DECLINED, FALLBACK, REFUSED, REVIEWED, Desk
from tests.service.monitoring.world import Lender, people
from tests.support.api import body_of, refusal
from whytree import HoeffdingClassifier
from whytree.service.monitoring import drift

SMALL = {"max_depth": 3, "pruning": "none", "min_samples_leaf": 40}


@pytest.fixture(scope="module")
def lived(sqlite_api):
    """A lender, and a table of its decisions beside their rows and outcomes."""
    lender, table = Lender(sqlite_api, params=SMALL), people(600, seed=1)
    decisions = lender.decide(table)
    lender.tell(decisions[:500], table["class"][:500])
    return lender, table.with_columns(
        known=pl.int_range(600) < 500,
        prediction=pl.Series([decision["prediction"] for decision in decisions]),
        decision=pl.Series([decision["decision"] for decision in decisions]),
        risk=pl.Series([decision["probabilities"]["bad"] for decision in decisions]),
        leaf=pl.Series([decision["leaf"]["node"] for decision in decisions]),
    )


def test_two_classes_agree_with_scikit_learn(lived):
    lender, table = lived
    live, known = lender.monitor()["outcomes"], table.filter("known")
    bad, called_bad, risk = known["class"] == "bad", known["prediction"] == "bad", known["risk"]
    observed, predicted = calibration.calibration_curve(bad, risk, n_bins=10)
    expected = {
        "accuracy": metrics.accuracy_score(bad, called_bad),
        "precision": metrics.precision_score(bad, called_bad),
        "recall": metrics.recall_score(bad, called_bad),
        "f1": metrics.f1_score(bad, called_bad),
        "auc": metrics.roc_auc_score(bad, risk),
        "log_loss": metrics.log_loss(bad, risk.clip(1e-6, 1 - 1e-6)),
    }
    assert {name: live["metrics"][name] for name in expected} == pytest.approx(expected)
    assert [part["observed"] for part in live["calibration"]] == pytest.approx(observed)
    assert [part["predicted"] for part in live["calibration"]] == pytest.approx(predicted)
    matrix = metrics.confusion_matrix(known["class"], known["prediction"]).tolist()
    assert [list(row.values()) for row in live["confusion_matrix"].values()] == matrix
    assert (live["count"], live["coverage"]) == (500, 500 / 600)
    assert live["at_training"]["auc"] == lender.get("/versions/1")["metrics"]["auc"]


def test_many_classes_agree_with_scikit_learn(sqlite_api):
    def graded(seed):
        table = people(400, seed)
        noise = np.random.default_rng(seed + 99).integers(0, 60, 400)
        return table[["debt", "home"]].with_columns(grade=((table["debt"] + noise) // 55).cast(int))

    lender, table = Lender(sqlite_api, graded(2), "grade", params={"shrinkage": 20}), graded(3)
    decisions = lender.live_through(table)
    pair = table["grade"], [decision["prediction"] for decision in decisions]
    shares = [list(decision["probabilities"].values()) for decision in decisions]
    scores = metrics.precision_recall_fscore_support(*pair, average="macro")[:3]
    expected = dict(zip(("precision", "recall", "f1"), scores, strict=True))
    expected["auc"] = metrics.roc_auc_score(table["grade"], shares, multi_class="ovr")
    expected["log_loss"] = metrics.log_loss(table["grade"], shares)
    found = lender.monitor()["outcomes"]["metrics"]
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_regression_agrees_with_scikit_learn_whatever_its_offset(sqlite_api):
    def priced(seed):
        return people(300, seed).select("debt", "sex", price=pl.col("debt") + pl.col("age") + 1e9)

    lender, table = Lender(sqlite_api, priced(4), "price", monitor=["sex"], params=SMALL), priced(5)
    decisions = lender.live_through(table)
    lender.tell(decisions[:1], [1e30])  # a slip, counted and then corrected
    assert lender.monitor()["outcomes"]["metrics"]["mae"] > 1e27
    lender.tell(decisions[:1], table["price"][:1])
    pair = table["price"].to_numpy(), np.array([decision["prediction"] for decision in decisions])
    report = lender.monitor()
    assert [report["outcomes"]["metrics"][name] for name in ("r2", "rmse", "mae")] == pytest.approx(
        [
            metrics.r2_score(*pair),
            metrics.root_mean_squared_error(*pair),
            metrics.mean_absolute_error(*pair),
        ]
    )
    women = (table["sex"] == "female").to_numpy()
    assert report["groups"][0]["groups"][0]["mae"] == pytest.approx(
        abs(pair[0] - pair[1])[women].mean()
    )


def test_leaves_and_groups_have_the_figures_of_their_own_rows(lived):
    lender, table = lived
    report = lender.monitor()
    assert {"sex", "age"}.isdisjoint(f["name"] for f in lender.get("/versions/1")["features"])
    sexes, ages = (column["groups"] for column in report["groups"])
    assert [group["group"] for group in sexes] == ["female", "male"]
    youngest = int(ages[0]["group"].removeprefix("<= "))
    segments = [(leaf, pl.col("leaf") == leaf["node"]) for leaf in report["leaves"]]
    segments += [(group, pl.col("sex") == group["group"]) for group in sexes]
    for found, condition in [*segments, (ages[0], pl.col("age") <= youngest)]:
        rows = table.filter(condition)
        known = rows.filter("known")
        wrong = known.filter(pl.col("class") != pl.col("prediction"))
        assert (found["decisions"], found["outcomes"]) == (len(rows), len(known))
        counts = {name: share["count"] for name, share in found["mix"].items() if share["count"]}
        assert counts == dict(rows["decision"].value_counts().rows())
        assert (
            found["false_negatives"]["count"]
            == known.filter(decision="approve")["class"].eq("bad").sum()
        )
        assert (
            found["false_positives"]["count"]
            == known.filter(decision="decline")["class"].eq("good").sum()
        )
        figures = [found["errors"]["rate"], found["observed"], found["predicted"]]
        if len(known) < 30:
            assert (found["status"], figures) == ("not_enough_data", [None] * 3)
        else:
            bad = (known["class"] == "bad").mean()
            assert figures == pytest.approx([len(wrong) / len(known), bad, known["risk"].mean()])
    assert {leaf["status"] for leaf in report["leaves"]} == {"measured", "not_enough_data"}


def test_a_monitored_value_never_stops_a_decision_or_the_report(sqlite_api):
    lender = Lender(sqlite_api, params=SMALL)
    row = {"debt": 5, "income": 100, "home": "own"}
    odd = [{}, {"sex": " Female", "age": "19"}, {"sex": "x", "age": "old"}, {"sex": [1], "age": {}}]
    lender.decide([row | extra for extra in odd])
    sexes, ages = (
        {group["group"]: group["decisions"] for group in column["groups"] if group["decisions"]}
        for column in lender.monitor()["groups"]
    )
    assert sexes == {"female": 1, "other": 1, "missing": 1, "unseen": 1}
    assert list(ages.values()) == [1, 1, 2]
    refusal(
        sqlite_api.post(f"{lender.path}/retrain", json={"monitor": ["sx"]}), 422, "unknown_column"
    )


def test_the_drift_example_and_the_bins_for_missing_and_unseen(sqlite_api):
    table = pl.DataFrame({"side": ["a", "b"] * 100, "n": [0, 1, 1, 1] * 50, "y": ["p", "q"] * 100})
    lender = Lender(sqlite_api, table, "y")
    lender.decide([{"side": "a", "n": 0}] * 25 + [{"side": "a", "n": 1}] * 45)
    assert {(d["psi"], d["status"]) for d in lender.monitor()["drift"]} == {
        (None, "not_enough_data")
    }
    lender.decide([{"side": "b", "n": 1}] * 30)
    report = lender.monitor()
    psi = {each["feature"]: each["psi"] for each in report["drift"]}
    assert psi == pytest.approx({"side": 0.16946, "n": 0}, abs=1e-5)
    assert report["leaf_drift"]["psi"] == psi["side"]

    lender.decide([{"side": "new", "n": -1}] * 20 + [{"side": None, "n": None}] * 10)
    for feature in lender.monitor()["drift"]:
        assert [(part["kind"], part["count"]) for part in feature["bins"][-2:]] == [
            ("missing", 10),
            ("unseen", 20),
        ]
        assert feature["status"] == "shifted"


def test_an_empty_bin_gives_no_infinity_and_an_expected_one_nothing():
    assert 1 < drift.stability_index([100, 0], [0, 100]) < math.inf
    assert drift.stability_index([999_999, 1], [100, 0]) == pytest.approx(0, abs=1e-9)


def test_chance_alone_flags_nothing_in_small_samples():
    random, shares = np.random.default_rng(0), np.full(10, 0.1)
    pairs = [(random.multinomial(300, shares), random.multinomial(100, shares)) for _ in range(500)]
    assert sum(drift.stability_index(*pair) >= drift.SHIFT for pair in pairs) > 100
    assert not any(drift.stability_index(*pair) >= drift.chance_index(*pair) for pair in pairs)


def test_a_pruned_version_keeps_the_baseline(lived):
    lender, _ = lived
    pruned = body_of(lender.api.post(f"{lender.path}/versions/1/prune", json={"leaves": 2}), 201)
    lender.decide(people(1000, seed=0), version=pruned["version"])  # the training rows
    report = lender.monitor(version=pruned["version"])
    assert [each["psi"] for each in (*report["drift"], report["leaf_drift"])] == [0] * 4


def test_traffic_is_reported_for_a_version_without_a_baseline(shared_api):
    desk = Desk(shared_api)
    path = f"{desk.path}/monitoring"
    assert body_of(shared_api.get(path))["fallbacks"] == {"count": 0, "rate": None}
    first, second, *_ = desk.decide_all([DECLINED, APPROVED, APPROVED, APPROVED, FALLBACK, REFUSED])
    body_of(desk.override(first), 201)
    body_of(desk.override(first), 201)
    body_of(shared_api.post("/v1/erasures", json={"decision_id": second["id"]}))
    report = body_of(shared_api.get(path))
    assert (report["decisions"], report["erased"]) == (5, 1)
    assert report["volume"] == [{"day": desk.get(first)["created_at"][:10], "decisions": 5}]
    rates = {name: share["rate"] for name, share in report["mix"].items()}
    assert rates == {"approve": 0.5, "decline": 0.25, "review": 0.25}
    assert [report[name]["rate"] for name in ("fallbacks", "overrides", "refusals")] == [
        1 / 4,
        1 / 4,
        1 / 6,
    ]
    assert (report["drift"], report["outcomes"]["metrics"]) == ([], None)
    assert [n["code"] for n in report["notices"]] == ["no_baseline", "not_enough_outcomes"]
    assert [found["id"] for found in desk.search(overridden=True)] == [first["id"]]
    assert len(desk.search(overridden=False, has_outcome=False)) == 4
    refusal(shared_api.get(path, params={"version": 9}), 404, "version_not_found")
    backwards = {"since": "2027-02-01", "until": "2027-01-01"}
    refusal(shared_api.get(path, params=backwards), 422, "invalid_request")


def test_a_published_tree_has_drift_over_leaves_from_its_own_counts(sqlite_api):
    desk = Desk(sqlite_api)  # its leaves hold 60, 10 and 30 rows
    desk.decide_all([APPROVED] * 20 + [REVIEWED] * 10 + [DECLINED] * 70)
    found = body_of(sqlite_api.get(f"{desk.path}/monitoring"))["leaf_drift"]
    assert [part["baseline"] for part in found["bins"]] == pytest.approx([0.6, 0.1, 0.3])
    assert found["psi"] == pytest.approx(0.4 * math.log(3) + 0.4 * math.log(7 / 3))
    assert found["status"] == "shifted"


def test_a_branch_that_a_stream_restarted_is_not_taken_for_a_shift(sqlite_api):
    random, stream = np.random.default_rng(0), HoeffdingClassifier()

    def rows(count, low=0.0):
        return pl.DataFrame(random.uniform((0, 0, low), 1, (count, 3)), schema=["x", "y", "z"])

    for count, is_flipped in ((20_000, False), (2_000, True)):
        table = rows(count)
        x, y, z = table.to_numpy().T
        stream.partial_fit(table, np.where(x < 0.5, (y > 0.7) ^ is_flipped, 2 + (z > 0.4)))
    tree = stream.model_.tree
    assert tree.samples[1] < tree.samples[2] / 5  # although half of the rows go each way
    for low, status in ((0.0, "stable"), (0.35, "shifted")):
        desk = Desk(sqlite_api, stream.model_)
        desk.decide_all(rows(400, low).to_dicts())
        report = body_of(sqlite_api.get(f"{desk.path}/monitoring"))
        assert report["leaf_drift"]["status"] == status
        assert (report["drift"], report["groups"]) == ([], [])
        assert report["notices"][0]["code"] == "no_baseline"
