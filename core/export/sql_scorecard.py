"""A scorecard in SQL: a CASE for each tree, their sum, and what that total means.

With one total, predictions and decisions are ranges of whole points, and so are exact.
"""

from collections.abc import Callable, Iterator, Sequence

from whytree.core.data.features import text_of
from whytree.core.export.branching import Block, Terminal, branching
from whytree.core.export.nodes import item_nodes
from whytree.core.export.sql_terms import Terms
from whytree.core.model.model import Model
from whytree.core.model.policy import ROUNDING
from whytree.core.model.score_ranges import ScoreRange, class_ranges, decision_ranges
from whytree.core.model.scorecard import OddsScale, UnitScale

Cases = Callable[[Block, Callable[[Terminal], str]], Iterator[str]]
"""Writes a tree's CASE, given what to write where a row ends."""

_STEEPEST = 700  # PostgreSQL's EXP fails where a double cannot hold the result


class CardWriter:
    def __init__(self, model: Model, terms: Terms, cases: Cases, class_names: list[str]) -> None:
        """`class_names` are those whose points or summed probability is wanted."""
        self._model, self._card, self._terms, self._cases = model, model.scorecard, terms, cases
        self._policy, self._names = model.effective_policy, list(map(text_of, model.classes or ()))
        self._wanted = list(map(self._names.index, class_names))
        self._literal, self._double = terms.value, terms.dialect.double.format
        plain = terms.dialect.deepest_plain
        self._plans = [branching(item_nodes(model, tree), plain) for tree in model.trees]
        self._total_names = [f"{terms.prefix}total{at}" for at in range(len(self._card.base))]
        self._totals = list(map(terms.reference, self._total_names))

    def expression(self, output: str) -> list[str]:
        """The model's own answer, before rules and valid ranges."""
        if output == "points":
            return self._sum(self._wanted[0] if self._totals[1:] else 0)
        if output == "fallback":
            return self._unless_fallback(self._literal(True), [self._literal(False)])
        if output == "decision":
            usual = self._from_totals(self._decision())
            return self._unless_fallback(self._literal(self._policy.on_fallback), usual)
        shares = self._share(self._wanted) if output == "probability" else None
        return self._from_totals(shares or self._prediction())

    def _sum(self, output: int) -> list[str]:
        lines = [f"({self._terms.dialect.whole.format(self._card.base[output])}"]
        for plan, tree in zip(self._plans, self._card.trees, strict=True):
            points = [str(int(own)) for own in tree.value[:, output]]
            first, *others = self._tree(plan, lambda end, own=points: own[end.node.number])
            lines += [f"+ {first}", *others]
        return [*lines, ")"]

    def _tree(self, plan: Block | Terminal, result: Callable[..., str]) -> list[str]:
        return [result(plan)] if isinstance(plan, Terminal) else list(self._cases(plan, result))

    def _unless_fallback(self, result: str, usual: list[str]) -> list[str]:
        lines = [f"  WHEN {self._terms.beyond(b)} THEN {result}" for b in self._model.bounds]
        lines.append("  WHEN 0 < 0")
        for plan in filter(_can_stop, self._plans):
            first, *others = self._tree(plan, lambda end: str(int(end.reason != "leaf")))
            lines += [f"+ {first}", *others]
        return ["CASE", *lines, f"  THEN {result}", "  ELSE", *usual, "END"]

    def _from_totals(self, result: str) -> list[str]:
        sums = {name: "\n".join(self._sum(at)) for at, name in enumerate(self._total_names)}
        return self._terms.with_values([result], sums, "card")

    def _prediction(self) -> str:
        scale, classes = self._card.scale, self._model.classes or ()
        if isinstance(scale, UnitScale):
            power = self._literal(float(f"1e{abs(scale.exponent)}"))
            return f"{self._double(self._totals[0])} {'/' if scale.exponent < 0 else '*'} {power}"
        if len(classes) == 2:
            return self._by_range(class_ranges(self._card, self._policy, classes))
        return self._highest(list(map(self._literal, classes)))

    def _decision(self) -> str:
        policy, classes = self._policy, self._model.classes
        if not self._totals[1:]:
            return self._by_range(decision_ranges(self._card, policy, classes))
        if policy.bands:
            share = self._share(policy.adverse_positions(classes))
            cases = [
                (f"{share} <= {self._literal(b.top)}", self._literal(b.decision))
                for b in policy.bands[:-1]
            ]
            return _case(cases, self._literal(policy.bands[-1].decision))
        return (
            self._cheapest()
            if policy.costs
            else self._highest(list(map(self._literal, self._names)))
        )

    def _by_range(self, ranges: Sequence[ScoreRange]) -> str:
        cases = [(f"{self._totals[0]} <= {r.high}", self._literal(r.answer)) for r in ranges[:-1]]
        return _case(cases, self._literal(ranges[-1].answer))

    def _highest(self, results: Sequence[str]) -> str:
        """The result for the class with the most points. A tie goes as the policy says."""
        order, totals = self._policy.tie_order(self._model.classes or ()), self._totals
        cases = [
            (" AND ".join(f"{totals[own]} >= {totals[k]}" for k in order[at + 1 :]), results[own])
            for at, own in enumerate(order[:-1])
        ]
        return _case(cases, results[order[-1]])

    def _cheapest(self) -> str:
        """A decision wins if each other costs more by over the rounding error. Else it is a tie."""
        decisions, costs = self._policy.cost_matrix(self._model.classes or ())

        def leads(own: int, other: int) -> str:
            margins = costs[:, other] - costs[:, own] - ROUNDING * abs(costs).max(axis=1)
            terms = (
                f"{self._literal(m)} * {self._share([k])}" for k, m in enumerate(margins.tolist())
            )
            return f"{' + '.join(terms)} > 0"

        options = range(len(decisions))
        cases = [
            (
                " AND ".join(leads(own, k) for k in options if k != own),
                self._literal(decisions[own]),
            )
            for own in options
        ]
        return _case(cases, self._literal(self._policy.on_fallback))

    def _share(self, classes: Sequence[int]) -> str:
        """The summed probability of these classes."""
        scale = self._card.scale
        assert isinstance(scale, OddsScale)
        totals = self._totals
        if scale.of_class is not None:  # the other class has the total at which the odds are even
            totals = [self._literal(scale.even)] * 2
            totals[scale.of_class] = self._totals[0]
        per_log_odds = self._literal(scale.per_log_odds)

        def odds(own: int, other: int) -> str:
            lead = f"({self._double(totals[other])} - {self._double(totals[own])}) / {per_log_odds}"
            cases = [(f"{lead} > {_STEEPEST}", "1e304"), (f"{lead} < -{_STEEPEST}", "0")]
            return _case(cases, f"EXP({lead})")

        everyone = range(len(totals))
        sums = (" + ".join(odds(own, k) for k in everyone if k != own) for own in classes)
        return f"({' + '.join(f'1 / (1 + {each})' for each in sums)})"


def _can_stop(plan: Block | Terminal) -> bool:
    if isinstance(plan, Terminal):
        return plan.reason != "leaf"
    return any(map(_can_stop, [plan.otherwise, *(then for _, then in plan.cases)]))


def _case(cases: Sequence[tuple[str, str]], otherwise: str) -> str:
    whens = "".join(f"WHEN {test} THEN {result} " for test, result in cases)
    return f"CASE {whens}ELSE {otherwise} END" if cases else otherwise
