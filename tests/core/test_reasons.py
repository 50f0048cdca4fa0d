"""Reasons are facts about the row that counted against it, and follow each feature's trend."""

from dataclasses import replace
from functools import cache

import numpy as np
import orjson
import polars as pl
import pytest

from tests.core.handmade import Split, category, handmade, number
from tests.core.trained import KINDS, probes, trained
from tests.core.truth import assert_reasons_are_true
from whytree import BoostingClassifier, ForestClassifier, TreeClassifier
from whytree.core.data.features import Feature
from whytree.core.errors import ModelFileError, PolicyError
from whytree.core.explain.account import account, applicant_account
from whytree.core.explain.notices import with_explanation_notices
from whytree.core.model import artifact
from whytree.core.model.adversity import adversity_of
from whytree.core.model.names import protected_characteristic
from whytree.core.model.policy import Policy
from whytree.core.model.profiles import Profile

HIGH, LOW, MISSING = ({"code": code, "text": f"Text {code}"} for code in "HLM")


def bands(approve, review=None):
    middle = [{"up_to": review, "decision": "review"}] if review else []
    listed = [{"up_to": approve, "decision": "approve"}, *middle, {"decision": "decline"}]
    return {"adverse_class": "bad", "bands": listed}


def told(model, **row):
    answer = model.decide(row)
    assert_reasons_are_true(model, row, answer)
    assert model.pipeline.decide_json(row)[0] == orjson.dumps(answer)
    return [(reason.code, reason.text) for reason in answer.reasons]


def by_dti(**policy):
    root = Split("dti", 44, [(5, 95), Split("dti", 45, [(60, 20), (8, 2)], 0)], missing=1)
    return handmade([number("dti", has_missing=True)], root, policy=bands(0.2) | policy)


def with_pocket(**policy):
    """Risk falls with income, but for a pocket of a few high earners. Late payments raise it."""
    rich = Split("income", 90, [Split("late", 1.5, [(5, 95), (6, 14)]), (6, 4)])
    root = Split("income", 30, [(60, 40), rich])
    return handmade([number("income"), number("late", 0, 9)], root, policy=bands(0.2) | policy)


def test_a_missing_value_is_told_as_not_given_and_never_as_too_high():
    assert told(by_dti(), dti=None) == [(None, "dti was not given")]
    assert told(by_dti(), dti=44.5) == [(None, "dti is 44.5, which is too high")]
    one = by_dti(reason_codes={"dti": HIGH})
    assert told(one, dti=None) == [(None, "dti was not given")]
    assert told(one, dti=44.5) == [("H", "Text H")]
    assert told(by_dti(reason_codes={"dti": {"missing": MISSING}}), dti=None) == [("M", "Text M")]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (1.588235294117647, "just over 1.588"),
        (1.2999999523162842, "just under 1.3"),
        (1.00000001, "just over 1"),
        (116.6327333, "just over 116.63"),
        (123456.78, "123456.78"),
        (1.0625, "1.0625"),
    ],
)
def test_a_long_fraction_is_told_briefly_and_truly(value, said):
    model = handmade([number("index", 0, 2e5)], Split("index", 1, [(1, 9), (9, 1)]))
    model = model.with_policy(Policy(**bands(0.2)))
    assert told(model, index=value) == [(None, f"index is {said}, which is too high")]


def test_a_flag_is_not_too_high():
    root = Split("unverified", 0.5, [(1, 9), (9, 1)])
    model = handmade([number("unverified", 0, 1)], root, policy=bands(0.2))
    assert told(model, unverified=1) == [(None, "unverified is 1")]
    assert told(model, unverified=0.7) == [(None, "unverified is 0.7, which is too high")]


