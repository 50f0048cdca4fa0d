"""Textbook examples, and inputs on which other tools give a wrong answer."""

import json
import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris

from whytree import FallbackWarning, TieWarning, TreeClassifier, TreeRegressor


def fit(y, sample_weight=None, params=(), **columns):
    tree = TreeClassifier(pruning="none", **dict(params))
    return tree.fit(pl.DataFrame(columns, strict=False), y, sample_weight)


def texts(tree, **row):
    return [step.text for step in tree.decide(row).path]


def test_commute():
    chance = [20, 30, 40, 45, 50, 60, 65, 70, 80, 90]
    tree = fit(["dry", "dry", "rain", "dry", "dry"] + ["rain"] * 5, chance=chance).model_.tree
    assert tree.threshold[0] == 55
    assert tree.impurity[:3] == pytest.approx([0.48, 0.32, 0])
    assert tree.gain[0] == pytest.approx(0.32)


def test_iris_tie_goes_to_the_first_column():
    X, y = load_iris(return_X_y=True)
    fitted = TreeClassifier(pruning="none", max_depth=2).fit(X, y)
    tree = fitted.model_.tree
    assert (tree.feature[[0, 2]].tolist(), tree.threshold[[0, 2]].tolist()) == (
        [2, 3],
        [2.45, 1.75],
    )
    assert tree.impurity == pytest.approx([0.6667, 0, 0.5, 0.1680, 0.0425], abs=5e-5)
    assert fitted.score(X, y) == 0.96


@pytest.mark.parametrize(
    ("low", "high", "threshold"),
    [
        (250000.01, 250000.02, 250000.015),
        (20000000, 20000001, 20000000.5),
        (1e-8, 5e-8, 3e-8),
        (0.1, 0.2, 0.15),
        (-0.2, -0.1, -0.15),
        (0.431, 0.437, 0.434),
        (1.0, math.nextafter(1.0, 2), 1.0),
        (math.nextafter(1.0, 0), 1.0, math.nextafter(1.0, 0)),
        (-1.7e308, 1.7e308, 0),
        (0.0, 5e-324, 0),
    ],
)
def test_thresholds_are_decimal_midpoints_and_print_as_they_compare(low, high, threshold):
    tree = fit(["approve", "refer"] * 20, x=[low, high] * 20)
    answer = tree.decide({"x": threshold})
    assert (answer.prediction, answer.path[0].operand) == ("approve", threshold)
    assert float(answer.path[0].text.removeprefix("x <= ")) == threshold
    asked = pl.DataFrame(
        {"x": [float(threshold), math.nextafter(threshold, math.inf), float(high)]}
    )
    assert tree.predict(asked).tolist() == ["approve", "refer", "refer"]


def test_being_missing_can_be_the_split():
    tree = fit(["approve"] * 3 + ["refer"] * 2, score=[600, 650, 700, None, None])
    assert texts(tree, score=None) == ["score is missing"]
    assert texts(tree, score=1e300) == ["score is present"]
    json.dumps(tree.decide({"score": None}), allow_nan=False)


def test_a_path_says_where_missing_values_go():
    tree = fit(["decline"] * 3 + ["approve"] * 2, score=[500, 520, None, 700, 720])
    assert texts(tree, score=None) == texts(tree, score=510) == ["score <= 610 or missing"]
    assert texts(tree, score=611) == ["score > 610"]


@pytest.mark.parametrize("seed", range(3))
def test_the_first_column_wins_a_tie_whatever_the_seed(seed):
    columns = {"a": [1, 2, 3, 4], "b": [10, 20, 30, 40]}
    tree = fit(["no", "no", "yes", "yes"], params={"random_state": seed}, **columns)
    assert tree.decide({"a": 1, "b": 40}).prediction == "no"


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("weight", [None, [0.1] * 5 + [0.7] * 10])
def test_a_split_that_gains_nothing_is_no_entry_of_the_path(criterion, weight):
    y = [0] * 2 + [1] * 3 + [0] * 4 + [1] * 6
    tree = fit(y, weight, {"criterion": criterion}, x=[0] * 5 + [1] * 10)
    assert [(entry.alpha, entry.leaves) for entry in tree.pruning_path()] == [(0, 1)]


def test_a_split_that_changes_no_label_still_has_an_alpha():
    tree = fit(["good"] * 11 + ["bad"], x=[0] * 8 + [1] * 4)
    assert [entry.alpha for entry in tree.pruning_path()] == [0, pytest.approx(1 / 36)]


def test_xor_takes_a_split_of_no_gain_and_keeps_it():
    columns = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    assert fit([0, 1, 1, 0], **columns).get_n_leaves() == 4
    assert fit([0, 1, 1, 0], params={"ccp_alpha": 0}, **columns).get_n_leaves() == 4


