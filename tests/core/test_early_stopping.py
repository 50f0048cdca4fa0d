"""Boosting must not judge its rounds on copies of rows that it learns from."""

import numpy as np
import pytest

from whytree import BoostingClassifier, BoostingRegressor


@pytest.mark.parametrize("kind", [BoostingClassifier, BoostingRegressor])
def test_boosting_stops_early_on_noise_that_a_table_holds_three_times(kind):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)).repeat(3, axis=0), rng.integers(2, size=600).repeat(3)
    assert kind(early_stopping=True, n_estimators=40).fit(X, y).n_estimators_ < 15
