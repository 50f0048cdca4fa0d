"""Fixed splits: the top of a tree, by names and values, so that it suits another table too."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from whytree.core.arrays import Flags
from whytree.core.data.features import Label
from whytree.core.errors import ModelFileError, ParameterError, invalid_parameter
from whytree.core.model.tree import Tree

Value = (
    StrictStr | StrictBool | Annotated[int, Field(strict=True, ge=-(2**63), lt=2**64)] | StrictFloat
)
Branch = Annotated[int, Field(strict=True, ge=0, lt=2**31)]


class FixedSplit(BaseModel):
    """A node that training must keep. Without a feature it is a leaf, which may not grow."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    path: tuple[Branch, ...] = Field((), description="The branches that lead to it from the root.")
    feature: str | None = None
    threshold: Value | None = Field(
        None, description="Without this or branches, it asks whether the value is present."
    )
    branches: tuple[tuple[Value, ...], ...] | None = Field(None, description="Their categories.")
    others: Branch | None = Field(None, description="The branch of every other category.")
    missing: Branch | None = Field(None, description="The branch of a missing value.")
    by_hand: bool = Field(True, description="False if it only leads to what a person chose.")

    @property
    def branch_count(self) -> int:
        if self.feature is None:
            return 0
        return len(self.branches) if self.branches else 2 + (self.missing == 2)

    @model_validator(mode="after")
    def _is_one_split(self) -> Self:
        if self.branches is not None and (self.threshold is not None or len(self.branches) < 2):
            raise _invalid(self, "needs either a threshold, or two or more branches")
        if self.feature is None and (self.branches or self.threshold is not None):
            raise _invalid(self, "needs a feature")
        if any(at is not None and at >= self.branch_count for at in (self.missing, self.others)):
            raise _invalid(self, "has no such branch for missing or others")
        return self


def _connected(splits: tuple[FixedSplit, ...]) -> tuple[FixedSplit, ...]:
    """Each parent before its children."""
    found: dict[tuple[int, ...], FixedSplit] = {}
    for split in sorted(splits, key=lambda split: (len(split.path), split.path)):
        if split.path in found:
            raise _invalid(split, "is given twice")
        parent = found.get(split.path[:-1])
        if split.path and (parent is None or split.path[-1] >= parent.branch_count):
            raise _invalid(split, "is on no branch of another. Fix the splits above it too")
        found[split.path] = split
    return tuple(found.values())


FixedSplits = Annotated[tuple[FixedSplit, ...], AfterValidator(_connected)]
_FIXED_SPLITS = TypeAdapter[tuple[FixedSplit, ...]](FixedSplits)


def located(tree: Tree, params: Mapping[str, Any]) -> Iterator[tuple[int, FixedSplit]]:
    """The node of each fixed split in a model's `params`."""
    try:
        splits = _FIXED_SPLITS.validate_python(params.get("fixed_splits") or ())
        nodes: dict[tuple[int, ...], int] = {}
        for split in splits:
            path = split.path
            nodes[path] = tree.children(nodes[path[:-1]])[path[-1]] if path else 0
            yield nodes[path], split
    except (ValidationError, IndexError):
        raise ModelFileError("The model's fixed splits do not fit it.", "damaged_model") from None


def fixed_nodes(tree: Tree, params: Mapping[str, Any]) -> Flags:
    """The splits that pruning may not cut."""
    is_fixed = np.zeros(len(tree), dtype=bool)
    is_fixed[[node for node, _ in located(tree, params)]] = True
    return is_fixed & (tree.child_count > 0)


def named_values(splits: Iterable[FixedSplit], feature: str) -> list[Label]:
    """The categories that some split parts from the others."""
    return [
        value
        for split in splits
        if split.feature == feature
        for at, branch in enumerate(split.branches or ())
        if at != split.others
        for value in branch
    ]


def _invalid(split: FixedSplit, fault: str) -> ParameterError:
    message = f"In fixed_splits, the one at the path {list(split.path)} {fault}."
    return invalid_parameter(message, "fixed_splits")
