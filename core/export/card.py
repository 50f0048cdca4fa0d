"""A scorecard in words and figures: what its text, its page and the console all show."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import orjson

from whytree.core.data.features import text_of, value_text
from whytree.core.explain.figures import figure, rows_text
from whytree.core.export import wording
from whytree.core.model.answer import amount_text, entries_of
from whytree.core.model.bins import Bins
from whytree.core.model.card_tables import CardTable, Line, card_tables
from whytree.core.model.conditions import condition_of, joined
from whytree.core.model.model import Model
from whytree.core.model.regions import Span, clauses, regions
from whytree.core.model.score_ranges import decision_ranges, range_texts
from whytree.core.model.scorecard import OddsScale, UnitScale

_MOST_MARKS = 9


class ShownLine(NamedTuple):
    text: str
    points: list[str]
    """For each of the card's `columns`. Blank for a line that leads to those under it."""
    depth: int = 0
    is_lit: bool = False


class ShownTable(NamedTuple):
    title: str
    lines: list[ShownLine]
    values: str = ""
    """The row's own, if there is a row."""


class Card(NamedTuple):
    headline: str
    columns: list[str]
    """One, or else a class each."""
    base: list[str]
    tables: list[ShownTable]
    total: list[str]
    """Empty unless there is a row."""
    scale: str
    """What a total means."""
    chance_of: str
    marks: list[tuple[str, str]]
    """Some round totals, each with the probability of the class `chance_of`."""
    decisions: list[tuple[str, str]]
    """Totals in words, each with its decision."""
    notes: list[str]


def card_of(model: Model, points: Mapping[str, Any] | None = None) -> Card:
    """With an answer's `points`, the lines that its row took are lit."""
    card, names = model.scorecard, [text_of(label) for label in model.classes or ()]
    unit, tables = model.scorecard.unit, card_tables(model.schema, model.trees)
    rows = [entry.values for entry in entries_of(points)] if points else [{}] * len(tables)
    shown = [_shown(model, table, values) for table, values in zip(tables, rows, strict=True)]
    totals = (points.get("totals") or {"": points["total"]}).values() if points else ()
    size = f"{rows_text(card.splits, 'split')} in {rows_text(len(tables), 'table')}"
    trained = rows_text(card.grown[0].samples[0], "training row")
    return Card(
        f"{model.target}: a scorecard of {size}, {trained}",
        names if card.base[1:] else ["Amount" if unit else "Points"],
        [amount_text(base, unit) for base in card.base],
        shown,
        [amount_text(each, unit) for each in totals],
        _scale(model, names),
        *_marks(model, names),
        _decisions(model),
        _notes(model),
    )


def card_text(model: Model) -> str:
    card = card_of(model)
    heads = card.columns if card.columns[1:] else []
    cells = [*heads, *card.base, *(p for t in card.tables for line in t.lines for p in line.points)]
    width = max(map(len, cells))

    def row(points: list[str], text: str) -> str:
        return f"  {'  '.join(each.rjust(width) for each in points)}  {text}".rstrip()

    lines = [card.headline, "", *[row(heads, "")] * bool(heads), row(card.base, "base")]
    for table in card.tables:
        lines += [table.title, *(row(n.points, "  " * n.depth + n.text) for n in table.lines)]
    lines += ["", card.scale, *(f"  {totals}: {decision}" for totals, decision in card.decisions)]
    return wording.page([*lines, *card.notes])


def card_document(model: Model) -> dict[str, Any]:
    """Each list of points has an entry for each total: one, or else one for each class."""
    card, policy = model.scorecard, model.effective_policy
    scale: dict[str, Any] = {"unit": model.scorecard.unit}
    if isinstance(card.scale, OddsScale):
        at = card.scale.of_class
        scale = card.scale._asdict() | {
            "of_class": None if at is None else (model.classes or ())[at]
        }
    ranges = [] if card.base[1:] else decision_ranges(card, policy, model.classes)
    return {
        "target": model.target,
        "classes": None if model.classes is None else list(model.classes),
        "splits": card.splits,
        "scale": scale,
        "base": list(card.base),
        "tables": [
            {"features": features, "trees": trees, "lines": list(map(_line_document, lines))}
            for features, trees, lines in card_tables(model.schema, model.trees)
        ],
        "decisions": [{"low": r.low, "high": r.high, "decision": r.answer} for r in ranges] or None,
        "on_fallback": policy.on_fallback,
        "bounds": {bound.feature: [bound.low, bound.high] for bound in model.bounds},
        **policy.model_dump(mode="json", include={"rules", "valid"}, exclude_defaults=True),
    }


def card_json(model: Model) -> str:
    return orjson.dumps(card_document(model), option=orjson.OPT_INDENT_2).decode() + "\n"


def sentences_of(model: Model) -> list[str]:
    """Each line as a sentence that does not depend on the order of the card."""
    unit, card = model.scorecard.unit, model.scorecard

    def amounts(points: Any, signed: bool) -> str:
        return ", ".join(amount_text(each, unit, signed) for each in points)

    return [f"start from {amounts(card.base, False)}"] + [
        f"if {' and '.join(sorted(clauses(region))) or 'true'} then {amounts(points, True)}"
        for table in card_tables(model.schema, model.trees)
        for region, points in table.lines
    ]


