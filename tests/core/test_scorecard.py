"""The scorecard: its points, its contract, and its learner."""

import math

import polars as pl
import pytest

from tests.core import contract
from tests.core.cards import card
from tests.core.oracle import holds
from tests.core.trained import as_read
from whytree.core.predict.table import score

CLASSES = (0, 2, 3)


@pytest.mark.parametrize("classes", CLASSES)
def test_the_items_are_true_of_the_row_and_add_up_to_the_total(classes):
    model, rows = card(classes, "plain")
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
    model, rows = card(classes, "plain")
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
    model, rows = card(classes, "plain")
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
