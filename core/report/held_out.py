"""Held-out answers: by cross-validation, or on a validation table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable, encode_column, encode_table
from whytree.core.data.features import text_of
from whytree.core.data.sources import Column, as_coded, missing_rows, open_column, take
from whytree.core.errors import DataError
from whytree.core.learn import targets
from whytree.core.learn.folds import Fold, assign_folds, forward_folds
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet, summarise_table
from whytree.core.model.model import Model
from whytree.core.model.rules.inputs import with_rules_on
from whytree.core.notices import Notice
from whytree.core.predict.policy_inputs import feature_table, input_table
from whytree.core.predict.table import Scores
from whytree.core.thread_pool import Progress, ThreadPool

FOLDS = 5
MOST_ROWS_FOR_ALL_FOLDS = 20_000
"""Above this, a single fold is a large enough holdout, so the other folds are skipped."""


class Answers(NamedTuple):
    """Each array has one item per held-out row."""

    rows: Ints
    """The row's number in the table that was given."""
    fold: Ints
    outcomes: Array
    weights: Floats
    values: Floats
    fallback: Flags
    decisions: Array
    model_fallback: Flags
    rule_states: Array
    refused: Flags

    @classmethod
    def of(cls, scores: Scores, rows: Ints, fold: Ints, outcomes: Array, weights: Floats) -> Self:
        given = (getattr(scores, name) for name in cls._fields[4:])
        return cls(rows, fold, outcomes, weights, *given)

    def take(self, rows: Ints | Flags) -> "Answers":
        return Answers._make(column[rows] for column in self)


class Validation(NamedTuple):
    answers: Answers
    new_classes: list[str]
    """Classes that training never saw. Outcomes number them after the model's own."""
    digests: Array
    """A hash of each row's features."""
    notices: list[Notice]
    table: EncodedTable


def measurable(model: Model, columns: Iterable[str]) -> Model:
    """Without the rules and valid ranges on inputs that a table with these columns lacks.

    Such a rule would make a fallback of every row, and the figures would say nothing.
    """
    present = {*columns, *model.schema.positions}
    if present.issuperset(model.effective_policy.named_inputs):
        return model
    return model.with_policy(with_rules_on(model.effective_policy, present))


def report_folds(training: TrainingSet, seed: int) -> list[Fold]:
    everything = np.arange(len(training), dtype=np.int32)
    is_large = len(training) > MOST_ROWS_FOR_ALL_FOLDS
    if training.times:
        times = training.times.values
        if is_large:
            return latest_fold(training, times)
        return forward_folds(training, times, everything, FOLDS)
    if len(training) == 1:
        return []
    fold_of = assign_folds(training, everything, min(FOLDS, len(training)), seed)
    used = range(1 if is_large else int(fold_of.max()) + 1)
    return [(everything[fold_of != fold], everything[fold_of == fold]) for fold in used]


def latest_fold(training: TrainingSet, times: Floats) -> list[Fold]:
    """The latest fifth of the rows, held out from the others, if their times can part them."""
    start = np.nanquantile(times, 1 - 1 / FOLDS, method="higher")
    return forward_folds(training, times, np.arange(len(training), dtype=np.int32), 1, float(start))


def cross_validate(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    folds: Sequence[Fold],
    progress: Progress | None = None,
) -> Answers:
    return answer_folds(learn_folds(model, training, params, folds, progress), training, folds)


def learn_folds(
    model: Model,
    training: TrainingSet,
    params: Parameters,
    folds: Sequence[Fold],
    progress: Progress | None = None,
) -> Iterator[Model]:
    """Repeat the whole of training, tuning included, for each fold in turn."""

    policy = measurable(model, training.column_names).policy

    def learn_fold(fold: int) -> Model:
        def report(fraction: float) -> object:
            return progress and progress((fold + fraction) / len(folds))

        return learn(training, params, policy, report, folds[fold][0])

    return map(learn_fold, range(len(folds)))


def answer_folds(learned: Iterable[Model], training: TrainingSet, folds: Sequence[Fold]) -> Answers:
    """Each fold's model answers the rows that were held out from it."""

    def answer_fold(fold: int, model: Model) -> Answers:
        seen, rows = folds[fold]
        scores = _score_held_out(model, training, seen, rows)
        weights = np.ones(len(rows)) if training.row_weights is None else training.row_weights[rows]
        facts = training.source_rows[rows], np.full(len(rows), fold), training.outcomes[rows]
        return Answers.of(scores, *facts, weights)

    parts = map(answer_fold, range(len(folds)), learned)
    whole = Answers(*map(np.concatenate, zip(*parts, strict=True)))
    return whole.take(np.argsort(whole.rows))


