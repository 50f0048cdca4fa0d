"""The predictor protocol: all that the decision pipeline asks of a kind of model.

A predictor scores clean values and says how the score came about. It knows nothing of the policy.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.model.answer import Decision, Leaf, Step
from whytree.core.notices import Notice


class Trace(NamedTuple):
    """What is particular to one row."""

    basis: Any
    """What `score` and `explain` need. An int is a node, and their results are cached by it."""
    path: list[Step]
    fallback: bool = False
    warnings: Sequence[Notice] = ()
    asked: Sequence[str] = ()
    """The features that were consulted, besides those in `path`."""


class Effects(NamedTuple):
    """How far each feature raised one output."""

    by_feature: Mapping[str, float]
    scale: float
    """The size of the numbers that they are differences of, which bounds their rounding error."""
    describe: Callable[[str], str]


class Rationale(NamedTuple):
    leaf: Leaf | None
    effects: Effects | None
    warnings: Sequence[Notice]
    fields: Mapping[str, Any]
    """Fields that only this kind adds to an answer."""


class TableScores(NamedTuple):
    """A table's scores, from a kind's `score_table`. Many rows may share one entry of `values`."""

    entries: Ints
    """Each row's entry."""
    values: Floats
    falls_back: Flags
    """For each entry."""
    fallback_count: int
    nodes: Ints | None = None


class Predictor(Protocol):
    """It is made from a `Model`, but keeps no reference to it, so that a model has no cycle."""

    is_quick: bool
    """Whether any row takes so little time that a server's event loop may decide it."""

    def locate(self, values: Sequence[Any], warnings: list[Notice], /) -> tuple[int, Any]:
        """The cheap first step: a node, and whatever else the answer depends on.

        None for the latter means that answers at that node differ only in their paths' values.
        """

    def trace(self, values: Sequence[Any], warnings: list[Notice], node: int, rest: Any) -> Trace:
        """The second step, from what `locate` returned."""

    def score(self, basis: Any) -> Floats:
        """Each class's probability, or a regression's one value."""

    def explain(
        self, basis: Any, picked: int, adverse: int | None, answer_at: Callable[[int], Decision]
    ) -> Rationale:
        """`picked` is the predicted class, and `adverse` the output whose effects are wanted."""

    def paths(self, values: Sequence[Any]) -> list[list[Step]]:
        """Each tree's path."""
