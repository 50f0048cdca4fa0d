"""Wire types for outcomes, monitoring and challenges."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from whytree.core.notices import Notice
from whytree.core.report.decision_types import BinKind, Impact
from whytree.core.report.types import CalibrationBin, Quality
from whytree.service.schemas.audit import (
    LARGEST_SEQ,
    DateOrTime,
    Receipt,
    RecordId,
    Reference,
)
from whytree.service.schemas.common import RequestBody, VersionRef, example
from whytree.service.schemas.decisions import Scalar
from whytree.service.schemas.release import StrictNumber
from whytree.service.schemas.training import Loss

Sufficiency = Literal["measured", "not_enough_data"]
DriftStatus = Literal["stable", "shifted", "not_enough_data"]
OverallDrift = Literal[DriftStatus, "not_measured"]
Verdict = Literal["challenger_better", "recorded_better", "no_difference", "not_enough_data"]


class OutcomeRequest(RequestBody):
    value: Scalar = Field(description="A class of the model, or a number.", examples=["bad"])


class OutcomeRow(OutcomeRequest):
    decision_id: RecordId | None = None
    reference: Reference | None = None

    @model_validator(mode="after")
    def _names_a_decision(self) -> Self:
        if self.decision_id is None and self.reference is None:
            raise ValueError("give decision_id or reference")
        return self


class OutcomeBatch(RequestBody):
    bulk = ("outcomes",)

    outcomes: list[Any] = Field(
        description="Each has `value`, and `decision_id` or `reference`. A bad one is refused "
        "alone. A reference must stand for one case, and never stands for a trial.",
        examples=[[{"reference": "application-1042", "value": "bad"}]],
    )


class RowError(BaseModel):
    row: int = Field(description="Its place among the outcomes sent, from 0.")
    code: str = Field(examples=["invalid_outcome"])
    message: str


class OutcomeSummary(BaseModel):
    recorded: int = Field(0, description="Corrections included.")
    corrected: int = Field(0, description="Those that superseded another value.")
    unchanged: int = Field(0, description="Already on record with this value.")
    refused: int = 0
    errors: list[RowError] = Field([], description="The first 10,000 refused rows.")
    audit: Receipt | None = Field(None, description="The last record that was added.")


class Window(RequestBody):
    since: DateOrTime | None = Field(None, description="Inclusive. UTC unless it has an offset.")
    until: DateOrTime | None = Field(None, description="Exclusive. Both are times of decisions.")

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is after until")
        return self


class MonitoringQuery(Window):
    version: VersionRef = "live"


class Share(BaseModel):
    count: int
    rate: float | None = Field(description="Null if there are too few rows.")


class Day(BaseModel):
    day: date = Field(description="In UTC.")
    decisions: int


class DriftBin(BaseModel):
    label: str = Field(examples=["> 12 and <= 18"])
    kind: BinKind
    baseline: float = Field(description="Its share of the training rows.")
    live: float | None = Field(description="Its share of the decisions, if there are any.")
    count: int


class Stability(BaseModel):
    psi: float | None = Field(description="The population stability index.", examples=[0.03])
    threshold: float | None = Field(description="0.1, or more where chance alone could reach it.")
    status: DriftStatus
    bins: list[DriftBin]


class FeatureDrift(Stability):
    feature: str = Field(examples=["duration"])
    used: bool = Field(description="Whether the model asks about it.")


class Segment(BaseModel):
    """Some of the decisions. A figure is null if it has too few rows or does not suit the task."""

    decisions: int
    mix: dict[str, Share] = Field(description="By decision.")
    outcomes: int = Field(description="How many of the decisions have an outcome.")
    coverage: float | None = Field(description="Their share.")
    status: Sufficiency = Field(description="Whether there are enough outcomes for what follows.")
    predicted: float | None = Field(description="The mean probability or value that was claimed.")
    observed: float | None = Field(description="How often it came true, or the mean outcome.")
    errors: Share | None = Field(description="Predictions that were not the outcome.")
    false_positives: Share | None = Field(description="Not adverse, yet given the worst decision.")
    false_negatives: Share | None = Field(description="Adverse, yet given the best decision.")
    mae: float | None
    rmse: float | None


class LeafFigures(Segment):
    node: int


class TotalFigures(Segment):
    totals: str = Field(examples=["540 to 559"])


class Group(Segment):
    group: str = Field(examples=["female"])
    kind: BinKind
    impact: Impact | None
    by_outcome: dict[str, dict[str, Share]] = Field(description="{class: {decision: share}}.")


class GroupedColumn(BaseModel):
    column: str = Field(examples=["sex"])
    favourable: list[str] = Field(description="The decisions whose rate impact ratios compare.")
    reference: str | None = Field(description="The group that they compare with.")
    groups: list[Group]


class LiveQuality(BaseModel):
    count: int = Field(description="Decisions that have an outcome.")
    coverage: float | None = Field(description="Their share of the decisions.")
    status: Sufficiency
    metrics: Quality | None = Field(description="Null if there is not enough data.")
    at_training: Quality | None = Field(description="The same figures from the training report.")
    positive_class: str | None
    confusion_matrix: dict[str, dict[str, int]] = Field(description="{actual: {predicted: rows}}.")
    calibration: list[CalibrationBin]


class Watch(BaseModel):
    """What a worker found when it last looked at a version's latest rows."""

    checked_at: datetime
    first_seq: int
    last_seq: int
    rows: int
    psi: dict[str, float] = Field(description="By feature. Empty if there were too few rows.")
    refusals: float = Field(description="Their share of the rows.")
    fallbacks: float = Field(description="Their share of the decisions.")
    shifted: list[str]
    surges: list[str] = Field(description="Any of `refusals` and `fallbacks`.")


