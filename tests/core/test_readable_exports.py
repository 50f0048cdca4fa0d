"""Text, rules, JSON, DOT and SVG: what they say must be what the model does."""

import html
import json
import re
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.core.handmade import Split, category, chain, handmade, number
from tests.core.trained import KINDS, as_read, probes, trained
from whytree import TreeClassifier
from whytree.core.errors import ParameterError
from whytree.core.explain.figures import figure
from whytree.core.export import FORMATS, export
from whytree.core.export.nodes import node_document, read_nodes, tree_document
from whytree.core.export.rules import merged_rules
from whytree.core.model.model import Candidate
from whytree.core.model.policy import Policy
from whytree.core.model.regions import region_of, regions

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = 'a"b\\\n</text>&amp;\x1b[0m\u202e'
SHOWN = r'a"b\\n</text>&amp;\x1b[0m\u202e'
BANDS = [{"up_to": 0.5, "decision": "approve"}, {"decision": "decline"}]


def loans():
    late = Split("score", 550.5, [(9, 1), (4, 6)], missing=0)
    purpose = Split("purpose", [["car", "boat"], ["home"]], [late, (1, 9)])
    features = [number("score", 500, 720, True), category("purpose", "car", "home", "boat")]
    root = Split("score", 610, [purpose, (0, 10)], missing=0)
    return handmade(features, root, policy={"adverse_class": "bad", "bands": BANDS})


def words(model, format):
    """What a reader sees of a model's or an estimator's export."""
    text = model.export(format) if isinstance(model, TreeClassifier) else export(model, format)
    if format != "svg":
        return text
    return " ".join(part.text for part in ElementTree.fromstring(text).iter(f"{SVG}text"))


def fitted(scores, labels):
    return TreeClassifier(pruning="none").fit(pl.DataFrame({"score": scores}), labels)


def test_text():
    assert export(loans(), "text").splitlines()[:9] == [
        "risk: 4 leaves, depth 3, 40 training rows",
        "",
        "[0] all rows → good, p(bad) = 0.35 (40 rows: 14 bad, 26 good)",
        "├─ [1] score <= 610 or missing → good, p(bad) = 0.467 (30 rows: 14 bad, 16 good)",
        "│  ├─ [3] purpose is car or boat → bad, p(bad) = 0.65 (20 rows: 13 bad, 7 good)",
        "│  │  ├─ [5] score <= 550.5 or missing → bad, p(bad) = 0.9, decision decline"
        " (10 rows: 9 bad, 1 good)",
        "│  │  └─ [6] score > 550.5 → good, p(bad) = 0.4, decision approve"
        " (10 rows: 4 bad, 6 good)",
        "│  └─ [4] purpose is home → good, p(bad) = 0.1, decision approve (10 rows: 1 bad, 9 good)",
        "└─ [2] score > 610 → good, p(bad) = 0, decision approve (10 rows: 10 good)",
    ]


