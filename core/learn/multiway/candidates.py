"""Candidate splits for ID3 and C4.5: each feature's best split at a node."""

import math
from collections.abc import Collection

import numpy as np

from whytree.core.arrays import Array, Floats
from whytree.core.kernels.search.impurity import ROUNDING, ROWS, WEIGHT
from whytree.core.learn.multiway.nodes import MISSING, risks_of, routes_of
from whytree.core.learn.multiway.splitter import Splitter
from whytree.core.learn.ordinal import level_routes, threshold_at
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.conditions import split_conditions
from whytree.core.model.model import Candidate, Model
from whytree.core.model.tree import NO_BRANCH
from whytree.core.thread_pool import ThreadPool


def multiway_candidates(
    model: Model, training: TrainingSet, nodes: Collection[int], pool: ThreadPool
) -> dict[int, tuple[Candidate, ...]]:
    """The candidates at these nodes of the grown tree, in the order of the features."""
    tree, wanted = model.grown, set(nodes)
    params = Parameters.of(model.params)
    splitter = Splitter(training, params, np.arange(len(training), dtype=np.int32), pool)
    on_the_way = {above for node in wanted for above in tree.lineage(node)[:-1]}
    wanted_rows = float(tree.samples[list(wanted)].sum())
    found, pending = {}, [(0, splitter.root())]
    while pending:
        node, branch = pending.pop()
        if node not in wanted and node not in on_the_way:
            continue
        entries = branch.entries()
        used = int(tree.feature[node]), threshold_at(model.schema, tree, node)
        if node in wanted:
            found[node] = _candidates(model, node, splitter, entries, branch.tally)
            pool.advance(float(tree.samples[node]) / wanted_rows)
        if node in on_the_way:
            pending += zip(tree.children(node), splitter.split(entries, *used), strict=True)
    return dict(sorted(found.items()))


def _candidates(
    model: Model, node: int, splitter: Splitter, entries: Array, tally: Floats
) -> tuple[Candidate, ...]:
    """The chosen feature shows the node's actual split, which subtree raising may have changed."""
    threads = splitter.pool.threads_for(len(entries) * len(splitter.training.schema.features))
    options = splitter.options(entries, tally, threads)
    features = np.array([option.feature for option in options], dtype=np.int64)
    lows, highs = np.array([(option.low, option.high) for option in options]).reshape(-1, 2).T
    thresholds = splitter.thresholds(features, lows, highs)
    splits = dict(zip(features.tolist(), thresholds.tolist(), strict=True))
    if (used := int(model.grown.feature[node])) >= 0:
        splits[used] = threshold_at(model.schema, model.grown, node)
    cuts = {option.feature: option.cuts for option in options}
    found = {
        feature: _candidate(model, node, splitter, entries, feature, at, cuts.get(feature, 0))
        for feature, at in sorted(splits.items())
    }
    for feature in {option.feature for option in splitter.contenders(options)}:
        each = found[feature]
        found[feature] = each._replace(score=each.gain_ratio if splitter.blends else each.gain)
    return tuple(found.values())


def _candidate(
    model: Model,
    node: int,
    splitter: Splitter,
    entries: Array,
    position: int,
    threshold: float,
    cuts: int,
) -> Candidate:
    feature = model.schema.features[position]
    groups = splitter.groups(entries, position, threshold)
    branches = [group for group in groups if not (splitter.blends and group.key == MISSING)]
    tallies = np.array([branch.tally for branch in branches])
    risks = risks_of(np.vstack([tallies.sum(axis=0), tallies]), splitter.criterion)
    removed = risks[0] - risks[1:].sum()
    weights = np.array([group.tally[WEIGHT] for group in groups])
    cost = splitter.threshold_penalty(cuts, sum(group.tally[ROWS] for group in groups))
    gain = max(removed / weights.sum() - cost, 0.0) if removed > ROUNDING * risks[0] else 0.0
    information = -(weights * np.log2(weights / weights.sum())).sum() / weights.sum()

    keys = [branch.key for branch in branches]
    routes = {int(code): at for at, code in enumerate(routes_of(keys, threshold))}
    if feature.is_ordinal:
        routes = level_routes(model.schema, model.grown, node, feature, threshold)
    missing = len(keys) - 1 if MISSING in keys else NO_BRANCH
    conditions = split_conditions(feature, len(keys), threshold, routes, missing)
    return Candidate(
        feature=feature.name,
        gain=float(gain),
        impurity=float(risks[1:].sum() / tallies[:, WEIGHT].sum()),
        branches=tuple(condition.text for condition in conditions),
        threshold=feature.decode(threshold)
        if feature.is_ordered and math.isfinite(threshold)
        else None,
        gain_ratio=float(gain / information) if splitter.blends else None,
        chosen=bool(model.grown.feature[node] == position),
    )
