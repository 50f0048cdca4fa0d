"""What an inference request may hold, what it leaves on record, and how it is refused."""

import gzip
import json
import re
import struct
import threading

import pytest

from tests.core.handmade import Split, handmade, number
from tests.service.decisions.loans import Desk, retry
from tests.service.inference.calls import (
    ROWS,
    assert_as_v1,
    columns,
    desk_on,
    error_of,
    infer,
    outputs,
    tensor,
)
from tests.support.tables import fitted, loans
from whytree.service import fast_path
from whytree.service.decisions.request import PendingRecords

CELLS = [list(row.values()) for row in ROWS]
MATRIX = tensor("input-0", CELLS, "BYTES", shape=[5, 2])


def binary(size, datatype="FP64", shape=(1,)):
    parameters = {"binary_data_size": size}
    return [{"name": "debt", "shape": shape, "datatype": datatype, "parameters": parameters}]


def of_two_numbers(*names, classes=("bad", "good"), leaves=((9, 1), (1, 9))):
    return handmade(list(map(number, names)), Split("a", 5.5, list(leaves)), classes)


@pytest.fixture
def desk(api):
    return desk_on(api)


@pytest.mark.parametrize(
    "inputs",
    [
        columns()[::-1],
        [MATRIX],
        [MATRIX | {"data": [cell for row in CELLS for cell in row]}],
        [
            tensor(name, [json.dumps(row[name]) for row in ROWS], "BYTES")
            | {"parameters": {"content_type": "pd_json"}}
            for name in ("debt", "home")
        ],
    ],
    ids=["columns", "nested matrix", "flat matrix", "mixed columns"],
)
def test_each_layout_gets_the_answers_of_v1(desk, inputs):
    assert_as_v1(desk, outputs(infer(desk, inputs, unknown="is ignored")))


def test_a_large_request_is_answered_in_order(desk):
    few, many = (outputs(infer(desk, columns(rows))) for rows in (ROWS, ROWS * 400))
    assert many["path"] == few["path"] * 400


def test_a_promotion_never_changes_how_a_matrix_is_read(api):
    desk, matrix = Desk(api, of_two_numbers("a", "b")), [tensor("x", [1, 9], shape=[1, 2])]
    desk.publish(of_two_numbers("b", "a"))
    assert outputs(infer(desk, matrix))["prediction"] == ["bad"]
    desk.promote(2)
    assert "name the version" in error_of(infer(desk, matrix), 422, "ambiguous_matrix")
    by_number = desk.api.post(f"/v2/models/{desk.name}/versions/2/infer", json={"inputs": matrix})
    assert outputs(by_number)["prediction"] == ["good"]
    assert [found["row"] for found in desk.search()] == [{"a": 1, "b": 9}, {"b": 1, "a": 9}]
    desk.promote(1)
    wide = infer(desk, [tensor("x", [1, 2, 3], shape=[1, 3])])
    assert "3 values for 2 features" in error_of(wide, 422, "invalid_row")


@pytest.mark.parametrize(
    ("model", "datatype", "prediction"),
    [
        ({"classes": (0, 1)}, "INT64", 0),
        ({"classes": (False, True)}, "BOOL", False),
        ({"classes": (0.5, 1)}, "FP64", 0.5),
        ({"classes": None, "leaves": [(5, 2.5), (5, 7.0)]}, "FP64", 2.5),
    ],
)
def test_a_prediction_keeps_its_type(api, model, datatype, prediction):
    desk = Desk(api, of_two_numbers("a", **model))
    found = infer(desk, [tensor("a", [1])]).json()["outputs"][0]
    assert (found["name"], found["datatype"]) == ("prediction", datatype)
    assert json.dumps(found["data"]) == json.dumps([prediction])


def test_an_ensemble_decides_off_the_event_loop_and_gives_contributions(api, monkeypatch):
    threads, decide = set(), PendingRecords.decide

    def decide_noting_the_thread(pending, count):
        threads.add(threading.current_thread().name.partition("_")[0])
        decide(pending, count)

    desk = Desk(api, fitted(loans(), algorithm="forest", n_estimators=3, pruning="auto"))
    rows = loans(9).drop("outcome")
    monkeypatch.setattr(PendingRecords, "decide", decide_noting_the_thread)
    found = outputs(infer(desk, [tensor(c.name, c.to_list(), "BYTES") for c in rows]))
    expected = [answer["contributions"] for answer in desk.decide_all(rows.to_dicts())]
    assert list(map(json.loads, found["contributions"])) == expected
    assert threads == {"deciding"}


def test_references_go_on_record(desk):
    own = tensor("_reference", ["a-1", 2, "", None, "a-5"], "BYTES")
    for inputs in (columns(), [MATRIX]):
        outputs(infer(desk, [own, *inputs], parameters={"reference": "rest"}))
    assert [found["reference"] for found in desk.search()] == [
        "a-1",
        "2",
        "rest",
        "rest",
        "a-5",
    ] * 2


def test_one_refused_row_leaves_only_its_refusal_on_record(desk):
    response = infer(desk, columns([ROWS[0], {"debt": "abc", "home": "own"}, ROWS[1]]))
    assert "1 of 3 refused. Row 1: 'debt' must be" in error_of(response, 422, "wrong_type")
    assert desk.search() == []
    assert [event["id"] for event in desk.events(kind="refusal")] == [response.json()["id"]]


