"""Forests and boosting: speed at equal AUC, and quality on the public tables."""

from functools import partial
from typing import Any

import lightgbm
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks import quality, tables
from benchmarks.measure import at_least, best_time, duration, heading, line
from whytree import BoostingClassifier, BoostingRegressor, ForestClassifier, ForestRegressor

HELD_OUT = 50_000


def run(quick: bool) -> None:
    heading("Forests and boosting")
    rows = 20_000 if quick else 100_000
    ours = ForestClassifier(min_samples_leaf=5)
    theirs = ensemble.RandomForestClassifier(min_samples_leaf=5, n_jobs=-1, random_state=0)
    race("forest", tables.numeric, rows, ours, "scikit-learn", theirs, 5)
    race("forest", tables.skewed, rows, ours, "scikit-learn", theirs, 5)
    ours, theirs = BoostingClassifier(early_stopping=False), lightgbm.LGBMClassifier(verbose=-1)
    race("boosting", tables.numeric, 10 * rows, ours, "LightGBM", theirs, 1)
    race("boosting", tables.skewed, 5 * rows, ours, "LightGBM", theirs, 1.5)
    if not quick and (public := tables.public_tables()):
        quality.table_heading("Quality of forests and boosting")
        for name, makers in MAKERS.items():
            found = [quality.cross_validate(makers, *table) for table in public.values()]
            quality.show(name, quality.summarise(found))


def race(kind: str, make: Any, rows: int, ours: Any, peer: str, theirs: Any, target: float) -> None:
    X, y = make(rows + HELD_OUT)
    ours.fit(X[:5000], y[:5000])
    models, work = (ours, theirs), f"{kind}, {rows:,} x 20, {make.__name__}"
    times = [best_time(partial(model.fit, X[:rows], y[:rows]), 8) for model in models]
    aucs = [roc_auc_score(y[rows:], model.predict_proba(X[rows:])[:, 1]) for model in models]
    shown = [f"{duration(took)}, AUC {auc:.4f}" for took, auc in zip(times, aucs, strict=True)]
    at_least(work, shown[0], f"{peer} {shown[1]}", times[1] / times[0], target)
    row = {f"x{at}": value for at, value in enumerate(X[-1].tolist())}
    line("one row with its contributions", duration(best_time(partial(ours.decide, row))))


def text_columns(frame: Any) -> list[str]:
    return [name for name in frame.columns if not frame[name].dtype.is_numeric()]


def their_forest(kind: Any) -> Any:
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((one_hot, text_columns), remainder="passthrough")
    return make_pipeline(encoder, kind(n_jobs=-1, random_state=0))


def their_boosting(kind: Any) -> Any:
    """On the categories natively, as whytree is."""

    class OnText(kind):
        def fit(self, X: Any, y: Any) -> Any:
            self.set_params(categorical_features=text_columns(X) or None)
            return super().fit(X, y)

    return OnText(random_state=0)


MAKERS = {
    "whytree forest": quality.Makers(ForestClassifier, ForestRegressor),
    "scikit-learn forest": quality.Makers(
        partial(their_forest, ensemble.RandomForestClassifier),
        partial(their_forest, ensemble.RandomForestRegressor),
    ),
    "whytree boosting": quality.Makers(BoostingClassifier, BoostingRegressor),
    "scikit-learn histogram boosting": quality.Makers(
        partial(their_boosting, ensemble.HistGradientBoostingClassifier),
        partial(their_boosting, ensemble.HistGradientBoostingRegressor),
    ),
}
