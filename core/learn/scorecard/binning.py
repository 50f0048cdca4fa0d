"""The cuts that a scorecard may make: round numbers near each column's quantiles."""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.kernels.search.histograms import BINS
from whytree.core.kernels.thresholds import MOST_DECIMALS, thresholds_between

_QUANTILES = 64


class ColumnBins(NamedTuple):
    """Bin 0 holds missing values."""

    size: int
    edges: Floats | None = None
    """For an ordered feature: bin b holds the values above `edges[b - 2]`, up to `edges[b - 1]`."""
    of_categories: Ints | None = None
    """Otherwise each category's bin. Beyond 254 categories, the rarest share the last."""

    def of(self, codes: Floats) -> Bytes:
        is_missing = np.isnan(codes)
        if self.of_categories is not None:
            bins = np.r_[self.of_categories, 0][np.where(is_missing, -1, codes).astype(np.intp)]
        else:
            assert self.edges is not None
            bins = np.where(is_missing, 0, 1 + np.searchsorted(self.edges, codes))
        return np.asarray(bins, np.uint8)


def column_bins(schema: Schema, position: int, codes: Floats) -> ColumnBins:
    feature, present = schema.features[position], codes[~np.isnan(codes)]
    if not feature.is_ordered:
        return _category_bins(feature, present)
    lows, highs = _cut_ranges(present)
    edges = thresholds_between(schema, np.full(len(lows), position), lows, highs)
    if feature.kind == "number":
        edges = _roundest(lows, highs, edges)
    return ColumnBins(len(edges) + 2, edges=edges)


def _category_bins(feature: Feature, codes: Floats) -> ColumnBins:
    sizes = np.bincount(codes.astype(np.intp), minlength=feature.code_count)
    ranks = np.argsort(np.argsort(-sizes, stable=True))
    return ColumnBins(min(len(sizes) + 1, BINS), of_categories=np.minimum(ranks + 1, BINS - 1))


def _cut_ranges(values: Floats) -> tuple[Floats, Floats]:
    """For each cut, the least value that it may have and one that it must stay below.

    The quantiles are of the rows and the distinct values alike, so that a column of mostly zeros
    has cuts all along its tail. A value that fills a quantile is cut closely on both sides.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2 * _QUANTILES:
        return distinct[:-1], distinct[1:]
    shares = counts / len(values)
    is_common = shares > 1 / _QUANTILES
    steps = np.cumsum(np.where(is_common, 0.0, shares) + 1 / len(distinct))
    # A tail has few rows but may matter much, so the quantiles crowd toward the ends.
    marks = steps[-1] * (1 - np.cos(np.linspace(0, math.pi, _QUANTILES + 1))) / 2
    common = np.flatnonzero(is_common)
    ends = np.r_[0, np.searchsorted(steps, marks[1:-1]), common - 1, common, common + 1, len(steps)]
    ends = np.unique(ends.clip(0, len(distinct) - 1))
    return distinct[ends[:-1]], distinct[ends[1:]]


def _roundest(lows: Floats, highs: Floats, middles: Floats) -> Floats:
    """In each range, the number with the fewest digits that is nearest to the middle."""
    found, is_open = middles.copy(), np.ones(len(lows), bool)
    with np.errstate(all="ignore"):
        first = np.ceil(np.log10(highs - lows))
        for finer in range(3):
            power = 10.0 ** np.abs(exponent := (first - finer).clip(-MOST_DECIMALS, MOST_DECIMALS))
            up, down = np.where(exponent < 0, power, 1.0), np.where(exponent < 0, 1.0, power)
            nearest = np.ceil(middles * up / down - 0.5) * down / up + 0.0
            fits = is_open & (lows <= nearest) & (nearest < highs)
            found[fits], is_open = nearest[fits], is_open & ~fits
    return found
