"""Figures from a held-out summary, against plain counts of the held-out answers."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from whytree import ParameterError, TreeClassifier, cutoff_table
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pruning.cost_complexity import prune
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.policy import Policy
from whytree.core.predict.table import score
from whytree.core.report import summarising
from whytree.core.report.assessment import assess
from whytree.core.report.cutoffs import cutoffs
from whytree.core.report.decision_figures import decision_figures
from whytree.core.report.decision_types import Targets
from whytree.core.report.held_out import report_folds
from whytree.core.report.impact import Rate, impacts
from whytree.core.report.summary import Grouping, Monitored, pack, unpack

BANDS = [
    {"up_to": 0.2, "decision": "approve"},
    {"up_to": 0.5, "decision": "review"},
    {"decision": "decline"},
]
YOUNG = {"name": "young", "when": [{"feature": "age", "operator": "<", "operand": 22}]}
LARGE = {"name": "large", "when": [{"feature": "debt", "operator": ">", "operand": 40}]}
RULES = [
    YOUNG | {"decision": "decline"},
    LARGE | {"decision": "review", "if_decision": ["approve"]},
]
LENDING = {"adverse_class": "bad", "bands": BANDS, "rules": RULES}
COSTS = {"bad": {"approve": 5, "decline": 0}, "good": {"approve": -1, "decline": 0}}
TREE = {"max_depth": 4, "cv": 2}
BOOSTING = {"algorithm": "boosting", "n_estimators": 15}


def loans(rows=1200, seed=0):
    """One in a hundred has an absurd income or no age, so some fall back."""
    random = np.random.default_rng(seed)
    debt, income = random.uniform(0, 100, rows).round(1), random.normal(50, 10, rows).round()
    is_bad = random.random(rows) < 1 / (1 + np.exp(3.5 - debt / 20 + (income - 50) / 10))
    income[0] = 1e6
    age = np.where(random.random(rows) < 0.01, np.nan, random.integers(18, 80, rows))
    columns = {"debt": debt, "income": income, "age": age, "weight": random.uniform(1, 3, rows)}
    outcomes = {"target": np.where(is_bad, "bad", "good"), "loss": debt + random.normal(0, 9, rows)}
    return pl.DataFrame(columns | outcomes, nan_to_null=True)


FRAME = loans()
IS_BAD, WEIGHTS = (FRAME["target"] == "bad").to_numpy(), FRAME["weight"].to_numpy()
IS_RICH = (FRAME["income"] > 55).to_numpy()
GROUPING = Grouping(column="pay", labels=["low", "high"], kinds=["values"] * 2, reference=None)


def assessed(policy, params=TREE, frame=FRAME, target="target", validation=None, subtrees=False):
    params = Parameters(**params)
    unused = {"target", "loss"} - {target}
    training = TrainingSet.from_frame(frame, target, params, ignore=unused, weight="weight")
    model = learn(training, params, Policy.of(policy))
    groups = [Monitored(GROUPING, IS_RICH * 1, None)] if frame is FRAME else []
    found = assess(model, training, params, validation, None, "weight", False, groups, subtrees)
    return model, training, params, found


@cache
def lending(algorithm="cart"):
    return assessed(LENDING, TREE if algorithm == "cart" else BOOSTING, subtrees=True)


def stored(assessment, leaves=None):
    return unpack(pack(assessment.summaries), leaves)


def mean(values, among=True):
    return np.average(values, weights=WEIGHTS * among)


def assert_recounted(figures, decisions):
    assert {each.decision for each in figures.decisions if each.rows} == set(decisions)
    for each in (each for each in figures.decisions if each.rows):
        got = decisions == each.decision
        assert each.rows == got.sum()
        assert each.share == pytest.approx(mean(got))
        assert each.adverse_rate == pytest.approx(mean(IS_BAD, got))
    low, high = figures.groups[0].groups
    is_approved = decisions == "approve"
    for group, members in ((low, ~IS_RICH), (high, IS_RICH)):
        assert group.decisions["approve"] == pytest.approx(mean(is_approved, members))
        assert group.false_negatives == pytest.approx(mean(is_approved, members & IS_BAD))
        declined = mean(decisions == "decline", members & ~IS_BAD)
        assert group.false_positives == pytest.approx(declined)
    rates = {"low": mean(is_approved, ~IS_RICH), "high": mean(is_approved, IS_RICH)}
    assert figures.groups[0].reference == max(rates, key=rates.get)
    assert low.impact.ratio == pytest.approx(rates["low"] / max(rates.values()))


@pytest.mark.parametrize("algorithm", ["cart", "boosting"])
def test_figures_are_those_of_the_held_out_decisions_with_rules_and_fallbacks(algorithm):
    model, _, _, found = lending(algorithm)
    figures = found.report.decision_figures
    assert_recounted(figures, found.decisions)
    assert figures.notices == []
    assert 0 < figures.fallback_rate == pytest.approx(found.report.fallback_rate)
    assert figures.gini == pytest.approx(2 * found.report.auc - 1)
    assert figures.rules[0].rows == (FRAME["age"] < 22).sum()
    own = mean(score(model, FRAME).decisions == "approve") if algorithm == "cart" else None
    assert figures.decisions[0].own_share == pytest.approx(own)


@pytest.mark.parametrize("algorithm", ["cart", "boosting"])
def test_a_policy_from_the_cut_off_table_has_the_figures_that_training_with_it_gives(algorithm):
    model, _, _, found = lending(algorithm)
    table = cutoffs(stored(found), model.policy, Targets(approval_rate=0.25, review_rate=0.1))
    assert [band.decision for band in table.policy.bands] == ["approve", "review", "decline"]
    again, _, _, measured = assessed(table.policy, TREE if algorithm == "cart" else BOOSTING)
    assert table.figures.notices == []
    assert_recounted(table.figures, measured.decisions)
    assert table.chosen.approval_rate == pytest.approx(mean(measured.decisions == "approve"))
    own = mean(score(again, FRAME).decisions == "approve") if algorithm == "cart" else None
    assert table.chosen.own_approval_rate == pytest.approx(own)
    assert (own or table.chosen.approval_rate) == pytest.approx(0.25, abs=0.05 if own else 0.005)

    risk = found.answers[:, model.classes.index("bad")]
    assert 4 < len(table.entries) <= 100
    assert table.entries[-1].share == 1
    for entry in table.entries:
        below = risk <= entry.up_to
        assert (entry.rows, entry.share) == (below.sum(), pytest.approx(mean(below)))
        assert entry.adverse_rate == pytest.approx(mean(IS_BAD, below))
        assert entry.adverse_caught == pytest.approx(mean(~below, IS_BAD))


def test_a_target_adverse_rate_takes_the_most_generous_cut_within_it():
    model, _, _, found = assessed({"adverse_class": "bad"}, BOOSTING)
    table = cutoffs(stored(found), model.policy, Targets(adverse_rate=0.15))
    assert table.figures.decisions[0].adverse_rate <= 0.15
    later = [entry for entry in table.entries if entry.up_to > table.chosen.up_to]
    assert min(entry.approved_adverse_rate for entry in later) > 0.15
    with pytest.raises(ParameterError, match=r"The lowest is 0\.\d"):
        cutoffs(stored(lending()[3]), lending()[0].policy, Targets(adverse_rate=0.001))


def test_any_other_cut_is_exact_or_says_by_how_much_it_may_be_off():
    _, _, _, found = assessed(None, BOOSTING)
    summary, risk, notes = stored(found), found.answers[:, 0], 0
    falls_back = found.decisions == "review"
    for cut in np.linspace(0.15, 0.6, 30).tolist():
        bands = [{"up_to": cut, "decision": "approve"}, {"decision": "decline"}]
        figures = decision_figures(summary, Policy(adverse_class="bad", bands=bands))
        error = abs(figures.decisions[0].share - mean((risk <= cut) & ~falls_back))
        allowed = [float(n.message.split("%")[0].split()[-1]) / 100 for n in figures.notices]
        assert error <= sum(allowed) + 1e-9 < 0.02
        notes += len(allowed)
    assert notes


def test_rules_with_known_conditions_are_counted_and_others_are_named():
    summary = stored(lending()[3])
    reordered = LENDING | {
        "rules": [LARGE | {"decision": "decline"}, YOUNG | {"decision": "refer"}]
    }
    figures = decision_figures(summary, Policy(**reordered))
    assert figures.notices == []
    assert_recounted(figures, assessed(reordered)[3].decisions)

    older = [{"feature": "age", "operator": "<", "operand": 30}]
    changed = {"rules": [RULES[0] | {"when": older}, RULES[1]], "valid": {"age": {"max": 70}}}
    policy = Policy(**LENDING | changed)
    for said in (decision_figures(summary, policy), cutoffs(summary, policy, Targets())):
        assert [notice.code for notice in said.notices] == ["rules_left_out", "ranges_left_out"]
        assert "young" in said.notices[0].message
        assert "large" not in said.notices[0].message


def test_rows_that_would_be_refused_are_in_no_other_figure():
    figures = assessed(LENDING | {"valid": {"age": {"max": 70}}})[3].report.decision_figures
    is_refused = (FRAME["age"] > 70).fill_null(False).to_numpy()
    assert figures.refused_share == pytest.approx(mean(is_refused))
    assert figures.rows == sum(each.rows for each in figures.decisions) == (~is_refused).sum()


def test_a_subtree_has_the_figures_of_each_folds_tree_at_that_size():
    model, training, params, found = lending()
    decisions = np.empty(len(FRAME), object)
    for seen, held_out in report_folds(training, params.random_state):
        small = prune(learn(training, params, model.policy, rows=seen), leaves=3)
        decisions[held_out] = score(small, FRAME[held_out]).decisions
    assert (decisions != found.decisions).any()
    assert_recounted(decision_figures(stored(found, 3), model.policy), decisions)


@pytest.mark.parametrize(
    ("policy", "params", "target"),
    [(LENDING, TREE, "target"), (LENDING, {"algorithm": "c4.5"}, "target"), ({}, TREE, "loss")],
)
def test_rows_that_are_scored_as_one_give_the_summaries_of_rows_scored_apart(
    monkeypatch, policy, params, target
):
    merged = assessed(policy, params, target=target, subtrees=True)[-1].summaries
    monkeypatch.setattr(summarising, "_answered_alike", lambda _, table, __: np.arange(table.rows))
    apart = assessed(policy, params, target=target, subtrees=True)[-1].summaries
    assert merged.keys() == apart.keys()
    assert len(merged) > 5
    for size, summary in merged.items():
        assert (summary.ks, summary.gini) == pytest.approx((apart[size].ks, apart[size].gini))
        for side in ("held_out", "own"):
            for name, array in getattr(summary, side):
                np.testing.assert_allclose(array, getattr(getattr(apart[size], side), name))


def test_on_a_validation_table_ks_gini_and_cost_are_scipys_and_scikit_learns():
    later = loans(600, seed=1).drop("weight")
    model, _, _, found = assessed({"costs": COSTS}, BOOSTING, validation=later)
    figures, scores = found.report.decision_figures, score(model, later)
    risk, is_bad = scores.values[:, 0], (later["target"] == "bad").to_numpy()
    assert figures.ks == pytest.approx(stats.ks_2samp(risk[is_bad], risk[~is_bad]).statistic)
    assert figures.gini == pytest.approx(2 * roc_auc_score(is_bad, risk) - 1)
    pairs = zip(later["target"], scores.decisions, strict=True)
    paid = [COSTS[actual][decision] for actual, decision in pairs if decision != "review"]
    assert figures.expected_cost == pytest.approx(np.mean(paid))
    assert figures.unpriced_share == pytest.approx(1 - len(paid) / 600)
    approved = figures.decisions[0]
    trial = stats.binomtest(round(approved.adverse_rate * approved.rows), approved.rows)
    assert approved.adverse_interval == pytest.approx(trial.proportion_ci(method="wilson"))
    assert "groups_unmeasured" in [notice.code for notice in found.report.notices]


def test_several_adverse_classes_are_added_even_if_training_named_none():
    graded = FRAME.with_columns(
        target=np.array([*"abcd"])[np.searchsorted([30, 55, 80], FRAME["loss"])]
    )
    model, _, _, found = assessed(None, TREE, graded)
    adverse = ["c", "d"]
    table = cutoffs(stored(found), Policy(adverse_classes=adverse), Targets(approval_rate=0.5))
    risk = found.answers[:, [model.classes.index(name) for name in adverse]].sum(axis=1)
    is_adverse = (FRAME["loss"] > 55).to_numpy()
    assert len(table.entries) > 3
    for entry in table.entries:
        assert entry.adverse_rate == pytest.approx(mean(is_adverse, risk <= entry.up_to))
    auc = roc_auc_score(is_adverse, risk, sample_weight=WEIGHTS)
    assert table.figures.gini == pytest.approx(2 * auc - 1, abs=0.005)
    with pytest.raises(ParameterError, match="need an adverse class"):
        cutoffs(stored(found), Policy(), Targets())


@pytest.mark.parametrize("direction", ["high", "low"])
def test_a_regression_approves_the_side_that_is_not_adverse(direction):
    model, _, _, found = assessed({"adverse_direction": direction}, TREE, target="loss")
    table = cutoffs(stored(found), model.policy, Targets(approval_rate=0.3, review_rate=0.3))
    decisions = assessed(table.policy, TREE, target="loss")[3].decisions
    by_name = {each.decision: each for each in table.figures.decisions}
    assert by_name["approve"].own_share == pytest.approx(0.3, abs=0.06)
    means = [mean(FRAME["loss"], decisions == name) for name in ("approve", "review", "decline")]
    assert [by_name[n].mean_outcome for n in ("approve", "review", "decline")] == pytest.approx(
        means
    )
    assert means == sorted(means, reverse=direction == "low")


def test_a_summary_is_bounded_and_counts_neighbouring_scores_together():
    cells = stored(assessed(None, BOOSTING, loans(12_000))[3]).held_out
    assert 400 < len(cells.scores) < 520
    rows = cells.totals[:, 0, 0]
    assert rows[rows < 5].sum() < 0.002 * rows.sum()


def test_the_interval_of_an_impact_ratio_covers_the_truth_and_agrees_with_scipy():
    found = impacts([Rate(0.4, 5000), Rate(0.5, 8000)], 1)[0]
    usual = stats.contingency.relative_risk(2000, 5000, 4000, 8000).confidence_interval()
    assert (found.low, found.high) == pytest.approx(usual, abs=5e-4)
    random = np.random.default_rng(0)
    for truth, base in ((0.03, 0.5), (0.4, 0.6), (0.9, 0.98)):
        draws = zip(random.binomial(40, truth, 1500), random.binomial(200, base, 1500), strict=True)
        ratios = [impacts([Rate(a / 40, 40), Rate(b / 200, 200)], 1)[0] for a, b in draws]
        assert 0.93 < np.mean([each.low <= truth / base <= each.high for each in ratios]) < 0.99


def test_the_library_chooses_bands_that_approve_the_share_that_it_says():
    X, y = FRAME["debt", "income"], FRAME["target"]
    table = cutoff_table(TreeClassifier(**TREE), X, y, approval_rate=0.5)
    tree = TreeClassifier(**TREE, policy=table.policy).fit(X, y)
    approved = np.mean(score(tree.model_, X).decisions == "approve")
    assert approved == pytest.approx(table.chosen.own_approval_rate)
    with pytest.raises(ParameterError, match="approval_rate"):
        cutoff_table(TreeClassifier(), X, y, approval_rate=70)
