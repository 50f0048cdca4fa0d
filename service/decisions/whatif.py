"""Explanations and replays. They are questions, not decisions, and nothing is recorded."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from whytree.core.explain.account import account, applicant_account
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.model.model import Model
from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.decisions.history import Document, documents
from whytree.service.log import lookup
from whytree.service.registry.catalog import Catalog, LoadedVersion
from whytree.service.registry.store import LIVE
from whytree.service.schemas.decisions import ExplainRequest, PredictRequest
from whytree.service.schemas.problem import Problem

MOST_TREE_PATH_STEPS = 100_000


def explain_row(
    conn: Connection, catalog: Catalog, model: str, request: PredictRequest
) -> Document:
    served = catalog.open(conn, model, request.version or LIVE)
    tree_paths = isinstance(request, ExplainRequest) and request.tree_paths
    return _explanation(served, request.row, served.model.decide(request.row), tree_paths)


def explain_decision(
    conn: Connection, catalog: Catalog, caller: Caller, identifier: str, tree_paths: bool = False
) -> Document:
    record = find_decision(conn, caller, identifier)
    content = lookup.content_of(record)
    served = catalog.open(conn, record.model, record.version)
    overrides = documents(conn, [record])[0]["overrides"]
    return _explanation(served, content["row"], content["answer"], tree_paths, overrides)


def replay(
    conn: Connection, catalog: Catalog, caller: Caller, identifier: str, ref: str | None
) -> Document:
    record = find_decision(conn, caller, identifier)
    content = lookup.content_of(record)
    served = catalog.open(conn, record.model, ref or record.version)
    then, again = content["answer"], served.model.decide(content["row"]).to_dict()
    changed = differences(then, again)
    return {
        "model": served.name,
        "version": served.version,
        **again,
        "original": {"model": record.model, "version": record.version, **then},
        "matches": not changed,
        "differences": changed,
    }


def differences(then: Mapping[str, Any], again: Mapping[str, Any]) -> list[str]:
    before, after = _decided(then), _decided(again)
    return [name for name in before if before[name] != after[name]]


def _decided(answer: Mapping[str, Any]) -> dict[str, Any]:
    """What a version must decide the same for ever. The wording around it may improve."""
    fields = ("prediction", "probabilities", "decision", "fallback")
    return {name: answer[name] for name in fields} | {
        "rule": answer.get("rule"),  # a record from before rules has no such field
        "path": _turns(answer["path"]),
        "leaf": answer["leaf"] and answer["leaf"]["node"],
        "points": (points := answer.get("points")) and _items(points),
    }


def _items(points: Mapping[str, Any]) -> list[Any]:
    return [points["base"], *((item["points"], _turns(item["path"])) for item in points["items"])]


def _turns(path: Sequence[Mapping[str, Any]]) -> list[Any]:
    return [(step["node"], step["feature"], step["operator"]) for step in path]


def _check_tree_paths(model: Model) -> None:
    if (steps := sum(tree.depth for tree in model.trees)) > MOST_TREE_PATH_STEPS:
        detail = (
            f"The paths in this model's trees can have {steps:,} steps, and the limit is "
            f"{MOST_TREE_PATH_STEPS:,}. Leave out `tree_paths`, or download the model file and "
            "call `paths` in the library."
        )
        raise Problem(422, "too_many_steps", detail)


def _explanation(
    served: LoadedVersion,
    row: Mapping[str, Any],
    answer: Mapping[str, Any],
    tree_paths: bool,
    overrides: Sequence[Document] = (),
) -> Document:
    model, case = served.model, {**answer, "overrides": overrides}
    # Reasons on record from before they had values could be untrue, and are not for sending.
    is_current = bool(answer["reasons"]) and all("value" in each for each in answer["reasons"])
    reasons = answer["reasons"] if is_current else model.decide(row).reasons
    explanation = {
        "model": served.name,
        "version": served.version,
        **answer,
        "counterfactuals": counterfactuals(model, row) if model.can.counterfactuals else None,
        "account": account(model, case),
        "applicant_account": applicant_account(model, case | {"reasons": reasons}),
    }
    if tree_paths:
        _check_tree_paths(model)
        explanation["tree_paths"] = model.paths(row)
    return explanation
