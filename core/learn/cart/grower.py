"""The CART grower: allocates each thread's arrays, runs the kernel, and shares out subtrees."""

import queue
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints, aligned, padded
from whytree.core.data.schema import Schema
from whytree.core.kernels.cart.grower import PROGRESS, grow
from whytree.core.kernels.cart.splitter import Context, Growth, Workspace
from whytree.core.kernels.search.categorical import Groups
from whytree.core.kernels.search.histograms import BINS, fill_histogram
from whytree.core.kernels.search.impurity import FIRST_CLASS
from whytree.core.kernels.search.state import NODE, NOWHERE, Search
from whytree.core.kernels.sorting import Sorter
from whytree.core.learn.cart.plan import Plan, make_plan
from whytree.core.learn.cart.tree_builder import Grown, joined, tree_from
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pooling import with_every_route, without_unseen_routes
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.size import bytes_for
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import ThreadPool

_FIRST_NODES = 1024
_HISTOGRAM_BYTES = 8 << 20
_FEWEST_HISTOGRAMS = 4
CELLS_PER_TURN = 1 << 20  # work between checks for cancellation and for idle threads
CELLS_WORTH_SHARING = 1 << 13
_PATIENCE = 0.05  # seconds that an idle thread waits between checks for cancellation


class Handoff(NamedTuple):
    """A frontier node that one thread passes to another."""

    node: Array
    classes: Floats
    routes: Ints
    histogram: Floats | None


class Move(NamedTuple):
    """A record of a `Handoff`: the node's index in each of the two threads."""

    giver: int
    index_there: int
    taker: int
    index_here: int


