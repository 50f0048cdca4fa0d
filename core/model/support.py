"""The training rows behind an answer."""

import math
from collections.abc import Sequence

from whytree.core.data.features import tidy
from whytree.core.model.answer import Leaf
from whytree.core.model.tree import Tree

_Z = 1.959963984540054  # the normal distribution's 97.5% point


def support(tree: Tree, node: int, class_names: Sequence[str], predicted: int) -> Leaf:
    """A node's raw counts, or for a regression (no class names) its mean and spread."""
    samples = tidy(tree.samples[node])
    if not class_names:
        mean, variance = float(tree.raw_value[node, 0]), float(tree.impurity[node])
        return Leaf(node=node, samples=samples, mean=mean, spread=math.sqrt(variance))
    counts = [tidy(count) for count in tree.counts[node].tolist()]
    return Leaf(
        node=node,
        samples=samples,
        counts=dict(zip(class_names, counts, strict=True)),
        observed_interval=wilson_interval(counts[predicted], samples),
    )


def wilson_interval(hits: float, trials: float) -> list[float]:
    """The 95% score interval of a proportion (Wilson 1927)."""
    centre = hits + _Z**2 / 2
    reach = _Z * math.sqrt(max(hits * (trials - hits) / trials, 0.0) + _Z**2 / 4)
    low = (centre - reach) / (trials + _Z**2) if hits > 0 else 0.0
    high = (centre + reach) / (trials + _Z**2) if hits < trials else 1.0
    return [low, high]
