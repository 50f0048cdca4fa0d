"""The cut-off table of a held-out summary, and bands chosen from a target."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.errors import invalid_parameter
from whytree.core.model.model import Model
from whytree.core.model.policy import Band, Policy
from whytree.core.report.decision_figures import (
    adverse_rate,
    caveats,
    decide,
    decision_figures,
    mean_outcome,
)
from whytree.core.report.decision_types import Cutoff, Cutoffs, Targets
from whytree.core.report.points_cuts import PointsCuts
from whytree.core.report.summary import (
    OUTCOMES,
    ROWS,
    WEIGHT,
    Cells,
    Summary,
    risk_of,
    round_number_in,
)

MOST_ENTRIES = 100
_REVIEW = "review"


def cutoffs(
    summary: Summary, policy: Policy, targets: Targets, model: Model | None = None
) -> Cutoffs:
    """`policy` is the version's. Its rules and `on_fallback` apply, whatever the cut.

    With the `model`, a scorecard of two classes has its cuts in points too.
    """
    policy = _with_adverse(summary, policy, targets.adverse_class)
    adverse = policy.adverse_positions(summary.classes)
    scale = PointsCuts.of(model, policy)
    entries = _entries(summary, policy, adverse, _clean_cuts(summary, adverse), scale)
    table = Cutoffs(
        adverse_classes=[summary.outcomes[at] for at in adverse],
        entries=_thinned(entries),
        points_are=scale.side if scale else None,
        notices=caveats(summary, policy),
    )
    if not targets.model_dump(exclude={"adverse_class"}, exclude_none=True):
        return table
    usable = [entry for entry in entries if summary.classes is None or entry.up_to < 1]
    if policy.adverse_direction == "low":  # from the fewest approvals to the most
        usable.reverse()
    if targets.points is None and targets.review_points is None:
        chosen = _chosen(usable, targets)
        review = _review_cut(usable, chosen, targets.review_rate)
    else:
        chosen, review = _at_points(summary, policy, scale, targets)
    banded = _changed(policy, bands=_bands(summary, policy, chosen, review), costs=None)
    found = {"chosen": chosen, "policy": banded, "figures": decision_figures(summary, banded)}
    return table.model_copy(update=found | {"totals": scale.totals(banded) if scale else {}})


def _at_points(
    summary: Summary, policy: Policy, scale: PointsCuts | None, targets: Targets
) -> tuple[Cutoff, Cutoff | None]:
    if scale is None:
        raise invalid_parameter("Only a scorecard of two classes has cut-offs in points.", "points")
    rates = {targets.approval_rate, targets.adverse_rate, targets.review_rate}
    if targets.points is None or rates != {None}:
        raise invalid_parameter(
            "Give points, and optionally review_points, with no rate.", "points"
        )

    def entry(name: str, points: int) -> Cutoff:
        cuts = np.array([scale.up_to(points, name), 1.0])
        first = _entries(summary, policy, [scale.adverse], cuts, scale)[0]
        if first.up_to == 1:
            raise invalid_parameter(
                f"{name} is {points}, and all rows are on one side of that.", name
            )
        return first

    chosen = entry("points", targets.points)
    review = (
        None if targets.review_points is None else entry("review_points", targets.review_points)
    )
    if review and review.up_to <= chosen.up_to:
        raise invalid_parameter("review_points must be a worse total than points.", "review_points")
    return chosen, review


def _changed(policy: Policy, **fields: Any) -> Policy:
    changed = Policy.of(policy.model_dump(exclude_defaults=True) | fields)
    assert changed is not None
    return changed


def _with_adverse(summary: Summary, policy: Policy, named: str | None) -> Policy:
    classes = summary.classes
    if classes is None and named is None:
        return _changed(policy, adverse_direction=policy.adverse_direction or "high")
    if named is None and policy.adverse_names:
        return policy
    if named is None and (implied := summary.ranking(policy).adverse):
        named = summary.outcomes[implied[0]]
    if named not in (classes or ()):
        choices = f"one of {classes[:20]}" if classes else "none for a regression"
        raise invalid_parameter(f"Cut-offs need an adverse class. Give {choices}.", "adverse_class")
    return _changed(policy, adverse_class=named, adverse_classes=None)


def _ends(summary: Summary, policy: Policy) -> tuple[str, str]:
    """The decisions on the favourable and on the other side of a cut."""
    ranking = summary.ranking(policy)
    if (policy.bands or policy.costs) and ranking.worst:
        return ranking.best[0], ranking.worst[0]
    return "approve", "decline"


def _entries(
    summary: Summary, policy: Policy, adverse: list[int], cuts: Floats, scale: PointsCuts | None
) -> list[Cutoff]:
    """One for each way in which a cut can part the version's own scores.

    A tree has few scores, and the trees of the folds have others. So of the cuts that do the same
    to the version, the one is listed that takes the nearest share of the held-out rows.
    """
    ends, is_high_best = _ends(summary, policy), policy.adverse_direction == "low"

    def totals(cells: Cells) -> tuple[Floats, Floats]:
        """[cut, total] of the rows at or below each cut, and of those that it would approve."""
        is_below = risk_of(cells.scores, adverse) <= cuts[:, None]
        proposals = (np.full(len(cells.scores), name, object) for name in ends)
        if_best, if_worst = (
            decide(summary, cells, policy, each).decisions == ends[0] for each in proposals
        )
        is_approved: Flags = np.where(is_below != is_high_best, if_best, if_worst)
        return np.dot(is_below, cells.totals[:, 0]), np.dot(is_approved, cells.totals[:, 0])

    below, approved = totals(summary.held_out)
    own_below, own_approved = totals(summary.own) if summary.own else (below, approved)
    everything, entries = below[-1], []
    all_adverse = everything[OUTCOMES][adverse].sum()
    for own_rows, alike in groupby(range(len(cuts)), lambda at: own_below[at, ROWS]):
        at = min(alike, key=lambda at: abs(below[at, WEIGHT] - own_below[at, WEIGHT]))
        if own_rows == everything[ROWS]:
            at = len(cuts) - 1
        elif not (own_rows and below[at, ROWS]):
            continue
        passed = below[at, OUTCOMES][adverse].sum()
        entry = Cutoff(
            up_to=cuts[at],
            points=scale.points(float(cuts[at])) if scale else None,
            rows=int(below[at, ROWS]),
            share=min(below[at, WEIGHT] / everything[WEIGHT], 1),
            adverse_rate=adverse_rate(below[at], adverse),
            mean_outcome=mean_outcome(summary, below[at]),
            adverse_caught=max(1 - passed / all_adverse, 0) if all_adverse else None,
            approval_rate=min(approved[at, WEIGHT] / everything[WEIGHT], 1),
            own_approval_rate=summary.own and min(own_approved[at, WEIGHT] / everything[WEIGHT], 1),
            approved_adverse_rate=adverse_rate(approved[at], adverse),
        )
        entries.append(entry)
    return entries


def _clean_cuts(summary: Summary, adverse: list[int]) -> Floats:
    """Round numbers inside no cell, so that their figures are exact. The last is above all."""
    sides = [cells for cells in (summary.held_out, summary.own) if cells]
    lows = np.concatenate([risk_of(cells.lowest, adverse) for cells in sides])
    highs = np.concatenate([risk_of(cells.highest, adverse) for cells in sides])
    order = np.argsort(lows)
    reached = np.maximum.accumulate(highs[order]).tolist()
    top = reached[-1] + (abs(reached[-1]) / 10 or 1) if summary.classes is None else 1.0
    gaps = zip(reached, [*lows[order][1:].tolist(), top], strict=True)
    cuts = [round_number_in(low, high) if low < high else None for low, high in gaps]
    return np.array(
        [*(c for c in cuts[:-1] if c is not None), top if cuts[-1] is None else cuts[-1]]
    )


def _thinned(entries: list[Cutoff]) -> list[Cutoff]:
    if len(entries) <= MOST_ENTRIES:
        return entries
    shares = np.array([entry.share for entry in entries])
    wanted = np.arange(1, MOST_ENTRIES) / MOST_ENTRIES
    nearest = abs(shares - wanted[:, None]).argmin(axis=1).tolist()
    return [entries[at] for at in sorted({*nearest, len(entries) - 1})]


def _chosen(entries: Sequence[Cutoff], targets: Targets) -> Cutoff:
    if (targets.approval_rate is None) == (targets.adverse_rate is None):
        raise invalid_parameter("Give either approval_rate or adverse_rate.", "approval_rate")
    if not entries:
        raise invalid_parameter("No cut parts this version's scores.", "approval_rate")
    if targets.adverse_rate is None:
        return _nearest(entries, targets.approval_rate or 0)
    rated = [(e, e.approved_adverse_rate) for e in entries if e.approved_adverse_rate is not None]
    if within := [entry for entry, rate in rated if rate <= targets.adverse_rate]:
        return within[-1]
    message = "These rows have no adverse rate. Give approval_rate."
    if rated:
        lowest = np.ceil(min(rate for _, rate in rated) * 1e4) / 1e4
        message = (
            f"No cut has an adverse_rate of {targets.adverse_rate:g}. The lowest is {lowest:g}."
        )
    raise invalid_parameter(message, "adverse_rate")


def _nearest(entries: Sequence[Cutoff], approval_rate: float) -> Cutoff:
    return min(entries, key=lambda entry: abs(_approvals(entry) - approval_rate))


def _approvals(entry: Cutoff) -> float:
    """The best estimate of the share that the version will approve."""
    return entry.approval_rate if entry.own_approval_rate is None else entry.own_approval_rate


def _review_cut(entries: list[Cutoff], chosen: Cutoff, share: float | None) -> Cutoff | None:
    if share is None:
        return None
    if not (later := entries[entries.index(chosen) + 1 :]):
        raise invalid_parameter("No rows are left for review after those approved.", "review_rate")
    return _nearest(later, _approvals(chosen) + share)


def _bands(summary: Summary, policy: Policy, chosen: Cutoff, review: Cutoff | None) -> list[Band]:
    """Without a new band for review, the policy's middle bands stay where they lie past the cut."""
    (best, worst), old = _ends(summary, policy), policy.bands or ()
    sign = -1 if policy.adverse_direction == "low" else 1
    # From the favourable side: each decision, with the cut on its far side.
    limits = [band.up_to or 0.0 for band in old[:-1]][::sign]
    middle = list(zip([band.decision for band in old[::sign]], limits, strict=False))[1:]
    if review:
        middle = [(middle[0][0] if middle else _REVIEW, review.up_to)]
    steps = [(best, chosen.up_to), *(s for s in middle if sign * s[1] > sign * chosen.up_to)]
    names, cuts = [*(name for name, _ in steps), worst], [cut for _, cut in steps]
    pairs = zip(names[::sign], [*cuts[::sign], None], strict=True)
    return [Band(up_to=up_to, decision=name) for name, up_to in pairs]
