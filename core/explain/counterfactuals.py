"""Counterfactuals: for each other decision, the smallest change to a row that would give it.

The search goes down the tree, cheapest region first. A region only narrows on the way, so its cost
only rises, and the first region to give a decision is the nearest that does.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

from whytree.core.data.features import Clean, Feature, value_text
from whytree.core.errors import ParameterError
from whytree.core.explain.nearest import distance, nearest_seen, nearest_value
from whytree.core.model.bounds import exceeded
from whytree.core.model.model import Model
from whytree.core.model.regions import Region, Span, branch_spans, narrowed
from whytree.core.predict.tree.traversal import Fork, mixtures

_MOST_BLENDED_STEPS = 5000
"""Under C4.5 a missing value leads to many leaves at once, whose combinations are too many to
always try. After so many steps, the search goes on among changes that lead to a single node."""

MOST_SEARCH_STEPS = 1_000_000
"""Past this much work the search is refused. Blends may use a quarter of it."""

_ITEMS_PER_STEP = 50  # copying so many spans, nodes or categories counts as one more step


class Cost(NamedTuple):
    """How large a change is. The fields count in this order."""

    blanked: int = 0
    features: int = 0
    distance: float = 0.0


class _State(NamedTuple):
    """A search state: a region, and the weighted nodes that it must visit or has reached."""

    region: Region
    changes: Mapping[str, float]
    """The distance to go in each feature whose value is outside the region."""
    pending: tuple[tuple[int, float], ...]
    reached: tuple[tuple[int, float], ...] = ()

    @property
    def cost(self) -> Cost:
        blanked = sum(not self.region[name].present for name in self.changes)
        return Cost(blanked, len(self.changes), sum(self.changes.values()))

    @property
    def is_blend(self) -> bool:
        return len(self.pending) + len(self.reached) > 1


def counterfactuals(model: Model, row: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One entry for each other decision within reach, the smallest change first.

    Smallest means the fewest features, and then the least distance (see `nearest.distance`).
    A value is made missing only if nothing else gives the decision. No entry changes one of the
    policy's fixed features, or leads to a fallback. So each one corrects any implausible value.
    """
    current = model.decide(row).decision
    search = _Search(model, model.schema.read(row)[0])
    if not search.corrected.keys().isdisjoint(search.policy.fixed_features):
        return []
    wanted = search.possible_decisions() - {current}
    found = []
    states = search.finished_states()
    while wanted and (state := next(states, None)):
        if (decision := search.decision(state)) in wanted:
            wanted.remove(decision)
            found.append(_entry(search, state))
    return found


