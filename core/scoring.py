"""Answers for a whole table at once. Each equals what `Model.decide` gives for that row."""

import math
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.crew import Crew
from whytree.core.encoding.table import Table, encode_table
from whytree.core.features import UNSEEN, Feature
from whytree.core.kernels.traversal import Abreast, Splits, Walks, descend, look_up
from whytree.core.model import Model
from whytree.core.tree import Tree

_ROWS_ABREAST = 32
_SPLITS: WeakKeyDictionary[Tree, Splits] = WeakKeyDictionary()
_A_NEW_CATEGORY = ""  # blank text is missing, so no real category is spelled this way


class Scores:
    """An item per row in each array. They are worked out when first read."""

    def __init__(self, model: Model, table: Table, rows: Ints | None, crew: Crew) -> None:
        self._model, self._crew = model, crew
        self._rows = np.arange(table.rows, dtype=np.int32) if rows is None else rows
        self.nodes, walks = end_nodes(model.tree, table, self._rows, crew)
        if walks.infinite >= 0:
            model.schema.features[walks.infinite].clean(math.inf)  # refuses it, as in one row
        self.fallback_count = walks.stuck
        # An answer is a node's, or one of the blends that are added after the nodes.
        self._answers, self._answer_values = self.nodes, model.values
        self._falls_back: Flags = model.tree.child_count > 0
        if model.tree.blends and walks.stuck:
            self._settle(table)

    @cached_property
    def values(self) -> Floats:
        """[row, class] probabilities, or a regression's values."""
        table, answers = np.array(self._answer_values), self._answers
        found = np.empty((len(answers), table.shape[1]))
        self._crew.map_rows(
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

    def _settle(self, table: Table) -> None:
        """Give each row that found no branch in a C4.5 tree an answer of its own."""
        decider, features = self._model.decider, self._model.schema.features
        stuck = np.flatnonzero(self._falls_back[self.nodes])
        codes = np.column_stack([column[self._rows[stuck]] for column in table.columns])
        values, falls_back = [], []
        for row, node in zip(codes.tolist(), self.nodes[stuck].tolist(), strict=True):
            clean = list(map(_clean, features, row))
            _, dead_end = decider.walker.walk(clean, [], node)
            assert dead_end is not None
            endings, unknown = decider.settle(clean, node, dead_end, [])
            values.append(decider.mix(endings or {node: 1.0}))
            falls_back.append(unknown is not None)
        self.fallback_count = sum(falls_back)
        self._answers = self.nodes.copy()
        self._answers[stuck] = len(self._answer_values) + np.arange(len(stuck))
        self._answer_values = np.vstack([self._answer_values, *values])
        self._falls_back = np.concatenate([self._falls_back, np.array(falls_back, bool)])


def score(model: Model, table: Any, n_jobs: int | None = None, reader: str = "the model") -> Scores:
    """Score a polars, pandas, Arrow or numpy table."""
    encoded = encode_table(model.schema, table, reader)
    return Scores(model, encoded, None, Crew(n_jobs))


def end_nodes(tree: Tree, table: Table, rows: Ints, crew: Crew) -> tuple[Ints, Walks]:
    """The node where each row's walk ends."""
    splits = _splits_of(tree)
    rows, ends = rows.astype(np.int32, copy=False), np.empty(len(rows), np.int32)

    def walk(start: int, stop: int) -> Walks:
        abreast = Abreast(*np.empty((len(Abreast._fields), _ROWS_ABREAST), np.uint32))
        return descend(splits, table.addresses, rows[start:stop], ends[start:stop], abreast)

    stuck, infinite = zip(*crew.map_rows(walk, len(rows), min(tree.depth, 8)), strict=True)
    return ends, Walks(sum(stuck), max(infinite))


def _splits_of(tree: Tree) -> Splits:
    if tree not in _SPLITS:
        is_leaf = tree.child_count == 0
        _SPLITS[tree] = Splits(
            np.where(is_leaf, tree.feature[tree.parent], tree.feature).astype(np.uint32),
            np.where(is_leaf, np.finfo(float).max, tree.threshold),
            np.where(is_leaf, np.arange(len(tree)), tree.first_child).astype(np.uint32),
            *(tree.missing_branch, tree.first_route, tree.route_category, tree.route_branch),
        )
    return _SPLITS[tree]


def _clean(feature: Feature, code: float) -> Any:
    if math.isnan(code):
        return None
    return _A_NEW_CATEGORY if code == UNSEEN and not feature.is_ordered else feature.decode(code)
