"""Cost-complexity pruning: Breiman's weakest-link sequence, and the subtrees along it.

A scorecard is pruned by the same two functions, along the sizes that its training stored.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.features import is_number
from whytree.core.errors import ModelFileError, invalid_parameter
from whytree.core.learn.losses import training_losses
from whytree.core.learn.pruning.card_sizes import card_alphas
from whytree.core.model.fixed_splits import fixed_nodes
from whytree.core.model.model import Model
from whytree.core.model.scorecard import Scorecard
from whytree.core.model.tree import Tree

_SAME_ALPHA = 1e-10  # links this close, relative to their size, differ only by rounding
_MOST_STRENGTHS = 32  # training tries a dozen, and each costs a pass over the tree


class PathEntry(NamedTuple):
    """The smallest best subtree from `alpha` up to the next entry's. Losses are per unit weight."""

    alpha: float
    leaves: int
    impurity: float
    train_loss: float
    cv_loss: float | None
    cv_se: float | None
    selected: bool
    splits: int


class Sizes:
    """The entries of a pruning path, from the largest down, and the ways to name one."""

    alphas: Floats
    leaves: Ints
    splits: Ints

    def at_alpha(self, alpha: float | Floats) -> Ints:
        return np.asarray(np.searchsorted(self.alphas * (1 - _SAME_ALPHA), alpha, "right") - 1)

    def with_leaves(self, most: float) -> int:
        return _first_within(self.leaves, most)

    def named(self, alpha: float | None, leaves: int | None, splits: int | None) -> int:
        given = {"alpha": alpha, "leaves": leaves, "splits": splits}
        named = [(name, value) for name, value in given.items() if value is not None]
        name, value = named[-1] if named else ("alpha", math.nan)
        if len(named) == 1 and is_number(value) and value >= (1 if name == "leaves" else 0):
            if name != "alpha":
                return _first_within(self.leaves if name == "leaves" else self.splits, value)
            if value < math.inf:
                return int(self.at_alpha(value))
        message = "Give one of alpha (0 or more), leaves (1 or more) and splits (0 or more)."
        raise invalid_parameter(message, name)


def _first_within(counts: Ints, most: float) -> int:
    return int(np.argmax(counts <= max(most, counts[-1])))


class CardSizes(Sizes):
    def __init__(self, card: Scorecard) -> None:
        self.alphas, self.splits = card_alphas(card)[::-1], np.arange(len(card.path))[::-1]
        self.leaves = np.array([card.leaves_at(count) for count in self.splits.tolist()])


class Subtrees(Sizes):
    """The nested subtrees of one tree. Entry 0 has alpha 0, and the last is the root alone.

    No entry cuts a split that `is_fixed`, so with any of those the last entry is they alone.
    """

    def __init__(self, tree: Tree, is_fixed: Flags | None = None) -> None:
        self.tree = tree
        links = _link_strengths(tree)
        if is_fixed is not None:
            links[is_fixed] = np.inf
        for level in tree.levels[1:]:
            links[level] = np.minimum(links[level], links[tree.parent[level]])
        distinct = np.unique(links[np.isfinite(links)])
        self.alphas = distinct[np.r_[True, np.diff(distinct) > _SAME_ALPHA * distinct[1:]]]
        # A node is a leaf from the entry that cuts it until the entry that cuts its parent.
        self._leaf_from: Ints = np.searchsorted(self.alphas, links, side="right") - 1
        self._leaf_from[np.isinf(links)] = len(self.alphas)
        self._leaf_until: Ints = np.r_[len(self.alphas), self._leaf_from[tree.parent[1:]]]
        self.leaves = self.over_leaves(np.ones(len(tree))).astype(np.int64)
        self.splits = self.over_splits(np.ones(len(tree))).astype(np.int64)

    def over_leaves(self, amounts: Floats) -> Floats:
        """For each entry, the sum of a per-node amount over its leaves."""
        changes = np.zeros((len(self.alphas) + 1, *amounts.shape[1:]))
        ever = self._leaf_from < self._leaf_until
        np.add.at(changes, self._leaf_from[ever], amounts[ever])
        np.subtract.at(changes, self._leaf_until[ever], amounts[ever])
        return np.asarray(np.maximum(changes.cumsum(axis=0)[:-1], 0.0))

    def over_splits(self, amounts: Floats) -> Floats:
        """For each entry, the sum of a per-node amount over the nodes that still split."""
        cut = np.zeros((len(self.alphas) + 1, *amounts.shape[1:]))
        np.add.at(cut, self._leaf_from, amounts)
        return np.asarray(cut[::-1].cumsum(axis=0)[::-1][1:])

    def cuts(self, entry: int) -> tuple[int, ...]:
        is_leaf = (self._leaf_from <= entry) & (entry < self._leaf_until)
        return tuple(np.flatnonzero(is_leaf & (self.tree.child_count > 0)).tolist())


