"""The rows of a batch at which histograms need another shape.

A change takes effect at the very row that calls for it, wherever the batch began.
"""

from collections import defaultdict

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Feature
from whytree.core.kernels.hoeffding_records import CATEGORY, MOMENT_IN_TIME, NUMBER, ORDERED_BINS
from whytree.core.learn.streaming.memory import Shape
from whytree.core.learn.streaming.reading import Rows, Vocabulary, first_rows

_ORDERED = {"number": NUMBER, "date": MOMENT_IN_TIME}
_SPARE_BINS = 2  # one for missing values, and one for categories past the limit


def first_shape(features: int) -> Shape:
    return Shape((CATEGORY,) * features, (2 + _SPARE_BINS,) * features, 2)


def changes(shape: Shape, known: Vocabulary, rows: Rows) -> dict[int, Shape]:
    """Each new shape by the row where it begins, in order."""
    needs = defaultdict(list)
    for at, feature in enumerate(known.schema.features):
        if shape.kinds[at] == CATEGORY:
            for row, bins in _growth(feature, shape.bins[at], rows.table.columns[at]):
                needs[row].append((at, _ORDERED.get(feature.kind, CATEGORY), bins))
    arrivals = []
    if len(known.arrived) > shape.classes:
        arrivals = first_rows(rows.labels, len(known.arrived))[shape.classes :].tolist()

    shapes, kinds, sizes, classes = {}, list(shape.kinds), list(shape.bins), shape.classes
    for row in sorted({*needs, *arrivals}):
        for at, kind, bins in needs[row]:
            kinds[at], sizes[at] = kind, bins
        classes += row in arrivals
        shapes[row] = Shape(tuple(kinds), tuple(sizes), classes)
    return shapes


def _growth(feature: Feature, bins: int, codes: Floats) -> list[tuple[int, int]]:
    """(row, bins) pairs. The room for categories doubles when it runs out."""
    if feature.is_ordered:
        return [(int(np.argmax(codes == codes)), ORDERED_BINS)]
    steps, room = [], bins - _SPARE_BINS
    while room < len(feature.categories):
        steps.append((int(np.argmax(codes == room)), 2 * room + _SPARE_BINS))
        room *= 2
    return steps
