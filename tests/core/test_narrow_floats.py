"""A float32 or float16 is the decimal that it prints as, however it arrives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.core.runnable import python_export
from whytree import TreeClassifier
from whytree.core.data.floats import widen, widen_all
from whytree.core.model.artifact import model_hash

TABLES = {
    "matrix": lambda x: x[:, None],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">"))[:, None],
    "masked": lambda x: np.ma.array(x[:, None]),
    "lists": lambda x: [[value] for value in x],
    "list of arrays": lambda x: list(x[:, None]),
    "polars": lambda x: pl.DataFrame({"x0": x}),
    "arrow": lambda x: pa.table({"x0": x}),
    "pandas": lambda x: pd.DataFrame({"x0": x}),
    "pandas on arrow": lambda x: pa.table({"x0": x}).to_pandas(types_mapper=pd.ArrowDtype),
}


def test_an_array_is_widened_as_each_of_its_values_prints():
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    few_bits = random.integers(0, 2**12, 20_000) / 2.0 ** random.integers(0, 40, 20_000)
    edges = [*2.0 ** np.arange(-149, 128), 0, np.inf, np.nan, 2097152.25, 2097152.75]
    values = np.r_[any_bits, np.float32([*few_bits, *edges])].reshape(2, -1)
    expected = np.array([list(map(widen, row)) for row in values])
    np.testing.assert_array_equal(widen_all(values), expected)
    np.testing.assert_array_equal(widen_all(values.T), expected.T)
    assert widen_all(np.float32([0.15, 0.7, 123456792])).tolist() == [0.15, 0.7, 123456792]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_a_narrow_float_on_a_threshold_gets_the_answer_of_its_digits(make, dtype):
    tree = TreeClassifier(pruning="none").fit(make(np.array([0.1, 0.2])), ["low", "high"])
    narrow = TreeClassifier(pruning="none").fit(make(dtype([0.1, 0.2])), ["low", "high"])
    assert model_hash(narrow.model_) == model_hash(tree.model_)
    assert tree.predict(make(dtype([0.15]))).tolist() == ["low"]
    assert tree.decide({"x0": dtype(0.15)}) == tree.decide({"x0": 0.15})
    assert python_export(tree.model_)["predict"]({"x0": dtype(0.15)}) == "low"


@pytest.mark.parametrize("dtype", ["Float32", "Sparse[float32]", "category"])
def test_pandas_own_types_are_read_alike(dtype):
    X = pd.DataFrame({"x": np.float32([0.1, 0.2, np.nan])}).astype(dtype)
    tree = TreeClassifier(pruning="none").fit(X, ["a", "b", "c"])
    feature = tree.model_.schema.feature("x")
    assert (feature.categories or (feature.low, feature.high)) == (0.1, 0.2)
    assert tree.predict(X).tolist() == ["a", "b", "c"]
