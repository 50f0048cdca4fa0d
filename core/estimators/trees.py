"""The single-tree estimators, and loading them from a file."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from whytree.core import artifact
from whytree.core.arrays import Array, Floats
from whytree.core.errors import TieWarning
from whytree.core.estimators.base import TreeEstimator
from whytree.core.model import Model


class TreeClassifier(ClassifierMixin, TreeEstimator):  # type: ignore[misc]
    """A decision tree for classes. By default it tunes its own size and shrinkage.

    >>> chance = [[20], [30], [40], [45], [50], [60], [65], [70], [80], [90]]
    >>> result = ["dry", "dry", "rain", "dry", "dry"] + ["rain"] * 5
    >>> tree = TreeClassifier(pruning="none", max_depth=1).fit(chance, result)
    >>> print(tree.decide({"x0": 75}))
    rain (probability 1.000)
      1. x0 > 55  [75]
      ends at node 2: 5 training rows, 5 rain
    """

    _task = "classification"

    @property
    def classes_(self) -> Array:
        return np.array(self._model.classes)

    def predict(self, X: Any) -> Array:
        scores = self._score(X)
        if count := int(scores.tied.sum()):
            message = (
                f"{count} of {len(scores.nodes)} rows ended where classes are equally likely. The "
                "policy's adverse class wins a tie, or else the first of classes_."
            )
            warnings.warn(message, TieWarning, stacklevel=2)
        return self.classes_[scores.class_positions]

    def predict_proba(self, X: Any) -> Floats:
        """[row, class], in the order of `classes_`."""
        return self._score(X).values


class TreeRegressor(RegressorMixin, TreeEstimator):  # type: ignore[misc]
    """A decision tree for numbers. By default it tunes its own size and shrinkage.

    >>> tree = TreeRegressor(pruning="none").fit([[1], [2], [3], [4]], [10, 10, 30, 30])
    >>> tree.predict([[2.5], [2.6]]).tolist()
    [10.0, 30.0]
    """

    _task = "regression"

    def predict(self, X: Any) -> Floats:
        return self._score(X).values


def from_model(model: Model) -> TreeClassifier | TreeRegressor:
    """A fitted estimator around a model."""
    kind = TreeClassifier if model.classes else TreeRegressor
    estimator = kind(**model.params, policy=model.policy)
    estimator.model_ = model
    return estimator


def load(path: str | os.PathLike[str]) -> TreeClassifier | TreeRegressor:
    """Open a file that `save` wrote. It is checked as data, and nothing in it is run."""
    return from_model(artifact.loads(Path(path).read_bytes()))