def test_rules_merge_conditions_and_give_support_and_fallbacks():
    rules = export(loans(), "rules")
    assert (
        "Node 6\n"
        "  IF   550.5 < score <= 610\n"
        "  AND  (purpose is car or boat)\n"
        "  THEN risk = good, p(bad) = 0.4, decision approve\n"
        "  support: 25% of training, 10 rows: 4 bad, 6 good\n"
    ) in rules
    assert rules.endswith(
        "  node 1: (score <= 610 or missing) and "
        "(purpose is missing or a category with no branch) → good\n"
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_is_in_the_regions_of_the_nodes_it_passes_and_no_others(kind, seed):
    model, rows = trained(kind, seed)
    by_node = dict(regions(model.schema, model.tree))
    assert by_node == {node: region_of(model.schema, model.tree, node) for node in by_node}
    for row in probes(model, rows):
        values = as_read(model, row)
        inside = [
            node
            for node, region in by_node.items()
            if all(span.holds(values[name]) for name, span in region.items())
        ]
        assert inside == model.tree.lineage(model.decide(row).leaf.node)


def test_neighbouring_leaves_with_one_decision_share_a_rule():
    low = Split("y", 1, [(9, 1), (8, 2)])
    high = Split("x", 70, [(7, 3), (1, 9)])
    model = handmade([number("x"), number("y")], Split("x", 50, [low, high]))
    first, second = export(model, "rules").split("\n\n")[1:3]
    assert first.startswith("Nodes 3, 4, 5\n  IF   x <= 70\n  THEN")
    assert "= 0.7 to 0.9\n  support: 75% of training, 30 rows: 24 " in first
    assert second.startswith("Node 6\n  IF   x > 70\n")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_that_reaches_a_leaf_meets_one_rule_which_has_its_decision(kind, seed):
    model, rows = trained(kind, seed)
    rules = list(merged_rules(model, read_nodes(model)))
    assert sum(len(rule.leaves) for rule in rules) == model.leaves
    for row in probes(model, rows):
        values, answer = as_read(model, row), model.decide(row)
        if not (model.tree.children(answer.leaf.node) or answer.fallback):
            (met,) = (r for r in rules if all(s.holds(values[n]) for n, s in r.region.items()))
            assert answer.leaf.node in [leaf.number for leaf in met.leaves]
            assert answer.decision == met.decision


@pytest.mark.parametrize("kind", KINDS)
def test_the_tree_document_holds_the_answers_of_the_model(kind):
    model, rows = trained(kind, 1)
    document = json.loads(export(model, "json"))
    assert document == tree_document(model)
    for answer in map(model.decide, rows):
        node = document["nodes"][answer.leaf.node]
        assert node.items() >= answer.leaf.items()
        if not node["children"]:
            assert all(node[key] == answer[key] for key in ("prediction", "probabilities"))
            assert node["decision"] == answer.decision
            assert answer.path[-1].items() >= node["condition"].items()


def test_a_node_document_has_its_rule_and_the_candidates_of_its_grown_node():
    features = [number("x"), number("y")]
    halves = [Split("y", 1, [(1, 0), (0, 1)]), Split("x", 70, [(2, 0), (0, 3)])]
    candidate = Candidate("y", 0.1, 0.2, ("y <= 3", "y > 3"), 3)
    model = handmade(features, Split("x", 50, halves))
    model = replace(model, cuts=(1,), candidates={5: (candidate,)})
    document = node_document(model, 3)
    assert json.loads(json.dumps(document)) == document
    assert document.items() > tree_document(model)["nodes"][3].items()
    assert document["rule"]["text"] == "50 < x <= 70"
    assert [each["branches"] for each in document["candidates"]] == [["y <= 3", "y > 3"]]
    assert node_document(model, 0)["candidates"] is None
    for unknown in (-1, 5):
        with pytest.raises(ParameterError) as refusal:
            node_document(model, unknown)
        assert refusal.value.code == "unknown_node"


def test_an_unknown_format_is_refused_with_the_choices():
    with pytest.raises(ParameterError, match=r"'onnx' is not an export format.*svg"):
        export(loans(), "onnx")


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "html"])
def test_every_export_says_where_nulls_go(format):
    tree = fitted([500, 520, None, 700, 720], ["decline"] * 3 + ["approve"] * 2)
    code = {
        "sql": '"score" <= 610 OR "score" IS NULL',
        "python": "row['score'] is None or row['score'] <= 610",
        "pmml": '<SimplePredicate field="score" operator="isMissing" />',
    }
    assert code.get(format, "score <= 610 or missing") in words(tree, format)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "html"])
def test_every_export_asks_is_missing_and_prints_no_infinity(format):
    text = words(fitted([600, 650, 700, None, None], ["approve"] * 3 + ["refer"] * 2), format)
    code = {"sql": '"score" IS NOT NULL', "python": "row['score'] is not None:"}
    code["pmml"] = 'field="score" operator="isNotMissing"'
    assert code.get(format, "score is missing") in text
    assert not re.search(r"\binf(inity)?\b", text, re.IGNORECASE)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "html"])
@pytest.mark.parametrize(
    ("scores", "printed"),
    [
        ([0.1, 0.2], "0.15"),
        ([0.431, 0.437], "0.434"),
        ([250000.01, 250000.02], "250000.015"),
        ([20000000, 20000001], "20000000.5"),
        ([1e-8, 5e-8], "3e-08"),
    ],
)
def test_every_export_prints_the_threshold_that_is_compared(format, scores, printed):
    text = words(fitted(scores, ["approve", "decline"]), format)
    assert re.search(rf"(<= |lessOrEqual. value=.){re.escape(printed)}(?!\d)", text)


def test_a_figure_is_not_rounded_onto_a_band_limit_or_a_certainty():
    policy = Policy(bands=BANDS)
    assert figure(0.50004, 3, policy) == "0.50004"
    assert figure(0.5 + 1e-16, 3, policy) == "0.5"
    assert figure(0.99996, 3) == "0.99996"
    assert figure(1234567.89, 3) == "1234568"


@pytest.mark.parametrize("format", ["text", "rules", "svg"])
def test_a_category_called_missing_and_a_numeric_class_are_not_misread(format):
    root = Split("x", [["missing"], ["a"]], [(3, 0), (1, 2)], missing=1)
    text = words(handmade([category("x", "missing", "a")], root, classes=(0, 1)), format)
    assert 'x is "missing"' in text
    assert "x is a or missing" in text
    assert "2 of class 1" in text


def hostile():
    root = Split(HOSTILE, [[HOSTILE], ["b"]], [(1, 0), (0, 1)])
    return handmade([category(HOSTILE, HOSTILE, "b")], root, classes=(HOSTILE, "good"))


