"""The parts of an answer. Each is a dict, ready for JSON, whose keys are also attributes."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import orjson

from whytree.core.data.features import Clean, Label, text_of, value_text
from whytree.core.notices import AttrDict, Notice

Operator = Literal["<=", ">", "in", "not in", "missing", "present", "unseen"]
Direction = Literal["high", "low", "category", "missing"]

MOST_LISTED = 20
"""An answer lists so many categories, blended leaves or warnings of a kind, and counts the rest."""
MOST_REASONS = 4
MOST_CACHED_STEPS = 100
"""Longer paths are not cached: in a chain-shaped tree, they would take its size squared."""
SLOT = orjson.Fragment(b"\0")  # JSON never holds a NUL
"""Stands for what differs from row to row, in a part of an answer that is serialised once."""


class Step(AttrDict):
    """One question of a path, as it was answered: a statement that is true of the row."""

    __slots__ = ()
    node: int
    feature: str
    operator: Operator
    operand: Label | list[Label] | None
    or_missing: bool
    value: Clean
    text: str
    others: int
    """Only for a long list of categories: how many `operand` leaves out."""


class Leaf(AttrDict):
    """The training rows of the node where a row ended, before any weighting or shrinkage."""

    __slots__ = ()
    node: int
    samples: float
    counts: dict[str, float]
    observed_interval: list[float]
    """The 95% Wilson interval of the predicted class's share of `counts`."""
    mean: float
    spread: float
    """With `mean`, in place of counts for a regression: the targets' standard deviation."""


class Item(AttrDict):
    """What one tree of a scorecard adds, and why."""

    __slots__ = ()
    tree: int
    points: int
    path: list[Step]


class Points(AttrDict):
    """A scorecard's sum: `base` plus the points of `["items"]` is `total`."""

    __slots__ = ()
    base: int
    total: int
    tables: list[list[int]]
    """The trees that each table of the printed card stands for."""
    of_class: str
    """The class that more points make likelier."""
    totals: dict[str, int]
    """Only for more than two classes: each one's total."""
    unit: float
    """In place of `of_class` for a regression: the prediction is `total` times this."""


class Reason(AttrDict):
    """A fact about the row that counted against it, or the rule that decided."""

    __slots__ = ()
    feature: str | None
    """None only where no row could have done better."""
    code: str | None
    text: str
    effect: float
    missing: bool
    value: Clean
    direction: Direction | None
    against_trend: bool
    """Only where no ordinary reason exists: the fact counted only together with the others."""


