"""Choosing a card's splits: forward selection past the size wanted, then backward elimination.

Each split is judged by what it gains when all the other coefficients are fitted again.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.learn.scorecard.refiner import refined
from whytree.core.learn.scorecard.splitter import Splitter
from whytree.core.learn.scorecard.terms import Card, Fit, NewtonSystem, Solver, Split, signs_of

_CANDIDATES = 24
_BATCH_SHARE = 0.5  # of a search's best gain. Weaker splits wait for the next search.
_LEAST_GAIN = 0.01  # in deviance, where a split of pure noise gains about 1
_SETTLED = 0.05
_MOST_STEPS = 20
_DEEPER = 0.75  # of its gain is what a split below a root competes with: it is harder to read
_CHANCE = 0.15  # of a needless coefficient's gain is the price of each category to choose among
_OVERGROWTH = 1.5
_MOST_ROUNDS, _MOST_PASSES = 4, 2  # of growing and pruning, and then of refining
_WORTH_A_ROUND = 3.0  # times what needless coefficients gain
_LARGE_STEP = 0.02  # of the objective. After a larger one, the quadratic model is out of date.


class Grower:
    def __init__(self, solver: Solver, splitter: Splitter, advance: Callable[[], None]) -> None:
        self._solver, self._splitter, self._advance = solver, splitter, advance

    def path(self, most_splits: int) -> list[Card]:
        """Nested cards, from the one with no split to the largest."""
        fit = self._solver.measure(Card((), self._solver.examples.constant()[:, None]))
        for _ in range(_MOST_ROUNDS):
            large = self._grown(fit, math.ceil(_OVERGROWTH * most_splits))
            smaller = self._pruned(large, most_splits)
            found = self._refined(next(f for f in smaller if len(f.card.splits) <= most_splits))
            if found.objective >= fit.objective:
                break
            fit, dropped = found, len(large.card.splits) - len(found.card.splits)
            # Only a card that is short of splits gains by trading some for others.
            chance = dropped * self._solver.examples.noise(fit.predicted)
            if not dropped or fit.objective - large.objective < _WORTH_A_ROUND * chance:
                break
        return [each.card for each in self._pruned(fit, most_splits)][::-1]

    def _refined(self, fit: Fit) -> Fit:
        splitter = self._splitter
        for _ in range(_MOST_PASSES):
            self._advance()
            card = refined(fit.card, self._solver, splitter.spacing, splitter.layout.min_rows)
            if card.splits == fit.card.splits:
                break
            fit, _ = self._solver.refit(self._solver.measure(card), _tolerance(fit), _MOST_STEPS)
        return fit

    def _grown(self, fit: Fit, size: int) -> Fit:
        solver, examples = self._solver, self._solver.examples
        while (room := size - len(fit.card.splits)) > 0:
            self._advance()
            card, derivatives = fit.card, examples.derivatives(fit.predicted)
            noise = examples.noise(fit.predicted)
            offered = self._splitter.candidates(
                card.splits, derivatives, _CHANCE * noise, _CANDIDATES
            )
            system = solver.system(_with_splits(card, offered), derivatives)
            if not (chosen := _forward(system, offered, room)):
                break
            terms = len(card.splits) + 1
            fit = fit._replace(card=_with_splits(card, [offered[at] for at in chosen]))
            before = fit.objective
            fit = solver.step(fit, system.of_terms([*range(terms), *np.add(chosen, terms)]))
            if before - fit.objective > _LARGE_STEP * before:
                fit, _ = solver.refit(fit, _LARGE_STEP * before, 3)
        return fit

    def _pruned(self, fit: Fit, exact_from: int) -> Iterator[Fit]:
        """The card, and then ever smaller ones, each without its weakest split."""
        while True:
            self._advance()
            fit, system = self._solver.refit(fit, _tolerance(fit), _MOST_STEPS)
            yield fit
            if not fit.card.splits:
                return
            card = fit.card
            while True:
                card, system = _without_weakest(card, system)
                if len(card.splits) <= exact_from:
                    break
            fit = self._solver.measure(card)


def _tolerance(fit: Fit) -> float:
    return max(_SETTLED, 1e-3 * fit.objective)


def _with_splits(card: Card, splits: list[Split]) -> Card:
    zeros = np.zeros((len(card.coefficients), len(splits)))
    return Card((*card.splits, *splits), np.hstack([card.coefficients, zeros]))


def _forward(system: NewtonSystem, offered: list[Split], room: int) -> list[int]:
    """Which candidates to add, best first. They are the last terms of `system`."""
    terms = system.moments.shape[1] - len(offered)
    both = np.concatenate([system.hessian, system.moments[..., None]], axis=2)
    # The Schur complement: what is left of the candidates when the card's own terms have moved.
    explained = np.linalg.solve(both[:, :terms, :terms], both[:, :terms, terms:])
    rest = both[:, terms:, terms:] - both[:, terms:, :terms] @ explained
    chances = np.array([split.chance for split in offered])
    priority = np.array([_DEEPER if split.node.split else 1.0 for split in offered])
    signs = np.array([split.signs for split in offered]).T
    is_open, bar = np.ones(len(offered), bool), _LEAST_GAIN
    chosen: list[int] = []
    while len(chosen) < room and is_open.any():
        moments, curvature = rest[:, :, -1], rest.diagonal(axis1=1, axis2=2).clip(1e-12)
        gains = (moments**2 / curvature * (moments * signs >= 0)).sum(axis=0)
        gains = np.where(is_open, (gains - chances) * priority, 0.0)
        if gains[best := int(gains.argmax())] < bar:
            break
        chosen.append(best)
        bar, node = max(bar, _BATCH_SHARE * gains[best]), offered[best].node
        is_open &= [not node.split or split.node != node for split in offered]
        is_open[best] = False
        rest = _eliminated(rest, best)
    return chosen


def _eliminated(matrices: Floats, pivot: int) -> Floats:
    column = matrices[:, :, pivot] / matrices[:, pivot, pivot, None]
    return np.asarray(matrices - column[:, :, None] * matrices[:, None, pivot])


def _without_weakest(card: Card, system: NewtonSystem) -> tuple[Card, NewtonSystem]:
    """Drop the split between two leaves that the other terms can best make up for."""
    inverse, parents = np.linalg.inv(system.hessian), {split.node.split for split in card.splits}
    variances = inverse.diagonal(axis1=1, axis2=2)
    losses = (card.coefficients**2 / variances).sum(axis=0)[1:]
    costs = [
        np.inf
        if split in parents
        else (loss - split.chance) * (_DEEPER if split.node.split else 1.0)
        for split, loss in zip(card.splits, losses.tolist(), strict=True)
    ]
    term = 1 + int(np.argmin(costs))
    moved = card.coefficients - inverse[:, term] * (card.coefficients / variances)[:, term, None]
    moved[moved * signs_of(card) < 0] = 0.0
    kept = [at for at in range(len(costs) + 1) if at != term]
    splits = card.splits[: term - 1] + card.splits[term:]
    return Card(splits, moved[:, kept]), system.of_terms(kept)
