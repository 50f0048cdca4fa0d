"""What made a scorecard's answer adverse: the points that each feature lost, netted."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise
from operator import mul

from whytree.core.arrays import Floats
from whytree.core.model.answer import Direction
from whytree.core.model.bins import Bin, Bins, FeatureBins, TreeTurns, points_of
from whytree.core.model.predictor import Effects, Finding

_ROUNDING = 1e-9  # of a point
_MOST_BETTER = 50  # categories that stand for a bin with thousands
_MOST_REMEMBERED = 1024


class CardEffects:
    """A feature loses what its steps take off the mean points of the training rows before them.

    It is faulted only where changing it alone would gain points, over all trees together.
    """

    def __init__(self, bins: Bins, weights: Floats, unit: float) -> None:
        """`weights` say how adverse one point of each output is, and `unit` what it is worth."""
        self._features, self._rounding = [], _ROUNDING * unit
        for own in bins.features:
            trees = bins.asking(own)
            effect = lru_cache(_MOST_REMEMBERED)(
                partial(_effect, own, trees, weights.tolist(), unit)
            )
            self._features.append((own.feature.name, sum(tree.mask for tree in trees), effect))

    def of(self, turns: int) -> Effects:
        lost: dict[str, float] = {}
        findings: list[Finding] = []
        for name, mask, effect in self._features:
            lost[name], found = effect(turns & mask)
            findings += found
        return Effects(lost, findings, self._rounding)


def _effect(
    own: FeatureBins, trees: Sequence[TreeTurns], weights: Sequence[float], unit: float, turns: int
) -> tuple[float, list[Finding]]:
    def adverse(points: Sequence[int]) -> float:
        return float(sum(map(mul, points, weights)))

    lost = sum(
        adverse(each.points[child]) - adverse(each.points[parent])
        for each in trees
        for parent, child in pairwise(each.tree.lineage(each.end(turns & each.mask)))
        if each.tree.feature[parent] == own.position
    )
    now = adverse(points_of(trees, turns) or ())

    def gain(other: Bin) -> float:
        points = points_of(trees, turns & ~own.mask | other.turns)
        return now - adverse(points) if points else 0.0

    def worth(points: float) -> float:
        return float(f"{points * unit:.12g}")

    found = _findings(own, turns & own.mask, list(map(gain, own.present)), gain(own.missing))
    return worth(lost), [each._replace(size=worth(each.size)) for each in found]


def _findings(own: FeatureBins, turns: int, gains: list[float], if_missing: float) -> list[Finding]:
    """A bin that missing values turn with gives the same findings, so it stands for them too."""
    name, bins = own.feature.name, own.present
    at = next((at for at, each in enumerate(bins) if each.turns == turns), None)
    sides: dict[Direction, list[float]] = {"missing" if at is None else "category": gains}
    if own.feature.is_ordered and at is not None:
        sides = {"high": gains[:at], "low": gains[at + 1 :]}
    pairs = zip(bins, gains, strict=True)
    better = [code for each, gain in pairs if gain > _ROUNDING for code in each.codes]
    sample = tuple(better[:: len(better) // _MOST_BETTER + 1])
    found = [
        Finding(name, direction, size, sample)
        for direction, own_gains in sides.items()
        if (size := max(own_gains, default=0.0)) > _ROUNDING
    ]
    return found or ([Finding(name, None, if_missing)] if if_missing > _ROUNDING else [])
