"""How a version is doing: volume, drift, outcomes and groups."""

import math
from collections import Counter
from datetime import timedelta

from fastapi import Request, Response
from markupsafe import Markup

from whytree.service.console import charts
from whytree.service.console.forms import WINDOW, filled
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page
from whytree.service.console.viewing import Viewed
from whytree.service.http.authorisation import Reader
from whytree.service.infra.columns import now
from whytree.service.routes.monitoring import MonitorDep
from whytree.service.schemas.common import ModelName
from whytree.service.schemas.monitoring import Group, Monitoring, MonitoringQuery, Stability

router = closed_router("/console/models/{model}")

MOST_FEATURES_CHARTED, MOST_DAYS_CHARTED, MOST_DECISIONS_CHARTED = 6, 60, 4
HEALTH_DAYS = 30
FREQUENT = 0.05  # as a share of rows, for refusals and for fallbacks


@router.get("/monitoring")
def show_monitoring(
    request: Request, _caller: Reader, view: Viewed, monitor: MonitorDep, feature: str | None = None
) -> Response:
    """It opens on the days that the list of models reports on. A blank start is all time."""
    given = {name: request.query_params[name] for name in WINDOW if name in request.query_params}
    window = given or _recent_days()
    query = MonitoringQuery(version=str(view.version.version), **filled(window, *WINDOW))
    report = monitor.report(view.version.model, query)
    measured = [each for each in report.drift if each.psi is not None][:MOST_FEATURES_CHARTED]
    chosen = next((each for each in report.drift if each.feature == feature), None)
    chosen = chosen or next(iter(report.drift), None)
    names = [each.feature for each in measured]
    indices = [round(each.psi or 0, 3) for each in measured]
    bins = report.outcomes.calibration
    drawn = {
        "volume": report.volume and _volume(report),
        "drift": measured and charts.bars("Stability index by feature", names, {"PSI": indices}),
        "bins": chosen and _bins(chosen),
        "calibration": bins and charts.calibration(bins),
        "groups": [_mix_by_group(column.groups, [*report.mix]) for column in report.groups],
    }
    data = {"report": report, "window": window, "chosen": chosen, "charts": drawn}
    return page(request, "monitoring", view=view, **data)


@router.get("/health")
def show_health(
    request: Request, _caller: Reader, model: ModelName, monitor: MonitorDep
) -> Response:
    """A cell of the list of models, which the list loads once it is shown."""
    report = monitor.report(model, MonitoringQuery.model_validate(_recent_days()))
    return page(request, "health", report=report, days=HEALTH_DAYS, frequent=FREQUENT)


def _recent_days() -> dict[str, str]:
    return {"since": str((now() - timedelta(days=HEALTH_DAYS)).date())}


def _volume(report: Monitoring) -> tuple[str, Markup]:
    """A title and a chart of the whole window, with the days that had no decisions."""
    days = [each.day for each in report.volume]
    end = min(now(), report.until - timedelta(microseconds=1)) if report.until else now()
    last = max(end.date(), *days)
    first = min(report.since.date() if report.since else last - timedelta(days=13), *days)
    step = math.ceil(((last - first).days + 1) / MOST_DAYS_CHARTED)
    counts: Counter[int] = Counter()
    for each in report.volume:
        counts[(each.day - first).days // step] += each.decisions
    starts = [first + timedelta(days=at) for at in range(0, (last - first).days + 1, step)]
    labels = [f"{day.day} {day:%b}{f' {day.year}' * (step > 5)}" for day in starts]
    title = "Decisions a day" if step == 1 else f"Decisions in each {step:,} days"
    return title, charts.columns(title, labels, [counts[at] for at in range(len(starts))])


def _bins(drift: Stability) -> Markup:
    shown = [each for each in drift.bins if each.baseline or each.live]
    shares: charts.Series = {
        "Live": [each.live for each in shown],
        "Training": [each.baseline for each in shown],
    }
    return charts.shares("Live and training shares", [each.label for each in shown], shares)


def _mix_by_group(groups: list[Group], decisions: list[str]) -> Markup | None:
    rates = {
        name: [group.mix[name].rate if name in group.mix else None for group in groups]
        for name in decisions[:MOST_DECISIONS_CHARTED]
    }
    if not any(any(row) for row in rates.values()):
        return None
    return charts.shares("Decisions by group", [group.group for group in groups], rates)
