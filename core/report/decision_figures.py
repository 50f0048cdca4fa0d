"""Figures on decisions: what a policy does to the rows of a held-out summary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.features import quoted
from whytree.core.model.policy import Policy
from whytree.core.model.rules.table import FAILS, apply_rules
from whytree.core.notices import Notice, first_few
from whytree.core.report.decision_types import (
    ByDecision,
    ColumnFigures,
    DecisionFigures,
    GroupFigures,
    RuleHits,
)
from whytree.core.report.impact import FEWEST_FOR_A_RATE, Rate, impacts, reference_group
from whytree.core.report.ranking import Ranking
from whytree.core.report.summary import (
    OUTCOMES,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
    Cells,
    Summary,
    risk_of,
    separation,
)
from whytree.core.report.triage import triage_of

_MOST_UNCERTAIN = 0.1  # of the rows; beyond it the figures would mislead
_MOST_NAMED = 10
_WIDE = 0.05  # a cell's scores that differ by this much in probability cannot be ranked together


class Decided(NamedTuple):
    """The totals of each decision, as [segment, total], and of all rows."""

    by_decision: dict[str, Floats]
    everything: Floats

    @classmethod
    def of(cls, cells: Cells, decisions: Array, names: Sequence[str]) -> "Decided":
        totals = {name: cells.totals[decisions == name].sum(axis=0) for name in names}
        return cls(totals, cells.totals.sum(axis=0))

    def share(self, decision: str, segment: int = 0) -> float:
        part, whole = self.by_decision[decision][segment], self.everything[segment]
        return min(float(part[WEIGHT] / whole[WEIGHT]), 1.0)

    def rate(self, decisions: list[str], segment: int) -> Rate | None:
        totals = self.everything[segment]
        if totals[ROWS] < FEWEST_FOR_A_RATE:
            return None
        return Rate(
            min(sum(self.share(name, segment) for name in decisions), 1), _effective_rows(totals)
        )


class Ruled(NamedTuple):
    """For each cell."""

    decisions: Array
    rules: Ints
    fallback: Flags


def decide(summary: Summary, cells: Cells, policy: Policy, proposed: Array | None = None) -> Ruled:
    """`proposed` stands in for what bands or costs would pick.

    A rule whose conditions the summary does not know never holds: see `left_out`.
    """
    if proposed is None:
        proposed = policy.pick_decisions(cells.scores, summary.classes)
    states = np.full((len(proposed), len(policy.rules)), FAILS, np.int8)
    for at, measured in enumerate(_measured_rules(summary, policy)):
        if measured is not None:
            states[:, at] = cells.rule_states[:, measured]
    decisions = np.where(cells.fallback, policy.on_fallback, proposed)
    return Ruled(*apply_rules(policy, decisions, cells.fallback, states))


def _measured_rules(summary: Summary, policy: Policy) -> list[int | None]:
    """For each rule, the number of one in the summary that has the same conditions."""

    def conditions(of: Policy) -> list[frozenset[tuple[str, str | None]]]:
        return [
            frozenset((each.model_dump_json(), of.inputs.get(each.feature)) for each in rule.when)
            for rule in of.rules
        ]

    known = {when: at for at, when in enumerate(conditions(summary.policy))}
    return [known.get(when) for when in conditions(policy)]


def left_out(summary: Summary, policy: Policy) -> list[Notice]:
    """The parts of a policy that depend on values which the summary does not hold."""
    notices, measured = [], _measured_rules(summary, policy)
    if rules := [rule.name for rule, at in zip(policy.rules, measured, strict=True) if at is None]:
        named = first_few(map(quoted, rules), _MOST_NAMED)
        message = (
            f"These figures leave out the rule{'s' * (len(rules) > 1)} {named}, which "
            "training did not measure. To have them counted, retrain with this policy on a table "
            "that has their inputs."
        )
        notices.append(Notice("rules_left_out", message))
    old, new = summary.policy.valid, policy.valid
    if inputs := [name for name in new | old if old.get(name) != new.get(name)]:
        named = first_few(map(quoted, inputs), _MOST_NAMED)
        message = (
            f"These figures leave out the change in what is valid for {named}, which "
            "training did not measure. Retrain with this policy to have it counted."
        )
        notices.append(Notice("ranges_left_out", message))
    return notices


def caveats(summary: Summary, policy: Policy) -> list[Notice]:
    """What must be said beside any figure from the summary."""
    message = "These figures are optimistic: the rows may have had a part in shaping the model."
    return [Notice("optimistic", message)] * summary.optimistic + left_out(summary, policy)


def decision_figures(summary: Summary, policy: Policy) -> DecisionFigures | None:
    """None if the summary keeps together too many rows that this policy would tell apart."""
    cells, classes = summary.held_out, summary.classes
    ranking = summary.ranking(policy)
    adverse = ranking.adverse
    uncertain = float(np.average(_is_uncertain(summary, policy), weights=cells.weights))
    if uncertain > _MOST_UNCERTAIN:
        return None
    ruled = decide(summary, cells, policy)
    sides = [(cells, ruled.decisions)]
    if summary.own:
        sides.append((summary.own, decide(summary, summary.own, policy).decisions))
    made = {name for _, decisions in sides for name in decisions.tolist()} - {None}
    names = list(dict.fromkeys([*policy.all_decisions(classes), *sorted(made)]))
    held_out = Decided.of(*sides[0], names)
    own = Decided.of(*sides[1], names) if summary.own else None
    cost, unpriced = _expected_cost(summary, policy, held_out)
    ks, gini = _separation(summary, adverse)
    by_class = {
        name: dict(zip(summary.outcomes, totals[0, OUTCOMES].tolist(), strict=False))
        for name, totals in held_out.by_decision.items()
    }
    return DecisionFigures(
        rows=int(held_out.everything[0, ROWS]),
        adverse_classes=[summary.outcomes[at] for at in adverse],
        favourable=ranking.favourable,
        decisions=[_by_decision(summary, name, held_out, own, adverse) for name in names],
        fallback_rate=np.average(ruled.fallback, weights=cells.weights),
        rules=list(_rule_hits(summary, policy, ruled, adverse)),
        refused_share=summary.refused_share,
        triage=triage_of(policy, classes, by_class),
        expected_cost=cost,
        unpriced_share=unpriced,
        ks=ks,
        gini=gini,
        groups=list(_columns(summary, held_out, own, ranking)),
        notices=list(_notices(summary, policy, uncertain, unpriced, bool(ranking.favourable))),
    )


def adverse_rate(totals: Floats, adverse: Sequence[int]) -> float | None:
    if not (adverse and totals[ROWS]):
        return None
    return min(float(totals[OUTCOMES][adverse].sum() / totals[WEIGHT]), 1.0)


def mean_outcome(summary: Summary, totals: Floats) -> float | None:
    is_known = summary.classes is None and totals[ROWS]
    return float(totals[OUTCOMES][0] / totals[WEIGHT]) if is_known else None


def _effective_rows(totals: Floats) -> float:
    """Kish's: so many rows of equal weight would give a share the same variance."""
    return float(totals[WEIGHT] ** 2 / totals[SQUARED_WEIGHT])


