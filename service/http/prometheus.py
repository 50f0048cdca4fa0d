"""The metrics in Prometheus's text format: what the processes counted, and the database's state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, product
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString
from sqlalchemy import Connection, func, select

from whytree.service.compliance import clock
from whytree.service.infra.columns import now
from whytree.service.jobs import leases
from whytree.service.jobs.tables import jobs
from whytree.service.log import audit_log
from whytree.service.metrics.meter import ROWS, SECONDS, Reading
from whytree.service.monitoring import watch
from whytree.service.registry import baselines
from whytree.service.review import worklist
from whytree.service.schemas.jobs import JobKind, JobStatus
from whytree.service.signing.signer import Signer
from whytree.service.webhooks.tables import deliveries

Totals = dict[tuple[str, ...], list[float]]  # by the values of the labels


@dataclass(frozen=True)
class Counted:
    """A counter, or a histogram if it has bounds."""

    description: str
    labels: tuple[str, ...] = ()
    bounds: tuple[float, ...] = ()

    def family(self, name: str, totals: Totals) -> Metric:
        if not self.bounds:
            counter = CounterMetricFamily(name, self.description, labels=self.labels)
            for labels, (count,) in totals.items():
                counter.add_metric(labels, count)
            return counter
        histogram = HistogramMetricFamily(name, self.description, labels=self.labels)
        edges = [*map(floatToGoString, self.bounds), "+Inf"]
        for labels, (*counts, total) in totals.items():
            histogram.add_metric(labels, list(zip(edges, accumulate(counts), strict=True)), total)
        return histogram


COUNTED = {
    "requests": Counted("Requests answered.", ("route", "status")),
    "request_duration_seconds": Counted("Time to answer a request.", ("route",), SECONDS),
    "commit_rows": Counted("Decisions and refusals that shared a commit.", bounds=ROWS),
    "commit_duration_seconds": Counted("Time to lock the log and commit.", bounds=SECONDS),
    "commit_failures": Counted("Commits that failed, so that their answers were withheld."),
    "decisions": Counted("Decisions put on record.", ("model", "decision")),
    "fallbacks": Counted("Decisions on a value that training never saw there.", ("model",)),
    "refusals": Counted("Rows refused and put on record.", ("model",)),
}


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def exposition(conn: Connection, readings: Iterable[Reading], signer: Signer) -> bytes:
    return generate_latest(_Collected([*_counted(readings), *_state(conn), *_proof(conn, signer)]))


def _proof(conn: Connection, signer: Signer) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "whytree_audit_alarm",
        "1 from a failed check until it is acknowledged.",
        signer.is_alarmed(conn),
    )
    signed = signer.latest.head.seq if signer.latest else 0
    yield GaugeMetricFamily(
        "whytree_audit_unsigned_records",
        "Records since this server's last checkpoint.",
        max(audit_log.head(conn).seq - signed, 0),
    )


def _counted(readings: Iterable[Reading]) -> Iterator[Metric]:
    totals: dict[str, Totals] = defaultdict(dict)
    for name, labels, numbers in readings:
        so_far = totals[name].get(labels, [0] * len(numbers))
        totals[name][labels] = list(map(sum, zip(so_far, numbers, strict=True)))
    for name, metric in COUNTED.items():
        yield metric.family(f"whytree_{name}", totals[name])


def _state(conn: Connection) -> Iterator[Metric]:
    """Read from the database, so it holds for workers on any machine."""
    yield _jobs(conn)
    yield from _drift(conn)
    failed = conn.scalar(select(func.count(deliveries.c.error)))
    yield GaugeMetricFamily(
        "whytree_webhook_failed_deliveries", "Deliveries whose last attempt failed.", failed
    )
    yield from _review_queue(conn)
    oldest = conn.scalar(select(func.min(jobs.c.created_at)).filter_by(status="queued"))
    waited = max((now() - oldest).total_seconds(), 0) if oldest else 0
    yield GaugeMetricFamily("whytree_job_wait_seconds", "Age of the oldest queued job.", waited)
    yield GaugeMetricFamily("whytree_workers", "Workers alive.", len(leases.alive(conn)))
    yield GaugeMetricFamily(
        "whytree_audit_records", "Records on the log.", audit_log.head(conn).seq
    )
    yield GaugeMetricFamily(
        "whytree_audit_clock_ahead_seconds",
        "How far the log's time is ahead of the clock.",
        clock.read(conn).seconds_ahead,
    )


def _drift(conn: Connection) -> list[Metric]:
    labels = ("model", "version")
    alerts = GaugeMetricFamily("whytree_drift_alerts", "Shifts and surges now.", labels=labels)
    psi = GaugeMetricFamily(
        "whytree_drift_psi", "A feature's drift in the latest rows.", labels=(*labels, "feature")
    )
    measured = GaugeMetricFamily(
        "whytree_drift_measured", "0 if a version has no baseline to drift from.", labels=labels
    )
    for model, version in watch.serving(conn):
        measured.add_metric((model, str(version)), baselines.exists(conn, model, version))
        if found := watch.latest(conn, model, version):
            alerts.add_metric((model, str(version)), len(found.shifted) + len(found.surges))
            for feature, index in found.psi.items():
                psi.add_metric((model, str(version), feature), index)
    return [alerts, psi, measured]


def _jobs(conn: Connection) -> Metric:
    query = select(jobs.c.kind, jobs.c.status, func.count()).group_by(jobs.c.kind, jobs.c.status)
    counts = dict.fromkeys(product(get_args(JobKind), get_args(JobStatus)), 0)
    counts |= {(kind, status): count for kind, status, count in conn.execute(query)}
    family = GaugeMetricFamily("whytree_jobs", "Jobs in the database.", labels=("kind", "status"))
    for labels, count in counts.items():
        family.add_metric(labels, count)
    return family


def _review_queue(conn: Connection) -> Iterator[Metric]:
    length = GaugeMetricFamily("whytree_review_queue_length", "Cases waiting.", labels=("model",))
    age = GaugeMetricFamily(
        "whytree_review_queue_age_seconds",
        "How long the oldest case has waited.",
        labels=("model",),
    )
    for model, count in worklist.counts(conn, None).items():
        oldest = worklist.oldest_time(conn, model)
        length.add_metric((model,), count)
        age.add_metric((model,), max((now() - oldest).total_seconds(), 0) if oldest else 0)
    yield from (length, age)
