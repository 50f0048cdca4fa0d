"""Explaining, replaying and overriding."""

import pytest

from tests.service.decisions.loans import DECLINED, REFUSED, Desk, debt_only, loan_model
from tests.support.api import body_of, refusal
from whytree.core.model.policy import Policy
from whytree.service.schemas.decisions import ExplainedAnswer, Replay


def replay(desk, decision, **body):
    return desk.api.post(f"/v1/decisions/{decision['id']}/replay", json=body or None)


def test_a_what_if_is_not_recorded_and_its_counterfactuals_come_true(desk):
    before = desk.api.audit_head()
    explained = body_of(desk.api.post(f"{desk.path}/explain", json={"row": DECLINED}))
    refused = body_of(desk.api.post(f"{desk.path}/explain", json={"row": REFUSED}), 422)

    assert desk.api.audit_head() == before
    assert refused["feature"] == "debt"
    assert not {"id", "audit"} & explained.keys()
    assert explained["account"].startswith("The decision was decline.")
    ExplainedAnswer.model_validate(explained)
    assert {each["decision"] for each in explained["counterfactuals"]} == {"approve"}
    for each in explained["counterfactuals"]:
        changed = DECLINED | {change["feature"]: change["to"] for change in each["changes"]}
        assert desk.decide(changed)["decision"] == each["decision"]


def test_a_past_decision_is_explained_by_the_version_that_made_it(desk):
    decision = desk.decide(DECLINED)
    then = body_of(desk.api.post(f"{desk.path}/explain", json={"row": DECLINED}))
    desk.publish(loan_model(threshold=70.5))
    desk.promote(2)

    assert body_of(desk.api.get(f"/v1/decisions/{decision['id']}/explain")) == then


def test_a_replay_matches_on_its_own_version_and_shows_what_another_changes(desk):
    decision = desk.decide(DECLINED)
    desk.publish(loan_model(threshold=70.5))
    desk.promote(2)
    before = desk.api.audit_head()

    own, other = body_of(replay(desk, decision)), body_of(replay(desk, decision, version="live"))
    assert (own["version"], own["matches"], own["differences"]) == (1, True, [])
    assert (other["version"], other["matches"], other["decision"]) == (2, False, "approve")
    assert {"decision", "path"} <= set(other["differences"])
    assert other["original"] | {"id": decision["id"], "audit": decision["audit"]} == decision
    assert desk.api.audit_head() == before
    Replay.model_validate(other)


def test_a_replay_names_the_input_that_another_version_lacks(desk):
    desk.publish(debt_only())
    decision = desk.decide({"debt": 3}, version=2)
    assert body_of(replay(desk, decision, version=1), 422)["feature"] == "home"


def test_overrides_are_appended_with_who_and_why(desk):
    decision = desk.decide(DECLINED)
    original = desk.get(decision)
    first = body_of(desk.override(decision, "Seen", desk.api.key("review", name="senior")), 201)
    second = body_of(desk.override(decision, "Seen again"), 201)

    assert (first["actor"], first["decision"], first["reason"]) == ("senior", "approve", "Seen")
    since = {"standing": "approve", "last_change": second["audit"]["seq"]}
    assert desk.get(decision) == original | since | {"overrides": [first, second]}
    assert [event["actor"] for event in desk.events(kind="override")] == ["senior", "admin"]
    refusal(desk.override(decision, reason=" "), 422, "invalid_request")
    refusal(desk.override(first), 404, "decision_not_found")
    refusal(desk.override(desk.post(REFUSED).json()), 404, "decision_not_found")


@pytest.mark.parametrize(
    ("bands", "accepted", "refused"),
    [
        (["approve", "decline"], ["decline", "review"], ["aprove", "Approve", "good"]),
        (["approve", "review"], ["decline"], []),
        (None, ["good", "review"], ["approve"]),
    ],
)
def test_an_override_names_a_decision_of_the_version(shared_api, bands, accepted, refused):
    policy = bands and Policy(
        adverse_class="bad", bands=[{"up_to": 0.5, "decision": bands[0]}, {"decision": bands[1]}]
    )
    desk = Desk(shared_api, debt_only().with_policy(policy))
    decision = desk.decide({"debt": 3})
    for name in refused:
        refusal(desk.override(decision, to=name), 422, "unknown_decision")
    for name in accepted:
        body_of(desk.override(decision, to=name), 201)
    assert [each["decision"] for each in desk.get(decision)["overrides"]] == accepted
