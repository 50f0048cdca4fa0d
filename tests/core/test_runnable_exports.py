"""The SQL and Python exports are run, and must answer as the model does."""

import ast
import math
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from random import Random

import numpy as np
import pandas as pd
import pytest

from tests.core.cards import CARDS, card
from tests.core.engines import in_turn
from tests.core.handmade import Split, balanced, category, chain, handmade, number
from tests.core.ruled import ruled
from tests.core.runnable import (
    assert_python_agrees,
    assert_sql_agrees,
    python_export,
    select,
    store,
)
from tests.core.trained import KINDS, probes, trained
from whytree.core.data.features import Feature
from whytree.core.data.reading import Reading
from whytree.core.errors import DataError, ParameterError
from whytree.core.export import export
from whytree.core.export.sql_dialects import dialect_named


@in_turn(("kind", "seed"), [(kind, seed) for kind in KINDS for seed in (0, 1, 2)])
def test_sql_agrees_with_the_model(database, kind, seed):
    model, rows = trained(kind, seed)
    assert model.tree.leaves > 3
    assert_sql_agrees(database, model, probes(model, rows))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_python_agrees_with_the_model(kind, seed):
    model, rows = trained(kind, seed)
    assert_python_agrees(model, rows + probes(model, rows))


@in_turn(
    ("kind", "seed"), [("cart", 1), ("regression", 1), ("id3", 1), *[("c4.5", n) for n in range(3)]]
)
def test_sql_applies_rules_and_gives_null_for_an_invalid_row(database, kind, seed):
    model, rows, invalid = ruled(kind, seed)
    assert_sql_agrees(database, model, rows)
    if model.can.blends and database.dialect == "mysql":
        return
    store(database, model, invalid)
    for output in ("prediction", "decision", "fallback", "node", "rule"):
        assert select(database, model, output=output) == [None] * len(invalid)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_python_applies_rules_and_refuses_an_invalid_row(kind, seed):
    model, rows, invalid = ruled(kind, seed)
    assert_python_agrees(model, rows)
    decide = python_export(model)["decide"]
    for row in invalid:
        with pytest.raises(ValueError, match=r"must be (from|at least|KP)"):
            decide(row)


@in_turn(("classes", "policy"), CARDS)
def test_sql_agrees_with_a_scorecard(database, classes, policy):
    assert_sql_agrees(database, *card(classes, policy))


@cache
def deep_chain(blends):
    """Past the 1,000 levels at which Python's calls and the databases' expressions stop."""
    model = chain(1100, blends).with_policy(None)
    rows = [{"x": x} for x in (0, 1, 1000.5, 1099, 1100, None)]
    return model, rows, [model.decide(row).prediction for row in rows]


def test_a_chain_1100_deep_runs(database):
    model, rows, predictions = deep_chain(False)
    store(database, model, rows)
    assert select(database, model) == predictions


def test_a_blend_1100_deep_runs(on_sqlite):
    model, rows, predictions = deep_chain(True)
    store(on_sqlite, model, rows)
    assert select(on_sqlite, model, dialect=None) == predictions


@pytest.mark.parametrize("blends", [False, True])
def test_python_runs_a_chain_1100_deep(blends):
    assert_python_agrees(*deep_chain(blends)[:2])


def test_sqlite_takes_the_deepest_nesting_that_is_not_refused():
    model = handmade([number("x", 0, 2**12)], balanced(2**12))
    with closing(sqlite3.connect(":memory:")) as database:
        store(database, model, [{"x": x} for x in (0, 1, 4094, 4095)])
        assert select(database, model) == ["bad", "good", "bad", "good"]
    with pytest.raises(ParameterError, match="8,192 leaves") as refusal:
        export(handmade([number("x", 0, 2**13)], balanced(2**13)), "sql")
    assert refusal.value.code == "not_exportable"


