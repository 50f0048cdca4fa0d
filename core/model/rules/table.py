"""How rules decide many rows at once. `rulebook.py` does it for one, and says how it works."""

from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.model.policy import Policy
from whytree.core.model.rules.rulebook import Rulebook

NO_RULE = -1
FAILS, UNKNOWN, HOLDS = range(3)
"""The state of a rule's conditions for a row. That of several conditions is the least of theirs."""


def rule_states(book: Rulebook, columns: Sequence[Floats], rows: Ints | None) -> Array:
    """[row, rule] from the codes of `book.inputs`, before `on_missing` and `if_decision`."""
    count = len(columns[0] if rows is None else rows)
    states = np.full((len(book.rules), count), HOLDS, np.int8)
    for state, rule in zip(states, book.rules, strict=True):
        for predicate in rule.when:
            codes = columns[predicate.position]
            true, false = predicate.truths(codes if rows is None else codes[rows])
            np.minimum(state, UNKNOWN + true.view(np.int8) - false.view(np.int8), out=state)
    return states.T


def apply_rules(
    policy: Policy, decisions: Array, fallback: Flags, states: Array
) -> tuple[Array, Ints, Flags]:
    """From the model's own decisions and fallbacks to the policy's.

    Returns each row's decision, the number of its rule or `NO_RULE`, and whether it falls back.
    """
    numbers = np.full(len(decisions), NO_RULE, np.int16)
    pending, any_open = np.full(len(decisions), True), np.full(len(decisions), False)
    opened: dict[str, Flags] = {}  # by the decision of the open rules
    for number, (rule, state) in enumerate(zip(policy.rules, states.T, strict=True)):
        holds = pending & (state >= (UNKNOWN if rule.on_missing == "apply" else HOLDS))
        may_hold = pending & (state >= (HOLDS if rule.on_missing == "skip" else UNKNOWN))
        if rule.if_decision:
            is_named = np.any([decisions == name for name in rule.if_decision], axis=0)
            holds &= is_named & ~fallback
            may_hold &= is_named | fallback
        decides, is_open = holds.copy(), may_hold & ~holds
        for decision, blocked in opened.items():
            if decision != rule.decision:
                decides &= ~blocked
        numbers[decides] = number
        pending &= ~holds
        any_open |= is_open
        opened[rule.decision] = opened.get(rule.decision, is_open) | is_open
    by_rule = np.array([*(rule.decision for rule in policy.rules), policy.on_fallback], object)
    changed, decisions = (numbers != NO_RULE) | any_open, decisions.copy()
    decisions[changed] = by_rule[numbers[changed]]
    return decisions, numbers, (fallback | any_open) & (numbers == NO_RULE)
