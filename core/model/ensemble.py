"""Many trees that answer together. This is the data; `core/predict/ensembles` runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A forest's score is its trees' mean. Boosting's is `start` plus their sum.

    Boosting has one score for a regression or two classes, and otherwise one for each class. Its
    trees then take the classes in turn.
    """

    kind: Literal["forest", "boosting"]
    trees: tuple[Tree, ...]
    start: tuple[float, ...]
    quality: Mapping[str, float] = field(default_factory=dict)
    """A forest's out-of-bag figures, or boosting's loss on the rows that stopped it."""

    @property
    def divisor(self) -> int:
        return len(self.trees) if self.kind == "forest" else 1

    def output_of(self, tree: int) -> int:
        """The first score that a tree adds to."""
        return 0 if self.kind == "forest" else tree % len(self.start)


def probabilities_from(log_odds: Floats) -> Floats:
    """[row, class] probabilities from a score for each class, or from the second class's alone."""
    if log_odds.shape[1] == 1:
        return np.column_stack([logistic(-log_odds[:, 0]), logistic(log_odds[:, 0])])
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def logistic(log_odds: Floats) -> Floats:
    odds_against = np.exp(-np.maximum(log_odds, -700.0))
    odds_against += 1
    return np.asarray(np.reciprocal(odds_against, out=odds_against))
