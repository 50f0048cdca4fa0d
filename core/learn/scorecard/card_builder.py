"""From a path of fitted cards to a `Scorecard`. Every count and loss in it is of real rows."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.learn.scorecard.points import Rounding
from whytree.core.learn.scorecard.sample import Sample
from whytree.core.learn.scorecard.terms import Card, Membership, Split
from whytree.core.learn.scorecard.tree_builder import Place, TreeBuilder, breadth_first
from whytree.core.model.scorecard import CardSize, Scorecard, trees_of
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import ThreadPool


def scorecard_from(
    path: Sequence[Card], sample: Sample, rounding: Rounding, pool: ThreadPool
) -> Scorecard:
    """At its largest size. `path` goes from no split up, by one split at a time."""
    real, membership = sample.examples, Membership(sample.examples.bins)
    while _has_idle_split(path[-1], rounding):
        path = path[:-1]
    splits = [next(s for s in b.splits if s not in a.splits) for a, b in pairwise(path)]
    shares = {split: real.weights[membership[split.term]].sum() / len(real) for split in splits}
    wholes, losses = [], []
    for card in path:
        wholes.append(rounding.whole(card, np.array([shares[split] for split in card.splits])))
        scores = rounding.card_of(card.splits, wholes[-1]).scores(membership.matrix(card.splits))
        losses.append(sample.loss(real.deviance(real.predicted(scores)) / len(real)))

    roots = [split for split in splits if not split.node.split]
    layouts = [breadth_first(root, splits) for root in roots] or [breadth_first(None, ())]
    gains = dict(zip(splits, (-np.diff(losses)).clip(0).tolist(), strict=True))
    builder = TreeBuilder(sample, pool)
    grown = tuple(builder.tree(places, gains) for places in layouts)
    where = {s: (t, n) for t, own in enumerate(layouts) for n, (_, s) in enumerate(own)}
    order = tuple(where[split] for split in splits)

    sizes = []
    for size, (card, whole, loss) in enumerate(zip(path, wholes, losses, strict=True)):
        terms = dict(zip(card.splits, whole.T[1:], strict=True))
        parts = [
            _node_points(tree, breadth_first(root, card.splits), terms, rounding.step)
            for tree, root in zip(trees_of(grown, order[:size]), roots, strict=False)
            if size
        ]
        points = np.vstack(parts or [np.zeros(len(whole))]).astype(np.int64).tolist()
        base = tuple(whole[:, 0].astype(np.int64).tolist())
        sizes.append(CardSize(base, tuple(map(tuple, points)), loss))
    return Scorecard(grown, order, tuple(sizes), len(order), rounding.scale)


def _has_idle_split(card: Card, rounding: Rounding) -> bool:
    """Whether some split has two leaves with the same points."""
    parents = {split.node.split for split in card.splits}
    steps = rounding.whole(card, np.zeros(len(card.splits))).T[1:]
    pairs = zip(card.splits, steps, strict=True)
    return any(split not in parents and not own.any() for split, own in pairs)


def _node_points(
    tree: Tree, places: Sequence[Place], terms: Mapping[Split, Floats], step: float
) -> Floats:
    """[node, output]. A split has the mean points of its rows, for a row that finds no branch."""
    points = np.zeros((len(tree), len(next(iter(terms.values())))))
    for at, (node, _) in enumerate(places):
        if node.split:
            points[at] = points[tree.parent[at]] + terms[node.split] * (node == node.split.term)
    for at in np.flatnonzero(tree.child_count)[::-1].tolist():
        left, right = tree.children(at)
        points[at] = (
            points[left] + (points[right] - points[left]) * tree.weight[right] / tree.weight[at]
        )
    return np.asarray(np.rint(points / step) * step)
