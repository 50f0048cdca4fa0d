"""The held-out summary: totals of the held-out rows by score, from which any policy's figures come.

Rows with neighbouring scores share a *cell*, so a summary is small, and holds no row's inputs.
It is a stored format.
"""

import io
import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.data.sources import as_coded
from whytree.core.model.policy import Policy
from whytree.core.report import metrics
from whytree.core.report.decision_types import BinKind
from whytree.core.report.ranking import Ranking, ranking_of

FEWEST_IN_A_RANGE = 5  # rows; a score that fewer have is kept only as part of a range
MOST_RANGES = 500
ROWS, WEIGHT, SQUARED_WEIGHT = range(3)
OUTCOMES = slice(3, None)
"""The totals of a cell. `OUTCOMES` is each class's weight, or a regression's weighted sum."""

_Stored = Annotated[Array, PlainValidator(np.asarray), PlainSerializer(lambda a: a.tolist())]


class Grouping(BaseModel):
    """The groups of one monitored column."""

    column: str
    labels: list[str]
    kinds: list[BinKind]
    reference: int | None


class Monitored(NamedTuple):
    """A monitored column, with the group of each row."""

    grouping: Grouping
    in_training: Ints
    in_validation: Ints | None


class Cells(BaseModel):
    """Each array has an item per cell. The rows of a cell got the same decision."""

    scores: _Stored
    """[cell, class] the mean probabilities, or [cell, 1] a regression's mean value."""
    lowest: _Stored
    highest: _Stored
    fallback: _Stored
    """Before rules."""
    rule_states: _Stored
    """[cell, rule] whether the conditions of the summary's policy hold."""
    totals: _Stored
    """[cell, segment, total]. Segment 0 is all rows, and each group of each grouping follows."""

    @property
    def weights(self) -> Floats:
        return self.totals[:, 0, WEIGHT]


class Summary(BaseModel):
    classes: list[str] | None
    outcomes: list[str]
    """The classes, and then any that only the validation table has."""
    policy: Policy
    """The one that the rows were decided by."""
    positive_class: str | None
    optimistic: bool
    """As in the report."""
    refused_share: float
    """Of the rows that were outside a valid range. They are in no cell."""
    groupings: list[Grouping]
    held_out: Cells
    own: Cells | None
    """The same rows as a single tree itself answers them, if the folds' trees stood in for it.

    It has few scores, and they have others, so a cut may take another share of the rows.
    """
    ks: float | None
    gini: float | None

    def ranking(self, policy: Policy) -> Ranking:
        return ranking_of(policy, self.classes, self.positive_class)


class Scored(NamedTuple):
    """A model's answers for the measured rows."""

    values: Floats
    fallback: Flags


class Facts(NamedTuple):
    """What is so of the measured rows, whichever model answers them.

    An item is one row, or several that get the same answers and count in the same totals.
    """

    outcomes: Array
    """A class, or a regression's mean."""
    rows: Ints
    weights: Floats
    squared_weights: Floats
    fold: Ints
    rule_states: Array
    groups: Sequence[Ints]
    """For each grouping, each item's group."""

    def merged(self, answered_alike: Sequence[Ints], has_classes: bool) -> tuple["Facts", Ints]:
        """One item for those that share all these keys, and one of them that stands for the rest.

        The new items are in the order of their folds.
        """
        keys = [self.fold, *answered_alike, *self.rule_states.T, *self.groups]
        item = _combined([*keys, self.outcomes] if has_classes else keys)
        one = _one_of_each(item)

        def total(amounts: Array) -> Array:
            return np.bincount(item, amounts)

        weights = total(self.weights)
        outcomes = (
            self.outcomes[one] if has_classes else total(self.weights * self.outcomes) / weights
        )
        sums = total(self.rows).astype(np.int64), weights, total(self.squared_weights)
        groups = [each[one] for each in self.groups]
        return Facts(outcomes, *sums, self.fold[one], self.rule_states[one], groups), one


def risk_of(scores: Floats, adverse: Sequence[int]) -> Floats:
    """The number that bands cut. With no adverse class it is the largest score."""
    return np.asarray(scores[:, adverse].sum(axis=1) if adverse else scores.max(axis=1))


def separation(
    risk: Floats, adverse: Floats, others: Floats, fold: Ints
) -> tuple[float | None, float | None]:
    """KS and Gini, from the weight of adverse and of other outcomes at each score.

    Gini ranks rows within their fold, as the report's AUC does.
    """
    folds = (fold == number for number in np.unique(fold))
    auc = metrics.auc((risk[rows], adverse[rows], others[rows]) for rows in folds)
    if auc is None:
        return None, None
    ranks = _ranks(risk)
    below = [np.bincount(ranks, side).cumsum() / side.sum() for side in (others, adverse)]
    return max(float(np.max(below[0] - below[1])), 0.0), 2 * auc - 1


