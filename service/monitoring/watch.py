"""The drift watch: workers look at each serving version's latest rows, and record what they find.

An alert is an input that has shifted, or a surge of refusals or fallbacks. It stands until it is
well past, so that a figure near its threshold does not raise it again and again.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select

from whytree.core.model.answer import MOST_LISTED
from whytree.core.model.conditions import joined
from whytree.core.model.support import wilson_interval
from whytree.core.notices import Notice
from whytree.service.auth.keys import SYSTEM
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, chain, search
from whytree.service.log.audit_log import Locked
from whytree.service.log.cases import cases_in, traffic_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.monitoring import drift
from whytree.service.monitoring.aggregation import ALL, TRAFFIC, Aggregator, Tally
from whytree.service.monitoring.tables import watches
from whytree.service.registry import baselines, rollouts
from whytree.service.registry import store as registry
from whytree.service.registry.tables import aliases
from whytree.service.schemas.monitoring import Watch
from whytree.service.schemas.problem import Problem

LATEST_ROWS, OLDEST = 1000, timedelta(days=7)
MOST_PAGES = 20  # of the log, in which to find them among trials and follow-ups
FEWEST_ROWS = 20
SURGE = 0.05  # or twice the share of fallbacks in the training report, if that is more
EASING = 0.75  # of its threshold: where an alert ends
REST = 50  # times as long as a model's last check took, so that a large one cannot fill a worker

_ON_RECORD = {"surges", "first_seq", "last_seq"}


class Watcher:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._rests_until: dict[tuple[str, int], float] = {}

    def poll(self) -> None:
        with self._db.read() as conn:
            self._rests_until = {key: self._rests_until.get(key, 0) for key in serving(conn)}
        for key, until in self._rests_until.items():
            if (started := time.monotonic()) >= until:
                with suppress(Problem):  # it has been deleted, or altered and so decides nothing
                    check(self._db, *key)
                self._rests_until[key] = started + REST * (time.monotonic() - started)


def serving(conn: Connection) -> list[tuple[str, int]]:
    """Each model and version that takes live traffic."""
    query = select(*aliases.c["model", "version"]).filter_by(alias=registry.LIVE)
    live = [(model, version) for model, version in conn.execute(query)]
    running = filter(None, (rollouts.in_force(conn, model) for model, _ in live))
    return live + [(each.model, each.version) for each in running]


def latest(conn: Connection, model: str, version: int) -> Watch | None:
    findings = conn.scalar(select(watches.c.findings).filter_by(model=model, version=version))
    return Watch(**findings) if findings else None


def notices(watch: Watch | None) -> Iterator[Notice]:
    """The alerts that stand."""
    if watch is None:
        return
    among = f"the latest {watch.rows:,} rows, as of {watch.checked_at:%Y-%m-%d %H:%M} UTC"
    if watch.shifted:
        yield Notice("recent_drift", f"{joined(watch.shifted[:MOST_LISTED])} shifted in {among}.")
    for surge in watch.surges:
        yield Notice("surge", f"{surge.capitalize()} are {getattr(watch, surge):.0%} of {among}.")


def check(db: Database, name: str, number: int) -> None:
    """Look at a version's latest rows, unless none has come since the last look."""
    with db.read() as conn:
        version, before = registry.find_version(conn, name, number), latest(conn, name, number)
        first = next(pages := _latest_traffic(conn, name, number), None)
        if first is None or (before and before.last_seq == first[0].seq):
            return
        model = registry.load_model(conn, version)
        aggregator, tally = Aggregator(model, baselines.load(conn, name, number)), Tally()
        for page in itertools.chain([first], pages):
            aggregator.add_page(tally, page, cases_in(conn, page))
    traffic, decided = tally[TRAFFIC], tally[ALL]["decisions"]
    sent = decided + traffic["erased"] + traffic["refused"]
    raised = _alerts(before) if before else set()

    def stands(alert: tuple[str, str], figure: float | None, threshold: float | None) -> bool:
        if figure is None or threshold is None:  # too few rows to tell, so nothing changes
            return alert in raised
        return figure >= threshold * (EASING if alert in raised else 1)

    usual_fallbacks = version.metrics.get("fallback_rate") or 0.0
    shares = {
        "refusals": (traffic["refused"], sent, SURGE),
        "fallbacks": (traffic["fallbacks"], decided, max(SURGE, 2 * usual_fallbacks)),
    }
    features = drift.feature_drift(aggregator, tally)
    watch = Watch(
        checked_at=now(),
        first_seq=page[-1].seq,
        last_seq=first[0].seq,
        rows=int(sent),
        psi={each.feature: each.psi for each in features if each.psi is not None},
        refusals=traffic["refused"] / max(sent, 1),
        fallbacks=traffic["fallbacks"] / max(decided, 1),
        shifted=[
            each.feature
            for each in features
            if stands(("shift", each.feature), each.psi, each.threshold)
        ],
        surges=[
            alert
            for alert, (count, rows, threshold) in shares.items()
            if stands(("surge", alert), _least_share(count, rows), threshold)
        ],
    )
    with audit_log.change(db) as conn:
        if latest(conn, name, number) == before:  # or another worker was first
            _record(conn, name, number, watch, raised)


def _least_share(count: float, rows: float) -> float | None:
    return wilson_interval(count, rows)[0] if rows >= FEWEST_ROWS else None


def _latest_traffic(conn: Connection, model: str, version: int) -> Iterator[list[Record]]:
    """Pages of the version's decisions and refusals, newest first. Trials are left out."""
    own = {"model": model, "version": version}
    criteria = search.Criteria(own, since=now() - OLDEST, newest_first=True)
    cursor, wanted = None, LATEST_ROWS
    for _ in range(MOST_PAGES):
        if not (wanted and (page := search.page(conn, criteria, cursor, search.STREAMED_PAGE))):
            return
        rows = (record for record in page if record.kind in (chain.DECISION, chain.REFUSAL))
        if traffic := [record for record in rows if traffic_of(record) != "trial"][:wanted]:
            yield traffic
        cursor, wanted = page[-1].seq, wanted - len(traffic)


def _record(
    conn: Locked, model: str, version: int, watch: Watch, raised: set[tuple[str, str]]
) -> None:
    key = {"model": model, "version": version}
    conn.execute(delete(watches).filter_by(**key))
    conn.execute(insert(watches).values(**key, findings=watch.model_dump(mode="json")))
    details = {"features": watch.shifted, **watch.model_dump(include=_ON_RECORD)}
    if _alerts(watch) - raised:
        audit_log.append_event(conn, EventKind.DRIFT_DETECTED, SYSTEM, details, model, version)
    elif raised and not _alerts(watch):
        audit_log.append_event(conn, EventKind.DRIFT_CLEARED, SYSTEM, details, model, version)


def _alerts(watch: Watch) -> set[tuple[str, str]]:
    return {("shift", name) for name in watch.shifted} | {("surge", s) for s in watch.surges}
