"""Choosing a subtree and a strength of shrinkage by cross-validation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.learn.losses import LEAST_PROBABILITY, node_losses
from whytree.core.learn.pruning.cost_complexity import Subtrees
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Tuning
from whytree.core.model.tree import Tree
from whytree.core.predict.table import end_nodes
from whytree.core.predict.tree.traversal import Walker
from whytree.core.thread_pool import ThreadPool

STRENGTHS = np.array([0.0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024])
"""The strengths of shrinkage that are tried, in rows."""

_BLENDS_AT_ONCE = 64
_NO_BETTER = 1e-9  # losses this close are tied, and the smaller tree wins


class FoldScore(NamedTuple):
    """How one fold's tree did on the rows that it never saw."""

    subtrees: Subtrees
    losses: Floats
    """[entry, strength] summed over those rows."""
    weight: float


def score_fold(tree: Tree, training: TrainingSet, rows: Ints, strengths: Floats) -> FoldScore:
    """Score every subtree of `tree`, under every strength, with one walk of the held-out rows."""
    ends, _ = end_nodes(tree, training.table, rows, ThreadPool(n_jobs=1))
    subtrees, blended = Subtrees(tree), rows[:0]
    if tree.blends:
        is_stuck = tree.child_count[ends] > 0
        blended, rows, ends = rows[is_stuck], rows[~is_stuck], ends[~is_stuck]
    weights = None if training.weights is None else training.weights[rows]
    ended = _totals_at(tree, ends, training.outcomes[rows], weights)
    losses = subtrees.over_leaves(node_losses(tree, _totals_through(tree, ended), strengths))
    # A row that found no branch is answered by the split where it stopped.
    losses += subtrees.over_splits(node_losses(tree, ended, strengths))
    weight = ended.sum() if training.classes else ended[:, 0].sum()
    if len(blended):
        more = _score_blends(subtrees, training, blended, strengths)
        losses, weight = losses + more.losses, weight + more.weight
    return FoldScore(subtrees, losses, float(weight))


def tune(
    subtrees: Subtrees, scores: Sequence[FoldScore], strengths: Floats, rounds: int
) -> tuple[Tuning, ...]:
    """Each entry's held-out loss, at the strength that suits it best.

    Further rounds of folds reuse the same rows, so they do not narrow the standard error.
    """
    alphas = subtrees.alphas
    # Each entry is matched in the folds at the geometric middle of its range of alphas.
    typical = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
    losses = np.array([score.losses[score.subtrees.at_alpha(typical)] for score in scores])
    weights = np.array([score.weight for score in scores])[:, None]
    best = losses.sum(axis=0).argmin(axis=1)
    by_fold = losses[:, np.arange(len(alphas)), best] / weights
    shares = weights / weights.sum()
    mean = (shares * by_fold).sum(axis=0)
    scale = np.where(mean > 0, mean, 1.0)  # or the square of a squared error could overflow
    degrees_of_freedom = max(len(scores) // rounds - 1, 1)
    variance = (shares * ((by_fold - mean) / scale) ** 2).sum(axis=0) / degrees_of_freedom
    columns = mean, scale * np.sqrt(variance), strengths[best]
    return tuple(map(Tuning, *(column.tolist() for column in columns)))


def choose(subtrees: Subtrees, tuning: Sequence[Tuning], most_leaves: int, one_se: bool) -> int:
    """The entry of least loss, or the smallest tree within one standard error of that."""
    first = subtrees.with_leaves(most_leaves)
    best = min(tuning[first:], key=lambda entry: entry.loss)
    limit = best.loss * (1 + _NO_BETTER) + (best.standard_error if one_se else 0.0)
    return max(at for at in range(first, len(tuning)) if tuning[at].loss <= limit)


def _score_blends(
    subtrees: Subtrees, training: TrainingSet, rows: Ints, strengths: Floats
) -> FoldScore:
    """Score rows that C4.5 may send down several branches. A blend's loss is no sum over nodes."""
    tree, walker = subtrees.tree, Walker(training.schema, subtrees.tree)
    weights = np.ones(len(training)) if training.weights is None else training.weights
    rows = training.in_fixed_order(rows)
    values = tree.shrunk_by_each(strengths)
    losses = np.zeros((len(subtrees.alphas), len(strengths)))
    for some in np.array_split(rows, math.ceil(len(rows) / _BLENDS_AT_ONCE)):
        ended = np.zeros((len(tree), len(some)))
        for place, row in enumerate(some):
            endings, _ = walker.blend(training.clean_row(row), 0, [])
            ended[list(endings), place] = list(endings.values())
        of_own_class = values[:, :, training.outcomes[some]]  # [node, strength, row]
        chances = subtrees.over_leaves(of_own_class * _totals_through(tree, ended)[:, None])
        chances += subtrees.over_splits(of_own_class * ended[:, None])
        losses -= (np.log(chances.clip(LEAST_PROBABILITY, 1.0)) * weights[some]).sum(axis=2)
    return FoldScore(subtrees, losses, float(weights[rows].sum()))


def _totals_at(tree: Tree, ends: Ints, outcomes: Floats, weights: Floats | None) -> Floats:
    """The totals, as `node_losses` takes them, of the rows that ended at each node."""
    classes = tree.counts.shape[1]
    if weights is not None or not classes:
        # Sums of floats depend on their order, so give the rows one that their contents fix.
        order = np.argsort(outcomes) if weights is None else np.lexsort((outcomes, weights))
        ends, outcomes = ends[order], outcomes[order]
        weights = np.ones(len(order)) if weights is None else weights[order]
    if classes:
        cells = np.bincount(ends.astype(np.int64) * classes + outcomes, weights, tree.counts.size)
        return cells.reshape(-1, classes).astype(np.float64)
    distance = outcomes - tree.value[ends, 0]
    moments = [np.bincount(ends, weights * distance**power, len(tree)) for power in range(3)]
    return np.column_stack(moments)


def _totals_through(tree: Tree, ended: Floats) -> Floats:
    """The totals of the rows that passed each node."""
    through = ended.copy()
    for level in tree.levels[:0:-1]:
        parents, totals = tree.parent[level], through[level]
        if not tree.counts.shape[1]:
            shift = tree.value[level, 0] - tree.value[parents, 0]
            weight, distance, square = totals.T
            moved = distance + weight * shift
            totals = np.column_stack([weight, moved, square + shift * (distance + moved)])
        np.add.at(through, parents, totals)
    return through
