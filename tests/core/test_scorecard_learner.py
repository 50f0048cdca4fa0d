"""Learning a scorecard: its size, its pruning path, its constraints and what it depends on."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error

import whytree
from tests.core import contract
from tests.core import test_monotone as monotone
from tests.core.tables import random_table
from whytree import (
    ScorecardClassifier,
    ScorecardRegressor,
    TreeClassifier,
    TreeRegressor,
    training_report,
)
from whytree.core.errors import ParameterError
from whytree.core.model.artifact import model_hash
from whytree.core.model.monotone_proof import find_violation

pytestmark = pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning")

CLASSES = (0, 2, 3)


def card_for(classes, **params):
    return (ScorecardClassifier if classes else ScorecardRegressor)(**params)


@cache
def trained(classes):
    """With gaps, categories, dates and weights."""
    task = "classification" if classes else "regression"
    X, y = random_table(classes + 1, 200, task, classes=classes or 2)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    return card_for(classes, max_splits=10, n_jobs=1).fit(X, y, weights), X, y, weights


def additive(rows, seed=0):
    """Three steady trends, and a column of noise. Also returns the true probabilities."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4)).round(2)
    chances = expit(X @ [1.2, -0.9, 0.7, 0.0])
    return X, random.random(rows) < chances, chances


@pytest.mark.parametrize("classes", CLASSES)
def test_the_same_rows_give_the_same_card_in_any_order(classes):
    fitted, X, y, weights = trained(classes)
    order = np.random.default_rng(1).permutation(len(y))
    shuffled = card_for(classes, max_splits=10).fit(X[order], y[order], weights[order])
    assert model_hash(shuffled.model_) == model_hash(fitted.model_)


def test_threads_do_not_change_a_card(monkeypatch):
    fitted, X, y, weights = trained(2)
    monkeypatch.setattr("whytree.core.thread_pool.CELLS_PER_THREAD", 100)
    threaded = ScorecardClassifier(max_splits=10, n_jobs=3).fit(X, y, weights)
    assert model_hash(threaded.model_) == model_hash(fitted.model_)


@pytest.mark.parametrize("classes", CLASSES)
def test_each_entry_of_the_path_is_a_card_with_that_size_and_loss(classes):
    fitted, X, y, weights = trained(classes)
    path = fitted.pruning_path()
    assert [entry.splits for entry in path] == list(range(10, -1, -1))
    assert [entry.splits for entry in path if entry.selected] == [fitted.get_n_splits()]
    for entry in path:
        smaller = fitted.prune(splits=entry.splits)
        assert (smaller.get_n_splits(), smaller.get_n_leaves()) == (entry.splits, entry.leaves)
        assert fitted.prune(leaves=entry.leaves).get_n_splits() == entry.splits
        if classes:
            loss = log_loss(y, smaller.predict_proba(X), sample_weight=weights)
        else:
            loss = mean_squared_error(y, smaller.predict(X), sample_weight=weights)
        assert loss == pytest.approx(entry.train_loss, rel=1e-6)


def test_an_alpha_gives_the_card_that_is_best_at_that_price_of_a_split():
    fitted = trained(2)[0]
    path = fitted.pruning_path()
    for alpha in np.geomspace(1e-4, 1, 30):
        best = min(path, key=lambda entry: entry.train_loss + alpha * entry.splits)
        assert fitted.prune(alpha=alpha).get_n_splits() == best.splits


@pytest.mark.parametrize("size", [{}, {"splits": -1}, {"splits": "3"}, {"splits": 3, "leaves": 5}])
def test_a_size_is_named_in_one_way(size):
    with pytest.raises(ParameterError, match="Give one of alpha"):
        trained(2)[0].prune(**size)


def test_a_pruned_card_keeps_its_whole_path_in_its_file(tmp_path):
    fitted = trained(2)[0]
    fitted.prune(splits=2).save(tmp_path / "card.json")
    loaded = whytree.load(tmp_path / "card.json")
    assert loaded.get_n_splits() == 2
    regrown = loaded.prune(splits=fitted.get_n_splits())
    assert model_hash(regrown.model_) == model_hash(fitted.model_)