class Decision(AttrDict):
    """An answer, with all that explains it.

    A C4.5 answer that mixes leaves adds `blend`, and `blend_rest` if they are too many to list.
    An ensemble's has `contributions` and a scorecard's `points`, in place of a path and a leaf.
    """

    __slots__ = ()
    prediction: Label
    probabilities: dict[str, float] | None
    decision: str | None
    rule: str | None
    """The name of the rule that decided."""
    path: list[Step]
    leaf: Leaf
    fallback: bool
    reasons: list[Reason]
    warnings: list[Notice]

    def __str__(self) -> str:
        return describe(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(describe(self))


class Entry(NamedTuple):
    """What a row takes from one table of a scorecard."""

    points: int
    steps: list[Mapping[str, Any]]

    @property
    def values(self) -> dict[str, Clean]:
        return {step["feature"]: step["value"] for step in self.steps}

    @property
    def facts(self) -> str:
        facts = (f"{name} is {value_text(own)}" for name, own in self.values.items())
        return " and ".join(facts) or "every row"


def entries_of(points: Mapping[str, Any]) -> list[Entry]:
    """From `Points` or its JSON form, in the order of the card."""
    tables = ([points["items"][tree] for tree in trees] for trees in points["tables"])
    return [
        Entry(sum(item["points"] for item in own), [step for item in own for step in item["path"]])
        for own in tables
    ]


def amount_text(points: int, unit: float | None, signed: bool = False) -> str:
    """Points as a card shows them: for a regression, in the target's units."""
    text = text_of(float(points * Decimal(repr(unit)))) if unit else str(points)
    return f"+{text}" if signed and points > 0 else text


def path_text(answer: Mapping[str, Any]) -> str:
    """An answer's path on one line, or a scorecard's sum."""
    if not (points := answer.get("points")):
        return "; ".join([step["text"] for step in answer["path"] or ()])
    unit = points.get("unit")
    parts = [
        f"{e.facts} ({amount_text(e.points, unit, True)})" for e in entries_of(points) if e.points
    ]
    return "; ".join([f"base ({amount_text(points['base'], unit)})", *parts])


def reasons_text(answer: Mapping[str, Any]) -> str:
    """An answer's reasons on one line, each after its code if it has one."""
    reasons = answer["reasons"] or ()
    return "; ".join([f"{r['code']} {r['text']}" if r["code"] else r["text"] for r in reasons])


def template_of(part: Mapping[str, Any]) -> bytes:
    """JSON in which each `SLOT` is a `%b`."""
    return orjson.dumps(part).replace(b"%", b"%%").replace(b"\0", b"%b")


def category_step(blank: Step, value: Any) -> Step:
    """A step on categories, filled in for one value. A long list shows only that value."""
    step = Step(blank, operand=blank["operand"].copy(), value=value)
    if "others" in step and step["operator"] == "in" and value is not None:
        others, missing = step["others"] - 1, " or missing" if step["or_missing"] else ""
        text = f"{step['feature']} is {value_text(value)} or one of {others:,} others{missing}"
        step.update(operand=[value], text=text, others=others)
    return step


def describe(answer: Mapping[str, Any]) -> str:
    """A few lines for a person to read, from a `Decision` or its JSON form."""
    headline = prediction = text_of(answer["prediction"])
    if shares := answer.get("probabilities"):
        headline = f"{prediction} (probability {shares[prediction]:.3f})"
    if answer["decision"] not in (None, prediction):
        headline = f"{answer['decision']}: predicts {headline}"
    if rule := answer.get("rule"):
        headline += f"; the rule {rule} decided"
    lines = [headline]
    for number, step in enumerate(answer["path"], 1):
        lines.append(f"  {number}. {step['text']}  [{value_text(step['value'])}]")
    if answer["leaf"]:
        lines.append(f"  ends at {_leaf_text(answer['leaf'])}")
    for leaf in answer.get("blend") or ():
        lines.append(f"  blends {leaf['weight']:.3g} of {_leaf_text(leaf)}")
    if rest := answer.get("blend_rest"):
        lines.append(f"  blends {rest['weight']:.3g} of {rest['leaves']:,} lighter leaves")
    if answer.get("contributions"):
        lines += _contribution_lines(answer)
    if points := answer.get("points"):
        lines += _points_lines(points)
    lines += [f"  reason: {item['text']} ({item['effect']:+.3g})" for item in answer["reasons"]]
    lines += [f"  warning: {item['message']}" for item in answer["warnings"]]
    return "\n".join(lines)


def _leaf_text(leaf: Mapping[str, Any]) -> str:
    if counts := leaf.get("counts"):
        held = ", ".join(f"{count:.10g} {name}" for name, count in counts.items() if count)
    else:
        held = f"mean {leaf['mean']:.6g}, spread {leaf['spread']:.3g}"
    return f"node {leaf['node']}: {leaf['samples']:.10g} training rows, {held}"


def _points_lines(points: Mapping[str, Any]) -> list[str]:
    unit, whose = points.get("unit"), f" for {points['of_class']}" if points.get("totals") else ""
    sums = [(amount_text(points["base"], unit), "base")]
    entries = entries_of(points)
    sums += [(amount_text(e.points, unit, True), e.facts) for e in entries if e.points]
    if idle := sum(not entry.points for entry in entries):
        sums.append(("0", f"from {idle} of the {len(entries)} tables"))
    sums.append((amount_text(points["total"], unit), "in all" if unit else f"points{whose}"))
    width = max(len(amount) for amount, _ in sums)
    return [f"  {amount:>{width}}  {text}" for amount, text in sums]


def measure_of(answer: Mapping[str, Any]) -> str:
    """What an ensemble's contributions add up to, such as "log odds of bad"."""
    contributions = answer["contributions"]
    scale, of_class = contributions["scale"].replace("_", " "), contributions.get("of_class")
    if scale == "log odds" and len(answer.get("probabilities") or ()) > 2:
        scale = "raw score"  # the softmax's input, which means nothing without the other classes'
    return scale if of_class is None else f"{scale} of {text_of(of_class)}"


def _contribution_lines(answer: Mapping[str, Any]) -> list[str]:
    contributions, measure = answer["contributions"], measure_of(answer)
    lines = [f"  {measure}: from {contributions['base']:.4g} to {contributions['score']:.4g}"]
    for item in sorted(contributions["features"], key=lambda item: -abs(item["effect"])):
        lines.append(f"  {item['effect']:+.3g} {item['feature']}  [{value_text(item['value'])}]")
    if rest := contributions.get("rest"):
        lines.append(f"  {rest['effect']:+.3g} from {rest['features']:,} other features")
    return lines
