"""The entry point of training, and the table from each algorithm's name to its learner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.learn.bounds import bounded_schema
from whytree.core.learn.cart.candidates import cart_candidates
from whytree.core.learn.cart.grower import grow_cart
from whytree.core.learn.cart.plan import prepare_tuning
from whytree.core.learn.editing.grafting import Grafter, Grow
from whytree.core.learn.ensembles.boosting import grow_boosting
from whytree.core.learn.ensembles.forest import grow_forest
from whytree.core.learn.monotone import directions_for, make_monotone
from whytree.core.learn.multiway.candidates import multiway_candidates
from whytree.core.learn.multiway.grower import grow_multiway
from whytree.core.learn.ordinal import with_level_routes
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.profiles import profiles_of
from whytree.core.learn.pruning import cost_complexity
from whytree.core.learn.pruning.cross_validation import Folds, tuned_tree
from whytree.core.learn.pruning.error_based import error_cuts
from whytree.core.learn.scorecard.learner import grow_scorecard
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.conditions import branch_conditions
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.fixed_splits import fixed_nodes
from whytree.core.model.model import Candidate, Model
from whytree.core.model.policy import Policy
from whytree.core.model.policy_checks import check_policy
from whytree.core.model.rules.checks import check_rules
from whytree.core.model.rules.rulebook import Rulebook
from whytree.core.model.scorecard import Scorecard
from whytree.core.model.size import tree_bytes
from whytree.core.model.tree import Tree, asked_features
from whytree.core.thread_pool import Progress, ThreadPool

MOST_STORED = 20_000
"""A model stores about this many candidates at most: nodes times features."""

MOST_ROWS_FOR_PRUNED_NODES = 100_000
"""On a larger table, searching the nodes that were pruned away would take longer than training."""


class TreeLearner(NamedTuple):
    """An algorithm that grows one tree, which `learn` then prunes."""

    grow: Grow
    candidates: Callable[..., dict[int, tuple[Candidate, ...]]]
    prepare_tuning: Callable[[TrainingSet, Parameters, Ints], Parameters] | None = None
    prunes_by_error: bool = False
    """Whether `grow` does its own error-based pruning."""


class CardLearner(NamedTuple):
    grow: Callable[[TrainingSet, Parameters, Ints, ThreadPool, Policy | None], Scorecard]
    """The policy says which class the points count against."""


EnsembleLearner = Callable[[TrainingSet, Parameters, Ints, ThreadPool], Ensemble]
Learner = TreeLearner | CardLearner | EnsembleLearner
LEARNERS: dict[str, Learner] = {
    "cart": TreeLearner(grow_cart, cart_candidates, prepare_tuning),
    "id3": TreeLearner(grow_multiway, multiway_candidates),
    "c4.5": TreeLearner(grow_multiway, multiway_candidates, prunes_by_error=True),
    "scorecard": CardLearner(grow_scorecard),
    "forest": grow_forest,
    "boosting": grow_boosting,
}


def learn(
    training: TrainingSet,
    params: Parameters,
    policy: Policy | None = None,
    progress: Progress | None = None,
    rows: Ints | None = None,
    folds: Folds | None = None,
) -> Model:
    """Fit a model on `rows` (all by default). `folds` replaces the random folds of tuning."""
    model = _fitted(training, params, policy, progress, rows, folds)
    if rows is not None:  # a fold's model explains nothing
        return model
    asked = [model.schema.features[at].name for at in asked_features(model.grown_trees)]
    names = sorted({*asked, *model.schema.inputs_behind(asked)})
    return replace(model, profiles=profiles_of(training, names))


def _fitted(
    training: TrainingSet,
    params: Parameters,
    policy: Policy | None,
    progress: Progress | None,
    rows: Ints | None,
    folds: Folds | None,
) -> Model:
    if policy:
        check_policy(policy, training.schema, training.classes, bool(params.class_weight))
        check_rules(Rulebook.of(policy, training.schema), policy, training.target, training.classes)
    pool = ThreadPool(params.n_jobs, progress)
    rows = np.arange(len(training), dtype=np.int32) if rows is None else rows
    schema = bounded_schema(training.schema, training.table, rows, params.range_margin)
    learner, grafter = LEARNERS[params.algorithm], None
    if params.fixed_splits and isinstance(learner, TreeLearner):
        grafter = Grafter(learner.grow, training, pool)
        params = grafter.fitted(params, rows, is_final=len(rows) == len(training))
    recorded, training = params.recorded(schema), training.for_learners
    model_of = partial(Model, schema, training.target, training.classes, params=recorded)

    def stored(trees: Sequence[Tree]) -> tuple[Tree, ...]:
        routed = tuple(with_level_routes(schema, tree) for tree in trees)
        training.size_limit.check(sum(map(tree_bytes, routed)))
        return routed

    if isinstance(learner, CardLearner):
        card = learner.grow(training, params, rows, pool, policy)
        return model_of(replace(card, grown=stored(card.grown)), policy=policy)
    if not isinstance(learner, TreeLearner):
        ensemble = learner(training, params, rows, pool)
        return model_of(replace(ensemble, trees=stored(ensemble.trees)), policy=policy)

    def grow(
        params: Parameters, rows: Ints, share: float, penalties: Floats | None
    ) -> tuple[Tree, Flags | None]:
        if grafter:
            tree, is_fixed = grafter.around_fixed_splits(params, rows, share, penalties)
        else:
            tree, is_fixed = learner.grow(training, params, rows, pool, share, penalties), None
        tree = make_monotone(
            training.schema, tree, directions_for(training, params), params.criterion
        )
        training.size_limit.check(tree_bytes(tree))
        return tree, is_fixed

    if params.is_tuned and len(rows) > 1:
        if learner.prepare_tuning:
            params = learner.prepare_tuning(training, params, rows)
        tree, pruned = tuned_tree(grow, training, params, rows, folds, pool)
        return model_of(stored([tree])[0], **pruned).with_policy(policy)

    shrinkage = 0.0 if params.shrinkage == "auto" else params.shrinkage
    (tree,) = stored([grow(params, rows, 1.0, None)[0]])
    model = model_of(tree, shrinkage=shrinkage, policy=policy)
    if params.ccp_alpha is not None:
        model = cost_complexity.prune(model, alpha=params.ccp_alpha)
    if params.pruning_method == "error" and not learner.prunes_by_error:
        is_fixed = fixed_nodes(model.tree, model.params)
        cuts = model.grown_nodes[list(error_cuts(model.tree, params.confidence, is_fixed))]
        model = replace(model, cuts=tuple(sorted({*model.cuts, *cuts.tolist()})))
    return model


def with_candidates(model: Model, training: TrainingSet, progress: Progress | None = None) -> Model:
    """The model with its candidate splits stored: for live nodes first, then for pruned ones."""
    if not isinstance(LEARNERS[model.params["algorithm"]], TreeLearner):
        return model
    pruned = np.setdiff1d(np.arange(len(model.grown)), model.grown_nodes)
    if len(training) > MOST_ROWS_FOR_PRUNED_NODES:
        pruned = pruned[:0]
    room = max(MOST_STORED // len(model.schema.features), 1)
    nodes = sorted(np.concatenate([model.grown_nodes, pruned])[:room].tolist())
    pool = ThreadPool(training.n_jobs, progress)
    return replace(model, candidates=candidates_at(model, training, nodes, pool))


def candidates_at(
    model: Model, training: TrainingSet, nodes: Sequence[int], pool: ThreadPool
) -> dict[int, tuple[Candidate, ...]]:
    """Each feature's best split at these nodes of the grown tree, given in rising order."""
    learner = LEARNERS[model.params["algorithm"]]
    assert isinstance(learner, TreeLearner)
    found = learner.candidates(model, training.for_learners, nodes, pool)
    if not model.params.get("fixed_splits"):
        return found
    return {node: _chosen_if_made(model, node, found[node]) for node in found}


def _chosen_if_made(
    model: Model, node: int, candidates: Sequence[Candidate]
) -> tuple[Candidate, ...]:
    """In an edited tree, a node's split need not be the best that its feature offers."""
    if not model.grown.child_count[node]:
        return tuple(candidates)
    made = {condition.text for condition in branch_conditions(model.schema, model.grown, node)}
    return tuple(each._replace(chosen=set(each.branches) == made) for each in candidates)
