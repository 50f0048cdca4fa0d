"""EBM and optbinning on one fold after another. It runs in the peers' own environment.

Reads a pickled list of (X, y, is held out, task) from the file named first, and writes each fold's
answers and CPU time to the one named second.
"""

import pickle
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression


def ebm(X: pd.DataFrame, y: Any, is_regression: bool) -> tuple[Any, int]:
    """With one job, since the CPU time of other processes would not be counted."""
    kind = ExplainableBoostingRegressor if is_regression else ExplainableBoostingClassifier
    pairs = 5 if is_regression or len(set(y)) == 2 else 0
    fitted = kind(outer_bags=4, interactions=pairs, n_jobs=1).fit(X, y)
    return fitted, sum(scores.size for scores in fitted.term_scores_)


def optbinning(X: pd.DataFrame, y: Any, is_regression: bool) -> tuple[Any, int] | None:
    if is_regression or len(set(y)) > 2:
        return None
    categories = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    binning = BinningProcess(list(X), categorical_variables=categories)
    fitted = Scorecard(binning, LogisticRegression(max_iter=1000)).fit(X, y)
    return fitted, int((fitted.binning_process_.summary()["n_bins"] - 1).sum())


def answers(fit: Any, columns: dict[str, list[Any]], y: Any, held_out: Any, task: str) -> Any:
    X, y, held_out = pd.DataFrame(columns), np.array(y), np.array(held_out)
    y = y if task == "regression" else np.unique(y, return_inverse=True)[1]
    X = X.astype({name: object for name in X if not pd.api.types.is_numeric_dtype(X[name])})
    start = time.process_time()
    if (found := fit(X[~held_out], y[~held_out], task == "regression")) is None:
        return None
    seconds, (fitted, size) = time.process_time() - start, found
    predict = fitted.predict if task == "regression" else fitted.predict_proba
    return predict(X[held_out]).tolist(), size, seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folds = pickle.loads(Path(sys.argv[1]).read_bytes())
    peers = {"EBM": ebm, "optbinning": optbinning}
    found = {name: [answers(fit, *fold) for fold in folds] for name, fit in peers.items()}
    Path(sys.argv[2]).write_bytes(pickle.dumps(found))
