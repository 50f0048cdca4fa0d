"""scikit-learn's conventions, the kinds of input, and bad input."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whytree
from tests.core.contract import assert_passes_scikit_learns_checks
from tests.core.tables import random_table
from whytree import DataError, ParameterError, TreeClassifier, TreeRegressor, WhytreeWarning
from whytree.core.data.schema import Schema
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.artifact import model_hash

X, Y = random_table(0, rows=200)
COUNTS_ROWS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Folds, leaf minimums and shrinkage count rows, so that the scale of weights is irrelevant."
    )
}


@pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning", "ignore:Skipping check")
@pytest.mark.parametrize(
    ("estimator", "excused"),
    [
        (TreeClassifier(), COUNTS_ROWS),
        (TreeRegressor(), COUNTS_ROWS),
        (TreeClassifier(pruning="none"), {}),
        (TreeRegressor(pruning="none"), {}),
        (TreeClassifier(algorithm="id3"), {}),
        (TreeClassifier(algorithm="c4.5"), COUNTS_ROWS),
    ],
    ids=str,
)
def test_check_estimator(estimator, excused):
    assert_passes_scikit_learns_checks(estimator, excused)


def test_the_constructor_has_the_parameters_and_defaults_of_a_job():
    given = TreeClassifier().get_params()
    del given["policy"], given["verbose"]
    unrecorded = dict.fromkeys(["n_jobs", "fixed_splits", "monotone", "ignore"])
    assert given == Parameters().recorded(Schema((), ())) | unrecorded


def test_every_exported_name_exists():
    assert all(getattr(whytree, name).__name__ == name for name in whytree.__all__)


def test_pipelines_and_grid_search():
    numbers = X.select("amount", "count").to_pandas()
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), TreeClassifier())
    grid = {"treeclassifier__max_depth": np.array([1, 3]), "treeclassifier__pruning": ["cv_1se"]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", error_score="raise")
    best = search.fit(numbers, Y.to_numpy()).best_estimator_[-1]
    assert best.feature_names_in_.tolist() == ["amount", "count"]
    assert not hasattr(clone(best), "classes_")


def test_a_pickle_answers_and_explains_the_same_and_holds_no_rows():
    tree = TreeClassifier().fit(X, Y)
    twin = pickle.loads(pickle.dumps(tree))
    assert (twin.predict_proba(X) == tree.predict_proba(X)).all()
    assert (twin.candidates(0), twin._training) == (tree.candidates(0), None)
    assert not twin.model_.tree.threshold.flags.writeable


def test_candidates_are_never_computed_from_rows_that_changed():
    rows = np.random.default_rng(0).random((50, 2))
    tree = TreeClassifier().fit(rows, rows[:, 0] > 0.5)
    rows[7, 1] += 1
    with pytest.raises(DataError, match="changed in place"):
        tree.candidates(0)


TEXT = ["colour", "region"]
FORMS = {
    "arrow": lambda frame: frame.to_arrow(),
    "lazy": lambda frame: frame.lazy(),
    "polars categories": lambda frame: frame.cast(dict.fromkeys(TEXT, pl.Categorical)),
    "pandas": lambda frame: frame.to_pandas(),
    "pandas nullable": lambda frame: frame.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "pandas categories": lambda frame: frame.to_pandas().astype(dict.fromkeys(TEXT, "category")),
    "pandas objects": lambda frame: pd.DataFrame(frame.to_dicts(), dtype=object),
    "time zone": lambda frame: frame.with_columns(
        pl.col("moment").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_frame_gives_the_same_model(form, seed):
    frame, y = random_table(seed)
    expected = TreeClassifier(pruning="none").fit(frame, y)
    for outcomes in (y.to_pandas().astype("category"), y.to_arrow(), y.to_list()):
        found = TreeClassifier(pruning="none").fit(FORMS[form](frame), outcomes)
        assert model_hash(found.model_) == model_hash(expected.model_)
    assert (expected.apply(FORMS[form](frame)) == expected.apply(frame)).all()


def test_every_layout_of_numbers_gives_the_same_model():
    rows = np.random.default_rng(0).integers(50, size=(80, 3))
    y, floats = rows.sum(axis=1) % 2, rows.astype(float)
    layouts = [np.asfortranarray(floats), floats[::-1].copy()[::-1], floats.astype(">f8")]
    layouts += [rows, rows.tolist(), rows.astype("f4"), rows.astype(str), pd.DataFrame(rows)]
    hashes = {model_hash(TreeClassifier().fit(given, y).model_) for given in [floats, *layouts]}
    assert len(hashes) == 1


def test_numbers_can_be_categories():
    frame = pl.DataFrame({"branch": [10, 20, 30, 10, 20, 30]})
    tree = TreeClassifier(pruning="none", categorical_features=["branch"]).fit(frame, [0, 1, 0] * 2)
    assert [tree.decide({"branch": sent}).path[0].operand for sent in (30, 30.0, "30")] == [
        [10, 30]
    ] * 3
    assert tree.decide({"branch": 15}).fallback


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, lambda m: list(np.array(m))])
@pytest.mark.parametrize("kind", [TreeClassifier, whytree.HoeffdingClassifier])
def test_a_mask_of_categories_has_an_entry_for_each_column(kind, form):
    table, y = [[1, 10], [2, 20]] * 3, [0, 1] * 3
    fitted = kind(categorical_features=form([False, True])).fit(table, y)
    assert [feature.kind for feature in fitted.model_.schema.features] == ["number", "category"]
    for mask in ([True], [False, True, False], [False, False, True]):
        with pytest.raises(ParameterError, match=f"a mask of {len(mask)} columns, but X has 2"):
            kind(categorical_features=form(mask)).fit(table, y)


def test_an_id_is_left_out_unless_asked_for():
    with_ids = X.with_columns(ref=pl.Series([f"A{n}" for n in range(len(X))]))
    with pytest.warns(WhytreeWarning, match="'ref' looks like an id"):
        tree = TreeClassifier(pruning="none").fit(with_ids, Y)
    assert tree.feature_importances_[-1] == 0
    assert tree.decide(with_ids.row(0, named=True)).warnings == []
    assert tree.set_params(categorical_features=["ref"]).fit(with_ids, Y).get_n_leaves() == 2


@pytest.mark.parametrize(
    ("table", "y", "weights", "cause"),
    [
        ([[1], [2]], ["a", "a"], None, "only one class"),
        ([[1], [2]], ["a", None], None, "missing"),
        ([[1], [2]], ["a", 1], None, "Unknown label type"),
        ([[1], [2]], [0.5, 1.0], None, "continuous"),
        ([[1], [2]], [0, 1, 1], None, "2 rows"),
        ([[1], [np.inf]], [0, 1], None, "finite|infinity"),
        ([[1], [2], ["abc"]], [0, 1, 1], None, "'x0' holds 'abc'"),
        ([[1], [{"a": 1}]], [0, 1], None, "'x0' holds a nested value"),
        ([[1], [2]], [0, 1], [1, -1], "weight"),
        ([[1], [2]], [0, 1], [0, 0], "zero"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), [0, 1], None, "named 'a'"),
    ],
)
def test_bad_data_is_refused_with_its_cause(table, y, weights, cause):
    with pytest.raises(DataError, match=cause):
        TreeClassifier().fit(table, y, weights)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"max_depth": 0}, "max_depth should be greater than or equal to 1"),
        ({"max_depth": True}, "max_depth"),
        ({"min_samples_leaf": 1.5}, "min_samples_leaf"),
        ({"criterion": "gain_ratio"}, "cart takes a criterion"),
        ({"criterion": "squared_error"}, "regression"),
        ({"class_weight": {"nobody": 2}}, "nobody"),
        ({"categorical_features": ["color"]}, "Did you mean 'colour'"),
        ({"cv": [([0, 1], [999])]}, "cv names rows"),
    ],
)
def test_bad_parameters_are_refused_by_name(params, cause):
    with pytest.raises(ParameterError, match=cause):
        TreeClassifier(**params).fit(X, Y)


@pytest.mark.parametrize("pruning", ["none", "cv"])
def test_progress_rises_to_the_end(pruning):
    rows = np.random.default_rng(0).random((100_000, 11))
    frame, params, seen = pl.DataFrame(rows), Parameters(pruning=pruning, n_jobs=1), []
    learn(TrainingSet.from_frame(frame, "column_0", params), params, progress=seen.append)
    assert seen == sorted(seen)
    assert (len(set(seen)) > 3, seen[-1]) == (True, pytest.approx(1))


LONG_FIT = """
import numpy as np, signal, threading, whytree
from whytree.core.thread_pool import ThreadPool
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
X = np.random.default_rng(0).random((400_000, 20))
advance = ThreadPool.advance
def announce(pool, fraction=0.0):
    if fraction:
        print("growing", flush=True)
    advance(pool, fraction)
