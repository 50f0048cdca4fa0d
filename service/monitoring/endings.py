"""Where the walks of a version's training rows ended: the baseline of its drift over leaves."""

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.model.model import Model
from whytree.core.model.tree import Tree
from whytree.service.registry.baselines import Baseline


def expected(model: Model, baseline: Baseline | None, live: Floats) -> Floats | None:
    """Rows by node of the model's tree, to compare with `live`. None if there is no telling."""
    if baseline is not None:
        return _stored(model, baseline)
    if (model.tree.samples % 1).any():  # C4.5 shared rows out, and a decision has one leaf
        return None
    return _counted(model.tree, live)


def _stored(model: Model, baseline: Baseline) -> Floats:
    grown, kept = model.grown, model.grown_nodes
    ends_at = np.full(len(grown), -1)
    ends_at[kept] = np.arange(len(kept))
    for level in grown.levels[1:]:
        ends_at[level] = np.where(ends_at[level] < 0, ends_at[grown.parent[level]], ends_at[level])
    nodes = ends_at[[int(node) for node in baseline.endings]]
    return np.asarray(np.bincount(nodes, list(baseline.endings.values()), len(kept)), np.float64)


def _counted(tree: Tree, live: Floats) -> Floats:
    """By the tree's own counts.

    A streaming tree may restart one branch, which has then counted for less time than its sibling.
    So where the branches do not add up to their parent, they are taken to share as they do live.
    """
    passed = live.copy()
    for level in reversed(tree.levels[1:]):
        np.add.at(passed, tree.parent[level], passed[level].copy())
    adds_up = np.bincount(tree.parent[1:], tree.samples[1:], len(tree)) == tree.samples
    reach = np.ones(len(tree))
    for level in tree.levels[1:]:
        parents = tree.parent[level]
        then = tree.samples[level] / np.maximum(tree.samples[parents], 1)
        now = passed[level] / np.maximum(passed[parents], 1)
        reach[level] = reach[parents] * np.where(adds_up[parents], then, now)
    stays = np.where(passed > 0, live / np.maximum(passed, 1), 1)
    ends = reach * np.where(tree.child_count == 0, 1, np.where(adds_up, 0, stays))
    # The branch with the shortest memory says how far chance can move the index.
    known = (reach > 0) & (tree.samples > 0)
    return np.asarray(ends * (tree.samples[known] / reach[known]).min())
