"""The one tree type: flat, immutable arrays with an entry per node."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints

NO_BRANCH = -1


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered breadth first, so `child_count` alone gives the shape.

    A split on an ordered feature sends `value <= threshold` down branch 0 and the rest down
    branch 1; a threshold of infinity asks only whether the value is present. A split on categories
    has a threshold of NaN and lists its routes. Either may give missing values a branch, shared
    or their own. A value with no matching branch stops at that node.
    """

    child_count: Ints
    feature: Ints
    """A position in the schema; -1 at a leaf."""
    threshold: Floats
    missing_branch: Ints
    route_count: Ints
    route_category: Ints
    """Every node's categories, end to end, rising within a node."""
    route_branch: Ints
    gain: Floats
    """The node's impurity less the weighted mean of its children's; exactly 0 if there is none."""
    impurity: Floats
    samples: Floats
    """Training rows. Fractional under C4.5."""
    weight: Floats
    counts: Floats
    """[node, class] training rows, unweighted. No columns for a regression."""
    value: Floats
    """[node, class] shares of the weight, or [node, 1] the weighted mean."""
    blends: bool = False
    """Whether a missing value goes down every branch in proportion, as in C4.5."""
    observed: Floats | None = None
    """The rows' own values, if monotone constraints have moved any of `value`."""
    kind: ClassVar[str] = "tree"

    def __post_init__(self) -> None:
        own = vars(self)
        for name, dtype in _TYPES.items():
            if own[name] is not None:
                own[name] = np.array(own[name], dtype, order="C")
                own[name].setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in fields(self))

    def __len__(self) -> int:
        return len(self.child_count)

    def arrays(self) -> dict[str, Any]:
        return {name: array for name in _TYPES if (array := getattr(self, name)) is not None}

    @property
    def raw_value(self) -> Floats:
        """`value` as the training rows have it, whatever the constraints."""
        return self.value if self.observed is None else self.observed

    @cached_property
    def first_child(self) -> Ints:
        return 1 + offsets(self.child_count)[:-1]

    @cached_property
    def first_route(self) -> Ints:
        """One entry more than there are nodes, so that each node's routes end at the next's."""
        return offsets(self.route_count)

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent; -1 for the root."""
        return np.concatenate([[-1], np.repeat(np.arange(len(self)), self.child_count)])

    @cached_property
    def heavier_branch(self) -> Ints:
        """Each split's branch with the most training weight, the first if tied; -1 at a leaf."""
        splits, branches = np.flatnonzero(self.child_count), np.full(len(self), NO_BRANCH, np.int32)
        branches[splits] = heaviest(self.weight[1:], self.child_count[splits])
        return branches

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth, from the root down."""
        levels = [slice(0, 1)]
        while (start := levels[-1].stop) < len(self):
            levels.append(slice(start, int(self.first_child[start])))
        return levels

    @property
    def depth(self) -> int:
        return len(self.levels) - 1

    @property
    def leaves(self) -> int:
        return int(np.count_nonzero(self.child_count == 0))

    @property
    def weighted_gain(self) -> Floats:
        """What each split takes off the whole tree's impurity."""
        return np.asarray(self.gain * self.weight / self.weight[0])

    def children(self, node: int) -> range:
        first = int(self.first_child[node])
        return range(first, first + int(self.child_count[node]))

    def routes(self, node: int) -> dict[int, int]:
        """A node's branch for each category code that it saw."""
        span = slice(self.first_route[node], self.first_route[node + 1])
        codes, branches = self.route_category[span].tolist(), self.route_branch[span].tolist()
        return dict(zip(codes, branches, strict=True))

    def lineage(self, node: int) -> list[int]:
        """The nodes from the root down to `node`."""
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parent[nodes[-1]]))
        return nodes[::-1]

    def survivors(self, cuts: Flags) -> Ints:
        """The nodes that remain when those marked in `cuts` become leaves."""
        kept = np.ones(len(self), dtype=bool)
        for level in self.levels[1:]:
            parents = self.parent[level]
            kept[level] = kept[parents] & ~cuts[parents]
        return np.flatnonzero(kept)

    def cut(self, cuts: Flags) -> Self:
        """The subtree in which the nodes marked in `cuts` are leaves."""
        nodes = self.survivors(cuts)
        splits = np.zeros(len(self), dtype=bool)
        splits[nodes] = ~cuts[nodes]
        routes = np.repeat(splits, self.route_count)
        arrays = {
            name: array[routes if name in _PER_ROUTE else nodes]
            for name, array in self.arrays().items()
        }
        for name, at_a_leaf in AT_A_LEAF.items():
            arrays[name][cuts[nodes]] = at_a_leaf
        return type(self)(**arrays, blends=self.blends)

    def shrunk(self, strength: float) -> Floats:
        """Each node's value under hierarchical shrinkage (Agarwal et al. 2022).

        Every step from a parent to a child is divided by `1 + strength / samples(parent)`.
        """
        return self.value if strength == 0 else self.shrunk_by_each(np.array([strength]))[:, 0]

    def shrunk_by_each(self, strengths: Floats) -> Floats:
        """`shrunk` for several strengths at once, as [node, strength, class]."""
        parents = np.maximum(self.parent, 0)
        damping = 1 + strengths / self.samples[parents, None]
        values: Floats = (self.value - self.value[parents])[:, None, :] / damping[:, :, None]
        values[0] = self.value[0]
        for level in self.levels[1:]:
            values[level] += values[parents[level]]
        return values.clip(0.0, 1.0) if self.counts.shape[1] else values


AT_A_LEAF = {
    "child_count": 0,
    "feature": -1,
    "threshold": np.nan,
    "missing_branch": NO_BRANCH,
    "route_count": 0,
    "gain": 0.0,
}
_PER_ROUTE = ("route_category", "route_branch")
_WHOLE_NUMBERS = ("child_count", "feature", "missing_branch", "route_count", *_PER_ROUTE)
_TYPES = {
    each.name: np.dtype(np.int32 if each.name in _WHOLE_NUMBERS else np.float64)
    for each in fields(Tree)
    if each.name != "blends"
}


def asked_features(trees: Sequence[Tree]) -> list[int]:
    """The positions of the features that any split asks about, in order."""
    asked = np.concatenate([tree.feature for tree in trees])
    return list(np.unique(asked[asked >= 0]).tolist())


def gain_shares(trees: Sequence[Tree], features: int) -> Floats:
    """Each feature's share of the impurity that the trees remove."""
    gains = np.zeros(features)
    for tree in trees:
        splits = tree.child_count > 0
        gains += np.bincount(tree.feature[splits], tree.weighted_gain[splits], features)
    return np.asarray(gains / (gains.sum() or 1.0))


def heaviest(weights: Floats, sizes: Ints) -> Ints:
    """The place of the first greatest weight in each of several blocks laid end to end."""
    starts = offsets(sizes)[:-1]
    greatest = np.flatnonzero(weights == np.maximum.reduceat(weights, starts).repeat(sizes))
    return np.asarray(greatest[np.searchsorted(greatest, starts)] - starts)


def offsets(sizes: Ints) -> Ints:
    """Where each of several blocks laid end to end begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
