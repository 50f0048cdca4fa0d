"""Refusing a policy that does not fit its model's features and classes."""

from collections.abc import Sequence

from whytree.core.data.features import Feature, Label, text_of
from whytree.core.data.schema import Schema, suggestion
from whytree.core.model.policy import DirectedCodes, Policy, refusal


def check_policy(
    policy: Policy, schema: Schema, classes: Sequence[Label] | None, class_weighted: bool
) -> None:
    for name in (*policy.reason_codes, *policy.directions, *policy.fixed_features):
        if name not in schema.positions and name not in schema.other_columns:
            hint = suggestion(name, schema.positions)
            raise refusal(f"The policy names {name!r}, which is not a feature.{hint}", name)
    for feature in schema.features:
        _check_directions(policy, feature)
    if classes is not None:
        _check_classes(policy, [text_of(label) for label in classes])
    elif policy.adverse_names or policy.class_order is not None or policy.costs is not None:
        raise refusal("A regression has no classes: use bands and adverse_direction.")
    made = policy.model_decisions(classes)
    for rule in policy.rules:
        if never := [name for name in rule.if_decision or () if name not in made]:
            raise refusal(
                f"Rule {rule.name!r} has {never[0]!r} in if_decision, which the model never "
                f"decides.{suggestion(never[0], made) or f' It decides {made[:20]}.'}"
            )
        if meant := _misspelt(rule.decision, [*made, policy.on_fallback]):
            raise refusal(
                f"Rule {rule.name!r} decides {rule.decision!r}. Did you mean {meant!r}? A "
                "decision of the rule's own needs a name that is less alike."
            )
    if class_weighted and (policy.bands or policy.costs):
        raise refusal(
            "class_weight distorts the probabilities that bands and costs rely on. "
            "Train without it, and state what each mistake costs in the policy's costs."
        )


def _check_directions(policy: Policy, feature: Feature) -> None:
    name, given = feature.name, policy.reason_codes.get(feature.name)
    is_unordered = feature.kind == "category" and not feature.is_ordinal
    if is_unordered and policy.directions.get(name, "both") != "both":
        message = f"The categories of {name!r} have no order, so its direction can only be both."
        raise refusal(message, name)
    if isinstance(given, DirectedCodes):
        fitting = ("high", "low", "missing") if feature.is_ordered else ("category", "missing")
        if wrong := [key for key, code in given if code and key not in fitting]:
            raise refusal(
                f"{name!r} is a {feature.kind}, so its reason code for {wrong[0]} would never "
                f"be used. It can have codes for {', '.join(fitting)}.",
                name,
            )


def _check_classes(policy: Policy, names: list[str]) -> None:
    adverse, order = policy.adverse_names, list(map(text_of, policy.class_order or ()))
    for name in (*adverse, *order, *(policy.costs or ())):
        if name not in names:
            raise refusal(f"{name!r} is not a class. The classes are {names[:20]}.")
    if policy.class_order is not None and sorted(order) != sorted(names):
        raise refusal(f"class_order must list each class once. They are {names[:20]}.")
    if len(set(adverse)) < len(adverse) or (policy.adverse_classes and len(adverse) == len(names)):
        raise refusal("adverse_classes must list some of the classes, each once, and not all.")
    if order and adverse and set(order[-len(adverse) :]) != set(adverse):
        raise refusal(
            "class_order goes from the least adverse class to the most, so it must end with "
            f"{adverse[:20]}."
        )
    if policy.costs and (unpriced := [name for name in names if name not in policy.costs]):
        raise refusal(f"Costs has no entry for the class {unpriced[0]!r}.")
    if policy.adverse_direction:
        raise refusal("adverse_direction is for a regression: name an adverse_class.")
    if policy.bands and not adverse:
        raise refusal("Bands cut the probability of adverse_class: name that class.")
    if any(not 0 <= (band.up_to or 0) < 1 for band in policy.bands or ()):
        raise refusal("Bands cut a probability: each up_to must be from 0 to below 1.")


def _misspelt(decision: str, known: Sequence[str]) -> str | None:
    """One that differs only in case, tense or the order of its letters. Codes are too alike."""

    def letters(word: str) -> list[str]:
        return sorted(word.casefold().removesuffix("d").removesuffix("e"))

    is_word = decision.isalpha() and len(decision) > 4 and decision not in known
    return next((each for each in known if is_word and letters(each) == letters(decision)), None)
