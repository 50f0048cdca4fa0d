"""What the classifier and the regressor share."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from whytree.core import artifact
from whytree.core.answer import Decision
from whytree.core.arrays import Array, Floats, Ints
from whytree.core.crew import Crew, Progress
from whytree.core.encoding.sources import open_table
from whytree.core.errors import DataError, FallbackWarning, ParameterError, WhytreeWarning
from whytree.core.estimators import arguments
from whytree.core.export import export
from whytree.core.learn import pruning
from whytree.core.learn.learner import learn
from whytree.core.learn.survey import candidates_at, survey
from whytree.core.learn.targets import Task
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model import Candidate, Model
from whytree.core.policy import Policy
from whytree.core.scoring import Scores, score


class TreeEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are those of `Parameters`, and:

    policy: a `Policy`, or a dict of its fields, that turns predictions into decisions.
    verbose: show a progress bar while fitting.
    """

    _task: ClassVar[Task]
    model_: Model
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
        params, policy = arguments.read_parameters(vars(self)), Policy.of(self.policy)
        source, (target, outcomes) = open_table(X), arguments.read_outcomes(y)
        weights = arguments.read_sample_weight(sample_weight, source.rows)
        training = TrainingSet.build(source, outcomes, weights, params, self._task, target)
        for notice in training.notices:
            warnings.warn(notice.message, WhytreeWarning, stacklevel=2)
        folds = None
        if params.is_tuned and arguments.is_splitter(self.cv):
            folds = arguments.read_folds(self.cv, X, y, groups, training, source.rows)
        elif groups is not None:
            message = "groups needs a splitter that uses them, such as cv=GroupKFold()."
            raise ParameterError(message, "invalid_parameter", "cv")
        with _progress_bar(self.verbose) as progress:
            self.model_ = learn(training, params, policy, progress, folds=folds)
        self._training = training
        return self

    def apply(self, X: Any) -> Ints:
        """The node where each row's walk ends."""
        return self._score(X).nodes

    def decide(self, row: Mapping[str, Any]) -> Decision:
        """Answer one row, a mapping from feature names to values, with its path."""
        return self._model.decider.decide(row)

    def pruning_path(self) -> list[pruning.PathEntry]:
        """Every subtree that is best for some alpha, from the largest to the root alone."""
        return pruning.pruning_path(self._model)

    def prune(self, alpha: float | None = None, leaves: int | None = None) -> Self:
        """A new fitted estimator: the subtree at `alpha`, or with at most `leaves` leaves."""
        return self._with_model(pruning.prune(self._model, alpha, leaves))

    def with_policy(self, policy: Policy | Mapping[str, Any] | None) -> Self:
        """A new fitted estimator with the same tree and another policy."""
        changed = self._with_model(self._model.with_policy(Policy.of(policy)))
        changed.policy = policy
        return changed

    def candidates(self, node: int = 0) -> list[Candidate]:
        """Each feature's best split at a node, in the order of the features."""
        model = self._model
        if not 0 <= node < len(model.tree):
            message = f"There is no node {node}: this tree has nodes 0 to {len(model.tree) - 1}."
            raise ParameterError(message, "unknown_node", "node")
        grown_node = int(model.grown_nodes[node])
        if grown_node in model.candidates:
            return list(model.candidates[grown_node])
        if not (self._training and self._training.is_intact()):
            message = (
                f"The candidates of node {node} are not stored, and the training rows are gone or "
                "were changed in place. Fit again to see them."
            )
            raise DataError(message, "no_candidates")
        crew = Crew(self._training.n_jobs)
        return list(candidates_at(model, self._training, [grown_node], crew)[grown_node])

    def export(self, format: str = "text", **options: Any) -> str:
        """The tree as text, rules, json, dot, svg, sql or python."""
        return export(self._model, format, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `whytree.load`. A file already there survives a failure."""
        data, final = artifact.dumps(self._self_contained()), Path(path)
        draft = final.with_name(f".{final.name}.{os.getpid()}.part")
        try:
            draft.write_bytes(data)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)

    def get_n_leaves(self) -> int:
        return self._model.tree.leaves

    def get_depth(self) -> int:
        return self._model.tree.depth

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        if not self._model.schema.named:
            raise AttributeError("The training table had no column names.")
        return np.array(self._model.schema.columns, dtype=object)

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the impurity that the tree removes."""
        importances = self._model.importances
        return np.array([importances.get(name, 0.0) for name in self._model.schema.columns])

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training rows."""
        state = dict(super().__getstate__())
        if state.pop("_training", None):
            state["model_"] = self._self_contained()
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "model_" not in vars(self):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "image/svg+xml": self.export("svg")}

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.") from None

    def _score(self, X: Any) -> Scores:
        scores = score(self._model, X, self.n_jobs, type(self).__name__)
        if count := scores.fallback_count:
            message = (
                f"{count} of {len(scores.nodes)} rows hold a category or a missing value that the "
                "tree has no branch for, and were answered by the node where they stopped. "
                "decide(row) shows which."
            )
            warnings.warn(message, FallbackWarning, stacklevel=3)
        return scores

    def _with_model(self, model: Model) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), model_=model)
        return twin

    def _self_contained(self) -> Model:
        """The model with its candidates stored, if the rows to find them are still at hand."""
        if not self._model.candidates and self._training and self._training.is_intact():
            return survey(self._model, self._training)
        return self._model


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Progress | None]:
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True)) as bar:
        task = bar.add_task("Growing", total=1.0)
        yield lambda done: bar.update(task, completed=done)
        bar.update(task, completed=1.0)
