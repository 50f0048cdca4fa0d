"""No act on a stale view. A page is drawn by one replica, and a colleague acts on the other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import REVIEWED, loan_model
from tests.support.api import body_of, refusal


@pytest.fixture
def visitor(here):
    with Visitor(here.api) as client:
        client.sign_in()
        yield client


def act(desk, what, headers=None, **body):
    return desk.api.post(f"{desk.path}/{what}", json=body, headers=headers)


def state(desk):
    return body_of(desk.api.get(desk.path))


def override(desk, case, decision, headers, **seen):
    body = {"decision": decision, "reason": f"Sure to {decision}", **seen}
    return desk.api.post(f"/v1/decisions/{case['id']}/override", json=body, headers=headers)


def test_the_second_reviewer_is_refused_and_sees_the_first(here, there, keys, visitor):
    case = here.decide(REVIEWED)
    visitor.sign_in(keys["bob"])
    page = visitor.open(f"/console/decisions/{case['id']}")
    first = body_of(override(there, case, "decline", keys["ann"], expected="review"), 201)

    refused = visitor.submit(page, "override", 409, decision="approve", reason="Fine")
    assert "ann overrode it to 'decline'" in refused.text
    assert "Sure to decline" in refused.text
    late = override(here, case, "approve", keys["bob"], expected="review")
    problem = refusal(late, 409, "stale_view")
    assert (problem["standing"], problem["last_change"]) == ("decline", first["audit"]["seq"])
    assert [change["actor"] for change in problem["changes"]] == ["ann"]
    assert body_of(override(here, case, "decline", keys["ann"], expected="review"), 201) == first
    assert here.get(case)["overrides"] == [first]


def test_a_decision_that_came_back_is_still_a_change(here, there, keys):
    case = here.decide(REVIEWED)
    seen = here.get(case)["last_change"]
    for decision in ("decline", "review"):
        body_of(override(there, case, decision, keys["ann"]), 201)
    late = override(here, case, "approve", keys["bob"], expected="review", last_change=seen)
    latest = refusal(late, 409, "stale_view")["last_change"]
    body_of(override(here, case, "approve", keys["bob"], last_change=latest), 201)


def test_of_two_reviewers_at_once_one_wins(here, there, keys):
    with ThreadPoolExecutor(2) as pool:
        for case in here.decide_all([REVIEWED] * 4):
            tries = [
                pool.submit(override, desk, case, decision, keys[name], expected="review")
                for desk, decision, name in ((here, "approve", "ann"), (there, "decline", "bob"))
            ]
            assert sorted(each.result().status_code for each in tries) == [201, 409]


def test_an_old_page_cannot_lift_a_later_suspension(here, there, keys, visitor):
    body_of(act(here, "suspend", reason="Bad feed"))
    page = visitor.open(f"/console/models/{here.name}/versions")
    body_of(act(there, "resume", keys["pat"]))
    body_of(act(there, "suspend", keys["pat"], reason="Court order"))

    refused = visitor.submit(page, "suspension", 409, reason="Feed mended")
    assert "pat suspended the model" in refused.text
    assert refusal(here.post(), 409, "model_suspended")["reason"] == "Court order"


def test_an_old_page_cannot_roll_back_to_another_version_than_it_names(here, there, visitor):
    here.publish(loan_model(5.5))
    here.promote(2)
    page = visitor.open(f"/console/models/{here.name}/versions")
    assert "Roll back to version 1" in page.text
    there.promote(3)
    there.promote(2)

    assert "moved 'live' to version 3" in visitor.submit(page, "rollback", 409, reason="Bad").text
    assert here.decide()["version"] == 2


def test_an_old_page_cannot_promote_what_was_rolled_back(here, there, keys, visitor):
    page = visitor.open(f"/console/models/{here.name}/compare?version=2")
    there.promote(2)
    body_of(act(there, "rollback", keys["pat"], reason="Too lax"))

    assert "pat rolled back to version 1" in visitor.submit(page, "promote", 409).text
    visitor.submit(page, "rollout", 409)
    assert (here.decide()["version"], state(here)["rollout"]) == (1, None)


def test_every_act_on_a_model_can_name_the_last_change(here, there):
    here.publish(loan_model(5.5))
    acts = [
        ("PUT", "aliases/challenger", {"version": 2}),
        ("DELETE", "aliases/challenger", None),
        ("PUT", "rollout", {"version": 2, "share": 0.5}),
        ("DELETE", "rollout", None),
        ("PUT", "aliases/live", {"version": 2}),
        ("POST", "rollback", {}),
        ("POST", "suspend", {}),
        ("POST", "resume", {}),
        ("PUT", "approval", {"required": True}),
        ("PUT", "approval", {"required": False}),
        ("DELETE", "versions/3", None),
    ]
    earlier = 0
    for method, path, body in acts:
        seen = state(here)["last_change"]

        def send(last_change, method=method, path=f"{there.path}/{path}", body=body):
            named = {"last_change": last_change}
            how = {"params": named} if body is None else {"json": body | named}
            return there.api.request(method, path, **how)

        if path != "versions/3":  # it changes where a rollback goes, but has nothing to undo
            problem = refusal(send(earlier), 409, "stale_view")
            assert problem["changes"][-1]["seq"] == problem["last_change"] == seen
            assert refusal(send(seen + 1), 409, "stale_view")["changes"] == []
        assert send(seen).is_success, path
        assert state(here)["last_change"] > seen
        earlier = seen


def test_a_second_reason_to_suspend_is_recorded(here, there, keys):
    body_of(act(here, "suspend", reason="Bad feed"))
    for _ in range(2):
        found = body_of(act(there, "suspend", keys["pat"], reason="Court order"))
    events = here.events(kind="model.suspended")
    assert [event["details"]["reason"] for event in events] == ["Bad feed", "Court order"]
    assert found["suspension_reason"] == "Court order"
    assert body_of(act(here, "suspend"))["suspension_reason"] == "Court order"
