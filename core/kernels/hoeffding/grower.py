"""The Hoeffding tree's main loop.

Each row is fully processed before the next, and all state is in arrays. So the tree does not depend
on how the stream is cut into batches.
"""

from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import inlined, kernel, spliced
from whytree.core.kernels.hoeffding.histograms import borrow_histogram, update_histogram
from whytree.core.kernels.hoeffding.splitter import add_branch, link, should_split, split
from whytree.core.kernels.hoeffding.state import ROOT, Batch, Context, Settings, StreamTree
from whytree.core.kernels.predict.traversal import descend
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED

TOLERATED_RISE = 0.05
"""A node's rate of mistakes may be this far above its usual one without counting towards drift."""

_ROWS_FOR_A_USUAL_RATE = 200
_SEARCH_SPACING = 4  # a leaf waits for a quarter more rows, if that is over the grace period


@kernel
def learn_rows(context: Context, batch: Batch, row: int, stop: int) -> int:
    """Learn from `row` up to `stop`, or until a node has drifted. Returns the next row.

    Rows go down the tree a block at a time. A change to the tree ends the block.
    """
    tree, _, _, settings, scratch = context
    counters, splits = tree.counters[0], tree.splits
    while row < stop and counters.drifted == NOWHERE:
        count = min(scratch.ahead.shape[1], stop - row)
        rows, ends = scratch.ahead[0, :count], scratch.ahead[1, :count]
        for at in range(count):
            rows[at] = row + at
        descend(splits, batch.columns, rows, ends, scratch.row_block, ROOT)
        for index in ends:
            leaf, is_leaf = tree.nodes[index], splits.first_child[index] == index
            if not is_leaf:
                value = value_at(column_of(batch.columns, splits.feature[index]), row)
                if not value < 0:  # a category past the limit stays at this node
                    add_branch(tree, index, value)
                    break
            _store_row(context, batch, row, index)
            _count(tree, settings, index, batch.labels[row], batch.weights[row])
            row += 1
            if counters.drifted != NOWHERE:
                break
            is_due = is_leaf and leaf.rows >= leaf.search_at
            if is_due and _try_to_split(context, index):
                break
    return row


@spliced
def _store_row(context: Context, batch: Batch, row: int, index: int) -> None:
    """Put a row in the window, in place of the oldest."""
    tree, window, store, _, scratch = context
    counters, size = tree.counters[0], len(window.labels)
    place = counters.rows & (size - 1)
    if counters.rows >= size:
        leaf = tree.nodes[window.node[place]]  # of the row that is overwritten
        if leaf.histogram != NOWHERE and leaf.untallied <= counters.rows - size <= leaf.newest:
            update_histogram(leaf, window, store, scratch, counters.rows)
    values = window.values[place]
    for feature in range(len(values)):
        values[feature] = value_at(column_of(batch.columns, feature), row)
    window.labels[place], window.weights[place] = batch.labels[row], batch.weights[row]
    window.node[place] = index
    link(tree.nodes[index], window, place, counters.rows)
    counters.rows += 1


@inlined
def _count(tree: StreamTree, settings: Settings, index: int, label: int, weight: float) -> None:
    """Count a row at each node of its path, and test each for drift (Page-Hinkley, a CUSUM)."""
    counters, classes, mistaken = tree.counters[0], tree.classes, False
    for other in range(classes.shape[1]):
        mistaken |= classes[index, other, WEIGHTED] > classes[index, label, WEIGHTED]
    while index != NOWHERE:
        node = tree.nodes[index]
        classes[index, label, WEIGHTED] += weight
        classes[index, label, RAW] += 1
        node.watched += 1
        node.mistakes += mistaken
        excess = node.excess + mistaken - node.mistakes / node.watched - TOLERATED_RISE
        is_stable = (excess <= 0) | (node.watched < _ROWS_FOR_A_USUAL_RATE)
        node.excess = 0.0 if is_stable else excess
        node.stable_until = counters.rows if is_stable else node.stable_until
        if node.excess > settings.drift_at:
            counters.drifted = index
        index = node.parent


@spliced
def _try_to_split(context: Context, index: int) -> bool:
    tree, window, store, settings, scratch = context
    counters, leaf = tree.counters[0], tree.nodes[index]
    leaf.search_at = leaf.rows + max(settings.grace_period, leaf.rows // _SEARCH_SPACING)
    if counters.nodes == len(tree.nodes) or leaf.depth >= settings.max_depth:
        if leaf.histogram != NOWHERE:
            store.owner[leaf.histogram], leaf.histogram = NOWHERE, NOWHERE
        return False
    present = 0
    for label in range(tree.classes.shape[1]):
        present += tree.classes[index, label, RAW] > 0
    if present < 2 or (leaf.histogram == NOWHERE and not borrow_histogram(tree, store, index)):
        return False
    update_histogram(leaf, window, store, scratch, counters.rows)
    if not should_split(context, leaf):
        return False
    split(context, index)
    return True
