"""Policies, reasons, support and the account of a decision."""

import json
import math
from dataclasses import replace

import pytest
from pydantic import ValidationError
from scipy.stats import binomtest

from tests.core.handmade import Split, category, handmade, number
from tests.core.trained import KINDS, probes, trained
from whytree.core.errors import PolicyError
from whytree.core.explain.account import account
from whytree.core.model.policy import Policy
from whytree.core.model.support import wilson_interval

BANDS = [
    {"up_to": 0.2, "decision": "approve"},
    {"up_to": 0.5, "decision": "review"},
    {"decision": "decline"},
]
COSTS = {"urgent": {"urgent": 0, "routine": 9}, "routine": {"urgent": 1, "routine": 0}}
APPLICANT = {"debt": 0.6, "income": 80, "late": 3}


def applicants(**policy):
    """20 of 100 are bad. High debt: 16 of 40. Then high income: 9 of 30. Then late: 7 of 10."""
    late = Split("late", 0.5, [(2, 18), (7, 3)], missing=1)
    root = Split("debt", 0.4, [(4, 56), Split("income", 50, [(7, 3), late])])
    features = [number("debt", 0, 1), number("income"), number("late", 0, 9, has_missing=True)]
    return handmade(features, root, policy={"adverse_class": "bad", **policy})


def one_leaf(counts, classes=("bad", "good"), **policy):
    return handmade([number("x")], counts, classes, policy or None)


def test_there_are_at_most_four_reasons_and_none_without_an_adverse_class():
    node = (1, 0)
    for name in "fedcba":
        node = Split(name, 50, [(0, 1), node])
    model = handmade([number(name) for name in "abcdef"], node, policy={"adverse_class": "bad"})
    row = dict.fromkeys("abcdef", 99)
    assert [reason.feature for reason in model.decide(row).reasons] == list("fedc")
    assert model.with_policy(None).decide(row).reasons == []


def test_reasons_follow_a_regressions_adverse_direction():
    root = Split("x", 50, [(5, 10.0), (5, 30.0)])
    model = handmade([number("x")], root, None, {"adverse_direction": "low"})
    assert [reason.effect for reason in model.decide({"x": 1}).reasons] == [10]
    assert model.decide({"x": 99}).reasons == []


@pytest.mark.parametrize(
    ("counts", "decision"), [((8, 2), "urgent"), ((19, 1), "routine"), ((9, 1), "review")]
)
def test_the_lowest_expected_cost_wins_and_a_tie_goes_to_review(counts, decision):
    answer = one_leaf(counts, ("routine", "urgent"), costs=COSTS).decide({"x": 1})
    assert (answer.prediction, answer.decision) == ("routine", decision)


@pytest.mark.parametrize(
    ("bad", "decision"),
    [(0, "approve"), (200, "approve"), (201, "review"), (500, "review"), (501, "decline")],
)
def test_band_limits_are_inclusive(bad, decision):
    model = one_leaf((bad, 1000 - bad), adverse_class="bad", bands=BANDS)
    assert model.decide({"x": 1}).decision == decision


def test_bands_cut_a_regressions_value_and_the_shrunk_probability():
    bands = [{"up_to": -2.5, "decision": "cold"}, {"decision": "warm"}]
    decisions = [one_leaf((4, x), None, bands=bands).decide({"x": 1}).decision for x in (-2.5, -2)]
    assert decisions == ["cold", "warm"]
    root, policy = Split("x", 50, [(0, 2), (8, 0)]), {"adverse_class": "bad", "bands": BANDS}
    answer = handmade([number("x")], root, policy=policy, shrinkage=10.0).decide({"x": 1})
    assert (answer.probabilities["bad"], answer.decision) == (pytest.approx(0.4), "review")
    assert answer.leaf.counts == {"bad": 0, "good": 2}


