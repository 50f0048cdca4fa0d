"""Monotone constraints: proved for single trees, and probed with rows for every kind of model."""

import pickle
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import whytree
from whytree.core.errors import ParameterError
from whytree.core.learn.monotone import make_monotone
from whytree.core.learn.pruning.cross_validation import STRENGTHS
from whytree.core.model import artifact
from whytree.core.model.monotone import Monotone
from whytree.core.model.monotone_proof import find_violation

pytestmark = pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning")

GRADES = ["low", "fair", "good", "top"]
LADDERS = {
    "debt": np.arange(-0.5, 12.5, 0.5).tolist(),
    "income": np.arange(-0.5, 12.5, 0.5).tolist(),
    "grade": GRADES,
    "opened": [date(2020, 1, 1) + timedelta(day) for day in range(12)],
    "late": [False, True],
}
SIGNS = {"raises": ["debt", "late", "opened"], "lowers": ["income", "grade"]}
TASKS = {"two": "bad", "second": "good", "three": "fair", "sum": ["bad", "fair"], "number": None}


@cache
def table(task, rows=400, seed=0):
    """Every kind of column, with gaps. The target goes with each constraint and against it."""
    random = np.random.default_rng(seed)
    debt, income, day, free = random.integers(12, size=(4, rows))
    grade, town, late = (random.integers(size, size=rows) for size in (4, 4, 2))
    code = np.minimum(random.geometric(0.1, rows), 70)
    risk = np.sin(debt) + debt / 5 - income / 6 + np.cos(income + town) + np.sin(day) + day / 9
    risk += (grade == 2) - grade / 2 + late * np.where(free > 3, 1.5, -1) + code % 2
    risk += random.normal(size=rows) - np.median(risk)
    X = pl.DataFrame(
        {
            "debt": debt.astype(float),
            "income": income.astype(float),
            "grade": pl.Series(np.array(GRADES)[grade], dtype=pl.Enum(GRADES)),
            "opened": [LADDERS["opened"][at] for at in day],
            "late": late == 1,
            "free": free.astype(float),
            "town": [f"t{at}" for at in town],
            "code": [f"c{at}" for at in code],
        }
    )
    X = X.with_columns(
        pl.when(pl.Series(random.random(rows) > 0.08)).then(name) for name in X.columns
    )
    labels = np.where(risk > 0, "bad", "good")
    three = np.where(risk > 1, "fair", labels)
    y = {"three": three, "sum": np.where(risk < -1, "top", three), "number": risk}.get(task, labels)
    return X, y, random.uniform(0.2, 3, rows)


def estimator(kind, task, constrained=True, **params):
    monotone = SIGNS | {"of_class": TASKS[task]} if constrained else None
    made = getattr(whytree, kind + ("Regressor" if task == "number" else "Classifier"))
    return made(monotone=monotone, n_jobs=1, **params)


def worst_steps(fitted, task):
    """By feature: the furthest that the score moves the wrong way, and the right way."""
    random, X = np.random.default_rng(1), table(task)[0]
    rows = pl.DataFrame([column.sample(150, seed=at) for at, column in enumerate(X)])
    rows = rows.with_columns(pl.col("grade").cast(str)).with_columns(
        pl.when(pl.Series(random.random(len(rows)) > 0.1)).then(name).otherwise(pl.lit("new"))
        for name in ("town", "code", "grade")
    )
    found = {}
    for name, ladder in LADDERS.items():
        probes = pl.concat(rows.with_columns(pl.lit(value).alias(name)) for value in ladder)
        if task == "number":
            scores = fitted.predict(probes)
        else:
            scores = fitted.predict_proba(probes)[:, np.isin(fitted.classes_, TASKS[task])].sum(1)
        steps = np.diff(scores.reshape(len(ladder), -1), axis=0)
        steps *= 1 if name in SIGNS["raises"] else -1
        found[name] = -steps.min(), steps.max()
    return found


