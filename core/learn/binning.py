"""Quantile binning. Bins only narrow CART's search: every split is still exact.

They can decide a chain of ties (see `kernels.search.best_split`), so must not depend on row order.
"""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Bytes, Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.kernels.intrinsics import LANES
from whytree.core.kernels.search.histograms import BINS, assign_bins, transpose_bins
from whytree.core.thread_pool import ThreadPool

SAMPLE_ROWS = 4096
_FEW_REPEATS = 0.9  # the share of the sample that distinct rows must fill


class Bins(NamedTuple):
    """Bin 0 holds missing values, and bin b those with `edges[b - 1] < value <= edges[b]`."""

    of_rows: Bytes
    """[row, feature], for work that reads all of a row's bins."""
    of_features: Bytes
    """The same as [feature, row], for work that reads one feature's."""
    edges: Floats
    """[feature, bin]"""
    used: Ints
    """How many bins each feature has. 0 for one with too many categories to have a bin each."""

    @classmethod
    def none(cls) -> "Bins":
        no_bins = np.empty((0, 0), np.uint8)
        return cls(no_bins, no_bins, np.empty((0, BINS)), np.empty(0, np.int64))


def bin_table(schema: Schema, table: EncodedTable, digests: Array, pool: ThreadPool) -> Bins:
    sample = np.sort(sample_rows(digests))

    def edges_of(feature: Feature, column: Floats) -> Floats | None:
        if feature.is_ordered:
            return _inner_edges(column[sample])
        return np.arange(feature.code_count - 1.0) if feature.code_count < BINS else None

    return bin_by(table, list(map(edges_of, schema.features, table.columns)), pool)


def bin_by(table: EncodedTable, inner_edges: list[Floats | None], pool: ThreadPool) -> Bins:
    """Bin each column by its edges, or not at all for None."""
    width = len(inner_edges)
    edges, used = np.full((width, BINS), np.inf), np.zeros(width, np.int64)
    edges[:, 0] = -np.inf
    for at, inner in enumerate(inner_edges):
        if inner is not None:
            edges[at, 1 : len(inner) + 1], used[at] = inner, len(inner) + 2

    of_rows = np.empty((table.rows, width), np.uint8)
    of_features = np.empty((width, table.rows), np.uint8)

    def assign(start: int, stop: int) -> None:
        assign_bins(table.addresses, edges, used, start, stop, of_rows, np.empty(LANES))
        transpose_bins(of_rows, start, stop, of_features)

    pool.map_rows(assign, table.rows, width)
    return Bins(of_rows, of_features, edges, used)


def sample_rows(digests: Array) -> Ints:
    """Sample a few thousand rows by their hashes, so that row order does not matter.

    The rows with the lowest hashes are a uniform sample and need no sort, unless many rows repeat.
    """
    lowest = np.flatnonzero(digests <= (2**64 - 1) // max(len(digests), SAMPLE_ROWS) * SAMPLE_ROWS)
    distinct = lowest[np.unique(digests[lowest], return_index=True)[1]]
    if len(distinct) >= _FEW_REPEATS * SAMPLE_ROWS:
        return distinct
    return np.argsort(digests)[:: max(len(digests) // SAMPLE_ROWS, 1)]


def _inner_edges(sample: Floats) -> Floats:
    """Quantiles. A frequent value gets a second edge just below it, and so a bin to itself."""
    values = np.sort(sample[~np.isnan(sample)])
    common = edges = np.unique(values)
    if 2 * len(common) > BINS - 2:
        quantiles = values[np.arange(1, BINS - 1) * len(values) // (BINS - 1)]
        edges, repeats = np.unique(quantiles, return_counts=True)
        common = edges[repeats > 1]
    with np.errstate(over="ignore"):
        return np.union1d(edges, np.nextafter(common, -np.inf))
