"""A PMML tree answers as JPMML-Evaluator does, on and beside every threshold."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from jpmml_evaluator import JavaError, make_evaluator

import whytree
from tests.core.handmade import Split, category, handmade
from tests.core.importing.sources import table
from whytree.core.data.reading import Reading
from whytree.core.export import export


def node(predicate, *inside, counts=None, **attributes):
    shares = zip(("no", "yes"), counts or (), strict=False)
    rows = [f'<ScoreDistribution value="{name}" recordCount="{count}"/>' for name, count in shares]
    if counts:
        attributes["score"] = ("no", "yes")[np.argmax(counts)]
    written = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"<Node{written}>{predicate}{''.join([*rows, *inside])}</Node>"


def compare(field, operator, value):
    return f'<SimplePredicate field="{field}" operator="{operator}" value="{value}"/>'


def both(operator, *parts):
    return f'<CompoundPredicate booleanOperator="{operator}">{"".join(parts)}</CompoundPredicate>'


def document(*children, model="", x="", job=""):
    """`narrow` is a float that is compared as a double."""
    root = node("<True/>", *children, counts=(30, 25), defaultChild="b")
    return f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>
    <DataField name="x" optype="continuous" dataType="double"/>
    <DataField name="f" optype="continuous" dataType="float"/>
    <DataField name="job" optype="categorical" dataType="string">
    <Value value="a b"/><Value value="c"/><Value value="d"/></DataField>
    <DataField name="bad" optype="categorical" dataType="string"/></DataDictionary>
    <TreeModel functionName="classification" {model}><MiningSchema>
    <MiningField name="x" {x}/><MiningField name="f"/><MiningField name="job" {job}/>
    <MiningField name="bad" usageType="target"/></MiningSchema>
    <Output><OutputField name="p" dataType="double" feature="probability" value="yes"/></Output>
    <LocalTransformations><DerivedField name="narrow" optype="continuous" dataType="double">
    <FieldRef field="f"/></DerivedField></LocalTransformations>{root}</TreeModel></PMML>"""


LISTED = (
    '<SimpleSetPredicate field="job" booleanOperator="isIn">'
    '<Array type="string">"a b" d</Array></SimpleSetPredicate>'
)
MIDDLE = both("and", compare("x", "greaterOrEqual", 1), compare("x", "lessThan", 2.5))
RANGES = (
    node(MIDDLE, counts=(9, 1), id="a"),
    node(compare("x", "greaterOrEqual", 2.5), counts=(2, 8), id="b"),
    node(compare("x", "lessThan", 1), counts=(4, 5), id="c"),
)
FIRST_MATCH = (
    node(compare("narrow", "lessOrEqual", 0.1), counts=(7, 1)),
    node(compare("f", "greaterThan", 0.3), counts=(1, 6)),
    node(LISTED, counts=(3, 2)),
    node(both("or", compare("x", "lessThan", 1), compare("x", "isMissing", 0)), counts=(5, 1)),
)
JOBS = (
    node(LISTED, counts=(3, 1), id="a"),
    node(compare("job", "notEqual", "d"), counts=(1, 4), id="b"),
)
REST = node("<True/>", counts=(2, 3))
DEFAULT = 'missingValueStrategy="defaultChild"'
DOCUMENTS = {
    "ranges": document(*RANGES),
    "default child": document(*RANGES, model=DEFAULT),
    "replacement": document(*RANGES, x='missingValueReplacement="2"'),
    "first match": document(*FIRST_MATCH, REST),
    "null": document(*FIRST_MATCH, REST, model='missingValueStrategy="nullPrediction"'),
    "last": document(*FIRST_MATCH, model='noTrueChildStrategy="returnLastPrediction"'),
    "listed values": document(*JOBS),
    "any value": document(*JOBS, job='invalidValueTreatment="asIs"'),
    "as missing": document(*JOBS[::-1], model=DEFAULT, job='invalidValueTreatment="asMissing"'),
}


def imported(text, folder):
    (file := folder / "tree.pmml").write_text(text)
    whytree.import_model(file).save(folder / "model.json")
    return whytree.load(folder / "model.json")


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_tree_answers_as_an_evaluator_does(java, name, tmp_path):
    """Exactly where the evaluator has no answer, the import falls back."""
    tree, evaluator = (
        imported(DOCUMENTS[name], tmp_path),
        make_evaluator(DOCUMENTS[name].encode(), java),
    )
    nodes, tried = tree.model_.trees[0], []
    for at in (0, 1):
        cuts = nodes.threshold[(nodes.feature == at) & np.isfinite(nodes.threshold)]
        tried.append([*cuts.tolist(), *np.nextafter(cuts, np.inf).tolist(), None])
    jobs = ["a b", "c", "d", None] + ["new"] * (tree.model_.used_features == ("job",))
    for values in product(*tried, jobs):
        row = dict(zip(("x", "f", "job"), values, strict=True))
        try:
            expected = evaluator.evaluate(row).get("p")
        except JavaError:
            expected = None
        answer = tree.decide(row)
        assert (None if answer.fallback else answer.probabilities["yes"]) == pytest.approx(expected)


@pytest.mark.parametrize("target", ["three", "number"])
def test_our_own_export_comes_back(target, tmp_path):
    X, Y = table()
    kind = whytree.TreeRegressor if target == "number" else whytree.TreeClassifier
    own = kind(pruning="none", max_depth=5, range_margin=None).fit(X, Y[target])
    back = imported(export(own.model_, "pmml"), tmp_path)
    assert "region" in own.model_.used_features
    for row in X[:60].assign(region=X.region.str.upper() + " ").to_dict("records"):
        theirs, ours = own.decide(row), back.decide(row)
        assert (ours.probabilities or ours.prediction) == pytest.approx(
            theirs.probabilities or theirs.prediction
        )


def test_our_own_export_is_refused_if_it_knows_other_spellings(tmp_path):
    reading = Reading("category", spellings=(("auto", "car"),))
    use = replace(category("use", "car", "home"), reading=reading)
    model = handmade([use], Split("use", [["car"], ["home"]], [(1, 0), (0, 1)]))
    with pytest.raises(whytree.ModelFileError, match=r"derived field 'read\(use\)'"):
        imported(export(model, "pmml"), tmp_path)


SURROGATE = both("surrogate", compare("x", "lessThan", 1), compare("f", "lessThan", 1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('<!DOCTYPE PMML [<!ENTITY a "b">]>' + DOCUMENTS["ranges"], "DOCTYPE"),
        (DOCUMENTS["ranges"][:-30], "not whole XML"),
        (DOCUMENTS["ranges"].replace("TreeModel", "MiningModel"), "MiningModel"),
        (document(*RANGES, model='missingValueStrategy="aggregateNodes"'), "aggregateNodes"),
        (document(*RANGES, x='outliers="asMissingValues"'), "'x', with outliers"),
        (document(*RANGES[::2]), "no answer for some valid rows"),
        (document(node(SURROGATE, counts=(1, 2)), REST), "several fields"),
        (document(node(compare("log x", "lessThan", 1), counts=(1, 2)), REST), "field 'log x'"),
        (DOCUMENTS["ranges"].replace('score="yes"', 'score="no"'), "likeliest class"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_anything_else_is_refused_by_name(text, words, tmp_path):
    with pytest.raises(whytree.ModelFileError, match=words):
        imported(text, tmp_path)