@pytest.mark.parametrize(
    ("operator", "operand", "value", "text"),
    [
        (">", 50000, 53700, "x is 53700, which is above 50000"),
        (">=", 4, 4, "x is 4"),
        ("<=", "2020-01-01", "2019-05-01", "x is 2019-05-01, which is before 2020-01-01"),
        ("in", ["fax", "post"], "fax", "x is fax"),
        ("not in", ["web"], "fax", "x is fax"),
        ("missing", None, None, "x was not given"),
    ],
)
def test_a_rule_without_a_text_states_the_rows_own_fact(operator, operand, value, text):
    when = [{"feature": "x", "operator": operator, "operand": operand}]
    rules = [{"name": "r", "when": when, "decision": "decline"}]
    model = with_pocket(rules=rules, inputs={"x": "number"} if value is None else {})
    assert told(model, income=50, late=0, x=value) == [(None, text)]


def test_having_a_value_is_no_reason():
    present = Split("debt", 50, [(10, 90), (40, 10)])
    root = Split("reports", np.inf, [present, (1, 99)], missing=1)
    features = [number("reports", has_missing=True), number("debt")]
    model = handmade(features, root, policy=bands(0.05))
    assert told(model, reports=0, debt=70) == [(None, "debt is 70, which is too high")]
    ((_, text),) = told(model, reports=0, debt=10)
    assert "reports" not in text


def test_a_text_is_used_only_for_the_direction_that_it_was_written_for():
    root = Split("amount", 11150, [(12, 8), Split("amount", 40000, [(5, 95), (70, 30)])])

    def model(codes, **policy):
        policy |= bands(0.2) | {"reason_codes": {"amount": codes}}
        return handmade([number("amount", 0, 90000)], root, policy=policy)

    assert told(model({"high": HIGH, "low": LOW}), amount=1100) == [("L", "Text L")]
    assert told(model({"high": HIGH, "low": LOW}), amount=50000) == [("H", "Text H")]
    assert told(model(HIGH), amount=50000) == [("H", "Text H")]
    assert told(model(HIGH), amount=1100)[0][0] is None
    # Even where low is adverse on the whole, a text that says "too high" is not bent to fit.
    spelled = model({"code": "H", "text": "Amount too high"}, directions={"amount": "low"})
    assert told(spelled, amount=1100) == [(None, "amount is 1100, which is too low")]
    for text in ("Loan too high", "Excessive loan"):
        renamed = model({"code": "H", "text": text}, directions={"amount": "low"})
        assert told(renamed, amount=1100) == [(None, "amount is 1100, which is too low")]
        notice = with_explanation_notices(renamed, [])[0]
        assert (notice.code, notice.feature) == ("unused_reason_code", "amount")


def test_a_decline_that_is_better_than_the_average_has_a_reason():
    safe = Split("late", 0.5, [(2, 98), (10, 90)])
    root = Split("debt", 50, [safe, (72, 28)])  # the average is 0.28
    model = handmade([number("debt"), number("late")], root, policy=bands(0.03))
    assert told(model, debt=10, late=1) == [(None, "late is 1, which is too high")]
    assert told(model, debt=10, late=0) == []
    (reason,) = model.with_policy(Policy(**bands(0.01))).decide({"debt": 1, "late": 0}).reasons
    assert (reason.feature, reason.direction) == (None, None)  # nobody passes, or does better


def test_effects_are_measured_against_those_who_just_pass():
    """Against the average, debt would come first. But those who just pass have that debt too."""
    root = Split("debt", 50, [(0, 100), Split("late", 0.5, [(45, 55), (55, 45)])])
    model = handmade([number("debt"), number("late")], root, policy=bands(0.5))
    (reason,) = model.decide({"debt": 60, "late": 1}).reasons
    assert (reason.feature, reason.effect) == ("late", pytest.approx(0.1))
    strict = model.with_policy(Policy(**bands(0.1))).decide({"debt": 60, "late": 1}).reasons
    assert [(each.feature, each.effect) for each in strict] == [
        ("debt", pytest.approx(0.5)),
        ("late", pytest.approx(0.05)),
    ]


LEVELS = ("resuscitate", "emergent", "urgent", "standard", "minor")