class RolloutSide(Segment):
    """One version's part of the live traffic. Trials and erased decisions are left out."""

    version: int
    fallbacks: Share
    refusals: Share = Field(description="Of all the rows that it was sent.")
    overrides: Share


class RolloutFigures(BaseModel):
    """The two versions side by side, on the live traffic since the rollout began."""

    share: float
    started_at: datetime
    live: RolloutSide
    rollout: RolloutSide

    @property
    def rates(self) -> dict[str, list[float | None]]:
        """For a table: each rate of the two, by its title."""
        sides = self.live, self.rollout
        mix = {f"Decided {name}": [side.mix[name].rate for side in sides] for name in self.live.mix}
        titles = {"Fallbacks": "fallbacks", "Refused rows": "refusals", "Overrides": "overrides"}
        return mix | {t: [getattr(side, name).rate for side in sides] for t, name in titles.items()}

    @property
    def measures(self) -> dict[str, list[float | None]]:
        """The same for the figures on outcomes."""
        sides = self.live, self.rollout
        return {
            "Predicted": [side.predicted for side in sides],
            "Observed": [side.observed for side in sides],
            "Share wrong" if self.live.errors else "Mean absolute error": [
                side.errors.rate if side.errors else side.mae for side in sides
            ],
        }


class Monitoring(BaseModel):
    model: str = Field(examples=["credit"])
    version: int
    since: datetime | None
    until: datetime | None
    decisions: int = Field(description="Erased ones included.")
    erased: int = Field(description="They count in `decisions`, `volume` and `refusals` only.")
    volume: list[Day]
    mix: dict[str, Share] = Field(description="By decision, as first given.")
    rules: dict[str, Share] = Field({}, description="What each of the policy's rules decided.")
    fallbacks: Share
    refusals: Share = Field(description="Of all the rows that were sent.")
    overrides: Share
    drift_status: OverallDrift = Field(description="Of all features. Only `stable` is health.")
    drift: list[FeatureDrift] = Field(
        description="The largest first. Empty for a published version without a table."
    )
    shifted: list[str] = Field(description="The features in `drift` whose status is `shifted`.")
    watch: Watch | None = Field(None, description="It does not depend on `since` or `until`.")
    leaf_drift: Stability | None = Field(
        description="Only for a single tree, unless it was published with fractional counts."
    )
    outcomes: LiveQuality
    total_drift: Stability | None = Field(None, description="Of a scorecard that has one total.")
    totals: list[TotalFigures] = Field([], description="For each bin of `total_drift`.")
    leaves: list[LeafFigures] = Field(description="The nodes where decisions' paths ended.")
    groups: list[GroupedColumn] = Field(description="One for each `monitor` column.")
    rollout: RolloutFigures | None = Field(description="While this version shares live traffic.")
    notices: list[Notice]


class ChallengeRequest(Window):
    model_config = example({"challenger": "live"})

    challenger: StrictNumber | VersionRef = Field("challenger", description="Who answers again.")
    version: StrictNumber | VersionRef | None = Field(
        None, description="Only this version's decisions. By default, those of every version."
    )
    list_after: int = Field(0, ge=0, le=LARGEST_SEQ, description="An earlier result's `next`.")
    limit: int = Field(1000, ge=0, le=10_000, description="The most changed decisions to list.")


class DecisionChange(BaseModel):
    recorded: str | None
    challenger: str | None
    rows: int


class ChallengerTest(BaseModel):
    """The recorded answers against the challenger's, on outcomes that it did not learn from."""

    count: int
    learned_from: int = Field(description="Left out, because the challenger trained on them.")
    only_recorded_right: int = Field(description="For a regression, the nearer one is right.")
    only_challenger_right: int
    verdict: Verdict
    recorded: Quality | None
    challenger: Quality | None
    loss: Loss | None = None
    recorded_loss: float | None = None
    challenger_loss: float | None = None
    gain: float | None = Field(description="The mean fall in that loss.")
    standard_error: float | None


class Challenge(BaseModel):
    """The `result` of a challenge job. It holds totals only, so nothing in it needs erasing."""

    challenger: int
    rows: int = Field(description="Recorded rows that the challenger answered.")
    refused: int = Field(description="Recorded rows that it would refuse.")
    changed: int
    transitions: list[DecisionChange] = Field(description="The 100 most frequent changes.")
    outcomes: ChallengerTest
    listed: int = Field(description="See GET /v1/models/{model}/challenges/{job_id}/changes.")
    next: int | None = Field(description="Send it as `list_after` to list more.")


class ChangedDecision(BaseModel):
    id: str
    seq: int
    reference: str | None
    version: int
    recorded: Annotated[str | float, Field(description="The decision, or else the prediction.")]
    challenger: str | float
    outcome: Scalar | None
