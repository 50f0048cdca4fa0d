"""The data types of figures on decisions. Importing them loads no compiled code."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from whytree.core.model.policy import Policy
from whytree.core.notices import Notice

BinKind = Literal["values", "other", "missing", "unseen"]
_OWN = "For a tree that was measured in folds: when it answers the same rows itself."


class ReportPart(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ByDecision(ReportPart):
    """The held-out rows that got one decision."""

    decision: str
    rows: int
    share: float
    own_share: float | None = Field(description=_OWN)
    adverse_rate: float | None
    adverse_interval: tuple[float, float] | None = Field(description="Wilson's, at 95%.")
    outcomes: dict[str, float] = Field(description="Each class's share of these rows.")
    mean_outcome: float | None = Field(description="For a regression.")


class RuleHits(ReportPart):
    """The held-out rows that one rule decided."""

    rule: str
    rows: int
    share: float
    adverse_rate: float | None


class Impact(ReportPart):
    """A group's rate of the favourable decision over the reference group's, and a 95% interval."""

    ratio: float
    low: float
    high: float


class GroupFigures(ReportPart):
    """A rate is null if it would rest on fewer than 30 rows."""

    group: str = Field(examples=["62 and over"])
    kind: BinKind
    rows: int
    decisions: dict[str, float | None] = Field(description="Each decision's share of the group.")
    adverse_rate: float | None
    false_positives: float | None = Field(description="Not adverse, yet given the worst decision.")
    false_negatives: float | None = Field(description="Adverse, yet given the best decision.")
    impact: Impact | None
    own_impact: Impact | None = Field(description=_OWN)


class ColumnFigures(ReportPart):
    column: str = Field(examples=["age"])
    reference: str | None = Field(description="The group that impact ratios compare with.")
    groups: list[GroupFigures]


class ClassTriage(ReportPart):
    """The held-out rows of one actual class."""

    actual: str
    due: str = Field(description="The decision for a row that is sure to be of this class.")
    share: float
    under_triage: float = Field(description="The share of them that got a less urgent one.")
    over_triage: float


class Triage(ReportPart):
    """Shares of all held-out rows, by how their decision compares with the one that was due."""

    under_triage: float
    over_triage: float
    unranked: float = Field(description="With a decision that only a rule or a fallback gives.")
    adverse_under_triage: float | None = Field(description="Of the adverse classes' rows.")
    classes: list[ClassTriage] = Field(description="The most urgent first.")


class DecisionFigures(ReportPart):
    """What the policy does to held-out rows, fallbacks and rules included."""

    rows: int
    adverse_classes: list[str] = Field(description="Those that an adverse rate counts.")
    favourable: list[str] = Field(description="The best decisions, if the policy ranks them.")
    decisions: list[ByDecision]
    fallback_rate: float
    rules: list[RuleHits]
    refused_share: float = Field(description="Outside a valid range, and so in no other figure.")
    triage: Triage | None = Field(None, description="If the policy orders the classes.")
    expected_cost: float | None = Field(description="The mean cost of a decision that has one.")
    unpriced_share: float | None = Field(description="Of decisions that the costs do not price.")
    ks: float | None = Field(description="The Kolmogorov-Smirnov statistic of the adverse score.")
    gini: float | None = Field(description="Twice the AUC of the adverse score, less 1.")
    groups: list[ColumnFigures]
    notices: list[Notice] = Field(description="What these figures leave out.")


class Cutoff(ReportPart):
    """The held-out rows whose score is at most `up_to`, and what a band that ends there does."""

    up_to: float
    points: int | None = Field(None, description="A scorecard's total here: see `points_are`.")
    rows: int
    share: float
    adverse_rate: float | None
    mean_outcome: float | None = Field(description="For a regression.")
    adverse_caught: float | None = Field(description="The share of adverse rows above the cut.")
    approval_rate: float = Field(description="The share approved, after fallbacks and rules.")
    own_approval_rate: float | None = Field(description=_OWN)
    approved_adverse_rate: float | None = Field(description="The adverse rate of those approved.")


class Targets(ReportPart):
    """What bands are chosen for."""

    model_config = ConfigDict(extra="forbid")

    approval_rate: float | None = Field(None, gt=0, le=1, description="Approve about this share.")
    adverse_rate: float | None = Field(
        None, ge=0, le=1, description="Approve as many as keep their adverse rate within this."
    )
    review_rate: float | None = Field(
        None, gt=0, lt=1, description="Put about this share in a band for review, after those."
    )
    points: int | None = Field(None, description="For a scorecard: approve from this total.")
    review_points: int | None = Field(None, description="After those, review from this total.")
    adverse_class: str | None = Field(None, description="By default, the policy's.")


class Cutoffs(ReportPart):
    """The cut-off table. With a target it also has a policy that meets it, and its figures."""

    adverse_classes: list[str] = Field(description="The score is their probability.")
    entries: list[Cutoff]
    points_are: Literal["at least", "at most"] | None = Field(
        None, description="How the totals of the rows within a cut compare with its `points`."
    )
    totals: dict[str, str] = Field({}, description="For a scorecard: the totals of each new band.")
    chosen: Cutoff | None = None
    policy: Policy | None = None
    figures: DecisionFigures | None = None
    notices: list[Notice]
