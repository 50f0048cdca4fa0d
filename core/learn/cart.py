"""Growing one CART tree, on one thread or shared among several."""

import queue
import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.schema import Schema
from whytree.core.kernels.impurity import ENTROPY, GINI, SQUARED_ERROR
from whytree.core.kernels.records import Amounts, Data, Rules
from whytree.core.learn.binning import Bins
from whytree.core.learn.grower import Grower, Plan, Sprout
from whytree.core.learn.harvest import Move, harvest
from whytree.core.learn.limits import limits_for
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.size import bytes_for
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import Crew

SORT_BELOW = 512
"""A histogram costs the same for any node, and below this many rows sorted lists cost less."""

_CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
_CELLS_PER_TURN = 1 << 20  # between looks at whether to stop, or to share work
_CELLS_WORTH_SHARING = 1 << 13
_LEAST_LIST_ENTRIES = 1 << 20
_PATIENCE = 0.05  # seconds that an idle thread waits before it looks whether to stop


def grow_cart(
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    crew: Crew,
    share: float,
    threads: int = 1,
    handicaps: Floats | None = None,
) -> Tree:
    """Grow a tree on `rows`, and count it as `share` of the crew's work."""
    plan = make_plan(training, params, rows, handicaps)
    if threads == 1 or plan.rules.max_leaves:
        return grow_alone(training.schema, plan, crew, share)
    first = _planted(plan)
    first.fill_root_histogram(crew)
    growers = [first, *(Grower(plan) for _ in range(threads - 1))]
    moves = _Sharing(growers, plan, crew, share).run()
    return harvest(training.schema, [grower.growth for grower in growers], moves)


def grow_alone(schema: Schema, plan: Plan, crew: Crew, share: float) -> Tree:
    grower = _planted(plan)
    _work(grower, plan, crew, share, lambda: None)
    return harvest(schema, [grower.growth], [])


def _planted(plan: Plan) -> Grower:
    grower = Grower(plan)
    grower.plant(np.array([0]), np.array([len(plan.rows)]))
    return grower


def needs_bins(training: TrainingSet) -> bool:
    return len(training) >= 4 * _sort_below(training)


def make_plan(
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    handicaps: Floats | None = None,
    weights: Floats | None = None,
) -> Plan:
    """`weights` stand in for the training set's own."""
    regression, nothing = training.classes is None, np.empty(0)
    bins = training.bins if needs_bins(training) else Bins.none()
    training = training if weights is None else replace(training, weights=weights)
    categories = [-1 if f.is_ordered else len(f.categories) for f in training.schema.features]
    data = Data(
        training.table.addresses,
        np.array(categories, np.int64),
        *bins,
        handicaps=np.zeros(len(categories)) if handicaps is None else handicaps,
        targets=training.outcomes if regression else nothing,
        weights=nothing if training.weights is None else training.weights,
    )
    only_counted = not regression and training.weights is None
    amounts = Amounts(
        labels=np.empty(0, np.int32) if regression else training.outcomes,
        snapped=np.ones((0 if only_counted else len(training), 2)),
    )
    rules = Rules(
        _CRITERIA[params.criterion_for(regression)],
        *limits_for(params, training, rows),
        sort_below=_sort_below(training) if needs_bins(training) else len(training) + 1,
    )
    # Where leaves are limited, several trees grow at once, so each gets less room for lists.
    entries = len(rows) * len(categories)
    if rules.max_leaves and needs_bins(training):
        entries = min(entries, max(entries // 16, _LEAST_LIST_ENTRIES))
    classes = len(training.classes or ())
    return Plan(
        data,
        amounts,
        rules,
        rows.astype(np.int32),
        classes,
        len(training),
        entries,
        training.size_limit,
    )


def _sort_below(training: TrainingSet) -> int:
    return SORT_BELOW * max(len(training.classes or ()) // 2, 1)


def _work(
    grower: Grower, plan: Plan, crew: Crew, share: float, between_turns: Callable[[], None]
) -> None:
    """Grow until the grower's frontier is empty."""

    def fraction_done() -> float:
        if plan.rules.max_leaves:
            return min(int(grower.progress["nodes"]) / (2 * plan.rules.max_leaves), 1.0)
        return int(grower.progress["settled"]) / len(plan.rows)

    budget = _CELLS_PER_TURN // len(plan.data.columns) + 1
    reported, more = int(grower.progress["settled"]) / len(plan.rows), True
    while more:
        more = grower.advance(budget)
        # Routes are left out, since the grower also holds those of splits that it did not make.
        plan.size_limit.check(bytes_for(int(grower.progress["nodes"]), 0, plan.classes))
        done = fraction_done() if more or not plan.rules.max_leaves else 1.0
        crew.advance(share * (done - reported))
        reported = done
        between_turns()


class _Sharing:
    """Threads that grow one tree. A busy one hands its largest waiting node to an idle one."""

    def __init__(self, growers: list[Grower], plan: Plan, crew: Crew, share: float) -> None:
        self._growers, self._plan, self._crew, self._share = growers, plan, crew, share
        # Not a SimpleQueue, whose timed wait can miss its deadline and block for good.
        self._sprouts: queue.Queue[tuple[int, int, Sprout] | None] = queue.Queue()
        self._lock = threading.Lock()
        self._idle = len(growers) - 1
        self._moves: list[Move] = []

    def run(self) -> list[Move]:
        self._crew.map(self._serve, range(len(self._growers)), len(self._growers))
        return self._moves

    def _serve(self, own: int) -> None:
        grower, has_work = self._growers[own], own == 0
        while has_work or self._receive(own):
            _work(grower, self._plan, self._crew, self._share, lambda: self._offer(own))
            has_work = False
            with self._lock:
                self._idle += 1
                if self._idle == len(self._growers):
                    for _ in self._growers:
                        self._sprouts.put(None)

    def _offer(self, own: int) -> None:
        grower, features = self._growers[own], len(self._plan.data.columns)
        with self._lock:
            while self._idle and grower.spare_rows() * features >= _CELLS_WORTH_SHARING:
                self._idle -= 1
                self._sprouts.put((own, *grower.give()))

    def _receive(self, own: int) -> bool:
        """Wait for a node to grow. False once the tree is finished."""
        while True:
            try:
                message = self._sprouts.get(timeout=_PATIENCE)
            except queue.Empty:
                self._crew.advance()
                continue
            if message is not None:
                giver, index, sprout = message
                self._moves.append(Move(giver, index, own, self._growers[own].take(sprout)))
            return message is not None
