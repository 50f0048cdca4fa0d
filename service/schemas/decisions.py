"""Requests for decisions, decisions as they are given and found again, and what follows them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from whytree.core.model.answer import Direction, Operator
from whytree.core.notices import Notice
from whytree.service.schemas.audit import (
    LogFilter,
    Paging,
    Reason,
    Receipt,
    Reference,
    number_as_text,
)
from whytree.service.schemas.common import (
    LARGEST_INTEGER,
    Label,
    ProblemDocument,
    RequestBody,
    StrictModel,
    VersionNumber,
    VersionRef,
    example,
)
from whytree.service.schemas.release import LastChange

# An applicant for the demo's model.
EXAMPLE_ROW = {
    "checking_status": "0<=X<200",
    "duration": 48,
    "credit_history": "existing paid",
    "purpose": "radio/tv",
    "credit_amount": 5951,
    "savings_status": "<100",
    "employment": "1<=X<4",
    "installment_commitment": 2,
    "personal_status": "female div/dep/mar",
    "other_parties": "none",
    "residence_since": 2,
    "property_magnitude": "real estate",
    "age": 22,
    "other_payment_plans": "none",
    "housing": "own",
    "existing_credits": 1,
    "job": "skilled",
    "num_dependents": 1,
    "own_telephone": "none",
    "foreign_worker": "yes",
}

Scalar = bool | int | float | str
Traffic = Literal["live", "rollout", "trial"]
Row = Annotated[
    dict[str, Any],
    Field(
        description="Features by name, in any order. Null is missing.",
        examples=[EXAMPLE_ROW],
    ),
]
Metadata = Annotated[
    dict[str, Any],
    Field(
        description="Recorded and erased with the row, and never scored.",
        examples=[{"channel": "branch"}],
    ),
]
Version = Annotated[
    Annotated[VersionRef, BeforeValidator(number_as_text, VersionRef | VersionNumber)] | None,
    Field(description="A number or an alias. Any but `live` needs the scope `read`."),
]


class PredictRequest(StrictModel):  # `row_bytes` keeps it small, so its values need no counting
    row: Row
    reference: Reference | None = None
    metadata: Metadata | None = None
    version: Version = None


class ExplainRequest(PredictRequest, RequestBody):
    bulk = ("row", "metadata")

    tree_paths: bool = Field(False, description="Add the row's path in each tree of an ensemble.")


class BatchRequest(RequestBody):
    bulk = ("rows", "references", "metadata")

    rows: list[Any] = Field(
        description="Objects like `row`. A bad one is refused alone.",
        examples=[[EXAMPLE_ROW]],
    )
    references: list[Reference | None] | None = Field(
        None, fail_fast=True, description="One for each row."
    )
    metadata: Metadata | Annotated[list[Metadata | None], Field(fail_fast=True)] | None = Field(
        None, description="One object for all the rows, or a list with one for each."
    )
    version: Version = None

    @model_validator(mode="after")
    def _lists_match_rows(self) -> Self:
        for name, items in (("references", self.references), ("metadata", self.metadata)):
            if isinstance(items, list) and len(items) != len(self.rows):
                counts = f"{len(items)} {name} for {len(self.rows)} rows"
                raise ValueError(f"there are {counts}; give one for each row, or null")
        return self


class Step(BaseModel):
    """A statement that is true of the row."""

    node: int
    feature: str
    operator: Operator
    operand: Scalar | list[Scalar] | None
    or_missing: bool = Field(description="Missing values take the same branch.")
    value: Scalar | None
    text: str = Field(examples=["duration > 22.5"])
    others: int | None = Field(
        None, description="Only for a long list of categories: how many `operand` leaves out."
    )


class Leaf(BaseModel):
    """The training rows where the row ended: counts, or for a regression mean and spread."""

    model_config = ConfigDict(extra="allow")

    node: int
    samples: float
    counts: dict[str, float] | None = None
    observed_interval: list[float] | None = None
    mean: float | None = None
    spread: float | None = None


class AdverseReason(BaseModel):
    """A fact about the row that counted against it, or the rule that decided."""

    feature: str | None = Field(description="Null only where no row could have done better.")
    code: str | None
    text: str
    effect: float
    missing: bool
    value: Scalar | None = Field(None, description="The row's own value.")
    direction: Direction | None = None
    against_trend: bool = Field(
        False, description="No ordinary reason exists: this counted only with the other facts."
    )


class Contribution(BaseModel):
    feature: str
    value: Scalar | None
    effect: float


class OtherContributions(BaseModel):
    features: int
    effect: float


class BlendRest(BaseModel):
    """The leaves that are too light to be listed in `blend`."""

    leaves: int
    weight: float
    probabilities: dict[str, float] = Field(description="Their weighted mean.")


class Contributions(BaseModel):
    """How an ensemble came to its answer: `base` and the effects add up to `score`."""

    scale: Literal["probability", "log_odds", "value"]
    of_class: Scalar | None
    base: float
    score: float
    features: list[Contribution]
    rest: OtherContributions | None = Field(None, description="Those past the largest 100.")


class Item(BaseModel):
    tree: int
    points: int
    path: list[Step]


class Points(BaseModel):
    """How a scorecard came to its answer: `base` and the items' points add up to `total`."""

    base: int
    total: int
    items: list[Item]
    tables: list[list[int]] = Field(description="The trees that each table of the card stands for.")
    of_class: str | None = Field(None, description="The class that more points make likelier.")
    totals: dict[str, int] | None = Field(None, description="For more than two classes.")
    unit: float | None = Field(None, description="A regression predicts `total` times this.")


