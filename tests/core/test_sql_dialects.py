"""What differs between databases: collations, literals, column types, names and nesting."""

import sqlite3
from dataclasses import replace

import duckdb
import psycopg
import pymysql
import pytest
import sqlglot
from sqlglot import exp

from tests.core.cards import card
from tests.core.engines import Engine
from tests.core.formula_edges import FORMULAS, formula_edges
from tests.core.handmade import Split, balanced, category, handmade, number
from tests.core.ruled import ruled
from tests.core.runnable import assert_sql_agrees, select, store
from whytree.core.data.reading import Reading
from whytree.core.errors import ParameterError
from whytree.core.export import export

PARSED = {"sqlserver": "tsql", "bigquery": "bigquery", "snowflake": "snowflake"}
SIDES = [(1, 0), (0, 1)]
LOOSE_TEXT = {
    "sqlite": ["TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM"],
    "postgresql": ["TEXT COLLATE pg_temp.loose"],
    "duckdb": ["TEXT COLLATE NOCASE.NOACCENT"],
    "mysql": ["VARCHAR(9) COLLATE utf8mb4_unicode_ci", "VARCHAR(9) CHARACTER SET latin1"],
}
LOOSE_COLLATION = """CREATE COLLATION pg_temp.loose
    (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"""


def towns(*groups, blends=False, policy=None):
    features = [category("town", *(town for group in groups for town in group), has_missing=blends)]
    return handmade(features, Split("town", list(groups), SIDES), policy=policy, blends=blends)


@pytest.mark.parametrize("blends", [False, True])
@pytest.mark.parametrize("dialect", LOOSE_TEXT)
def test_a_loose_collation_does_not_merge_categories(request, dialect, blends):
    engine = request.getfixturevalue(f"on_{dialect}")
    model = towns(["na", "Köln", "a"], ["NA", "a "], blends=blends)
    rows = [{"town": town} for town in ("na", "NA", "Na", "Köln", "Koln", "a", "a ", "a  ", None)]
    if dialect == "postgresql":
        engine.connection.execute(LOOSE_COLLATION)
    for text in LOOSE_TEXT[dialect]:
        assert_sql_agrees(engine, model, rows, {"category": text})
        if dialect == "sqlite":
            assert_sql_agrees(engine.connection, model, rows, {"category": text})
        if dialect == "postgresql":
            assert select(engine.connection, model)[:-1] == [None] * 8


def test_a_rule_tells_apart_decisions_that_differ_in_case(database):
    bands = [{"up_to": 0.5, "decision": "go"}, {"decision": "GO"}]
    when = [{"feature": "town", "operator": "present"}]
    rule = {"name": "r", "when": when, "if_decision": ["go"], "decision": "stop"}
    model = towns(["a"], ["b"], policy={"adverse_class": "bad", "bands": bands, "rules": [rule]})
    assert_sql_agrees(database, model, [{"town": town} for town in ("a", "b", "c", " ", None)])


@pytest.mark.parametrize(
    ("dialect", "setting"),
    [
        ("mysql", "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI', character_set_connection = latin1"),
        ("postgresql", "SET standard_conforming_strings = off"),
    ],
)
def test_a_literal_means_the_same_in_any_mode(request, dialect, setting):
    engine = request.getfixturevalue(f"on_{dialect}")
    names = ["a\\", "\\n", "a\\' OR '1", "東京", "x\ry"]
    store(engine, model := towns(names, ["b"]), [{"town": name} for name in (*names, "b", "a")])
    engine.connection.cursor().execute(setting)
    try:
        assert select(engine, model, output="decision") == ["bad"] * 5 + ["good", "review"]
    finally:
        if dialect == "mysql":
            engine.fetch("SET sql_mode = DEFAULT, character_set_connection = utf8mb4")


@pytest.mark.parametrize("dialect", ["postgresql", "duckdb", "mysql"])
def test_enums_decimals_and_integers_compare_as_their_values(request, dialect):
    engine, enum = request.getfixturevalue(f"on_{dialect}"), "ENUM ('a', 'b', 'c')"
    if dialect == "postgresql":
        engine.connection.execute(f"CREATE TYPE pg_temp.towns AS {enum}")
    types = {"category": "pg_temp.towns" if dialect == "postgresql" else enum}
    half = replace(number("half"), formula="x / 2")
    by_half = Split("half", 0.15, [Split("x", 0.1, SIDES), Split("half", 1, SIDES)])
    root = Split("town", [["a"], ["b"]], [by_half, (1, 2)])
    model = handmade([category("town", "a", "b"), number("x"), half], root)
    for column, values in (("DECIMAL(9, 2)", (0.1, 0.11, 0.3, 0.31)), ("INTEGER", (0, 1, 2, 3))):
        rows = [{"town": town, "x": x} for town in ("a", "b", "c", None) for x in values]
        for database in (engine, engine.connection)[: 1 + (dialect == "postgresql")]:
            assert_sql_agrees(database, model, rows, types | {"number": column})


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_agrees_on_zeros_gaps_and_overflow(database, formula):
    """PostgreSQL and MySQL stop with an error where a double overflows."""
    overflows = isinstance(database.connection, sqlite3.Connection | duckdb.DuckDBPyConnection)
    model, rows = formula_edges(formula, 1e200 if overflows else 1e100)
    store(database, model, rows)
    assert select(database, model, output="node") == [model.decide(row).leaf.node for row in rows]


