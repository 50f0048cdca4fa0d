"""Where other tools are exact and meet no tie, whytree grows and prunes the same trees."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.core.reference import reference_path
from whytree import TreeClassifier, TreeRegressor

LIMITS = [
    {"max_depth": 5, "min_samples_leaf": 20},
    {"min_samples_leaf": 0.02},
    {"max_leaf_nodes": 17},
    {"min_samples_split": 400, "min_samples_leaf": 10},
    {"min_impurity_decrease": 0.002},
    {"min_weight_fraction_leaf": 0.03},
    {"ccp_alpha": 0.002, "min_samples_leaf": 10},
]


def twins(criterion, limits, seed=0, rows=5000):
    """Values that float32 holds exactly, and weights so uneven that no two splits tie."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2**20, size=(rows, 5)) / 2**10
    signal = np.sin(X[:, 0] / 100) + X[:, 1] * X[:, 2] / 3e5 + rng.normal(size=rows)
    regression = criterion == "squared_error"
    y = signal if regression else np.digitize(signal, [0.3, 1.5][: 1 + seed % 2])
    weights = rng.uniform(0.5, 2, rows)
    ours = (TreeRegressor if regression else TreeClassifier)(pruning="none")
    theirs = (DecisionTreeRegressor if regression else DecisionTreeClassifier)(random_state=0)
    for estimator in (ours, theirs):
        estimator.set_params(criterion=criterion, **limits).fit(X, y, sample_weight=weights)
    return ours, theirs, (X, y, weights)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize(("seed", "limits"), list(enumerate(LIMITS)))
def test_trees_equal_scikit_learns(criterion, seed, limits):
    ours, theirs, (X, _, _) = twins(criterion, limits, seed)
    tree, splits = ours.model_.tree, theirs.tree_.feature >= 0
    own = zip(tree.feature, tree.threshold, tree.samples, strict=True)
    other = zip(
        theirs.tree_.feature, theirs.tree_.threshold, theirs.tree_.n_node_samples, strict=True
    )
    assert sorted(node for node in own if node[0] >= 0) == sorted(n for n in other if n[0] >= 0)
    assert splits.sum() > 5
    answer = "predict" if criterion == "squared_error" else "predict_proba"
    assert getattr(ours, answer)(X) == pytest.approx(getattr(theirs, answer)(X))
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_pruning_paths_equal_scikit_learns(criterion):
    ours, theirs, (X, y, weights) = twins(criterion, {"min_samples_leaf": 25})
    expected = theirs.cost_complexity_pruning_path(X, y, sample_weight=weights)
    last_of_its_alpha = np.append(np.diff(expected.ccp_alphas) > 1e-14, True)
    path = ours.pruning_path()
    assert [e.alpha for e in path] == pytest.approx(
        expected.ccp_alphas[last_of_its_alpha], abs=1e-13
    )
    assert [e.impurity for e in path] == pytest.approx(expected.impurities[last_of_its_alpha])
    assert len(path) > 40


def test_breast_cancer_scores_as_it_does_elsewhere():
    tree = TreeClassifier(pruning="none", max_depth=4, min_samples_leaf=5)
    scores = cross_val_score(tree, *load_breast_cancer(return_X_y=True), cv=5)
    assert 0.92 < scores.mean() < 0.945


def test_cart_rebuilds_rparts_fully_grown_tree():
    expected = json.loads(reference_path("reference/rpart_credit-g_fully_grown.json").read_text())
    nodes = {node["id"]: node for node in expected["nodes"]}
    frame = pl.read_csv(reference_path("data/credit-g.csv"))
    fitted = TreeClassifier(pruning="none", max_depth=4).fit(frame.drop("class"), frame["class"])
    tree, features = fitted.model_.tree, fitted.model_.schema.features
    pairs = [(0, 1)]
    for node, number in pairs:
        theirs = nodes[number]
        assert tree.counts[node].tolist() == [theirs["bad"], theirs["good"]]
        assert bool(tree.child_count[node]) == (2 * number in nodes)
        if not tree.child_count[node]:
            continue
        feature = features[tree.feature[node]]
        assert feature.name == theirs["feature"]
        assert tree.gain[node] * tree.samples[node] == pytest.approx(theirs["improve"])
        if feature.is_ordered:
            assert tree.threshold[node] == theirs["threshold"]
            same_way = theirs["left_if"] == "<"
        else:
            left = {feature.categories[code] for code, way in tree.routes(node).items() if not way}
            assert left in (set(theirs["left"]), set(theirs["right"]))
            same_way = left == set(theirs["left"])
        children = [2 * number, 2 * number + 1][:: 1 if same_way else -1]
        pairs += zip(tree.children(node), children, strict=True)
    assert tree.leaves == 16
    sizes = [entry.leaves for entry in fitted.pruning_path()]
    assert sizes == [16, 15, 14, 12, 11, 10, 9, 7, 6, 5, 4, 3, 2, 1]
