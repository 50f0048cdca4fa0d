"""A row with an implausible value is a fallback, by every route."""

import math
import sqlite3
from datetime import date, datetime, timedelta

import numpy as np
import orjson
import polars as pl
import pytest

import whytree
from tests.core import runnable
from whytree import FallbackWarning, TreeClassifier, TreeRegressor
from whytree.core.explain.account import account
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.model import artifact
from whytree.core.predict.table import score

RANDOM, ROWS = np.random.default_rng(0), 1200
X = pl.DataFrame(
    {
        "income": RANDOM.integers(10, 100, ROWS),
        "age": RANDOM.integers(18, 69, ROWS),
        "debt": RANDOM.integers(0, 31, ROWS) * 1000,
        "branch": np.full(ROWS, 7),
    }
)
y = np.where((X["income"] > 50) | (X["age"] > 30) & (X["debt"] < 15_000), "approve", "decline")
RICH = {"income": 90, "age": 40, "debt": 2000, "branch": 7}
ABSURD = RICH | {"age": -5, "debt": 99_999_999}
ESTIMATORS = {
    "cart": TreeClassifier(),
    "id3": TreeClassifier(algorithm="id3"),
    "c4.5": TreeClassifier(algorithm="c4.5"),
    "hoeffding": whytree.HoeffdingClassifier(grace_period=20, tau=0.5),
    "forest": whytree.ForestClassifier(n_estimators=3),
    "boosting": whytree.BoostingClassifier(n_estimators=3),
}


@pytest.fixture(scope="module")
def tree():
    return TreeClassifier().fit(X, y)


def bounds_for(values, **params):
    X = pl.DataFrame({"x": values})
    feature = TreeRegressor(max_depth=1, pruning="none", **params).fit(X, range(len(X)))
    feature = feature.model_.schema.feature("x")
    return tuple(map(feature.decode, feature.bounds))


def assert_every_route_agrees(model, rows):
    answers = [model.decide(row) for row in rows]
    frame = pl.DataFrame(rows, infer_schema_length=None)
    scores = score(model, frame)
    assert scores.decisions.tolist() == [answer.decision for answer in answers]
    assert scores.predictions.tolist() == [answer.prediction for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
    assert scores.fallback_count == sum(answer.fallback for answer in answers)
    assert [orjson.loads(model.pipeline.decide_json(row)[0]) for row in rows] == answers
    assert list(map(artifact.loads(artifact.dumps(model)).decide, rows)) == answers
    if model.can.exports:
        runnable.assert_python_agrees(model, rows)
        database = sqlite3.connect(":memory:")
        runnable.assert_sql_agrees(database, model, rows)
        database.close()
    return [answer.fallback for answer in answers]


def test_absurd_values_off_the_path_are_named_and_fall_back(tree):
    answer = tree.decide(ABSURD)
    assert [step.feature for step in answer.path] == ["income"]
    assert (answer.prediction, answer.decision, answer.fallback) == ("approve", "review", True)
    assert [each.message for each in answer.warnings] == [
        "age is -5, outside the plausible range of 0 to 750: this is a fallback.",
        "debt is 99999999, outside the plausible range of 0 to 330000: this is a fallback.",
    ]
    assert "This row's age was implausible" in account(tree.model_, answer)
    assert "debt is 99999999" in account(tree.model_, answer)
    assert "debt: 0 to 330000" in tree.export("text")
    assert tree.decide(RICH | {"branch": -1e9, "debt": 90_000}).decision == "approve"
    assert [each.code for each in tree.decide(RICH | {"income": 1e9}).warnings] == ["out_of_bounds"]


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_every_algorithm_has_inclusive_bounds_by_every_route(estimator):
    model = estimator.fit(X, y).model_
    rows = [
        RICH | {name: value}
        for _, name, low, high in model.bounds
        for value in (low, high, low - 1e-9, math.nextafter(high, math.inf))
    ]
    assert len(model.bounds) > 1
    assert assert_every_route_agrees(model, rows) == [False, False, True, True] * len(model.bounds)
    assert_every_route_agrees(model, [ABSURD | {"income": None}, RICH | {"age": None}, RICH])


@pytest.mark.parametrize("start", [date(2015, 1, 1), datetime(2015, 1, 1, 9, 30)], ids=str)
def test_later_dates_pass_and_placeholders_do_not(start):
    X = pl.DataFrame({"opened": [start + timedelta(days) for days in range(200)]})
    model = TreeClassifier().fit(X, np.arange(200) > 100).model_
    (bound,) = model.bounds
    passing = ["2040-06-01", "1990-01-01", bound.low, bound.high]
    failing = ["9999-12-31", "1900-01-01", "0001-01-01", "1984-12-30T23:59:59"]
    rows = [{"opened": model.schema.features[0].clean(day)} for day in passing + failing]
    assert assert_every_route_agrees(model, rows) == [False] * 4 + [True] * 4


@pytest.mark.parametrize("ends", [(date.min, date.max), (datetime.min, datetime.max)], ids=str)
def test_bounds_stop_at_the_ends_of_the_calendar(ends):
    model = TreeClassifier(pruning="none").fit(pl.DataFrame({"x": ends}), [0, 1]).model_
    rows = [{"x": end.isoformat()} for end in ends]
    assert assert_every_route_agrees(model, rows) == [False, False]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([18, 68] * 250, (0, 750)),
        ([18, 68] * 249 + [None] * 100, (-670, 750)),  # too few to rule out a negative
        ([18, 68] * 5, (-6800, 6900)),
        ([2020, 2021] * 250, (0, 23_000)),
        ([5, None] * 100, (-45, 55)),
        ([-0.002, 0.001] * 250, (-0.032, 0.031)),
        ([0] * 500, (0, np.finfo(float).max)),
        ([-1e308, 1e308], (-np.finfo(float).max, np.finfo(float).max)),
    ],
)
def test_bounds_follow_a_columns_size_spread_and_count(values, expected):
    assert bounds_for(values) == bounds_for(values[::-1]) == expected


