"""Checks on a loaded model, so that every traversal ends, in bounds, at a sensible answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import Label, text_of
from whytree.core.data.schema import Schema
from whytree.core.model.profiles import Profile
from whytree.core.model.scorecard import OddsScale, Scorecard
from whytree.core.model.tree import NO_BRANCH, Tree


def check_schema(schema: Schema, classes: Sequence[Label] | None) -> None:
    require(len(schema.positions) == len(schema.features), "two features share a name")
    require(set(schema.input_names) <= set(schema.columns), "a feature has no column")
    require(schema.features[: len(schema.inputs)] == schema.inputs, "an input follows a formula")
    for derived in schema.formulas:
        is_new = derived not in (*schema.columns, *schema.other_columns)
        require(is_new and schema.feature(derived).kind == "number", "a formula has no place")
    for feature in schema.features:
        name = repr(feature.name)
        require(len(feature.codes) == len(feature.categories), f"a category of {name} repeats")
        can_pool = feature.kind == "category" and not feature.is_ordinal
        require(can_pool or not feature.has_pool, f"{name} cannot have a pool")
        for bound in (feature.low, feature.high, *(feature.bounds or ())):
            if bound is not None:
                require(feature.is_ordered, f"{name} is not ordered, yet has a range")
                feature.decode(bound)
        if feature.bounds:
            require(feature.bounds[0] <= feature.bounds[1], f"the bounds of {name} are reversed")
        require(not (feature.is_ordered and feature.is_ordinal), f"{name} has no levels")
    if classes is not None:
        require(len(set(map(text_of, classes))) == len(classes), "a class repeats")
        require(len(classes) > 1, "there are fewer than two classes")


def check_profiles(schema: Schema, profiles: Mapping[str, Profile], classes: int) -> None:
    for name, profile in profiles.items():
        require(name in schema.positions, f"there is a profile of {name!r}, which is no feature")
        feature, fault = schema.feature(name), f"the profile of {name!r} does not fit it"
        bins = len(profile.starts) if feature.is_ordered else feature.code_count
        require(len(profile.rows) == len(profile.means) == bins > 0, fault)
        require(min(profile.rows) >= 0 and {*map(len, profile.means)} == {max(classes, 1)}, fault)
        require(bool(profile.stretches) == feature.is_ordered, fault)
        for codes in (profile.starts, [end for stretch in profile.stretches for end in stretch]):
            within = [feature.low or 0.0, *codes, feature.high or 0.0]
            require(within == sorted(within), fault)


def check_trees(schema: Schema, trees: Sequence[Tree], classes: int) -> None:
    """`classes` is how many the nodes count: 0 if they hold a number."""
    features = schema.features
    ranges = np.array([(f.low, f.high) for f in features], dtype=float).reshape(-1, 2)
    categories = np.array([f.code_count for f in features], dtype=int)
    pooled = [at for at, feature in enumerate(features) if feature.has_pool]
    for tree in trees:
        _check_shape(tree, classes)
        _check_splits(tree, ranges, categories)
        _check_statistics(tree, classes)
        if pooled:
            asks = np.isin(tree.feature, pooled)
            routed = tree.route_count[asks] == categories[tree.feature[asks]]
            require(routed, "a value of a pooled feature has no branch")
            require(tree.child_count[asks] == 2, "a split on a pooled feature is not in two")
            require(not tree.blends, "a tree that blends has a pooled feature")


def check_scorecard(schema: Schema, card: Scorecard, classes: int) -> None:
    require(len(card.grown) > 0, "the scorecard has no tree")
    check_trees(schema, card.grown, classes)
    require(not any(tree.blends for tree in card.grown), "a tree of a scorecard blends")
    require([tree.child_count.max() <= 2 for tree in card.grown], "a split is not in two")
    splits = [
        (at, node)
        for at, tree in enumerate(card.grown)
        for node in np.flatnonzero(tree.child_count).tolist()
    ]
    require(sorted(card.order) == splits, "the order does not list each split once")
    for made, (at, node) in enumerate(card.order):
        above = at, card.grown[at].parent[node]
        require(node == 0 or above in card.order[:made], "a split comes before the one above it")
    require(0 <= card.splits < len(card.path) == len(splits) + 1, "the path has the wrong length")
    outputs = classes if classes > 2 else 1
    for size, entry in enumerate(card.path):
        require(len(entry.points) == size + card.leaves_at(size), "a node has no points")
        require(set(map(len, (entry.base, *entry.points))) == {outputs}, "a class has no points")
    if isinstance(card.scale, OddsScale):
        fits = card.scale.of_class in (0, 1) if classes == 2 else card.scale.of_class is None
        require(classes > 0 and fits, "the scale does not fit the classes")
    else:
        require(classes == 0, "the scale does not fit the classes")


def _check_shape(tree: Tree, classes: int) -> None:
    nodes, routes = len(tree), int(tree.route_count.sum(dtype=np.int64))
    shapes = {
        "route_category": (routes,),
        "route_branch": (routes,),
        "counts": (nodes, classes),
        **dict.fromkeys(("value", "observed"), (nodes, max(classes, 1))),
    }
    require(nodes > 0, "the tree has no nodes")
    for name, array in tree.arrays().items():
        require(array.shape == shapes.get(name, (nodes,)), f"{name} has the wrong size")
    require((tree.child_count == 0) | (tree.child_count > 1), "a split has under two branches")
    require(tree.child_count.sum(dtype=np.int64) == nodes - 1, "a child is out of range")
    require(tree.first_child > np.arange(nodes), "a node is its own ancestor (a cycle)")
    require(tree.route_count >= 0, "a count of categories is negative")


def _check_splits(tree: Tree, ranges: Floats, categories: Ints) -> None:
    """`ranges` is each feature's low and high, or NaN, and `categories` how many it has."""
    splits = tree.child_count > 0
    asked, threshold = tree.feature[splits], tree.threshold[splits]
    require((asked >= 0) & (asked < len(ranges)), "a feature index is out of range")
    missing = tree.missing_branch
    require((missing >= NO_BRANCH) & (missing < tree.child_count), "a branch is out of range")
    low, high = ranges[asked].T
    ranged = ~(np.isnan(low) | np.isnan(high))
    require(ranged != np.isnan(threshold), "a threshold does not fit its feature")
    require(ranged == (tree.route_count[splits] == 0), "categories do not fit their feature")
    require((tree.route_count == 0) & (tree.feature == -1) | splits, "a leaf asks a question")
    outside = (threshold < low) | (np.isfinite(threshold) & (threshold > high))
    require(~outside, "a threshold is outside its feature's range")
    asks_presence = np.isinf(tree.threshold) & splits
    require(missing[asks_presence] == 1, "a split on being present has no branch for missing")

    owner = np.repeat(np.arange(len(tree)), tree.route_count)
    known = categories[tree.feature[owner]]
    category, branch = tree.route_category, tree.route_branch
    require((category >= 0) & (category < known), "a category index is out of range")
    require((branch >= 0) & (branch < tree.child_count[owner]), "a branch is out of range")
    require((np.diff(category) > 0) | (np.diff(owner) > 0), "categories are out of order")


def _check_statistics(tree: Tree, classes: int) -> None:
    require((tree.samples > 0) & (tree.weight > 0), "a node has no training rows")
    require((tree.impurity >= 0) & (tree.gain >= 0), "an impurity or a gain is negative")
    if classes:
        require((tree.counts >= 0) & (tree.value >= 0), "a count or a probability is negative")
        require(np.abs(tree.value.sum(axis=1) - 1) < 1e-6, "probabilities do not sum to 1")


def require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(fault)
