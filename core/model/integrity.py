"""What must hold of a model for every walk to end, in bounds, at a sensible answer."""

from typing import Any

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import Feature, text_of
from whytree.core.model.model import Model
from whytree.core.model.tree import NO_BRANCH, Tree


def check_model(model: Model) -> None:
    """Raise a ValueError that names the first thing wrong."""
    features = model.schema.features
    _require(len(model.schema.positions) == len(features), "two features share a name")
    _require(set(model.schema.positions) <= set(model.schema.columns), "a feature has no column")
    for feature in features:
        _check_feature(feature)
    classes = len(model.classes or ())
    _require(len({text_of(label) for label in model.classes or ()}) == classes, "a class repeats")
    _require(model.classes is None or classes > 1, "there are fewer than two classes")
    if ensemble := model.ensemble:
        trees, is_boosting = ensemble.trees, ensemble.kind == "boosting"
        scores = 1 if is_boosting and classes == 2 else max(classes, 1)
        _require(len(trees) > 0 and len(ensemble.start) == scores, "trees or scores are lacking")
        _require(not any(tree.blends for tree in trees), "a tree of an ensemble blends")
        classes = 0 if is_boosting else classes
    else:
        trees = (model.grown,)
        _require(all(0 <= node < len(trees[0]) for node in model.cuts), "a cut is out of range")
        _require(model.shrinkage >= 0, "the shrinkage is negative")
    ranges = np.array([(f.low, f.high) for f in features], dtype=float).reshape(-1, 2)
    categories = np.array([len(f.categories) for f in features], dtype=int)
    for tree in trees:
        _check_shape(tree, classes)
        _check_splits(tree, ranges, categories)
        _check_statistics(tree, classes)


def _check_feature(feature: Feature) -> None:
    name = repr(feature.name)
    _require(len(feature.codes) == len(feature.categories), f"a category of {name} repeats")
    for bound in (feature.low, feature.high):
        if bound is not None:
            _require(feature.is_ordered, f"{name} is not ordered, yet has a range")
            feature.decode(bound)


def _check_shape(tree: Tree, classes: int) -> None:
    nodes, routes = len(tree), int(tree.route_count.sum(dtype=np.int64))
    shapes = {
        "route_category": (routes,),
        "route_branch": (routes,),
        "counts": (nodes, classes),
        "value": (nodes, max(classes, 1)),
    }
    _require(nodes > 0, "the tree has no nodes")
    for name, array in tree.arrays().items():
        _require(array.shape == shapes.get(name, (nodes,)), f"{name} has the wrong size")
    _require((tree.child_count == 0) | (tree.child_count > 1), "a split has under two branches")
    _require(tree.child_count.sum(dtype=np.int64) == nodes - 1, "a child is out of range")
    _require(tree.first_child > np.arange(nodes), "a node is its own ancestor (a cycle)")
    _require(tree.route_count >= 0, "a count of categories is negative")


def _check_splits(tree: Tree, ranges: Floats, categories: Ints) -> None:
    """`ranges` is each feature's low and high, or NaN, and `categories` how many it has."""
    splits = tree.child_count > 0
    asked, threshold = tree.feature[splits], tree.threshold[splits]
    _require((asked >= 0) & (asked < len(ranges)), "a feature index is out of range")
    missing = tree.missing_branch
    _require((missing >= NO_BRANCH) & (missing < tree.child_count), "a branch is out of range")
    low, high = ranges[asked].T
    ranged = ~(np.isnan(low) | np.isnan(high))
    _require(ranged != np.isnan(threshold), "a threshold does not fit its feature")
    _require(ranged == (tree.route_count[splits] == 0), "categories do not fit their feature")
    _require((tree.route_count == 0) & (tree.feature == -1) | splits, "a leaf asks a question")
    outside = (threshold < low) | (np.isfinite(threshold) & (threshold > high))
    _require(~outside, "a threshold is outside its feature's range")
    asks_presence = np.isinf(tree.threshold) & splits
    _require(missing[asks_presence] == 1, "a split on being present has no branch for missing")

    owner = np.repeat(np.arange(len(tree)), tree.route_count)
    known = categories[tree.feature[owner]]
    category, branch = tree.route_category, tree.route_branch
    _require((category >= 0) & (category < known), "a category index is out of range")
    _require((branch >= 0) & (branch < tree.child_count[owner]), "a branch is out of range")
    _require((np.diff(category) > 0) | (np.diff(owner) > 0), "categories are out of order")


def _check_statistics(tree: Tree, classes: int) -> None:
    _require((tree.samples > 0) & (tree.weight > 0), "a node has no training rows")
    _require((tree.impurity >= 0) & (tree.gain >= 0), "an impurity or a gain is negative")
    if classes:
        _require((tree.counts >= 0) & (tree.value >= 0), "a count or a probability is negative")
        _require(np.abs(tree.value.sum(axis=1) - 1) < 1e-6, "probabilities do not sum to 1")


def _require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(fault)
