"""Making a tree's values keep monotone constraints. The searches only avoid backward splits."""

from dataclasses import replace

import numpy as np
from scipy.special import rel_entr

from whytree.core.arrays import Array, Flags, Floats
from whytree.core.data.schema import Schema
from whytree.core.errors import invalid_parameter
from whytree.core.kernels import monotone as kernels
from whytree.core.kernels.search.impurity import LOG_2, ROUNDING
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.monotone import Directions
from whytree.core.model.tree import NO_BRANCH, Tree

_POOLINGS, _MOST_PASSES = 2, 10


def directions_for(training: TrainingSet, params: Parameters) -> Directions:
    """Every sign is 0 if there are no constraints."""
    if params.monotone is None:
        return Directions((0,) * len(training.schema.features))
    if params.shrinkage != "auto" and params.shrinkage and not 1e-3 <= params.shrinkage <= 1e9:
        message = (
            f"With monotone, shrinkage must be 0, or from 0.001 to 1e9; got {params.shrinkage}. "
            "Beyond those, rounding could break a constraint."
        )
        raise invalid_parameter(message, "shrinkage")
    directions = params.monotone.directions(training.schema, training.classes)
    commonest_first = sorted(directions.outputs, key=lambda at: -np.sum(training.outcomes == at))
    return directions._replace(outputs=tuple(commonest_first))


def make_monotone(
    schema: Schema,
    tree: Tree,
    directions: Directions,
    criterion: str | None = None,
    in_ensemble: bool = False,
) -> Tree:
    """The same binary tree, with values that keep the constraints under any pruning and shrinkage.

    `tree` has its rows' own values, which become `observed` if any has to change. A split's gain
    is then what its constrained values gain. A tree `in_ensemble` is neither pruned nor shrunk.
    """
    assert tree.observed is None, "its values are constrained already"
    if not any(directions.signs):
        return tree
    scores = monotone_scores(schema, tree, directions, in_ensemble)
    if np.array_equal(scores, directions.scores(tree.value)):
        return tree
    value = _with_scores(tree, directions, scores)
    gain = _gains(tree, value, criterion)
    return replace(tree, value=value, gain=gain, observed=None if in_ensemble else tree.value)


def monotone_scores(
    schema: Schema, tree: Tree, directions: Directions, in_ensemble: bool
) -> Floats:
    """Each node's constrained value. Larger nodes are settled first, being surer."""
    assert tree.child_count.max() <= 2, "only binary trees can be constrained"
    order = np.argsort(-tree.samples, stable=True)
    branches = kernels.Branches(
        tree.parent,
        tree.first_child,
        tree.child_count,
        tree.feature[tree.parent],
        _branch_values(schema, tree, in_ensemble),
        _is_under(tree, directions),
    )

    def settled(aims: Floats) -> Floats:
        state = kernels.Settled(
            scores=np.empty(len(tree)),
            is_split=np.zeros(len(tree), bool),
            extremes=np.full((len(tree), 2), -np.inf),
            region=np.empty(len(schema.features), kernels.VALUES),
            stack=np.empty(tree.depth + 2, np.int64),
        )
        before = aims
        for _ in range(_MOST_PASSES):  # a node that has moved may have made room for a larger one
            kernels.settle(branches, aims, order, in_ensemble, state)
            if np.array_equal(state.scores, before):
                break
            before = state.scores.copy()
        return state.scores

    own = directions.scores(tree.value)
    scores = settled(own)
    weights = tree.weight * (tree.child_count == 0) if in_ensemble else tree.weight
    for _ in range(0 if np.array_equal(scores, own) else _POOLINGS):
        scores = settled(_pooled(scores, own, weights))
    return scores


def _pooled(scores: Floats, own: Floats, weights: Floats) -> Floats:
    """Nodes that hold each other at one score move to their mean, as in isotonic regression."""
    _, tie = np.unique(scores, return_inverse=True)
    total = np.bincount(tie, weights)
    shift = (np.bincount(tie, weights * (own - scores)) / np.where(total, total, 1.0))[tie]
    shift[abs(shift) <= ROUNDING * abs(own).max()] = shift[0] = 0.0
    return np.asarray((scores + shift).clip(own.min(), own.max()))


