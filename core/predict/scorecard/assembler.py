"""A scorecard's items as JSON, put together from what was prepared once for each leaf."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import chain, count, repeat
from operator import getitem
from typing import Any, NamedTuple

import orjson

from whytree.core.data.features import text_of
from whytree.core.model.answer import SLOT, Item, Step, category_step, template_of
from whytree.core.model.bins import Bins, FeatureBins
from whytree.core.model.model import Model
from whytree.core.predict.tree.traversal import Traversal


class Basis(NamedTuple):
    totals: tuple[int, ...]
    turns: int
    nodes: list[int]
    paths: list[list[Step]] | None
    """None where the items are left as a slot."""


class _Leaf(NamedTuple):
    """An item as JSON. A step on a long list of categories is a slot as a whole."""

    text: bytes
    slots: list[tuple[int, Step | None]]
    """For each slot: the position of its value, and any such step."""


class CardAssembler:
    def __init__(self, model: Model, bins: Bins, traversals: Sequence[Traversal]) -> None:
        self._base, self._points = model.scorecard.base, [tree.points for tree in bins.trees]
        self._ends = [(tree.end, tree.mask, tree.shifts) for tree in bins.trees]
        self._features = list(map(_quick_bins, bins.features))
        names = map(text_of, model.classes or ()) if self._base[1:] else ()
        self._outputs = {name: at for at, name in enumerate(names)}
        self._leaf: Callable[[int, int, int], _Leaf] = cache(
            partial(_leaf, model.schema.positions, self._points, traversals)
        )

    def locate(self, values: Sequence[Any]) -> tuple[tuple[int, ...], Basis] | None:
        turns = 0
        for position, if_missing, low, high, limits, by_bin in self._features:
            if (value := values[position]) is None:
                turns |= if_missing
            elif limits is not None and low <= value <= high:
                turns |= by_bin[bisect_left(limits, value)]
            elif limits is None and value in by_bin:
                turns |= by_bin[value]
            else:
                return None
        nodes = []
        for end, mask, splits in self._ends:
            if (node := end(turns & mask)) in splits:
                return None
            nodes.append(node)
        totals = tuple(map(sum, zip(self._base, *map(getitem, self._points, nodes), strict=True)))
        return totals, Basis(totals, turns, nodes, None)

    def fill(self, basis: Basis, values: Sequence[Any], shared: Mapping[str, Any]) -> bytes:
        shown = self._outputs[shared["points"]["of_class"]] if self._outputs else 0
        texts, slots = zip(*map(self._leaf, count(), basis.nodes, repeat(shown)), strict=True)
        filled = [
            orjson.dumps(category_step(step, values[at]) if step else values[at])
            for at, step in chain.from_iterable(slots)
        ]
        return b"[%b]" % (b",".join(texts) % tuple(filled))


def _quick_bins(own: FeatureBins) -> tuple[int, int, Any, Any, list[Any] | None, Any]:
    """A feature's turns for the values that bring no warning, in the form that costs least."""
    feature, start = own.feature, (own.position, own.missing.turns)
    if feature.low is None or feature.high is None:
        by_category = {name: own.of(name).turns for name in feature.categories}
        return *start, None, None, None, by_category
    low, high = feature.decode(feature.low), feature.decode(feature.high)
    return *start, low, high, own.limits, [each.turns for each in own.present]


def _leaf(
    positions: Mapping[str, int],
    points: Sequence[list[list[int]]],
    traversals: Sequence[Traversal],
    tree: int,
    node: int,
    output: int,
) -> _Leaf:
    steps = traversals[tree].path([None] * len(positions), node)
    slots = [(positions[step.feature], step if "others" in step else None) for step in steps]
    path = [SLOT if "others" in step else Step(step, value=SLOT) for step in steps]
    return _Leaf(template_of(Item(tree=tree, points=points[tree][node][output], path=path)), slots)
