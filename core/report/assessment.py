"""Makes the training report, from a model's answers on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import text_of, tidy
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import ALGORITHMS, Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.kinds import kind_of
from whytree.core.model.model import Model
from whytree.core.report import leakage, metrics
from whytree.core.report.held_out import Answers, cross_validate, validate
from whytree.core.report.types import AlgorithmQuality, ClassQuality, Method, Quality, Report
from whytree.core.thread_pool import Progress, ThreadPool

_DESCRIPTIONS: dict[Method, str] = {
    "cross_validation": "Each of {rows:,} rows was answered by a model grown and tuned without it, "
    "in {folds} folds.",
    "holdout": "{rows:,} rows were answered by a model grown and tuned on all the others.",
    "validation": "The model itself answered {rows:,} rows of the validation table.",
    "none": "Quality cannot be measured from a single row.",
}
_SHARED = {
    "class_weight",
    "categorical_features",
    "ordered",
    "range_margin",
    "random_state",
    "n_jobs",
}
"""The parameters that the other algorithms of a comparison are given too."""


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
    if compare:
        return _compare(model, training, params, validation, progress, weight)
    notices = training.notices + leakage.check_columns(training)
    new_classes: list[str] = []
    method: Method = "none"
    answers, folds = None, 0
    if validation is not None:
        checked = validate(model, validation, weight, ThreadPool(params.n_jobs))
        method, answers, new_classes = "validation", checked.answers, checked.new_classes
        notices += checked.notices + leakage.check_overlap(training, checked.digests)
    elif len(training) > 1:
        answers = cross_validate(model, training, params, progress)
        folds = int(answers.fold.max()) + 1
        method = "cross_validation" if folds > 1 else "holdout"
    rows, values = (answers.rows, answers.values) if answers else (np.empty(0, int), np.empty(0))
    report = Report(
        task="regression" if model.classes is None else "classification",
        method=method,
        description=_DESCRIPTIONS[method].format(rows=len(rows), folds=folds),
        rows=len(rows),
        folds=folds,
        importances=model.importances,
        notices=notices,
        **(_figures(model, training, answers, new_classes) if answers else {}),
    )
    return Assessment(report, rows, values)


def _compare(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    validation: pl.DataFrame | None,
    progress: Progress | None,
    weight: str | None,
) -> Assessment:
    """Also learn and measure the first algorithm of each other kind."""
    by_kind = {kind_of(name): name for name in (*reversed(ALGORITHMS), params.algorithm)}
    steps = 2 * len(by_kind) - 1
    done = iter(range(steps))

    def next_step() -> Progress | None:
        step = next(done)
        return progress and (lambda fraction: progress((step + fraction) / steps))

    own, figures = assess(model, training, params, validation, next_step(), weight), []
    for name in sorted(by_kind.values(), key=ALGORITHMS.index):
        other, report = model, own.report
        if name != params.algorithm:
            theirs = Parameters.of(params.model_dump(include=_SHARED) | {"algorithm": name})
            other = learn(training, theirs, model.policy, next_step())
            report = assess(other, training, theirs, validation, next_step(), weight).report
        figures.append(AlgorithmQuality(**dict(report), algorithm=name, leaves=other.leaves))
    return own._replace(report=own.report.model_copy(update={"price_of_readability": figures}))


def _figures(
    model: Model, training: TrainingSet, answers: Answers, new_classes: list[str]
) -> dict[str, Any]:
    weights, decisions = answers.weights, answers.decisions
    if model.classes is None:
        figures = _regression_figures(training, answers)
    else:
        figures = _class_figures(model, training, answers, new_classes)
    # A regression without bands makes no decision, so the shares can sum to less than 1.
    names = sorted(set(decisions.tolist()) - {None})
    figures["decisions"] = {n: weights[decisions == n].sum() / weights.sum() for n in names}
    return figures | {"fallback_rate": np.average(answers.fallback, weights=weights)}


def _regression_figures(training: TrainingSet, answers: Answers) -> dict[str, Any]:
    weights, truth = answers.weights, metrics.Moments.of(answers.outcomes, answers.weights)

    def measure(values: Floats) -> Quality:
        errors = abs(values - answers.outcomes)
        squared, absolute = np.sum(weights * errors**2), np.sum(weights * errors)
        return metrics.regression_quality(squared, absolute, truth)

    mean = np.average(training.outcomes, weights=training.row_weights)
    return {**dict(measure(answers.values)), "baseline": measure(np.full(len(weights), mean))}


def _class_figures(
    model: Model, training: TrainingSet, answers: Answers, new_classes: list[str]
) -> dict[str, Any]:
    classes, policy = model.classes or (), model.effective_policy
    names = [*map(text_of, classes), *new_classes]
    priors = np.bincount(training.outcomes, training.row_weights, len(classes))
    positive = None
    if len(classes) == 2:
        adverse = policy.adverse_position(classes)
        positive = int(priors[1] <= priors[0]) if adverse is None else adverse

    def measure(values: Floats) -> dict[str, Any]:
        picked = policy.pick_classes(values, classes)[0]
        padded = np.pad(values, ((0, 0), (0, len(new_classes))))
        return _measure_classes(answers._replace(values=padded), picked, names, positive)

    constant = np.broadcast_to(priors / priors.sum(), answers.values.shape)
    return measure(answers.values) | {
        "baseline": Quality(**measure(constant)),
        "positive_class": None if positive is None else names[positive],
    }


def _measure_classes(
    answers: Answers, picked: Ints, names: list[str], positive: int | None
) -> dict[str, Any]:
    """`picked` is each row's predicted class."""
    outcomes, weights, values = answers.outcomes, answers.weights, answers.values
    rows, confusion = np.arange(len(outcomes)), np.zeros((len(names), len(names)))
    np.add.at(confusion, (outcomes, picked), weights / weights.mean())

    # The AUC ranks rows within their fold. A fold that is rich in a class was answered by a model
    # that saw less of it, so ranking across folds would be biased low, most for a rare class.
    folds = [np.flatnonzero(answers.fold == fold) for fold in np.unique(answers.fold)]
    per_class = {}
    for at, name in enumerate(names):
        members = weights * (outcomes == at)
        auc = metrics.auc((values[f, at], members[f], weights[f] - members[f]) for f in folds)
        figures = {"rows": int(np.sum(outcomes == at)), "auc": auc}
        per_class[name] = ClassQuality.model_validate(
            figures | metrics.precision_recall_f1(confusion, at)
        )

    claimed = picked if positive is None else positive
    predicted = values[rows, claimed]
    bins = np.searchsorted(metrics.CALIBRATION_EDGES, predicted)
    terms = weights, None, weights * predicted, weights * (outcomes == claimed)
    sums = np.column_stack([np.bincount(bins, term) for term in terms])
    total = sums[:, 0].sum()
    calibration = [metrics.calibration_bin(at, total, *s) for at, s in enumerate(sums) if s[0]]

    log_loss = float(np.average(metrics.log_losses(values[rows, outcomes]), weights=weights))
    aucs = [each.auc for each in per_class.values()]
    return {
        **dict(metrics.classification_quality(confusion, positive, aucs, log_loss, calibration)),
        "per_class": per_class,
        "calibration": calibration,
        "confusion_matrix": {
            actual: dict(zip(names, map(tidy, row), strict=True))
            for actual, row in zip(names, confusion.tolist(), strict=True)
        },
    }
