"""Keeping a feature's thresholds apart, so that a card has no spike over a sliver of its range."""

from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.scorecard.terms import Split

_LEAST_SHARE = 0.01  # of the real rows, between two thresholds


class Spacing:
    def __init__(self, examples: Examples, first_cell: Ints) -> None:
        self._first_cell = first_cell
        self._shares_up_to = [
            np.bincount(bins[: examples.real], minlength=size).cumsum() / examples.real
            for bins, size in zip(examples.bins, np.diff(first_cell), strict=True)
        ]

    def open_bins(self, feature: int, splits: Sequence[Split]) -> Flags:
        """Which may be the last on the left of a new split. An old threshold may be used again."""
        shares = self._shares_up_to[feature]
        is_open = np.ones(len(shares), bool)
        for split in splits:
            if split.feature == feature and split.last_left and not split.asks_if_missing:
                is_far = abs(shares - shares[split.last_left]) >= _LEAST_SHARE
                is_far[[0, split.last_left, -1]] = True
                is_open &= is_far
        return is_open

    def open_cells(self, splits: Sequence[Split]) -> Flags:
        """The same for all features, end to end."""
        is_open = np.ones(self._first_cell[-1], bool)
        for feature in {split.feature for split in splits}:
            cells = slice(*self._first_cell[feature : feature + 2])
            is_open[cells] = self.open_bins(feature, splits)
        return is_open


def merged(histogram: Floats, is_open: Flags) -> Floats:
    """With each closed cell emptied into the next open one. No cut follows an empty cell."""
    if is_open.all():
        return histogram
    found, starts = np.zeros_like(histogram), np.flatnonzero(np.r_[True, is_open[:-1]])
    found[:, is_open] = np.add.reduceat(histogram, starts, axis=1)
    return found
