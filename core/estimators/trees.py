"""The single-tree estimators."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from whytree.core.arrays import Ints
from whytree.core.errors import DataError, WhytreeWarning, invalid_parameter
from whytree.core.estimators import arguments
from whytree.core.estimators.base import BatchEstimator, Classifying, ModelEstimator, Regressing
from whytree.core.estimators.parameter_docs import documented
from whytree.core.export import export
from whytree.core.learn.editing import editor
from whytree.core.learn.learner import candidates_at, with_candidates
from whytree.core.learn.parameters import RANGE_MARGIN
from whytree.core.learn.pruning import cost_complexity
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.edits import Edit, checked_edits, read_edits
from whytree.core.model.kinds import kind_of
from whytree.core.model.model import Candidate, Model
from whytree.core.model.policy import Policy
from whytree.core.thread_pool import ThreadPool


class Prunable(ModelEstimator):
    """The methods of any estimator whose model can be read, and has smaller ones within it."""

    def pruning_path(self) -> list[cost_complexity.PathEntry]:
        """Every size that pruning can give, from the largest to the root alone."""
        return cost_complexity.pruning_path(self._model)

    def prune(
        self, alpha: float | None = None, leaves: int | None = None, splits: int | None = None
    ) -> Self:
        """A new fitted estimator: the best at `alpha`, or with at most `leaves` or `splits`."""
        return self._with_model(cost_complexity.prune(self._model, alpha, leaves, splits))

    def export(self, format: str = "text", **options: Any) -> str:
        """As text, json, sql, python or pmml; a tree as rules, dot or svg; a scorecard as html."""
        return export(self._model, format, **options)


class SingleTree(Prunable):
    """The methods of any estimator whose model is one tree."""

    def apply(self, X: Any) -> Ints:
        """The node where each row's walk ends."""
        return np.asarray(self._score(X).nodes)

    def get_n_leaves(self) -> int:
        return self._model.tree.leaves

    def get_depth(self) -> int:
        return self._model.tree.depth

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "image/svg+xml": self.export("svg")}


class TreeEstimator(SingleTree, BatchEstimator):
    _training: TrainingSet | None = None
    fixed_splits: Any

    def __init__(
        self,
        *,
        algorithm: str = "cart",
        criterion: str | None = None,
        pruning: str = "auto",
        ccp_alpha: float | None = None,
        shrinkage: str | float = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        class_weight: str | Mapping[Any, float] | None = None,
        cv: Any = 5,
        categorical_features: Any = None,
        keep_features: Any = None,
        ignore: Any = None,
        ordered: Mapping[str, Any] | None = None,
        derive: Mapping[str, str] | None = None,
        fixed_splits: Any = None,
        monotone: Mapping[str, Any] | None = None,
        range_margin: float | None = RANGE_MARGIN,
        confidence: float = 0.25,
        random_state: int | RandomState | None = 0,
        n_jobs: int | None = None,
        policy: Policy | Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        time: str | None = None,
        group: str | None = None,
    ) -> Self:
        """Learn a tree. `groups` goes to a splitter in `cv`.

        `time` and `group` name columns of X that order and group the rows for tuning's own folds.
        Neither is a feature.
        """
        params, folds = self.parameters(), None
        if kind_of(params.algorithm) != "tree":
            message = (
                f"For {params.algorithm}, use {params.algorithm.title()}Classifier or Regressor."
            )
            raise invalid_parameter(message, "algorithm")
        arguments.check_aligned(X=X, groups=groups)
        training, rows = self.training_set(X, y, sample_weight, time, group)
        if params.is_tuned and arguments.is_splitter(self.cv):
            folds = arguments.read_folds(self.cv, X, y, groups, training, rows)
        elif groups is not None:
            message = "groups needs a splitter that uses them, such as cv=GroupKFold()."
            raise invalid_parameter(message, "cv")
        self._learn(training, folds)
        self._training = replace(training, source=None)  # which would keep all of X alive
        return self

    def candidates(self, node: int = 0) -> list[Candidate]:
        """Each feature's best split at a node, in the order of the features."""
        model = self._model
        if (stored := model.candidates_of(node)) is not None:
            return list(stored)
        if not (self._training and self._training.is_intact()):
            message = (
                f"The candidates of node {node} are not stored, and the training rows are gone or "
                "were changed in place. Fit again to see them."
            )
            raise DataError(message, "no_candidates")
        pool, grown_node = ThreadPool(self._training.n_jobs), int(model.grown_nodes[int(node)])
        return list(candidates_at(model, self._training, [grown_node], pool)[grown_node])

    def edit(
        self,
        edits: Iterable[Edit | Mapping[str, Any]],
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        time: str | None = None,
        group: str | None = None,
    ) -> Self:
        """A new fitted estimator with these edits. Fitting it again keeps the edited splits.

        Counts and values are computed again from the training rows. An estimator that was loaded
        or unpickled no longer has those, and needs what `fit` was given.
        """
        model, training, wanted = self._model, self._training, read_edits(edits)
        checked_edits(model, wanted)
        if X is not None:
            training, _ = self.training_set(X, y, sample_weight, time, group)
            training = editor.as_read_by(model, training, X)
            if not editor.was_grown_on(model, training):
                raise editor.other_rows()
        elif not (training and training.is_intact()):
            message = "The training rows are gone or were changed in place. Give edit X and y."
            raise DataError(message, "no_rows")
        training = replace(training, schema=model.schema)
        edited = editor.edit_tree(model, training, wanted)
        for notice in edited.notices:
            warnings.warn(notice.message, WhytreeWarning, stacklevel=2)
        copy = self._with_model(edited.model)
        copy.fixed_splits, copy._training = edited.model.params["fixed_splits"], training
        return copy

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training rows."""
        state = dict(super().__getstate__())
        if state.pop("_training", None):
            state["model_"] = self._self_contained()
        return state

    def _self_contained(self) -> Model:
        """The model with its candidates stored, if the rows to find them are still at hand."""
        if not self._model.candidates and self._training and self._training.is_intact():
            return with_candidates(self._model, self._training)
        return self._model


@documented
class TreeClassifier(Classifying, TreeEstimator):
    """A decision tree for classes. By default it tunes its own size and shrinkage.

    >>> chance = [[20], [30], [40], [45], [50], [60], [65], [70], [80], [90]]
    >>> result = ["dry", "dry", "rain", "dry", "dry"] + ["rain"] * 5
    >>> tree = TreeClassifier(pruning="none", max_depth=1).fit(chance, result)
    >>> print(tree.decide({"x0": 75}))
    rain (probability 1.000)
      1. x0 > 55  [75]
      ends at node 2: 5 training rows, 5 rain
    """


@documented
class TreeRegressor(Regressing, TreeEstimator):
    """A decision tree for numbers. By default it tunes its own size and shrinkage.

    >>> tree = TreeRegressor(pruning="none").fit([[1], [2], [3], [4]], [10, 10, 30, 30])
    >>> tree.predict([[2.5], [2.6]]).tolist()
    [10.0, 30.0]
    """
