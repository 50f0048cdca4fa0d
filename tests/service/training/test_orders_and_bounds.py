"""Orders, bounds and narrow floats mean on a server what they mean in the library."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.service.cli.running import run_whytree
from tests.support.databases import ADMIN_KEY
from whytree import Client, TreeClassifier

LEVELS = ["low", "fair", "good", "high"]
GRADES = ["low", "fair", "high"] * 20
FRAME = pd.DataFrame(
    {
        "grade": pd.Categorical(GRADES, LEVELS, ordered=True),
        "rate": np.float32([0.1, 0.2] * 30),
        "y": pd.Categorical(["no", "no", "no", "yes", "yes", "yes"] * 10, ordered=True),
    }
)
PLAIN = {"pruning": "none"}


@pytest.fixture(scope="module")
def client(working_api):
    with Client(working_api.url, ADMIN_KEY) as made:
        yield made


def test_a_frames_order_reaches_the_server_and_outlives_retraining(client, name):
    local = TreeClassifier(**PLAIN).fit(FRAME[["grade", "rate"]], FRAME["y"])
    client.train(name, FRAME, target="y", params=PLAIN)
    row = {"grade": "good", "rate": 0.1}
    assert [step.text for step in client.predict(name, row).path] == [
        step.text for step in local.decide(row).path
    ]
    text = FRAME.to_csv(index=False).encode()
    forest = client.retrain(name, text, params={"algorithm": "forest", "n_estimators": 2})
    assert forest.params["ordered"] == {"grade": LEVELS}
    rates = client.retrain(name, params={"ordered": {"RATE": [0.2, 0.1]}})
    assert rates.params["ordered"] == {"grade": LEVELS, "rate": [0.2, 0.1]}
    assert client.retrain(name, FRAME, params={"ordered": None}).params["ordered"] is None


def test_decided_rows_with_no_place_in_the_order_do_not_stop_retraining(client, name):
    client.train(name, FRAME, target="y", params=PLAIN)
    rows = [{"grade": grade, "rate": 0.1} for grade in ["junk"] * 30 + ["low"] * 2]
    answers = client.predict_batch(name, rows)
    outcomes = [{"decision_id": answer.id, "value": "no"} for answer in answers]
    client.record_outcomes(name, outcomes)
    job = client.wait(client.start_retraining(name, include_outcomes=True))
    assert job.result["outcome_rows"] == 2


def test_the_command_line_gives_an_order_and_turns_bounds_off(working_api, client, name, tmp_path):
    FRAME.to_csv(file := tmp_path / "grades.csv", index=False)
    train = "train", name, file, "--target", "y", "-p", "pruning=none", "--promote", "always"
    absurd = {"grade": "low", "rate": 99_999_999}
    assert run_whytree(working_api, *train).status == 0
    answer = client.predict(name, absurd)
    assert (answer.decision, answer.warnings[0].code) == ("review", "out_of_bounds")
    options = "-p", "range_margin=null", "-p", 'ordered={"grade": ["low", "fair", "high"]}'
    assert run_whytree(working_api, *train, *options).status == 0
    assert not client.predict(name, absurd).fallback
    assert client.retrain(name).params["range_margin"] is None
    assert client.version(name, 2).params["ordered"] == {"grade": ["low", "fair", "high"]}


@pytest.mark.parametrize(("dtype", "datatype"), [(np.float32, "FP32"), (np.float16, "FP16")])
def test_a_narrow_float_is_one_number_by_every_route(client, name, dtype, datatype):
    values, expected = dtype([0.15, 0.7, 123456792 if dtype is np.float32 else 4112]), [0.15, 0.7]
    expected.append(float(values[-1]))
    frame = pl.DataFrame({"x": values})
    frame.write_parquet(parquet := io.BytesIO())
    for table in (frame, frame.to_pandas(), parquet.getvalue()):
        assert [row["x"] for row in client.dataset_rows(client.upload(table).id)] == expected

    client.train(name, [{"x": 0.1, "y": "low"}, {"x": 0.2, "y": "high"}], target="y", params=PLAIN)
    for table in (frame, [{"x": value} for value in values]):
        assert [answer.path[0].value for answer in client.predict_batch(name, table)] == expected
    tensor = {"name": "x", "shape": [3], "datatype": datatype, "data": values.tolist()}
    client.request("POST", f"/v2/models/{name}/infer", json={"inputs": [tensor]})
    recorded = list(client.decisions(model=name, order="oldest"))[-3:]
    assert [client.decision(each.id).row["x"] for each in recorded] == expected