def _by_decision(
    summary: Summary, name: str, held_out: Decided, own: Decided | None, adverse: list[int]
) -> ByDecision:
    totals = held_out.by_decision[name][0]
    rate = adverse_rate(totals, adverse)
    outcomes = zip(summary.outcomes, totals[OUTCOMES].tolist(), strict=False)
    return ByDecision(
        decision=name,
        rows=int(totals[ROWS]),
        share=held_out.share(name),
        own_share=own and own.share(name),
        adverse_rate=rate,
        adverse_interval=None if rate is None else Rate(rate, _effective_rows(totals)).interval,
        outcomes={name: weight / totals[WEIGHT] for name, weight in outcomes if weight},
        mean_outcome=mean_outcome(summary, totals),
    )


def _rule_hits(
    summary: Summary, policy: Policy, ruled: Ruled, adverse: list[int]
) -> Iterator[RuleHits]:
    cells = summary.held_out
    for at, measured in enumerate(_measured_rules(summary, policy)):
        if measured is not None:
            totals = cells.totals[ruled.rules == at, 0].sum(axis=0)
            yield RuleHits(
                rule=policy.rules[at].name,
                rows=int(totals[ROWS]),
                share=totals[WEIGHT] / cells.weights.sum(),
                adverse_rate=adverse_rate(totals, adverse),
            )


def _expected_cost(
    summary: Summary, policy: Policy, decided: Decided
) -> tuple[float | None, float | None]:
    """The mean cost of the rows that have one, and the share that have none."""
    if not policy.costs:
        return None, None
    cost = priced = unpriced = 0.0
    for decision, totals in decided.by_decision.items():
        for actual, weight in zip(summary.outcomes, totals[0, OUTCOMES].tolist(), strict=True):
            if (each := policy.costs.get(actual, {}).get(decision)) is None:
                unpriced += weight
            else:
                cost, priced = cost + each * weight, priced + weight
    return cost / priced if priced else None, unpriced / (priced + unpriced)


def _separation(summary: Summary, adverse: list[int]) -> tuple[float | None, float | None]:
    """Training measured them exactly. For other adverse classes the cells' scores are ranked."""
    if not _ranks_otherwise(summary, adverse):
        return summary.ks, summary.gini
    cells = summary.held_out
    if np.average(_is_wide(cells, adverse), weights=cells.weights) > _MOST_UNCERTAIN:
        return None, None
    weights = cells.totals[:, 0, OUTCOMES][:, adverse].sum(axis=1)
    others = np.maximum(cells.weights - weights, 0)
    return separation(risk_of(cells.scores, adverse), weights, others, np.zeros(len(others), int))


