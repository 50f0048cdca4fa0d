"""Choosing a subtree and a strength of shrinkage by cross-validation."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.learn.folds import Fold, RepeatedFolds, forward_folds
from whytree.core.learn.limits import split_penalties
from whytree.core.learn.losses import LEAST_PROBABILITY, node_losses
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pruning.cost_complexity import Subtrees
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Tuning
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.table import end_nodes
from whytree.core.predict.tree.traversal import Traversal
from whytree.core.thread_pool import ThreadPool

STRENGTHS = np.array([0.0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024])
"""The strengths of shrinkage that are tried, in rows."""

Folds = Sequence[Fold] | RepeatedFolds

_GROWTH_BEYOND_THE_CAP = 4
_MOST_ROUNDS = 4
_ROWS_FOR_STEADY_FOLDS = 10_000
_BLENDS_AT_ONCE = 64
_MOST_FALLBACKS = 0.015  # of held-out rows
_NO_BETTER = 1e-9  # losses this close are tied, and the smaller tree wins


class FoldScore(NamedTuple):
    """How one fold's tree did on the rows that it never saw."""

    subtrees: Subtrees
    losses: Floats
    """[entry, strength] summed over those rows."""
    weight: float
    unmatched: Floats
    """[entry] the weight of those that found no branch."""


