"""A scorecard's bins: for each feature, the sets of values that no split tells apart.

A bin knows which way its values turn at each split on its feature. Those turns are two bits for
each split in one integer, so a row's turns at every split are the OR of its bins' turns, and where
it ends in a tree is a look-up.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from whytree.core.data.features import Feature, Label
from whytree.core.data.schema import Schema
from whytree.core.model.regions import Span
from whytree.core.model.tree import NO_BRANCH, Tree, asked_features

_STOP = 0b11  # a turn is a branch, 0 or 1, or this for a value that has none
_MOST_REMEMBERED = 512


class Bin(NamedTuple):
    span: Span
    turns: int
    codes: Sequence[int] = ()
    """Of its categories."""


class _Split(NamedTuple):
    shift: int
    """Where its turn is in the integer."""
    limit: Any
    """Its threshold as a clean value. None if every value that is present goes one way."""
    routes: Mapping[int, int]
    missing_branch: int

    def turn(self, branch: int) -> int:
        return (_STOP if branch == NO_BRANCH else branch) << self.shift


class FeatureBins:
    """`present` is in rising order for a number or a date."""

    def __init__(self, feature: Feature, position: int, splits: Sequence[_Split]) -> None:
        self.feature, self.position = feature, position
        self.mask = sum(_STOP << split.shift for split in splits)
        missing = sum(split.turn(split.missing_branch) for split in splits)
        self.missing = Bin(Span(feature.name, present=False), missing)
        self.limits = sorted({split.limit for split in splits} - {None})
        self.present = (
            _ranges(feature, splits, self.limits)
            if feature.is_ordered
            else _groups(feature, splits)
        )
        self.by_category: dict[Label, Bin] = {
            category: each for each in self.present for category in each.span.categories or ()
        }
        pools = (each for each in self.present if each.span.categories is None)
        self._others = next(pools, Bin(Span(feature.name, categories=()), self.mask))

    def of(self, value: Any) -> Bin:
        """A category that training never saw gets the pool's bin, or else one with no branches."""
        if value is None:
            return self.missing
        if self.feature.is_ordered:
            return self.present[bisect_left(self.limits, value)]
        return self.by_category.get(value, self._others)


class TreeTurns:
    """One tree, as a function of a row's turns."""

    def __init__(self, tree: Tree, shifts: Mapping[int, int]) -> None:
        self.tree, self.shifts = tree, shifts
        self.mask = sum(_STOP << shift for shift in shifts.values())
        self.points: list[list[int]] = tree.value.astype(np.int64).tolist()
        """[node, output]"""
        walk = partial(_end, shifts, tree.first_child.tolist())
        self.end: Callable[[int], int] = lru_cache(_MOST_REMEMBERED)(walk)
        """The node where a row ends, from its turns within `mask`. At a split, it had no branch."""

    def branches(self, node: int, turns: int) -> list[int]:
        """The child that these turns lead to, if any."""
        turn = turns >> self.shifts[node] & _STOP
        return [] if turn == _STOP else [int(self.tree.first_child[node]) + turn]


class Bins:
    def __init__(self, schema: Schema, trees: Sequence[Tree]) -> None:
        splits: dict[int, list[_Split]] = {at: [] for at in asked_features(trees)}
        self.trees: list[TreeTurns] = []
        shift = 0
        for tree in trees:
            shifts = {}
            for node in np.flatnonzero(tree.child_count).tolist():
                position, threshold = int(tree.feature[node]), float(tree.threshold[node])
                limit = (
                    schema.features[position].decode(threshold) if np.isfinite(threshold) else None
                )
                split = _Split(shift, limit, tree.routes(node), int(tree.missing_branch[node]))
                splits[position].append(split)
                shifts[node], shift = shift, shift + _STOP.bit_length()
            self.trees.append(TreeTurns(tree, shifts))
        self.features = [FeatureBins(schema.features[at], at, own) for at, own in splits.items()]

    def turns(self, values: Sequence[Any]) -> int:
        return sum(each.of(values[each.position]).turns for each in self.features)

    def asking(self, feature: FeatureBins) -> list[TreeTurns]:
        return [tree for tree in self.trees if tree.mask & feature.mask]


def points_of(trees: Sequence[TreeTurns], turns: int) -> list[int] | None:
    """What these trees add up to, for each output. None if the row finds no branch in one."""
    found = []
    for tree in trees:
        if (node := tree.end(turns & tree.mask)) in tree.shifts:
            return None
        found.append(tree.points[node])
    return list(map(sum, zip(*found, strict=True)))


def _end(shifts: Mapping[int, int], first_child: Sequence[int], turns: int) -> int:
    node = 0
    while node in shifts and (turn := turns >> shifts[node] & _STOP) != _STOP:
        node = first_child[node] + turn
    return node


def _ranges(feature: Feature, splits: Sequence[_Split], limits: Sequence[Any]) -> list[Bin]:
    return [
        Bin(
            Span(feature.name, above, up_to, missing=False),
            sum(s.turn(1) for s in splits if None not in (above, s.limit) and above >= s.limit),
        )
        for above, up_to in zip([None, *limits], [*limits, None], strict=True)
    ]


def _groups(feature: Feature, splits: Sequence[_Split]) -> list[Bin]:
    """The bin that holds a pool lists what it leaves out, since it takes any new value too."""
    groups: dict[int, list[int]] = {}
    pool, names = int(feature.unknown_code), feature.categories
    for code in range(feature.code_count):
        turns = sum(s.turn(s.routes.get(code, s.routes.get(pool, NO_BRANCH))) for s in splits)
        groups.setdefault(turns, []).append(code)
    bins = []
    for turns, codes in groups.items():
        span = Span(feature.name, missing=False)
        if pool in codes:
            others = sorted(set(range(len(names))).difference(codes))
            span = span._replace(excluded=tuple(names[code] for code in others))
        else:
            span = span._replace(categories=tuple(names[code] for code in codes))
        bins.append(Bin(span, turns, codes))
    return bins