def _branch_values(schema: Schema, tree: Tree, in_ensemble: bool) -> Array:
    """The values that lead to each node from its parent."""
    parent = tree.parent
    branch, threshold = np.arange(len(tree)) - tree.first_child[parent], tree.threshold[parent]
    is_cut = ~np.isnan(threshold)
    values = np.empty(len(tree), kernels.VALUES)
    values["above"] = np.where(is_cut & (branch == 1), threshold, -np.inf)
    values["up_to"] = np.where(is_cut & (branch == 0), threshold, np.inf)
    bits = kernels.IN_RANGE * (is_cut & (values["above"] < np.inf))
    bits |= kernels.MISSING * (tree.missing_branch[parent] == branch)
    owner = np.repeat(np.arange(len(tree)), tree.route_count)
    places = kernels.FIRST_CODE_BIT + tree.route_category.astype(np.int64) % kernels.CODE_BITS
    np.bitwise_or.at(bits, tree.first_child[owner] + tree.route_branch, 1 << places)
    if in_ensemble:  # the heavier branch also takes whatever has no branch
        is_heavier = tree.heavier_branch[parent] == branch
        bits |= kernels.MISSING * (is_heavier & (tree.missing_branch[parent] == NO_BRANCH))
        is_ordinal = np.array([feature.is_ordinal for feature in schema.features])
        bits |= kernels.UNSEEN * (is_heavier & is_ordinal[tree.feature[parent]])
        nodes = np.flatnonzero(is_heavier & ~is_cut)
        nodes = nodes[nodes > 0]
        siblings, asked = nodes + 1 - 2 * branch[nodes], tree.feature[parent[nodes]]
        shares_bits = np.array([f.code_count > kernels.CODE_BITS for f in schema.features])[asked]
        bits[nodes] |= np.where(shares_bits, -1, ~bits[siblings]) & ~kernels.MISSING
    values["bits"] = bits
    return values


def _is_under(tree: Tree, directions: Directions) -> Flags:
    """Whether a constraint forbids each node to score more than its sibling."""
    least, most = np.full(len(tree), np.inf), np.full(len(tree), -np.inf)
    cuts = tree.first_child[np.isfinite(tree.threshold)]
    least[cuts] = most[cuts] = 0
    least[cuts + 1] = most[cuts + 1] = 1
    ends = np.repeat(tree.first_child, tree.route_count) + tree.route_branch
    np.minimum.at(least, ends, tree.route_category)
    np.maximum.at(most, ends, tree.route_category)
    nodes = np.arange(1, len(tree))
    siblings = nodes + np.where(nodes % 2, 1, -1)
    signs = np.array(directions.signs)[tree.feature[tree.parent[nodes]]]
    rises, falls = least[nodes] < most[siblings], most[nodes] > least[siblings]
    return np.concatenate([[False], (rises & (signs > 0)) | (falls & (signs < 0))])


def _with_scores(tree: Tree, directions: Directions, scores: Floats) -> Floats:
    """The named classes share a score, and the others the rest, as in the node's rows.

    If it has no rows of them, they share it as in its parent's.
    """
    width = tree.value.shape[1]
    if width == 1:
        return scores[:, None]
    is_named = np.isin(np.arange(width), directions.outputs)
    if width == 2:  # every node alike, or rounding could upset the other class's order
        return np.where(is_named, scores[:, None], 1 - scores[:, None])
    value, moved = tree.value.copy(), scores != directions.scores(tree.value)
    for classes, total in ((is_named, scores), (~is_named, np.maximum(1 - scores, 0))):
        parts = tree.value[:, classes]
        for level in tree.levels[1:]:
            has_none = ~parts[level].any(axis=1, keepdims=True)
            parts[level] = np.where(has_none, parts[tree.parent[level]], parts[level])
        whole = parts[moved].sum(axis=1, keepdims=True)
        value[np.ix_(moved, classes)] = (
            parts[moved] / np.where(whole, whole, 1) * total[moved, None]
        )
    return value


def _gains(tree: Tree, value: Floats, criterion: str | None) -> Floats:
    """Each split's gain, once it and its children answer with `value`."""
    if criterion == "entropy":
        added = rel_entr(tree.value, np.maximum(value, ROUNDING)).sum(axis=1) / LOG_2
    else:
        added = ((tree.value - value) ** 2).sum(axis=1)
    parents = tree.parent[1:]
    below = np.bincount(parents, added[1:] * (tree.weight[1:] / tree.weight[parents]), len(tree))
    differs = np.bincount(parents, (value[1:] != value[parents]).any(axis=1), len(tree)) > 0
    gain = tree.gain + added - below
    return np.where(differs & (gain > ROUNDING * (tree.gain + added)), gain, 0.0)
