"""The grower against a brute-force splitter, on every way that it has of searching."""

import numpy as np
import polars as pl
import pytest

from tests.core.oracle import best_split, branches_taken
from whytree import ForestClassifier, TreeClassifier, TreeRegressor
from whytree.core import thread_pool
from whytree.core.learn import binning
from whytree.core.learn.cart import grower, plan
from whytree.core.model import artifact

TASKS = [("gini", 2), ("entropy", 2), ("gini", 4), ("entropy", 3), ("squared_error", 0)]


@pytest.fixture(params=["lists", "fine bins", "coarse bins", "bins then lists", "threads"])
def search_path(request, monkeypatch):
    """Bend the grower's size rules so that a small table takes the paths of a large one."""
    path, make_plan = request.param, grower.make_plan
    if path != "lists":
        monkeypatch.setattr(plan, "SORT_BELOW", 6)
    if path != "fine bins":
        monkeypatch.setattr(binning, "SAMPLE_ROWS", 5)
    if path.endswith(" bins"):
        monkeypatch.setattr(
            grower, "make_plan", lambda *given: make_plan(*given)._replace(list_entries=0)
        )
    if path == "threads":
        monkeypatch.setattr(thread_pool, "CELLS_PER_THREAD", 1)
        monkeypatch.setattr(grower, "CELLS_PER_TURN", 1)
        monkeypatch.setattr(grower, "CELLS_WORTH_SHARING", 1)


def awkward_table(seed, classes, rows=60):
    """Ties, twin columns, missing values, categories and, for odd seeds, weights."""
    rng = np.random.default_rng(seed)

    def holes(values):
        return [None if rng.random() < 0.15 else value for value in values.tolist()]

    smooth = rng.normal(size=rows).round(2)
    X = pl.DataFrame(
        {
            "few": rng.integers(4, size=rows),
            "gappy": holes(rng.integers(25, size=rows) / 10),
            "kind": holes(rng.choice(list("abcde"), rows)),
            "smooth": smooth,
            "mirror": -smooth,
            "flag": rng.random(rows) < 0.3,
        }
    )
    signal = smooth * (seed % 3) + rng.normal(size=rows)
    if classes:
        y = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)
    else:
        y = signal.round(seed % 4) + 1000
    weights = rng.choice([0.1, 0.2, 0.3, 1.7], rows) if seed % 2 else None
    return X, y, weights


def estimator_for(criterion, **params):
    kind = TreeRegressor if criterion == "squared_error" else TreeClassifier
    return kind(criterion=criterion, pruning="none", n_jobs=3, **params)


def assert_every_node_is_best(fitted, criterion, min_rows=1, min_share=0.0):
    tree, training = fitted.model_.grown, fitted._training
    columns = np.array(training.table.columns)
    ordered = [feature.is_ordered for feature in training.schema.features]
    weights = np.ones(len(training)) if training.weights is None else training.weights
    limits = min_rows, min_share * weights.sum() * (1 - 1e-12)
    rows_at = {0: np.arange(len(training))}
    for node in range(len(tree)):
        rows = rows_at[node]
        outcomes = training.outcomes[rows]
        assert tree.samples[node] == len(rows)
        best = best_split(columns[:, rows], ordered, outcomes, weights[rows], criterion, *limits)
        if best is None or len(set(outcomes)) == 1:
            assert tree.child_count[node] == 0
            continue
        gain, feature, left = best
        assert tree.feature[node] == feature
        assert tree.gain[node] * tree.weight[node] == pytest.approx(float(gain), abs=1e-9)
        branches = branches_taken(tree, node, columns[feature, rows])
        if ordered[feature]:
            assert (branches == ~left).all()
        assert (tree.missing_branch[node] >= 0) == np.isnan(columns[feature, rows]).any()
        rows_at |= {child: rows[branches == at] for at, child in enumerate(tree.children(node))}


@pytest.mark.parametrize(("criterion", "classes"), TASKS)
@pytest.mark.parametrize("seed", range(4))
def test_every_split_is_the_best_and_ties_go_to_the_first(search_path, criterion, classes, seed):
    min_rows, min_share = (1, 0.0) if seed < 2 else (3, 0.06)
    X, y, weights = awkward_table(seed, classes, rows=48)
    tree = estimator_for(criterion, min_samples_leaf=min_rows, min_weight_fraction_leaf=min_share)
    assert_every_node_is_best(tree.fit(X, y, weights), criterion, min_rows, min_share)


