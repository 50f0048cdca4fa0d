"""The functions whose source goes into a Python export. They may use the standard library only.

They repeat what `Feature`, `Schema`, `Traversal`, `Policy` and `Rulebook` do. Tests compare them.
"""

import math
import re
import unicodedata
from collections import abc
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any


def _read(row: Any, inputs: Any, columns: Any) -> dict[str, Any]:
    """Each input's value as the tree compares it, or None if it is missing."""
    values: dict[str, Any] = {}
    for name, (read, may_be_absent) in inputs.items():
        if name not in row and not (may_be_absent and columns.issuperset(row.keys())):
            raise ValueError(f"{name!r} is absent. Send its value, or None if it is unknown.")
        value = row.get(name)
        if type(value).__module__ == "numpy":
            kind = value.dtype.kind
            if kind == "f" and value.itemsize < 8 and not float(value).is_integer():
                value = value.astype(str).astype(float)  # as it prints
            value = (value.astype(f"{kind}8[us]") if kind in "Mm" else value).item()
        is_blank = isinstance(value, str) and not value.strip()
        if is_blank or value is None or type(value).__name__ == "NAType" or value != value:
            values[name] = None
            continue
        try:
            values[name] = read(value)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{name!r} cannot be {value!r:.60}: {error}") from None
    return values


