"""The forest and boosting estimators."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.random import RandomState

from whytree.core.estimators.base import BatchEstimator, Classifying, Regressing
from whytree.core.estimators.parameter_docs import documented
from whytree.core.learn.parameters import RANGE_MARGIN
from whytree.core.model.answer import Step
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.policy import Policy


class ManyTrees(BatchEstimator):
    """The methods of any estimator whose model is several trees."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        time: str | None = None,
        group: str | None = None,
    ) -> Self:
        """`time` and `group` name columns of X that are for the folds, and are no features."""
        self._learn(self.training_set(X, y, sample_weight, time, group)[0])
        return self

    def paths(self, row: Mapping[str, Any]) -> list[list[Step]]:
        """Each tree's path for one row."""
        return self._model.paths(row)

    def get_n_leaves(self) -> int:
        """Of all trees together."""
        return self._model.leaves


class EnsembleEstimator(ManyTrees):
    @property
    def _ensemble(self) -> Ensemble:
        assert isinstance(self._model.learned, Ensemble)
        return self._model.learned


class ForestEstimator(EnsembleEstimator):
    _fixed: ClassVar = {"algorithm": "forest"}

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        criterion: str | None = None,
        max_features: str | float | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        class_weight: str | Mapping[Any, float] | None = None,
        categorical_features: Any = None,
        keep_features: Any = None,
        ignore: Any = None,
        ordered: Mapping[str, Any] | None = None,
        derive: Mapping[str, str] | None = None,
        monotone: Mapping[str, Any] | None = None,
        range_margin: float | None = RANGE_MARGIN,
        random_state: int | RandomState | None = 0,
        n_jobs: int | None = None,
        policy: Policy | Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    @property
    def oob_quality_(self) -> dict[str, float]:
        """Of each row's answer from the trees that never saw it: accuracy, log_loss or r2, rmse."""
        return dict(self._ensemble.quality)

    @property
    def oob_score_(self) -> float:
        """Out-of-bag accuracy, or R squared. NaN if every tree saw every row."""
        return self.oob_quality_.get("accuracy" if self._model.classes else "r2", float("nan"))


class BoostingEstimator(EnsembleEstimator):
    _fixed: ClassVar = {"algorithm": "boosting"}

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        early_stopping: str | bool = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        categorical_features: Any = None,
        keep_features: Any = None,
        ignore: Any = None,
        ordered: Mapping[str, Any] | None = None,
        derive: Mapping[str, str] | None = None,
        monotone: Mapping[str, Any] | None = None,
        range_margin: float | None = RANGE_MARGIN,
        random_state: int | RandomState | None = 0,
        n_jobs: int | None = None,
        policy: Policy | Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    @property
    def n_estimators_(self) -> int:
        """The rounds that early stopping kept."""
        return len(self._ensemble.trees) // len(self._ensemble.start)


@documented
class ForestClassifier(Classifying, ForestEstimator):
    """A random forest of exact trees (Breiman 2001), for classes."""


@documented
class ForestRegressor(Regressing, ForestEstimator):
    """A random forest of exact trees (Breiman 2001), for numbers."""


@documented
class BoostingClassifier(Classifying, BoostingEstimator):
    """Gradient boosting (Friedman 2001) of log loss, by Newton steps on binned columns."""


@documented
class BoostingRegressor(Regressing, BoostingEstimator):
    """Gradient boosting (Friedman 2001) of squared error, on binned columns."""