@pytest.mark.parametrize("constant", [99.9, 1e-300, -3e15 - 0.5, 0.0])
@pytest.mark.parametrize("pruning", ["none", "cv"])
def test_a_constant_target_is_one_leaf(constant, pruning):
    X = np.arange(8.0)[:, None]
    tree = TreeRegressor(pruning=pruning).fit(X, [constant] * 8, X[:, 0] + 0.1)
    assert (tree.get_n_leaves(), tree.predict(X[:1])[0]) == (1, constant)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-300, 0), (2.0**200, 0), (1, 2.0**45)])
def test_a_targets_scale_and_offset_change_no_split(scale, offset):
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 3)), rng.integers(100, size=300).astype(float)
    plain, moved = (TreeRegressor(pruning="none").fit(X, t) for t in (y, y * scale + offset))
    assert np.array_equal(plain.model_.tree.threshold, moved.model_.tree.threshold, equal_nan=True)


def test_one_huge_target_does_not_blur_the_others():
    X, y = np.arange(100.0)[:, None], np.r_[np.repeat([1e-6, 2e-6], [40, 59]), 1e30]
    assert TreeRegressor(pruning="none").fit(X, y).predict(X).tolist() == y.tolist()


def test_a_class_tie_follows_a_stated_rule_and_warns():
    tree = fit(["decline", "approve"], x=[1, 1])
    answer = tree.decide({"x": 1})
    assert (answer.prediction, answer.probabilities) == (
        "approve",
        {"approve": 0.5, "decline": 0.5},
    )
    assert [warning.code for warning in answer.warnings] == ["tie"]
    with pytest.warns(TieWarning, match="1 of 1 rows"):
        wary = tree.with_policy({"adverse_class": "decline"}).predict(pl.DataFrame({"x": [1]}))
    assert wary.tolist() == ["decline"]


def test_a_missing_value_that_training_never_saw_goes_to_review():
    tree = fit(["urgent"] * 2 + ["routine"] * 3, oxygen=[85, 88, 96, 97, 98])
    answer = tree.decide({"oxygen": None})
    assert (answer.fallback, answer.decision, answer.leaf.node) == (True, "review", 0)
    assert (answer.leaf.counts, answer.probabilities["urgent"]) == (
        {"routine": 3, "urgent": 2},
        0.4,
    )
    with pytest.warns(FallbackWarning, match="2 of 3 rows") as caught:
        tree.predict(pl.DataFrame({"oxygen": [None, 90, None]}))
    assert len(caught) == 1


def test_categories_split_into_any_two_subsets():
    purpose = ["boat", "car", "home", "study"] * 2
    tree = fit(["no", "yes"] * 4, params={"max_depth": 1}, purpose=purpose)
    assert texts(tree, purpose="home") == ["purpose is boat or home"]
    assert tree.score(pl.DataFrame({"purpose": purpose}), ["no", "yes"] * 4) == 1
    unseen = tree.decide({"purpose": "yacht"})
    assert (unseen.fallback, unseen.path[0].operator, unseen.path[0].value) == (
        True,
        "unseen",
        "yacht",
    )


def test_class_weights_leave_the_raw_counts_in_view():
    answer = fit(["good"] * 9 + ["bad"], params={"class_weight": "balanced"}, x=[1] * 10).decide(
        {"x": 1}
    )
    assert answer.probabilities == pytest.approx({"bad": 0.5, "good": 0.5})
    assert answer.leaf.counts == {"bad": 1, "good": 9}
    assert [warning.code for warning in answer.warnings] == ["tie", "against_majority"]


def test_columns_match_by_name():
    tree = fit(["no", "yes"], income=[10, 90], debt=[90, 10])
    assert tree.predict(pl.DataFrame({"debt": [10], "income": [90]})).tolist() == ["yes"]


def test_whole_numbers_in_training_do_not_bind_later_rows():
    tree = fit(["a", "a", "b", "b"], dependents=[1, 2, 3, 4])
    assert tree.decide({"dependents": None}).fallback
    assert [tree.decide({"dependents": sent}).prediction for sent in (2, 2.0, "2", 2.9)] == list(
        "aaab"
    )


def test_nothing_is_coerced_into_another_meaning():
    tree = fit(list("abcc"), smoker=[False, False, True, True], dependents=[2, 3, 2, 3])
    path = tree.decide({"smoker": "false", "dependents": 2.9}).path
    assert [(step.feature, step.value) for step in path] == [("smoker", False), ("dependents", 2.9)]


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (date(2024, 2, 27), date(2024, 3, 2), "when <= 2024-02-29"),
        (date(1969, 12, 20), date(1969, 12, 21), "when <= 1969-12-20"),
        (datetime(2024, 1, 1, 9), datetime(2024, 1, 1, 9, 0, 3), "when <= 2024-01-01T09:00:01"),
    ],
)
def test_dates_are_ordered_and_print_as_dates(low, high, text):
    tree = fit(["early", "late"], when=[low, high])
    assert texts(tree, when=low) == texts(tree, when=low.isoformat()) == [text]
    assert tree.decide({"when": high}).prediction == "late"
    assert tree.predict(pl.DataFrame({"when": [str(low), str(high)]})).tolist() == ["early", "late"]
