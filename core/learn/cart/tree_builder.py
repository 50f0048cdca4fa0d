"""The tree builder: from the kernels' nodes, in any order, to a breadth-first `Tree`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.schema import Schema
from whytree.core.kernels.search.state import NODE, NOWHERE, RAW, WEIGHTED
from whytree.core.kernels.thresholds import thresholds_between
from whytree.core.learn.pooling import every_route
from whytree.core.model.tree import Tree, offsets

_NODE_BYTES = np.dtype((np.void, NODE.itemsize))  # numpy copies records a field at a time
_ROOT = np.zeros(1, np.int64)


class Grown(NamedTuple):
    """What a kernel grew."""

    nodes: Array
    classes: Floats
    routes: Ints

    def copy(self) -> "Grown":
        nodes = self.nodes.view(_NODE_BYTES).copy().view(NODE)
        return Grown(nodes, self.classes.copy(), self.routes.copy())


def joined(parts: Sequence[Grown]) -> tuple[Grown, Ints]:
    """The parts end to end, renumbered, and where each one's nodes begin."""
    nodes = np.concatenate([part.nodes.view(_NODE_BYTES) for part in parts]).view(NODE)
    sizes = np.array([len(part.nodes) for part in parts])
    first_node, first_route = offsets(sizes), offsets(np.array([len(p.routes) for p in parts]))
    nodes["first_child"] += first_node[:-1].repeat(sizes) * (nodes["first_child"] != NOWHERE)
    nodes["first_route"] += first_route[:-1].repeat(sizes)
    classes = np.concatenate([part.classes for part in parts])
    return Grown(nodes, classes, np.concatenate([part.routes for part in parts])), first_node


def tree_from(schema: Schema, grown: Grown, stands_for: Ints) -> Tree:
    return Tree(**_arrays(schema, grown, breadth_first(grown.nodes["first_child"], stands_for)))


def trees_from(
    schema: Schema, parts: Sequence[Grown], finish: Callable[[Grown], Grown] | None = None
) -> list[Tree]:
    """An ensemble's trees. They are built together, since most are too small to pay for numpy."""
    grown, first_node = joined(parts)
    order = breadth_first(grown.nodes["first_child"], np.arange(first_node[-1]), first_node[:-1])
    owner = np.arange(len(parts), dtype=np.min_scalar_type(len(parts))).repeat(np.diff(first_node))
    order = order[np.argsort(owner[order], stable=True)]
    arrays = _arrays(schema, finish(grown) if finish else grown, order)
    left, weight = grown.nodes["first_child"][order], grown.nodes["weight"]
    heavier = (weight[left + 1] > weight[left]).astype(np.int32)
    arrays |= every_route(schema, arrays, heavier, only_pooled=True)
    categories, branches = arrays.pop("route_category"), arrays.pop("route_branch")
    first_route = offsets(arrays["route_count"])[first_node].tolist()
    return [
        Tree(
            route_category=categories[first:last],
            route_branch=branches[first:last],
            **{name: array[start:stop] for name, array in arrays.items()},
        )
        for (start, first), (stop, last) in pairwise(
            zip(first_node.tolist(), first_route, strict=True)
        )
    ]


def _arrays(schema: Schema, grown: Grown, order: Ints) -> dict[str, Any]:
    """The fields of a `Tree` with these nodes."""
    nodes, classes = grown.nodes.take(order), grown.classes.take(order, axis=0)
    splits = nodes["first_child"] != NOWHERE
    route_count = np.where(splits, nodes["route_count"], 0)
    routes = grown.routes.take(concatenated_ranges(nodes["first_route"], route_count), axis=0)
    weight = nodes["weight"]
    shares = classes[:, WEIGHTED] / weight[:, None]
    return {
        "child_count": 2 * splits,
        "feature": np.where(splits, nodes["feature"], NOWHERE),
        "threshold": thresholds_of(schema, nodes),
        "missing_branch": np.where(splits, nodes["missing_branch"], NOWHERE),
        "route_count": route_count,
        "route_category": routes[:, 0],
        "route_branch": routes[:, 1],
        "gain": np.where(splits, nodes["gain"] / weight, 0.0),
        "impurity": nodes["impurity"],
        "samples": nodes["stop"] - nodes["start"],
        "weight": weight,
        "counts": classes[:, RAW],
        "value": shares if shares.shape[1] else nodes["mean"][:, None],
    }


def concatenated_ranges(starts: Ints, sizes: Ints) -> Ints:
    """Concatenated ranges: the starts [7, 2] with the sizes [2, 3] give [7, 8, 2, 3, 4]."""
    shifts = np.repeat(starts - offsets(sizes)[:-1], sizes)
    return shifts + np.arange(len(shifts))


def breadth_first(first_child: Ints, stands_for: Ints, roots: Ints = _ROOT) -> Ints:
    """The nodes under the roots, level by level, each replaced by the copy that `stands_for` it."""
    levels = [roots]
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