ThreadPool.advance = announce
try:
    whytree.TreeClassifier(pruning="none", n_jobs=2, verbose=True).fit(X[:, 1:], X[:, 0] > 0.5)
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {threading.main_thread()}:
        thread.join(1)  # one that was just starting is told to stop, but not waited for
    print("stopped with", [t.name for t in threading.enumerate() if not t.daemon])
"""


def test_ctrl_c_stops_a_fit_and_its_threads():
    command, quiet = [sys.executable, "-c", LONG_FIT], {**os.environ, "TERM": "dumb"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=quiet) as child:
        assert child.stdout.readline().startswith("growing")
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().endswith("stopped with ['MainThread']\n")


HALF = "caf\udce9"  # what errors="surrogateescape" makes of Latin-1


@pytest.mark.parametrize("kind", [TreeClassifier, whytree.HoeffdingClassifier])
@pytest.mark.parametrize(
    ("table", "y"),
    [
        ([["tea"], [HALF]], [0, 1]),
        (np.array([["tea"], [HALF]]), [0, 1]),
        (pd.DataFrame([[1], [2]], columns=pd.Index([HALF], dtype=object)), [0, 1]),
        ([[1], [2]], ["tea", HALF]),
        ([[1], [2]], pd.Series([0, 1], name=HALF)),
    ],
    ids=["category", "matrix of text", "column name", "class", "target name"],
)
def test_text_that_no_file_can_hold_is_refused_before_training(kind, table, y):
    with pytest.raises(DataError, match=r"caf\\udce9.* half of a surrogate pair"):
        kind().fit(table, y)


def test_such_text_is_refused_wherever_else_it_could_enter():
    tree = TreeClassifier(pruning="none").fit([["tea"], ["café ☕"]], ["a", "b"])
    for attempt in (
        lambda: tree.decide({"x0": HALF}),
        lambda: tree.decide({"x0": "tea", HALF: 1}),
        lambda: tree.predict([[HALF]]),
        lambda: whytree.HoeffdingClassifier().partial_fit([[1]], ["a"], classes=["a", HALF]),
    ):
        with pytest.raises(DataError, match="half of a surrogate pair"):
            attempt()
    for policy in (
        {"on_fallback": HALF},
        {"adverse_class": HALF},
        {"fixed_features": [HALF]},
        {"reason_codes": {"x0": {"code": "R1", "text": HALF}}},
    ):
        with pytest.raises(whytree.PolicyError):
            tree.with_policy(policy)


def test_a_random_state_gives_the_seed_and_is_left_as_it_was():
    X = np.random.default_rng(0).random((60, 3))
    y, generator = X[:, 0] + X[:, 1] > 1, np.random.RandomState(7)
    forest = whytree.ForestClassifier(n_estimators=3, random_state=generator)
    first, second = (forest.fit(X, y).predict_proba(X) for _ in range(2))
    seeded = forest.set_params(random_state=int(generator.randint(2**31 - 1))).fit(X, y)
    assert first.tolist() == second.tolist() == seeded.predict_proba(X).tolist()


def test_the_log_of_no_chance_is_minus_infinity():
    X, y = [[0], [0], [1], [1]], [0, 1, 1, 1]
    found = TreeClassifier(pruning="none").fit(X, y).predict_log_proba(X[1:3])
    assert found.tolist() == [[np.log(0.5)] * 2, [-np.inf, 0.0]]
