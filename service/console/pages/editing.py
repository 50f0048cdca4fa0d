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
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import Viewed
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
    model, position = view.model, feature
    require_editable(model)
    opened, schema, tree = node_document(model, node), model.schema, model.tree
    features = {at: f for at, f in enumerate(schema.features) if not f.only_in_formulas}
    if position not in features:
        position = int(tree.feature[node]) if opened["children"] else next(iter(features))
    asked, is_own = features[position], bool(position == tree.feature[node])
    span = region_of(schema, tree, node).get(asked.name, Span(asked.name))
    cut = threshold_at(schema, tree, node) if is_own else float("nan")
    threshold = ""
    if abs(cut) < float("inf"):
        threshold = str(int(cut)) if asked.is_ordinal else asked.write(asked.decode(cut))
    first = [code for code, branch in tree.routes(node).items() if is_own and branch == 0]
    data = {
        "opened": opened,
        "branches": read_nodes(model, opened["children"]) if opened["children"] else [],
        "features": features,
        "position": position,
        "is_own": is_own,
        "span": span,
        "categories": {int(asked.codes[each]): each for each in reachable(asked, span)},
        "threshold": threshold,
        "ticked": first,
        "most_levels": MOST_LEVELS,
    }
    return page(request, "edit", view=view, retry_key=new_id(), **data)


@router.post("/edit")
def submit_edit(
    caller: Trainer, form: Form, view: Viewed, service: ServiceDep, node: Place = 0
) -> Response:
    caller.require("read")
    edits = read_edits([_edit(view.model, node, form)])
    wanted = EditRequest(edits=edits, **filled(form, "reason"))
    version = view.version.model, str(view.version.version)
    job = edit_tree(service, caller, *version, wanted, retry_key_in(form))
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
        raise Problem(
            422, "invalid_edit", "Tick at least one value for the first branch.", field="category"
        )
    return edit | {"categories": ticked}
