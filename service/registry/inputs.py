"""Whether a version could answer the requests that the live one gets."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from sqlalchemy import Connection

from whytree.core.data.features import Feature
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.errors import DataError
from whytree.service.log import chain, search
from whytree.service.log.cases import traffic_of
from whytree.service.registry import store
from whytree.service.schemas.registry import Summary

RECENT_DECISIONS = 200


def new_inputs(conn: Connection, model: str, candidate: Schema) -> list[str]:
    """The inputs that callers would have to add or change if `candidate` went live.

    Callers are known to send the live version's inputs, and whatever all their latest rows hold.
    """
    live = store.find_version(conn, model, store.LIVE)
    kinds = {feature["name"]: feature["type"] for feature in live.summary["features"]}
    readings = Summary(**live.summary).readings
    rows = _recent_rows(conn, model, live.version)
    needed = {_refused_input(candidate, row) for row in rows}
    for feature in candidate.inputs:
        if feature.name in kinds:
            is_sent = kinds[feature.name] == feature.kind and _reads_alike(
                feature, readings.get(feature.name), rows
            )
        else:
            is_sent = bool(rows) and all(feature.name in row for row in rows)
        if not is_sent:
            needed.add(feature.name)
    return [name for name in candidate.input_names if name in needed]


def _reads_alike(feature: Feature, live: Reading | None, rows: list[dict[str, Any]]) -> bool:
    """False if text that callers send, such as 01/02/2024, would become another number or date."""
    if live == feature.reading or not feature.is_ordered:
        return True
    both = feature, replace(feature, reading=live)
    for row in rows:
        with suppress(DataError):
            new, old = (each.encode(each.clean(row.get(feature.name))) for each in both)
            if abs(new - old) > 0:  # false if either is missing
                return False
    return True


def _recent_rows(conn: Connection, model: str, live: int) -> list[dict[str, Any]]:
    """The live version's own are read too, since a trial of another can fill the model's page."""
    of_model = {"model": model, "kind": chain.DECISION}
    real = {
        record.seq: record.content
        for equal in (of_model, of_model | {"version": live})
        for record in search.page(
            conn, search.Criteria(equal, newest_first=True), None, RECENT_DECISIONS
        )
        if record.content is not None and traffic_of(record) != "trial"
    }
    return [orjson.loads(real[seq])["row"] for seq in sorted(real)[-RECENT_DECISIONS:]]


def _refused_input(schema: Schema, row: dict[str, Any]) -> str | None:
    try:
        schema.read(row)
    except DataError as error:
        return error.feature
    return None
