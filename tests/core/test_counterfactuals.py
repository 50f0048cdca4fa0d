"""Counterfactuals are checked by applying them, and against a search of every cell of the tree."""

import json
import math
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest

from tests.core.handmade import Split, category, chain, handmade, number
from tests.core.trained import KINDS, as_read, edge_values, trained
from tests.core.truth import replayed
from whytree import TreeClassifier
from whytree.core.data.features import Feature
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.model.policy import Policy
from whytree.core.model.profiles import Profile

BAD, GOOD = (5, 0), (0, 5)


def size(model, row, changed):
    """(values made missing, features changed, distance), as the manual defines them."""
    blanked, distances = 0, []
    for feature in model.schema.features:
        old, new = row[feature.name], changed[feature.name]
        if old != new:
            blanked += new is None
            distances.append(1.0)
            if feature.is_ordered and None not in (old, new):
                gap = abs(feature.encode(new) - feature.encode(old))
                distances[-1] = gap / (feature.high - feature.low)
    return blanked, len(distances), sum(distances)


def smallest_by_brute_force(model, row):
    choices, policy = [], model.policy
    for position, feature in enumerate(model.schema.features):
        thresholds = sorted(set(model.tree.threshold[model.tree.feature == position]))
        values, own = edge_values(feature, thresholds), row[feature.name]
        if (side := policy.directions[feature.name]) != "both":
            values = [value for value in values if (value < own) == (side == "high")]
        choices.append({own, *([] if feature.name in policy.fixed_features else values)})
    smallest = {}
    for values in product(*choices):
        changed = dict(zip(row, values, strict=True))
        if not (answer := model.decide(changed)).fallback:
            found = size(model, row, changed)
            smallest[answer.decision] = min(found, smallest.get(answer.decision, found))
    order = ["pass", "ask", "stop"] if policy.costs else ["approve", "it's <close>", "review"]
    current = model.decide(row).decision
    better = order[: order.index(current)] if current in order else order
    worthwhile = {}
    for decision in filter(smallest.__contains__, better):
        if all(smallest[decision] < size for size in worthwhile.values()):
            worthwhile[decision] = smallest[decision]
    return worthwhile


def applied(row, entry):
    return {**row, **{change["feature"]: change["to"] for change in entry["changes"]}}


@pytest.mark.parametrize(
    ("seed", "columns"), [(1, (0, 2, 4)), (8, (1, 3, 5)), (4, (2, 3, 6)), (5, (0, 1, 4))]
)
@pytest.mark.parametrize("kind", KINDS)
def test_each_gives_its_decision_and_brute_force_finds_none_smaller(kind, seed, columns):
    model, rows = trained(kind, seed, columns, rows=50)
    model = replace(model, profiles={})  # so that any value in the training range will do
    names = list(model.schema.positions)
    rows.sort(key=lambda row: model.decide(row).decision in ("approve", "pass"))
    rows = [as_read(model, row) for row in rows[:6]]
    rows += [{**row, name: None} for row, name in zip(rows, names, strict=False)]
    # A date that must pass a threshold goes a whole day past it.
    slack = sum(1 / (f.high - f.low) for f in model.schema.features if f.kind == "date") + 1e-9
    checked = 0
    for at, row in enumerate(rows):
        fixed = names[at % 3 : at % 3 + 1] if at % 2 else []
        directions = dict.fromkeys(names, "both")
        for feature in model.schema.features:
            if feature.is_ordered and row[feature.name] is not None:
                directions[feature.name] = ("both", "high", "low")[at % 3]
        changes = {"fixed_features": fixed, "directions": directions}
        model = model.with_policy(Policy(**dict(model.policy) | changes))
        entries, smallest = counterfactuals(model, row), smallest_by_brute_force(model, row)
        assert sorted(entry["decision"] for entry in entries) == sorted(smallest)
        for entry in entries:
            changed = applied(row, entry)
            answer, least = model.decide(changed), smallest[entry["decision"]]
            assert (answer.decision, answer.fallback) == (entry["decision"], False)
            assert all(changed[name] == row[name] for name in fixed)
            assert size(model, row, changed)[:2] == least[:2]
            assert least[2] - slack <= entry["distance"] <= least[2] + 1e-9
            checked += 1
    assert checked


