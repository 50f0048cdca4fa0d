"""Derived features: one result for a row, a table and each export, and the one that is meant."""

import math
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from random import Random

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

from tests.core.contract import CLAUSES
from tests.core.runnable import assert_python_agrees, assert_sql_agrees, python_export, store
from whytree import (
    BoostingClassifier,
    ForestClassifier,
    ScorecardClassifier,
    TreeClassifier,
    load,
    training_report,
)
from whytree.core.data.encoding import encode_table
from whytree.core.errors import DataError, ParameterError
from whytree.core.export.sql_dialects import dialect_named
from whytree.core.export.sql_terms import Terms
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model import artifact
from whytree.core.predict.table import score

DAY = timedelta(days=1)
MEANINGS = {
    "dti": ("`monthly debt` / income", lambda r: r["monthly debt"] / r["income"]),
    "spare": (
        "income - 1.5 * `monthly debt` - -2",
        lambda r: r["income"] - 1.5 * r["monthly debt"] + 2,
    ),
    "capped": (
        "MIN(income, 3e3, max(class, 2) * 1000)",
        lambda r: min(r["income"], 3000, max(r["class"], 2) * 1000),
    ),
    "nested": ("1 / (class / income)", lambda r: 1 / (r["class"] / r["income"])),
    "gap": ("abs(class - 3) / 2", lambda r: abs(r["class"] - 3) / 2),
    "age": ("(applied - born) / 365.25", lambda r: (r["applied"] - r["born"]).days / 365.25),
    "wait": (
        "seen - max(applied, born)",
        lambda r: (
            (r["seen"] - datetime.fromordinal(max(r["applied"], r["born"]).toordinal())) / DAY
        ),
    ),
}
DERIVE = {name: text for name, (text, _) in MEANINGS.items()}


def applicants(count, seed):
    random = Random(seed)

    def applicant():
        applied = date(2024, 1, 1) + random.randrange(800) * DAY
        later = timedelta(seconds=random.randrange(10**6), microseconds=random.choice([0, 250_000]))
        row = {
            "monthly debt": round(random.uniform(0, 3000), 2),
            "income": random.randrange(12) * 500,
            "class": random.randrange(6),
            "born": date(1896, 1, 1) + random.randrange(40_000) * DAY,
            "applied": applied,
            "seen": datetime.fromordinal(applied.toordinal()) + later,
        }
        return {name: None if random.random() < 0.05 else row[name] for name in row}

    return [applicant() for _ in range(count)]


def meant(name, row):
    try:
        return MEANINGS[name][1](row)
    except (TypeError, AttributeError, ZeroDivisionError):
        return None


ROWS = applicants(300, 0)
TABLE = pl.DataFrame(ROWS)
BAD = [
    sum((meant(n, row) or 0) > at for n, at in [("dti", 0.6), ("age", 70), ("wait", 6)]) > 1
    for row in ROWS
]
NOISE = np.random.default_rng(0).random(len(ROWS)) < 0.5
FAR = [ROWS[0] | {"income": 10**9}, ROWS[1] | {"income": 1e-3}]
NEW = applicants(80, 1) + FAR


@cache
def model_of(algorithm):
    """Every column is ignored, so that only derived features are left to split on."""
    params = Parameters(algorithm=algorithm, pruning="none", derive=DERIVE)
    frame = TABLE.with_columns(bad=pl.Series(BAD))
    return learn(TrainingSet.from_frame(frame, "bad", params, ignore=TABLE.columns), params)


def as_sent(rows):
    return [{k: str(v) if isinstance(v, date) else v for k, v in row.items()} for row in rows]


@pytest.mark.parametrize("name", MEANINGS)
def test_a_row_a_table_and_the_python_export_give_what_is_meant(name):
    model = model_of("cart")
    expected = [meant(name, row) for row in ROWS]
    assert None in expected
    assert [model.schema.derive(row)[name] for row in ROWS] == expected
    column = encode_table(model.schema, TABLE).columns[model.schema.positions[name]]
    assert [None if math.isnan(value) else value for value in column] == expected

    alone = TreeClassifier(pruning="none", derive={name: DERIVE[name]})
    alone.fit(TABLE, [(value or 0) > np.nanmean(column) for value in expected])
    assert_python_agrees(alone.model_, NEW)


