"""The figures of a leaf or a group."""

import math

from whytree.service.monitoring.aggregation import Gauge
from whytree.service.monitoring.live_metrics import FEWEST_OUTCOMES, Scorecard
from whytree.service.monitoring.tally import Counts, Tally, named
from whytree.service.schemas.monitoring import Group, GroupedColumn, LeafFigures, Segment, Share


def share(count: float, out_of: float, fewest: int = 1) -> Share:
    return Share(count=int(count), rate=count / out_of if out_of >= fewest else None)


def mix(counts: Counts, fewest: int = 1) -> dict[str, Share]:
    decisions = sorted(named(counts, "decision:"))
    return {name: share(count, counts["decisions"], fewest) for name, count in decisions}


def leaves(gauge: Gauge, tally: Tally) -> list[LeafFigures]:
    found = [
        LeafFigures(**dict(_segment(gauge.scorecard, counts)), node=int(node))
        for node, counts in tally.under("leaf:")
    ]
    return sorted(found, key=lambda leaf: leaf.node)


def groups(gauge: Gauge, tally: Tally) -> list[GroupedColumn]:
    columns = []
    for at, binner in enumerate(gauge.groups):
        found = [
            Group(**dict(_segment(gauge.scorecard, counts)), group=label, kind=kind)
            for place, (label, kind) in enumerate(binner.bins)
            if (counts := tally[f"group:{at}:{place}"])["decisions"] or kind == "values"
        ]
        columns.append(GroupedColumn(column=binner.histogram.name, groups=found))
    return columns


def _segment(scorecard: Scorecard, counts: Counts) -> Segment:
    decisions, outcomes = counts["decisions"], counts["outcomes"]
    is_enough, is_regression = outcomes >= FEWEST_OUTCOMES, scorecard.classes is None
    false_positives = false_negatives = None
    if scorecard.positive is not None:
        positives, missed = counts["observed"], counts["false_negatives"]
        false_negatives = share(missed, positives, FEWEST_OUTCOMES)
        false_positives = share(counts["miss"] - missed, outcomes - positives, FEWEST_OUTCOMES)
    return Segment(
        decisions=int(decisions),
        mix=mix(counts, FEWEST_OUTCOMES),
        outcomes=int(outcomes),
        coverage=share(outcomes, decisions).rate,
        status="measured" if is_enough else "not_enough_data",
        predicted=counts["predicted"] / outcomes if is_enough else None,
        observed=counts["observed"] / outcomes if is_enough else None,
        errors=None if is_regression else share(counts["miss"], outcomes, FEWEST_OUTCOMES),
        false_positives=false_positives,
        false_negatives=false_negatives,
        mae=counts["miss"] / outcomes if is_enough and is_regression else None,
        rmse=math.sqrt(counts["loss"] / outcomes) if is_enough and is_regression else None,
    )