def test_an_entry_names_the_condition_and_a_value():
    by_income = Split("income", 30000.5, [BAD, GOOD], missing=1)
    features = [number("months", 4, 72), number("income", 0, 100000, has_missing=True)]
    model = handmade(features, Split("months", 22.5, [GOOD, by_income]))
    (entry,) = json.loads(json.dumps(counterfactuals(model, {"months": 60, "income": "25000"})))
    assert entry == {
        "decision": "good",
        "prediction": "good",
        "probabilities": {"bad": 0.0, "good": 1.0},
        "node": 4,
        "distance": 0.050005,
        "changes": [
            {
                "feature": "income",
                "value": 25000,
                "to": 30001,
                "condition": {
                    "feature": "income",
                    "above": 30000.5,
                    "up_to": None,
                    "categories": None,
                    "missing": False,
                    "text": "income > 30000.5",
                },
            }
        ],
        "text": "The decision would be good if income were 30001 instead of 25000.",
    }


@pytest.mark.parametrize(
    ("feature", "threshold", "value", "expected"),
    [
        (number("x", 4, 72), 22.5, 36, 22),
        (number("x", 4, 72), 22, 22.0, 23),
        (number("x", -9, 0), -3.5, 0, -4),
        (number("x", 0.5, 900.25), 120.375, 300, 120),
        (number("x", 0, 1), 0.434, 0.2, 0.435),
        (number("x", 0, 1), 0.434, 1, 0.434),
        (number("x", 0, 1), 0.43419283746, 0.9, 0.434),
        (number("x", 1e-8, 5e-8), 3e-8, 1e-8, 3.01e-8),
        (number("x", 250000.01, 250000.02), 250000.015, 250000.01, 250000.0151),
        (number("x", 1, math.nextafter(1, 2)), 1, 1, math.nextafter(1, 2)),
        (number("x", -1.7e308, 1.7e308), 0, -1.7e308, 1),
        (Feature("x", "date", (), False, -99.0, 99.0), "1969-12-30", "1969-11-01", "1969-12-31"),
        (
            Feature("x", "date", (), False, 0.0, 1e15, has_time=True),
            "1999-01-01T10:15:07.250000",
            "1998-01-01",
            "1999-01-01T10:16:00",
        ),
    ],
)
def test_the_suggested_value_is_one_that_a_person_would_write(feature, threshold, value, expected):
    model = handmade([feature], Split("x", threshold, [BAD, GOOD]))
    (entry,) = counterfactuals(model, {"x": value})
    assert repr(entry["changes"][0]["to"]) == repr(expected)


def test_a_value_is_made_missing_only_if_nothing_else_will_do():
    by_z = Split("z", 50, [BAD, GOOD])
    root = Split("x", math.inf, [Split("y", 50, [BAD, by_z]), GOOD], missing=1)
    features, row = (
        [number("x", has_missing=True), number("y"), number("z")],
        dict.fromkeys("xyz", 1),
    )
    (entry,) = counterfactuals(handmade(features, root), row)
    assert applied(row, entry) == {"x": 1, "y": 51, "z": 51}
    (entry,) = counterfactuals(handmade(features, root, policy={"fixed_features": ["z"]}), row)
    assert applied(row, entry) == {"x": None, "y": 1, "z": 1}
    assert (
        counterfactuals(handmade(features, root, policy={"fixed_features": ["x", "z"]}), row) == []
    )


def test_a_fallback_is_left_by_any_decision_but_is_never_suggested():
    model = handmade([category("x", "a", "b", "c")], Split("x", [["a"], ["b"]], [BAD, GOOD]))
    assert [entry["decision"] for entry in counterfactuals(model, {"x": "a"})] == ["good"]
    assert [entry["decision"] for entry in counterfactuals(model, {"x": "?"})] == ["bad", "good"]


def test_a_blended_row_may_keep_its_missing_value():
    sides = [Split("y", 20, [BAD, GOOD]), Split("y", 40, [(9, 0), (0, 9)])]
    features = [number("x", has_missing=True), number("y")]
    model = handmade(features, Split("x", 50, sides), blends=True)
    (entry,) = counterfactuals(model, {"x": None, "y": 10})
    assert applied({"x": None}, entry) == {"x": None, "y": 41}


