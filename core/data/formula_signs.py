"""Which way a formula moves when one of its inputs rises, worked out from signs alone."""

from collections.abc import Callable
from typing import NamedTuple

from whytree.core.data.formulas import fold, parse
from whytree.core.data.schema import Schema

Signs = frozenset[int]
"""Those of 1 and -1 that a quantity can have. It can always be zero."""

_ZERO, _UP, _DOWN, _EITHER = map(frozenset[int], ((), (1,), (-1,), (1, -1)))


class _Term(NamedTuple):
    value: Signs
    slope: Signs


def slopes(schema: Schema, derived: str, rising: str) -> Signs:
    """An input counts as never negative if it never was in training."""

    def leaf(term: str | float) -> _Term:
        if isinstance(term, float):
            return _Term(_DOWN if term < 0 else _UP, _ZERO)
        has_negatives = (schema.feature(term).low or 0) < 0
        return _Term(_EITHER if has_negatives else _UP, _UP if term == rising else _ZERO)

    return fold(parse(derived, str(schema.feature(derived).formula)), leaf, _OPERATIONS).slope


def _times(first: Signs, second: Signs) -> Signs:
    return frozenset(one * other for one in first for other in second)


def _sum(*terms: _Term) -> _Term:
    return _Term(*(_ZERO.union(*parts) for parts in zip(*terms, strict=True)))


def _product(first: _Term, second: _Term) -> _Term:
    slope = _times(first.slope, second.value) | _times(second.slope, first.value)
    return _Term(_times(first.value, second.value), slope)


def _reciprocal(term: _Term) -> _Term:
    """It falls as the term rises, but jumps up where the term passes zero."""
    return _Term(term.value, _times(term.slope, _EITHER if term.value == _EITHER else _DOWN))


def _greatest(*terms: _Term) -> _Term:
    either = _sum(*terms)
    return either._replace(value=_UP) if any(term.value == _UP for term in terms) else either


_OPERATIONS: dict[str, Callable[..., _Term]] = {
    "+": _sum,
    "-": lambda first, second: _sum(first, _product(second, _Term(_DOWN, _ZERO))),
    "*": _product,
    "/": lambda first, second: _product(first, _reciprocal(second)),
    "abs": lambda term: _Term(_UP, _times(term.slope, term.value)),
    "min": _sum,
    "max": _greatest,
}
