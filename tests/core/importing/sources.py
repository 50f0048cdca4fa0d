"""A messy table, and a comparison of an import with its source at every threshold."""

import warnings

import numpy as np
import pandas as pd

import whytree

NUMBERS = ["income", "debt ratio", "change", "lines", "whole"]
TEXTS = ["job", "region"]


def table(rows=400, seed=0):
    """Gaps that matter, values on both sides of 0, neighbours in float32, and rare categories."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.lognormal(10, 1, rows),
            "debt ratio": random.random(rows).round(2),
            "change": random.integers(-2, 3, rows) * 0.1,
            "lines": random.poisson(2, rows).astype(float),
            "whole": 2.0**24 + random.integers(0, 9, rows),
            "job": random.choice(["a", "b", "c", "d", "rare"], rows, p=[0.3, 0.3, 0.2, 0.18, 0.02]),
            "region": random.choice([f"r{at}" for at in range(40)], rows),
            "grade": random.choice([10, 20, 35], rows),
            "owner": random.random(rows) < 0.5,
        }
    )
    for name in ("income", "debt ratio", "job"):
        X.loc[random.random(rows) < 0.2, name] = np.nan
    signal = (
        2 * X.income.isna()
        + 2 * X["debt ratio"].fillna(0)
        + 1.5 * X.job.isna()
        + X.job.isin(["a", "c"])
        + 2 * (X.region.str[-1] < "4")
        + 5 * X.change
        + (X.whole % 4 > 1)
        + (X.grade == 20)
        + X.owner
        + 0.3 * X.lines
        + random.normal(0, 1, rows)
    ).to_numpy()
    bands = np.digitize(signal, np.quantile(signal, [0.3, 0.7]))
    return X, {"number": signal, "two": (bands == 2).astype(int), "three": bands}


def probes(model, X):
    """For each split, a row that reaches it, with values on and beside its threshold, and none."""
    rows, names, values = [], [], []
    records = X[:60].to_dict("records")
    for tree, reaching in zip(model.trees, _reaching(model, records), strict=True):
        for node in np.flatnonzero(tree.child_count):
            feature = model.schema.features[tree.feature[node]]
            tried = [*_beside(tree.threshold[node])] or list(feature.categories[:6])
            tried += [np.nan] * (feature.has_missing and feature.kind != "boolean")
            rows += [reaching.get(node, 0)] * len(tried)
            names += [feature.name] * len(tried)
            values += tried
    probed = X.iloc[rows].reset_index(drop=True)
    for name in set(names):
        at = np.flatnonzero(np.array(names) == name)
        column = probed[name].astype(object)
        column[at] = [values[each] for each in at]
        is_number = model.schema.feature(name).kind == "number"
        probed[name] = column.astype(float if is_number else X[name].dtype)
    return pd.concat([X, probed], ignore_index=True)


def _reaching(model, records):
    found = [{} for _ in model.trees]
    for at, row in enumerate(records):
        for nodes, path in zip(found, model.paths(row), strict=True):
            nodes.update((step["node"], at) for step in path)
    return found


def _beside(threshold):
    if np.isfinite(threshold):
        for near in (threshold, np.float32(threshold)):
            yield from map(float, (near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)))


def answers(estimator, X):
    with warnings.catch_warnings(action="ignore"):
        return getattr(estimator, "predict_proba", estimator.predict)(X)


def assert_same(fitted, X, folder, tolerance=1e-12, /, **options):
    """Through the model file, as a server gets it."""
    whytree.import_model(fitted, **options).save(folder / "model.json")
    imported = whytree.load(folder / "model.json")
    named = (
        X if imported.model_.schema.named else X.set_axis(imported.model_.schema.columns, axis=1)
    )
    probed = probes(imported.model_, named)
    assert len(probed) > len(X)
    theirs = answers(fitted, probed.set_axis(X.columns, axis=1))
    np.testing.assert_allclose(answers(imported, probed), theirs, rtol=tolerance, atol=tolerance)
    for at in range(len(probed) - 1, len(X), -len(probed) // 8):
        answer = imported.decide(probed.iloc[[at]].to_dict("records")[0])
        own = list(answer.probabilities.values()) if answer.probabilities else answer.prediction
        np.testing.assert_allclose(own, theirs[at], rtol=tolerance, atol=tolerance)
    return imported
