"""The grower of one boosting tree, best split first, from histograms alone.

Each thread partitions and sums its own *shard* of the rows. Sums are exact, so the tree is the same
for any number of shards.
"""

import heapq
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Bytes, Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.schema import Schema
from whytree.core.kernels.boosting.newton import add_to_rows, partition_by_bin, search_histogram
from whytree.core.kernels.search.categorical import Groups
from whytree.core.kernels.search.held_out import MOST_FEW_VALUES
from whytree.core.kernels.search.histograms import BINS, fill_histogram
from whytree.core.kernels.search.impurity import MOMENT, ROWS, WEIGHT
from whytree.core.kernels.search.state import NODE, NOWHERE, RIGHT, Data, Limits, RowStats, Search
from whytree.core.kernels.sorting import Sorter
from whytree.core.kernels.thresholds import thresholds_between
from whytree.core.learn.binning import bin_by
from whytree.core.learn.cart.grower import empty_histograms
from whytree.core.learn.cart.tree_builder import breadth_first, tree_from
from whytree.core.learn.limits import CHANCE_PER_CATEGORY
from whytree.core.learn.monotone import monotone_scores
from whytree.core.learn.pooling import with_every_route
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.monotone import Directions
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import ForkJoin, ThreadPool

_SAMPLE = 20_000
_WIDTH = MOMENT + 1
CELLS_WORTH_THREADS = 100_000
_NO_LABELS = _NO_ROWS = np.empty(0, np.int32)
_NO_COUNTS = np.empty((0, 0, BINS), np.uint32)


class Binned(NamedTuple):
    """The binned table. Boosting cuts only at bin edges, so these are short decimals."""

    data: Data
    category_bins: dict[int, Ints]
    """Each category's bin. Beyond 254 categories, the rarest share the last."""
    table: EncodedTable
    """What `data.columns` points to. A category's code there is its bin less 1."""


