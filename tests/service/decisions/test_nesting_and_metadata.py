"""What a request may hold besides a flat row."""

import csv
import io
import json

import pytest

from tests.core.handmade import Split, handmade, number
from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED, Desk, retry
from tests.support.api import body_of, refusal
from tests.support.databases import ADMIN_KEY
from whytree import Client

METADATA = {"channel": "branch", "debt": 99, "agent": {"desk": 7}}


@pytest.fixture
def nested(sqlite_api):
    features = [number("loan.terms.amount"), number("applicant.age", has_missing=True)]
    return Desk(sqlite_api, handmade(features, Split("loan.terms.amount", 40.5, [(6, 54), (9, 1)])))


def test_a_nested_row_is_its_dotted_inputs(nested):
    flat = {"loan.terms.amount": 60, "applicant.age": 30}
    row = {"loan": {"terms": {"amount": 60}}, "applicant": {"age": 30}}
    answer = nested.decide(row, retry("nested"))
    assert (answer["path"], answer["warnings"]) == (nested.decide(flat)["path"], [])
    assert nested.get(answer)["row"] == flat
    assert nested.decide(row, retry("nested")) == answer
    explained = body_of(nested.api.post(f"{nested.path}/explain", json={"row": row}))
    assert explained["path"] == answer["path"]


def test_a_null_object_leaves_its_inputs_out_and_a_clash_is_refused(nested):
    assert nested.decide({"loan.terms": {"amount": 60}, "applicant": None})["prediction"] == "bad"
    refusal(nested.post({"loan": None, "applicant": {"age": 3}}), 422, "missing_feature")
    refusal(nested.post({"loan.terms.amount": 60, "applicant": 30}), 422, "missing_feature")
    twice = {"loan.terms.amount": 1, "loan": {"terms": {"amount": 60}}}
    assert refusal(nested.post(twice), 422, "duplicate_column")["feature"] == "loan.terms.amount"


def test_metadata_is_recorded_never_scored_and_erased(desk):
    answer = desk.decide(APPROVED, retry("with"), metadata=METADATA, reference="kept")
    assert (answer["decision"], answer["warnings"]) == ("approve", [])
    assert desk.get(answer)["metadata"] == METADATA
    assert desk.get(desk.decide())["metadata"] is None
    export = desk.api.get("/v1/decisions/export", params={"model": desk.name, "format": "csv"})
    assert json.loads(next(csv.DictReader(io.StringIO(export.text)))["metadata"]) == METADATA
    assert "branch" in desk.api.get(f"/console/decisions/{answer['id']}").text

    assert desk.decide(APPROVED, retry("with"), metadata=METADATA, reference="kept") == answer
    other = desk.post(APPROVED, retry("with"), metadata={}, reference="kept")
    refusal(other, 422, "idempotency_key_reused")

    body_of(desk.api.post("/v1/erasures", json={"decision_id": answer["id"]}))
    assert desk.get(answer)["metadata"] is None
    assert desk.api.finish(desk.api.post("/v1/audit/verify"))["result"]["ok"]


def test_each_row_of_a_batch_gets_its_metadata_by_every_route(sqlite_api):
    desk, own = Desk(sqlite_api), [{"n": n} for n in range(1200)]
    with Client(desk.api.url, ADMIN_KEY) as client:
        client.predict_batch(desk.name, [REFUSED, *[DECLINED] * 1199], metadata=own)
        client.predict_batch(desk.name, [DECLINED] * 2, metadata=METADATA)
        client.predict(desk.name, DECLINED, metadata=METADATA)
        inputs = [
            {"name": k, "shape": [1], "datatype": "BYTES", "data": [v]} for k, v in DECLINED.items()
        ]
        request = {"inputs": inputs, "parameters": {"metadata": METADATA}}
        body_of(desk.api.post(f"/v2/models/{desk.name}/infer", json=request))
        recorded = [each.metadata for each in client.decisions(model=desk.name, order="oldest")]
    assert recorded == [*own[1:], *[METADATA] * 4]
    assert desk.events(kind="refusal")[0]["content"]["metadata"] == own[0]
    assert "2 metadata" in desk.post_batch([DECLINED], metadata=own[:2]).json()["detail"]


def test_the_python_export_takes_nested_rows(nested):
    exported = {}
    exec(nested.api.get(f"{nested.path}/versions/live/export?format=python").text, exported)
    for amount in (1, 60):
        row = {"loan": {"terms": {"amount": amount}}, "applicant": None}
        assert exported["predict"](row) == nested.decide(row)["prediction"]
    with pytest.raises(ValueError, match="twice"):
        exported["predict"](row | {"loan.terms.amount": 1})
