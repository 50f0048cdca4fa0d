"""The one form in which every reader describes another library's model."""

import math
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import Label
from whytree.core.errors import ModelFileError

UNLISTED = object()
"""Stands for every value that no coding lists."""


class Coding(NamedTuple):
    """What an encoder or an imputer makes of one value. None means that it refuses the row."""

    listed: Mapping[Any, Any] | None = None
    """Without a list, a value that is present passes through."""
    other: Any = None
    missing: Any = math.nan

    @classmethod
    def by_position(cls, categories: Iterable[Any], other: float | None = math.nan) -> Self:
        return cls({category: float(code) for code, category in enumerate(categories)}, other)

    def __call__(self, value: Any) -> Any:
        if value is None:
            return None
        if value != value:
            return self.missing
        return value if self.listed is None else self.listed.get(value, self.other)


REFUSES_MISSING = Coding(missing=None)


class Column(NamedTuple):
    """A column that the trees read: one of the inputs, after some codings."""

    input: int
    codings: tuple[Coding, ...] = ()

    def then(self, *codings: Coding) -> "Column":
        return Column(self.input, (*self.codings, *codings))

    def of(self, value: Any) -> Any:
        for coding in self.codings:
            value = coding(value)
        return value

    @property
    def categories(self) -> list[Any] | None:
        """The input's values that it tells apart. None if it holds the input's own number."""
        lists = (list(coding.listed) for coding in self.codings if coding.listed is not None)
        return next(lists, None)


class SourceTree(NamedTuple):
    """A binary tree with an entry for each node. The root is first, and the rest in any order."""

    children: Ints
    """[node, 2]; -1 at a leaf."""
    column: Ints
    threshold: Floats
    """A float64 at or below it takes branch 0."""
    missing_branch: Ints
    weight: Floats
    """Of the training rows. Only the leaves' entries are read, here and in `value`."""
    value: Floats
    """[node, output]"""
    subsets: Mapping[int, tuple[Collection[float], int]] = {}
    """For a split on categories: some codes and their branch. All others take the other one."""
    counts: Floats | None = None
    """[node, class] training rows, or [node, 1] for a regression, if the source knows them."""
    variance: Floats | None = None
    """Of a regression's training rows at each leaf, if `value` is their mean."""


@dataclass(frozen=True)
class Source:
    library: str
    kind: Literal["forest", "boosting"]
    """As in `Ensemble`. A lone tree is a forest of one."""
    trees: Sequence[SourceTree]
    columns: Sequence[Column]
    names: Sequence[str] | None
    """Of the inputs."""
    classes: Sequence[Label] | None
    start: Sequence[float] = ()
    """Of boosting: one score, or one for each class."""
    target: str | None = None
    never_missing: Container[int] = ()
    """Columns that are known to have had no gap in training."""
    float32_inputs: Container[int] = ()
    """Inputs that reach the source as float32, so that its 0.7 is 0.699999988."""
    zero_is_missing_if_sparse: bool = False
    bounds: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """By input: the source gives no answer beyond them."""

    def reading(self, columns: Sequence[Column], names: Sequence[str] | None) -> Self:
        """The same trees, when their inputs are `columns` of other inputs."""
        chained = [columns[own.input].then(*own.codings) for own in self.columns]
        return replace(self, columns=chained, names=names)


def plain_columns(count: int) -> list[Column]:
    return [Column(at) for at in range(count)]


def float32_threshold(threshold: Array, inclusive: bool = True) -> Floats:
    """The greatest float64 that is at most `threshold`, or else under it, once rounded to float32.

    That is the midpoint of two neighbouring float32, or just under it if the tie rounds up.
    """
    lower = threshold.astype(np.float32)
    is_too_high = lower > threshold if inclusive else lower >= threshold
    lower = np.where(is_too_high, np.nextafter(lower, np.float32(-np.inf)), lower)
    middle = (lower.astype(np.float64) + np.nextafter(lower, np.float32(np.inf))) / 2
    return np.where(middle.astype(np.float32) > lower, np.nextafter(middle, -np.inf), middle)


def codes_in(bitset: Array) -> set[float]:
    """The positions of the set bits, in words of 32."""
    bits = np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little")
    return set(np.flatnonzero(bits).tolist())


def unsupported(what: str, remedy: str) -> ModelFileError:
    return ModelFileError(f"{what} cannot be imported. {remedy}", "unsupported_model")
