"""The PMML export is valid by the schema, and JPMML-Evaluator must answer as the model does."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files
from zipfile import ZipFile

import polars as pl
import pytest
from jpmml_evaluator import JavaError, make_evaluator
from lxml import etree

from tests.core.cards import CARDS, card
from tests.core.formula_edges import FORMULAS, formula_edges
from tests.core.handmade import Split, category, chain, handmade, number
from tests.core.reference import reference_path
from tests.core.ruled import ruled
from tests.core.trained import probes, trained
from whytree import ScorecardClassifier, ScorecardRegressor, TreeClassifier, TreeRegressor
from whytree.core.data.features import Feature, text_of
from whytree.core.data.reading import Reading
from whytree.core.errors import ParameterError
from whytree.core.export import export
from whytree.core.model.policy import Policy

TREES = [("cart", 1), ("cart", 2), ("id3", 0), ("regression", 1)]
SIDES = [(1, 0), (0, 1)]


@cache
def standard():
    """The schema that JPMML ships, less its own extensions, whose names start with x-."""
    jars = files("jpmml_evaluator").joinpath("dependencies").glob("pmml-model-[0-9]*.jar")
    with ZipFile(next(jars)) as jar:
        schema = etree.fromstring(jar.read("pmml.xsd"))
    for part in list(schema.iter("{*}*")):
        if any(part.get(key, "").lower().startswith("x-") for key in ("name", "ref", "value")):
            part.getparent().remove(part)
    return etree.XMLSchema(schema)


def evaluated(java, model, rows):
    document = export(model, "pmml").encode()
    standard().assertValid(etree.fromstring(document))
    evaluator = make_evaluator(document, java)
    return [evaluator.evaluate({name: sent(row[name]) for name in row}) for row in rows]


def sent(value):
    return value.isoformat() if hasattr(value, "isoformat") else value


def assert_pmml_agrees(java, model, rows):
    for row, found in zip(rows, evaluated(java, model, rows), strict=True):
        answer = model.decide(row)
        expected = {key: answer[key] for key in ("prediction", "decision", "fallback", "rule")}
        if not model.can.points:
            expected["node"] = str(answer.leaf.node)
        elif "totals" in answer.points:
            expected |= {f"points({name})": own for name, own in answer.points.totals.items()}
        else:
            expected["points"] = answer.points.total
        for name, share in (answer.probabilities or {}).items():
            expected[f"probability({name})"] = pytest.approx(share, rel=1e-13, abs=0)
        assert {key: found.get(key) for key in expected} == expected, row


@pytest.mark.parametrize(("kind", "seed"), TREES)
def test_a_tree_agrees_on_and_beside_every_threshold(java, kind, seed):
    model, rows = trained(kind, seed)
    assert_pmml_agrees(java, model, probes(model, rows))


@pytest.mark.parametrize(("kind", "seed"), TREES)
def test_rules_apply_and_an_invalid_row_gets_no_answer(java, kind, seed):
    model, rows, invalid = ruled(kind, seed)
    assert_pmml_agrees(java, model, rows)
    assert {value for found in evaluated(java, model, invalid) for value in found.values()} == {
        None
    }


@pytest.mark.parametrize(("classes", "policy"), CARDS)
def test_a_scorecard_agrees(java, classes, policy):
    model, rows = card(classes, policy)
    assert_pmml_agrees(java, model, rows[::5])
    if policy == "rules":
        with pytest.raises(JavaError, match="Undefined"):
            evaluated(java, model, [rows[0] | {"country": "FR"}])


def test_every_public_table_agrees(java):
    """With a tree for each, and a scorecard for every third."""
    for at, table in enumerate(json.loads(reference_path("data/manifest.json").read_text())):
        frame = pl.read_csv(reference_path(f"data/{table['file']}"), infer_schema_length=None)
        frame = frame.sample(min(len(frame), 120), seed=0, shuffle=True)
        X, y, cut = frame.drop(table["target"]), frame[table["target"]], len(frame) * 3 // 4
        kinds = TreeClassifier, ScorecardClassifier
        if table["task"] == "regression":
            kinds = TreeRegressor, ScorecardRegressor
        tree, scorecard = kinds[0](pruning="none"), kinds[1](pruning="none", max_splits=6)
        for estimator in (tree,) if at % 3 else (tree, scorecard):
            model = estimator.fit(X[:cut], y[:cut]).model_
            assert_pmml_agrees(java, model, X[cut:].to_dicts())


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_agrees_on_zeros_gaps_and_overflow(java, formula):
    assert_pmml_agrees(java, *formula_edges(formula))


@pytest.mark.parametrize("spellings", [(), (("auto", "Car"),)])
def test_outer_spaces_letter_case_and_missing_words_are_read(java, spellings):
    reading = Reading("category", missing=("n/a",), spellings=spellings)
    use = replace(category("use", "Car", "aa", "AA", "WD ", has_missing=True), reading=reading)
    late = replace(number("late", -9, 9), reading=Reading(missing=("na",), missing_codes=(-9.0,)))
    by_use = Split("use", [["Car", "aa"], ["AA", "WD "], []], [*SIDES, (1, 2)], missing=2)
    model = handmade([use, late], Split("late", 0, [by_use, (2, 1)]))
    uses = ["Car", " car ", "AUTO", "aa", "AA", "Aa", "WD ", "WD", "N/A", "", "  ", "new", None]
    rows = [{"use": use, "late": -1} for use in uses]
    rows += [{"use": "Car", "late": late} for late in (-9, "NA", "", 1)]
    assert_pmml_agrees(java, model, rows)


@pytest.mark.parametrize(
    "classes", [(False, True), (-1, 7), (0.5, 1.5), (1, 2**40), (" a\r", "]]>&")]
)
def test_labels_and_numeric_categories_keep_their_type(java, classes):
    root = Split("grade", [[1, 3], [2.5]], [(3, 1), (1, 5)])
    model = handmade([category("grade", 1, 2.5, 3, 4)], root, classes)
    assert_pmml_agrees(java, model, [{"grade": grade} for grade in (1, 2.5, 3.0, 4, 5, None)])
    assert_pmml_agrees(java, handmade([number("x")], (1, 2), classes), [{"x": 1}])


def test_text_with_markup_is_written_in_one_piece():
    """PMML4S would keep only what follows the last entity."""
    model = handmade([number("x")], Split("x", 5, SIDES), policy={"on_fallback": "R&D <desk>"})
    assert "<![CDATA[R&D <desk>]]></Constant>" in export(model, "pmml")


def test_an_input_keeps_its_name_where_an_output_has_it_too(java):
    model = handmade([number("decision")], Split("decision", 5, SIDES))
    (found,) = evaluated(java, model, [{"decision": 6}])
    assert found["decision_"] == text_of(found["prediction"]) == "good"


def test_a_hundred_rules_and_the_deepest_tree_are_read(java):
    when = [[{"feature": "x", "operator": "<", "operand": at}] for at in range(1, 101)]
    rules = [{"name": f"r{n}", "when": own, "decision": f"d{n % 3}"} for n, own in enumerate(when)]
    model = chain(200).with_policy(Policy(rules=rules))
    assert_pmml_agrees(java, model, [{"x": x} for x in (None, *range(0, 201, 7))])


def test_what_pmml_cannot_say_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("whytree.core.export.pmml_fields.MOST_CONSTANTS", 2000)
    moments = [Feature(name, "date", (), False, 0.0, 1e15, True) for name in ("at", "to")]
    wait = replace(number("wait"), formula="to - at")
    towns = [f"town {at}" for at in range(50)]
    when = [[{"feature": "town", "operator": "in", "operand": [town]}] for town in towns[:-1]]
    rules = [{"name": str(at), "when": own, "decision": "stop"} for at, own in enumerate(when)]
    refused = {
        "2,000 values": handmade([category("town", *towns)], (1, 2), policy={"rules": rules}),
        r"C4\.5": trained("c4.5", 0)[0],
        "201 deep": chain(201),
        "formula of 'wait'": handmade([*moments, wait], Split("wait", 1, SIDES)),
        "control character": handmade([number("a\x07")], Split("a\x07", 1, SIDES)),
        "9007199254740993 of 'id'": handmade(
            [category("id", 1, 2**53 + 1)], Split("id", [[1], [2**53 + 1]], SIDES)
        ),
    }
    for named, model in refused.items():
        with pytest.raises(ParameterError, match=named) as refusal:
            export(model, "pmml")
        assert refusal.value.code == "not_exportable"
