"""How a version is doing: volume, drift, outcomes and groups."""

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
from whytree.service.schemas.monitoring import Day, Group, MonitoringQuery, Stability

router = closed_router("/console/models/{model}")

MOST_FEATURES_CHARTED, MOST_DAYS_CHARTED, MOST_DECISIONS_CHARTED = 6, 60, 4
HEALTH_DAYS = 30


@router.get("/monitoring")
def show_monitoring(
    request: Request, _caller: Reader, view: Viewed, monitor: MonitorDep, feature: str | None = None
) -> Response:
    window = filled(request.query_params, *WINDOW)
    query = MonitoringQuery(version=str(view.version.version), **window)
    report = monitor.report(view.version.model, query)
    measured = [each for each in report.drift if each.psi is not None][:MOST_FEATURES_CHARTED]
    chosen = next((each for each in report.drift if each.feature == feature), None)
    chosen = chosen or next(iter(report.drift), None)
    names = [each.feature for each in measured]
    indices = [round(each.psi or 0, 3) for each in measured]
    bins = report.outcomes.calibration
    drawn = {
        "volume": report.volume and _volume(report.volume),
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
    first_day = (now() - timedelta(days=HEALTH_DAYS)).date()
    report = monitor.report(model, MonitoringQuery.model_validate({"since": str(first_day)}))
    return page(request, "health", report=report, days=HEALTH_DAYS)


def _volume(volume: list[Day]) -> Markup:
    """A day without decisions is drawn too."""
    counts = {each.day: each.decisions for each in volume}
    length = min(max((max(counts) - min(counts)).days + 1, 14), MOST_DAYS_CHARTED)
    days = [max(counts) - timedelta(days=back) for back in reversed(range(length))]
    labels = [f"{day.day} {day:%b}" for day in days]
    return charts.columns("Decisions a day", labels, [counts.get(day, 0) for day in days])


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
