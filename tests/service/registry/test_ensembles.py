"""Forests and boosting in the registry."""

import pytest

from tests.support.api import body_of, refusal
from tests.support.credit import POLICY, ROWS, credit_model, publish_model


@pytest.fixture(scope="module")
def api(sqlite_api):
    return sqlite_api


@pytest.fixture(params=["forest", "boosting"])
def model(api, name, request):
    """The path of a model whose version 1 is an ensemble, and version 2 a tree."""
    publish_model(api.service.db, credit_model(algorithm=request.param, n_estimators=5), name)
    publish_model(api.service.db, name=name)
    return f"/v1/models/{name}"


def test_an_ensemble_is_listed_compared_and_given_another_policy(api, model):
    listed, _ = body_of(api.get(f"{model}/versions"))["items"]
    compared = body_of(api.get(f"{model}/compare", params={"candidate": 2}))
    algorithms = {"base": listed["params"]["algorithm"], "candidate": "cart"}
    assert (compared["rules"], compared["changes"]["params.algorithm"]) == (None, algorithms)

    policy = POLICY | {"bands": [{"up_to": 0.001, "decision": "approve"}, {"decision": "hold"}]}
    made = body_of(api.post(f"{model}/versions/1/policy", json={"policy": policy}), 201)
    before, after = (
        body_of(api.post(f"{model}/predict", json={"row": ROWS[1], "version": version}))
        for version in (1, made["version"])
    )
    assert (after["probabilities"], after["decision"]) == (before["probabilities"], "hold")


def test_what_needs_a_single_tree_says_so(api, model):
    for route in ("tree", "tree?leaves=2", "nodes/0", "export?format=sql", "pruning-path"):
        refusal(api.get(f"{model}/versions/1/{route}"), 422, "not_a_single_tree")
    refusal(api.post(f"{model}/versions/1/prune", json={"leaves": 2}), 422, "not_a_single_tree")
