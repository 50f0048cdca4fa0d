"""Drift of each feature and of the leaves or totals, by the population stability index (PSI)."""

import math
from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.model.model import Model
from whytree.core.model.score_ranges import ScoreRange, range_texts
from whytree.core.model.tree import Tree
from whytree.service.monitoring.aggregation import Aggregator, Tally, under
from whytree.service.monitoring.binning import Bin
from whytree.service.registry.baselines import Baseline
from whytree.service.schemas.monitoring import (
    DriftBin,
    DriftStatus,
    FeatureDrift,
    OverallDrift,
    Stability,
)

FEWEST_DECISIONS = 100
SHIFT = 0.1
_ONE_IN_TEN_THOUSAND = 3.719  # the normal quantile of 0.9999


def stability_index(baseline: Sequence[float], live: Sequence[float]) -> float:
    """The PSI, from the counts in each bin.

    An empty bin counts as half a row, so that the index stays finite. If the other side's share
    predicts less than half a row, the empty bin adds nothing.
    """
    expected, found = np.array(baseline) / sum(baseline), np.array(live) / sum(live)
    expected = np.where(expected > 0, expected, np.minimum(found, 0.5 / sum(baseline)))
    found = np.where(found > 0, found, np.minimum(expected, 0.5 / sum(live)))
    expected, found = expected[expected > 0], found[found > 0]
    return float((found - expected) @ np.log(found / expected))


def chance_index(baseline: Sequence[float], live: Sequence[float]) -> float:
    """The index that two samples of one population exceed about once in 10,000 times.

    It is (1/n + 1/m) times a chi-squared variable, here by the Wilson-Hilferty approximation.
    """
    freedom = max(int(np.count_nonzero(np.add(baseline, live))) - 1, 1)
    variance = 2 / (9 * freedom)
    quantile = freedom * (1 - variance + _ONE_IN_TEN_THOUSAND * math.sqrt(variance)) ** 3
    return float(quantile * (1 / sum(baseline) + 1 / sum(live)))


def stability(bins: Sequence[Bin], baseline: Sequence[float], live: Sequence[float]) -> Stability:
    trained, decided = sum(baseline), sum(live)
    psi = threshold = None
    status: DriftStatus = "not_enough_data"
    if decided >= FEWEST_DECISIONS:
        psi, threshold = stability_index(baseline, live), max(SHIFT, chance_index(baseline, live))
        status = "shifted" if psi >= threshold else "stable"
    shown = [
        DriftBin(
            **bin._asdict(),
            baseline=then / trained,
            live=now / decided if decided else None,
            count=int(now),
        )
        for bin, then, now in zip(bins, baseline, live, strict=True)
        if then or now or bin.kind != "other"
    ]
    return Stability(psi=psi, threshold=threshold, status=status, bins=shown)


def feature_drift(aggregator: Aggregator, tally: Tally) -> list[FeatureDrift]:
    used, found = set(aggregator.model.used_features), []
    for at, binner in enumerate(aggregator.features):
        name = binner.histogram.name
        live = [tally[f"feature:{at}"][str(place)] for place in range(len(binner.bins))]
        figures = stability(binner.bins, binner.histogram.counts, live)
        found.append(FeatureDrift(**dict(figures), feature=name, used=name in used))
    return sorted(found, key=lambda drift: -(drift.psi or 0))


def overall_status(aggregator: Aggregator, features: Sequence[FeatureDrift]) -> OverallDrift:
    if aggregator.baseline is None:
        return "not_measured"
    found = {each.status for each in features}
    return "shifted" if "shifted" in found else "stable" if "stable" in found else "not_enough_data"


def leaf_drift(aggregator: Aggregator, tally: Tally) -> Stability | None:
    model, baseline = aggregator.model, aggregator.baseline
    if not model.can.paths:
        return None
    if baseline is None and (model.tree.samples % 1).any():
        return None  # training split rows between leaves, whereas a decision counts in one
    live = np.zeros(len(model.tree))
    for node, counts in under("leaf:", tally.sections).items():
        live[int(node)] = counts["decisions"]
    trained = _baseline_counts(model, baseline) if baseline else _tree_counts(model.tree, live)
    nodes = np.flatnonzero(trained + live)
    bins = [Bin(f"node {node}", "values" if trained[node] else "unseen") for node in nodes]
    return stability(bins, trained[nodes].tolist(), live[nodes].tolist())


def total_drift(aggregator: Aggregator, tally: Tally) -> Stability | None:
    """Of a scorecard's totals: what lenders call the population stability of the score."""
    if (trained := aggregator.totals) is None:
        return None
    card = aggregator.model.scorecard
    highs = [*(edge - 1 for edge in trained.edges), card.reach[1]]
    ranges = list(map(ScoreRange, [card.reach[0], *trained.edges], highs))
    bins = [Bin(text, "values") for _, text in range_texts(ranges, card.unit)]
    live = [tally[f"total:{at}"]["decisions"] for at in range(len(bins))]
    return stability(bins, trained.counts, live)


def _baseline_counts(model: Model, baseline: Baseline) -> Floats:
    """Training rows by node. Those of a pruned branch go to the leaf that replaced it."""
    grown, kept = model.grown, model.grown_nodes
    ends_at = np.full(len(grown), -1)
    ends_at[kept] = np.arange(len(kept))
    for level in grown.levels[1:]:
        ends_at[level] = np.where(ends_at[level] < 0, ends_at[grown.parent[level]], ends_at[level])
    nodes = ends_at[[int(node) for node in baseline.endings]]
    return np.asarray(np.bincount(nodes, list(baseline.endings.values()), len(kept)), np.float64)


def _tree_counts(tree: Tree, live: Floats) -> Floats:
    """Training rows by node, from the tree's own counts, for a version without a baseline.

    A streaming tree may restart one branch, which has then counted for less time than its sibling.
    So where the branches do not add up to their parent, their live proportions are used instead.
    """
    passed = live.copy()
    for level in reversed(tree.levels[1:]):
        np.add.at(passed, tree.parent[level], passed[level].copy())
    adds_up = np.bincount(tree.parent[1:], tree.samples[1:], len(tree)) == tree.samples
    reach = np.ones(len(tree))
    for level in tree.levels[1:]:
        parents = tree.parent[level]
        then = tree.samples[level] / np.maximum(tree.samples[parents], 1)
        now = passed[level] / np.maximum(passed[parents], 1)
        reach[level] = reach[parents] * np.where(adds_up[parents], then, now)
    stays = np.where(passed > 0, live / np.maximum(passed, 1), 1)
    ends = reach * np.where(tree.child_count == 0, 1, np.where(adds_up, 0, stays))
    # Scale to the smallest sample that any branch implies, so the chance threshold is not too low.
    known = (reach > 0) & (tree.samples > 0)
    return np.asarray(ends * (tree.samples[known] / reach[known]).min())
