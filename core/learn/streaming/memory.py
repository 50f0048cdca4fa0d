"""The arrays of a Hoeffding tree, sized so that together they stay within `max_bytes`."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, padded
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature
from whytree.core.errors import invalid_parameter
from whytree.core.kernels.columns import BLOCK
from whytree.core.kernels.hoeffding import state
from whytree.core.kernels.predict.traversal import RowBlock, Splits
from whytree.core.kernels.search.categorical import Groups
from whytree.core.kernels.search.impurity import FIRST_CLASS
from whytree.core.kernels.search.state import NOWHERE, Search
from whytree.core.kernels.sorting import Sorter
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.learn.streaming.vocabulary import Rows, Vocabulary, first_rows
from whytree.core.model.tree import offsets

_LONGEST_WINDOW = 2**16
_WINDOW_SHARE = 4  # the window takes at most a quarter of max_bytes
_ROWS_AHEAD = 32
_SMALL_ARRAYS = 2**16  # bytes, for those whose size hardly varies
_ORDERED = {"number": state.NUMBER, "date": state.DATE}
_SPARE_BINS = 2  # one for missing values, and one for categories past the limit


class Shape(NamedTuple):
    """What the size of a histogram depends on."""

    kinds: tuple[int, ...]
    bins: tuple[int, ...]
    classes: int

    @property
    def most_routes(self) -> int:
        pairs = zip(self.kinds, self.bins, strict=True)
        return max(bins - 2 if kind == state.CATEGORY else 2 for kind, bins in pairs)


def window_size(features: int, params: StreamParameters) -> int:
    """A power of two, so that a mask finds a row's place."""
    fitting = params.max_bytes // _WINDOW_SHARE // _row_bytes(features)
    return min(1 << max(fitting.bit_length() - 1, 0), _LONGEST_WINDOW)


