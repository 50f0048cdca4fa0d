"""The parameters of a Hoeffding tree."""

import math
from typing import Annotated, Any

from pydantic import Field

from whytree.core.data.schema import Schema
from whytree.core.kernels.hoeffding.grower import TOLERATED_RISE
from whytree.core.kernels.hoeffding.state import Settings
from whytree.core.learn.parameters import (
    Amount,
    CheckedParameters,
    Margin,
    Order,
    Whole,
    recorded_order,
)

_FALSE_ALARMS = 1e-7


class StreamParameters(CheckedParameters):
    grace_period: Annotated[Whole, Field(ge=2)]
    delta: Annotated[Amount, Field(gt=0, lt=1)]
    tau: Amount
    max_depth: Annotated[Whole, Field(ge=1)] | None
    max_leaf_nodes: Annotated[int, Field(strict=True, ge=2, le=2**20)]
    min_samples_leaf: Annotated[Whole, Field(ge=1)]
    max_categories: Annotated[int, Field(strict=True, ge=2, le=2**16)]
    max_bytes: Annotated[int, Field(strict=True, ge=2**20, le=2**40)]
    shrinkage: Amount
    adaptive: Annotated[bool, Field(strict=True)]
    categorical_features: tuple[str | Whole, ...] | None
    ordered: Order | None
    range_margin: Margin | None

    def recorded(self, schema: Schema) -> dict[str, Any]:
        kept = {"algorithm": "hoeffding", **self.model_dump(mode="json")}
        return kept | {"ordered": recorded_order(schema)}

    def settings(self) -> Settings:
        # By Hoeffding's lemma, a steady rate of mistakes runs up an excess of h with probability
        # at most exp(-8 * TOLERATED_RISE * h).
        drift_at = -math.log(_FALSE_ALARMS) / (8 * TOLERATED_RISE)
        return Settings(
            grace_period=self.grace_period,
            surprisal=-math.log(self.delta),
            tau=float(self.tau),
            max_depth=self.max_depth or self.max_leaf_nodes,
            min_leaf_rows=self.min_samples_leaf,
            drift_at=drift_at if self.adaptive else math.inf,
        )
