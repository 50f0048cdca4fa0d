"""The decisions that match a search, streamed as JSON Lines or CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import polars as pl

from whytree.core.model.answer import path_text, reasons_text
from whytree.service.decisions import history
from whytree.service.decisions.history import Document
from whytree.service.infra.database import Database
from whytree.service.infra.spreadsheet import without_formulas
from whytree.service.log import search

CSV_COLUMNS = (
    *("id", "created_at", "model", "version", "actor", "reference", "decision", "prediction"),
    *("probabilities", "fallback", "leaf", "reasons", "path", "warnings", "row"),
    *("override", "override_reason", "override_actor", "outcome", "contributions"),
    *("erased", "seq", "hash", "metadata", "altered", "points"),
)


def json_lines(db: Database, criteria: search.Criteria) -> Iterator[bytes]:
    for page in search.stream(db, criteria, history.documents):
        yield b"".join(orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE) for item in page)


def csv_lines(db: Database, criteria: search.Criteria) -> Iterator[bytes]:
    yield _csv([CSV_COLUMNS])
    for page in search.stream(db, criteria, history.documents):
        flat = map(_flatten, page)
        yield _csv([_cell(fields[name]) for name in CSV_COLUMNS] for fields in flat)


def _flatten(decision: Document) -> Document:
    override = decision["overrides"][-1] if decision["overrides"] else {}
    return {
        **decision,
        **decision["audit"],
        "leaf": decision["leaf"] and decision["leaf"]["node"],
        "reasons": reasons_text(decision),
        "path": path_text(decision),
        "points": (decision.get("points") or {}).get("total"),
        "warnings": " ".join(warning["message"] for warning in decision["warnings"] or ()),
        "outcome": decision["outcome"] and decision["outcome"]["value"],
        "contributions": decision.get("contributions"),
        "override": override.get("decision"),
        "override_reason": override.get("reason"),
        "override_actor": override.get("actor"),
    }


def _cell(value: Any) -> Any:
    return orjson.dumps(value).decode() if isinstance(value, bool | dict) else value


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    table = [list(row) for row in rows]
    texts = pl.Series([cell for row in table for cell in row if type(cell) is str], dtype=pl.String)
    guarded = iter(without_formulas(texts.to_frame()).to_series().to_list())
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [next(guarded) if type(cell) is str else cell for cell in row] for row in table
    )
    return buffer.getvalue().encode()
