"""Exact TreeSHAP: the Shapley values of a tree whose absent features follow its training rows.

On the way to a leaf, let `share` be the part of the training weight that the splits on one feature
let through, and `passes` be 1 if the row passes them all and else 0. With

    factor(t) = share * (1 - t) + passes * t

the leaf adds to that feature's Shapley value

    leaf value * (passes - share) * integral from 0 to 1 of the other features' factors, multiplied.

The integrand is a polynomial, so Gauss-Legendre points give the integral exactly, and leaves can
be summed from the bottom up: the time is linear in the nodes. A split that asks about a feature
again takes back what the earlier split counted for the leaves below it.
"""

from typing import NamedTuple

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.compiling import inlined, kernel
from whytree.core.kernels.predict.ensembles import Forest
from whytree.core.kernels.predict.traversal import Splits, branch_of


class Edges(NamedTuple):
    """An item for the edge into each node. A root's stands for no split at all."""

    parent: Ints
    earlier: Ints
    """The nearest edge above that asks about the same feature, or else the root."""
    share: Floats
    points: Floats
    point_weights: Floats


@kernel
def add_shapley_values(
    splits: Splits,
    forest: Forest,
    edges: Edges,
    row: Floats,
    output: int,
    effects: Floats,
    passes: Floats,
    products: Floats,
    inverses: Floats,
) -> None:
    """The last three are scratch space for the largest tree: [node], and twice [node, point].

    `inverses` holds 1 / factor, since divisions would take most of the time.
    """
    for tree in range(len(forest.outputs)):
        root, stop = forest.roots[tree], forest.roots[tree + 1]
        slot = output - forest.outputs[tree]
        if 0 <= slot < forest.values.shape[1]:
            _multiply_down(splits, edges, row, root, stop, passes, products, inverses)
            for node in range(root, stop):
                is_leaf = splits.first_child[node] == node
                for point in range(len(edges.points)):
                    products[node - root, point] *= forest.values[node, slot] if is_leaf else 0.0
            _sum_up(splits, edges, root, stop, passes, products, inverses, effects)


@inlined
def _multiply_down(
    splits: Splits,
    edges: Edges,
    row: Floats,
    root: int,
    stop: int,
    passes: Floats,
    products: Floats,
    inverses: Floats,
) -> None:
    passes[0] = 1.0
    for point in range(len(edges.points)):
        products[0, point] = inverses[0, point] = 1.0
    for node in range(root + 1, stop):
        parent, earlier = edges.parent[node], edges.earlier[node]
        passed, share = passes[earlier - root], edges.share[node]
        taken = splits.first_child[parent] + branch_of(splits, parent, row[splits.feature[parent]])
        passing = passes[node - root] = passed * (taken == node)
        own, above = products[node - root], products[parent - root]
        now, before = inverses[node - root], inverses[earlier - root]
        for point, t in enumerate(edges.points):
            factor = share * (1 - t) + passing * t
            own[point], now[point] = above[point] * factor * before[point], 1 / factor


@inlined
def _sum_up(
    splits: Splits,
    edges: Edges,
    root: int,
    stop: int,
    passes: Floats,
    products: Floats,
    inverses: Floats,
    effects: Floats,
) -> None:
    for node in range(stop - 1, root, -1):
        parent, earlier = edges.parent[node], edges.earlier[node]
        passed, had_share, share = passes[earlier - root], edges.share[earlier], edges.share[node]
        passing, effect = passes[node - root], 0.0
        own, above = products[node - root], products[parent - root]
        now, before = inverses[node - root], inverses[earlier - root]
        for point, weight in enumerate(edges.point_weights):
            above[point] += own[point]
            change = (passing - share) * now[point] - (passed - had_share) * before[point]
            effect += weight * own[point] * change
        effects[splits.feature[parent]] += effect
