"""What holds of every single tree, whatever its algorithm, and of every estimator."""

import orjson
import polars as pl
from sklearn.utils.estimator_checks import check_estimator

from tests.core.oracle import holds
from tests.core.trained import as_read
from whytree.core.model import artifact
from whytree.core.predict.table import score


def every_step_is_true_of_the_row_and_the_path_leads_to_the_leaf(model, rows):
    for row in rows:
        answer = model.decide(row)
        values = as_read(model, row)
        for step in answer.path:
            assert step.value == values[step.feature]
            assert holds(step, step.value), step
        lineage = model.tree.lineage(answer.leaf.node)
        stopped_early = model.tree.child_count[answer.leaf.node] > 0
        assert [step.node for step in answer.path] == (lineage if stopped_early else lineage[:-1])


def a_row_alone_gets_the_answer_that_it_gets_in_a_batch(model, rows):
    scores = score(model, pl.DataFrame(rows, infer_schema_length=None))
    answers = [model.decide(row) for row in rows]
    assert scores.nodes.tolist() == [answer.leaf.node for answer in answers]
    assert scores.predictions.tolist() == [answer.prediction for answer in answers]
    assert scores.decisions.tolist() == [answer.decision for answer in answers]
    assert scores.rules.tolist() == [answer.rule for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
    assert scores.fallback_count == scores.fallback.sum() > 0
    if model.classes:
        assert scores.values.tolist() == [list(a.probabilities.values()) for a in answers]


def the_prepared_json_is_the_answer(model, rows):
    for row in rows:
        assert model.pipeline.decide_json(row)[0] == orjson.dumps(model.decide(row))


def a_saved_model_loads_equal(model, rows):
    saved = artifact.dumps(model)
    loaded = artifact.loads(saved)
    assert artifact.dumps(loaded) == saved
    assert loaded.schema == model.schema
    assert [loaded.decide(row) for row in rows] == [model.decide(row) for row in rows]


CLAUSES = (
    every_step_is_true_of_the_row_and_the_path_leads_to_the_leaf,
    a_row_alone_gets_the_answer_that_it_gets_in_a_batch,
    the_prepared_json_is_the_answer,
    a_saved_model_loads_equal,
)


def assert_passes_scikit_learns_checks(estimator, excused=None):
    results = check_estimator(estimator, expected_failed_checks=excused, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert len(results) > 45
