"""The parts of an answer. Each is a dict, ready for JSON, whose keys are also attributes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, Self

import orjson

from whytree.core.data.features import Clean, Label, text_of, value_text

Operator = Literal["<=", ">", "in", "missing", "present", "unseen"]

MOST_LISTED = 20
"""An answer lists so many categories, blended leaves or warnings of a kind, and counts the rest."""


class Record(dict[str, Any]):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def to_dict(self) -> dict[str, Any]:
        """A deep copy made of plain dicts and lists."""
        return dict(orjson.loads(orjson.dumps(self)))


class Notice(Record):
    """A warning on an answer, or a remark on a training table."""

    __slots__ = ()
    code: str
    feature: str | None
    message: str

    @classmethod
    def of(cls, code: str, feature: str | None, message: str) -> Self:
        return cls(code=code, feature=feature, message=message)


class Step(Record):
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


class Leaf(Record):
    """The training rows of the node where a walk ended, before any weighting or shrinkage."""

    __slots__ = ()
    node: int
    samples: float
    counts: dict[str, float]
    observed_interval: list[float]
    """The 95% Wilson interval of the predicted class's share of `counts`."""
    mean: float
    spread: float
    """With `mean`, in place of counts for a regression: the targets' standard deviation."""


class Reason(Record):
    """A feature that moved the answer toward the adverse outcome, and by how much."""

    __slots__ = ()
    feature: str
    code: str | None
    text: str
    effect: float
    missing: bool


class Decision(Record):
    """An answer, with all that explains it.

    A C4.5 answer that mixes leaves adds `blend`, and `blend_rest` if they are too many to list.
    An ensemble's has `contributions`, and neither a path nor a leaf.
    """

    __slots__ = ()
    prediction: Label
    probabilities: dict[str, float] | None
    decision: str | None
    path: list[Step]
    leaf: Leaf
    fallback: bool
    reasons: list[Reason]
    warnings: list[Notice]

    def __str__(self) -> str:
        return describe(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(describe(self))


def condensed(warnings: list[Notice]) -> list[Notice]:
    """Each warning once, and at most `MOST_LISTED` with one code."""
    counts: Counter[str] = Counter()
    kept = []
    for (code, _), warning in {(item["code"], item["feature"]): item for item in warnings}.items():
        counts[code] += 1
        if counts[code] <= MOST_LISTED:
            kept.append(warning)
    return kept + [
        Notice.of(code, None, f"There are {count - MOST_LISTED:,} more warnings of {code}.")
        for code, count in counts.items()
        if count > MOST_LISTED
    ]


def describe(answer: Mapping[str, Any]) -> str:
    """A few lines for a person to read, from a `Decision` or its JSON form."""
    headline = prediction = text_of(answer["prediction"])
    if shares := answer.get("probabilities"):
        headline = f"{prediction} (probability {shares[prediction]:.3f})"
    if answer["decision"] not in (None, prediction):
        headline = f"{answer['decision']}: predicts {headline}"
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