class Grower:
    """One thread's part of a growing tree: its nodes, and its kernel's working memory."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        features, size = len(plan.data.columns), len(plan.rows)
        width = FIRST_CLASS + max(plan.classes, 2)
        binned = len(plan.data.edges)
        slots = max(_HISTOGRAM_BYTES // (features * BINS * width * 8), _FEWEST_HISTOGRAMS)
        groups = Groups.of_size(max(int(plan.data.categories.max()), 1), width)
        self._search = Search.of_width(width)
        self._search.best["slot"] = plan.constrained_slot
        self._space = Workspace(
            features=np.arange(features, dtype=np.uint32),
            lists=np.empty(plan.list_entries, np.int64),
            histograms=aligned((slots, binned, BINS, width)),
            counts=np.empty((plan.classes, binned, BINS), np.uint32),
            bounds=np.empty((binned, BINS)),
            promising=np.empty(BINS, np.uint8),
            entries=np.empty(size + 1, np.int64),
            goes_right=np.empty(plan.table_rows, np.uint8),
            sorter=Sorter.of_size(size),
            groups=groups,
        )
        self.growth = Growth(
            progress=np.zeros(1, PROGRESS),
            rows=plan.rows,
            nodes=np.zeros(_FIRST_NODES, NODE),
            classes=np.empty((_FIRST_NODES, 2, plan.classes)),
            routes=np.empty((max(16 * _FIRST_NODES, 4 * len(groups.routes)), 2), np.int32),
            frontier=np.empty(_FIRST_NODES, np.int64),
            free_slots=np.arange(slots),
        )
        self.progress = self.growth.progress[0]
        self.progress["free"] = slots

    @property
    def grown(self) -> Grown:
        growth, nodes = self.growth, self.progress["nodes"]
        routes = growth.routes[: self.progress["routes"]]
        return Grown(growth.nodes[:nodes], growth.classes[:nodes], routes)

    def begin(self, plan: Plan) -> None:
        """Start a tree, by the first plan or by one like it with no more rows."""
        self._plan, self.growth = plan, self.growth._replace(rows=plan.rows)
        self.set_roots(np.array([0]), np.array([len(plan.rows)]))

    def set_roots(self, starts: Ints, stops: Ints) -> None:
        """Reset the grower, with a root for each of these ranges of the plan's rows."""
        growth = self.growth
        growth.nodes[: self.progress["nodes"]].view(np.uint8)[:] = 0
        growth.progress[:] = 0
        growth.free_slots[:] = np.arange(len(growth.free_slots))
        self.progress["nodes"], self.progress["free"] = len(starts), len(growth.free_slots)
        self._make_room()
        roots = self.growth.nodes[: len(starts)]
        roots["start"], roots["stop"] = starts, stops
        for unset in ("first_child", "feature", "histogram", "first_entry"):
            roots[unset] = NOWHERE

    def fill_root_histogram(self, pool: ThreadPool) -> None:
        """Fill it on all threads, which are still idle. Only unweighted counts can be summed so."""
        plan = self._plan
        if len(plan.rows) < plan.limits.sort_below or len(plan.stats.quantised):
            return

        def fill(start: int, stop: int) -> Floats:
            part: Floats = np.zeros_like(self._space.histograms[0])
            counts = np.empty_like(self._space.counts)
            fill_histogram(
                plan.data, plan.stats, plan.rows[start:stop], self._space.features, part, counts
            )
            return part

        parts = pool.map_rows(fill, len(plan.rows), len(plan.data.columns))
        self.growth.nodes["histogram"][0] = self._store(np.sum(parts, axis=0))

    def advance(self, budget: int) -> bool:
        """Grow for a while, and say whether there is more to do."""
        self._make_room()
        grow(Context(*self._plan[:3], self._search, self._space, self.growth), budget)
        return bool(self.progress["waiting"] or self.progress["opened"] < self.progress["nodes"])

    def spare_rows(self) -> int:
        """The size of the node that `give` would hand over; 0 if it is the only one left."""
        if self.progress["waiting"] < 2:
            return 0
        node = self.growth.nodes[self.growth.frontier[0]]
        return int(node["stop"] - node["start"])

    def give(self) -> tuple[int, Handoff]:
        """Take the largest node off the frontier. Its sorted lists, if any, stay behind."""
        growth, progress = self.growth, self.progress
        index = int(growth.frontier[0])
        growth.frontier[: progress["waiting"] - 1] = growth.frontier[1 : progress["waiting"]]
        progress["waiting"] -= 1
        node, histogram = growth.nodes[index].copy(), None
        progress["listed"] -= node["first_entry"] != NOWHERE
        if node["histogram"] != NOWHERE:
            histogram = self._space.histograms[node["histogram"]].copy()
            growth.free_slots[progress["free"]] = node["histogram"]
            progress["free"] += 1
        routes = growth.routes[node["first_route"] :][: node["route_count"]].copy()
        return index, Handoff(node, growth.classes[index].copy(), routes, histogram)

    def take(self, handoff: Handoff) -> int:
        """Make another thread's node this one's whole frontier, and return its index here."""
        self._make_room()
        growth, progress = self.growth, self.progress
        index = int(progress["nodes"])
        growth.nodes[index], growth.classes[index] = handoff.node, handoff.classes
        node = growth.nodes[index]
        node["first_entry"], node["first_route"] = NOWHERE, progress["routes"]
        node["histogram"] = NOWHERE if handoff.histogram is None else self._store(handoff.histogram)
        growth.routes[progress["routes"] :][: len(handoff.routes)] = handoff.routes
        progress["routes"] += len(handoff.routes)
        progress["nodes"] = progress["opened"] = index + 1
        growth.frontier[0], progress["waiting"] = index, 1
        return index

    def _store(self, histogram: Floats) -> int:
        self.progress["free"] -= 1
        slot = int(self.growth.free_slots[self.progress["free"]])
        self._space.histograms[slot] = histogram
        return slot

    def _make_room(self) -> None:
        while 2 * self.progress["nodes"] > len(self.growth.nodes):
            self._double("nodes", "classes", "frontier")
        if 2 * self.progress["routes"] > len(self.growth.routes):
            self._double("routes")

    def _double(self, *names: str) -> None:
        for name in names:
            array = getattr(self.growth, name)
            larger = padded(array, (2 * len(array), *array.shape[1:]))
            self.growth = self.growth._replace(**{name: larger})


