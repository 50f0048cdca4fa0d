"""Gradient boosting on log loss or squared error, by Newton steps on binned columns."""

import math
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.boosting.newton import newton_stats
from whytree.core.kernels.search.state import Limits
from whytree.core.learn.ensembles.newton_tree import LeafStep, NewtonGrower, bin_for_boosting
from whytree.core.learn.folds import shuffled_folds
from whytree.core.learn.limits import limits_for
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.learn.monotone import directions_for
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import Ensemble, logistic, probabilities_from
from whytree.core.model.monotone import Directions
from whytree.core.model.size import tree_bytes
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ForkJoin, ThreadPool, row_ranges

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
_HEADROOM = 2.0**6  # a residual may be this many times the targets' range, and its sums stay exact


class _Objective:
    """The loss, over scores that are [output, row]. Targets and weights are scaled to about 1."""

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

    def predicted(self, scores: Floats) -> Floats:
        if not self.is_logistic:
            return scores.copy()
        return logistic(scores) if len(scores) == 1 else probabilities_from(scores.T).T.copy()

    def loss(self, scores: Floats, rows: Ints) -> float:
        predicted, actual = self.predicted(scores[:, rows]), self.actual[:, rows]
        if not self.is_logistic:
            return self.mean((predicted[0] - actual[0]) ** 2, rows) * self.unit**2
        if len(actual) == 1:
            of_own_class = np.where(actual[0], predicted[0], 1 - predicted[0])
        else:
            of_own_class = (predicted * actual).sum(axis=0)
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

    objective, binned = _Objective(training, order), bin_for_boosting(training, order, pool)
    start = objective.start(order)
    scores = np.repeat(start[:, None], len(training), axis=1)
    constraints, first = directions_for(training, params), int(len(training.classes or ()) == 2)
    directions = [constraints.of_score(first + output) for output in range(len(start))]
    rounds: list[list[Tree]] = []
    losses: list[float] = []
    size = 0
    with pool.fork_join(
        pool.threads_for(len(rows) * len(training.schema.features) // 2)
    ) as threads:
        limits, in_order = _limits(training, params, order), np.sort(order).astype(np.int32)
        rate = params.learning_rate
        step = LeafStep(rate, _LONGEST_STEP, L2_PENALTY) if training.classes else LeafStep(rate)
        grower = NewtonGrower(training.schema, binned, limits, step, in_order, threads)
        for _ in range(params.n_estimators):
            rounds.append(_one_round(grower, objective, scores, directions, threads))
            size += sum(map(tree_bytes, rounds[-1]))
            training.size_limit.check(size)
            pool.advance(1 / params.n_estimators)
            if len(held_out):
                for output, tree in enumerate(rounds[-1]):
                    ends, _ = end_nodes(tree, training.table, held_out, pool, True)
                    scores[output, held_out] += tree.value[ends, 0]
                losses.append(objective.loss(scores, held_out))
                if len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
                    break
    if losses:
        rounds = rounds[: np.argmin(losses) + 1]
    unit = objective.unit
    trees = [replace(t, value=t.value * unit, gain=t.gain * unit**2) for ts in rounds for t in ts]
    quality = {"validation_loss": min(losses)} if losses else {}
    return Ensemble(
        "boosting", tuple(trees), tuple((start * unit + objective.centre).tolist()), quality
    )


def _one_round(
    grower: NewtonGrower,
    objective: _Objective,
    scores: Floats,
    directions: list[Directions],
    threads: ForkJoin,
) -> list[Tree]:
    """A tree for each output, all from the scores as they were when the round began."""
    spans = [slice(*span) for span in row_ranges(scores.shape[1], threads.size)]
    predicted: dict[int, Floats] = {}
    trees = []
    for output in range(len(scores)):

        def fill(own: int, output: int = output) -> float:
            span = spans[own]
            if not output:
                predicted[own] = objective.predicted(scores[:, span])
            given = predicted[own][output], objective.actual[output, span], objective.weights[span]
            return newton_stats(
                *given, objective.is_logistic, objective.grid, grower.quantised[span]
            )

        trees.append(grower.grow(sum(threads.run(fill)), scores[output], directions[output]))
    return trees


def _limits(training: TrainingSet, params: Parameters, rows: Ints) -> Limits:
    leaf_rows = params.min_samples_leaf or max(min(_LEAF_ROWS, len(rows) // 10), 1)
    given = {"max_leaf_nodes": params.max_leaf_nodes or _LEAVES, "min_samples_leaf": leaf_rows}
    limits = limits_for(params.model_copy(update=given), training, rows)
    return limits._replace(min_leaf_weight=_LEAST_HESSIAN)
