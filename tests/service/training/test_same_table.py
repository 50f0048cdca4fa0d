"""The same table, sent twice over or named in other letters, is the same table."""

import polars as pl

from tests.support.api import body_of
from tests.support.credit import FRAME


def test_copies_of_the_live_versions_rows_cannot_win_a_promotion(shared_api, name):
    once = FRAME.head(200)
    shared_api.train(name, dataset_id=shared_api.upload(once), target="class")
    twice = shared_api.upload(pl.concat([once, once]))
    job = shared_api.train(name, "retrain", dataset_id=twice, promote="if_better")
    promotion = job["result"]["promotion"]
    assert (promotion["promoted"], promotion["code"]) == (False, "cannot_judge")
    assert "Only 0 rows are new" in promotion["message"]


def test_a_version_spells_columns_as_its_first_table_does(shared_api, name):
    def recipe(version):
        found = body_of(shared_api.get(f"/v1/models/{name}/versions/{version}"))["recipe"]
        return [found[field] for field in ("target", "weight", "monitor", "ignore")]

    table = FRAME.head(100).select("duration", "age", "job", "housing", "class", w=1)
    table = table.rename(str.title)
    typed = {"target": "class", "weight": "w", "monitor": ["JOB"], "ignore": ["housing"]}
    shared_api.train(name, rows=table.to_dicts(), **typed)
    later = shared_api.upload(table.rename(str.upper))
    shared_api.train(name, "retrain", dataset_id=later, monitor=["job", "AGE"])

    assert recipe(1) == ["Class", "W", ["Job"], ["Housing"]]
    assert recipe(2) == ["Class", "W", ["Job", "Age"], ["Housing"]]
    answer = shared_api.post(f"/v1/models/{name}/predict", json={"row": table.row(0, named=True)})
    assert body_of(answer)["warnings"] == []
