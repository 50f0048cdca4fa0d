"""Aggregates one version's records into tallies: sums that can be stored and added together."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import text_of
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.model.model import Model
from whytree.core.report.metrics import CALIBRATION_EDGES, Moments, log_losses
from whytree.core.report.ranking import Ranking, ranking_of
from whytree.service.log import chain, excerpts
from whytree.service.log.cases import Case, traffic_of
from whytree.service.log.lookup import Record
from whytree.service.monitoring.binning import Binner, codes_in
from whytree.service.registry.baselines import Baseline

ALL, TRAFFIC, DAYS = "all", "traffic", "days"
REAL = "real"  # all but trials. Tallies from before there were rollouts lack it
Counts = defaultdict[str, float]
Answer = Mapping[str, Any]


class Tally:
    """Sections of named sums, such as `tally["leaf:4"]["outcomes"]`, which start at 0.

    Tallies are stored, so the names of sections and of sums are a stored format.
    """

    def __init__(self) -> None:
        self.sections: defaultdict[str, Counts] = defaultdict(lambda: defaultdict(int))
        self.truth = Moments()
        """Of a regression's outcomes."""

    def __getitem__(self, section: str) -> Counts:
        return self.sections[section]

    def add(self, document: Mapping[str, Any]) -> Self:
        """Add another tally, given as its `document`."""
        for section, counts in document["sections"].items():
            mine = self.sections[section]
            for name, count in counts.items():
                mine[name] += count
        self.truth = self.truth.plus(Moments(*document["spread"]))
        return self

    @property
    def document(self) -> dict[str, Any]:
        return {"sections": self.sections, "spread": list(self.truth)}


def under(prefix: str, items: Mapping[str, Any]) -> dict[str, Any]:
    """The items whose names start with `prefix`, by the rest of their names."""
    return {k.removeprefix(prefix): item for k, item in items.items() if k.startswith(prefix)}


class Target(NamedTuple):
    """`classes` is None for a regression. `positive` is None unless there are two classes."""

    classes: Sequence[str] | None
    positive: str | None
    ranking: Ranking

    @classmethod
    def of(cls, model: Model, baseline: Baseline | None) -> Self:
        names = None if model.classes is None else [text_of(label) for label in model.classes]
        policy, positive = model.effective_policy, None
        if names and len(names) == 2:
            at_training = baseline.positive_class if baseline else None
            positive = next(iter(policy.adverse_names), at_training or names[1])
        return cls(names, positive, ranking_of(policy, names, positive))

    @property
    def ranked(self) -> Sequence[str]:
        """The classes whose AUC is measured."""
        return (self.classes or ()) if self.positive is None else [self.positive]


class _Counted(NamedTuple):
    row: dict[str, Any]
    answer: Answer
    is_real: bool

    @classmethod
    def of(cls, case: Case) -> Self:
        content = excerpts.counted(case.record.content)
        return cls(content["row"], content["answer"], case.is_real)