def violation(model, directions=None):
    return find_violation(model.schema, model.tree, model.values, directions or model.directions)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("Tree", {"pruning": "none", "min_samples_leaf": 2}),
        ("Forest", {"n_estimators": 5}),
        ("Boosting", {"n_estimators": 6, "min_samples_leaf": 3, "learning_rate": 0.5}),
    ],
)
def test_no_row_moves_against_a_constraint(kind, params, task):
    X, y, weights = table(task)
    fitted = estimator(kind, task, **params).fit(X, y, weights)
    wrong, right = np.array(list(worst_steps(fitted, task).values())).T
    assert wrong.max() <= 1e-12 * (task == "sum") < right.max()
    model = fitted.model_
    for at, tree in enumerate(model.trees if kind != "Tree" else ()):
        directions = model.directions
        if kind == "Boosting":
            directions = directions.of_score(
                at % count if (count := len(model.classes or ())) > 2 else count // 2
            )
        assert find_violation(model.schema, tree, tree.value, directions, in_ensemble=True) is None


@pytest.mark.parametrize("task", ["two", "three", "sum", "number"])
def test_every_pruned_and_shrunk_tree_is_proved(task):
    X, y, weights = table(task)
    fitted = estimator("Tree", task, max_leaf_nodes=24, min_samples_leaf=3, cv=2).fit(X, y, weights)
    assert fitted.model_.grown.observed is not None
    path = fitted.pruning_path()
    assert len(path) > 5
    for entry in path:
        model = fitted.prune(leaves=entry.leaves).model_
        for strength in (*STRENGTHS, 1e-3, 1e9):
            values = model.tree.shrunk(strength)
            assert find_violation(model.schema, model.tree, values, model.directions) is None


@pytest.mark.parametrize("task", ["two", "three", "number"])
@pytest.mark.parametrize("seed", range(3))
def test_any_tree_is_refuted_just_if_a_row_can_show_it_and_can_be_made_monotone(task, seed):
    X, y, _ = table(task, seed=seed)
    X = X.with_columns(pl.col("late").fill_null(False))
    free = estimator("Tree", task, False, pruning="none", max_leaf_nodes=40).fit(X, y)
    model = free.model_
    directions = Monotone(of_class=TASKS[task], **SIGNS).directions(model.schema, model.classes)
    found = violation(model, directions)

    row = {name: inside(span) for name, span in found.where.items()}
    ends = [free.decide(dict.fromkeys(X.columns) | row | {found.feature: value})
            for value in LADDERS[found.feature]]  # fmt: skip
    nodes = [answer.leaf.node for answer in ends]
    assert nodes.index(found.lower) < nodes.index(found.higher)
    assert (found.higher_value < found.lower_value) == (found.feature in SIGNS["raises"])

    mended = replace(model, learned=make_monotone(model.schema, model.tree, directions))
    assert violation(mended, directions) is None
    assert violation(replace(mended, shrinkage=7.0), directions) is None
    np.testing.assert_array_equal(mended.tree.observed, model.tree.value)
    np.testing.assert_allclose(mended.values.sum(axis=1) if model.classes else 1, 1)


def inside(span):
    options = [*LADDERS.get(span.feature, LADDERS["debt"]), None]
    if span.feature in ("town", "code", "grade"):
        options = [*(span.categories or ()), "new", None]
    if span.feature == "opened":
        options = [day and day.isoformat() for day in options]
    return next(value for value in options if span.holds(value))


def test_the_proof_follows_a_row_that_has_no_branch():
    """Where x is high, nobody saw g missing. Such a row stops there, or takes the heavier side."""
    rows = [(0, None, 6)] * 2 + [(0, 0, 0)] * 4 + [(1, 0, 5)] * 6 + [(1, 1, 7)] * 3
    X = pl.DataFrame([row[:2] for row in rows], ["x", "g"], orient="row")
    model = whytree.TreeRegressor(pruning="none").fit(X, [row[2] for row in rows]).model_
    directions = Monotone(raises=["x"]).directions(model.schema, None)
    stopped = violation(model, directions)
    assert stopped.text == (
        "A higher x lowers the score from 6 at node 4 to 5.66667 at node 2, where g is missing."
    )
    onward = find_violation(model.schema, model.tree, model.values, directions, in_ensemble=True)
    assert (onward.lower_value, onward.higher_value) == (6, 5)


def test_a_scorecard_keeps_a_constraint_on_several_classes():
    fitted = estimator("Scorecard", "sum", pruning="none", max_splits=8).fit(*table("sum"))
    wrong, right = np.array(list(worst_steps(fitted, "sum").values())).T
    assert wrong.max() <= 1e-12 < right.max()