def summarise(
    scored: Sequence[Scored], facts: Facts, most_totals: int, **about: Any
) -> Summary | None:
    """`scored` has the held-out answers, then any own. `about` has the `Summary`'s other fields.

    Ranges widen until the cells hold `most_totals` numbers. None if even one range is too much.
    """
    policy, classes = about["policy"], about["classes"]
    adverse = ranking_of(policy, classes, about["positive_class"]).adverse
    sizes = [len(grouping.labels) for grouping in about["groupings"]]
    width = OUTCOMES.start + max(len(about["outcomes"]), 1)
    sides = [s._replace(values=s.values.reshape(len(s.values), -1)) for s in scored]
    risk = risk_of(sides[0].values, adverse)

    rows = int(facts.rows.sum())
    fewest = max(FEWEST_IN_A_RANGE, rows // MOST_RANGES)
    while True:
        range_of = partial(_range_of, _edges(risk, facts.rows, fewest), adverse)
        numbers = [_cell_numbers(side, range_of, facts, fewest, policy, classes) for side in sides]
        if sum(int(cell.max()) + 1 for cell in numbers) * width * (1 + sum(sizes)) <= most_totals:
            break
        if fewest > rows:
            return None
        fewest *= 2
    held_out, *own = [
        _cells(*pair, facts, sizes, len(about["outcomes"]))
        for pair in zip(sides, numbers, strict=True)
    ]
    weights = facts.weights * np.isin(facts.outcomes, adverse)
    ks, gini = separation(risk, weights, facts.weights - weights, facts.fold)
    return Summary(**about, held_out=held_out, own=own[0] if own else None, ks=ks, gini=gini)


def pack(summaries: Mapping[int | None, Summary]) -> bytes:
    """A zip file, from which one can be read alone.

    The key None is for the version as it was trained, and a number for its subtree of that size.
    """
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        for leaves, summary in summaries.items():
            archive.writestr(ZipInfo(_member(leaves)), summary.model_dump_json(), ZIP_DEFLATED, 1)
    return file.getvalue()


def unpack(packed: bytes, leaves: int | None) -> Summary | None:
    with ZipFile(io.BytesIO(packed)) as archive:
        if _member(leaves) not in archive.namelist():
            return None
        return Summary.model_validate_json(archive.read(_member(leaves)))


def _member(leaves: int | None) -> str:
    return f"{leaves or 'trained'}.json"


def round_number_in(low: float, high: float) -> float | None:
    """The number with the fewest digits from `low` to just below `high`, if there is room."""
    largest = max(abs(low), abs(high)) or 1.0
    first = -math.floor(math.log10(largest))
    for digits in range(first, first + 10):
        for number in (round(low, digits), round(round(low, digits) + 10.0**-digits, digits)):
            if low <= number < high - 1e-10 * largest:
                return number + 0.0  # never -0.0
    return None


def _edges(risk: Floats, rows: Ints, fewest: int) -> Floats:
    """Round numbers that cut the scores into ranges of at least `fewest` rows."""
    scores, up_to = np.unique(risk).tolist(), np.bincount(_ranks(risk), rows).cumsum().tolist()
    at, edges = bisect_left(up_to, fewest), []
    while at < len(scores) and up_to[at] + fewest <= up_to[-1]:
        if (edge := round_number_in(scores[at], scores[at + 1])) is None:
            at += 1
        else:
            edges.append(edge)
            at = bisect_left(up_to, up_to[at] + fewest)
    return np.array(edges)


def _range_of(edges: Floats, adverse: Sequence[int], values: Floats) -> Ints:
    return np.asarray(np.searchsorted(edges, risk_of(values, adverse)))


def _cell_numbers(
    scored: Scored,
    range_of: Callable[[Floats], Ints],
    facts: Facts,
    fewest: int,
    policy: Policy,
    classes: list[str] | None,
) -> Ints:
    """Rows share a cell if they share a range and all that decides. A common score has its own."""
    values = scored.values
    # Rows with equal scores have equal sums under any weights, and others all but never do.
    mixed = (values * np.sqrt(np.arange(2, values.shape[1] + 2))).sum(axis=1)
    score = _ranks(mixed)
    counts, values = np.bincount(score, facts.rows), values[_one_of_each(score)]
    decisions = policy.pick_decisions(values, classes).astype(str)
    own = np.where(counts >= fewest, np.arange(1, len(counts) + 1), 0)
    of_score = _combined([range_of(values), own, np.unique(decisions, return_inverse=True)[1]])
    return _combined([of_score[score], scored.fallback, *facts.rule_states.T])


def _combined(keys: Sequence[Array]) -> Ints:
    """Number the distinct combinations of these whole numbers, in their order."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        numbers = _ranks(numbers * (int(key.max()) + 1) + key)
    return numbers


def _one_of_each(numbers: Ints) -> Ints:
    """For each of the numbers from 0 up, a place where it is."""
    places = np.empty(numbers.max() + 1, np.intp)
    places[numbers] = np.arange(len(numbers))
    return places


def _ranks(values: Array) -> Ints:
    """Each value's place among the distinct ones."""
    if values.dtype.kind == "i":
        return as_coded(values).positions.astype(np.intp)
    return np.asarray(np.searchsorted(np.unique(values), values))


def _cells(scored: Scored, cell: Ints, facts: Facts, sizes: list[int], classes: int) -> Cells:
    order = np.argsort(cell.astype(np.min_scalar_type(cell.max())), kind="stable")
    starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
    values, weights = scored.values.take(order, axis=0), facts.weights[order, None]
    lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    means = np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
    segments = [(np.zeros(len(cell), np.int64), 1), *zip(facts.groups, sizes, strict=True)]
    totals = [
        _totals(cell * size + group, len(starts) * size, facts, classes).reshape(
            len(starts), size, -1
        )
        for group, size in segments
    ]
    return Cells(
        scores=means.clip(lowest, highest),
        lowest=lowest,
        highest=highest,
        fallback=scored.fallback[order[starts]],
        rule_states=facts.rule_states[order[starts]],
        totals=np.concatenate(totals, axis=1),
    )


def _totals(place: Ints, places: int, facts: Facts, classes: int) -> Floats:
    weights = facts.weights
    amounts = facts.rows, weights, facts.squared_weights
    sums = [np.bincount(place, amount, places) for amount in amounts]
    if not classes:
        return np.column_stack([*sums, np.bincount(place, weights * facts.outcomes, places)])
    by_class = np.bincount(place * classes + facts.outcomes, weights, places * classes)
    return np.column_stack([*sums, by_class.reshape(places, classes)])
