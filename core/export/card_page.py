"""A scorecard as one printable HTML page, which needs no other file and runs nothing."""

from collections.abc import Iterable
from html import escape

from whytree.core.export import wording
from whytree.core.export.card import Card, ShownTable, card_of
from whytree.core.model.model import Model

_MOST_LINES_IN_TWO_COLUMNS = 70

_STYLE = """
@page { margin: 12mm; }
body { max-width: 190mm; margin: 8mm auto; color: #16202e; font: 9pt/1.3 system-ui, sans-serif; }
h1 { margin: 0; font-size: 17pt; }
p { margin: 0.4em 0; }
header { margin-bottom: 1em; padding-bottom: 0.4em; border-bottom: 2px solid; }
main { columns: 2; column-gap: 8mm; }
main.dense { columns: 3; column-gap: 5mm; font-size: 8pt; }
table { width: 100%; margin-bottom: 0.9em; border-collapse: collapse; break-inside: avoid; }
th, td { padding: 0.15em 0.3em; border-bottom: 1px solid #dfe4eb; text-align: left; }
th, td { overflow-wrap: anywhere; vertical-align: top; }
thead th { border-color: #16202e; }
tr > :not(:first-child) { text-align: right; font-variant-numeric: tabular-nums; }
main tr > :not(:first-child) { width: 1%; white-space: nowrap; }
td:not(:first-child) { font-weight: 600; }
td div { margin-left: 1.2em; }
footer { margin-top: 0.8em; padding-top: 0.4em; border-top: 2px solid; break-inside: avoid; }
i, .note { color: #586476; font-style: normal; font-weight: 400; }
.note { font-size: 7.5pt; overflow-wrap: anywhere; }
@media print { body { margin: 0 auto; } }
"""


def card_html(model: Model) -> str:
    card = card_of(model)
    is_dense = sum(len(table.lines) + 2 for table in card.tables) > _MOST_LINES_IN_TWO_COLUMNS
    title = _text(f"Scorecard for {model.target}")
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>",
        f"<header><h1>{title}</h1><p>{_text(card.scale)}</p></header>",
        '<main class="dense">' if is_dense else "<main>",
        _table(_heads(card, "Base"), [["every row", *card.base]]),
        *(_card_table(card, table) for table in card.tables),
        "</main>\n<footer>",
        _across("Total", "Decision", card.decisions),
        _across("Total", f"Chance that {model.target} is {card.chance_of}", card.marks),
        *(f'<p class="note">{_text(note)}</p>' for note in (*card.notes, card.headline)),
        "</footer>\n</html>",
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _card_table(card: Card, table: ShownTable) -> str:
    rows = [
        ["<div>" * n.depth + _text(n.text) + "</div>" * n.depth, *n.points] for n in table.lines
    ]
    return _table(_heads(card, table.title), rows)


def _heads(card: Card, title: str) -> list[str]:
    return [_text(title), *(f"<i>{_text(name)}</i>" for name in card.columns)]


def _across(upper: str, lower: str, pairs: list[tuple[str, str]]) -> str:
    heads, cells = (list(map(_text, row)) for row in zip((upper, lower), *pairs, strict=True))
    return _table(heads, [cells]) if pairs else ""


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Of cells that are already markup."""
    head = "".join(f"<th>{cell}</th>" for cell in heads)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return f"<table>\n<thead><tr>{head}</tr></thead>\n{body}</table>"


def _text(text: str) -> str:
    return escape(wording.left_to_right(wording.printable(text)))
