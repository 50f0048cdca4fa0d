"""The one learner. ID3, C4.5, CART, forests and boosting are its settings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.learn.cart.grower import grow_cart, needs_bins
from whytree.core.learn.ensembles.boosting import grow_boosting
from whytree.core.learn.ensembles.forest import grow_forest
from whytree.core.learn.folds import Fold, RepeatedFolds
from whytree.core.learn.limits import (
    most_leaves,
    rounds_of_folds,
    split_penalties,
    with_growth_defaults,
)
from whytree.core.learn.multiway.grower import grow_multiway
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pruning import cost_complexity, cross_validation
from whytree.core.learn.pruning.error_based import error_cuts
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.model.size import tree_bytes
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import Progress, ThreadPool


def learn(
    training: TrainingSet,
    params: Parameters,
    policy: Policy | None = None,
    progress: Progress | None = None,
    rows: Ints | None = None,
    folds: Sequence[Fold] | RepeatedFolds | None = None,
) -> Model:
    """Grow and prune a tree on `rows` (all by default), with `folds` in place of dealt ones."""
    if policy:
        policy.check(training.schema, training.classes, bool(params.class_weight))
    pool = ThreadPool(params.n_jobs, progress)
    rows = np.arange(len(training), dtype=np.int32) if rows is None else rows
    model_of = partial(
        Model, training.schema, training.target, training.classes, params=params.recorded()
    )
    if params.is_ensemble:
        grow = grow_forest if params.algorithm == "forest" else grow_boosting
        return model_of(grow(training, params, rows, pool), policy=policy)
    if params.is_tuned and len(rows) > 1:
        return _tuned(training, params, rows, folds, pool, model_of).with_policy(policy)

    threads = pool.threads_for(len(rows) * len(training.schema.features))
    tree = _grow(training, params, rows, pool, 1.0, threads, None)
    shrinkage = 0.0 if params.shrinkage == "auto" else params.shrinkage
    model = model_of(tree, shrinkage=shrinkage, policy=policy)
    if params.ccp_alpha is not None:
        model = cost_complexity.prune(model, alpha=params.ccp_alpha)
    if params.pruning_method == "error" and params.algorithm != "c4.5":
        cuts = model.grown_nodes[list(error_cuts(model.tree, params.confidence))]
        model = replace(model, cuts=tuple(sorted({*model.cuts, *cuts.tolist()})))
    return model


def _grow(
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    pool: ThreadPool,
    share: float,
    threads: int,
    penalties: Floats | None,
) -> Tree:
    if params.algorithm == "cart":
        tree = grow_cart(training, params, rows, pool, share, threads, penalties)
    else:
        tree = grow_multiway(training, params, rows.astype(np.int32), pool, share)
    training.size_limit.check(tree_bytes(tree))
    return tree


def _tuned(
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    folds: Sequence[Fold] | RepeatedFolds | None,
    pool: ThreadPool,
    model_of: Callable[..., Model],
) -> Model:
    """Grow a tree on all rows and one per fold, side by side, and let the folds prune the first."""
    growth = with_growth_defaults(params, training, rows)
    strengths = (
        cross_validation.STRENGTHS if params.shrinkage == "auto" else np.array([params.shrinkage])
    )
    rounds = 1 if folds else rounds_of_folds(rows)
    folds = folds or RepeatedFolds(training, rows, params.cv, rounds, params.random_state)
    share, penalties = 1 / (len(folds) + 1), split_penalties(training)

    def grow(seen: Ints) -> Tree:
        return _grow(training, growth, seen, pool, share, 1, penalties)

    def score_fold(number: int) -> cross_validation.FoldScore:
        seen, held_out = folds[number]
        return cross_validation.score_fold(grow(seen), training, held_out, strengths)

    if params.algorithm == "cart" and needs_bins(training):
        _ = training.bins  # made here on all threads, rather than by each tree that asks first
    jobs: list[Callable[[], Any]] = [lambda: cost_complexity.Subtrees(grow(rows))]
    jobs += [partial(score_fold, number) for number in range(len(folds))]
    threads = pool.threads_for(len(rows) * len(training.schema.features))
    subtrees, *scores = pool.map(lambda job: job(), jobs, threads)

    tuning = cross_validation.tune(subtrees, scores, strengths, rounds)
    one_se = params.pruning_method == "cv_1se"
    entry = cross_validation.choose(subtrees, tuning, most_leaves(params, training), one_se)
    cuts, shrinkage = subtrees.cuts(entry), tuning[entry].shrinkage
    return model_of(subtrees.tree, cuts=cuts, shrinkage=shrinkage, tuning=tuning)