class _Search:
    def __init__(self, model: Model, values: Sequence[Clean]) -> None:
        self.model, self.policy = model, model.effective_policy
        self.given = dict(zip(model.schema.positions, values, strict=True))
        # The search starts with each implausible value moved to the nearest that training saw.
        self.values, self.corrected = dict(self.given), dict[str, float]()
        for position, name, *_ in exceeded(model.bounds, values):
            feature = model.schema.features[position]
            self.values[name], self.corrected[name] = nearest_seen(feature, values[position])
        self.branches = cache(partial(branch_spans, model.schema, model.tree))
        self.work = 0.0
        self.decisions = self.policy.pick_decisions(model.values, model.classes)

    def possible_decisions(self) -> set[str]:
        """Those of the nodes, and where leaves can be blended, any that lies between them."""
        possible = set(self.decisions) - {None}
        if self.model.can.blends and None in self.values.values():
            possible.update(self.policy.decisions(self.model.classes))
        return possible

    def decision(self, state: _State) -> Any:
        if not state.is_blend:
            return self.decisions[state.reached[0][0]]
        mixed = mixtures(self.model.values, [dict(sorted(state.reached))])
        return self.policy.pick_decisions(mixed, self.model.classes)[0]

    def finished_states(self) -> Iterator[_State]:
        """Every way through the tree, the cheapest first."""
        order, blended_steps = count(), 0
        region = {name: Span(name) for name in self.corrected}
        queue = [(Cost(), next(order), _State(region, dict.fromkeys(region, 0.0), ((0, 1.0),)))]
        while queue:
            state = heapq.heappop(queue)[2]
            blended_steps += state.is_blend
            is_over_budget = (
                blended_steps > _MOST_BLENDED_STEPS or self.work > MOST_SEARCH_STEPS / 4
            )
            if state.is_blend and is_over_budget:
                continue
            if not state.pending:
                yield state
                continue
            for onward in self._steps(state):
                heapq.heappush(queue, (onward.cost, next(order), onward))
                self._spend(len(onward.region) + len(onward.pending) + len(onward.reached), 1)

    def _spend(self, items: int, steps: int = 0) -> None:
        self.work += steps + items / _ITEMS_PER_STEP
        if self.work > MOST_SEARCH_STEPS:
            message = (
                f"The search for counterfactuals passed its limit of {MOST_SEARCH_STEPS:,} steps, "
                f"on a tree of {self.model.tree.leaves:,} leaves. Prune the tree."
            )
            raise ParameterError(message, "tree_too_large")

    def _steps(self, state: _State) -> Iterator[_State]:
        """The states that one more question makes of this one."""
        tree = self.model.tree
        (node, weight), rest = state.pending[0], state.pending[1:]
        stopped = state._replace(pending=rest, reached=(*state.reached, (node, weight)))
        if not (branches := self.branches(node)):
            yield stopped
            return
        feature = self.model.schema.features[tree.feature[node]]
        for child, span in branches.items():
            yield from self._within(state._replace(pending=((child, weight), *rest)), feature, span)
        if not self.model.can.blends:
            return

        # Under C4.5 a value with no branch is no fallback if training saw it at some other node.
        routed = tree.routes(node)
        self._spend(len(feature.categories))
        if others := tuple(
            label for at, label in enumerate(feature.categories) if at not in routed
        ):
            span = Span(feature.name, categories=others, missing=False)
            yield from self._within(stopped, feature, span)
        if feature.has_missing and self.values[feature.name] is None:
            spread = state._replace(pending=(*Fork.at(tree, node).spread(weight), *rest))
            yield from self._within(spread, feature, Span(feature.name, present=False))

    def _within(self, state: _State, feature: Feature, span: Span) -> Iterator[_State]:
        """The state narrowed to a span, unless the row cannot or may not be moved into it."""
        known = state.region.get(feature.name, span)
        self._spend(sum(len(each.categories or each.excluded) for each in (span, known)))
        region, value = narrowed(state.region, span), self.values[feature.name]
        span = region[feature.name]
        if span.holds(value):
            yield state._replace(region=region)
        elif (span.present or span.missing) and feature.name not in self.policy.fixed_features:
            changes = {**state.changes, feature.name: distance(feature, span, value)}
            yield state._replace(region=region, changes=changes)


def _entry(search: _Search, state: _State) -> dict[str, Any]:
    model, values = search.model, search.given
    changes: list[dict[str, Any]] = []
    for name in state.changes:
        feature, span = model.schema.feature(name), state.region[name]
        start = search.values[name]
        to = start if span.holds(start) else nearest_value(feature, span, start)
        condition = span._replace(missing=not span.present).brief_document()
        if name in search.corrected and span.present:
            bound = next(bound for bound in model.bounds if bound.feature == name)
            condition["text"] += f", within {bound.text}"
        changes.append({"feature": name, "value": values[name], "to": to, "condition": condition})
    changed = {**values, **{change["feature"]: change["to"] for change in changes}}
    answer = model.decide(model.schema.as_request(changed))
    phrases = [
        f"{change['feature']} were {value_text(change['to'])} "
        f"instead of {value_text(change['value'])}"
        for change in changes
    ]
    return {
        "decision": answer.decision,
        "prediction": answer.prediction,
        "probabilities": answer.probabilities,
        "node": answer.leaf.node,
        "distance": state.cost.distance + sum(search.corrected.values()),
        "changes": changes,
        "text": f"The decision would be {answer.decision} if {' and '.join(phrases)}.",
    }
