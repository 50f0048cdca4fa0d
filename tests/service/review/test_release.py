"""Rollouts and approvals. One replica changes them, and the other decides."""

from hashlib import sha256

import pytest

from tests.core.handmade import Split, handmade, number
from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import (
    DECLINED,
    FALLBACK,
    REFUSED,
    REVIEWED,
    Desk,
    debt_only,
    ids,
    loan_model,
    retry,
)
from tests.service.training.test_schedules import Weekly
from tests.support.api import body_of, refusal
from whytree.service.registry.catalog import Catalog
from whytree.service.registry.inputs import RECENT_DECISIONS

REFERENCES = [f"case-{at}" for at in range(100)]


def put(desk, what, headers=None, **body):
    return desk.api.put(f"{desk.path}/{what}", json=body, headers=headers)


def post(desk, what, headers=None, **body):
    return desk.api.post(f"{desk.path}/{what}", json=body, headers=headers)


def approve(desk, version, headers):
    return post(desk, f"versions/{version}/approvals", headers, reason="Checked")


def versions(desk, references=REFERENCES):
    decided = desk.decide_all([DECLINED] * len(references), references=references)
    return [each["version"] for each in decided]


def as_documented(model, version, share):
    digests = (sha256(f"{model}\0{version}\0{each}".encode()).hexdigest() for each in REFERENCES)
    return [version if int(digest[:12], 16) < share * 2**48 else 1 for digest in digests]


def test_a_reference_goes_the_same_way_on_every_replica_and_by_every_route(here, there):
    assert set(versions(there)) == {1}  # which it now remembers
    for share in (0.2, 0.6):
        body_of(put(here, "rollout", version=2, share=share))
        expected = as_documented(here.name, 2, share)
        assert versions(there) == versions(here, [f"{r} " for r in REFERENCES]) == expected
    assert [there.decide(reference=each)["version"] for each in REFERENCES[:5]] == expected[:5]
    assert 25 < versions(there, [None] * 100).count(2) < 95
    assert there.decide(reference=REFERENCES[expected.index(2)], version=1)["version"] == 1

    columns = {"debt": ["60"] * 100, "home": ["rent"] * 100, "_reference": REFERENCES}
    inputs = [
        {"name": name, "shape": [100], "datatype": "BYTES", "data": data}
        for name, data in columns.items()
    ]
    answer = body_of(there.api.post(f"/v2/models/{here.name}/infer", json={"inputs": inputs}))
    (decisions,) = (each["data"] for each in answer["outputs"] if each["name"] == "decision")
    assert decisions == [{1: "decline", 2: "approve"}[version] for version in expected]
    assert "model_version" not in answer


def test_a_rollouts_decisions_are_real_cases_and_say_what_they_are(here, there, monkeypatch):
    rollout = body_of(put(here, "rollout", version=2, share=1))
    rows, how = [{"debt": 90, "home": "own"}, REFUSED], {"references": ["a", "b"]}
    case, _ = first = there.decide_all(rows, retry("once"), **how)
    with monkeypatch.context() as patch:  # both stay in memory, though there is room for one
        patch.delattr(Catalog, "open")
        there.decide()

    assert (case["version"], here.get(case)["traffic"]) == (2, "rollout")
    (refused,) = here.events(kind="refusal")
    assert (refused["version"], refused["details"]["rollout"]) == (2, rollout["seq"])
    assert ids(body_of(here.api.get(f"/v1/reviews?model={here.name}"))["items"]) == ids([case])
    summary = body_of(post(here, "outcomes", outcomes=[{"reference": "a", "value": "bad"}]))
    assert summary["recorded"] == 1
    here.api.delete(f"{here.path}/rollout")
    assert here.decide_all(rows, retry("once"), **how) == first


