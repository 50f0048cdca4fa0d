"""A category with many values must earn its split on rows that did not choose the subset."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from whytree import BoostingClassifier, ForestClassifier, TreeClassifier, TreeRegressor
from whytree.core.model.artifact import model_hash
from whytree.core.predict.table import score

LEARNERS = {
    "tree": TreeClassifier,
    "forest": lambda **given: ForestClassifier(n_estimators=8, min_samples_leaf=100, **given),
    "boosting": lambda **given: BoostingClassifier(n_estimators=15, early_stopping=False, **given),
}


def loans(seed, zips, effect=0.0, rows=40_000):
    random = np.random.default_rng(seed)
    X, luck = random.normal(size=(rows, 4)), random.logistic(size=rows)
    home = random.integers(zips, size=rows)
    log_odds = -1.9 + X @ [0.45, 0.3, 0.3, 0.25] + effect * random.normal(size=zips)[home]
    frame = pl.DataFrame(X, schema=list("abcd"))
    return frame.with_columns(zip=pl.Series(home).cast(pl.String)), log_odds > luck


def held_out(learner, X, y, rows=20_000):
    """The AUC and the share of fallbacks on all but the first rows, which train."""
    scores = score(LEARNERS[learner]().fit(X[:rows], y[:rows]).model_, X[rows:])
    return roc_auc_score(y[rows:], scores.values[:, 1]), scores.fallback.mean()


@cache
def auc_without_zip(learner, seed):
    X, y = loans(seed, 1)
    return held_out(learner, X.drop("zip"), y)[0]


@pytest.mark.parametrize(("seed", "zips"), [(0, 50), (0, 800), (1, 200), (1, 3000), (1, 10_000)])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_zip_of_noise_costs_next_to_nothing(learner, seed, zips):
    assert held_out(learner, *loans(seed, zips))[0] > auc_without_zip(learner, seed) - 0.01


@pytest.mark.parametrize(("seed", "zips"), [(0, 50), (1, 250)])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_zip_that_matters_helps(learner, seed, zips):
    X, y = loans(seed, zips, effect=1.0)
    assert held_out(learner, X, y)[0] > held_out(learner, X.drop("zip"), y)[0] + 0.05


@pytest.mark.parametrize("classes", [0, 4])
def test_a_regression_and_many_classes_tell_a_real_category_from_noise(classes):
    random = np.random.default_rng(0)
    real, noise = random.integers(40, size=4000), random.integers(300, size=4000)
    X = pl.DataFrame({"noise": noise.astype(str), "real": real.astype(str)})
    y = np.where(random.random(4000) < 0.4, real % 4, random.integers(4, size=4000))
    tree = (TreeClassifier if classes else TreeRegressor)().fit(X, y, random.random(4000) + 1)
    assert tree.model_.used_features == ("real",)


@pytest.mark.parametrize("learner", LEARNERS)
def test_row_order_and_threads_change_nothing(learner):
    X, y = loans(0, 60, effect=1.0, rows=30_000)
    order = np.random.default_rng(0).permutation(len(y))
    first = LEARNERS[learner](n_jobs=1).fit(X, y).model_
    assert "zip" in first.used_features
    assert model_hash(first) == model_hash(
        LEARNERS[learner](n_jobs=3).fit(X[order], y[order]).model_
    )
