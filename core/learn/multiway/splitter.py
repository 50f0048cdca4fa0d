"""The ID3 and C4.5 splitter: finds each feature's best split, chooses one, and partitions rows."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.kernels.multiway.splitter import (
    ENTRY,
    FIGURES,
    J48_SLACK,
    SUMS,
    Constraints,
    partition_entries,
    search,
)
from whytree.core.kernels.search.impurity import FIRST_CLASS, ROUNDING, ROWS, WEIGHT
from whytree.core.kernels.sorting import Sorter
from whytree.core.kernels.thresholds import thresholds_between
from whytree.core.learn.limits import limits_for
from whytree.core.learn.multiway.nodes import MISSING, risks_of
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.thread_pool import ThreadPool

_C45_FEWEST_ROWS = 2
_NEARLY_AVERAGE = 1e-3
_MANY_CATEGORIES = 0.3  # as a share of the training rows


class FeatureSplit(NamedTuple):
    """One feature's best split."""

    feature: int
    branches: int
    gain: float
    """Per unit of the node's weight. Under C4.5, less the cost of choosing a threshold."""
    information: float
    low: float
    high: float
    cuts: int

    @property
    def gain_ratio(self) -> float:
        return self.gain / self.information if self.information > 0 else 0.0


class Branch(NamedTuple):
    """The rows that go one way: its `own`, and a `share` of those that C4.5 sends every way."""

    key: float
    tally: Floats
    own: Array
    shared: Array | None = None
    share: float = 0.0

    @property
    def size(self) -> int:
        return len(self.own) + (0 if self.shared is None else len(self.shared))

    def entries(self) -> Array:
        """Built on demand, since every branch's copy of the shared rows might not fit in memory."""
        if self.shared is None:
            return self.own
        entries = np.empty(self.size, ENTRY)
        entries[: len(self.own)], entries[len(self.own) :] = self.own, self.shared
        entries["fraction"][len(self.own) :] *= self.share
        entries["weight"][len(self.own) :] *= self.share
        return entries


class _Scratch(threading.local):
    """Each thread gets its own."""

    def __init__(self, rows: int, branches: int, classes: int) -> None:
        self.sorter = Sorter.of_size(rows)
        self.spare = np.empty(rows, ENTRY)
        self.sums = np.empty((SUMS, FIRST_CLASS + classes))
        self.groups = np.empty((branches, 2))
        self.tallies = np.empty((branches, FIRST_CLASS + 2 * classes))


