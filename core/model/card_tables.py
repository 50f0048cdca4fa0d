"""A scorecard as a person reads it: tables, from each of which a row takes one line."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from whytree.core.data.schema import Schema
from whytree.core.model.bins import Bins, points_of
from whytree.core.model.regions import Region, regions
from whytree.core.model.tree import Tree, asked_features


class Line(NamedTuple):
    region: Region
    points: Sequence[int]
    """For each output."""

    def holds(self, values: Mapping[str, Any]) -> bool:
        return all(
            name in values and span.holds(values[name]) for name, span in self.region.items()
        )


class CardTable(NamedTuple):
    """All the trees that ask about one feature alone, or else one tree."""

    features: list[str]
    trees: list[int]
    lines: list[Line]


def grouped(trees: Sequence[Tree]) -> list[list[int]]:
    """The trees of each table. Those of one feature come first, each kind in the order learned."""
    alone: dict[int, list[int]] = {}
    others = []
    for at, tree in enumerate(trees):
        if len(asked := asked_features([tree])) == 1:
            alone.setdefault(asked[0], []).append(at)
        else:
            others.append([at])
    return [*alone.values(), *others]


def card_tables(schema: Schema, trees: Sequence[Tree]) -> list[CardTable]:
    tables = []
    for group in grouped(trees):
        own = [trees[at] for at in group]
        is_one_feature = len(asked_features(own)) == 1
        lines = _bin_lines(schema, own) if is_one_feature else _leaf_lines(schema, own[0])
        features = dict.fromkeys(name for line in lines for name in line.region)
        tables.append(CardTable(list(features), group, lines))
    return tables


def _bin_lines(schema: Schema, trees: Sequence[Tree]) -> list[Line]:
    bins = Bins(schema, trees)
    (own,) = bins.features
    return [
        Line({own.feature.name: each.span}, points)
        for each in (*own.present, own.missing)
        if (points := points_of(bins.trees, each.turns))
    ]


def _leaf_lines(schema: Schema, tree: Tree) -> list[Line]:
    return [
        Line(region, list(map(int, tree.value[node])))
        for node, region in regions(schema, tree)
        if not tree.child_count[node]
    ]
