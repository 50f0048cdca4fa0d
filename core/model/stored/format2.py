"""Format 2 of the model file. It adds the scorecard, derived features and profiles.

To each input it adds how it is read, its order, its plausible values and its pool. To the policy it
adds rules, valid ranges, ordered classes and directions.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import (
    ConfigDict,
    FailFast,
    Field,
    FiniteFloat,
)

from whytree.core.data.features import Feature
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.model.integrity import (
    check_scorecard,
)
from whytree.core.model.model import Model
from whytree.core.model.profiles import Profile
from whytree.core.model.scorecard import (
    MOST_BASE,
    MOST_EXPONENT,
    MOST_POINTS,
    MOST_SPLITS,
    CardSize,
    OddsScale,
    Scorecard,
    UnitScale,
)
from whytree.core.model.stored.format1 import (
    Scalar,
    Stored,
    StoredEnsemble,
    StoredFeature,
    StoredInputs,
    StoredModel,
    StoredPolicy,
    StoredReasonCode,
    StoredSingleTree,
)
from whytree.core.model.stored.trees import TreeReader, tree_document


class StoredReading(Stored):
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


class StoredProfile(Stored):
    rows: tuple[FiniteFloat, ...]
    means: tuple[tuple[FiniteFloat, ...], ...]
    starts: tuple[FiniteFloat, ...]
    stretches: tuple[tuple[FiniteFloat, FiniteFloat], ...]


class StoredInputs2(StoredInputs):
    profiles: dict[str, StoredProfile] = Field({})
    features: tuple[StoredFeature2, ...]
    other_readings: tuple[tuple[str, StoredReading], ...] = ()

    def restore(self) -> Schema:
        readings = tuple((name, reading.restore()) for name, reading in self.other_readings)
        return replace(super().restore(), other_readings=readings)

    def restore_profiles(self) -> dict[str, Profile]:
        return {name: Profile(**dict(each)) for name, each in self.profiles.items()}


class StoredCondition(Stored):
    feature: str
    operator: str
    operand: Scalar | tuple[Scalar, ...] | None = None


class StoredRule(Stored):
    name: str
    when: tuple[StoredCondition, ...]
    if_decision: tuple[str, ...] | None = None
    decision: str
    code: str | None = None
    text: str | None = None
    on_missing: str = "fallback"


class StoredRange(Stored):
    min: Scalar | None = None
    max: Scalar | None = None
    values: tuple[Scalar, ...] | None = None


class StoredDirectedCodes(Stored):
    high: StoredReasonCode | None = None
    low: StoredReasonCode | None = None
    category: StoredReasonCode | None = None
    missing: StoredReasonCode | None = None


class StoredPolicy2(StoredPolicy):
    reason_codes: dict[str, StoredReasonCode | StoredDirectedCodes] = Field({})  # type: ignore[assignment]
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


_Points = Annotated[int, Field(strict=True, ge=-MOST_POINTS, le=MOST_POINTS)]
_Base = Annotated[int, Field(strict=True, ge=-MOST_BASE, le=MOST_BASE)]


class StoredOddsScale(Stored):
    points: _Points
    odds: Annotated[FiniteFloat, Field(gt=0)]
    to_double: Annotated[_Points, Field(gt=0)]
    of_class: int | None

    def restore(self) -> OddsScale:
        return OddsScale(**dict(self))


class StoredUnitScale(Stored):
    exponent: Annotated[int, Field(ge=-MOST_EXPONENT, le=MOST_EXPONENT)]

    def restore(self) -> UnitScale:
        return UnitScale(self.exponent)


class StoredCardSize(Stored):
    base: Annotated[tuple[_Base, ...], FailFast()]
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
            "trees": [tree_document(tree) for tree in card.grown],
            "order": card.order,
            "path": [StoredCardSize(**entry._asdict()).model_dump() for entry in card.path],
            "splits": card.splits,
            "scale": card.scale._asdict(),
        }

    def _own_fields(self, schema: Schema, reader: TreeReader) -> dict[str, Any]:
        trees = tuple(map(reader.read, self.trees))
        path = tuple(CardSize(**dict(entry)) for entry in self.path)
        card = Scorecard(trees, self.order, path, self.splits, self.scale.restore())
        check_scorecard(schema, card, len(self.classes or ()))
        return {"learned": card}
