"""A single tree's scores for a table, through the compiled traversal."""

import math
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature
from whytree.core.kernels.predict.screening import Screen
from whytree.core.kernels.predict.traversal import (
    RowBlock,
    Splits,
    descend,
    descend_and_screen,
)
from whytree.core.model.model import Model
from whytree.core.model.predictor import TableScores
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.predictor import TreePredictor
from whytree.core.predict.tree.traversal import mixtures
from whytree.core.thread_pool import ThreadPool

_SPLITS: WeakKeyDictionary[Tree, Splits] = WeakKeyDictionary()
BLENDS_AT_ONCE = 2048  # each may list every leaf
_A_NEW_CATEGORY = ""  # blank text is missing, so no real category is spelled this way


def score_table(
    model: Model, table: EncodedTable, rows: Ints, pool: ThreadPool, screen: Screen | None
) -> TableScores:
    """There is an entry for each node, and after those one for each row that C4.5 resolves."""
    tree, is_split = model.tree, model.tree.child_count > 0
    if screen:
        nodes, unmatched = _screened_end_nodes(tree, table, rows, pool, screen)
    else:
        nodes, unmatched = end_nodes(tree, table, rows, pool)
    if not (tree.blends and unmatched):
        return TableScores(nodes, model.values, is_split, unmatched, nodes)
    stopped, entries = np.flatnonzero(is_split[nodes]), nodes.copy()
    entries[stopped] = len(tree) + np.arange(len(stopped))
    parts = [
        _resolved(model, table, rows[some], nodes[some])
        for some in np.array_split(stopped, math.ceil(len(stopped) / BLENDS_AT_ONCE))
    ]
    values, falls_back = map(np.concatenate, zip((model.values, is_split), *parts, strict=True))
    return TableScores(entries, values, falls_back, int(falls_back[len(tree) :].sum()), nodes)


def end_nodes(tree: Tree, table: EncodedTable, rows: Ints, pool: ThreadPool) -> tuple[Ints, int]:
    """The node where each row ends, and how many found no matching branch."""
    splits = _splits_of(tree)
    rows, ends = rows.astype(np.int32, copy=False), np.empty(len(rows), np.int32)

    def run(start: int, stop: int) -> int:
        span = slice(start, stop)
        return descend(splits, table.addresses, rows[span], ends[span], RowBlock.new(), 0)

    return ends, sum(pool.map_rows(run, len(rows), _steps(tree)))


def _screened_end_nodes(
    tree: Tree, table: EncodedTable, rows: Ints, pool: ThreadPool, screen: Screen
) -> tuple[Ints, int]:
    """`end_nodes` for a whole table, which is screened in the same pass."""
    given, ends = (_splits_of(tree), table.addresses, screen), np.empty_like(rows)

    def run(start: int, stop: int) -> int:
        return descend_and_screen(*given, rows[start:stop], ends[start:stop], RowBlock.new(), 0)

    return ends, sum(pool.map_rows(run, len(rows), _steps(tree)))


def _steps(tree: Tree) -> int:
    """About how many values a traversal reads, to judge whether threads are worth starting."""
    return min(tree.depth, 8)


def _splits_of(tree: Tree) -> Splits:
    if tree not in _SPLITS:
        _SPLITS[tree] = Splits.of([tree], take_heavier=False)
    return _SPLITS[tree]


def _resolved(model: Model, table: EncodedTable, rows: Ints, nodes: Ints) -> tuple[Floats, Flags]:
    """The answers of rows that stopped at these nodes of a C4.5 tree, and which are fallbacks."""
    predictor, used = cast(TreePredictor, model.predictor), set(model.used_features)
    columns = [
        _clean_values(feature, column[rows]) if feature.name in used else [None] * len(rows)
        for feature, column in zip(model.schema.features, table.columns, strict=True)
    ]
    blends, falls_back = [], []
    for values, node in zip(zip(*columns, strict=True), nodes.tolist(), strict=True):
        _, unmatched = predictor.locate(values, [], node)
        assert unmatched is not None
        weights, cause = predictor.resolve(values, [], node, unmatched)
        blends.append(weights or {node: 1.0})
        falls_back.append(cause is not None)
    return mixtures(model.values, blends), np.array(falls_back)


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
