"""Counterfactuals: for each better decision, the smallest change to a row that would give it.

A kind's search proposes regions, cheapest first. Each is turned into a change of the inputs, and
replayed through the whole pipeline. One that a rule stops is tried again outside that rule.
"""

import heapq
import math
from collections.abc import Iterator, Mapping
from itertools import count
from pkgutil import resolve_name
from typing import Any

from whytree.core.data.features import text_of, value_text
from whytree.core.errors import ParameterError
from whytree.core.explain.moves import Change, Cost, Moves, between
from whytree.core.explain.nearest import just_below
from whytree.core.explain.tree_search import Budget, Reach
from whytree.core.model.answer import Decision
from whytree.core.model.conditions import brief_text, joined
from whytree.core.model.kinds import KINDS
from whytree.core.model.model import Model
from whytree.core.model.regions import Region, Span, merged, narrowed
from whytree.core.model.rules.predicates import Predicate
from whytree.core.model.rules.rulebook import TypedRule

MOST_SEARCH_STEPS = 1_000_000
"""Past this much work the search is refused. Blends may use a quarter of it."""

_STEPS_PER_REPLAY, _STEPS_PER_OPERAND = 20, 200
_OPPOSITES = {"<": ">=", "<=": ">", "in": "not in", "missing": "present"}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}


