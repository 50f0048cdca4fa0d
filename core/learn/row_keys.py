"""A hash of each row, from which folds and samples are drawn.

It depends on neither the order of the rows or columns, nor their names, nor the target's units.
"""

import numpy as np

from whytree.core.arrays import Array
from whytree.core.data.encoding import EncodedTable
from whytree.core.kernels.columns import add_checksums, summarise
from whytree.core.thread_pool import ThreadPool


def row_keys(table: EncodedTable, outcomes: Array, pool: ThreadPool) -> Array:
    """Rows with the same features and outcome have the same key."""
    is_class, width = outcomes.dtype.kind == "i", len(table.columns)
    ranks = outcomes if is_class else np.unique(outcomes, return_inverse=True)[1]
    keys = ranks.astype(np.uint64)

    def checksums(start: int, stop: int) -> Array:
        """With the outcomes, so that they tell apart two columns that hold the same values."""
        sums = np.zeros(width, np.uint64)
        add_checksums(table.addresses, start, stop, keys, sums)
        return sums

    by_content = table.addresses[np.sum(pool.map_rows(checksums, table.rows, width), 0).argsort()]

    def hash_rows(start: int, stop: int) -> None:
        summarise(by_content, start, stop, np.zeros((width, 3)), keys)

    pool.map_rows(hash_rows, table.rows, width)
    return keys
