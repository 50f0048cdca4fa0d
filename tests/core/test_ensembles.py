"""Forests and boosting: against scikit-learn, brute-force Shapley values and the contract."""

import json
import math
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

from tests.core.contract import assert_passes_scikit_learns_checks
from tests.core.handmade import Split, category, handmade, number
from tests.core.oracle import branches_taken, holds
from tests.core.tables import random_table
from tests.core.truth import assert_reasons_are_true
from whytree import (
    DataError,
    FallbackWarning,
    ModelFileError,
    ParameterError,
    TreeClassifier,
    load,
    training_report,
)
from whytree.core import thread_pool
from whytree.core.estimators.ensembles import (
    BoostingClassifier,
    BoostingRegressor,
    ForestClassifier,
    ForestRegressor,
)
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.export import export
from whytree.core.learn.ensembles import boosting, newton_tree
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pruning.cost_complexity import pruning_path
from whytree.core.model import artifact
from whytree.core.model.ensemble import Ensemble
from whytree.core.predict.table import score

pytestmark = pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning")

CASES = [
    (kind, classes)
    for classes in (0, 2, 3)
    for kind in (
        (ForestClassifier, BoostingClassifier) if classes else (ForestRegressor, BoostingRegressor)
    )
]
each_kind = pytest.mark.parametrize(("kind", "classes"), CASES)


def table(classes, rows=200):
    return random_table(1, rows, "classification" if classes else "regression", classes)


@cache
def fitted(kind, classes):
    """A small ensemble, and rows for it: some as in training, some with gaps and new categories."""
    X, y = table(classes)
    policy = {"adverse_class": "class0"} if classes else {"adverse_direction": "low"}
    estimator = kind(n_estimators=4, max_leaf_nodes=12, min_samples_leaf=3, policy=policy).fit(X, y)
    rows = X[:12].to_dicts()
    rows += [row | {name: None} for row, name in zip(rows, X.columns, strict=False)]
    return estimator, [*rows, rows[0] | {"colour": "mauve"}]


def expected_value(tree, codes, known, node=0):
    """A tree's answer when only some features are known, and the others follow training."""
    if not tree.child_count[node]:
        return tree.value[node]
    children = list(tree.children(node))
    if (feature := tree.feature[node]) not in known:
        below = [expected_value(tree, codes, known, child) for child in children]
        return np.average(below, axis=0, weights=tree.weight[children])
    branch = branches_taken(tree, node, codes[feature : feature + 1])[0]
    branch = tree.weight[children].argmax() if branch < 0 else branch
    return expected_value(tree, codes, known, children[branch])


def worth(model, codes, known):
    """The raw score of the first class, or of the regression."""
    ensemble, scores = model.learned, len(model.learned.start)
    if ensemble.kind == "forest":
        return np.mean([expected_value(tree, codes, known)[0] for tree in ensemble.trees])
    steps = sum(expected_value(tree, codes, known)[0] for tree in ensemble.trees[::scores])
    return (ensemble.start[0] + steps) * (-1 if model.classes and scores == 1 else 1)


@each_kind
def test_contributions_are_the_shapley_values_and_sum_to_the_score(kind, classes):
    estimator, rows = fitted(kind, classes)
    model, features = estimator.model_, estimator.model_.schema.features
    count = len(features)
    for row in (rows[0], rows[-5], rows[-1]):
        codes = np.array([feature.encode(feature.clean(row[feature.name])) for feature in features])
        subsets = [
            frozenset(c) for size in range(count + 1) for c in combinations(range(count), size)
        ]
        worths = {known: worth(model, codes, known) for known in subsets}
        found = model.decide(row).contributions
        effects = {item.feature: item.effect for item in found.features}
        for at, feature in enumerate(features):
            shapley = sum(
                (worths[known | {at}] - worths[known]) / count / math.comb(count - 1, len(known))
                for known in subsets
                if at not in known
            )
            assert effects.get(feature.name, 0) == pytest.approx(shapley, abs=1e-12)
        assert (found.base, found.score) == pytest.approx((worths[subsets[0]], worths[subsets[-1]]))
        assert found.base + sum(effects.values()) == pytest.approx(found.score, abs=1e-12)


