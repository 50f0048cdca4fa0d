"""Models built by hand, for shapes and figures that training would not give on demand."""

import math
from typing import Any, NamedTuple

import numpy as np

from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.model.integrity import check_schema, check_trees
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.model.tree import NO_BRANCH, Tree


class Split(NamedTuple):
    """`by` is a threshold, or a list of categories per branch. A leaf is a tuple of counts."""

    feature: str
    by: Any
    children: list
    missing: int = NO_BRANCH


def number(name, low=0, high=100, has_missing=False):
    return Feature(name, "number", (), has_missing, float(low), float(high))


def category(name, *categories, has_missing=False):
    return Feature(name, "category", categories, has_missing)


def handmade(features, root, classes=("bad", "good"), policy=None, blends=False, shrinkage=0.0):
    """With `classes=None` it is a regression, whose leaves are (rows, mean)."""
    names = tuple(feature.name for feature in features)
    nodes = [root]
    for node in nodes:
        nodes += node.children if isinstance(node, Split) else []
    splits = [node if isinstance(node, Split) else Split("", [], []) for node in nodes]
    asked = [names.index(split.feature) if split.children else -1 for split in splits]
    questions = [_question(features[at], split) for at, split in zip(asked, splits, strict=True)]
    routes = [route for _, own in questions for route in own]

    sums = {}
    for node in reversed(nodes):
        if isinstance(node, Split):
            sums[id(node)] = sum(sums[id(child)] for child in node.children)
        else:
            sums[id(node)] = np.array(node if classes else (node[0], node[0] * node[1]), float)
    totals = np.array([sums[id(node)] for node in nodes])
    samples = totals.sum(axis=1) if classes else totals[:, 0]
    tree = Tree(
        child_count=[len(split.children) for split in splits],
        feature=asked,
        threshold=[threshold for threshold, _ in questions],
        missing_branch=[split.missing for split in splits],
        route_count=[len(own) for _, own in questions],
        route_category=[code for code, _ in routes],
        route_branch=[branch for _, branch in routes],
        gain=np.zeros(len(nodes)),
        impurity=np.full(len(nodes), 0.25),
        samples=samples,
        weight=samples,
        counts=totals if classes else totals[:, :0],
        value=(totals if classes else totals[:, 1:]) / samples[:, None],
        blends=blends,
    )
    columns = tuple(feature.name for feature in features if not feature.formula)
    schema, policy = Schema(tuple(features), columns), policy and Policy(**policy)
    model = Model(schema, "risk", classes, tree, {}, shrinkage=shrinkage, policy=policy)
    check_model(model)
    return model


def chain(depth, blends=False):
    """A tree that peels one value of x off at each level, the classes taking turns."""
    node = (1, 0)
    for level in reversed(range(depth)):
        node = Split("x", level + 0.5, [(0, 1) if level % 2 else (1, 0), node])
    features = [number("x", 0, depth, has_missing=blends)]
    return handmade(features, node, policy={"adverse_class": "bad"}, blends=blends)


def balanced(leaves, feature="x", start=0):
    """Splits that halve the whole numbers from `start`, the classes taking turns."""
    if leaves == 1:
        return (1, 2) if start % 2 else (2, 1)
    half = leaves // 2
    sides = [balanced(half, feature, start), balanced(leaves - half, feature, start + half)]
    return Split(feature, start + half - 0.5, sides)


def _question(feature, split):
    if not isinstance(split.by, list):
        return feature.encode(split.by), []
    groups = enumerate(split.by)
    return math.nan, sorted((feature.codes[label], at) for at, group in groups for label in group)


def check_model(model):
    """What loading checks of a single tree."""
    check_schema(model.schema, model.classes)
    check_trees(model.schema, [model.grown], len(model.classes or ()))
