"""The parameters of training, defined once for the estimators and for training jobs."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationError,
    model_validator,
)

from whytree.core.data.features import is_missing, quoted, text_of
from whytree.core.data.formulas import invalid_formula, parse
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import ParameterError, invalid_parameter
from whytree.core.model.fixed_splits import FixedSplits
from whytree.core.model.kinds import kind_of
from whytree.core.model.monotone import EXAMPLE, Monotone
from whytree.core.model.scorecard import MOST_SPLITS

Algorithm = Literal["cart", "id3", "c4.5", "scorecard", "forest", "boosting"]
ALGORITHMS: tuple[Algorithm, ...] = get_args(Algorithm)
Criterion = Literal["gini", "entropy", "gain_ratio", "squared_error"]
Pruning = Literal["cv", "cv_1se", "error", "none"]

Whole = Annotated[int, Field(strict=True, le=2**31 - 1)]
Amount = Annotated[float, Field(strict=True, ge=0)]
Share = Annotated[float, Field(strict=True, gt=0, lt=1)]
Margin = Annotated[float, Field(strict=True, gt=0)]
RANGE_MARGIN = 10.0
CARD_SPLITS, CARD_DEPTH = 31, 3


def _checked_order(ordered: dict[str, tuple[Any, ...]]) -> dict[str, tuple[Any, ...]]:
    for name, levels in ordered.items():
        if not levels or any(map(is_missing, levels)):
            message = f"ordered must list the levels of {quoted(name)}, and none may be blank."
            raise invalid_parameter(message, "ordered")
        for level, uses in Counter(map(text_of, levels)).items():
            if uses > 1:
                message = f"ordered lists {quoted(level)} {uses} times for {quoted(name)}."
                raise invalid_parameter(message, "ordered")
    return ordered


Order = Annotated[
    dict[str, tuple[str | StrictInt | StrictFloat, ...]], AfterValidator(_checked_order)
]


def _checked_formulas(derive: dict[str, str]) -> dict[str, str]:
    for name, text in derive.items():
        if not (0 < len(name) <= 100 and name.isprintable() and name == name.strip()):
            raise invalid_formula(name, "needs a name of 1 to 100 printable characters.")
        parse(name, text)
    return dict(sorted(derive.items()))  # so that their order changes no model


Formulas = Annotated[dict[str, str], Field(max_length=100), AfterValidator(_checked_formulas)]

_TREE = ("pruning", "ccp_alpha", "shrinkage", "cv", "confidence", "fixed_splits")
_IMPURITY = ("criterion", "min_weight_fraction_leaf", "min_impurity_decrease")


class _Traits(NamedTuple):
    options: tuple[str, ...]
    """Its parameters, besides those that every algorithm takes."""
    criteria: tuple[Criterion, ...]
    """For classes. The first is the default."""
    pruning: Pruning = "none"
    needs_classes: bool = False


# Kept apart from `learner.LEARNERS`, so that the API checks parameters without importing numba.
_TRAITS = {
    "cart": _Traits((*_TREE, *_IMPURITY, "monotone"), ("gini", "entropy"), "cv"),
    "id3": _Traits((*_TREE, *_IMPURITY), ("entropy", "gini"), needs_classes=True),
    "c4.5": _Traits((*_TREE, *_IMPURITY), ("gain_ratio",), "error", needs_classes=True),
    "scorecard": _Traits(("max_splits", "scale", "pruning", "monotone"), ("squared_error",), "cv"),
    "forest": _Traits(
        (*_IMPURITY, "n_estimators", "max_features", "monotone"), ("gini", "entropy")
    ),
    "boosting": _Traits(
        ("n_estimators", "learning_rate", "early_stopping", "monotone"), ("squared_error",)
    ),
}
_ONLY_FOR = {
    option: tuple(name for name in _TRAITS if option in _TRAITS[name].options)
    for traits in _TRAITS.values()
    for option in traits.options
}
ENSEMBLES = _ONLY_FOR["n_estimators"]


class CheckedParameters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Validate, with an error that names the parameter."""
        try:
            return cls(**given)
        except ValidationError as error:
            raise _explained(error) from None


