"""Choosing a cut-off: the table as a chart, and bands for a target."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from whytree.core.errors import ParameterError
from whytree.core.report.decision_types import Cutoffs, Targets
from whytree.service.console import charts
from whytree.service.console.forms import Form, filled, number_in
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import link, page, see_other
from whytree.service.console.viewing import View, Viewed
from whytree.service.http.authorisation import Reader, Trainer
from whytree.service.http.context import Service, ServiceDep
from whytree.service.registry import deriving, summaries
from whytree.service.schemas.problem import Problem

router = closed_router("/console/models/{model}")

FIELDS = ("goal", "percent", "review", "points", "review_points", "adverse_class")


@router.get("/cutoffs")
def show_cutoffs(request: Request, _caller: Reader, view: Viewed, service: ServiceDep) -> Response:
    given, table, refusal = filled(request.query_params, *FIELDS), None, None
    for fields in (given, filled(given, "adverse_class")):  # a refused target still has its table
        try:
            table = _cutoffs(service, view, fields)
            break
        except (ParameterError, Problem) as error:
            refusal = refusal or str(error)
    chart = table and charts.cutoffs(table)
    return page(
        request, "cutoffs", view=view, given=given, table=table, chart=chart, refusal=refusal
    )


@router.post("/cutoffs")
def save_bands(caller: Trainer, form: Form, view: Viewed, service: ServiceDep) -> Response:
    """The same target gives the same bands as the page showed, since a version never changes."""
    if (policy := _cutoffs(service, view, form).policy) is None:
        raise Problem(422, "invalid_request", "Give a target to choose bands for.")
    check = view.freshness_check(form)
    saved = deriving.with_policy(service.db, view.version, view.model, policy, caller.name, check)
    return see_other(link(f"{view.home}/compare", version=saved.version))


def _cutoffs(service: Service, view: View, fields: Mapping[str, Any]) -> Cutoffs:
    goal = "adverse_rate" if fields.get("goal") == "adverse_rate" else "approval_rate"
    targets = filled(fields, "adverse_class")
    targets |= {name: number_in(fields, name) for name in ("points", "review_points")}
    for target, name in ((goal, "percent"), ("review_rate", "review")):
        if (percent := number_in(fields, name)) is not None:
            targets[target] = percent / 100
    with service.db.read() as conn:
        return summaries.cutoffs_of(conn, view.version, view.model, Targets(**targets))
