"""Small models of every algorithm, trained once and shared, and rows that probe their edges."""

import math
from datetime import datetime, timedelta
from functools import cache
from random import Random

from tests.core.tables import random_table
from whytree.core.data.features import text_of
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.policy import Policy

KINDS = ("cart", "id3", "c4.5", "regression")


@cache
def trained(kind, seed, columns=None, rows=120):
    """A model and its training rows. The seed picks the names, the classes and the policy."""
    task = "regression" if kind == "regression" else "classification"
    features, target = random_table(seed, rows, task, classes=2 + seed % 2, awkward=seed % 2 == 1)
    features = features[:, list(columns)] if columns else features
    params = Parameters(
        algorithm="cart" if kind == "regression" else kind,
        pruning="error" if kind == "c4.5" and seed % 4 == 3 else "none",
        shrinkage=5.0 * (seed % 2),
        min_samples_leaf=3 if kind == "regression" else None,
    )
    training = TrainingSet.from_frame(features.with_columns(target), "target", params, task=task)
    model = learn(training, params)
    return model.with_policy(_policy(model, target, seed)), features.to_dicts()


def as_read(model, row):
    """The row's values as the model understands them, by feature."""
    return dict(zip(model.schema.positions, model.read(row), strict=True))


def probes(model, rows):
    """Rows that reach each split with each value that could go wrong there, and rows with gaps."""
    tree, features = model.tree, model.schema.features
    rows = [as_read(model, row) for row in rows]
    visitors = {step.node: row for row in rows for step in model.decide(row).path}
    probing = []
    for node in range(len(tree)):
        if tree.child_count[node]:
            feature = features[tree.feature[node]]
            values = [None, *edge_values(feature, [tree.threshold[node]])]
            values += ["never seen", "  "] if feature.kind == "category" else []
            probing += [{**visitors.get(node, rows[0]), feature.name: value} for value in values]
    random = Random(0)
    gaps = [{name: row[name] if random.random() < 0.6 else None for name in row} for row in rows]
    return probing + gaps[:40]


def edge_values(feature, thresholds):
    """Every category, or the values at, just below and just above each threshold."""
    if not feature.is_ordered:
        return list(feature.categories)
    ats = [feature.decode(code if math.isfinite(code) else feature.high) for code in thresholds]
    if feature.kind == "number":
        return [math.nextafter(at, to) for at in ats for to in (-math.inf, at, math.inf)]
    tick = timedelta(microseconds=1) if feature.has_time else timedelta(days=1)
    return [feature.clean(datetime.fromisoformat(at) + n * tick) for at in ats for n in (-1, 0, 1)]


def _policy(model, target, seed):
    if seed % 3 == 0:
        return None
    limits = (0.25, 0.5) if model.classes else (target.quantile(0.3), target.quantile(0.7))
    bands = [
        {"up_to": limits[0], "decision": "approve"},
        {"up_to": limits[1], "decision": "it's <close>"},
        {"decision": "decline"},
    ]
    if model.classes is None:
        return Policy(bands=bands, adverse_direction="high")
    if seed % 3 == 1:
        return Policy(bands=bands, adverse_class=model.classes[-1])
    costs = {text_of(label): {"pass": 0, "stop": 1} for label in model.classes}
    costs[text_of(model.classes[-1])] = {"pass": 3, "stop": 0}
    return Policy(costs=costs, adverse_class=model.classes[-1], on_fallback="ask")
