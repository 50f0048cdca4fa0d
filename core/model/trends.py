"""Each feature's overall trend: which of its values are adverse on the whole.

The policy's `directions` come first, then monotone constraints, then the training rows' profile.
A model without profiles, such as an imported one, has only its trees' splits to go by.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.model.profiles import Profile
from whytree.core.model.tree import Tree

Side = Literal["high", "low"]
Stated = Literal["high", "low", "both"]

_LIKELY, _CLEAR = 2.0, 3.0  # standard errors
_TURNS: dict[Stated, float] = {"high": -math.inf, "low": math.inf, "both": math.nan}
_DOUBTFUL = 0.01
_FINE = 8  # bins. With fewer, the first or last holds much more than a tenth
_PRIOR_ROWS = 5.0  # of the average, added to each category, so that a rare one has no strong level


class Trend(NamedTuple):
    """The default has no trend, so nothing goes against it."""

    turn: float = math.nan
    """From this code up, higher is adverse, and below it lower is. Finite for a U shape."""
    side: Side | None = None
    """The one adverse direction, if the evidence agrees on one."""
    is_clear: bool = False
    """Whether the training rows put a steady trend in that direction beyond doubt."""
    levels: Floats | None = None
    """How much more adverse than the average each category is, or each bin of a U shape."""
    rows: Floats | None = None
    variance: float = 0.0
    """Of one row's adversity."""
    starts: Sequence[float] = ()

    def agrees(self, side: Side, code: float) -> bool:
        """Whether it fits the trend to call this number too high, or too low."""
        return not (code < self.turn if side == "high" else code >= self.turn)

    def beside_best_tenth(self, direction: str | None) -> tuple[float, float]:
        """The range of codes without the tenth of training that is furthest from this side."""
        if len(self.starts) < _FINE or direction not in ("high", "low"):
            return -math.inf, math.inf
        return (self.starts[1], math.inf) if direction == "high" else (-math.inf, self.starts[-1])

    def improves(self, start: float, end: float) -> bool:
        """Whether moving a number is no worse on the whole. It may not climb a U's other arm."""
        side: Side = "high" if start > end else "low"
        if not self.agrees(side, start) or self.levels is None or self.agrees(side, end):
            return self.agrees(side, start)
        before, after = (max(bisect_right(self.starts, code) - 1, 0) for code in (start, end))
        return bool(self.levels[after] <= self.levels[before])

    def is_worse(self, code: int, others: Sequence[int]) -> bool:
        """Whether it fits the trend to call a category worse than some others.

        One that is better than the average must be worse than those by more than chance.
        """
        if self.levels is None or code < 0:
            return True
        own, theirs = float(self.levels[code]), self.level_of(others)
        if not own < 0:
            return not own < theirs
        if self.rows is None:
            return False
        sizes = np.array([self.rows[code], self.rows[list(others)].sum()]).clip(1)
        return own - theirs > _LIKELY * math.sqrt(self.variance * float((1 / sizes).sum()))

    def level_of(self, codes: Sequence[int]) -> float:
        """Of some categories together."""
        if self.levels is None:
            return math.nan
        at = [code for code in codes if 0 <= code < len(self.levels)]
        rows = np.ones(len(at)) if self.rows is None else self.rows[at]
        rows = rows * ~np.isnan(self.levels[at])
        return float(np.nansum(self.levels[at] * rows) / rows.sum()) if rows.any() else math.nan


