"""The geometry of trees and regions, against the model's own answers."""

import random
from itertools import combinations

import pytest

from tests.core.handmade import chain
from tests.support.credit import FRAME, ROWS, credit_model
from whytree import TreeClassifier
from whytree.service.console import drawing, slices


@pytest.fixture(params=["cart", "c4.5"])
def model(request):
    return credit_model(pruning="none", algorithm=request.param)


def assert_nothing_overlaps(drawn):
    columns = {}
    for box in drawn.boxes:
        assert 0 <= box.top <= drawn.size.height - box.size.height
        assert 0 <= box.x <= drawn.size.width - box.size.width
        columns.setdefault(box.x, []).append(box)
    for column in columns.values():
        for upper, lower in combinations(column, 2):
            assert upper.top + upper.size.height < lower.top
            assert not upper.label or upper.label[-1][1] + 12 < lower.label[0][1]


def test_a_large_tree_is_folded_and_its_stacks_lead_to_every_leaf(model):
    assert model.leaves > 150
    reached, roots = [], [0]
    for root in roots:
        drawn = drawing.draw(model, root)
        assert_nothing_overlaps(drawn)
        leaves = [box.node.number for box in drawn.boxes if not box.node.children]
        assert len(drawn.boxes) < 40
        assert len(leaves) + sum(box.hidden_leaves for box in drawn.boxes) == drawn.leaves
        reached += leaves
        roots += [box.node.number for box in drawn.boxes if box.hidden_leaves]
    assert len(reached) == len(set(reached)) == model.leaves


def test_a_large_tree_can_be_drawn_whole(model):
    drawn = drawing.draw(model, whole=True)
    assert len(drawn.boxes) == len(model.tree)
    assert_nothing_overlaps(drawn)


def test_a_path_is_drawn_as_one_line(model):
    for row in ROWS[:20]:
        visited = drawing.visited_by(model, model.decide(row))
        drawn = drawing.draw_path(model, visited)
        on_path = [box for box in drawn.boxes if box.node.number in visited]
        assert len(on_path) == len(visited)
        assert len({box.top + box.size.height / 2 for box in on_path}) == 1
        assert_nothing_overlaps(drawn)


def test_a_very_deep_tree_is_drawn_up_to_the_limit():
    drawn = drawing.draw(chain(1500), whole=True)
    assert drawn.is_folded
    assert len(drawn.boxes) == 2 * drawing.MOST_LEAVES_DRAWN - 1


def test_an_example_row_comes_to_its_node(model):
    for node in range(len(model.tree)):
        assert node in model.tree.lineage(model.decide(slices.example_row(model, node)).leaf.node)


def test_an_example_row_comes_to_a_node_that_asks_about_derived_features():
    derive = {"monthly": "credit_amount / duration", "at_end": "age + duration / 12"}
    tree = TreeClassifier(pruning="none", max_depth=6, min_samples_leaf=10, derive=derive)
    model = tree.fit(FRAME.drop("class"), FRAME["class"]).model_
    assert set(derive) <= set(model.needed_features)
    test_an_example_row_comes_to_its_node(model)


def test_an_example_row_is_valid():
    X = FRAME.select("age", term=(FRAME["duration"] > 24).cast(int) * 24 + 36)
    valid = {"term": {"values": [36, 60]}, "age": {"max": 40}, "at_end": {"max": 42}}
    tree = TreeClassifier(derive={"at_end": "age + term / 12"}, policy={"valid": valid})
    row = slices.example_row(tree.fit(X, FRAME["class"]).model_)
    assert row["term"] in (36, 60)
    assert row["age"] + row["term"] / 12 <= 42


def test_each_point_of_the_plane_is_in_one_region_which_has_its_answer(model):
    features = {feature.name: feature for feature in model.schema.features}
    across, up = (slices.Axis.of(features[name]) for name in ("duration", "credit_amount"))
    chance = random.Random(0)
    for row in [*ROWS[:8], ROWS[1] | {"purpose": "unheard of", "credit_history": "unheard of"}]:
        patches = slices.patches(model, across, up, row)
        for _ in range(50):
            x, y = chance.randint(8, 144) / 2, chance.randint(250, 18424)
            (patch,) = [
                p for p in patches if p.across[0] < x <= p.across[1] and p.up[0] < y <= p.up[1]
            ]
            answer = model.decide(row | {"duration": x, "credit_amount": y})
            assert (patch.answer.leaf, patch.answer.decision) == (answer.leaf, answer.decision)
