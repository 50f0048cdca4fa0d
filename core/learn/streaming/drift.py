"""Drift adaptation: a drifted node becomes a new leaf, with only its rows since the change."""

import numpy as np

from whytree.core.arrays import Flags, Ints
from whytree.core.kernels.hoeffding.state import Histograms, StreamTree, Window
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED
from whytree.core.learn.streaming.memory import new_tree
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.model.tree import offsets


def reset_subtree(
    old: StreamTree, window: Window, store: Histograms, params: StreamParameters
) -> StreamTree:
    """The tree without the drifted node's subtree. Updates the window and the histograms too."""
    now, size, drifted = old.counters[0].tolist()
    inside = _subtree(old.nodes["parent"][:size], drifted)
    remains = ~inside
    remains[drifted] = True
    moved = np.cumsum(remains) - 1
    moved[inside] = leaf = moved[drifted]

    tree = new_tree(params, old.classes.shape[1], len(old.splits.route_category))
    tree.counters[0] = now, remains.sum(), NOWHERE
    _copy_nodes(old, tree, ~inside, moved)
    for name in ("parent", "depth"):  # its ancestors come before it, so they have not moved
        tree.nodes[name][leaf] = old.nodes[name][drifted]
    ancestor = leaf
    while (ancestor := tree.nodes["parent"][ancestor]) != NOWHERE:  # reset their drift tests
        tree.nodes["excess"][ancestor], tree.nodes["stable_until"][ancestor] = 0, now
    held = store.owner != NOWHERE
    store.owner[held] = np.where(inside, NOWHERE, moved)[store.owner[held]]

    length = len(window.node)
    window.node[: min(now, length)] = moved[window.node[: min(now, length)]]
    numbers = np.arange(max(old.nodes["stable_until"][drifted], now - length), now)
    _give_rows(tree, window, leaf, numbers[window.node[numbers % length] == leaf])
    return tree


def _subtree(parents: Ints, top: int) -> Flags:
    inside = [False] * len(parents)
    for node, parent in enumerate(parents[top:].tolist(), top):
        inside[node] = node == top or inside[parent]
    return np.array(inside)


def _copy_nodes(old: StreamTree, tree: StreamTree, copied: Flags, moved: Ints) -> None:
    here = np.flatnonzero(copied)
    there, before, after = moved[here], old.splits, tree.splits
    tree.nodes[there], tree.classes[there] = old.nodes[here], old.classes[here]
    tree.nodes["parent"][there[1:]] = moved[old.nodes["parent"][here[1:]]]
    after.first_child[there] = moved[before.first_child[here]]
    for name in ("feature", "threshold", "missing_branch"):
        getattr(after, name)[there] = getattr(before, name)[here]

    counts, new_counts = np.diff(before.first_route)[: len(copied)], np.zeros(len(tree.nodes), int)
    new_counts[there] = counts[here]
    after.first_route[:] = offsets(new_counts)
    routes = np.flatnonzero(np.repeat(copied, counts))
    after.route_category[: len(routes)] = before.route_category[routes]
    after.route_branch[: len(routes)] = before.route_branch[routes]


def _give_rows(tree: StreamTree, window: Window, leaf: int, numbers: Ints) -> None:
    places = numbers % len(window.node)
    window.earlier[places] = [NOWHERE, *numbers[:-1]]
    tree.nodes["newest"][leaf], tree.nodes["rows"][leaf] = numbers[-1], len(numbers)
    labels, classes = window.labels[places], tree.classes.shape[1]
    tree.classes[leaf, :, WEIGHTED] = np.bincount(labels, window.weights[places], classes)
    tree.classes[leaf, :, RAW] = np.bincount(labels, minlength=classes)
