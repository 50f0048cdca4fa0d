"""Every way through a tree that a row could be moved to, the cheapest first.

A region only narrows on the way down, so its cost only rises, and the first region to give a
decision is the nearest that does.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from whytree.core.data.features import Feature
from whytree.core.errors import ParameterError
from whytree.core.explain.moves import Cost, Moves
from whytree.core.model.model import Model
from whytree.core.model.regions import Region, Span, branch_spans, narrowed
from whytree.core.predict.tree.traversal import Fork, mixtures

_MOST_BLENDED_STEPS = 5000
"""Under C4.5 a missing value leads to many leaves at once, whose combinations are too many to
always try. After so many steps, the search goes on among changes that lead to a single node."""

_ITEMS_PER_STEP = 50  # copying so many spans, nodes or categories counts as one more step


class Budget:
    """Refuses a search that passes its limit of steps."""

    def __init__(self, limit: int, leaves: int) -> None:
        self.limit, self._leaves, self.spent = limit, leaves, 0.0

    def spend(self, steps: int, items: int = 0) -> None:
        self.spent += steps + items / _ITEMS_PER_STEP
        if self.spent > self.limit:
            message = (
                f"The search for counterfactuals passed its limit of {self.limit:,} steps, "
                f"on a tree of {self._leaves:,} leaves. Prune the tree."
            )
            raise ParameterError(message, "tree_too_large")


class Reach(NamedTuple):
    """A region that a row can be moved into, and the decision that its score gets there."""

    cost: Cost
    region: Region
    decision: str | None


class _State(NamedTuple):
    """A search state: a region, and the weighted nodes that it must visit or has reached."""

    region: Region
    changes: Mapping[str, float]
    """The distance to go in each feature whose value is outside the region."""
    pending: tuple[tuple[int, float], ...]
    reached: tuple[tuple[int, float], ...] = ()

    @property
    def is_blend(self) -> bool:
        return len(self.pending) + len(self.reached) > 1


def search(model: Model, moves: Moves, budget: Budget, _wanted: Collection[str]) -> Iterator[Reach]:
    """Within `moves.start`, which the row can be moved into."""
    return _Search(model, moves, budget).reaches()


class _Search:
    def __init__(self, model: Model, moves: Moves, budget: Budget) -> None:
        self.model, self.moves, self.budget = model, moves, budget
        self.branches = cache(partial(branch_spans, model.schema, model.tree))
        self.decisions = model.effective_policy.pick_decisions(model.values, model.classes)

    def reaches(self) -> Iterator[Reach]:
        order, blended_steps, start = count(), 0, self.moves.start
        changes = {name: self.moves.distance(span) or 0.0 for name, span in start.items()}
        queue = [(Cost.of(start, changes), next(order), _State(start, changes, ((0, 1.0),)))]
        while queue:
            cost, _, state = heapq.heappop(queue)
            blended_steps += state.is_blend
            is_over_budget = (
                blended_steps > _MOST_BLENDED_STEPS or self.budget.spent > self.budget.limit / 4
            )
            if state.is_blend and is_over_budget:
                continue
            if not state.pending:
                yield Reach(cost, state.region, self._decision(state))
                continue
            for each in self._steps(state):
                heapq.heappush(queue, (Cost.of(each.region, each.changes), next(order), each))
                self.budget.spend(1, len(each.region) + len(each.pending) + len(each.reached))

    def _decision(self, state: _State) -> str | None:
        decision: str | None = self.decisions[state.reached[0][0]]
        if state.is_blend:
            mixed = mixtures(self.model.values, [dict(sorted(state.reached))])
            decision = self.model.effective_policy.pick_decisions(mixed, self.model.classes)[0]
        return decision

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
        self.budget.spend(0, len(feature.categories))
        if others := tuple(
            label for at, label in enumerate(feature.categories) if at not in routed
        ):
            span = Span(feature.name, categories=others, missing=False)
            yield from self._within(stopped, feature, span)
        if feature.has_missing and self.moves.values[feature.name] is None:
            spread = state._replace(pending=(*Fork.at(tree, node).spread(weight), *rest))
            yield from self._within(spread, feature, Span(feature.name, present=False))

    def _within(self, state: _State, feature: Feature, span: Span) -> Iterator[_State]:
        """The state narrowed to a span, unless the row cannot or may not be moved into it."""
        known = state.region.get(feature.name, span)
        self.budget.spend(0, sum(len(each.categories or each.excluded) for each in (span, known)))
        region = narrowed(state.region, span)
        if region[feature.name].holds(self.moves.values[feature.name]):
            yield state._replace(region=region)
        elif (distance := self.moves.distance(region[feature.name])) is not None:
            yield state._replace(region=region, changes={**state.changes, feature.name: distance})
