"""C4.5's own rules, its blends at prediction, and error-based pruning."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.core.multiway import WEATHER, candidates, fit
from tests.core.tables import random_frame
from whytree.core.learn.multiway import pruner
from whytree.core.learn.pruning.error_based import added_errors, error_cuts
from whytree.core.predict.table import score

C45 = {"algorithm": "c4.5"}
HUMIDITY = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91]
DAY = {"outlook": "sunny", "temperature": "hot", "humidity": "high", "windy": "calm"}


def test_the_gain_ratios_of_the_weather_are_the_textbooks():
    _, found = candidates(WEATHER, [0], algorithm="c4.5")
    ratios = [one.gain_ratio for one in found[0].values()]
    assert ratios == pytest.approx([0.156, 0.019, 0.152, 0.049], abs=1e-3)


def test_a_threshold_is_a_value_of_the_whole_table():
    model, found = candidates(WEATHER.with_columns(humidity=pl.Series(HUMIDITY)), None, **C45)
    step = model.decide({**DAY, "humidity": 76}).path[-1]
    assert step.text == "humidity > 75"  # the sunny days have 70 and 85; 75 was an overcast one
    chosen = found[step.node]["humidity"]
    assert (chosen.threshold, chosen.chosen) == (75, True)
    assert chosen.gain == pytest.approx(0.9710 - 1 / 5, abs=1e-4)  # a bit to pick one of two cuts


def test_the_unit_of_a_column_does_not_matter():
    frame = pl.DataFrame({"x": [1e-8, 2e-8, 3e-8, 5e-8, 6e-8, 7e-8], "y": list("aaabbb")})
    assert fit(frame, **C45).tree.threshold[0] == 3e-8


def test_a_missing_value_blends_the_leaves_and_falls_back_if_training_never_lacked_it():
    answer = fit(WEATHER, **C45).decide({**DAY, "outlook": None})
    assert [(step.feature, step.operator) for step in answer.path] == [("outlook", "missing")]
    assert sorted(part.weight for part in answer.blend) == pytest.approx([4 / 14, 5 / 14, 5 / 14])
    assert answer.probabilities == pytest.approx({"no": 5 / 14, "yes": 9 / 14})
    assert (answer.fallback, answer.decision) == (True, "review")


def test_a_missing_value_that_training_saw_is_shared_out_and_no_fallback():
    frame = pl.DataFrame({"x": ["p"] * 6 + ["q"] * 3 + [None] * 3, "y": list("aaaaaabbbbbb")})
    model = fit(frame, **C45)
    assert model.tree.counts == pytest.approx(np.array([[6, 6], [6, 2], [0, 4]]))
    answer = model.decide({"x": None})
    assert [part.weight for part in answer.blend] == pytest.approx([2 / 3, 1 / 3])
    assert not answer.fallback


def test_a_category_without_a_branch_falls_back_only_if_training_never_saw_it():
    rows = [("l", "p", "a")] * 6 + [("l", "q", "b")] * 5 + [("r", v, "c") for v in "pqz" * 4]
    model = fit(pl.DataFrame(rows, schema=["side", "x", "y"], orient="row"), **C45)
    elsewhere, nowhere = (model.decide({"side": "l", "x": value}) for value in ("z", "new"))
    assert elsewhere.probabilities == nowhere.probabilities
    assert elsewhere.probabilities == pytest.approx({"a": 6 / 11, "b": 5 / 11, "c": 0})
    assert (elsewhere.fallback, nowhere.fallback) == (False, True)


@pytest.mark.parametrize("seed", range(4))
def test_a_blend_is_the_same_alone_and_in_a_batch(seed):
    frame, random = random_frame(seed, rows=300, classes=3), np.random.default_rng(seed)
    model = fit(frame, pruning="none", **C45)
    asked = frame.drop("target").with_columns(pl.col("colour").replace("red", "mauve"))
    asked = asked.select(
        pl.when(pl.Series(random.random(len(frame)) < 0.7)).then(name) for name in asked.columns
    )
    batch, alone = score(model, asked), [model.decide(row) for row in asked.to_dicts()]
    assert batch.values.tolist() == [list(answer.probabilities.values()) for answer in alone]
    assert batch.fallback.tolist() == [answer.fallback for answer in alone]
    assert batch.decisions.tolist() == [answer.decision for answer in alone]
    blended = [answer for answer in alone if "blend" in answer]
    assert blended
    for answer in blended:
        mixed = sum(part.weight * model.values[part.node] for part in answer.blend)
        if rest := answer.get("blend_rest"):
            mixed += rest.weight * np.array(list(rest.probabilities.values()))
        assert mixed == pytest.approx(list(answer.probabilities.values()))


def test_a_leaf_without_errors_is_charged_the_exact_binomial_limit():
    rates = [added_errors(rows, 0, 0.25) / rows for rows in (6, 9, 1)]
    assert rates == pytest.approx([0.206, 0.143, 0.750], abs=1e-3)


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_error_pruning_weighs_a_split_against_one_leaf(algorithm):
    frame = pl.DataFrame({"x": ["n"] * 6 + ["y"] * 9 + ["u"], "y": ["d"] * 15 + ["r"]})
    model = fit(frame, algorithm=algorithm, pruning="error")
    # Three leaves are charged 3.27 errors and two 2.07, against 2.48 for one.
    assert (model.grown.leaves, model.tree.leaves) == ((3, 1) if algorithm == "id3" else (2, 2))


@pytest.mark.parametrize("seed", range(3))
def test_error_cuts_are_c45s_pruning_without_raising(seed, monkeypatch):
    frame = random_frame(seed, rows=500)
    unpruned = fit(frame, pruning="none", **C45)
    monkeypatch.setattr(pruner.Pruner, "errors_if_raised", lambda *_: np.inf)
    expected = fit(frame, **C45).tree
    found = replace(unpruned, cuts=error_cuts(unpruned.tree, 0.25)).tree
    assert found.feature.tolist() == expected.feature.tolist()
    assert found.leaves < unpruned.tree.leaves


@pytest.mark.parametrize("seed", range(6))
def test_after_raising_the_chosen_candidate_is_the_split_that_the_node_has(seed):
    model, found = candidates(random_frame(seed, rows=500), None, **C45)
    for node, position in enumerate(model.tree.feature):
        chosen = [one for one in found[node].values() if one.chosen]
        assert len(chosen) == (position >= 0)
        for one in chosen:
            feature = model.schema.features[position]
            assert (one.feature, len(one.branches)) == (feature.name, model.tree.child_count[node])
            if feature.is_ordered:
                assert one.threshold == feature.decode(model.tree.threshold[node])


@pytest.mark.parametrize("seed", range(4))
def test_skipping_subtrees_whose_rows_are_unchanged_changes_nothing(seed, monkeypatch):
    frame = random_frame(seed, rows=600, classes=3)
    quick = fit(frame, **C45).tree
    monkeypatch.setattr(pruner.Pruner, "cached_errors", lambda *_: None)
    for name, array in fit(frame, **C45).tree.arrays().items():
        np.testing.assert_allclose(quick.arrays()[name], array, atol=1e-9)


@pytest.mark.parametrize(("categories", "leaves"), [(5, 5), (10, 1)])
def test_a_feature_of_many_categories_is_not_split_on_alone(categories, leaves):
    codes = np.arange(20) % categories
    frame = pl.DataFrame({"many": codes.astype(str), "useless": [0] * 20, "y": codes % 2})
    assert fit(frame, **C45).tree.leaves == leaves
    assert fit(frame.drop("useless"), **C45).tree.leaves == categories
