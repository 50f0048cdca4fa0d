"""Answers stay small, and exports are refused by name, however large the model or the row."""

import tracemalloc
from dataclasses import replace

import orjson
import pytest

from tests.core import contract
from tests.core.handmade import Split, balanced, category, chain, handmade, number
from whytree.core.errors import ModelFileError, ParameterError
from whytree.core.explain import counterfactuals as search
from whytree.core.explain.account import account
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.export import export, nodes
from whytree.core.export.nodes import node_document
from whytree.core.learn.pruning.cost_complexity import pruning_path
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.model import Tuning

POLICY = {"adverse_class": "bad"}
ZIPS = [f"zip{at}" for at in range(9000)]


def by_zip(listed=9000, below=((9, 1), (1, 9)), blends=False):
    features = [category("zip", *ZIPS, has_missing=True), number("x", 0, 10_000)]
    root = Split("zip", [ZIPS[:listed:2], ZIPS[1:listed:2]], list(below), missing=1)
    return handmade(features, root, policy=POLICY, blends=blends)


def explained(model, row):
    answer = model.decide(row)
    return orjson.dumps([answer, account(model, answer), counterfactuals(model, row)])


@pytest.mark.parametrize(
    ("value", "operand", "others", "text"),
    [
        ("zip8", ["zip8"], 4499, "zip is zip8 or one of 4,499 others"),
        (" ZIP7", ["zip7"], 4499, "zip is zip7 or one of 4,499 others or missing"),
        (None, [], 4500, "zip is missing or one of 4,500 categories"),
        ("new", [], 9000, "zip is none of the 9,000 categories that have a branch"),
    ],
)
def test_a_step_on_a_long_list_names_the_value_and_counts_the_others(value, operand, others, text):
    model, row = by_zip(), {"zip": value, "x": 1}
    (step,) = model.decide(row).path
    assert (step.operand, step.others, step.text) == (operand, others, text)
    assert len(explained(model, row)) < 3000


def test_long_steps_are_true_and_the_same_in_the_prepared_json():
    model = by_zip(below=(balanced(4), Split("zip", [ZIPS[1::4], ZIPS[3::4]], [(1, 2), (2, 1)])))
    rows = [{"zip": value, "x": x} for value in (*ZIPS[:8], None, "50%") for x in (0, 3, None)]
    contract.every_step_is_true_of_the_row_and_the_path_leads_to_the_leaf(model, rows)
    contract.the_prepared_json_is_the_answer(model, rows)


def test_a_short_list_is_whole_and_so_is_a_long_one_at_its_node():
    (step,) = by_zip(listed=40).decide({"zip": "zip0", "x": 1}).path
    assert (step.operand, "others" in step) == (ZIPS[:40:2], False)
    assert node_document(by_zip(), 1)["condition"]["operand"] == ZIPS[::2]


def test_a_reason_names_one_category_and_a_counterfactual_counts_a_long_list():
    model, row = by_zip(), {"zip": "zip0", "x": 1}
    assert model.decide(row).reasons[0].text == f"zip is {row['zip']}"
    condition = counterfactuals(model, row)[0]["changes"][0]["condition"]
    assert (condition["categories"], condition["others"]) == (ZIPS[1:40:2], 4480)


def test_a_blend_lists_its_heaviest_leaves_and_sums_up_the_rest():
    light = balanced(1276)
    root = Split("x", 1275.5, [light, (5000, 1000)])
    model = handmade([number("x", 0, 1277, True)], root, policy=POLICY, blends=True)
    answer = model.decide({"x": None})
    rest = answer.blend_rest
    assert (len(answer.blend), answer.blend[0].node, rest.leaves) == (20, 2, 1257)
    listed = sum(part.weight * model.values[part.node, 0] for part in answer.blend)
    whole = listed + rest.weight * rest.probabilities["bad"]
    assert whole == pytest.approx(answer.probabilities["bad"])
    assert "1,277 groups" in account(model, answer)
    assert "1,257 lighter leaves" in str(answer)
    assert len(orjson.dumps(answer)) < 5000


def test_a_huge_value_or_key_is_not_echoed():
    row = {"zip": "z" * 10**6, "x": 1, "k" * 10**6: 0}
    assert "(1,000,000 characters)" in by_zip().decide(row).path[0].value
    assert len(explained(by_zip(), row)) < 5000


def test_an_abridged_value_is_never_taken_for_a_category():
    lookalike = "z" * 100 + "… (1,000 characters)"
    root = Split("c", [[lookalike], ["other"]], [(1, 0), (0, 1)])
    assert handmade([category("c", lookalike, "other")], root).decide({"c": "z" * 1000}).fallback


def wide(features):
    node = (1, 3)
    for at in range(features):
        node = Split(f"x{at}", 50, [(at + 1, 1), node])
    return handmade([number(f"x{at}") for at in range(features)], node, policy=POLICY)


def test_warnings_of_one_kind_are_counted_past_twenty():
    model = wide(150)
    answer = model.decide(dict.fromkeys(model.schema.positions, 500))
    assert len(answer.warnings) == 21
    assert answer.warnings[-1].message == "There are 130 more warnings of out_of_range."
    assert "130 more facts" in account(model, answer)


def test_the_largest_contributions_and_the_rest_add_up():
    model = wide(150)
    forest = replace(model, learned=Ensemble("forest", (model.tree,), (0.0, 0.0)))
    parts = forest.decide(dict.fromkeys(model.schema.positions, 60)).contributions
    assert (len(parts.features), parts.rest.features) == (100, 50)
    effects = sum(item.effect for item in parts.features) + parts.rest.effect
    assert parts.base + effects == pytest.approx(parts.score)


def test_deep_paths_are_not_kept_for_every_leaf():
    model = chain(400).with_policy(None)
    model.pipeline.decide_json({"x": 400})
    tracemalloc.start()
    for x in range(340, 400):
        model.pipeline.decide_json({"x": x})
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 1_000_000


@pytest.mark.parametrize(("format", "blends"), [("rules", False), ("sql", True)])
def test_an_export_that_repeats_long_lists_is_refused(format, blends, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_CHARACTERS", 1_000_000)
    node = (1, 1)
    for at in range(0, 200, 2):
        node = Split("x", at, [Split("zip", [[ZIPS[at]], [ZIPS[at + 2]]], [(1, 0), (0, 1)]), node])
    model = by_zip(below=(node, balanced(100)), blends=blends)
    with pytest.raises(ParameterError, match="limit of 1,000,000 characters"):
        export(model, format)
    assert len(export(model, "text")) < 300_000


def test_a_search_for_counterfactuals_is_refused_past_its_limit(monkeypatch):
    monkeypatch.setattr(search, "MOST_SEARCH_STEPS", 20)
    with pytest.raises(ParameterError, match="limit of 20 steps"):
        counterfactuals(chain(100), {"x": 90})


def test_tuning_that_no_training_gave_is_refused():
    model = chain(50)
    model = replace(model, learned=replace(model.tree, gain=model.tree.samples**3))
    for entries in (1, 100):
        tuning = tuple(Tuning(0.0, 0.0, at) for at in range(entries))
        with pytest.raises(ModelFileError, match="tuning"):
            pruning_path(replace(model, tuning=tuning))
