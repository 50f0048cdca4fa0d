"""The kernels as plain Python, where a stray index is an error. They must give the same models."""

import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import whytree
from tests.core.tables import random_table
from whytree.core.learn.cart import plan
from whytree.core.model import artifact

ROWS = 60


def estimators(classes):
    if not classes:
        return [whytree.TreeRegressor(pruning="none"), whytree.BoostingRegressor(n_estimators=2)]
    return [
        whytree.TreeClassifier(pruning="none", criterion="gini" if classes == 2 else "entropy"),
        whytree.TreeClassifier(algorithm="id3" if classes == 2 else "c4.5"),
        whytree.ForestClassifier(n_estimators=1),
        whytree.BoostingClassifier(n_estimators=2, max_leaf_nodes=4),
        whytree.HoeffdingClassifier(grace_period=20, delta=0.9, tau=1),
    ]


def fingerprints():
    """A line for each learner. CART's size rule is bent, so that it uses histograms and lists."""
    lines = []
    with mock.patch.object(plan, "SORT_BELOW", 12):
        for classes in (0, 2, 3):
            X, y = random_table(1, ROWS, "classification" if classes else "regression", classes)
            weights = np.arange(ROWS) % 3 + 0.5 if classes == 3 else None
            for estimator in estimators(classes):
                model = estimator.fit(X, y, weights).model_
                assert model.leaves > 1
                with warnings.catch_warnings(action="ignore", category=whytree.WhytreeWarning):
                    lines.append(f"{artifact.model_hash(model)} {estimator.predict(X).tolist()}")
        # A tuned tree rounds its cuts, and validates those on the many-valued category.
        town, size = np.arange(3 * ROWS) % 15, np.sin(np.arange(3 * ROWS))
        tuned = whytree.TreeRegressor(cv=2, max_depth=3, categorical_features=[0])
        model = tuned.fit(np.column_stack([town, size]), town % 3 + size).model_
        assert len(model.used_features) == 2
        lines.append(artifact.model_hash(model))
    return lines


def test_kernels_give_the_same_models_with_the_jit_off():
    plain = subprocess.run(
        [sys.executable, "-m", "tests.core.test_uncompiled"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert plain.returncode == 0, plain.stderr
    assert plain.stdout.splitlines() == fingerprints()


if __name__ == "__main__":
    print(*fingerprints(), sep="\n")
