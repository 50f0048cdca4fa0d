"""A policy turns a prediction into an action."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    ValidationError,
    model_validator,
)

from whytree.core.arrays import Array, Flags, Floats
from whytree.core.data.features import STORABLE_INTEGERS, Kind, Label, text_of
from whytree.core.errors import PolicyError

ROUNDING = 1e-12
"""Probabilities and costs closer than this, relative to their size, are equal."""

MOST_RULES, MOST_CONDITIONS, MOST_INPUTS = 100, 20, 200
MOST_OPERANDS, LONGEST_OPERAND = 10_000, 200
"""In all of a policy's rules and valid ranges, and the characters of one."""

Name = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Amount = Annotated[float, Field(strict=True)]
InputName = Annotated[str, StringConstraints(min_length=1, max_length=1000)]


def _storable(value: Label) -> Label:
    if isinstance(value, str) and len(value) > LONGEST_OPERAND:
        raise refusal(
            f"{value[:20]!r}... is longer than an operand's {LONGEST_OPERAND} characters."
        )
    if isinstance(value, int) and value not in STORABLE_INTEGERS:
        raise refusal("An operand is too large for a whole number. Write it like 1e20.")
    return value


Operand = Annotated[Label, AfterValidator(_storable)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Band(_Part):
    up_to: Amount | None = Field(None, description="Inclusive. The last band has none.")
    decision: Name

    @property
    def top(self) -> float:
        """The highest value in the band, allowing for rounding error."""
        return math.inf if self.up_to is None else self.up_to + abs(self.up_to) * ROUNDING


class ReasonCode(_Part):
    code: Name
    text: str | None = Field(None, max_length=1000)


class DirectedCodes(_Part):
    """A feature's code for each way in which it can be adverse."""

    high: ReasonCode | None = None
    low: ReasonCode | None = None
    category: ReasonCode | None = None
    missing: ReasonCode | None = None


FeatureCodes = Annotated[
    Annotated[ReasonCode, Tag("one")] | Annotated[DirectedCodes, Tag("by direction")],
    Discriminator(lambda given: "one" if _is_one_code(given) else "by direction"),
]


def _is_one_code(given: Any) -> bool:
    if isinstance(given, Mapping):
        return given.keys().isdisjoint(DirectedCodes.model_fields)
    return not isinstance(given, DirectedCodes)


class RuleCondition(_Part):
    feature: InputName = Field(description="A feature, or an input that only the policy reads.")
    operator: Literal["<", "<=", ">", ">=", "in", "not in", "missing", "present"]
    operand: Operand | tuple[Operand, ...] | None = Field(
        None, description="A list for `in` and `not in`, and none for `missing` and `present`."
    )

    @property
    def operands(self) -> tuple[Label, ...]:
        if isinstance(self.operand, tuple):
            return self.operand
        return () if self.operand is None else (self.operand,)

    @model_validator(mode="after")
    def _check_operand(self) -> Self:
        if self.operator in ("missing", "present"):
            fits, wanted = self.operand is None, "no operand"
        elif self.operator in ("in", "not in"):
            fits, wanted = bool(self.operands), "a list of one or more values as its operand"
        else:
            fits, wanted = self.operands == (self.operand,), "one value as its operand"
        if not fits:
            message = f"In the condition on {self.feature!r}, {self.operator} takes {wanted}."
            raise refusal(message, self.feature)
        return self


class Rule(_Part):
    name: Name
    when: tuple[RuleCondition, ...] = Field(
        min_length=1, max_length=MOST_CONDITIONS, description="All must hold."
    )
    if_decision: tuple[Name, ...] | None = Field(
        None, min_length=1, max_length=100, description="Only where the model decides one of these."
    )
    decision: Name
    code: Name | None = None
    text: str | None = Field(None, max_length=1000)
    on_missing: Literal["fallback", "apply", "skip"] = Field(
        "fallback", description="What happens when the rule needs a value that is missing."
    )


class ValidRange(_Part):
    """Inclusive limits of a number or a date, or else a list. Missing is always valid."""

    min: Operand | None = None
    max: Operand | None = None
    values: tuple[Operand, ...] | None = Field(None, min_length=1)

    @property
    def operands(self) -> tuple[Label, ...]:
        return self.values or tuple(limit for limit in (self.min, self.max) if limit is not None)

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if (self.values is None) == (self.min is None and self.max is None):
            raise refusal("A valid range has a min, a max or both, or else a list of values.")
        return self


class Policy(_Part):
    """Rules decide first, and then bands or costs. With none, it is the predicted class."""

    adverse_class: Label | None = Field(None, description="The class that reasons explain.")
    adverse_classes: tuple[Label, ...] | None = Field(
        None,
        min_length=1,
        description="In place of `adverse_class`: their probabilities are added.",
    )
    class_order: tuple[Label, ...] | None = Field(
        None, description="Every class, from the least adverse or urgent to the most."
    )
    adverse_direction: Literal["high", "low"] | None = Field(
        None, description="For a regression: the direction that reasons explain."
    )
    bands: tuple[Band, ...] | None = Field(
        None, description="Cuts of the adverse class's probability, or of a regression's value."
    )
    costs: dict[str, dict[Name, Amount]] | None = Field(
        None, description="{actual class: {decision: cost}}. The lowest expected cost wins."
    )
    on_fallback: Name = Field("review", description="The decision for a fallback or a cost tie.")
    reason_codes: dict[str, FeatureCodes] = Field(
        {}, description="By feature: one code, or one for each of high, low, category and missing."
    )
    directions: dict[str, Literal["high", "low", "both"]] = Field(
        {}, description="By feature: which way is adverse, in place of the trend in training."
    )
    fixed_features: tuple[str, ...] = Field((), description="Counterfactuals never change these.")
    rules: tuple[Rule, ...] = Field(
        (), max_length=MOST_RULES, description="The first that holds decides."
    )
    valid: dict[InputName, ValidRange] = Field(
        {}, description="By input. A row with a value outside its range is refused."
    )
    inputs: dict[InputName, Kind] = Field(
        {}, description="The types of inputs that are no features, where operands do not say."
    )

    @classmethod
    def of(cls, given: "Policy | Mapping[str, Any] | None") -> "Policy | None":
        """Validate, with an error that names the field."""
        try:
            return None if given is None else cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("policy", *first["loc"])))
            raise first.get("ctx", {}).get("error") or refusal(
                f"{place}: {first['msg']}."
            ) from None

    @model_validator(mode="after")
    def _check_alone(self) -> Self:
        if self.bands is not None and self.costs is not None:
            raise refusal("Give bands or costs, not both.")
        if self.bands is not None:
            limits = [band.up_to for band in self.bands[:-1] if band.up_to is not None]
            if not self.bands or self.bands[-1].up_to is not None:
                raise refusal("The bands leave a gap at the top: end with one without up_to.")
            if len(limits) < len(self.bands) - 1 or any(a >= b for a, b in pairwise(limits)):
                raise refusal("Every band but the last needs an up_to above the one before.")
        if self.costs is not None:
            decisions = {frozenset(row) for row in self.costs.values()}
            if len(decisions) != 1 or len(next(iter(decisions))) < 2:
                raise refusal("Costs must price the same two or more decisions for every class.")
        if self.adverse_class is not None and self.adverse_classes:
            raise refusal("Give adverse_class or adverse_classes, not both.")
        self._check_rules()
        return self

    def _check_rules(self) -> None:
        names = [rule.name for rule in self.rules]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise refusal(f"Two rules are named {repeated[0]!r}. Give each a name of its own.")
        conditions = [condition for rule in self.rules for condition in rule.when]
        parts: list[RuleCondition | ValidRange] = [*conditions, *self.valid.values()]
        for count, most, things in (
            (len(self.named_inputs), MOST_INPUTS, "inputs"),
            (sum(len(part.operands) for part in parts), MOST_OPERANDS, "values"),
        ):
            if count > most:
                raise refusal(f"Rules and valid ranges name {count:,} {things}; {most:,} at most.")

    @property
    def named_inputs(self) -> list[str]:
        """What its rules and valid ranges read."""
        names = (condition.feature for rule in self.rules for condition in rule.when)
        return list(dict.fromkeys((*names, *self.valid, *self.inputs)))

    @property
    def adverse_names(self) -> list[str]:
        """The classes that count as adverse, as text."""
        one = () if self.adverse_class is None else (self.adverse_class,)
        return [text_of(label) for label in self.adverse_classes or one]

    def adverse_positions(self, classes: Sequence[Label] | None) -> list[int]:
        names = self.adverse_names
        return [at for at, label in enumerate(classes or ()) if text_of(label) in names]

    def adverse_position(self, classes: Sequence[Label] | None) -> int | None:
        """Of the most adverse class, if any counts as adverse."""
        return self.tie_order(classes)[0] if classes and self.adverse_names else None

    def adverse_score(self, values: Floats, classes: Sequence[Label] | None) -> Floats:
        """What bands cut, for each row: the adverse classes' probability, or a regression's value.

        The exports add the probabilities in the same order, so that they round alike.
        """
        first, *others = self.adverse_positions(classes) or [0]
        return sum((values[:, at] for at in others), values[:, first])

    def tie_order(self, classes: Sequence[Label]) -> list[int]:
        """The classes' positions, in the order in which they win a tie: the most adverse first."""
        positions = {text_of(label): at for at, label in enumerate(classes)}
        first = [*map(text_of, reversed(self.class_order or ())), *self.adverse_names]
        return [positions[name] for name in dict.fromkeys([*first, *positions])]

    def all_decisions(self, classes: Sequence[Label] | None) -> list[str]:
        """`decisions`, then those that only rules make."""
        return list(dict.fromkeys([*self.decisions(classes), *(r.decision for r in self.rules)]))

    def model_decisions(self, classes: Sequence[Label] | None) -> list[str]:
        """What `if_decision` can name: `decisions`, and that for a tie of costs."""
        return list(
            dict.fromkeys([*self.decisions(classes), *[self.on_fallback] * bool(self.costs)])
        )

    def decisions(self, classes: Sequence[Label] | None) -> list[str]:
        """What a score can lead to, `on_fallback` apart. A regression without bands has none."""
        if self.bands:
            return list(dict.fromkeys(band.decision for band in self.bands))
        if self.costs:
            return list(next(iter(self.costs.values())))
        return [text_of(label) for label in classes or ()]

    def cost_matrix(self, classes: Sequence[Label]) -> tuple[list[str], Floats]:
        """The decisions that `costs` prices, and their cost as [class, decision]."""
        rows = [(self.costs or {})[text_of(label)] for label in classes]
        decisions = list(rows[0])
        return decisions, np.array([[row[decision] for decision in decisions] for row in rows])

    def pick_classes(self, values: Floats, classes: Sequence[Label]) -> tuple[Array, Flags]:
        """The likeliest class's position for each row of probabilities, and whether it tied."""
        leading = values >= values.max(axis=1, keepdims=True) * (1 - ROUNDING)
        order = np.array(self.tie_order(classes) or [0])
        return order[leading[:, order].argmax(axis=1)], leading.sum(axis=1) > 1

    def pick_decisions(self, values: Floats, classes: Sequence[Label] | None) -> Array:
        """The decision, as text or None, for each row of probabilities or values."""
        if self.bands:
            cut = self.adverse_score(values, classes)
            bands = np.searchsorted([band.top for band in self.bands[:-1]], cut)
            return np.array([band.decision for band in self.bands], dtype=object)[bands]
        if classes is None:
            return np.full(len(values), None)
        if not self.costs:
            names = [text_of(label) for label in classes]
            return np.array(names, dtype=object)[self.pick_classes(values, classes)[0]]
        decisions, costs = self.cost_matrix(classes)
        expected = values @ costs
        slack = ROUNDING * (values @ np.abs(costs)).max(axis=1, keepdims=True)
        cheapest = expected <= expected.min(axis=1, keepdims=True) + slack
        picked = np.where(cheapest.sum(axis=1) > 1, len(decisions), cheapest.argmax(axis=1))
        return np.array([*decisions, self.on_fallback], dtype=object)[picked]


def refusal(message: str, feature: str | None = None) -> PolicyError:
    return PolicyError(message, "invalid_policy", feature)
