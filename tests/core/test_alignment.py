"""pandas arguments whose rows are in different orders are refused."""

import numpy as np
import pandas as pd
import pytest

import whytree
from whytree import DataError, TreeClassifier, TreeRegressor

X = pd.DataFrame({"x": np.random.default_rng(0).permutation(40)})
y = (X["x"] > 20).astype(int)
SORTED = X.sort_values("x")
CALLS = {
    "fit": lambda *given: TreeClassifier().fit(*given),
    "ensemble": lambda *given: whytree.ForestRegressor(n_estimators=2).fit(*given),
    "accuracy": lambda *given: TreeClassifier().fit(X, y).score(*given),
    "r2": lambda *given: TreeRegressor().fit(X, y).score(*given),
    "partial_fit": lambda X, y, w: whytree.HoeffdingClassifier().partial_fit(X, y, None, w),
    "report": lambda *given: whytree.training_report(TreeClassifier(pruning="none"), *given),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_same_labels_in_another_order_are_refused(call):
    with pytest.raises(DataError, match=r"pass y\.loc\[X\.index\]"):
        call(SORTED, y, None)
    with pytest.raises(DataError, match=r"pass sample_weight\.loc\[X\.index\]"):
        call(SORTED, y.loc[SORTED.index], y + 1)
    with pytest.raises(DataError, match=r"pass sample_weight\.loc\[y\.index\]"):
        call(SORTED.to_numpy(), y.loc[SORTED.index], y + 1)


def test_aligned_rows_and_unrelated_labels_are_paired_by_position():
    aligned = y.loc[SORTED.index]
    for target in (aligned, aligned.to_numpy(), aligned.set_axis(range(100, 140))):
        assert TreeClassifier().fit(SORTED, target).score(SORTED, target) == 1
