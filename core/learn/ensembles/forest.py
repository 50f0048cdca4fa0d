"""A random forest: exact CART trees on bootstrap samples, each node searching a few features."""

import math
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.learn.cart.grower import Grower, grow_alone
from whytree.core.learn.cart.plan import Plan, make_plan, needs_bins, resampled
from whytree.core.learn.cart.tree_builder import trees_from
from whytree.core.learn.folds import shuffle
from whytree.core.learn.limits import limits_for, split_penalties
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.learn.monotone import directions_for, make_monotone
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.size import bytes_for, tree_bytes
from whytree.core.model.tree import Tree
from whytree.core.predict.ensembles.packed_trees import PackedTrees
from whytree.core.thread_pool import ThreadPool

_ROWS_PER_LEAF_ROW = 5000  # leaves grow with the table, so that trees stay a few thousand nodes
_TREES_AT_ONCE, _SMALL_TREES_AT_ONCE, _FEW_ROWS = 10, 25, 10_000
_BATCHES_PER_WAVE = 5  # for each thread: their out-of-bag sums are held until the wave ends
_SORT_BELOW = 128  # histograms of a few features are cheap


def grow_forest(
    training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool
) -> Ensemble:
    if params.min_samples_leaf is None:
        least = max(len(rows) // _ROWS_PER_LEAF_ROW, 1)
        params = params.model_copy(update={"min_samples_leaf": least})
    positions, cases = shuffle(training, rows, 0)
    order, penalties = rows[positions].astype(np.intp), split_penalties(training)
    case_of_row = np.empty(len(rows), np.intp)
    case_of_row[positions] = cases = cases.astype(np.intp)
    penalties[[feature.is_ordered for feature in training.schema.features]] = 0.0
    plan = make_plan(training, params, rows, penalties)
    directions = directions_for(training, params)
    max_features, sort_below = _features_per_node(params, training), plan.limits.sort_below
    if needs_bins(training) and 2 * max_features <= len(penalties):
        sort_below = _SORT_BELOW
    keeps_lists = not needs_bins(training) or 3 * max_features > len(penalties)
    start, sizes = (0.0,) * len(training.classes or [None]), np.zeros(params.n_estimators, int)

    def sample(number: int) -> tuple[Plan, Flags]:
        """A tree's plan, and which of `rows` it never sees."""
        random = np.random.default_rng([params.random_state, number])
        picked = random.integers(len(rows), size=len(rows))
        drawn = np.bincount(order.take(picked), minlength=len(training))
        own, seed = resampled(plan, drawn), int(random.integers(2**62))
        weighted = own.data.weights if len(own.data.weights) else drawn
        limits = limits_for(params, training, own.rows, weighted)
        limits = limits._replace(
            max_features=max_features, sort_below=sort_below, seed=seed, keeps_lists=keeps_lists
        )
        is_seen = np.zeros(cases[-1] + 1, bool)
        is_seen[cases.take(picked)] = True  # the duplicates of a sampled row are not out of bag
        return own._replace(limits=limits), ~is_seen.take(case_of_row)

    def grow(numbers: range) -> tuple[list[Tree], Floats, Ints]:
        """Some trees, and for each row the sum and the number of its out-of-bag answers."""
        grower, parts, unseen = Grower(plan), [], np.empty((len(numbers), len(rows)), bool)
        for at, number in enumerate(numbers):
            own, unseen[at] = sample(number)
            parts.append(grow_alone(grower, own, pool, 1 / params.n_estimators).copy())
            sizes[number] = bytes_for(len(parts[-1].nodes), 0, plan.classes)  # as yet no routes
            training.size_limit.check(int(sizes.sum()))
        trees = [
            make_monotone(training.schema, tree, directions, params.criterion, in_ensemble=True)
            for tree in trees_from(training.schema, parts)
        ]
        sizes[numbers] = list(map(tree_bytes, trees))
        training.size_limit.check(int(sizes.sum()))
        packed = PackedTrees(Ensemble("forest", tuple(trees), start))
        return trees, packed.sums(training.table.addresses, rows, counted=unseen), unseen.sum(0)

    # Batches do not depend on the threads, since the order of a sum would show in the figures.
    batch = _SMALL_TREES_AT_ONCE if len(rows) < _FEW_ROWS else _TREES_AT_ONCE
    batches = [
        range(params.n_estimators)[at : at + batch] for at in range(0, params.n_estimators, batch)
    ]
    trees, totals, votes = [], np.zeros((len(training), len(start))), np.zeros(len(training))
    threads = pool.threads_for(20 * len(rows) * len(penalties))
    wave = _BATCHES_PER_WAVE * threads
    for first in range(0, len(batches), wave):
        for some, sums, count in pool.map(grow, batches[first : first + wave], threads):
            trees += some
            totals[rows] += sums
            votes[rows] += count
    forest = Ensemble("forest", tuple(trees), start)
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