def test_sql_computes_each_formula_to_the_last_digit(database):
    model = model_of("cart")
    store(database, model, as_sent(ROWS))
    for name in MEANINGS:
        terms = Terms(model.schema, "asked", dialect_named(database.dialect))
        expression = " ".join(terms.with_formulas([terms.column(name)]))
        found = database.fetch(f"SELECT {expression} FROM asked ORDER BY place")
        assert [value for (value,) in found] == [meant(name, r) for r in ROWS]


@pytest.mark.parametrize("algorithm", ["cart", "c4.5"])
def test_the_contract_and_the_exports_hold(database, algorithm):
    model = model_of(algorithm)
    assert len(model.used_features) > 2
    assert set(model.used_features) <= set(DERIVE)
    for clause in CLAUSES:
        clause(model, NEW)
    assert_sql_agrees(database, model, as_sent(NEW))
    assert_python_agrees(model, NEW)


@pytest.mark.filterwarnings("ignore:.*measure nothing")
@pytest.mark.parametrize("kind", [ForestClassifier, BoostingClassifier])
def test_an_ensemble_takes_the_inputs_alone(kind):
    fitted = kind(n_estimators=5, derive=DERIVE).fit(TABLE, BAD, time="applied")
    assert "applied" not in fitted.model_.used_features
    assert "dti" in fitted.model_.used_features
    alone = [list(fitted.decide(row).probabilities.values()) for row in ROWS[:20]]
    assert fitted.predict_proba(TABLE[:20]).tolist() == alone
    assert list(fitted.feature_names_in_) == TABLE.columns
    assert fitted.feature_importances_.sum() == pytest.approx(1)


def test_a_derived_value_cannot_be_sent():
    model = model_of("cart")
    row = next(row for row in ROWS if None not in row.values())
    answer = model.decide(row | {"dti": 99})
    assert answer.path == model.decide(row).path
    assert ("unknown_key", "dti") in [(each.code, each.feature) for each in answer.warnings]


def test_an_absent_operand_is_named_and_an_implausible_one_falls_back():
    model = model_of("cart")
    answer = model.decide({})
    absent = {each.feature for each in answer.warnings if each.code == "absent_feature"}
    assert set() < absent <= set(TABLE.columns)
    far = model.decide(FAR[0])
    assert far.fallback
    assert ("out_of_bounds", "income") in [(each.code, each.feature) for each in far.warnings]
    with pytest.raises(DataError, match="'income' must be a number"):
        model.decide(ROWS[0] | {"income": "much"})


def test_the_order_of_formulas_does_not_change_the_model():
    def saved(derive):
        return artifact.dumps(TreeClassifier(derive=derive).fit(TABLE, BAD).model_)

    assert saved(DERIVE) == saved(dict(reversed(DERIVE.items())))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("income ** 2", "cannot be read"),
        ("income // 2", "cannot be read"),
        ("income % 2", "cannot hold '%'"),
        ("print(income)", "cannot be read"),
        ("__import__('os')", "cannot hold"),
        ("income.real", "no column"),
        ("min(income)", "cannot be read"),
        ("min(income,1,500)", "comma between digits"),
        ("income * 1,5", "comma between digits"),
        ("monthly debt / income", "backticks"),
        ("incme / 2", "Did you mean 'income'"),
        ("", "cannot be read"),
        ("2 * 3", "names no input"),
        ("income * 1e999", "too large"),
        ("income / 0", "no value in any row"),
        ("-" * 200 + "income", "too long"),
        ("born", "gives a date"),
        ("born + 30", "subtract one date"),
        ("max(born, income)", "subtract one date"),
        ("job + 1", "'job' is a category"),
        ("made * 2", "inputs only"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, message):
    with pytest.raises(ParameterError, match=message) as refusal:
        TreeClassifier(derive={"made": formula}).fit(TABLE.with_columns(job=pl.lit("a")), BAD)
    assert refusal.value.feature == "derive"


def test_a_name_that_a_column_has_is_refused():
    with pytest.raises(ParameterError, match="'income' is taken"):
        TreeClassifier(derive={"Income": "income * 12"}).fit(TABLE, BAD)


