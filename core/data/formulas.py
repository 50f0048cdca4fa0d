"""The formulas of derived features. A formula is parsed into terms, and is never run as code.

`fold` gives terms their meaning: for a row, for a table, and as source text in each export.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import MICROSECONDS_A_DAY, Feature, quoted, tidy
from whytree.core.errors import ParameterError, invalid_parameter

MOST_TOKENS, MOST_CHARACTERS = 100, 1000

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<function>(?i:min|max|abs))(?=\s*\()"
    r"|`(?P<quoted>[^`]+)`|(?P<name>[^\W\d][\w.]*)|(?P<mark>[-+*/(),])|\S"
)
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_GRAMMAR = (
    "It may hold inputs, numbers, + - * /, brackets, min, max and abs. Put a name that has spaces "
    "or signs in `backticks`."
)


class Operation(NamedTuple):
    operator: str
    """One of + - * /, min, max, abs, or `days`: the difference of two dates."""
    operands: tuple["Term", ...]


Term = Operation | str | float
"""An operation, an input's name, or a constant."""
Value = TypeVar("Value")


def fold(
    term: Term, leaf: Callable[[Any], Value], operations: Mapping[str, Callable[..., Value]]
) -> Value:
    """A term's value, from those of its names and constants, and a function for each operator."""
    if type(term) is not Operation:
        return leaf(term)
    return operations[term.operator](*[fold(each, leaf, operations) for each in term.operands])


def operands_of(term: Term) -> list[str]:
    """The inputs that it names, each once."""
    if isinstance(term, Operation):
        return list(dict.fromkeys(name for each in term.operands for name in operands_of(each)))
    return [term] if isinstance(term, str) else []


def parse(name: str, text: str) -> Term:
    """The terms of the formula for the feature `name`, before the inputs' kinds are known."""
    if len(text) > MOST_CHARACTERS or len(_TOKEN.findall(text)) > MOST_TOKENS:
        limits = f"{MOST_TOKENS} names, numbers and signs, in {MOST_CHARACTERS:,} characters"
        raise invalid_formula(name, f"is too long. It may have {limits}.")
    if re.search(r"(?<![\w.])\d+,\d", text):
        fault = "has a comma between digits. Write 1500 or 1.5, or put a space after the comma."
        raise invalid_formula(name, fault)
    leaves: dict[str, Term] = {}

    def placeholder(token: re.Match[str]) -> str:
        """Python's parser sees only the structure, so a column may be called `class` or `µ`."""
        if token.lastgroup is None:
            raise invalid_formula(name, f"cannot hold {quoted(token[0])}. {_GRAMMAR}")
        if token.lastgroup in ("function", "mark"):
            return token[0].lower()
        leaf = float(token[0]) if token["number"] else token[token.lastgroup]
        if leaf == math.inf:
            raise invalid_formula(name, f"holds {token[0]}, which is too large a number.")
        leaves[key := f"_{len(leaves)}"] = leaf
        return key

    def term_of(node: ast.expr) -> Term:
        match node:
            case ast.Name(key) if key in leaves:
                return leaves[key]
            case ast.UnaryOp(ast.USub(), inner):
                return Operation("*", (-1.0, term_of(inner)))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return Operation(_OPERATORS[type(sign)], (term_of(left), term_of(right)))
            case ast.Call(ast.Name("abs"), [only]):
                return Operation("abs", (term_of(only),))
            case ast.Call(ast.Name("min" | "max" as function), [_, _, *_] as several):
                return Operation(function, tuple(map(term_of, several)))
        raise SyntaxError

    try:
        source = " ".join(map(placeholder, _TOKEN.finditer(text)))
        term = term_of(ast.parse(source, mode="eval").body)
    except SyntaxError:
        raise invalid_formula(name, f"cannot be read: {quoted(text)}. {_GRAMMAR}") from None
    if not operands_of(term):
        raise invalid_formula(name, "names no input.")
    return term


def inputs_named(derive: Mapping[str, str] | None) -> set[str]:
    """The inputs that any of these formulas reads."""
    return {each for pair in (derive or {}).items() for each in operands_of(parse(*pair))}


def named_formulas(lines: Iterable[str]) -> dict[str, str]:
    """`derive`, from lines that a person typed, such as `dti = debt / income`."""
    derive: dict[str, str] = {}
    for line in lines:
        name, equals, text = (part.strip() for part in line.partition("="))
        if not equals:
            raise invalid_formula(line, "needs a name, as in dti = debt / income.")
        if name in derive:
            raise invalid_formula(name, "is given twice.")
        derive[name] = text
    return derive


