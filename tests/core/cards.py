"""Small scorecards, trained once and shared, under each kind of policy."""

from functools import cache

import numpy as np

from tests.core.ruled import with_rules
from tests.core.tables import random_table
from tests.core.trained import as_read, edge_values
from whytree.core.data.features import text_of
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.policy import Policy

CARDS = [
    (classes, policy)
    for classes in (0, 2, 3)
    for policy in ("plain", "bands", "costs", "rules")
    if classes or policy != "costs"
]


@cache
def card(classes, policy):
    """A scorecard for so many classes, and rows that probe each of its splits."""
    model, rows = _fitted(classes)
    if policy == "rules":
        return with_rules(card(classes, "bands")[0], rows[::3], 1)[:2]
    adverse = {"adverse_class": model.classes[-1]} if classes else {"adverse_direction": "high"}
    if policy == "bands":
        answers = map(model.decide, rows)
        scores = [
            a.probabilities[text_of(model.classes[-1])] if classes else a.prediction
            for a in answers
        ]
        low, high = np.quantile(sorted(set(scores)), [0.3, 0.7], method="nearest").tolist()
        bands = [{"up_to": low, "decision": "approve"}, {"up_to": high, "decision": "it's <close>"}]
        adverse["bands"] = [*bands, {"decision": "decline"}]
    if policy == "costs":
        costs = {text_of(label): {"pass": 0, "stop": 1} for label in model.classes}
        costs[text_of(model.classes[-1])] = {"pass": 2, "stop": 0}
        adverse |= {"costs": costs, "on_fallback": "ask"}
    return model.with_policy(Policy(**adverse)), rows


@cache
def _fitted(classes):
    task = "classification" if classes else "regression"
    features, target = random_table(classes, 200, task, classes=classes or 2, awkward=classes == 3)
    params = Parameters(algorithm="scorecard", pruning="none", max_splits=12)
    training = TrainingSet.from_frame(features.with_columns(target), "target", params, task=task)
    adverse = {"adverse_class": training.classes[-1]} if classes else {"adverse_direction": "high"}
    model = learn(training, params, Policy(**adverse))
    rows = [as_read(model, row) for row in features.to_dicts()]
    probes = rows[:40]
    for tree in model.trees:
        for node in tree.child_count.nonzero()[0]:
            feature = model.schema.features[tree.feature[node]]
            values = [None, *edge_values(feature, [tree.threshold[node]])]
            values += ["never seen"] if feature.kind == "category" else []
            probes += [{**row, feature.name: value} for value in values for row in rows[:3]]
    return model, probes
