"""Decision trees that explain their answers.

Names load on first use, so that the server and the command line start without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whytree.core.answer import Decision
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
    from whytree.core.estimators.reporting import training_report
    from whytree.core.estimators.trees import TreeClassifier, TreeRegressor, load
    from whytree.core.policy import Policy

__all__ = [
    "DataError",
    "Decision",
    "FallbackWarning",
    "ModelFileError",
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

# The lightest come first.
_HOMES = ("errors", "answer", "policy", "estimators.trees", "estimators.reporting")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if found := getattr(import_module(f"whytree.core.{home}"), name, None):
                return found
    raise AttributeError(f"module 'whytree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
