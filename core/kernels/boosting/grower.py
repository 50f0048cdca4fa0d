"""The loop that grows one boosting tree, best split first.

Its steps are cut into tasks for other threads: by rows to find gradients, to partition and to fill
a large node's histogram, and by features to search. Sums are exact, so the tree is the same for any
number of threads.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Array, Bytes, Floats, Ints
from whytree.core.kernels import tasks
from whytree.core.kernels.boosting.gradients import Objective, fill_gradients, take_steps
from whytree.core.kernels.boosting.splitter import (
    WIDTH,
    Scratch,
    add_bins,
    fill_bins,
    search_features,
)
from whytree.core.kernels.cart.partition import partition_by_side
from whytree.core.kernels.compiling import helper, inlined, kernel, record_type, spliced
from whytree.core.kernels.search.categorical import copy_routes
from whytree.core.kernels.search.impurity import MOMENT, ROUNDING, ROWS, SQUARES, WEIGHT
from whytree.core.kernels.search.state import NOWHERE, RIGHT, Data, Limits, RowStats, Struct

_KINDS: Any = np.arange(4)  # for plain numbers, numba would compile a callee once for each
_GRADIENTS, _PARTITION, _FILL, _SEARCH = _KINDS
_IDLE_CHECKS = 500_000  # about a quarter of a millisecond

STEP = record_type(
    kind=np.int64,
    parts=np.int64,
    node=np.int64,  # to partition, or whose histogram to fill
    sibling=np.int64,  # whose histogram is its parent's less that one, if any
    is_filled=np.bool_,  # whether `Shared.partial` holds the node's histogram
    output=np.int64,
    last_output=np.int64,  # that of the tree before, whose steps the rows have yet to take
    nodes=np.int64,
    routes=np.int64,
    dispersion=np.float64,
)


class Growth(NamedTuple):
    """The tree so far. A node's `low` is the last bin on its left, and its routes name bins."""

    nodes: Array
    totals: Floats
    """[node]"""
    routes: Ints
    rows: Ints
    histograms: Floats
    """[slot, bin] A split's larger child inherits the slot, and the smaller takes the next."""
    leaves: Ints
    """Each row's leaf in the last tree."""
    steps: Floats
    """[node] how the last tree moves its rows; see `take_steps`."""


class Shared(NamedTuple):
    """What the threads tell each other."""

    board: Ints
    step: Array
    first_bins: Array
    """Where each feature's bins begin in a histogram, and then where the last ends."""
    blocks: Ints
    """The same for the features of each search task."""
    least_rows: int
    """A node with fewer is not worth cutting into ranges of rows."""
    branches: Bytes
    """Whether each bin goes right, at the split that is being made."""
    sides: Bytes
    spare: Ints
    sums: Floats
    """[task] the totals of its gradients, or the rows that went left."""
    partial: Floats
    """[task, bin]"""
    found: Array
    """[child, task] the best split."""
    found_routes: Ints


class LeafStep(NamedTuple):
    """A leaf moves its rows by `rate` times the Newton step, which is at most `limit` in size."""

    rate: float
    limit: float = math.inf
    l2: float = 0.0


class Booster(NamedTuple):
    data: Data
    stats: RowStats
    limits: Limits
    leaf_step: LeafStep
    objective: Objective
    growth: Growth
    shared: Shared


@kernel
def grow_or_assist(booster: Booster, scratch: Scratch, output: int) -> None:
    """Grow a tree for `output`. With `NOWHERE`, take the grower's tasks until none has come lately.

    Tasks are done in this one place, since numba would compile all their code again for another.
    """
    _, _, limits, leaf_step, objective, growth, shared = booster
    leads, idle, task = output != NOWHERE, 0, tasks.NO_TASK
    if leads:
        _begin_tree(growth, shared, output, objective.is_logistic)
        task = 0
    while idle < _IDLE_CHECKS:
        if task != tasks.NO_TASK:
            _do(booster, scratch, task)
            tasks.finish(shared.board)
            idle = 0
        if leads and tasks.is_finished(shared.board):
            if not _post_next_step(growth, shared, limits):
                _end_tree(growth, shared.step[0].nodes, leaf_step)
                return
            task = 0
        else:
            task, idle = tasks.claim(shared.board), idle + (not leads)


@helper
def _begin_tree(growth: Growth, shared: Shared, output: int, is_logistic: bool) -> None:
    step, root = shared.step[0], growth.nodes[0]
    for index in range(step.nodes):  # only now, since constraints may have changed the last tree
        mean = growth.nodes[index]["mean"]  # in plain Python, `.mean` is a method
        growth.steps[index] = math.exp(mean) if is_logistic else mean
    step.last_output, step.output, step.nodes, step.routes = step.output, output, 1, 0
    step.node, step.sibling, root.histogram = 0, NOWHERE, 0
    _begin_node(root, np.int64(0), len(growth.rows), np.int64(0))  # type: ignore[arg-type]
    _post(shared, _GRADIENTS, _parts_for(shared, root))


