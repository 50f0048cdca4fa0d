"""Outcomes: one at a time, in bulk and as a file."""

import gzip

import polars as pl
import pytest

from tests.core.handmade import Split, handmade, number
from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED, Desk, ids
from tests.support.api import body_of, refusal


def tell(desk, decision, value):
    return desk.api.post(f"/v1/decisions/{decision['id']}/outcome", json={"value": value})


def upload(desk, content, **params):
    return desk.api.post(f"{desk.path}/outcomes/file", content=content, params=params)


def values(desk):
    return [found["outcome"] and found["outcome"]["value"] for found in desk.search()]


def model_of(classes):
    leaves = [(5, 1.5), (5, 9.0)] if classes is None else [(5, 1), (1, 5)]
    return handmade([number("debt")], Split("debt", 40.5, leaves), classes=classes)


def test_a_correction_supersedes_and_erasure_takes_both(shared_api):
    desk = Desk(shared_api)
    decision, _ = desk.decide_all([DECLINED, APPROVED])
    assert desk.get(decision)["outcome"] is None
    refusal(tell(desk, decision, "baad"), 422, "invalid_outcome")
    first = body_of(tell(desk, decision, " Bad"), 201)
    second = body_of(tell(desk, decision, "good"), 201)
    assert body_of(tell(desk, decision, "good"), 201) == second
    shown = desk.get(decision)
    assert [o["id"] for o in (*shown["superseded_outcomes"], shown["outcome"])] == ids(
        [first, second]
    )
    assert [e["content"] for e in desk.events(kind="outcome")] == [
        {"value": "bad"},
        {"value": "good"},
    ]
    assert ids(desk.search(has_outcome=True)) == [decision["id"]]

    erased = body_of(shared_api.post("/v1/erasures", json={"decision_id": decision["id"]}))
    assert set(erased["ids"]) == set(ids([decision, first, second]))
    assert [event["content"] for event in desk.events(kind="outcome")] == [None, None]
    assert values(desk) == [None, None]
    refusal(tell(desk, decision, "bad"), 410, "erased")
    assert shared_api.finish(shared_api.post("/v1/audit/verify"))["result"]["ok"]


def test_each_bad_row_of_a_batch_is_reported_and_stops_no_other(shared_api):
    desk, other = Desk(shared_api), Desk(shared_api)
    rows, references = [APPROVED] * 4 + [REFUSED], ["7", "7", "b", "gone", "7"]
    _, _, third, gone, refused = desk.decide_all(rows, references=references)
    foreign = other.decide(reference="7")
    body_of(shared_api.post("/v1/erasures", json={"decision_id": gone["id"]}))
    sent = [
        ({"reference": 7, "value": "bad"}, None),
        ({"decision_id": third["id"], "value": "bad"}, None),
        ({"decision_id": third["id"].upper(), "reference": "b", "value": "good"}, None),
        ({"reference": "b", "value": "good"}, None),
        ({"reference": "b", "value": "unsure"}, "invalid_outcome"),
        ({"reference": "b", "value": None}, "invalid_outcome"),
        ({"reference": "nobody", "value": "bad"}, "decision_not_found"),
        ({"decision_id": "1", "value": "bad"}, "decision_not_found"),
        ({"decision_id": foreign["id"], "value": "bad"}, "decision_not_found"),
        ({"decision_id": refused["error"]["id"], "value": "bad"}, "decision_not_found"),
        ({"decision_id": gone["id"], "value": "bad"}, "erased"),
        ({"decision_id": third["id"], "reference": "7", "value": "bad"}, "reference_mismatch"),
        ({"value": "bad"}, "invalid_row"),
        ("bad", "invalid_row"),
    ]
    body = {"outcomes": [row for row, _ in sent]}
    summary = body_of(shared_api.post(f"{desk.path}/outcomes", json=body))
    errors = [(error["row"], error["code"]) for error in summary["errors"]]
    assert errors == [(place, code) for place, (_, code) in enumerate(sent) if code]
    counts = [summary[name] for name in ("recorded", "corrected", "unchanged", "refused")]
    assert counts == [3, 1, 1, 10]
    assert (values(desk), values(other)) == ([None, "bad", "good", None], [None])
    refusal(shared_api.post("/v1/models/none/outcomes", json=body), 404, "model_not_found")


def test_a_file_keeps_references_as_text_and_can_be_sent_twice(sqlite_api):
    desk = Desk(sqlite_api)
    desk.decide_all([APPROVED] * 3, references=["007", "7", "8"])
    content = b"Reference;Outcome;note\n007;bad;x\n7;GOOD;\n8;;\n9;bad;\n"
    summary = body_of(upload(desk, content))
    assert [(e["row"], e["code"]) for e in summary["errors"]] == [
        (2, "invalid_outcome"),
        (3, "decision_not_found"),
    ]
    assert values(desk) == ["bad", "good", None]
    again = body_of(
        sqlite_api.post(f"{desk.path}/outcomes/file", files={"file": gzip.compress(content)})
    )
    assert (again["recorded"], again["unchanged"], again["audit"]) == (0, 2, None)
    refusal(upload(desk, b"who,value\n7,bad\n"), 422, "missing_column")
    assert body_of(sqlite_api.get("/v1/datasets"))["items"] == []


def test_numbers_in_a_file_are_read_by_its_decimal_mark(sqlite_api):
    desk = Desk(sqlite_api, model_of(None))
    decisions = desk.decide_all([{"debt": 1}] * 2, references=["a", "b"])
    body_of(upload(desk, b"reference;value\na;1.250\nb;12.500,5\n"))
    assert values(desk) == [1250, 12500.5]
    summary = body_of(upload(desk, b"reference,value\na,2.5\nb,pending\n"))
    assert (summary["refused"], values(desk)) == (1, [2.5, 12500.5])
    assert upload(desk, b"reference;value\na;1.250\nb;0,5\nb;pending\n").status_code == 422
    refusal(upload(desk, b"reference;value\na;1.250\n"), 422, "ambiguous_number")
    doubtful = b"reference;value\na;1.250\nb;pending\n"
    refusal(upload(desk, doubtful), 422, "not_a_number")
    assert values(desk) == [2.5, 12500.5]
    body_of(upload(desk, doubtful, decimal="."))
    assert values(desk) == [1.25, 12500.5]
    for wrong in (True, "abc", 1e200):
        refusal(tell(desk, decisions[0], wrong), 422, "invalid_outcome")


@pytest.mark.parametrize(("classes", "sent"), [((0, 1), ["0", 1.0]), ((False, True), [0, "TRUE"])])
def test_an_outcome_takes_the_type_of_the_class(sqlite_api, classes, sent):
    desk = Desk(sqlite_api, model_of(classes))
    decisions = desk.decide_all([{"debt": 1}] * 2)
    for decision, value in zip(decisions, sent, strict=True):
        body_of(tell(desk, decision, value), 201)
    assert repr(values(desk)) == repr(list(classes))
    table = pl.DataFrame({"decision_id": ids(decisions), "value": classes})
    assert body_of(upload(desk, table.write_csv()))["unchanged"] == 2
    refusal(tell(desk, decisions[0], 2), 422, "invalid_outcome")