def _ranks_otherwise(summary: Summary, adverse: list[int]) -> bool:
    measured = summary.ranking(summary.policy).adverse
    return len(summary.classes or ()) > 2 and set(adverse) != set(measured)


def _is_wide(cells: Cells, adverse: list[int]) -> Flags:
    return np.asarray(risk_of(cells.highest, adverse) - risk_of(cells.lowest, adverse) > _WIDE)


def _is_uncertain(summary: Summary, policy: Policy) -> Flags:
    """The cells whose rows this policy may not all decide alike."""
    cells, classes, measured = summary.held_out, summary.classes, summary.policy
    basis = [
        (each.bands, each.costs, each.adverse_names, each.class_order)
        for each in (policy, measured)
    ]
    if basis[0] == basis[1]:
        return np.full(len(cells.scores), False)
    corners = [cells.lowest, cells.highest]
    if not policy.bands:  # each class in turn at its likeliest
        picks = np.eye(cells.scores.shape[1], dtype=bool)
        corners = [np.where(pick, cells.highest, cells.lowest) for pick in picks]
    usual = decide(summary, cells, policy).decisions
    others = (decide(summary, cells, policy, policy.pick_decisions(c, classes)) for c in corners)
    return np.asarray(np.any([other.decisions != usual for other in others], axis=0))


def _columns(
    summary: Summary,
    held_out: Decided,
    own: Decided | None,
    ranking: Ranking,
) -> Iterator[ColumnFigures]:
    start = 1
    for grouping in summary.groupings:
        segments = range(start, start := start + len(grouping.labels))
        rates, own_rates = (
            [
                side.rate(ranking.best, at) if side and ranking.favourable else None
                for at in segments
            ]
            for side in (held_out, own)
        )
        reference = reference_group(rates, grouping.kinds, grouping.reference)
        ratios = impacts(rates, reference), impacts(own_rates, reference)
        groups = [
            GroupFigures(
                group=label,
                kind=kind,
                impact=impact,
                own_impact=own_impact,
                **_group_rates(held_out, at, ranking),
            )
            for at, label, kind, impact, own_impact in zip(
                segments, grouping.labels, grouping.kinds, *ratios, strict=True
            )
            if kind == "values" or held_out.everything[at, ROWS]
        ]
        name = None if reference is None else grouping.labels[reference]
        yield ColumnFigures(column=grouping.column, reference=name, groups=groups)


def _group_rates(decided: Decided, segment: int, ranking: Ranking) -> dict[str, object]:
    totals, adverse = decided.everything[segment], ranking.adverse
    is_enough = totals[ROWS] >= FEWEST_FOR_A_RATE

    def error_rate(decisions: list[str], classes: Flags) -> float | None:
        """Of the rows of these classes, the share that got one of these decisions."""
        if not (adverse and decisions):
            return None
        weight = totals[OUTCOMES][classes].sum()
        if not (is_enough and round(weight / totals[WEIGHT] * totals[ROWS]) >= FEWEST_FOR_A_RATE):
            return None
        got = (decided.by_decision[name][segment, OUTCOMES][classes].sum() for name in decisions)
        return float(sum(got) / weight)

    is_adverse = np.isin(np.arange(len(totals[OUTCOMES])), adverse)
    return {
        "rows": int(totals[ROWS]),
        "decisions": {
            name: decided.share(name, segment) if is_enough else None
            for name in decided.by_decision
        },
        "adverse_rate": adverse_rate(totals, adverse) if is_enough else None,
        "false_positives": error_rate(ranking.worst, ~is_adverse),
        "false_negatives": error_rate(ranking.best, is_adverse),
    }


def _notices(
    summary: Summary, policy: Policy, uncertain: float, unpriced: float | None, is_ranked: bool
) -> Iterator[Notice]:
    yield from caveats(summary, policy)
    if uncertain:
        message = (
            f"The shares may be off by {max(uncertain, 0.001):.1%} of the rows: the scores of so "
            "many were kept together, and this policy parts them. Retrain for exact figures."
        )
        yield Notice("approximate", message)
    if unpriced:
        message = (
            f"The expected cost leaves out {max(unpriced, 0.001):.1%} of the rows, whose decision "
            "or class has no cost. Add it to the policy's costs to count them."
        )
        yield Notice("unpriced_decisions", message)
    if summary.groupings and not is_ranked:
        message = (
            "Groups have no impact ratio, as the policy does not say which decision is the "
            "favourable one. Give it an adverse class, or bands and an adverse direction."
        )
        yield Notice("no_favourable_decision", message)
