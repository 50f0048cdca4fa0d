"""What made an ensemble's answer adverse: Shapley values for how much, and trials for which way.

A Shapley value does not say whether a value is too high or too low. So the row is scored again with
a few other values of the feature, and the direction is that in which the score improves.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.encoding import EncodedTable, constant_columns
from whytree.core.data.schema import Schema
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import Direction
from whytree.core.model.ensemble import probabilities_from
from whytree.core.model.policy import ROUNDING
from whytree.core.model.predictor import Effects, Finding
from whytree.core.model.tree import Tree, asked_features, gain_shares
from whytree.core.predict.ensembles.packed_trees import PackedTrees

_MOST_TRIED = 8  # features, for one row
_QUANTILES, _MOST_CATEGORIES = np.linspace(0, 1, 9), 16
_SHIFTS = np.geomspace(1e-4, 1e2, 400)


class EnsembleEffects:
    def __init__(
        self,
        schema: Schema,
        trees: tuple[Tree, ...],
        packed: PackedTrees,
        in_log_odds: bool,
        adversity: Adversity,
        weights: Floats,
    ) -> None:
        """`weights` say how adverse each raw score is."""
        self._schema, self._trees, self._packed = schema, trees, packed
        self._in_log_odds, self._adversity, self._weights = in_log_odds, adversity, weights
        self._asked = np.array(asked_features(trees), int)
        self._trials: dict[int, Floats] = {}

    def of(self, codes: Floats, scores: Floats, shapley: Callable[[int], Floats]) -> Effects:
        """`shapley` gives the row's values for one of its raw `scores`."""
        weights = self._weights
        own = sum(
            (weights[at] * shapley(at) for at in np.flatnonzero(weights).tolist()),
            0 * self._reference,
        )
        effects, score = own - self._reference, float(scores @ weights)
        rounding = ROUNDING * max(abs(score), abs(float(self._packed.base @ weights)))
        ranked = self._asked[np.argsort(-effects[self._asked], kind="stable")]
        findings = list(self._findings(codes, score, ranked[:_MOST_TRIED].tolist(), rounding))
        by_feature: dict[str, float] = {}
        for name, _, size, _ in sorted(findings, key=lambda finding: finding.size):
            # The reference is an estimate, so it may add no more than a better value would gain.
            at = self._schema.positions[name]
            by_feature[name] = float(min(effects[at], max(own[at], 0.0) + size))
        return Effects(by_feature, findings, rounding)

    def _findings(
        self, codes: Floats, score: float, positions: list[int], rounding: float
    ) -> Iterator[Finding]:
        trials = [self._trials_of(at) for at in positions]
        ends = np.cumsum([0, *map(len, trials)]).tolist()
        table = np.repeat(codes[positions, None], ends[-1], axis=1)
        columns = constant_columns(codes)
        columns[positions] = EncodedTable(list(table), ends[-1]).addresses
        for row, tried in enumerate(trials):
            table[row, ends[row] : ends[row + 1]] = tried
        scores = self._packed.scores(columns, np.arange(ends[-1], dtype=np.int32))
        gains = (score - scores @ self._weights).tolist()
        for at, tried, start in zip(positions, trials, ends, strict=False):
            feature, code = self._schema.features[at], float(codes[at])
            better: dict[Direction, dict[float, float]] = {}
            for other, gain in zip(tried.tolist(), gains[start:], strict=False):
                if gain > rounding:
                    side: Direction = "high" if other < code else "low"
                    better.setdefault(side if feature.is_ordered else "category", {})[other] = gain
            for direction, found in better.items():
                categories = list(map(int, found)) if direction == "category" else []
                yield Finding(feature.name, direction, max(found.values()), categories)

    def _trials_of(self, position: int) -> Floats:
        """Codes that are spread over the feature's thresholds or categories."""
        if position not in self._trials:
            feature = self._schema.features[position]
            if feature.is_ordered:
                cuts = np.concatenate([t.threshold[t.feature == position] for t in self._trees])
                cuts = np.sort(np.minimum(cuts, feature.high or 0.0))
                cuts = cuts[(_QUANTILES * (len(cuts) - 1)).astype(int)]
                tried = np.unique([*cuts, math.nextafter(cuts[-1], math.inf)])
            else:
                count = feature.code_count
                tried = np.arange(0.0, count, -(-count // _MOST_CATEGORIES))
            self._trials[position] = tried
        return self._trials[position]

    @cached_property
    def _reference(self) -> Floats:
        """Each feature's mean Shapley value among the rows that just pass.

        The model keeps no rows, so it is estimated: the way from the mean score to the cut-off is
        shared among the features by how much of the score's variation each accounts for.
        """
        return gain_shares(self._trees, len(self._schema.features)) * self._way_to_cut_off()

    def _way_to_cut_off(self) -> float:
        base, weights = self._packed.base, self._weights
        if self._adversity.classes is None:
            limits = [band.up_to for band in self._adversity.policy.bands or ()][:-1]
            return min((weights[0] * (float(each or 0) - base[0]) for each in limits), default=0.0)
        shifts = np.concatenate([-_SHIFTS, _SHIFTS])[:, None] * weights
        if self._in_log_odds:
            values = probabilities_from(scores := base + shifts)
        else:
            odds = base * np.exp(shifts)
            values = scores = odds / odds.sum(axis=1, keepdims=True)
        passing = scores[self._adversity.passes(values)]
        return float(((passing - base) @ weights).max()) if len(passing) else 0.0
