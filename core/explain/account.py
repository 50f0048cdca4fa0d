"""A decision in a few plain sentences: in full for a reviewer, and in short for the applicant."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whytree.core.data.features import text_of, value_text
from whytree.core.explain.figures import count, figure, rows_text, signed
from whytree.core.model.answer import MOST_LISTED, MOST_REASONS, amount_text, entries_of, measure_of
from whytree.core.model.conditions import Condition, joined
from whytree.core.model.model import Model
from whytree.core.model.reasons import NO_FACT
from whytree.core.model.regions import Span, merged
from whytree.core.model.score_ranges import decision_ranges, range_texts

Answer = Mapping[str, Any]

_FALLBACK_CAUSES = {
    "fallback": "The model had no branch for this row's {}",
    "out_of_bounds": "This row's {} was implausible",
    "undecided_rule": "A rule could not be checked against this row's {}",
}
_UNREPORTED_WARNINGS = ("fallback", "unknown_key")
_NOTICEABLE = 5e-4  # a smaller share of a figure does not show in three digits


def account(model: Model, decision: Answer) -> str:
    """What was decided and why, from a `Decision` or its JSON form and the model that gave it.

    A recorded decision's `overrides` are told too.
    """
    sentences = [
        _outcome(model, decision),
        _fallback(decision) if decision["fallback"] else _policy(model, decision),
        _workings(model, decision),
        _support(model, decision) if decision["leaf"] else "",
        _in_favour(model, decision)
        if _is_favourable(model, decision["decision"])
        else _against(decision),
        *(
            item["message"]
            for item in decision["warnings"]
            if item["code"] not in _UNREPORTED_WARNINGS
        ),
        *(
            f"Overridden to {each['decision']} by {each['actor']}: {_sentence(each['reason'])}"
            for each in decision.get("overrides") or ()
        ),
    ]
    return " ".join(filter(None, sentences))


def applicant_account(model: Model, decision: Answer) -> str:
    """The decision that stands, and its reasons. It has no probability, and names nothing else.

    A reviewer's name and note are for the record, so it only says that a person decided.
    """
    overrides = decision.get("overrides")
    standing = overrides[-1]["decision"] if overrides else decision["decision"]
    sentences = [f"The decision is {standing}."]
    if standing is None:
        sentences = [f"The estimate of {model.target} is {figure(decision['prediction'], 6)}."]
    if overrides:
        sentences.append("A person reviewed the case, and made this decision.")
    elif decision["fallback"]:
        sentences.append("The case could not be assessed automatically.")
    texts = list(dict.fromkeys(reason["text"].rstrip(".") for reason in decision["reasons"]))
    if texts and not any(_is_favourable(model, each) for each in (standing, decision["decision"])):
        lead = "The main reasons, most important first" if texts[1:] else "The main reason"
        if overrides:
            lead = "Before that review, this had counted against it"
        told = f"{'; '.join(texts)}."
        sentences.append(told if texts == [NO_FACT] else f"{lead}: {told}")
    return " ".join(sentences)


def _is_favourable(model: Model, decision: str | None) -> bool:
    return model.adversity is not None and model.adversity.rank(decision) == 0


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _outcome(model: Model, answer: Answer) -> str:
    decided = f"The decision was {answer['decision']}. " if answer["decision"] else ""
    if not (shares := answer["probabilities"]):
        predicted = figure(answer["prediction"], 6, model.policy)
    else:
        name = text_of(answer["prediction"])
        predicted = f"{name}, with probability {figure(shares[name], 3, model.policy)}"
    return f"{decided}The model predicted that {model.target} is {predicted}."


def _fallback(answer: Answer) -> str:
    first = next((item for item in answer["warnings"] if item["code"] in _FALLBACK_CAUSES), None)
    cause = "A rule could not be checked"
    if first:
        cause = _FALLBACK_CAUSES[first["code"]].format(first["feature"])
    return (
        f"{cause}, so that prediction is a fallback, "
        f"and every fallback gets the decision {answer['decision']}."
    )


def _policy(model: Model, answer: Answer) -> str:
    """How the prediction became a decision, and any rule that took precedence."""
    scored = _score_to_decision(model, answer)
    if not (model.rulebook and (name := answer.get("rule"))):
        return scored
    rule = next(rule for rule in model.rulebook.rules if rule.given.name == name)
    return f"{scored} The rule {name} decided, as rules come before the score: {rule.text}.".strip()


def _score_to_decision(model: Model, answer: Answer) -> str:
    policy, shares = model.effective_policy, answer["probabilities"]
    values = np.array([_score(model, answer)])
    decision = policy.pick_decisions(values, model.classes)[0]
    if policy.costs:
        choices, costs = policy.cost_matrix(model.classes or ())
        expected = zip(choices, (values[0] @ costs).tolist(), strict=True)
        listed = joined(f"{figure(cost, 4)} for {choice}" for choice, cost in expected)
        tie = f", and a tie gets {decision}" if decision == policy.on_fallback else ""
        return f"The expected cost was {listed}; the lowest wins{tie}."
    if not policy.bands:
        return ""
    subject, value = "That", float(policy.adverse_score(values, model.classes)[0])
    if shares:
        adverse = joined(policy.adverse_names, "or")
        is_named = isinstance(answer["prediction"], str)  # "the probability of 1" would mislead
        event = f"of {adverse}" if is_named else f"that {model.target} is {adverse}"
        subject = f"The probability {event}, {figure(value, 3, policy)},"
    at = next(at for at, band in enumerate(policy.bands) if value <= band.top)
    if shares and (points := answer.get("points")) and not points.get("totals"):
        total, ranges = points["total"], decision_ranges(model.scorecard, policy, model.classes)
        own = next(text for each, text in range_texts(ranges) if each.low <= total <= each.high)
        return f"Its {total} points are in the policy's band for {decision}: {own}."
    limits = Span("", policy.bands[at - 1].up_to if at else None, policy.bands[at].up_to)
    return f"{subject} is in the policy's band for {decision}: {_bounds(limits) or 'any value'}."


def _score(model: Model, answer: Answer) -> list[float]:
    shares = answer["probabilities"]
    return [shares[text_of(label)] for label in model.classes or ()] or [answer["prediction"]]


def _workings(model: Model, answer: Answer) -> str:
    """How the score came about."""
    if model.can.points:
        return _points(answer["points"])
    if model.can.contributions:
        return _contributions(answer)
    facts = _facts(answer["path"])
    return f"The tree found that {joined(facts)}." if facts else "The tree asks no questions."


def _facts(steps: Sequence[Answer]) -> list[str]:
    """The steps, merged by feature, each with the row's value."""
    values = {step["feature"]: step["value"] for step in steps}
    taken = (step for step in steps if step["operator"] != "unseen")
    conditions = (Condition._make(map(step.get, Condition._fields)) for step in taken)
    region = merged(map(Span.of, conditions))
    facts = []
    for name, value in values.items():
        bounds = "" if value is None or name not in region else _bounds(region[name])
        shown = value_text(value)
        facts.append(f"{name} was {shown} ({bounds})" if bounds else f"{name} was {shown}")
    if len(facts) > MOST_LISTED + 1:
        facts[MOST_LISTED:] = [f"{len(facts) - MOST_LISTED:,} more facts, which the path lists"]
    return facts


