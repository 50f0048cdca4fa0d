"""Routes that show a version's tree, or a subtree of it as a preview."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from whytree.core.export import FORMATS, export
from whytree.core.export.nodes import node_document, tree_document
from whytree.core.learn.pruning.cost_complexity import prune
from whytree.core.model.model import Model
from whytree.service.http.authorisation import Reader
from whytree.service.http.responses import json_response
from whytree.service.routes.versions import Opened
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Subtree
from whytree.service.schemas.trees import ExportQuery, NodeDocument, TreeDocument

router = APIRouter(prefix="/v1/models/{model}/versions/{version}", tags=["versions"])

# An export quotes the user's own text, so a browser must never run it.
INERT = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/tree", response_model=TreeDocument)
def get_tree(_caller: Reader, opened: Opened, subtree: Annotated[Subtree, Query()]) -> Response:
    """The tree. With `alpha`, `leaves` or `splits`, the subtree that pruning would give."""
    return json_response(tree_document(_previewed(opened[1], subtree)))


@router.get("/nodes/{node}", response_model=NodeDocument)
def get_node(_caller: Reader, opened: Opened, node: Annotated[int, Path(ge=0)]) -> Response:
    """Why this question: one node, with the best split that each feature offered there."""
    nodes = len(opened[1].tree)
    if node >= nodes:
        raise Problem(404, "node_not_found", f"This tree's nodes are numbered 0 to {nodes - 1}.")
    return json_response(node_document(opened[1], node))


@router.get(
    "/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in FORMATS.values()}}},
)
def export_tree(
    _caller: Reader, opened: Opened, query: Annotated[ExportQuery, Query()]
) -> Response:
    """The tree as text, rules, JSON, DOT, SVG, SQL, Python or PMML."""
    options = query.model_dump(exclude=set(Subtree.model_fields), exclude_none=True)
    text = export(_previewed(opened[1], query), **options)
    return Response(text, media_type=FORMATS[query.format], headers=INERT)


def _previewed(model: Model, subtree: Subtree) -> Model:
    return prune(model, **subtree.size) if subtree.size else model
