"""Looking into a version: its tree, rules, regions, report and pruning path."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any

from fastapi import Query, Request, Response

from whytree.core.errors import DataError
from whytree.core.export import formats_of
from whytree.core.export.card import card_of
from whytree.core.export.nodes import node_document, read_nodes
from whytree.core.export.rules import merged_rules
from whytree.core.learn.pruning.cost_complexity import prune, pruning_path
from whytree.core.model.regions import clauses
from whytree.core.report.types import Report
from whytree.service.console import charts, drawing, slices
from whytree.service.console.forms import Form, fields_of, row_of
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import link, page, see_other
from whytree.service.console.viewing import View, Viewed
from whytree.service.http.authorisation import Reader, Trainer
from whytree.service.http.context import ServiceDep
from whytree.service.registry import deriving
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import PruneRequest
from whytree.service.schemas.trees import CandidateSplit

router = closed_router("/console/models/{model}")

Place = Annotated[int, Query(ge=0, le=2**31)]
RULES_PER_PAGE, MOST_IMPORTANCES = 200, 12


@router.get("")
def show_model(
    request: Request,
    _caller: Reader,
    view: Viewed,
    node: Place | None = None,
    root: Place = 0,
    whole: bool = False,
) -> Response:
    if view.model.can.points:
        card, formats = card_of(view.model), formats_of(view.model)
        return page(request, "scorecard", view=view, card=card, formats=formats)
    if not view.model.can.paths:
        return page(request, "ensemble", view=view, importances=_importances(view))
    node_document(view.model, root)  # refuses a node that the tree lacks
    opened = None if node is None else node_document(view.model, node)
    ranked = ranked_candidates(opened) if opened else []
    drawn = drawing.draw(view.model, root, whole, reveal=() if node is None else [node])
    trail = read_nodes(view.model, view.model.tree.lineage(root))
    data = {"drawn": drawn, "opened": opened, "root": root, "whole": whole, "trail": trail}
    return page(request, "tree", view=view, formats=formats_of(view.model), ranked=ranked, **data)


def ranked_candidates(node: Mapping[str, Any]) -> list[CandidateSplit]:
    """Best first, by the score that they competed on."""
    found = (CandidateSplit(**each) for each in node["candidates"] or ())
    return sorted(found, key=lambda each: (each.standing, each.chosen), reverse=True)


@router.get("/rules")
def show_rules(request: Request, _caller: Reader, view: Viewed, start: Place = 0) -> Response:
    found = merged_rules(view.model, read_nodes(view.model))
    shown = list(islice(found, start, start + RULES_PER_PAGE))
    rules = [(rule, clauses(rule.region)) for rule in shown]
    following = start + RULES_PER_PAGE if next(found, None) else None
    return page(request, "rules", view=view, rules=rules, following=following)


@router.get("/regions")
def show_regions(
    request: Request, _caller: Reader, view: Viewed, x: Place | None = None, y: Place | None = None
) -> Response:
    """`x` and `y` are positions in the schema. By default, the top two numeric features."""
    model = slices.with_formulas_as_inputs(view.model)
    features, weights = model.schema.features, model.importances
    ranked = sorted(enumerate(features), key=lambda pair: -weights[pair[1].name])
    numeric = {at: feature.name for at, feature in ranked if slices.can_be_axis(feature)}
    if len(numeric) < 2:
        return page(request, "regions", view=view, numeric={})
    if not {x, y} <= {None, *numeric}:
        raise Problem(422, "not_numeric", "Choose two of the model's numeric features.")
    first, second, *_ = dict.fromkeys(at for at in (x, y, *numeric) if at is not None)
    across, up = slices.Axis.of(features[first]), slices.Axis.of(features[second])
    node = slices.most_relevant_node(model, (numeric[first], numeric[second]))
    fields = fields_of(model.schema, slices.example_row(model, node)) | dict(request.query_params)
    try:
        patches, refusal = slices.patches(model, across, up, row_of(model.schema, fields)), None
    except (DataError, Problem) as error:  # the form stays, so that the value can be changed
        patches, refusal = [], str(error)
    used = [model.schema.positions[name] for name in model.used_features]
    data: dict[str, Any] = {"across": across, "up": up, "patches": patches, "fields": fields}
    data |= {"used": used, "refusal": refusal}
    data["x_ticks"] = slices.ticks(across, (patch.across for patch in patches), 0.08)
    data["y_ticks"] = slices.ticks(up, (patch.up for patch in patches), 0.04)
    return page(request, "regions", view=view, numeric=numeric, x=first, y=second, **data)


@router.get("/report")
def show_report(request: Request, _caller: Reader, view: Viewed) -> Response:
    return page(request, "report", view=view, **report_data(view))


def report_data(view: View) -> dict[str, Any]:
    report = view.version.metrics
    bins = report.calibration if isinstance(report, Report) else []
    calibration = charts.calibration(bins) if bins else None
    return {"report": report, "calibration": calibration, "importances": _importances(view)}


@router.get("/pruning")
def show_pruning(
    request: Request, _caller: Reader, view: Viewed, step: Place | None = None, whole: bool = False
) -> Response:
    """`step` counts along the path from the root alone, as the slider does."""
    path = pruning_path(view.model)
    steps = path[::-1]
    if step is None:
        step = next((at for at, entry in enumerate(steps) if entry.selected), len(steps))
    step = min(step, len(steps) - 1)
    loss = "Squared error" if view.model.classes is None else "Log loss"
    subtree = prune(view.model, splits=steps[step].splits)
    data = {"steps": steps, "step": step, "loss": loss, "subtree": subtree}
    card = card_of(subtree) if subtree.can.points else None
    data |= {"card": card, "drawn": None if card else drawing.draw(subtree, whole=whole)}
    chart = charts.pruning(path, steps[step], loss, in_splits=bool(card))
    return page(request, "pruning", view=view, chart=chart, whole=whole, **data)


@router.post("/pruning")
def save_subtree(caller: Trainer, form: Form, view: Viewed, service: ServiceDep) -> Response:
    """It saves the size that the slider is at, which may not have been drawn yet."""
    steps = {str(at): entry for at, entry in enumerate(reversed(pruning_path(view.model)))}
    if (entry := steps.get(str(form.get("step")))) is None:
        raise Problem(422, "invalid_request", "Choose a size with the slider.", field="step")
    size = {"splits": entry.splits} if view.model.can.points else {"leaves": entry.leaves}
    subtree, check = PruneRequest.model_validate(size), view.freshness_check(form)
    saved = deriving.pruned(service.db, view.version, view.model, subtree, caller.name, check)
    return see_other(link(f"{view.home}/compare", version=saved.version))


def _importances(view: View) -> str | None:
    ranked = sorted(view.version.importances.items(), key=lambda item: -item[1])
    shown = {name: round(share, 3) for name, share in ranked[:MOST_IMPORTANCES] if share}
    if not shown:
        return None
    return charts.bars("Each feature's share of the gain", [*shown], {"Share": [*shown.values()]})
