"""Groups in monitoring, and versions judged by their costs."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.service.console.browsing import Visitor
from tests.service.monitoring.world import Lender, people
from whytree.service.monitoring import report

QUICK = {"pruning": "none", "max_depth": 1}
COSTS = {"bad": {"approve": 3, "decline": 0}, "good": {"approve": 0, "decline": 1}}
CARELESS = {
    "adverse_class": "bad",
    "bands": [{"up_to": 0.95, "decision": "approve"}, {"decision": "decline"}],
}


def applicants(sex, home, good, bad=0):
    return [{"home": home, "sex": sex, "class": c} for c in ["good"] * good + ["bad"] * bad]


def test_a_groups_rates_go_by_the_decision_and_no_approvals_is_a_rate_of_0(sqlite_api, monkeypatch):
    """Renters are declined though they are predicted good. Only lodgers are predicted bad."""
    monkeypatch.setattr(report, "MOST_LIGHT_RECORDS", 10**6)
    homes = ("own", 90, 10), ("rent", 60, 40), ("lodge", 20, 80)
    past = [row for sex in "fmx" for home in homes for row in applicants(sex, *home)]
    policy = CARELESS | {"bands": [{"up_to": 0.2, "decision": "approve"}, {"decision": "decline"}]}
    fields = {"monitor": ["sex"], "policy": policy, "params": {"pruning": "none"}}
    lender = Lender(sqlite_api, pl.DataFrame(past), **fields)
    women = applicants("f", "own", 79) + applicants("f", "rent", 13) + applicants("f", "lodge", 8)
    men = applicants("m", "own", 90) + applicants("m", "rent", 10)
    lender.live_through(pl.DataFrame(women + men + applicants("x", "rent", 69)))

    (column,) = lender.monitor()["groups"]
    f, m, x = column["groups"]
    assert (f["errors"]["rate"], f["false_positives"]["rate"]) == (0.08, 0.21)
    assert f["by_outcome"]["good"]["decline"] == {"count": 21, "rate": 0.21}
    assert x["mix"]["approve"] == {"count": 0, "rate": 0}
    assert (column["reference"], column["favourable"]) == ("m", ["approve"])
    usual = stats.contingency.relative_risk(79, 100, 90, 100).confidence_interval()
    assert f["impact"] == pytest.approx(
        {"ratio": 79 / 90, "low": usual.low, "high": usual.high}, abs=0.01
    )
    assert m["impact"]["ratio"] == 1
    assert x["impact"]["ratio"] == 0 < x["impact"]["high"] < 0.07
    with Visitor(sqlite_api) as visitor:
        visitor.sign_in()
        text = visitor.open(f"/console/models/{lender.name}/monitoring").text
    assert "x 69 0% 100% 0.00 0.00 to 0.06" in text


@pytest.fixture(scope="module")
def careless(sqlite_api):
    """It approves everyone. Its tree is as good as any, so log loss cannot tell it from another."""
    return lambda policy=CARELESS: Lender(sqlite_api, people(400, 0), policy=policy, params=QUICK)


def test_if_better_judges_by_the_cost_of_the_decisions(careless):
    lender, later = careless(), people(400, 1)
    fields = {"dataset_id": lender.api.upload(later), "promote": "if_better"}
    unpriced = lender.retrain(**fields)["promotion"]
    assert (unpriced["code"], unpriced["judgement"]["loss"]) == ("not_better", "log_loss")
    promotion = lender.retrain(**fields, policy={"costs": COSTS})["promotion"]
    figures = promotion["judgement"]
    assert (promotion["code"], figures["loss"]) == ("better", "cost")
    assert figures["live_loss"] == pytest.approx(3 * (later["class"] == "bad").mean())
    measured = lender.get("/versions/live")["metrics"]["decision_figures"]
    assert figures["candidate_loss"] == pytest.approx(measured["expected_cost"])


def test_a_challenge_judges_by_cost_and_a_fallback_counts_as_the_dearest(careless):
    lender, table = careless(), people(150, 2)
    table[0, "debt"] = 1e9
    recorded = lender.live_through(table)
    assert recorded[0]["decision"] == "review"
    lender.api.post(f"{lender.path}/versions/1/policy", json={"policy": {"costs": COSTS}})
    found = lender.challenge(challenger=2)["result"]["outcomes"]
    paid = [
        [
            COSTS[c].get(a["decision"], max(COSTS[c].values()))
            for c, a in zip(table["class"], side, strict=True)
        ]
        for side in (recorded, lender.decide(table, version=2))
    ]
    gains = np.subtract(*paid)
    assert (found["loss"], found["verdict"]) == ("cost", "challenger_better")
    assert [found["recorded_loss"], found["challenger_loss"]] == pytest.approx(
        np.mean(paid, axis=1)
    )
    assert found["standard_error"] == pytest.approx(stats.sem(gains))


def test_costs_do_not_judge_a_version_whose_decisions_they_do_not_price(careless):
    lender = careless(None)
    lender.live_through(people(60, 2))
    fields = {"dataset_id": lender.api.upload(people(200, 1)), "policy": {"costs": COSTS}}
    promotion = lender.retrain(**fields, promote="if_better")["promotion"]
    assert promotion["judgement"]["loss"] == "log_loss"
    assert lender.challenge(challenger=2)["result"]["outcomes"]["loss"] == "log_loss"
