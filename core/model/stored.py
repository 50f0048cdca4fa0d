"""The types of the model file. They are apart from the runtime classes, and never change.

A model's hash covers what is listed here, so a field added to a runtime class changes no hash. To
store something new, subclass these types as a new entry of `FORMATS`. A model is written in the
first format that holds all of it, so one that uses nothing new keeps its bytes and its hash.
"""

from abc import abstractmethod
from dataclasses import fields, replace
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    FiniteFloat,
    StrictFloat,
    TypeAdapter,
    ValidationError,
)

from whytree.core.arrays import Array
from whytree.core.data.features import Feature
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.model.chunked_json import Chunks, Members
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.integrity import (
    check_profiles,
    check_schema,
    check_scorecard,
    check_trees,
    require,
)
from whytree.core.model.model import Candidate, Model, Tuning
from whytree.core.model.policy import Policy
from whytree.core.model.profiles import Profile
from whytree.core.model.scorecard import (
    MOST_EXPONENT,
    MOST_POINTS,
    MOST_SPLITS,
    CardSize,
    OddsScale,
    Scorecard,
    UnitScale,
)
from whytree.core.model.size import TREE_BYTES, SizeLimit
from whytree.core.model.tree import Tree

Scalar = str | bool | int | float

_PRESENT = "present"  # JSON has no infinity, so this stands for the threshold of "is it present?"


