"""The pruning path, and the tree that cross-validation picks from it."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold

from tests.core.tables import random_table
from whytree import ParameterError, TreeClassifier, TreeRegressor
from whytree.core.learn import limits
from whytree.core.learn.pruning import cross_validation
from whytree.core.learn.pruning.cost_complexity import prune, pruning_path
from whytree.core.model.artifact import model_hash

pytestmark = pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning")


def subtrees(tree, node=0):
    """(leaves, impurity) of every subtree."""
    alone = (1, tree.impurity[node] * tree.weight[node] / tree.weight[0])
    if not tree.child_count[node]:
        return [alone]
    below = product(*(subtrees(tree, child) for child in tree.children(node)))
    return [alone, *(tuple(map(sum, zip(*parts, strict=True))) for parts in below)]


@pytest.mark.parametrize("algorithm", ["cart", "id3"])
@pytest.mark.parametrize("seed", range(5))
def test_each_entry_is_the_smallest_best_subtree_on_its_interval(algorithm, seed):
    tree = TreeClassifier(algorithm=algorithm, pruning="none", max_leaf_nodes=14)
    path = tree.fit(*random_table(seed, rows=40, classes=3)).pruning_path()
    every = subtrees(tree.model_.grown)
    assert (path[0].alpha, path[-1].leaves) == (0, 1)
    for entry, following in pairwise(path):
        assert entry.alpha < following.alpha
        for alpha in (entry.alpha, (entry.alpha + following.alpha) / 2):
            least = min(impurity + alpha * leaves for leaves, impurity in every)
            best = min(n for n, impurity in every if impurity + alpha * n <= least + 1e-12)
            assert entry.leaves == best == tree.prune(alpha=alpha).get_n_leaves()


@pytest.mark.parametrize(
    ("task", "algorithm"),
    [("classification", "cart"), ("regression", "cart"), ("classification", "c4.5")],
)
def test_losses_equal_those_of_fitting_each_fold_by_hand(task, algorithm, monkeypatch):
    X, y = random_table(3, rows=150, task=task)
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    kind = TreeRegressor if task == "regression" else TreeClassifier
    monkeypatch.setattr(
        cross_validation, "split_penalties", lambda training: None
    )  # as in an untuned tree
    growth = {"algorithm": algorithm, "min_samples_leaf": 4, "max_leaf_nodes": 10}

    def loss(tree, rows):
        given = {"sample_weight": weights[rows]}
        if task == "regression":
            return mean_squared_error(y[rows], tree.predict(X[rows]), **given)
        return log_loss(y[rows], tree.predict_proba(X[rows]), **given)

    folds = list(KFold(3).split(X))
    tuned = kind(pruning="cv", cv=folds, shrinkage=7.0, **growth).fit(X, y, weights)
    assert len(tuned.pruning_path()) > 2
    untuned = kind(pruning="none", shrinkage=7.0, **growth)
    for entry, following in pairwise(tuned.pruning_path()):
        if algorithm == "cart":  # C4.5 counts each fraction of a training row at its own leaf
            on_training = loss(tuned.prune(entry.alpha), np.arange(len(y)))
            assert entry.train_loss == pytest.approx(on_training)
        losses = [
            loss(untuned.fit(X[seen], y[seen], weights[seen]).prune(alpha), held)
            for seen, held in folds
            for alpha in [np.sqrt(entry.alpha * following.alpha)]
        ]
        sizes = [weights[held].sum() for _, held in folds]
        assert entry.cv_loss == pytest.approx(np.average(losses, weights=sizes))


def test_only_the_very_subtree_that_answers_is_selected():
    model = TreeClassifier(pruning="none").fit(*random_table(0, rows=200)).model_
    on_the_path = {prune(model, entry.alpha).cuts for entry in pruning_path(model)}
    sizes = {entry.leaves for entry in pruning_path(model)}
    variants = [
        replace(model, cuts=(int(node),)) for node in np.flatnonzero(model.grown.child_count)
    ]
    assert any(each.leaves in sizes and each.cuts not in on_the_path for each in variants)
    for each in variants:
        assert sum(entry.selected for entry in pruning_path(each)) == (each.cuts in on_the_path)


def test_shrinkage_damps_each_step_by_its_parents_rows():
    X = np.array([[0, 0]] * 4 + [[1, 0]] * 3 + [[1, 1]] * 3)
    tree = TreeRegressor(pruning="none", shrinkage=6.0).fit(X, [0] * 4 + [10] * 3 + [12] * 3)
    expected = 6.6 + (11 - 6.6) / (1 + 6 / 10) + (12 - 11) / (1 + 6 / 6)
    assert tree.predict([[1, 1]])[0] == pytest.approx(expected)


def test_cv_takes_the_least_loss_and_the_one_standard_error_rule_a_smaller_tree():
    X, y = random_table(0, rows=1500)
    least, simple = (TreeClassifier(pruning=rule).fit(X, y) for rule in ("cv", "cv_1se"))
    path = [entry for entry in least.pruning_path() if entry.leaves <= 64]
    (best,) = [entry for entry in path if entry.selected]
    assert best.cv_loss == min(entry.cv_loss for entry in path)
    close = [entry.leaves for entry in path if entry.cv_loss <= best.cv_loss + best.cv_se]
    assert simple.get_n_leaves() == min(close) < best.leaves


def test_pruning_gives_a_new_estimator_and_can_go_back_up():
    tree = TreeClassifier().fit(*random_table(0, rows=600))
    leaves, largest = tree.get_n_leaves(), tree.pruning_path()[0].leaves
    small = tree.prune(leaves=4)
    assert (tree.get_n_leaves(), small.prune(alpha=0).get_n_leaves()) == (leaves, largest)
    assert [entry.leaves for entry in small.pruning_path() if entry.selected] == [
        small.get_n_leaves()
    ]
    assert 1 < small.get_n_leaves() <= 4
    for wrong in ({}, {"alpha": 0.1, "leaves": 2}, {"alpha": float("nan")}, {"leaves": 0}):
        with pytest.raises(ParameterError):
            tree.prune(**wrong)


@pytest.mark.parametrize(("kind", "cap"), [(TreeClassifier, 64), (TreeRegressor, 256)])
def test_the_default_tree_stays_readable_unless_told_otherwise(kind, cap):
    X = np.random.default_rng(0).random((40_000, 2))
    y = (X @ [5, 4]).astype(int) if kind is TreeClassifier else X @ [5, 4]
    assert cap / 2 < kind().fit(X, y).get_n_leaves() <= cap
    assert kind(max_leaf_nodes=3 * cap).fit(X, y).get_n_leaves() > cap


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_row_order_threads_and_the_scale_of_weights_change_nothing(task):
    X, y = random_table(2, rows=6000, task=task)
    rng = np.random.default_rng(0)
    weights, order = rng.integers(1, 5, len(y)), rng.permutation(len(y))
    kind = TreeRegressor if task == "regression" else TreeClassifier
    first = kind(n_jobs=1).fit(X, y, weights)
    second = kind(n_jobs=4).fit(X[order], y[order], weights[order] * 1000.0)
    assert model_hash(first.model_) == model_hash(second.model_)
    assert kind(random_state=1).fit(X, y, weights).pruning_path() != first.pruning_path()


def test_ten_rows_are_enough():
    X = np.arange(10.0)[:, None]
    assert TreeClassifier().fit(X, X[:, 0] > 4).predict([[0], [9]]).tolist() == [False, True]


def test_a_class_with_one_member():
    X = np.arange(41.0)[:, None]
    tree = TreeClassifier().fit(X, ["a"] * 20 + ["b"] * 20 + ["rare"])
    assert tree.classes_.tolist() == ["a", "b", "rare"]
    assert tree.predict([[3], [30]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("rows", [1500, 20_000])
def test_a_one_percent_class_is_not_pruned_away(rows):
    rng = np.random.default_rng(0)
    X = rng.random((rows + 20_000, 5))
    y = rng.random(len(X)) < np.where(X[:, 0] > 0.95, 0.18, 0.001)
    tree = TreeClassifier().fit(X[:rows], y[:rows])
    assert roc_auc_score(y[rows:], tree.predict_proba(X[rows:])[:, 1]) > 0.85


def test_a_feature_with_many_categories_does_not_win_by_chance():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"town": rng.integers(300, size=2000).astype(str), "debt": rng.random(2000)})
    y = rng.random(2000) < 0.3 + 0.3 * (X["debt"].to_numpy() > 0.5)
    assert TreeClassifier(pruning="none", max_depth=1).fit(X, y).model_.used_features == ("town",)
    assert TreeClassifier().fit(X, y).decide(X.row(0, named=True)).path[0].feature == "debt"


def test_a_splitter_keeps_groups_apart():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(60), 20)
    X, y = rng.random((60, 3))[people], rng.integers(2, size=60)[people]
    X += rng.normal(scale=1e-6, size=X.shape)  # exact copies would share a fold anyway
    by_row, by_person = (
        TreeClassifier().fit(X, y),
        TreeClassifier(cv=GroupKFold()).fit(X, y, groups=people),
    )
    least = [min(entry.cv_loss for entry in tree.pruning_path()) for tree in (by_row, by_person)]
    assert least[0] < 0.3 < 0.6 < least[1]


def test_a_feature_keeps_its_split_penalty_where_many_rows_are_all_zero():
    X = np.random.default_rng(0).random((20_000, 2))
    X[:, 1] = X[:, 1] > 0.5
    X[:5000] = 0.0
    training = TreeClassifier(pruning="none", max_depth=1).fit(X, X[:, 1])._training
    assert limits.split_penalties(training) == pytest.approx([np.log(12), 0], abs=0.1)
