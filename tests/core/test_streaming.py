"""The Hoeffding tree: what it learns from a stream, and the models that it hands over."""

import pickle
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import whytree
from tests.core.contract import CLAUSES, assert_passes_scikit_learns_checks
from tests.core.handmade import check_model
from tests.core.runnable import assert_python_agrees, assert_sql_agrees
from tests.core.tables import random_table
from tests.core.trained import probes
from whytree import DataError, ParameterError, PolicyError, TreeClassifier
from whytree.core.estimators.streaming import HoeffdingClassifier
from whytree.core.model import artifact
from whytree.core.predict.table import score

SMALL = {"max_bytes": 2**20, "max_leaf_nodes": 256}


def unruly(seed, rows=9000):
    """A stream with drift, weights, and a class, categories and columns that turn up late."""
    X, y = random_table(seed, rows, classes=2 + seed % 2, awkward=seed % 2 == 1)
    random, at = np.random.default_rng(seed), np.arange(rows)
    codes = (random.random(rows) * (1 + at / 300)).astype(int)
    X = X.with_columns(
        code=pl.Series([f"c{code}" for code in codes]),
        late=pl.Series(np.where(at > 900, random.random(rows), np.nan)).fill_nan(None),
        word=pl.Series([None if n < 400 else "ab"[n % 2] for n in range(rows)]),
    )
    y = y.to_numpy().astype(object)
    y[(codes % 5 == 3) & (at > 1500)] = "a newcomer"
    y[(at > 6000) & (X[:, 3] == X[:, 3].drop_nulls()[0]).fill_null(False).to_numpy()] = "zed"
    return X, y, random.choice([0, 0.3, 1, 2.5], rows) if seed else np.ones(rows)


@cache
def learned(seed):
    X, y, weights = unruly(seed)
    return HoeffdingClassifier(max_categories=12, **SMALL).fit(X, y, weights), X, y, weights


def reaching(model, X):
    """[node, row] whether the row's path passes through the node."""
    passes = np.zeros((len(model.tree), len(X)), bool)
    passes[score(model, X).nodes, np.arange(len(X))] = True
    for node in range(len(model.tree) - 1, 0, -1):
        passes[model.tree.parent[node]] |= passes[node]
    return passes


@pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning", "ignore:Skipping check")
def test_check_estimator():
    assert_passes_scikit_learns_checks(HoeffdingClassifier())


@pytest.mark.parametrize("seed", range(3))
def test_neither_batches_nor_pickling_change_the_tree(seed):
    whole, X, y, weights = learned(seed)
    assert whole.n_drifts_ > 0
    assert whole.get_n_leaves() > 5
    cuts = {*range(12), *np.random.default_rng(seed).integers(len(X), size=25).tolist(), len(X)}
    tree = HoeffdingClassifier(max_categories=12, **SMALL)
    for start, stop in pairwise(sorted(cuts)):
        tree.partial_fit(X[start:stop], y[start:stop], sample_weight=weights[start:stop])
        if hasattr(tree, "model_"):
            check_model(tree.model_)
        tree = pickle.loads(pickle.dumps(tree))
    assert artifact.dumps(tree.model_) == artifact.dumps(whole.model_)


@pytest.mark.parametrize("seed", range(2))
def test_a_snapshot_keeps_the_contract_and_its_exports_agree(seed):
    tree, X, *_ = learned(seed)
    model = tree.model_
    case = model, probes(model, X[-150:].to_dicts())
    for clause in CLAUSES:
        clause(*case)
    assert_python_agrees(*case)
    with closing(sqlite3.connect(":memory:")) as database:
        assert_sql_agrees(database, *case)
    assert all(tree.export(format) for format in ("text", "rules", "dot", "svg", "json"))


@pytest.mark.parametrize("seed", range(3))
def test_a_node_counts_the_latest_rows_that_its_path_is_true_of(seed):
    tree, X, y, weights = learned(seed)
    model, kept = tree.model_, np.flatnonzero(weights)
    for node, passes in enumerate(reaching(model, X[kept])):
        counted = y[kept][passes][-int(model.tree.samples[node]) :]
        assert model.tree.counts[node].tolist() == [sum(counted == c) for c in model.classes]


