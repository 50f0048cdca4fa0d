"""The scorecard estimators."""

from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.random import RandomState

from whytree.core.estimators.base import Classifying, Regressing
from whytree.core.estimators.ensembles import ManyTrees
from whytree.core.estimators.parameter_docs import documented
from whytree.core.estimators.trees import Prunable
from whytree.core.learn.parameters import CARD_DEPTH, CARD_SPLITS, RANGE_MARGIN
from whytree.core.model.policy import Policy


class ScorecardEstimator(Prunable, ManyTrees):
    _fixed: ClassVar = {"algorithm": "scorecard"}

    def __init__(
        self,
        *,
        max_splits: int = CARD_SPLITS,
        max_depth: int | None = CARD_DEPTH,
        min_samples_leaf: float | None = None,
        pruning: str = "auto",
        scale: Mapping[str, float] | None = None,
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

    def get_n_splits(self) -> int:
        """Of all trees together."""
        return self._model.scorecard.splits

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": self.export()}


@documented
class ScorecardClassifier(Classifying, ScorecardEstimator):
    """A few small trees whose whole points add up to a total, which gives the probabilities."""


@documented
class ScorecardRegressor(Regressing, ScorecardEstimator):
    """A few small trees whose rounded amounts add up to the prediction."""
