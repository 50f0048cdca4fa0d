"""Decision trees that explain their answers.

Names load on first use, so that the server and the command line start without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whytree.core.errors import (
        DataError,
        FallbackWarning,
        ModelFileError,
        ParameterError,
        PolicyError,
        TieWarning,
        WhytreeError,
        WhytreeWarning,
    )
    from whytree.core.estimators.ensembles import (
        BoostingClassifier,
        BoostingRegressor,
        ForestClassifier,
        ForestRegressor,
    )
    from whytree.core.estimators.loading import load
    from whytree.core.estimators.reporting import training_report
    from whytree.core.estimators.streaming import HoeffdingClassifier
    from whytree.core.estimators.trees import TreeClassifier, TreeRegressor
    from whytree.core.model.answer import Decision
    from whytree.core.model.policy import Policy
    from whytree.service.client import ApiError, Client, JobError, NoAnswerError

__all__ = [
    "ApiError",
    "BoostingClassifier",
    "BoostingRegressor",
    "Client",
    "DataError",
    "Decision",
    "FallbackWarning",
    "ForestClassifier",
    "ForestRegressor",
    "HoeffdingClassifier",
    "JobError",
    "ModelFileError",
    "NoAnswerError",
    "ParameterError",
    "Policy",
    "PolicyError",
    "TieWarning",
    "TreeClassifier",
    "TreeRegressor",
    "WhytreeError",
    "WhytreeWarning",
    "load",
    "training_report",
]

_HOMES = {
    "core.model.answer": ("Decision",),
    "core.estimators.ensembles": (
        *("BoostingClassifier", "BoostingRegressor"),
        *("ForestClassifier", "ForestRegressor"),
    ),
    "core.estimators.reporting": ("training_report",),
    "core.estimators.streaming": ("HoeffdingClassifier",),
    "core.estimators.trees": ("TreeClassifier", "TreeRegressor"),
    "core.estimators.loading": ("load",),
    "core.model.policy": ("Policy",),
    "service.client": ("ApiError", "Client", "JobError", "NoAnswerError"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'whytree' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), "core.errors")
    return getattr(import_module(f"whytree.{home}"), name)


def __dir__() -> list[str]:
    return __all__
