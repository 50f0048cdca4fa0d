"""Gradient boosting on log loss or squared error, by Newton steps on binned columns."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.boosting.gradients import Objective
from whytree.core.kernels.boosting.grower import LeafStep
from whytree.core.kernels.search.state import Limits
from whytree.core.learn.cart.tree_builder import Grown
from whytree.core.learn.ensembles.newton_tree import Binned, NewtonGrower
from whytree.core.learn.folds import shuffled_folds
from whytree.core.learn.limits import limits_for
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.learn.monotone import directions_for
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import Ensemble, logistic, probabilities_from
from whytree.core.model.size import tree_bytes
from whytree.core.model.tree import Tree
from whytree.core.predict.ensembles.packed_trees import PackedTrees
from whytree.core.thread_pool import ThreadPool

_LEAVES, _LEAF_ROWS = 31, 20
_LEAST_HESSIAN = 1e-3  # in a leaf. A high minimum would forbid a leaf of a rare class alone.
L2_PENALTY = 5.0
"""For classes, added to each leaf's Hessian, which is about the expected count of a rare class.

Without it, a leaf that expects almost none of a class and has none would still take a step of -1.
"""
_LONGEST_STEP = 10.0
"""In log odds. A Newton step toward a class of probability p is up to 1 / p, far past the best."""
_STOP_EARLY_ABOVE = 10_000
_HOLD_OUT_ONE_IN = 10
_PATIENCE = 10
_TREES_AT_ONCE = 50  # are built together, and only then is their size known
_SHARING = 20  # threads share a step for so much less than it costs to start one
_MOST_THREADS = 8  # beyond, the steps of all but the first nodes are too short to share
_HEADROOM = 2.0**6  # a residual may be this many times the targets' range, and its sums stay exact


class _Objective:
    """The loss, and where its scores start. Targets and weights are scaled to about 1."""

    def __init__(self, training: TrainingSet, rows: Ints) -> None:
        self.is_logistic, self.centre, self.unit = training.classes is not None, 0.0, 1.0
        self.weights = np.empty(0)
        if training.weights is not None:
            self.weights = training.weights / math.fsum(training.weights[rows].tolist()) * len(rows)
        if training.classes:
            first = int(len(training.classes) == 2)
            labels = np.arange(first, len(training.classes))[:, None]
            self.actual: Floats = (training.outcomes == labels).astype(np.float64)
        else:
            targets = training.outcomes[rows]
            self.centre = float(np.median(targets))
            self.unit = 2.0 ** math.frexp(float(np.ptp(targets)))[1]
            self.actual = ((training.outcomes - self.centre) / self.unit)[None]
        heaviest = len(training) * self.weights.max(initial=1.0)
        self.grid = 2.0 ** (math.frexp(heaviest * _HEADROOM)[1] - 52)

    def start(self, rows: Ints) -> Floats:
        """The best constant scores."""
        means = np.array([self.mean(actual[rows], rows) for actual in self.actual])
        if not self.is_logistic:
            return means
        means = means.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return np.asarray(np.log(means / (1 - means) if len(means) == 1 else means))

    def for_kernel(self, rows: Ints, start: Floats) -> Objective:
        state = np.exp(start) if self.is_logistic else start
        return Objective(
            self.actual.take(rows, axis=1),
            self.weights[rows] if len(self.weights) else self.weights,
            self.is_logistic,
            self.grid,
            state[:, None].repeat(len(rows), axis=1),
            np.ones(len(rows)),
        )

    def loss(self, scores: Floats, rows: Ints) -> float:
        """`scores` are [row, output], of these rows alone."""
        actual = self.actual[:, rows]
        if not self.is_logistic:
            return self.mean((scores[:, 0] - actual[0]) ** 2, rows) * self.unit**2
        if len(actual) == 1:
            of_own_class = logistic(scores[:, 0] * (2 * actual[0] - 1))
        else:
            of_own_class = (probabilities_from(scores) * actual.T).sum(axis=1)
        return self.mean(-np.log(np.maximum(of_own_class, LEAST_PROBABILITY)), rows)

    def mean(self, amounts: Floats, rows: Ints) -> float:
        """`rows` are ordered by content, so the sum does not depend on the input order."""
        return float(np.average(amounts, weights=self.weights[rows] if len(self.weights) else None))


def grow_boosting(
    training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool
) -> Ensemble:
    positions, folds = shuffled_folds(training, rows, _HOLD_OUT_ONE_IN, params.random_state)
    order = rows[positions]
    stops_early = params.early_stopping
    if stops_early == "auto":
        stops_early = len(rows) > _STOP_EARLY_ABOVE
    held_out = order[:0]
    if stops_early and len(rows) >= _HOLD_OUT_ONE_IN:
        is_held = folds == folds.max()
        order, held_out = order[~is_held], order[is_held]

    schema, objective = training.schema, _Objective(training, order)
    binned, start = Binned(schema, training.table, order, pool), objective.start(order)
    constraints, first = directions_for(training, params), int(len(training.classes or ()) == 2)
    directions = [constraints.of_score(first + output) for output in range(len(start))]
    rate, is_constrained = params.learning_rate, any(constraints.signs)
    step = LeafStep(rate, _LONGEST_STEP, L2_PENALTY) if training.classes else LeafStep(rate)
    threads = min(pool.threads_for(_SHARING * len(rows) * len(schema.features)), _MOST_THREADS)
    limits = _limits(training, params, order)
    grower = NewtonGrower(schema, binned, objective.for_kernel(order, start), limits, step, threads)
    size = 0

    def grow_one(output: int) -> Grown:
        grown = grower.grow(output, directions[output] if is_constrained else None)
        pool.advance(1 / (params.n_estimators * len(directions)))
        return grown

    def grow(rounds: int) -> list[Tree]:
        nonlocal size
        trees: list[Tree] = []
        outputs = [*range(len(directions))] * rounds
        for first in range(0, len(outputs), _TREES_AT_ONCE):
            trees += binned.trees_from([*map(grow_one, outputs[first : first + _TREES_AT_ONCE])])
            size += sum(map(tree_bytes, trees[first:]))
            training.size_limit.check(size)
        return trees

    with pool.assisted([grower.assistant() for _ in range(threads - 1)]):
        if len(held_out):
            trees, quality = _until_no_better(grow, params, training, objective, start, held_out)
        else:
            trees, quality = grow(params.n_estimators), {}
    if (unit := objective.unit) != 1:
        trees = [replace(tree, value=tree.value * unit, gain=tree.gain * unit**2) for tree in trees]
    start = start * unit + objective.centre
    return Ensemble("boosting", tuple(trees), tuple(start.tolist()), quality)


def _until_no_better(
    grow: Callable[[int], list[Tree]],
    params: Parameters,
    training: TrainingSet,
    objective: _Objective,
    start: Floats,
    held_out: Ints,
) -> tuple[list[Tree], dict[str, float]]:
    """The trees up to the round with the least loss on the held-out rows, and that loss."""
    trees: list[Tree] = []
    losses: list[float] = []
    scores, outputs, best = np.tile(start, (len(held_out), 1)), len(start), 0
    while rounds := min(best + 1 + _PATIENCE, params.n_estimators) - len(losses):
        trees += (more := grow(rounds))
        packed = PackedTrees(Ensemble("boosting", tuple(more), tuple(start)))
        for first in range(0, len(more), outputs):
            scores += packed.sums(training.table.addresses, held_out, slice(first, first + outputs))
            losses.append(objective.loss(scores, held_out))
        best = int(np.argmin(losses))
    return trees[: (best + 1) * outputs], {"validation_loss": losses[best]}


def _limits(training: TrainingSet, params: Parameters, rows: Ints) -> Limits:
    """Each leaf gets room for a histogram, so `max_leaves` is no more than a tree can reach."""
    leaf_rows = params.min_samples_leaf or max(min(_LEAF_ROWS, len(rows) // 10), 1)
    limits = limits_for(params.model_copy(update={"min_samples_leaf": leaf_rows}), training, rows)
    reachable = min(len(rows) // limits.min_leaf_rows, 2 ** min(limits.max_depth, 31))
    leaves = max(min(params.max_leaf_nodes or _LEAVES, reachable), 1)
    return limits._replace(max_leaves=leaves, min_leaf_weight=_LEAST_HESSIAN)