@pytest.mark.parametrize("inputs", [columns(), [MATRIX]])
def test_a_retry_is_answered_from_the_log(desk, inputs):
    first, again = (infer(desk, inputs, retry("once")) for _ in range(2))
    assert (outputs(again), again.headers["idempotent-replayed"]) == (outputs(first), "true")
    assert len(desk.search()) == len(ROWS)
    error_of(infer(desk, columns(ROWS[::-1]), retry("once")), 422, "idempotency_key_reused")


def test_outputs_are_those_of_the_version_that_decides(api):
    desk, row = Desk(api, of_two_numbers("a")), [tensor("a", [1])]
    desk.publish(of_two_numbers("a", classes=("no", "yes")))
    bad, no = ({"outputs": [{"name": f"probability_{label}"}]} for label in ("bad", "no"))
    first = outputs(infer(desk, row, retry("first"), **bad))
    desk.promote(2)
    error_of(infer(desk, row, **bad), 422, "unknown_output")
    assert len(desk.search()) == 1
    assert outputs(infer(desk, row, retry("first"), **bad)) == first
    desk.promote(1)
    assert outputs(infer(desk, row, **bad)) == first
    error_of(infer(desk, row, **no), 422, "unknown_output")
    desk.api.post(f"{desk.path}/suspend").raise_for_status()
    error_of(infer(desk, row, **bad), 409, "model_suspended")
    assert outputs(infer(desk, row, retry("first"), **bad)) == first
    assert len(desk.search()) == 2


def test_json_keeps_digits_that_its_datatype_could_not_hold(api):
    desk, sent = Desk(api, of_two_numbers("a")), [0.123456789, 1e9 + 0.5]
    outputs(infer(desk, [tensor("a", sent, "FP16")]))
    assert [found["row"]["a"] for found in desk.search()] == sent


def test_only_a_key_that_may_read_chooses_a_version(desk):
    plain = desk.api.key("predict")
    outputs(infer(desk, columns(), plain, "/versions/live"))
    error_of(infer(desk, columns(), plain, "/versions/1"), 403, "missing_scope")
    error_of(infer(desk, columns(), path="/versions/2"), 404, "version_not_found")
    error_of(desk.api.get("/v2/nothing"), 404, "not_found")


def test_the_route_in_openapi_answers_as_the_fast_path_does(desk, monkeypatch):
    first = outputs(infer(desk, columns(ROWS[:2]), retry("both")))
    monkeypatch.setattr(fast_path, "_INFER", re.compile("nothing"))
    assert outputs(infer(desk, columns(ROWS[:2]), retry("both"))) == first


MALFORMED = {
    "is given more than once": {"inputs": columns() * 2},
    "has 1 rows, but 'debt' has 5": {"inputs": [columns()[0], tensor("home", ["own"])]},
    "A column is": {"inputs": [MATRIX, columns()[0]]},
    "has 1 elements": {"inputs": [tensor("debt", [1], shape=[2])]},
    "do not fit the shape": {"inputs": [tensor("x", [[1], [2, 3, 4]], shape=[2, 2])]},
    "has no rows": {"inputs": [tensor("debt", [])]},
    "no input but its references": {"inputs": [tensor("_reference", ["a"])]},
    "references.0": {"inputs": [*columns(ROWS[:1]), tensor("_reference", ["\n"])]},
    "inputs.0.datatype": {"inputs": [tensor("debt", [1], "BF16")]},
    "not valid JSON": {"inputs": [tensor("debt", [float("inf")])]},
    "is in base64": {"inputs": [tensor("a", ["YQ=="], parameters={"content_type": "base64"})]},
    "is not JSON": {"inputs": [tensor("a", [1], parameters={"content_type": "pd_json"})]},
    "Did you mean 'decision'": {"inputs": columns(), "outputs": [{"name": "decison"}]},
    "declare 8 binary bytes, and 9": {"inputs": binary(8), "tail": bytes(9)},
    "type need 8": {"inputs": binary(4), "tail": bytes(4)},
    "holds an infinity": {"inputs": binary(8), "tail": struct.pack("<d", float("inf"))},
    "do not add up": {"inputs": binary(5, "BYTES"), "tail": struct.pack("<I", 2**32 - 1) + b"a"},
    "not UTF-8": {"inputs": binary(5, "BYTES"), "tail": b"\1\0\0\0\xff"},
    "Length must be": {"inputs": columns(), "headers": {"Inference-Header-Content-Length": "-1"}},
    "not one gzip stream": {"inputs": columns(), "headers": {"Content-Encoding": "gzip"}},
    "must be gzip or deflate": {"inputs": columns(), "headers": {"Content-Encoding": "br"}},
    "A batch may have": {"inputs": binary(0, shape=[2**62]), "tail": b""},
    "larger than": {"inputs": [tensor("long" * 1000, [1] * 10_000)]},
}


def test_a_malformed_request_is_refused_clearly_and_leaves_no_record(desk):
    head = desk.api.audit_head()
    for expected, request in MALFORMED.items():
        response = infer(desk, **request)
        assert (response.is_client_error, expected in response.text) == (True, True), response.text
    assert desk.api.audit_head() == head


def test_a_body_is_limited_after_decompression_too(desk):
    body = gzip.compress(bytes(desk.api.service.settings.limits.body_bytes + 1), 1)
    headers = {"Content-Encoding": "gzip"}
    response = desk.api.post(f"/v2/models/{desk.name}/infer", content=body, headers=headers)
    error_of(response, 413, "too_large")
