"""The monitoring report of one version, over one stretch of the log."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import date

from whytree.core.notices import Notice
from whytree.service.infra.database import Database
from whytree.service.infra.weight import require_light
from whytree.service.log import lookup, search
from whytree.service.monitoring import drift, live_metrics, watch
from whytree.service.monitoring.aggregate_cache import AggregateCache
from whytree.service.monitoring.aggregation import ALL, DAYS, TRAFFIC, Aggregator, Tally
from whytree.service.monitoring.live_metrics import FEWEST_OUTCOMES, share
from whytree.service.registry import baselines, rollouts
from whytree.service.registry import store as registry
from whytree.service.registry.catalog import Catalog
from whytree.service.schemas.audit import LARGEST_SEQ
from whytree.service.schemas.monitoring import Day, Monitoring, MonitoringQuery, RolloutFigures

MOST_LIGHT_RECORDS = 500  # a report on more is made in the background process


class Monitor:
    def __init__(self, db: Database, catalog: Catalog) -> None:
        self._db, self._catalog = db, catalog
        self._turn = threading.Lock()  # a second long report reuses the tallies of the first

    def report(self, name: str, query: MonitoringQuery) -> Monitoring:
        with self._db.read() as conn:
            span = search.span_of(conn, search.Criteria({}, since=query.since, until=query.until))
            version = registry.find_version(conn, name, query.version)
            watched = watch.latest(conn, name, version.version)
        if not query.until:
            span = range(span.start, LARGEST_SEQ)  # so that the last block is whole, and is cached
        rollout = self._rollout(name, version.version, span)
        with self._reading(name, version.version, span) as (cache, aggregator):
            with self._db.read() as conn:
                stamped_late = list(search.stamped_late(conn))
            tally = cache.tally(aggregator, span)
            days = Counter(tally[DAYS])
            for seqs, at in stamped_late:  # the clock was ahead: count them on the corrected day
                within = range(max(seqs.start, span.start), min(seqs.stop, span.stop))
                moved = Counter(cache.tally(aggregator, within)[DAYS])
                days = days - moved + Counter({at[:10]: moved.total()})

        traffic, kept = tally[TRAFFIC], tally[ALL]["decisions"]
        decisions = int(kept + traffic["erased"])
        features = drift.feature_drift(aggregator, tally)
        totals = drift.total_drift(aggregator, tally)
        return Monitoring(
            model=name,
            version=version.version,
            since=query.since,
            until=query.until,
            decisions=decisions,
            erased=int(traffic["erased"]),
            volume=[
                Day(day=date.fromisoformat(day), decisions=int(count))
                for day, count in sorted(days.items())
            ],
            mix=live_metrics.decision_mix(tally[ALL]),
            rules={
                rule.name: share(traffic[f"rule:{rule.name}"], kept)
                for rule in aggregator.model.effective_policy.rules
            },
            fallbacks=share(traffic["fallbacks"], kept),
            refusals=share(traffic["refused"], traffic["refused"] + decisions),
            overrides=share(traffic["overridden"], kept),
            drift_status=drift.overall_status(aggregator, features),
            drift=features,
            shifted=[feature.feature for feature in features if feature.status == "shifted"],
            leaf_drift=drift.leaf_drift(aggregator, tally),
            outcomes=live_metrics.live_quality(aggregator.target, tally, version.metrics),
            total_drift=totals,
            totals=live_metrics.by_total(aggregator.target, tally, totals),
            leaves=live_metrics.by_leaf(aggregator.target, tally),
            groups=live_metrics.by_group(aggregator, tally),
            rollout=rollout,
            watch=watched,
            notices=[*watch.notices(watched), *_notices(aggregator, tally)],
        )

    @contextmanager
    def _reading(
        self, name: str, version: int, span: range
    ) -> Iterator[tuple[AggregateCache, Aggregator]]:
        cache = AggregateCache(self._db, name, version)
        is_short = not cache.has_more_than(MOST_LIGHT_RECORDS, span)
        require_light(is_short)
        with nullcontext() if is_short else self._turn:
            with self._db.read() as conn:
                registry.require_light_model(conn, name, version)
                model = self._catalog.open(conn, name, version).model
                aggregator = Aggregator(model, baselines.load(conn, name, version))
            yield cache, aggregator

    def _rollout(self, name: str, version: int, span: range) -> RolloutFigures | None:
        """Both versions are measured over the same time, so that a trend favours neither."""
        with self._db.read() as conn:
            if (rollout := rollouts.in_force(conn, name)) is None:
                return None
            pair = registry.find_version(conn, name, registry.LIVE).version, rollout.version
            started_at = lookup.at_seq(conn, rollout.started).at
        if version not in pair:
            return None
        shared, sides = range(max(span.start, rollout.started), span.stop), []
        for each in pair:
            with self._reading(name, each, shared) as (cache, aggregator):
                tally = cache.tally(aggregator, shared)
            sides.append(live_metrics.rollout_side(each, aggregator.target, tally))
        names = sorted({name for side in sides for name in side.mix})
        for side in sides:  # a decision that one never gave is 0% of its own
            never = share(0, side.decisions, FEWEST_OUTCOMES)
            side.mix = {name: side.mix.get(name, never) for name in names}
        return RolloutFigures(
            share=rollout.share, started_at=started_at, live=sides[0], rollout=sides[1]
        )


def _notices(aggregator: Aggregator, tally: Tally) -> Iterator[Notice]:
    decisions, outcomes = int(tally[ALL]["decisions"]), int(tally[ALL]["outcomes"])
    if aggregator.baseline is None:
        message = (
            "Drift is not measured: this version was fitted elsewhere and has no baseline, so an "
            "empty `shifted` does not mean that nothing shifted. Give it a table with `measure`, "
            "and promote the version that this makes."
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
