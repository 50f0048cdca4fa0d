"""A model: a schema, a tree and a policy. Every interface gets its answers from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from whytree.core.answer import Decision
from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.deciding import Decider
from whytree.core.features import Label
from whytree.core.policy import Policy
from whytree.core.schema import Schema
from whytree.core.tree import Tree


class Tuning(NamedTuple):
    """What cross-validation found for one entry of the pruning path."""

    loss: float
    standard_error: float
    shrinkage: float


class Candidate(NamedTuple):
    """One feature's best split at a node."""

    feature: str
    gain: float
    impurity: float
    """The weighted mean impurity of the branches."""
    branches: tuple[str, ...]
    """Each branch's condition, as text."""
    threshold: Label | None = None
    gain_ratio: float | None = None
    chosen: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    target: str
    classes: tuple[Label, ...] | None
    grown: Tree
    """The tree before pruning. It is kept so that any subtree is at hand without training."""
    params: Mapping[str, Any]
    cuts: tuple[int, ...] = ()
    """The nodes of `grown` that pruning made into leaves."""
    shrinkage: float = 0.0
    tuning: tuple[Tuning, ...] = ()
    """An item per entry of the pruning path, if the model was cross-validated."""
    policy: Policy | None = None
    candidates: Mapping[int, tuple[Candidate, ...]] = field(default_factory=dict)
    """By node of `grown`. They change no answer, and are no part of the model's hash."""

    def __post_init__(self) -> None:
        if self.policy:
            self.policy.check(self.schema, self.classes, bool(self.params.get("class_weight")))

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def tree(self) -> Tree:
        """The tree that answers. Paths and exports number its nodes, not those of `grown`."""
        return self.grown.cut(self._is_cut) if self.cuts else self.grown

    @cached_property
    def grown_nodes(self) -> Ints:
        """For each node of `tree`, its number in `grown`."""
        return self.grown.survivors(self._is_cut)

    @cached_property
    def decider(self) -> Decider:
        values = self.tree.shrunk(self.shrinkage)
        return Decider(self.schema, self.classes, self.tree, values, self.policy or Policy())

    @property
    def values(self) -> Floats:
        """What each node of `tree` answers: [node, class] probabilities, or [node, 1] a value."""
        return self.decider.values

    @property
    def leaves(self) -> int:
        return self.tree.leaves

    @property
    def depth(self) -> int:
        return self.tree.depth

    @property
    def used_features(self) -> tuple[str, ...]:
        positions = np.unique(self.tree.feature[self.tree.child_count > 0])
        return tuple(self.schema.features[position].name for position in positions)

    @property
    def importances(self) -> dict[str, float]:
        """Each feature's share of the impurity that the tree removes."""
        splits = self.tree.child_count > 0
        names = self.schema.positions
        gains = np.bincount(self.tree.feature[splits], self.tree.weighted_gain[splits], len(names))
        return dict(zip(names, (gains / (gains.sum() or 1.0)).tolist(), strict=True))

    def decide(self, row: Mapping[str, Any]) -> Decision:
        """Answer one row, with its path."""
        return self.decider.decide(row)

    def with_policy(self, policy: Policy | None) -> Self:
        return replace(self, policy=policy)

    @property
    def _is_cut(self) -> Flags:
        is_cut = np.zeros(len(self.grown), dtype=bool)
        is_cut[list(self.cuts)] = True
        return is_cut
