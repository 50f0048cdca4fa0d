"""Builds the baseline that drift is measured against. It runs in a worker, as part of training."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from whytree.core.arrays import Floats
from whytree.core.data.encoding import encode_column
from whytree.core.data.features import Feature, Label
from whytree.core.data.sources import open_column
from whytree.core.data.type_inference import infer_feature
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Model
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ThreadPool
from whytree.service.monitoring.binning import Binner
from whytree.service.registry.baselines import Baseline, Histogram

FEATURE_RANGES, FEATURE_CATEGORIES = 10, 20
GROUP_RANGES, GROUP_CATEGORIES = 4, 50
MOST_NUMBERS_AS_GROUPS = 10
SMALLEST_NAMED_GROUP = 5  # a rarer value could name a person, and a baseline is kept for good
MOST_ROWS_FOR_EDGES = 100_000


def build_baseline(
    model: Model,
    training: TrainingSet,
    monitored: Sequence[pl.Series],
    positive_class: str | None,
    outcomes_as_of: int | None,
) -> Baseline:
    pool = ThreadPool(training.n_jobs)
    columns = list(zip(training.schema.features, training.table.columns, strict=True))
    threads = pool.threads_for(len(training) * len(columns))
    return Baseline(
        features=pool.map(lambda pair: _feature_histogram(*pair), columns, threads),
        groups=[_group_histogram(column[training.source_rows]) for column in monitored],
        endings=_rows_by_end_node(model, training, pool) if model.can.paths else {},
        positive_class=positive_class,
        outcomes_as_of=outcomes_as_of,
    )


def _feature_histogram(feature: Feature, codes: Floats) -> Histogram:
    histogram = _choose_bins(feature, codes, FEATURE_RANGES, FEATURE_CATEGORIES, 1)
    binner = Binner(histogram, feature)
    return histogram.model_copy(update={"counts": binner.count(binner.place_codes(codes))})


def _group_histogram(values: pl.Series) -> Histogram:
    """Groups are compared with each other and not with training, so it needs no counts."""
    are_codes = values.dtype.is_numeric() and values.n_unique() <= MOST_NUMBERS_AS_GROUPS
    column = open_column(values)
    feature = infer_feature(values.name, column, are_codes)
    codes = encode_column(feature, column)
    return _choose_bins(feature, codes, GROUP_RANGES, GROUP_CATEGORIES, SMALLEST_NAMED_GROUP)


def _choose_bins(
    feature: Feature, codes: Floats, ranges: int, most: int, fewest_rows: int
) -> Histogram:
    histogram = Histogram(name=feature.name, kind=feature.kind, has_time=feature.has_time)
    present = codes[~np.isnan(codes)]
    if feature.is_ordered:
        histogram.edges = _edges(present, ranges)
    else:
        histogram.categories = _commonest(feature, present, most, fewest_rows)
    return histogram


def _edges(codes: Floats, ranges: int) -> list[float]:
    """Quantiles. A value that would fill a range, such as a common 0, gets one to itself."""
    if len(codes) > MOST_ROWS_FOR_EDGES:
        codes = np.random.default_rng(0).choice(codes, MOST_ROWS_FOR_EDGES)
    values, counts = np.unique(codes, return_counts=True)
    is_edge = np.full(len(values), len(values) <= ranges)
    if len(values) > ranges:
        is_edge[np.searchsorted(counts.cumsum(), np.arange(1, ranges) * len(codes) / ranges)] = True
        is_edge[:-1] |= counts[1:] > len(codes) / ranges
    edges: list[float] = values[:-1][is_edge[:-1]].tolist()
    return edges


def _commonest(feature: Feature, codes: Floats, most: int, fewest_rows: int) -> list[Label]:
    counts = np.bincount(codes.astype(np.int64), minlength=len(feature.categories))
    counts = counts[: len(feature.categories)]  # without the pool, whose rows count as other
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return [feature.categories[code] for code in kept if counts[code] >= fewest_rows]


def _rows_by_end_node(model: Model, training: TrainingSet, pool: ThreadPool) -> dict[str, int]:
    """In the unpruned tree, so that the counts serve every pruned version of it."""
    rows = np.arange(len(training))
    nodes, _ = end_nodes(model.grown, training.table, rows, pool)
    return {str(node): count for node, count in enumerate(np.bincount(nodes).tolist()) if count}
