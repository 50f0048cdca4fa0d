"""The predictor protocol: all that the decision pipeline asks of a kind of model.

A predictor scores clean values and says how the score came about. Of the policy it knows only
what is adverse.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import Decision, Direction, Leaf, Step
from whytree.core.model.tree import Tree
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


class Finding(NamedTuple):
    """A way in which a feature made a row's score more adverse than another value would have.

    It names no value, since a leaf's rows share it. For a row that lacks one, it means "missing".
    """

    feature: str
    direction: Direction | None
    """None if no other value would have done better, but only a missing one."""
    size: float
    better: Sequence[int] = ()
    """For a category: the codes of some that would have done better."""


class Effects(NamedTuple):
    """What reasons are chosen from, on the scale of `Adversity.weights` or of the raw scores."""

    by_feature: Mapping[str, float]
    """Each feature's part of the score, less its mean part among the rows that just pass."""
    findings: Sequence[Finding]
    rounding: float
    """An effect of no more than this is rounding error."""


class Rationale(NamedTuple):
    leaf: Leaf | None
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


class Assembler(Protocol):
    """For a kind whose answers have too many forms to prepare whole, but are made of few parts."""

    def locate(self, values: Sequence[Any]) -> tuple[Hashable, Any] | None:
        """What the score depends on, and a basis for which `explain` leaves one `SLOT`.

        None if the row may get a warning or a fallback.
        """

    def fill(self, basis: Any, values: Sequence[Any], shared: Mapping[str, Any]) -> bytes:
        """The JSON for the slot of `shared`, which is the answer of all rows with that score."""


class Predictor(Protocol):
    """It is made from a `Model`, but keeps no reference to it, so that a model has no cycle."""

    is_quick: bool
    """Whether any row takes so little time that a server's event loop may decide it."""

    @property
    def assembler(self) -> Assembler | None: ...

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
        """`picked` is the predicted class, and `adverse` the output to explain in its place."""

    def effects(self, basis: Any, adversity: Adversity) -> Effects:
        """Asked for only if the decision needs reasons, and always with the same `adversity`."""

    def weighted_trees(self, weights: Floats) -> list[tuple[Tree, Floats]]:
        """Its trees, each with how adverse its own values are, given how adverse each output is."""

    def paths(self, values: Sequence[Any]) -> list[list[Step]]:
        """Each tree's path."""
