"""Columns, labels and weights at the edges of what their types can hold."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from whytree import DataError, ParameterError, TreeClassifier, TreeRegressor, WhytreeWarning
from whytree.core.model import artifact

Y = ["a", "b", "a", "b"]
RISING = [[1], [2], [3], [4]]
HUGE = 2**60


def fit(table, y=Y, weights=None, **params):
    return TreeClassifier(**{"pruning": "none", **params}).fit(table, y, weights)


def answers(tree, value):
    """The prediction and the fallback flag, on which the model and its Python export agree."""
    exported = {}
    exec(tree.export("python"), exported)
    row = {tree.model_.schema.columns[0]: value}
    reloaded = artifact.loads(artifact.dumps(tree.model_))
    (both,) = {
        (answer["prediction"], answer["fallback"])
        for answer in (reloaded.decide(row), exported["decide"](row))
    }
    return both


@pytest.mark.parametrize("algorithm", ["cart", "id3"])
@pytest.mark.parametrize("start", [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999_900)])
def test_a_far_moment_takes_the_same_branch_alone_and_in_a_table(algorithm, start):
    moments = [start + timedelta(microseconds=count) for count in range(100)]
    table = pl.DataFrame({"until": moments})
    tree = fit(table, np.arange(100) // 10 % 2, algorithm=algorithm)
    assert tree.get_n_leaves() > 1
    nodes = [tree.decide({"until": moment}).leaf.node for moment in moments]
    assert nodes == tree.apply(table).tolist() == tree.apply(table.cast(pl.String)).tolist()


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([HUGE, HUGE + 1] * 2),
        pl.Series([2**64 - 2, 2**64 - 1] * 2, dtype=pl.UInt64),
        pl.Series([10**30, 10**30 + 1] * 2, dtype=pl.Int128),
        pl.Series([Decimal(HUGE), Decimal(HUGE + 1)] * 2),
    ],
    ids=lambda column: str(column.dtype),
)
def test_long_whole_numbers_stay_apart_as_categories(column):
    tree = fit(column.to_frame("account"), categorical_features=["account"])
    second = int(column[1])
    assert tree.predict(column.to_frame("account")).tolist() == Y
    assert {answers(tree, sent) for sent in (second, str(second), Decimal(second))} == {
        ("b", False)
    }
    assert answers(tree, second - 3)[1]


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
def test_a_date_as_a_category_matches_however_it_is_sent(make):
    days = make({"day": [date(2026, 1, 1), date(2026, 1, 2)] * 2})
    tree = fit(days, categorical_features=["day"])
    forms = "2026-01-02", date(2026, 1, 2), pd.Timestamp("2026-01-02"), np.datetime64("2026-01-02")
    assert {answers(tree, sent) for sent in forms} == {("b", False)}


@pytest.mark.parametrize(
    "column", [pd.cut([1, 9, 2, 8], [0, 5, 10]), pd.PeriodIndex(["2026-01", "2026-02"] * 2, "M")]
)
def test_pandas_bins_and_periods_are_categories(column):
    table = pd.DataFrame({"band": column})
    tree = fit(table)
    assert tree.predict(table).tolist() == Y
    assert answers(tree, column[1]) == answers(tree, str(column[1])) == ("b", False)


@pytest.mark.parametrize("text", ["2.0", "01", "nan"])
def test_text_in_a_numpy_matrix_is_read_as_training_read_it(text):
    tree = fit(np.array([["x"], [text]] * 2))
    assert tree.predict(np.array([[text]])).tolist() == ["b"]


def test_numbers_in_a_numpy_matrix_of_text():
    tree = fit(np.array([[1.5, "u"], [np.nan, "u"]] * 2))
    assert tree.decide({"x0": None, "x1": "u"}).path[0].text == "x0 is missing"
    codes = np.array([["01"], ["1"]] * 2)
    assert fit(codes, categorical_features=[0]).predict(codes).tolist() == Y
    assert answers(fit(np.array([["1.0"], ["2.0"]] * 2), categorical_features=[0]), 2)[0] == "b"


@pytest.mark.parametrize("labels", [[0, 1], [7, 3], [("u", "v"), ("u", "w")]])
def test_pandas_columns_match_by_label_even_if_that_is_not_text(labels):
    table = pd.DataFrame([[0, 1], [1, 0]] * 2, columns=labels)
    assert fit(table).predict(table.iloc[:, ::-1]).tolist() == Y


def test_names_that_training_lacked_are_warned_of():
    with pytest.warns(WhytreeWarning, match="training table had no column names"):
        fit(RISING).predict(pl.DataFrame({"income": [1]}))


def test_categorical_classes_may_be_numpy_strings():
    levels = pd.Index(list(np.array(["a", "b"])), dtype=object)
    y = pd.Series(pd.Categorical.from_codes([0, 1, 0, 1], levels))
    assert fit(RISING, y).predict(RISING).tolist() == Y


def test_a_frame_gives_the_same_model_by_way_of_arrow():
    frame = pd.DataFrame({"branch": pd.Categorical([1, 2, 3, 2])}, index=[5, 90, 7, 80])
    direct, by_arrow = (fit(table).model_ for table in (frame, pa.Table.from_pandas(frame)))
    assert artifact.model_hash(direct) == artifact.model_hash(by_arrow)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.arange(4).astype("m8[ns]"), "timedelta"),
        (np.arange(4).astype("m8[D]"), "timedelta"),
        (np.array(["2026", "2026", "2026", "12026"], "M8[D]"), "years 1 to 9999"),
    ],
)
def test_times_that_have_no_meaning_here_are_refused(column, cause):
    with pytest.raises(DataError, match=cause):
        fit(column[:, None])
    with pytest.raises(DataError, match="x0"):
        fit(RISING).decide({"x0": column[-1:].astype("m8[ns]")[0]})


def test_a_row_is_a_mapping_or_a_pandas_row():
    tree = fit(RISING)
    assert [w.feature for w in tree.decide(pd.Series({"x0": 1, "note": 7})).warnings] == ["note"]
    for row in ([1], np.ones(1), None):
        with pytest.raises(DataError, match="map feature names to values"):
            tree.decide(row)


@pytest.mark.parametrize("category", ["missing", "a or b", "a, b", "a ", "not a", '"a"'])
def test_a_category_that_could_be_misread_is_quoted(category):
    answer = fit([["a"], [category]] * 2).decide({"x0": category})
    assert f'x0 is "{category}"  ["{category}"]' in str(answer)


def test_labels_keep_their_value_or_are_refused():
    for labels in ([1, 1.0, 0, -0.0], [-0.0, 0, 1.0, 1]):
        assert repr(fit(RISING, labels).model_.classes) == "(0.0, 1.0)"
    with pytest.raises(DataError, match="Use text"):
        fit(RISING, [1, 2**63 + 1] * 2)
    with pytest.raises(DataError, match="Rescale"):
        TreeRegressor().fit(RISING, [1e-170, 3e-170] * 2)


@pytest.mark.parametrize(
    ("class_weight", "weights", "share"),
    [
        ("balanced", [1e308] * 4, 0.5),
        ("balanced", [1e-310, 1e300] * 2, 0.5),
        ("balanced", [0, 1] * 2, 0.0),
        ({"a": 3e200, "b": 1e200}, [1e200] * 4, 0.75),
        ({"a": 3e-200, "b": 1e-200}, [1e-200] * 4, 0.75),
    ],
)
def test_class_weights_times_row_weights_stay_in_range(class_weight, weights, share):
    tree = fit([[1]] * 4, Y, weights, class_weight=class_weight)
    assert tree.predict_proba([[1]])[0] == pytest.approx([share, 1 - share])


def test_balanced_weights_do_not_depend_on_the_order_of_rows():
    random = np.random.default_rng(0)
    X, y, weights = random.random((200, 1)), random.integers(3, size=200), random.random(200)
    orders = [random.permutation(200) for _ in range(3)]
    trees = [fit(X[rows], y[rows], weights[rows], class_weight="balanced") for rows in orders]
    assert len({artifact.model_hash(tree.model_) for tree in trees}) == 1


@pytest.mark.parametrize(
    ("cv", "cause"), [([0, 1], "pairs"), ([(0, 1)], "pairs"), ([([0, 1, 2], [2, 3])], "grows on")]
)
def test_folds_that_would_test_nothing_are_refused(cv, cause):
    with pytest.raises(ParameterError, match=cause):
        TreeClassifier(cv=cv).fit(RISING, Y)
