"""The phrases that the exports for people share."""

import re

import numpy as np

from whytree.core.data.features import text_of
from whytree.core.explain.figures import count, figure, rows_text
from whytree.core.export.nodes import Node
from whytree.core.model.model import Model
from whytree.core.model.tree import NO_BRANCH

# Control codes, line separators, overrides of the writing direction, and what XML forbids.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def printable(text: str) -> str:
    """Text that stays on its line and cannot steer a terminal: a newline shows as \\n."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def page(lines: list[str]) -> str:
    return "\n".join(map(printable, lines)).rstrip() + "\n"


def left_to_right(line: str) -> str:
    """Adds left-to-right marks, so that a Hebrew or Arabic name does not reverse "<= 5"."""
    return re.sub(r"^|(?= [<>=]|, )", "\u200e", line) if _RIGHT_TO_LEFT.search(line) else line


def headline(model: Model) -> str:
    leaves = f"{model.tree.leaves:,} {'leaf' if model.tree.leaves == 1 else 'leaves'}"
    rows = rows_text(model.tree.samples[0], "training row")
    return f"{model.target}: {leaves}, depth {model.tree.depth}, {rows}"


def prediction(model: Model, *nodes: Node) -> str:
    """Here and below, several nodes are the leaves of one rule."""
    if model.classes is None:
        return _range(model, [float(node.prediction) for node in nodes], 6)
    return " or ".join(dict.fromkeys(text_of(node.prediction) for node in nodes))


def probability(model: Model, *nodes: Node) -> str:
    """Such as "p(bad) = 0.58", for the adverse classes or else the predicted one."""
    if model.classes is None:
        return ""
    names = model.effective_policy.adverse_names or [text_of(nodes[0].prediction)]
    values = [sum(n.probabilities[name] for name in names) for n in nodes if n.probabilities]
    return f"p({' or '.join(names)}) = {_range(model, values, 3)}"


def _range(model: Model, values: list[float], digits: int) -> str:
    ends = (figure(end, digits, model.policy) for end in (min(values), max(values)))
    return " to ".join(dict.fromkeys(ends))


def own_decision(model: Model, node: Node) -> str | None:
    """A leaf's decision, if bands or costs make it differ from the prediction."""
    policy = model.effective_policy
    return node.decision if (policy.bands or policy.costs) and not node.children else None


def answer(model: Model, *nodes: Node) -> str:
    decision = own_decision(model, nodes[0])
    parts = prediction(model, *nodes), probability(model, *nodes)
    return ", ".join(filter(None, (*parts, decision and f"decision {decision}")))


def mix(*nodes: Node) -> list[str]:
    """What the training rows held: each class's count, or the target's mean and spread."""
    held = [node.support for node in nodes]
    if nodes[0].probabilities is not None:
        counts = {name: sum(each.counts[name] for each in held) for name in held[0].counts}
        return [tally(name, rows) for name, rows in counts.items() if rows]
    rows = sum(each.samples for each in held)
    mean = sum(each.samples / rows * each.mean for each in held)
    variance = sum(e.samples / rows * (e.spread**2 + (e.mean - mean) ** 2) for e in held)
    return [f"mean {figure(mean, 4)}", f"spread {figure(variance**0.5, 3)}"]


def tally(name: str, rows: float) -> str:
    """Such as "14 bad", or "14 of class 0" where the class would run into the count."""
    return f"{count(rows)} {name}" if name[:1].isalpha() else f"{count(rows)} of class {name}"


def evidence(*nodes: Node) -> str:
    return f"{rows_text(sum(node.support.samples for node in nodes))}: {', '.join(mix(*nodes))}"


def summary(model: Model, node: Node) -> str:
    """A node in one line: how a row comes to it, its answer, and the rows behind that."""
    condition = node.condition.text if node.condition else "all rows"
    return f"{condition} → {answer(model, node)} ({evidence(node)})"


def why_estimates_differ(model: Model) -> str:
    """Why a node's answer is not simply what its own training rows held."""
    own = "own mean" if model.classes is None else "own share"
    if model.shrinkage:
        cause = "few rows are weak evidence, so each node leans on the larger groups above it"
    elif not np.array_equal(model.tree.value, model.tree.raw_value):
        cause = "it keeps to the monotone constraints"
    elif model.classes and not np.allclose(
        model.tree.value * model.tree.samples[:, None], model.tree.counts
    ):
        cause = "the rows or the classes were weighted in training"
    else:
        return ""
    return f"The estimate decides, and can differ from the training rows' {own}: {cause}."


def footnotes(model: Model) -> list[str]:
    return [*policy_notes(model), *tree_notes(model)]


def policy_notes(model: Model) -> list[str]:
    if not (book := model.rulebook):
        return []
    notes = [
        f"A row is refused unless {r.feature.name} is {r.text} or missing." for r in book.ranges
    ]
    if book.rules:
        own = "card" if model.can.points else "tree"
        notes.append(f"The policy's rules come before the {own}. The first that holds decides:")
        notes += [f"{at}. {rule.given.name}: {rule.text}." for at, rule in enumerate(book.rules, 1)]
    if any(rule.given.on_missing == "fallback" for rule in book.rules):
        notes.append(f"A row that lacks a value which a rule needs gets {book.on_fallback}.")
    return notes


def feature_notes(model: Model) -> list[str]:
    """The formulas and the monotone constraints."""
    asked = map(model.schema.feature, model.used_features)
    notes = [f"{each.name} is {each.formula}." for each in asked if each.formula]
    return [*notes, *model.constraints]


def tree_notes(model: Model) -> list[str]:
    """The formulas, and what happens in this tree to values that no condition names."""
    tree, policy = model.tree, model.effective_policy
    if not tree.depth:
        return []
    has_branch = tree.missing_branch[tree.child_count > 0] != NO_BRANCH
    notes = feature_notes(model)
    if not np.array_equal(tree.value, tree.raw_value):
        notes.append("To keep to that, some nodes answer otherwise than their own rows would.")
    stopped = []
    if model.can.blends:
        notes.append("A missing value takes every branch, weighted by its training rows.")
    elif has_branch.any():
        notes.append("A missing value takes the branch that says missing.")
    if not (model.can.blends or has_branch.all()):
        stopped.append("a missing value")
    if any(not model.schema.features[at].has_pool for at in tree.feature[tree.route_count > 0]):
        stopped.append("a category")
    if stopped:
        subject = " or ".join(stopped).capitalize()
        notes.append(f"{subject} with no branch stops at its node and gets that node's prediction.")

    fallback = f"a fallback, with the decision {policy.on_fallback}."
    if not policy.decisions(model.classes):
        fallback += " No other answer has a decision."
    if model.can.blends:
        subject = "Either one" if stopped else "A missing value"
        notes.append(f"{subject}, if training never saw it in that feature, is {fallback}")
    elif stopped:
        notes.append(f"That is {fallback}")
    return notes
