"""The memory that a model's trees take, and a limit on it."""

import math
from typing import NamedTuple

from whytree.core.errors import DataError
from whytree.core.model.tree import Tree

TREE_BYTES = 2048
"""What a tree takes before it has any node: its arrays' own headers."""


class SizeLimit(NamedTuple):
    most_bytes: float = math.inf
    name: str = ""
    """The setting by which the user can raise it."""

    def check(self, size: int) -> None:
        if size > self.most_bytes:
            message = (
                f"The model takes more than {self.most_bytes:,} bytes of memory. Make it smaller "
                f"with min_samples_leaf, max_leaf_nodes or n_estimators, or raise {self.name}."
            )
            raise DataError(message, "model_too_large")


NO_LIMIT = SizeLimit()


def tree_bytes(tree: Tree) -> int:
    observed = 0 if tree.observed is None else tree.observed.nbytes
    return bytes_for(len(tree), len(tree.route_category), tree.counts.shape[1]) + observed


def bytes_for(nodes: int, routes: int, classes: int) -> int:
    """The size of a tree with so many nodes and routed categories."""
    return TREE_BYTES + nodes * (4 * 4 + 8 * (5 + classes + max(classes, 1))) + routes * 2 * 4