@helper
def _end_tree(growth: Growth, count: int, leaf_step: LeafStep) -> None:
    for index in range(count):
        node, totals = growth.nodes[index], growth.totals[index]
        newton = totals[MOMENT] / (totals[WEIGHT] + leaf_step.l2)
        node.mean = leaf_step.rate * min(max(newton, -leaf_step.limit), leaf_step.limit)
        for row in growth.rows[node.start : node.stop if node.first_child == NOWHERE else 0]:
            growth.leaves[np.uint32(row)] = index


@helper
def _post_next_step(growth: Growth, shared: Shared, limits: Limits) -> bool:
    """Take in the results of the step that has just finished. Returns False if the tree is done.

    After the gradients, steps go round: fill (if the node is large), search, partition.
    """
    step, nodes = shared.step[0], growth.nodes
    if step.kind == _GRADIENTS:
        _sum_root(growth.totals[0], shared)
    elif step.kind == _PARTITION:
        _add_children(growth, shared)
    elif step.kind == _SEARCH:
        _note_splits(growth, shared)
    if step.nodes >= 2 * limits.max_leaves - 1:
        return False

    if step.kind != _SEARCH and _can_split(limits, nodes[max(step.sibling, 0)]):
        parts, step.is_filled = _parts_for(shared, nodes[step.node]), step.kind == _FILL
        if parts > 1 and not step.is_filled:
            _post(shared, _FILL, parts)
        else:
            _post(shared, _SEARCH, len(shared.blocks) - 1)
        return True
    step.node = 0
    for index in range(step.nodes):
        step.node = index if nodes[index].priority > nodes[step.node].priority else step.node
    if nodes[step.node].priority <= 0:
        return False
    _route_bins(growth, shared)
    _post(shared, _PARTITION, _parts_for(shared, nodes[step.node]))
    return True


@inlined
def _post(shared: Shared, kind: int, parts: int) -> None:
    shared.step[0].kind, shared.step[0].parts = kind, parts
    tasks.post(shared.board, parts)


@spliced
def _sum_root(totals: Floats, shared: Shared) -> None:
    for slot in range(WIDTH):
        totals[slot] = 0.0
        for part in range(shared.step[0].parts):
            totals[slot] += shared.sums[part, slot]
    shared.step[0].dispersion = totals[SQUARES] / totals[WEIGHT]


@spliced
def _note_splits(growth: Growth, shared: Shared) -> None:
    """Give `step.node` and `step.sibling` the best split that any task found."""
    step = shared.step[0]
    for child, index in enumerate((step.node, step.sibling)):
        found, winner = shared.found[child], 0
        for block in range(len(found)):
            winner = block if found[block].score > found[winner].score else winner
        best = found[winner]
        if best.score > ROUNDING * best.chance:
            node, routes = growth.nodes[index], shared.found_routes[child, winner]
            node.feature, node.low, node.gain = best.feature, best.cut, best.gain
            node.priority, node.missing_branch = best.score, best.missing_branch
            node.first_route, node.route_count = step.routes, best.route_count
            copy_routes(routes, growth.routes[step.routes :], best.route_count)
            step.routes += best.route_count


@spliced
def _route_bins(growth: Growth, shared: Shared) -> None:
    """Find each bin's branch at the split of `step.node`, and the totals of its left child."""
    node, left = growth.nodes[shared.step[0].node], growth.totals[shared.step[0].nodes]
    first, stop = shared.first_bins[node.feature], shared.first_bins[node.feature + 1]
    bins, branches = growth.histograms[node.histogram][first:stop], shared.branches
    for at in range(len(bins)):
        branches[at] = at > node.low
    for route in range(node.first_route, node.first_route + node.route_count):
        branches[growth.routes[route, 0] + 1] = growth.routes[route, 1]
    branches[0] = node.missing_branch == RIGHT
    node.missing_branch = node.missing_branch if bins[0, ROWS] else NOWHERE
    rows = weight = moment = 0.0
    for at in range(len(bins)):
        if not branches[at]:
            rows, weight = rows + bins[at, ROWS], weight + bins[at, WEIGHT]
            moment += bins[at, MOMENT]
    left[ROWS], left[WEIGHT], left[MOMENT] = rows, weight, moment