def tuned_tree(
    grow: Callable[[Parameters, Ints, float, Floats], tuple[Tree, Flags | None]],
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    folds: Folds | None,
    pool: ThreadPool,
) -> tuple[Tree, dict[str, Any]]:
    """Grow a tree on all rows and one per fold. Returns the first, and how `Model` prunes it."""
    most_leaves = params.max_leaf_nodes or (64 if training.classes else 256)
    grown_leaves = params.max_leaf_nodes or _GROWTH_BEYOND_THE_CAP * most_leaves
    growth = params.model_copy(update={"max_leaf_nodes": grown_leaves})
    # Nobody reads the folds' trees, so they are spared the rounding of a tuned tree's cuts.
    in_folds = growth.model_copy(update={"pruning": "none"})
    strengths = STRENGTHS if params.shrinkage == "auto" else np.array([params.shrinkage])
    if training.times and not folds:
        folds = forward_folds(training, training.times.values, rows, params.cv)
    # On a small table one random assignment of folds is too noisy, so it is repeated.
    rounds = 1 if folds else max(min(_ROWS_FOR_STEADY_FOLDS // len(rows), _MOST_ROUNDS), 1)
    folds = folds or RepeatedFolds(training, rows, params.cv, rounds, params.random_state)
    share, penalties = 1 / (len(folds) + 1), split_penalties(training)

    def fit(number: int) -> Any:
        if number < 0:
            return Subtrees(*grow(growth, rows, share, penalties))
        seen, held_out = folds[number]
        subtrees = Subtrees(*grow(in_folds, seen, share, penalties))
        return _score_fold(subtrees, training, held_out, strengths)

    threads = pool.threads_for(len(rows) * len(training.schema.features))
    subtrees, *scores = pool.map(fit, range(-1, len(folds)), threads)
    tuning = _tune(subtrees, scores, strengths, rounds)

    # The smallest tree that ties with the best, or for cv_1se is within its standard error.
    first = subtrees.with_leaves(most_leaves)
    best = min(tuning[first:], key=lambda entry: entry.loss)
    if params.algorithm == "cart":
        # A fallback costs a review, so a tree with many gives way to one that is about as good.
        calm = max(first, _first_with_few_fallbacks(subtrees, scores))
        other = min(tuning[calm:], key=lambda entry: entry.loss)
        if other.loss <= best.loss + best.standard_error:
            first, best = calm, other
    slack = best.standard_error if params.pruning_method == "cv_1se" else 0.0
    limit = best.loss * (1 + _NO_BETTER) + slack
    entry = max(at for at in range(first, len(tuning)) if tuning[at].loss <= limit)
    cuts, shrinkage = subtrees.cuts(entry), tuning[entry].shrinkage
    return subtrees.tree, {"cuts": cuts, "shrinkage": shrinkage, "tuning": tuning}


def _score_fold(
    subtrees: Subtrees, training: TrainingSet, rows: Ints, strengths: Floats
) -> FoldScore:
    """Score every subtree, under every strength, with one walk of the held-out rows."""
    tree, blended = subtrees.tree, rows[:0]
    ends, _ = end_nodes(tree, training.table, rows, ThreadPool(n_jobs=1))
    if tree.blends:
        is_stuck = tree.child_count[ends] > 0
        blended, rows, ends = rows[is_stuck], rows[~is_stuck], ends[~is_stuck]
    weights = None if training.weights is None else training.weights[rows]
    ended = _totals_at(tree, ends, training.outcomes[rows], weights)
    losses = subtrees.over_leaves(node_losses(tree, _totals_through(tree, ended), strengths))
    # A row that found no branch is answered by the split where it stopped.
    losses += subtrees.over_splits(node_losses(tree, ended, strengths))
    weight = ended.sum() if training.classes else ended[:, 0].sum()
    unmatched = subtrees.over_splits(ended.sum(axis=1) if training.classes else ended[:, 0])
    if len(blended):
        more_losses, more_weight = _score_blends(subtrees, training, blended, strengths)
        losses, weight = losses + more_losses, weight + more_weight
    return FoldScore(subtrees, losses, float(weight), unmatched)


def _typical_alphas(subtrees: Subtrees) -> Floats:
    """Each entry is matched in the folds at the geometric middle of its range of alphas."""
    return np.append(np.sqrt(subtrees.alphas[:-1]) * np.sqrt(subtrees.alphas[1:]), np.inf)


def _first_with_few_fallbacks(subtrees: Subtrees, scores: Sequence[FoldScore]) -> int:
    """A smaller subtree never has more fallbacks, and the root alone has none."""
    typical = _typical_alphas(subtrees)
    unmatched = sum(score.unmatched[score.subtrees.at_alpha(typical)] for score in scores)
    return int(np.argmax(unmatched <= _MOST_FALLBACKS * sum(score.weight for score in scores)))


def _tune(
    subtrees: Subtrees, scores: Sequence[FoldScore], strengths: Floats, rounds: int
) -> tuple[Tuning, ...]:
    """Each entry's held-out loss, at the strength that suits it best.

    Further rounds of folds reuse the same rows, so they do not narrow the standard error.
    """
    typical = _typical_alphas(subtrees)
    losses = np.array([score.losses[score.subtrees.at_alpha(typical)] for score in scores])
    weights = np.array([score.weight for score in scores])[:, None]
    best = losses.sum(axis=0).argmin(axis=1)
    by_fold = losses[:, np.arange(len(typical)), best] / weights
    shares = weights / weights.sum()
    mean = (shares * by_fold).sum(axis=0)
    scale = np.where(mean > 0, mean, 1.0)  # or the square of a squared error could overflow
    degrees_of_freedom = max(len(scores) // rounds - 1, 1)
    variance = (shares * ((by_fold - mean) / scale) ** 2).sum(axis=0) / degrees_of_freedom
    columns = mean, scale * np.sqrt(variance), strengths[best]
    return tuple(map(Tuning, *(column.tolist() for column in columns)))


def _score_blends(
    subtrees: Subtrees, training: TrainingSet, rows: Ints, strengths: Floats
) -> tuple[Floats, float]:
    """The losses and weight of rows that C4.5 blends, whose loss is not a sum over nodes."""
    tree, traversal = subtrees.tree, Traversal(training.schema, subtrees.tree)
    weights = np.ones(len(training)) if training.weights is None else training.weights
    rows = training.in_fixed_order(rows)
    values = tree.shrunk_by_each(strengths)
    losses = np.zeros((len(subtrees.alphas), len(strengths)))
    for some in np.array_split(rows, math.ceil(len(rows) / _BLENDS_AT_ONCE)):
        ended = np.zeros((len(tree), len(some)))
        for place, row in enumerate(some):
            endings, _ = traversal.blend(training.clean_row(row), 0, [])
            ended[list(endings), place] = list(endings.values())
        of_own_class = values[:, :, training.outcomes[some]]  # [node, strength, row]
        chances = subtrees.over_leaves(of_own_class * _totals_through(tree, ended)[:, None])
        chances += subtrees.over_splits(of_own_class * ended[:, None])
        losses -= (np.log(chances.clip(LEAST_PROBABILITY, 1.0)) * weights[some]).sum(axis=2)
    return losses, float(weights[rows].sum())


def _totals_at(tree: Tree, ends: Ints, outcomes: Floats, weights: Floats | None) -> Floats:
    """The totals, as `node_losses` takes them, of the rows that ended at each node."""
    classes = tree.counts.shape[1]
    if weights is not None or not classes:
        # Sums of floats depend on their order, so sort the rows by content first.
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