def _points(points: Answer) -> str:
    """A scorecard's sum. The tables that moved it least are added up, so that it still checks."""
    unit, entries = points.get("unit"), sorted(entries_of(points), key=lambda e: -abs(e.points))
    named = [entry for entry in entries[:MOST_REASONS] if entry.steps and entry.points]
    parts = [
        f"{amount_text(entry.points, unit, True)} as {joined(_facts(entry.steps))}"
        for entry in named
    ]
    if others := [entry for entry in entries if entry not in named]:
        rest = amount_text(sum(entry.points for entry in others), unit, True)
        parts.append(f"{rest} from {rows_text(len(others), 'other table')}")
    total = amount_text(points["total"], unit) + ("" if unit else " points")
    whose = f" for {points['of_class']}" if points.get("totals") else ""
    base = amount_text(points["base"], unit)
    return f"The scorecard came to {total}{whose}: a base of {base}; {'; '.join(parts)}."


def _contributions(answer: Answer) -> str:
    """What moved an ensemble's score most."""
    contributions = answer["contributions"]
    base, score = figure(contributions["base"], 4), figure(contributions["score"], 4)
    moved = f"Together, the trees took the {measure_of(answer)} from {base} to {score}."
    largest = sorted(contributions["features"], key=lambda item: -abs(item["effect"]))
    facts = [
        f"{item['feature']} was {value_text(item['value'])} ({signed(item['effect'])})"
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
    policy, node = model.effective_policy, leaf["node"]
    if model.classes is None:
        mean, spread = figure(leaf["mean"], 4), figure(leaf["spread"], 3)
        told = f"The {rows} that came the same way had a mean of {mean} and a spread of {spread}."
        causes = _adjustments(model, node, [0], leaf["mean"])
        return f"{told} The prediction differs from that because {causes}." if causes else told
    names = policy.adverse_names if policy.bands else [text_of(answer["prediction"])]
    hits, either = sum(leaf["counts"][name] for name in names), joined(names, "or")
    verb = "was" if hits == 1 else "were"
    if not isinstance(model.classes[0], str):  # "3 were 1" would read as a count
        verb = f"had {model.target}"
    told = f"Of the {rows} that came the same way, {count(hits)} {verb} {either}."
    outputs = [at for at, label in enumerate(model.classes) if text_of(label) in names]
    if causes := _adjustments(model, node, outputs, share := hits / leaf["samples"]):
        given = figure(sum(answer["probabilities"][name] for name in names), 3, policy)
        told += f" The probability is {given} and not {figure(share, 3)} because {causes}."
    return told


def _adjustments(model: Model, node: int, outputs: list[int], observed: float) -> str:
    """Why a node's value is not what its rows show. Nothing if the two look the same."""
    stages = (model.tree.raw_value, model.tree.value, model.values)
    figures = [observed, *(float(stage[node, outputs].sum()) for stage in stages)]
    causes = (
        "the rows have different weights",
        "a monotone constraint keeps it in order with its neighbours",
        "a group's own rows are limited evidence, so shrinkage pulls it toward the larger groups "
        "that it is part of",
    )
    if math.isclose(figures[0], figures[-1], rel_tol=_NOTICEABLE):
        return ""
    steps = zip(causes, figures, figures[1:], strict=False)
    return ", and ".join(cause for cause, a, b in steps if not math.isclose(a, b, rel_tol=1e-9))


def _against(answer: Answer) -> str:
    texts = []
    for reason in answer["reasons"]:
        is_unsaid = reason["missing"] and "not given" not in reason["text"]
        notes = [note for note in (reason["code"], is_unsaid and "not given") if note]
        texts.append(f"{reason['text']} ({', '.join(notes)})" if notes else reason["text"])
    if texts == [NO_FACT]:
        return f"{NO_FACT}."
    return f"What counted against it, most first: {'; '.join(texts)}." if texts else ""


def _in_favour(model: Model, answer: Answer) -> str:
    """The facts that made the score less adverse. Where a rule decided, they did not count."""
    if answer.get("rule") or answer["fallback"] or model.adversity is None:
        return ""
    weights, gains, values = model.adversity.weights, defaultdict[str, float](float), {}
    if answer["leaf"]:
        nodes = [*(step["node"] for step in answer["path"]), answer["leaf"]["node"]]
        changes = np.diff(model.values[nodes] @ weights).tolist()
        for step, change in zip(answer["path"], changes, strict=True):
            gains[step["feature"]] -= change
            values[step["feature"]] = step["value"]
    elif model.can.points:
        values = {k: v for entry in entries_of(answer["points"]) for k, v in entry.values.items()}
        row, predictor = list(map(values.get, model.schema.positions)), model.predictor
        basis = predictor.trace(row, [], *predictor.locate(row, [])).basis
        effects = predictor.effects(basis, model.adversity)
        gains |= {name: -lost for name, lost in effects.by_feature.items()}
    else:
        parts, sign = answer["contributions"], weights[0]
        if model.classes:
            names = [text_of(label) for label in model.classes]
            sign = weights[names.index(text_of(parts["of_class"]))] - weights.mean()
        for item in parts["features"]:
            gains[item["feature"]], values[item["feature"]] = -sign * item["effect"], item["value"]
    best = [name for name in sorted(gains, key=lambda name: -gains[name]) if gains[name] > 0]
    facts = [f"{name} was {value_text(values[name])}" for name in best[:MOST_REASONS]]
    return f"What counted for it, most first: {'; '.join(facts)}." if facts else ""