def test_contributions_sum_to_the_score_in_a_deep_forest():
    X, y = make_friedman1(3000, 30, noise=3, random_state=0)
    forest = ForestRegressor(n_estimators=5).fit(X, y)
    answer = forest.decide({f"x{at}": value for at, value in enumerate(X[0])})
    found = answer.contributions
    assert forest.model_.depth > 20
    assert found.base + sum(item.effect for item in found.features) == pytest.approx(
        answer.prediction, abs=1e-10
    )


@each_kind
def test_alone_equals_batch_and_a_saved_model_loads_equal(kind, classes, tmp_path):
    estimator, rows = fitted(kind, classes)
    estimator.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    answers = [estimator.decide(row) for row in rows]
    assert (type(loaded), [loaded.decide(row) for row in rows]) == (kind, answers)
    assert loaded.parameters() == estimator.parameters()
    scores = score(loaded.model_, pl.DataFrame(rows, infer_schema_length=None))
    assert scores.predictions.tolist() == [answer.prediction for answer in answers]
    assert scores.decisions.tolist() == [answer.decision for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
    if classes:
        assert scores.values.tolist() == [list(a.probabilities.values()) for a in answers]
    assert str(answers[0].prediction)[:4] in str(answers[0])


def test_the_packed_traversal_ends_where_each_trees_path_does():
    """With more categories than a mask has bits, a split in three, and values with no branch."""
    rng = np.random.default_rng(0)
    towns = [f"t{code:03}" for code in range(100)]

    def branching(depth):
        if not depth:
            return int(rng.integers(1, 50)), float(rng.integers(1000))
        width = int(rng.choice([2, 2, 2, 3]))
        children, missing = (
            [branching(depth - 1) for _ in range(width)],
            int(rng.integers(-1, width)),
        )
        if width == 2 and rng.random() < 0.4:
            return Split("size", float(rng.integers(9)), children, missing)
        named = rng.permutation(towns[: rng.choice([5, 62, 63, 100])])[:40]
        return Split(
            "town", [part.tolist() for part in np.array_split(named, width)], children, missing
        )

    features = [number("size", has_missing=True), category("town", *towns, has_missing=True)]
    models = [handmade(features, branching(depth), classes=None) for depth in (0, 1, 4, 5, 5)]
    forest = replace(models[0], learned=Ensemble("forest", tuple(m.tree for m in models), (0.0,)))
    rows = [{"size": s, "town": t} for s in (None, 0, 4, 4.5, 9) for t in (*towns, None, "new")]
    expected = []
    for row in rows:
        codes = [feature.encode(feature.clean(row[feature.name])) for feature in features]
        expected.append(sum(expected_value(tree, codes, {0, 1})[0] for tree in forest.trees) / 5)
    frame = pl.DataFrame(rows, schema={"size": pl.Float64, "town": pl.String})
    assert score(forest, frame).values.tolist() == expected


@each_kind
def test_reasons_are_true_and_in_order(kind, classes):
    estimator, rows = fitted(kind, classes)
    answers = list(map(estimator.decide, rows))
    assert any(answer.reasons for answer in answers)
    for row, answer in zip(rows, answers, strict=True):
        assert_reasons_are_true(estimator.model_, row, answer)
        effects = [reason.effect for reason in answer.reasons]
        assert effects == sorted(effects, reverse=True)
        assert (answer.path, answer.leaf) == ([], None)


@each_kind
def test_each_trees_path_is_true_of_the_row(kind, classes):
    estimator, rows = fitted(kind, classes)
    for row in rows:
        paths = estimator.paths(row)
        assert len(paths) == len(estimator.model_.trees)
        assert all(holds(step, step.value) for path in paths for step in path)


@pytest.mark.parametrize("kind", [ForestClassifier, BoostingClassifier])
def test_only_what_training_never_saw_falls_back(kind):
    X = pl.DataFrame({"x": [1.0, 2, 3, 4] * 20, "c": ["a", "b", None, "b"] * 20, "same": [0] * 80})
    estimator = kind(n_estimators=20).fit(X, [0, 1, 0, 1] * 20)
    changes = [{"c": None}, {"same": None}, {"c": "new"}]
    answers = [estimator.decide(X.row(1, named=True) | change) for change in changes]
    assert [answer.fallback for answer in answers] == [False, False, True]
    assert [answer.decision == "review" for answer in answers] == [False, False, True]
    with pytest.warns(FallbackWarning, match="1 of 1"):
        estimator.predict(X[:1].with_columns(c=pl.lit("new")))


@pytest.mark.parametrize("kind", [TreeClassifier, ForestClassifier, BoostingClassifier])
@pytest.mark.parametrize("seen", [True, False])
def test_a_boolean_that_training_never_saw_falls_back(kind, seen):
    size = {} if kind is TreeClassifier else {"n_estimators": 2}
    model = kind(**size).fit(pl.DataFrame({"ticked": [seen, None] * 30}), [1, 0] * 30).model_
    rows = pl.DataFrame({"ticked": [seen, None, not seen]})
    alone = [model.decide(row).fallback for row in rows.to_dicts()]
    assert alone == score(model, rows).fallback.tolist() == [False, False, True]


@pytest.mark.parametrize("kind", [TreeClassifier, ForestClassifier, BoostingClassifier])
@pytest.mark.parametrize("value", [math.inf, -math.inf])
def test_infinity_is_refused(kind, value):
    X = np.arange(60.0)[:, None]
    with pytest.raises(DataError, match="finite"):
        kind().fit(X, X[:, 0] > 20).predict([[value]])


@each_kind
def test_threads_row_order_and_the_scale_of_weights_change_nothing(kind, classes, monkeypatch):
    monkeypatch.setattr(thread_pool, "CELLS_PER_THREAD", 100)
    monkeypatch.setattr(newton_tree, "ROWS_WORTH_THREADS", 100)
    X, y = table(classes, rows=3500)
    rng = np.random.default_rng(0)
    weights, order = rng.integers(1, 4, len(y)), rng.permutation(len(y))
    given = {"n_estimators": 4} | ({"early_stopping": True} if "Boost" in kind.__name__ else {})
    first = kind(n_jobs=1, **given).fit(X, y, weights)
    second = kind(n_jobs=3, **given).fit(X[order], y[order], weights[order] * 8.0)
    assert artifact.model_hash(first.model_) == artifact.model_hash(second.model_)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_boosting_takes_scikit_learns_steps_where_their_bins_agree(classes, monkeypatch):
    monkeypatch.setattr(boosting, "L2_PENALTY", 0.0)  # scikit-learn's would also sway the splits
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(3000, 4)).astype(float)
    y = np.sin(X[:, 0] / 5) + X[:, 1] * X[:, 2] / 500 + rng.normal(size=len(X))
    X[rng.random(len(X)) < 0.1, 0] = np.nan
    y, weights = (
        y.argsort().argsort() * classes // len(y) if classes else y,
        rng.uniform(1, 2, len(y)),
    )
    kinds = (
        (BoostingClassifier, HistGradientBoostingClassifier)
        if classes
        else (BoostingRegressor, HistGradientBoostingRegressor)
    )
    ours = kinds[0](n_estimators=10, max_leaf_nodes=8).fit(X, y, weights)
    theirs = kinds[1](max_iter=10, max_leaf_nodes=8).fit(X, y, weights)
    answer = "predict_proba" if classes else "predict"
    assert getattr(ours, answer)(X) == pytest.approx(getattr(theirs, answer)(X), abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_boostings_penalty_is_scikit_learns_where_there_is_one_split_to_make(classes):
    X = np.arange(300.0)[:, None] % 2
    y = np.random.default_rng(0).binomial(classes - 1, 0.2 + 0.5 * X[:, 0])
    ours = BoostingClassifier(n_estimators=10).fit(X, y)
    theirs = HistGradientBoostingClassifier(max_iter=10, l2_regularization=5).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-6)


