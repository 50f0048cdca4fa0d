"""A splitter that tries everything, slowly and in exact arithmetic where it can."""

import math
import operator
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np


def risk(outcomes, weights, criterion):
    whole = sum(weights)
    if criterion == "squared_error":
        mean = sum(w * Fraction(y) for y, w in zip(outcomes, weights, strict=True)) / whole
        return sum(w * (Fraction(y) - mean) ** 2 for y, w in zip(outcomes, weights, strict=True))
    held = [weights[outcomes == label].sum() for label in np.unique(outcomes)]
    if criterion == "gini":
        return whole - sum(weight * weight for weight in held) / whole
    return -sum(weight * math.log2(weight / whole) for weight in held)


def partitions(values, ordered):
    """Every split of one column as a mask of its left side, in the order that wins ties."""
    missing = np.isnan(values)
    present = np.unique(values[~missing])
    if ordered:
        for low, _ in pairwise(present):
            yield values <= low
            if missing.any():
                yield (values <= low) | missing
        if missing.any() and len(present):
            yield ~missing
        return
    groups = [values == code for code in present] + ([missing] if missing.any() else [])
    for size in range(len(groups) - 1):
        for others in combinations(groups[1:], size):
            yield np.any([groups[0], *others], axis=0)


def best_split(columns, ordered, outcomes, weights, criterion, min_rows=1, min_weight=0):
    """(gain, feature, left mask) of the best allowed split, or None."""
    weights = np.array([Fraction(weight) for weight in weights])
    whole, best = risk(outcomes, weights, criterion), None
    for feature, values in enumerate(columns):
        for left in partitions(values, ordered[feature]):
            sides = left, ~left
            if any(side.sum() < min_rows or weights[side].sum() < min_weight for side in sides):
                continue
            gain = whole - sum(risk(outcomes[side], weights[side], criterion) for side in sides)
            if best is None or gain > best[0] + 1e-12 * whole:
                best = gain, feature, left
    return best


def branches_taken(tree, node, values):
    """The branch of each of a column's codes at a node; -1 where there is none."""
    threshold, routes = tree.threshold[node], tree.routes(node)
    present = [routes.get(v, -1) for v in values] if routes else values > threshold
    return np.where(np.isnan(values), tree.missing_branch[node], present)


def holds(step, value):
    """Whether a step of a path is true of a value."""
    if value is None:
        return step.or_missing or step.operator == "missing"
    tests = {
        "<=": operator.le,
        ">": operator.gt,
        "in": lambda value, operand: value in operand,
        "not in": lambda value, operand: value not in operand,
        "unseen": lambda value, operand: value not in operand,
        "present": lambda value, operand: True,
        "missing": lambda value, operand: False,
    }
    return tests[step.operator](value, step.operand)