@pytest.mark.parametrize("seed", range(4))
def test_the_first_split_is_that_of_cart_on_the_same_rows(seed):
    X, _ = random_table(seed, rows=64)
    X, random = X.with_columns(pl.col("count") / 10), np.random.default_rng(seed)
    for name in ("count", "colour", "flag"):
        ranks = X[name].rank("dense").fill_null(0).to_numpy()
        y = np.where(random.random(64) < 0.05, 2 * (seed % 2), ranks > ranks.mean())
        weights = random.integers(2, 4, 64) if seed > 1 else None
        ours = HoeffdingClassifier(grace_period=64, delta=0.9, tau=1, min_samples_leaf=1)
        exact = TreeClassifier(criterion="entropy", pruning="none", max_depth=1)
        found, expected = (tree.fit(X[[name]], y, weights).model_.tree for tree in (ours, exact))
        assert found.leaves == 2
        np.testing.assert_array_equal(found.threshold, expected.threshold)
        np.testing.assert_allclose(found.gain, expected.gain)
        assert sorted(found.counts.tolist()) == sorted(expected.counts.tolist())


def test_noise_and_ids_make_hardly_a_split():
    random = np.random.default_rng(0)
    X = pl.DataFrame(random.random((20_000, 10))).with_columns(
        id=pl.Series([f"n{n}" for n in range(20_000)]),
        town=pl.Series(random.integers(200, size=20_000)).cast(pl.String),
    )
    tree = HoeffdingClassifier().fit(X, random.integers(3, size=20_000))
    assert (tree.get_n_leaves(), tree.n_drifts_) == (1, 0)
    assert len(tree.model_.schema.features[-2].categories) == 256


def test_a_subtree_is_grown_again_after_drift_and_the_rest_is_kept():
    X = np.random.default_rng(0).random((23_000, 3)).round(2)
    X[:, 0] = X[:, 0] > 0.5
    before = np.where(X[:, 0], np.where(X[:, 1] > 0.5, "a", "b"), "c")
    after = np.where(X[:, 0], np.where(X[:, 2] > 0.3, "a", "b"), "c")
    y = np.concatenate([before[:20_000], after[20_000:]])
    tree = HoeffdingClassifier().fit(X, y)
    assert tree.score(X, after) > 0.99
    assert tree.decide({"x0": 0, "x1": 0.5, "x2": 0.5}).leaf.samples == sum(y == "c")
    assert HoeffdingClassifier(adaptive=False).fit(X, y).score(X, after) < 0.95


def test_memory_and_leaves_stay_within_their_limits():
    X = np.random.default_rng(0).random((60_000, 12))
    y = (X[:, :3].sum(axis=1) * 2).astype(int)
    tree = HoeffdingClassifier(max_bytes=2**20, max_leaf_nodes=100, max_depth=9)
    for start in range(0, len(X), 10_000):
        tree.partial_fit(X[start : start + 10_000], y[start : start + 10_000])
        assert tree.n_bytes_ <= 2**20
        assert len(pickle.dumps(tree)) <= 2**20
    assert tree.get_n_leaves() == 100
    assert tree.get_depth() <= 9
    assert np.mean(score(tree.model_, X).predictions == y) > 0.65


def test_a_value_falls_back_until_its_node_has_seen_it():
    def batch(colours):
        return pl.DataFrame({"colour": colours}), [colour == "red" for colour in colours]

    tree = HoeffdingClassifier(max_categories=3).fit(*batch(["red", "blue", "blue"] * 30))
    earlier, strangers = tree.model_, [{"colour": name} for name in (None, "green", "pink")]
    tree.partial_fit(*batch([None, "green", "pink"]))
    assert [earlier.decide(row).fallback for row in strangers] == [True, True, True]
    assert [tree.decide(row).fallback for row in strangers] == [False, False, True]
    assert tree.decide({"colour": "green"}).path[0].text == "colour is blue or green or missing"
    assert tree.model_.tree.samples.tolist() == [93, 30, 62]


def test_dates_are_whole_days_until_a_time_of_day_arrives():
    days = [[date(2026, 3, 1) + timedelta(days=n % 4)] for n in range(60)]
    tree = HoeffdingClassifier().fit(days, [n % 4 > 1 for n in range(60)])
    assert tree.decide({"x0": "2026-03-04"}).path[0].text == "x0 > 2026-03-02"
    tree.partial_fit([[datetime(2026, 3, 2, 9)]], [False])
    assert tree.decide({"x0": "2026-03-04"}).path[0].text == "x0 > 2026-03-02T12:00:00"


