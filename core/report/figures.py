"""A report's figures of quality, from a model's answers on rows whose outcomes are known."""

from collections.abc import Sized
from typing import Any

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import text_of, tidy
from whytree.core.model.model import Model
from whytree.core.report import metrics
from whytree.core.report.held_out import Answers
from whytree.core.report.types import ClassQuality, Quality


def figures_of(
    model: Model,
    answers: Answers,
    new_classes: list[str],
    guess: Floats,
    guesses: Floats | None = None,
) -> dict[str, Any]:
    """Fields of `Report`. `guess` is the constant guess, and `guesses` any that differ by row."""
    weights, decisions = answers.weights, answers.decisions
    guesses = np.broadcast_to(guess, answers.values.shape) if guesses is None else guesses
    if model.classes is None:
        figures = _regression_figures(answers, guesses)
    else:
        figures = _class_figures(model, answers, guess, guesses, new_classes)
    # A regression without bands makes no decision, so the shares can sum to less than 1.
    names = sorted(set(decisions.tolist()) - {None})
    figures["decisions"] = {n: weights[decisions == n].sum() / weights.sum() for n in names}
    return figures | {"fallback_rate": np.average(answers.fallback, weights=weights)}


def constant_guess(classes: Sized | None, outcomes: Array, weights: Floats | None) -> Floats:
    """The shares of these classes among the outcomes, or a regression's mean."""
    if classes is None:
        return np.asarray(np.average(outcomes, weights=weights))
    totals = np.bincount(outcomes, weights, len(classes))[: len(classes)]
    return np.asarray(totals / totals.sum())


def _regression_figures(answers: Answers, guesses: Floats) -> dict[str, Any]:
    weights, truth = answers.weights, metrics.Moments.of(answers.outcomes, answers.weights)

    def measure(values: Floats) -> Quality:
        errors = abs(values - answers.outcomes)
        squared, absolute = np.sum(weights * errors**2), np.sum(weights * errors)
        return metrics.regression_quality(squared, absolute, truth)

    return {**dict(measure(answers.values)), "baseline": measure(guesses)}


def _class_figures(
    model: Model, answers: Answers, priors: Floats, guesses: Floats, new_classes: list[str]
) -> dict[str, Any]:
    classes, policy = model.classes or (), model.effective_policy
    names = [*map(text_of, classes), *new_classes]
    positive = None
    if len(classes) == 2:
        adverse = policy.adverse_position(classes)
        positive = int(priors[1] <= priors[0]) if adverse is None else adverse

    def measure(values: Floats) -> dict[str, Any]:
        picked = policy.pick_classes(values, classes)[0]
        padded = np.pad(values, ((0, 0), (0, len(new_classes))))
        return _measure_classes(answers._replace(values=padded), picked, names, positive)

    return measure(answers.values) | {
        "baseline": Quality(**measure(guesses)),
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
