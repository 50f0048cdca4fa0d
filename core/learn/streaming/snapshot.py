"""Snapshots: a copy of a tree that is still learning, as an ordinary `Model`."""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import MICROSECONDS_A_DAY, Feature
from whytree.core.kernels.hoeffding.state import StreamTree
from whytree.core.kernels.search.impurity import LOG_2, ROUNDING
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED
from whytree.core.learn.bounds import with_bounds
from whytree.core.learn.cart.tree_builder import breadth_first, concatenated_ranges
from whytree.core.learn.ordinal import with_level_routes
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.learn.streaming.vocabulary import Vocabulary
from whytree.core.model.model import Model
from whytree.core.model.tree import Tree


def snapshot(growing: StreamTree, known: Vocabulary, params: StreamParameters) -> Model:
    features = known.schema.features
    in_days = [f.kind == "date" and f.name not in known.timed for f in features]
    shown = []
    for feature, days, count in zip(features, in_days, known.counts, strict=True):
        feature = _in_days(feature) if days else feature
        if ordinal := known.ordinals.get(feature.name):
            feature = replace(ordinal, has_missing=feature.has_missing)
        elif params.range_margin and feature.low is not None and feature.high is not None:
            feature = with_bounds(feature, feature.low, feature.high, count, params.range_margin)
        shown.append(feature)
    schema = replace(known.schema, features=tuple(shown))
    return Model(
        schema,
        known.target,
        known.classes,
        with_level_routes(schema, _tree(growing, known, np.flatnonzero(in_days))),
        params.recorded(schema),
        shrinkage=params.shrinkage,
    )


def _in_days(feature: Feature) -> Feature:
    assert feature.low is not None
    assert feature.high is not None
    low, high = feature.low / MICROSECONDS_A_DAY, feature.high / MICROSECONDS_A_DAY
    return replace(feature, low=low, high=high, has_time=False)


def _tree(growing: StreamTree, known: Vocabulary, in_days: Ints) -> Tree:
    splits, nodes = growing.splits, np.arange(growing.counters["nodes"][0])
    first_child = splits.first_child[nodes].astype(np.int64)
    order = breadth_first(np.where(first_child == nodes, NOWHERE, first_child), nodes)
    is_split = first_child[order] != order

    feature = np.where(is_split, splits.feature[order].astype(np.int64), NOWHERE)
    threshold = np.where(is_split, splits.threshold[order], np.nan)
    daily = np.isin(feature, in_days) & np.isfinite(threshold)
    threshold[daily] //= MICROSECONDS_A_DAY
    route_count = np.diff(splits.first_route)[order]
    routes = concatenated_ranges(splits.first_route[order], route_count)

    classes = np.zeros((len(order), len(known.classes), 2))
    places = [known.classes.index(label) for label in known.arrived]
    classes[:, places] = growing.classes[order, : len(places)]
    counted = classes[..., WEIGHTED].sum(axis=1)
    value = classes[..., WEIGHTED] / counted[:, None]
    impurity = entr(value).sum(axis=1) / LOG_2
    weight, gain = _weights_and_gains(np.flatnonzero(is_split), counted, impurity)
    return Tree(
        child_count=2 * is_split,
        feature=feature,
        threshold=threshold,
        missing_branch=splits.missing_branch[order],
        route_count=route_count,
        route_category=splits.route_category[routes],
        route_branch=splits.route_branch[routes],
        gain=gain,
        impurity=impurity,
        samples=classes[..., RAW].sum(axis=1),
        weight=weight,
        counts=classes[..., RAW],
        value=value,
    )


def _weights_and_gains(parents: Ints, counted: Floats, impurity: Floats) -> tuple[Floats, Floats]:
    """Each node's weight and gain.

    Children may have counted fewer rows than their parent. Pruning and importances need weights
    that add up, so a parent's is shared between its children by what they did count.
    """
    pairs = counted[1:].reshape(-1, 2)
    shares = pairs / pairs.sum(axis=1, keepdims=True)
    weight = [float(counted[0])]
    for parent, (left, right) in zip(parents.tolist(), shares.tolist(), strict=True):
        weight += weight[parent] * left, weight[parent] * right
    gain = np.zeros(len(counted))
    gain[parents] = impurity[parents] - (shares * impurity[1:].reshape(-1, 2)).sum(axis=1)
    return np.array(weight), np.where(gain > ROUNDING * impurity, gain, 0.0)
