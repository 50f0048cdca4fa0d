"""Tells copies of one case from different cases that happen to be alike.

A model that learned one copy gets the other right, so a copy is no fair test of it. But in a table
of a few yes-or-no columns every row has twins, and each is a case of its own.
"""

from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Array

_COMMON_KIND = 0.05  # of the rows: so many alike are a kind of case, such as an unused account


def most_copies(columns: Sequence[Array]) -> int:
    """Up to this many identical rows are taken for copies. 1 if the rows repeat by chance."""
    rows = len(columns[0])
    twins_by_chance = float(rows)  # of one row, if the columns were independent
    for column in columns:
        shares = np.unique(column, return_counts=True)[1] / rows
        twins_by_chance *= float(shares @ shares)
        if twins_by_chance < 1:
            return max(int(_COMMON_KIND * rows), 1)
    return 1
