"""A policy as the fields of a form, and back.

A field's name is its path, such as `rules.0.when.1.operand`. The numbers only tell rows apart:
their order is that of the form, so a script can add and move rows freely.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from whytree.core.data.features import Feature, Label, text_of
from whytree.core.errors import DataError, WhytreeError
from whytree.core.export.wording import printable
from whytree.core.model.model import Model
from whytree.core.model.policy import Band, Policy, ReasonCode, Rule, RuleCondition, ValidRange
from whytree.service.console.plain_words import slips_of
from whytree.service.schemas.problem import Problem

Part = TypeVar("Part", bound=BaseModel)

LISTING = ("in", "not in")
_ALWAYS_CHOSEN = ("operator", "on_missing", "way", "direction", "kind")  # in a blank row too


class Fields:
    """The fields under one path."""

    def __init__(self, texts: Mapping[str, str], path: str = "") -> None:
        self.texts, self.path = texts, path

    def __getitem__(self, name: str) -> str:
        return self.texts.get(name, "").strip()

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self[name].splitlines() if line.strip()]

    def rows(self, name: str) -> list["Fields"]:
        """Those that are not blank."""
        found: dict[str, dict[str, str]] = {}
        for key, text in self.texts.items():
            if key.startswith(f"{name}."):
                row, _, rest = key.removeprefix(f"{name}.").partition(".")
                found.setdefault(row, {})[rest] = text
        return [
            Fields(texts, f"{self.path}{name}.{row}.")
            for row, texts in found.items()
            if any(text.strip() for key, text in texts.items() if not key.endswith(_ALWAYS_CHOSEN))
        ]

    def blank_row(self, name: str) -> "Fields":
        """For a script to copy, with a number of its own in place of the mark."""
        return Fields({}, f"{self.path}{name}.@{name}.")

    def refusal(self, name: str, message: str) -> Problem:
        return Problem(422, "invalid_policy", message, field=self.path + name)

    def amount(self, name: str, is_share: bool = False) -> float | None:
        """A share may be written as 20%. Any other amount could mean 20 or 0.2 by that."""
        if not (text := self[name]):
            return None
        is_percentage = is_share and text.endswith("%")
        with suppress(InvalidOperation):
            if (number := Decimal(text[:-1] if is_percentage else text)).is_finite():
                return float(number.scaleb(-2) if is_percentage else number)
        example = "0.2 or 20%" if is_share else "1250.5"
        raise self.refusal(name, f"Enter a number, such as {example}, in place of {text!r}.")

    def made(self, part: type[Part], **given: Any) -> Part:
        try:
            return part(**given)
        except ValidationError as error:
            slip = slips_of(error, self.refusal("", ""))[0]
            name = slip.fields[-1] if slip.fields else next(iter(self.texts))
            raise self.refusal(name, slip.text) from None


def shown(value: Any) -> str:
    """Text that a browser sends back as it is. A list has an item on each line."""
    if isinstance(value, tuple):
        return "\n".join(map(shown, value))
    return "" if value is None else printable(text_of(value)).strip()


def policy_fields(model: Model) -> Fields:
    return Fields({name: shown(value) for name, value in _flattened(_outline(model))})


def policy_from(model: Model, fields: Fields) -> Policy:
    return _Reader(model).policy(fields)


def fits_form(model: Model) -> bool:
    """Whether the form, sent unchanged, gives this very policy. If not, it must not be saved."""
    try:
        return policy_from(model, policy_fields(model)) == model.effective_policy
    except (Problem, WhytreeError):
        return False


def _outline(model: Model) -> dict[str, Any]:
    """The policy in the form's arrangement."""
    policy, classes = model.effective_policy, list(map(text_of, model.classes or ()))
    order, costs = list(map(text_of, policy.class_order or ())), policy.costs or {}
    return {
        **{f"adverse{classes.index(name)}": "on" for name in policy.adverse_names},
        **{f"rank{classes.index(name)}": rank for rank, name in enumerate(order, 1)},
        "adverse_direction": policy.adverse_direction,
        "on_fallback": policy.on_fallback,
        "bands": [dict(band) for band in policy.bands or ()],
        "costs": [
            {"decision": name} | {f"cost{at}": costs[each][name] for at, each in enumerate(classes)}
            for name in next(iter(costs.values()), ())
        ],
        "codes": [
            {"feature": name, "way": way, **dict(code)}
            for name, codes in policy.reason_codes.items()
            for way, code in ([("any", codes)] if isinstance(codes, ReasonCode) else codes)
            if code
        ],
        "directions": [{"feature": n, "direction": way} for n, way in policy.directions.items()],
        "fixed": [{"feature": name} for name in policy.fixed_features],
        "rules": [dict(rule) | {"when": list(map(dict, rule.when))} for rule in policy.rules],
        "valid": [{"feature": name, **dict(valid)} for name, valid in policy.valid.items()],
        "inputs": [{"feature": name, "kind": kind} for name, kind in policy.inputs.items()],
    }