def _flat(row: Any, parents: Any, columns: Any, prefix: str = "") -> dict[str, Any]:
    """The row with its nested inputs under their dotted names. None for an object omits them."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        name = f"{prefix}{key}"
        members = {name: value}
        if name in parents and isinstance(value, abc.Mapping):
            members = _flat(value, parents, columns, f"{name}.")
        elif name in parents and name not in columns and value is None:
            members = {}
        if twice := flat.keys() & members.keys():
            raise ValueError(f"A row has {min(twice)!r} twice, nested and with a dot. Keep one.")
        flat |= members
    return flat


def _as_written(reading: Any, read: Any) -> Any:
    """A reader that first takes a value as the training file would have meant it."""
    return lambda value: None if (meant := reading.apply(value)) is None else read(meant)


def _number(value: Any) -> float:
    pattern = r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?"
    if isinstance(value, str) and re.fullmatch(pattern, value.strip(), re.ASCII):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, Real | Decimal) or math.isinf(value):
        raise ValueError("it must be a finite number")
    return float(value)


def _numeric_category(value: Any) -> float:
    """A whole number keeps all of its digits, which a float might not."""
    whole = re.fullmatch(r"([+-]?\d{1,40})(\.0*+)?", str(value).strip(), re.ASCII)
    if whole and isinstance(value, int | str | Decimal) and -(2**63) <= int(whole[1]) < 2**64:
        return int(whole[1])
    return _number(value)


def _text(value: Any) -> str:
    is_pandas_range = type(value).__name__ in ("Interval", "Period")
    if not (is_pandas_range or isinstance(value, str | Real | Decimal | date)):
        raise ValueError("it must be a single value")
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _boolean(value: Any) -> bool:
    text = _text(value).strip().lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError("it must be true or false")
    return text in ("true", "1")


def _category(*categories: str) -> Any:
    """A reader that matches exactly, or else by a unique trimmed, case-folded spelling."""
    known = set(categories)
    by_spelling: dict[str, list[str]] = {}

    def spelling(text: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split())

    def read(value: Any) -> str:
        text = _text(value)
        text.encode()  # refuses half of a surrogate pair
        if text in known or len("".join(text.split())) > longest:
            return text
        alike = by_spelling.get(spelling(text), [])
        return alike[0] if len(alike) == 1 else text

    for category in categories:
        by_spelling.setdefault(spelling(category), []).append(category)
    longest = 4 * max(map(len, by_spelling), default=0)  # up to four characters compose into one
    return read


def _date(value: Any, has_time: bool = False) -> str:
    """A date, or a moment in UTC, as ISO text: that sorts in order of time."""
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value.strip(), re.ASCII):
        value = datetime.fromisoformat(value.strip())
    if not isinstance(value, date):
        raise ValueError("it must be a date, written as 2026-03-31")
    if isinstance(value, datetime) and value.tzinfo and has_time:
        value = value.astimezone(UTC)
    time = value.time() if isinstance(value, datetime) else datetime.min.time()
    moment = datetime.combine(value, time)
    return moment.isoformat() if has_time else moment.date().isoformat()


def _derive(formula: Any, values: Any) -> float | None:
    """None if an operand is, after a division by zero, or if the result is not finite."""
    try:
        result: float = formula(values)
    except (TypeError, ZeroDivisionError):
        return None
    return result if math.isfinite(result) else None


def _extreme(pick: Any, *terms: float) -> Any:
    return math.nan if any(map(math.isnan, terms)) else pick(terms)


def _microseconds(text: str) -> float:
    """Since 1970, rounded up if a float cannot hold them."""
    span = datetime.fromisoformat(text).replace(tzinfo=None) - datetime(1970, 1, 1)
    ticks = span // datetime.resolution
    return float(ticks) if float(ticks) >= ticks else math.nextafter(ticks, math.inf)


def _blend(values: Any, splits: Any, answers: Any) -> tuple[int, list[float], bool]:
    """The node where the path ends, the probabilities, and whether they are a fallback.

    A missing value takes every branch, weighted by its training rows. A category with no branch
    stops at its node. Either is a fallback if training never saw it in that feature.
    """
    pending, reached, stops, fallback = [(0, 1.0)], {}, [], False
    while pending:
        node, weight = pending.pop()
        name, seen, total, branches = splits.get(node, (None, None, None, ()))
        if taken := [child for child, _, test in branches if test(values)]:
            pending.append((taken[0], weight))
            continue
        stops.append(node)
        fallback |= bool(branches) and values[name] not in seen
        if branches and values[name] is None:
            pending += [(child, weight * size / total) for child, size, _ in branches]
        else:
            reached[node] = weight
    shares = [0.0] * len(answers[0])
    for node, weight in sorted(reached.items()):
        shares = [mixed + weight * own for mixed, own in zip(shares, answers[node], strict=True)]
    return stops[0], shares, fallback


def _card(values: Any, base: Any, trees: Any) -> tuple[list[int], bool]:
    """Each total, and whether the row found no branch in some tree."""
    ends = [(points, *traverse(values)) for traverse, points in trees.values()]
    items = [points[node] for points, node, _ in ends]
    return list(map(sum, zip(base, *items, strict=True))), any(end[2] for end in ends)


def _chances(totals: list[float], to_double: int) -> list[float]:
    """A lead of `to_double` points makes one class twice as likely as another."""
    odds = [2 ** ((total - max(totals)) / to_double) for total in totals]
    return [each / sum(odds) for each in odds]


def _likeliest(shares: list[float], tie_order: list[int], rounding: float) -> int:
    """The position of the likeliest class. Of several, the first in `tie_order` wins."""
    return next(at for at in tie_order if shares[at] >= max(shares) * (1 - rounding))


def _check_ranges(values: Any, ranges: Any) -> None:
    for name, (is_valid, expected) in ranges.items():
        if values[name] is not None and not is_valid(values[name]):
            raise ValueError(f"{name!r} must be {expected}, or None; got {values[name]!r:.60}.")


def _apply_rules(answer: Any, values: Any, rules: Any, on_fallback: str) -> Any:
    """The first rule that holds decides, unless an open one before it might decide otherwise.

    A rule is open if none of its conditions is false, and some is unknown (None). An open rule
    otherwise makes the answer a fallback.
    """
    undecided: set[str] = set()
    for name, (decision, if_decision, if_unknown, conditions) in rules.items():
        truths = [if_unknown if truth is None else truth for truth in conditions(values)]
        if if_decision:
            truths.append(None if answer["fallback"] else answer["decision"] in if_decision)
        if all(truths):
            if undecided <= {decision}:
                return answer | {"decision": decision, "fallback": False, "rule": name}
            break
        if False not in truths:
            undecided.add(decision)
    changed = {"decision": on_fallback, "fallback": True} if undecided else {}
    return answer | changed | {"rule": None}


def _band(share: float, bands: Any, rounding: float) -> Any:
    """The decision of the first band whose inclusive limit `share` does not pass."""
    return next(name for top, name in bands if top is None or share <= top + abs(top) * rounding)


def _cheapest(shares: list[float], costs: Any, on_tie: str, rounding: float) -> Any:
    """The decision with the lowest expected cost."""
    terms = {name: list(map(float.__mul__, shares, row)) for name, row in costs.items()}
    slack = rounding * max(sum(map(abs, row)) for row in terms.values())
    least = min(map(sum, terms.values()))
    cheapest = [name for name, row in terms.items() if sum(row) <= least + slack]
    return cheapest[0] if len(cheapest) == 1 else on_tie
