"""Random rules and valid ranges for the shared models, and an oracle for what they decide."""

import operator
from contextlib import suppress
from functools import cache
from itertools import product
from random import Random

from tests.core.trained import as_read, edge_values, probes, trained
from whytree.core.errors import PolicyError
from whytree.core.model.policy import Policy

OWN_INPUTS = {
    "fraud": [True, False],
    "bureau": [-1.5, 0, 300, 300.5, 2**60],
    "country": ["KP", "DE", "Côte d'Ivoire"],
    "opened": ["0001-01-01", "2024-02-28", "2024-02-29", "2024-03-01", "9999-12-31"],
    "seen at": ["2024-02-29T10:00:00", "2024-02-29T10:00:00.000001", "2024-02-29T23:59:59.500000"],
}
KINDS_OF_OWN = dict(zip(OWN_INPUTS, ("boolean", "number", "category", "date", "date"), strict=True))
COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@cache
def ruled(kind, seed):
    """One of the shared trees with rules, rows at the rules' edges, and rows that are invalid."""
    model, rows = trained(kind, seed)
    return with_rules(model, probes(model, rows)[-70:], seed)


def with_rules(model, rows, seed):
    random, policy = Random(seed), model.effective_policy.model_dump()
    values = dict(OWN_INPUTS)
    for feature in model.schema.inputs:
        middle = [(feature.low + feature.high) / 2] if feature.is_ordered else []
        values[feature.name] = edge_values(feature, middle)
    kinds = KINDS_OF_OWN | {feature.name: feature.kind for feature in model.schema.inputs}
    decisions = model.effective_policy.decisions(model.classes)

    def condition():
        name = random.choice(list(values))
        how = random.choice([*COMPARE] * (kinds[name] in ("number", "date")) + ["in", "not in"])
        if random.random() < 0.15:
            return {"feature": name, "operator": random.choice(["missing", "present"])}
        operand = random.sample(values[name], random.choice([1, 1, 2]))
        operand = operand[0] if how in COMPARE else operand
        return {"feature": name, "operator": how, "operand": operand}

    first = model.schema.inputs[0]
    low, high = first.low - 1, first.high + 1
    policy["valid"] = {first.name: {"min": low, "max": high}}
    policy["valid"] |= {name: {"values": OWN_INPUTS[name]} for name in ("fraud", "country")}
    policy["valid"] |= {name: {"min": OWN_INPUTS[name][0]} for name in ("bureau", "seen at")}
    policy["valid"]["opened"] = {"min": "0001-01-01", "max": "9999-12-31"}
    policy |= {"inputs": KINDS_OF_OWN, "rules": []}
    while len(policy["rules"]) < 5:
        rule = {
            "name": f"rule's {len(policy['rules'])}",
            "when": [condition() for _ in range(random.choice([1, 2, 2, 3]))],
            "decision": random.choice(["stop", "go", *decisions[:1]]),
            "on_missing": random.choice(["fallback", "fallback", "apply", "skip"]),
            "if_decision": [random.choice(decisions)] if decisions and seed % 2 else None,
        }
        rule["if_decision"] = rule["if_decision"] if random.random() < 0.5 else None
        with suppress(PolicyError):  # it can never fire
            model = model.with_policy(Policy.of(policy | {"rules": [*policy["rules"], rule]}))
            policy["rules"].append(rule)

    def varied(row):
        row = {name: row[name] for name in model.schema.input_names}
        row |= {name: random.choice([*own, *own, None]) for name, own in OWN_INPUTS.items()}
        names = random.sample(model.schema.input_names, 2)
        return row | {name: random.choice(values[name]) for name in names}

    valid = [varied(row) for row in rows]
    faults = [{first.name: high + 0.5}, {"bureau": -1.6}, {"country": "FR"}]
    faults.append({"seen at": "2024-02-29T09:59:59.999999"})
    return model, valid, [valid[0] | fault for fault in faults]


def expected(model, row):
    """(decision, rule, fallback), by trying both answers to each open question."""
    policy, values = model.policy, row | as_read(model, row)
    plain = model.with_policy(policy.model_copy(update={"rules": ()})).decide(row)

    def answers(rule):
        found = [_truth(model, each, values[each.feature]) for each in rule.when]
        stated = {"apply": [True], "skip": [False], "fallback": [True, False]}[rule.on_missing]
        options = [stated if each is None else [each] for each in found]
        if rule.if_decision:
            options.append(
                [True, False] if plain.fallback else [plain.decision in rule.if_decision]
            )
        return {all(choice) for choice in product(*options)}

    winners = {
        next((at for at, holds in enumerate(world) if holds), None)
        for world in product(*map(answers, policy.rules))
    }
    if winners == {None}:
        return plain.decision, None, plain.fallback
    if None in winners or len({policy.rules[at].decision for at in winners}) > 1:
        return policy.on_fallback, None, True
    return policy.rules[max(winners)].decision, policy.rules[max(winners)].name, False


def _truth(model, condition, value):
    if condition.operator in ("missing", "present"):
        return (value is None) == (condition.operator == "missing")
    if value is None:
        return None
    if condition.operator in COMPARE:
        return COMPARE[condition.operator](value, condition.operand)
    if condition.operator == "not in":
        return value not in condition.operand
    feature = model.inputs.feature(condition.feature)
    is_new = feature.kind == "category" and value not in feature.categories
    return None if is_new else value in condition.operand