@pytest.mark.parametrize(
    ("earlier", "act", "live", "cause"),
    [
        (None, lambda desk: desk.api.delete(f"{desk.path}/rollout"), 1, "request"),
        (None, lambda desk: (post(desk, "suspend"), post(desk, "resume")), 1, "suspension"),
        (None, lambda desk: body_of(post(desk, "rollback")), 1, "rollback"),
        (3, lambda desk: body_of(post(desk, "rollback")), 1, "rollback"),
        (None, lambda desk: desk.promote(2), 2, "promotion"),
    ],
)
def test_what_ends_a_rollout(here, there, earlier, act, live, cause):
    if earlier:
        here.publish(loan_model(5.5))
        here.promote(earlier)
    body_of(put(here, "rollout", version=2, share=1))
    assert there.decide()["version"] == 2
    act(here)

    decision = there.get(there.decide())
    assert (decision["version"], decision["traffic"]) == (live, "live")
    assert [event["details"]["cause"] for event in here.events(kind="rollout.ended")] == [cause]


def test_what_cannot_be_rolled_out(here):
    here.publish(
        handmade([number("debt")], Split("debt", 1.5, [(6, 5), (3, 9)]), classes=("a", "b"))
    )
    here.publish(handmade([number("age")], Split("age", 1.5, [(6, 5), (3, 9)])))
    for version, code in ((1, "already_live"), (3, "other_classes"), (4, "new_inputs")):
        refusal(put(here, "rollout", version=version, share=0.5), 409, code)
    for share in (0, 10, True):
        refusal(put(here, "rollout", version=2, share=share), 422, "invalid_request")
    body_of(put(here, "rollout", version=2, share=0.5))
    refusal(here.api.delete(f"{here.path}/versions/2"), 409, "version_in_use")
    post(here, "suspend")
    refusal(put(here, "rollout", version=2, share=0.5), 409, "model_suspended")


def test_a_long_trial_does_not_hide_what_callers_send(replicas):
    desk = Desk(replicas[0], debt_only())
    desk.publish(loan_model())
    desk.decide(DECLINED)
    desk.decide_all([{"debt": 1, "home": "own"}] * RECENT_DECISIONS, version=2)
    body_of(put(desk, "rollout", version=2, share=0.1))


def test_the_console_records_no_row_that_lacks_a_rollouts_inputs(replicas):
    desk = Desk(replicas[0], debt_only())
    desk.publish(loan_model())
    with Visitor(replicas[1]) as visitor:
        visitor.sign_in()
        page = visitor.submit(visitor.open(f"/console/models/{desk.name}/try"), "try")
        body_of(put(desk, "rollout", version=2, share=1, accept_new_inputs=True))
        assert "'home'" in visitor.submit(page, "decisions", 409).text
    assert desk.events(kind="refusal") == desk.search() == []


def test_monitoring_has_the_two_side_by_side_on_real_cases_since_the_start(here, there):
    here.decide(REVIEWED)
    body_of(put(here, "rollout", version=2, share=0.5))
    decided = there.decide_all([FALLBACK] * 100, references=REFERENCES)
    body_of(put(here, "rollout", version=2, share=0.6))
    there.decide_all([DECLINED, REFUSED], version=2)
    body_of(post(here, "outcomes", outcomes=[{"reference": r, "value": "bad"} for r in REFERENCES]))
    body_of(here.override(next(each for each in decided if each["version"] == 1)), 201)

    found = body_of(here.api.get(f"{here.path}/monitoring"))["rollout"]
    assert body_of(there.api.get(f"{here.path}/monitoring?version=2"))["rollout"] == found
    taken = as_documented(here.name, 2, 0.5).count(2)
    counts = [
        [side["version"], side["decisions"], side["outcomes"], side["mix"]["approve"]["count"]]
        + [side[name]["count"] for name in ("fallbacks", "refusals", "overrides")]
        for side in (found["live"], found["rollout"])
    ]
    rest = 100 - taken
    assert counts == [[1, rest, rest, 0, rest, 0, 1], [2, taken, taken, taken, 0, 0, 0]]


