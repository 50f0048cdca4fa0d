"""The single-tree estimators."""

from collections.abc import Mapping
from typing import Any, Self

from whytree.core.errors import DataError, ParameterError
from whytree.core.estimators import arguments
from whytree.core.estimators.base import BatchEstimator, Classifying, Regressing
from whytree.core.estimators.single_tree import SingleTree
from whytree.core.learn.survey import candidates_at, survey
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Candidate, Model
from whytree.core.model.policy import Policy
from whytree.core.thread_pool import Crew


class TreeEstimator(SingleTree, BatchEstimator):
    _training: TrainingSet | None = None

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
        confidence: float = 0.25,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        policy: Policy | Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.algorithm = algorithm
        self.criterion = criterion
        self.pruning = pruning
        self.ccp_alpha = ccp_alpha
        self.shrinkage = shrinkage
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.cv = cv
        self.categorical_features = categorical_features
        self.confidence = confidence
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.policy = policy
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn a tree. `groups` goes to a splitter in `cv`."""
        params, folds = self.parameters(), None
        if params.is_ensemble:
            message = (
                f"For {params.algorithm}, use {params.algorithm.title()}Classifier or Regressor."
            )
            raise ParameterError(message, "invalid_parameter", "algorithm")
        training, rows = self.training_set(X, y, sample_weight)
        if params.is_tuned and arguments.is_splitter(self.cv):
            folds = arguments.read_folds(self.cv, X, y, groups, training, rows)
        elif groups is not None:
            message = "groups needs a splitter that uses them, such as cv=GroupKFold()."
            raise ParameterError(message, "invalid_parameter", "cv")
        self._learn(training, folds)
        self._training = training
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
        crew, grown_node = Crew(self._training.n_jobs), int(model.grown_nodes[int(node)])
        return list(candidates_at(model, self._training, [grown_node], crew)[grown_node])

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training rows."""
        state = dict(super().__getstate__())
        if state.pop("_training", None):
            state["model_"] = self._self_contained()
        return state

    def _self_contained(self) -> Model:
        """The model with its candidates stored, if the rows to find them are still at hand."""
        if not self._model.candidates and self._training and self._training.is_intact():
            return survey(self._model, self._training)
        return self._model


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


class TreeRegressor(Regressing, TreeEstimator):
    """A decision tree for numbers. By default it tunes its own size and shrinkage.

    >>> tree = TreeRegressor(pruning="none").fit([[1], [2], [3], [4]], [10, 10, 30, 30])
    >>> tree.predict([[2.5], [2.6]]).tolist()
    [10.0, 30.0]
    """