class Splitter:
    def __init__(
        self, training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool
    ) -> None:
        self.training, self.rows, self.pool = training, rows, pool
        self.blends = params.algorithm == "c4.5"
        self.limits = limits = limits_for(params, training, rows)
        self.criterion = limits.criterion
        given = params.min_samples_leaf is not None
        usual = _C45_FEWEST_ROWS if self.blends and not given else 1
        self.constraints = Constraints(
            self.criterion,
            self.blends,
            two_branch_rows=float(max(limits.min_leaf_rows, usual)),
            every_branch_rows=float(limits.min_leaf_rows if given else 0),
            every_branch_weight=float(limits.min_leaf_weight),
            tolerance=0.0,
        )
        features = training.schema.features
        self._columns = training.table.addresses
        self._ordered = np.array([feature.is_ordered for feature in features])
        self._in_average = _counted_in_average(features, len(rows))
        most_branches = 1 + max(2, *(len(feature.categories) for feature in features))
        self._scratch = _Scratch(len(rows), most_branches, len(training.classes or ()))

    def root(self) -> Branch:
        """All rows, sorted by content if rounding could make their sums depend on the order."""
        training, rows = self.training, self.rows
        weights = np.ones(len(training)) if training.weights is None else training.weights
        has_fractions = self.blends and any(f.has_missing for f in training.schema.features)
        if has_fractions or training.weights is not None:
            rows = training.in_fixed_order(rows)
        entries = np.empty(len(rows), ENTRY)
        entries["row"], entries["label"] = rows, training.outcomes[rows]
        entries["fraction"], entries["weight"] = 1.0, weights[rows]
        classes = len(training.classes or ())
        by_class = np.bincount(entries["label"], entries["weight"], classes)
        counts = np.bincount(entries["label"], minlength=classes)
        return Branch(0, np.r_[len(rows), by_class.sum(), by_class, counts], entries)

    def choose(
        self, entries: Array, tally: Floats, threads: int, most_branches: float
    ) -> FeatureSplit | None:
        """The node's split: the best by gain ratio for C4.5, and by gain for ID3."""
        options = [o for o in self.options(entries, tally, threads) if o.branches <= most_branches]
        if self.blends:
            return _by_gain_ratio(options, self._in_average)
        return _first_best(options, lambda option: option.gain, self.tolerance(tally))

    def contenders(self, options: Sequence[FeatureSplit]) -> Sequence[FeatureSplit]:
        """Those that may win. C4.5 asks for at least average gain."""
        return _eligible(options, self._in_average) if self.blends else options

    def options(self, entries: Array, tally: Floats, threads: int = 1) -> list[FeatureSplit]:
        """The best split of each feature that has a valid one, in the order of the features."""
        found = np.empty((len(self._columns), len(FIGURES)))
        constraints = self.constraints._replace(tolerance=self.tolerance(tally) * tally[WEIGHT])

        def search_some(part: slice) -> None:
            scratch = self._scratch
            features = self._columns[part], self._ordered[part]
            search(entries, *features, constraints, scratch.sorter, scratch.sums, found[part])
            self.pool.advance()

        one_each = (slice(at, at + 1) for at in range(len(found)))
        self.pool.map(search_some, list(one_each) if threads > 1 else [slice(None)], threads)
        rows, weight = float(tally[ROWS]), float(tally[WEIGHT])
        options = []
        for feature, (branches, gain, information, low, high, cuts) in enumerate(found.tolist()):
            gain = max(gain / weight, 0.0) - self.threshold_penalty(cuts, rows)
            if branches and not (self.blends and cuts and gain <= J48_SLACK):
                figures = int(branches), gain, information, low, high, int(cuts)
                options.append(FeatureSplit(feature, *figures))
        return options

    def tolerance(self, tally: Floats) -> float:
        """Gains at this node that are no further apart than this are tied."""
        if self.blends:
            return J48_SLACK
        return ROUNDING * float(risks_of(tally[None], self.criterion)[0] / tally[WEIGHT])

    def threshold_penalty(self, cuts: float, rows: float) -> float:
        """The bits per row that C4.5 charges for naming one of so many cuts (Quinlan 1996)."""
        return math.log2(cuts) / rows if self.blends and cuts else 0.0

    def groups(self, entries: Array, feature: int, threshold: float) -> list[Branch]:
        """Each branch's rows, with missing last, as slices of `entries`, which is reordered."""
        scratch = self._scratch
        space = scratch.sorter, scratch.spare, scratch.groups, scratch.tallies
        count = partition_entries(entries, self._columns, feature, threshold, *space)
        tallies, branches, start = scratch.tallies[:count].copy(), [], 0
        for at, (key, stop) in enumerate(scratch.groups[:count].tolist()):
            branches.append(Branch(key, tallies[at], entries[start : int(stop)]))
            start = int(stop)
        return branches

    def split(self, entries: Array, feature: int, threshold: float) -> list[Branch]:
        """The branches that get rows. C4.5 shares the missing ones out among the others."""
        branches = self.groups(entries, feature, threshold)
        if not self.blends or branches[-1].key != MISSING:
            return branches
        missing = branches.pop()
        weights = np.array([branch.tally[WEIGHT] for branch in branches])
        shares = (weights / weights.sum()).tolist()
        return [
            Branch(branch.key, branch.tally + share * missing.tally, branch.own, missing.own, share)
            for branch, share in zip(branches, shares, strict=True)
        ]

    def thresholds(self, features: Ints, lows: Floats, highs: Floats) -> Floats:
        """Midpoints, which C4.5 lowers to a value of the training rows. NaN and infinity stay."""
        thresholds, cuts = lows.copy(), np.isfinite(lows)
        schema = self.training.schema
        thresholds[cuts] = thresholds_between(schema, features[cuts], lows[cuts], highs[cuts])
        for feature in np.unique(features[cuts]) if self.blends else ():
            values = np.sort(self.training.table.columns[feature][self.rows])
            own = cuts & (features == feature)
            thresholds[own] = values[np.searchsorted(values, thresholds[own], "right") - 1] + 0.0
        return thresholds


def _by_gain_ratio(
    options: Sequence[FeatureSplit], in_average: Sequence[bool]
) -> FeatureSplit | None:
    """The best ratio among the features of at least average gain.

    Otherwise a split that separates a few rows would win, by its tiny split information.
    """
    return _first_best(_eligible(options, in_average), lambda option: option.gain_ratio, J48_SLACK)


def _eligible(options: Sequence[FeatureSplit], in_average: Sequence[bool]) -> list[FeatureSplit]:
    gains = [option.gain for option in options if in_average[option.feature]]
    bar = sum(gains) / len(gains) - _NEARLY_AVERAGE if gains else np.inf
    return [option for option in options if option.gain >= bar]


def _counted_in_average(features: Sequence[Feature], rows: int) -> list[bool]:
    """Leave out features with very many categories, whose chance gains would inflate the mean."""
    modest = [len(feature.categories) < _MANY_CATEGORIES * rows - J48_SLACK for feature in features]
    return modest if any(modest) else [True] * len(features)


def _first_best(
    options: Iterable[FeatureSplit], merit: Callable[[FeatureSplit], float], tolerance: float
) -> FeatureSplit | None:
    best, best_merit = None, 0.0
    for option in options:
        if merit(option) > best_merit + tolerance:
            best, best_merit = option, merit(option)
    return best
