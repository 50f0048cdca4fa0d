"""The training report and the cut-off table, for users of the estimators."""

from typing import Any

from pydantic import ValidationError
from sklearn.base import clone

from whytree.core.data.features import Label, text_of
from whytree.core.errors import DataError, invalid_parameter
from whytree.core.estimators import arguments
from whytree.core.estimators.base import BatchEstimator
from whytree.core.learn.editing import editor
from whytree.core.model import artifact
from whytree.core.model.model import Model
from whytree.core.report.assessment import Assessment, assess
from whytree.core.report.cutoffs import cutoffs
from whytree.core.report.decision_types import Cutoffs, Targets
from whytree.core.report.types import Report


def training_report(
    estimator: BatchEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    compare: bool = False,
    *,
    time: str | None = None,
    group: str | None = None,
) -> Report:
    """How well `estimator.fit(X, y)` does on rows that it has not seen. The estimator is unchanged.

    The whole fit, tuning included, is repeated in outer folds. `compare` also scores a tree, a
    scorecard, a forest and boosting on those folds. `time` and `group` name columns of X that are
    no features: folds measure on rows that come later than those they grew on, and on other groups.
    """
    return _assessed(estimator, X, y, sample_weight, compare, time, group)[1].report


def cutoff_table(
    estimator: BatchEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    approval_rate: float | None = None,
    adverse_rate: float | None = None,
    review_rate: float | None = None,
    points: int | None = None,
    review_points: int | None = None,
    adverse_class: Label | None = None,
    time: str | None = None,
    group: str | None = None,
) -> Cutoffs:
    """Of the rows of `training_report`, the share at or below each cut, and their adverse rate.

    With `approval_rate` or `adverse_rate`, it also has a `policy` whose bands meet that target,
    and the `figures` of that policy. `review_rate` adds a middle band. A scorecard also takes
    `points` and `review_points`.
    """
    rates = {"approval_rate": approval_rate, "adverse_rate": adverse_rate}
    totals = {"points": points, "review_points": review_points}
    named = None if adverse_class is None else text_of(adverse_class)
    try:
        targets = Targets(**rates, **totals, review_rate=review_rate, adverse_class=named)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise invalid_parameter(f"{name}: {first['msg']}.", name) from None
    model, assessment = _assessed(estimator, X, y, sample_weight, False, time, group)
    if (summary := assessment.summaries.get(None)) is None:
        raise DataError("These rows give no held-out scores to cut.", "no_held_out_scores")
    return cutoffs(summary, summary.policy, targets, model)


def _assessed(
    estimator: BatchEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    compare: bool,
    time: str | None,
    group: str | None,
) -> tuple[Model, Assessment]:
    if not isinstance(estimator, BatchEstimator):
        message = (
            "Only an estimator that learns from a whole table has a training report. "
            "Measure a stream by predicting each batch before learning it."
        )
        raise invalid_parameter(message, "estimator")
    given = estimator.get_params()
    if arguments.is_splitter(given.get("cv")):
        message = (
            "The report deals its own folds at random, which would undo the splitter in cv. "
            "Give cv a count and the report a time or a group, or measure with scikit-learn's "
            "cross_validate and that splitter."
        )
        raise invalid_parameter(message, "cv")
    fitted = clone(estimator).fit(X, y, sample_weight, time=time, group=group)
    own_model = getattr(estimator, "model_", fitted.model_)
    training, _ = fitted.training_set(X, y, sample_weight, time, group)
    model, params = fitted.model_, fitted.parameters()
    is_same = artifact.model_hash(own_model) == artifact.model_hash(model)
    if not is_same and own_model.params.get("fixed_splits"):  # it was edited since it was fitted
        model, training = own_model, editor.as_read_by(own_model, training, X)
        params = editor.with_every_split_fixed(model, params.n_jobs)
        is_same = editor.was_grown_on(model, training)
    if not is_same:
        message = (
            "This estimator was pruned by hand, or fitted on other rows or with another time or "
            "group, so the report would be of another tree. Pass an unfitted one, with ccp_alpha "
            "or max_leaf_nodes for its size."
        )
        raise invalid_parameter(message, "estimator")
    return model, assess(model, training, params, compare=compare)
