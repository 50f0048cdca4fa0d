"""A Hoeffding tree that is still learning."""

from typing import Any

import numpy as np

from whytree.core.kernels.hoeffding.grower import learn_rows
from whytree.core.kernels.hoeffding.state import Batch, Context
from whytree.core.kernels.search.state import NOWHERE
from whytree.core.learn.streaming import memory
from whytree.core.learn.streaming.drift import reset_subtree
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.learn.streaming.snapshot import snapshot
from whytree.core.learn.streaming.vocabulary import Rows, Vocabulary
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.model.policy_checks import check_policy
from whytree.core.model.rules.checks import check_rules
from whytree.core.model.rules.rulebook import Rulebook


class Stream:
    def __init__(self, known: Vocabulary, params: StreamParameters) -> None:
        self.known, self.params, self.drifts = known, params, 0
        self.policy: Policy | None = None
        self._model: Model | None = None
        shape = memory.first_shape(len(known.schema.features))
        memory.histograms_that_fit(shape, params)
        self._window = memory.new_window(len(shape.kinds), params)
        self._tree = memory.new_tree(params)
        self._reshape(shape)

    @property
    def rows(self) -> int:
        return int(self._tree.counters["rows"][0])

    @property
    def can_answer(self) -> bool:
        return self.rows > 0 and len(self.known.classes) > 1

    @property
    def bytes_held(self) -> int:
        return _bytes_in((self._tree, self._window, self._store, self._scratch))

    def learn(self, known: Vocabulary, rows: Rows, policy: Policy | None) -> None:
        """Take in what `self.known.read` returned. A batch that is refused changes nothing."""
        if policy:
            check_policy(policy, known.schema, known.classes, False)
            check_rules(Rulebook.of(policy, known.schema), policy, known.target, known.classes)
        changes = memory.shape_changes(self._shape, known, rows)
        for shape in changes.values():
            memory.histograms_that_fit(shape, self.params)
        self.known, self.policy, self._model = known, policy, None
        batch, start = Batch(rows.table.addresses, rows.labels, rows.weights), 0
        try:
            for row, shape in changes.items():
                self._learn_rows(batch, start, row)
                self._reshape(shape)
                start = row
        except BaseException:  # even after Ctrl-C, every code that is known must have its bin
            self._reshape(changes[max(changes)])
            raise
        self._learn_rows(batch, start, rows.table.rows)

    def model(self) -> Model:
        """The tree as it stands. It is made when first asked for, not after every batch."""
        if self._model is None:
            self._model = snapshot(self._tree, self.known, self.params).with_policy(self.policy)
        return self._model

    def __getstate__(self) -> dict[str, Any]:
        """Only the part of each array that is in use, and none that holds addresses."""
        store = self._store
        used = np.flatnonzero(store.owner != NOWHERE).max(initial=-1) + 1
        return vars(self) | {
            "_model": None,
            "_scratch": None,
            "_window": [array[: self.rows] for array in self._window],
            "_store": [store.owner, store.tallies[:used], store.edges[:used], store.lowest[:used]],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tree = _copied(self._tree)  # joblib may have mapped it read-only
        self._window = memory.new_window(len(self._shape.kinds), self.params)
        self._store = store = memory.new_histograms(self._shape, self.params)
        self._scratch = memory.new_scratch(self._shape, self._window)
        arrays = (*self._window, store.owner, store.tallies, store.edges, store.lowest)
        for array, saved in zip(arrays, state["_window"] + state["_store"], strict=True):
            array[: len(saved)] = saved

    def _learn_rows(self, batch: Batch, row: int, stop: int) -> None:
        settings = self.params.settings()
        while row < stop:
            state = self._tree, self._window, self._store
            row = learn_rows(Context(*state, settings, self._scratch), batch, row, stop)
            if self._tree.counters["drifted"][0] != NOWHERE:
                self._tree = reset_subtree(*state, self.params)
                self.drifts += 1

    def _reshape(self, shape: memory.Shape) -> None:
        """Leaves fill their new histograms from the window when they are next searched."""
        self._shape, self._tree = shape, memory.reshaped(self._tree, shape)
        vars(self).pop("_store", None)  # freed first, so that two are never held at once
        self._store = memory.new_histograms(shape, self.params)
        self._scratch = memory.new_scratch(shape, self._window)


def _bytes_in(arrays: Any) -> int:
    return sum(map(_bytes_in, arrays)) if isinstance(arrays, tuple) else int(arrays.nbytes)


def _copied(arrays: Any) -> Any:
    return type(arrays)(*map(_copied, arrays)) if isinstance(arrays, tuple) else np.array(arrays)
