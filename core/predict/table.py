"""The decision pipeline for a table. Each answer equals what `Model.decide` gives for that row."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable, encode_table, refuse_infinity
from whytree.core.kernels.predict.screening import Screen, flag_rows
from whytree.core.kernels.predict.traversal import look_up
from whytree.core.model.kinds import KINDS
from whytree.core.model.model import Model
from whytree.core.model.predictor import TableScores
from whytree.core.model.rules.table import NO_RULE, apply_rules, rule_states
from whytree.core.predict.policy_inputs import (
    feature_table,
    input_table,
    invalid_rows,
    refuse_invalid,
)
from whytree.core.thread_pool import ThreadPool


class Scores:
    """An item per row in each array. They are worked out when first read.

    `rows` picks rows of a table that training has checked. With None, the whole table is scored,
    and refused if it holds infinity anywhere, as a row alone would be.

    `table` has the codes of `model.schema`, and `inputs` the same rows by `model.inputs`. Without
    it, whatever only the policy reads is missing. `of_inputs` needs only the latter.
    """

    def __init__(
        self,
        model: Model,
        table: EncodedTable,
        rows: Ints | None,
        pool: ThreadPool,
        inputs: EncodedTable | None = None,
    ) -> None:
        self._model, self._pool, self._policy = model, pool, model.effective_policy
        picked = np.arange(table.rows, dtype=np.int32) if rows is None else rows.astype(np.int32)
        score_table = resolve_name(KINDS[model.learned.kind].score_table)
        screen = Screen.of(table, _limits(model))
        scores: TableScores = score_table(
            model, table, picked, pool, screen if rows is None else None
        )
        if rows is not None and model.bounds:
            flag_rows(screen, 0, table.rows)
        flagged = np.flatnonzero(screen.flagged if rows is None else screen.flagged[rows])
        if len(flagged):
            refuse_infinity(model.schema, table.take(picked[flagged]))
            scores = _with_fallbacks(scores, flagged)
        self._entries, self._values, self._falls_back, self._fallback_count, self.nodes = scores
        self._book, self._rows = model.rulebook, rows
        self._inputs = inputs or (input_table(model, table) if self._book else table)

    @classmethod
    def of_inputs(cls, model: Model, inputs: EncodedTable, pool: ThreadPool) -> Self:
        """For a whole table that was encoded by `model.inputs`."""
        if model.rulebook:
            refuse_infinity(model.inputs, inputs)
        return cls(model, feature_table(model, inputs), None, pool, inputs)

    def __len__(self) -> int:
        return len(self._entries)

    @cached_property
    def values(self) -> Floats:
        """[row, class] probabilities, or a regression's values."""
        table, entries = np.array(self._values), self._entries
        found = np.empty((len(entries), table.shape[1]))
        self._pool.map_rows(
            lambda start, stop: look_up(table, entries[start:stop], found[start:stop]), *found.shape
        )
        return found if self._model.classes else found[:, 0]

    @property
    def class_positions(self) -> Ints:
        return self._picked[0][self._entries]

    @property
    def predictions(self) -> Array:
        if self._model.classes is None:
            return self.values
        return np.array(self._model.classes, dtype=object)[self.class_positions]

    @property
    def decisions(self) -> Array:
        """After rules and fallbacks. A row that would be `refused` has None."""
        return self._ruled[0].copy() if self._book else self._model_decisions()

    @property
    def rule_numbers(self) -> Ints:
        """The place in the policy of the rule that decided, or `NO_RULE`."""
        return self._ruled[1] if self._book else np.full(len(self), NO_RULE, np.int16)

    @property
    def rules(self) -> Array:
        """The name of the rule that decided, or None."""
        names = [rule.name for rule in self._policy.rules]
        return np.array([*names, None], object)[self.rule_numbers]

    @cached_property
    def rule_states(self) -> Array:
        """[row, rule] whether each rule's conditions fail, are unknown or hold."""
        if not self._book:
            return np.empty((len(self), 0), np.int8)
        return rule_states(self._book, self._inputs.columns, self._rows)

    @cached_property
    def refused(self) -> Flags:
        """Whether a row has a value outside its valid range."""
        if not self._book:
            return np.zeros(len(self), bool)
        invalid = invalid_rows(self._book, self._inputs)
        return invalid if self._rows is None else invalid[self._rows]

    @property
    def model_fallback(self) -> Flags:
        """`fallback`, before rules."""
        return self._falls_back.take(self._entries)

    @property
    def fallback(self) -> Flags:
        return self._ruled[2] if self._book else self.model_fallback

    @property
    def fallback_count(self) -> int:
        return int(self.fallback.sum()) if self._book else self._fallback_count

    def _model_decisions(self) -> Array:
        decisions = self._policy.pick_decisions(self._values, self._model.classes)
        decisions[self._falls_back] = self._policy.on_fallback
        return decisions[self._entries]

    @cached_property
    def _ruled(self) -> tuple[Array, Ints, Flags]:
        own = self._model_decisions(), self.model_fallback
        decisions, numbers, fallback = apply_rules(self._policy, *own, self.rule_states)
        decisions[self.refused], numbers[self.refused] = None, NO_RULE
        return decisions, numbers, fallback & ~self.refused

    @property
    def tied(self) -> Flags:
        return self._picked[1].take(self._entries)

    @cached_property
    def _picked(self) -> tuple[Ints, Flags]:
        return self._policy.pick_classes(self._values, self._model.classes or ())


def _limits(model: Model) -> Floats:
    """[feature, 2] the codes of the model's bounds. Any other feature need only be finite."""
    largest = np.finfo(np.float64).max
    limits = np.full((len(model.schema.features), 2), (-largest, largest))
    for bound in model.bounds:
        feature = model.schema.features[bound.position]
        limits[bound.position] = feature.encode(bound.low), feature.encode(bound.high)
    return limits


def _with_fallbacks(scores: TableScores, rows: Ints) -> TableScores:
    """These rows keep their values, in new entries that fall back."""
    shared, places = np.unique(scores.entries[rows], return_inverse=True)
    added = np.count_nonzero(~scores.falls_back[scores.entries[rows]])
    entries = scores.entries.copy()
    entries[rows] = len(scores.values) + places
    return scores._replace(
        entries=entries,
        values=np.concatenate([scores.values, scores.values[shared]]),
        falls_back=np.concatenate([scores.falls_back, np.full(len(shared), True)]),
        fallback_count=scores.fallback_count + int(added),
    )


def score(
    model: Model,
    table: Any,
    n_jobs: int | None = None,
    reader: str = "the model",
    *,
    strict: bool = True,
) -> Scores:
    """Score a polars, pandas, Arrow or numpy table.

    A value outside its valid range is an error or, unless `strict`, marks its row as `refused`.
    """
    inputs = encode_table(model.inputs, table, reader)
    if model.rulebook and strict:
        refuse_invalid(model.rulebook, inputs)
    return Scores.of_inputs(model, inputs, ThreadPool(n_jobs))
