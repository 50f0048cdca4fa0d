"""A Hoeffding tree that is still learning."""

from typing import Any

import numpy as np

from whytree.core.kernels.hoeffding import learn_rows
from whytree.core.kernels.hoeffding_records import Batch
from whytree.core.kernels.records import NOWHERE
from whytree.core.learn.streaming import memory, shapes
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.learn.streaming.reading import Rows, Vocabulary
from whytree.core.learn.streaming.regrowing import cut_back
from whytree.core.learn.streaming.snapshot import snapshot
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy


class Stream:
    def __init__(self, known: Vocabulary, params: StreamParameters) -> None:
        self.known, self.params, self.drifts = known, params, 0
        self.policy: Policy | None = None
        self._model: Model | None = None
        shape = shapes.first_shape(len(known.schema.features))
        memory.histograms_that_fit(shape, params)
        self._window = memory.new_window(len(shape.kinds), params)
        self._tree = memory.new_sapling(params)
        self._reshape(shape)

    @property
    def rows(self) -> int:
        return int(self._tree.clock["rows"][0])

    @property
    def can_answer(self) -> bool:
        return self.rows > 0 and len(self.known.classes) > 1

    @property
    def bytes_held(self) -> int:
        return _bytes_in((self._tree, self._window, self._pool, self._scratch))

    def learn(self, known: Vocabulary, rows: Rows, policy: Policy | None) -> None:
        """Take in what `self.known.read` returned. A batch that is refused changes nothing."""
        if policy:
            policy.check(known.schema, known.classes, False)
        changes = shapes.changes(self._shape, known, rows)
        for shape in changes.values():
            memory.histograms_that_fit(shape, self.params)
        self.known, self.policy, self._model = known, policy, None
        batch, start = Batch(rows.table.addresses, rows.labels, rows.weights), 0
        try:
            for row, shape in changes.items():
                self._advance(batch, start, row)
                self._reshape(shape)
                start = row
        except BaseException:  # even after Ctrl-C, every code that is known must have its bin
            self._reshape(changes[max(changes)])
            raise
        self._advance(batch, start, rows.table.rows)

    def model(self) -> Model:
        """The tree as it stands. It is made when first asked for, not after every batch."""
        if self._model is None:
            self._model = snapshot(self._tree, self.known, self.params).with_policy(self.policy)
        return self._model

    def __getstate__(self) -> dict[str, Any]:
        """Only the part of each array that is in use, and none that holds addresses."""
        pool = self._pool
        used = np.flatnonzero(pool.holder != NOWHERE).max(initial=-1) + 1
        return vars(self) | {
            "_model": None,
            "_scratch": None,
            "_window": [array[: self.rows] for array in self._window],
            "_pool": [pool.holder, pool.tallies[:used], pool.edges[:used], pool.lowest[:used]],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tree = _copied(self._tree)  # joblib may have mapped it read-only
        self._window = memory.new_window(len(self._shape.kinds), self.params)
        self._pool = pool = memory.new_histograms(self._shape, self.params)
        self._scratch = memory.new_scratch(self._shape, self._window)
        arrays = (*self._window, pool.holder, pool.tallies, pool.edges, pool.lowest)
        for array, saved in zip(arrays, state["_window"] + state["_pool"], strict=True):
            array[: len(saved)] = saved

    def _advance(self, batch: Batch, row: int, stop: int) -> None:
        settings = self.params.settings()
        while row < stop:
            state = self._tree, self._window, self._pool
            row = learn_rows(*state, settings, self._scratch, batch, row, stop)
            if self._tree.clock["drifted"][0] != NOWHERE:
                self._tree = cut_back(*state, self.params)
                self.drifts += 1

    def _reshape(self, shape: memory.Shape) -> None:
        """Leaves fill their new histograms from the window when they are next searched."""
        self._shape, self._tree = shape, memory.reshaped(self._tree, shape)
        vars(self).pop("_pool", None)  # freed first, so that two are never held at once
        self._pool = memory.new_histograms(shape, self.params)
        self._scratch = memory.new_scratch(shape, self._window)


def _bytes_in(arrays: Any) -> int:
    return sum(map(_bytes_in, arrays)) if isinstance(arrays, tuple) else int(arrays.nbytes)


def _copied(arrays: Any) -> Any:
    return type(arrays)(*map(_copied, arrays)) if isinstance(arrays, tuple) else np.array(arrays)