def test_a_tree_that_keeps_its_constraints_anyway_is_left_as_it_is():
    X = pl.DataFrame({"x": np.arange(64.0) % 8, "g": np.arange(64) // 32 == 1})
    y = X["x"] + 100 * X["g"].cast(int)
    fitted = whytree.TreeRegressor(pruning="none", monotone={"raises": ["x", "g"]}).fit(X, y)
    assert fitted.predict(X).tolist() == y.to_list()
    assert fitted.model_.tree.observed is None


def test_a_few_rows_cannot_drag_many_with_them():
    """The 5 rows are under a larger split than the 200 that must not score less."""
    groups = {(0, 0): (900, 0.0), (0, 1): (5, 9.0), (1, 0): (200, 12.0), (1, 1): (200, 3.0)}
    sizes, means = zip(*groups.values(), strict=True)
    X, y = np.repeat(list(groups), sizes, axis=0), np.repeat(means, sizes)
    fitted = whytree.TreeRegressor(pruning="none", monotone={"raises": ["x0"]}).fit(X, y)
    assert fitted.model_.tree.feature[0] == 0
    pooled = (5 * 9 + 200 * 3) / 205
    assert fitted.predict(list(groups)) == pytest.approx([0, pooled, 12, pooled])


def test_the_room_that_a_small_leaf_makes_is_passed_on_to_larger_ones():
    """Each leaf can rise only once the smaller one above it has."""
    x = np.repeat(np.arange(5.0), [900, 5, 4, 3, 2])
    fitted = whytree.TreeRegressor(pruning="none", monotone={"raises": ["x0"]})
    assert fitted.fit(x[:, None], 10**x).model_.tree.observed is None


@pytest.mark.parametrize("rows", [60, 2500])
def test_the_best_split_in_the_allowed_direction_is_found(rows):
    """By sorted lists, and by histograms. The best split of all goes the other way."""
    random = np.random.default_rng(0)
    x = random.random(rows)
    y = (x > 0.2) * 2 - (x > 0.7) * 1.9 + random.normal(size=rows) / 9
    fitted = whytree.TreeRegressor(pruning="none", max_depth=1, monotone={"lowers": ["x0"]})
    tree = fitted.fit(x[:, None], y).model_.tree
    lefts = np.arange(1, rows)
    excess = np.cumsum(y[np.argsort(x)] - y.mean())[:-1]
    assert tree.samples[1] == lefts[np.argmax(excess * abs(excess) / lefts / (rows - lefts))]


@pytest.mark.parametrize("task", ["two", "number"])
def test_counts_and_losses_stay_true_of_the_rows(task):
    X, y, _ = table(task)
    fitted = estimator("Tree", task, pruning="none", min_samples_leaf=8, shrinkage=4).fit(X, y)
    assert fitted.model_.tree.observed is not None
    if task == "number":
        loss, nodes = np.mean((fitted.predict(X) - y) ** 2), fitted.apply(X)
        for row, node in zip(X.to_dicts()[:80], nodes, strict=False):
            assert fitted.decide(row).leaf.mean == pytest.approx(y[nodes == node].mean())
    else:
        loss = -np.log(fitted.predict_proba(X)[np.arange(len(y)), (y == "good") * 1]).mean()
    assert fitted.pruning_path()[0].train_loss == pytest.approx(loss, rel=1e-2)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("Tree", {"cv": 2, "min_samples_leaf": 3}),
        ("Forest", {"n_estimators": 3}),
        ("Boosting", {"n_estimators": 3}),
    ],
)
def test_a_model_is_the_same_in_any_row_order_and_from_its_file(kind, params, tmp_path):
    X, y, weights = table("two")
    order = np.random.default_rng(0).permutation(len(X))
    fitted = estimator(kind, "two", **params).fit(X, y, weights)
    shuffled = estimator(kind, "two", **params).fit(X[order], y[order], weights[order])
    fitted.save(tmp_path / "model.json")
    loaded = whytree.load(tmp_path / "model.json")
    again = type(loaded)(**loaded.get_params()).fit(X, y, weights)
    alike = fitted, shuffled, loaded, again, pickle.loads(pickle.dumps(fitted))
    assert len({artifact.model_hash(each.model_) for each in alike}) == 1
    assert loaded.model_.directions == fitted.model_.directions