def bin_for_boosting(training: TrainingSet, shuffled_rows: Ints, pool: ThreadPool) -> Binned:
    features, table = training.schema.features, training.table
    sample = np.sort(shuffled_rows[:: len(shuffled_rows) // _SAMPLE + 1])
    edges = [
        _edges(training, at, table.columns[at][sample]) if feature.is_ordered else None
        for at, feature in enumerate(features)
    ]
    bins, category_bins, columns = bin_by(table, edges, pool), {}, list(table.columns)
    for at, feature in enumerate(features):
        if not feature.is_ordered:
            groups = np.nan_to_num(table.columns[at] + 1).astype(np.int64)
            sizes = np.bincount(groups[shuffled_rows], minlength=feature.code_count + 1)[1:]
            category_bins[at] = np.minimum(
                np.argsort(np.argsort(-sizes, stable=True)) + 1, BINS - 1
            )
            bins.of_rows[:, at] = bins.of_features[at] = np.r_[0, category_bins[at]][groups]
            bins.used[at] = min(len(sizes) + 1, BINS)
            if len(sizes) > MOST_FEW_VALUES:  # the rows of no other column are read
                columns[at] = np.r_[np.nan, category_bins[at] - 1][groups]
    categories = np.where([feature.is_ordered for feature in features], -1, bins.used - 1)
    table = EncodedTable(columns, table.rows)
    penalties = np.full(len(features), CHANCE_PER_CATEGORY)
    return Binned(Data(table.addresses, categories, *bins, penalties), category_bins, table)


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


class LeafStep(NamedTuple):
    """How far a leaf moves its rows' scores."""

    rate: float
    limit: float = math.inf
    l2: float = 0.0

    def step(self, moment: float, hessian: float) -> float:
        """`rate` times the Newton step under an L2 `l2`, which is at most `limit` in size."""
        return self.rate * min(max(moment / (hessian + self.l2), -self.limit), self.limit)


@dataclass
class _Node:
    """The fields of a `NODE` that boosting fills. `stop` and `weight` both count its rows."""

    stop: float
    weight: float
    mean: float
    depth: int
    first_child: int = NOWHERE
    feature: int = 0
    gain: float = 0.0
    low: float = 0.0
    high: float = 0.0
    missing_branch: int = NOWHERE
    first_route: int = 0
    route_count: int = 0


class _Choice(NamedTuple):
    """A node's best split, while it waits to be made."""

    rank: float
    node: int
    branches: Bytes
    """Each bin's branch."""
    histogram: Floats


@dataclass
class _Growth:
    """One tree so far."""

    dispersion: float
    """What one random split would gain."""
    data: Data
    """With this tree's monotone constraints."""
    nodes: list[_Node] = field(default_factory=list)
    routes: list[Ints] = field(default_factory=lambda: [np.empty((0, 2), np.int32)])
    waiting: list[_Choice] = field(default_factory=list)

    def records(self) -> Array:
        records = np.zeros(len(self.nodes), NODE)
        for name in vars(self.nodes[0]):
            records[name] = [getattr(node, name) for node in self.nodes]
        return records


class _Shard:
    def __init__(self, rows: Ints, binned: Binned, stats: RowStats) -> None:
        self._binned, self._stats, self._in_order = binned, stats, rows
        self._features: Array = np.arange(len(binned.data.columns), dtype=np.uint32)
        self._scratch = np.empty(len(rows), np.uint8), np.empty(len(rows) + 1, np.int32)
        self.rows, self.spans = rows.copy(), [(0, len(rows))]
        self.histogram = empty_histograms(1, len(self._features), _WIDTH)[0]
        self.histogram[:] = 0.0

    def begin(self) -> None:
        self.rows[:], self.spans = self._in_order, self.spans[:1]
        self.count(0)

    def split(self, node: int, feature: int, branches: Bytes) -> None:
        start, stop = self.spans[node]
        bins = self._binned.data.bins_by_feature[feature]
        middle = start + partition_by_bin(bins, branches, self.rows[start:stop], *self._scratch)
        self.spans += (start, middle), (middle, stop)

    def rows_at(self, node: int) -> Ints:
        return self.rows[slice(*self.spans[node])]

    def count(self, node: int) -> None:
        rows, data = self.rows_at(node), self._binned.data
        fill_histogram(data, self._stats, rows, self._features, self.histogram, _NO_COUNTS)


class NewtonGrower:
    """Fill `quantised` with each row's (Hessian, negative gradient), then call `grow`."""

    def __init__(
        self,
        schema: Schema,
        binned: Binned,
        limits: Limits,
        leaf_step: LeafStep,
        rows: Ints,
        threads: ForkJoin,
    ) -> None:
        self._schema, self._binned, self._limits, self._threads = (schema, binned, limits, threads)
        self._leaf_step = leaf_step
        self.quantised = np.empty((len(binned.data.bins), 2))
        self._stats = stats = RowStats(_NO_LABELS, self.quantised)
        self._shards = [_Shard(part, binned, stats) for part in np.array_split(rows, threads.size)]
        self._reads_rows = binned.data.categories.max() > MOST_FEW_VALUES
        self._search = Search.of_width(_WIDTH)
        self._search.best["slot"] = MOMENT
        self._scratch = np.empty(BINS), Groups.of_size(BINS, _WIDTH), Sorter.of_size(BINS)

    def grow(self, squares: float, scores: Floats, directions: Directions) -> Tree:
        """Grow a tree, and add its steps to `scores`. `squares` is the sum of squared gradients."""
        self._threads.run(lambda own: self._shards[own].begin())
        histogram = self._sum_of_shards()
        data = self._binned.data._replace(directions=np.array(directions.signs, np.int64))
        growth = _Growth(squares / self._bin_sizes(histogram, 0, WEIGHT).sum(), data)
        self._open(growth, histogram, depth=0)
        while growth.waiting and len(growth.nodes) < 2 * self._limits.max_leaves - 1:
            self._split(growth, heapq.heappop(growth.waiting))

        nodes = growth.records()
        no_classes = np.empty((len(nodes), 2, 0))
        tree = tree_from(self._schema, nodes, no_classes, np.concatenate(growth.routes))
        tree = with_every_route(self._schema, tree, only_pooled=True)
        if any(directions.signs):
            steps = monotone_scores(self._schema, tree, directions, in_ensemble=True)
            nodes["mean"][breadth_first(nodes["first_child"], np.arange(len(nodes)))] = steps
            tree = replace(tree, value=steps[:, None])
        leaves = np.flatnonzero(nodes["first_child"] == NOWHERE)

        def add_steps(own: int) -> None:
            shard = self._shards[own]
            add_to_rows(scores, shard.rows, np.array(shard.spans)[leaves], nodes["mean"][leaves])

        self._threads.run(add_steps)
        return tree

    def _split(self, growth: _Growth, choice: _Choice) -> None:
        parent = growth.nodes[choice.node]
        parent.first_child = len(growth.nodes)
        sizes = self._bin_sizes(choice.histogram, parent.feature)
        # Only the smaller child's histogram is summed. The other's comes by subtraction.
        smaller = int(2 * (sizes @ choice.branches[: len(sizes)]) < parent.stop)

        def split_shard(own: int) -> None:
            self._shards[own].split(choice.node, parent.feature, choice.branches)
            self._shards[own].count(parent.first_child + smaller)

        cells = parent.stop * len(self._binned.data.columns)
        self._threads.run(split_shard, cells >= CELLS_WORTH_THREADS)
        part, rest = self._sum_of_shards(), choice.histogram
        rest -= part
        for histogram in (rest, part) if smaller else (part, rest):
            self._open(growth, histogram, parent.depth + 1)

    def _open(self, growth: _Growth, histogram: Floats, depth: int) -> None:
        """Add a node, and queue its best split if it has one."""
        search, rows = self._search, _NO_ROWS
        if self._reads_rows:
            rows = np.concatenate([shard.rows_at(len(growth.nodes)) for shard in self._shards])
        given = growth.data, self._stats, rows, self._limits, histogram, growth.dispersion
        search_histogram(search, *given, *self._scratch)
        best, totals = search.best[0], search.totals.tolist()
        step = self._leaf_step.step(totals[MOMENT], totals[WEIGHT])
        growth.nodes.append(_Node(totals[ROWS], totals[ROWS], step, depth))
        if best["score"] > 0 and depth < self._limits.max_depth:
            branches = self._note_split(growth, histogram)
            choice = _Choice(-best["score"], len(growth.nodes) - 1, branches, histogram)
            heapq.heappush(growth.waiting, choice)

    def _note_split(self, growth: _Growth, histogram: Floats) -> Bytes:
        """Store the best split in the last node, in CART's format. Returns each bin's branch."""
        node, best = growth.nodes[-1], self._search.best[0]
        feature, cut, missing = int(best["feature"]), best["cut"], best["missing_branch"]
        node.feature, node.gain = feature, best["gain"]
        node.low, node.high = cut, math.nextafter(cut, math.inf)
        node.missing_branch = missing if histogram[feature, 0, ROWS] else NOWHERE
        if feature not in self._binned.category_bins:
            branches = (self._binned.data.edges[feature] > cut).astype(np.int8)
        else:
            by_bin = self._scratch[1].routes[: best["route_count"]]
            branches = np.full(BINS, NOWHERE, np.int8)
            branches[by_bin[:, 0] + 1] = by_bin[:, 1]
            by_category = branches[self._binned.category_bins[feature]]
            seen = np.flatnonzero(by_category != NOWHERE)
            node.first_route, node.route_count = sum(map(len, growth.routes)), len(seen)
            growth.routes.append(np.column_stack([seen, by_category[seen]]))
        branches[0] = missing
        return np.asarray(branches == RIGHT, np.uint8)

    def _bin_sizes(self, histogram: Floats, feature: int, slot: int = ROWS) -> Floats:
        sizes = histogram[feature, : self._binned.data.bins_used[feature], slot]
        return sizes if feature in self._binned.category_bins else np.diff(sizes, prepend=0.0)

    def _sum_of_shards(self) -> Floats:
        total: Floats = self._shards[0].histogram.copy()
        for shard in self._shards[1:]:
            total += shard.histogram
        return total