def test_boosting_does_not_overshoot_on_rare_classes():
    X = np.random.default_rng(0).normal(size=(50_000, 3))
    y = np.digitize(X[:, 0] + 0.3 * X[:, 1], [-2.8, -2.4, 0, 2.4, 2.8])
    boosted = BoostingClassifier(n_estimators=10).fit(X[::2], y[::2])
    given = boosted.predict_proba(X[1::2])[np.arange(25_000), y[1::2]]
    assert given.min() > 1e-6
    assert max(abs(tree.value).max() for tree in boosted.model_.trees) == 1


@pytest.mark.parametrize(("signal", "most"), [(0, 1.15), (2, 1.0)])
def test_boosting_is_not_too_sure_that_a_rare_class_is_absent(signal, most):
    """On new rows its loss is near the constant guess's for noise, and below it for a signal."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25_000, 5))
    risk = signal * X[:, 0] + rng.logistic(size=len(X))
    y = risk > np.quantile(risk, 0.997)
    given = BoostingClassifier().fit(X[:5000], y[:5000]).predict_proba(X[5000:])[:, 1]
    constant = np.full(len(given), y[:5000].mean())
    assert log_loss(y[5000:], given) < most * log_loss(y[5000:], constant)
    assert given.mean() > y[:5000].mean() / 4


def test_boosting_still_learns_a_rare_class_that_is_plain_to_see():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    X[:, 0] = np.arange(5000) < 20
    given = BoostingClassifier().fit(X, X[:, 0]).predict_proba(X)[:, 1]
    assert given[:20].min() > 0.9
    assert given[20:].max() < 0.01


def test_boosting_stops_early_on_noise():
    rng = np.random.default_rng(0)
    X, y = rng.random((2000, 3)), rng.integers(2, size=2000)
    assert BoostingClassifier(early_stopping=True).fit(X, y).n_estimators_ < 10


def test_boosting_pools_the_rarest_of_many_categories():
    rng = np.random.default_rng(0)
    towns = np.r_[rng.integers(50, size=5000), np.arange(50, 1000).repeat(2)]
    X, y = pl.DataFrame({"town": towns.astype(str)}), (towns % 2 == 1) | (towns >= 50)
    assert BoostingClassifier(n_estimators=30).fit(X, y).score(X, y) == 1


def test_out_of_bag_quality_is_that_of_new_rows():
    X, y = make_classification(8000, 10, n_informative=5, flip_y=0.3, random_state=0)
    forest = ForestClassifier(n_estimators=40).fit(X[:4000], y[:4000])
    assert forest.score(X[:4000], y[:4000]) > 0.99
    assert forest.oob_score_ == pytest.approx(forest.score(X[4000:], y[4000:]), abs=0.025)
    assert len({tree.feature[0] for tree in forest.model_.trees}) > 3


def test_a_node_whose_drawn_features_cannot_split_tries_the_others():
    X = np.zeros((5000, 30))
    X[:, 17] = np.arange(5000) % 7
    forest = ForestClassifier(n_estimators=3, max_features=1).fit(X, X[:, 17] % 2)
    assert forest.score(X, X[:, 17] % 2) == 1


@pytest.mark.filterwarnings("ignore:Skipping check")
@pytest.mark.parametrize(
    "kind", [ForestClassifier, ForestRegressor, BoostingClassifier, BoostingRegressor]
)
def test_check_estimator(kind):
    excused = {"check_sample_weight_equivalence_on_dense_data": "Bootstraps and bins count rows."}
    assert_passes_scikit_learns_checks(kind(n_estimators=20), excused)


def test_what_needs_a_single_tree_is_refused_clearly():
    estimator, rows = fitted(ForestClassifier, 2)
    for ask in (pruning_path, export, lambda model: counterfactuals(model, rows[0])):
        with pytest.raises(ParameterError, match="is an ensemble"):
            ask(estimator.model_)
    with pytest.raises(ParameterError, match="learning_rate is for boosting, not for forest"):
        Parameters.of({"algorithm": "forest", "learning_rate": 0.5})
    with pytest.raises(ParameterError, match="ForestClassifier"):
        TreeClassifier(algorithm="forest").fit(*table(2))


@pytest.mark.parametrize("damage", [{"start": [0.0]}, {"trees": []}, {"kind": "forest"}])
def test_a_damaged_ensemble_is_refused(damage):
    document = json.loads(artifact.dumps(fitted(BoostingClassifier, 3)[0].model_)) | damage
    with pytest.raises(ModelFileError):
        artifact.loads(json.dumps(document | {"hash": artifact.document_hash(document)}))


def test_the_price_of_readability_is_measured_on_the_trees_own_folds():
    X, y = table(2, rows=100)
    report = training_report(TreeClassifier(), X, y, compare=True)
    tree, card, forest, boosting = prices = report.price_of_readability
    assert [each.algorithm for each in prices] == ["cart", "scorecard", "forest", "boosting"]
    assert tree.auc == report.auc < forest.auc == training_report(ForestClassifier(), X, y).auc
    assert max(tree.leaves, card.leaves) < boosting.leaves