@pytest.mark.parametrize("classes", CLASSES)
def test_every_count_is_of_real_rows(classes):
    fitted, X, *_ = trained(classes)
    ends = [[item.path for item in fitted.decide(row).points["items"]] for row in X.to_dicts()]
    for tree, paths in zip(fitted.model_.trees, zip(*ends, strict=True), strict=True):
        _, counts = np.unique([str([step.text for step in p]) for p in paths], return_counts=True)
        assert sorted(counts) == sorted(tree.samples[tree.child_count == 0])


@pytest.mark.parametrize("classes", [0, 2])
def test_a_card_finds_next_to_nothing_in_noise(classes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 5)), random.normal(size=300)
    fitted = card_for(classes, max_splits=10).fit(X, y > 0 if classes else y)
    answers = fitted.predict_proba(X)[:, 1] * 2 if classes else fitted.predict(X)
    assert answers.std() < 0.1


def test_a_card_stops_at_the_splits_that_matter():
    random = np.random.default_rng(0)
    X = random.integers(20, size=(600, 4))
    y = 30 * (X[:, 0] > 6) + 50 * ((X[:, 1] > 9) & (X[:, 2] > 4)) + random.normal(size=600)
    fitted = ScorecardRegressor().fit(X, y)
    assert fitted.get_n_splits() <= 4
    corners = [[6, 9, 4, 0], [7, 9, 4, 0], [7, 10, 4, 0], [7, 10, 5, 0]]
    assert fitted.predict(corners) == pytest.approx([0, 30, 30, 80], abs=1.5)


def test_a_card_is_nearer_to_steady_trends_than_a_tree():
    X, y, _ = additive(600)
    new, _, chances = additive(2000, seed=1)
    card, tree = (
        np.square(made().fit(X, y).predict_proba(new)[:, 1] - chances).mean()
        for made in (ScorecardClassifier, TreeClassifier)
    )
    assert card < tree / 2


def test_a_classic_card_of_a_large_table_has_the_points_of_a_logistic_regression():
    X, y, _ = additive(10_500)
    fitted = ScorecardClassifier(max_depth=1, max_splits=6, pruning="none").fit(X, y)
    trees = fitted.model_.trees
    assert [len(tree) for tree in trees] == [3] * 6
    above = np.column_stack([X[:, tree.feature[0]] > tree.threshold[0] for tree in trees])
    slopes = LogisticRegression(C=1e6, tol=1e-8).fit(above, y).coef_[0]
    steps = [tree.value[2, 0] - tree.value[1, 0] for tree in trees]
    toward_true = 1 if fitted.model_.scorecard.scale.of_class else -1
    assert steps == pytest.approx(toward_true * slopes * 20 / np.log(2), abs=0.6)


def test_a_derived_feature_takes_the_place_of_many_splits():
    debt, income = np.random.default_rng(0).uniform(10, 100, size=(2, 300)).round()
    X = pl.DataFrame({"debt": debt, "income": income})
    fitted = ScorecardClassifier(derive={"ratio": "debt / income"}, max_splits=1)
    assert fitted.fit(X, debt > income).model_.used_features == ("ratio",)
    assert fitted.score(X, debt > income) > 0.97


@pytest.mark.parametrize("task", monotone.TASKS)
def test_every_size_of_a_constrained_card_is_proved_monotone(task):
    X, y, weights = monotone.table(task)
    fitted = monotone.estimator("Scorecard", task, max_splits=14, pruning="none").fit(X, y, weights)
    wrong, right = np.array(list(monotone.worst_steps(fitted, task).values())).T
    assert wrong.max() <= 1e-12 * (task == "sum") < right.max()
    for entry in fitted.pruning_path():
        model = fitted.prune(splits=entry.splits).model_
        scale, count = model.scorecard.scale, len(model.classes or ())
        scores = range(count) if count > 2 else [scale.of_class if count else 0]
        for tree in model.trees:
            for output, score in enumerate(scores):
                points, directions = tree.value[:, [output]], model.directions.of_score(score)
                assert find_violation(model.schema, tree, points, directions) is None


@pytest.mark.filterwarnings("ignore:Skipping check")
@pytest.mark.parametrize("classes", [0, 2])
def test_it_passes_scikit_learns_checks(classes):
    excused = {"check_sample_weight_equivalence_on_dense_data": "Folds and bins count rows."}
    contract.assert_passes_scikit_learns_checks(card_for(classes, max_splits=6), excused)


