"""What ID3 and C4.5 both promise: limits, weights, and the same tree in any order of rows."""

import numpy as np
import polars as pl
import pytest

from tests.core.handmade import check_model
from tests.core.multiway import WEATHER, fit, prepare
from tests.core.tables import random_frame, with_weights
from whytree.core import thread_pool
from whytree.core.learn.learner import learn
from whytree.core.model import artifact

pytestmark = pytest.mark.parametrize("algorithm", ["id3", "c4.5"])


def leaves_of(tree):
    return tree.child_count == 0


LIMITS = {
    "max_depth": (3, lambda tree: tree.depth <= 3),
    "max_leaf_nodes": (9, lambda tree: tree.leaves <= 9),
    "min_samples_leaf": (12, lambda tree: tree.samples.min() >= 12 - 1e-6),
    "min_samples_split": (60, lambda tree: tree.samples[~leaves_of(tree)].min() >= 60 - 1e-6),
    "min_weight_fraction_leaf": (0.04, lambda tree: tree.weight.min() >= 0.04 * tree.weight[0]),
}


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("seed", range(3))
def test_a_limit_holds(algorithm, name, seed):
    frame, (limit, holds) = with_weights(random_frame(seed, 400, 3), seed), LIMITS[name]
    model = fit(frame, weight="weight", algorithm=algorithm, **{name: limit})
    check_model(model)
    assert model.tree.leaves > 1
    assert holds(model.tree)
    assert not holds(fit(frame, weight="weight", algorithm=algorithm).tree)


def test_every_split_removes_the_least_impurity_that_is_asked(algorithm):
    frame = random_frame(0, 400)
    loose, tight = (
        fit(frame, algorithm=algorithm, pruning="none", min_impurity_decrease=least).tree
        for least in (0.0, 0.01)
    )
    least_gains = [tree.weighted_gain[~leaves_of(tree)].min() for tree in (loose, tight)]
    assert least_gains[0] < 0.01 <= least_gains[1]


def test_a_split_with_too_many_branches_gives_way_to_one_that_fits(algorithm):
    model = fit(WEATHER, algorithm=algorithm, pruning="none", max_leaf_nodes=2)
    assert model.used_features == ("humidity",)


def test_the_last_leaf_goes_where_it_removes_most(algorithm):
    rows = [("a", "p", 0)] * 3 + [("a", "q", 1)] * 3 + [("b", "p", 2)] * 9 + [("b", "q", 3)] * 9
    frame = pl.DataFrame(rows, schema=["first", "second", "y"], orient="row")
    frame = pl.concat([frame, frame.filter(first="a", second="p")] + [frame.filter(y=2)] * 2)
    tree = fit(frame, algorithm=algorithm, pruning="none", max_leaf_nodes=3).tree
    whole = fit(frame, algorithm=algorithm, pruning="none").tree
    assert tree.child_count[1:3].argmax() == whole.weighted_gain[1:3].argmax()
    assert (tree.leaves, whole.leaves) == (3, 4)


def test_a_leaf_limit_that_is_not_reached_changes_nothing(algorithm):
    frame = random_frame(1, 300)
    free, bound = (
        fit(frame, algorithm=algorithm, pruning="none", max_leaf_nodes=most).tree
        for most in (None, 10_000)
    )
    np.testing.assert_equal(free.arrays(), bound.arrays())


@pytest.mark.parametrize("scale", [1e-9, 3.0, 1e12])
def test_the_scale_of_the_weights_changes_nothing(algorithm, scale):
    frame = random_frame(2, 300)
    plain, scaled = (
        fit(with_weights(frame, 0, factor), weight="weight", algorithm=algorithm).tree
        for factor in (1.0, scale)
    )
    for name, array in plain.arrays().items():
        np.testing.assert_allclose(scaled.arrays()[name], array, rtol=1e-9, atol=1e-12)


def test_weights_move_the_probabilities_but_not_the_counts(algorithm):
    frame = pl.DataFrame({"w": [1, 1, 1, 9], "x": [0] * 4, "y": list("aaab")})
    tree = fit(frame, weight="w", algorithm=algorithm).tree
    assert (tree.samples[0], *tree.counts[0], *tree.value[0]) == (4, 3, 1, 0.25, 0.75)


def test_weights_far_apart_still_make_a_sound_tree(algorithm):
    weights = 10.0 ** np.random.default_rng(0).uniform(-30, 30, 300)
    frame = random_frame(3, 300).select(pl.Series("w", weights), pl.all())
    for criterion in [None, "gini"] if algorithm == "id3" else [None]:
        model = fit(frame, weight="w", algorithm=algorithm, criterion=criterion)
        check_model(artifact.loads(artifact.dumps(model)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("pruning", ["auto", "cv"])
def test_row_order_and_threads_do_not_change_the_model(algorithm, weighted, pruning, monkeypatch):
    frame = random_frame(4, 400, 3)
    frame = with_weights(pl.concat([frame, frame.head(50)]), 0) if weighted else frame
    given = {"weight": "weight" if weighted else None, "algorithm": algorithm, "pruning": pruning}
    expected = artifact.dumps(fit(frame, n_jobs=1, **given))
    monkeypatch.setattr(thread_pool, "CELLS_PER_THREAD", 100)
    shuffled = frame.sample(fraction=1.0, shuffle=True, seed=1)
    assert artifact.dumps(fit(shuffled, n_jobs=3, **given)) == expected


def test_rows_that_are_left_out_leave_no_trace(algorithm):
    frame = random_frame(5, 300)
    training, params = prepare(frame, algorithm=algorithm)
    some = learn(training, params, rows=np.arange(200, dtype=np.int32)).tree
    np.testing.assert_equal(some.arrays(), fit(frame.head(200), algorithm=algorithm).tree.arrays())


def test_progress_rises_to_the_end_and_can_stop_the_fit(algorithm):
    training, params = prepare(random_frame(0, 300), algorithm=algorithm)
    seen = []
    learn(training, params, progress=seen.append)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, pytest.approx(1))

    def interrupt(fraction):
        if fraction > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn(training, params, progress=interrupt)
