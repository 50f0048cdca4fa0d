"""Several adverse classes, an order of classes, and the report's triage figures."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from tests.core.contract import CLAUSES
from tests.core.runnable import assert_python_agrees, assert_sql_agrees, select
from tests.core.trained import probes, trained
from whytree import ForestClassifier, TreeClassifier, training_report
from whytree.core.errors import PolicyError
from whytree.core.model.policy import Policy
from whytree.core.report.triage import triage_of

BANDS = [{"up_to": 0.5, "decision": "wait"}, {"decision": "treat"}]
LEVELS = ["routine", "urgent", "critical"]


@pytest.mark.parametrize("kind", ["cart", "c4.5"])
def test_bands_cut_the_sum_of_the_adverse_classes_everywhere(kind):
    model, rows = trained(kind, 1)
    mild, *adverse = order = [model.classes[at] for at in (1, 2, 0)]
    model = model.with_policy(Policy(adverse_classes=adverse, class_order=order, bands=BANDS))
    rows = probes(model, rows)[-80:]
    answers = [model.decide(row) for row in rows]
    risks = [1 - answer.probabilities[mild] for answer in answers]
    for answer, risk in zip(answers, risks, strict=True):
        assert answer.fallback or answer.decision == ("treat" if risk > 0.5 + 1e-9 else "wait")
    assert {answer.decision for answer in answers} >= {"wait", "treat"}
    for clause in CLAUSES:
        clause(model, rows)
    assert_python_agrees(model, rows)
    with closing(sqlite3.connect(":memory:")) as database:
        assert_sql_agrees(database, model, rows)
        assert select(database, model, output="probability") == pytest.approx(risks)


def test_contributions_are_of_the_adverse_class_that_was_predicted_or_else_the_most_adverse():
    policy = {"class_order": LEVELS, "adverse_classes": LEVELS[1:], "bands": BANDS}
    forest = ForestClassifier(n_estimators=3, policy=policy).fit([[0], [1], [2]] * 30, LEVELS * 30)
    explained = [forest.decide({"x0": value}).contributions.of_class for value in (0, 1, 2)]
    assert explained == ["critical", "urgent", "critical"]


def test_the_more_urgent_class_wins_a_tie():
    tree = TreeClassifier(pruning="none").fit([[0], [0], [0]], ["a", "b", "c"])
    for order in (["a", "c", "b"], ["b", "a", "c"]):
        assert tree.with_policy({"class_order": order}).decide({"x0": 0}).prediction == order[-1]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"class_order": ["a", "b"]}, "each class once"),
        ({"class_order": ["a", "b", "d"]}, "'d' is not a class"),
        ({"adverse_classes": ["a", "b", "c"]}, "and not all"),
        ({"adverse_classes": ["a"], "adverse_class": "b"}, "not both"),
        ({"adverse_class": "a", "class_order": ["a", "b", "c"]}, "must end with"),
    ],
)
def test_an_order_that_does_not_fit_is_refused(policy, message):
    with pytest.raises(PolicyError, match=message):
        TreeClassifier(policy=policy).fit([[0], [1], [2]], ["a", "b", "c"])


def test_triage_compares_each_decision_with_the_one_that_was_due():
    weights = {
        "routine": {"routine": 50, "urgent": 6, "critical": 1},
        "urgent": {"routine": 10, "urgent": 20, "critical": 2},
        "critical": {"urgent": 3, "critical": 5},
        "review": {"urgent": 1, "critical": 2},
    }
    policy = Policy(class_order=LEVELS, adverse_classes=LEVELS[1:])
    found = triage_of(policy, sorted(LEVELS), weights)
    assert (found.under_triage, found.over_triage, found.unranked) == (0.09, 0.13, 0.03)
    assert found.adverse_under_triage == 9 / 40
    by_class = [(each.actual, each.under_triage, each.over_triage) for each in found.classes]
    assert by_class == [("critical", 0.3, 0), ("urgent", 0.2, 0.1), ("routine", 0, 1 / 6)]
    assert triage_of(Policy(adverse_class="critical"), sorted(LEVELS), weights) is None


def test_the_report_measures_triage_after_rules_and_without_invalid_rows():
    """Pulse tells the class, but for the unresponsive: they are critical, whatever their pulse."""
    at = np.arange(400)
    is_out = at % 20 == 0
    table = pl.DataFrame({"pulse": np.where(at % 2, 120, 70)})
    level = np.where(is_out, "critical", np.where(at % 2, "urgent", "routine"))
    table = table.select("pulse", ward=pl.Series(np.where(is_out, 9, 1)))
    policy = {"class_order": LEVELS, "adverse_classes": LEVELS[1:], "bands": BANDS}

    def figures(**more):
        tree = TreeClassifier(policy=policy | more, max_depth=1, pruning="none")
        return training_report(tree, table, level).decision_figures

    plain = figures().triage
    assert (plain.under_triage, plain.over_triage) == (pytest.approx(0.05), 0)
    assert plain.adverse_under_triage == pytest.approx(20 / 220)
    when = [{"feature": "ward", "operator": ">", "operand": 5}]
    ruled = figures(rules=[{"name": "resus", "when": when, "decision": "treat"}])
    assert (ruled.triage.under_triage, ruled.rules[0].rows) == (0, 20)
    narrowed = figures(valid={"ward": {"max": 5}})
    assert (narrowed.triage.under_triage, narrowed.rows) == (0, 380)
    assert narrowed.refused_share == pytest.approx(0.05)
