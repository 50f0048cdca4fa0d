"""The dossier: one self-contained HTML file about a version. It is the report page in a frame."""

from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

import orjson
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from sqlalchemy import Connection

from whytree.core.errors import ParameterError
from whytree.core.explain.guide import feature_guide
from whytree.core.export import export
from whytree.core.export.card import card_of
from whytree.core.export.nodes import read_nodes
from whytree.core.export.rules import merged_rules
from whytree.core.model.regions import clauses
from whytree.core.report.decision_types import Cutoffs, Targets
from whytree.service.auth.caller import Caller
from whytree.service.console import charts
from whytree.service.console.gate import closed_router
from whytree.service.console.pages.trees import report_data
from whytree.service.console.rendering import templates
from whytree.service.console.viewing import View, Viewed, open_view
from whytree.service.datasets import store as datasets
from whytree.service.http.authorisation import Reader
from whytree.service.http.context import Service, ServiceDep
from whytree.service.infra.columns import now
from whytree.service.infra.weight import require_light
from whytree.service.log import search
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.registry import listing, summaries
from whytree.service.registry.publishing import LIBRARY_VERSION
from whytree.service.routes.trees import INERT
from whytree.service.schemas.common import ModelName, VersionRef
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Version

MOST_DEPTH_DRAWN, MOST_LEAVES_DRAWN = 3, 12  # a larger drawing is too small to read on a page
MOST_RULES, MOST_CUTOFFS, MOST_ANCESTORS, MOST_EVENTS = 500, 20, 50, 1000
MOST_LIGHT_LEAVES = 200
_STYLE_SHEETS = ("console.css", "figures.css", "dossier.css")
_RELEASE_EVENTS = ("version.", "alias.", "model.", "approval.", "rollout.", "outcomes.")

api = APIRouter(prefix="/v1/models/{model}/versions/{version}", tags=["versions"])
router = closed_router("/console/models/{model}")


@api.get("/dossier", response_class=HTMLResponse)
def get_dossier(
    caller: Reader, service: ServiceDep, model: ModelName, version: VersionRef
) -> Response:
    """One printable HTML file: the version's data, lineage, model, policy, figures and history."""
    return HTMLResponse(
        _written(service, caller, open_view(service, model, version)), headers=INERT
    )


@router.get("/dossier")
def download_dossier(caller: Reader, view: Viewed, service: ServiceDep) -> Response:
    name = f"{view.version.model}-v{view.version.version}-dossier.html"
    headers = INERT | {"Content-Disposition": f'attachment; filename="{name}"'}
    return HTMLResponse(_written(service, caller, view), headers=headers)


class Event(NamedTuple):
    record: Record
    details: dict[str, Any]


@dataclass(frozen=True)
class _Offline(View):
    def link(self, tab: str = "", **query: Any) -> str:
        """The file leads nowhere outside itself."""
        return "#model"


def _written(service: Service, caller: Caller, view: View) -> bytes:
    version, model = view.version, view.model
    require_light(not model.can.regions or model.leaves <= MOST_LIGHT_LEAVES)
    data: dict[str, Any] = {"dataset": None, "cutoffs": None, "drawing": None, "outline": None}
    data |= {"rules": [], "guide": feature_guide(model)}
    data["scorecard"] = card_of(model) if model.can.points else None
    with service.db.read() as conn:
        data["ancestors"] = _ancestors(conn, version)
        data["events"], data["is_history_cut"] = _history(conn, version)
        with suppress(Problem):  # it was deleted, or this key may not see it
            data["dataset"] = datasets.describe(conn, version.dataset_id or "", caller)
        if version.metrics.decision_figures:
            with suppress(ParameterError):  # no class is adverse
                data["cutoffs"] = summaries.cutoffs_of(conn, version, model, Targets())
    if model.can.paths:
        rules = islice(merged_rules(model, read_nodes(model)), MOST_RULES + 1)
        data["rules"] = [(rule, clauses(rule.region)) for rule in rules]
    if model.can.paths and model.depth <= MOST_DEPTH_DRAWN and model.leaves <= MOST_LEAVES_DRAWN:
        data["drawing"] = Markup(export(model, "svg"))
    elif model.can.paths and model.leaves <= MOST_LIGHT_LEAVES:
        data["outline"] = export(model, "text")
    static = files("whytree.service.console") / "static"
    text = templates.get_template("report.html").render(
        data | report_data(view) | _cutoffs(data["cutoffs"]),
        frame="dossier.html",
        view=_Offline(**vars(view)),
        who=None,
        style=Markup("\n".join((static / name).read_text("utf-8") for name in _STYLE_SHEETS)),
        most_rules=MOST_RULES,
        made={"at": now(), "by": caller.name, "release": LIBRARY_VERSION},
    )
    return text.encode(errors="backslashreplace")


def _cutoffs(table: Cutoffs | None) -> dict[str, Any]:
    if table is None:
        return {}
    step = -(-len(table.entries) // MOST_CUTOFFS)
    return {"cutoff_chart": charts.cutoffs(table), "cutoff_entries": table.entries[::-step][::-1]}


def _ancestors(conn: Connection, version: Version) -> list[Version]:
    """Itself, its parent and so on, as far as they still exist."""
    found = [version]
    with suppress(Problem):
        while (parent := found[-1].parent) and len(found) < MOST_ANCESTORS:
            found.append(listing.describe_version(conn, version.model, parent))
    return found


def _history(conn: Connection, version: Version) -> tuple[list[Event], bool]:
    """The events of its release, and those of the whole model since it was made.

    Also whether some kind had more than were read.
    """
    events, is_cut = [], False
    for kind in (kind for kind in EventKind if kind.startswith(_RELEASE_EVENTS)):
        equal = {"model": version.model, "kind": kind.value}
        criteria = search.Criteria(equal, events_only=True, since=version.created_at)
        records = search.page(conn, criteria, None, MOST_EVENTS)
        is_cut |= bool(records and search.page(conn, criteria, records[-1].seq, 1))
        for record in records:
            details = orjson.loads(record.details)
            is_of_model = record.version is None and kind != EventKind.ALIAS_MOVED
            if is_of_model or version.version in (record.version, details.get("previous")):
                events.append(Event(record, details))
    return sorted(events, key=lambda event: event.record.seq), is_cut
