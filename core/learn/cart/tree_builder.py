"""The tree builder: from the kernels' nodes, in any order, to a breadth-first `Tree`."""

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.schema import Schema
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED
from whytree.core.kernels.thresholds import thresholds_between
from whytree.core.model.tree import Tree, offsets


def tree_from(
    schema: Schema, nodes: Array, classes: Floats, routes: Ints, stands_for: Ints | None = None
) -> Tree:
    stands_for = np.arange(len(nodes)) if stands_for is None else stands_for
    order = breadth_first(nodes["first_child"], stands_for)
    nodes, classes = nodes.take(order), classes[order]

    splits = nodes["first_child"] != NOWHERE
    route_count = np.where(splits, nodes["route_count"], 0)
    routes = routes[stretches(nodes["first_route"], route_count)]
    weight = nodes["weight"]
    shares = classes[:, WEIGHTED] / weight[:, None]
    return Tree(
        child_count=2 * splits,
        feature=np.where(splits, nodes["feature"], NOWHERE),
        threshold=thresholds_of(schema, nodes),
        missing_branch=np.where(splits, nodes["missing_branch"], NOWHERE),
        route_count=route_count,
        route_category=routes[:, 0],
        route_branch=routes[:, 1],
        gain=np.where(splits, nodes["gain"] / weight, 0.0),
        impurity=nodes["impurity"],
        samples=nodes["stop"] - nodes["start"],
        weight=weight,
        counts=classes[:, RAW],
        value=shares if shares.shape[1] else nodes["mean"][:, None],
    )


def stretches(starts: Ints, sizes: Ints) -> Ints:
    """Concatenated ranges: the starts [7, 2] with the sizes [2, 3] give [7, 8, 2, 3, 4]."""
    shifts = np.repeat(starts - offsets(sizes)[:-1], sizes)
    return shifts + np.arange(len(shifts))


def breadth_first(first_child: Ints, stands_for: Ints) -> Ints:
    """The nodes under node 0, level by level, each replaced by the copy that `stands_for` it."""
    levels: list[Ints] = [np.zeros(1, np.int64)]
    while len(levels[-1]):
        firsts = first_child[levels[-1]]
        levels.append(stands_for[(firsts[firsts != NOWHERE, None] + (0, 1)).ravel()])
    return np.concatenate(levels)


def thresholds_of(schema: Schema, nodes: Array) -> Floats:
    """Each node's threshold, as `Tree` stores it."""
    ordered = (nodes["first_child"] != NOWHERE) & (nodes["route_count"] == 0)
    thresholds = np.where(ordered, np.inf, np.nan)
    cuts = ordered & (nodes["high"] < np.inf)
    sides = nodes["feature"][cuts], nodes["low"][cuts], nodes["high"][cuts]
    thresholds[cuts] = thresholds_between(schema, *sides)
    return thresholds
