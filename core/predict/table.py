"""Answers for a whole table at once. Each equals what `Model.decide` gives for that row."""

import math
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable, encode_table
from whytree.core.data.features import Feature
from whytree.core.kernels.predict.traversal import (
    RowBlock,
    Splits,
    descend,
    descend_and_screen,
    holds_infinity,
    look_up,
)
from whytree.core.model.model import Model
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.traversal import mixtures
from whytree.core.thread_pool import ThreadPool

_SPLITS: WeakKeyDictionary[Tree, Splits] = WeakKeyDictionary()
_BLENDS_AT_ONCE = 2048  # each may list every leaf
_A_NEW_CATEGORY = ""  # blank text is missing, so no real category is spelled this way


class Scores:
    """An item per row in each array. They are worked out when first read.

    `rows` picks rows of a table that training has checked. With None, the whole table is scored,
    and refused if it holds infinity anywhere, as a row alone would be.
    """

    def __init__(
        self, model: Model, table: EncodedTable, rows: Ints | None, pool: ThreadPool
    ) -> None:
        self._model, self._pool = model, pool
        self._is_whole = rows is None
        self._rows = (
            np.arange(table.rows, dtype=np.int32) if rows is None else rows.astype(np.int32)
        )
        self.nodes: Ints | None = None
        if model.ensemble:
            self._ask_ensemble(table)
        else:
            self._ask_tree(table)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def values(self) -> Floats:
        """[row, class] probabilities, or a regression's values."""
        table, answers = np.array(self._answer_values), self._answers
        found = np.empty((len(answers), table.shape[1]))
        self._pool.map_rows(
            lambda start, stop: look_up(table, answers[start:stop], found[start:stop]), *found.shape
        )
        return found if self._model.classes else found[:, 0]

    @property
    def class_positions(self) -> Ints:
        return self._picked[0][self._answers]

    @property
    def predictions(self) -> Array:
        if self._model.classes is None:
            return self.values
        return np.array(self._model.classes, dtype=object)[self.class_positions]

    @property
    def decisions(self) -> Array:
        policy = self._model.decider.policy
        decisions = policy.pick_decisions(self._answer_values, self._model.classes)
        decisions[self._falls_back] = policy.on_fallback
        return decisions[self._answers]

    @property
    def fallback(self) -> Flags:
        return self._falls_back.take(self._answers)

    @property
    def tied(self) -> Flags:
        return self._picked[1].take(self._answers)

    @cached_property
    def _picked(self) -> tuple[Ints, Flags]:
        policy = self._model.decider.policy
        return policy.pick_classes(self._answer_values, self._model.classes or ())

    def _ask_tree(self, table: EncodedTable) -> None:
        """Each row has one of a few answers: a node's, or a blend's, which come after those."""
        tree = self._model.tree
        if self._is_whole:
            self.nodes, self.fallback_count = self._walk_and_screen(table)
        else:
            self.nodes, self.fallback_count = end_nodes(tree, table, self._rows, self._pool)
        self._answers, self._answer_values = self.nodes, self._model.values
        self._falls_back: Flags = tree.child_count > 0
        if tree.blends and self.fallback_count:
            self._settle(table, self.nodes)

    def _walk_and_screen(self, table: EncodedTable) -> tuple[Ints, int]:
        """`end_nodes` for a whole table, which is searched for infinity in the same pass."""
        tree, rows, ends = self._model.tree, self._rows, np.empty(table.rows, np.int32)
        given = _splits_of(tree), table.addresses, table.runs

        def walk(start: int, stop: int) -> tuple[int, bool]:
            return descend_and_screen(*given, rows[start:stop], ends[start:stop], RowBlock.new(), 0)

        stuck, infinite = zip(*self._pool.map_rows(walk, len(rows), _steps(tree)), strict=True)
        if any(infinite):
            self._refuse_infinity(table)
        return ends, sum(stuck)

    def _refuse_infinity(self, table: EncodedTable) -> None:
        for feature, column in zip(self._model.schema.features, table.columns, strict=True):
            for value in column[np.isinf(column)]:
                feature.clean(value)  # raises what it does for one row

    def _ask_ensemble(self, table: EncodedTable) -> None:
        if self._is_whole and holds_infinity(table.runs, 0, table.rows):
            self._refuse_infinity(table)
        decider, rows = self._model.ensemble_decider, self._rows
        parts = self._pool.map_rows(
            lambda start, stop: decider.scores(table.addresses, rows[start:stop]),
            len(rows),
            8 * len(decider.ensemble.trees),
        )
        self._answers = np.arange(len(rows), dtype=np.int32)
        self._answer_values = decider.answers_from(np.concatenate(parts))
        self._falls_back = np.zeros(len(rows), bool)
        for position, column in enumerate(table.columns):
            self._falls_back |= decider.unknown_values(position, column)[rows]
        self.fallback_count = int(self._falls_back.sum())

    def _settle(self, table: EncodedTable, nodes: Ints) -> None:
        """Give each row that found no branch in a C4.5 tree an answer of its own."""
        stuck = np.flatnonzero(self._falls_back[nodes])
        parts = [
            _settled(self._model, table, self._rows[some], nodes[some])
            for some in np.array_split(stuck, math.ceil(len(stuck) / _BLENDS_AT_ONCE))
        ]
        values, falls_back = map(np.concatenate, zip(*parts, strict=True))
        self.fallback_count = int(falls_back.sum())
        self._answers = nodes.copy()
        self._answers[stuck] = len(self._answer_values) + np.arange(len(stuck))
        self._answer_values = np.concatenate([self._answer_values, values])
        self._falls_back = np.concatenate([self._falls_back, falls_back])