@spliced
def _add_children(growth: Growth, shared: Shared) -> None:
    """The smaller child of `step.node` becomes `step.node`, and the other `step.sibling`."""
    step, nodes, totals = shared.step[0], growth.nodes, growth.totals
    node, left = nodes[step.node], step.nodes
    node.first_child, node.priority, step.nodes = left, 0.0, left + 2
    for slot in range(WIDTH):
        totals[left + 1, slot] = totals[step.node, slot] - totals[left, slot]
    start, stop = np.int64(node.start), np.int64(node.stop)
    middle = _join_lefts(growth.rows, node, shared)
    _begin_node(nodes[left], start, middle, node.depth + 1)  # type: ignore[arg-type]
    _begin_node(nodes[left + 1], middle, stop, node.depth + 1)  # type: ignore[arg-type]
    is_right_smaller = stop - middle < middle - start
    step.node, step.sibling = left + is_right_smaller, left + 1 - is_right_smaller
    nodes[step.node].histogram, nodes[step.sibling].histogram = step.nodes // 2, node.histogram


@inlined
def _join_lefts(rows: Ints, node: Struct, shared: Shared) -> int:
    """Each task has partitioned its own range. Swap the rows that go left to the front of all."""
    middle: Any = np.int64(node.start)
    for part in range(shared.step[0].parts):
        start, lefts = _range_of(node, part, shared.step[0].parts)[0], int(shared.sums[part, ROWS])
        swaps = min(start - middle, lefts)
        front, back = rows[middle:], rows[start + lefts - swaps :]
        for at in range(swaps):
            front[at], back[at] = back[at], front[at]
        middle += lefts
    return int(middle)


@spliced
def _do(booster: Booster, scratch: Scratch, task: int) -> None:
    data, stats, _, _, objective, growth, shared = booster
    step = shared.step[0]
    node = growth.nodes[step.node]
    start, stop = _range_of(node, task, step.parts)
    rows = growth.rows[start:stop]
    if step.kind == _GRADIENTS:
        take_steps(objective, step.last_output, growth.steps, growth.leaves, start, stop)
        fill_gradients(objective, step.output, start, stop, stats.quantised, shared.sums[task])
        for at in range(len(rows)):
            rows[at] = start + at
    elif step.kind == _PARTITION:
        bins, sides = data.bins_by_feature[node.feature], shared.sides[start:stop]
        for at, row in enumerate(rows):
            sides[at] = shared.branches[bins[np.uint32(row)]]
        shared.sums[task, ROWS] = partition_by_side(rows, sides, shared.spare[start + task :])
    elif step.kind == _FILL:
        histogram = shared.partial[task] if task else growth.histograms[node.histogram]
        first, stop = np.int64(0), len(data.categories)
        fill_bins(data.bins, stats.quantised, rows, shared.first_bins, first, stop, histogram)  # type: ignore[arg-type]
    else:
        _search_block(booster, scratch, task)


@spliced
def _search_block(booster: Booster, scratch: Scratch, block: int) -> None:
    """Complete both children's histograms of some features, and search them."""
    data, stats, limits, _, _, growth, shared = booster
    step, first, stop = shared.step[0], shared.blocks[block], shared.blocks[block + 1]
    low, high, small = shared.first_bins[first], shared.first_bins[stop], growth.nodes[step.node]
    filled = growth.histograms[small.histogram]
    if step.is_filled:
        for part in range(1, len(shared.partial)):
            add_bins(filled[low:high], shared.partial[part][low:high], 1.0)
    else:
        rows = growth.rows[small.start : small.stop]
        fill_bins(data.bins, stats.quantised, rows, shared.first_bins, first, stop, filled)
    for child, index in enumerate((step.node, step.sibling)):
        shared.found[child, block].score = -math.inf
        if index == NOWHERE or not _can_split(limits, growth.nodes[index]):
            continue
        node = growth.nodes[index]
        rows, histogram = growth.rows[node.start : node.stop], growth.histograms[node.histogram]
        if index == step.sibling:
            add_bins(histogram[low:high], filled[low:high], -1.0)
        for slot in range(WIDTH):
            scratch.search.totals[slot] = growth.totals[index, slot]
        search_features(
            data,
            stats,
            limits,
            scratch,
            rows,
            histogram,
            shared.first_bins,
            first,
            stop,
            step.dispersion,
        )
        best = shared.found[child, block] = scratch.search.best[0]
        copy_routes(scratch.groups.routes, shared.found_routes[child, block], best.route_count)


@inlined
def _begin_node(node: Struct, start: int, stop: int, depth: int) -> None:
    node.start, node.stop, node.weight, node.depth = start, stop, stop - start, depth
    node.first_child, node.priority, node.route_count = NOWHERE, 0.0, 0


@inlined
def _can_split(limits: Limits, node: Struct) -> bool:
    return bool(node.depth < limits.max_depth and node.weight >= limits.min_split_rows)


@inlined
def _parts_for(shared: Shared, node: Struct) -> int:
    return len(shared.partial) if node.weight >= shared.least_rows else 1


@inlined
def _range_of(node: Struct, part: int, parts: int) -> tuple[int, int]:
    size = node.stop - node.start
    return node.start + size * part // parts, node.start + size * (part + 1) // parts
