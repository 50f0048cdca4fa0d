"""Boosting's view of a table. Its trees cut only at bin edges, so these are made to read well."""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.search.histograms import BINS
from whytree.core.kernels.search.state import Data
from whytree.core.kernels.thresholds import thresholds_between
from whytree.core.learn.binning import bin_by
from whytree.core.learn.limits import CHANCE_PER_CATEGORY
from whytree.core.learn.training_set import TrainingSet
from whytree.core.thread_pool import ThreadPool

_SAMPLE = 20_000


class Binned(NamedTuple):
    data: Data
    category_bins: dict[int, Ints]
    """Each category's bin. Beyond 254 categories, the rarest share the last."""


def bin_for_boosting(training: TrainingSet, shuffled_rows: Ints, pool: ThreadPool) -> Binned:
    features, table = training.schema.features, training.table
    sample = np.sort(shuffled_rows[:: len(shuffled_rows) // _SAMPLE + 1])
    edges = [
        _edges(training, at, table.columns[at][sample]) if feature.is_ordered else None
        for at, feature in enumerate(features)
    ]
    bins, category_bins = bin_by(table, edges, pool), {}
    for at, feature in enumerate(features):
        if not feature.is_ordered:
            groups = np.nan_to_num(table.columns[at] + 1).astype(np.int64)
            sizes = np.bincount(groups[shuffled_rows], minlength=len(feature.categories) + 1)[1:]
            category_bins[at] = np.minimum(
                np.argsort(np.argsort(-sizes, stable=True)) + 1, BINS - 1
            )
            bins.of_rows[:, at] = bins.of_features[at] = np.r_[0, category_bins[at]][groups]
            bins.used[at] = min(len(sizes) + 1, BINS)
    data = Data(
        table.addresses,
        np.array([-1 if f.is_ordered else BINS - 1 for f in features], np.int64),
        *bins,
        penalties=np.full(len(features), CHANCE_PER_CATEGORY),
        targets=np.empty(0),
        weights=np.empty(0),
    )
    return Binned(data, category_bins)


def _edges(training: TrainingSet, position: int, sample: Floats) -> Floats:
    """Midpoints between all distinct values, or else just above and below each quantile's value."""
    values = np.sort(sample[~np.isnan(sample)])
    distinct = np.unique(values)
    below = np.arange(len(distinct) - 1)
    if len(below) > BINS - 2:
        quantiles = values[np.arange(1, BINS - 1) * len(values) // (BINS - 1)]
        places, repeats = np.unique(np.searchsorted(distinct, quantiles), return_counts=True)
        below = np.intersect1d(below, np.r_[places, places[repeats > 1] - 1])
    features = np.full(len(below), position)
    return thresholds_between(training.schema, features, distinct[below], distinct[below + 1])
