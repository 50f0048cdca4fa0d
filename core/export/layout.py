"""The layout of a drawing. The tree runs left to right, so text stays horizontal."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from whytree.core.export.nodes import Node, depth_first
from whytree.core.export.wording import printable

STUB = 18
"""From a node to the upright line that its branches leave from."""
PADDING = 10
_ROW_GAP = 10


class Size(NamedTuple):
    width: float
    height: float


class Place(NamedTuple):
    """A node's box. Its branch arrives from `branch_x`, at the box's middle."""

    branch_x: float
    x: float
    middle: float
    width: float


def arrange(
    nodes: Sequence[Node],
    boxes: Sequence[Size],
    labels: Sequence[Size],
    most_leaves_centred: int = 12,
) -> list[Place]:
    """A column per depth. A label straddles its branch, so a node needs the taller of the two."""
    heights = [max(a.height, b.height) + _ROW_GAP for a, b in zip(boxes, labels, strict=True)]
    is_small = sum(not node.children for node in nodes) <= most_leaves_centred
    middles = (_centred if is_small else _packed)(nodes, heights)
    columns = _columns(nodes, boxes, labels)
    return [columns[node.depth]._replace(middle=middles[node.number]) for node in nodes]


def height_of(places: Sequence[Place], boxes: Sequence[Size], labels: Sequence[Size]) -> float:
    parts = zip(places, boxes, labels, strict=True)
    return max(place.middle + max(box.height, label.height) / 2 for place, box, label in parts)


def _centred(nodes: Sequence[Node], heights: Sequence[float]) -> list[float]:
    """Each leaf in a row of its own, and each parent midway between its children."""
    leaves = [node.number for node in depth_first(nodes) if not node.children]
    middles = [0.0] * len(nodes)
    for row, leaf in enumerate(leaves):
        middles[leaf] = (row + 0.5) * max(heights)
    for node in reversed(nodes):
        if node.children:
            middles[node.number] = (middles[node.children[0]] + middles[node.children[-1]]) / 2
    return middles


def _packed(nodes: Sequence[Node], heights: Sequence[float]) -> list[float]:
    """Each parent level with its first child, and each such run as high as its columns allow.

    The root is then at the top, where the reader starts. No branches cross, because every column
    is filled in the order of the tree.
    """
    middles, filled = [0.0] * len(nodes), [0.0] * (nodes[-1].depth + 1)
    run: list[Node] = []
    for node in depth_first(nodes):
        run.append(node)
        if not node.children:
            middle = max(filled[each.depth] + heights[each.number] / 2 for each in run)
            for each in run:
                middles[each.number] = middle
                filled[each.depth] = middle + heights[each.number] / 2
            run = []
    return middles


def _columns(nodes: Sequence[Node], boxes: Sequence[Size], labels: Sequence[Size]) -> list[Place]:
    widths = [(0.0, 0.0)] * (nodes[-1].depth + 1)
    for node, box, label in zip(nodes, boxes, labels, strict=True):
        label_width, box_width = widths[node.depth]
        widths[node.depth] = max(label_width, label.width), max(box_width, box.width)
    columns: list[Place] = []
    x = 0.0
    for label_width, box_width in widths:
        start = x + label_width + 2 * PADDING if columns else x
        columns.append(Place(x, start, 0.0, box_width))
        x = start + box_width + STUB
    return columns


def width_of(text: str, size: float) -> float:
    """A generous guess at the width of text in a sans-serif font, which the viewer picks."""
    return size * sum(map(_advance, text))


def fitted(text: str, size: float, width: float) -> str:
    """Printable text that fits. It loses its middle, as long names often differ at their ends."""
    text = printable(text)
    keep = min(len(text), int(width))
    while keep > 2 and width_of(shown := _elided(text, keep), size) > width:
        keep = min(keep - 1, int(keep * width / width_of(shown, size)) + 1)
    return _elided(text, keep)


def wrapped(pieces: Sequence[str], size: float, width: float) -> list[str]:
    """Pieces joined by spaces into lines. A piece is never broken, even if it is too wide."""
    lines: list[str] = []
    for piece in pieces:
        if lines and width_of(f"{lines[-1]} {piece}", size) <= width:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return lines


def _elided(text: str, keep: int) -> str:
    return text if keep >= len(text) else f"{text[: keep - keep // 3]}…{text[-(keep // 3 or 1) :]}"


@cache
def _advance(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    if character in "mwMW@%…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in " .,:;'|!()[]ijlftrI":
        return 0.35
    if character in "<=>#&+":
        return 0.84
    return 0.74 if character.isupper() or not character.isascii() else 0.63
