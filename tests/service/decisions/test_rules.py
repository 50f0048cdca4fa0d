"""A version with rules, valid ranges and a derived feature gives one answer by every route."""

from collections import Counter

import polars as pl
import pytest

from tests.service.inference.calls import infer, outputs, tensor
from tests.service.monitoring.world import Lender
from tests.service.training.test_derived import DERIVE, book
from tests.support.api import body_of, refusal
from whytree.service.schemas.registry import Comparison


def policy(least_age=18):
    def rule(name, feature, operator, operand, decision, **more):
        when = [{"feature": feature, "operator": operator, "operand": operand}]
        return {"name": name, "when": when, "decision": decision, **more}

    return {
        "adverse_class": "bad",
        "bands": [{"up_to": 0.5, "decision": "approve"}, {"decision": "decline"}],
        "valid": {"age": {"min": 0, "max": 120}},
        "rules": [
            rule("minor", "age", "<", least_age, "decline", code="K01"),
            rule("alerted", "alerts", ">", 0, "decline"),
            rule("stretched", "dti", ">", 0.4, "refer", if_decision=["approve"]),
        ],
    }


SOUND = {"debt": 100, "income": 1000, "age": 30, "alerts": 0}
CASES = [
    ({}, "approve", None),
    ({"age": 17}, "decline", "minor"),
    ({"alerts": 2}, "decline", "alerted"),
    ({"alerts": None}, "review", None),
    ({"debt": 450}, "refer", "stretched"),
    ({"debt": 900}, "decline", None),
]
ROWS = [SOUND | change for change, _, _ in CASES]
EXPECTED = [(decision, rule) for _, decision, rule in CASES]
INVALID = SOUND | {"age": 130}


@pytest.fixture(scope="module")
def lender(sqlite_api):
    """Version 1 has decided `ROWS` and refused a row. Version 2 has a higher least age."""
    fields = {"derive": DERIVE, "ignore": ["debt", "income", "age"], "policy": policy()}
    lender = Lender(sqlite_api, book(400, 0), "outcome", **fields)
    *lender.answers, lender.refused = lender.decide([*ROWS, INVALID])
    lender.report = lender.monitor()
    body_of(sqlite_api.post(f"{lender.path}/versions/1/policy", json={"policy": policy(40)}), 201)
    lender.challenged = lender.challenge(challenger=2)["result"]
    return lender


def decided(answers):
    return [(answer["decision"], answer["rule"]) for answer in answers]


@pytest.mark.parametrize("route", ["predict", "explain"])
def test_one_row_is_answered_as_in_a_batch(lender, route):
    def ask(row):
        return lender.api.post(f"{lender.path}/{route}", json={"row": row})

    assert decided(body_of(ask(row)) for row in ROWS) == decided(lender.answers) == EXPECTED
    assert refusal(ask(INVALID), 422, "invalid_value")["feature"] == "age"
    assert lender.refused["error"]["code"] == "invalid_value"


def test_the_inference_protocol_agrees(lender):
    def ask(rows):
        return infer(lender, [tensor(name, [row[name] for row in rows]) for name in SOUND])

    found = outputs(ask(ROWS))
    assert list(zip(found["decision"], [r or None for r in found["rule"]], strict=True)) == EXPECTED
    assert "valid range" in ask([INVALID]).json()["error"]


def test_a_record_keeps_its_rule_and_replays(lender):
    paths = [f"/v1/decisions/{answer['id']}" for answer in lender.answers]
    assert decided(body_of(lender.api.get(path)) for path in paths) == EXPECTED
    assert all(body_of(lender.api.post(f"{path}/replay", json={}))["matches"] for path in paths)


def test_monitoring_counts_each_rules_hits(lender):
    hits = {name: share["count"] for name, share in lender.report["rules"].items()}
    assert hits == Counter(rule for _, rule in EXPECTED if rule)


def test_a_changed_rule_shows_in_a_challenge_and_in_both_comparisons(lender):
    settings = Comparison(**lender.get("/compare", base=1, candidate=2)).settings
    assert {name: change.candidate for name, change in settings.items()} == {
        "rules.minor": "decline if age < 40 (K01)"
    }
    request = {"candidate": 2, "dataset_id": lender.api.upload(pl.DataFrame(ROWS))}
    job = lender.api.finish(lender.api.post(f"{lender.path}/compare", json=request))
    changed = sum(decision != "decline" for decision, _ in EXPECTED)
    assert job["result"]["changed"] == lender.challenged["changed"] == changed


def test_a_bad_condition_is_the_only_fault_named(lender):
    bad = policy()
    bad["rules"][0]["when"][0]["operator"] = "=="
    response = lender.api.post(f"{lender.path}/versions/1/policy", json={"policy": bad})
    (fault,) = refusal(response, 422, "invalid_request")["errors"]
    assert fault["field"] == "policy.rules.0.when.0.operator"
