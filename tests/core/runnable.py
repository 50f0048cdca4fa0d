"""Runs the SQL and Python exports, and holds their answers against the model's."""

from decimal import Decimal

import pytest

from tests.core.engines import engine_of
from whytree.core.data.features import text_of
from whytree.core.errors import ParameterError
from whytree.core.export import export

COLUMN_TYPES = {"number": "DOUBLE PRECISION", "category": "TEXT", "boolean": "BOOLEAN"}


def store(database, model, rows, types=COLUMN_TYPES):
    def type_of(feature):
        return types.get(feature.kind, "TIMESTAMP" if feature.has_time else "DATE")

    columns = {feature.name: type_of(feature) for feature in model.inputs.inputs}
    values = [(at, *(row[name] for name in columns)) for at, row in enumerate(rows)]
    engine_of(database).store({"place": "INTEGER", **columns}, values)


def select(database, model, **options):
    engine = engine_of(database)
    expression = export(model, "sql", **{"dialect": engine.dialect, **options})
    found = engine.fetch(f"SELECT {expression} FROM asked ORDER BY place")
    return [float(x) if isinstance(x, Decimal) else x for (x,) in found]


def assert_sql_agrees(database, model, rows, types=COLUMN_TYPES):
    """Where the database cannot blend as C4.5 does, the export must say so."""
    if model.can.blends and model.depth and engine_of(database).dialect == "mysql":
        with pytest.raises(ParameterError, match=r"C4\.5 .* MySQL cannot"):
            select(database, model)
        return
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
