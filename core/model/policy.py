"""A policy turns a prediction into an action."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from whytree.core.arrays import Array, Flags, Floats
from whytree.core.data.features import Label, text_of
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import PolicyError

ROUNDING = 1e-12
"""Probabilities and costs closer than this, relative to their size, are equal."""

Name = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Amount = Annotated[float, Field(strict=True)]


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


class Policy(_Part):
    """Bands or costs pick the decision. With neither, it is the predicted class."""

    adverse_class: Label | None = Field(None, description="The class that reasons explain.")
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
    reason_codes: dict[str, ReasonCode] = {}
    fixed_features: tuple[str, ...] = Field((), description="Counterfactuals never change these.")

    @classmethod
    def of(cls, given: "Policy | Mapping[str, Any] | None") -> "Policy | None":
        """Validate, with an error that names the field."""
        try:
            return None if given is None else cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("policy", *first["loc"])))
            raise first.get("ctx", {}).get("error") or _refusal(
                f"{place}: {first['msg']}."
            ) from None

    @model_validator(mode="after")
    def _check_alone(self) -> Self:
        if self.bands is not None and self.costs is not None:
            raise _refusal("Give bands or costs, not both.")
        if self.bands is not None:
            limits = [band.up_to for band in self.bands[:-1] if band.up_to is not None]
            if not self.bands or self.bands[-1].up_to is not None:
                raise _refusal("The bands leave a gap at the top: end with one without up_to.")
            if len(limits) < len(self.bands) - 1 or any(a >= b for a, b in pairwise(limits)):
                raise _refusal("Every band but the last needs an up_to above the one before.")
        if self.costs is not None:
            decisions = {frozenset(row) for row in self.costs.values()}
            if len(decisions) != 1 or len(next(iter(decisions))) < 2:
                raise _refusal("Costs must price the same two or more decisions for every class.")
        return self

    def check(self, schema: Schema, classes: Sequence[Label] | None, class_weighted: bool) -> None:
        """Refuse a policy that does not fit a model with these inputs and classes."""
        for name in (*self.reason_codes, *self.fixed_features):
            if name not in schema.positions and name not in schema.other_columns:
                hint = suggestion(name, schema.positions)
                raise _refusal(f"The policy names {name!r}, which is not a feature.{hint}", name)
        if classes is not None:
            self._check_classes([text_of(label) for label in classes])
        elif self.adverse_class is not None or self.costs is not None:
            raise _refusal("A regression has no classes: use bands and adverse_direction.")
        if class_weighted and (self.bands or self.costs):
            raise _refusal(
                "class_weight distorts the probabilities that bands and costs rely on. "
                "Train without it, and state what each mistake costs in the policy's costs."
            )

    def _check_classes(self, names: list[str]) -> None:
        adverse = [] if self.adverse_class is None else [text_of(self.adverse_class)]
        for name in (*adverse, *(self.costs or ())):
            if name not in names:
                raise _refusal(f"{name!r} is not a class. The classes are {names[:20]}.")
        if self.costs and (unpriced := [name for name in names if name not in self.costs]):
            raise _refusal(f"Costs has no entry for the class {unpriced[0]!r}.")
        if self.adverse_direction:
            raise _refusal("adverse_direction is for a regression: name an adverse_class.")
        if self.bands and not adverse:
            raise _refusal("Bands cut the probability of adverse_class: name that class.")
        if any(not 0 <= (band.up_to or 0) < 1 for band in self.bands or ()):
            raise _refusal("Bands cut a probability: each up_to must be from 0 to below 1.")

    def adverse_position(self, classes: Sequence[Label] | None) -> int | None:
        if classes is None or self.adverse_class is None:
            return None
        return [text_of(label) for label in classes].index(text_of(self.adverse_class))

    def decisions(self, classes: Sequence[Label] | None) -> list[str]:
        """What it can decide, `on_fallback` apart. A regression without bands decides nothing."""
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
        picked = leading.argmax(axis=1)
        if (adverse := self.adverse_position(classes)) is not None:
            picked[leading[:, adverse]] = adverse
        return picked, leading.sum(axis=1) > 1

    def pick_decisions(self, values: Floats, classes: Sequence[Label] | None) -> Array:
        """The decision, as text or None, for each row of probabilities or values."""
        if self.bands:
            cut = values[:, self.adverse_position(classes) or 0]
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


def _refusal(message: str, feature: str | None = None) -> PolicyError:
    return PolicyError(message, "invalid_policy", feature)
