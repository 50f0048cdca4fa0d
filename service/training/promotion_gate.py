"""`promote: if_better`: the champion and challenger test of a new version against the live one."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sqlalchemy import Row

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.features import text_of
from whytree.core.data.sources import open_column
from whytree.core.errors import DataError
from whytree.core.explain.figures import figure
from whytree.core.learn.fold_columns import Groups, group_codes, read_times
from whytree.core.learn.folds import forward_folds
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet, max_duplicates
from whytree.core.model.model import Model
from whytree.core.predict.table import score
from whytree.core.report.assessment import Assessment
from whytree.core.report.champion_challenger import (
    FEWEST_ROWS,
    Costs,
    PairedTest,
    costs_incurred,
    prices,
)
from whytree.core.report.held_out import cross_validate, measurable
from whytree.core.report.metrics import log_losses
from whytree.service.datasets import store as datasets
from whytree.service.datasets.reading import labels
from whytree.service.infra.database import Database
from whytree.service.registry import baselines
from whytree.service.registry import store as registry
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.training import Judgement, Promotion, Recipe
from whytree.service.training.columns import read_by, respelled, with_labels
from whytree.service.training.later_tables import read_like, scored_readings
from whytree.service.training.outcome_rows import with_outcomes

STANDARD_ERRORS = 1  # that a gain must exceed for a promotion
_PERIODS = 4


class Challenger(NamedTuple):
    """A new model, with its held-out answers for rows of `validation`, or else of `frame`."""

    model: Model
    training: TrainingSet
    params: Parameters
    frame: pl.DataFrame
    validation: pl.DataFrame | None
    assessment: Assessment
    weight: str | None


def decide_promotion(db: Database, name: str, live_version: int, new: Challenger) -> Promotion:
    try:
        with db.read() as conn:
            version = registry.find_version(conn, name, live_version)
            live = registry.load_model(conn, version)
        costs = new.model.effective_policy.costs
        if costs and not prices(costs, live.effective_policy, live.classes):
            costs = None
        test = _paired_test(live, _training_rows(db, version, live), new, costs)
    except (Problem, DataError) as cause:
        reason = str(cause)
        if cause.code == "dataset_not_found":
            reason = "Its dataset was deleted, so there is no telling which rows it trained on."
        message = f"The new version cannot be judged against version {live_version}. {reason}"
        return Promotion(promoted=False, code="cannot_judge", message=message)
    figures = Judgement(
        loss="cost" if costs else "squared_error" if live.classes is None else "log_loss",
        rows=test.rows,
        live_loss=test.champion.mean,
        candidate_loss=test.challenger.mean,
        gain=test.gain,
        standard_error=test.standard_error,
    )
    is_better = test.gain > 0 and test.is_significant(STANDARD_ERRORS)
    message = (
        f"On {test.rows:,} rows new to version {live_version}, {figures.loss} went from "
        f"{figure(figures.live_loss, 4)} to {figure(figures.candidate_loss, 4)}. The gain is "
        f"{'' if is_better else 'not '}above its standard error, {figure(test.standard_error, 2)}."
    )
    code = "better" if is_better else "not_better"
    return Promotion(promoted=is_better, code=code, message=message, judgement=figures)


def _paired_test(
    live: Model, live_frame: pl.DataFrame, new: Challenger, costs: Costs | None
) -> PairedTest:
    """On the held-out rows that neither model learned from. With `costs`, of their decisions."""
    if not _predict_alike(live, new.model):
        raise DataError("They do not predict the same thing.")
    source = new.frame if new.validation is None else new.validation
    is_fair = _new_to(live, live_frame, source, new.training)
    if new.validation is not None:
        is_fair &= _new_to(new.model, new.frame, source, new.training)
    measured, answers, decisions = _held_out(new, is_fair)
    kept = is_fair[measured]
    rows, answers, decisions = source[measured[kept]], answers[kept], decisions[kept]
    if len(rows) < FEWEST_ROWS:
        raise DataError(f"Only {len(rows)} rows are new to it, and it takes {FEWEST_ROWS}.")
    truth, weights, test = rows[live.target], np.ones(len(rows)), PairedTest()
    if new.weight is not None and new.weight in rows.columns:
        weights = rows[new.weight].cast(pl.Float64).fill_null(0).to_numpy()
    live = measurable(live, rows.columns)
    scores = score(live, read_by(live.inputs, rows), strict=False)
    if costs:
        actual = [text_of(label) for label in truth]
        losses = [costs_incurred(costs, actual, each) for each in (scores.decisions, decisions)]
    else:
        losses = [_losses(live, scores.values, truth), _losses(new.model, answers, truth)]
    groups = new.training.groups
    codes = None
    if groups and groups.name in rows.columns:
        codes = group_codes(open_column(rows[groups.name]))[0]
    test.add(losses[0], losses[1], weights / weights.max(), codes)
    if test.cases < 2:
        raise DataError("The rows that are new to it are all of one group.")
    return test


def _new_to(
    model: Model, earlier: pl.DataFrame, frame: pl.DataFrame, training: TrainingSet
) -> Flags:
    """The rows of `frame` that can measure a model which learned `earlier`.

    With a time they come after all of those, and with a group they are of other groups.
    """
    times, groups = training.times, training.groups
    earlier = respelled(earlier, (each.name for each in (times, groups) if each))
    shared = set(frame.columns) & set(earlier.columns)
    if times and times.name in shared:
        now, then = (read_times(times.name, open_column(t[times.name])) for t in (frame, earlier))
        is_new = now > np.nanmax(then, initial=-np.inf)
        if np.isnan(then).any():  # those rows may have their times by now
            is_new &= unseen(frame, earlier, model)
    else:
        is_new = unseen(frame, earlier, model)
    if groups and groups.is_given and groups.name in shared:
        known = Groups(groups.name, *group_codes(open_column(earlier[groups.name])))
        is_new &= ~known.holds(open_column(frame[groups.name]))
    return is_new


def _held_out(new: Challenger, is_fair: Flags) -> tuple[Ints, Floats, Array]:
    """Rows, and the challenger's scores and decisions for them.

    With a time the report's periods will not do: the new rows may all lie in the last, and its
    model would have learned none of them. So the new rows are cut into periods of their own.
    """
    training = new.training
    if new.validation is None and training.times:
        times, everything = training.times.values, np.arange(len(training), dtype=np.int32)
        fair = times[is_fair[training.source_rows] & ~np.isnan(times)]
        start = (
            float(np.quantile(fair, 1 / (_PERIODS + 1), method="lower")) if len(fair) else np.inf
        )
        if folds := forward_folds(training, times, everything, _PERIODS, start):
            answers = cross_validate(new.model, training, new.params, folds)
            return answers.rows, answers.values, answers.decisions
    return new.assessment.rows, new.assessment.answers, new.assessment.decisions


def _training_rows(db: Database, version: Row[Any], model: Model) -> pl.DataFrame:
    """What a version learned from, less any recorded rows that have since been erased."""
    if version.dataset_id is None:
        message = "It was trained elsewhere, so there is no telling which rows it trained on."
        raise DataError(message)
    frame = datasets.load_frame(db, version.dataset_id)
    with db.read() as conn:
        as_of = baselines.outcomes_as_of(conn, version.model, version.version)
    frame = respelled(frame, (*model.schema.columns, *model.schema.other_columns))
    frame = read_like(frame, scored_readings(model.schema, model.target))
    frame = with_labels(frame, model.target, model.classes)
    if not as_of:
        return frame
    recipe = Recipe(**version.recipe | {"task": version.summary["task"]})
    return with_outcomes(db, version.model, frame, recipe, model.schema, as_of).frame


def unseen(frame: pl.DataFrame, earlier: pl.DataFrame, model: Model) -> Flags:
    """The rows of `frame` that `model`, trained on `earlier`, has not seen, whatever their order.

    A duplicate of a row that it saw is not new, unless such rows repeat by chance: then, if
    `earlier` held a row twice, a third is a new observation.
    """
    columns = (*model.schema.input_names, model.target)
    frame, earlier = respelled(frame, columns), respelled(earlier, columns)
    readings = scored_readings(model.schema, model.target)
    frame, earlier = read_like(frame, readings), read_like(earlier, readings)
    names = [name for name in columns if name in frame.columns]
    pairs = [_comparable(frame[name], earlier[name]) for name in names]
    new, old = (pl.DataFrame(side).hash_rows().to_numpy() for side in zip(*pairs, strict=True))
    order = np.argsort(new, kind="stable")
    new, old = new[order], np.sort(old)
    copies_before = np.arange(len(new)) - np.searchsorted(new, new)
    copies_here, copies_seen = (
        np.searchsorted(rows, new, "right") - np.searchsorted(rows, new) for rows in (new, old)
    )
    cells = [column.hash().to_numpy() for column, _ in pairs]
    is_copy = (copies_seen > 0) & (copies_here <= max_duplicates(cells))
    is_unseen = np.empty(len(new), dtype=bool)
    is_unseen[order] = (copies_before >= copies_seen) & ~is_copy
    return is_unseen


def _comparable(*columns: pl.Series) -> list[pl.Series]:
    """Two uploads of one column, normalised so that a change of type or spelling still matches."""
    if all(column.dtype.is_numeric() for column in columns):
        return [column.cast(pl.Float64) for column in columns]
    if all(column.dtype.is_temporal() for column in columns):
        return [column.cast(pl.Datetime("us")) for column in columns]
    return [labels.folded(column.cast(pl.String)) for column in columns]


def _predict_alike(live: Model, candidate: Model) -> bool:
    if live.classes is None or candidate.classes is None:
        return (live.target, live.classes) == (candidate.target, candidate.classes)
    shared = set(map(text_of, live.classes)) & set(map(text_of, candidate.classes))
    return live.target == candidate.target and len(shared) > 1


def _losses(model: Model, answers: Floats, truth: pl.Series) -> Floats:
    if model.classes is None:
        return np.asarray((answers - truth.cast(pl.Float64).to_numpy()) ** 2)
    # A class that the model never saw has probability 0, in a column added for it.
    columns = {text_of(label): column for column, label in enumerate(model.classes)}
    column_of = {label: columns.get(text_of(label), len(columns)) for label in truth.unique()}
    right = truth.replace_strict(column_of, return_dtype=pl.Int32).to_numpy()
    return log_losses(np.pad(answers, ((0, 0), (0, 1)))[np.arange(len(truth)), right])
