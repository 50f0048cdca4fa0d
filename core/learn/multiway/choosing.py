"""Which feature a node splits on. This is the difference between ID3's greed and C4.5's."""

from collections.abc import Callable, Iterable, Sequence

from whytree.core.data.features import Feature
from whytree.core.kernels.multiway_search import J48_SLACK
from whytree.core.learn.multiway.splitter import Option

_NEARLY_AVERAGE = 1e-3
_MANY_CATEGORIES = 0.3  # as a share of the training rows


def by_gain(options: Sequence[Option], tolerance: float) -> Option | None:
    return _first_best(options, lambda option: option.gain, tolerance)


def by_gain_ratio(options: Sequence[Option], in_average: Sequence[bool]) -> Option | None:
    """The best ratio among the features of at least average gain.

    Without that bar a split that peels off a few rows would win by its tiny split information.
    """
    gains = [option.gain for option in options if in_average[option.feature]]
    if not gains:
        return None
    bar = sum(gains) / len(gains) - _NEARLY_AVERAGE
    eligible = (option for option in options if option.gain >= bar)
    return _first_best(eligible, lambda option: option.gain_ratio, J48_SLACK)


def counted_in_average(features: Sequence[Feature], rows: int) -> list[bool]:
    """A feature with very many categories gains by chance, and would put the bar out of reach."""
    modest = [len(feature.categories) < _MANY_CATEGORIES * rows - J48_SLACK for feature in features]
    return modest if any(modest) else [True] * len(features)


def _first_best(
    options: Iterable[Option], merit: Callable[[Option], float], tolerance: float
) -> Option | None:
    best, best_merit = None, 0.0
    for option in options:
        if merit(option) > best_merit + tolerance:
            best, best_merit = option, merit(option)
    return best
