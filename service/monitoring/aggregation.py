"""What one version's records add to a tally."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from whytree.core.arrays import Ints
from whytree.core.data.features import text_of
from whytree.core.model.model import Model
from whytree.service.log import chain
from whytree.service.log.cases import Case
from whytree.service.log.lookup import Record
from whytree.service.monitoring.binning import Binner
from whytree.service.monitoring.live_metrics import ALL, Guess, Scorecard
from whytree.service.monitoring.tally import Tally
from whytree.service.registry.baselines import Baseline

TRAFFIC, DAYS = "traffic", "days"


def scorecard_for(model: Model, baseline: Baseline | None) -> Scorecard:
    if model.classes is None:
        return Scorecard(None, None)
    names = [text_of(label) for label in model.classes]
    if len(names) != 2:
        return Scorecard(names, None)
    if model.policy and model.policy.adverse_class is not None:
        return Scorecard(names, text_of(model.policy.adverse_class))
    return Scorecard(names, (baseline.positive_class if baseline else None) or names[1])


class Gauge:
    """Counts one version's records. A version never changes, so its tallies stay valid."""

    def __init__(self, model: Model, baseline: Baseline | None) -> None:
        self.model, self.baseline = model, baseline
        self.scorecard = scorecard_for(model, baseline)
        features = {feature.name: feature for feature in model.schema.features}
        self.features = [Binner(h, features[h.name]) for h in baseline.features] if baseline else []
        self.groups = [Binner(histogram) for histogram in baseline.groups] if baseline else []

    def add_headers(self, tally: Tally, records: Sequence[Record]) -> None:
        """Count days, refusals and erasures, which need no personal part."""
        for record in records:
            if record.kind == chain.DECISION:
                tally[DAYS][record.at[:10]] += 1
                tally[TRAFFIC]["erased"] += record.content is None
            elif record.kind == chain.REFUSAL:
                tally[TRAFFIC]["refused"] += 1

    def add_decisions(self, tally: Tally, cases: Sequence[Case]) -> None:
        rows = [case.content["row"] for case in cases]
        for at, binner in enumerate(self.features):
            counts = tally[f"feature:{at}"]
            for place, count in enumerate(binner.count(_places(binner, rows))):
                counts[str(place)] += count
        answers = [case.content["answer"] for case in cases]
        tally[TRAFFIC]["fallbacks"] += sum(answer["fallback"] for answer in answers)
        decisions = [answer["decision"] for answer in answers]
        alike = Counter(zip(self._segments(cases), decisions, strict=True))
        for (segments, decision), count in alike.items():
            for section in (ALL, *segments):
                tally[section]["decisions"] += count
                if decision is not None:
                    tally[section][f"decision:{decision}"] += count

    def add_sequels(self, tally: Tally, cases: Sequence[Case], after: int = 0) -> None:
        """For the cases that got their first override, or their first outcome, after that seq."""
        overridden = [case for case in cases if case.overrides and case.overrides[0].seq > after]
        tally[TRAFFIC]["overridden"] += len(overridden)
        known = [case for case in cases if case.outcomes and case.outcomes[0].seq > after]
        for case, segments in zip(known, self._segments(known), strict=True):
            self.scorecard.add(tally, Guess.of(case.content["answer"]), case.outcome, segments)

    def _segments(self, cases: Sequence[Case]) -> list[tuple[str, ...]]:
        """The sections that each case counts in: its leaf's, and those of its groups."""
        rows = [case.content["row"] for case in cases]
        columns = [
            [f"group:{at}:{place}" for place in _places(binner, rows).tolist()]
            for at, binner in enumerate(self.groups)
        ]
        if cases and cases[0].record.leaf is not None:
            columns.append([f"leaf:{case.record.leaf}" for case in cases])
        return list(zip(*columns, strict=True)) if columns else [()] * len(cases)


def _places(binner: Binner, rows: Sequence[dict[str, Any]]) -> Ints:
    name = binner.histogram.name
    return binner.place([row.get(name) for row in rows])
