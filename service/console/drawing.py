"""Which nodes of a tree a page shows, and where. A large tree is folded to stay readable."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whytree.core.explain.figures import rows_text
from whytree.core.export import svg, wording
from whytree.core.export.card import card_of
from whytree.core.export.layout import (
    PADDING,
    STUB,
    Place,
    Size,
    arrange,
    fitted,
    height_of,
    width_of,
)
from whytree.core.export.nodes import Node, depth_first, read_nodes
from whytree.core.model.answer import measure_of
from whytree.core.model.model import Model
from whytree.core.model.tree import Tree
from whytree.service.console import charts

ALWAYS_WHOLE = 12
"""A branch of at most so many leaves is never folded."""
MOST_LEAVES_DRAWN = 1000
_FOLDED_DEPTH, _MOST_LEAVES_CENTRED = 4, 8
_LABEL_WIDTH, _TEXT_WIDTH, _LEAST_WIDTH = 145, 150, 84
_LEADING, _MARGIN, _LABEL_GAP = 14, 12, 18
MOST_CONTRIBUTIONS = 12


class Box(NamedTuple):
    """A node as it is drawn."""

    node: Node
    x: float
    top: float
    size: Size
    heading: str
    lines: list[str]
    hidden_leaves: int
    route: str
    """The branch from the parent, as an SVG path."""
    thickness: float
    label: list[tuple[float, float, str]]
    """The branch's condition: where each line of it goes."""


class Drawing(NamedTuple):
    boxes: list[Box]
    """In reading order, which is also the order of the Tab key."""
    size: Size
    leaves: int
    is_folded: bool
    values: tuple[float, float]
    """A regression's lowest and highest answer."""
    is_cut_short: bool = False
    """Whether it was wanted whole, and has too many leaves for that."""


def draw(model: Model, root: int = 0, whole: bool = False, reveal: Collection[int] = ()) -> Drawing:
    """The branch under `root`, as much of it as reads well, and always the nodes of `reveal`."""
    leaves = _leaves_under(model.tree)
    opened = _heaviest_splits(model.tree, root, whole or leaves[root] <= ALWAYS_WHOLE)
    drawn = _drawing(model, root, opened | _above(model.tree, reveal), leaves)
    return drawn._replace(is_cut_short=whole and drawn.is_folded)


def draw_path(model: Model, visited: Collection[int]) -> Drawing:
    """A small tree whole. Of a large one, the row's path, with other branches folded."""
    if model.leaves <= _MOST_LEAVES_CENTRED:
        return draw(model)
    return _drawing(model, 0, _above(model.tree, visited), _leaves_under(model.tree), visited)


def visited_by(model: Model, answer: Mapping[str, Any]) -> set[int]:
    """The nodes on an answer's path, and on the way to each leaf that it blended."""
    ends = [answer["leaf"], *answer.get("blend", ())]
    return {node for end in ends for node in model.tree.lineage(end["node"])}


def _above(tree: Tree, nodes: Collection[int]) -> set[int]:
    return {ancestor for node in nodes for ancestor in tree.lineage(node)[:-1]}


def _leaves_under(tree: Tree) -> list[int]:
    leaves = (tree.child_count == 0).astype(int)
    for level in reversed(tree.levels[1:]):
        np.add.at(leaves, tree.parent[level], leaves[level])
    return list(leaves.tolist())


def _heaviest_splits(tree: Tree, root: int, whole: bool) -> set[int]:
    """The splits to open: those that most training rows came to, until the page is full."""
    opened: set[int] = set()
    waiting, ends = [(0.0, root, 0)], 1
    while waiting and ends < (MOST_LEAVES_DRAWN if whole else ALWAYS_WHOLE):
        _, node, depth = heapq.heappop(waiting)
        if (children := tree.children(node)) and (whole or depth < _FOLDED_DEPTH):
            opened.add(node)
            ends += len(children) - 1
            for child in children:
                heapq.heappush(waiting, (-float(tree.samples[child]), child, depth + 1))
    return opened


