"""Forests and boosting on the tables that people bring, from a pandas frame, beside their peers."""

import statistics
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.metrics import r2_score, roc_auc_score

import whytree
from benchmarks import tables
from benchmarks.measure import at_least, best_time, duration, heading, line


class Table(NamedTuple):
    frame: pd.DataFrame
    """Text columns have the type `category`, which LightGBM needs."""
    target: Any
    is_regression: bool

    @property
    def codes(self) -> pd.DataFrame:
        """For scikit-learn, whose time does not include this conversion."""
        text = self.frame.select_dtypes("category")
        return self.frame.assign(**{name: text[name].cat.codes for name in text})


class Race(NamedTuple):
    kind: str
    peer: str
    ours: Callable[[bool], Any]
    theirs: Callable[[bool], Any]
    reads_codes: bool
    fit_targets: tuple[float, float]
    """On each table, and in the geometric mean."""


def named(module: Any, stem: str, is_regression: bool, **params: Any) -> Any:
    return getattr(module, stem + ("Regressor" if is_regression else "Classifier"))(**params)


FOREST = Race(
    "forest",
    "scikit-learn",
    partial(named, whytree, "Forest", min_samples_leaf=5),
    partial(named, ensemble, "RandomForest", min_samples_leaf=5, n_jobs=-1, random_state=0),
    True,
    (3, 5),
)
BOOSTING = Race(
    "boosting",
    "LightGBM",
    partial(named, whytree, "Boosting", early_stopping=False),
    partial(named, lightgbm, "LGBM", verbose=-1),
    False,
    (1, 1.5),
)
PREDICT_TARGETS = 1, 2


def real_tables() -> dict[str, Table]:
    found = tables.public_tables() | {"2,900 x 73, mixed": (*tables.wide_mixed(), "regression")}
    return {
        name: Table(as_pandas(frame), target, task == "regression")
        for name, (frame, target, task) in found.items()
    }


def as_pandas(frame: Any) -> pd.DataFrame:
    frame = frame.to_pandas()
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def run(quick: bool) -> None:
    warnings.simplefilter("ignore", whytree.WhytreeWarning)
    every = real_tables()
    for race in (BOOSTING, FOREST):
        print(f"\n## {race.kind.capitalize()} on real tables, against {race.peer}\n")
        print("| Table | Fit | Ratio | Predict | Ratio | AUC or R², and the peer's |")
        print("|---|---|---|---|---|---|")
        ratios = [
            compare(race, name, table, 0.3 if quick else 1.0) for name, table in every.items()
        ]
        fit, predict = map(statistics.geometric_mean, zip(*ratios, strict=True))
        fit, predict = judged(fit, race.fit_targets[1]), judged(predict, PREDICT_TARGETS[1])
        print(f"| geometric mean | | {fit} | | {predict} | |")

    heading("Single answers and frames")
    if "adult" in every:
        contributions(every["adult"])
    wide = every["2,900 x 73, mixed"]
    tree = whytree.TreeRegressor().fit(wide.frame, wide.target)
    as_text = wide.frame.astype(dict.fromkeys(wide.frame.select_dtypes("category"), "str"))
    for kind, frame in (("categories", wide.frame), ("text", as_text)):
        took = best_time(partial(tree.predict, frame))
        line(f"a tree's predict, 2,900 x 73 with {kind}", duration(took))


def compare(race: Race, name: str, table: Table, budget: float) -> tuple[float, float]:
    """Both fit on four fifths of the rows, are scored on the rest, and then predict all."""
    is_held = np.random.default_rng(0).random(len(table.frame)) < 0.2
    fits, predicts, scores = [], [], []
    frames = table.frame, table.codes if race.reads_codes else table.frame
    for make, frame in zip((race.ours, race.theirs), frames, strict=True):
        model = make(table.is_regression)
        fit = partial(model.fit, frame[~is_held], table.target[~is_held])
        fits.append(best_time(fit, budget))
        predict = model.predict if table.is_regression else model.predict_proba
        scores.append(quality(model, table.target[is_held], predict(frame[is_held])))
        predicts.append(best_time(partial(predict, frame), budget / 2))
    ratios = fits[1] / fits[0], predicts[1] / predicts[0]
    cells = (
        duration(fits[0]),
        judged(ratios[0], race.fit_targets[0]),
        duration(predicts[0]),
        judged(ratios[1], PREDICT_TARGETS[0]),
        "{:.3f}, {:.3f}".format(*scores),
    )
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return ratios


def quality(model: Any, actual: Any, predicted: Any) -> float:
    if predicted.ndim == 1:
        return r2_score(actual, predicted)
    held = [(at, label) for at, label in enumerate(model.classes_) if label in actual]
    return statistics.mean(roc_auc_score(actual == label, predicted[:, at]) for at, label in held)


def judged(ratio: float, target: float) -> str:
    return f"{ratio:.3g}x" + ("" if ratio >= target else f" MISSED {target:g}x")


def contributions(table: Table) -> None:
    import shap

    ours = FOREST.ours(False).fit(table.frame, table.target)
    explainer = shap.TreeExplainer(FOREST.theirs(False).fit(table.codes, table.target))
    rows, codes = table.frame[:10].to_dict("records"), table.codes[:10].to_numpy()
    took = best_time(lambda: list(map(ours.decide, rows))) / len(rows)
    theirs = best_time(lambda: [explainer.shap_values(row[None]) for row in codes]) / len(rows)
    work = "one forest answer with its contributions, on adult"
    at_least(work, duration(took), f"shap {duration(theirs)}", theirs / took, 3)
