"""A scorecard: a base and a few small trees, whose whole points add up to a total.

This is the data; `core/predict/scorecard` runs it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.model.ensemble import probabilities_from
from whytree.core.model.tree import Tree, offsets

MOST_SPLITS = 200
MOST_BASE = 2**52
MOST_POINTS = MOST_BASE // MOST_SPLITS
"""At any one node, so that a float holds every total exactly."""
MOST_EXPONENT = 308


class OddsScale(NamedTuple):
    """From totals to probabilities.

    Two classes have one total. At `points`, the odds of the class at position `of_class` are
    `odds` to 1, and each `to_double` more doubles them. Several classes have a total each and no
    `of_class`: a lead of `to_double` makes one class twice as likely as another.
    """

    points: int
    odds: float
    to_double: int
    of_class: int | None

    @property
    def per_log_odds(self) -> float:
        return self.to_double / math.log(2)

    @property
    def even(self) -> float:
        """The total at which two classes are equally likely."""
        return self.points - self.per_log_odds * math.log(self.odds)

    def values(self, totals: Floats) -> Floats:
        """[row, class] probabilities from [row, output] totals."""
        log_odds = (totals - self.points) / self.per_log_odds + math.log(self.odds)
        return probabilities_from(-log_odds if self.of_class == 0 else log_odds)

    def per_point(self, weights: Floats) -> Floats:
        """How adverse a point of each output is, given how adverse each class is."""
        if self.of_class is None:
            return np.asarray(weights - weights.mean())
        return np.asarray(weights[[self.of_class]] - weights[1 - self.of_class])


class UnitScale(NamedTuple):
    """From a regression's total to its value, which is `total * 10**exponent`."""

    exponent: int

    @property
    def unit(self) -> float:
        """What one point is worth."""
        return float(f"1e{self.exponent}")

    def values(self, totals: Floats) -> Floats:
        """Dividing gives the float nearest to the decimal: 35 / 100 is 0.35, unlike 35 * 0.01."""
        power = float(f"1e{abs(self.exponent)}")
        return totals / power if self.exponent < 0 else totals * power

    def per_point(self, weights: Floats) -> Floats:
        return weights


class CardSize(NamedTuple):
    """One entry of the pruning path. Its points were fitted anew, for its own splits."""

    base: tuple[int, ...]
    """For each output."""
    points: tuple[tuple[int, ...], ...]
    """[node, output], for the nodes of its trees laid end to end."""
    train_loss: float
    cv_loss: float | None = None
    cv_se: float | None = None


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A row's total is `base` plus the points of the node where it ends in each of `trees`.

    A row that finds no branch ends at that split, and is a fallback.
    """

    grown: tuple[Tree, ...]
    """The trees of the largest card. They describe the training rows, and hold no points."""
    order: tuple[tuple[int, int], ...]
    """Every split of `grown` as (tree, node). The card of n splits has the first n."""
    path: tuple[CardSize, ...]
    """An entry for each number of splits, from none to all."""
    splits: int
    """The size of the card that answers."""
    scale: OddsScale | UnitScale
    kind: ClassVar[str] = "scorecard"

    @property
    def base(self) -> tuple[int, ...]:
        return self.path[self.splits].base

    @cached_property
    def trees(self) -> tuple[Tree, ...]:
        """The trees that answer. Each `value` is [node, output] whole points."""
        trees = trees_of(self.grown, self.order[: self.splits])
        starts = offsets(np.array(list(map(len, trees))))
        parts = np.split(np.array(self.path[self.splits].points, float), starts[1:-1])
        return tuple(replace(tree, value=own) for tree, own in zip(trees, parts, strict=True))

    @property
    def unit(self) -> float | None:
        """For a regression: what one point is worth."""
        return self.scale.unit if isinstance(self.scale, UnitScale) else None

    @property
    def reach(self) -> tuple[int, int]:
        """For a card with one total: no row gets less than the first, or more than the second."""
        lowest = sum(int(tree.value.min()) for tree in self.trees)
        return self.base[0] + lowest, self.base[0] + sum(int(t.value.max()) for t in self.trees)

    def leaves_at(self, splits: int) -> int:
        return splits + max(sum(node == 0 for _, node in self.order[:splits]), 1)


def trees_of(grown: Sequence[Tree], splits: Sequence[tuple[int, int]]) -> list[Tree]:
    """The trees with only these splits. With none, the first tree's root stands alone."""
    cuts = [np.ones(len(tree), bool) for tree in grown]
    for tree, node in splits:
        cuts[tree][node] = False
    kept = [at for at, own in enumerate(cuts) if not own[0]] or [0]
    return [grown[at].cut(cuts[at]) for at in kept]