def _drawing(
    model: Model, root: int, opened: set[int], leaves: Sequence[int], leading: Collection[int] = ()
) -> Drawing:
    numbers = [root]
    for number in numbers:
        if number in opened:
            numbers += sorted(model.tree.children(number), key=lambda child: child not in leading)
    nodes = read_nodes(model, numbers)
    outline = _outline(nodes, opened)
    hidden = [leaves[n.number] if n.children and n.number not in opened else 0 for n in nodes]
    words = [_words(model, *pair) for pair in zip(nodes, hidden, strict=True)]
    labels = [[], *(svg.label_lines(n.condition, _LABEL_WIDTH) for n in nodes[1:] if n.condition)]
    sizes = [_size(node, *text) for node, text in zip(nodes, words, strict=True)]
    rooms = [Size(wide, tall + _LABEL_GAP) for wide, tall in map(svg.label_size, labels)]
    centred = 0 if leading else _MOST_LEAVES_CENTRED
    places = [_inset(place) for place in arrange(outline, sizes, rooms, centred)]

    def box(at: int, parent: int | None) -> Box:
        place, share = places[at], nodes[at].support.samples / nodes[0].support.samples
        return Box(
            nodes[at],
            place.x,
            round(place.middle - sizes[at].height / 2, 1),
            Size(place.width, sizes[at].height),
            *words[at],
            hidden[at],
            "" if parent is None else svg.branch_route(places[parent], place),
            round(1.2 + 5 * share, 1),
            svg.placed_label(place, labels[at]),
        )

    boxes = [box(each.number, each.parent) for each in depth_first(outline)]
    bottom = height_of(places, sizes, rooms)
    size = Size(round(places[-1].x + places[-1].width + STUB), round(bottom + _MARGIN))
    values = float(model.values[:, 0].min()), float(model.values[:, 0].max())
    return Drawing(boxes, size, leaves[root], any(hidden), values)


def _outline(nodes: Sequence[Node], opened: set[int]) -> list[Node]:
    """The shown nodes numbered as a tree of their own, which is what `arrange` takes."""
    places: dict[int | None, int] = {node.number: at for at, node in enumerate(nodes)}
    outline = []
    for at, node in enumerate(nodes):
        first = min(places[child] for child in node.children) if node.number in opened else 0
        children = range(first, first + len(node.children) if first else 0)
        depth = node.depth - nodes[0].depth
        outline.append(
            node._replace(number=at, parent=places.get(node.parent), depth=depth, children=children)
        )
    return outline


def _words(model: Model, node: Node, hidden_leaves: int) -> tuple[str, list[str]]:
    """A leaf is headed by its answer. A split gives none, and is headed by its size."""
    rows = rows_text(node.support.samples)
    if node.children:
        return rows, [f"+ {hidden_leaves:,} leaves"] if hidden_leaves else []
    decision, prediction = wording.own_decision(model, node), wording.prediction(model, node)
    detail = wording.probability(model, node) or (prediction if decision else "")
    event, equals, share = detail.rpartition(" = ")
    detail = fitted(event, 11, _TEXT_WIDTH - 50) + equals + share
    return fitted(decision or prediction, 13, _TEXT_WIDTH), [
        " · ".join(filter(None, (rows, detail)))
    ]


def _size(node: Node, heading: str, lines: Sequence[str]) -> Size:
    top_line = width_of(heading, 12) + width_of(f" #{node.number}", 10)
    width = max(_LEAST_WIDTH, top_line, *(width_of(line, 10.5) for line in lines))
    return Size(round(width) + 2 * PADDING, 40 + len(lines) * _LEADING)


def _inset(place: Place) -> Place:
    x, middle = round(place.x) + _MARGIN, round(place.middle) + _MARGIN
    return Place(round(place.branch_x) + _MARGIN, x, middle, place.width)


def illustrated(model: Model, answer: Mapping[str, Any]) -> dict[str, Any]:
    """The picture for an answer: its path and any blended leaves, its card, or its effects."""
    if model.can.points:
        return {"card": card_of(model, answer["points"])}
    if model.can.paths:
        visited = visited_by(model, answer)
        return {"drawn": draw_path(model, visited), "visited": visited}
    effects = sorted(answer["contributions"]["features"], key=lambda item: -abs(item["effect"]))
    shown = {item["feature"]: item["effect"] for item in effects[:MOST_CONTRIBUTIONS]}
    chart = charts.effects("What each feature added", shown) if shown else ""
    return {"chart": chart, "measure": measure_of(answer)}