def test_a_search_among_too_many_blends_still_gives_changes_that_work():
    def comb(level):
        rest = comb(level + 1) if level < 15 else (50, 1)
        return Split("gap", level + 0.5, [Split(f"x{level}", 50, [(50, 1), (0, 1)]), rest])

    features = [number("gap", has_missing=True), *(number(f"x{level}") for level in range(16))]
    bands = [{"up_to": 0.01, "decision": "low"}, {"decision": "high"}]
    row = {feature.name: 0 for feature in features} | {"gap": None}
    policy = {"adverse_class": "bad", "bands": bands}
    model = handmade(features, comb(0), policy=policy, blends=True)
    (entry,) = counterfactuals(model, row)
    assert (len(entry["changes"]), model.decide(applied(row, entry)).decision) == (2, "low")
    policy["fixed_features"] = ["gap"]
    assert counterfactuals(model.with_policy(Policy(**policy)), row) == []


def test_a_regression_without_bands_has_none():
    model = handmade([number("x")], Split("x", 50, [(5, 1.0), (5, 9.0)]), classes=None)
    assert counterfactuals(model, {"x": 1}) == counterfactuals(model, {"x": None}) == []


def test_a_chain_2000_deep():
    (entry,) = counterfactuals(chain(2000), {"x": 2000})
    assert entry["changes"][0]["to"] == 1999


APPROVAL = {
    "adverse_class": "bad",
    "bands": [{"up_to": 0.3, "decision": "approve"}, {"decision": "decline"}],
}


def advice(model, **row):
    """The changes that would get the row approved, once they are seen to."""
    for entry in counterfactuals(model, row):
        if entry["decision"] == "approve":
            changed = replayed(model, row, entry)
            return {name: changed[name] for name in row if changed[name] != row[name]}
    return None


def rule(name, operator, operand, decision="decline", **more):
    when = [{"feature": name, "operator": operator, "operand": operand}]
    return {"name": f"{name} {operator}", "when": when, "decision": decision, **more}


def test_nobody_is_advised_to_earn_less_or_to_get_a_bad_record():
    record = Split("record", [["clean"], ["bad"]], [(8, 2), (0, 3)])
    rich = Split("income", 73, [(5, 195), record])
    poor = Split("record", [["clean"], ["bad"]], [(20, 20), (60, 0)])
    features = [number("income", 0, 200), category("record", "bad", "clean")]
    model = handmade(features, Split("income", 30, [poor, rich]), policy=APPROVAL)
    assert advice(model, income=155, record="clean") is None
    assert advice(model, income=20, record="clean") == {"income": 31}
    assert counterfactuals(model, {"income": 50, "record": "clean"}) == []  # nothing is better
    freed = model.with_policy(Policy(**APPROVAL, directions={"income": "high"}))
    assert advice(freed, income=155, record="clean") == {"income": 73}


def test_nobody_is_advised_to_be_younger():
    root = Split("AgeYears", 40, [GOOD, Split("debt", 50, [GOOD, BAD])])
    model = handmade([number("AgeYears"), number("debt")], root, policy=APPROVAL)
    assert advice(model, AgeYears=41, debt=99) == {"debt": 50}
    freed = model.with_policy(Policy(**APPROVAL, directions={"AgeYears": "high"}))
    assert advice(freed, AgeYears=41, debt=99) == {"AgeYears": 40}


def test_no_value_is_advised_that_training_had_nothing_near():
    months = [-9] * 40 + [*range(60)] * 2
    X = pl.DataFrame({"months": months, "term": [12, 60] * 80})
    y = ["bad" if month >= 0 and term == 60 else "good" for month, term in X.iter_rows()]
    model = TreeClassifier(pruning="none", policy=APPROVAL).fit(X, y).model_
    assert advice(model, months=3, term=60) == {"term": 12}
    fixed = model.with_policy(Policy(**APPROVAL, fixed_features=["term"]))
    assert advice(fixed, months=3, term=60) is None
    assert advice(replace(fixed, profiles={}), months=3, term=60) is None  # as 0.2.0 stored it


def test_a_missing_value_is_given_as_a_typical_one_and_none_is_withheld():
    root = Split("debt", math.inf, [Split("debt", 80, [(1, 50), (9, 1)]), (30, 1)], missing=1)
    typical = Profile((30.0, 40.0), ((0.0, 1.0), (0.2, 0.8)), (0.0, 35.0), ((0.0, 100.0),))
    model = handmade([number("debt", has_missing=True)], root, policy=APPROVAL)
    (entry,) = counterfactuals(replace(model, profiles={"debt": typical}), {"debt": None})
    assert entry["text"] == "The decision would be approve if debt were given as 35."
    secret = Split("debt", math.inf, [BAD, GOOD], missing=1)
    assert (
        advice(handmade([number("debt", has_missing=True)], secret, policy=APPROVAL), debt=5)
        is None
    )


