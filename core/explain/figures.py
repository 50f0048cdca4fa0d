"""Number formatting for probabilities, values and counts. Thresholds are never rounded."""

from whytree.core.data.features import text_of
from whytree.core.model.policy import ROUNDING, Policy


def figure(number: float, digits: int, policy: Policy | None = None) -> str:
    """`number` to so many significant digits, but with all of its whole part.

    It gets more digits where rounding would seem to put it in another of the policy's bands, or
    turn it into 1.
    """
    bands = policy.bands if policy and policy.bands else ()
    limits = [1.0, *(band.up_to for band in bands if band.up_to is not None)]
    for shown in range(max(digits, len(f"{abs(number):.0f}")), 17):
        rounded = float(f"{number:.{shown}g}")
        if not any(_misleads(rounded, number, limit) for limit in limits):
            return text_of(rounded)
    return text_of(number)


def signed(effect: float) -> str:
    return f"{'+' if effect >= 0 else ''}{figure(effect, 3)}"


def count(rows: float) -> str:
    """A number of rows, which is fractional under C4.5."""
    return f"{rows:,.2f}".rstrip("0").rstrip(".")


def rows_text(rows: float, noun: str = "row") -> str:
    return f"{count(rows)} {noun}{'' if rows == 1 else 's'}"


def size_text(leaves: int, splits: int | None = None) -> str:
    """A scorecard is measured in splits, and any other model in leaves."""
    if splits is not None:
        return rows_text(splits, "split")
    return f"{leaves:,} {'leaf' if leaves == 1 else 'leaves'}"


def _misleads(rounded: float, number: float, limit: float) -> bool:
    """Whether rounding has moved a number onto a limit, or across it."""
    if abs(number - limit) <= abs(limit) * ROUNDING:
        return False
    return rounded == limit or (rounded <= limit) != (number <= limit)
