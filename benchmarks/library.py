"""Single trees through the public estimators, input conversion included."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import skl2onnx
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks import tables
from benchmarks.measure import at_most, best_time, duration, faster, heading, line
from whytree import TreeClassifier, TreeRegressor

OTHER_TABLES = {
    "regression": tables.regression,
    "10 classes": partial(tables.numeric, classes=10),
    "200 columns": partial(tables.numeric, columns=200),
}

RPART = """
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors=TRUE, na.strings="")
cat(min(replicate(5, system.time(rpart::rpart(income ~ ., d, cp=0, xval=5))[["elapsed"]])))
"""

PEAK_MEMORY = """
import re, sys, numpy as np, whytree
def megabytes(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
X, y = np.load(sys.argv[1]), np.load(sys.argv[2])
tree = whytree.TreeClassifier(pruning=sys.argv[3]).fit(X[:5000], y[:5000])
open("/proc/self/clear_refs", "w").write("5")
before = megabytes("VmRSS")
tree.fit(X, y)
print(megabytes("VmHWM") - before)
"""

FIRST_FIT = """
import time, numpy as np, whytree
tree, X, start = whytree.TreeClassifier(), np.random.rand(5000, 3), time.perf_counter()
tree.fit(X, X[:, 0] > 0.5).predict_proba(X)
print(time.perf_counter() - start)
"""


def run(quick: bool) -> None:
    large = 200_000 if quick else 1_000_000
    heading("Growing one tree")
    TreeClassifier().fit(*tables.numeric(5000))
    small_time = against_both("depth 8, 100k x 20", *tables.numeric(100_000), 25)
    large_time = against_both(f"depth 8, {large:,} x 20", *tables.numeric(large), 50)
    times, factor = (duration(large_time), duration(small_time)), large // 100_000
    at_most(f"{factor} times the rows", *times, large_time / small_time, 1.3 * factor)
    against_both(f"depth 8, {large:,} skewed and few-valued", *tables.skewed(large), 30)
    against_scikit_learn(f"full depth, {large:,} x 20", *tables.numeric(large), None, 15)
    frame, codes, y = tables.categorical(100_000)
    for depth in (8,) if quick else (8, None):
        shape = f"depth {depth}" if depth else "full depth"
        for name, make in OTHER_TABLES.items():
            against_scikit_learn(f"{shape}, 100k, {name}", *make(100_000), depth, 10)
        against_scikit_learn(f"{shape}, 100k, categories and gaps", codes, y, depth, 10, frame)
        against_scikit_learn(f"{shape}, 1,000 x 20", *tables.numeric(1000), depth, 2)
    tuned_on_adult()
    heading("Predicting")
    predicting(large)
    heading("Memory and compiling")
    resources(large)


def against_scikit_learn(
    work: str, X: Any, y: Any, depth: int | None, target: float | None, frame: Any = None
) -> float:
    is_regression = y.dtype.kind == "f"
    ours = (TreeRegressor if is_regression else TreeClassifier)(pruning="none", max_depth=depth)
    theirs = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(max_depth=depth)
    took = best_time(partial(ours.fit, X if frame is None else frame, y))
    faster(work, took, "scikit-learn", best_time(partial(theirs.fit, X, y)), target)
    return took


def against_both(work: str, X: Any, y: Any, target: float) -> float:
    took = against_scikit_learn(work, X, y, 8, target)
    params = {"objective": "binary", "max_depth": 8, "num_leaves": 256, "verbose": -1}
    theirs = best_time(lambda: lightgbm.train(params, lightgbm.Dataset(X, y), 1))
    faster("", took, "one LightGBM tree", theirs, 2)
    return took


def tuned_on_adult() -> None:
    if "adult" not in (public := tables.public_tables()):
        return
    X, y, _ = public["adult"]
    work, took = "default tuned tree on adult", best_time(partial(TreeClassifier().fit, X, y))
    if shutil.which("Rscript"):
        command = ["Rscript", "-e", RPART, str(tables.REFERENCE / "adult.csv.gz")]
        faster(work, took, "rpart", float(subprocess.check_output(command)), 8)
        return
    one_hot = X.to_dummies([name for name in X.columns if not X[name].dtype.is_numeric()])
    grid = {"ccp_alpha": np.geomspace(1e-5, 1e-2, 20)}
    search = GridSearchCV(DecisionTreeClassifier(), grid, n_jobs=-1)
    faster(
        work, took, "20 alphas x 5 folds", best_time(partial(search.fit, one_hot.to_numpy(), y)), 90
    )


def predicting(rows: int) -> None:
    X, y = tables.numeric(rows)
    ours = TreeClassifier(pruning="none", max_depth=8).fit(X[:100_000], y[:100_000])
    theirs = DecisionTreeClassifier(max_depth=8).fit(X[:100_000], y[:100_000])
    narrow = X.astype(np.float32)
    graph = skl2onnx.to_onnx(theirs, narrow[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    took = best_time(partial(ours.predict_proba, X))
    onnx_time = best_time(partial(session.run, ["probabilities"], {"X": narrow}))
    faster(f"probabilities for {rows:,} rows", took, "ONNX Runtime (given float32)", onnx_time, 1.5)

    some = X[:2000]
    named = [{f"x{at}": value for at, value in enumerate(row)} for row in some.tolist()]
    took = best_time(lambda: sum(len(ours.decide(row).path) for row in named))
    both = best_time(
        lambda: [(theirs.predict_proba(x), theirs.decision_path(x)) for x in some[:, None]]
    )
    faster("one row with its path", took / len(some), "scikit-learn", both / len(some), 15)


def resources(rows: int) -> None:
    X, y = tables.numeric(rows)
    size = X.nbytes / 2**20
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/X", X)
        np.save(f"{folder}/y", y)
        for name, pruning, target in (("default tree", "auto", 1), ("full depth", "none", 2)):
            peak = measured_apart(PEAK_MEMORY, f"{folder}/X.npy", f"{folder}/y.npy", pruning)
            shown = f"{peak:.0f} MiB", f"input {size:.0f} MiB"
            at_most(f"peak memory, {name}", *shown, peak / size, target)
        for work in ("first fit on a machine", "first fit in a later process"):
            line(work, duration(measured_apart(FIRST_FIT, NUMBA_CACHE_DIR=folder)))


def measured_apart(program: str, *arguments: str, **variables: str) -> float:
    """The number that a program prints, in a process of its own."""
    command, environment = [sys.executable, "-c", program, *arguments], os.environ | variables
    return float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))
