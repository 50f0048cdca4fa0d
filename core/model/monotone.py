"""Monotone constraints: features that may move the model's score in one direction only.

The promise is about two rows that differ in one constrained feature, and both have a value for it.
A missing value has no place in the order. The other features may hold anything.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat, StrictInt, model_validator

from whytree.core.arrays import Floats
from whytree.core.data.features import Label, quoted, text_of
from whytree.core.data.formula_signs import slopes
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import ParameterError, invalid_parameter
from whytree.core.model.conditions import joined

EXAMPLE = '{"of_class": "bad", "raises": ["debt"], "lowers": ["income"]}'
_Class = str | StrictBool | StrictInt | StrictFloat


class Directions(NamedTuple):
    """`Monotone`, by position."""

    signs: tuple[int, ...]
    """For each feature: 1 if it raises the score, -1 if it lowers it, and 0 if it is free."""
    outputs: tuple[int, ...] = (0,)
    """The columns of a tree's values whose sum is the score: classes, or 0 for a regression."""

    @property
    def output(self) -> int:
        """The one that split searches go by. They only avoid backward splits, so one will do."""
        return self.outputs[0]

    def scores(self, values: Floats) -> Floats:
        """From a row of values for each node."""
        return np.asarray(values[:, sorted(self.outputs)].sum(axis=1))

    def of_score(self, score: int) -> "Directions":
        """For a tree that adds to one class's log odds. With two classes, that is class 1.

        Some classes' probability rises if their own scores rise and every other class's falls.
        """
        return Directions(tuple(sign if score in self.outputs else -sign for sign in self.signs))


class Monotone(BaseModel):
    """Features that may only raise, or only lower, a class's probability or a predicted number."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    of_class: _Class | tuple[_Class, ...] | None = None
    """With several, the score is the sum of their probabilities."""
    raises: tuple[str, ...] = ()
    lowers: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.signs:
            raise _refusal(f"monotone names no feature. Leave it out, or write it as {EXAMPLE}.")
        for name, uses in Counter(self.raises + self.lowers).items():
            if uses > 1:
                advice = "Name it once, in raises or in lowers."
                raise _refusal(f"monotone names {quoted(name)} {uses} times. {advice}")
        return self

    @property
    def signs(self) -> dict[str, int]:
        return dict.fromkeys(self.raises, 1) | dict.fromkeys(self.lowers, -1)

    def directions(self, schema: Schema, classes: Sequence[Label] | None) -> Directions:
        """Refuses a feature or a class that the model lacks, and a feature with no order."""
        signs = self.signs
        for name in signs:
            _check_feature(schema, name)
        signs |= _through_formulas(schema, signs)
        return Directions(
            tuple(signs.get(f.name, 0) for f in schema.features), self.outputs(classes)
        )

    def sentences(self, schema: Schema, target: str) -> list[str]:
        """What each constraint promises, and what that asks of the derived features."""
        score = f"the predicted {target}"
        if self._class_names:
            score = f"the probability that {target} is {joined(self._class_names, 'or')}"
        stated, sentences = self.signs, []
        for name, sign in (stated | _through_formulas(schema, stated)).items():
            text = f"A higher {name} never {'lowers' if sign > 0 else 'raises'} {score}"
            operands = schema.formulas[name].operands if name in schema.formulas else ()
            if inputs := [each for each in operands if each in stated]:
                text += f", so the promise on {joined(inputs)} holds while {name} has a value"
            sentences.append(f"{text}.")
        return sentences

    def outputs(self, classes: Sequence[Label] | None) -> tuple[int, ...]:
        own = self._class_names
        if classes is None:
            if own:
                given = quoted(own[0])
                raise _refusal(f"monotone has of_class {given}, but a regression has no classes.")
            return (0,)
        names = [text_of(label) for label in classes]
        if (unknown := [name for name in own if name not in names]) or not own:
            given = f"; got {quoted(unknown[0])}" if unknown else ""
            raise _refusal(
                "monotone needs of_class, the class whose probability its features raise or lower: "
                f"one or several of {names[:20]}{given}."
            )
        if len(own) == len(names) > 1:
            raise _refusal("monotone lists every class in of_class. Their sum is always 1.")
        return tuple(map(names.index, own))

    @property
    def _class_names(self) -> list[str]:
        given = self.of_class if isinstance(self.of_class, tuple) else [self.of_class]
        return list(dict.fromkeys(text_of(label) for label in given if label is not None))


def monotone_of(params: Mapping[str, Any]) -> Monotone | None:
    """The constraints among a model's recorded parameters."""
    given = params.get("monotone")
    return None if given is None else Monotone.model_validate(given)


def _through_formulas(schema: Schema, signs: Mapping[str, int]) -> dict[str, int]:
    """What constraints on inputs ask of the features that are derived from them."""
    implied: dict[str, int] = {}
    for derived, formula in schema.formulas.items():
        inputs = [name for name in formula.operands if name in signs]
        asked = {signs[name] * slope for name in inputs for slope in slopes(schema, derived, name)}
        if len(asked | {signs[name] for name in signs if name == derived}) > 1:
            raise _refusal(
                f"No one direction of {derived!r} keeps the constraints on {inputs}: it moves both "
                "ways with one of them, or the constraints disagree. Constrain the derived feature "
                "alone, or change its formula."
            )
        if asked:
            implied[derived] = asked.pop()
    return implied


def _check_feature(schema: Schema, name: str) -> None:
    if name not in schema.positions:
        hint = suggestion(name, schema.positions)
        if name in schema.other_columns:
            hint = " That column is left out of the model."
        raise _refusal(f"monotone names {quoted(name)}, which is not a feature.{hint}")
    feature = schema.features[schema.positions[name]]
    if feature.kind == "category" and not feature.is_ordinal:
        raise _refusal(
            f"monotone names {quoted(name)}, whose categories have no order. List its levels in "
            "ordered, lowest first."
        )


def _refusal(message: str) -> ParameterError:
    return invalid_parameter(message, "monotone")
