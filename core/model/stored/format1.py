"""Format 1 of the model file: a tree or an ensemble, with bands or costs."""

from abc import abstractmethod
from dataclasses import fields
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    StrictFloat,
)

from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.integrity import (
    check_profiles,
    check_schema,
    check_trees,
    require,
)
from whytree.core.model.model import Candidate, Model, Tuning
from whytree.core.model.policy import Policy
from whytree.core.model.profiles import Profile
from whytree.core.model.size import SizeLimit
from whytree.core.model.stored.trees import TreeReader, tree_document

Scalar = str | bool | int | float


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class StoredFeature(Stored):
    name: str
    kind: Literal["number", "category", "boolean", "date"]
    categories: tuple[Scalar, ...] = ()
    has_missing: bool = False
    low: float | None = None
    high: float | None = None
    has_time: bool = False

    def restore(self) -> Feature:
        return Feature(**dict(self))


class StoredInputs(Stored):
    features: tuple[StoredFeature, ...]
    columns: tuple[str, ...]
    other_columns: tuple[str, ...] = ()
    named: bool = True

    def restore(self) -> Schema:
        features = tuple(feature.restore() for feature in self.features)
        return Schema(features, self.columns, self.other_columns, self.named)

    def restore_profiles(self) -> dict[str, Profile]:
        return {}


class StoredBand(Stored):
    up_to: StrictFloat | None = None
    decision: str


class StoredReasonCode(Stored):
    code: str
    text: str | None = None


class StoredPolicy(Stored):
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


class StoredModel(Stored):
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
        own = self._own_fields(schema, TreeReader(limit))
        own["profiles"] = self.inputs.restore_profiles()
        check_profiles(schema, own["profiles"], len(self.classes or ()))
        return Model(schema, self.target, self.classes, params=self.params, policy=policy, **own)

    @abstractmethod
    def _own_fields(self, schema: Schema, reader: TreeReader) -> dict[str, Any]:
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
            "grown": tree_document(model.grown),
            "cuts": model.cuts,
            "shrinkage": float(model.shrinkage),
            "tuning": list(map(tuning, model.tuning)),
            "candidates": {
                str(node): list(map(candidate, items)) for node, items in model.candidates.items()
            },
        }

    def _own_fields(self, schema: Schema, reader: TreeReader) -> dict[str, Any]:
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
        trees = [tree_document(tree) for tree in ensemble.trees]
        own = {"trees": trees, "start": ensemble.start, "quality": dict(ensemble.quality)}
        return super().document(model) | own

    def _own_fields(self, schema: Schema, reader: TreeReader) -> dict[str, Any]:
        trees, classes = tuple(map(reader.read, self.trees)), len(self.classes or ())
        is_boosting = self.kind == "boosting"
        scores = 1 if is_boosting and classes == 2 else max(classes, 1)
        require(len(trees) > 0 and len(self.start) == scores, "trees or scores are lacking")
        require(not any(tree.blends for tree in trees), "a tree of an ensemble blends")
        check_trees(schema, trees, 0 if is_boosting else classes)
        return {"learned": Ensemble(self.kind, trees, self.start, self.quality)}


def _set_fields(part: Feature | Schema) -> dict[str, Any]:
    values = ((field, getattr(part, field.name)) for field in fields(part))
    return {field.name: value for field, value in values if value != field.default}