def test_a_model_file_with_a_bad_formula_is_refused():
    model = model_of("cart")
    *others, last = model.schema.features
    schema = replace(model.schema, features=(*others, replace(last, formula="nothing + 1")))
    with pytest.raises(ValueError, match="nothing"):
        artifact.loads(artifact.dumps(replace(model, schema=schema)))


def test_a_name_stays_text_in_the_exports(database):
    name = "a\"); DROP TABLE asked; --'{0}"
    table = TABLE.select(pl.col("income").alias(name)).drop_nulls()
    high = table[name] > 2000
    fitted = TreeClassifier(derive={f"{name}2": f"`{name}` / 7"}).fit(table, high, time=name)
    assert fitted.model_.used_features == (f"{name}2",)
    assert_sql_agrees(database, fitted.model_, table.to_dicts())
    assert python_export(fitted.model_)["predict"]({name: 5000}) is True


@pytest.mark.parametrize("kind", [TreeClassifier, ForestClassifier, BoostingClassifier])
def test_a_constraint_on_an_input_holds_through_its_formulas(kind):
    derive = {name: DERIVE[name] for name in ("dti", "spare", "capped", "age")}
    options = {"pruning": "none"} if kind is TreeClassifier else {"n_estimators": 10}
    ladder = pl.concat([TABLE.with_columns(income=float(pay)) for pay in range(250, 6000, 250)])

    def worst_rise(monotone):
        fitted = kind(derive=derive, monotone=monotone, **options).fit(TABLE, NOISE)
        risk = score(fitted.model_, ladder).values[:, 1].reshape(-1, len(TABLE))
        return np.diff(risk, axis=0).max()

    assert worst_rise({"of_class": True, "lowers": ["income"]}) <= 1e-12 < worst_rise(None)


def test_what_a_constraint_asks_of_a_derived_feature_is_stated():
    monotone = {"of_class": True, "lowers": ["income"]}
    fitted = TreeClassifier(derive={"dti": DERIVE["dti"]}, monotone=monotone, pruning="none")
    assert fitted.fit(TABLE, BAD).model_.constraints == [
        "A higher income never raises the probability that target is true.",
        "A higher dti never lowers the probability that target is true, so the promise on income "
        "holds while dti has a value.",
    ]


@pytest.mark.parametrize("kind", [TreeClassifier, ForestClassifier, ScorecardClassifier])
def test_an_ignored_column_serves_formulas_and_rules_and_is_never_split_on(kind, tmp_path):
    X = pl.DataFrame({"debt": np.arange(200) % 50, "income": 100, "flag": np.arange(200) % 50 > 39})
    rule = {"name": "flagged", "when": [{"feature": "flag", "operator": "in", "operand": [True]}]}
    policy = {"rules": [rule | {"decision": "refer"}]}
    fitted = kind(derive={"dti": "debt / income"}, ignore=["debt", "flag"], policy=policy)
    fitted.fit(X, X["flag"].alias("bad")).save(tmp_path / "model.json")
    again = clone(load(tmp_path / "model.json")).fit(X, X["flag"].alias("bad"))
    assert again.model_.used_features == ("dti",)
    assert artifact.model_hash(again.model_) == artifact.model_hash(fitted.model_)
    assert again.decide({"debt": 1, "income": 100, "flag": True}).rule == "flagged"
    if kind is TreeClassifier:
        assert (
            training_report(again, X, X["flag"].alias("bad")).decision_figures.rules[0].rows == 40
        )


@pytest.mark.parametrize(
    ("formula", "raises"),
    [
        ("abs(income - 3000)", []),
        ("class / (income - 3000)", []),
        ("income * balance", []),
        ("income + class", ["class"]),
        ("2 * income", ["made"]),
    ],
)
def test_a_constraint_that_a_formula_could_break_is_refused(formula, raises):
    monotone = {"of_class": True, "lowers": ["income"], "raises": raises}
    with pytest.raises(ParameterError, match="No one direction of 'made'"):
        TreeClassifier(derive={"made": formula}, monotone=monotone).fit(
            TABLE.with_columns(balance=pl.col("class") - 2), BAD
        )
