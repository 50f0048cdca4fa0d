"""Where a drawing's nodes and words go. The tree grows to the right, so each leaf gets a row."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from whytree.core.export.nodes import Node

STUB = 18
"""From a node to the upright line that its branches leave from."""
PADDING = 10
_ROW_GAP = 10
_MOST_LEAVES_CENTRED = 16


class Size(NamedTuple):
    width: float
    height: float


class Place(NamedTuple):
    """A node's box. Its branch arrives from `branch_x`, at the box's middle."""

    branch_x: float
    x: float
    middle: float
    width: float


def arrange(nodes: Sequence[Node], boxes: Sequence[Size], labels: Sequence[Size]) -> list[Place]:
    """A column per depth, and for each subtree a band of the height that it needs.

    A label straddles its branch. In a small tree a parent sits midway between its children; in
    a large one, level with the first, so that the root is at the top where the reader starts.
    """
    heights = [max(a.height, b.height) + _ROW_GAP for a, b in zip(boxes, labels, strict=True)]
    bands = heights.copy()
    for node in reversed(nodes):
        bands[node.number] = max(bands[node.number], sum(bands[at] for at in node.children))
    tops = [0.0] * len(nodes)
    for node in nodes:
        top = tops[node.number]
        for child in node.children:
            tops[child], top = top, top + bands[child]

    is_small = sum(not node.children for node in nodes) <= _MOST_LEAVES_CENTRED
    middles = [0.0] * len(nodes)
    for node in reversed(nodes):
        at, ends = node.number, [middles[child] for child in node.children] or [0.0]
        wanted = (ends[0] + ends[-1]) / 2 if is_small else ends[0]
        half = heights[at] / 2
        middles[at] = min(max(wanted, tops[at] + half), tops[at] + bands[at] - half)
    columns = _columns(nodes, boxes, labels)
    return [columns[node.depth]._replace(middle=middles[node.number]) for node in nodes]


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


def shortened(text: str, size: float, width: float) -> str:
    """Text that fits, with an ellipsis for its middle: long names often differ at their ends."""
    keep = min(len(text), int(width))
    while keep > 2 and width_of(fitted := _elided(text, keep), size) > width:
        keep = min(keep - 1, int(keep * width / width_of(fitted, size)) + 1)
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