def invalid_formula(name: str, fault: str) -> ParameterError:
    return invalid_parameter(f"The formula of {quoted(name)} {fault}", "derive")


_OfRow = Callable[[Sequence[Any]], float]


class Formula:
    """A derived feature's terms, checked against the inputs. A date counts as its microseconds.

    The result is missing if an operand is, after a division by zero, or if it is not finite.
    """

    def __init__(self, name: str, text: str, inputs: Sequence[Feature]) -> None:
        self._name, parsed = name, parse(name, text)
        known = {feature.name: (at, feature) for at, feature in enumerate(inputs)}
        self.operands = operands_of(parsed)
        for operand in self.operands:
            if operand not in known:
                raise invalid_formula(name, f"names {quoted(operand)}, which is not an input.")
            if not (feature := known[operand][1]).is_ordered:
                fault = f"needs numbers or dates, and {operand!r} is a {feature.kind}."
                raise invalid_formula(name, fault)
        self._inputs = {operand: known[operand] for operand in self.operands}
        self.term, is_date = self._typed(parsed)
        if is_date:
            raise invalid_formula(name, "gives a date. Subtract another date, for a count of days.")

    def of_row(self, values: Sequence[Any]) -> int | float | None:
        """From the inputs' clean values."""
        result = self._for_a_row(values)
        return tidy(result) if math.isfinite(result) else None

    @cached_property
    def _for_a_row(self) -> _OfRow:
        """The term as nested functions, so that no row has to walk it."""

        def leaf(term: str | float) -> _OfRow:
            if isinstance(term, float):
                return lambda _: term
            at, feature = self._inputs[term]
            encode, scale = feature.encode, scale_of(feature)
            return lambda values: encode(values[at]) * scale

        return fold(self.term, leaf, {name: partial(_applied, f) for name, f in _FOR_A_ROW.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {name: held for name, held in vars(self).items() if name != "_for_a_row"}

    def of_table(self, columns: Sequence[Floats]) -> Floats:
        """From the inputs' codes."""

        def leaf(term: str | float) -> Any:
            if isinstance(term, float):
                return np.float64(term)
            at, feature = self._inputs[term]
            return columns[at] if (scale := scale_of(feature)) == 1 else columns[at] * scale

        with np.errstate(all="ignore"):
            result = fold(self.term, leaf, _FOR_A_TABLE)
        return np.where(np.isfinite(result), result + 0.0, np.nan)

    def _typed(self, term: Term) -> tuple[Term, bool]:
        """The term with its differences of dates marked, and whether it is a date itself."""
        if not isinstance(term, Operation):
            return term, isinstance(term, str) and self._inputs[term][1].kind == "date"
        operands, are_dates = zip(*map(self._typed, term.operands), strict=True)
        if all(are_dates) and term.operator == "-":
            return Operation("days", operands), False
        if any(are_dates) and not (all(are_dates) and term.operator in ("min", "max")):
            fault = "can only subtract one date from another, or take the min or max of dates."
            raise invalid_formula(self._name, fault)
        return Operation(term.operator, operands), any(are_dates)


def _applied(operation: Callable[..., float], *operands: _OfRow) -> _OfRow:
    if len(operands) != 2:
        return lambda values: operation(*[operand(values) for operand in operands])
    first, second = operands
    return lambda values: operation(first(values), second(values))


def scale_of(feature: Feature) -> int:
    """What a formula multiplies an input's code by."""
    return MICROSECONDS_A_DAY if feature.kind == "date" and not feature.has_time else 1


_FOR_BOTH: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "abs": abs,
    "days": lambda later, earlier: (later - earlier) / MICROSECONDS_A_DAY,
}
_FOR_A_ROW: dict[str, Callable[..., float]] = _FOR_BOTH | {
    "/": lambda above, below: above / below if below else math.nan,
    "min": lambda *values: math.nan if any(map(math.isnan, values)) else min(values),
    "max": lambda *values: math.nan if any(map(math.isnan, values)) else max(values),
}
_FOR_A_TABLE = _FOR_BOTH | {
    "/": lambda above, below: np.where(below == 0, np.nan, above / below),
    "min": lambda *columns: reduce(np.minimum, columns),
    "max": lambda *columns: reduce(np.maximum, columns),
}
