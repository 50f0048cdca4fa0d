"""ID3 on the textbook's examples, and against a brute-force oracle."""

import math
from collections import Counter
from itertools import pairwise

import polars as pl
import pytest

from tests.core.multiway import WEATHER, candidates, days, fit
from tests.core.tables import random_frame
from whytree.core.model.conditions import branch_conditions
from whytree.core.predict.table import score

FIFTEENTH = {"outlook": "sunny", "temperature": "cool", "humidity": "normal", "windy": "windy"}
FIFTEEN_DAYS = pl.concat([WEATHER, pl.DataFrame([{**FIFTEENTH, "play": "no"}])])
ROOT, RAINY, SUNNY = 0, 2, 3


def outline(model, node=0):
    """A leaf's prediction, or each branch's outline under its condition."""
    if not model.tree.child_count[node]:
        return model.classes[model.values[node].argmax()]
    conditions = branch_conditions(model.schema, model.tree, node)
    children = zip(conditions, model.tree.children(node), strict=True)
    return {condition.text: outline(model, child) for condition, child in children}


def errors(model, frame):
    return (score(model, frame).predictions != frame["play"].to_numpy()).sum()


@pytest.mark.parametrize(
    ("node", "criterion", "impurity", "gains", "chosen"),
    [
        (ROOT, "entropy", 0.9403, [0.2467, 0.0292, 0.1518, 0.0481], "outlook"),
        (ROOT, "gini", 0.4592, [0.1163, 0.0187, 0.0918, 0.0306], "outlook"),
        (SUNNY, "entropy", 0.9710, [0.5710, 0.9710, 0.0200], "humidity"),
        (SUNNY, "gini", 0.4800, [0.2800, 0.4800, 0.0133], "humidity"),
        (RAINY, "gini", 0.4800, [0.0133, 0.0133, 0.4800], "windy"),
    ],
)
def test_the_weather_gains_are_the_textbooks(node, criterion, impurity, gains, chosen):
    model, found = candidates(WEATHER, [node], algorithm="id3", criterion=criterion)
    here = found[node].values()
    assert model.tree.impurity[node] == pytest.approx(impurity, abs=1e-4)
    assert list(found[node]) == WEATHER.columns[-1 - len(gains) : -1]
    assert [one.gain for one in here] == pytest.approx(gains, abs=1e-4)
    assert [impurity - one.impurity for one in here] == pytest.approx(gains, abs=2e-4)
    assert [one.feature for one in here if one.chosen] == [chosen]
    assert found[node]["windy"].branches == ("windy is calm", "windy is windy")


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_the_weather_tree_is_the_textbooks(criterion):
    assert outline(fit(WEATHER, algorithm="id3", criterion=criterion)) == {
        "outlook is overcast": "yes",
        "outlook is rainy": {"windy is calm": "yes", "windy is windy": "no"},
        "outlook is sunny": {"humidity is high": "no", "humidity is normal": "yes"},
    }


def test_a_path_names_only_the_questions_that_were_asked():
    answer = fit(WEATHER, algorithm="id3").decide({**FIFTEENTH, "humidity": "high"})
    assert answer.prediction == "no"
    assert [step.feature for step in answer.path] == ["outlook", "humidity"]


def test_fog_stops_at_the_root():
    answer = fit(WEATHER, algorithm="id3").decide({**FIFTEENTH, "outlook": "foggy"})
    assert (answer.prediction, answer.fallback, answer.leaf.node) == ("yes", True, 0)
    assert answer.leaf.counts == {"no": 5, "yes": 9}


def test_a_fifteenth_day_ties_and_the_first_column_wins():
    model, found = candidates(FIFTEEN_DAYS, None, algorithm="id3")
    path = model.decide(FIFTEENTH).path
    assert [step.feature for step in path] == ["outlook", "humidity", "temperature", "windy"]
    tied = [found[path[2].node][name].gain for name in ("temperature", "windy")]
    assert tied == pytest.approx([0.2516, 0.2516], abs=1e-4)
    assert (model.tree.leaves, errors(model, FIFTEEN_DAYS)) == (7, 0)


