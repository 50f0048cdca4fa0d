"""A table that holds its cases twice teaches no more, and tests no better, than it does once."""

from itertools import product

import numpy as np
import pytest

from whytree import ForestClassifier, TreeClassifier, TreeRegressor, training_report


def noise(rows=300):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, 3)), random.integers(2, size=rows)


@pytest.mark.parametrize("copied", [300, 150], ids=["all", "half"])
def test_copies_do_not_make_noise_look_learnable(copied):
    X, y = noise()
    rows = np.r_[:300, :copied]
    assert training_report(TreeClassifier(pruning="none"), X[rows], y[rows]).auc < 0.58
    assert training_report(TreeRegressor(pruning="none"), X[rows], y[rows] + 0.5).r2 < -0.5


def test_copies_do_not_talk_tuning_into_a_large_tree():
    X, y = noise()
    tree = TreeClassifier().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert min(entry.cv_loss for entry in tree.pruning_path()) > 0.97 * np.log(2)


def test_a_row_is_out_of_bag_only_with_all_its_copies():
    X, y = noise()
    assert ForestClassifier(n_estimators=60).fit(np.tile(X, (2, 1)), np.tile(y, 2)).oob_score_ < 0.6


def test_rows_that_repeat_by_chance_are_cases_of_their_own():
    X = np.array(list(product([0, 1], repeat=5)) * 20)
    parity = X.sum(axis=1) % 2  # no row can be told from the other 31
    assert training_report(TreeClassifier(pruning="none"), X, parity).accuracy == 1


def test_a_common_kind_of_row_is_spread_over_the_folds():
    X, y = noise()
    X, y = np.r_[X, np.full((200, 3), 9.0)], np.r_[y, np.full(200, 2)]
    assert training_report(TreeClassifier(), X, y).per_class["2"].recall == 1


def test_no_fold_is_left_empty():
    X, y = noise(30)
    tree = TreeClassifier(cv=50).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert all(np.isfinite(entry.cv_loss) for entry in tree.pruning_path())
