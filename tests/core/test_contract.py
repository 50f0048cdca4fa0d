"""The contract, on trees of every algorithm."""

import polars as pl
import pytest

from tests.core.contract import CLAUSES
from tests.core.ruled import ruled
from tests.core.trained import KINDS, probes, trained
from whytree.core.predict.table import score
from whytree.core.predict.tree import table


@pytest.mark.parametrize("clause", CLAUSES)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_a_tree_keeps_the_contract(kind, seed, clause):
    model, rows = trained(kind, seed)
    clause(model, probes(model, rows))


@pytest.mark.parametrize("clause", CLAUSES)
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_tree_with_rules_and_valid_ranges_keeps_the_contract(kind, seed, clause):
    clause(*ruled(kind, seed)[:2])


def test_blends_are_the_same_in_batches_of_any_size(monkeypatch):
    model, rows = trained("c4.5", 1)
    rows = probes(model, rows)
    answers = [model.decide(row) for row in rows]
    assert sum("blend" in answer for answer in answers) > 20
    monkeypatch.setattr(table, "BLENDS_AT_ONCE", 7)
    scores = score(model, pl.DataFrame(rows, infer_schema_length=None))
    assert scores.values.tolist() == [list(answer.probabilities.values()) for answer in answers]
    assert scores.fallback.tolist() == [answer.fallback for answer in answers]