def validate(model: Model, frame: pl.DataFrame, weight: str | None, pool: ThreadPool) -> Validation:
    """The model's own answers for the rows of `frame` that have a target and some weight."""
    if model.target not in frame.columns:
        message = f"The validation table has no column {model.target!r}."
        raise DataError(message, "unknown_column", model.target)
    column = open_column(frame[model.target])
    labelled = np.flatnonzero(~missing_rows(column))
    weights = np.ones(len(labelled))
    if weight and weight in frame.columns:
        weights = targets.read_weights(weight, take(open_column(frame[weight]), labelled))
    rows, weights = labelled[weights > 0], weights[weights > 0]
    if not len(rows):
        message = f"The validation table has no row with a {model.target!r} and a weight above 0."
        raise DataError(message, "missing_target", model.target)
    outcomes, new_classes = _outcomes(model, take(column, rows))
    inputs = encode_table(model.inputs, frame[rows])
    table, scores = feature_table(model, inputs), Scores.of_inputs(model, inputs, pool)
    facts = rows, np.zeros(len(rows), np.int16), outcomes, weights / weights.max()
    answers = Answers.of(scores, *facts)
    digests = summarise_table(table, pool)[1]
    target, notices = model.target, []
    if unlabelled := len(frame) - len(labelled):
        message = f"{unlabelled} validation rows have no {target!r}, and were left out."
        notices.append(Notice(code="missing_target", feature=target, message=message))
    if new_classes:
        message = f"Training never saw {new_classes[:20]}. Those rows count as wrong."
        notices.append(Notice(code="unknown_class", feature=target, message=message))
    return Validation(answers, new_classes, digests, notices, table)


def _outcomes(model: Model, column: Column) -> tuple[Array, list[str]]:
    if model.classes is None:
        return targets.read_targets(model.target, column), []
    coded, known = as_coded(column), [text_of(label) for label in model.classes]
    names = [text_of(value) for value in coded.values]
    new = sorted(set(names) - set(known))
    if len(new) > len(known) or len(new) == len(set(names)):
        message = (
            f"The validation table's {model.target!r} holds {new[:5]}, "
            f"where training had {known[:5]}. Spell the classes alike in both."
        )
        raise DataError(message, "unknown_class", model.target)
    positions = {name: at for at, name in enumerate([*known, *new])}
    return np.array([positions[name] for name in names])[coded.positions], new


def _score_held_out(model: Model, training: TrainingSet, seen: Ints, rows: Ints) -> Scores:
    pool, inputs = ThreadPool(training.n_jobs), _policy_inputs(model, training)
    model, table = as_held_out(model, training.table, seen, rows)
    return Scores(model, table, None, pool, inputs and inputs.take(rows))


def as_held_out(
    model: Model, table: EncodedTable, seen: Ints, rows: Ints
) -> tuple[Model, EncodedTable]:
    """A fold's model and its held-out rows, as if the schema too had been made without them.

    That matters to a model which falls back only on values that its schema lacks.
    """
    held_out, features = table.take(rows), []
    if not model.can.schema_fallbacks:
        return model, held_out
    for feature, column, codes in zip(
        model.schema.features, table.columns, held_out.columns, strict=True
    ):
        seen_codes = column[seen]
        if not (feature.is_ordered or feature.is_ordinal):
            codes[~np.isnan(codes) & ~np.isin(codes, seen_codes)] = feature.unknown_code
        features.append(replace(feature, has_missing=bool(np.isnan(seen_codes).any())))
    return replace(model, schema=replace(model.schema, features=tuple(features))), held_out


def _policy_inputs(model: Model, training: TrainingSet) -> EncodedTable | None:
    """The training rows by `model.inputs`. What only the policy tells apart is read again."""
    if not (model.rulebook and training.source):
        return None
    columns, names = list(input_table(model, training.table).columns), training.column_names
    as_trained = {feature.name: feature.categories for feature in model.schema.features}
    for at, feature in enumerate(model.inputs.inputs):
        if feature.categories != as_trained.get(feature.name):
            column = training.source.column(names.index(feature.name))
            columns[at] = encode_column(feature, take(column, training.kept))
    return EncodedTable(columns, len(training))
