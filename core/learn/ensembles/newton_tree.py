"""The grower of boosting's trees: bins the table, allocates the kernel's arrays, and reads them."""

from functools import partial

import numpy as np

from whytree.core.arrays import Floats, Ints, aligned
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.kernels.boosting.gradients import Objective
from whytree.core.kernels.boosting.grower import (
    STEP,
    Booster,
    Growth,
    LeafStep,
    Shared,
    grow_or_assist,
)
from whytree.core.kernels.boosting.splitter import WIDTH, Scratch
from whytree.core.kernels.search.histograms import BINS
from whytree.core.kernels.search.state import BEST_SPLIT, NODE, NOWHERE, Data, Limits, RowStats
from whytree.core.kernels.tasks import new_board
from whytree.core.kernels.thresholds import thresholds_between
from whytree.core.learn.binning import bin_by
from whytree.core.learn.cart.tree_builder import (
    Grown,
    breadth_first,
    concatenated_ranges,
    trees_from,
)
from whytree.core.learn.limits import CHANCE_PER_CATEGORY
from whytree.core.learn.monotone import monotone_scores
from whytree.core.model.monotone import Directions
from whytree.core.model.tree import Tree, offsets
from whytree.core.thread_pool import ThreadPool

_SAMPLE = 20_000
_LAST_CODE = BINS - 2
ROWS_WORTH_THREADS = 1000
_CELLS_PER_BIN = 8  # a node with fewer fills its histogram faster than threads could merge theirs
_BINS_PER_FEATURE = 40  # that cost as much to search as a feature does to fill


