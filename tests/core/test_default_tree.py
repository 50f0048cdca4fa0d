"""What makes a tuned tree repeatable and readable, and a regression follow a few far-off rows."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score

from whytree import TreeClassifier, TreeRegressor
from whytree.core.predict.table import score


def noisy(seed, rows=400):
    random = np.random.default_rng(seed)
    X = pl.DataFrame(random.normal(40, 10, (rows, 4)), schema=list("abcd"))
    return X, X.to_numpy() @ [0.1, 0.07, 0.05, 0] + random.normal(size=rows)


def rules(estimator):
    model = estimator.model_
    names = [model.schema.features[at].name for at in model.tree.feature if at >= 0]
    return names, model.tree.threshold[model.tree.child_count > 0].tolist(), model.shrinkage


@pytest.mark.parametrize("seed", range(4))
def test_the_targets_units_and_the_order_of_columns_do_not_change_a_regression(seed):
    X, y = noisy(seed)
    expected = rules(TreeRegressor().fit(X, y))
    assert len(expected[0]) > 3
    for other in ((X, y * 100), (X, y + 1), (X[list("dbac")], y)):
        assert rules(TreeRegressor().fit(*other)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_columns_without_names_may_come_in_any_order(seed):
    X, y = noisy(seed, 6000)
    X = X.to_numpy().argsort(axis=0).argsort(axis=0) / 7  # all hold the same values
    first, second = (TreeRegressor(max_depth=4).fit(each, y) for each in (X, X[:, ::-1]))
    assert first.pruning_path() == second.pruning_path()
    assert (first.predict(X) == second.predict(X[:, ::-1])).all()


@pytest.mark.parametrize("rows", [400, 6000])
@pytest.mark.parametrize("scale", [1e-7, 1, -1e9])
def test_thresholds_have_few_digits_and_those_digits_divide_the_rows(rows, scale):
    X, y = noisy(0, rows)
    X = X.to_numpy() * scale
    X[::9, 0] = np.nan
    tree = TreeRegressor().fit(X, y).model_.tree
    splits = np.flatnonzero(np.isfinite(tree.threshold))
    digits = [
        len(Decimal(repr(t)).normalize().as_tuple()[1]) for t in tree.threshold[splits].tolist()
    ]
    assert np.quantile(digits, 0.9) <= 3
    assert max(digits) <= 5

    reached = {0: np.arange(rows)}
    for node in np.flatnonzero(tree.child_count):
        own, (left, right) = reached[node], tree.children(node)
        values = X[own, tree.feature[node]]
        goes_right = np.where(
            np.isnan(values), tree.missing_branch[node], values > tree.threshold[node]
        )
        reached[left], reached[right] = own[goes_right == 0], own[goes_right == 1]
        within = sum(y[reached[child]].var() * tree.samples[child] for child in (left, right))
        assert tree.gain[node] == pytest.approx(y[own].var() - within / len(own))
    assert [len(reached[node]) for node in range(len(tree))] == tree.samples.tolist()


def test_a_sharp_boundary_keeps_the_digits_that_it_needs():
    X = np.random.default_rng(0).normal(40, 10, (5000, 1))
    y = X[:, 0] > 44.16235779
    tree = TreeClassifier().fit(X, y)
    assert (tree.predict(X) == y).all()
    assert len(repr(float(tree.model_.tree.threshold[0]))) <= len("44.162")


def test_a_threshold_stays_near_the_middle_of_a_wide_gap():
    X = np.r_[np.linspace(9, 10, 20), np.linspace(19, 20, 20)][:, None]
    assert TreeClassifier().fit(X, X[:, 0] > 15).model_.tree.threshold[0] in (14, 15)


@pytest.mark.parametrize("seed", range(3))
def test_a_regression_gives_a_few_far_off_rows_a_leaf(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(6000, 4))
    truth = X[:, 0] + 10 * (X[:, 1] > np.sort(X[:1000, 1])[-8])
    tree = TreeRegressor().fit(X[:1000], (truth + random.normal(size=6000))[:1000])
    assert r2_score(truth[1000:], tree.predict(X[1000:])) > 0.68


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_table_of_uneven_categories_seldom_falls_back(seed):
    random = np.random.default_rng(seed)
    codes = random.geometric(0.5, (4000, 12)).clip(max=8)
    y = 3 * (size := random.normal(size=4000)) + codes[:, :6] @ np.full(6, 0.3)
    X = pl.DataFrame(codes.astype(str)).with_columns(size=size)
    tree = TreeRegressor().fit(X[:600], (y + random.normal(size=4000))[:600])
    assert score(tree.model_, X[600:]).fallback.mean() < 0.02
