"""Decision trees that explain their answers.

Names load on first use, so that the server and the command line start without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whytree.core.errors import DataError as DataError
    from whytree.core.errors import FallbackWarning as FallbackWarning
    from whytree.core.errors import ModelFileError as ModelFileError
    from whytree.core.errors import ParameterError as ParameterError
    from whytree.core.errors import PolicyError as PolicyError
    from whytree.core.errors import TieWarning as TieWarning
    from whytree.core.errors import WhytreeError as WhytreeError
    from whytree.core.errors import WhytreeWarning as WhytreeWarning
    from whytree.core.estimators.ensembles import BoostingClassifier as BoostingClassifier
    from whytree.core.estimators.ensembles import BoostingRegressor as BoostingRegressor
    from whytree.core.estimators.ensembles import ForestClassifier as ForestClassifier
    from whytree.core.estimators.ensembles import ForestRegressor as ForestRegressor
    from whytree.core.estimators.importing import import_model as import_model
    from whytree.core.estimators.loading import load as load
    from whytree.core.estimators.reporting import cutoff_table as cutoff_table
    from whytree.core.estimators.reporting import training_report as training_report
    from whytree.core.estimators.scorecards import ScorecardClassifier as ScorecardClassifier
    from whytree.core.estimators.scorecards import ScorecardRegressor as ScorecardRegressor
    from whytree.core.estimators.streaming import HoeffdingClassifier as HoeffdingClassifier
    from whytree.core.estimators.trees import TreeClassifier as TreeClassifier
    from whytree.core.estimators.trees import TreeRegressor as TreeRegressor
    from whytree.core.model.answer import Decision as Decision
    from whytree.core.model.policy import Policy as Policy
    from whytree.service.client import ApiError as ApiError
    from whytree.service.client import Client as Client
    from whytree.service.client import JobError as JobError
    from whytree.service.client import NoAnswerError as NoAnswerError

_EXPORTS = {
    "core.errors": "DataError ModelFileError ParameterError PolicyError WhytreeError"
    " FallbackWarning TieWarning WhytreeWarning",
    "core.estimators.ensembles": "BoostingClassifier BoostingRegressor"
    " ForestClassifier ForestRegressor",
    "core.estimators.importing": "import_model",
    "core.estimators.loading": "load",
    "core.estimators.reporting": "cutoff_table training_report",
    "core.estimators.scorecards": "ScorecardClassifier ScorecardRegressor",
    "core.estimators.streaming": "HoeffdingClassifier",
    "core.estimators.trees": "TreeClassifier TreeRegressor",
    "core.model.answer": "Decision",
    "core.model.policy": "Policy",
    "service.client": "ApiError Client JobError NoAnswerError",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whytree' has no attribute {name!r}")
    return getattr(import_module(f"whytree.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
