"""Profiles of a table too large to read whole, against plain shares of all its rows."""

import numpy as np
import polars as pl
import pytest

from whytree.core.learn.parameters import Parameters
from whytree.core.learn.profiles import profiles_of
from whytree.core.learn.training_set import TrainingSet


@pytest.mark.parametrize("rows_repeat", [False, True])
def test_a_sample_speaks_for_the_table_in_any_order_of_rows(rows_repeat):
    rng, size = np.random.default_rng(0), 60_000
    grade = rng.choice(3, size, p=[0.7, 0.2, 0.1])
    bad = rng.random(size) < np.array([0.02, 0.1, 0.4])[grade]
    noise = rng.integers(2, size=size) if rows_repeat else rng.normal(size=size)
    frame = pl.DataFrame({"grade": np.array(list("abc"))[grade], "noise": noise, "bad": bad})
    first, second = (
        profiles_of(TrainingSet.from_frame(each, "bad", Parameters()), ["grade", "noise"])
        for each in (frame, frame.reverse())
    )
    assert first == second
    shares = [bad[grade == code].mean() for code in range(3)]
    assert [means[1] for means in first["grade"].means] == pytest.approx(shares, rel=0.12)
