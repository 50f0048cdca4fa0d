"""A tree drawn as SVG, with no script, style sheet or outside resource.

Each node is a group with a `data-node` attribute, and a tooltip that says in full what the drawing
had to shorten. A class is told by its count in words and by a pattern, as well as by its colour.
"""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from whytree.core.data.features import text_of, value_text
from whytree.core.explain.figures import rows_text
from whytree.core.export import wording
from whytree.core.export.layout import (
    PADDING,
    STUB,
    Place,
    Size,
    arrange,
    fitted,
    height_of,
    width_of,
    wrapped,
)
from whytree.core.export.nodes import Node, read_nodes
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model

_INK, _MUTED, _LINE, _FAINT = "#1c2430", "#56606e", "#8a94a3", "#e3e7ed"
# Okabe and Ito's colours, which stay apart under colour blindness. Seven colours and six patterns
# make 42 fills before one repeats.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5b6472")
_PATTERNS = ("", "M0 6L6 0", "M3 0V6", "M0 0L6 6", "M0 3H6", "M2 3H4")
_SMALL, _BODY, _LEADING, _BAR, _MARGIN = 11, 12, 15, 8, 20
_LABEL_WIDTH, _BOX_WIDTH, _LEAST_BOX_WIDTH = 185, 200, 120
_MOST_CATEGORIES, _MOST_COUNTS = 8, 3


class _Box(NamedTuple):
    """A node's words: a bold heading, and small lines under its bar."""

    heading: str
    lines: list[str]
    size: Size


def to_svg(model: Model) -> str:
    nodes = read_nodes(model)
    boxes = [_box(model, node) for node in nodes]
    labels = [label_lines(node.condition) if node.condition else [] for node in nodes]
    sizes = [label_size(lines) for lines in labels]
    places = arrange(nodes, [box.size for box in boxes], sizes)
    tree_width = max(places[-1].x + places[-1].width, 560)
    tree_height = height_of(places, [box.size for box in boxes], sizes)
    header, top = _header(model, min(tree_width, 900))
    means = model.values[:, 0].min(), model.values[:, 0].max()
    drawn = (
        f'<g data-node="{node.number}">'
        f"<title>Node {node.number}: {_escape(wording.summary(model, node))}</title>"
        f"{_branch(node, places, labels[node.number])}"
        f"{_node(node, places[node.number], boxes[node.number], means)}</g>"
        for node in nodes
    )
    width, height = round(tree_width + 2 * _MARGIN), round(top + tree_height + _MARGIN)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'fill="{_INK}" direction="ltr">',
        f"<title>{_escape(wording.headline(model))}</title>",
        f"<defs>{''.join(map(class_pattern, range(len(model.classes or ()))))}</defs>",
        _rectangle(0, 0, width, height, 'fill="#fff"'),
        *header,
        f'<g transform="translate({_MARGIN} {top})">',
        *drawn,
        "</g></svg>\n",
    ]
    return "\n".join(parts)


def _header(model: Model, width: float) -> tuple[list[str], float]:
    """The title, the key and the notes, and where they end."""
    title = fitted(wording.headline(model), 16, width)
    parts = [_text(_MARGIN, _MARGIN + 12, title, 15, 'font-weight="bold"')]
    x, y = 0.0, _MARGIN + 36
    for position, label in enumerate(model.classes or ()):
        name = fitted(text_of(label), _BODY, _BOX_WIDTH)
        if x and x + 28 + width_of(name, _BODY) > width:
            x, y = 0.0, y + 20
        parts.append(_rectangle(_MARGIN + x, y - 10, 22, 12, _fill(position)))
        parts.append(_text(_MARGIN + x + 28, y, name, _BODY))
        x += 44 + width_of(name, _BODY)
    y += 6 if model.classes else -_LEADING
    key = "A bar shows the classes of a node's training rows."
    if model.classes is None:
        key = "A bar places a node's value between the tree's lowest and highest."
    words = wording.printable(" ".join([key, *wording.footnotes(model)])).split(" ")
    for line in wrapped([fitted(word, _SMALL, width) for word in words], _SMALL, width):
        y += _LEADING
        parts.append(_text(_MARGIN, y, line, _SMALL, f'fill="{_MUTED}"'))
    return parts, y + 16


def _box(model: Model, node: Node) -> _Box:
    heading = fitted(wording.prediction(model, node), 14, _BOX_WIDTH - 40)
    facts = [rows_text(node.support.samples) + ":", *_listed(_mix(node))]
    lines = wrapped([fitted(fact, _SMALL, _BOX_WIDTH) for fact in facts], _SMALL, _BOX_WIDTH)
    if not node.children and node.probabilities:
        event, _, share = wording.probability(model, node).rpartition(" = ")
        lines.append(f"{fitted(event, _SMALL, _BOX_WIDTH - 50)} = {share}")
    if decision := wording.own_decision(model, node):
        lines.append(fitted(f"Decision: {decision}", _SMALL, _BOX_WIDTH))
    top_line = width_of(heading, 14) + width_of(f"  #{node.number}", _SMALL)
    width = max(_LEAST_BOX_WIDTH, top_line, _widest(lines, _SMALL)) + 2 * PADDING
    return _Box(heading, lines, Size(round(width), 40 + len(lines) * _LEADING))


def _mix(node: Node) -> list[str]:
    """The mix of a node's rows, or its commonest classes if it holds many."""
    if len(mix := wording.mix(node)) <= _MOST_COUNTS + 1:
        return mix
    ranked = sorted(node.support.counts.items(), key=lambda item: -item[1])
    others = sum(rows for _, rows in ranked[_MOST_COUNTS:])
    return [wording.tally(*item) for item in (*ranked[:_MOST_COUNTS], ("others", others))]


