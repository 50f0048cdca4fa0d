"""What holds of every model, whatever its algorithm."""

import orjson
import polars as pl
import pytest

from tests.core.oracle import holds
from tests.core.trained import KINDS, probes, trained
from whytree.core import artifact, scoring
from whytree.core.scoring import score


@pytest.fixture(params=[(kind, seed) for kind in KINDS for seed in range(6)], ids=str)
def case(request):
    model, rows = trained(*request.param)
    return model, probes(model, rows)


def test_every_step_is_true_of_the_row_and_the_path_leads_to_the_leaf(case):
    model, rows = case
    for row in rows:
        answer = model.decide(row)
        values = dict(zip(model.schema.positions, model.schema.read(row)[0], strict=True))
        for step in answer.path:
            assert step.value == values[step.feature]
            assert holds(step, step.value), step
        lineage = model.tree.lineage(answer.leaf.node)
        stopped_early = model.tree.child_count[answer.leaf.node] > 0
        assert [step.node for step in answer.path] == (lineage if stopped_early else lineage[:-1])


def test_a_row_alone_gets_the_answer_that_it_gets_in_a_batch(case):
    model, rows = case
    scores = score(model, pl.DataFrame(rows, infer_schema_length=None))
    answers = [model.decide(row) for row in rows]
    assert scores.nodes.tolist() == [answer.leaf.node for answer in answers]
    assert scores.predictions.tolist() == [answer.prediction for answer in answers]
    assert scores.decisions.tolist() == [answer.decision for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
    assert scores.fallback_count == scores.fallback.sum() > 0
    if model.classes:
        assert scores.values.tolist() == [list(a.probabilities.values()) for a in answers]


def test_the_prepared_json_is_the_answer(case):
    model, rows = case
    for row in rows:
        assert model.decider.decide_json(row)[0] == orjson.dumps(model.decide(row))


def test_a_saved_model_loads_equal(case):
    model, rows = case
    saved = artifact.dumps(model)
    loaded = artifact.loads(saved)
    assert artifact.dumps(loaded) == saved
    assert loaded.schema == model.schema
    assert [loaded.decide(row) for row in rows] == [model.decide(row) for row in rows]


def test_blends_are_the_same_in_batches_of_any_size(monkeypatch):
    model, rows = trained("c4.5", 1)
    rows = probes(model, rows)
    answers = [model.decide(row) for row in rows]
    assert sum("blend" in answer for answer in answers) > 20
    monkeypatch.setattr(scoring, "_BLENDS_AT_ONCE", 7)
    scores = score(model, pl.DataFrame(rows, infer_schema_length=None))
    assert scores.values.tolist() == [list(answer.probabilities.values()) for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
