"""A decision in a few plain sentences."""

from collections.abc import Mapping
from typing import Any

from whytree.core.data.features import text_of, value_text
from whytree.core.explain.figures import count, figure, rows_text
from whytree.core.model.answer import MOST_LISTED, MOST_REASONS, measure_of
from whytree.core.model.conditions import Condition, joined
from whytree.core.model.model import Model
from whytree.core.model.regions import Span, merged

Answer = Mapping[str, Any]

_FALLBACK_CAUSES = {
    "fallback": "The model had no branch for this row's {}",
    "out_of_bounds": "This row's {} was implausible",
}
_UNREPORTED_WARNINGS = ("fallback", "unknown_key")


def account(model: Model, decision: Answer) -> str:
    """What was decided and why, from a `Decision` or its JSON form and the model that gave it."""
    sentences = [
        _outcome(model, decision),
        _rule(model, decision),
        _path(decision) if decision["leaf"] else _contributions(decision["contributions"]),
        _support(model, decision) if decision["leaf"] else "",
        _reasons(decision),
        *(
            item["message"]
            for item in decision["warnings"]
            if item["code"] not in _UNREPORTED_WARNINGS
        ),
    ]
    return " ".join(filter(None, sentences))


def _outcome(model: Model, answer: Answer) -> str:
    decided = f"The decision was {answer['decision']}. " if answer["decision"] else ""
    if not (shares := answer["probabilities"]):
        predicted = figure(answer["prediction"], 6, model.policy)
    else:
        name = text_of(answer["prediction"])
        predicted = f"{name}, with probability {figure(shares[name], 3, model.policy)}"
    return f"{decided}The model predicted that {model.target} is {predicted}."


def _rule(model: Model, answer: Answer) -> str:
    """How the prediction became the decision."""
    policy, decision, shares = model.effective_policy, answer["decision"], answer["probabilities"]
    if answer["fallback"]:
        first = next(item for item in answer["warnings"] if item["code"] in _FALLBACK_CAUSES)
        cause = _FALLBACK_CAUSES[first["code"]].format(first["feature"])
        return (
            f"{cause}, so that prediction is a fallback, "
            f"and every fallback gets the decision {decision}."
        )
    if policy.costs:
        choices, costs = policy.cost_matrix(list(shares))
        expected = zip(choices, (list(shares.values()) @ costs).tolist(), strict=True)
        listed = joined(f"{figure(cost, 4)} for {choice}" for choice, cost in expected)
        tie = f", and a tie gets {decision}" if decision == policy.on_fallback else ""
        return f"The expected cost was {listed}; the lowest wins{tie}."
    if not policy.bands:
        return ""
    subject, value = "That", answer["prediction"]
    if shares:
        value = shares[adverse := text_of(policy.adverse_class)]
        subject = f"The probability of {adverse}, {figure(value, 3, policy)},"
    at = next(at for at, band in enumerate(policy.bands) if value <= band.top)
    limits = Span("", policy.bands[at - 1].up_to if at else None, policy.bands[at].up_to)
    return f"{subject} is in the policy's band for {decision}: {_bounds(limits) or 'any value'}."


def _path(answer: Answer) -> str:
    """The path's steps, merged by feature, each with the row's value."""
    values = {step["feature"]: step["value"] for step in answer["path"]}
    taken = (step for step in answer["path"] if step["operator"] != "unseen")
    region = merged(Span.of(Condition(*map(step.get, Condition._fields))) for step in taken)
    facts = []
    for name, value in values.items():
        bounds = "" if value is None or name not in region else _bounds(region[name])
        shown = value_text(value)
        facts.append(f"{name} was {shown} ({bounds})" if bounds else f"{name} was {shown}")
    if len(facts) > MOST_LISTED + 1:
        facts[MOST_LISTED:] = [f"{len(facts) - MOST_LISTED:,} more facts, which the path lists"]
    return f"The tree found that {joined(facts)}." if facts else "The tree asks no questions."


def _contributions(contributions: Answer) -> str:
    """What moved an ensemble's score most."""
    base, score = figure(contributions["base"], 4), figure(contributions["score"], 4)
    moved = f"Together, the trees took the {measure_of(contributions)} from {base} to {score}."
    largest = sorted(contributions["features"], key=lambda item: -abs(item["effect"]))
    facts = [
        f"{item['feature']} was {value_text(item['value'])} ({item['effect']:+.3g})"
        for item in largest[:MOST_REASONS]
        if item["effect"]
    ]
    return f"{moved} What moved it most: {joined(facts)}." if facts else moved


def _bounds(span: Span) -> str:
    is_date = isinstance(span.above, str) or isinstance(span.up_to, str)
    words = ("after", "no later than") if is_date else ("above", "at most")
    limits = zip(words, (span.above, span.up_to), strict=True)
    return " and ".join(f"{word} {text_of(limit)}" for word, limit in limits if limit is not None)


def _support(model: Model, answer: Answer) -> str:
    leaf = answer["leaf"]
    rows = rows_text(leaf["samples"], "training row")
    if blend := answer.get("blend"):
        groups = len(blend) + answer.get("blend_rest", {}).get("leaves", 0)
        return f"For want of that value, it blended {groups:,} groups made from {rows}."
    if model.classes is None:
        mean, spread = figure(leaf["mean"], 4), figure(leaf["spread"], 3)
        return f"The {rows} that came the same way had a mean of {mean} and a spread of {spread}."
    name = text_of(answer["prediction"])
    hits = leaf["counts"][name]
    verb = "was" if hits == 1 else "were"
    return f"Of the {rows} that came the same way, {count(hits)} {verb} {name}."


def _reasons(answer: Answer) -> str:
    texts = []
    for reason in answer["reasons"]:
        notes = [note for note in (reason["code"], reason["missing"] and "not given") if note]
        texts.append(f"{reason['text']} ({', '.join(notes)})" if notes else reason["text"])
    return f"What counted against it, most first: {'; '.join(texts)}." if texts else ""