def test_at_depth_two_the_fifteenth_day_is_the_one_error():
    model = fit(FIFTEEN_DAYS, algorithm="id3", max_depth=2)
    assert (model.tree.leaves, errors(model, FIFTEEN_DAYS)) == (5, 1)
    assert model.decide(FIFTEENTH).prediction == "yes"


def test_four_days():
    four = ["sunny high weak no", "sunny normal weak yes", "rain high strong no"]
    frame = days([*four, "overcast high weak yes"], ("outlook", "humidity", "wind", "play"))
    model, found = candidates(frame, [0], algorithm="id3")
    assert model.tree.impurity[0] == pytest.approx(1.0)
    assert [one.gain for one in found[0].values()] == pytest.approx([0.5, 0.311, 0.311], abs=1e-3)
    assert list(outline(model)["outlook is sunny"]) == ["humidity is high", "humidity is normal"]


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([0.1, 0.2, None], "abc", {"x <= 0.15": "a", "x > 0.15": "b", "x is missing": "c"}),
        ([1e-8, 5e-8], "ab", {"x <= 3e-08": "a", "x > 3e-08": "b"}),
        ([1, 2, 3, None], "aaab", {"x is present": "a", "x is missing": "b"}),
        ([7, None], "ab", {"x is present": "a", "x is missing": "b"}),
        (["p", None], "ab", {"x is p": "a", "x is missing": "b"}),
        ([None, None, None], "aab", "a"),
    ],
)
def test_numbers_get_thresholds_and_missing_gets_a_branch(x, y, expected):
    assert outline(fit(pl.DataFrame({"x": x, "y": list(y)}), algorithm="id3")) == expected


@pytest.mark.parametrize("weights", [[1.0] * 4, [0.1, 0.7, 0.7, 0.1]])
def test_xor_is_one_leaf_since_no_split_lowers_impurity(weights):
    frame = pl.DataFrame({"w": weights, "a": [0, 0, 1, 1], "b": list("pqpq"), "y": list("nyyn")})
    assert fit(frame, weight="w", algorithm="id3").tree.leaves == 1


def test_a_tree_deeper_than_pythons_stack_grows():
    frame = pl.DataFrame({"x": range(1100), "y": [0, 1] * 550})
    assert fit(frame, algorithm="id3").tree.depth == 1099


def _risk(rows, criterion):
    shares = [count / len(rows) for count in Counter(row["target"] for row in rows).values()]
    return len(rows) * sum(p * (1 - p if criterion == "gini" else -math.log2(p)) for p in shares)


def _every_split(rows, feature):
    """Each way to part the rows, as lists in the order of the branches."""
    name = feature.name
    known = [row for row in rows if row[name] is not None]
    missing = [row for row in rows if row[name] is None]
    values = sorted({row[name] for row in known})
    ways = [[[row for row in known if row[name] == value] for value in values]]
    if feature.is_ordered:
        ways = [[known]] + [
            [[r for r in known if r[name] <= low], [r for r in known if r[name] >= high]]
            for low, high in pairwise(values)
        ]
    ways = [[part for part in (*way, missing) if part] for way in ways]
    return [way for way in ways if len(way) > 1]


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("seed", range(6))
def test_every_node_is_split_as_brute_force_would(seed, criterion):
    frame = random_frame(seed, rows=100, classes=2 + seed % 3)
    model, found = candidates(frame, None, algorithm="id3", criterion=criterion)
    tree, pending = model.tree, [(0, frame.to_dicts())]
    for node, rows in pending:
        best, best_gain, gains = (-1, []), 0.0, {}
        for position, feature in enumerate(model.schema.features):
            for way in _every_split(rows, feature):
                gain = (_risk(rows, criterion) - sum(_risk(p, criterion) for p in way)) / len(rows)
                gains[feature.name] = max(gain, gains.get(feature.name, 0.0))
                if gain > best_gain + 1e-10:
                    best, best_gain = (position, way), gain
        assert (tree.feature[node], tree.samples[node]) == (best[0], len(rows))
        assert tree.gain[node] == pytest.approx(best_gain)
        assert {name: one.gain for name, one in found[node].items()} == pytest.approx(gains)
        pending += zip(tree.children(node), best[1], strict=True)
    assert len(pending) == len(tree) > 10
