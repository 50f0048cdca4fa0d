"""Makes the training report, from a model's answers on held-out rows."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.explain.notices import with_explanation_notices
from whytree.core.learn.folds import Fold
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import ALGORITHMS, Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.fixed_splits import FixedSplit
from whytree.core.model.kinds import kind_of
from whytree.core.model.model import Model
from whytree.core.notices import Notice
from whytree.core.report import leakage, scorecard_notice
from whytree.core.report.champion_challenger import FEWEST_ROWS
from whytree.core.report.decision_figures import decision_figures
from whytree.core.report.figures import constant_guess, figures_of
from whytree.core.report.held_out import (
    Answers,
    answer_folds,
    cross_validate,
    latest_fold,
    learn_folds,
    measurable,
    report_folds,
    validate,
)
from whytree.core.report.summarising import Measured, summaries_of
from whytree.core.report.summary import Grouping, Monitored, Summary
from whytree.core.report.types import (
    AlgorithmQuality,
    LatestQuality,
    Method,
    Quality,
    Report,
)
from whytree.core.thread_pool import Progress, ThreadPool

_DESCRIPTIONS: dict[Method, str] = {
    "cross_validation": "Each of {rows:,} rows was answered by a model grown and tuned without it, "
    "in {folds} folds.",
    "holdout": "{rows:,} rows were answered by a model grown and tuned on all the others.",
    "validation": "The model itself answered {rows:,} rows of the validation table.",
    "none": "Quality cannot be measured from so few rows.",
}
_IN_TIME = (
    "Each of {rows:,} rows, among the latest by {time!r}, was answered by a model grown and tuned "
    "only on earlier ones."
)
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)
_SHARED = {
    "class_weight",
    "categorical_features",
    "keep_features",
    "monotone",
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
    decisions: Array
    summaries: dict[int | None, Summary]
    """Of the model, under None, and on request of its subtrees, by their leaves."""
    held_out: Answers | None = None


def assess(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    validation: pl.DataFrame | None = None,
    progress: Progress | None = None,
    weight: str | None = None,
    compare: bool = False,
    monitored: Sequence[Monitored] = (),
    with_subtrees: bool = False,
    with_unconstrained: bool = True,
    with_trial: bool = True,
) -> Assessment:
    """Measure a model that was learned from `training` with `params`.

    `weight` names the column of row weights, for a validation table that has it too.
    `compare` adds the figures of the other kinds of model, on the same folds or validation rows.
    `with_trial` tries a rough scorecard beside a tuned tree.
    """
    with_subtrees = with_subtrees and model.can.pruning
    if compare:
        kept = {"monitored": monitored, "with_subtrees": with_subtrees, "with_trial": False}
        return _compare(model, training, params, validation, progress, weight, kept)
    notices = training.notices + leakage.check_columns(training)
    with_unconstrained = with_unconstrained and params.monotone is not None
    progress, later = _halves(progress) if with_unconstrained else (progress, None)
    answers, new_classes, measured = None, list[str](), None
    whole, policy = model, model.effective_policy
    if validation is not None:
        model = measurable(whole, validation.columns)
        answers, new_classes, measured, remarks = _validated(
            model, training, params, validation, weight
        )
        notices += remarks
    method: Method = "validation" if answers else "none"
    folds, latest = [] if answers else report_folds(training, params.random_state), None
    if folds:
        model = measurable(whole, training.column_names)
        learning = learn_folds(model, training, params, folds, progress)
        learned = list(learning) if with_subtrees else []
        answers = answer_folds(learned or learning, training, folds)
        held_out = np.sort(np.concatenate([rows for _, rows in folds]))
        measured = Measured(training.table, held_out, folds, learned)
        method = "cross_validation" if len(folds) > 1 else "holdout"
        latest = None if training.times else _on_latest_rows(model, training, params)
        if with_trial and model.can.paths and params.is_tuned and not params.fixed_splits:
            card = _by_default("scorecard", params)
            notices += scorecard_notice.from_trial(answers, training, card, folds)
    rows, values = (answers.rows, answers.values) if answers else (np.empty(0, int), np.empty(0))
    figures, summaries, optimistic = {}, {}, bool(folds and params.fixed_splits)
    if answers and measured:
        figures = _figures(model, training, answers, new_classes, folds)
        if with_unconstrained:
            measured_on = folds, validation, weight
            figures["unconstrained"] = _unconstrained(model, training, params, *measured_on, later)
        groups, remarks = _groups(monitored, method)
        notices += remarks
        about = new_classes, groups, figures.get("positive_class"), optimistic, with_subtrees
        summaries = summaries_of(model, answers, measured, *about, ThreadPool(params.n_jobs))
    summary = summaries.get(None)
    report = Report(
        task="regression" if model.classes is None else "classification",
        method=method,
        description=_description(method, training, len(rows), len(folds), params),
        optimistic=optimistic,
        rows=len(rows),
        folds=len(folds),
        time=training.times.name if training.times else None,
        group=training.groups.name if training.groups else None,
        latest=latest,
        importances=model.importances,
        notices=with_explanation_notices(model, notices),
        decision_figures=summary and decision_figures(summary, policy),
        **figures,
    )
    decisions = answers.decisions if answers else values
    return Assessment(report, rows, values, decisions, summaries, answers)


def _halves(progress: Progress | None) -> tuple[Progress | None, Progress | None]:
    if progress is None:
        return None, None
    return lambda done: progress(done / 2), lambda done: progress((1 + done) / 2)


def _unconstrained(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    folds: Sequence[Fold],
    validation: pl.DataFrame | None,
    weight: str | None,
    progress: Progress | None,
) -> Quality:
    """The figures without monotone constraints: in the same folds, or else on the same table."""
    free, new_classes = params.model_copy(update={"monotone": None}), list[str]()
    answers: Answers | None
    if folds or validation is None:
        answers = cross_validate(model, training, free, folds, progress)
    else:
        model = learn(training, free, model.policy, progress)
        answers, new_classes, *_ = _validated(model, training, free, validation, weight)
    assert answers is not None, "which validation rows count does not depend on the model"
    return Quality(**_figures(model, training, answers, new_classes, folds))


def _groups(
    monitored: Sequence[Monitored], method: Method
) -> tuple[list[tuple[Grouping, Ints]], list[Notice]]:
    """Each grouping, with the group of each row of the table that was measured."""
    groups, notices = [], []
    for grouping, in_training, in_validation in monitored:
        if (of_rows := in_validation if method == "validation" else in_training) is None:
            message = f"The validation table lacks {grouping.column!r}, so it has no group figures."
            notices.append(Notice("groups_unmeasured", message, grouping.column))
        else:
            groups.append((grouping, of_rows))
    return groups, notices


def _validated(
    model: Model, training: TrainingSet, params: Parameters, frame: pl.DataFrame, weight: str | None
) -> tuple[Answers | None, list[str], Measured | None, list[Notice]]:
    """The answers for the rows that did not train, unless too few of those are left."""
    checked = validate(model, frame, weight, ThreadPool(params.n_jobs))
    is_unfair, notices = leakage.unfair_rows(training, frame[checked.answers.rows], checked.digests)
    if (~is_unfair).sum() >= min(FEWEST_ROWS, len(is_unfair) / 2):
        rows = np.flatnonzero(~is_unfair)
        measured = Measured(checked.table, rows)
        return checked.answers.take(rows), checked.new_classes, measured, checked.notices + notices
    message = (
        "Too few validation rows are left, so the figures come from the training table's folds."
    )
    return None, [], None, [*notices, Notice("validation_unused", message)]


def _on_latest_rows(
    model: Model, training: TrainingSet, params: Parameters
) -> LatestQuality | None:
    """Random folds let a model look up each period's outcomes by its date. In use it cannot."""
    shares = model.importances
    dates = [f.name for f in model.schema.features if f.kind == "date" and shares[f.name]]
    if not (dates := [name for name in dates if not _BIRTH.search(name)]):
        return None
    name = max(dates, key=shares.__getitem__)
    if not (folds := latest_fold(training, training.table.columns[model.schema.positions[name]])):
        return None
    answers = cross_validate(model, training, params, folds)
    figures = _figures(model, training, answers, [], folds)
    return LatestQuality(**figures, feature=name, rows=len(answers.rows))


