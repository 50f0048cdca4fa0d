"""The population stability index, and whether it shows a shift."""

import math
from collections.abc import Sequence

import numpy as np

from whytree.service.monitoring import endings
from whytree.service.monitoring.aggregation import Gauge
from whytree.service.monitoring.binning import Bin
from whytree.service.monitoring.tally import Tally
from whytree.service.schemas.monitoring import DriftBin, DriftStatus, FeatureDrift, Stability

FEWEST_DECISIONS = 100
SHIFT = 0.1
_ONE_IN_TEN_THOUSAND = 3.719  # standard deviations


def stability_index(baseline: Sequence[float], live: Sequence[float]) -> float:
    """From the counts in each bin.

    An empty bin counts as half a row, so that the index stays finite. If the other side leads one
    to expect less than that, being empty is no news and adds nothing.
    """
    expected, found = np.array(baseline) / sum(baseline), np.array(live) / sum(live)
    expected = np.where(expected > 0, expected, np.minimum(found, 0.5 / sum(baseline)))
    found = np.where(found > 0, found, np.minimum(expected, 0.5 / sum(live)))
    expected, found = expected[expected > 0], found[found > 0]
    return float((found - expected) @ np.log(found / expected))


def chance_index(baseline: Sequence[float], live: Sequence[float]) -> float:
    """The index that two samples of one population exceed about once in 10,000 times.

    It is (1/n + 1/m) times a chi-squared variable, whose quantile is Wilson and Hilferty's.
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


def feature_drift(gauge: Gauge, tally: Tally) -> list[FeatureDrift]:
    used, found = set(gauge.model.used_features), []
    for at, binner in enumerate(gauge.features):
        name = binner.histogram.name
        live = [tally[f"feature:{at}"][str(place)] for place in range(len(binner.bins))]
        figures = stability(binner.bins, binner.histogram.counts, live)
        found.append(FeatureDrift(**dict(figures), feature=name, used=name in used))
    return sorted(found, key=lambda drift: -(drift.psi or 0))


def leaf_drift(gauge: Gauge, tally: Tally) -> Stability | None:
    if not gauge.model.can.paths:
        return None
    live = np.zeros(len(gauge.model.tree))
    for node, counts in tally.under("leaf:"):
        live[int(node)] = counts["decisions"]
    if (trained := endings.expected(gauge.model, gauge.baseline, live)) is None:
        return None
    nodes = np.flatnonzero(trained + live)
    bins = [Bin(f"node {node}", "values" if trained[node] else "unseen") for node in nodes]
    return stability(bins, trained[nodes].tolist(), live[nodes].tolist())
