"""Proving from its regions that a tree keeps its monotone constraints, or finding where it fails.

Two rows that differ in one feature part ways at a split on that feature. So it is enough to follow
every pair of branches of such splits, for as long as some row can still fit both.
"""

from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.model.monotone import Directions
from whytree.core.model.regions import Region, Span, branch_spans, clauses, narrowed
from whytree.core.model.tree import NO_BRANCH, Tree

_ROUNDING_OF_A_SUM = 1e-12


class Violation(NamedTuple):
    """A row that ends at node `lower` ends at `higher` once its `feature` rises."""

    feature: str
    lower: int
    higher: int
    lower_value: float
    higher_value: float
    where: Region
    """The other features' values for which that happens."""

    @property
    def text(self) -> str:
        verb = "raises" if self.higher_value > self.lower_value else "lowers"
        where = f", where {' and '.join(clauses(self.where))}" if self.where else ""
        return (
            f"A higher {self.feature} {verb} the score from {self.lower_value:.6g} at node "
            f"{self.lower} to {self.higher_value:.6g} at node {self.higher}{where}."
        )


class _Place(NamedTuple):
    """How far one of the two rows has got."""

    node: int
    has_ended: bool
    span: Span
    """Its possible values of the constrained feature."""


def find_violation(
    schema: Schema, tree: Tree, values: Floats, directions: Directions, in_ensemble: bool = False
) -> Violation | None:
    """A pair of nodes whose `values` break a constraint. None proves that no two rows can.

    A row with no matching branch stops at that split, or `in_ensemble` takes the heavier branch.
    """
    if tree.blends:
        raise ValueError("a tree that blends has no regions to prove")
    slack = _ROUNDING_OF_A_SUM if len(directions.outputs) > 1 else 0.0
    proof = _Proof(schema, tree, directions.scores(values), in_ensemble, slack)
    return next(proof.violations(directions.signs), None)


class _Proof:
    def __init__(
        self, schema: Schema, tree: Tree, scores: Floats, in_ensemble: bool, slack: float
    ) -> None:
        self._slack = slack
        self._schema, self._tree, self._scores = schema, tree, scores.tolist()
        self._ways = [_ways_on(schema, tree, node, in_ensemble) for node in range(len(tree))]
        least, most = scores.copy(), scores.copy()
        for level in tree.levels[:0:-1]:
            np.minimum.at(least, tree.parent[level], least[level])
            np.maximum.at(most, tree.parent[level], most[level])
        self._ranges = list(zip(least.tolist(), most.tolist(), strict=True))

    def violations(self, signs: tuple[int, ...]) -> Iterator[Violation]:
        pending: list[tuple[int, Region]] = [(0, {})] if self._ways[0] else []
        while pending:
            node, region = pending.pop()
            position = self._tree.feature[node]
            feature, places = self._schema.features[position], []
            for span, child, has_ended in self._ways[node]:
                inside = narrowed(region, span)
                if _is_possible(inside[feature.name]):
                    places.append(_Place(child, has_ended, inside[feature.name]))
                    pending += [] if has_ended else [(child, inside)]
            if signs[position]:
                others = {name: span for name, span in region.items() if name != feature.name}
                for low, high in permutations(places, 2):
                    yield from self._between(feature, signs[position], low, high, others)

    def _between(
        self, feature: Feature, sign: int, low: _Place, high: _Place, others: Region
    ) -> Iterator[Violation]:
        pending = [(low, high, others)]
        while pending:
            low, high, others = pending.pop()
            lesser, greater = (low, high)[::sign]
            if self._range(lesser)[1] <= self._range(greater)[0] + self._slack:
                continue
            if not _can_precede(feature, low.span, high.span):
                continue
            if low.has_ended and high.has_ended:
                scores = self._scores[low.node], self._scores[high.node]
                yield Violation(feature.name, low.node, high.node, *scores, others)
            elif low.has_ended:
                pending += [(low, on, inside) for on, inside in self._steps(high, others)]
            else:
                pending += [(on, high, inside) for on, inside in self._steps(low, others)]

    def _steps(self, place: _Place, others: Region) -> Iterator[tuple[_Place, Region]]:
        for span, child, has_ended in self._ways[place.node]:
            if span.feature == place.span.feature:
                yield _Place(child, has_ended, place.span & span), others
            elif _is_possible((inside := narrowed(others, span))[span.feature]):
                yield _Place(child, has_ended, place.span), inside

    def _range(self, place: _Place) -> tuple[float, float]:
        """The least and the greatest score that the row can still get."""
        own = self._scores[place.node]
        return (own, own) if place.has_ended else self._ranges[place.node]


def _ways_on(
    schema: Schema, tree: Tree, node: int, in_ensemble: bool
) -> list[tuple[Span, int, bool]]:
    """Each set of values at a node, the node that it leads to, and whether the row ends there."""
    if not tree.child_count[node]:
        return []
    spans, feature = branch_spans(schema, tree, node), schema.features[tree.feature[node]]
    ways = [(span, child, not tree.child_count[child]) for child, span in spans.items()]
    routes, missing = tree.routes(node), bool(tree.missing_branch[node] == NO_BRANCH)
    routes_all = feature.is_ordered or feature.has_pool
    if not in_ensemble:
        nothing = Span(feature.name, present=False, missing=missing)
        return [*ways, (nothing if routes_all else _all_but(feature, routes, missing), node, True)]
    heavier = int(tree.heavier_branch[node])
    span, child, has_ended = ways[heavier]
    span = span._replace(missing=span.missing or missing)
    if not routes_all:
        elsewhere = [code for code, branch in routes.items() if branch != heavier]
        span = _all_but(feature, elsewhere, span.missing)
    ways[heavier] = span, child, has_ended
    return ways


def _all_but(feature: Feature, codes: Iterable[int], missing: bool) -> Span:
    possible = feature.categories if feature.kind == "boolean" else None
    excluded = tuple(feature.categories[code] for code in codes)
    return Span(feature.name, categories=possible) & Span(
        feature.name, excluded=excluded, missing=missing
    )


def _is_possible(span: Span) -> bool:
    return span.present or span.missing


def _can_precede(feature: Feature, low: Span, high: Span) -> bool:
    """Whether some value of `low` is below some value of `high`."""
    if not (low.present and high.present):
        return False
    if feature.is_ordered:
        return low.above is None or high.up_to is None or bool(low.above < high.up_to)
    levels = (False, True) if feature.kind == "boolean" else feature.categories
    lows, highs = ([at for at, v in enumerate(levels) if span.holds(v)] for span in (low, high))
    return bool(lows and highs and lows[0] < highs[-1])