class Trends(dict[str, Trend]):
    """By feature, each worked out on first use. `weights` say how adverse each output is."""

    def __init__(
        self,
        schema: Schema,
        trees: Sequence[tuple[Tree, Floats]],
        profiles: Mapping[str, Profile],
        weights: Floats,
        stated: Mapping[str, Stated],
    ) -> None:
        """Each tree comes with the weights of its own outputs."""
        self._schema, self._trees, self._profiles = schema, trees, profiles
        self.weights, self._stated = weights, stated

    def __missing__(self, name: str) -> Trend:
        feature = self._schema.feature(name)
        if stated := self._stated.get(name):
            trend = _stated(feature, stated)
        elif (profile := self._profiles.get(name)) is None:
            trend = self._of_splits(feature)
        elif feature.is_ordered:
            trend = _of_bins(profile, self.weights, self._of_splits(feature).side)
        else:
            rows, means = np.array(profile.rows), np.array(profile.means) @ self.weights
            excess = (means - rows @ means / (rows.sum() or 1)) * rows / (rows + _PRIOR_ROWS)
            trend = Trend(levels=excess, rows=rows, variance=_variance(profile, self.weights))
        self[name] = trend
        return trend

    def _of_splits(self, feature: Feature) -> Trend:
        position = self._schema.positions[feature.name]
        if feature.is_ordered:
            slope = self._slopes[position]
            return _stated(feature, "high" if slope > 0 else "low") if slope else Trend()
        totals, rows = np.zeros((2, feature.code_count))
        for tree, weights in self._trees:
            splits = np.flatnonzero(tree.feature == position)
            owner = np.repeat(splits, tree.route_count[splits])
            routes = np.flatnonzero(np.repeat(tree.feature == position, tree.route_count))
            child = tree.first_child[owner] + tree.route_branch[routes]
            steps = (tree.value[child] - tree.value[owner]) @ weights
            totals += np.bincount(
                tree.route_category[routes], steps * tree.weight[owner], len(rows)
            )
            rows += np.bincount(tree.route_category[routes], tree.weight[owner], len(rows))
        return Trend(levels=totals / np.where(rows > 0, rows, np.nan))

    @cached_property
    def _slopes(self) -> Floats:
        """For each feature, the covariance of adversity with the higher branch, over its splits."""
        slopes = np.zeros(len(self._schema.features))
        for tree, weights in self._trees:
            splits = np.flatnonzero(np.isfinite(tree.threshold) & (tree.child_count > 0))
            low, high = tree.first_child[splits], tree.first_child[splits] + 1
            size = tree.weight[low] / tree.weight[splits] * tree.weight[high]
            # Where missing values go with the lighter branch, they may be what sets it apart.
            size[tree.missing_branch[splits] == 1 - tree.heavier_branch[splits]] *= _DOUBTFUL
            rises = (tree.value[high] - tree.value[low]) @ weights
            slopes += np.bincount(tree.feature[splits], size * rises, len(slopes))
        return slopes


def _stated(feature: Feature, stated: Stated) -> Trend:
    if stated == "both":
        return Trend()
    if feature.is_ordered:
        return Trend(_TURNS[stated], stated)
    levels = np.arange(feature.code_count, dtype=float)
    return Trend(levels=levels if stated == "high" else levels[::-1])


def _of_bins(profile: Profile, weights: Floats, by_splits: Side | None) -> Trend:
    """A U shape needs clear evidence on both arms. Otherwise the slope's sign decides."""
    rows, means = np.array(profile.rows), np.array(profile.means) @ weights
    variance = _variance(profile, weights)
    slope = _standard_slope(rows, means, variance)
    side: Side | None = "high" if slope > 0 else "low" if slope < 0 else by_splits
    is_clear = abs(slope) >= _CLEAR
    agreed = side if is_clear or by_splits in (side, None) else None
    arms = [
        min(
            -_standard_slope(rows[: at + 1], means[: at + 1], variance),
            _standard_slope(rows[at:], means[at:], variance),
        )
        for at in range(1, len(rows) - 1)
    ]
    if max(arms, default=0) >= _CLEAR:
        turn = profile.starts[1 + int(np.argmax(arms))]
        return Trend(turn, side if is_clear else None, levels=means, starts=profile.starts)
    return Trend(_TURNS[side or "both"], agreed, is_clear, starts=profile.starts)


def _variance(profile: Profile, weights: Floats) -> float:
    if len(weights) == 1:
        return 1 / 12  # of a regression's ranks
    shares = np.array(profile.rows) @ np.array(profile.means) / (sum(profile.rows) or 1)
    return max(float(shares @ weights**2 - (shares @ weights) ** 2), 0.0)


def _standard_slope(rows: Floats, means: Floats, variance: float) -> float:
    """The Cochran-Armitage statistic of a trend over bins, scored by their middle ranks."""
    scores = np.cumsum(rows) - rows / 2 - rows.sum() / 2
    spread = variance * float(rows @ scores**2)
    slope = float((rows * scores) @ means) / math.sqrt(spread) if spread > 0 else 0.0
    return round(slope, 6)