def _line_document(line: Line) -> dict[str, Any]:
    return {"conditions": [span.document() for span in line.region.values()], "points": line.points}


def _shown(model: Model, table: CardTable, values: Mapping[str, Any]) -> ShownTable:
    """A row that fits no line gets one of its own, so that the lit lines still add up."""
    card, lines = model.scorecard, []
    labelled = _branches(model, table) if table.features[1:] else _bins(table)
    for line, text, depth in labelled:
        points = [amount_text(each, card.unit, True) for each in line.points]
        lines.append(ShownLine(text, points or [""] * len(card.base), depth, line.holds(values)))
    if values and not any(line.holds(values) for line in table.lines):
        bins = Bins(model.schema, [model.trees[at] for at in table.trees])
        turns = bins.turns(list(map(values.get, model.schema.positions)))
        ends = [tree.points[tree.end(turns & tree.mask)] for tree in bins.trees]
        points = [amount_text(sum(own), card.unit, True) for own in zip(*ends, strict=True)]
        lines.append(ShownLine("no line fits: a fallback", points, 0, True))
    facts = (f"{name} {value_text(value)}" for name, value in values.items())
    told = ", ".join(facts if table.features[1:] else map(value_text, values.values()))
    return ShownTable(joined(table.features or ["Every row"]), lines, told)


def _bins(table: CardTable) -> Iterator[tuple[Line, str, int]]:
    for line in table.lines:
        yield line, next(map(_values_text, line.region.values()), "always"), 0


def _branches(model: Model, table: CardTable) -> Iterator[tuple[Line, str, int]]:
    """Each node of the table's one tree, with its condition and its indent."""
    tree = model.trees[table.trees[0]]
    for node, region in islice(regions(model.schema, tree), 1, None):
        points = [] if tree.child_count[node] else list(map(int, tree.value[node]))
        text = condition_of(model.schema, tree, node).text
        yield Line(region, points), text, len(tree.lineage(node)) - 2


def _values_text(span: Span) -> str:
    """A bin, under a heading that names its feature."""
    if not span.present:
        return "missing"
    if span.categories or span.excluded:
        listed = joined(map(value_text, span.categories or span.excluded), "or")
        return listed if span.categories else f"any value but {listed}"
    over = "after" if isinstance(span.above, str) else "over"
    limits = ((over, span.above), ("up to", span.up_to))
    return ", ".join(f"{w} {text_of(at)}" for w, at in limits if at is not None) or "any value"


def _scale(model: Model, names: list[str]) -> str:
    scale, add = model.scorecard.scale, "To the base, add the one line of each table that fits."
    if isinstance(scale, UnitScale):
        return f"{add} The total is the estimate of {model.target}."
    if scale.of_class is None:
        return (
            f"{add} The class with the highest total is predicted, and a lead of "
            f"{scale.to_double} points makes one class twice as likely as another."
        )
    return (
        f"{add} At {scale.points} points the odds that {model.target} is {names[scale.of_class]} "
        f"are {text_of(scale.odds)} to 1, and each {scale.to_double} more doubles them."
    )


def _marks(model: Model, names: list[str]) -> tuple[str, list[tuple[str, str]]]:
    """Within the card's reach, and no further from even odds than 256 to 1."""
    card, scale = model.scorecard, model.scorecard.scale
    if not isinstance(scale, OddsScale) or scale.of_class is None:
        return "", []
    adverse = model.effective_policy.adverse_position(model.classes)
    adverse = 1 - scale.of_class if adverse is None else adverse
    lowest, highest = card.reach
    doublings = range(
        math.ceil((lowest - scale.points) / scale.to_double),
        (highest - scale.points) // scale.to_double + 1,
    )
    totals = [scale.points + scale.to_double * each for each in doublings]
    totals = [total for total in totals if abs(total - scale.even) <= 8 * scale.to_double]
    totals = totals[:: len(totals) // (_MOST_MARKS + 1) + 1]
    shares = scale.values(np.array(totals, float)[:, None])[:, adverse].tolist()
    marks = zip(totals, shares, strict=True)
    return names[adverse], [
        (str(total), f"{figure(100 * share, 2 + (share > 0.9))}%") for total, share in marks
    ]


def _decisions(model: Model) -> list[tuple[str, str]]:
    card, policy = model.scorecard, model.effective_policy
    if not card.base[1:]:
        ranges = range_texts(decision_ranges(card, policy, model.classes), model.scorecard.unit)
        return [(text, each.answer) for each, text in ranges if each.answer is not None]
    chance = f"a probability of {' or '.join(policy.adverse_names)}"
    return [
        (
            "above that" if band.up_to is None else f"{chance} up to {text_of(band.up_to)}",
            band.decision,
        )
        for band in policy.bands or ()
    ]


def _notes(model: Model) -> list[str]:
    policy = model.effective_policy
    notes = [*wording.policy_notes(model), *wording.feature_notes(model)]
    if policy.costs and model.scorecard.base[1:]:
        notes.append(
            "The decision is the one whose expected cost is lowest, by the policy's costs."
        )
    outside = "; ".join(f"{bound.feature} {bound.text}" for bound in model.bounds)
    fallback = f"A value that fits no line is a fallback, with the decision {policy.on_fallback}."
    return [*notes, fallback, *[f"So is one outside these ranges: {outside}."] * bool(outside)]