@pytest.mark.parametrize(
    "params", [{"scale": {"to_double": 2}}, {"monotone": {"of_class": True, "lowers": ["x0"]}}]
)
def test_no_split_is_idle_or_repeats_another(params):
    X, y, _ = additive(45)
    trees = ScorecardClassifier(pruning="none", **params).fit(X.round(), y).model_.trees
    for tree in trees:
        for node in tree.child_count.nonzero()[0]:
            children = list(tree.children(node))
            assert tree.child_count[children].any() or np.ptp(tree.value[children]) > 0
    assert len({(tree.feature[0], tree.threshold[0]) for tree in trees}) == len(trees) > 1


def test_every_leaf_has_the_rows_that_were_asked_for():
    X, y, _ = additive(300)
    fitted = ScorecardClassifier(min_samples_leaf=0.35, max_splits=6).fit(X, y)
    assert fitted.get_n_splits() >= 3
    assert min(tree.samples.min() for tree in fitted.model_.grown_trees) >= 105


def test_a_threshold_is_moved_to_suit_the_splits_that_came_after_it():
    """Alone, the best cut of a straight line is its middle. Two cuts are best at its thirds."""
    x = np.tile(np.arange(90.0), 120)
    fitted = ScorecardRegressor(max_splits=2, pruning="none").fit(x[:, None], x)
    cuts = np.concatenate([tree.threshold[tree.child_count > 0] for tree in fitted.model_.trees])
    assert sorted(cuts) == pytest.approx([29.5, 59.5], abs=3)


def advice(report):
    return [notice.message for notice in report.notices if notice.code == "scorecard_is_better"]


@pytest.mark.parametrize("tree", [TreeClassifier(cv=2), TreeRegressor(cv=2)], ids=str)
def test_a_trees_report_says_so_only_where_a_scorecard_is_clearly_better(tree):
    random = np.random.default_rng(0)
    X, noise = random.integers(2, size=(2000, 12)), random.normal(size=2000)
    for signal, notices in (X.sum(axis=1) - 6, 1), (4 * X[:, 0] * X[:, 1] - 2, 0):
        y = signal + noise
        report = training_report(tree, X, y > 0 if isinstance(tree, TreeClassifier) else y)
        assert len(advice(report)) == notices


def test_a_comparison_gives_the_figures_of_the_real_card_in_its_notice():
    X = np.random.default_rng(0).integers(2, size=(45, 3))
    report = training_report(TreeRegressor(max_depth=1), X, X @ [3.0, 2.0, 1.0], compare=True)
    tree, card, *_ = report.price_of_readability
    (message,) = advice(report)
    assert f"on 45 held-out rows it had an RMSE of {card.rmse:.4g}, and" in message
    assert f"had {tree.rmse:.4g}." in message


def test_no_range_between_two_thresholds_is_a_sliver():
    x = np.repeat(np.arange(101.0), np.where(np.arange(101) == 50, 30, 110))
    fitted = ScorecardRegressor(max_splits=4, pruning="none").fit(x[:, None], 100.0 * (x == 50))
    cuts = np.concatenate([tree.threshold[tree.child_count > 0] for tree in fitted.model_.trees])
    between = np.diff(np.searchsorted(x, np.unique(cuts), side="right"))
    assert between.min() >= 0.01 * len(x)


@pytest.mark.parametrize(("centre", "swing"), [(1e12, 1), (-9e13, 1), (1, 1e-12), (1e20, 1e8)])
def test_a_small_swing_about_a_large_target_is_kept(centre, swing, tmp_path):
    X = np.linspace(-1, 1, 200)[:, None]
    y = centre + swing * np.sign(X[:, 0])
    ScorecardRegressor(max_splits=1).fit(X, y).save(tmp_path / "card.json")
    card = whytree.load(tmp_path / "card.json")
    assert np.abs(card.predict(X) - y).max() < swing / 5


@pytest.mark.parametrize("seed", [0, 5, 7])
def test_a_class_of_one_row_earns_no_split(seed):
    X, y = np.random.default_rng(seed).normal(size=(45, 3)), np.arange(45) == 3
    assert ScorecardClassifier(max_splits=8).fit(X, y).model_.splits == 0