def test_databases_parse_each_literal_to_the_same_double(database):
    random = Random(0)
    numbers = [5e-324, 2.2250738585072014e-308, sys.float_info.max, 2.0**-1000, 2.0**70, 0.1 + 0.2]
    numbers += [round(random.uniform(-1000, 1000), random.randint(1, 14)) for _ in range(3000)]
    numbers += [math.ldexp(random.uniform(-1, 1), random.randint(-1070, 1023)) for _ in range(1000)]
    dialect = dialect_named(database.dialect)
    values = ", ".join(f"({dialect.double.format(dialect.literal(each))})" for each in numbers)
    assert [parsed for (parsed,) in database.fetch(f"VALUES {values}")] == numbers


def test_whole_numbers_too_large_for_a_double_round_as_in_the_model(database):
    model = handmade([number("x", 0, 2**62)], Split("x", 2.0**60, [(1, 0), (0, 1)]))
    rows = [{"x": 2**60 + step} for step in (-1, 0, 1, 128, 129, 256)]
    assert_sql_agrees(database, model, rows, {"number": "BIGINT"})
    assert_python_agrees(model, rows)


@pytest.mark.parametrize(
    ("has_time", "threshold"),
    [(False, "1969-03-01"), (True, "1969-03-01T12:00:00"), (True, "1969-03-01T11:59:59.999999")],
)
def test_dates_compare_in_each_usual_spelling(database, has_time, threshold):
    ends = (-1e15, 0.0) if has_time else (-1000.0, 0.0)
    feature = Feature("when", "date", (), False, *ends, has_time)
    model = handmade([feature], Split("when", threshold, [(1, 0), (0, 1)]))
    times = ("00:00:00", "11:59:59.999999", "12:00:00", "12:00:00.000", "12:00:00.000001", "23:59")
    days = ["1969-02-28", "1969-03-01", "1969-03-02"]
    moments = [f"{day}{gap}{time}" for day in days for gap in " T" for time in times]
    rows = [{"when": when} for when in days + moments]
    assert_sql_agrees(database, model, rows, {"date": "TIMESTAMP"})
    zoned = datetime(1969, 3, 2, 1, tzinfo=timezone(timedelta(hours=14)))
    others = (zoned, date(1969, 3, 1), np.datetime64("1969-03-01T13", "ns"), pd.NaT)
    assert_python_agrees(model, rows + [{"when": when} for when in others])


@pytest.mark.parametrize("classes", [(False, True), (-1, 7), (0.5, 1.5)])
@pytest.mark.parametrize("blends", [False, True])
def test_labels_and_numeric_categories_keep_their_type(database, classes, blends):
    root = Split("grade", [[1, 3], [2.5]], [(3, 1), (1, 5)])
    model = handmade([category("grade", 1, 2.5, 3, 4)], root, classes, blends=blends)
    rows = [{"grade": grade} for grade in (1, 2.5, 3.0, 4, 5, None)]
    assert_sql_agrees(database, model, rows, {"category": "DOUBLE PRECISION"})
    assert_python_agrees(model, [*rows, {"grade": "2.50"}])


@pytest.mark.parametrize(
    "policy",
    [
        None,
        {"adverse_class": "good"},
        {"adverse_class": "bad", "bands": [{"up_to": 0.5, "decision": "y"}, {"decision": "n"}]},
        {"costs": {"bad": {"y": 1, "n": 0}, "good": {"y": 0, "n": 1}}},
    ],
)
def test_a_blend_that_ties_is_settled_as_in_the_model(database, policy):
    features = [category("x", "a", "b", "c", has_missing=True)]
    root = Split("x", [["a"], ["b"], ["c"]], [(0.1, 0.7), (0.2, 0.1), (0.7, 0.2)])
    model = handmade(features, root, policy=policy, blends=True)
    assert [warning.code for warning in model.decide({"x": None}).warnings] == ["tie"]
    assert_sql_agrees(database, model, [{"x": None}])
    assert_python_agrees(model, [{"x": None}])


