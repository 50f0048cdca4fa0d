"""Wire types for models, versions and aliases."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, computed_field, model_validator

from whytree.core.data.features import Kind
from whytree.core.data.features import Label as ClassLabel
from whytree.core.data.reading import Reading
from whytree.core.model.kinds import KINDS, Capabilities, kind_of
from whytree.core.model.policy import Policy, ValidRange
from whytree.core.notices import Notice
from whytree.core.report.decision_types import DecisionFigures
from whytree.core.report.types import Report
from whytree.core.report.warnings import NO_SPLIT
from whytree.service.schemas.common import (
    LARGEST_INTEGER,
    Label,
    RequestBody,
    VersionRef,
    example,
)
from whytree.service.schemas.edits import MadeEdit
from whytree.service.schemas.release import Explanation, Rollout, StrictNumber
from whytree.service.schemas.training import EXAMPLE_ID, EXAMPLE_POLICY, Recipe, Task

Origin = Literal["training", "pruning", "policy", "edit", "import", "measurement"]
Cause = Literal["first_version", "request", "job", "rollback"]


class RegisteredModel(BaseModel):
    name: str = Field(examples=["credit"])
    aliases: dict[str, int] = Field(examples=[{"live": 3, "challenger": 4}])
    latest_version: int = Field(examples=[4])
    suspended: bool
    suspension_reason: str | None
    rollout: Rollout | None
    approval_required: bool
    last_change: int = Field(description="Send it with an act, to have it refused if outdated.")
    created_at: datetime


class Input(BaseModel):
    name: str = Field(examples=["duration"])
    type: Kind
    required: bool = Field(description="False if a row may leave it out.")
    used: bool = Field(description="Whether the model or its policy needs it.")
    accepts: str | None = Field(None, description="The spellings it takes beside plain values.")
    reading: Reading | None = Field(None, description="The same, as data.")
    range: tuple[Any, Any] | None = Field(None, description="Its least and greatest in training.")
    bounds: tuple[Any, Any] | None = Field(None, description="A value beyond them is a fallback.")
    valid: ValidRange | None = Field(None, description="A value outside it is refused.")
    is_feature: bool = Field(True, description="False if only the policy reads it.")


class Derived(Input):
    """A feature that the version computes. Callers do not send it."""

    formula: str = Field(examples=["debt / income"])


class Summary(BaseModel):
    """What can be said about a version without opening its model."""

    target: str = Field(examples=["class"])
    task: Task
    classes: list[ClassLabel] | None = Field(examples=[["bad", "good"]])
    features: list[Input]
    derived: list[Derived] = []
    constraints: list[str] = Field([], description="What its monotone constraints promise.")
    params: dict[str, Any]
    policy: Policy | None
    leaves: int = Field(description="Of all its trees.", examples=[19])
    splits: int | None = Field(None, description="Only for a scorecard: its size.")
    depth: int = Field(examples=[6])
    importances: dict[str, float]
    notices: list[Notice]
    other_readings: dict[str, Reading] = Field(
        {}, description="How values of the target and of monitored columns are read."
    )
    held_out_digest: str | None = Field(
        None, description="SHA-256 of the summary of held-out scores that it keeps, if any."
    )

    @property
    def readings(self) -> dict[str, Reading]:
        return self.other_readings | {f.name: f.reading for f in self.features if f.reading}

    @property
    def algorithm(self) -> str:
        return str(self.params.get("algorithm", "cart"))

    @property
    def can(self) -> Capabilities:
        return KINDS[kind_of(self.algorithm)].can


class Lineage(BaseModel):
    """Where a version came from."""

    origin: Origin
    parent: int | None = Field(description="The version that was retrained, pruned or changed.")
    author: str
    job_id: str | None
    dataset_id: str | None = Field(description="Null if the model was fitted elsewhere.")
    dataset_hash: str | None
    source: str | None = Field(None, description="Where its publisher says that it came from.")
    library_version: str


class TuningFigures(BaseModel):
    """In place of a report, on a version that was pruned by hand: its pruning path's entry."""

    method: Literal["tuning"] = "tuning"
    description: str = (
        "Tuning figures: the subtree was chosen by hand in view of them, so they flatter it. "
        "Retrain for figures from rows that had no part in the choice."
    )
    loss: Literal["log_loss", "squared_error"]
    alpha: float
    train_loss: float
    cv_loss: float | None
    cv_se: float | None
    decision_figures: DecisionFigures | None = Field(
        None, description="From the trees of the report's folds, pruned to this size."
    )


Metrics = Report | TuningFigures


class _Identity(BaseModel):
    model: str = Field(examples=["credit"])
    version: int = Field(examples=[3])
    hash: str = Field(description="Equal for two versions that were trained and answer alike.")
    aliases: list[str] = Field(examples=[["live"]])
    created_at: datetime


