"""Ordered categories. Learners cut their codes as numbers, and the cuts are stored as routes."""

import math
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.model.monotone import Directions
from whytree.core.model.regions import region_of
from whytree.core.model.tree import Tree


def as_number(feature: Feature) -> Feature:
    """The feature as a learner sees it. It stays `is_ordinal`, since a new level has no branch."""
    if feature.is_ordered or not feature.is_ordinal:
        return feature
    last = len(feature.categories) - 1.0
    return Feature(feature.name, "number", (), feature.has_missing, 0.0, last, is_ordinal=True)


def with_ordered_booleans(schema: Schema, directions: Directions) -> Schema:
    """Under a monotone constraint, false and true are the two levels of an ordered category."""
    features = tuple(
        replace(feature, is_ordinal=True) if sign and feature.kind == "boolean" else feature
        for feature, sign in zip(schema.features, directions.signs, strict=True)
    )
    return replace(schema, features=features)


def with_level_routes(schema: Schema, tree: Tree) -> Tree:
    """Replace each threshold on an ordered category by a route for every level that can get there.

    So a level that training never saw has its place too.
    """
    positions = [at for at, feature in enumerate(schema.features) if feature.is_ordinal]
    if not positions:
        return tree
    first, counts = np.zeros(len(tree), np.int64), tree.route_count.copy()
    for position in positions:
        asks = tree.feature == position
        low, high = _reachable(tree, position, len(schema.features[position].categories))
        first[asks], counts[asks] = low[asks], (high - low + 1)[asks]
    is_cut, owner = np.isin(tree.feature, positions), np.repeat(np.arange(len(tree)), counts)
    category = first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)
    branch = (category > tree.threshold[owner]).astype(np.int64)
    category[~is_cut[owner]], branch[~is_cut[owner]] = tree.route_category, tree.route_branch
    threshold = np.where(is_cut, np.nan, tree.threshold)
    return replace(
        tree, threshold=threshold, route_count=counts, route_category=category, route_branch=branch
    )


def threshold_at(schema: Schema, tree: Tree, node: int) -> float:
    """A stored node's threshold, or for an ordered category one that makes the same cut."""
    if not (tree.route_count[node] and schema.features[tree.feature[node]].is_ordinal):
        return float(tree.threshold[node])
    routes = tree.routes(node)
    if not any(routes.values()):
        return math.inf
    return float(max(code for code, branch in routes.items() if not branch))


def level_routes(
    schema: Schema, tree: Tree, node: int, feature: Feature, threshold: float
) -> dict[int, int]:
    """The routes that a stored node would have, if it cut an ordered category at `threshold`."""
    span = region_of(schema, tree, node).get(feature.name)
    codes = (
        int(feature.codes[level]) for level in (span and span.categories) or feature.categories
    )
    return {code: int(code > threshold) for code in codes}


def _reachable(tree: Tree, position: int, levels: int) -> tuple[Ints, Ints]:
    """The first and the last level that can reach each node."""
    low, high = np.zeros(len(tree), np.int64), np.full(len(tree), levels - 1)
    for level in tree.levels[1:]:
        parent = tree.parent[level]
        branch, threshold = np.r_[level] - tree.first_child[parent], tree.threshold[parent]
        is_cut = (tree.feature[parent] == position) & np.isfinite(threshold)
        low[level] = np.where(is_cut & (branch == 1), np.floor(threshold) + 1, low[parent])
        high[level] = np.where(is_cut & (branch == 0), np.floor(threshold), high[parent])
    return low, high