def lender(**policy):
    root = Split("income", 50, [Split("debt", 10, [GOOD, BAD]), GOOD])
    return handmade([number("income"), number("debt")], root, policy=APPROVAL | policy)


def test_counterfactuals_honour_rules_and_valid_ranges():
    row = {"income": 45, "debt": 40}
    assert advice(lender(), **row) == {"income": 51}
    assert advice(lender(valid={"income": {"max": 50}}), **row) == {"debt": 10}
    assert advice(lender(rules=[rule("debt", ">=", 30)]), **row) == {"debt": 10}
    assert advice(lender(rules=[rule("debt", ">=", 30)]), income=60, debt=40) == {"debt": 29}
    assert advice(lender(rules=[rule("debt", "<", 38, "approve")]), **row) == {"debt": 37}
    flagged = lender(rules=[rule("fraud", "in", [True])])
    assert advice(flagged, **row, fraud=False) == {"income": 51}
    assert advice(flagged, **row, fraud=True) is None
    capped = lender(rules=[rule("income", ">=", 90, if_decision=["approve"])])
    (entry,) = counterfactuals(capped, row)
    assert entry["changes"][0]["condition"]["text"] == "50 < income < 90"


def test_a_ratio_is_changed_through_an_input_that_may_move():
    random = np.random.default_rng(0)
    debt, income = random.integers(1, 100, 600), random.integers(50, 200, 600)
    X, y = (
        pl.DataFrame({"debt": debt, "income": income}),
        np.where(debt / income > 0.4, "bad", "good"),
    )

    def model(X, formula, **policy):
        tree = TreeClassifier(pruning="none", derive={"dti": formula}, policy=APPROVAL | policy)
        return tree.fit(X, y).model_

    assert advice(model(X, "debt / income"), debt=50, income=100) == {"debt": 40}
    held = model(X, "debt / income", fixed_features=["debt"])
    assert advice(held, debt=50, income=100) == {"income": 125}
    (entry,) = counterfactuals(held, {"debt": 50, "income": 100})
    assert entry["changes"][0]["condition"]["feature"] == "dti"
    assert advice(model(X, "debt / income", fixed_features=["dti"]), debt=50, income=100) is None
    by_age = model(X.rename({"debt": "age"}), "age / income")
    assert advice(by_age, age=50, income=100) == {"income": 125}
    (reason,) = held.decide({"debt": 50, "income": None}).reasons
    assert reason.text == "dti could not be calculated, since income was not given"
    assert advice(held, debt=50, income=None).keys() == {"income"}


def test_nobody_is_advised_to_do_more_for_a_worse_decision():
    middle = {"up_to": 0.6, "decision": "review"}
    policy = APPROVAL | {"bands": [APPROVAL["bands"][0], middle, APPROVAL["bands"][1]]}
    root = Split("debt", 50, [GOOD, Split("income", 50, [BAD, (5, 5)])])
    model = handmade([number("debt"), number("income")], root, policy=policy)

    def decisions(**row):
        return [entry["decision"] for entry in counterfactuals(model, row)]

    assert decisions(debt=90, income=45) == ["review", "approve"]
    assert decisions(debt=55, income=10) == ["approve"]


def test_a_knock_out_by_another_name_is_no_goal():
    model = lender(rules=[rule("income", ">", 46, "reject")], fixed_features=["debt"])
    assert counterfactuals(model, {"income": 45, "debt": 40}) == []


def test_no_change_of_an_input_makes_a_ratio_worse():
    """Cheap goods are safe, so a lower price passes. But it raises the ratio."""
    random = np.random.default_rng(0)
    amount, price = random.integers(10, 100, 900), random.integers(50, 200, 900)
    X = pl.DataFrame({"amount": amount, "price": price})
    y = np.where((amount / price > 0.5) & (price > 70), "bad", "good")

    def model(**directions):
        policy = APPROVAL | {"fixed_features": ["amount"], "directions": directions}
        tree = TreeClassifier(pruning="none", derive={"ltv": "amount / price"}, policy=policy)
        return tree.fit(X, y).model_

    assert advice(model(price="both", ltv="both"), amount=60, price=75) == {"price": 70}
    assert advice(model(price="both"), amount=60, price=75)["price"] >= 120
