"""Live metrics from a tally: the training report's figures, and those of each leaf and group."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from whytree.core.report import metrics
from whytree.core.report.impact import FEWEST_FOR_A_RATE, Rate, impacts, reference_group
from whytree.core.report.types import CalibrationBin, Quality
from whytree.service.monitoring.aggregation import (
    ALL,
    REAL,
    Aggregator,
    Counts,
    Tally,
    Target,
    under,
)
from whytree.service.schemas.monitoring import (
    Group,
    GroupedColumn,
    LeafFigures,
    LiveQuality,
    RolloutSide,
    Share,
    Stability,
    TotalFigures,
)

FEWEST_OUTCOMES = 30


def share(count: float, out_of: float, fewest: int = 1) -> Share:
    return Share(count=int(count), rate=count / out_of if out_of >= fewest else None)


def decision_mix(counts: Counts, fewest: int = 1, listed: Iterable[str] = ()) -> dict[str, Share]:
    return _shares(under("decision:", counts), counts["decisions"], fewest, listed)


def live_quality(target: Target, tally: Tally, training_report: dict[str, Any]) -> LiveQuality:
    totals, names = tally[ALL], target.classes or ()
    measured, at_training = quality(target, tally), Quality.model_validate(training_report)
    if training_report.get("positive_class") != target.positive:  # a later policy changed it
        at_training = at_training.model_copy(update=dict.fromkeys(("precision", "recall", "f1")))
    return LiveQuality(
        count=int(totals["outcomes"]),
        coverage=share(totals["outcomes"], totals["decisions"]).rate,
        status="measured" if measured else "not_enough_data",
        metrics=measured,
        at_training=None if at_training == Quality() else at_training,
        positive_class=target.positive,
        confusion_matrix={a: {p: int(tally[f"actual:{a}"][p]) for p in names} for a in names},
        calibration=_calibration(tally) if measured else [],
    )


def quality(target: Target, tally: Tally) -> Quality | None:
    totals, names = tally[ALL], target.classes
    if totals["outcomes"] < FEWEST_OUTCOMES:
        return None
    if names is None:
        return metrics.regression_quality(totals["loss"], totals["miss"], tally.truth)
    confusion = np.array([[tally[f"actual:{a}"][p] for p in names] for a in names])
    positive = None if target.positive is None else names.index(target.positive)
    aucs = [_auc(tally[f"members:{name}"], tally[f"others:{name}"]) for name in target.ranked]
    log_loss = totals["loss"] / totals["outcomes"]
    return metrics.classification_quality(confusion, positive, aucs, log_loss, _calibration(tally))


def by_total(target: Target, tally: Tally, drift: Stability | None) -> list[TotalFigures]:
    return [
        TotalFigures(**_segment(target, tally[f"total:{at}"]), totals=each.label)
        for at, each in enumerate(drift.bins if drift else ())
    ]


def by_leaf(target: Target, tally: Tally) -> list[LeafFigures]:
    leaves = under("leaf:", tally.sections)
    return [
        LeafFigures(**_segment(target, leaves[n]), node=int(n)) for n in sorted(leaves, key=int)
    ]


def by_group(aggregator: Aggregator, tally: Tally) -> list[GroupedColumn]:
    columns, model, target = [], aggregator.model, aggregator.target
    listed = {*model.effective_policy.all_decisions(model.classes), *decision_mix(tally[ALL])}
    favourable = target.ranking.favourable
    for at, binner in enumerate(aggregator.groups):
        labels, kinds = zip(*binner.bins, strict=True)
        tallies = [tally[f"group:{at}:{place}"] for place in range(len(labels))]
        rates = [_rate_of(favourable, counts) for counts in tallies]
        reference = reference_group(rates, kinds, binner.histogram.reference)
        ratios = impacts(rates, reference)
        groups = [
            Group(
                **_segment(target, counts, listed),
                group=label,
                kind=kind,
                impact=impact,
                by_outcome=_by_outcome(target, counts, listed),
            )
            for label, kind, counts, impact in zip(labels, kinds, tallies, ratios, strict=True)
            if counts["decisions"] or kind == "values"
        ]
        columns.append(
            GroupedColumn(
                column=binner.histogram.name,
                favourable=favourable,
                reference=labels[reference] if favourable and reference is not None else None,
                groups=groups,
            )
        )
    return columns


def rollout_side(version: int, target: Target, tally: Tally) -> RolloutSide:
    counts = tally[REAL]
    decisions, refused = counts["decisions"], counts["refused"]
    return RolloutSide(
        **_segment(target, counts),
        version=version,
        fallbacks=share(counts["fallbacks"], decisions, FEWEST_OUTCOMES),
        refusals=share(refused, refused + decisions, FEWEST_OUTCOMES),
        overrides=share(counts["overridden"], decisions, FEWEST_OUTCOMES),
    )


def _auc(members: Counts, others: Counts) -> float | None:
    rows = [(float(score), members[score], others[score]) for score in {*members, *others}]
    return metrics.auc([tuple(np.array(rows).T)])


def _calibration(tally: Tally) -> list[CalibrationBin]:
    return [
        metrics.calibration_bin(int(at), tally[ALL]["outcomes"], weight=sums["rows"], **sums)
        for at, sums in sorted(under("calibration:", tally.sections).items())
    ]


def _shares(
    given: dict[str, float], out_of: float, fewest: int, listed: Iterable[str]
) -> dict[str, Share]:
    """A decision in `listed` is there even if nobody got it."""
    decisions = sorted((dict.fromkeys(listed, 0) | given).items())
    return {name: share(count, out_of, fewest) for name, count in decisions}


def _rate_of(decisions: Sequence[str], counts: Counts) -> Rate | None:
    if not decisions or (rows := counts["decisions"]) < FEWEST_FOR_A_RATE:
        return None
    return Rate(sum(counts.get(f"decision:{name}", 0) for name in decisions) / rows, rows)


def _by_outcome(
    target: Target, counts: Counts, listed: Iterable[str]
) -> dict[str, dict[str, Share]]:
    """For each class that was an outcome, the mix of those cases' decisions."""
    found = {}
    for at, name in enumerate(target.classes or ()):
        if given := under(f"outcome:{at}:", counts):
            found[name] = _shares(given, sum(given.values()), FEWEST_OUTCOMES, listed)
    return found