def grow_cart(
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    pool: ThreadPool,
    share: float,
    penalties: Floats | None,
) -> Tree:
    """Grow a tree on `rows`, and advance the pool's progress by `share`."""
    plan = make_plan(training, params, rows, penalties)
    # A tuned tree has a leaf limit, and its folds already run in parallel.
    threads = pool.threads_for(len(rows) * len(training.schema.features))
    if threads == 1 or plan.limits.max_leaves:
        grown = grow_alone(Grower(plan), plan, pool, share)
        tree = tree_from(training.schema, grown, np.arange(len(grown.nodes)))
    else:
        tree = _grow_together(training.schema, plan, pool, share, threads)
    tree = with_every_route(training.schema, tree, only_pooled=penalties is None)
    if training.times or training.groups:  # such a fold can lack a common value altogether
        tree = without_unseen_routes(training.schema, tree, training.table, rows)
    return tree


def _grow_together(
    schema: Schema, plan: Plan, pool: ThreadPool, share: float, threads: int
) -> Tree:
    first = Grower(plan)
    first.begin(plan)
    first.fill_root_histogram(pool)
    growers = [first, *(Grower(plan) for _ in range(threads - 1))]
    moves = _WorkSharing(growers, plan, pool, share).run()
    grown, first_node = joined([grower.grown for grower in growers])
    stands_for = np.arange(first_node[-1])  # a node that was handed over has a later copy
    for giver, there, taker, here in reversed(moves):
        stands_for[first_node[giver] + there] = stands_for[first_node[taker] + here]
    return tree_from(schema, grown, stands_for)


def grow_alone(grower: Grower, plan: Plan, pool: ThreadPool, share: float) -> Grown:
    """The result is a view of the grower's arrays."""
    grower.begin(plan)
    _work(grower, plan, pool, share, lambda: None)
    return grower.grown


def _work(
    grower: Grower, plan: Plan, pool: ThreadPool, share: float, between_turns: Callable[[], None]
) -> None:
    """Grow until the grower's frontier is empty."""

    def fraction_done() -> float:
        if plan.limits.max_leaves:
            return min(int(grower.progress["nodes"]) / (2 * plan.limits.max_leaves), 1.0)
        return int(grower.progress["settled"]) / len(plan.rows)

    budget = CELLS_PER_TURN // len(plan.data.columns) + 1
    reported, more = int(grower.progress["settled"]) / len(plan.rows), True
    while more:
        more = grower.advance(budget)
        # Routes are left out, since the grower also holds those of splits that it did not make.
        plan.size_limit.check(bytes_for(int(grower.progress["nodes"]), 0, plan.classes))
        done = fraction_done() if more or not plan.limits.max_leaves else 1.0
        pool.advance(share * (done - reported))
        reported = done
        between_turns()


class _WorkSharing:
    """Threads that grow one tree. A busy one hands its largest waiting node to an idle one."""

    def __init__(self, growers: list[Grower], plan: Plan, pool: ThreadPool, share: float) -> None:
        self._growers, self._plan, self._pool, self._share = growers, plan, pool, share
        # Not a SimpleQueue, whose timed wait can miss its deadline and block for good.
        self._handoffs: queue.Queue[tuple[int, int, Handoff] | None] = queue.Queue()
        self._lock = threading.Lock()
        self._idle = len(growers) - 1
        self._moves: list[Move] = []

    def run(self) -> list[Move]:
        self._pool.map(self._serve, range(len(self._growers)), len(self._growers))
        return self._moves

    def _serve(self, own: int) -> None:
        grower, has_work = self._growers[own], own == 0
        while has_work or self._receive(own):
            _work(grower, self._plan, self._pool, self._share, lambda: self._offer(own))
            has_work = False
            with self._lock:
                self._idle += 1
                if self._idle == len(self._growers):
                    for _ in self._growers:
                        self._handoffs.put(None)

    def _offer(self, own: int) -> None:
        grower, features = self._growers[own], len(self._plan.data.columns)
        with self._lock:
            while self._idle and grower.spare_rows() * features >= CELLS_WORTH_SHARING:
                self._idle -= 1
                self._handoffs.put((own, *grower.give()))

    def _receive(self, own: int) -> bool:
        """Wait for a node to grow. False once the tree is finished."""
        while True:
            try:
                message = self._handoffs.get(timeout=_PATIENCE)
            except queue.Empty:
                self._pool.advance()
                continue
            if message is not None:
                giver, index, handoff = message
                self._moves.append(Move(giver, index, own, self._growers[own].take(handoff)))
            return message is not None
