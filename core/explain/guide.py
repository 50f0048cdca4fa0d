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
        return _adverse_categories(feature, trend)
    low, high = ("an early", "a late") if feature.kind == "date" else ("a low", "a high")
    if math.isfinite(trend.turn):
        return f"{low} or {high} value, with the turn at {brief_text(feature.decode(trend.turn))}"
    if math.isnan(trend.turn):
        return "either direction"
    return f"{high if trend.turn < 0 else low} value"


def _adverse_categories(feature: Feature, trend: Trend) -> str:
    """Those that are worse than the average, worst first."""
    if trend.levels is None:
        return "any category"
    excess = trend.levels[: len(feature.categories)] - trend.level_of(range(feature.code_count))
    worse = [value_text(feature.categories[at]) for at in np.argsort(-excess) if excess[at] > 0]
    if more := len(worse[MOST_LISTED:]):
        worse[MOST_LISTED:] = [f"{more:,} more"]
    return joined(worse, "or") if worse else "no named category"
