"""What made a scorecard's total adverse: the points that each feature lost."""

from collections import defaultdict
from collections.abc import Sequence

from whytree.core.arrays import Floats
from whytree.core.data.schema import Schema
from whytree.core.model.answer import Direction
from whytree.core.model.predictor import Effects, Finding
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.effects import TreeEffects

_ROUNDING = 1e-9  # of a point


class CardEffects:
    """A feature loses what its steps take off the mean points of the training rows before them."""

    def __init__(self, schema: Schema, trees: Sequence[Tree], weights: Floats) -> None:
        """`weights` say how adverse one point of each output is."""
        self._by_node: list[list[Effects]] = []
        for tree in trees:
            effects = TreeEffects(schema, tree, tree.value @ weights, None)
            self._by_node.append([effects.of({node: 1.0}) for node in range(len(tree))])

    def of(self, nodes: Sequence[int]) -> Effects:
        """For a row that ended at these nodes, one in each tree."""
        lost = defaultdict[str, float](float)
        findings: dict[tuple[str, Direction | None], Finding] = {}
        for own, node in zip(self._by_node, nodes, strict=True):
            for name, points in own[node].by_feature.items():
                lost[name] += points
            for finding in own[node].findings:
                if known := findings.get(key := (finding.feature, finding.direction)):
                    finding = known._replace(size=known.size + finding.size)
                findings[key] = finding
        return Effects(lost, list(findings.values()), _ROUNDING)