class Answer(BaseModel):
    model_config = ConfigDict(extra="allow")

    prediction: Scalar = Field(examples=["bad"])
    probabilities: dict[str, float] | None = Field(examples=[{"bad": 0.58, "good": 0.42}])
    decision: str | None = Field(examples=["decline"])
    rule: str | None = Field(None, description="The name of the rule that decided.")
    path: list[Step] = Field(description="Empty for a scorecard or an ensemble.")
    leaf: Leaf | None = Field(description="Null for a scorecard or an ensemble.")
    fallback: bool
    reasons: list[AdverseReason]
    warnings: list[Notice]
    contributions: Contributions | None = Field(None, description="Only from an ensemble.")
    points: Points | None = Field(None, description="Only from a scorecard.")
    blend_rest: BlendRest | None = Field(None, description="Only from a blend of many leaves.")


class VersionAnswer(Answer):
    model: str = Field(examples=["credit"])
    version: int


class Decision(VersionAnswer):
    id: str
    audit: Receipt


class RefusedRow(BaseModel):
    error: ProblemDocument


class BatchAnswer(BaseModel):
    results: list[Annotated[Decision | RefusedRow, Field(union_mode="left_to_right")]]


class FeatureChange(BaseModel):
    feature: str
    value: Scalar | None
    to: Scalar | None = Field(description="The nearest value that would do.")
    condition: dict[str, Any] = Field(description="All the values that would do.")


class Counterfactual(BaseModel):
    """The smallest change to the row that would give `decision`."""

    model_config = ConfigDict(extra="allow")

    decision: str
    changes: list[FeatureChange]
    text: str


class ExplainedAnswer(VersionAnswer):
    counterfactuals: list[Counterfactual] | None = Field(
        description="One for each better decision. Null for an ensemble, which has no exact ones."
    )
    tree_paths: list[list[Step]] | None = Field(None, description="Only on request.")
    account: str = Field(description="The decision in plain language.")
    applicant_account: str = Field(description="Its short form: the decision and its reasons.")


class OverrideRequest(RequestBody):
    model_config = example({"decision": "approve", "reason": "Payslips confirm the income."})

    decision: Label = Field(examples=["approve"])
    reason: Reason = Field(examples=["Payslips confirm the income."])
    expected: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="Only if this decision stands now.", examples=["review"]
    )
    last_change: LastChange = None


class Override(BaseModel):
    id: str
    decision: str
    reason: str
    actor: str
    created_at: datetime
    audit: Receipt


class RecordedOutcome(BaseModel):
    id: str
    value: Scalar = Field(examples=["bad"])
    actor: str
    created_at: datetime
    audit: Receipt


class RecordedDecision(BaseModel):
    """The answer as it was given. Once `erased`, all that is personal in it is null."""

    model_config = ConfigDict(extra="allow")

    id: str
    model: str
    version: int
    prediction: Scalar | None
    probabilities: dict[str, float] | None
    decision: str | None
    path: list[Step] | None
    leaf: Leaf | None
    fallback: bool | None
    reasons: list[AdverseReason] | None
    warnings: list[Notice] | None
    contributions: Contributions | None = None
    points: Points | None = None
    blend_rest: BlendRest | None = None
    audit: Receipt
    row: dict[str, Any] | None
    reference: str | None
    metadata: dict[str, Any] | None
    actor: str
    created_at: datetime
    traffic: Traffic = Field(description="A trial's request named another version than `live`.")
    standing: str | None = Field(description="The latest override's decision, or else its own.")
    last_change: int = Field(description="The seq of the record that gave `standing`.")
    overrides: list[Override] = Field(description="Oldest first.")
    outcome: RecordedOutcome | None
    superseded_outcomes: list[RecordedOutcome] = Field(description="Oldest first.")
    erased: bool
    altered: bool = Field(False, description="It fails its hash, and is shown as if erased.")
    alarm: Notice | None = Field(None, description="Set while the log has a failed check.")


class DecisionFilter(LogFilter):
    decision: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="As first given: an override does not change it."
    )
    standing: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="The decision that stands: the latest override's, or else its own."
    )
    leaf: Annotated[int, Field(ge=0, le=LARGEST_INTEGER)] | None = None
    fallback: bool | None = None
    overridden: bool | None = None
    has_outcome: bool | None = None


class DecisionQuery(DecisionFilter, Paging):
    order: Literal["newest", "oldest"] = "newest"


class ExportQuery(DecisionFilter):
    format: Literal["jsonl", "csv"] = "jsonl"


class ReplayRequest(RequestBody):
    version: Annotated[Version, Field(description="By default, the one that decided.")] = None


class Replay(VersionAnswer):
    """What `version` answers to the recorded row, beside what was answered."""

    original: VersionAnswer
    matches: bool = Field(
        description="The prediction, probabilities, decision, fallback and nodes are the same."
    )
    differences: list[str] = Field(description="The fields in which they are not.")
