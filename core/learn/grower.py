"""One thread's part of a growing CART tree: its nodes, and the memory that its kernel works in."""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.growing import PROGRESS, Growth, grow
from whytree.core.kernels.histograms import BINS, fill_histogram
from whytree.core.kernels.impurity import FIRST_CLASS
from whytree.core.kernels.records import NODE, NOWHERE, Amounts, Data, Rules, Search
from whytree.core.kernels.searching import Space
from whytree.core.kernels.sorting import Sorter
from whytree.core.kernels.subsets import Groups
from whytree.core.model.size import SizeLimit
from whytree.core.thread_pool import Crew

_FIRST_NODES = 1024
_HISTOGRAM_BYTES = 8 << 20
_FEWEST_HISTOGRAMS = 4


class Plan(NamedTuple):
    """What all threads that grow one tree share."""

    data: Data
    amounts: Amounts
    rules: Rules
    rows: Ints
    """Parted in place. Threads hold different nodes, and so never touch the same stretch."""
    classes: int
    table_rows: int
    list_entries: int
    size_limit: SizeLimit


class Sprout(NamedTuple):
    """A frontier node on its way from one thread to another."""

    node: Array
    classes: Floats
    routes: Ints
    histogram: Floats | None


def empty_histograms(count: int, features: int, width: int) -> Floats:
    """They begin on a cache line, so that no bin of four totals lies across two."""
    size = count * features * BINS * width
    memory = np.empty(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(count, features, BINS, width)


class Grower:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        features, size = len(plan.data.columns), len(plan.rows)
        width = FIRST_CLASS + max(plan.classes, 2)
        binned = len(plan.data.edges)
        slots = max(_HISTOGRAM_BYTES // (features * BINS * width * 8), _FEWEST_HISTOGRAMS)
        groups = Groups.of_size(max(int(plan.data.categories.max()), 1), width)
        self._search = Search.of_width(width)
        self._space = Space(
            features=np.arange(features, dtype=np.uint32),
            lists=np.empty(plan.list_entries, np.int64),
            histograms=empty_histograms(slots, binned, width),
            counts=np.empty((plan.classes, binned, BINS), np.uint32),
            ceilings=np.empty((binned, BINS)),
            contends=np.empty(BINS, np.uint8),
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

    def plant(self, starts: Ints, stops: Ints) -> None:
        """Begin afresh, with a root for each of these stretches of the plan's rows."""
        growth = self.growth
        growth.nodes[: self.progress["nodes"]] = 0
        growth.progress[:] = 0
        growth.free_slots[:] = np.arange(len(growth.free_slots))
        self.progress["nodes"], self.progress["free"] = len(starts), len(growth.free_slots)
        self._make_room()
        roots = self.growth.nodes[: len(starts)]
        roots["start"], roots["stop"] = starts, stops
        for unset in ("first_child", "feature", "histogram", "first_entry"):
            roots[unset] = NOWHERE

    def fill_root_histogram(self, crew: Crew) -> None:
        """On all threads, which have nothing else to do yet. Only counts can be added up so."""
        plan = self._plan
        if len(plan.rows) < plan.rules.sort_below or len(plan.amounts.snapped):
            return

        def fill(start: int, stop: int) -> Floats:
            part: Floats = np.zeros_like(self._space.histograms[0])
            counts = np.empty_like(self._space.counts)
            fill_histogram(
                plan.data, plan.amounts, plan.rows[start:stop], self._space.features, part, counts
            )
            return part

        parts = crew.map_rows(fill, len(plan.rows), len(plan.data.columns))
        self.growth.nodes["histogram"][0] = self._store(np.sum(parts, axis=0))

    def advance(self, budget: int) -> bool:
        """Grow for a while, and say whether there is more to do."""
        self._make_room()
        plan = self._plan
        grow(plan.data, plan.amounts, plan.rules, self._search, self._space, self.growth, budget)
        return bool(self.progress["waiting"] or self.progress["opened"] < self.progress["nodes"])

    def spare_rows(self) -> int:
        """The size of the node that `give` would hand over; 0 if this thread needs it."""
        if self.progress["waiting"] < 2:
            return 0
        node = self.growth.nodes[self.growth.frontier[0]]
        return int(node["stop"] - node["start"])

    def give(self) -> tuple[int, Sprout]:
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
        return index, Sprout(node, growth.classes[index].copy(), routes, histogram)

    def take(self, sprout: Sprout) -> int:
        """Make another thread's node this one's whole frontier, and return its index here."""
        self._make_room()
        growth, progress = self.growth, self.progress
        index = int(progress["nodes"])
        growth.nodes[index], growth.classes[index] = sprout.node, sprout.classes
        node = growth.nodes[index]
        node["first_entry"], node["first_route"] = NOWHERE, progress["routes"]
        node["histogram"] = NOWHERE if sprout.histogram is None else self._store(sprout.histogram)
        growth.routes[progress["routes"] :][: len(sprout.routes)] = sprout.routes
        progress["routes"] += len(sprout.routes)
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
            larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
            larger[: len(array)] = array
            self.growth = self.growth._replace(**{name: larger})
