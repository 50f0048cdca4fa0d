"""The parts of an answer. Each is a dict, ready for JSON, whose keys are also attributes."""

from collections.abc import Mapping
from typing import Any, Literal

from whytree.core.data.features import Clean, Label, text_of, value_text
from whytree.core.notices import AttrDict, Notice

Operator = Literal["<=", ">", "in", "not in", "missing", "present", "unseen"]
Direction = Literal["high", "low", "category", "missing"]

MOST_LISTED = 20
"""An answer lists so many categories, blended leaves or warnings of a kind, and counts the rest."""
MOST_REASONS = 4
MOST_CACHED_STEPS = 100
"""Longer paths are not cached: in a chain-shaped tree, they would take its size squared."""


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
    if contributions := answer.get("contributions"):
        lines += _contribution_lines(contributions)
    lines += [f"  reason: {item['text']} ({item['effect']:+.3g})" for item in answer["reasons"]]
    lines += [f"  warning: {item['message']}" for item in answer["warnings"]]
    return "\n".join(lines)


def _leaf_text(leaf: Mapping[str, Any]) -> str:
    if counts := leaf.get("counts"):
        held = ", ".join(f"{count:.10g} {name}" for name, count in counts.items() if count)
    else:
        held = f"mean {leaf['mean']:.6g}, spread {leaf['spread']:.3g}"
    return f"node {leaf['node']}: {leaf['samples']:.10g} training rows, {held}"


def measure_of(contributions: Mapping[str, Any]) -> str:
    """What an ensemble's contributions add up to, such as "log odds of bad"."""
    scale, of_class = contributions["scale"].replace("_", " "), contributions.get("of_class")
    return scale if of_class is None else f"{scale} of {text_of(of_class)}"


def _contribution_lines(contributions: Mapping[str, Any]) -> list[str]:
    measure = measure_of(contributions)
    lines = [f"  {measure}: from {contributions['base']:.4g} to {contributions['score']:.4g}"]
    for item in sorted(contributions["features"], key=lambda item: -abs(item["effect"])):
        lines.append(f"  {item['effect']:+.3g} {item['feature']}  [{value_text(item['value'])}]")
    if rest := contributions.get("rest"):
        lines.append(f"  {rest['effect']:+.3g} from {rest['features']:,} other features")
    return lines
