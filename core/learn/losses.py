"""Log loss and squared error of every node at once, under several strengths of shrinkage."""

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.model.tree import Tree

LEAST_PROBABILITY = 1e-6
"""Log loss clips here, so that one confident mistake cannot make it infinite."""


def node_losses(tree: Tree, totals: Floats, strengths: Floats) -> Floats:
    """[node, strength] the summed loss of the rows that `totals` describes, if that node answers.

    `totals` is [node, class] weights. For a regression its columns are the rows' weight, and the
    weighted sums of their distance from the node's value and of its square.
    """
    values = tree.shrunk_by_each(strengths)
    if tree.counts.shape[1]:
        surprise = -np.log(np.maximum(values, LEAST_PROBABILITY))
        return np.asarray(np.einsum("nsc,nc->ns", surprise, totals))
    weight, distance, square = totals.T[:, :, None]
    shift = values[:, :, 0] - tree.value
    return np.asarray(square - 2 * shift * distance + shift**2 * weight)


def training_losses(tree: Tree, strengths: Floats) -> Floats:
    """`node_losses` of the rows that the tree was grown on."""
    if tree.counts.shape[1]:
        totals = tree.raw_value * tree.weight[:, None]
    else:
        distance = (tree.raw_value - tree.value)[:, 0]
        means = np.column_stack([np.ones(len(tree)), distance, tree.impurity + distance**2])
        totals = means * tree.weight[:, None]
    return node_losses(tree, totals, strengths)
