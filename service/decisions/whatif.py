"""Explanations and replays. They are questions, not decisions, and nothing is recorded."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from whytree.core.explain.account import account
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.service.audit import lookup
from whytree.service.auth.caller import Caller
from whytree.service.decisions.history import Document
from whytree.service.registry.catalog import Catalog, Served
from whytree.service.registry.store import LIVE
from whytree.service.schemas.decisions import ExplainRequest, PredictRequest


def explain_row(
    conn: Connection, catalog: Catalog, model: str, request: PredictRequest
) -> Document:
    served = catalog.open(conn, model, request.version or LIVE)
    tree_paths = isinstance(request, ExplainRequest) and request.tree_paths
    return _explanation(served, request.row, served.model.decide(request.row), tree_paths)


def explain_decision(
    conn: Connection, catalog: Catalog, caller: Caller, identifier: str, tree_paths: bool = False
) -> Document:
    record = lookup.find_decision(conn, caller, identifier)
    content = lookup.content_of(record)
    served = catalog.open(conn, record.model, record.version)
    return _explanation(served, content["row"], content["answer"], tree_paths)


def replay(
    conn: Connection, catalog: Catalog, caller: Caller, identifier: str, ref: str | None
) -> Document:
    record = lookup.find_decision(conn, caller, identifier)
    content = lookup.content_of(record)
    served = catalog.open(conn, record.model, ref or record.version)
    then, again = content["answer"], served.model.decide(content["row"]).to_dict()
    differences = [name for name in then | again if then.get(name) != again.get(name)]
    return {
        "model": served.name,
        "version": served.version,
        **again,
        "original": {"model": record.model, "version": record.version, **then},
        "matches": not differences,
        "differences": differences,
    }


def _explanation(
    served: Served, row: Mapping[str, Any], answer: Mapping[str, Any], tree_paths: bool
) -> Document:
    model = served.model
    explanation = {
        "model": served.name,
        "version": served.version,
        **answer,
        "counterfactuals": None if model.ensemble else counterfactuals(model, row),
        "account": account(model, answer),
    }
    if tree_paths:
        explanation["tree_paths"] = model.paths(row)
    return explanation