def test_classes_may_be_announced_or_just_arrive():
    tree = HoeffdingClassifier().partial_fit([[1]], ["m"])
    with pytest.raises(NotFittedError, match="two classes"):
        tree.predict([[1]])
    tree.partial_fit([[2]], ["a"], classes=["z", "m"])
    assert tree.classes_.tolist() == ["a", "m", "z"]
    assert tree.predict_proba([[1]]).tolist() == [[0.5, 0.5, 0]]


@pytest.mark.parametrize(
    ("batches", "classes"),
    [
        ([[0, 1], [1.0, 2.0]], "(0, 1, 2)"),
        ([[1], [1.0], np.zeros(1, np.float32)], "(0, 1)"),
        ([[0, 2**60 + 1], [3.0]], f"(0, 3, {2**60 + 1})"),
        ([[0.0, 1.0], [2, 1]], "(0.0, 1.0, 2.0)"),
    ],
)
def test_the_first_classes_settle_their_type(batches, classes):
    tree = HoeffdingClassifier()
    for labels in batches:
        tree.partial_fit([[1]] * len(labels), labels)
    assert repr(tree.model_.classes) == repr(tuple(tree.classes_.tolist())) == classes
    assert tree.model_.tree.samples[0] == sum(map(len, batches))


def test_a_class_that_the_streams_type_cannot_hold_is_refused():
    for first, late in ([0.0, 1.0], 2**60 + 1), ([0, 1], 1e30):
        with pytest.raises(DataError, match="Use text"):
            HoeffdingClassifier().fit([[1], [2]], first).partial_fit([[1]], [late])


def test_a_refused_batch_changes_nothing():
    X, y = np.arange(600.0).reshape(-1, 2), np.arange(300) % 7 > 3
    costs = {"0": {"go": 0, "stop": 1}, "1": {"go": 1, "stop": 0}}
    tree = HoeffdingClassifier(policy={"costs": costs, "adverse_class": 1}).fit(X, y * 1)
    before = pickle.dumps(tree)
    for error, match, batch in [
        (DataError, "infinity", (np.array([[1, 2], [-5, np.inf]]), [0, 1])),
        (DataError, "must be a number", ([[-1, "abc"]], [0])),
        (DataError, "3 features", ([[1, 2, 3]], [0])),
        (DataError, "Unknown label type", ([[1, 2]], ["one"])),
        (DataError, "missing", ([[1, 2]], [None])),
        (DataError, "Rescale", ([[1, 2]], [0], None, [1e200])),
        (DataError, "over 256 classes", (X, np.arange(300))),
        (PolicyError, "no entry for the class", ([[1, 2]], [2])),
    ]:
        with pytest.raises(error, match=match):
            tree.partial_fit(*batch)
        assert pickle.dumps(tree) == before
    with pytest.raises(ParameterError, match=r"tau was 0\.2"):
        tree.set_params(tau=0.1).partial_fit(X, y * 1)
    with pytest.raises(ParameterError, match="max_bytes=1048576 is too little"):
        HoeffdingClassifier(max_bytes=2**20).fit(X, np.arange(300) % 100)


def test_a_stream_has_no_training_report():
    with pytest.raises(ParameterError, match="predicting each batch"):
        whytree.training_report(HoeffdingClassifier(), [[1], [2]], [0, 1])


def test_a_saved_or_pruned_snapshot_answers_but_does_not_learn(tmp_path):
    tree, X, y, _ = learned(0)
    tree.save(tmp_path / "model.json")
    loaded, pruned = whytree.load(tmp_path / "model.json"), tree.prune(leaves=4)
    assert loaded.get_params() == tree.get_params()
    assert artifact.dumps(loaded.model_) == artifact.dumps(tree.model_)
    assert pruned.get_n_leaves() <= 4 < tree.get_n_leaves()
    impurities = [entry.impurity for entry in tree.pruning_path()]
    assert impurities == sorted(impurities)
    for snapshot in (loaded, pruned):
        with pytest.raises(ParameterError, match="snapshot"):
            snapshot.partial_fit(X, y)