def test_a_fallback_is_never_approved():
    row = {**APPLICANT, "debt": None}
    assert applicants(bands=BANDS).decide(row).decision == "review"
    assert applicants(bands=BANDS, on_fallback="refer").decide(row).decision == "refer"
    assert applicants().with_policy(None).decide(row).decision == "review"


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"bands": BANDS[:2]}, "gap"),
        ({"bands": []}, "gap"),
        ({"bands": [BANDS[1], BANDS[0], BANDS[2]]}, "above the one before"),
        ({"bands": [BANDS[0], BANDS[0], BANDS[2]]}, "above the one before"),
        ({"bands": [BANDS[2], BANDS[2]]}, "needs an up_to"),
        ({"bands": [{"up_to": math.nan, "decision": "a"}, BANDS[2]]}, "finite"),
        ({"bands": BANDS, "costs": COSTS}, "not both"),
        ({"costs": {"bad": {"a": 1, "b": 0}, "good": {"a": 0}}}, "same two or more"),
        ({"adverse": "bad"}, "Extra inputs"),
    ],
)
def test_an_incomplete_policy_is_refused(policy, complaint):
    with pytest.raises((ValidationError, PolicyError), match=complaint):
        Policy(**policy)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"adverse_class": "Bad"}, "'Bad' is not a class"),
        ({"costs": COSTS}, "'urgent' is not a class"),
        ({"costs": {"bad": {"a": 1, "b": 0}}}, "no entry for the class 'good'"),
        ({"bands": BANDS}, "name that class"),
        ({"adverse_class": "bad", "bands": [{"up_to": 20, "decision": "a"}, BANDS[2]]}, "below 1"),
        ({"adverse_direction": "high"}, "for a regression"),
        ({"fixed_features": ["incme"]}, "Did you mean 'income'"),
        ({"reason_codes": {"age": {"code": "R1"}}}, "'age', which is not a feature"),
    ],
)
def test_a_policy_that_does_not_fit_the_model_is_refused(policy, complaint):
    with pytest.raises(PolicyError, match=complaint):
        applicants().with_policy(Policy(**policy))


def test_a_regression_refuses_classes():
    with pytest.raises(PolicyError, match="no classes"):
        one_leaf((4, 1.0), None, adverse_class="bad")


@pytest.mark.parametrize("rule", [{"bands": BANDS}, {"costs": COSTS}])
def test_class_weight_is_refused_with_bands_or_costs(rule):
    model = replace(one_leaf((1, 1), ("routine", "urgent")), params={"class_weight": "balanced"})
    assert model.with_policy(Policy(adverse_class="urgent")).decide({"x": 1}).decision == "urgent"
    with pytest.raises(PolicyError, match=r"class_weight.*policy's costs"):
        model.with_policy(Policy(adverse_class="urgent", **rule))


def test_three_of_three_has_a_wilson_lower_bound_of_0_4385():
    leaf = one_leaf((3, 0)).decide({"x": 1}).leaf
    assert leaf.observed_interval == [pytest.approx(0.4385, abs=5e-5), 1]


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (0, 7), (1, 2), (140, 237), (999, 1000)])
def test_the_interval_is_scipys(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert wilson_interval(hits, trials) == pytest.approx(list(expected))


def test_the_account_of_a_decline():
    model = applicants(bands=BANDS, reason_codes={"late": {"missing": {"code": "R07"}}})
    assert account(model, model.decide({**APPLICANT, "late": None})) == (
        "The decision was decline. The model predicted that risk is bad, with probability 0.7. "
        "The probability of bad, 0.7, is in the policy's band for decline: above 0.5. "
        "The tree found that debt was 0.6 (above 0.4), income was 80 (above 50) and late was "
        "missing. Of the 10 training rows that came the same way, 7 were bad. "
        "What counted against it, most first: late was not given (R07); "
        "debt is 0.6, which is too high."
    )


def test_the_account_of_costs_a_fallback_and_a_blend():
    model = one_leaf((8, 2), ("routine", "urgent"), costs=COSTS)
    assert "0.8 for urgent and 1.8 for routine" in account(model, model.decide({"x": 1}))
    features = [category("x", "a", "b", has_missing=True)]
    model = handmade(features, Split("x", [["a"], ["b"]], [(3, 0), (0, 2)]), blends=True)
    assert "no branch for this row's x" in account(model, model.decide({"x": "c"}))
    assert "blended 2 groups" in account(model, model.decide({"x": None}))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_decision_has_the_same_account(kind, seed):
    model, rows = trained(kind, seed)
    for answer in map(model.decide, probes(model, rows)[::3]):
        told = account(model, answer)
        assert told == account(model, json.loads(json.dumps(answer)))
        assert told.startswith(f"The decision was {answer.decision}.") == bool(answer.decision)
        assert all(f"{step.feature} was " in told for step in answer.path)
