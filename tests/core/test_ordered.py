"""Ordered categories are cut in their order, and still read as categories."""

import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import whytree
from tests.core import runnable
from whytree import DataError, ParameterError, TreeClassifier
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.model import artifact
from whytree.core.predict.table import score

LEVELS = ["lowest", "low", "fair", "good", "high", "top", "best"]
RANDOM = np.random.default_rng(0)
CODES = RANDOM.choice([1, 2, 4, 5, 6, np.nan], 900)  # no row is "lowest" or "good"
GRADES = [None if np.isnan(code) else LEVELS[int(code)] for code in CODES]
OTHERS = {"x": RANDOM.normal(size=900), "kind": RANDOM.choice(["a", "b", "c"], 900)}
y = np.isin(CODES, [1, 4]) ^ (OTHERS["x"] > 1) ^ (OTHERS["kind"] == "b") & (CODES > 4)
ESTIMATORS = {
    "cart": TreeClassifier(),
    "id3": TreeClassifier(algorithm="id3"),
    "c4.5": TreeClassifier(algorithm="c4.5", pruning="cv"),
    "hoeffding": whytree.HoeffdingClassifier(),
    "forest": whytree.ForestClassifier(n_estimators=3),
    "boosting": whytree.BoostingClassifier(n_estimators=3),
}
FRAME = pd.DataFrame({"grade": pd.Categorical(GRADES, LEVELS, ordered=True)})
FRAMES = {
    "pandas": FRAME,
    "polars": pl.DataFrame({"grade": GRADES}, {"grade": pl.Enum(LEVELS)}),
    "arrow": pa.concat_tables([pa.table(FRAME[:9]), pa.table(FRAME[9:])]),
    "pandas on arrow": pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
}


def test_a_to_e_are_cut_in_their_order():
    grades = list("ABCDE") * 20
    X = pd.DataFrame({"grade": pd.Categorical(grades, ordered=True)})
    tree = TreeClassifier(pruning="none").fit(X, np.isin(grades, ["A", "C"]))
    assert [step.text for step in tree.decide({"grade": "C"}).path] == [
        "grade is A, B or C",
        "grade is B or C",
        "grade is C",
    ]
    assert tree.candidates(1)[0].branches == ("grade is A", "grade is B or C")
    unordered = X.assign(grade=X["grade"].cat.as_unordered())
    assert clone(tree).fit(unordered, np.isin(grades, ["A", "C"])).get_n_leaves() == 2


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_every_algorithm_learns_what_it_would_from_the_codes(estimator):
    X, codes = pl.DataFrame({"grade": GRADES} | OTHERS), pl.DataFrame({"grade": CODES} | OTHERS)
    fitted = clone(estimator).set_params(ordered={"grade": LEVELS}).fit(X, y)
    oracle = clone(estimator).fit(codes, y)
    model = artifact.loads(artifact.dumps(fitted.model_))
    rows, numbered = [], []
    for code, level in [*enumerate(LEVELS), (None, None)]:
        rows += [row | {"grade": level} for row in X[:6].to_dicts()]
        numbered += [row | {"grade": code} for row in X[:6].to_dicts()]
    for row, number in zip(rows, numbered, strict=True):
        answer, expected = model.decide(row), oracle.decide(number)
        assert (answer.probabilities, answer.fallback) == (
            expected.probabilities,
            expected.fallback,
        )
        if model.can.contributions:
            effects = [[f.effect for f in a.contributions.features] for a in (answer, expected)]
            assert effects[0] == pytest.approx(effects[1])
    assert score(model, pl.DataFrame(rows)).values.tolist() == [
        list(model.decide(row).probabilities.values()) for row in rows
    ]
    assert model.decide(rows[0] | {"grade": "unheard of"}).fallback
    if model.can.exports:
        runnable.assert_python_agrees(model, rows)
        database = sqlite3.connect(":memory:")
        runnable.assert_sql_agrees(database, model, rows)
        database.close()
    if hasattr(fitted, "candidates"):
        for node in np.flatnonzero(model.tree.child_count)[:6]:
            ours, theirs = fitted.candidates(node), oracle.candidates(node)
            assert [c.gain for c in ours] == [c.gain for c in theirs]
            assert not any("grade <=" in text for c in ours for text in c.branches)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frames_order_is_the_same_as_the_option(frame):
    by_option = TreeClassifier(ordered={"grade": LEVELS}).fit(pl.DataFrame({"grade": GRADES}), y)
    model = TreeClassifier().fit(frame, y).model_
    assert artifact.model_hash(model) == artifact.model_hash(by_option.model_)
    assert model.params["ordered"] == {"grade": LEVELS}


def test_numbers_and_intervals_can_be_levels():
    tree = TreeClassifier(pruning="none", ordered={"x0": np.array([3, 1, 2])})
    assert tree.fit([[3], [1], [2]], list("aab")).decide({"x0": "1"}).path[0].operand == [3, 1]
    X = pd.DataFrame({"age": pd.cut([7, 20, 200], [5, 10, 100, 1000])})
    step = TreeClassifier(pruning="none").fit(X, list("aab")).decide(X.iloc[0]).path[0]
    assert step.operand == ["(5, 10]", "(10, 100]"]


def test_a_counterfactual_moves_to_the_nearest_level():
    tree = TreeClassifier(pruning="none", ordered={"x0": LEVELS})
    tree.fit([[level] for level in LEVELS], ["no"] * 4 + ["yes"] * 3)
    (entry,) = counterfactuals(tree.model_, {"x0": "top"})
    assert (entry["changes"][0]["to"], entry["distance"]) == ("good", 2 / 6)


@pytest.mark.parametrize("kind", [TreeClassifier, whytree.HoeffdingClassifier])
@pytest.mark.parametrize(
    ("ordered", "error", "message"),
    [
        ({"grade": LEVELS[:-1]}, DataError, "'grade' holds 'best', which is not one of its levels"),
        ({"grde": LEVELS}, ParameterError, "Did you mean 'grade'"),
        ({"grade": [*LEVELS, "low"]}, ParameterError, "'low' 2 times"),
        ({"grade": []}, ParameterError, "must list the levels"),
        ({"grade": set(LEVELS)}, ParameterError, "not a set"),
    ],
)
def test_an_order_that_does_not_fit_is_refused(kind, ordered, error, message):
    with pytest.raises(error, match=message):
        kind(ordered=ordered).fit(pl.DataFrame({"grade": GRADES}), y)
