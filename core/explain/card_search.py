"""Every change to a row's bins that gets a wanted decision from a scorecard, the cheapest first.

It is an A* search. A state has changed some features, and may still change those that come later
in a fixed order. The most that those can gain bounds how many more must change.
"""

import heapq
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.explain.moves import Cost, Moves
from whytree.core.explain.tree_search import Budget, Reach
from whytree.core.model.bins import Bin, Bins, FeatureBins, points_of
from whytree.core.model.model import Model
from whytree.core.model.policy import ROUNDING
from whytree.core.model.regions import Span, merged
from whytree.core.model.score_ranges import decision_ranges

MOST_EXACT_STATES = 10_000
"""Past this many the search takes whatever seems nearest to a decision, and past twice it ends."""
_SLIGHT = 1e-9
_MOST_PROPOSALS = 200  # each is replayed, and fails only where a rule or a formula is in the way


class _Option(NamedTuple):
    span: Span
    turns: int
    distance: float


class _Choice(NamedTuple):
    """A feature that can be changed."""

    mask: int
    options: list[_Option]
    is_required: bool


class _State(NamedTuple):
    turns: int
    first_free: int
    changes: tuple[_Option, ...]
    holds_derived: bool = False
    """Whether the other derived features are kept in their bins, at the cost of one more change."""

    def cost(self, more: int = 0, each: float = 0.0) -> Cost:
        """With `more` changes to come, each of at least this distance."""
        blanked = sum(not change.span.present for change in self.changes)
        distance = sum(change.distance for change in self.changes)
        features = len(self.changes) + self.holds_derived + more
        return Cost(blanked, features, distance + more * each)


def search(model: Model, moves: Moves, _budget: Budget, wanted: Collection[str]) -> Iterator[Reach]:
    """`wanted` may shrink between one region and the next."""
    return _Search(model, moves, wanted).reaches()


class _Search:
    def __init__(self, model: Model, moves: Moves, wanted: Collection[str]) -> None:
        self.model, self.moves, self.wanted = model, moves, wanted
        self.card, self.bins = model.scorecard, Bins(model.schema, model.trees)
        self.own = {
            each.feature.name: each.of(moves.values[each.feature.name])
            for each in self.bins.features
        }
        self.turns = sum(each.turns for each in self.own.values())
        choices = [choice for choice in map(self._choice, self.bins.features) if choice.options]
        self.choices = sorted(choices, key=lambda each: (not each.is_required, -self._sway(each)))
        self.required = sum(choice.is_required for choice in self.choices)
        self.asks = np.array(
            [[bool(c.mask & tree.mask) for tree in self.bins.trees] for c in self.choices], float
        )
        self.nearest = [min(each.distance for each in c.options) for c in self.choices]
        self.extremes, self.may_give = cache(self._extremes), _decision_test(model)

    def reaches(self) -> Iterator[Reach]:
        order, start, proposals = count(), _State(self.turns, 0, ()), 0
        # An entry with a decision is complete. One without stands for all that can be added to it.
        queue: list[tuple[tuple[float, ...], int, _State, str | None]] = [
            (start.cost(), next(order), start, decision) for decision in self._decisions([start])
        ]
        queue = [entry for entry in queue if entry[3]] + [(start.cost(), next(order), start, None)]
        for tried in range(2 * MOST_EXACT_STATES):
            if tried == MOST_EXACT_STATES:
                queue = sorted((_greedy(entry[0], entry[2]), *entry[1:]) for entry in queue)
            if not queue or not self.wanted or proposals == _MOST_PROPOSALS:
                return
            rank = _greedy if tried >= MOST_EXACT_STATES else lambda cost, _: cost
            key, _, state, decision = heapq.heappop(queue)
            if decision in self.wanted:
                proposals += 1
                yield from self._reach(state, decision)
                if not state.holds_derived and self._may_shift_derived(state):
                    held = state._replace(holds_derived=True)
                    heapq.heappush(queue, (rank(held.cost(), held), next(order), held, decision))
            if decision or (least := self._least_cost(state)) is None:
                continue
            if rank(least, state) > key:
                heapq.heappush(queue, (rank(least, state), next(order), state, None))
                continue
            children = list(self._children(state))
            for child, found in zip(children, self._decisions(children), strict=True):
                if found:
                    heapq.heappush(queue, (rank(child.cost(), child), next(order), child, found))
                heapq.heappush(queue, (rank(child.cost(1), child), next(order), child, None))

    def _choice(self, own: FeatureBins) -> _Choice:
        """An implausible value must move, if only within its bin."""
        name, options = own.feature.name, []
        plausible = self.moves.start.get(name)
        for each in (*own.present, own.missing):
            span = each.span & plausible if plausible else each.span
            if plausible or each.turns != self.own[name].turns:
                is_empty = not (span.present or span.missing)
                if not is_empty and (distance := self.moves.distance(span)) is not None:
                    tie_break = _SLIGHT * self.moves.from_typical(span)
                    options.append(_Option(span, each.turns, distance + tie_break))
        return _Choice(own.mask, options, plausible is not None)

    def _sway(self, choice: _Choice) -> float:
        return sum(np.ptp(each.tree.value) for each in self.bins.trees if each.mask & choice.mask)

    def _children(self, state: _State) -> Iterator[_State]:
        end = state.first_free + 1 if state.first_free < self.required else len(self.choices)
        for at in range(state.first_free, end):
            mask, options, _ = self.choices[at]
            for option in options:
                yield _State(state.turns & ~mask | option.turns, at + 1, (*state.changes, option))

    def _decisions(self, states: list[_State]) -> list[str | None]:
        """None for a fallback, and for a decision that is not wanted."""
        sums = [
            points_of(self.bins.trees, state.turns) if state.first_free >= self.required else None
            for state in states
        ]
        totals = np.array([each or self.card.base for each in sums], float) + self.card.base
        values = self.card.scale.values(totals)
        found = self.model.effective_policy.pick_decisions(values, self.model.classes)
        return [d if s and d in self.wanted else None for s, d in zip(sums, found, strict=True)]

    def _least_cost(self, state: _State) -> Cost | None:
        """Of a wanted decision, by one more change or several. None if there is no way to one."""
        if (free := state.first_free) == len(self.choices):
            return None
        found = [
            self.extremes(at, free, state.turns & t.mask) for at, t in enumerate(self.bins.trees)
        ]
        if any(each is None for each in found):
            return None
        now, down, up = np.array(found).transpose(1, 0, 2)  # each [tree, output]

        def furthest(steps: Floats) -> Floats:
            """[number of changes, output]. A tree moves only if one of its features does."""
            by_feature = np.sort(self.asks[free:] @ steps, axis=0)[::-1]
            return np.asarray(np.minimum(by_feature.cumsum(axis=0), steps.sum(axis=0)))

        totals = now.sum(axis=0) + self.card.base
        lows, highs = totals - furthest(down), totals + furthest(up)
        enough = np.any([self.may_give(name, lows, highs) for name in self.wanted], axis=0)
        if not enough.any():
            return None
        return state.cost(int(enough.argmax()) + 1, min(self.nearest[free:]))

    def _extremes(self, at: int, first_free: int, turns: int) -> Floats | None:
        """A tree's points now, and how far they can fall and rise. None if no leaf is in reach."""
        own, free = self.bins.trees[at], self.choices[first_free:]
        ways = {turns, *(turns & ~c.mask | o.turns & own.mask for c in free for o in c.options)}
        nodes = [0]
        for node in nodes:
            if node in own.shifts:
                nodes += {child for way in ways for child in own.branches(node, way)}
        if not (leaves := [node for node in nodes if node not in own.shifts]):
            return None
        now = own.tree.value[own.end(turns)]
        steps = own.tree.value[leaves] - now
        return np.array([now, (-steps).max(axis=0).clip(0), steps.max(axis=0).clip(0)])

    def _may_shift_derived(self, state: _State) -> bool:
        """Whether a derived feature that is not to change shares an input with one that is."""
        formulas, changed = self.model.schema.formulas, {c.span.feature for c in state.changes}
        inputs = changed.union(*(formulas[name].operands for name in changed & formulas.keys()))
        others = (formulas.keys() & self.own.keys()) - changed
        return any(inputs.intersection(formulas[name].operands) for name in others)

    def _reach(self, state: _State, decision: str | None) -> Iterator[Reach]:
        """The other inputs stay in their bins. Derived features follow them at first: to hold one
        takes another change, which is needless if the replay succeeds without it.
        """
        loose = () if state.holds_derived else self.model.schema.formulas
        spans = {name: _staying(each) for name, each in self.own.items() if name not in loose}
        spans |= {change.span.feature: change.span for change in state.changes}
        region = merged([*spans.values(), *self.moves.start.values()])
        if (cost := self.moves.cost(region)) is not None:
            features = cost.features + state.holds_derived
            yield Reach(cost._replace(features=features), region, decision)


