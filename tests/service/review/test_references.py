"""What a reference stands for: one real case, however it was spaced, with all its history."""

from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED, REVIEWED, ids
from tests.support.api import body_of, refusal


def report(desk, *pairs):
    outcomes = [{"reference": reference, "value": value} for reference, value in pairs]
    summary = body_of(desk.api.post(f"{desk.path}/outcomes", json={"outcomes": outcomes}))
    return summary["recorded"], [error["code"] for error in summary["errors"]]


def outcomes(desk):
    return [each["outcome"] and each["outcome"]["value"] for each in desk.search()]


def test_a_trial_takes_no_outcome_and_enters_no_queue(here, there):
    here.promote(2, "challenger")
    rows, references = [REVIEWED, {"debt": 90, "home": "own"}], ["a", "b"]
    real = here.decide_all(rows, references=references)
    trials = there.decide_all(rows, references=references, version="challenger")
    trials.append(there.decide(REVIEWED, reference="c", version=1))
    body_of(there.override(trials[0], to="review"), 201)

    assert [trial["decision"] for trial in trials] == ["approve", "review", "review"]
    assert report(there, ("a", "good"), ("b", "bad"), ("c", "bad")) == (2, ["decision_not_found"])
    assert outcomes(here) == ["good", "bad", None, None, None]
    assert [each["traffic"] for each in here.search()] == ["live"] * 2 + ["trial"] * 3
    assert ids(body_of(here.api.get(f"/v1/reviews?model={here.name}"))["items"]) == ids(real)


def test_a_reference_that_could_mean_two_cases_is_refused(here, there):
    here.decide_all([APPROVED, DECLINED], references=["two-loans"] * 2)
    here.decide_all([APPROVED] * 2, references=["two-ids"] * 2, metadata=[{"n": 1}, {"n": 2}])
    here.decide_all([APPROVED] * 2, references=["resent"] * 2)
    ambiguous = ["ambiguous_reference"] * 2

    assert report(there, ("two-loans", "good"), ("two-loans", "bad")) == (0, ambiguous)
    assert report(there, ("two-loans", "good"), ("two-ids", "good")) == (0, ambiguous)
    assert report(there, ("resent", "good"), ("resent ", "bad")) == (0, ambiguous)
    assert report(there, ("resent", "good")) == (1, [])
    assert outcomes(here) == [None] * 5 + ["good"]


def test_blanks_around_a_reference_hide_nothing(here, there):
    spellings = ["A-1 ", " A-1", "A-1\u00a0", "\ufeffA-1"]
    decisions = here.decide_all([APPROVED] * 5, references=[*spellings, "A- 1"])
    assert [each["reference"] for each in there.search(reference="A-1")] == spellings
    hold = body_of(here.api.post("/v1/holds", json={"reference": "A-1 ", "reason": "Suit"}), 201)
    erasure = {"reference": "A-1", "model": here.name}
    refusal(there.api.post("/v1/erasures", json=erasure), 409, "legal_hold")
    here.api.delete(f"/v1/holds/{hold['id']}")
    assert body_of(there.api.post("/v1/erasures", json=erasure))["ids"] == ids(decisions[:4])


def test_the_events_of_a_reference_are_its_whole_history(here, there):
    name = f"{here.name}-case"
    _, case, other = here.decide_all([REFUSED, REVIEWED, REVIEWED], references=[name, name, "no"])
    overrides = [body_of(here.override(each), 201) for each in (case, other)]
    report(here, (name, "good"), ("no", "good"))
    hold = body_of(here.api.post("/v1/holds", json={"decision_id": case["id"], "reason": "?"}), 201)
    here.api.delete(f"/v1/holds/{hold['id']}")

    history = there.events(reference=name)
    kinds = ["refusal", "decision", "override", "outcome", "hold.placed", "hold.released"]
    assert [event["kind"] for event in history] == kinds
    assert ids(there.events(reference=name, kind="override")) == ids(overrides[:1])
    page = there.events(reference=name, order="newest", cursor=history[4]["seq"], limit=3)
    assert page == history[3:0:-1]
