"""A job's `derive`: callers send the inputs by every route, and retraining keeps the formulas."""

import numpy as np
import polars as pl
import pytest

from tests.support.api import body_of, refusal

DERIVE = {"dti": "debt / income"}


def book(rows, seed):
    random = np.random.default_rng(seed)
    debt, income = random.integers(0, 3000, rows), random.integers(0, 50, rows) * 100
    columns = {"debt": debt, "income": income, "age": random.integers(18, 70, rows)}
    return pl.DataFrame(columns | {"outcome": np.where(2 * debt > income, "bad", "good")})


def train(api, name, **fields):
    request = {"target": "outcome", "derive": DERIVE, "ignore": ["debt", "income"]} | fields
    return api.train(name, dataset_id=api.upload(book(400, 0)), **request)


def test_callers_send_only_the_inputs(shared_api, name):
    api, home = shared_api, f"/v1/models/{name}"
    train(api, name)
    version = body_of(api.get(f"{home}/versions/1"))
    assert [(f["name"], f["used"]) for f in version["features"]] == [
        ("debt", True),
        ("income", True),
        ("age", False),
    ]
    assert [(f["name"], f["formula"]) for f in version["derived"]] == [*DERIVE.items()]

    row = {"debt": 900, "income": 1200, "age": 30}
    answer = body_of(api.post(f"{home}/predict", json={"row": row}))
    assert (answer["prediction"], answer["path"][0]["value"]) == ("bad", 0.75)
    matrix = {"name": "rows", "shape": [1, 3], "datatype": "FP64", "data": list(row.values())}
    outputs = body_of(api.post(f"/v2/models/{name}/infer", json={"inputs": [matrix]}))["outputs"]
    assert {each["name"]: each["data"] for each in outputs}["prediction"] == ["bad"]
    tensors = body_of(api.get(f"/v2/models/{name}"))["inputs"]
    assert [tensor["name"] for tensor in tensors] == list(row)
    lacking = api.post(f"{home}/predict", json={"row": {"debt": 900, "age": 30, "dti": 0.1}})
    assert refusal(lacking, 422, "missing_feature")["feature"] == "income"

    rows = book(300, 1).with_columns(pl.col("debt") // 10).drop("outcome").to_dicts()
    body_of(api.post(f"{home}/predict/batch", json={"rows": rows}))
    drift = {each["feature"]: each for each in body_of(api.get(f"{home}/monitoring"))["drift"]}
    assert drift["dti"]["psi"] > 1 > drift["income"]["psi"]


def test_retraining_keeps_the_formulas_until_it_is_given_others(sqlite_api, name):
    api, home = sqlite_api, f"/v1/models/{name}"
    train(api, name)
    later = api.upload(book(400, 2).rename({"income": "INCOME"}))
    api.train(name, "retrain", dataset_id=later, params={"algorithm": "forest", "n_estimators": 3})
    assert body_of(api.get(f"{home}/versions/2"))["params"]["derive"] == DERIVE
    api.train(name, "retrain", derive={"spare": "income - debt"})
    changes = body_of(api.get(f"{home}/compare", params={"base": 1, "candidate": 3}))["changes"]
    assert changes["params.derive"] == {"base": DERIVE, "candidate": {"spare": "income - debt"}}
    without = api.post(f"{home}/retrain", json={"dataset_id": api.upload(book(99, 3).drop("debt"))})
    assert "'debt'" in body_of(without, 422)["detail"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"derive": {"x": "debt * outcome"}}, "the target"),
        ({"derive": {"x": "debt / age"}, "monitor": ["age"]}, "only monitored"),
        ({"derive": {"x": "debt / age"}, "weight": "age"}, "the weight"),
        ({"derive": {"x": "debt /"}}, "cannot be read"),
    ],
)
def test_a_formula_may_not_read_what_is_never_scored(sqlite_api, name, fields, message):
    request = {"dataset_id": sqlite_api.upload(book(50, 0)), "target": "outcome", **fields}
    assert (
        message in body_of(sqlite_api.post(f"/v1/models/{name}/jobs", json=request), 422)["detail"]
    )


def test_a_limited_key_cannot_read_an_ignored_column_through_a_formula(sqlite_api, name):
    train(sqlite_api, name, ignore=["debt", "income", "age"])
    key, route = sqlite_api.key("train", name=name, models=[name]), f"/v1/models/{name}/retrain"
    response = sqlite_api.post(route, json={"derive": {"x": "age * 1"}}, headers=key)
    assert refusal(response, 403, "column_not_allowed")["feature"] == "age"
    body_of(sqlite_api.post(route, json={"derive": {"x": "income - debt"}}, headers=key), 202)
