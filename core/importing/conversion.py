"""Makes a model of a source: each split on an encoded column becomes one on the input itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.errors import invalid_parameter
from whytree.core.importing.inputs import features_of, schema_of, values_of
from whytree.core.importing.source import Source, SourceTree, float32_threshold
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.integrity import check_schema, check_trees
from whytree.core.model.model import Model
from whytree.core.model.tree import NO_BRANCH, Tree

_LEAST_WEIGHT = 1e-9  # for a leaf that no training row reached


def convert(source: Source, names: Sequence[str]) -> Model:
    source = _with_one_score_for_two_classes(source)
    features, classes = features_of(source, names), tuple(source.classes or ())
    counted = len(classes) if source.kind == "forest" else 0
    splits = _Splits(source, features)
    trees = tuple(_tree(tree, splits, counted) for tree in source.trees)
    schema = schema_of(list(features.values()), names, source.names is not None, trees)
    if source.target in names:
        message = f"target is {source.target!r}, which is an input. Name the column it predicts."
        raise invalid_parameter(message, "target")
    if source.target:
        schema = replace(schema, other_columns=(*schema.other_columns, source.target))
    check_schema(schema, classes or None)
    check_trees(schema, trees, counted)
    learned: Tree | Ensemble = trees[0]
    # A single tree's answers state the rows in its leaves, which only some sources know.
    if source.trees[0].counts is None:
        start = tuple(source.start) or (0.0,) * max(counted, 1)
        learned = Ensemble(source.kind, trees, start)
    algorithm = "cart" if isinstance(learned, Tree) else source.kind
    params = {"algorithm": algorithm, "imported_from": source.library}
    return Model(schema, source.target or "target", classes or None, learned, params)


def _with_one_score_for_two_classes(source: Source) -> Source:
    if len(source.start) != 2:
        return source
    trees = [t if at % 2 else t._replace(value=-t.value) for at, t in enumerate(source.trees)]
    return replace(source, trees=trees, start=[source.start[1] - source.start[0]])


class _Splits:
    """Says a source's splits in terms of the features."""

    def __init__(self, source: Source, features: Mapping[int, Feature]) -> None:
        self._columns, self._features = source.columns, features
        positions = {at: position for position, at in enumerate(features)}
        self._position = np.array([positions[column.input] for column in source.columns])
        self._is_coded = np.array([column.categories is not None for column in source.columns])
        self._is_float32 = np.array([c.input in source.float32_inputs for c in source.columns])
        filled = [column.of(np.nan) for column in source.columns]
        self._filled, self._refuses = np.array(filled, float), np.equal(filled, np.array(None))
        self._values: dict[int, Floats] = {}

    def of(self, tree: SourceTree) -> tuple[Ints, Ints, Floats, Ints, dict[int, Ints]]:
        """Each node's children, feature, threshold and missing branch, and some nodes' routes."""
        is_split = tree.children[:, 0] >= 0
        column, children = np.where(is_split, tree.column, 0), tree.children.copy()
        threshold, filled = tree.threshold.copy(), self._filled[column]
        missing = np.where(np.isnan(filled), tree.missing_branch, filled > threshold)
        is_rounded = is_split & self._is_float32[column]
        threshold[is_rounded] = float32_threshold(threshold[is_rounded])
        routes = {}
        for node in np.flatnonzero(is_split & self._is_coded[column]).tolist():
            branches = _branches(tree, node, self._values_of(column[node]))
            if (branches[:-1] == 1).all():  # it asks if there is a value, and yes must come first
                children[node], branches = children[node, ::-1].copy(), 1 - branches
            missing[node], threshold[node] = branches[-1], np.inf
            if not self._features[self._columns[column[node]].input].is_ordered:
                routes[node], threshold[node] = branches[:-1], np.nan
        missing[self._refuses[column] & ~np.isinf(threshold) | ~is_split] = NO_BRANCH
        threshold[~is_split] = np.nan
        return children, np.where(is_split, self._position[column], -1), threshold, missing, routes

    def _values_of(self, at: int) -> Floats:
        """What a column holds for each of its feature's codes, and last for a missing value."""
        if at not in self._values:
            column = self._columns[at]
            inputs = values_of(self._features[column.input]) or [0.0]
            self._values[at] = np.array([*map(column.of, inputs), self._filled[at]], float)
        return self._values[at]


def _branches(tree: SourceTree, node: int, values: Floats) -> Ints:
    taken = values > tree.threshold[node]
    if node in tree.subsets:
        codes, branch = tree.subsets[node]
        taken = np.array([(value in codes) == branch for value in values.tolist()])
    return np.asarray(np.where(np.isnan(values), tree.missing_branch[node], taken))


def _tree(source: SourceTree, splits: _Splits, classes: int) -> Tree:
    children, feature, threshold, missing, routes = splits.of(source)
    levels = _levels(children)
    order = np.concatenate(levels)
    route_count = np.zeros(len(children), int)
    route_count[list(routes)] = list(map(len, routes.values()))
    branches = [routes[node] for node in order[route_count[order] > 0].tolist()]
    statistics = _statistics(source, levels, classes)
    return Tree(
        child_count=2 * (feature[order] >= 0),
        feature=feature[order],
        threshold=threshold[order],
        missing_branch=missing[order],
        route_count=route_count[order],
        route_category=np.concatenate([[], *(np.arange(len(own)) for own in branches)]),
        route_branch=np.concatenate([[], *branches]),
        **{name: array[order] for name, array in statistics.items()},
    )


def _levels(children: Ints) -> list[Ints]:
    levels, reached = [np.zeros(1, int)], 1
    while len(below := children[levels[-1][children[levels[-1], 0] >= 0]].ravel()):
        levels.append(below)
        if (reached := reached + len(below)) > len(children):
            raise ValueError("a node is its own ancestor")
    return levels


def _statistics(source: SourceTree, levels: Sequence[Ints], classes: int) -> dict[str, Any]:
    """From the leaves up. The impurity is Gini's or the variance, whatever the source grew by."""
    weight, value = source.weight.clip(_LEAST_WEIGHT), source.value.astype(float)
    counts = weight[:, None] * (value if classes else 1)
    counts = counts if source.counts is None else source.counts.astype(float)
    impurity = np.zeros(len(weight)) if source.variance is None else source.variance.copy()
    impurity = (1 - (value**2).sum(axis=1)).clip(0) if classes else impurity
    gain = np.zeros(len(weight))
    for level in reversed(levels):
        nodes = level[source.children[level, 0] >= 0]
        pairs = source.children[nodes]
        weight[nodes], counts[nodes] = weight[pairs].sum(axis=1), counts[pairs].sum(axis=1)
        shares = weight[pairs] / weight[nodes, None]
        value[nodes] = (shares[:, :, None] * value[pairs]).sum(axis=1)
        apart = ((value[pairs[:, 0]] - value[pairs[:, 1]]) ** 2).sum(axis=1)
        gain[nodes] = shares.prod(axis=1) * apart
        impurity[nodes] = (shares * impurity[pairs]).sum(axis=1) + gain[nodes]
    return {
        "gain": gain,
        "impurity": impurity,
        "samples": counts.sum(axis=1),
        "weight": weight,
        "counts": counts[:, :classes],
        "value": value,
    }
