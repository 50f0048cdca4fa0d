"""The decision pipeline for a table. Each answer equals what `Model.decide` gives for that row."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable, encode_table, refuse_infinity
from whytree.core.kernels.predict.screening import Screen, flag_rows
from whytree.core.kernels.predict.traversal import look_up
from whytree.core.model.kinds import KINDS
from whytree.core.model.model import Model
from whytree.core.model.predictor import TableScores
from whytree.core.thread_pool import ThreadPool


class Scores:
    """An item per row in each array. They are worked out when first read.

    `rows` picks rows of a table that training has checked. With None, the whole table is scored,
    and refused if it holds infinity anywhere, as a row alone would be.
    """

    def __init__(
        self, model: Model, table: EncodedTable, rows: Ints | None, pool: ThreadPool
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
            columns = [column[picked[flagged]] for column in table.columns]
            refuse_infinity(model.schema, EncodedTable(columns, len(flagged)))
            scores = _with_fallbacks(scores, flagged)
        self._entries, self._values, self._falls_back, self.fallback_count, self.nodes = scores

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
        decisions = self._policy.pick_decisions(self._values, self._model.classes)
        decisions[self._falls_back] = self._policy.on_fallback
        return decisions[self._entries]

    @property
    def fallback(self) -> Flags:
        return self._falls_back.take(self._entries)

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
        limits[bound.position] = model.schema.features[bound.position].bounds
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


def score(model: Model, table: Any, n_jobs: int | None = None, reader: str = "the model") -> Scores:
    """Score a polars, pandas, Arrow or numpy table."""
    encoded = encode_table(model.schema, table, reader)
    return Scores(model, encoded, None, ThreadPool(n_jobs))