def triage(**policy):
    leaves = [tuple(20 if at == level else 1 for at in range(5)) for level in range(5)]
    root = leaves[0]
    for level, pulse in zip((1, 2, 3, 4), (140, 120, 100, 80), strict=True):
        root = Split("pulse", pulse, [leaves[level], root])
    return handmade([number("pulse", 40, 200)], root, LEVELS, policy)


def test_costs_without_an_adverse_class_give_reasons_for_the_more_urgent_decision():
    costs = {
        actual: {LEVELS[given]: max(3 * (given - at), at - given) for given in (2, 0, 4, 1, 3)}
        for at, actual in enumerate(LEVELS)
    }
    for model in (triage(costs=costs), triage(class_order=LEVELS[::-1])):
        assert tuple(model.adversity.ranks) == LEVELS[::-1]
        assert told(model, pulse=70) == []
        for pulse in (90, 110, 130, 150):
            assert told(model, pulse=pulse) == [(None, f"pulse is {pulse}, which is too high")]


def test_several_adverse_classes_are_explained_together():
    model = triage(adverse_classes=LEVELS[:2], bands=bands(0.5)["bands"])
    assert [bool(told(model, pulse=pulse)) for pulse in (110, 130, 150)] == [False, True, True]
    assert "probability of resuscitate or emergent" in account(model, model.decide({"pulse": 130}))


@pytest.mark.parametrize("adverse", [{}, {"adverse_class": "bad"}])
def test_decisions_are_ordered_by_their_costs(adverse):
    costs = {"bad": {"no": 0, "yes": 5, "ask": 1}, "good": {"no": 1, "yes": 0, "ask": 0.3}}
    adversity = adversity_of(Policy(costs=costs, **adverse), ("bad", "good"))
    assert (list(adversity.ranks), adversity.weights.tolist()) == (["yes", "ask", "no"], [1, 0])


def test_a_step_against_the_trend_is_no_reason_and_the_owner_is_told():
    model = with_pocket(reason_codes={"income": {"code": "L", "text": "Low income"}})
    assert told(model, income=20, late=0) == [("L", "Low income")]
    (reason,) = model.decide({"income": 95, "late": 0}).reasons
    assert (reason.code, reason.against_trend) == (None, True)
    assert reason.text == "income is 95, which is no fault in itself but counted here"
    (notice,) = with_explanation_notices(model, [])
    assert (notice.code, notice.feature) == ("against_trend", "income")
    assert "at node 2," in notice.message
    assert "end at node 4," in notice.message
    both = with_pocket(directions={"income": "both"})
    assert told(both, income=95, late=0) == [(None, "income is 95, which is too high")]
    assert with_explanation_notices(both, [notice]) == []


def test_a_value_among_the_best_is_too_low_only_as_the_first_reason():
    shares = tuple((risk, 1 - risk) for risk in np.linspace(0.6, 0.1, 10).tolist())
    deciles = Profile((100.0,) * 10, shares, tuple(range(0, 100, 10)), ((0.0, 100.0),))
    sides = [Split("income", 97, leaves) for leaves in ([(25, 75), (0, 50)], [(95, 5), (35, 15)])]
    model = handmade([number("income"), number("late")], Split("late", 0.5, sides))
    model = replace(model.with_policy(Policy(**bands(0.2))), profiles={"income": deciles})
    assert [len(told(model, income=income, late=1)) for income in (50, 95)] == [2, 1]
    assert told(model, income=95, late=0) == [(None, "income is 95, which is too low")]


def test_a_clear_trend_that_the_tree_goes_against_suggests_a_constraint():
    falling = Profile((100.0, 100.0), ((0.6, 0.4), (0.1, 0.9)), (0.0, 31.0), ((0.0, 100.0),))
    model = replace(with_pocket(), profiles={"income": falling})
    (notice,) = with_explanation_notices(model, [])
    assert notice.message.endswith('{"of_class": "bad", "lowers": ["income"]}.')
    (notice,) = with_explanation_notices(model.with_policy(None), [])
    assert notice.message.endswith('{"of_class": "good", "raises": ["income"]}.')


