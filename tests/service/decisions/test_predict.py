"""Deciding over HTTP: answers, refusals, batches, and who may ask."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.handmade import Split, handmade, number
from tests.service.decisions.loans import (
    APPROVED,
    DECLINED,
    FALLBACK,
    REFUSED,
    Desk,
    ids,
    loan_model,
    retry,
)
from tests.support.api import bearer, body_of, refusal
from whytree.service import fast_path
from whytree.service.compliance.verification import verify_database
from whytree.service.schemas.decisions import BatchAnswer, Decision, RecordedDecision


def answer_in(decision):
    return {k: v for k, v in decision.items() if k not in ("id", "model", "version", "audit")}


def test_the_answer_is_the_librarys_and_is_found_again_as_given(desk):
    given = desk.decide(DECLINED, reference=1042)

    assert answer_in(given) == loan_model().decide(DECLINED).to_dict()
    assert (given["model"], given["version"], given["decision"]) == (desk.name, 1, "decline")
    assert uuid.UUID(given["id"]).version == 7
    assert desk.api.audit_head() == given["audit"]
    found = desk.get(given)
    added = {"row": DECLINED, "reference": "1042", "actor": "admin", "overrides": []}
    added |= {"outcome": None, "superseded_outcomes": [], "metadata": None}
    added |= {"traffic": "live", "standing": "decline", "last_change": given["audit"]["seq"]}
    added |= {"altered": False, "alarm": None}
    assert found == {**given, **added, "erased": False, "created_at": found["created_at"]}
    Decision.model_validate(given)
    RecordedDecision.model_validate(found)


def test_an_id_with_any_digit_mistyped_names_no_decision(desk):
    identifier = desk.decide_all([APPROVED] * 20)[9]["id"]
    for place in (m.start() for m in re.finditer("[0-9a-f]", identifier)):
        other = f"{int(identifier[place], 16) ^ 1:x}"
        mistyped = identifier[:place] + other + identifier[place + 1 :]
        refusal(desk.api.get(f"/v1/decisions/{mistyped}"), 404, "decision_not_found")


def test_a_good_and_a_bad_row_leave_one_decision_and_one_refusal(desk):
    good = desk.decide(APPROVED)
    problem = body_of(desk.post(REFUSED, reference="case-2"), 422)

    assert problem["feature"] == "debt"
    assert ids(desk.search()) == [good["id"]]
    (event,) = desk.events(kind="refusal")
    assert (event["id"], event["hash"]) == (problem["id"], problem["audit"]["hash"])
    assert (event["content"]["row"], event["content"]["reference"]) == (REFUSED, "case-2")
    assert event["content"]["error"]["message"] == problem["detail"]


def test_a_batch_answers_in_order_and_refuses_each_bad_row_alone(desk):
    rows = [APPROVED, REFUSED, FALLBACK, [1, 2], None, DECLINED] * 30
    references = [f"case-{number}" for number in range(len(rows))]
    answer = body_of(desk.post_batch(rows, references=references))

    BatchAnswer.model_validate(answer)
    results = answer["results"]
    expected = ["approve", None, "review", None, None, "decline"] * 30
    assert [result.get("decision") for result in results] == expected
    seqs = [result.get("error", result)["audit"]["seq"] for result in results]
    assert seqs == list(range(seqs[0], seqs[0] + len(rows)))
    assert answer_in(results[2]) == answer_in(desk.decide(FALLBACK))
    assert results[1]["error"].keys() == desk.post(REFUSED).json().keys()
    assert desk.get(results[-1])["reference"] == references[-1]
    assert desk.decide_all([]) == []


@pytest.mark.parametrize(
    ("classes", "leaves", "prediction", "decision"),
    [
        (None, [(5, -2.5), (5, 8.0)], -2.5, None),
        ((False, True), [(9, 1), (1, 9)], False, "false"),
        ((0, 1), [(9, 1), (1, 9)], 0, "0"),
        (("a\0b", "z"), [(9, 1), (1, 9)], "a\0b", "a\0b"),
        (("é" * 3000, "z"), [(9, 1), (1, 9)], "é" * 3000, "é" * 3000),
    ],
    ids=["regression", "boolean", "integer", "nul", "long"],
)
def test_every_kind_of_target_is_recorded(shared_api, classes, leaves, prediction, decision):
    desk = Desk(shared_api, handmade([number("x")], Split("x", 5.5, leaves), classes))
    found = desk.get(desk.decide({"x": 1}))
    assert (found["prediction"], found["decision"]) == (prediction, decision)
    assert type(found["prediction"]) is type(prediction)
    RecordedDecision.model_validate(found)


AWKWARD = {
    b'{"row": {"debt": 1, "home": "a\\u0000b", "\\u0000": 1}}': 200,
    b'{"row": {"debt": 1' + b"0" * 40 + b', "home": "own"}}': 200,
    b'{"row": {"debt": 1e308, "home": "own", "note": ' + b"[" * 29 + b"]" * 29 + b"}}": 200,
    b'{"row": {"debt": 1, "home": "own", "note": ' + b"[" * 300 + b"]" * 300 + b"}}": 422,
    b'{"row": {"debt": ' + b"[" * 50_000 + b"}}": 422,
    b'{"row": {"debt": "\\u0000", "home": "own"}}': 422,
    b'{"row": {"debt": 1, "home": "\\ud800"}}': 422,
    b'{"row": {"debt": 1, "home": "\xff"}}': 422,
    b'{"row": {"debt": NaN, "home": "own"}}': 422,
    b'{"row": {"debt": 1e999, "home": "own"}}': 422,
    b'{"row": {"debt": 1, "home": "own"}, "reference": "a\\u0000"}': 422,
    b'{"row": {"debt": 1, "home": "own"}, "version": "a\\u0000"}': 422,
    b'{"row": {"debt": 1, "home": "own"}, "version": 99999999999999999999}': 422,
    b"": 422,
}


def test_an_awkward_request_harms_no_other(desk):
    good = b'{"row": {"debt": 1, "home": "own"}}'
    bodies = [body for awkward in AWKWARD for body in (good, awkward)] * 2
    with ThreadPoolExecutor(8) as pool:
        responses = list(
            pool.map(lambda b: desk.api.post(f"{desk.path}/predict", content=b), bodies)
        )

    assert [r.status_code for r in responses] == [AWKWARD.get(body, 200) for body in bodies]
    answers = [response.json() for response in responses]
    assert sorted(ids(desk.search())) == sorted(ids(a for a in answers if "path" in a))
    assert len(desk.events(kind="refusal")) == 2
    assert desk.api.get("/v1/decisions/export", params={"format": "csv"}).is_success
    assert verify_database(desk.api.service.db).ok


def test_only_a_key_that_may_read_chooses_a_version(desk):
    desk.publish(loan_model(threshold=70.5))
    desk.promote(2, "challenger")
    plain, reader = desk.api.key("predict"), desk.api.key("predict", "read")

    assert desk.decide(headers=plain, version="live")["version"] == 1
    for version in (1, 2, "2", "challenger", "unknown"):
        refusal(desk.post(headers=plain, version=version), 403, "missing_scope")
    for version in (2, "2", "challenger"):
        assert desk.decide(headers=reader, version=version)["decision"] == "approve"
    refusal(desk.post(version=3), 404, "version_not_found")


def test_the_fast_path_answers_as_the_route_in_openapi_does(desk, monkeypatch):
    elsewhere = desk.api.key("predict", models=["other"])
    reader = desk.api.key("read")
    desk.decide(headers=retry("used"))
    desk.decide_all([APPROVED], headers=retry("batch"))

    def responses():
        made = [
            desk.post(headers=retry("used")),
            desk.post_batch([APPROVED], headers=retry("batch")),
            desk.post(APPROVED, headers=retry("used")),
            desk.post(headers=retry("x" * 256)),
            desk.post(headers={"Authorization": ""}),
            desk.post(row=3, headers=bearer("wrong")),
            desk.post(headers=reader),
            desk.post(headers=elsewhere),
            desk.post(row=[1]),
            desk.post(refrence="misspelt"),
            desk.post(version=True),
            desk.post_batch([APPROVED], references=["a", "b"]),
            desk.api.post(f"{desk.path}/predict", content=b"{"),
            desk.api.post("/v1/models/unknown/predict", json={"row": {}}),
            desk.api.post("/v1/models/-bad/predict", json={"row": {}}),
        ]
        return [(r.status_code, r.headers.get("idempotent-replayed"), r.json()) for r in made]

    by_fast_path = responses()
    monkeypatch.setattr(fast_path, "_PREDICT", re.compile("nothing"))
    assert by_fast_path == responses()
    statuses = [status for status, _, _ in by_fast_path]
    assert statuses == [200, 200, 422, 422, 401, 401, 403, 403, *[422] * 5, 404, 422]


def test_a_request_past_a_limit_is_refused_and_not_recorded(desk):
    limits = desk.api.service.settings.limits
    large = b" " * (limits.row_bytes + 1)

    refusal(desk.post_batch([{}] * (limits.batch_rows + 1)), 413, "too_many_rows")
    refusal(desk.api.post(f"{desk.path}/predict", content=large), 413, "too_large")
    refusal(desk.api.post(f"{desk.path}/predict", content=iter([large])), 413, "too_large")
    assert desk.events(kind="refusal") == desk.search() == []
