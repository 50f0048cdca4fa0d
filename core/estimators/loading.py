"""From a model, or its file, back to a fitted estimator."""

import os
from inspect import signature
from pathlib import Path
from typing import Any

from whytree.core.estimators import ensembles, scorecards, streaming, trees
from whytree.core.estimators.base import ModelEstimator
from whytree.core.model import artifact
from whytree.core.model.model import Model

_CLASSIFIER_AND_REGRESSOR: dict[str, tuple[type[ModelEstimator], type[ModelEstimator]]] = {
    "tree": (trees.TreeClassifier, trees.TreeRegressor),
    "scorecard": (scorecards.ScorecardClassifier, scorecards.ScorecardRegressor),
    "forest": (ensembles.ForestClassifier, ensembles.ForestRegressor),
    "boosting": (ensembles.BoostingClassifier, ensembles.BoostingRegressor),
}


def from_model(model: Model) -> Any:
    """A fitted estimator of the kind that made the model."""
    family = model.learned.kind
    kind = _CLASSIFIER_AND_REGRESSOR[family][model.classes is None]
    if model.classes and model.params.get("algorithm") == "hoeffding":
        kind = streaming.HoeffdingClassifier
    known = {
        name: model.params[name] for name in signature(kind).parameters if name in model.params
    }
    estimator = kind(**known, policy=model.policy)
    estimator.model_ = model
    return estimator


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. It is checked as data, and nothing in it is run."""
    return from_model(artifact.loads(Path(path).read_bytes()))