def test_a_version_takes_live_traffic_only_with_a_second_persons_approval(here, there, keys):
    pat = keys["pat"]
    body_of(put(here, "approval", pat, required=True))
    changed = body_of(post(here, "versions/1/policy", pat, policy=None), 201)
    for version in (2, changed["version"]):
        refusal(put(there, "aliases/live", version=version), 409, "approval_required")
        refusal(put(there, "rollout", version=version, share=0.1), 409, "approval_required")
    for key in (pat, here.api.key("promote", name="Pat ")):
        refusal(approve(there, 3, key), 403, "own_version")
    refusal(put(there, "approval", pat, required=False), 403, "missing_scope")
    here.promote(3, "challenger")
    refusal(approve(there, "challenger", None), 422, "number_required")

    given = body_of(approve(there, 3, None), 201)
    assert body_of(approve(here, 3, None), 201) == given
    assert body_of(here.api.get(f"{here.path}/versions/3/approvals"))["items"] == [given]
    (event,) = here.events(kind="version.approved")
    assert (event["version"], event["details"]["hash"]) == (3, changed["hash"])
    body_of(put(here, "rollout", pat, version=3, share=0.1))
    body_of(put(here, "aliases/live", pat, version=3))
    assert body_of(post(there, "rollback", pat))["version"] == 1
    body_of(put(there, "approval", required=False))
    here.promote(2)


def test_going_back_needs_no_approval_but_undoing_a_rollback_does(here):
    here.publish(loan_model(5.5))
    here.promote(2)
    here.promote(3)
    body_of(put(here, "approval", required=True))
    body_of(post(here, "rollback"))
    refusal(put(here, "aliases/live", version=3), 409, "approval_required")
    here.promote(1)


def test_a_small_change_by_another_does_not_let_an_author_approve_their_own_work(here, keys):
    author = here.api.key("promote", name="tests")  # of version 2
    body_of(post(here, "versions/2/policy", keys["pat"], policy=None), 201)
    assert refusal(approve(here, 3, author), 403, "own_version")["authors"] == ["pat", "tests"]
    body_of(approve(here, 2, keys["pat"]), 201)
    body_of(approve(here, 3, author), 201)


def test_a_job_and_a_schedule_wait_for_approval_too(here, keys, name):
    weekly, here.path = Weekly(here.api, name), f"/v1/models/{name}"
    body_of(put(here, "approval", required=True))
    body_of(weekly.save(keys["pat"], promote="always"))
    weekly.upload(1)
    for job in (weekly.run(), here.api.train(name, "retrain", promote="always")):
        promotion = job["result"]["promotion"]
        assert (promotion["promoted"], promotion["code"]) == (False, "approval_required")
    assert body_of(here.api.get(here.path))["aliases"] == {"live": 1}
    refusal(approve(here, 2, keys["pat"]), 403, "own_version")  # who saved the schedule
    refusal(approve(here, 3, None), 403, "own_version")
    body_of(approve(here, 2, None), 201)
    here.promote(2)


def test_the_console_approves_and_rolls_out(here, keys):
    home = f"/console/models/{here.name}"
    with Visitor(here.api) as visitor:
        visitor.sign_in(keys["pat"])
        page = visitor.submit(visitor.open(f"{home}/versions"), "approval")
        assert page.form("approval") is None  # only an admin lifts it
        page = visitor.open(f"{home}/compare?version=2")
        assert (page.form("promote"), page.form("rollout")) == (None, None)
        page = visitor.submit(page, "approvals", reason="Read the dossier")
        page = visitor.submit(page, "rollout", percent="7")
        assert body_of(here.api.get(here.path))["rollout"]["share"] == 0.07
        versions(here)
        assert "Version 2, at 7%" in visitor.open(f"{home}/monitoring").text
        assert visitor.submit(page, "rollout/end").form("rollout/end") is None