class Aggregator:
    """Adds one version's records to a tally. A version never changes, so its tallies stay valid."""

    def __init__(self, model: Model, baseline: Baseline | None) -> None:
        self.model, self.baseline, self.target = model, baseline, Target.of(model, baseline)
        features = {feature.name: feature for feature in model.schema.features}
        self.features = [Binner(h, features[h.name]) for h in baseline.features] if baseline else []
        groups, readings = baseline.groups if baseline else [], model.schema.readings
        self.groups = [Binner(h, reading=readings.get(h.name)) for h in groups]
        self.totals = (
            baseline.totals[model.scorecard.splits] if baseline and baseline.totals else None
        )

    def add_page(self, tally: Tally, page: Sequence[Record], cases: Sequence[Case]) -> None:
        """`cases` are the decisions of the page that have not been erased."""
        # Days, refusals and erasures are known even of an erased record.
        days = [record.at[:10] for record in page if record.kind == chain.DECISION]
        for day, count in Counter(days).items():
            tally[DAYS][day] += count
        tally[TRAFFIC]["erased"] += len(days) - len(cases)
        for refusal in (record for record in page if record.kind == chain.REFUSAL):
            tally[TRAFFIC]["refused"] += 1
            tally[REAL]["refused"] += traffic_of(refusal) != "trial"
        counted = list(map(_Counted.of, cases))
        self._add_inputs(tally, [each.row for each in counted])
        self._add_answers(tally, counted)

    def _add_inputs(self, tally: Tally, rows: Sequence[dict[str, Any]]) -> None:
        if not self.features:
            return
        schema = self.model.schema
        columns = [codes_in(rows, feature) for feature in schema.inputs]
        columns += [formula.of_table(columns) for formula in schema.formulas.values()]
        for at, binner in enumerate(self.features):
            counts, codes = tally[f"feature:{at}"], columns[schema.positions[binner.feature.name]]
            for place, count in enumerate(binner.count(binner.place_codes(codes))):
                counts[str(place)] += count

    def _add_answers(self, tally: Tally, counted: Sequence[_Counted]) -> None:
        answers = [each.answer for each in counted]
        fallbacks = [each.is_real for each in counted if each.answer["fallback"]]
        tally[TRAFFIC]["fallbacks"] += len(fallbacks)
        tally[REAL]["fallbacks"] += sum(fallbacks)
        for rule, count in Counter(filter(None, (a.get("rule") for a in answers))).items():
            tally[TRAFFIC][f"rule:{rule}"] += count
        decisions = [answer["decision"] for answer in answers]
        alike = Counter(zip(self._segments(counted), decisions, strict=True))
        for (segments, decision), count in alike.items():
            for section in (ALL, *segments):
                tally[section]["decisions"] += count
                if decision is not None:
                    tally[section][f"decision:{decision}"] += count

    def add_follow_ups(self, tally: Tally, cases: Sequence[Case], after: int = 0) -> None:
        """Count the cases that got their first override, or their first outcome, after that seq."""
        overridden = [case for case in cases if case.overrides and case.overrides[0].seq > after]
        tally[TRAFFIC]["overridden"] += len(overridden)
        tally[REAL]["overridden"] += sum(case.is_real for case in overridden)
        if known := [case for case in cases if case.outcomes and case.outcomes[0].seq > after]:
            counted = list(map(_Counted.of, known))
            pairs = [(each.answer, case.outcome) for each, case in zip(counted, known, strict=True)]
            add_outcomes(tally, self.target, pairs, segments := self._segments(counted))
            places = {name: at for at, name in enumerate(self.target.classes or ())}
            for (answer, outcome), own in zip(pairs, segments, strict=True) if places else ():
                for section in (ALL, *own):
                    tally[section][f"outcome:{places[text_of(outcome)]}:{answer['decision']}"] += 1

    def _segments(self, counted: Sequence[_Counted]) -> list[tuple[str, ...]]:
        """The sections that each case counts in: its leaf's or total's, its groups', and `REAL`."""
        rows, answers = [each.row for each in counted], [each.answer for each in counted]
        columns = [
            [f"group:{at}:{place}" for place in binner.place(rows).tolist()]
            for at, binner in enumerate(self.groups)
        ]
        if answers and answers[0]["leaf"]:
            columns.append([f"leaf:{answer['leaf']['node']}" for answer in answers])
        if self.totals:
            totals = (answer["points"]["total"] for answer in answers)
            columns.append([f"total:{bisect_right(self.totals.edges, each)}" for each in totals])
        own = zip(*columns, strict=True) if columns else [()] * len(counted)
        return [(*each, REAL) if c.is_real else each for c, each in zip(counted, own, strict=True)]


def add_outcomes(
    tally: Tally,
    target: Target,
    pairs: Sequence[tuple[Answer, Any]],
    segments: Sequence[tuple[str, ...]] = (),
) -> tuple[Floats, Floats]:
    """Add pairs of an answer and its outcome to `ALL`, and each to its own `segments`.

    Returns each pair's loss (log loss or squared error) and miss (0 or 1, or absolute error).
    """
    if target.classes is None:
        predicted, observed = np.array([(a["prediction"], truth) for a, truth in pairs], float).T
        tally.truth = tally.truth.plus(Moments.of(observed))
        miss = abs(predicted - observed)
        loss = miss**2
    else:
        found = [_add_class(tally, target, answer, text_of(truth)) for answer, truth in pairs]
        of_true_class, miss, predicted, observed = np.array(found, float).T
        loss = log_losses(of_true_class)
    sums = {"loss": loss, "miss": miss, "predicted": predicted, "observed": observed}
    for row, own in zip_longest(np.array([*sums.values()]).T.tolist(), segments, fillvalue=()):
        for section in (ALL, *own):
            counts = tally[section]
            counts["outcomes"] += 1
            for name, amount in zip(sums, row, strict=True):
                counts[name] += amount
    return loss, miss


def _add_class(tally: Tally, target: Target, answer: Answer, actual: str) -> tuple[float, ...]:
    """Add to the confusion matrix, to the scores for the AUC, and to the calibration bins."""
    picked, shares = text_of(answer["prediction"]), answer["probabilities"]
    tally[f"actual:{actual}"][picked] += 1
    is_one_leaf = answer["leaf"] is not None and "blend" not in answer
    for name in target.ranked:
        share, side = shares.get(name, 0.0), "members" if name == actual else "others"
        tally[f"{side}:{name}"][repr(share if is_one_leaf else _quantised(share))] += 1

    claimed = picked if target.positive is None else target.positive
    predicted, came_true = shares.get(claimed, 0.0), claimed == actual
    counts = tally[f"calibration:{bisect_left(CALIBRATION_EDGES, predicted)}"]
    counts["rows"] += 1
    counts["predicted"] += predicted
    counts["observed"] += came_true
    return shares.get(actual, 0.0), picked != actual, predicted, came_true


def _quantised(probability: float) -> float:
    """To a hundredth in log odds, so that a tally of continuous scores stays small."""
    odds = max(probability, LEAST_PROBABILITY) / max(1 - probability, LEAST_PROBABILITY)
    return 1 / (1 + math.exp(-round(math.log(odds), 2)))
