"""Error-based pruning (Quinlan 1993), by an upper confidence limit on each leaf's errors."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from whytree.core.arrays import Flags
from whytree.core.model.tree import Tree

PRUNING_MARGIN = 0.1
"""The simpler of two trees wins unless its estimated errors are higher by more than this."""


def added_errors(rows: float, errors: float, confidence: float) -> float:
    """How far the upper confidence limit of a leaf's errors lies above those that were seen."""
    if errors < 1:
        for_none: float = rows * (1 - confidence ** (1 / rows))
        return for_none + errors * (added_errors(rows, 1, confidence) - for_none)
    if errors + 0.5 >= rows:
        return max(rows - errors, 0.0)
    z, errors_and_a_half = _normal_point(confidence), errors + 0.5
    reach = z * math.sqrt(errors_and_a_half * (1 - errors_and_a_half / rows) + z * z / 4)
    return (errors_and_a_half + z * z / 2 + reach) / (1 + z * z / rows) - errors


def estimated_errors(rows: float, weight: float, wrong_weight: float, confidence: float) -> float:
    """The weight that a leaf is expected to get wrong.

    Weights set the error rate, but the confidence limit uses the number of rows.
    """
    errors = rows * wrong_weight / weight
    return weight * (errors + added_errors(rows, errors, confidence)) / rows


def error_cuts(tree: Tree, confidence: float, is_fixed: Flags | None = None) -> tuple[int, ...]:
    """The nodes that error-based pruning makes into leaves, without subtree raising."""
    weights = tree.weight * (tree.samples[0] / tree.weight[0])
    wrong = weights * (1 - tree.raw_value[np.arange(len(tree)), tree.value.argmax(axis=1)])
    nodes = zip(tree.samples.tolist(), weights.tolist(), wrong.tolist(), strict=True)
    estimates = [estimated_errors(*node, confidence) for node in nodes]
    is_cut = np.zeros(len(tree), dtype=bool)
    for node in np.flatnonzero(tree.child_count)[::-1].tolist():
        as_subtree = sum(estimates[child] for child in tree.children(node))
        may_cut = is_fixed is None or not is_fixed[node]
        if may_cut and estimates[node] <= as_subtree + PRUNING_MARGIN:
            is_cut[node] = True
        else:
            estimates[node] = as_subtree
    kept = tree.survivors(is_cut)
    return tuple(kept[is_cut[kept]].tolist())


@cache
def _normal_point(confidence: float) -> float:
    return -NormalDist().inv_cdf(confidence)
