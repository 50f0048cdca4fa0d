"""A tree while it is being grown and pruned: linked nodes, which end as a flat `Tree`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.kernels.multiway.splitter import fill_risks
from whytree.core.kernels.search.impurity import FIRST_CLASS, ROUNDING, ROWS, WEIGHT
from whytree.core.model.tree import NO_BRANCH, Tree

MISSING = math.inf
"""The key of the branch for missing values."""


@dataclass(eq=False, slots=True)
class Node:
    tally: Floats
    """ROWS, WEIGHT, each class's weight, and then each class's rows."""
    feature: int = -1
    threshold: float = math.nan
    """While the tree grows, the highest value on the left."""
    high: float = math.nan
    """The lowest value on the right."""
    children: dict[float, "Node"] = field(default_factory=dict)
    """In order of key: a category's code, 0 or 1 for a side of the threshold, or MISSING."""

    def make_leaf(self) -> None:
        self.feature, self.threshold, self.children = -1, math.nan, {}

    def breadth_first(self) -> list["Node"]:
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children.values())
        return nodes


def wrong_weight(tally: Floats) -> float:
    """The weight outside the heaviest class."""
    figures: list[float] = tally.tolist()
    return figures[WEIGHT] - max(figures[FIRST_CLASS : FIRST_CLASS + _classes(tally)])


def risks_of(tallies: Floats, criterion: int) -> Floats:
    """Each tally's weight times its impurity."""
    risks = np.empty(len(tallies))
    fill_risks(tallies, _classes(tallies), criterion, risks)
    return risks


def routes_of(keys: Iterable[float], threshold: float) -> list[float]:
    """The category codes among a split's keys. The n-th takes branch n."""
    return [key for key in keys if key != MISSING] if math.isnan(threshold) else []


def flatten(root: Node, criterion: int, blends: bool) -> Tree:
    nodes = root.breadth_first()
    tallies = np.array([node.tally for node in nodes])
    class_weights, counts = np.hsplit(tallies[:, FIRST_CLASS:], 2)
    child_count = np.array([len(node.children) for node in nodes])
    risks, weight = risks_of(tallies, criterion), tallies[:, WEIGHT]
    parents = np.repeat(np.arange(len(nodes)), child_count)
    removed = risks - np.bincount(parents, risks[1:], len(nodes))
    routes = [routes_of(node.children, node.threshold) for node in nodes]
    has_missing = [MISSING in node.children for node in nodes]
    return Tree(
        child_count=child_count,
        feature=np.array([node.feature for node in nodes]),
        threshold=np.array([node.threshold for node in nodes]),
        missing_branch=np.where(has_missing, child_count - 1, NO_BRANCH),
        route_count=np.array([len(codes) for codes in routes]),
        route_category=np.array([code for codes in routes for code in codes]),
        route_branch=np.array([branch for codes in routes for branch in range(len(codes))]),
        gain=np.where((child_count > 0) & (removed > ROUNDING * risks), removed / weight, 0.0),
        impurity=risks / weight,
        samples=tallies[:, ROWS],
        weight=weight,
        counts=counts,
        value=class_weights / class_weights.sum(axis=1, keepdims=True),
        blends=blends,
    )


def _classes(tallies: Floats) -> int:
    return int(tallies.shape[-1] - FIRST_CLASS) // 2