def label_lines(condition: Condition, width: float = _LABEL_WIDTH) -> list[str]:
    """A condition in lines. Names and lists may be cut short; a threshold or "missing" never."""
    name, operator, operand, or_missing = condition
    words = fitted(name, _BODY, 2 * _LABEL_WIDTH).split(" ")
    pieces = [fitted(word, _BODY, _LABEL_WIDTH) for word in words]
    if isinstance(operand, list):
        listed = map(value_text, operand[:_MOST_CATEGORIES])
        names = [fitted(text, _BODY, _LABEL_WIDTH) for text in listed]
        if len(operand) > _MOST_CATEGORIES:
            names[-1] = f"{len(operand) - _MOST_CATEGORIES + 1} more"
        *others, last = names
        pieces.append("is")
        if operator == "not in":
            pieces += ["missing or"] * or_missing + ["other than"]
            or_missing = False
        pieces += [*_listed(others), f"or {last}" if others else last]
    else:
        pieces.append(f"is {operator}" if operand is None else f"{operator} {text_of(operand)}")
    return wrapped(pieces + ["or missing"] * or_missing, _BODY, width)


def label_size(lines: Sequence[str]) -> Size:
    return Size(_widest(lines, _BODY), 2 * _lines_above(lines) * _LEADING + 10)


def placed_label(end: Place, lines: Sequence[str]) -> list[tuple[float, float, str]]:
    """Each line of the label on the branch to `end`, after its x and y."""
    return [
        (end.branch_x + PADDING, end.middle + row * _LEADING + (-7 if row <= 0 else 0), line)
        for row, line in enumerate(lines, 1 - _lines_above(lines))
    ]


def _lines_above(lines: Sequence[str]) -> int:
    """A short label sits on its branch. A long one goes on below it."""
    return max(min(len(lines), 2), (len(lines) + 1) // 2)


def branch_route(start: Place, end: Place) -> str:
    """The path from a node to its child."""
    rise = end.middle - start.middle
    bend = min(abs(rise), 8)
    return (
        f"M{end.branch_x - STUB:.1f} {start.middle:.1f}h{STUB}"
        f"V{end.middle - (bend if rise > 0 else -bend):.1f}"
        f"Q{end.branch_x:.1f} {end.middle:.1f} {end.branch_x + bend:.1f} {end.middle:.1f}"
        f"H{end.x:.1f}"
    )


def _branch(node: Node, places: Sequence[Place], lines: Sequence[str]) -> str:
    if node.parent is None:
        return ""
    route = branch_route(places[node.parent], places[node.number])
    words = (_text(*line, _BODY) for line in placed_label(places[node.number], lines))
    return f'<path d="{route}" fill="none" stroke="{_LINE}" stroke-width="1.25"/>{"".join(words)}'


def _node(node: Node, place: Place, box: _Box, means: tuple[float, float]) -> str:
    top, left = place.middle - box.size.height / 2, place.x + PADDING
    inner = place.width - 2 * PADDING
    frame, heading = f'fill="#fff" stroke="{_INK}" stroke-width="1.25"', 'font-weight="bold"'
    if node.children:
        frame, heading = 'fill="#f5f7fa" stroke="#c3cad5"', f'fill="{_MUTED}"'
    number = f'text-anchor="end" fill="{_MUTED}"'
    parts = [
        _rectangle(place.x, top, place.width, box.size.height, f'rx="6" {frame}'),
        _text(left, top + 18, box.heading, 13, heading),
        _text(left + inner, top + 18, f"#{node.number}", 10, number),
        *_bar(node, left, top + 24, inner, means),
    ]
    for row, line in enumerate(box.lines):
        colour = _INK if line.startswith("Decision: ") else _MUTED
        parts.append(_text(left, top + 46 + row * _LEADING, line, _SMALL, f'fill="{colour}"'))
    return "".join(parts)


def _bar(node: Node, x: float, y: float, width: float, means: tuple[float, float]) -> Iterator[str]:
    if node.probabilities is None:
        low, high = means
        share = (float(node.prediction) - low) / (high - low) if high > low else 0.5
        yield _rectangle(x, y, width, _BAR, f'fill="{_FAINT}"')
        yield _rectangle(x, y, 2 + share * (width - 2), _BAR, f'fill="{_COLOURS[0]}"')
        return
    for position, rows in enumerate(node.support.counts.values()):
        if length := width * rows / node.support.samples:
            yield _rectangle(x, y, length, _BAR, _fill(position))
            x += length


def class_pattern(position: int) -> str:
    """The definition of the fill `url(#whytree-class-POSITION)`."""
    colour, strokes = _COLOURS[position % len(_COLOURS)], _PATTERNS[position % len(_PATTERNS)]
    marks = f'<path d="{strokes}" stroke="#fff" stroke-width="1.2"/>' if strokes else ""
    return (
        f'<pattern id="whytree-class-{position}" patternUnits="userSpaceOnUse" width="6" '
        f'height="6"><rect width="6" height="6" fill="{colour}"/>{marks}</pattern>'
    )


def _fill(position: int) -> str:
    return f'fill="url(#whytree-class-{position})"'


def _rectangle(x: float, y: float, width: float, height: float, attributes: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} {attributes}/>'


def _text(x: float, y: float, text: str, size: int, attributes: str = "") -> str:
    content = _escape(wording.left_to_right(text))
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" {attributes}>{content}</text>'


def _escape(text: str) -> str:
    return escape(wording.printable(text), quote=False)


def _listed(items: Sequence[str]) -> list[str]:
    return [f"{item}," for item in items[:-1]] + list(items[-1:])


def _widest(lines: Sequence[str], size: int) -> float:
    return max((width_of(line, size) for line in lines), default=0.0)
