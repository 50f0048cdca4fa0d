"""From another library's model to a fitted estimator."""

from collections.abc import Mapping, Sequence
from typing import Any

from whytree.core.data.features import Label
from whytree.core.estimators.loading import from_model
from whytree.core.importing.reader import read_model
from whytree.core.model.policy import Policy


def import_model(
    fitted: Any,
    X: Any = None,
    *,
    target: str | None = None,
    classes: Sequence[Label] | None = None,
    policy: Policy | Mapping[str, Any] | None = None,
) -> Any:
    """An estimator that answers as a scikit-learn, LightGBM, XGBoost or PMML tree model does.

    Parameters
    ----------
    fitted
        A fitted model or pipeline, or the path of LightGBM's text, XGBoost's JSON or a PMML file.
    X
        Some rows like those that it was fitted on. They give the columns their names and types,
        and the import is refused unless it answers them as `fitted` does. None of them is kept.
    target
        The name of the column that it predicts.
    classes
        Names for its classes, in its own order. A booster's file knows them only as 0, 1 and so on.
    policy
        How its scores become decisions.
    """
    return from_model(read_model(fitted, X, target, classes).with_policy(Policy.of(policy)))
