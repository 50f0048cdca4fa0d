"""Moving a card's thresholds, by tree alternating optimisation (Carreira-Perpiñán, Tavallali 2018).

A threshold is chosen before the splits that follow it are known. With all coefficients fixed, each
row has a loss on either branch, and the best threshold follows from their sums over the bins.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Bytes, Flags, Floats
from whytree.core.learn.scorecard.spacing import Spacing
from whytree.core.learn.scorecard.terms import Card, Node, Solver, Split

_LEAST_GAIN = 0.5  # of what a needless coefficient gains


def refined(card: Card, solver: Solver, spacing: Spacing, min_rows: float) -> Card:
    """After one pass over its splits. Each keeps its feature and sides, and so its signs."""
    examples, membership = solver.examples, solver.membership
    scores = card.scores(membership.matrix(card.splits))
    least_gain = _LEAST_GAIN * examples.noise(examples.predicted(scores))
    for at in range(len(card.splits)):
        split = card.splits[at]
        if split.last_left is None or split.asks_if_missing:
            continue
        bins, reaches = examples.bins[split.feature], membership[split.node]
        left, right = (_added(card, Node(split, s), reaches, examples.bins) for s in (True, False))
        others = scores - np.where(split.goes_left.take(bins), left, right)
        on_left, on_right = (examples.losses(examples.predicted(others + s)) for s in (left, right))
        by_bin = np.bincount(bins, (on_right - on_left) * examples.weights, len(split.goes_left))
        gains = np.cumsum(by_bin[1:-1])  # for each last bin on the left, from bin 1
        is_open = spacing.open_bins(split.feature, card.splits[:at] + card.splits[at + 1 :])
        gains = (gains - gains[split.last_left - 1]) * is_open[1:-1]
        if gains.max() <= least_gain:
            continue
        last_left = 1 + int(gains.argmax())
        goes_left = np.r_[split.goes_left[0], np.arange(1, len(by_bin)) <= last_left]
        made = _remade(card.splits, split, replace(split, goes_left=goes_left, last_left=last_left))
        branches = (Node(new, side) for new in made.values() for side in (True, False))
        if all(membership[node][: examples.real].sum() >= min_rows for node in branches):
            card = card._replace(splits=tuple(made.get(own, own) for own in card.splits))
            scores = others + np.where(goes_left.take(bins), left, right)
    return card


def _added(card: Card, branch: Node, rows: Flags, bins: Bytes) -> Floats:
    """[output, row] what the terms from a branch down would add, if all of `rows` took it."""
    added, reaches = np.zeros((len(card.coefficients), len(rows))), {branch: rows}
    for split, coefficients in zip(card.splits, card.coefficients.T[1:], strict=True):
        if split.node in reaches:
            goes_left = split.goes_left.take(bins[split.feature])
            reaches[Node(split, True)] = reaches[split.node] & goes_left
            reaches[Node(split, False)] = reaches[split.node] & ~goes_left
        if split.term in reaches:
            added += coefficients[:, None] * reaches[split.term]
    return added


def _remade(splits: Sequence[Split], old: Split, new: Split) -> dict[Split, Split]:
    """What takes the place of `old` and of each split below it, since those name their parents."""
    made = {old: new}
    for split in splits:
        if (above := split.node.split) and above in made:
            made[split] = replace(split, node=Node(made[above], split.node.is_left))
    return made
