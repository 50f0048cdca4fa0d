"""The training report: its figures against scikit-learn's, its honesty, and its notices."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.model_selection import KFold

from tests.core.tables import random_frame, random_table, with_weights
from whytree import DataError, ParameterError, Policy, TreeClassifier, training_report
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.predict.table import score
from whytree.core.report import held_out
from whytree.core.report.assessment import assess
from whytree.core.report.types import Report


def assessed(frame, validation=None, weight=None, policy=None, progress=None, task=None, **given):
    params = Parameters(**given)
    training = TrainingSet.from_frame(frame, "target", params, task, weight=weight)
    model = learn(training, params, policy)
    assessment = assess(model, training, params, validation, progress, weight)
    as_json = json.dumps(assessment.report.model_dump(), allow_nan=False)
    assert Report.model_validate_json(as_json) == assessment.report
    return model, assessment


def report_on(frame, **given):
    return assessed(frame, **given)[1].report


def noise(seed, target):
    columns = np.random.default_rng(seed).normal(size=(len(target), 5))
    return pl.DataFrame(columns).with_columns(target=pl.Series(target))


def notices(frame, **given):
    return {(notice.code, notice.feature) for notice in report_on(frame, **given).notices}


@pytest.mark.parametrize("classes", [2, 3])
def test_validation_figures_are_scikit_learns(classes):
    frame = with_weights(random_frame(1, 600, classes), 0)
    model, (report, rows, answers, *_) = assessed(frame[:400], frame[400:], "weight")
    truth, weighted = frame["target"][400:], {"sample_weight": frame["weight"][400:].to_numpy()}
    scores = score(model, frame[400:])
    pair = truth.to_numpy(), scores.predictions
    assert (report.method, rows.tolist()) == ("validation", list(range(200)))
    assert answers.tolist() == scores.values.tolist()

    mean = {"average": "macro"}
    if classes == 2:
        mean = {"average": "binary", "pos_label": report.positive_class}
    expected = metrics.precision_recall_fscore_support(*pair, **mean, **weighted)[:3]
    assert (report.precision, report.recall, report.f1) == pytest.approx(expected)
    assert report.accuracy == pytest.approx(metrics.accuracy_score(*pair, **weighted))
    ranked = answers[:, 1] if classes == 2 else answers
    auc = metrics.roc_auc_score(truth, ranked, multi_class="ovr", **weighted)
    assert report.auc == pytest.approx(auc)
    assert report.log_loss == pytest.approx(metrics.log_loss(truth, answers, **weighted))
    matrix = np.array([list(row.values()) for row in report.confusion_matrix.values()])
    assert matrix == pytest.approx(
        200 * metrics.confusion_matrix(*pair, normalize="all", **weighted)
    )
    assert report.importances == model.importances


def test_a_regression_is_measured_beside_its_mean():
    features, target = random_table(0, 400, "regression")
    frame = with_weights(features.with_columns(target), 0)
    _, (report, rows, answers, *_) = assessed(frame, weight="weight")
    weights = frame["weight"].to_numpy()
    assert (report.method, report.folds, len(rows)) == ("cross_validation", 5, 400)
    assert report.r2 == pytest.approx(metrics.r2_score(target, answers, sample_weight=weights))
    assert report.mae == pytest.approx(np.average(abs(target - answers), weights=weights))
    assert report.rmse == pytest.approx(np.average((target - answers) ** 2, weights=weights) ** 0.5)
    assert report.baseline.r2 == pytest.approx(0, abs=1e-12)
    assert (report.r2 > 0.3, report.accuracy, report.per_class) == (True, None, {})


def test_the_baseline_and_the_calibration_of_a_known_table():
    frame = pl.DataFrame({"x": ["p"] * 20 + ["q"] * 20, "target": ["bad"] * 9 + ["good"] * 31})
    later = pl.DataFrame({"x": ["p"] * 4 + ["q"] * 6, "target": ["bad"] + ["good"] * 9})
    report = report_on(frame, validation=later, pruning="none")
    bins = [(part.high, part.rows, part.predicted, part.observed) for part in report.calibration]
    assert bins == [(0.1, 6, 0, 0), (0.5, 4, 0.45, 0.25)]
    assert report.calibration_error == pytest.approx(0.4 * 0.2)
    baseline = report.baseline
    assert (report.positive_class, baseline.accuracy, baseline.auc) == ("bad", 0.9, 0.5)
    assert baseline.log_loss == pytest.approx(-0.1 * np.log(9 / 40) - 0.9 * np.log(31 / 40))


def test_no_row_is_answered_by_a_tree_that_saw_it_and_progress_covers_every_fold():
    frame, seen = noise(0, ["a", "b"] * 150), []
    model, (report, _, _, *_) = assessed(frame, pruning="none", progress=seen.append)
    assert (score(model, frame).predictions == frame["target"].to_numpy()).all()
    assert report.accuracy < 0.6
    assert seen == sorted(seen)
    assert seen[-1] > 0.8


@pytest.mark.parametrize(("members", "rows"), [(200, 400), (12, 1200)])
def test_on_noise_the_auc_is_a_half(members, rows):
    target = [1] * members + [0] * (rows - members)
    aucs = [report_on(noise(seed, target)).auc for seed in range(5)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.05)


def test_folds_that_differ_in_their_share_of_a_class_do_not_bias_the_auc():
    frame = pl.DataFrame({"x": [0] * 100, "target": [1] * 7 + [0] * 93})
    _, (report, _, answers, *_) = assessed(frame)
    assert metrics.roc_auc_score(frame["target"], answers[:, 1]) < 0.45
    assert report.auc == 0.5


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c4.5"])
@pytest.mark.parametrize("target", ["ab", "aaaaabbbbb", "aaaaaaaaab", "aaaaabbbbc"])
def test_tiny_tables_and_a_class_of_one(algorithm, target):
    report = report_on(noise(0, list(target)), algorithm=algorithm)
    assert {name: one.rows for name, one in report.per_class.items()} == {
        name: target.count(name) for name in set(target)
    }
    assert (report.auc is None) == (len(target) == 2)


def test_a_class_of_one_in_a_hundred_is_found():
    frame = noise(0, [0] * 2000).with_columns(target=pl.col("column_0").rank() > 1980)
    report = report_on(frame)
    assert (report.positive_class, report.baseline.recall) == ("true", 0)
    assert report.auc > 0.9


def test_figures_that_the_rows_cannot_show_are_null():
    assert report_on(noise(0, [9.5]), task="regression").method == "none"
    constant = report_on(noise(0, [99.9] * 10), task="regression")
    assert (constant.r2, constant.rmse) == (None, pytest.approx(0, abs=1e-12))


def test_a_large_table_gets_one_fold_and_rows_keep_their_numbers(monkeypatch):
    monkeypatch.setattr(held_out, "MOST_ROWS_FOR_ALL_FOLDS", 50)
    frame = pl.DataFrame({"x": [0, 0, 1] * 50, "target": [None, "a", "b"] * 50})
    _, (report, rows, answers, *_) = assessed(frame, pruning="none")
    assert (report.method, report.rows) == ("holdout", 20)
    assert answers[:, 1].tolist() == frame["x"][rows].to_list()
    assert ("missing_target", "target") in notices(frame)


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c4.5"])
def test_fallbacks_and_decisions_are_counted_under_the_policy(algorithm):
    x = ["p"] * 30 + ["q"] * 18 + ["rare", None]
    frame = pl.DataFrame({"x": x, "target": ["good"] * 30 + ["bad"] * 20})
    bands = [{"up_to": 0.5, "decision": "approve"}, {"decision": "decline"}]
    policy = Policy(adverse_class="bad", bands=bands)
    report = report_on(frame, policy=policy, algorithm=algorithm, pruning="none")
    assert report.fallback_rate == 0.04
    assert report.decisions == {"approve": 0.6, "decline": 0.36, "review": 0.04}


def test_validation_rows_of_a_new_class_count_as_wrong():
    frame = pl.DataFrame({"x": [0, 1] * 10, "target": ["a", "b"] * 10})
    later = pl.DataFrame({"x": [0, 1, 1, 1, 0], "target": ["a", "b", "b", "new", None]})
    _, (report, rows, answers, *_) = assessed(frame, later)
    assert (report.accuracy, rows.tolist(), answers.shape) == (0.75, [0, 1, 2, 3], (4, 2))
    assert report.confusion_matrix["new"] == {"a": 0, "b": 1, "new": 0}
    assert {"unknown_class", "missing_target"} <= {notice.code for notice in report.notices}


@pytest.mark.parametrize(
    ("later", "code"),
    [
        ({"x": [0]}, "unknown_column"),
        ({"x": [0], "target": [None]}, "missing_target"),
        ({"x": [0, 1], "target": ["A", "B"]}, "unknown_class"),
        ({"z": [0], "target": ["a"]}, "missing_feature"),
    ],
)
def test_a_validation_table_that_does_not_fit_is_refused(later, code):
    with pytest.raises(DataError) as refusal:
        assessed(pl.DataFrame({"x": [0, 1] * 5, "target": ["a", "b"] * 5}), pl.DataFrame(later))
    assert refusal.value.code == code


def test_validating_on_training_rows_is_noticed():
    frame = random_frame(0, 300)
    assert notices(frame[:200], validation=frame[150:]) == {("validation_overlap", None)}
    assert notices(frame[:200], validation=frame[200:]) == set()


def test_ids_are_noticed_and_amounts_are_not():
    random = np.random.default_rng(0)
    sparse = random.choice(10**9, 100, replace=False)
    columns = {"x": random.permutation(100), "customerId": sparse, "paid": sparse}
    frame = noise(0, ["a", "b"] * 50).with_columns(**columns, ref=pl.Series(sparse).cast(pl.String))
    expected = {("numeric_id", "x"), ("id_column", "customerId"), ("id_column", "ref")}
    assert notices(frame, max_depth=1) == expected


def test_leaks_of_a_class_are_noticed_even_in_a_sorted_table():
    frame = noise(0, [0] * 150 + [1] * 50)
    frame = frame.with_columns(
        status=pl.format("{}-{}", "target", pl.int_range(200) % 6),
        loss=pl.col("target") + pl.col("column_0") / 100,
        recovered=pl.when(pl.col("target") == 1).then("column_1"),
        strong=pl.col("target") * 3 + pl.col("column_2"),
        constant=pl.lit(1),
    )
    leaks = {("target_leak", name) for name in ("status", "loss", "recovered")}
    assert notices(frame, max_depth=1) == leaks


def test_a_leak_of_a_number_is_noticed():
    frame = noise(0, np.random.default_rng(1).normal(size=200))
    frame = frame.with_columns(
        tax=pl.col("target").exp(), hint=pl.col("target") + pl.col("column_0")
    )
    assert notices(frame, max_depth=1) == {("target_leak", "tax")}


def test_library_users_get_the_report_that_a_job_gets():
    X, y = random_table(0, 200)
    expected, estimator = report_on(X.with_columns(y)), TreeClassifier()
    assert training_report(estimator, X, y) == expected
    assert not hasattr(estimator, "model_")
    assert training_report(estimator.fit(X, y), X, y) == expected


def test_no_report_is_given_that_would_be_of_another_tree():
    X, y = random_table(0, 200)
    with pytest.raises(ParameterError, match="pruned by hand"):
        training_report(TreeClassifier().fit(X, y).prune(leaves=1), X, y)
    with pytest.raises(ParameterError, match="splitter"):
        training_report(TreeClassifier(cv=KFold()), X, y)
