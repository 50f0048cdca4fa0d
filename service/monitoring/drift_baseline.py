"""Builds the baseline that drift is measured against. It runs in a worker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature
from whytree.core.model.model import Model
from whytree.core.model.scorecard import Scorecard
from whytree.core.predict.scorecard.table import totals_of
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ThreadPool
from whytree.service.monitoring.binning import Binner, choose_bins
from whytree.service.registry.baselines import Baseline, Histogram, TotalBins

FEATURE_RANGES, FEATURE_CATEGORIES = 10, 20
MOST_ROWS_TOTALLED = 20_000


def build_baseline(
    model: Model,
    table: EncodedTable,
    pool: ThreadPool,
    groups: Sequence[Histogram],
    positive_class: str | None,
    outcomes_as_of: int | None,
) -> Baseline:
    columns = list(zip(model.schema.features, table.columns, strict=True))
    threads = pool.threads_for(table.rows * len(columns))
    return Baseline(
        features=pool.map(lambda pair: _feature_histogram(*pair), columns, threads),
        groups=list(groups),
        endings=_rows_by_end_node(model, table, pool) if model.can.paths else {},
        totals=_rows_by_total(model.scorecard, table, pool) if model.can.points else [],
        positive_class=positive_class,
        outcomes_as_of=outcomes_as_of,
    )


def _feature_histogram(feature: Feature, codes: Floats) -> Histogram:
    histogram = choose_bins(feature, codes, FEATURE_RANGES, FEATURE_CATEGORIES, 1)
    binner = Binner(histogram, feature)
    return histogram.model_copy(update={"counts": binner.count(binner.place_codes(codes))})


def _rows_by_end_node(model: Model, table: EncodedTable, pool: ThreadPool) -> dict[str, int]:
    """In the unpruned tree, so that the counts serve every pruned version of it."""
    rows = np.arange(table.rows)
    nodes, _ = end_nodes(model.grown, table, rows, pool)
    return {str(node): count for node, count in enumerate(np.bincount(nodes).tolist()) if count}


def _rows_by_total(card: Scorecard, table: EncodedTable, pool: ThreadPool) -> list[TotalBins]:
    """In about tenths. Of several classes, no one total says much alone."""
    rows = np.random.default_rng(0).permutation(table.rows)[:MOST_ROWS_TOTALLED]
    tenths, found = np.arange(FEATURE_RANGES) * len(rows) // FEATURE_RANGES, []
    for splits in () if card.base[1:] else range(len(card.path)):
        totals, _ = totals_of(replace(card, splits=splits), table, rows, pool)
        edges = np.unique(np.sort(totals[:, 0])[tenths])[1:]
        counts = np.bincount(edges.searchsorted(totals[:, 0], "right"))
        found.append(TotalBins(edges=edges.astype(int).tolist(), counts=counts.tolist()))
    return found