def test_a_category_is_a_reason_only_if_it_is_worse_on_the_whole():
    low = Split("job", [["clerk"], ["none", "judge"]], [(5, 95), (30, 20)])
    high = Split("job", [["judge"], ["none", "clerk"]], [(10, 190), (190, 10)])
    features = [category("job", "clerk", "judge", "none"), number("debt")]
    model = handmade(features, Split("debt", 50, [low, high]), policy=bands(0.2))
    assert told(model, job="none", debt=10) == [(None, "job is none")]
    assert model.decide({"job": "judge", "debt": 10}).reasons[0].against_trend


def test_a_date_is_too_late_or_too_early():
    opened = Feature("opened", "date", (), False, 0.0, 999.0)
    model = handmade([opened], Split("opened", "1971-01-01", [(1, 9), (9, 1)]), policy=bands(0.2))
    assert told(model, opened="1972-01-01") == [(None, "opened is 1972-01-01, which is too late")]


def test_a_fallback_gives_its_cause_and_not_the_score():
    model = with_pocket()
    assert told(model, income=50, late=None) == [(None, "late was not given")]
    income = replace(number("income"), bounds=(0.0, 1000.0))
    bounded = replace(model, schema=replace(model.schema, features=(income, number("late", 0, 9))))
    text = "income is -9, which is outside the expected range"
    assert told(bounded, income=-9, late=0) == [(None, text)]
    assert told(with_pocket(on_fallback="approve"), income=50, late=None) == []


def test_a_rule_comes_first_and_one_that_approves_stands_alone():
    rules = [
        {"name": name, "when": [when], "decision": decision, "code": name, "text": f"Is {name}"}
        for name, decision, when in (
            ("minor", "decline", {"feature": "years", "operator": "<", "operand": 18}),
            ("staff", "approve", {"feature": "late", "operator": ">", "operand": 8}),
        )
    ]
    model, poor = with_pocket(rules=rules), (None, "income is 20, which is too low")
    assert told(model, income=20, late=0, years=17) == [("minor", "Is minor"), poor]
    assert told(model, income=50, late=0, years=17) == [("minor", "Is minor")]
    assert told(model, income=20, late=9, years=30) == [("staff", "Is staff")]
    assert told(model, income=20, late=0, years=None) == [(None, "years was not given")]
    answer = model.decide({"income": 50, "late": 0, "years": 17})
    assert (answer.reasons[0].value, answer.reasons[0].direction) == (17, "low")
    assert "band for approve: at most 0.2. The rule minor decided" in account(model, answer)
    approved = model.decide({"income": 20, "late": 9, "years": 30})
    assert applicant_account(model, approved) == "The decision is approve."


@pytest.mark.parametrize("seed", [1, 2, 4, 5])
@pytest.mark.parametrize("kind", KINDS)
def test_reasons_are_true_at_every_edge_of_every_kind_of_tree(kind, seed):
    model, rows = trained(kind, seed)
    for row in probes(model, rows)[::2]:
        assert_reasons_are_true(model, row, model.decide(row))


@cache
def loans(rows=1500):
    """Debt raises the risk, income lowers it, and a temperature is adverse at both ends."""
    random = np.random.default_rng(0)
    debt, income, heat = random.integers(0, 100, (3, rows))
    odds = np.exp((debt - income) / 25 + np.abs(heat - 50) / 10 - 3.5)
    y = np.where(random.random(rows) < odds / (1 + odds), "bad", "good")
    return pl.DataFrame({"debt": debt, "income": income, "heat": heat}), y


