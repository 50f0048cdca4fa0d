"""What some rows of the training table tell about a model's inputs, where the model does not."""

from typing import Any, NamedTuple, Self

from whytree.core.data.features import is_missing
from whytree.core.data.sources import Coded, open_table


class Sample(NamedTuple):
    names: list[str] | None
    width: int
    booleans: list[int]
    """The positions of the columns of true and false."""
    float32: list[int]
    categories: dict[int, list[Any]]
    """Of each pandas column of the category type, by position, in the order of its codes."""

    @classmethod
    def of(cls, X: Any) -> Self:
        table = open_table(X)
        types: list[Any] = list(getattr(X, "dtypes", [getattr(X, "dtype", object)] * table.width))
        columns = map(table.column, range(table.width))
        return cls(
            None if table.names is None else list(table.names),
            table.width,
            [at for at, column in enumerate(columns) if _is_boolean(column)],
            [at for at, t in enumerate(types) if str(t).lower() == "float32"],
            {at: t.categories.tolist() for at, t in enumerate(types) if str(t) == "category"},
        )


def _is_boolean(column: Any) -> bool:
    if not isinstance(column, Coded):
        return bool(column.dtype.kind == "b")
    return {type(value) for value in column.values if not is_missing(value)} == {bool}
