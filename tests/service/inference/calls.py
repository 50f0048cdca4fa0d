"""A model with text and missing values, and shorthand for the protocol."""

import json

from tests.core.handmade import Split, category, handmade, number
from tests.service.decisions.loans import POLICY, Desk
from tests.support.api import body_of

ROWS = [
    {"debt": 10.5, "home": "own"},
    {"debt": 60, "home": "Zürich NaN"},
    {"debt": None, "home": "own"},
    {"debt": 60, "home": None},
    {"debt": 60, "home": "boat"},
]
JSON_PARTS = ("path", "leaf", "reasons", "warnings")


def desk_on(api):
    by_home = Split("home", [["own"], ["Zürich NaN"]], [(4, 6), (24, 6)])
    features = [number("debt"), category("home", "own", "Zürich NaN")]
    return Desk(api, handmade(features, Split("debt", 40.5, [(6, 54), by_home]), policy=POLICY))


def tensor(name, data, datatype="FP64", **more):
    return {"name": name, "shape": [len(data)], "datatype": datatype, "data": data, **more}


def columns(rows=ROWS):
    debts, homes = ([row[name] for row in rows] for name in ("debt", "home"))
    return [tensor("debt", debts), tensor("home", homes, "BYTES")]


def infer(desk, inputs, headers=None, path="", tail=None, **fields):
    body, headers = json.dumps({"inputs": inputs, **fields}).encode(), dict(headers or {})
    if tail is not None:
        headers.setdefault("Inference-Header-Content-Length", str(len(body)))
    url = f"/v2/models/{desk.name}{path}/infer"
    return desk.api.post(url, content=body + (tail or b""), headers=headers)


def outputs(response):
    return {output["name"]: output["data"] for output in body_of(response)["outputs"]}


def error_of(response, status, code):
    document = body_of(response, status)
    assert (response.headers["content-type"], document["code"]) == ("application/json", code)
    return document["error"]


def assert_as_v1(desk, found, rows=ROWS):
    """The outputs are what /v1 answers for these rows, and are on record with those rows."""
    for at, (row, expected) in enumerate(zip(rows, desk.decide_all(rows), strict=True)):
        got = {name: values[at] for name, values in found.items()}
        recorded = desk.get({"id": got["decision_id"]})
        assert got["receipt"] == "{seq}:{hash}".format(**recorded["audit"])
        assert {name: value or None for name, value in recorded["row"].items()} == row
        for name in ("prediction", "decision", "fallback"):
            assert got[name] == expected[name]
        for label, share in expected["probabilities"].items():
            assert got[f"probability_{label}"] == share
        for name in JSON_PARTS:
            assert json.loads(got[name]) == expected[name] == recorded[name]
