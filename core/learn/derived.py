"""Adds the derived features to a training table."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature, quoted
from whytree.core.data.formulas import invalid_formula, operands_of, parse
from whytree.core.data.schema import Schema, suggestion


def check_formulas(
    derive: Mapping[str, str], columns: Collection[str], unscored: Mapping[str | None, str]
) -> None:
    """Each formula has a new name, and reads columns that may be scored.

    `unscored` gives the role of those that may not. Names that differ only in letter case clash,
    as they would in SQL.
    """
    taken = {name.casefold(): name for name in columns}
    for name, text in derive.items():
        if (other := taken.get(name.casefold())) is not None:
            raise invalid_formula(name, f"needs another name, since {quoted(other)} is taken.")
        taken[name.casefold()] = name
        for operand in operands_of(parse(name, text)):
            if operand in unscored:
                raise invalid_formula(
                    name, f"cannot use {operand!r}, which is {unscored[operand]}."
                )
            if operand in derive:
                raise invalid_formula(name, f"may use inputs only. Write {operand!r} out in it.")
            if operand not in columns:
                hint = suggestion(operand, columns) or " Put a name with spaces in `backticks`."
                raise invalid_formula(name, f"names {quoted(operand)}, which is no column.{hint}")


def with_derived(
    schema: Schema, table: EncodedTable, derive: Mapping[str, str]
) -> tuple[Schema, EncodedTable]:
    added = tuple(Feature(name, "number", formula=text) for name, text in derive.items())
    schema = replace(schema, features=schema.features + added)
    columns = [formula.of_table(table.columns) for formula in schema.formulas.values()]
    for feature, column in zip(added, columns, strict=True):
        if np.isnan(column).all():
            raise invalid_formula(feature.name, "has no value in any row.")
    return schema, EncodedTable([*table.columns, *columns], table.rows)


def without_operands(schema: Schema, table: EncodedTable) -> tuple[Schema, EncodedTable]:
    """With a constant in place of each input that only formulas read, so that none splits on it."""
    blank = np.broadcast_to(0.0, table.rows)
    pairs = [
        (Feature(feature.name, feature.kind, low=0.0, high=0.0), blank)
        if feature.only_in_formulas
        else (feature, column)
        for feature, column in zip(schema.features, table.columns, strict=True)
    ]
    features, columns = zip(*pairs, strict=True)
    return replace(schema, features=features), EncodedTable(list(columns), table.rows)
