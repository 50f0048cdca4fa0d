"""From the kernels' nodes, in whatever order threads made them, to one breadth-first `Tree`."""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.schema import Schema
from whytree.core.kernels.growing import Growth
from whytree.core.kernels.records import NOWHERE, RAW, WEIGHTED
from whytree.core.learn.thresholds import thresholds_between
from whytree.core.model.tree import Tree, offsets


class Move(NamedTuple):
    """A node that one thread opened and another went on with."""

    giver: int
    index_there: int
    taker: int
    index_here: int


def harvest(schema: Schema, growths: list[Growth], moves: list[Move]) -> Tree:
    return tree_from(schema, *_pooled(growths, moves))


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


def _pooled(growths: list[Growth], moves: list[Move]) -> tuple[Array, Floats, Ints, Ints]:
    """All threads' nodes and routes end to end, and for each node the copy that was last grown."""
    sizes = [int(growth.progress["nodes"][0]) for growth in growths]
    route_sizes = [int(growth.progress["routes"][0]) for growth in growths]
    first_node, first_route = offsets(np.array(sizes)), offsets(np.array(route_sizes))
    for at, growth in enumerate(growths[1:], 1):
        children = growth.nodes["first_child"]
        children[children != NOWHERE] += first_node[at]
        growth.nodes["first_route"] += first_route[at]
    stands_for = np.arange(first_node[-1])
    for giver, there, taker, here in reversed(moves):
        stands_for[first_node[giver] + there] = stands_for[first_node[taker] + here]
    return (
        np.concatenate([g.nodes[:size] for g, size in zip(growths, sizes, strict=True)]),
        np.concatenate([g.classes[:size] for g, size in zip(growths, sizes, strict=True)]),
        np.concatenate([g.routes[:size] for g, size in zip(growths, route_sizes, strict=True)]),
        stands_for,
    )


def stretches(starts: Ints, sizes: Ints) -> Ints:
    """Ranges end to end: the starts [7, 2] with the sizes [2, 3] give [7, 8, 2, 3, 4]."""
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