def score(model: Model, table: Any, n_jobs: int | None = None, reader: str = "the model") -> Scores:
    """Score a polars, pandas, Arrow or numpy table."""
    encoded = encode_table(model.schema, table, reader)
    return Scores(model, encoded, None, ThreadPool(n_jobs))


def end_nodes(
    tree: Tree, table: EncodedTable, rows: Ints, pool: ThreadPool, take_heavier: bool = False
) -> tuple[Ints, int]:
    """The node where each row's walk ends, and how many ended for want of a branch.

    None does with `take_heavier`, which is how an ensemble's trees are walked.
    """
    splits = Splits.of([tree], take_heavier) if take_heavier else _splits_of(tree)
    rows, ends = rows.astype(np.int32, copy=False), np.empty(len(rows), np.int32)

    def walk(start: int, stop: int) -> int:
        span = slice(start, stop)
        return descend(splits, table.addresses, rows[span], ends[span], RowBlock.new(), 0)

    return ends, sum(pool.map_rows(walk, len(rows), _steps(tree)))


def _steps(tree: Tree) -> int:
    """About how many values a walk reads, to judge whether threads are worth starting."""
    return min(tree.depth, 8)


def _splits_of(tree: Tree) -> Splits:
    if tree not in _SPLITS:
        _SPLITS[tree] = Splits.of([tree], take_heavier=False)
    return _SPLITS[tree]


def _settled(model: Model, table: EncodedTable, rows: Ints, nodes: Ints) -> tuple[Floats, Flags]:
    """The answers of rows that stopped at these nodes of a C4.5 tree, and which are fallbacks."""
    decider, used = model.tree_decider, set(model.used_features)
    columns = [
        _clean_values(feature, column[rows]) if feature.name in used else [None] * len(rows)
        for feature, column in zip(model.schema.features, table.columns, strict=True)
    ]
    blends, falls_back = [], []
    for values, node in zip(zip(*columns, strict=True), nodes.tolist(), strict=True):
        _, dead_end = decider.walker.walk(values, [], node)
        assert dead_end is not None
        endings, unknown = decider.settle(values, node, dead_end, [])
        blends.append(endings or {node: 1.0})
        falls_back.append(unknown is not None)
    return mixtures(decider.values, blends), np.array(falls_back)


def _clean_values(feature: Feature, codes: Floats) -> list[Any]:
    values, present = np.full(len(codes), None), ~np.isnan(codes)
    if feature.kind == "number":
        values[present] = codes[present]
    elif feature.kind == "date":
        values[present] = list(map(feature.decode, codes[present].tolist()))
    else:
        labels = np.array([*feature.categories, _A_NEW_CATEGORY], object)  # `UNSEEN` is -1
        values[present] = labels[codes[present].astype(np.intp)]
    return list(values)