@pytest.mark.parametrize("format", ["text", "rules"])
def test_names_stay_on_their_line(format):
    text = export(hostile(), format)
    assert f"{SHOWN} is {SHOWN}" in text
    assert text.replace("\n", "").isprintable()


def test_names_stay_text_in_svg():
    drawing = ElementTree.fromstring(export(hostile(), "svg"))
    tags = {part.tag.removeprefix(SVG) for part in drawing.iter()}
    assert tags == {"svg", "title", "defs", "pattern", "rect", "path", "text", "g"}
    assert f"{SHOWN} is {SHOWN}" in drawing.find(f".//*[@data-node='1']/{SVG}title").text


def test_names_stay_inside_their_strings_in_dot():
    dot, string = export(hostile(), "dot"), r'"(?:[^"\\\n]|\\.)*"'
    statements = re.sub(string, "S", dot).splitlines()
    assert statements[4:] == [
        "  0 [label=S];",
        "  1 [label=S, style=S];",
        "  0 -> 1 [label=S];",
        "  2 [label=S, style=S];",
        "  0 -> 2 [label=S];",
        "}",
    ]
    assert r"a\"b\\\\n</text>&amp;amp;\\x1b[0m\\u202e is b" in dot


@pytest.mark.parametrize("rows", [16, 120])
@pytest.mark.parametrize("kind", KINDS)
def test_a_drawing_has_every_node_inside_it_and_none_on_another(kind, rows):
    model = trained(kind, 1, rows=rows)[0]
    drawing = ElementTree.fromstring(export(model, "svg"))
    offset = map(float, re.findall(r"[\d.]+", drawing.find(f"{SVG}g").get("transform")))
    room = [
        float(drawing.get(side)) - used
        for side, used in zip(("width", "height"), offset, strict=True)
    ]
    boxes = [
        [float(frame.get(name)) for name in ("x", "y", "width", "height")]
        for frame in drawing.findall(f".//*[@data-node]/{SVG}rect[@rx]")
    ]
    assert len(boxes) == len(model.tree)
    assert all(0 <= box[at] < room[at] - box[at + 2] for box in boxes for at in (0, 1))
    for a, b in combinations(boxes, 2):
        assert any(a[at] + a[at + 2] < b[at] or b[at] + b[at + 2] < a[at] for at in (0, 1))


@pytest.mark.parametrize("format", ["svg", "dot"])
def test_a_right_to_left_name_does_not_turn_its_comparison_round(format):
    model = handmade([number("שכר")], Split("שכר", 5, [(1, 0), (0, 1)]))
    assert "\u200eשכר\u200e > 5" in html.unescape(export(model, format))


def test_a_drawing_shortens_names_and_lists_but_not_thresholds_or_missing():
    name, towns = "very_long_" * 30, [f"town {at}" for at in range(40)]
    by_town = Split("town", [towns[:39], towns[39:]], [(1, 0), (0, 1)], missing=0)
    features = [number(name), category("town", *towns)]
    svg = export(handmade(features, Split(name, 0.12345678901234566, [by_town, (0, 1)])), "svg")
    lines = [part.text for part in ElementTree.fromstring(svg).iterfind(f".//{SVG}g/{SVG}text")]
    assert max(map(len, lines)) < 40
    assert "<= 0.12345678901234566" in lines
    assert "or 32 more or missing" in " ".join(lines)


@pytest.mark.parametrize("format", ["text", "rules", "json", "dot", "svg"])
def test_a_chain_2000_deep_is_exported_at_a_size_in_proportion(format):
    text = export(chain(2000), format)
    assert "1999.5" in text
    assert len(text) < 1500 * 4001


def test_footnotes_tell_only_what_can_happen_in_the_tree():
    def notes(split, **options):
        model = handmade([number("x"), category("c", "a", "b")], split, **options)
        return export(model, "text").split("\n\n")[-1].splitlines()

    leaves, stops = (
        [(1, 2), (3, 4)],
        "with no branch stops at its node and gets that node's prediction.",
    )
    routed = "A missing value takes the branch that says missing."
    fallback = "That is a fallback, with the decision review."
    assert notes(Split("x", 5, leaves, missing=0), classes=None) == [routed]
    assert notes(Split("x", 5, leaves), classes=None) == [
        f"A missing value {stops}",
        f"{fallback} No other answer has a decision.",
    ]
    assert notes(Split("x", 5, leaves), classes=None, policy={"bands": BANDS})[-1] == fallback
    by_category = Split("c", [["a"], ["b"]], leaves)
    assert notes(by_category) == [f"A missing value or a category {stops}", fallback]
    assert notes(by_category._replace(missing=1)) == [routed, f"A category {stops}", fallback]
    assert "category" not in " ".join(notes(Split("x", 5, leaves), blends=True))
