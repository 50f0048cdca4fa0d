"""How a row is read."""

from decimal import Decimal
from itertools import product

import numpy as np
import polars as pl
import pytest

from tests.core.trained import as_read
from whytree import DataError, TreeClassifier
from whytree.core import thread_pool
from whytree.core.estimators.ensembles import ForestRegressor

TABLE = pl.DataFrame(
    {
        "income": [10.0, 20, 30, 40, 50, None],
        "home": ["Own", "Rent", "Own", "Rent", "AA", "Aa"],
        "smoker": [True, False] * 3,
    }
)
ROW = {"income": 15, "home": "Own", "smoker": True}


@pytest.fixture(scope="module")
def tree():
    return TreeClassifier(pruning="none").fit(TABLE, list("aabbbb"))


def read(tree, **changes):
    return as_read(tree.model_, ROW | changes)


@pytest.mark.parametrize("sent", [2, 2.0, "2", " 2.0 ", "+2e0", np.float32(2), Decimal("2.00")])
def test_spellings_of_a_number_are_one_number(tree, sent):
    assert read(tree, income=sent)["income"] == 2


@pytest.mark.parametrize("sent", [None, float("nan"), "", "  ", np.datetime64("NaT", "s")])
def test_spellings_of_missing(tree, sent):
    assert set(read(tree, income=sent, home=sent, smoker=sent).values()) == {None}


@pytest.mark.parametrize(
    ("feature", "sent"),
    [
        *(("income", sent) for sent in ["abc", True, [1], {"a": 1}, "1,5", "1_0", "nan", "٢"]),
        *(("income", sent) for sent in [float("inf"), "1e999", 10**400]),
        ("home", ["Own"]),
        ("smoker", "maybe"),
        ("smoker", 2),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_name(tree, feature, sent):
    with pytest.raises(DataError, match=feature) as refusal:
        tree.decide(ROW | {feature: sent})
    assert (refusal.value.code, refusal.value.feature) == ("wrong_type", feature)


def test_a_category_matches_loosely_only_if_that_is_unambiguous(tree):
    sent = [" rent ", "ＯＷＮ", "AA", "Aa", "aa"]  # noqa: RUF001
    assert [read(tree, home=text)["home"] for text in sent] == ["Rent", "Own", "AA", "Aa", "aa"]


def test_an_absent_feature_is_missing_only_if_training_had_gaps_and_no_key_is_unknown(tree):
    answer = tree.decide({"home": "Own", "smoker": True})
    assert [(w.code, w.feature) for w in answer.warnings] == [("absent_feature", "income")]
    with pytest.raises(DataError, match=r"'incme' is not an input\. Did you mean 'income'\?"):
        tree.decide({"incme": 15, "home": "Own", "smoker": True})
    with pytest.raises(DataError, match="'home' is absent"):
        tree.decide({"income": 15, "smoker": True})


def test_unknown_keys_and_numbers_out_of_range_are_warned_of(tree):
    answer = tree.decide(ROW | {"income": -5, "colour": "red"})
    warned = [(warning.code, warning.feature) for warning in answer.warnings]
    assert warned == [("unknown_key", "colour"), ("out_of_range", "income")]


def test_a_table_is_refused_for_what_a_row_would_be(tree):
    for column in (["abc"], [True], [float("inf")]):
        with pytest.raises(DataError, match="income"):
            tree.predict(TABLE[:1].with_columns(income=pl.Series(column)))
    with pytest.raises(DataError, match="Did you mean 'income'"):
        tree.predict(TABLE.rename({"income": "Income"}))


LAYOUTS = {
    "by rows": lambda matrix: matrix,
    "by columns": np.asfortranarray,
    "backwards": lambda matrix: matrix[::-1],
    "part of a wider one": lambda matrix: np.hstack([matrix, matrix * np.nan])[:, :3],
    "a frame": lambda matrix: pl.DataFrame(matrix, ["x0", "x1", "x2"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "estimator",
    [
        TreeClassifier(pruning="none"),
        TreeClassifier(algorithm="c4.5"),
        ForestRegressor(n_estimators=2),
    ],
    ids=["cart", "c4.5", "forest"],
)
def test_a_table_is_refused_for_infinity_that_no_walk_reads(estimator, layout, monkeypatch):
    matrix = np.zeros((700, 3))
    matrix[350:, 1] = 1
    fitted = estimator.fit(matrix, matrix[:, 1])
    assert fitted.model_.used_features == ("x1",)
    assert len(fitted.predict(LAYOUTS[layout](matrix))) == 700
    monkeypatch.setattr(thread_pool, "CELLS_PER_THREAD", 100)
    for row, column, value in product((0, 255, 256, 349, 350, 699), (0, 2), (np.inf, -np.inf)):
        spoilt = matrix.copy()
        spoilt[row, column] = value
        with pytest.raises(DataError) as alone:
            fitted.decide({f"x{at}": cell for at, cell in enumerate(spoilt[row])})
        with pytest.raises(DataError) as together:
            fitted.predict(LAYOUTS[layout](spoilt))
        assert vars(together.value) == vars(alone.value)


def test_infinity_beside_a_table_is_no_part_of_it():
    wider = np.full((40, 4), np.inf)
    matrix = wider[1:-1, 1:-1]
    matrix[:] = np.arange(38)[:, None] // 19
    tree = TreeClassifier(pruning="none").fit(matrix, matrix[:, 0])
    assert tree.predict(matrix).tolist() == matrix[:, 0].tolist()


def test_changing_an_answer_changes_no_later_one(tree):
    row = ROW | {"income": None}
    answer, before = tree.decide(row), tree.decide(row).to_dict()
    answer.probabilities.clear()
    answer.leaf.counts.clear()
    answer.leaf.observed_interval.clear()
    answer.path[0].clear()
    assert tree.decide(row) == before


@pytest.mark.parametrize("kind", [pl.Int128, pl.UInt128])
def test_integers_too_wide_for_numpy_are_numbers(kind):
    table = pl.DataFrame({"amount": pl.Series([1, 2**100], dtype=kind)})
    assert TreeClassifier(pruning="none").fit(table, ["a", "b"]).predict(table).tolist() == [
        "a",
        "b",
    ]
