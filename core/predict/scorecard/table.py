"""A scorecard's scores for a table, through the compiled traversal."""

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.kernels.predict.screening import Screen, flag_rows
from whytree.core.model.model import Model
from whytree.core.model.predictor import TableScores
from whytree.core.model.scorecard import Scorecard
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ThreadPool


def score_table(
    model: Model, table: EncodedTable, rows: Ints, pool: ThreadPool, screen: Screen | None
) -> TableScores:
    """Each row has an entry of its own."""
    if screen:
        flag_rows(screen, 0, table.rows)
    totals, falls_back = totals_of(model.scorecard, table, rows, pool)
    entries, values = np.arange(len(rows), dtype=np.int32), model.scorecard.scale.values(totals)
    return TableScores(entries, values, falls_back, int(falls_back.sum()))


def totals_of(
    card: Scorecard, table: EncodedTable, rows: Ints, pool: ThreadPool
) -> tuple[Floats, Flags]:
    """[row, output] totals, and which rows found no branch in some tree."""
    totals, falls_back = (
        np.tile(np.array(card.base, float), (len(rows), 1)),
        np.zeros(len(rows), bool),
    )
    for tree in card.trees:
        ends, unmatched = end_nodes(tree, table, rows, pool)
        totals += tree.value.take(ends, axis=0)
        if unmatched:
            falls_back |= tree.child_count[ends] > 0
    return totals, falls_back