@pytest.mark.parametrize("blends", [False, True])
def test_a_tree_of_one_leaf_runs(database, blends):
    model = handmade([number("x")], (1, 2), blends=blends)
    assert_sql_agrees(database, model, [{"x": 1}, {"x": None}])
    assert_python_agrees(model, [{"x": 1}, {"x": None}])


def test_python_reads_and_refuses_values_as_the_model_does():
    flag = Feature("flag", "boolean", (False, True))
    features = [number("x", has_missing=True), category("town", "Köln", "NA", "na", "2"), flag]
    by_flag = Split("flag", [[False], [True]], [(1, 0), (0, 1)])
    by_town = Split("town", [["Köln", "NA"], ["na", "2"]], [by_flag, (1, 2)])
    model = handmade(features, Split("x", 2.5, [by_town, (0, 3)], missing=0))
    row = {"x": 2, "town": "Köln", "flag": True}
    readable = {
        "x": ["2", " 3e0 ", "", math.nan, np.float32(2.5), np.int64(3), Decimal("2.6"), pd.NA],
        "town": [" KO\u0308LN ", "Na", "na", 2, 2.0, True, np.str_("NA"), " "],
        "flag": ["false", " TRUE", 0, 1.0, np.False_],
    }
    rows = [{**row, name: value} for name, values in readable.items() for value in values]
    assert_python_agrees(model, [*rows, {"town": "NA", "flag": False}, {**row, "extra": 1}])

    refused = [{**row, "x": x} for x in ("abc", "1_0", "nan", True, math.inf, 10**400, [1])]
    refused += [{**row, "flag": "yes"}, {**row, "town": {}}, {"x": 1, "flag": True}]
    refused += [{"X": 2, "town": "Köln", "flag": True}, {**row, "town": "K\udcf6ln"}]
    predict = python_export(model)["predict"]
    for bad in refused:
        with pytest.raises(DataError) as refusal:
            model.decide(bad)
        with pytest.raises(ValueError, match=repr(refusal.value.feature)):
            predict(bad)


def test_sql_reads_outer_spaces_letter_case_and_missing_words(database):
    x = replace(category("x", "WD ", "b"), reading=Reading("category", missing=("n/a",)))
    model = handmade([x], Split("x", [["WD "], ["b"], []], [(0, 1), (1, 0), (1, 2)], missing=2))
    assert_sql_agrees(database, model, [{"x": x} for x in ("WD", "WD ", " wd", "B ", "N/A", "W D")])


@pytest.mark.parametrize("kind", KINDS)
def test_python_imports_the_standard_library_only(kind):
    parts = list(ast.walk(ast.parse(export(trained(kind, 1)[0], "python"))))
    modules = {part.module for part in parts if isinstance(part, ast.ImportFrom)}
    modules |= {part.names[0].name for part in parts if isinstance(part, ast.Import)}
    assert modules < sys.stdlib_module_names


def test_a_nul_is_refused_by_sql_and_kept_by_python():
    model = handmade([category("x", "a\0", "b")], Split("x", [["a\0"], ["b"]], [(0, 1), (1, 0)]))
    with pytest.raises(ParameterError, match="NUL"):
        export(model, "sql")
    assert_python_agrees(model, [{"x": "a\0"}, {"x": "a"}])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"output": "leaf"}, "output"),
        ({"output": "probability"}, "of_class"),
        ({"output": "probability", "of_class": "ugly"}, "of_class"),
        ({"of_class": "bad"}, "of_class"),
        ({"dialect": "oracle"}, "dialect"),
        ({"flavour": "sqlite"}, "flavour"),
    ],
)
def test_bad_sql_options_are_refused_by_name(options, named):
    with pytest.raises(ParameterError) as refusal:
        export(handmade([number("x")], (1, 2)), "sql", **options)
    assert refusal.value.feature == named
