"""Runs the SQL and Python exports, and holds their answers against the model's."""

import sqlite3
from decimal import Decimal

import pytest

from whytree.core.data.features import text_of
from whytree.core.export import export

COLUMN_TYPES = {"number": "DOUBLE PRECISION", "category": "TEXT", "boolean": "BOOLEAN"}


def store(database, model, rows, types=COLUMN_TYPES):
    features = model.inputs.inputs
    columns = ", ".join(
        '"{}" {}'.format(
            feature.name.replace('"', '""'),
            types.get(feature.kind, "TIMESTAMP" if feature.has_time else "DATE"),
        )
        for feature in features
    )
    mark = "?" if isinstance(database, sqlite3.Connection) else "$"
    marks = ", ".join(f"{mark}{at + 1}" for at in range(len(features) + 1))
    database.execute(f"CREATE TEMPORARY TABLE asked (place INTEGER, {columns})")
    values = [(at, *(row[f.name] for f in features)) for at, row in enumerate(rows)]
    database.cursor().executemany(f"INSERT INTO asked VALUES ({marks})", values)


def select(database, model, **options):
    query = f"SELECT {export(model, 'sql', **options)} FROM asked ORDER BY place"
    return [float(x) if isinstance(x, Decimal) else x for (x,) in database.execute(query)]


def assert_sql_agrees(database, model, rows, types=COLUMN_TYPES):
    store(database, model, rows, types)
    answers = [model.decide(row) for row in rows]
    for output in ("prediction", "decision", "fallback", "rule"):
        assert select(database, model, output=output) == [answer[output] for answer in answers]
    if model.can.points:
        totals = select(database, model, output="points", table="asked")
        assert totals == [answer.points.total for answer in answers]
    else:
        nodes = select(database, model, output="node", table="asked")
        assert nodes == [answer.leaf.node for answer in answers]
    if model.classes:
        shares = [answer.probabilities[text_of(model.classes[-1])] for answer in answers]
        found = select(database, model, output="probability", of_class=model.classes[-1])
        assert found == pytest.approx(
            shares, rel=1e-13 * (model.can.blends or model.can.points), abs=0
        )


def python_export(model):
    module = {}
    exec(export(model, "python"), module)
    return module


def assert_python_agrees(model, rows):
    module = python_export(model)
    for row in rows:
        answer = model.decide(row)
        expected = {key: answer[key] for key in ("prediction", "probabilities", "decision")}
        expected["fallback"] = answer.fallback
        if points := answer.get("points"):
            expected["points"] = points.get("totals", points.total)
            if model.classes:
                expected["probabilities"] = pytest.approx(answer.probabilities, rel=1e-13, abs=0)
        else:
            expected["node"] = answer.leaf.node
        expected |= {"rule": answer.rule} if model.effective_policy.rules else {}
        assert module["decide"](row) == expected
        assert repr(module["predict"](row)) == repr(answer.prediction)
