"""Trees whose leaves tell a formula's results apart, to the last bit, on its awkward inputs."""

import math
import sys
from dataclasses import replace

from tests.core.handmade import Split, handmade, number
from whytree.core.data.features import Feature

FORMULAS = [
    "a / b",
    "1 / (a / b)",
    "a * b - a * a",
    "min(a * a - b * b, 3, abs(b))",
    "-a",
    "(until - max(since, until)) / 7",
]


def formula_edges(formula, huge=1e200):
    """A model, and rows with zeros, gaps and a number whose square may overflow."""
    days = [Feature(name, "date", (), True, -1e5, 1e5) for name in ("since", "until")]
    made = replace(number("made", -1e300, sys.float_info.max, True), formula=formula)
    features = [number("a", has_missing=True), number("b", has_missing=True), *days, made]
    values = [None, 0.0, -0.0, 0.1, -3.0, huge]
    dates = ["1899-12-31", "2024-02-29", None, "2024-03-01", "1969-12-31", "2024-02-29"]
    pairs = list(zip(values, dates, strict=True))
    rows = [{"a": a, "since": one, "b": b, "until": two} for a, one in pairs for b, two in pairs]
    root, schema = (1, 1), handmade(features, (1, 1)).schema
    for result in sorted({schema.derive(row)["made"] for row in rows} - {None}):
        for threshold in (math.nextafter(result, -math.inf), float(result)):
            root = Split("made", threshold, [root, (0, 1)])
    return handmade(features, root), rows