class Version(Lineage, Summary, _Identity):
    recipe: Recipe
    metrics: Metrics = Field(description="The training report.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def edits(self) -> list[MadeEdit]:
        """What people changed in its tree and in those that it came from, oldest first."""
        return self.recipe.edits

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[Notice]:
        """Reasons not to use it, such as that it is no better than the constant guess."""
        if isinstance(self.metrics, Report):
            return self.metrics.warnings
        return [NO_SPLIT] if self.leaves == 1 else []

    @property
    def why_no_figures(self) -> str:
        """For a version whose metrics have no `decision_figures`."""
        if self.dataset_id is None:
            return (
                f"Version {self.version} has no figures on decisions: it was fitted elsewhere, and "
                "no table has measured it at this size and with this policy. Give it one with "
                "`measure`."
            )
        if self.held_out_digest is None:
            cause = "no held-out scores were kept when it was trained"
        else:
            cause = "the held-out scores that training kept do not cover its size or its policy"
        return f"Version {self.version} has no figures on decisions: {cause}. Retrain to get them."


class PathEntry(BaseModel):
    alpha: float
    leaves: int
    splits: int
    impurity: float
    train_loss: float
    cv_loss: float | None
    cv_se: float | None
    selected: bool = Field(description="Whether this is the subtree that the version answers with.")


class PruningPath(BaseModel):
    entries: list[PathEntry]


class Subtree(RequestBody):
    alpha: float | None = Field(None, ge=0, description="The best subtree at this alpha.")
    leaves: int | None = Field(
        None, ge=1, le=LARGEST_INTEGER, description="The largest with at most so many leaves."
    )
    splits: int | None = Field(
        None, ge=0, le=LARGEST_INTEGER, description="The largest with at most so many splits."
    )

    @property
    def size(self) -> dict[str, Any]:
        """Those of the three that were given."""
        return self.model_dump(include=set(Subtree.model_fields), exclude_none=True)


class PruneRequest(Subtree):
    model_config = example({"leaves": 8})

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if len(self.size) != 1:
            raise ValueError("Give one of alpha, leaves and splits.")
        return self


class PolicyChange(RequestBody):
    policy: Policy | None = Field(description="Null for no policy.", examples=[EXAMPLE_POLICY])


class Rollback(Explanation):
    expected: StrictNumber | None = Field(
        None, description="Only if the alias is at this version now. Null: only if it is unset."
    )
    accept_new_inputs: bool = Field(
        False, description="Go ahead even if callers would have to send other inputs."
    )


class AliasChange(Rollback):
    model_config = example({"version": 2, "expected": 1})

    version: StrictNumber | VersionRef = Field(description="A number, or another alias.")


class AliasMove(BaseModel):
    model: str = Field(examples=["credit"])
    alias: str = Field(examples=["live"])
    version: int | None = Field(description="Null if the alias was removed.")
    previous: int | None
    cause: Cause
    reason: str | None
    actor: str
    at: datetime
    seq: int = Field(description="Its place in the audit log.")


class AliasSet(AliasMove):
    warnings: list[Notice] = Field([], description="Those of the version that it now names.")


class Change(BaseModel):
    base: Any
    candidate: Any


class Difference(BaseModel):
    added: list[str]
    removed: list[str]


class InputDifference(Difference):
    retyped: list[str]
    now_required: list[str]
    now_used: list[str]
    no_longer_used: list[str]


class RuleDifference(Difference):
    unchanged: int
    truncated: bool = Field(description="Whether a list was cut short at 1,000 rules.")


class EditDifference(BaseModel):
    added: list[MadeEdit] = []
    removed: list[MadeEdit] = []


class Comparison(BaseModel):
    base: int
    candidate: int
    metrics: Change
    changes: dict[str, Change] = Field(description="Parameters, policy, size and so on.")
    inputs: InputDifference
    edits: EditDifference = EditDifference()
    rules: RuleDifference | None = Field(description="Null if either is a forest or boosting.")

    @property
    def settings(self) -> dict[str, Change]:
        """`changes` for a reader: of the policy, only the fields that have no entries already."""
        others = dict(self.changes)
        whole = others.pop("policy", Change(base=None, candidate=None))
        old, new = whole.base or {}, whole.candidate or {}
        return others | {
            f"policy.{name}": Change(base=old.get(name), candidate=new.get(name))
            for name in old | new
            if name not in ("rules", "valid") and (old.get(name) or None) != (new.get(name) or None)
        }


class ComparisonRequest(RequestBody):
    model_config = example({"base": "live", "candidate": "2", "dataset_id": EXAMPLE_ID})

    base: StrictNumber | VersionRef = "live"
    candidate: StrictNumber | VersionRef
    dataset_id: Label
    first_row: int = Field(0, ge=0, le=LARGEST_INTEGER, description="List changes from this row.")
    limit: int = Field(100, ge=0, le=10_000, description="The most changed rows to list.")


class Transition(BaseModel):
    """Null stands for a refusal, by a valid range."""

    base: str | float | None
    candidate: str | float | None
    rows: int


class ChangedRow(BaseModel):
    row: int = Field(description="Its place in the dataset, from 0.")
    base: str | float | None
    candidate: str | float | None


class ChangedDecisions(BaseModel):
    """The result of a comparison job."""

    rows: int
    changed: int
    transitions: list[Transition] = Field(description="The 100 most frequent changes.")
    changed_rows: list[ChangedRow]
    next_row: int | None = Field(description="Send it as `first_row` to list more.")