def _share_given(decisions: Sequence[str], classes: Iterable[int], counts: Counts) -> Share:
    """Of the cases whose outcome was one of these classes, those that got such a decision."""
    found = [pair for at in classes for pair in under(f"outcome:{at}:", counts).items()]
    got = sum(count for decision, count in found if decision in decisions)
    return share(got, sum(count for _, count in found), FEWEST_OUTCOMES)


def _segment(target: Target, counts: Counts, listed: Iterable[str] = ()) -> dict[str, Any]:
    """The fields of a `Segment`."""
    decisions, outcomes, misses = counts["decisions"], counts["outcomes"], counts["miss"]
    is_enough, errors = outcomes >= FEWEST_OUTCOMES, Quality()
    if is_enough and target.classes is None:
        errors = metrics.regression_quality(counts["loss"], misses, metrics.Moments(outcomes))
    false_positives = false_negatives = None
    if (ranking := target.ranking).adverse and ranking.best:
        others = set(range(len(target.classes or ()))).difference(ranking.adverse)
        false_positives = _share_given(ranking.worst, others, counts)
        false_negatives = _share_given(ranking.best, ranking.adverse, counts)
    return {
        "decisions": decisions,
        "mix": decision_mix(counts, FEWEST_OUTCOMES, listed),
        "outcomes": outcomes,
        "coverage": share(outcomes, decisions).rate,
        "status": "measured" if is_enough else "not_enough_data",
        "predicted": counts["predicted"] / outcomes if is_enough else None,
        "observed": counts["observed"] / outcomes if is_enough else None,
        "errors": None if target.classes is None else share(misses, outcomes, FEWEST_OUTCOMES),
        "false_positives": false_positives,
        "false_negatives": false_negatives,
        "mae": errors.mae,
        "rmse": errors.rmse,
    }