def _staying(own: Bin) -> Span:
    """An unseen category has no bin, and is free to be anything where no split is met."""
    return Span(own.span.feature) if own.span.categories == () else own.span


def _greedy(cost: tuple[float, ...], state: _State) -> tuple[float, ...]:
    """The fewest changes still to make first."""
    blanked, features, distance = cost
    return blanked, features - len(state.changes), distance


def _decision_test(model: Model) -> Callable[[str, Floats, Floats], Flags]:
    """Whether some totals within each row of [row, output] limits might get a decision."""
    card, policy, classes = model.scorecard, model.effective_policy, model.classes or ()
    if len(card.base) == 1:
        ranges = decision_ranges(card, policy, model.classes)

        def overlaps(name: str, lows: Floats, highs: Floats) -> Flags:
            ends = np.array([each[:2] for each in ranges if each.answer == name]).reshape(-1, 2)
            return np.asarray(((lows <= ends[:, 1]) & (highs >= ends[:, 0])).any(axis=1))

        return overlaps

    # A decision needs some weighted sums of the classes' odds to be at most 0: [sum, class].
    needs: list[tuple[str, Floats]] = []
    if policy.bands:
        adverse = np.isin(range(len(classes)), policy.adverse_positions(classes))
        tops = [0.0, *(band.up_to or 0.0 for band in policy.bands[:-1]), 1.0]
        for band, low, high in zip(policy.bands, tops, tops[1:], strict=False):
            needs.append((band.decision, np.array([low - adverse, adverse - high])))
    else:
        names, costs = policy.decisions(classes), -np.eye(len(classes))
        if policy.costs:
            costs = policy.cost_matrix(classes)[1]
        needs = [(name, costs.T[at] - costs.T) for at, name in enumerate(names)]

    def allows(name: str, lows: Floats, highs: Floats) -> Flags:
        odds = card.scale.values(np.hstack([lows, highs]))  # on one scale, for both limits
        least, most = np.hsplit(odds, 2)
        met = np.zeros(len(lows), bool)
        for sums in (sums for decision, sums in needs if decision == name):
            lowest = least @ sums.clip(min=0).T + most @ sums.clip(max=0).T
            met |= (lowest <= ROUNDING * abs(sums).max()).all(axis=1)
        return met

    return allows
