"""A scorecard while it is learned: a linear model with one term for each split.

A split's term adds its coefficient to the rows of one of its two branches. So a leaf's score is the
sum of the terms above it, and taking a split away is dropping a column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from whytree.core.arrays import Bytes, Flags, Floats, Ints
from whytree.core.kernels.scorecard.newton import add_newton_system, add_terms
from whytree.core.learn.scorecard.examples import Examples

_MOST_HALVINGS = 8
_LONGEST_STEP = 4.0  # in log odds: where a class is rare, a Newton step goes far past the best
_NO_RIDGE = 1e-9


class Node(NamedTuple):
    """A branch of a split, or with no split the root of any tree."""

    split: "Split | None" = None
    is_left: bool = False

    @property
    def lineage(self) -> list["Node"]:
        """The branches that lead here, itself included."""
        return [*self.split.node.lineage, self] if self.split else []


@dataclass(frozen=True, eq=False)
class Split:
    node: Node
    feature: int
    goes_left: Flags
    """For each bin."""
    last_left: int | None
    """For a threshold, the last bin that goes left."""
    scores_left: bool
    """Which branch has its term."""
    signs: Ints
    """For each output: 1 or -1 if a monotone constraint fixes the coefficient's sign, else 0."""
    chance: float
    """What its choice of categories would gain on pure noise."""

    @property
    def term(self) -> Node:
        return Node(self, self.scores_left)

    @property
    def asks_if_missing(self) -> bool:
        """Whether all values that are present go one way."""
        return bool(self.goes_left[1:].all())


class Membership(dict[Node, Flags]):
    """Which rows reach each node."""

    def __init__(self, bins: Bytes) -> None:
        self._bins = bins
        self[Node()] = np.ones(bins.shape[1], bool)

    def __missing__(self, node: Node) -> Flags:
        assert node.split
        takes_branch = node.split.goes_left == node.is_left
        self[node] = takes_branch.take(self._bins[node.split.feature]) & self[node.split.node]
        return self[node]

    def keep_only(self, splits: Sequence[Split]) -> None:
        """Free the rows of the other splits, most of which were candidates."""
        wanted = {None, *splits}
        for node in [node for node in self if node.split not in wanted]:
            del self[node]

    def branches(self, split: Split) -> set[bytes]:
        """The rows of each, in a form that can be compared."""
        return {np.packbits(self[Node(split, side)]).tobytes() for side in (True, False)}

    def matrix(self, splits: Sequence[Split]) -> Bytes:
        """[term, row]. Term 0 is the base, which all rows have."""
        return np.array([self[Node()], *(self[split.term] for split in splits)]).view(np.uint8)


class Card(NamedTuple):
    splits: tuple[Split, ...]
    """Each comes after the split above it."""
    coefficients: Floats
    """[output, term]"""

    def scores(self, members: Bytes) -> Floats:
        scores = np.zeros((len(self.coefficients), members.shape[1]))
        add_terms(members, np.ascontiguousarray(self.coefficients), scores)
        return scores


class Fit(NamedTuple):
    """A card, and how it does on the examples."""

    card: Card
    predicted: Floats
    objective: float
    """The deviance, plus the ridge's penalty."""


class NewtonSystem(NamedTuple):
    """The quadratic model of the objective. Each output's is as if the others were fixed."""

    hessian: Floats
    """[output, term, term]"""
    moments: Floats
    """[output, term]"""

    def of_terms(self, terms: Sequence[int]) -> "NewtonSystem":
        return NewtonSystem(self.hessian[:, terms][:, :, terms], self.moments[:, terms])


class Solver:
    """Fits all of a card's coefficients together, by damped Newton steps under a ridge."""

    def __init__(self, examples: Examples, ridge: float) -> None:
        self.examples, self.membership, self._ridge = examples, Membership(examples.bins), ridge

    def measure(self, card: Card) -> Fit:
        predicted = self.examples.predicted(card.scores(self.membership.matrix(card.splits)))
        penalty = self._ridge * float(np.square(card.coefficients[:, 1:]).sum())
        return Fit(card, predicted, self.examples.deviance(predicted) + penalty)

    def system(self, card: Card, derivatives: Floats) -> NewtonSystem:
        outputs, terms = card.coefficients.shape
        sums, members = np.zeros((outputs, terms, terms + 1)), self.membership.matrix(card.splits)
        add_newton_system(members, derivatives, sums, np.empty(terms, np.int64), np.empty(terms))
        ridges = np.r_[_NO_RIDGE, np.full(terms - 1, self._ridge)]
        return NewtonSystem(
            sums[:, :, :-1] + np.diag(ridges), sums[:, :, -1] - ridges * card.coefficients
        )

    def step(self, fit: Fit, system: NewtonSystem) -> Fit:
        """One step, halved until it lowers the objective."""
        card = fit.card
        step = _best_coefficients(card, system) - card.coefficients
        if self.examples.is_logistic:
            step *= _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)
        for _ in range(_MOST_HALVINGS):
            moved = self.measure(card._replace(coefficients=card.coefficients + step))
            if moved.objective <= fit.objective:
                return moved
            step /= 2
        return fit

    def refit(self, fit: Fit, tolerance: float, most_steps: int) -> tuple[Fit, NewtonSystem]:
        """Step until a step gains under `tolerance`. Also returns the last step's system."""
        for _ in range(most_steps):
            system = self.system(fit.card, self.examples.derivatives(fit.predicted))
            before, fit = fit.objective, self.step(fit, system)
            if before - fit.objective < tolerance or not self.examples.is_logistic:
                break
        return fit, system


def signs_of(card: Card) -> Ints:
    """[output, term]"""
    return np.array([np.zeros(len(card.coefficients), int), *(s.signs for s in card.splits)]).T


def _best_coefficients(card: Card, system: NewtonSystem) -> Floats:
    """The minimum of the quadratic model, among coefficients that have their signs."""
    best = card.coefficients + np.linalg.solve(system.hessian, system.moments[..., None])[..., 0]
    for own, hessian, signs in zip(best, system.hessian, signs_of(card), strict=True):
        if (own * signs < 0).any():
            own[:] = _nearest_with_signs(own, hessian, signs)
    return np.asarray(best)


def _nearest_with_signs(target: Floats, hessian: Floats, signs: Ints) -> Floats:
    """Non-negative least squares. A free coefficient is the difference of two such."""
    basis = np.eye(len(signs))
    basis = np.hstack([basis[:, signs >= 0], -basis[:, signs <= 0]])
    root = np.linalg.cholesky(hessian).T
    return np.asarray(basis @ nnls(root @ basis, root @ target, maxiter=100 * len(signs))[0])
