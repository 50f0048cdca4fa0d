"""A job's monotone constraints: what they cost, and that later versions keep them."""

import numpy as np
import polars as pl
import pytest

from tests.support.api import body_of

MONOTONE = {"of_class": "bad", "raises": ["debt"], "lowers": []}
TREE = {"pruning": "none", "max_depth": 3}


def book(seed, rows=300):
    """Risk rises with debt, and falls again at the top."""
    random = np.random.default_rng(seed)
    debt, age = random.integers(0, 1000, rows), random.integers(18, 70, rows)
    outcome = np.where((debt > 300) & (debt < 800), "bad", "good")
    return pl.DataFrame({"debt": debt, "age": age, "outcome": outcome})


def risks(api, name, version):
    rows = [{"debt": debt, "age": 40} for debt in (100, 500, 900)]
    route = f"/v1/models/{name}/predict"
    answers = [body_of(api.post(route, json={"row": row, "version": version})) for row in rows]
    return [answer["probabilities"]["bad"] for answer in answers]


@pytest.mark.parametrize("validated", [False, True])
def test_the_report_has_the_figures_that_an_unconstrained_job_gets(sqlite_api, name, validated):
    api, job = sqlite_api, {"target": "outcome", "dataset_id": sqlite_api.upload(book(0))}
    job |= {"validation_dataset_id": api.upload(book(1))} if validated else {}
    api.train(name, params=TREE | {"monotone": MONOTONE}, **job)
    api.train(name, params=TREE, **job)
    held, free = (body_of(api.get(f"/v1/models/{name}/versions/{v}"))["metrics"] for v in (1, 2))
    assert held["method"] == ("validation" if validated else "cross_validation")
    assert held["unconstrained"] == {figure: free[figure] for figure in held["unconstrained"]}
    assert held["accuracy"] < 0.9 < free["accuracy"]
    assert free["unconstrained"] is None


def test_retraining_keeps_them_until_they_are_removed(sqlite_api, name):
    api, home = sqlite_api, f"/v1/models/{name}"
    params = TREE | {"monotone": MONOTONE | {"raises": ["DEBT"]}}
    api.train(name, target="outcome", dataset_id=api.upload(book(0)), params=params)
    api.train(name, "retrain", params={"algorithm": "boosting", "n_estimators": 5})
    api.train(name, "retrain", params={"monotone": None})
    for version in (1, 2):
        low, middle, high = risks(api, name, version)
        assert low < middle <= high
    assert risks(api, name, 3) == [0, 1, 0]
    changes = body_of(api.get(f"{home}/compare", params={"base": 1, "candidate": 3}))["changes"]
    assert changes["params.monotone"] == {"base": MONOTONE, "candidate": None}
    refused = api.post(f"{home}/retrain", json={"params": {"algorithm": "c4.5"}})
    assert "not for c4.5" in body_of(refused, 422)["detail"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"raises": ["dept"]}, "'debt'"), ({"of_class": None}, "needs of_class")],
)
def test_a_mistake_is_refused_before_the_job_starts(sqlite_api, name, change, message):
    job = {"dataset_id": sqlite_api.upload(book(0)), "target": "outcome"}
    job["params"] = {"monotone": MONOTONE | change}
    assert message in body_of(sqlite_api.post(f"/v1/models/{name}/jobs", json=job), 422)["detail"]
