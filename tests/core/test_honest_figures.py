"""Tables that flatter a model: ids, repeat customers, dates, and validation rows that trained."""

import itertools
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from whytree import (
    BoostingClassifier,
    DataError,
    ParameterError,
    TreeClassifier,
    TreeRegressor,
    training_report,
)
from whytree.core.errors import WhytreeWarning
from whytree.core.learn.folds import RepeatedFolds
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model import artifact
from whytree.core.report.assessment import assess
from whytree.core.report.held_out import report_folds

SEEDS = range(3)
ROWS = 600
RANDOM = np.random.default_rng(0)
SPARSE = RANDOM.choice(10**9, ROWS, replace=False)
REPEATING = RANDOM.integers(1000, 1200, ROWS)


def prepared(frame, params=None, **columns):
    return TrainingSet.from_frame(frame, "y", Parameters(**params or {}), **columns)


def beside_a_feature(name, values):
    return pl.DataFrame({name: values, "debt": np.linspace(0, 1, ROWS), "y": [0, 1] * (ROWS // 2)})


def codes(notices):
    return [notice.code for notice in notices]


def customers(seed, rows=1500, count=150):
    """Each customer has one outcome and one income, which says nothing about other customers."""
    random = np.random.default_rng(seed)
    who = random.integers(count, size=rows)
    X = pl.DataFrame({"holder": who, "income": random.random(count)[who], "z": random.random(rows)})
    return X, pl.Series("y", random.integers(2, size=count)[who])


def dated_loans(seed, rows=4000):
    """The bad rate swings from season to season."""
    random = np.random.default_rng(seed)
    days, debt = np.sort(random.integers(1000, size=rows)), random.normal(size=rows)
    odds = np.exp(-1 + 0.4 * debt + np.sin(days / 40))
    opened = [date(2022, 1, 1) + timedelta(days=day) for day in days.tolist()]
    is_bad = random.random(rows) < odds / (1 + odds)
    return pl.DataFrame({"opened": opened, "debt": debt}), pl.Series("y", is_bad)


@pytest.mark.parametrize(
    ("name", "values", "repeats"),
    [
        ("application_no", np.arange(ROWS) + 100_000, False),
        ("Antrag", RANDOM.permutation(ROWS), False),
        ("claim_uid", SPARSE / 1000, False),
        ("policyNumber", SPARSE, False),
        ("remark", [f"seen on visit {n}" for n in SPARSE], False),
        ("customer_id", REPEATING, True),
        ("CUSTOMERID", REPEATING.astype(float), True),
        ("account_no", REPEATING, True),
        ("patient_id", [f"p{n % 25}" for n in range(ROWS)], True),
        ("customer_id", [f"c{n}" for n in REPEATING], True),
        ("Kunde", [f"K-{n:06}" for n in REPEATING], True),
        ("contact", [f"p{n}@example.com" for n in REPEATING], True),
    ],
)
def test_an_id_is_left_out_unless_it_is_insisted_on(name, values, repeats):
    frame = beside_a_feature(name, values)
    training = prepared(frame)
    assert list(training.schema.positions) == ["debt"]
    assert codes(training.notices) == ["id_column", "id_group"][: 1 + repeats]
    assert "keep_features" in training.notices[0].message
    insisted = prepared(frame, {"keep_features": [name]})
    assert (list(insisted.schema.positions), insisted.groups) == ([name, "debt"], None)


def test_an_ignored_id_that_repeats_draws_a_notice():
    frame = beside_a_feature("customer_id", REPEATING).with_columns(
        tags=pl.Series([[1]] * ROWS), empty=None, loan_id=np.arange(ROWS)
    )
    assert codes(prepared(frame, ignore=["tags", "empty", "loan_id"]).notices)[-1] == "id_group"
    (notice,) = prepared(frame, ignore=["tags", "empty", "loan_id", "customer_id"]).notices
    assert (notice.code, notice.feature) == ("ignored_id", "customer_id")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("paid", SPARSE),
        ("loan_amount", np.arange(ROWS)),
        ("built", np.arange(ROWS) % 120 + 1900),
        ("day_number", np.arange(ROWS) // 2),
        ("x0", np.arange(ROWS)),
        ("followers_num", RANDOM.lognormal(3, 1.2, ROWS).astype(int)),
        ("platelet_number", RANDOM.normal(250, 40, ROWS).astype(int)),
        ("price_index", REPEATING),
        ("id_card_age", REPEATING),
        ("branch_id", REPEATING % 12),
        ("zip", [f"Z{n}" for n in REPEATING]),
        ("postcode_id", REPEATING),
        ("diagnosis", [f"{'EIJ'[n % 3]}{n}" for n in REPEATING]),
        ("opened", [date(2020, 1, 1) + timedelta(days=n) for n in range(ROWS)]),
    ],
)
def test_measurements_dates_and_postcodes_are_no_ids(name, values):
    assert name in prepared(beside_a_feature(name, values)).schema.positions


@pytest.mark.parametrize("seed", SEEDS)
def test_a_repeating_id_groups_the_folds_and_reaches_no_model_or_answer(seed):
    X, y = customers(seed)
    named = X.with_columns(customer_id=pl.format("who-{}", "holder")).drop("holder")
    assert training_report(TreeClassifier(), X.drop("holder"), y).auc > 0.9
    with pytest.warns(WhytreeWarning, match="customer_id"):
        tree, report = TreeClassifier().fit(named, y), training_report(TreeClassifier(), named, y)
    assert (report.group, report.auc < 0.62) == ("customer_id", True)
    assert b"who-" not in artifact.dumps(tree.model_)
    assert "who-" not in str(tree.decide(named.row(0, named=True)).to_dict())


@pytest.mark.parametrize("count", [3, 7, 150])
@pytest.mark.parametrize("time", [None, "z"])
def test_no_group_spans_a_fold_and_no_fold_grows_on_its_future(count, time):
    X, y = customers(1, count=count)
    frame = X.with_columns(y=pl.Series(np.arange(len(y)) % 3))
    training = prepared(frame, time=time, group="holder")
    assert not {time, "holder"} & training.schema.positions.keys()
    folds = report_folds(training, 0)
    assert len(folds) == (5 if time else min(count, 5))
    if not time:
        tuning = RepeatedFolds(training, folds[0][0], 5, 2, 0)
        folds += [tuning[number] for number in range(len(tuning))]
    for seen, held_out in folds:
        assert set(X["holder"][seen]) - set(X["holder"][held_out]) == set(X["holder"][seen])
        assert len(seen) * len(held_out) > 0
        assert not time or X[time][seen].max() < X[time][held_out].min()


@pytest.mark.parametrize("columns", [{"group": "holder"}, {"time": "z"}])
def test_the_order_of_the_rows_changes_no_figure(columns):
    X, y = customers(0, rows=300)
    order = np.random.default_rng(0).permutation(300)
    given, shuffled = (
        training_report(TreeClassifier(), X[rows], y[rows], **columns)
        for rows in (np.arange(300), order)
    )
    assert given.log_loss == pytest.approx(shuffled.log_loss)


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_keep_tuning_and_boosting_from_learning_customers_by_heart(seed):
    X, y = customers(seed)
    assert TreeClassifier().fit(X, y, group="holder").predict_proba(X).std() < 0.2
    assert TreeClassifier().fit(X.drop("holder"), y).predict_proba(X).std() > 0.35
    assert BoostingClassifier(early_stopping=True).fit(X, y, group="holder").n_estimators_ < 50


@pytest.mark.parametrize("seed", SEEDS)
def test_the_report_gives_the_figure_of_later_loans(seed):
    X, y = dated_loans(seed, 6000)
    past, later = slice(4000), slice(4000, None)
    dated = training_report(TreeClassifier(), X[past], y[past])
    timed = training_report(TreeClassifier(), X[past], y[past], time="opened")
    tree = TreeClassifier().fit(X[past], y[past], time="opened")
    truth = roc_auc_score(y[later], tree.predict_proba(X[later])[:, 1])
    assert dated.auc > truth + 0.05
    assert (timed.auc, timed.latest) == (pytest.approx(truth, abs=0.05), None)
    assert dated.latest.auc < truth + 0.05
    assert "worse_on_latest" in codes(dated.warnings)


def test_a_date_that_holds_up_draws_no_warning():
    X, _ = dated_loans(0, 1000)
    y = X["debt"] + (X["opened"] > date(2022, 6, 1)) + RANDOM.normal(size=1000) / 2
    report = training_report(TreeRegressor(), X, y)
    assert (report.latest.feature, report.warnings) == ("opened", [])


@pytest.mark.parametrize("spell", ["%Y-%m-%d", "%Y-%m"])
def test_times_may_be_text_and_some_may_be_missing(spell):
    X, y = dated_loans(0, 300)
    text = X["opened"].dt.strftime(spell).scatter([0, 299], None)
    training = prepared(X.with_columns(text, y), time="opened")
    assert codes(training.notices) == ["missing_time"]
    assert (np.diff(training.times.values[1:-1]) >= 0).all()
    assert not {0, 299} & set(np.concatenate([*itertools.chain(*report_folds(training, 0))]))


@pytest.mark.parametrize(
    ("columns", "error", "words"),
    [
        ({"time": "opend"}, ParameterError, "Did you mean 'opened'"),
        ({"group": np.arange(4)}, ParameterError, "name of a column"),
        ({"time": "kind"}, DataError, "dates or numbers"),
        ({"time": "one"}, DataError, "two different"),
        ({"group": "kind"}, DataError, "takes 3"),
    ],
)
def test_a_time_or_a_group_that_cannot_make_folds_is_refused(columns, error, words):
    X, y = dated_loans(0, 40)
    with pytest.raises(error, match=words):
        training_report(TreeClassifier(), X.with_columns(kind=pl.lit("a"), one=1), y, **columns)


def test_validation_rows_that_trained_never_measure():
    X, y = dated_loans(0, 600)
    frame, params = X.with_columns(y, holder=pl.int_range(600) // 100), Parameters(max_depth=2)

    def measured(trained, validation, **columns):
        training = prepared(trained, **columns)
        return assess(learn(training, params), training, params, validation)

    assert measured(frame[:450], frame[400:]).rows.tolist() == list(range(50, 200))
    others = frame.with_columns(pl.col("debt") + 1)
    assert measured(frame[:450], others[400:], group="holder").rows.min() == 100
    assert 45 <= measured(frame[:450], others[400:], time="opened").rows.min() <= 50
    report = measured(frame, frame[400:]).report
    assert (report.method, report.rows) == ("cross_validation", 600)
    assert codes(report.notices) == ["validation_overlap", "validation_unused"]


def test_a_target_that_looks_like_codes_asks_for_its_task():
    queues = [101, 102, 103, 205, 206, 207, 310, 311, 312, 420, 421, 422] * 20
    frame = pl.DataFrame({"x": np.arange(240) % 7, "y": queues})
    with pytest.raises(DataError, match=r"12 different numbers.*Give task") as refusal:
        prepared(frame)
    assert refusal.value.code == "ambiguous_task"
    assert len(prepared(frame, task="classification").classes) == 12
    for amounts in (np.arange(240) % 29, [*(np.arange(238) % 15), 90, 400], SPARSE[:240]):
        assert prepared(frame.with_columns(y=pl.Series(amounts))).classes is None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("estimator", [TreeClassifier, TreeRegressor])
@pytest.mark.parametrize("pruning", ["cv", "none"])
def test_a_model_that_only_guesses_says_so(seed, estimator, pruning):
    random = np.random.default_rng(seed)
    X, noise = random.normal(size=(300, 3)), random.integers(2, size=300)
    report = training_report(estimator(pruning=pruning), X, noise)
    assert codes(report.warnings) == ["no_better_than_guess"]
    assert (report.baseline.calibration_error or report.baseline.r2 or 0) == 0
    assert training_report(estimator(pruning=pruning), X, (X[:, 0] > 0) + 0).warnings == []


def test_a_model_that_often_falls_back_says_so():
    kinds = [f"kind {n if n < 40 else n % 2}" for n in range(200)]
    y = np.arange(200) % 2
    report = training_report(TreeClassifier(algorithm="id3"), pl.DataFrame({"kind": kinds}), y)
    assert codes(report.warnings) == ["frequent_fallbacks"]


@pytest.mark.parametrize("seed", SEEDS)
def test_with_a_time_the_report_falls_back_on_values_that_are_yet_to_come(seed):
    """Twenty lasting products, and each month's own offer, which a quarter of its rows take."""
    random, month = np.random.default_rng(seed), np.arange(3000) // 150
    product = np.where(random.random(3000) < 0.25, 100 + month, random.integers(20, size=3000))
    X = pl.DataFrame({"month": month, "product": product.astype(str)})
    y = product % 2 * 4 - 2 > random.logistic(size=3000)
    report = training_report(TreeClassifier(), X, y, time="month")
    assert report.fallback_rate == pytest.approx(0.25, abs=0.04)
    assert codes(report.warnings) == ["frequent_fallbacks"]
