"""A version with pooled values is served, explained and monitored, and never names one of them."""

import sqlite3
from contextlib import closing

import polars as pl

from tests.core.runnable import assert_sql_agrees
from tests.core.test_pooling import patients
from tests.support.api import body_of
from tests.support.databases import ADMIN_KEY
from whytree import Client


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
    X = X.with_columns(pl.col("complaint").replace("pain 3", "cough"))
    written = ["Ann Lee", "Ann Lee", "Ann Lee.", "cough.", *X["complaint"][4:]]
    tables = {"jobs": X.with_columns(complaint=pl.Series(written)), "retrain": X}
    for route, table in tables.items():
        dataset = shared_api.upload(table.with_columns(ill=y))
        number = shared_api.train(name, route, dataset_id=dataset, target="ill")["version"]
        version = body_of(shared_api.get(f"/v1/models/{name}/versions/{number}"))
        assert version["features"][0]["accepts"] == "'cough.' for 'cough'"
        assert "Ann Lee" not in str(version)


def test_sql_does_not_pool_what_the_model_reads_as_a_common_or_missing_value(sqlite_api, name):
    X, y = patients(0, 2000)
    renamed = {"pain 3": "cough", "pain 6": "N/A", "pain 9": "Übel"}
    written = ["cough.", *X["complaint"].replace(renamed)[1:]]
    table = X.with_columns(complaint=pl.Series(written), ill=y)
    sqlite_api.train(name, dataset_id=sqlite_api.upload(table), target="ill")
    with Client(sqlite_api.url, ADMIN_KEY) as client:
        model = client.download(name).model_
    texts = ("cough", " COUGH", "Cough.", "n/a", "ÜBEL", "übel", "never seen", None)
    with closing(sqlite3.connect(":memory:")) as database:
        assert_sql_agrees(database, model, [{"complaint": text, "age": 55} for text in texts])
