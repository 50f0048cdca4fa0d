"""A tree in Graphviz's DOT language."""

from collections.abc import Iterable

from whytree.core.export import wording
from whytree.core.export.nodes import read_nodes
from whytree.core.model.model import Model

# In a label Graphviz reads backslash codes and HTML entities, as well as the closing quote.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_LONGEST_STRING = 2000
"""Graphviz refuses a string of over 16 kB, but joins shorter ones with +."""


def to_dot(model: Model) -> str:
    caption = _label([wording.headline(model), *wording.footnotes(model)])
    lines = [
        f'graph [rankdir=LR, fontname="Helvetica", label={caption}];',
        'node [shape=box, style=rounded, fontname="Helvetica"];',
        'edge [fontname="Helvetica"];',
    ]
    for node in read_nodes(model):
        label = _label([f"node {node.number}", wording.answer(model, node), wording.evidence(node)])
        style = "" if node.children else ', style="rounded,bold"'
        lines.append(f"{node.number} [label={label}{style}];")
        if node.condition:
            lines.append(f"{node.parent} -> {node.number} [label={_label([node.condition.text])}];")
    return "digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _label(lines: Iterable[str]) -> str:
    text = "\n".join(wording.left_to_right(wording.printable(line)) for line in lines)
    pieces = (text[at : at + _LONGEST_STRING] for at in range(0, len(text), _LONGEST_STRING))
    return " + ".join(
        '"' + piece.translate(_ESCAPES).replace("\n", "\\n") + '"' for piece in pieces
    )
