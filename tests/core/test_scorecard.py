"""The scorecard: its points, its contract, and its learner."""

import math
from functools import cache

import polars as pl
import pytest

from tests.core import contract
from tests.core.oracle import holds
from tests.core.tables import random_table
from tests.core.trained import as_read, edge_values
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.policy import Policy
from whytree.core.predict.table import score

CLASSES = (0, 2, 3)


@cache
def carded(classes):
    """A scorecard for so many classes, and rows that probe each of its splits."""
    task = "classification" if classes else "regression"
    features, target = random_table(classes, 200, task, classes=classes or 2, awkward=classes == 3)
    params = Parameters(algorithm="scorecard", pruning="none", max_splits=12)
    training = TrainingSet.from_frame(features.with_columns(target), "target", params, task=task)
    policy = Policy(adverse_direction="high")
    if classes:
        policy = Policy(adverse_class=training.classes[-1])
    model = learn(training, params, policy)
    rows = [as_read(model, row) for row in features.to_dicts()]
    probes = rows[:40]
    for tree in model.trees:
        for node in tree.child_count.nonzero()[0]:
            feature = model.schema.features[tree.feature[node]]
            values = [None, *edge_values(feature, [tree.threshold[node]])]
            values += ["never seen"] if feature.kind == "category" else []
            probes += [{**row, feature.name: value} for value in values for row in rows[:3]]
    return model, probes


@pytest.mark.parametrize("classes", CLASSES)
def test_the_items_are_true_of_the_row_and_add_up_to_the_total(classes):
    model, rows = carded(classes)
    for row in rows:
        points, values = model.decide(row).points, as_read(model, row)
        numbers = [points.base, *(item.points for item in points["items"])]
        assert sum(numbers) == points.total
        assert set(map(type, numbers)) == {int}
        for step in (step for item in points["items"] for step in item.path):
            assert step.value == values[step.feature]
            assert holds(step, step.value), step


@pytest.mark.parametrize("classes", CLASSES)
def test_the_answer_follows_from_the_total_by_the_stated_scale(classes):
    model, rows = carded(classes)
    for answer in map(model.decide, rows):
        points = answer.points
        if not classes:
            assert answer.prediction == pytest.approx(points.total * points.unit, rel=1e-15)
        elif classes == 2:
            chance = answer.probabilities[points.of_class]
            assert points.of_class != str(model.policy.adverse_class)
            assert 600 + 20 * math.log2(chance / (1 - chance) / 50) == pytest.approx(points.total)
        else:
            odds = {name: 2 ** (total / 20) for name, total in points.totals.items()}
            shares = {name: own / sum(odds.values()) for name, own in odds.items()}
            assert answer.probabilities == pytest.approx(shares)
            assert points.totals[points.of_class] == points.total


@pytest.mark.parametrize("classes", CLASSES)
def test_a_scorecard_keeps_the_contract(classes):
    model, rows = carded(classes)
    scores = score(model, pl.DataFrame(rows, infer_schema_length=None))
    answers = [model.decide(row) for row in rows]
    assert scores.predictions.tolist() == [answer.prediction for answer in answers]
    assert scores.decisions.tolist() == [answer.decision for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
    assert scores.fallback_count == scores.fallback.sum() > 0
    if classes:
        assert scores.values.tolist() == [list(a.probabilities.values()) for a in answers]
    contract.the_prepared_json_is_the_answer(model, rows)
    contract.a_saved_model_loads_equal(model, rows)