class PointsScale(CheckedParameters):
    """A total of `points` means odds of `odds` to 1, and `to_double` more points double them."""

    points: Annotated[int, Field(strict=True, ge=-(10**6), le=10**6)] = 600
    odds: Annotated[Amount, Field(ge=1e-6, le=1e6)] = 50.0
    to_double: Annotated[int, Field(strict=True, ge=1, le=10**4)] = 20


class Parameters(CheckedParameters):
    """How a tree is grown and pruned. Limits mean what they mean in scikit-learn."""

    algorithm: Algorithm = "cart"
    criterion: Criterion | None = Field(None, description="The default follows the algorithm.")
    pruning: Literal["auto"] | Pruning = Field(
        "auto", description="auto is cv for CART and scorecards, error for C4.5 and none for ID3."
    )
    ccp_alpha: Amount | None = Field(None, description="Prune at this alpha, in place of cv.")
    shrinkage: Literal["auto"] | Amount = Field(
        "auto", description="auto is tuned when cross-validating, and otherwise 0."
    )
    max_depth: Annotated[Whole, Field(ge=1)] | None = None
    max_leaf_nodes: Annotated[Whole, Field(ge=2)] | None = None
    min_samples_split: Annotated[Whole, Field(ge=2)] | Annotated[Amount, Field(gt=0, le=1)] = 2
    min_samples_leaf: Annotated[Whole, Field(ge=1)] | Share | None = Field(
        None, description="A count or a share of the rows. The default follows the method."
    )
    min_weight_fraction_leaf: Annotated[Amount, Field(le=0.5)] = 0.0
    min_impurity_decrease: Amount = 0.0
    class_weight: Literal["balanced"] | dict[str, Amount] | None = None
    cv: Annotated[Whole, Field(ge=2, le=100)] = Field(5, description="The number of folds.")
    categorical_features: tuple[str | Whole, ...] | None = Field(
        None, description="Names or positions of columns to treat as categories."
    )
    keep_features: tuple[str, ...] | None = Field(
        None, description="Names of columns to use although they look like ids."
    )
    ignore: tuple[str, ...] | None = Field(
        None, description="Names of columns that are no features. Formulas and rules may read them."
    )
    ordered: Order | None = Field(
        None, description="For columns of ordered categories: their levels, lowest first."
    )
    derive: Formulas | None = Field(
        None, description="Features to compute from the inputs: a formula for each new name."
    )
    fixed_splits: FixedSplits | None = Field(
        None, description="The top of the tree, as edits left it. The rest is learned below it."
    )
    monotone: Monotone | None = Field(
        None, description="Features that may only raise, or only lower, the score."
    )
    range_margin: Margin | None = Field(
        RANGE_MARGIN,
        description="How far beyond training a value may be, in multiples of its column's scale, "
        "before the row is a fallback. Null is no limit.",
    )
    confidence: Annotated[Share, Field(le=0.5)] = Field(
        0.25, description="For error-based pruning. Lower prunes harder."
    )
    n_estimators: Annotated[Whole, Field(ge=1, le=10_000)] = Field(
        100, description="A forest's trees, or boosting's rounds."
    )
    max_features: (
        Literal["sqrt", "log2"]
        | Annotated[Whole, Field(ge=1)]
        | Annotated[Amount, Field(gt=0, le=1)]
        | None
    ) = Field(None, description="How many features each node of a forest searches.")
    max_splits: Annotated[Whole, Field(ge=1, le=MOST_SPLITS)] = Field(
        CARD_SPLITS, description="The most splits of a scorecard, in all its trees together."
    )
    scale: PointsScale | None = Field(None, description="What a scorecard's points mean.")
    learning_rate: Annotated[Amount, Field(gt=0, le=1)] = 0.1
    early_stopping: Literal["auto"] | StrictBool = Field(
        "auto", description="auto stops boosting early on tables of over 10,000 rows."
    )
    random_state: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = 0
    n_jobs: Annotated[Whole, Field(ge=-1024, le=1024)] | None = Field(
        None, description="Threads. The default is all cores; it never changes the result."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in self._unused():
            if getattr(self, name) != type(self).model_fields[name].default:
                message = f"{name} is for {' or '.join(_ONLY_FOR[name])}, not for {self.algorithm}."
                raise invalid_parameter(message, name)
        allowed = _TRAITS[self.algorithm].criteria
        if self.criterion not in (None, "squared_error", *allowed):
            message = f"{self.algorithm} takes a criterion from {allowed}, not {self.criterion!r}."
            raise invalid_parameter(message, "criterion")
        if self.algorithm == "scorecard":
            self._check_scorecard()
        if self.n_jobs == 0:
            raise invalid_parameter("n_jobs cannot be 0. Leave it out to use all cores.", "n_jobs")
        return self

    def _check_scorecard(self) -> None:
        for name in ("max_leaf_nodes", "min_samples_split"):
            if getattr(self, name) != type(self).model_fields[name].default:
                message = f"{name} is not for a scorecard. Use max_splits or min_samples_leaf."
                raise invalid_parameter(message, name)
        if self.pruning == "error":
            message = "A scorecard's pruning is auto, cv, cv_1se or none; got 'error'."
            raise invalid_parameter(message, "pruning")

    def _unused(self) -> list[str]:
        return [name for name, users in _ONLY_FOR.items() if self.algorithm not in users]

    @property
    def is_ensemble(self) -> bool:
        return self.algorithm in ENSEMBLES

    @property
    def pruning_method(self) -> Pruning:
        method = _TRAITS[self.algorithm].pruning if self.pruning == "auto" else self.pruning
        return "none" if self.ccp_alpha is not None and self.pruning != "error" else method

    @property
    def is_tuned(self) -> bool:
        return self.pruning_method in ("cv", "cv_1se")

    @property
    def pools_rare_values(self) -> bool:
        return self.is_tuned if self.algorithm == "cart" else kind_of(self.algorithm) != "tree"

    def criterion_for(self, regression: bool) -> Criterion:
        """The criterion in force, once the parameters are known to suit the task."""
        if not regression:
            if self.criterion == "squared_error":
                raise invalid_parameter(
                    "squared_error is for a regression, not for classes.", "criterion"
                )
            return self.criterion or _TRAITS[self.algorithm].criteria[0]
        unsuited = {
            "algorithm": _TRAITS[self.algorithm].needs_classes,
            "criterion": self.criterion not in (None, "squared_error"),
            "pruning": self.pruning == "error",
            "class_weight": self.class_weight is not None,
            "scale": self.scale is not None,
        }
        for name, is_unsuited in unsuited.items():
            if is_unsuited:
                message = f"{name}={getattr(self, name)!r} needs classes, not a regression."
                raise invalid_parameter(message, name)
        return "squared_error"

    def recorded(self, schema: Schema) -> dict[str, Any]:
        """What a model keeps of its parameters: all that can change it.

        `ordered` is as the schema has it, so that training again keeps an order from a data frame.
        """
        unset = [name for name in ("fixed_splits", "monotone", "ignore") if not getattr(self, name)]
        kept = self.model_dump(mode="json", exclude={"n_jobs", *self._unused(), *unset})
        return kept | {"ordered": recorded_order(schema)}


def recorded_order(schema: Schema) -> dict[str, list[Any]] | None:
    ordered = [f for f in schema.features if f.is_ordinal and f.kind == "category"]
    return {f.name: list(f.categories) for f in ordered} or None


def _explained(error: ValidationError) -> ParameterError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), ParameterError):
        return cause
    name = str(first["loc"][0])
    if name == "monotone" and len(first["loc"]) + (first["type"] == "model_type") > 1:
        part = f"{first['loc'][1]} as " if len(first["loc"]) > 1 else ""
        message = f"monotone is written as {EXAMPLE}; got {part}{quoted(first['input'])}."
        return invalid_parameter(message, name)
    if first["type"] == "extra_forbidden":
        hint = suggestion(name, Parameters.model_fields)
        return invalid_parameter(f"{name!r} is not a parameter.{hint}", name)
    rules = dict.fromkeys(item["msg"] for item in error.errors() if item["loc"][0] == name)
    wanted = ", or ".join(rule.removeprefix("Input should be ") for rule in rules)
    return invalid_parameter(f"{name} should be {wanted}; got {quoted(first['input'])}.", name)