def _description(
    method: Method, training: TrainingSet, rows: int, folds: int, params: Parameters
) -> str:
    text = _DESCRIPTIONS[method].format(rows=rows, folds=folds)
    if folds and training.times:
        text = _IN_TIME.format(rows=rows, time=training.times.name)
    if folds and training.groups:
        text += f" No model grew on a {training.groups.name!r} that it answered."
    if folds and params.fixed_splits:
        text = _with_fixed_splits(text, params.fixed_splits)
    return text


def _with_fixed_splits(text: str, splits: Sequence[FixedSplit]) -> str:
    if sum(split.branch_count for split in splits) >= len(splits):  # some branch is left to learn
        kept = "Every fold kept the fixed splits, which were chosen by people who saw the data"
    else:
        text = text.replace("a model grown and tuned", "this tree, with its leaves counted")
        kept = "Its splits were chosen on all rows, some by people who saw the data"
    return f"{text} {kept}, so the figures are optimistic. A validation table gives honest ones."


def _compare(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    validation: pl.DataFrame | None,
    progress: Progress | None,
    weight: str | None,
    kept: dict[str, Any],
) -> Assessment:
    """Also learn and measure the first algorithm of each other kind."""
    by_kind = {kind_of(name): name for name in (*reversed(ALGORITHMS), params.algorithm)}
    steps = 2 * len(by_kind) - 1
    done = iter(range(steps))

    def next_step() -> Progress | None:
        step = next(done)
        return progress and (lambda fraction: progress((step + fraction) / steps))

    own, figures = assess(model, training, params, validation, next_step(), weight, **kept), []
    notices = list(own.report.notices)
    for name in sorted(by_kind.values(), key=ALGORITHMS.index):
        other, found = model, own
        if name != params.algorithm:
            theirs = _by_default(name, params)
            other = learn(training, theirs, model.policy, next_step())
            given = other, training, theirs, validation, next_step(), weight
            found = assess(*given, with_unconstrained=False, with_trial=False)
        size = {"leaves": other.leaves, "splits": other.splits}
        figures.append(AlgorithmQuality(**dict(found.report) | size, algorithm=name))
        if model.can.paths and other.can.points and own.held_out:
            in_training = own.report.method != "validation"
            notices += scorecard_notice.from_answers(
                own.held_out, found.answers, training, in_training
            )
    added = {"price_of_readability": figures, "notices": notices}
    return own._replace(report=own.report.model_copy(update=added))


def _by_default(algorithm: str, params: Parameters) -> Parameters:
    return Parameters.of(params.model_dump(include=_SHARED) | {"algorithm": algorithm})


def _figures(
    model: Model,
    training: TrainingSet,
    answers: Answers,
    new_classes: list[str],
    folds: Sequence[Fold],
) -> dict[str, Any]:
    guesses = None
    if training.times and folds:  # the guess knows no more of the future than the model does
        guesses = np.array([_guess(training, seen) for seen, _ in folds])[answers.fold]
    return figures_of(model, answers, new_classes, _guess(training), guesses)


def _guess(training: TrainingSet, rows: Ints | slice = slice(None)) -> Floats:
    weights = None if training.row_weights is None else training.row_weights[rows]
    return constant_guess(training.classes, training.outcomes[rows], weights)