@pytest.mark.parametrize("task", ["two", "sum", "number"])
def test_fixed_splits_that_go_the_wrong_way_cannot_break_a_constraint(task):
    X, y, _ = table(task)
    fitted = estimator("Tree", task, pruning="none", max_depth=4, shrinkage=3).fit(X, y)
    edited = fitted.edit(
        [{"node": 0, "action": "split", "feature": "opened", "threshold": "2020-01-03"}]
    )
    tuned = clone(edited).set_params(pruning="cv", cv=2, shrinkage="auto")
    for each in (edited, clone(edited).fit(*table(task, seed=1)[:2]), tuned.fit(X, y)):
        assert each.model_.grown.observed is not None
        for entry in each.pruning_path():
            assert violation(each.prune(leaves=entry.leaves).model_) is None


def test_exports_state_the_constraints_and_answer_with_the_constrained_values():
    X, y, _ = table("number")
    fitted = estimator("Tree", "number", pruning="none", max_depth=5).fit(X, y)
    text = fitted.export("text")
    assert "A higher income never raises the predicted target." in text
    assert "answer otherwise than their own rows" in text
    exec(fitted.export("python"), module := {})
    assert [module["predict"](row) for row in X.to_dicts()] == fitted.predict(X).tolist()


def test_an_answer_says_when_a_constraint_overrules_its_rows():
    rows = [(0, 0, "bad")] * 8 + [(0, 0, "good")] * 2 + [(0, 1, "good")] * 10
    rows += [(1, 0, "good")] * 3 + [(1, 0, "bad")] + [(1, 1, "bad")] * 12
    X, y = [row[:2] for row in rows], [row[2] for row in rows]
    monotone = {"of_class": "bad", "raises": ["x0"]}
    fitted = whytree.TreeClassifier(pruning="none", monotone=monotone).fit(X, y)
    answer = fitted.decide({"x0": 1, "x1": 0})
    assert (answer.prediction, answer.leaf.counts) == ("bad", {"bad": 1, "good": 3})
    assert "a monotone constraint" in answer.warnings[0].message


def test_a_model_without_constraints_does_not_mention_them():
    fitted = estimator("Tree", "two", False, pruning="none").fit(*table("two"))
    file = artifact.dumps(fitted.model_)
    assert b"monotone" not in file
    assert b"observed" not in file


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("two", {"algorithm": "c4.5"}, "monotone is for cart or .*, not for c4.5"),
        ("two", {"shrinkage": 1e-14}, "rounding could break a constraint"),
        ("two", {"algorithm": "id3"}, "not for id3"),
        ("two", {"monotone": {"raises": ["debt"]}}, r"needs of_class.*\['bad', 'good'\]"),
        ("two", {"monotone": SIGNS | {"of_class": "worse"}}, "got 'worse'"),
        ("sum", {"monotone": SIGNS | {"of_class": ["bad", "worse"]}}, "got 'worse'"),
        ("two", {"monotone": SIGNS | {"of_class": ["bad", "good"]}}, "lists every class"),
        ("number", {"monotone": SIGNS | {"of_class": "bad"}}, "a regression has no classes"),
        ("number", {"monotone": {"raises": ["dept"]}}, "'dept', which is not a feature.*debt"),
        ("number", {"monotone": {"raises": ["town"]}}, "'town', whose categories have no order"),
        ("number", {"monotone": {"raises": ["debt"], "lowers": ["debt"]}}, "'debt' 2 times"),
        ("number", {"monotone": {}}, "names no feature"),
        ("number", {"monotone": {"raises": "debt"}}, "is written as .*got raises as 'debt'"),
        ("number", {"monotone": {"rises": ["debt"]}}, "is written as .*got rises"),
        ("number", {"monotone": [1, 0, -1]}, "is written as"),
    ],
)
def test_what_cannot_be_honoured_is_refused(task, params, message):
    with pytest.raises(ParameterError, match=message):
        estimator("Tree", task).set_params(**params).fit(*table(task))
