"""Each feature's marginal profile: how the outcome varied with it alone, over the training rows.

Profiles change no decision. They tell reasons and counterfactuals which way a feature is adverse on
the whole, whatever the policy, and which values are realistic.
"""

import re
from typing import NamedTuple

_CODE = re.compile(r"-[1-9]|-9+|9{3,}")


class Profile(NamedTuple):
    """An item per bin. A category is a bin of its own, and missing values are in none."""

    rows: tuple[float, ...]
    """How many rows' worth of evidence the bin holds."""
    means: tuple[tuple[float, ...], ...]
    """Each class's share or, for a regression, the target's mean rank from 0 to 1."""
    starts: tuple[float, ...] = ()
    """For a number or a date, the least code in the bin."""
    stretches: tuple[tuple[float, float], ...] = ()
    """For a number or a date, the ranges of codes that training covered without a wide gap."""


def looks_like_code(number: float) -> bool:
    """Whether tables often write this number for "unknown" or "does not apply", as -9 or 999."""
    return number.is_integer() and _CODE.fullmatch(str(int(number))) is not None
