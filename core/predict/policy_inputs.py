"""A table by `model.inputs`, which has what the policy reads, and its valid ranges."""

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature
from whytree.core.model.model import Model
from whytree.core.model.rules.rulebook import Rulebook


def feature_table(model: Model, inputs: EncodedTable) -> EncodedTable:
    """From the codes of `model.inputs` to those of `model.schema`."""
    if model.rulebook is None:
        return inputs
    return _recoded(inputs, model.inputs.features, model.schema.features)


def input_table(model: Model, features: EncodedTable) -> EncodedTable:
    """The other way. What only the policy reads is missing, and a category that it adds unknown."""
    return _recoded(features, model.schema.features, model.inputs.features)


def _recoded(
    table: EncodedTable, given: tuple[Feature, ...], wanted: tuple[Feature, ...]
) -> EncodedTable:
    """Of two features with one name, one's categories begin with all of the other's."""
    by_name = {f.name: (f, codes) for f, codes in zip(given, table.columns, strict=True)}

    def column(feature: Feature) -> Floats:
        if feature.name not in by_name:
            return np.broadcast_to(np.nan, table.rows)
        old, codes = by_name[feature.name]
        counts = len(old.categories), len(feature.categories)
        if counts[0] == counts[1]:
            return codes
        return np.where(codes >= min(counts), feature.unknown_code, codes)

    return EncodedTable(list(map(column, wanted)), table.rows)


def invalid_rows(book: Rulebook, inputs: EncodedTable) -> Flags:
    invalid = np.zeros(inputs.rows, bool)
    for valid in book.ranges:
        invalid |= valid.excludes(inputs.columns[valid.position])
    return invalid


def refuse_invalid(book: Rulebook, inputs: EncodedTable) -> None:
    """Raise for the first row with a value outside its range what it would raise alone."""
    if not len(rows := np.flatnonzero(invalid_rows(book, inputs))):
        return
    for valid in book.ranges:
        feature, codes = valid.feature, inputs.columns[valid.position][rows[:1]]
        if valid.excludes(codes)[0]:
            is_named = feature.is_ordered or codes[0] != feature.unknown_code
            count = f", the first of {len(rows):,} invalid rows" if len(rows) > 1 else ""
            place = f" in row {rows[0]} (counting from 0){count}"
            raise valid.error(feature.decode(float(codes[0])) if is_named else None, place)