@pytest.mark.parametrize(("criterion", "classes"), TASKS)
@pytest.mark.parametrize("seed", range(4))
def test_histograms_and_threads_grow_the_tree_that_lists_do(monkeypatch, criterion, classes, seed):
    """At a size where the real bins and bounds are at work, with a feature too wide to bin."""
    X, y, weights = awkward_table(seed, classes, rows=12_000)
    rng = np.random.default_rng(seed)
    X = X.with_columns(
        tails=rng.standard_cauchy(len(X)) + y,
        spiked=np.where(rng.random(len(X)) < 0.7, 0.0, rng.lognormal(y % 5, 3)),
        patchy=np.where(rng.random(len(X)) < 0.4, np.nan, rng.normal(y)),
        town=rng.integers(400, size=len(X)).astype(str),
    )
    params = {"max_depth": 9, "min_samples_leaf": 1 + 10 * (seed // 2)}
    order = rng.permutation(len(X))
    shuffled = X[order], y[order], None if weights is None else weights[order]
    monkeypatch.setattr(thread_pool, "CELLS_PER_THREAD", 1000)
    monkeypatch.setattr(grower, "CELLS_PER_TURN", 1000)
    fast = estimator_for(criterion, **params).fit(*shuffled)
    monkeypatch.setattr(plan, "SORT_BELOW", len(X))
    plain = estimator_for(criterion, **params).set_params(n_jobs=1).fit(X, y, weights)
    assert artifact.model_hash(fast.model_) == artifact.model_hash(plain.model_)


@pytest.mark.parametrize("heavy", [1e12, 1e14, 1e18])
@pytest.mark.parametrize("copies", [1, 8])
def test_chains_of_near_ties_end_alike_in_any_order_and_on_any_threads(monkeypatch, heavy, copies):
    """Beside a few heavy rows, each light one moves a gain by less than the width of a tie."""
    monkeypatch.setattr(thread_pool, "CELLS_PER_THREAD", 1000)
    monkeypatch.setattr(grower, "CELLS_PER_TURN", 1000)
    monkeypatch.setattr(grower, "CELLS_WORTH_SHARING", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4800 // copies, 3)).repeat(copies, axis=0)
    signal, order = X[:, 0] + rng.normal(size=len(X)), rng.permutation(len(X))
    weights = np.where(rng.random(len(X)) < 0.01, heavy, 1.0)
    for estimator, y in [
        (estimator_for("gini", max_depth=5), signal > 0),
        (estimator_for("entropy", max_depth=5), signal.round().clip(-1, 1)),
        (estimator_for("squared_error", max_depth=5), signal),
        (ForestClassifier(n_estimators=2, max_depth=5, n_jobs=3), signal > 0),
    ]:
        shuffled = estimator.fit(X[order], y[order], weights[order]).model_
        plain = estimator.set_params(n_jobs=1).fit(X, y, weights).model_
        assert artifact.model_hash(shuffled) == artifact.model_hash(plain)


@pytest.mark.parametrize("zeros", [0.0, 0.05, 0.5])
def test_bins_stay_even_where_many_rows_are_alike(zeros):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((50_000, 1)) < zeros, 0.0, rng.random((50_000, 1)))
    bins = estimator_for("gini", max_depth=1).fit(X, X[:, 0] > 0.5)._training.bins
    assert np.bincount(bins.of_rows[X > 0]).max() < len(X) / 50


@pytest.mark.parametrize(("criterion", "classes"), TASKS)
def test_candidates_are_each_features_best_split(search_path, criterion, classes):
    X, y, weights = awkward_table(5, classes, rows=48)
    fitted = estimator_for(criterion, max_depth=2).fit(X, y, weights)
    tree, training = fitted.model_.tree, fitted._training
    node = 1 + int(tree.impurity[1:3].argmax())
    rows = np.isin(fitted.apply(X), tree.children(node))
    found = {candidate.feature: candidate for candidate in fitted.candidates(node)}
    for feature, column in zip(training.schema.features, training.table.columns, strict=True):
        given = training.outcomes[rows], training.weights[rows], criterion
        best = best_split([column[rows]], [feature.is_ordered], *given)
        assert (feature.name in found) == (best is not None)
        if best:
            assert found[feature.name].gain == pytest.approx(float(best[0]) / tree.weight[node])
    assert [c.gain for c in found.values() if c.chosen] == [pytest.approx(tree.gain[node])]


def test_a_clear_split_is_found_among_many_categories_and_classes():
    rng = np.random.default_rng(0)
    towns = rng.integers(3000, size=20_000)
    y = np.where(towns % 2, 0, rng.integers(1, 50, len(towns)))
    tree = TreeClassifier(pruning="none", max_depth=1).fit(towns.astype(object)[:, None], y)
    assert tree.model_.tree.gain[0] < 0.01
    tree.set_params(categorical_features=[0]).fit(towns[:, None], y)
    assert (tree.apply(towns[:, None]) == 1 + towns % 2).all()
