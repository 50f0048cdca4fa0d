"""A random forest: exact CART trees on bootstrap samples, each node searching a few features."""

import math
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.learn.cart.grower import grow_alone
from whytree.core.learn.cart.plan import bins_for, make_plan, needs_bins
from whytree.core.learn.folds import shuffle
from whytree.core.learn.limits import split_penalties
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.learn.monotone import directions_for, make_monotone
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pooling import with_every_route
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.size import tree_bytes
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ThreadPool

_ROWS_PER_LEAF_ROW = 5000  # leaves grow with the table, so that trees stay a few thousand nodes
_TREES_PER_WAVE = 10  # for each thread: their out-of-bag rows are held until the wave ends
_SORT_BELOW = 128  # histograms of a few features are cheap, while lists are kept for all


def grow_forest(
    training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool
) -> Ensemble:
    if params.min_samples_leaf is None:
        least = max(len(rows) // _ROWS_PER_LEAF_ROW, 1)
        params = params.model_copy(update={"min_samples_leaf": least})
    positions, cases = shuffle(training, rows, 0)
    order, penalties = rows[positions], split_penalties(training)
    penalties[[feature.is_ordered for feature in training.schema.features]] = 0.0
    max_features = _features_per_node(params, training)
    bins_for(training)  # now, on all threads, rather than in whichever tree asks first
    directions = directions_for(training, params)
    sizes: list[int] = []

    def grow(number: int) -> tuple[Tree, Ints, Ints]:
        """A tree, the rows that it never saw, and where they end."""
        random = np.random.default_rng([params.random_state, number])
        drawn = np.bincount(order[random.integers(len(rows), size=len(rows))], None, len(training))
        weights = np.multiply(
            drawn, 1 if training.weights is None else training.weights, dtype=float
        )
        in_bag = rows.compress(drawn[rows] > 0)
        if cases[-1] < len(cases) - 1:  # the duplicates of a sampled row are not out of bag
            drawn[order] = np.bincount(cases, drawn[order])[cases] > 0
        out_of_bag = rows.compress(drawn[rows] == 0)
        plan = make_plan(training, params, in_bag, penalties, weights)
        limits = plan.limits._replace(max_features=max_features, seed=int(random.integers(2**62)))
        if needs_bins(training) and 2 * max_features <= len(penalties):
            limits = limits._replace(sort_below=_SORT_BELOW)
        tree = grow_alone(
            training.schema, plan._replace(limits=limits), pool, 1 / params.n_estimators
        )
        tree = with_every_route(training.schema, tree, only_pooled=True)
        tree = make_monotone(training.schema, tree, directions, params.criterion, in_ensemble=True)
        sizes.append(tree_bytes(tree))
        training.size_limit.check(sum(sizes))
        return tree, out_of_bag, end_nodes(tree, training.table, out_of_bag, ThreadPool(1), True)[0]

    outputs = len(training.classes or [None])
    trees, totals, votes = [], np.zeros((len(training), outputs)), np.zeros(len(training))
    threads = pool.threads_for(20 * len(rows) * len(penalties))
    for first in range(0, params.n_estimators, _TREES_PER_WAVE * threads):
        wave = range(params.n_estimators)[first : first + _TREES_PER_WAVE * threads]
        for tree, out_of_bag, ends in pool.map(grow, wave, threads):
            trees.append(tree)
            totals[out_of_bag] += tree.value.take(ends, axis=0)
            votes[out_of_bag] += 1
    forest = Ensemble("forest", tuple(trees), (0.0,) * outputs)
    voted = order[votes[order] > 0]
    if not len(voted):
        return forest
    return replace(forest, quality=_quality(training, voted, totals[voted] / votes[voted, None]))


def _features_per_node(params: Parameters, training: TrainingSet) -> int:
    features, asked = len(training.schema.features), params.max_features
    if asked is None:
        asked = "sqrt" if training.classes else 0.5
    if isinstance(asked, str):
        count = math.sqrt(features) if asked == "sqrt" else math.log2(features)
    else:
        count = asked if isinstance(asked, int) else asked * features
    return min(max(int(count), 1), features)


def _quality(training: TrainingSet, rows: Ints, answers: Floats) -> dict[str, float]:
    outcomes = training.outcomes[rows]
    weights = np.ones(len(rows)) if training.row_weights is None else training.row_weights[rows]

    def mean(amounts: Floats) -> float:
        return math.fsum((amounts * weights).tolist()) / math.fsum(weights.tolist())

    if training.classes:
        given = np.maximum(answers[np.arange(len(rows)), outcomes], LEAST_PROBABILITY)
        return {
            "accuracy": mean(answers.argmax(axis=1) == outcomes),
            "log_loss": mean(-np.log(given)),
        }
    error, variance = mean((answers[:, 0] - outcomes) ** 2), mean((outcomes - mean(outcomes)) ** 2)
    return {"r2": 1 - error / variance if variance else 0.0, "rmse": math.sqrt(error)}