def _flattened(outline: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in outline.items():
        if isinstance(value, list):
            for at, row in enumerate(value):
                yield from _flattened(row, f"{path}{name}.{at}.")
        else:
            yield path + name, value


class _Reader:
    """Text that the form showed stands for the very value that it was made from."""

    def __init__(self, model: Model) -> None:
        self._model, self._before = model, model.effective_policy
        values = [*model.schema.positions, *(value for _, value in _flattened(_outline(model)))]
        values += [item for value in values if isinstance(value, tuple) for item in value]
        self._texts = {shown(value): value for value in values if isinstance(value, str)}
        named = [(each.feature, each.operands) for rule in self._before.rules for each in rule.when]
        named += [(name, valid.operands) for name, valid in self._before.valid.items()]
        self._operands = {(name, shown(each)): each for name, some in named for each in some}
        self._kinds: dict[str, Any] = {}

    def policy(self, form: Fields) -> Policy:
        self._kinds = {name: row["kind"] for name, row in self._by_feature(form.rows("inputs"))}
        directions = self._by_feature(form.rows("directions"))
        ranges = self._by_feature(form.rows("valid"))
        policy = Policy.of(
            {
                **self._classes(form),
                "adverse_direction": form["adverse_direction"] or None,
                "bands": [self._band(row) for row in form.rows("bands")] or None,
                "costs": self._costs(form.rows("costs")) or None,
                "on_fallback": self._required(form, "on_fallback"),
                "reason_codes": self._codes(form.rows("codes")),
                "directions": {name: row["direction"] for name, row in directions},
                "fixed_features": [self._required(row, "feature") for row in form.rows("fixed")],
                "rules": [self._rule(row) for row in form.rows("rules")],
                "valid": {name: self._range(name, row) for name, row in ranges},
                "inputs": self._kinds,
            }
        )
        assert policy is not None
        return policy

    def _text(self, row: Fields, name: str) -> str | None:
        return self._texts.get(row[name], row[name] or None)

    def _required(self, row: Fields, name: str) -> str:
        if not (text := self._text(row, name)):
            raise row.refusal(name, "Fill this in.")
        return text

    def _by_feature(self, rows: Iterable[Fields], key: str = "feature") -> list[tuple[str, Fields]]:
        found: dict[str, Fields] = {}
        for row in rows:
            if found.setdefault(self._required(row, key), row) is not row:
                raise row.refusal(key, f"{row[key]!r} has a row above already. Remove one of them.")
        return list(found.items())

    def _classes(self, form: Fields) -> dict[str, Any]:
        before, classes = self._before, list(enumerate(self._model.classes or ()))
        adverse = [label for at, label in classes if form[f"adverse{at}"]]
        given: dict[str, Any] = {"adverse_classes": adverse or None}
        if set(map(text_of, adverse)) == set(before.adverse_names):
            given = before.model_dump(include={"adverse_class", "adverse_classes"})
        elif len(adverse) == 1:
            given = {"adverse_class": adverse[0]}
        ranked: dict[float, Label] = {}
        for at, label in classes if any(form[f"rank{at}"] for at, _ in classes) else ():
            if (rank := form.amount(f"rank{at}")) is None or rank in ranked:
                raise form.refusal(f"rank{at}", "Give each class a rank of its own, or none.")
            ranked[rank] = label
        spelled = {text_of(label): label for label in before.class_order or ()}
        order = [spelled.get(text_of(ranked[rank]), ranked[rank]) for rank in sorted(ranked)]
        return given | {"class_order": order or None}

    def _band(self, row: Fields) -> Band:
        up_to = row.amount("up_to", is_share=self._model.classes is not None)
        return row.made(Band, decision=self._required(row, "decision"), up_to=up_to)

    def _costs(self, rows: Iterable[Fields]) -> dict[str, dict[str, float]]:
        costs: dict[str, dict[str, float]] = {}
        for decision, row in self._by_feature(rows, "decision"):
            for at, label in enumerate(self._model.classes or ()):
                if (cost := row.amount(f"cost{at}")) is None:
                    raise row.refusal(f"cost{at}", "Fill this in, with 0 if it costs nothing.")
                costs.setdefault(text_of(label), {})[decision] = cost
        return costs

    def _codes(self, rows: Iterable[Fields]) -> dict[str, Any]:
        codes: dict[str, dict[str, ReasonCode]] = {}
        for row in rows:
            own = codes.setdefault(self._required(row, "feature"), {})
            if row["way"] in own or (own and "any" in (*own, row["way"])):
                message = "A feature has one code for any value, or else one for each direction."
                raise row.refusal("way", message)
            code, text = self._required(row, "code"), self._text(row, "text")
            own[row["way"]] = row.made(ReasonCode, code=code, text=text)
        return {name: own.get("any", own) for name, own in codes.items()}

    def _rule(self, row: Fields) -> Rule:
        if not (conditions := [self._condition(each) for each in row.rows("when")]):
            raise row.refusal("name", "Give this rule a condition, or remove it.")
        return row.made(
            Rule,
            **{name: self._required(row, name) for name in ("name", "decision")},
            **{name: self._text(row, name) for name in ("code", "text")},
            when=conditions,
            if_decision=[self._texts.get(line, line) for line in row.lines("if_decision")] or None,
            on_missing=row["on_missing"],
        )

    def _condition(self, row: Fields) -> RuleCondition:
        feature, operator = self._required(row, "feature"), row["operator"]
        values = self._values(feature, row, "operand")
        operand = values[0] if len(values) == 1 and operator not in LISTING else values or None
        return row.made(RuleCondition, feature=feature, operator=operator, operand=operand)

    def _range(self, feature: str, row: Fields) -> ValidRange:
        limits = {end: value for end in ("min", "max") for value in self._values(feature, row, end)}
        return row.made(ValidRange, values=self._values(feature, row, "values") or None, **limits)

    def _values(self, feature: str, row: Fields, name: str) -> list[Label]:
        try:
            return [self._value(feature, line) for line in row.lines(name)]
        except DataError as error:
            raise row.refusal(name, error.message) from None

    def _value(self, name: str, text: str) -> Label:
        """It is read as the same text would be in a row that is sent for a decision."""
        has_same_type = self._kinds.get(name) == self._before.inputs.get(name)
        if has_same_type and (name, text) in self._operands:
            return self._operands[name, text]
        feature = self._input(name, text)
        value = text if feature.kind == "category" else feature.clean(text)
        if value is None:
            raise DataError(f"{text!r} stands for a missing value.", "wrong_type", name)
        return value if isinstance(value, int | float) else text_of(value)

    def _input(self, name: str, example: str) -> Feature:
        """One that only the policy reads has the type given for it, or else that of its value."""
        schema = self._model.schema
        if name in schema.positions:
            return schema.feature(name)
        reading = schema.readings.get(name)
        if kind := self._kinds.get(name) or (reading and reading.kind):
            return Feature(
                name, kind, reading=reading if reading and reading.kind == kind else None
            )
        with suppress(InvalidOperation):
            if Decimal(example).is_finite():
                return Feature(name, "number")
        return Feature(name, "boolean" if example in ("true", "false") else "category")