class Binned:
    """The rows' bins. Boosting cuts only at their edges, so these are short decimals."""

    def __init__(self, schema: Schema, table: EncodedTable, rows: Ints, pool: ThreadPool) -> None:
        """`rows` are shuffled, and the bins keep their order."""
        self._schema = schema
        self._codes_in_bins: dict[int, Ints] = {}
        columns, edges = [column.take(rows) for column in table.columns], []
        for at, feature in enumerate(schema.features):
            if feature.is_ordered:
                edges.append(self._edges(at, columns[at][:: len(rows) // _SAMPLE + 1]))
                continue
            if feature.code_count > _LAST_CODE + 1:
                columns[at] = self._merge_rarest(at, feature, columns[at])
            edges.append(np.arange(min(feature.code_count - 1.0, _LAST_CODE)))
        bins = bin_by(EncodedTable(columns, len(rows)), [*edges], pool)
        categories = np.where([each.is_ordered for each in schema.features], -1, bins.used - 1)
        penalties, signs = np.full(len(edges), CHANCE_PER_CATEGORY), np.zeros_like(categories)
        self.data = Data(table.addresses, categories, *bins, penalties, directions=signs)

    def trees_from(self, parts: list[Grown]) -> list[Tree]:
        return trees_from(self._schema, parts, self._in_codes)

    def _edges(self, position: int, sample: Floats) -> Floats:
        """Midpoints between all distinct values, or else on both sides of each quantile's value."""
        values = np.sort(sample[~np.isnan(sample)])
        distinct = values[np.diff(values, prepend=-np.inf) > 0]
        below = np.arange(len(distinct) - 1)
        if len(below) > BINS - 2:
            quantiles = values[np.arange(1, BINS - 1) * len(values) // (BINS - 1)]
            places, repeats = np.unique(np.searchsorted(distinct, quantiles), return_counts=True)
            below = np.union1d(places, places[repeats > 1] - 1)
            below = below[(below >= 0) & (below < len(distinct) - 1)]
        features = np.full(len(below), position)
        return thresholds_between(self._schema, features, distinct[below], distinct[below + 1])

    def _merge_rarest(self, position: int, feature: Feature, codes: Floats) -> Floats:
        """New codes by frequency, of which the last is shared."""
        groups = np.nan_to_num(codes + 1).astype(np.int64)
        sizes = np.bincount(groups, minlength=feature.code_count + 1)[1:]
        order = self._codes_in_bins[position] = np.argsort(-sizes, stable=True)
        return np.asarray(np.r_[np.nan, np.minimum(np.argsort(order), _LAST_CODE)][groups])

    def _in_codes(self, grown: Grown) -> Grown:
        """Nodes whose cuts and routes name bins, with the values and categories in their place."""
        nodes, classes, routes = grown
        cuts = (nodes["first_child"] != NOWHERE) & (nodes["low"] < np.inf)
        bins = np.where(cuts, nodes["low"], BINS - 1).astype(np.intp)
        nodes["low"] = np.where(cuts, self.data.edges[nodes["feature"], bins], np.inf)
        nodes["high"] = np.nextafter(nodes["low"], np.inf)
        added, size = [routes], len(routes)
        for at in np.flatnonzero(cuts & np.isin(nodes["feature"], list(self._codes_in_bins))):
            order = self._codes_in_bins[nodes["feature"][at]]
            own = routes[nodes["first_route"][at] :][: nodes["route_count"][at]]
            sizes = np.where(own[:, 0] == _LAST_CODE, len(order) - _LAST_CODE, 1)
            codes = order[concatenated_ranges(own[:, 0], sizes)]
            own = np.column_stack([codes, own[:, 1].repeat(sizes)])
            added.append(own[np.argsort(own[:, 0])])
            nodes["first_route"][at], nodes["route_count"][at] = size, len(own)
            size += len(own)
        return Grown(nodes, classes, np.concatenate(added))


class NewtonGrower:
    """Grows trees one after another, each on the gradients that those before it leave."""

    def __init__(
        self,
        schema: Schema,
        binned: Binned,
        objective: Objective,
        limits: Limits,
        leaf_step: LeafStep,
        threads: int,
    ) -> None:
        self._schema, self._binned, self._scratch = schema, binned, Scratch.new()
        data, rows, nodes = binned.data, len(binned.data.bins), 2 * limits.max_leaves - 1
        bins, categories = int(data.bins_used.sum()), max(int(data.categories.max()), 1)
        costs = offsets(data.bins_used + _BINS_PER_FEATURE)
        middles = (costs[:-1] + costs[1:]) / 2
        blocks = np.unique(np.searchsorted(middles, np.linspace(0, costs[-1], threads + 1)))
        self._growth = Growth(
            nodes=np.zeros(nodes, NODE),
            totals=np.zeros((nodes, WIDTH)),
            routes=np.empty((nodes * categories, 2), np.int32),
            rows=np.empty(rows, np.int32),
            histograms=aligned((limits.max_leaves, bins, WIDTH)),
            leaves=np.zeros(rows, np.int32),
            steps=np.full(nodes, float(objective.is_logistic)),
        )
        shared = Shared(
            board=new_board(),
            step=np.zeros(1, STEP),
            first_bins=offsets(data.bins_used).astype(np.uint32),
            blocks=blocks,
            least_rows=max(ROWS_WORTH_THREADS, _CELLS_PER_BIN * bins // len(data.bins_used)),
            branches=np.empty(BINS, np.uint8),
            sides=np.empty(rows, np.uint8),
            spare=np.empty(rows + threads, np.int32),
            sums=np.empty((threads, WIDTH)),
            partial=aligned((threads, bins, WIDTH)),
            found=np.empty((2, len(blocks) - 1), BEST_SPLIT),
            found_routes=np.empty((2, len(blocks) - 1, categories, 2), np.int32),
        )
        stats = RowStats(np.empty(0, np.int32), aligned((rows, 2)))
        self._booster = Booster(data, stats, limits, leaf_step, objective, self._growth, shared)
        self._step = shared.step[0]

    def assistant(self) -> partial[None]:
        """What another thread calls, again and again, to help."""
        return partial(grow_or_assist, self._booster, Scratch.new(), NOWHERE)

    def grow(self, output: int, directions: Directions | None) -> Grown:
        if directions:
            self._binned.data.directions[:] = directions.signs
        grow_or_assist(self._booster, self._scratch, output)
        nodes, routes = self._growth.nodes[: self._step["nodes"]], self._growth.routes
        grown = Grown(nodes, np.empty((len(nodes), 2, 0)), routes[: self._step["routes"]])
        if directions and any(directions.signs):
            (tree,) = self._binned.trees_from([grown])
            order = breadth_first(nodes["first_child"], np.arange(len(nodes)))
            nodes["mean"][order] = monotone_scores(self._schema, tree, directions, in_ensemble=True)
        return grown.copy()