def _list_of(item: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(Annotated[list[item], FailFast()], config=ConfigDict(strict=True))


_WHOLE, _REAL = _list_of(int), _list_of(float)
_ROWS = _list_of(Annotated[list[float], FailFast()])
TREE_ARRAYS = {
    **dict.fromkeys(("child_count", "feature"), _WHOLE),
    "threshold": _list_of(float | Literal["present"] | None),
    **dict.fromkeys(("missing_branch", "route_count", "route_category", "route_branch"), _WHOLE),
    **dict.fromkeys(("gain", "impurity", "samples", "weight"), _REAL),
    **dict.fromkeys(("counts", "value", "observed"), _ROWS),
}
"""A stored tree holds these, and `blends`. Only one under monotone constraints has `observed`."""


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class StoredFeature(_Stored):
    name: str
    kind: Literal["number", "category", "boolean", "date"]
    categories: tuple[Scalar, ...] = ()
    has_missing: bool = False
    low: float | None = None
    high: float | None = None
    has_time: bool = False

    def restore(self) -> Feature:
        return Feature(**dict(self))


class StoredInputs(_Stored):
    features: tuple[StoredFeature, ...]
    columns: tuple[str, ...]
    other_columns: tuple[str, ...] = ()
    named: bool = True

    def restore(self) -> Schema:
        features = tuple(feature.restore() for feature in self.features)
        return Schema(features, self.columns, self.other_columns, self.named)

    def restore_profiles(self) -> dict[str, Profile]:
        return {}


class StoredBand(_Stored):
    up_to: StrictFloat | None = None
    decision: str


class StoredReasonCode(_Stored):
    code: str
    text: str | None = None


class StoredPolicy(_Stored):
    """Written without its nulls."""

    adverse_class: Scalar | None = None
    adverse_direction: Literal["high", "low"] | None = None
    bands: tuple[StoredBand, ...] | None = None
    costs: dict[str, dict[str, StrictFloat]] | None = None
    on_fallback: str = "review"
    reason_codes: dict[str, StoredReasonCode] = {}
    fixed_features: tuple[str, ...] = ()


class StoredTuning(NamedTuple):
    loss: float
    standard_error: float
    shrinkage: float


class StoredCandidate(NamedTuple):
    feature: str
    gain: float
    impurity: float
    branches: tuple[str, ...]
    threshold: Scalar | None = None
    gain_ratio: float | None = None
    chosen: bool = False


class StoredModel(_Stored):
    """What every kind has. A subclass adds its own fields, and converts them both ways."""

    format: int
    hash: str
    kind: str
    inputs: StoredInputs
    target: str
    classes: tuple[Scalar, ...] | None
    params: dict[str, Any]
    policy: StoredPolicy | None

    @classmethod
    def document(cls, model: Model) -> dict[str, Any]:
        """The file's members, but for `format` and `hash`.

        Raises a ValidationError if the model has set something that this type would lose.
        """
        features = list(map(_set_fields, model.schema.features))
        form: Any = cls.model_fields["inputs"].annotation
        own: dict[str, Any] = {"features": features}
        if model.profiles:
            own["profiles"] = {name: each._asdict() for name, each in model.profiles.items()}
        inputs = form.model_validate(_set_fields(model.schema) | own)
        policy_form = get_args(cls.model_fields["policy"].annotation)[0]
        policy = policy_form(**model.effective_policy.model_dump(exclude_defaults=True))
        return {
            "kind": model.learned.kind,
            "inputs": inputs.model_dump(),
            "target": model.target,
            "classes": model.classes,
            "params": dict(model.params),
            "policy": model.policy and policy.model_dump(exclude_none=True),
        }

    def restore(self, limit: SizeLimit) -> Model:
        """The model, or a ValueError that names the first thing wrong with it."""
        schema = self.inputs.restore()
        check_schema(schema, self.classes)
        policy = Policy.of(self.policy.model_dump(exclude_none=True)) if self.policy else None
        own = self._own_fields(schema, _TreeReader(limit))
        own["profiles"] = self.inputs.restore_profiles()
        check_profiles(schema, own["profiles"], len(self.classes or ()))
        return Model(schema, self.target, self.classes, params=self.params, policy=policy, **own)

    @abstractmethod
    def _own_fields(self, schema: Schema, reader: "_TreeReader") -> dict[str, Any]:
        """The fields of `Model` that depend on its kind."""


class StoredSingleTree(StoredModel):
    grown: Any
    cuts: Annotated[tuple[int, ...], FailFast()]
    shrinkage: float
    tuning: Annotated[tuple[StoredTuning, ...], FailFast()]
    candidates: dict[int, tuple[StoredCandidate, ...]]
    candidate_fields: ClassVar[tuple[str, ...]] = StoredCandidate._fields

    @classmethod
    def document(cls, model: Model) -> dict[str, Any]:
        tuning, candidate = attrgetter(*StoredTuning._fields), attrgetter(*cls.candidate_fields)
        return super().document(model) | {
            "grown": _tree_document(model.grown),
            "cuts": model.cuts,
            "shrinkage": float(model.shrinkage),
            "tuning": list(map(tuning, model.tuning)),
            "candidates": {
                str(node): list(map(candidate, items)) for node, items in model.candidates.items()
            },
        }

    def _own_fields(self, schema: Schema, reader: "_TreeReader") -> dict[str, Any]:
        tree = reader.read(self.grown)
        require(all(0 <= node < len(tree) for node in self.cuts), "a cut is out of range")
        require(self.shrinkage >= 0, "the shrinkage is negative")
        check_trees(schema, [tree], len(self.classes or ()))
        return {
            "learned": tree,
            "cuts": self.cuts,
            "shrinkage": self.shrinkage,
            "tuning": tuple(Tuning(**entry._asdict()) for entry in self.tuning),
            "candidates": {
                node: tuple(Candidate(**item._asdict()) for item in items)
                for node, items in self.candidates.items()
            },
        }


class StoredEnsemble(StoredModel):
    kind: Literal["forest", "boosting"]
    trees: list[Any]
    start: Annotated[tuple[float, ...], FailFast()]
    quality: dict[str, float]

    @classmethod
    def document(cls, model: Model) -> dict[str, Any]:
        ensemble = model.learned
        assert isinstance(ensemble, Ensemble)
        trees = [_tree_document(tree) for tree in ensemble.trees]
        own = {"trees": trees, "start": ensemble.start, "quality": dict(ensemble.quality)}
        return super().document(model) | own

    def _own_fields(self, schema: Schema, reader: "_TreeReader") -> dict[str, Any]:
        trees, classes = tuple(map(reader.read, self.trees)), len(self.classes or ())
        is_boosting = self.kind == "boosting"
        scores = 1 if is_boosting and classes == 2 else max(classes, 1)
        require(len(trees) > 0 and len(self.start) == scores, "trees or scores are lacking")
        require(not any(tree.blends for tree in trees), "a tree of an ensemble blends")
        check_trees(schema, trees, 0 if is_boosting else classes)
        return {"learned": Ensemble(self.kind, trees, self.start, self.quality)}


# Format 2 adds to each input how it is read, its order, its plausible values and its pool. It
# also adds derived features.


class StoredReading(_Stored):
    model_config = ConfigDict(from_attributes=True)

    kind: Literal["number", "category", "boolean", "date"]
    missing: tuple[str, ...] = ()
    missing_codes: tuple[FiniteFloat, ...] = ()
    spellings: tuple[tuple[str, str], ...] = ()
    unit: str | None = None
    decimal_marks: Annotated[tuple[Literal[".", ","], ...], Field(max_length=2)] = ()
    date_orders: Annotated[tuple[Literal["dmy", "mdy", "ymd"], ...], Field(max_length=3)] = ()
    pattern: str | None = None
    years: tuple[int, int] | None = None
    has_months: bool = False
    has_day_numbers: bool = False
    lacks_zone: bool = False
    has_zone: bool = False

    def restore(self) -> Reading:
        return Reading(**dict(self))


class StoredFeature2(StoredFeature):
    is_ordinal: bool = False
    bounds: tuple[float, float] | None = None
    reading: StoredReading | None = None
    has_pool: bool = False
    formula: str | None = None
    only_in_formulas: bool = False
    has_range: bool = True

    def restore(self) -> Feature:
        reading = self.reading.restore() if self.reading else None
        return replace(super().restore(), reading=reading)


class StoredProfile(_Stored):
    rows: tuple[FiniteFloat, ...]
    means: tuple[tuple[FiniteFloat, ...], ...]
    starts: tuple[FiniteFloat, ...]
    stretches: tuple[tuple[FiniteFloat, FiniteFloat], ...]


class StoredInputs2(StoredInputs):
    profiles: dict[str, StoredProfile] = {}
    features: tuple[StoredFeature2, ...]
    other_readings: tuple[tuple[str, StoredReading], ...] = ()

    def restore(self) -> Schema:
        readings = tuple((name, reading.restore()) for name, reading in self.other_readings)
        return replace(super().restore(), other_readings=readings)

    def restore_profiles(self) -> dict[str, Profile]:
        return {name: Profile(**dict(each)) for name, each in self.profiles.items()}


# To the policy it adds rules, valid ranges, ordered classes and directions.


class StoredCondition(_Stored):
    feature: str
    operator: str
    operand: Scalar | tuple[Scalar, ...] | None = None


class StoredRule(_Stored):
    name: str
    when: tuple[StoredCondition, ...]
    if_decision: tuple[str, ...] | None = None
    decision: str
    code: str | None = None
    text: str | None = None
    on_missing: str = "fallback"


class StoredRange(_Stored):
    min: Scalar | None = None
    max: Scalar | None = None
    values: tuple[Scalar, ...] | None = None


class StoredDirectedCodes(_Stored):
    high: StoredReasonCode | None = None
    low: StoredReasonCode | None = None
    category: StoredReasonCode | None = None
    missing: StoredReasonCode | None = None


class StoredPolicy2(StoredPolicy):
    reason_codes: dict[str, StoredReasonCode | StoredDirectedCodes] = {}  # type: ignore[assignment]
    directions: dict[str, str] | None = None
    adverse_classes: tuple[Scalar, ...] | None = None
    class_order: tuple[Scalar, ...] | None = None
    rules: tuple[StoredRule, ...] | None = None
    valid: dict[str, StoredRange] | None = None
    inputs: dict[str, str] | None = None


class StoredCandidate2(NamedTuple):
    """Candidates are outside the hash, so a score is no reason for a model to leave format 1."""

    feature: str
    gain: float
    impurity: float
    branches: tuple[str, ...]
    threshold: Scalar | None = None
    gain_ratio: float | None = None
    chosen: bool = False
    score: float | None = None


class StoredSingleTree2(StoredSingleTree):
    inputs: StoredInputs2
    policy: StoredPolicy2 | None
    candidates: dict[int, tuple[StoredCandidate2, ...]]  # type: ignore[assignment]
    candidate_fields: ClassVar = StoredCandidate2._fields


class StoredEnsemble2(StoredEnsemble):
    inputs: StoredInputs2
    policy: StoredPolicy2 | None


# It also adds the scorecard.

_Points = Annotated[int, Field(strict=True, ge=-MOST_POINTS, le=MOST_POINTS)]


class StoredOddsScale(_Stored):
    points: _Points
    odds: Annotated[FiniteFloat, Field(gt=0)]
    to_double: Annotated[_Points, Field(gt=0)]
    of_class: int | None

    def restore(self) -> OddsScale:
        return OddsScale(**dict(self))


class StoredUnitScale(_Stored):
    exponent: Annotated[int, Field(ge=-MOST_EXPONENT, le=MOST_EXPONENT)]

    def restore(self) -> UnitScale:
        return UnitScale(self.exponent)


class StoredCardSize(_Stored):
    base: Annotated[tuple[_Points, ...], FailFast()]
    points: Annotated[tuple[Annotated[tuple[_Points, ...], FailFast()], ...], FailFast()]
    train_loss: FiniteFloat
    cv_loss: FiniteFloat | None
    cv_se: FiniteFloat | None


class StoredScorecard(StoredModel):
    inputs: StoredInputs2
    policy: StoredPolicy2 | None
    trees: Annotated[list[Any], Field(max_length=MOST_SPLITS)]
    order: Annotated[tuple[tuple[int, int], ...], Field(max_length=MOST_SPLITS), FailFast()]
    path: Annotated[tuple[StoredCardSize, ...], FailFast()]
    splits: int
    scale: StoredOddsScale | StoredUnitScale

    @classmethod
    def document(cls, model: Model) -> dict[str, Any]:
        card = model.scorecard
        return super().document(model) | {
            "trees": [_tree_document(tree) for tree in card.grown],
            "order": card.order,
            "path": [StoredCardSize(**entry._asdict()).model_dump() for entry in card.path],
            "splits": card.splits,
            "scale": card.scale._asdict(),
        }

    def _own_fields(self, schema: Schema, reader: "_TreeReader") -> dict[str, Any]:
        trees = tuple(map(reader.read, self.trees))
        path = tuple(CardSize(**dict(entry)) for entry in self.path)
        card = Scorecard(trees, self.order, path, self.splits, self.scale.restore())
        check_scorecard(schema, card, len(self.classes or ()))
        return {"learned": card}


FORMATS: dict[int, dict[str, type[StoredModel]]] = {
    1: {"tree": StoredSingleTree, "forest": StoredEnsemble, "boosting": StoredEnsemble},
    2: {
        "tree": StoredSingleTree2,
        "scorecard": StoredScorecard,
        "forest": StoredEnsemble2,
        "boosting": StoredEnsemble2,
    },
}


def _set_fields(part: Feature | Schema) -> dict[str, Any]:
    values = ((field, getattr(part, field.name)) for field in fields(part))
    return {field.name: value for field, value in values if value != field.default}


def _tree_document(tree: Tree) -> Members:
    arrays = {
        name: Chunks.of(getattr(tree, name), _thresholds if name == "threshold" else _numbers)
        for name in TREE_ARRAYS
        if getattr(tree, name) is not None
    }
    return Members(arrays, blends=tree.blends)


def _numbers(array: Array) -> list[Any]:
    return list(array.tolist())


def _thresholds(array: Array) -> list[Any]:
    items = array.astype(object)
    items[np.isnan(array)] = None
    items[np.isinf(array)] = _PRESENT
    return list(items)


class _TreeReader:
    """Makes trees of scanned ones, and stops as soon as together they pass the limit."""

    def __init__(self, limit: SizeLimit) -> None:
        self._limit, self._size = limit, 0

    def read(self, stored: Any) -> Tree:
        if not isinstance(stored, Members) or type(stored.get("blends")) is not bool:
            raise ValueError("a tree must be an object, in which blends is true or false")
        if unknown := stored.keys() - {*TREE_ARRAYS, "blends"}:
            raise ValueError(f"a tree has the unknown field {min(unknown)}")
        self._size += TREE_BYTES
        names = [name for name in TREE_ARRAYS if name != "observed" or name in stored]
        arrays = {name: self._array(name, stored.get(name)) for name in names}
        return Tree(**arrays, blends=stored["blends"])

    def _array(self, name: str, chunks: Any) -> Array:
        if not isinstance(chunks, Chunks):
            raise ValueError(f"a tree lacks the array {name}")
        parts: list[Array] = []
        for items in chunks:
            try:
                items = TREE_ARRAYS[name].validate_python(items)
            except ValidationError as error:
                raise ValueError(f"an item of {name}: {error.errors()[0]['msg']}") from None
            if name == "threshold":
                items = [np.inf if item == _PRESENT else item for item in items]  # None is NaN
            parts.append(np.array(items, np.int32 if TREE_ARRAYS[name] is _WHOLE else np.float64))
            self._size += parts[-1].nbytes
            self._limit.check(self._size)
        return np.concatenate(parts) if parts else np.empty(0)
