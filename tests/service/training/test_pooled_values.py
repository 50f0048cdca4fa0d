"""A version with pooled values is served, explained and monitored, and never names one of them."""

import polars as pl

from tests.core.test_pooling import patients
from tests.support.api import body_of


def test_a_new_spelling_is_decided_and_no_rare_one_is_shown(shared_api, name):
    X, y = patients(0)
    shared_api.train(name, dataset_id=shared_api.upload(X.with_columns(ill=y)), target="ill")
    model, request = f"/v1/models/{name}", {"row": {"complaint": "never seen", "age": 55}}
    answer = body_of(shared_api.post(f"{model}/predict", json=request))
    assert (answer["decision"], answer["path"][0]["operator"]) == ("true", "not in")
    assert [warning["code"] for warning in answer["warnings"]] == ["rare_category"]
    shown = [body_of(shared_api.post(f"{model}/explain", json=request))]
    for route in ("versions/1", "versions/1/tree", "monitoring"):
        shown.append(body_of(shared_api.get(f"{model}/{route}")))
    assert "pain" in str(shown)
    assert "typo" not in str(shown)


def test_only_the_spellings_of_common_values_are_kept_and_handed_on(shared_api, name):
    X, y = patients(0)
    written = ["Ann Lee", "Ann Lee", "Ann Lee.", "pain 3.", *X["complaint"][4:]]
    tables = {"jobs": X.with_columns(complaint=pl.Series(written)), "retrain": X}
    for route, table in tables.items():
        dataset = shared_api.upload(table.with_columns(ill=y))
        number = shared_api.train(name, route, dataset_id=dataset, target="ill")["version"]
        version = body_of(shared_api.get(f"/v1/models/{name}/versions/{number}"))
        assert version["features"][0]["accepts"] == "'pain 3.' for 'pain 3'"
        assert "Ann Lee" not in str(version)