def test_the_margin_can_be_widened_or_turned_off():
    assert bounds_for([0, 1] * 250, range_margin=99) == (0, 100)
    assert TreeClassifier(range_margin=None).fit(X, y).decide(ABSURD).decision == "approve"
    with pytest.raises(whytree.ParameterError, match="range_margin"):
        TreeClassifier(range_margin=-1).fit(X, y)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda x: x.repeat(2, 0)[::2]])
def test_only_the_absurd_rows_of_a_large_matrix_fall_back(layout):
    matrix = np.array(X.to_numpy(), float, order="C")
    tree, asked = TreeClassifier().fit(matrix, y), np.tile(matrix, (3, 1))
    rows = [0, 127, 128, 1023, 1024, 3599]
    asked[rows, [0, 1, 2, 0, 1, 2]] = [-1, 1e4, 1e9, 1e4, -1, -1]
    asked[500, 3] = -1e300
    assert np.flatnonzero(score(tree.model_, layout(asked)).fallback).tolist() == rows
    with pytest.warns(FallbackWarning, match="6 of 3600"):
        tree.predict(layout(asked))


@pytest.mark.parametrize("name", ["cart", "forest"])
def test_a_held_out_row_does_not_widen_the_bounds_that_judge_it(name):
    spoiled = X.with_columns(X["debt"].clone().scatter(0, 99_999_999))
    estimator = type(ESTIMATORS[name])(**ESTIMATORS[name].get_params())
    report = whytree.training_report(estimator, spoiled, y)
    assert report.fallback_rate == report.decisions["review"] == pytest.approx(1 / ROWS)


def test_counterfactuals_correct_every_implausible_value(tree):
    assert counterfactuals(tree.model_, ABSURD) == []  # age is left alone by default
    tree = tree.with_policy({"directions": {"age": "both"}})
    entries = counterfactuals(tree.model_, ABSURD)
    assert [entry["decision"] for entry in entries] == ["approve", "decline"]
    assert entries[0]["text"] == (
        "The decision would be approve if age were 18 instead of -5 "
        "and debt were 30000 instead of 99999999."
    )
    for entry in entries:
        changed = ABSURD | {change["feature"]: change["to"] for change in entry["changes"]}
        assert tree.decide(changed).decision == entry["decision"]
    assert (
        counterfactuals(tree.with_policy({"fixed_features": ["debt"]}).model_, RICH | {"debt": 1e9})
        == []
    )