def counterfactuals(model: Model, row: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One entry for each better decision within reach, the smallest change first.

    Smallest means the fewest features, and then the least distance (see `nearest.distance`).
    `moves` says which changes are allowed. Nobody is advised to do more for less, so each entry's
    decision is better than those before it. If the policy names nothing adverse, every
    other decision counts as better.
    """
    if (search := KINDS[model.learned.kind].search) is None:
        message = (
            f"A search for counterfactuals needs a tree or a scorecard, and this is an ensemble "
            f"({model.learned.kind}). Its answers are explained by their contributions."
        )
        raise ParameterError(message, "not_a_single_tree")
    wanted, moves = _better_decisions(model, model.decide(row).decision), Moves(model, row)
    if moves.cost(moves.start) is None:
        return []
    budget, rules = Budget(MOST_SEARCH_STEPS, model.leaves), _Rules(model)
    found: list[tuple[Cost, dict[str, Any]]] = []
    inputs = dict(zip(model.inputs.positions, model.pipeline.read(row)[0], strict=True))
    sought = set(wanted)  # those that a score may yet lead to
    queue = _Queue(resolve_name(search)(model, moves, budget, sought), moves)
    for rule in rules.typed:
        if rule.given.decision in wanted:
            queue.push(rules.inside(rule, moves.start), rule.given.decision)
    operands = sum(len(formula.operands) for formula in model.schema.formulas.values())
    while wanted and (reach := queue.pop()):
        if reach.decision not in wanted:
            continue
        budget.spend(_STEPS_PER_REPLAY + _STEPS_PER_OPERAND * operands + len(rules.typed))
        if (changes := moves.changes(reach.region)) is None:
            continue
        changed = model.inputs.as_request(inputs | {n: each.to for n, each in changes.items()})
        answer = model.decide(changed)
        if answer.decision in wanted and not answer.fallback:
            wanted &= _better_decisions(model, answer.decision)
            sought &= wanted
            changes = rules.tightened(changes, changed, answer)
            if model.adversity:  # a worse decision at the same cost is needless too
                found = [(cost, entry) for cost, entry in found if cost < reach.cost]
            found.append((reach.cost, _entry(moves, changes, reach.cost, answer)))
        if answer.decision != reach.decision or answer.fallback:
            if rules.bar(row, reach.decision, moves):
                sought.discard(reach.decision)
            for span in rules.ways_out(changed, reach.decision):
                if (region := narrowed(reach.region, span)) != reach.region:
                    queue.push(region, reach.decision)
    return [entry for _, entry in found]


def _better_decisions(model: Model, current: str | None) -> set[str]:
    policy, adversity = model.effective_policy, model.adversity
    if adversity is None:
        possible = {*policy.all_decisions(model.classes), *policy.model_decisions(model.classes)}
        return possible - {current}
    # One that only a rule gives may be a knock-out by another name, so it is never a goal.
    return {each for each, rank in adversity.ranks.items() if rank < adversity.rank(current)}


class _Queue:
    """The search's regions and those that rules add, merged by cost."""

    def __init__(self, reaches: Iterator[Reach], moves: Moves) -> None:
        self._reaches, self._moves, self._order = reaches, moves, count()
        self._heap: list[tuple[Cost, int, bool, Reach]] = []
        self._needs_next = True

    def push(self, region: Region, decision: str | None) -> None:
        if (cost := self._moves.cost(region)) is not None:
            reach = Reach(cost, region, decision)
            heapq.heappush(self._heap, (cost, next(self._order), False, reach))

    def pop(self) -> Reach | None:
        if self._needs_next and (reach := next(self._reaches, None)):
            heapq.heappush(self._heap, (reach.cost, next(self._order), True, reach))
        if not self._heap:
            return None
        *_, self._needs_next, reach = heapq.heappop(self._heap)
        return reach


class _Rules:
    """The policy's rules as spans. An input that only the policy reads is never changed."""

    def __init__(self, model: Model) -> None:
        self._model, self._book = model, model.rulebook
        self.typed = self._book.rules if self._book else ()

    def inside(self, rule: TypedRule, start: Region) -> Region:
        return merged([*start.values(), *(_span(p, p.operator) for p in self._on_features(rule))])

    def ways_out(self, row: Mapping[str, Any], decision: str | None) -> Iterator[Span]:
        """Spans that each settle the first rule that keeps a row from the model's `decision`."""
        if not self._book:
            return
        values = self._book.read(row)[0]
        rule, undecided = self._book.ruling(values, decision, False)
        for each in [rule] if rule else undecided[:1]:
            yield from (_span(p, _OPPOSITES[p.operator]) for p in self._on_features(each))

    def bar(self, row: Mapping[str, Any], decision: str | None, moves: Moves) -> bool:
        """Whether a rule that the row cannot escape keeps it from the model's `decision`."""
        if not self._book:
            return False
        rule, _ = self._book.ruling(self._book.read(row)[0], decision, False)
        costs = (moves.cost({span.feature: span}) for span in self.ways_out(row, decision))
        return bool(rule and rule.given.decision != decision) and not any(costs)

    def tightened(
        self, changes: Mapping[str, Change], row: Mapping[str, Any], answer: Decision
    ) -> dict[str, Change]:
        """With spans that leave out the values at which another rule would step in."""
        spans = {change.span.feature: change.span for change in changes.values()}
        values = self._model.pipeline.read(row)[0]
        for rule in self.typed:
            if rule.given.name == answer.rule:
                break
            false = [each for each in rule.when if each.truth(values[each.position]) is False]
            asked = rule.given.if_decision
            matters = answer.rule or not asked or answer.decision in asked
            if matters and false and all(each.feature.name in spans for each in false):
                spans[false[0].feature.name] &= _span(false[0], _OPPOSITES[false[0].operator])
        return {name: c._replace(span=spans[c.span.feature]) for name, c in changes.items()}

    def _on_features(self, rule: TypedRule) -> list[Predicate]:
        return [each for each in rule.when if each.feature.name in self._model.schema.positions]


def _span(predicate: Predicate, operator: str) -> Span:
    """The values for which the predicate's operand and this operator hold."""
    feature, operand = predicate.feature, predicate.operand
    given = Span(feature.name, missing=False)
    match operator:
        case "missing":
            return Span(feature.name, present=False)
        case "in":
            return given._replace(categories=operand)
        case "not in":
            return given._replace(excluded=operand)
        case ">=":
            return between(feature, operand, None)
        case ">":
            return given._replace(above=operand)
        case "<" | "<=":
            return given._replace(
                up_to=just_below(feature, operand) if operator == "<" else operand
            )
    return given


def _entry(
    moves: Moves, changes: Mapping[str, Change], cost: Cost, answer: Decision
) -> dict[str, Any]:
    listed, phrases = [], []
    for name, (to, span) in changes.items():
        value = moves.values[name]
        listed.append({"feature": name, "value": value, "to": to, "condition": _condition(span)})
        instead = f"{value_text(to)} instead of {brief_text(value)}"
        phrases.append(f"{name} were {f'given as {value_text(to)}' if value is None else instead}")
    return {
        "decision": answer.decision,
        "prediction": answer.prediction,
        "probabilities": answer.probabilities,
        "node": answer.leaf and answer.leaf.node,
        "distance": cost.distance,
        "changes": listed,
        "text": f"The decision would be {answer.decision} if {joined(phrases)}.",
    }


def _condition(span: Span) -> dict[str, Any]:
    """Its text says "at least 18" where the span has "above" the last float below 18."""
    span = span._replace(missing=not span.present)
    document = span.brief_document()
    low, high = (_just_above(limit) for limit in (span.above, span.up_to))
    if (low or high) and not (span.categories or span.excluded):
        lower = f"{low} <= " if low else "" if span.above is None else f"{text_of(span.above)} < "
        upper = f"< {high}" if high else f"<= {text_of(span.up_to)}"
        open_ended = f"{span.feature} >= {low}"
        document["text"] = open_ended if span.up_to is None else f"{lower}{span.feature} {upper}"
    return document


def _just_above(limit: Any) -> str | None:
    """The next number, as text, if that is much shorter."""
    if not isinstance(limit, float):
        return None
    following = text_of(math.nextafter(limit, math.inf))
    return following if len(following) + 4 < len(text_of(limit)) else None
