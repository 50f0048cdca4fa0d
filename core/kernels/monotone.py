"""Settling the scores of a binary tree's nodes so that they keep monotone constraints.

Node B is *above* node A if a row at A can get to B by a change that may only raise its score.
Nodes are settled one at a time. Each starts at its parent's score, and moves toward its own until
it meets a node that is above or below it.

The invariant is that no node scores more than one above it. A child lies within its parent,
so the parent's score is always allowed. In a single tree this covers splits as well as leaves.
Every pruned tree is then monotone, and so is every shrunk one, as its scores are means along paths.
"""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.kernels.compiling import helper, inlined, kernel, record_type
from whytree.core.kernels.search.state import Struct

MISSING, UNSEEN, IN_RANGE = 1, 2, 4
UNORDERED = MISSING | UNSEEN
FIRST_CODE_BIT, CODE_BITS = 3, 60
"""The bits of a set of values: missing, new categories, a range of numbers, and each category.

Categories share a bit if there are many, which can only make two sets seem to overlap.
"""

VALUES = record_type(above=np.float64, up_to=np.float64, bits=np.int64)
ANY_VALUE = (-math.inf, math.inf, -1)


class Branches(NamedTuple):
    """A tree, with an entry for each node."""

    parent: Ints
    first_child: Ints
    child_count: Ints
    asked: Ints
    """The feature that its parent asks about."""
    values: Array
    """The `VALUES` that lead to it from its parent."""
    is_under: Flags
    """Whether its sibling is above it."""


class Settled(NamedTuple):
    scores: Floats
    is_split: Flags
    """Whether a node's children have scores yet."""
    extremes: Floats
    """[node] the greatest and the negated least score that its subtree has held."""
    region: Array
    """[feature] the `VALUES` of the node that is being settled."""
    stack: Ints


@kernel
def settle(tree: Branches, own: Floats, order: Ints, only_leaves: bool, state: Settled) -> None:
    """Move nodes toward their `own` scores in `order`, which has parents before their children."""
    _record(tree, state, np.int64(0), own[0])  # type: ignore[arg-type]
    for node in order:
        score = _furthest(tree, state, node, own[node], only_leaves)
        _record(tree, state, node, score)
        if tree.child_count[node] and not state.is_split[node]:
            _record(tree, state, tree.first_child[node], score)
            _record(tree, state, tree.first_child[node] + 1, score)
            state.is_split[node] = True


@helper
def _furthest(tree: Branches, state: Settled, node: int, aim: float, only_leaves: bool) -> float:
    """How far a node's score can go toward `aim`."""
    start = state.scores[node]
    # Scores are multiplied by `sign`, so that the nodes in the way are always the lower ones.
    sign, extreme = (1.0, 1) if aim > start else (-1.0, 0)
    reach, floor = sign * aim, sign * start
    _find_region(tree, node, state.region)
    ancestor = node
    while ancestor > 0 and reach > floor:
        sibling = 2 * tree.first_child[tree.parent[ancestor]] + 1 - ancestor
        feature = tree.asked[ancestor]
        is_in_the_way = tree.is_under[ancestor if sign > 0 else sibling]
        waiting = int(is_in_the_way and state.region[feature].bits & ~UNORDERED != 0)
        state.stack[0] = sibling
        while waiting and reach > floor:
            waiting -= 1
            other = state.stack[waiting]
            if -state.extremes[other, extreme] >= reach:
                continue
            values, asked = tree.values[other], tree.asked[other]
            if asked == feature:
                if values.bits & ~UNORDERED == 0:
                    continue
            elif not _overlap(values, state.region[asked]):
                continue
            if not (only_leaves and state.is_split[other]):
                reach = min(reach, sign * state.scores[other])
            if state.is_split[other]:
                state.stack[waiting] = tree.first_child[other]
                state.stack[waiting + 1] = tree.first_child[other] + 1
                waiting += 2
        ancestor = tree.parent[ancestor]
    return float(sign * max(reach, floor))


@inlined
def _find_region(tree: Branches, node: int, region: Array) -> None:
    for feature in range(len(region)):
        region[feature].above, region[feature].up_to, region[feature].bits = ANY_VALUE
    while node > 0:
        values, known = tree.values[node], region[tree.asked[node]]
        known.above, known.up_to = max(known.above, values.above), min(known.up_to, values.up_to)
        known.bits &= values.bits
        node = tree.parent[node]


@inlined
def _overlap(one: Struct, other: Struct) -> bool:
    shared = one.bits & other.bits
    in_range = max(one.above, other.above) < min(one.up_to, other.up_to)
    return bool(shared & UNORDERED != 0 or (shared != 0 and in_range))


@inlined
def _record(tree: Branches, state: Settled, node: int, score: float) -> None:
    state.scores[node] = score
    while node >= 0:
        state.extremes[node, 0] = max(state.extremes[node, 0], score)
        state.extremes[node, 1] = max(state.extremes[node, 1], -score)
        node = tree.parent[node]