@pytest.mark.parametrize("approve", [0.03, 0.6])
@pytest.mark.parametrize(
    "estimator",
    [
        TreeClassifier(pruning="none"),
        ForestClassifier(n_estimators=8),
        BoostingClassifier(n_estimators=30),
    ],
)
def test_a_noisy_models_reasons_follow_the_true_trends(estimator, approve):
    X, y = loans()
    model, found = estimator.set_params(policy=bands(approve)).fit(X, y).model_, set()
    for row in X[:150].iter_rows(named=True):
        assert_reasons_are_true(model, row, answer := model.decide(row))
        for reason in answer.reasons:
            if reason.direction and "against_trend" not in reason:
                found.add((reason.feature, reason.direction))
                if reason.feature == "heat" and abs(reason.value - 50) > 15:
                    assert (reason.value > 50) == (reason.direction == "high")
    assert found == {("debt", "high"), ("income", "low"), ("heat", "high"), ("heat", "low")}


def test_profiles_of_a_sampled_table_do_not_depend_on_its_order_and_are_checked_on_loading():
    (X, y), order = loans(12_000), np.random.default_rng(1).permutation(12_000)
    weights, tree = 1 + X["heat"].to_numpy() / 7, TreeClassifier(pruning="none", max_depth=3)
    model = tree.fit(X, y, sample_weight=weights).model_
    assert (
        tree.fit(X[order], y[order], sample_weight=weights[order]).model_.profiles == model.profiles
    )
    assert artifact.loads(artifact.dumps(model)).profiles == model.profiles
    short = model.profiles["debt"]._replace(rows=(1.0,))
    with pytest.raises(ModelFileError, match="profile of 'debt'"):
        artifact.loads(artifact.dumps(replace(model, profiles={"debt": short})))


def test_codes_and_directions_are_stored_and_must_fit_their_feature():
    model = by_dti(reason_codes={"dti": {"high": HIGH}}, directions={"dti": "high"})
    assert artifact.loads(artifact.dumps(model)).policy == model.policy
    with pytest.raises(PolicyError, match="code for category would never be used"):
        by_dti(reason_codes={"dti": {"category": HIGH}})
    with pytest.raises(PolicyError, match="'dit', which is not a feature"):
        by_dti(directions={"dit": "low"})
    with pytest.raises(PolicyError, match="no order"):
        handmade([category("job", "a")], (1, 1), policy={"directions": {"job": "low"}})


def test_the_account_says_why_a_probability_differs_from_the_counts():
    root = Split("debt", 50, [(9, 27), (55, 9)])
    model = handmade([number("debt")], root, policy=bands(0.4), shrinkage=70.0)
    assert (
        "Of the 36 training rows that came the same way, 9 were bad. The probability is 0.411 and "
        "not 0.25 because a group's own rows are limited evidence, so shrinkage pulls it toward"
    ) in account(model, model.decide({"debt": 10}))
    unshrunk = replace(model, shrinkage=0.0)
    assert "because" not in account(unshrunk, unshrunk.decide({"debt": 10}))


def test_an_approval_is_told_as_one():
    model = with_pocket(bands=bands(0.32)["bands"])
    answer = model.decide({"income": 50, "late": 3})  # its last step was adverse
    assert (answer.decision, answer.reasons) == ("approve", [])
    assert account(model, answer).endswith("What counted for it, most first: income was 50.")


def test_the_applicants_account_has_only_the_standing_decision_and_its_reasons():
    model = with_pocket()
    answer = model.decide({"income": 50, "late": 3})
    assert applicant_account(model, answer) == (
        "The decision is decline. The main reason: late is 3, which is too high."
    )
    case = answer | {"overrides": [{"decision": "approve", "actor": "ann", "reason": "Payslips"}]}
    assert account(model, case).endswith("Overridden to approve by ann: Payslips.")
    assert applicant_account(model, case) == (
        "The decision is approve. A person reviewed the case, and made this decision."
    )


def test_protected_names_are_matched_by_word():
    protected = "age AgeYears applicant.AGE age2 DOB date_of_birth Sex personal_status race"
    more = "foreign_worker marital-status MaritalStatus native-country religion is_male"
    others = "mortgage page_views CLAGE average wage trace Essex white_blood_cells status manager"
    assert all(map(protected_characteristic, f"{protected} {more}".split()))
    assert not any(map(protected_characteristic, others.split()))
