"""One feature's candidate split of some rows, as a node. A model stores candidates only as text."""

import math
from dataclasses import replace

import numpy as np

from whytree.core.data.encoding import EncodedTable
from whytree.core.kernels.multiway.splitter import ENTRY
from whytree.core.learn.cart.grower import grow_cart
from whytree.core.learn.editing.grafting import Grafter
from whytree.core.learn.editing.nodes import Node
from whytree.core.learn.editing.recounting import Rows
from whytree.core.learn.multiway.splitter import Splitter
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.thread_pool import ThreadPool


def best_split(
    training: TrainingSet, params: Parameters, position: int, rows: Rows, pool: ThreadPool
) -> Node | None:
    search = _of_cart if params.algorithm == "cart" else _of_multiway
    return search(training, params, position, rows, pool)


def _of_cart(
    training: TrainingSet, params: Parameters, position: int, rows: Rows, pool: ThreadPool
) -> Node | None:
    """A stump with no penalty, on a table in which every other feature is constant."""
    columns = [np.broadcast_to(0.0, len(training))] * len(training.schema.features)
    columns[position] = training.table.columns[position]
    table = EncodedTable(columns, len(training))
    grafter, node = Grafter(grow_cart, replace(training, table=table), pool), Node()
    stump = params.model_copy(update={"max_depth": 1, "min_impurity_decrease": 0.0})
    penalties = np.zeros(len(columns)) if params.is_tuned else None
    grafter.graft([(node, rows, 0)], stump, np.arange(len(training)), penalties)
    return node if node.children else None


def _of_multiway(
    training: TrainingSet, params: Parameters, position: int, rows: Rows, pool: ThreadPool
) -> Node | None:
    """A split on categories gets its branches when it is recounted."""
    entries, classes = np.empty(len(rows.numbers), ENTRY), len(training.classes or ())
    labels, weights = training.outcomes[rows.numbers], rows.fractions
    if training.weights is not None:
        weights = weights * training.weights[rows.numbers]
    entries["row"], entries["label"] = rows.numbers, labels
    entries["fraction"], entries["weight"] = rows.fractions, weights
    by_class, counts = (np.bincount(labels, each, classes) for each in (weights, rows.fractions))
    tally = np.r_[counts.sum(), by_class.sum(), by_class, counts]
    splitter = Splitter(training, params, np.arange(len(training), dtype=np.int32), pool)
    for option in splitter.options(entries, tally):
        if option.feature == position:
            cut = (np.array([each]) for each in (position, option.low, option.high))
            node = Node(position, float(splitter.thresholds(*cut)[0]), children=[Node(), Node()])
            return replace(node, missing=1) if math.isinf(node.threshold) else node
    return None
