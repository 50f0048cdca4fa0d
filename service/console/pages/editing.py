"""Editing one node of a tree."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.datastructures import FormData

from whytree.core.export.nodes import node_document, read_nodes
from whytree.core.learn.ordinal import threshold_at
from whytree.core.model.edits import MOST_LEVELS, reachable, read_edits, require_editable
from whytree.core.model.model import Model
from whytree.core.model.regions import Span, region_of
from whytree.service.console.forms import Form, filled, number_in, retry_key_in
from whytree.service.console.gate import REFUSALS, closed_router, problem_of
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import View, Viewed
from whytree.service.http.authorisation import Reader, Trainer
from whytree.service.http.context import ServiceDep
from whytree.service.infra.ids import new_id
from whytree.service.routes.training import edit_tree
from whytree.service.schemas.edits import EditRequest
from whytree.service.schemas.problem import Problem

router = closed_router("/console/models/{model}")

Place = Annotated[int, Query(ge=0, le=2**31)]


@router.get("/edit")
def show_node_editor(
    request: Request, _caller: Reader, view: Viewed, node: Place = 0, feature: Place | None = None
) -> Response:
    """`feature` is the position of the one to write a question about; by default the node's own."""
    return _editor(request, view, node, feature, FormData())


@router.post("/edit")
def submit_edit(
    request: Request,
    caller: Trainer,
    form: Form,
    view: Viewed,
    service: ServiceDep,
    node: Place = 0,
    feature: Place | None = None,
) -> Response:
    caller.require("read")
    try:
        edits = read_edits([_edit(view.model, node, form)])
        wanted = EditRequest(edits=edits, **filled(form, "reason"))
        version = view.version
        job = edit_tree(
            service, caller, version.model, str(version.version), wanted, retry_key_in(form)
        )
    except REFUSALS as error:
        return _editor(request, view, node, feature, form, problem_of(error))
    return see_other(f"/console/jobs/{job.id}")


def _edit(model: Model, node: int, form: FormData) -> dict[str, Any]:
    """Features and categories go by position, as a browser would change the line ends in a name."""
    edit = {"node": node, **filled(form, "action", "missing", "below")}
    if edit.get("action") == "grow":
        edit["levels"] = number_in(form, "levels")
    if edit.get("action") != "split":
        return edit
    features = {str(at): feature for at, feature in enumerate(model.schema.features)}
    if (feature := features.get(str(form.get("feature")))) is None:
        raise Problem(422, "invalid_edit", "Choose one of the questions.")
    edit["feature"] = feature.name
    if form.get("question") != "own":
        return edit
    labels = {str(code): category for code, category in enumerate(feature.categories)}
    threshold = str(form.get("threshold", ""))
    if feature.is_ordered or feature.is_ordinal:
        return edit | {"threshold": labels.get(threshold, threshold)}
    ticked = [labels[code] for code in map(str, form.getlist("category")) if code in labels]
    if not ticked:
        raise Problem(422, "invalid_edit", "Tick at least one value for the first branch.")
    return edit | {"categories": ticked}


def _editor(
    request: Request,
    view: View,
    node: int,
    position: int | None,
    form: FormData,
    problem: Problem | None = None,
) -> Response:
    model = view.model
    require_editable(model)
    opened, schema, tree = node_document(model, node), model.schema, model.tree
    features = {at: f for at, f in enumerate(schema.features) if not f.only_in_formulas}
    if position not in features:
        position = int(tree.feature[node]) if opened["children"] else next(iter(features))
    feature, is_own = features[position], bool(position == tree.feature[node])
    span = region_of(schema, tree, node).get(feature.name, Span(feature.name))
    cut = threshold_at(schema, tree, node) if is_own else float("nan")
    threshold = ""
    if abs(cut) < float("inf"):
        threshold = str(int(cut)) if feature.is_ordinal else feature.write(feature.decode(cut))
    first = [code for code, branch in tree.routes(node).items() if is_own and branch == 0]
    is_resent = form.get("question") == "own"
    data = {
        "opened": opened,
        "branches": read_nodes(model, opened["children"]) if opened["children"] else [],
        "features": features,
        "position": position,
        "is_own": is_own,
        "span": span,
        "categories": {int(feature.codes[each]): each for each in reachable(feature, span)},
        "threshold": form.get("threshold", threshold),
        "ticked": form.getlist("category") if is_resent else list(map(str, first)),
        "most_levels": MOST_LEVELS,
    }
    status = problem.status if problem else 200
    given = {"view": view, "form": form, "problem": problem, "retry_key": new_id()}
    return page(request, "edit", status, **given, **data)
