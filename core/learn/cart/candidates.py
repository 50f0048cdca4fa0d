"""Candidate splits for CART: each feature's best split at a node, recomputed from the rows.

The grower cannot record them, because its bounds rule out most features without searching them.
"""

from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Array, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.kernels.search.state import NOWHERE
from whytree.core.learn.cart.grower import Grower
from whytree.core.learn.cart.plan import Plan, make_plan, prepare_tuning
from whytree.core.learn.cart.tree_builder import thresholds_of
from whytree.core.learn.limits import split_penalties
from whytree.core.learn.ordinal import level_routes
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pooling import is_many_valued
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.conditions import split_conditions
from whytree.core.model.model import Candidate, Model
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ThreadPool


def cart_candidates(
    model: Model, training: TrainingSet, nodes: Sequence[int], pool: ThreadPool
) -> dict[int, tuple[Candidate, ...]]:
    params, rows = Parameters(**model.params), np.arange(len(training), dtype=np.int32)
    if params.is_tuned:
        params = prepare_tuning(training, params, rows)
    stumps = {"max_depth": 1, "max_leaf_nodes": None, "min_impurity_decrease": 0.0}
    starts = _starts(model.grown)
    ends, _ = end_nodes(model.grown, training.table, rows, pool)
    order = np.argsort(starts[ends], kind="stable")
    penalties = split_penalties(training) if params.is_tuned else None
    plan = _in_order(make_plan(training, params.model_copy(update=stumps), rows, penalties), order)
    # Growing best first, which a limit on leaves asks for, makes a node's priority its score.
    plan = plan._replace(limits=plan.limits._replace(max_leaves=2 * len(model.grown)))

    def search(position: int) -> dict[int, Candidate]:
        column = EncodedTable([training.table.columns[position][order]], len(order))
        alone = _of_one_feature(plan, position, column, order)
        where = starts, pool, position, params.is_tuned
        found = _search_feature(model, alone, np.array(nodes), *where)
        if params.is_tuned and is_many_valued(model.schema.features[position]):
            # Where it earned no split it is still listed, since an editor may want it.
            lenient = alone._replace(data=alone.data._replace(penalties=np.zeros(1)))
            unearned = _search_feature(model, lenient, np.setdiff1d(nodes, [*found]), *where)
            found |= {node: each._replace(score=None) for node, each in unearned.items()}
        pool.advance(1 / len(model.schema.features))
        return found

    positions = range(len(model.schema.features))
    threads = pool.threads_for(len(rows) * len(positions))
    by_feature = pool.map(search, positions, threads)
    return {node: tuple(found[node] for found in by_feature if node in found) for node in nodes}


def _starts(tree: Tree) -> Ints:
    """Where each node's rows begin, once all are in order of their leaf from left to right."""
    starts = np.zeros(len(tree), np.int64)
    for level in tree.levels[1:]:
        starts[level] = starts[tree.parent[level]]
        starts[level][1::2] += tree.samples[level][::2].astype(np.int64)
    return starts


def _in_order(plan: Plan, order: Ints) -> Plan:
    """With the outcomes and weights in `order`, so that a node's lie side by side in memory."""
    data, stats = plan.data, plan.stats
    return plan._replace(
        data=data._replace(targets=_take(data.targets, order), weights=_take(data.weights, order)),
        stats=stats._replace(labels=_take(stats.labels, order)),
    )


def _of_one_feature(plan: Plan, position: int, column: EncodedTable, order: Ints) -> Plan:
    """A plan for one thread, with only this feature. `column` holds its values in `order`."""
    data, own = plan.data, slice(position, position + 1)
    bins = data.bins_by_feature[own]
    bins = bins.take(order, axis=1) if len(bins) else bins
    alone = data._replace(
        columns=column.addresses,
        categories=data.categories[own],
        penalties=data.penalties[own],
        rounded=data.rounded[own],
        directions=data.directions[own],
        bins=bins.reshape(-1, 1),
        bins_by_feature=bins,
        edges=data.edges[own],
        bins_used=data.bins_used[own],
    )
    stats = plan.stats._replace(quantised=plan.stats.quantised.copy())
    return plan._replace(data=alone, stats=stats, list_entries=len(order))


def _take(by_row: Array, order: Ints) -> Array:
    """Reorder a per-row array, unless it is unused and so empty."""
    return by_row[order] if len(by_row) else by_row


def _search_feature(
    model: Model,
    plan: Plan,
    nodes: Ints,
    starts: Ints,
    pool: ThreadPool,
    position: int,
    is_tuned: bool,
) -> dict[int, Candidate]:
    """Grow a stump at every node, a level at a time."""
    found: dict[int, Candidate] = {}
    grower = Grower(plan._replace(rows=np.empty_like(plan.rows)))
    for level in model.grown.levels:
        in_level = nodes[(level.start <= nodes) & (nodes < level.stop)]
        if len(in_level):
            grower.growth.rows[:] = plan.rows  # undo the partitioning of the level above
            sizes = model.grown.samples[in_level].astype(int)
            grower.set_roots(starts[in_level], starts[in_level] + sizes)
            while grower.advance(len(plan.rows)):
                pool.advance()
            found.update(_read_stumps(model, grower, in_level, position, is_tuned))
    return found


def _read_stumps(
    model: Model, grower: Grower, nodes: Ints, position: int, is_tuned: bool
) -> dict[int, Candidate]:
    feature, stumps = model.schema.features[position], grower.growth.nodes[: len(nodes)]
    stumps["feature"], found = position, {}
    thresholds = thresholds_of(model.schema, stumps).tolist()
    for node, stump, threshold in zip(nodes.tolist(), stumps, thresholds, strict=True):
        if stump["first_child"] == NOWHERE:
            continue
        routes = dict(grower.growth.routes[stump["first_route"] :][: stump["route_count"]].tolist())
        if feature.has_pool or (is_tuned and is_many_valued(feature)):  # as `with_every_route`
            heavier = int(grower.growth.nodes["weight"][stump["first_child"] :][:2].argmax())
            otherwise = routes.get(int(feature.unknown_code), heavier)
            routes = dict.fromkeys(range(feature.code_count), otherwise) | routes
        if feature.is_ordinal:
            routes = level_routes(model.schema, model.grown, node, feature, threshold)
        conditions = split_conditions(feature, 2, threshold, routes, int(stump["missing_branch"]))
        gain = float(stump["gain"] / stump["weight"])
        found[node] = Candidate(
            feature.name,
            gain,
            impurity=max(float(stump["impurity"]) - gain, 0.0),
            branches=tuple(condition.text for condition in conditions),
            threshold=feature.decode(threshold)
            if feature.is_ordered and np.isfinite(threshold)
            else None,
            chosen=bool(model.grown.feature[node] == position),
            score=float(stump["priority"] / stump["weight"]),
        )
    return found
