"""The inputs that a policy's rules and valid ranges read, each with its type."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

from whytree.core.data.features import Feature, Kind, Label, is_number, quoted
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import DataError
from whytree.core.model.policy import Policy, refusal

_LEAST_LIKENESS = 0.75  # of a new input's name to a column's, for it to be taken as a misspelling
_EXPECTED = {
    "number": "a number",
    "date": "a date written as 2026-03-31",
    "boolean": "true or false",
    "category": "a category",
}


def policy_inputs(policy: Policy, schema: Schema) -> Schema:
    """The schema that a row is read by: the model's, with the policy's own inputs after its inputs.

    A feature also gains the categories that only the policy names, so that a table's codes tell
    them apart.
    """
    operands: dict[str, list[Label]] = {}
    for rule in policy.rules:
        for condition in rule.when:
            operands.setdefault(condition.feature, []).extend(condition.operands)
    for name in sorted(operands.keys() - policy.inputs.keys()):
        _refuse_misspelling(name, schema)
    for name in sorted(policy.valid):
        if not (name in operands or name in policy.inputs):
            _refuse_misspelling(name, schema, operands)
        operands.setdefault(name, []).extend(policy.valid[name].operands)
    for name, kind in policy.inputs.items():
        if name not in operands:
            message = f"inputs lists {name!r}, which no rule or valid range reads."
            raise refusal(message + suggestion(name, operands), name)
        if name in schema.positions and (own := schema.feature(name).kind) != kind:
            raise refusal(f"inputs gives {name!r} as a {kind}, but the feature is a {own}.", name)

    features = {feature.name: feature for feature in schema.features}
    for name, given in operands.items():
        if name not in features:
            features[name] = _new_input(name, policy.inputs.get(name), given, schema)
        if (feature := features[name]).kind == "category":
            listed = policy.valid[name].operands if name in policy.valid else ()
            features[name] = _with_categories(feature, given if feature.has_pool else listed)
    others = tuple(name for name in schema.other_columns if name not in features)
    derived_last = sorted(features.values(), key=lambda feature: feature.formula is not None)
    return replace(schema, features=tuple(derived_last), other_columns=others)


def with_rules_on(policy: Policy, names: Container[str]) -> Policy:
    """The policy with only the rules and valid ranges that read nothing but these inputs."""
    rules = tuple(rule for rule in policy.rules if all(c.feature in names for c in rule.when))
    valid = {name: limits for name, limits in policy.valid.items() if name in names}
    kept = policy.model_copy(update={"rules": rules, "valid": valid, "inputs": {}})
    kinds = {name: policy.inputs[name] for name in kept.named_inputs if name in policy.inputs}
    return kept.model_copy(update={"inputs": kinds})


def clean_operand(feature: Feature, operand: Label, place: str) -> Label:
    """An operand as the clean value that it is compared with. `place` starts any error."""
    value = None
    if feature.kind == "category" or feature.kind == _kind_of(operand):
        with suppress(DataError):
            value = feature.clean(operand)
        if value is None:
            message = f"{place} gives {quoted(operand)}, which {feature.name!r} reads as missing"
            raise refusal(f"{message} or cannot read.", feature.name)
        return value
    message = f"{feature.name!r} is {_EXPECTED[feature.kind]}"
    raise refusal(f"{place} gives {quoted(operand)}, but {message}.", feature.name)


def _refuse_misspelling(name: str, schema: Schema, more: Iterable[str] = ()) -> None:
    known = [*schema.positions, *schema.other_columns, *more]
    if name in known:
        return
    by_folded = {column.casefold(): column for column in known}
    if close := get_close_matches(name.casefold(), by_folded, 1, _LEAST_LIKENESS):
        message = (
            f"The policy names {name!r}, which is not a column. Did you mean "
            f"{by_folded[close[0]]!r}? If it is a new input, give its type in the policy's inputs."
        )
        raise refusal(message, name)


def _kind_of(operand: Label) -> Kind:
    if not isinstance(operand, str):
        return "number" if is_number(operand) else "boolean"
    try:
        return "date" if Feature("", "date").clean(operand) else "category"
    except DataError:
        return "category"


def _new_input(name: str, kind: Kind | None, operands: Sequence[Label], schema: Schema) -> Feature:
    """An input that is no feature. Its type is as declared, as trained, or its operand's."""
    reading = schema.readings.get(name)
    kind = kind or (reading.kind if reading else _kind_of(operands[0]) if operands else "category")
    return Feature(
        name,
        kind,
        categories=(False, True) if kind == "boolean" else (),
        has_missing=True,
        has_pool=kind == "category",
        has_time=kind == "date" and any(":" in str(operand) for operand in operands),
        reading=reading if reading and reading.kind == kind else None,
    )


def _with_categories(feature: Feature, operands: Sequence[Label]) -> Feature:
    named = dict.fromkeys(clean_operand(feature, operand, "The policy") for operand in operands)
    added = tuple(value for value in named if value not in feature.codes)
    return replace(feature, categories=feature.categories + added) if added else feature
