"""Training a scorecard in a job, and pruning it by hand."""

import pytest

from tests.support.api import body_of, refusal
from tests.support.credit import POLICY
from tests.support.tables import loans
from whytree import ScorecardClassifier, training_report

LOANS = loans(300, seed=0)
PARAMS = {"max_splits": 6, "monotone": {"of_class": "bad", "raises": ["debt"]}}
URL = "/v1/models/trained-card"


@pytest.fixture(scope="module")
def api(shared_api):
    recipe = {"target": "outcome", "params": PARAMS | {"algorithm": "scorecard"}, "policy": POLICY}
    shared_api.train(
        "trained-card", dataset_id=shared_api.upload(LOANS), promote="always", **recipe
    )
    return shared_api


def test_a_job_reports_what_the_library_does_from_rows_that_were_held_out(api):
    report = body_of(api.get(f"{URL}/versions/1"))["metrics"]
    card = ScorecardClassifier(policy=POLICY, **PARAMS)
    own = training_report(card, LOANS.drop("outcome"), LOANS["outcome"])
    assert (report["method"], report["rows"]) == ("cross_validation", len(LOANS))
    assert (report["auc"], report["log_loss"]) == (own.auc, own.log_loss)
    assert report["log_loss"] < report["baseline"]["log_loss"]
    assert report["unconstrained"]["auc"] == own.unconstrained.auc
    assert report["decision_figures"] == own.decision_figures.model_dump(mode="json")


def test_a_pruned_card_has_its_own_figures_and_keeps_its_size_when_retrained(api):
    path = body_of(api.get(f"{URL}/versions/1/pruning-path"))["entries"]
    assert [entry["splits"] for entry in path] == [6, 5, 4, 3, 2, 1, 0]
    refusal(
        api.post(f"{URL}/versions/1/prune", json={"splits": 2, "leaves": 3}), 422, "invalid_request"
    )

    pruned = body_of(api.post(f"{URL}/versions/1/prune", json={"splits": 2}), 201)
    assert (pruned["leaves"], pruned["metrics"]["cv_loss"]) == (
        path[4]["leaves"],
        path[4]["cv_loss"],
    )
    assert pruned["metrics"]["decision_figures"]["rows"] == len(LOANS)
    assert pruned["splits"] == 2

    body_of(api.put(f"{URL}/aliases/live", json={"version": pruned["version"]}))
    retrained = api.train("trained-card", "retrain")["version"]
    path = body_of(api.get(f"{URL}/versions/{retrained}/pruning-path"))["entries"]
    assert [entry["splits"] for entry in path if entry["selected"]] == [2]
