"""Refusing a rule that can never fire, and a valid range that admits nothing known.

The policy's operands cut each input into a few cells, within which no condition changes. A rule
is then a *box*: for each input, a set of cells, held as the bits of an integer. A rule can fire
if its box is not empty, and is not covered by the boxes of the rules before it.
"""

import math
from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.data.features import Feature, Label, text_of
from whytree.core.data.schema import Schema
from whytree.core.model.conditions import joined
from whytree.core.model.policy import Policy, refusal
from whytree.core.model.rules.predicates import Predicate, Range
from whytree.core.model.rules.rulebook import Rulebook, TypedRule

Box = dict[int, int]
"""By an input's position. One that is left out may be in any cell."""

_DECISION = -1  # stands for the model's decision, as one more input
_MOST_STEPS = 200_000  # covering is hard in general. Past this, a rule is taken to be able to fire


def check_rules(
    book: Rulebook | None, policy: Policy, target: str, classes: Sequence[Label] | None
) -> None:
    if book is None:
        return
    if target in (each.name for each in book.own_inputs):
        raise refusal(f"The policy reads {target!r}, which is the target, not an input.", target)
    for valid in book.ranges:
        _check_range(valid, book.trained)
    space = _Space(book, policy.model_decisions(classes))
    earlier: list[tuple[TypedRule, Box, Box]] = []
    for rule in book.rules:
        fires = space.box(rule, with_unknown=rule.given.on_missing == "apply")
        for position, cells in fires.items():
            if not cells & space.valid[position]:
                on_it = [each for each in rule.when if each.position == position]
                name, conditions = on_it[0].feature.name, joined(each.text for each in on_it)
                cause = f"no {'valid ' if cells else ''}value of {name} has {conditions}"
                raise refusal(f"Rule {rule.given.name!r} can never fire: {cause}.", name)
        # An earlier rule also takes the rows that leave it open, unless both decide the same.
        taken = [
            (other.given.name, holds if other.given.decision == rule.given.decision else may_hold)
            for other, holds, may_hold in earlier
        ]
        if names := space.covering(fires, taken):
            raise refusal(
                f"Rule {rule.given.name!r} can never fire: each row that meets it is first "
                f"decided, or made a fallback, by {joined(map(repr, names[:20]), 'or')}. "
                "Move it up, or remove it."
            )
        earlier.append((rule, fires, space.box(rule, rule.given.on_missing != "skip")))


def _check_range(valid: Range, schema: Schema) -> None:
    """One that leaves out all that training saw is in another spelling, or in other units."""
    if (name := valid.feature.name) not in schema.positions:
        return
    feature = schema.feature(name)
    if feature.is_ordered:
        if feature.low is None or feature.high is None:
            return
        allowed = [each for each in valid.values or (valid.low, valid.high) if each is not None]
        codes = np.clip([feature.encode(each) for each in allowed], feature.low, feature.high)
        seen = " to ".join(text_of(feature.decode(end)) for end in (feature.low, feature.high))
    elif feature.categories and not feature.has_pool:
        codes, seen = np.arange(len(feature.categories)), str(list(feature.categories[:20]))
    else:
        return
    if valid.excludes(codes).all():
        message = f"The valid range of {name!r} is {valid.text}, but training saw only {seen}."
        raise refusal(f"{message} Check its spelling and units.", name)


class _Space:
    def __init__(self, book: Rulebook, decisions: list[str]) -> None:
        self._decisions, self._steps = decisions, 0
        operands: dict[int, list[Label]] = {}
        for each in (predicate for rule in book.rules for predicate in rule.when):
            operands.setdefault(each.position, []).extend(_operands(each))
        ranges = [each for each in book.ranges if each.position in operands]
        for valid in ranges:
            limits = (limit for limit in (valid.low, valid.high) if limit is not None)
            operands[valid.position] += valid.values or limits
        features = book.inputs.features
        self._cells = {at: _cells(features[at], values) for at, values in operands.items()}
        self.valid = {at: (1 << len(cells)) - 1 for at, cells in self._cells.items()}
        self.valid[_DECISION] = (1 << len(decisions)) - 1
        for valid in ranges:
            self.valid[valid.position] = _bits(~valid.excludes(self._cells[valid.position]))

    def box(self, rule: TypedRule, with_unknown: bool) -> Box:
        box: Box = {}
        for each in rule.when:
            true, false = each.truths(self._cells[each.position])
            box[each.position] = box.get(each.position, -1) & _bits(
                ~false if with_unknown else true
            )
        if rule.given.if_decision:
            box[_DECISION] = _bits(np.isin(self._decisions, rule.given.if_decision))
        return box

    def covering(self, box: Box, others: Sequence[tuple[str, Box]]) -> list[str]:
        """The names of those boxes that together cover all of `box`, or none if they do not."""
        pending, names = [(box, 0)], {}
        while pending:
            part, at = pending.pop()
            if at == len(others) or self._steps > _MOST_STEPS:
                return []
            name, other = others[at]
            self._steps += len(other) + len(part)
            own = {key: part.get(key, -1) & self.valid[key] for key in other}
            if not all(own[key] & other[key] for key in other):
                pending.append((part, at + 1))
                continue
            names[name] = at
            for key, cells in other.items():  # peel off what lies outside `other`
                if outside := own[key] & ~cells:
                    pending.append(({**part, key: outside}, at + 1))
                    part = {**part, key: own[key] & cells}
        return sorted(names, key=names.__getitem__)


def _operands(predicate: Predicate) -> Sequence[Label]:
    if isinstance(predicate.operand, tuple):
        return predicate.operand
    return () if predicate.operand is None else (predicate.operand,)


def _cells(feature: Feature, operands: Sequence[Label]) -> Floats:
    """A code from each cell, the missing value among them."""
    if not feature.is_ordered:
        others = [feature.unknown_code] * (feature.kind == "category")
        return np.array([math.nan, *others, *range(len(feature.categories))])
    codes = np.unique([feature.encode(value) for value in operands] or [0.0])
    below, above = np.nextafter(codes, -np.inf), np.nextafter(codes, np.inf)
    if feature.kind == "date":
        below, above = np.floor(below), np.ceil(above)
    return np.concatenate([[math.nan], below[:1], codes, above])


def _bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
