"""Counts and sums that can be added together, so that no record has to be read twice."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

Counts = defaultdict[str, float]


class Spread(NamedTuple):
    """Plain sums of squares would lose the variance of large numbers to rounding."""

    rows: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """About the mean."""

    def plus(self, other: "Spread") -> "Spread":
        if not other.rows:
            return self
        rows, gap = self.rows + other.rows, other.mean - self.mean
        between = gap * gap * self.rows * other.rows / rows
        mean = self.mean + gap * (other.rows / rows)
        return Spread(rows, mean, self.squares + other.squares + between)


class Tally:
    """Sections of named counts. `tally["leaf:4"]["outcomes"]` is 0 until something is added."""

    def __init__(self) -> None:
        self._sections: defaultdict[str, Counts] = defaultdict(lambda: defaultdict(int))
        self.spread = Spread()
        """Of a regression's outcomes."""

    def __getitem__(self, section: str) -> Counts:
        return self._sections[section]

    def under(self, prefix: str) -> Iterator[tuple[str, Counts]]:
        """The sections whose names start with `prefix`, by the rest of their names."""
        return named(self._sections, prefix)

    def add(self, document: Mapping[str, Any]) -> Self:
        """Add another tally, given as its `document`."""
        for section, counts in document["sections"].items():
            mine = self._sections[section]
            for name, count in counts.items():
                mine[name] += count
        self.spread = self.spread.plus(Spread(*document["spread"]))
        return self

    @property
    def document(self) -> dict[str, Any]:
        return {"sections": self._sections, "spread": list(self.spread)}


def named(items: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    found = [(name, item) for name, item in items.items() if name.startswith(prefix)]
    return ((name.removeprefix(prefix), item) for name, item in found)
