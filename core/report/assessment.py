"""Making the training report."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import text_of
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import ALGORITHMS, ENSEMBLES, Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Model
from whytree.core.notices import Notice
from whytree.core.report import metrics
from whytree.core.report.held_out import Answers, Validation, cross_validate, validate
from whytree.core.report.leakage import suspect_columns, suspect_validation
from whytree.core.report.types import Method, Quality, Report, Rival
from whytree.core.thread_pool import Progress, ThreadPool

_DESCRIPTIONS: dict[Method, str] = {
    "cross_validation": "Each of {rows:,} rows was answered by a model grown and tuned without it, "
    "in {folds} folds.",
    "holdout": "{rows:,} rows were answered by a model grown and tuned on all the others.",
    "validation": "The model itself answered {rows:,} rows of the validation table.",
    "none": "Quality cannot be measured from a single row.",
}
_RIVALS = {"tree": ENSEMBLES, "forest": ("cart", "boosting"), "boosting": ("cart", "forest")}
_SHARED_WITH_RIVALS = {"class_weight", "categorical_features", "random_state", "n_jobs"}


class Assessment(NamedTuple):
    report: Report
    rows: Ints
    """The rows that were measured, by their number in the training or the validation table."""
    answers: Floats
    """Their held-out [row, class] probabilities, or a regression's values."""


def assess(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    validation: pl.DataFrame | None = None,
    progress: Progress | None = None,
    weight: str | None = None,
    compare: bool = False,
) -> Assessment:
    """Measure a model that was learned from `training` with `params`.

    `weight` names the column of row weights, for a validation table that has it too.
    `compare` adds the figures of the other kinds of model, on the same folds or validation rows.
    """
    if not compare:
        return _assess(model, training, params, validation, progress, weight)

    def part(number: int) -> Progress | None:
        """There are five: measuring the model, and learning and measuring each of two rivals."""
        return progress and (lambda done: progress((number + done) / 5))

    own = _assess(model, training, params, validation, part(0), weight)
    rivals = {params.algorithm: (model, own.report)}
    shared = params.model_dump(include=_SHARED_WITH_RIVALS)
    for number, algorithm in enumerate(_RIVALS[params.algorithm if params.is_ensemble else "tree"]):
        theirs = Parameters.of({**shared, "algorithm": algorithm})
        rival = learn(training, theirs, model.policy, part(2 * number + 1))
        found = _assess(rival, training, theirs, validation, part(2 * number + 2), weight)
        rivals[theirs.algorithm] = rival, found.report
    figures = [
        Rival(
            algorithm=name,
            leaves=rivals[name][0].leaves,
            **rivals[name][1].model_dump(include=set(Quality.model_fields)),
        )
        for name in ALGORITHMS
        if name in rivals
    ]
    return own._replace(report=own.report.model_copy(update={"price_of_readability": figures}))


def _assess(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    validation: pl.DataFrame | None,
    progress: Progress | None,
    weight: str | None,
) -> Assessment:
    notices = training.notices + suspect_columns(training)
    new_classes: list[str] = []
    if validation is not None:
        checked = validate(model, validation, weight, ThreadPool(params.n_jobs))
        answers, new_classes, folds = checked.answers, checked.new_classes, 0
        notices += _validation_notices(model, checked)
        notices += suspect_validation(training, checked.digests)
        method: Method = "validation"
    elif len(training) > 1:
        answers = cross_validate(model, training, params, progress)
        folds = int(answers.fold.max()) + 1
        method = "cross_validation" if folds > 1 else "holdout"
    else:
        report = _report(model, "none", 0, 0, notices)
        return Assessment(report, np.empty(0, np.int64), np.empty(0))

    if model.classes is None:
        figures = _regression_figures(training, answers)
    else:
        figures = _class_figures(model, training, answers, new_classes)
    figures["fallback_rate"] = np.average(answers.fallback, weights=answers.weights)
    figures["decisions"] = metrics.decision_shares(answers)
    report = _report(model, method, len(answers.rows), folds, notices, **figures)
    return Assessment(report, answers.rows, answers.values)


def _report(
    model: Model, method: Method, rows: int, folds: int, notices: list[Notice], **figures: Any
) -> Report:
    return Report(
        task="regression" if model.classes is None else "classification",
        method=method,
        description=_DESCRIPTIONS[method].format(rows=rows, folds=folds),
        rows=rows,
        folds=folds,
        importances=model.importances,
        notices=notices,
        **figures,
    )


def _regression_figures(training: TrainingSet, answers: Answers) -> dict[str, Any]:
    mean = np.average(training.outcomes, weights=training.row_weights)
    guesses = answers._replace(values=np.full(len(answers.rows), mean))
    baseline = metrics.regression_quality(guesses)
    return {**metrics.regression_quality(answers).model_dump(), "baseline": baseline}


def _class_figures(
    model: Model, training: TrainingSet, answers: Answers, new_classes: list[str]
) -> dict[str, Any]:
    classes, policy = model.classes or (), model.effective_policy
    names = [*map(text_of, classes), *new_classes]
    held = np.bincount(training.outcomes, training.row_weights, len(classes))
    positive = None
    if len(classes) == 2:
        adverse = policy.adverse_position(classes)
        positive = int(held[1] <= held[0]) if adverse is None else adverse

    def measure(values: Floats) -> metrics.ClassFigures:
        picked = policy.pick_classes(values, classes)[0]
        return metrics.ClassFigures(answers._replace(values=values), picked, names, positive)

    figures = measure(answers.values)
    return {
        **figures.quality.model_dump(),
        "baseline": measure(np.broadcast_to(held / held.sum(), answers.values.shape)).quality,
        "positive_class": None if positive is None else names[positive],
        "per_class": figures.per_class,
        "confusion_matrix": figures.confusion_matrix,
        "calibration": figures.calibration,
    }


def _validation_notices(model: Model, checked: Validation) -> list[Notice]:
    target, notices = model.target, []
    if checked.unlabelled:
        message = f"{checked.unlabelled} validation rows have no {target!r}, and were left out."
        notices.append(Notice(code="missing_target", feature=target, message=message))
    if checked.new_classes:
        message = f"Training never saw {checked.new_classes[:20]}. Those rows count as wrong."
        notices.append(Notice(code="unknown_class", feature=target, message=message))
    return notices
