"""What all estimators share."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from whytree.core.arrays import Array, Floats
from whytree.core.data.sources import open_table
from whytree.core.errors import FallbackWarning, TieWarning, WhytreeWarning
from whytree.core.estimators import arguments
from whytree.core.learn.folds import Fold
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.targets import Task
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model import artifact
from whytree.core.model.answer import Decision
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.predict.table import Scores, score
from whytree.core.thread_pool import Progress


class ModelEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted state is a `Model`."""

    model_: Model
    policy: Policy | Mapping[str, Any] | None
    n_jobs: int | None

    def decide(self, row: Mapping[str, Any]) -> Decision:
        """Answer one row, a mapping from feature names to values, and explain the answer."""
        return self._model.pipeline.decide(row)

    def with_policy(self, policy: Policy | Mapping[str, Any] | None) -> Self:
        """A new fitted estimator with the same tree and another policy."""
        changed = self._with_model(self._model.with_policy(Policy.of(policy)))
        changed.policy = policy
        return changed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `whytree.load`. A file already there survives a failure."""
        data, final = artifact.dumps(self._self_contained()), Path(path)
        draft = final.with_name(f".{final.name}.{os.getpid()}.part")
        try:
            draft.write_bytes(data)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)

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
        """Each column's share of the impurity that the tree removes.

        A derived feature's is divided evenly among the columns that it is derived from.
        """
        schema = self._model.schema
        shares = dict.fromkeys(schema.columns, 0.0)
        for name, share in self._model.importances.items():
            for column in (columns := schema.inputs_behind([name])):
                shares[column] += share / len(columns)
        return np.array(list(shares.values()))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.") from None

    def _set_parameters(self, given: Mapping[str, Any]) -> None:
        """Keep the constructor's arguments as attributes, unchecked, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in given.items() if name != "self"})

    def _score(self, X: Any) -> Scores:
        scores = score(self._model, X, self.n_jobs, type(self).__name__)
        if count := scores.fallback_count:
            message = (
                f"{count} of {len(scores)} rows hold a value that the model has no branch for or "
                "one far outside training, or lack one that a rule needs, so their answers are "
                "fallbacks. decide(row) shows which."
            )
            warnings.warn(message, FallbackWarning, stacklevel=3)
        return scores

    def _with_model(self, model: Model) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self), model_=model)
        return copy

    def _self_contained(self) -> Model:
        """The model as it is saved."""
        return self._model


class BatchEstimator(ModelEstimator):
    """An estimator that learns from a whole table, by `Parameters`."""

    _task: ClassVar[Task]
    _fixed: ClassVar[Mapping[str, Any]] = {}
    """The parameters that the class decides."""
    categorical_features: Any
    verbose: bool

    def parameters(self) -> Parameters:
        defaults = {name: field.default for name, field in Parameters.model_fields.items()}
        return arguments.read_parameters({**defaults, **vars(self), **self._fixed})

    def training_set(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        time: str | None = None,
        group: str | None = None,
    ) -> tuple[TrainingSet, int]:
        """The rows that `fit` learns from, and how many were given."""
        arguments.check_aligned(X=X, y=y, sample_weight=sample_weight)
        source, (target, outcomes) = open_table(X), arguments.read_outcomes(y)
        weights = arguments.read_sample_weight(sample_weight, source.rows)
        params = self.parameters()
        arguments.check_mask(self.categorical_features, source.width)
        arguments.check_names(time=time, group=group)
        given = source, outcomes, weights, params, self._task, target, time, group
        return TrainingSet.build(*given), source.rows

    def _learn(self, training: TrainingSet, folds: list[Fold] | None = None) -> None:
        for notice in training.notices:
            warnings.warn(notice.message, WhytreeWarning, stacklevel=3)
        with _progress_bar(self.verbose) as progress:
            policy = Policy.of(self.policy)
            self.model_ = learn(training, self.parameters(), policy, progress, folds=folds)


class Classifying(ClassifierMixin, ModelEstimator):  # type: ignore[misc]
    _task: ClassVar[Task] = "classification"

    @property
    def classes_(self) -> Array:
        classes = self._model.classes or ()
        return np.array(classes, object if isinstance(classes[0], str) else None)

    def predict(self, X: Any) -> Array:
        scores = self._score(X)
        if count := int(scores.tied.sum()):
            message = (
                f"{count} of {len(scores)} rows ended where classes are equally likely. The "
                "policy's adverse class wins a tie, or else the first of classes_."
            )
            warnings.warn(message, TieWarning, stacklevel=2)
        return self.classes_[scores.class_positions]

    def predict_proba(self, X: Any) -> Floats:
        """[row, class], in the order of `classes_`."""
        return self._score(X).values

    def predict_log_proba(self, X: Any) -> Floats:
        """The natural logarithm of `predict_proba`. A probability of 0 gives minus infinity."""
        with np.errstate(divide="ignore"):
            return np.log(self._score(X).values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        arguments.check_aligned(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))


class Regressing(RegressorMixin, ModelEstimator):  # type: ignore[misc]
    _task: ClassVar[Task] = "regression"

    def predict(self, X: Any) -> Floats:
        return self._score(X).values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared."""
        arguments.check_aligned(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))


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