def test_without_a_dialect_other_databases_refuse_it(on_mysql, on_duckdb):
    model = handmade([number("score")], Split("score", 50, SIDES))
    for engine, error in ((on_mysql, pymysql.Error), (on_duckdb, duckdb.Error)):
        store(engine, model, [{"score": 60}])
        with pytest.raises(error, match="TSVECTOR"):
            select(engine, model, dialect=None)


def test_it_can_stand_in_a_query_with_parameters(on_postgresql):
    """Some drivers take any % or ? for a placeholder, even in a comment."""
    x = replace(number("x"), reading=Reading(missing=("na",)))
    store(on_postgresql, model := handmade([x], Split("x", 5, SIDES)), [{"x": 1}, {"x": 9}])
    expression = export(model, "sql")
    cursor = psycopg.Cursor(on_postgresql.connection)
    found = cursor.execute(f"SELECT {expression} FROM asked WHERE x = %s", [9]).fetchall()
    assert (found, "?" in expression) == ([("good",)], False)


def test_sqlite_gives_no_answer_for_a_column_that_it_lacks(on_sqlite):
    store(on_sqlite, handmade([number("Score 1")], (1, 1)), [{"Score 1": 10}])
    model = handmade([number("score")], Split("score", 50, SIDES))
    assert select(Engine(on_sqlite.connection), model) == [None]
    with pytest.raises(sqlite3.OperationalError, match="no such column: score"):
        select(on_sqlite, model)


def test_what_a_database_would_take_for_one_is_refused(on_postgresql):
    root = Split("age", 5, [Split("Age", 5, SIDES), (1, 2)])
    model = handmade([number("age"), number("Age")], root)
    assert_sql_agrees(on_postgresql, model, [{"age": 1, "Age": 9}, {"age": 9, "Age": 1}])
    for dialect in (None, "sqlite", "duckdb", "mysql", "sqlserver", "bigquery"):
        with pytest.raises(ParameterError, match="'age' and 'Age' for one column"):
            export(model, "sql", dialect=dialect)
    with pytest.raises(ParameterError, match="categories 'a ' and 'a' of 'town'"):
        export(towns(["a"], ["a "]), "sql", dialect="sqlserver")


def parsed(model, dialect, output="decision"):
    text = export(model, "sql", dialect=dialect, output=output)
    return sqlglot.parse_one(f"SELECT {text} FROM asked", PARSED[dialect])


@pytest.mark.parametrize("dialect", PARSED)
def test_the_dialects_that_are_not_run_parse_with_their_names_and_text_intact(dialect):
    for model in (ruled("cart", 1)[0], card(2, "bands")[0], formula_edges(FORMULAS[-1])[0]):
        query, names = parsed(model, dialect), set(model.inputs.input_names)
        columns = {column.name for column in query.find_all(exp.Column)}
        assert set(model.needed_features) & names <= columns
    model = towns(names := ["O'Brien\\", 'say "hi"\n-- now', "`[東京]`"], ["b"])
    texts = {each.name for each in parsed(model, dialect).find_all(exp.Literal, exp.National)}
    assert texts >= set(names)


@pytest.mark.parametrize("depth", [7, 8])
def test_sql_server_gets_at_most_ten_levels_of_case(depth):
    x = replace(number("x", 0, 2**depth), reading=Reading(missing_codes=(-9.0,)))
    when = [{"feature": "x", "operator": ">", "operand": 3}]
    rule = {"name": "r", "when": when, "if_decision": ["good"], "decision": "stop"}
    rules = [rule, {"name": "gap", "when": [when[0] | {"operand": 9}], "decision": "ask"}]
    model = handmade([x], balanced(2**depth), policy={"rules": rules})
    if depth == 8:
        with pytest.raises(ParameterError, match=r"256 leaves .* too deeply for SQL Server"):
            parsed(model, "sqlserver")
        return

    def level(case):
        return 0 if case is None else 1 + level(case.find_ancestor(exp.Case))

    assert max(map(level, parsed(model, "sqlserver").find_all(exp.Case))) == depth + 3
