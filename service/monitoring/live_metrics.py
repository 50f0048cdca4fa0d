"""Tallies answers against outcomes, and works out the training report's figures from a tally.

That report's own code needs every row at once, and scikit-learn, which the API does not load.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from whytree.core.data.features import text_of
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.report.types import CalibrationBin, Quality
from whytree.service.monitoring.tally import Counts, Spread, Tally

ALL = "all"
FEWEST_OUTCOMES = 30

_CALIBRATION_EDGES = [tenths / 10 for tenths in range(1, 10)]


class Guess(NamedTuple):
    prediction: Any
    probabilities: Mapping[str, float] | None
    is_continuous: bool
    """Its probabilities are not those of one leaf, so hardly any two rows share them."""

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> "Guess":
        is_continuous = answer["leaf"] is None or "blend" in answer
        return cls(answer["prediction"], answer["probabilities"], is_continuous)

    def loss(self, outcome: Any) -> float:
        if self.probabilities is None:
            error = float(self.prediction - outcome)
            return error * error
        return -math.log(max(self.probabilities.get(text_of(outcome), 0.0), LEAST_PROBABILITY))

    def miss(self, outcome: Any) -> float:
        """How wrong the prediction was: 0 or 1 for a class."""
        if self.probabilities is None:
            return float(abs(self.prediction - outcome))
        return text_of(self.prediction) != text_of(outcome)


@dataclass(frozen=True)
class Scorecard:
    """`classes` is None for a regression. `positive` is the class that counts, out of two."""

    classes: Sequence[str] | None
    positive: str | None

    def add(self, tally: Tally, guess: Guess, outcome: Any, segments: Iterable[str] = ()) -> None:
        """Count one outcome: overall, and in the sections named by `segments`."""
        sums = {"outcomes": 1, "loss": guess.loss(outcome), "miss": guess.miss(outcome)}
        if guess.probabilities is None:
            sums |= {"predicted": float(guess.prediction), "observed": float(outcome)}
            tally.spread = tally.spread.plus(Spread(1, outcome))
        else:
            sums |= self._add_class(tally, guess, guess.probabilities, text_of(outcome))
        for section in (ALL, *segments):
            counts = tally[section]
            for name, amount in sums.items():
                counts[name] += amount

    def quality(self, tally: Tally) -> Quality | None:
        totals = tally[ALL]
        if (rows := totals["outcomes"]) < FEWEST_OUTCOMES:
            return None
        loss, miss = totals["loss"] / rows, totals["miss"] / rows
        if self.classes is None:
            r2 = 1 - totals["loss"] / tally.spread.squares if tally.spread.squares else None
            return Quality(r2=r2, rmse=math.sqrt(loss), mae=miss)
        confusion = self.confusion_matrix(tally)
        present = [name for name in self.classes if any(confusion[name].values())]
        counted = present if self.positive is None else [self.positive]
        figures = zip(*(_precision_recall_f1(confusion, name) for name in counted), strict=True)
        precision, recall, f1 = map(_mean, figures)
        bins = self.calibration(tally)
        return Quality(
            accuracy=1 - miss,
            precision=precision,
            recall=recall,
            f1=f1,
            auc=_mean(_auc(tally[f"members:{n}"], tally[f"others:{n}"]) for n in counted),
            log_loss=loss,
            calibration_error=sum(b.share * abs(b.predicted - b.observed) for b in bins),
        )

    def confusion_matrix(self, tally: Tally) -> dict[str, dict[str, int]]:
        names = self.classes or ()
        return {a: {p: int(tally[f"actual:{a}"][p]) for p in names} for a in names}

    def calibration(self, tally: Tally) -> list[CalibrationBin]:
        return [
            CalibrationBin(
                low=int(place) / 10,
                high=(int(place) + 1) / 10,
                rows=int(counts["rows"]),
                share=counts["rows"] / tally[ALL]["outcomes"],
                predicted=counts["predicted"] / counts["rows"],
                observed=counts["observed"] / counts["rows"],
            )
            for place, counts in sorted(tally.under("calibration:"))
        ]

    def _add_class(
        self, tally: Tally, guess: Guess, shares: Mapping[str, float], actual: str
    ) -> dict[str, float]:
        picked = text_of(guess.prediction)
        tally[f"actual:{actual}"][picked] += 1
        for name in (self.classes or ()) if self.positive is None else [self.positive]:
            share = shares.get(name, 0.0)
            side = "members" if name == actual else "others"
            tally[f"{side}:{name}"][repr(_coarse(share) if guess.is_continuous else share)] += 1

        claimed = picked if self.positive is None else self.positive
        predicted, came_true = shares.get(claimed, 0.0), claimed == actual
        counts = tally[f"calibration:{bisect_left(_CALIBRATION_EDGES, predicted)}"]
        counts["rows"] += 1
        counts["predicted"] += predicted
        counts["observed"] += came_true
        missed = came_true and picked != actual
        return {"predicted": predicted, "observed": came_true, "false_negatives": missed}


def _coarse(probability: float) -> float:
    """To a hundredth in log odds, so that a tally stays small. Only the AUC is made from it."""
    odds = max(probability, LEAST_PROBABILITY) / max(1 - probability, LEAST_PROBABILITY)
    return 1 / (1 + math.exp(-round(math.log(odds), 2)))


def _precision_recall_f1(
    confusion: Mapping[str, Mapping[str, int]], name: str
) -> tuple[float, float | None, float]:
    hits, members = confusion[name][name], sum(confusion[name].values())
    picked = sum(row[name] for row in confusion.values())
    recall = hits / members if members else None
    return hits / (picked or 1), recall, 2 * hits / (members + picked or 1)


def _auc(members: Counts, others: Counts) -> float | None:
    """The share of pairs in which the member has the higher score. A tie counts half."""
    won = below = 0.0
    for score in sorted(members.keys() | others.keys(), key=float):
        won += members[score] * (below + others[score] / 2)
        below += others[score]
    pairs = sum(members.values()) * below
    return won / pairs if pairs else None


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if known else None
