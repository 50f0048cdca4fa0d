"""The decision pipeline for a table. Each answer equals what `Model.decide` gives for that row."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable, encode_table
from whytree.core.kernels.predict.traversal import (
    look_up,
)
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
        scores: TableScores = score_table(model, table, picked, pool, screen=rows is None)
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


def score(model: Model, table: Any, n_jobs: int | None = None, reader: str = "the model") -> Scores:
    """Score a polars, pandas, Arrow or numpy table."""
    encoded = encode_table(model.schema, table, reader)
    return Scores(model, encoded, None, ThreadPool(n_jobs))
