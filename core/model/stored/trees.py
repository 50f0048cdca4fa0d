"""A tree in the model file: its arrays, which are written and read in chunks."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    ConfigDict,
    FailFast,
    TypeAdapter,
    ValidationError,
)

from whytree.core.arrays import Array
from whytree.core.model.chunked_json import Chunks, Members
from whytree.core.model.size import TREE_BYTES, SizeLimit
from whytree.core.model.tree import Tree

_PRESENT = "present"  # JSON has no infinity, so this stands for the threshold of "is it present?"


def _list_of(item: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(Annotated[list[item], FailFast()], config=ConfigDict(strict=True))


_WHOLE, _REAL = _list_of(int), _list_of(float)
_ROWS = _list_of(Annotated[list[float], FailFast()])
TREE_ARRAYS = {
    **dict.fromkeys(("child_count", "feature"), _WHOLE),
    "threshold": _list_of(float | Literal["present"] | None),
    **dict.fromkeys(("missing_branch", "route_count", "route_category", "route_branch"), _WHOLE),
    **dict.fromkeys(("gain", "impurity", "samples", "weight"), _REAL),
    **dict.fromkeys(("counts", "value", "observed"), _ROWS),
}
"""A stored tree holds these, and `blends`. Only one under monotone constraints has `observed`."""


def tree_document(tree: Tree) -> Members:
    arrays = {
        name: Chunks.of(getattr(tree, name), _thresholds if name == "threshold" else _numbers)
        for name in TREE_ARRAYS
        if getattr(tree, name) is not None
    }
    return Members(arrays, blends=tree.blends)


def _numbers(array: Array) -> list[Any]:
    return list(array.tolist())


def _thresholds(array: Array) -> list[Any]:
    items = array.astype(object)
    items[np.isnan(array)] = None
    items[np.isinf(array)] = _PRESENT
    return list(items)


class TreeReader:
    """Makes trees of scanned ones, and stops as soon as together they pass the limit."""

    def __init__(self, limit: SizeLimit) -> None:
        self._limit, self._size = limit, 0

    def read(self, stored: Any) -> Tree:
        if not isinstance(stored, Members) or type(stored.get("blends")) is not bool:
            raise ValueError("a tree must be an object, in which blends is true or false")
        if unknown := stored.keys() - {*TREE_ARRAYS, "blends"}:
            raise ValueError(f"a tree has the unknown field {min(unknown)}")
        self._size += TREE_BYTES
        names = [name for name in TREE_ARRAYS if name != "observed" or name in stored]
        arrays = {name: self._array(name, stored.get(name)) for name in names}
        return Tree(**arrays, blends=stored["blends"])

    def _array(self, name: str, chunks: Any) -> Array:
        if not isinstance(chunks, Chunks):
            raise ValueError(f"a tree lacks the array {name}")
        parts: list[Array] = []
        for items in chunks:
            try:
                items = TREE_ARRAYS[name].validate_python(items)
            except ValidationError as error:
                raise ValueError(f"an item of {name}: {error.errors()[0]['msg']}") from None
            if name == "threshold":
                items = [np.inf if item == _PRESENT else item for item in items]  # None is NaN
            parts.append(np.array(items, np.int32 if TREE_ARRAYS[name] is _WHOLE else np.float64))
            self._size += parts[-1].nbytes
            self._limit.check(self._size)
        return np.concatenate(parts) if parts else np.empty(0)