def pruning_path(model: Model) -> list[PathEntry]:
    if model.can.points:
        return _card_path(model.scorecard)
    tree, subtrees = model.grown, _subtrees_of(model)
    entries = np.arange(len(subtrees.alphas))
    impurity = subtrees.over_leaves(tree.impurity * tree.weight / tree.weight[0])
    shrinkage = np.array([_shrinkage_at(model, entry) for entry in entries.tolist()])
    strengths, used = np.unique(shrinkage, return_inverse=True)
    if len(strengths) > _MOST_STRENGTHS:
        message = f"The model's tuning has more than {_MOST_STRENGTHS} strengths of shrinkage."
        raise ModelFileError(message, "damaged_model")
    losses = [training_losses(tree, strength[None]) for strength in strengths]  # one at a time
    train_loss = subtrees.over_leaves(np.hstack(losses))[entries, used]
    columns = (subtrees.alphas, subtrees.leaves, impurity, train_loss / tree.weight[0])
    tuning = model.tuning[: len(entries)] or [(None, None)] * len(entries)
    # Error-based pruning can give a subtree that is not on the path, yet as large as one that is.
    alike = subtrees.with_leaves(model.tree.leaves)
    served = model.tree.leaves if subtrees.cuts(alike) == _outermost_cuts(model) else None
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        PathEntry._make((*row, *tuned[:2], row[1] == served, splits))
        for row, tuned, splits in zip(rows, tuning, subtrees.splits.tolist(), strict=True)
    ]


def _card_path(card: Scorecard) -> list[PathEntry]:
    """A card is fitted to its loss, so that is its impurity too."""
    entries = []
    for splits, (alpha, size) in enumerate(zip(card_alphas(card).tolist(), card.path, strict=True)):
        losses = size.train_loss, size.train_loss, size.cv_loss, size.cv_se
        leaves = card.leaves_at(splits)
        entries.append(PathEntry(alpha, leaves, *losses, splits == card.splits, splits))
    return entries[::-1]


def prune(
    model: Model, alpha: float | None = None, leaves: int | None = None, splits: int | None = None
) -> Model:
    """The entry that is best at `alpha`, or the largest with at most `leaves` or `splits`."""
    sizes = _sizes_of(model)
    return _at_entry(model, sizes, sizes.named(alpha, leaves, splits))


def prune_to_each(model: Model, leaves: Iterable[int]) -> Iterator[Model]:
    """`prune` to several sizes, with the path worked out once."""
    sizes = _sizes_of(model)
    return (_at_entry(model, sizes, sizes.with_leaves(most)) for most in leaves)


def _sizes_of(model: Model) -> CardSizes | Subtrees:
    return CardSizes(model.scorecard) if model.can.points else _subtrees_of(model)


def _at_entry(model: Model, sizes: CardSizes | Subtrees, entry: int) -> Model:
    if isinstance(sizes, CardSizes):
        return replace(model, learned=replace(model.scorecard, splits=int(sizes.splits[entry])))
    return replace(model, cuts=sizes.cuts(entry), shrinkage=_shrinkage_at(model, entry))


def _subtrees_of(model: Model) -> Subtrees:
    return Subtrees(model.grown, fixed_nodes(model.grown, model.params))


def _outermost_cuts(model: Model) -> tuple[int, ...]:
    """The splits of the grown tree that are leaves of the one that answers."""
    leaves = model.grown_nodes[model.tree.child_count == 0]
    return tuple(leaves[model.grown.child_count[leaves] > 0].tolist())


def _shrinkage_at(model: Model, entry: int) -> float:
    if model.tuning and entry >= len(model.tuning):
        raise ModelFileError("The model's tuning is shorter than its path.", "damaged_model")
    return model.tuning[entry].shrinkage if model.tuning else model.shrinkage


def _link_strengths(tree: Tree) -> Floats:
    """The alpha at which each node is cut, unless an ancestor is cut first. 0 at a leaf.

    Splits that go at the same alpha form a block, and its alpha is its gain per extra leaf. From
    the bottom up, a split takes in the strongest blocks below it for as long as they are stronger
    than its own block, because pruning it removes them too.
    """
    gains, first_child = tree.weighted_gain.tolist(), tree.first_child.tolist()
    child_count = tree.child_count.tolist()
    links = np.zeros(len(tree))
    blocks_below: dict[int, list[tuple[float, float, int]]] = {}
    for node in np.flatnonzero(tree.child_count)[::-1].tolist():
        blocks: list[tuple[float, float, int]] = []  # a heap of (-alpha, gain, extra leaves)
        for child in range(first_child[node], first_child[node] + child_count[node]):
            others = blocks_below.pop(child, [])
            if len(others) > len(blocks):
                blocks, others = others, blocks
            for block in others:
                heapq.heappush(blocks, block)
        gain, extra_leaves = gains[node], child_count[node] - 1
        while blocks and -blocks[0][0] >= gain / extra_leaves:
            _, more_gain, more_leaves = heapq.heappop(blocks)
            gain, extra_leaves = gain + more_gain, extra_leaves + more_leaves
        links[node] = gain / extra_leaves
        heapq.heappush(blocks, (-gain / extra_leaves, gain, extra_leaves))
        blocks_below[node] = blocks
    return links
