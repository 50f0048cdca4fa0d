"""The monitoring report of one version, over one stretch of the log."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection

from whytree.core.notices import Notice
from whytree.core.report.types import Quality
from whytree.service.infra.database import Database
from whytree.service.log import search
from whytree.service.monitoring import drift, segments
from whytree.service.monitoring.aggregate_cache import Ledger
from whytree.service.monitoring.aggregation import DAYS, TRAFFIC, Gauge
from whytree.service.monitoring.live_metrics import ALL, FEWEST_OUTCOMES
from whytree.service.monitoring.tally import Tally
from whytree.service.registry import baselines
from whytree.service.registry import store as registry
from whytree.service.registry.catalog import Catalog
from whytree.service.schemas.audit import LARGEST_SEQ
from whytree.service.schemas.monitoring import Day, LiveQuality, Monitoring, MonitoringQuery


class Question(BaseModel):
    """A query, with its alias and its times settled."""

    model: str
    version: int
    since: datetime | None
    until: datetime | None
    start: int
    stop: int

    @classmethod
    def of(cls, conn: Connection, model: str, query: MonitoringQuery) -> "Question":
        span = search.span_of(conn, search.Criteria({}, since=query.since, until=query.until))
        return cls(
            model=model,
            version=registry.find_version(conn, model, query.version).version,
            since=query.since,
            until=query.until,
            start=span.start,
            stop=span.stop if query.until else LARGEST_SEQ,  # so that the last block is a whole one
        )

    @property
    def span(self) -> range:
        return range(self.start, self.stop)


def answer(db: Database, catalog: Catalog, question: Question) -> Monitoring:
    name, number = question.model, question.version
    with db.read() as conn:
        gauge = Gauge(catalog.open(conn, name, number).model, baselines.load(conn, name, number))
        trained = registry.find_version(conn, name, number).metrics
        stamped_late = list(search.stamped_late(conn))
    ledger = Ledger(db, name, number)
    tally = ledger.tally(gauge, question.span)
    days = Counter(tally[DAYS])
    for seqs, at in stamped_late:
        within = range(max(seqs.start, question.start), min(seqs.stop, question.stop))
        moved = Counter(ledger.tally(gauge, within)[DAYS])
        days = days - moved + Counter({at[:10]: moved.total()})
    traffic, kept = tally[TRAFFIC], tally[ALL]["decisions"]
    decisions = int(kept + traffic["erased"])
    features = drift.feature_drift(gauge, tally)
    return Monitoring(
        **question.model_dump(exclude={"start", "stop"}),
        decisions=decisions,
        erased=int(traffic["erased"]),
        volume=[
            Day(day=date.fromisoformat(day), decisions=int(count))
            for day, count in sorted(days.items())
        ],
        mix=segments.mix(tally[ALL]),
        fallbacks=segments.share(traffic["fallbacks"], kept),
        refusals=segments.share(traffic["refused"], traffic["refused"] + decisions),
        overrides=segments.share(traffic["overridden"], kept),
        drift=features,
        shifted=[feature.feature for feature in features if feature.status == "shifted"],
        leaf_drift=drift.leaf_drift(gauge, tally),
        outcomes=_live_quality(gauge, tally, trained),
        leaves=segments.leaves(gauge, tally),
        groups=segments.groups(gauge, tally),
        notices=list(_notices(gauge, tally)),
    )


def _live_quality(gauge: Gauge, tally: Tally, trained: dict[str, Any]) -> LiveQuality:
    scorecard, totals = gauge.scorecard, tally[ALL]
    metrics, at_training = scorecard.quality(tally), Quality.model_validate(trained)
    if trained.get("positive_class") != scorecard.positive:  # a later policy named the other one
        at_training = at_training.model_copy(update=dict.fromkeys(("precision", "recall", "f1")))
    return LiveQuality(
        count=int(totals["outcomes"]),
        coverage=segments.share(totals["outcomes"], totals["decisions"]).rate,
        status="measured" if metrics else "not_enough_data",
        metrics=metrics,
        at_training=None if at_training == Quality() else at_training,
        positive_class=scorecard.positive,
        confusion_matrix=scorecard.confusion_matrix(tally),
        calibration=scorecard.calibration(tally) if metrics else [],
    )


def _notices(gauge: Gauge, tally: Tally) -> Iterator[Notice]:
    decisions, outcomes = int(tally[ALL]["decisions"]), int(tally[ALL]["outcomes"])
    if gauge.baseline is None:
        message = (
            "This version was trained elsewhere, and a model file does not say how its training "
            "rows were spread. So it has no groups and no drift by feature, and an empty `shifted` "
            "does not mean that nothing shifted. Train a version here to get both."
        )
        yield Notice(code="no_baseline", message=message)
    elif decisions < drift.FEWEST_DECISIONS:
        message = f"Not enough data for drift: {decisions} of {drift.FEWEST_DECISIONS} decisions."
        yield Notice(code="not_enough_decisions", message=message)
    if outcomes < FEWEST_OUTCOMES:
        message = f"Not enough data for live quality: {outcomes} of {FEWEST_OUTCOMES} outcomes."
        yield Notice(code="not_enough_outcomes", message=message)
    elif outcomes < decisions:
        message = (
            f"Live quality describes the {outcomes:,} of {decisions:,} decisions that have an "
            "outcome. If declined cases never get one, it says nothing about them."
        )
        yield Notice(code="partial_outcomes", message=message)