def histograms_that_fit(shape: Shape, params: StreamParameters) -> int:
    features, leaves = len(shape.kinds), params.max_leaf_nodes
    tree = (
        2 * leaves * (state.NODE.itemsize + 16 * shape.classes + 32)
        + 8 * leaves * shape.most_routes
    )
    scratch = features * (9 * BLOCK + 64) + max(shape.bins) * (16 * shape.classes + 128)
    fixed = tree + scratch + window_size(features, params) * _row_bytes(features) + _SMALL_ARRAYS
    each = 16 * (sum(shape.bins) * shape.classes + features * state.ORDERED_BINS) + 8
    if fixed + each > params.max_bytes:
        message = (
            f"max_bytes={params.max_bytes} is too little for {leaves} leaves with these features "
            f"and classes, which need {fixed + each} or more. Raise it, or lower max_leaf_nodes."
        )
        raise invalid_parameter(message, "max_bytes")
    return min((params.max_bytes - fixed) // each, leaves)


def new_tree(params: StreamParameters, classes: int = 0, routes: int = 0) -> state.StreamTree:
    """A root, and blank leaves in all the places that are not yet taken."""
    size = 2 * params.max_leaf_nodes - 1
    nodes = np.zeros(size, state.NODE)
    nodes["parent"] = nodes["newest"] = nodes["histogram"] = NOWHERE
    nodes["search_at"] = params.grace_period
    splits = Splits(
        np.zeros(size, np.uint32),
        np.full(size, state.NEVER_EXCEEDED),
        np.arange(size, dtype=np.uint32),
        np.full(size, NOWHERE, np.int32),
        np.zeros(size + 1, np.int64),
        np.zeros(routes, np.int32),
        np.zeros(routes, np.int32),
        np.full(size, NOWHERE, np.int32),
    )
    return state.StreamTree(
        np.array([(0, 1, NOWHERE)], state.COUNTERS), nodes, np.zeros((size, classes, 2)), splits
    )


def reshaped(tree: state.StreamTree, shape: Shape) -> state.StreamTree:
    """The tree with room for the shape's classes and categories, and holding no histograms."""
    routes = (len(tree.nodes) // 2 * shape.most_routes,)
    splits = tree.splits._replace(
        route_category=padded(tree.splits.route_category, routes),
        route_branch=padded(tree.splits.route_branch, routes),
    )
    tree.nodes["histogram"] = NOWHERE
    classes = padded(tree.classes, (len(tree.nodes), shape.classes, 2))
    return tree._replace(classes=classes, splits=splits)


def new_window(features: int, params: StreamParameters) -> state.Window:
    size = window_size(features, params)
    labels, nodes = np.zeros((2, size), np.int32)
    return state.Window(
        np.zeros((size, features)), labels, np.zeros(size), nodes, np.zeros(size, np.int64)
    )


def new_histograms(shape: Shape, params: StreamParameters) -> state.Histograms:
    count = histograms_that_fit(shape, params)
    return state.Histograms(
        np.array(shape.kinds, np.int64),
        offsets(np.array(shape.bins)),
        np.full(count, NOWHERE, np.int64),
        np.zeros((count, sum(shape.bins), shape.classes, 2)),
        *np.zeros((2, count, len(shape.kinds), state.ORDERED_BINS)),
    )


def new_scratch(shape: Shape, window: state.Window) -> state.Scratch:
    (size, features), width = window.values.shape, FIRST_CLASS + shape.classes
    block, bins = np.empty((BLOCK, features)), max(shape.bins)
    return state.Scratch(
        window_columns=EncodedTable(list(window.values.T), size).addresses,
        places=np.empty(size, np.int32),
        ends=np.empty(size, np.int32),
        ahead=np.empty((2, _ROWS_AHEAD), np.int32),
        row_block=RowBlock.new(),
        block=block,
        block_columns=EncodedTable(list(block.T), BLOCK).addresses,
        block_bins=np.empty((BLOCK, features), np.uint8),
        bins_used=np.where(np.array(shape.kinds) == state.CATEGORY, 0, state.ORDERED_BINS),
        numbers=np.empty(BLOCK),
        totals=np.empty((bins + 1, width)),
        search=Search.of_width(width),
        groups=Groups.of_size(bins, width),
        sorter=Sorter.of_size(max(bins, state.EDGE_SAMPLE)),
    )


def _row_bytes(features: int) -> int:
    return 8 * features + 32  # with its share of the scratch space


def first_shape(features: int) -> Shape:
    return Shape((state.CATEGORY,) * features, (2 + _SPARE_BINS,) * features, 2)


def shape_changes(shape: Shape, known: Vocabulary, rows: Rows) -> dict[int, Shape]:
    """Each new histogram shape, by the row that needs it, so batch boundaries do not matter."""
    needs = defaultdict(list)
    for at, feature in enumerate(known.schema.features):
        if shape.kinds[at] == state.CATEGORY:
            for row, bins in _growth(feature, shape.bins[at], rows.table.columns[at]):
                needs[row].append((at, _ORDERED.get(feature.kind, state.CATEGORY), bins))
    arrivals = []
    if len(known.arrived) > shape.classes:
        arrivals = first_rows(rows.labels, len(known.arrived))[shape.classes :].tolist()

    shapes, kinds, sizes, classes = {}, list(shape.kinds), list(shape.bins), shape.classes
    for row in sorted({*needs, *arrivals}):
        for at, kind, bins in needs[row]:
            kinds[at], sizes[at] = kind, bins
        classes += row in arrivals
        shapes[row] = Shape(tuple(kinds), tuple(sizes), classes)
    return shapes


def _growth(feature: Feature, bins: int, codes: Floats) -> list[tuple[int, int]]:
    """(row, bins) pairs. The room for categories doubles when it runs out."""
    if feature.is_ordered:
        return [(int(np.argmax(codes == codes)), state.ORDERED_BINS)]
    steps, room = [], bins - _SPARE_BINS
    while room < len(feature.categories):
        steps.append((int(np.argmax(codes == room)), 2 * room + _SPARE_BINS))
        room *= 2
    return steps
