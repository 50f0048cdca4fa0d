"""What applicants can be told about each feature, for the model's owner or validator to check."""

import math
from collections.abc import Container
from typing import NamedTuple, get_args

import numpy as np

from whytree.core.data.features import Feature, value_text
from whytree.core.explain.moves import is_fixed
from whytree.core.model.answer import MOST_LISTED, Direction
from whytree.core.model.conditions import brief_text, joined
from whytree.core.model.model import Model
from whytree.core.model.policy import ReasonCode
from whytree.core.model.reasons import Reasons
from whytree.core.model.trends import Trend


class FeatureGuide(NamedTuple):
    name: str
    adverse: str
    """The values that are adverse on the whole, in words."""
    codes: dict[str, ReasonCode]
    """By direction."""
    is_fixed: bool


def feature_guide(model: Model, names: Container[str] | None = None) -> list[FeatureGuide]:
    """For the features that the model uses, or those of them in `names`."""
    if model.adversity is None:
        return []
    reasons, found = Reasons(model.schema, model.adversity, model.trends), []
    for name in model.used_features:
        if names is None or name in names:
            feature = model.schema.feature(name)
            codes = {
                each: code for each in get_args(Direction) if (code := reasons.code(feature, each))
            }
            adverse = _adverse(feature, model.trends[name])
            found.append(FeatureGuide(name, adverse, codes, is_fixed(model, name)))
    return found


def _adverse(feature: Feature, trend: Trend) -> str:
    if not feature.is_ordered:
        levels = np.zeros(0) if trend.levels is None else trend.levels[: len(feature.categories)]
        if feature.is_ordinal and len(levels):  # a stated direction has no average of 0
            levels = levels - trend.level_of(range(len(levels)))
        worst = [at for at in np.argsort(-levels)[:MOST_LISTED].tolist() if levels[at] > 0]
        return (
            joined((value_text(feature.categories[at]) for at in worst), "or")
            if worst
            else "any value"
        )
    low, high = (
        ("an early date", "a late date")
        if feature.kind == "date"
        else ("a low value", "a high value")
    )
    if math.isfinite(trend.turn):
        return f"{low} or {high}, with the turn at {brief_text(feature.decode(trend.turn))}"
    return "either direction" if math.isnan(trend.turn) else high if trend.turn < 0 else low
